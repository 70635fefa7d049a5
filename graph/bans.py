"""Which ban covers a call."""

from narrowgate.graph.edges import Edge, Trail, unwind
from narrowgate.graph.live.rules import Rule
from narrowgate.graph.live.standing import Standing
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.patterns import EVERYTHING
from narrowgate.graph.rights.tools import Tool

Lineage = dict[str, Trail]  # a resource, then the containers above it


def find_ban(
    graph: TenantGraph, standing: Standing, tool: Tool, lineages: list[Lineage], now: int
) -> tuple[Rule, list[Edge]] | None:
    roles = graph.roles_of(tool.name)
    for bans, trail in standing.bans:
        for lineage in lineages:
            for ban in bans.rules() if tool.recursive else bans.rules().near(lineage):
                meant = ban.names(tool.name, roles)
                if meant is None or not ban.edge.counts_at(now):
                    continue
                shown = _covering_edges(ban, lineage)
                if shown is None and tool.recursive:
                    shown = _banned_below(graph, ban, next(iter(lineage)))
                if shown is not None:
                    return ban, [*unwind(trail), ban.edge, *unwind(roles.get(meant)), *shown]
    return None


def bans_on_every_resource(standing: Standing, now: int) -> list[Rule]:
    # Only a pattern that matches everything is filed under a name of a type that cannot exist.
    near = (ban for bans, _ in standing.bans for ban in bans.rules().near(["?:?"]))
    return [ban for ban in near if EVERYTHING in ban.resources.texts and ban.edge.counts_at(now)]


def _covering_edges(rule: Rule, lineage: Lineage) -> list[Edge] | None:
    covered = rule.resources.first_match(lineage)
    return None if covered is None else unwind(lineage[covered])


def _banned_below(graph: TenantGraph, ban: Rule, resource: str) -> list[Edge] | None:
    for name in graph.reached_through(resource):
        lineage = graph.containers.above(name)
        if any(pattern.could_match_under(name) for pattern in ban.resources.all):
            return unwind(lineage.get(resource))
        if (edges := _covering_edges(ban, lineage)) is not None:
            return edges
    return None
