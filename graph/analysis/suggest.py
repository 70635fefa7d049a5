"""The least scope that covers what a task, and the tasks below it, were allowed to do."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from narrowgate.graph.analysis.results import Suggestion
from narrowgate.graph.audit.logged import logged_decisions
from narrowgate.graph.audit.timeline import Timeline
from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.names import key_name
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.values import Json, exact, identity
from narrowgate.graph.changes.fields import validate
from narrowgate.graph.changes.specs import PermissionSpec
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.core.decide import CHECKPOINT
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.rights.constraints import joined
from narrowgate.graph.rights.patterns import escape
from narrowgate.graph.rights.permissions import Permission
from narrowgate.graph.rights.placeholders import as_written
from narrowgate.graph.rights.redaction import REDACTED
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rules.repeats import KEY_ARGUMENT
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log_reader import LogReader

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

    def see(self, resource: str, args: Json) -> None:
        self.calls += 1
        self.resources.add(resource)
        for name, value in args.items():
            if value is not None:
                self.args.setdefault(name, _Argument()).see(value)


def suggest(history: History, task: TaskNode, tools: dict[str, Tool]) -> Suggestion:
    """Calls are grouped by the permission that admitted them, so that none lends its limits to another."""
    uses: dict[tuple[str, bool, int], _Use] = {}
    timeline, calls = Timeline(history), 0
    places = {permission: place for place, permission in enumerate(task.scope.permissions)}
    for logged in counted(logged_decisions(history, task=task.id), "reading decisions"):
        record = logged.record
        if logged.kind == CHECKPOINT or record["outcome"] not in ("allow", "allow_with_constraints"):
            continue
        calls += 1
        by_others = record["subject"] != task.agent
        held = Chain(record["subject"], task).scope_of(task, record["action"])
        for resource in record["resources"]:
            admitting = held
            if len(held) > 1:
                lineage = timeline.at(record["revision"]).containers.above(resource)
                covering = [p for p in held if resource == REDACTED or p.covers(lineage)]
                # Where the log hides what they ask of, any of them may have been the one.
                known = [] if logged.is_redacted else [p for p in covering if p.admits_args(record["args"])]
                admitting = known[:1] or covering
            for permission in admitting:
                key = record["action"], by_others, places[permission]
                uses.setdefault(key, _Use()).see(resource, record["args"])
    notes = [
        f"the resources of {action} are redacted in the log, so they are left as they were"
        for action in sorted({action for (action, *_), use in uses.items() if REDACTED in use.resources})
    ]
    if any(mark.pruned_seq for mark in LogReader(history).marks().values()):
        notes.append("the log was pruned, and the calls that it no longer has are not covered")
    stated = {
        (action, by_others, place): _permission(action, tools.get(action), task.scope.permissions[place], use)
        for (action, by_others, place), use in sorted(uses.items())
    }
    scope = [
        permission | {"pass_only": True} if by_others else permission
        for (action, by_others, place), permission in stated.items()
        if not by_others or permission != stated.get((action, False, place))
    ]
    if len(scope) > limits.SCOPE_PERMISSIONS:
        notes.append(f"it is over the limit of {limits.SCOPE_PERMISSIONS:,} permissions in a scope")
    return Suggestion(task.id, scope, calls, notes)


def _permission(action: str, tool: Tool | None, given: Permission, use: _Use) -> Json:
    permission: Json = {"actions": action}
    if REDACTED not in use.resources:
        permission["resources"] = sorted(map(escape, use.resources))
    elif given.resources:
        permission["resources"] = list(given.resources.texts)
    told = {KEY_ARGUMENT, *(tool.field_arguments if tool else ())}  # by the resources, or never twice
    args = {name: deepcopy(constraint.spec) for name, constraint in given.args.items()}
    for key, seen in use.args.items():
        name = key_name(key)
        if key not in told and (spec := seen.constraint(use.calls)) and _can_be_constrained(name):
            args[name] = (joined(spec, args[name]) or args[name]) if name in args else spec
    return (
        permission | {"args": {name: as_written(args[name]) for name in sorted(args)}} if args else permission
    )


def _can_be_constrained(name: str) -> bool:
    try:
        stated = validate(PermissionSpec, {"actions": "any", "args": {name: 0}}).args
    except InvalidInput:
        return False
    return name in stated
