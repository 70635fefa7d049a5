"""The words of a denial: the hop, the nearest permission, and what would have had to be different.

They never quote an argument, which may be a secret.
"""

from collections.abc import Collection, Iterable
from itertools import islice

from narrowgate.graph.base import times
from narrowgate.graph.base.edges import Lineage
from narrowgate.graph.base.errors import quoted
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.request import Request
from narrowgate.graph.core.bans import Banned
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.live.grants import GrantOrBan
from narrowgate.graph.live.holder import Holder
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import P, Permission, PermissionIndex
from narrowgate.graph.rights.real_paths import Place

_MOST_COMPARED = 50


def unknown_argument(request: Request, known: Collection[str]) -> str:
    unknown = listing([quoted(name) for name in request.args if name not in known])
    return f"{request.action} takes {listing(sorted(known), most=20) or 'no arguments'}, and not {unknown}"


def banned(found: Banned) -> str:
    holder, ban = found.holder, found.ban
    through = "" if ban.edge.source == holder else f", through {ban.edge.source}"
    return f"{holder} is banned from {ban.describe()} by {ban.edge.label}{through}"


def leads_elsewhere(lineage: Lineage) -> str:
    if isinstance(lineage, Place):
        return f"{lineage.origin} leads to {next(iter(lineage))}"
    return "a path in the arguments leads to another file"


def outside_scope(chain: Chain, hop: TaskNode, request: Request, lineage: Lineage, on_disk: bool) -> str:
    if on_disk:
        return f"{leads_elsewhere(lineage)}, which the scope of {hop.id} does not cover"
    permissions = hop.scope.for_action(request.action)
    if not permissions:
        has = listing(sorted(hop.scope.by_action)) or "nothing"
        return f"the scope of {hop.id} leaves out {request.action}; it has {has}"
    misses = [
        (_misses(permission, request, lineage, chain.may_use(permission, hop.agent)), permission)
        for permission in _worth_comparing(permissions, lineage)
    ]
    (_, unmet), nearest = min(misses, key=lambda miss: miss[0][0])
    return f"the scope of {hop.id} comes nearest with {nearest.describe(request.action)}, but {_all(unmet)}"


def no_grant(
    graph: TenantGraph, chain: Chain, holder: Holder, request: Request, lineage: Lineage, now: int
) -> str:
    misses, unfilled, roles = [], "", graph.roles_of(request.action)
    for grants, _ in islice(holder.grants, _MOST_COMPARED):
        for grant in _worth_comparing(grants.compiled(), lineage):
            if grant.names(request.action, roles):
                distance, unmet = _misses(grant, request, lineage, chain.may_use(grant, holder.name))
                others = _not_in_force(grant, chain.by_human, now)
                misses.append((distance + len(others), unmet + others, grant))
            elif not (grant.actions or unfilled) and GrantOrBan(grant.edge).names(request.action, roles):
                unfilled = f"; {chain.holders[0]} cannot fill the placeholder of {grant.edge.label}"
    if not misses:
        return f"{holder.name} has no grant for {request.action} on {next(iter(lineage))}{unfilled}"
    _, unmet, nearest = min(misses, key=lambda miss: miss[0])
    gives = nearest.describe(request.action)
    comparison = f"{nearest.edge.label} comes nearest with {gives}, but {_all(unmet)}"
    return f"{holder.name} has no grant for this call; {comparison}{unfilled}"


def _worth_comparing(permissions: PermissionIndex[P], lineage: Iterable[str]) -> Iterable[P]:
    return islice(permissions.near(lineage) or permissions, _MOST_COMPARED)


def _misses(
    permission: Permission, request: Request, lineage: Iterable[str], may_use: bool
) -> tuple[int, list[str]]:
    unmet = permission.unmet(request.args)
    if not may_use:
        unmet.append(f"{request.subject} may only pass it on")
    if permission.covers(lineage):
        return len(unmet), unmet
    return len(unmet) + 100, [f"it does not cover {next(iter(lineage))}", *unmet]


def _not_in_force(grant: GrantOrBan, by_human: bool, now: int) -> list[str]:
    reasons = ["it counts only where a person set the task"] if grant.human_only and not by_human else []
    if grant.edge.not_before is not None and now < grant.edge.not_before:
        reasons.append(f"it starts at {times.to_text(grant.edge.not_before)}")
    if grant.edge.expires_at is not None and now >= grant.edge.expires_at:
        reasons.append(f"it ended at {times.to_text(grant.edge.expires_at)}")
    return reasons


def _all(unmet: list[str]) -> str:
    return ", and ".join(unmet[:5])
