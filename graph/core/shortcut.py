"""What the walk tries first for one task and one tool, compiled for its later calls.

INVARIANT(shortcut): it holds the first permission that counts in each scope, and each holder's first grant.
The walk would take the same for any call that they admit, so a shortcut changes no answer and no path.
"""

from collections.abc import Sequence

from narrowgate.graph.base import limits
from narrowgate.graph.base.edges import Edge, Lineage, distinct, unwind
from narrowgate.graph.base.values import Json
from narrowgate.graph.base.work import TooComplex, meter
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.live.holder import Holder
from narrowgate.graph.rights.constraints import Constraint, tests_of_all
from narrowgate.graph.rights.permissions import Permission

# So few that the walk, which repeats the tests for each scope and holder, would not have run out either.
_STEPS = limits.MATCHING_STEPS // 256


class Shortcut:
    """Good from `since` until `until`. The graph drops it when the task or a standing right changes."""

    __slots__ = ("_edges", "_patterns", "_tests", "chain_edges", "holders", "since", "until", "with_bans")

    def __init__(self, chain: Chain, holders: Sequence[Holder], action: str, now: int) -> None:
        self.chain_edges = chain.task.chain_edges if chain.task else ()
        self.holders: Sequence[Holder] = holders
        self.with_bans: Sequence[Holder] = tuple([holder for holder in holders if holder.bans])
        self.since = max([holder.since for holder in holders])
        self.until = min([holder.until for holder in holders])
        permissions, edges = _tried_first(chain, holders, action, now) or ([], None)
        self._edges = None if edges is None else distinct([*self.chain_edges, *edges])
        self._patterns = tuple({p.resources: None for p in permissions if p.resources is not None})
        by_argument: dict[str, list[Constraint]] = {}
        for permission in permissions:
            for name, constraint in permission.args.items():
                by_argument.setdefault(name, []).append(constraint)
        self._tests = [(name, test) for name, each in by_argument.items() for test in tests_of_all(each)]

    def path_for(self, lineage: Lineage, args: Json) -> Sequence[Edge] | None:
        """None means only that the call must be walked."""
        if (path := self._edges) is None:
            return None
        left, meter.left = meter.left, _STEPS
        try:
            for name, holds in self._tests:
                if not holds(args.get(name)):
                    return None
            for patterns in self._patterns:
                covered = patterns.first_match(lineage)
                if covered is None:
                    return None
                if lineage[covered] is not None:
                    path = tuple(dict.fromkeys((*path, *unwind(lineage[covered]))))
            return path
        except TooComplex:
            return None
        finally:
            meter.left = left  # the walk has as many steps with a shortcut as without


def _tried_first(
    chain: Chain, holders: Sequence[Holder], action: str, now: int
) -> tuple[list[Permission], list[Edge]] | None:
    """None where that depends on the resource or the time, or on a nested argument or a shell line."""
    permissions: list[Permission] = []
    edges: list[Edge] = []
    for hop in chain.hops:
        scope = hop.scope.for_action(action)
        for permission in scope if scope.is_small else ():
            if chain.may_use(permission, hop.agent):
                permissions.append(permission)
                break
        else:
            return None
    for holder in holders:
        for grant, path in holder.by_action.get(action, ()):
            if grant.is_timed:
                return None
            if not grant.is_conditional or chain.grant_counts(grant, holder.name, now):
                permissions.append(grant)
                edges += path
                break
        else:
            return None
    return (
        None
        if any(p.has_nested_arguments or p.command_arguments for p in permissions)
        else (permissions, edges)
    )
