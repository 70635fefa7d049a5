"""One nesting relation (groups, containers or roles) as a networkx graph."""

from collections.abc import Iterable

import networkx as nx

from narrowgate.graph.edges import Edge, Trail


class _Link:
    """Stands in for an edge's dict of attributes, at a quarter of the size."""

    __slots__ = ("edges",)
    edges: tuple[Edge, ...]

    def update(self, attributes: dict[str, tuple[Edge, ...]]) -> None:
        self.edges = attributes["edges"]


_NO_ATTRIBUTES: dict[str, object] = {}


class Links:
    """Two names may be joined by several edges, since each owner keeps its own."""

    def __init__(self) -> None:
        self.graph: nx.DiGraph[str] = nx.DiGraph()
        vars(self.graph).update(edge_attr_dict_factory=_Link, node_attr_dict_factory=lambda: _NO_ATTRIBUTES)
        # networkx's own adjacency dicts. Its public views cost more than the rest of a hop.
        self._targets: dict[str, dict[str, _Link]] = self.graph._succ  # type: ignore[attr-defined]
        self._sources: dict[str, dict[str, _Link]] = self.graph._pred  # type: ignore[attr-defined]

    def __contains__(self, name: object) -> bool:
        return name in self._targets

    def add(self, edge: Edge) -> None:
        self.graph.add_edge(edge.source, edge.target, edges=(*self.between(edge.source, edge.target), edge))

    def remove(self, edge: Edge) -> None:
        others = tuple(other for other in self.between(edge.source, edge.target) if other.id != edge.id)
        if others:
            self.graph.add_edge(edge.source, edge.target, edges=others)
            return
        self.graph.remove_edge(edge.source, edge.target)
        self.graph.remove_nodes_from([n for n in {edge.source, edge.target} if self.graph.degree(n) == 0])

    def between(self, source: str, target: str) -> tuple[Edge, ...]:
        targets = self._targets.get(source)
        return targets[target].edges if targets and target in targets else ()

    def leaving(self, source: str) -> list[Edge]:
        return [edge for link in self._targets.get(source, {}).values() for edge in link.edges]

    def above(self, name: str) -> dict[str, Trail]:
        """`name` and all that leads to it, nearest first, each with the edges that show it."""
        found: dict[str, Trail] = {name: None}
        if name in self._sources:
            queue = [name]
            for current in queue:
                for source, link in self._sources[current].items():
                    if source not in found:
                        found[source] = (link.edges[0], found[current])
                        queue.append(source)
        return found

    def below(self, names: Iterable[str]) -> Iterable[str]:
        """Those of `names` that are here, and all that they lead to."""
        for layer in nx.bfs_layers(self.graph, [name for name in names if name in self]):
            yield from sorted(layer)  # networkx puts the first in a set
