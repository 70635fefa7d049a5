"""Permissions, and an index that finds those which could cover a resource."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import itemgetter
from sys import intern
from typing import Any, Generic, TypeVar

from narrowgate.graph.base.names import argument_steps
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.values import Json, from_json, stored_list, to_json
from narrowgate.graph.base.work import spend
from narrowgate.graph.rights.compiled import compiled_once
from narrowgate.graph.rights.constraints import Constraint, compile_constraint
from narrowgate.graph.rights.operators import Test
from narrowgate.graph.rights.patterns import anchors, compile_patterns
from narrowgate.graph.rights.sieve import WORTH_SIFTING, Sieve

# What reading a stored edge raises when it was not written by Narrowgate.
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError)
_WORTH_INDEXING = 8
_NOT_AN_OBJECT = object()


class Permission:
    """Built from the stored form of a permission; raises one of MALFORMED if that is not one."""

    __slots__ = (
        "_limits",
        "_nested",
        "_plain",
        "actions",
        "args",
        "command_arguments",
        "cost",
        "human_only",
        "pass_only",
        "resources",
        "size",
    )

    def __init__(self, spec: Json) -> None:
        self.actions: tuple[str, ...] = tuple(map(intern, stored_list(spec["actions"])))
        self.resources = (
            compile_patterns(tuple(stored_list(spec["resources"]))) if "resources" in spec else None
        )
        args = to_json(spec.get("args", {}))
        self.args, self._plain, self._nested, self.command_arguments = _compile_args(args)
        self.size = len(args) // 32 + len(spec.get("resources", ()))  # the steps to read all of it
        self.cost = 1 + len(spec.get("resources", ())) // 32  # the steps to ask whether it covers a name
        self.human_only = bool(spec.get("human_only"))
        self.pass_only = bool(spec.get("pass_only"))
        self._limits: str | None = None

    def admits_args(self, args: Json) -> bool:
        spend(len(self._plain) // 2 + 2 * len(self._nested))
        for name, holds in self._plain:
            if not holds(args.get(name)):
                return False
        return not self._nested or all(_holds(name, constraint, args) for name, constraint in self._nested)

    @property
    def has_nested_arguments(self) -> bool:
        return bool(self._nested)

    def unmet(self, args: Json) -> list[str]:
        """What would have to be different about the arguments. It never quotes them."""
        spend(len(self.args) + self.size // 8)
        return [_cause(name, c, args) for name, c in self.args.items() if not _holds(name, c, args)]

    def path_arguments(self) -> list[str]:
        """Those whose real paths an enforcer must find, for themselves or for their items."""
        return [name for name, c in self.args.items() if any(o.takes_paths for o in c.on_real_paths)]

    def covers(self, lineage: Iterable[str]) -> bool:
        return self.resources is None or self.resources.first_match(lineage) is not None

    def describe(self, action: str | None = None) -> str:
        if self._limits is None:
            self._limits = self._describe_limits()
        return (action or listing(self.actions)) + self._limits

    def _describe_limits(self) -> str:
        text = ""
        if self.resources is not None:
            text += f" on {listing(self.resources.texts)}"
        if self.args:
            text += " with " + listing(
                [f"{name} {constraint.text}" for name, constraint in self.args.items()]
            )
        return text + " (pass only)" * self.pass_only + " (human only)" * self.human_only


@compiled_once
def _compile_args(
    text: str,
) -> tuple[
    Mapping[str, Constraint],
    tuple[tuple[str, Test], ...],
    tuple[tuple[str, Constraint], ...],
    tuple[str, ...],
]:
    """The constraints, the top-level tests, the nested constraints and the shell lines. Scopes share them."""
    args, plain, nested, lines = {}, [], [], []
    for name, spec in from_json(text).items():
        args[name] = constraint = compile_constraint(spec)
        if "." in name:
            nested.append((name, constraint))
        else:
            plain.append((name, constraint.holds))
        if constraint.takes_commands:
            lines.append(name)
    return args, tuple(plain), tuple(nested), tuple(lines)


def _holds(name: str, constraint: Constraint, args: Json) -> bool:
    value = _argument(args, name)
    return value is not _NOT_AN_OBJECT and constraint.holds(value)


def _cause(name: str, constraint: Constraint, args: Json) -> str:
    if (value := _argument(args, name)) is _NOT_AN_OBJECT:
        return f"{name} must be nested in objects, and given once"
    return constraint.cause(name, value)


def argument(args: Json, name: str) -> Any:
    """The value at a dotted name, or None."""
    value = _argument(args, name)
    return None if value is _NOT_AN_OBJECT else value


def _argument(args: Json, name: str) -> Any:
    if "." in name and name in args:
        return _NOT_AN_OBJECT  # a tool might read this key as the nested one
    value: Any = args
    for key in argument_steps(name):
        if value is None:
            return None
        if type(value) is not dict:
            return _NOT_AN_OBJECT
        value = value.get(key)
    return value


P = TypeVar("P", bound=Permission)


class PermissionIndex(Generic[P]):
    """Keeps the cost of a look-up flat, however many permissions one holder or scope has."""

    __slots__ = ("_all", "_by_anchor", "_sieves", "_with_folders")

    def __init__(self, permissions: Iterable[P] = ()) -> None:
        # A tuple until it is changed, which a scope's never is: a dict is five times the size.
        self._all: Collection[P] = tuple(permissions)
        self._by_anchor: dict[str, dict[P, None]] | None = None
        self._sieves: dict[str, Sieve[tuple[int, P]]] | None = None  # for anchors that many share
        self._with_folders: list[P] | None = None

    def __iter__(self) -> Iterator[P]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def add(self, permission: P) -> None:
        self._changing()[permission] = None
        if self._by_anchor is not None:
            _file(permission, self._by_anchor)
            for anchor in _anchors_of(permission):
                if self._sieves and anchor in self._sieves:
                    _sift(permission, anchor, len(self._by_anchor[anchor]), self._sieves[anchor])

    def remove(self, permission: P) -> None:
        del self._changing()[permission]
        if self._by_anchor is not None:
            for anchor in _anchors_of(permission):
                del self._by_anchor[anchor][permission]
                if self._sieves:
                    self._sieves.pop(anchor, None)
                if not self._by_anchor[anchor]:
                    del self._by_anchor[anchor]

    def with_folders(self) -> list[P]:
        if self._with_folders is None:
            self._with_folders = [
                permission
                for permission in self._all
                if permission.path_arguments() or permission.command_arguments
            ]
        return self._with_folders

    def _changing(self) -> dict[P, None]:
        self._with_folders = None
        if not isinstance(self._all, dict):
            self._all = dict.fromkeys(self._all)
        return self._all

    @property
    def is_small(self) -> bool:
        """If so, `near` gives every permission, whatever it is asked."""
        return len(self._all) <= _WORTH_INDEXING

    def near(self, lineage: Iterable[str]) -> Collection[P]:
        """Every permission that covers one of these names, and perhaps some that do not."""
        if len(self._all) <= _WORTH_INDEXING:
            return self._all
        if self._by_anchor is None:
            self._by_anchor = {}
            for permission in self._all:
                _file(permission, self._by_anchor)
        found: dict[P, None] = {}
        for name in lineage:
            spend(1 + name.count("/") // 2)
            for anchor in anchors(name):
                if filed := self._by_anchor.get(anchor):
                    if anchor and len(filed) > WORTH_SIFTING:
                        filed = self._sifted(anchor, filed, name)
                    if len(filed) > WORTH_SIFTING:
                        spend(len(filed) // 32)
                    found.update(filed)
        return found

    def _sifted(self, anchor: str, filed: dict[P, None], name: str) -> dict[P, None]:
        """Those of `filed` that could match the name, in their order."""
        self._sieves = sieves = self._sieves or {}
        if anchor not in sieves:
            sieves[anchor] = Sieve()
            for position, permission in enumerate(filed):
                _sift(permission, anchor, position, sieves[anchor])
        return dict.fromkeys(map(itemgetter(1), sorted(sieves[anchor].find(name), key=itemgetter(0))))


def _sift(permission: P, anchor: str, position: int, sieve: Sieve[tuple[int, P]]) -> None:
    for pattern in permission.resources.anchored_at(anchor) if permission.resources else ():
        sieve.add(pattern.pieces, (position, permission))


def _file(permission: P, by_anchor: dict[str, dict[P, None]]) -> None:
    for anchor in _anchors_of(permission):
        by_anchor.setdefault(anchor, {})[permission] = None


def _anchors_of(permission: Permission) -> set[str]:
    return {""} if permission.resources is None else {pattern.anchor for pattern in permission.resources.all}


NO_PERMISSIONS: PermissionIndex[Permission] = PermissionIndex()


class Scope:
    """A task's permissions, whose actions are the names of tools."""

    __slots__ = ("by_action", "permissions")

    def __init__(self, specs: list[Json]) -> None:
        self.permissions = tuple(map(Permission, specs))
        by_action: dict[str, dict[Permission, None]] = {}
        for permission in self.permissions:
            for action in permission.actions:
                by_action.setdefault(action, {})[permission] = None
        self.by_action = {action: PermissionIndex(found) for action, found in by_action.items()}

    def for_action(self, action: str) -> PermissionIndex[Permission]:
        return self.by_action.get(action, NO_PERMISSIONS)
