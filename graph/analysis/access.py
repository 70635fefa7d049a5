"""Who can make one call. Every caller is put to `decide`, and nothing is logged."""

from collections.abc import Callable
from copy import deepcopy
from itertools import chain

from narrowgate.graph import times
from narrowgate.graph.analysis.past import PastLedger, graph_as_of
from narrowgate.graph.analysis.results import Access
from narrowgate.graph.analysis.view import View, callers
from narrowgate.graph.decide import decide
from narrowgate.graph.edges import Link
from narrowgate.graph.engine import Engine
from narrowgate.graph.errors import InvalidInput
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.policy.active import active_bundles
from narrowgate.graph.policy.repeats import KEY_ARGUMENT
from narrowgate.graph.request import Request
from narrowgate.graph.rights.permissions import argument
from narrowgate.graph.values import Json
from narrowgate.graph.walk import walk

UNKNOWN = "unknown"
_MISFITS = ("invalid_request", "unknown_tool", "unknown_argument", "resource_mismatch")
_NOT_REBUILT = (
    "the graph allowed this call, but the budgets, keys or history of that moment cannot be rebuilt: "
    "the records that they rest on were pruned or redacted"
)


def who_can(engine: Engine, call: Request, moment: int | None) -> list[Access]:
    """All who are not denied. The subject and the task of `call` are ignored."""
    with engine.reading() as now:
        if moment is None:
            return _ask_everyone(engine.graph, call, now, engine.ledger.read, None)
        if moment > now:
            raise InvalidInput(f"{times.to_text(moment)} has not come yet; `at` is a past moment")
        graph = graph_as_of(engine, moment)
    # This may read the whole log, so checks go on meanwhile.
    past = PastLedger(engine, moment)
    found = _ask_everyone(graph, call, moment, past.read, past)
    return _ask_everyone(graph, call, moment, past.read, past) if past.was_overtaken() else found


def _ask_everyone(
    graph: TenantGraph, call: Request, now: int, read: Callable[[str], Json | None], past: PastLedger | None
) -> list[Access]:
    found = []
    for caller in callers(graph, now):
        guesses = past and past.guesses
        answer = decide(
            graph, call._replace(subject=caller.subject, task=caller.task_id), caller.task, now, read
        )
        record = answer.record
        verdict = (
            record["outcome"],
            record["reason"],
            record["message"],
            deepcopy(record.get("constraints", [])),
        )
        if past and past.guesses != guesses:
            verdict = UNKNOWN, "ledger_not_rebuilt", _NOT_REBUILT, []
        if verdict[0] != "deny":
            path = list(map(Link.of, answer.path))
            found.append(Access(caller.subject, caller.task_id, caller.holders[0], *verdict, path))
    return found


def misfit(engine: Engine, call: Request, moment: int | None) -> str | None:
    """Why the call fits no tool, whoever makes it: neither now, nor at the moment if one is given."""
    with engine.reading() as now:
        verdict = walk(engine.graph, call, None, now)
        if verdict.reason in _MISFITS and moment is not None:
            verdict = walk(graph_as_of(engine, moment), call, None, moment)
    return verdict.message if verdict.reason in _MISFITS else None


def arguments_left_out(engine: Engine, call: Request) -> list[str]:
    """Those that today's grants, scopes, charges or rules ask about. More may be allowed with them."""
    with engine.reading() as now:
        graph, action, view = engine.graph, call.action, View(engine.graph)
        if action not in graph.tools:
            return []
        grants = (grant for holder in graph.grants for grant in view.rules("grant", holder).get(action, ()))
        scopes = (p for task in graph.tasks.live(now) for p in task.scope.for_action(action))
        names = {name for p in chain(grants, scopes) for name, c in p.args.items() if not c.may_be_absent}
        names.update(name for name in graph.tools[action].charges.values() if isinstance(name, str))
        for bundle in active_bundles(graph):
            rules = (bundle.checkpoints.rules[index] for index in bundle.checkpoints.about(action))
            names.update(name for rule in rules for name in rule.compiled.args.names)
            names.update([KEY_ARGUMENT] * bundle.needs_idempotency_key(action))
    return sorted(name for name in names if argument(call.args, name) is None)
