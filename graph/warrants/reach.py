"""Which resources a task can reach with a tool, and the containment and tuples that bear on those.

Where in doubt, an edge is kept: one too many tells the holder more, and one too few could lift a ban.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from narrowgate.graph.base import limits, windows
from narrowgate.graph.base.edges import Edge, Lineage, unwind
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.core.bans import folded
from narrowgate.graph.live.grants import GrantOrBan
from narrowgate.graph.live.tenant import TenantGraph, starting
from narrowgate.graph.relations.derivation import Budget, Goal, Wire
from narrowgate.graph.relations.tuples import parse_user
from narrowgate.graph.relations.wiring import Tuples, Wiring
from narrowgate.graph.rights.patterns import ANY_DEPTH, EVERYTHING, Pattern, anchors
from narrowgate.graph.rights.permissions import Permission, PermissionIndex


class Reach:
    """Of the tools that have these permissions in each scope of a chain."""

    def __init__(
        self,
        graph: TenantGraph,
        above: Callable[[str], Lineage],
        scopes: Sequence[Sequence[Permission]],
        kinds_on_disk: frozenset[str],
        is_recursive: bool,
        meets_shell: bool,
    ) -> None:
        """A shell line may name any file, whatever the scopes, and all that is below one."""
        self._graph, self._above, self._scopes = graph, above, list(map(PermissionIndex, scopes))
        self._kinds_on_disk, self._meets_shell = kinds_on_disk, meets_shell
        self._is_recursive = is_recursive or meets_shell
        # For each scope that limits resources, patterns that match all that it admits, or what holds that.
        self._bounds = [
            [pattern for permission in scope for pattern in _patterns(permission)]
            for scope in scopes
            if all(map(_is_limited, scope))
        ]
        self._outline = self._bounds[-1] if self._bounds else [Pattern(EVERYTHING)]

    @cached_property
    def _by_name(self) -> set[str]:
        """The names that containers know and that a call may name, or expand its stars to."""
        graph = self._graph
        names = set(graph.containers.below(name for each in self._outline for name in self._known(each)))
        for starred in [name for name in names if "*" in name]:
            names.update(graph.contained_starting(starred.partition("*")[0]))
        return names

    def _known(self, pattern: Pattern) -> Iterable[str]:
        return [pattern.text] if pattern.is_literal else self._graph.contained_starting(_head(pattern.text))

    @cached_property
    def _open_kinds(self) -> frozenset[str]:
        """On a disk, a path may lead to any name of its type."""
        if not self._bounds:
            return frozenset()
        named = {*(pattern.kind for pattern in self._outline), *map(_kind, self._by_name)}
        return self._kinds_on_disk.intersection([*named, "file"] if self._meets_shell else named)

    @cached_property
    def _near(self) -> list[str]:
        """The names that containers know and that a call may touch."""
        on_disk = (name for kind in self._open_kinds for name in self._graph.contained_starting(f"{kind}:"))
        names = sorted(self._by_name.union(on_disk))
        if not self._is_recursive:
            return names
        spelled = [pattern.text for pattern in self._outline if pattern.is_literal]
        return [n for n in self._graph.reached_through(*spelled, *names) if n in self._graph.containers]

    def _admits(self, name: str) -> bool:
        lineage = self._above(name)
        return _kind(name) in self._open_kinds or all(
            any(permission.covers(lineage) for permission in scope.near(lineage)) for scope in self._scopes
        )

    def may_use(self, grant: GrantOrBan) -> bool:
        """False only if no call is within both the grant and the scopes."""
        patterns = grant.resources.all
        if all(any(_may_meet(one, other) for one in patterns for other in bound) for bound in self._bounds):
            return True
        return any(
            pattern.kind in self._open_kinds
            or any(map(pattern.matches, starting(self._admitted_and_above, _head(pattern.text))))
            for pattern in patterns
        )

    @cached_property
    def _admitted_and_above(self) -> list[str]:
        return sorted({each for name in filter(self._admits, self._near) for each in self._above(name)})

    def may_meet(self, ban: GrantOrBan) -> bool:
        """False only if the ban covers no call within the scopes, however that call's names are read."""
        return not self._bounds or any(map(self._readings.may_include, ban.resources.all))

    @cached_property
    def _readings(self) -> "_Readings":
        texts = {each for name in self._near for each in self._above(name)}
        texts.update(pattern.text for pattern in self._outline)
        texts.update(f"{kind}:{ANY_DEPTH}" for kind in self._open_kinds)
        return _Readings(texts, with_all_below=self._is_recursive)

    def containment_for_rights(self, rights: Sequence[Permission]) -> Iterator[Edge]:
        """What brings a resource under a scope or one of these."""
        if resting := _resting([*rights, *(each for scope in self._scopes for each in scope)]):
            yield from self._covering(resting, filter(self._admits, self._near))

    def containment_for_bans(self, bans: Sequence[GrantOrBan]) -> Iterator[Edge]:
        if resting := _resting(bans):
            yield from self._covering(resting, self._near)
            if self._is_recursive:
                yield from self._leading_to_banned(resting)

    def _covering(self, resting: PermissionIndex[Permission], names: Iterable[str]) -> Iterator[Edge]:
        for lineage in map(self._above, names):
            for permission in resting.near(lineage) if len(lineage) > 1 else ():
                if permission.resources and (covered := permission.resources.first_match(lineage)):
                    yield from unwind(lineage[covered])

    def _leading_to_banned(self, bans: PermissionIndex[Permission]) -> Iterator[Edge]:
        """Every way down, by containment or by path, to a name that is banned or may hold one that is."""
        containers, near = self._graph.containers, set(self._near)
        patterns = [pattern for ban in bans for pattern in _patterns(ban)]
        queue = [
            name
            for name in self._near
            if any(ban.covers(self._above(name)) for ban in bans.near(self._above(name)))
            or any(pattern.could_match_under(name) for pattern in patterns)
        ]
        seen = set(queue)
        for name in queue:
            entering = [edge for edge in containers.entering(name) if edge.source in near]
            # A name is known only by an edge.
            yield from entering or containers.leaving(name)[:1] or containers.entering(name)[:1]
            folders = (spelled for anchor in anchors(name) for spelled in (anchor, f"{anchor}/"))
            for above in (*(edge.source for edge in entering), *folders):
                if above in near and above not in seen:
                    seen.add(above)
                    queue.append(above)

    def tuples(self, holder: str, relation: str) -> Iterator[Edge]:
        """Those on a way from the holder to the relation. An exclusion is such a way too."""
        relations = self._graph.relations
        if relations.definition is None or "#" in holder:
            return
        model, index = relations.model(), relations.index()
        for kind in model.types:
            # With no context, each condition that a call could make true is in doubt, and so is followed.
            tuples = Tuples(model, index, None, Budget(limits.RELATION_LIST_STEPS))
            wiring = None
            with suppress(InvalidInput):  # the model lacks the relation or the holder's type, so none holds
                user, top = parse_user(holder), model.rule(kind, relation)
                wiring = Wiring(model, tuples, user.kind, top)
            if wiring is None:
                continue
            into: dict[Goal, list[Wire]] = {}
            wires = list(wiring.from_user(user))
            for wire in wires:
                if wire.target not in into:
                    wires += wiring.out_of(wire.target)
                into.setdefault(wire.target, []).append(wire)
            goals = [g for g in into if g[1] is top and self._admits(g[0])]
            for goal in goals:
                for wire in into.pop(goal, ()):
                    goals += [wire.source] if wire.source else []
                    if wire.tuple_id is not None:
                        yield relations.edges[wire.tuple_id]


