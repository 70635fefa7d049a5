"""Who can make one call. Every caller is put to `decide`, and nothing is logged."""

from collections.abc import Callable
from copy import deepcopy

from narrowgate.graph import times
from narrowgate.graph.analysis.past import PastLedger, graph_as_of
from narrowgate.graph.analysis.results import Access
from narrowgate.graph.analysis.view import callers
from narrowgate.graph.decide import decide
from narrowgate.graph.edges import Link
from narrowgate.graph.engine import Engine
from narrowgate.graph.errors import InvalidInput
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.request import Request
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
        past = PastLedger(engine, moment)
        return _ask_everyone(graph_as_of(engine, moment), call, moment, past.read, past)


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


def misfit(engine: Engine, call: Request) -> str | None:
    """Why the call fits no tool, whoever makes it."""
    with engine.reading() as now:
        verdict = walk(engine.graph, call, None, now)
    return verdict.message if verdict.reason in _MISFITS else None
