"""The one place where a request becomes an answer. It does no I/O and reads no clock."""

from collections.abc import Sequence
from typing import NamedTuple

from narrowgate.graph.edges import Edge
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.redaction import digest_of, is_plain, long_names, redact
from narrowgate.graph.request import Request
from narrowgate.graph.values import Json
from narrowgate.graph.walk import GRANTED, Verdict, arguments_read, walk


class Answer(NamedTuple):
    record: Json  # what is logged
    path: Sequence[Edge]


def decide(graph: TenantGraph, request: Request, task: TaskNode | None, now: int) -> Answer:
    try:
        verdict = walk(graph, request, task, now)
    except Exception as error:
        verdict = Verdict("internal_error", f"the request could not be decided ({type(error).__name__})")
    path = {edge.id: edge for edge in verdict.path}
    record = {
        "outcome": "allow" if verdict.reason == GRANTED else "deny",
        "reason": verdict.reason,
        "message": verdict.message,
        "subject": request.subject,
        "action": request.action,
        "resource": request.resource,
        "task": request.task,
        "args": request.args,
        "principal": task.principal if task else request.subject if request.task is None else None,
        "resources": list(verdict.resources),
        "revision": graph.revision,
        "path": list(path),
    }
    if request.trace_id is not None:
        record["trace_id"] = request.trace_id
    if request.problem is not None:
        record["malformed"] = True
    if request.facts or not is_plain(request.args):
        _protect(record, graph, request, task, now)
    return Answer(record, tuple(path.values()))


def _protect(record: Json, graph: TenantGraph, request: Request, task: TaskNode | None, now: int) -> None:
    hidden: dict[str, None] = {}
    args = record["args"] = redact(request.args, (), hidden)
    record["facts"] = redact(request.facts, (), hidden)
    if long := long_names(args):
        record["digested"] = unread = sorted(set(long) - arguments_read(graph, request, task, now))
        args.update((name, digest_of(args[name])) for name in unread)
    if hidden:
        record["redacted"] = list(hidden)
