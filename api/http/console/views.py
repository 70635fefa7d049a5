"""Questions that only the console asks. Each is open to whoever may make the operation that it extends."""

from collections.abc import Callable
from typing import Any, NamedTuple

from narrowgate.api.gate import Gate, overviews, retention
from narrowgate.api.wire.operation import OPERATIONS
from narrowgate.graph.base.caller import Caller
from narrowgate.graph.base.errors import Refused
from narrowgate.graph.base.values import Json


class View(NamedTuple):
    extends: str
    answer: Callable[[Gate, Caller, dict[str, str]], Any]


def _waiting(gate: Gate, caller: Caller, _: dict[str, str]) -> Json:
    resolve = OPERATIONS["resolve"]
    fixed: Json = {}
    try:
        if resolve.confine and resolve.roles & {*caller.roles}:
            resolve.confine(gate, caller, fixed)
    except Refused:
        fixed.clear()  # they may look, and not answer
    return {"items": overviews.waiting(gate, fixed.get("by"))}


def _requests(gate: Gate, _: Caller, asked: dict[str, str]) -> Json:
    return {"items": overviews.requests(gate, asked.get("ids", "").split(" "))}


def _task_tree(gate: Gate, _: Caller, asked: dict[str, str]) -> Json:
    return overviews.task_tree(gate, asked.get("search", ""), asked.get("chosen", ""))


def _tasks_below(gate: Gate, _: Caller, asked: dict[str, str]) -> Json:
    return {"below": overviews.tasks_below(gate, asked.get("task", ""))}


def _archived(gate: Gate, _: Caller, __: dict[str, str]) -> Json:
    return {"before": retention.archived_before(gate)}


VIEWS = {
    "archived": View("log", _archived),
    "waiting": View("approvals", _waiting),
    "requests": View("approvals", _requests),
    "task_tree": View("tasks", _task_tree),
    "tasks_below": View("tasks", _tasks_below),
}
