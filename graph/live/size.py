"""How large a graph is, for choosing between two ways to the same answer."""

from narrowgate.graph.live.tenant import TenantGraph


def rough_size(graph: TenantGraph) -> int:
    """About its number of edges, without a pass over them."""
    nested = sum(len(links.graph) for links in (graph.members, graph.containers, graph.roles))
    return nested + 2 * len(graph.tasks.edges) + sum(map(len, graph.labelled.values()))
