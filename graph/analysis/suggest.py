"""The least scope that covers what a task, and the tasks below it, were allowed to do."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from narrowgate.graph import limits as core_limits
from narrowgate.graph.analysis import limits
from narrowgate.graph.analysis.results import Suggestion
from narrowgate.graph.audit.logged import logged_decisions
from narrowgate.graph.decide import CHECKPOINT
from narrowgate.graph.errors import InvalidInput
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.policy.repeats import KEY_ARGUMENT
from narrowgate.graph.redaction import REDACTED
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.specs import PermissionSpec, validate
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log_reader import LogReader
from narrowgate.graph.values import Json, exact, identity

_LONGEST_VALUE = 80


@dataclass
class _Argument:
    """The values that one argument had, for as long as a constraint could list or bound them."""

    given: int = 0
    values: dict[Hashable, Any] | None = field(default_factory=dict)
    bounds: list[int | float] | None = field(default_factory=list)

    def see(self, value: Any) -> None:
        self.given += 1
        if type(value) in (int, float) and self.bounds is not None:
            self.bounds = [pick([*self.bounds, value], key=exact) for pick in (min, max)]
        else:
            self.bounds = None
        # A word names a choice. Free text would never come again.
        is_word = type(value) is str and len(value) <= _LONGEST_VALUE and value.split() == [value]
        if self.values is not None and value != REDACTED and (is_word or type(value) in (bool, int, float)):
            self.values[identity(value)] = value
            self.values = self.values if len(self.values) <= limits.VALUES_SUGGESTED else None
        else:
            self.values = None

    def constraint(self, calls: int) -> Json | None:
        optional = {"optional": True} if self.given < calls else {}
        if self.bounds:
            return {"min": self.bounds[0], "max": self.bounds[1]} | optional
        return {"one_of": list(self.values.values())} | optional if self.values else None


@dataclass
class _Use:
    calls: int = 0
    resources: set[str] = field(default_factory=set)
    args: dict[str, _Argument] = field(default_factory=dict)


def suggest(history: History, task: TaskNode, tools: dict[str, Tool]) -> Suggestion:
    uses: dict[tuple[str, bool], _Use] = {}
    for logged in logged_decisions(history, task=task.id):
        record = logged.record
        if logged.kind != CHECKPOINT and record["outcome"] in ("allow", "allow_with_constraints"):
            use = uses.setdefault((record["action"], record["subject"] != task.agent), _Use())
            use.calls += 1
            use.resources.update(record["resources"])
            for name, value in record["args"].items():
                if value is not None:
                    use.args.setdefault(name, _Argument()).see(value)
    notes = [
        f"the resources of {action} are redacted in the log, so they are left open"
        for action in sorted({action for (action, _), use in uses.items() if REDACTED in use.resources})
    ]
    if any(mark.pruned_seq for mark in LogReader(history).marks().values()):
        notes.append("the log was pruned, and the calls that it no longer has are not covered")
    stated = {key: _permission(key[0], tools.get(key[0]), uses[key]) for key in sorted(uses)}
    scope = [
        permission | {"pass_only": True} if by_others else permission
        for (action, by_others), permission in stated.items()
        if not by_others or permission != stated.get((action, False))
    ]
    if len(scope) > core_limits.SCOPE_PERMISSIONS:
        notes.append(f"it is over the limit of {core_limits.SCOPE_PERMISSIONS:,} permissions in a scope")
    return Suggestion(task.id, scope, sum(use.calls for use in uses.values()), notes)


def _permission(action: str, tool: Tool | None, use: _Use) -> Json:
    permission: Json = {"actions": action}
    if REDACTED not in use.resources:
        # A pattern cannot hold a brace.
        permission["resources"] = sorted({re.sub("[{}]+", "*", name) for name in use.resources})
    told = {KEY_ARGUMENT, *(tool.field_arguments if tool else ())}  # by the resources, or never twice
    args = {
        name: constraint
        for name, seen in sorted(use.args.items())
        if name not in told and (constraint := seen.constraint(use.calls)) and _can_be_constrained(name)
    }
    return permission | {"args": args} if args else permission


def _can_be_constrained(name: str) -> bool:
    try:
        stated = validate(PermissionSpec, {"actions": "any", "args": {name: 0}}).args
    except InvalidInput:
        return False
    return "." not in name and name in stated
