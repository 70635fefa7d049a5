"""Who can make one call. Every caller is put to `decide`, and nothing is logged."""

from collections.abc import Callable, Iterator
from copy import deepcopy

from narrowgate.graph.analysis.left_out import left_out
from narrowgate.graph.analysis.past import PastLedger, graph_as_of
from narrowgate.graph.analysis.results import Access
from narrowgate.graph.analysis.view import View, callers, rules_on_fields, with_fields
from narrowgate.graph.audit.logged import content_of
from narrowgate.graph.base import times
from narrowgate.graph.base.edges import Link
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.names import argument_steps
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json
from narrowgate.graph.core.walk import walk
from narrowgate.graph.engine.answers import answer_to
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import Permission
from narrowgate.graph.store.log import Entry

UNKNOWN = "unknown"
_MISFITS = ("invalid_request", "unknown_tool", "unknown_argument", "resource_mismatch")
# What a field may be denied for only because it was guessed to be a number, or text.
_OF_TYPE = ("policy_error", "outside_scope", "no_grant")
_NOT_REBUILT = (
    "the graph allowed this call, but the budgets, keys or history of that moment cannot be rebuilt: "
    "the records that they rest on were pruned or redacted"
)


def who_can(engine: Engine, call: Request, moment: int | None, decision: Entry | None = None) -> list[Access]:
    """All who are not denied, now, at a moment, or as `decision` found things.

    The subject and the task of `call` are ignored.
    """
    with engine.reading() as now:
        if decision:
            moment = decision.at
        elif moment is None:
            _refuse_misfit(call, now, engine.graph)
            return _ask_everyone(engine.graph, call, now, engine.ledger.read, None)
        elif moment > now:
            raise InvalidInput(f"{times.to_text(moment)} has not come yet; `at` is a past moment")
        graph = graph_as_of(engine, moment, content_of(decision)["revision"] if decision else None)
        _refuse_misfit(call, now, graph, engine.graph)
    # This may read the whole log, so checks go on meanwhile.
    past = PastLedger(engine, moment, decision.id if decision else None)
    found = _ask_everyone(graph, call, moment, past.read, past)
    return _ask_everyone(graph, call, moment, past.read, past) if past.was_overtaken() else found


def _refuse_misfit(call: Request, now: int, *graphs: TenantGraph) -> None:
    """A slip in the question must not pass for "nobody". A call that fits a tool only today is no slip."""
    verdicts = [walk(graph, call, None, now) for graph in graphs]
    if all(verdict.reason in _MISFITS for verdict in verdicts):
        raise InvalidInput(verdicts[-1].message)


def _ask_everyone(
    graph: TenantGraph, call: Request, now: int, read: Callable[[str], Json | None], past: PastLedger | None
) -> list[Access]:
    found, calls, view = [], _as_run(graph, call, now), View(graph)
    for caller in counted(callers(graph, now), "trying callers"):
        guesses = past and past.guesses
        for each in calls:
            request = each._replace(subject=caller.subject, task=caller.task_id)
            answer = answer_to(graph, request, caller.task, now, read)
            if answer.record["reason"] not in _OF_TYPE:
                break
        record = answer.record
        verdict = (
            record["outcome"],
            record["reason"],
            record["message"],
            [dict(each) for each in deepcopy(record.get("constraints", []))],
        )
        if past and past.guesses != guesses:
            verdict = UNKNOWN, "ledger_not_rebuilt", _NOT_REBUILT, []
        elif verdict[0] == "deny" and (names := left_out(view, caller, request, answer, now)):
            verdict = (
                UNKNOWN,
                "left_out",
                f"denied without {listing(names)}; give a value to get an answer",
                [],
            )
        if verdict[0] != "deny":
            path = list(map(Link.of, answer.path))
            found.append(Access(caller.subject, caller.task_id, caller.holders[0], *verdict, path))
    return found


def _as_run(graph: TenantGraph, call: Request, now: int) -> list[Request]:
    """The call with its template's fields, if a rule or a permission reads one."""
    tool = graph.tools.get(call.action)
    if tool is None or not tool.fields:
        return [call]
    rules = list(rules_on_fields([graph], tool))
    constrained = (argument_steps(name)[0] for p in _permissions(graph, tool.name, now) for name in p.args)
    if not rules and tool.field_arguments.isdisjoint(constrained):
        return [call]
    return [call._replace(args=args) for args in with_fields(tool, call.resource, call.args, rules)]


def _permissions(graph: TenantGraph, action: str, now: int) -> Iterator[Permission]:
    view = View(graph)
    yield from (grant for holder in graph.grants for grant in view.held("grant", holder).get(action, ()))
    yield from (p for task in graph.tasks.live(now) for p in task.scope.for_action(action))