class _Readings:
    """All that a ban may take some names and patterns for: in any case, with stars expanded, on any drive."""

    def __init__(self, texts: Iterable[str], *, with_all_below: bool) -> None:
        self._starts: set[str] = set()
        self._whole: set[str] = set()
        for text in texts:
            kind, colon, path = _head(text).partition(":")
            rests = ("", ":", "C:", "NC:") if "*" in text else ("",)  # a star may stand for a drive's end
            if any(windows.is_absolute(path + rest) for rest in rests):
                self._starts.add(kind + colon)
            else:
                (self._starts if with_all_below or "*" in text else self._whole).add(_loose_head(text))
        self._sorted = sorted(self._starts | self._whole)

    def may_include(self, pattern: Pattern) -> bool:
        head = _loose_head(pattern.text)
        if head in self._whole or any(head[:end] in self._starts for end in range(len(head) + 1)):
            return True
        return not pattern.is_literal and any(starting(self._sorted, head))


def _loose_head(text: str) -> str:
    return unicodedata.normalize("NFD", folded(_head(text)))  # a letter is then a start of its accented forms


def _head(text: str) -> str:
    """What every name that a pattern matches starts with."""
    return text.partition("*")[0].removesuffix("/")


def _kind(name: str) -> str:
    return name.partition(":")[0]


def _patterns(permission: Permission) -> Sequence[Pattern]:
    return permission.resources.all if permission.resources else ()


def _is_limited(permission: Permission) -> bool:
    return permission.resources is not None and EVERYTHING not in permission.resources.texts


def _resting(permissions: Iterable[Permission]) -> PermissionIndex[Permission]:
    """One for each set of patterns that may cover a resource through its containers."""
    return PermissionIndex({each.resources: each for each in permissions if _is_limited(each)}.values())


def _may_meet(one: Pattern, other: Pattern) -> bool:
    if one.is_literal or other.is_literal:
        return other.matches(one.text) if one.is_literal else one.matches(other.text)
    first, second = _head(one.text), _head(other.text)
    return first.startswith(second) or second.startswith(first)
