"""Which ended grant or membership a denied call lacks. It only words a denial, and decides nothing."""

from collections.abc import Iterator, Sequence

from narrowgate.graph.base.edges import Edge, Lineage
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.work import spend
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.live.grants import GrantOrBan, GrantsOrBans
from narrowgate.graph.live.tenant import TenantGraph


class LostRights:
    def __init__(self) -> None:
        self.ended_in: dict[int, int] = {}  # by the edge's id, a revision
        self._grants: dict[str, GrantsOrBans] = {}
        self._memberships: dict[str, dict[str, Edge]] = {}

    def add(self, edge: Edge, ended: int) -> None:
        """In the order in which they ended."""
        self.ended_in[edge.id] = ended
        if edge.relation == "grant":
            self._grants.setdefault(edge.source, GrantsOrBans()).add(edge)
        elif edge.target.startswith("group:"):
            self._memberships.setdefault(edge.source, {})[edge.target] = edge

    def find(
        self,
        graph: TenantGraph,
        chain: Chain,
        name: str,
        request: Request,
        resources: Sequence[str],
        now: int,
    ) -> tuple[Edge, Edge] | None:
        """The last edge to end that would give this holder the call, and the grant that it is or led to."""
        groups, roles = graph.holder(name, now).groups, graph.roles_of(request.action)

        def admitting(held: GrantsOrBans | None, lineage: Lineage) -> Iterator[GrantOrBan]:
            for grant in (*held.compiled().near(lineage), *held.bound_to(chain.holders[0])) if held else ():
                spend(grant.cost)
                counts = grant.names(request.action, roles) and chain.grant_counts(grant, name, now)
                if counts and grant.covers(lineage) and grant.admits_args(request.args):
                    yield grant

        for lineage in map(graph.containers.above, resources):
            spend(len(groups))
            if len(resources) > 1 and any(any(admitting(graph.grants.get(g), lineage)) for g in groups):
                continue
            lost = [(g.edge, g.edge) for group in groups for g in admitting(self._grants.get(group), lineage)]
            for left in (edge for group in groups for edge in self._memberships.get(group, {}).values()):
                for group in graph.holder(left.target, now).groups.keys() - groups.keys():
                    spend(1)
                    lost += ((left, grant.edge) for grant in admitting(graph.grants.get(group), lineage))
            return max(lost, key=lambda pair: (self.ended_in[pair[0].id], pair[1].id), default=None)
        return None
