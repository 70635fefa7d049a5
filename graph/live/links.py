"""One nesting relation: groups, containers or roles."""

from collections.abc import Iterable, Iterator

from narrowgate.graph.base.edges import Edge, Trail

Neighbours = dict[str, dict[str, tuple[Edge, ...]]]


class Links:
    """Two names may be joined by several edges, since each owner keeps its own.

    These are plain dicts, because networkx's views cost more than the rest of a hop.
    """

    def __init__(self) -> None:
        self.graph: Neighbours = {}  # every name, with its targets
        self._sources: Neighbours = {}  # only the names that have some

    def __contains__(self, name: object) -> bool:
        return name in self.graph

    def add(self, edge: Edge) -> None:
        self._join(edge.source, edge.target, (*self.between(edge.source, edge.target), edge))

    def _join(self, source: str, target: str, edges: tuple[Edge, ...]) -> None:
        self.graph.setdefault(source, {})[target] = self._sources.setdefault(target, {})[source] = edges
        self.graph.setdefault(target, {})

    def remove(self, edge: Edge) -> None:
        source, target = edge.source, edge.target
        if others := tuple(other for other in self.between(source, target) if other.id != edge.id):
            self._join(source, target, others)
            return
        del self.graph[source][target], self._sources[target][source]
        if not self._sources[target]:
            del self._sources[target]
        for name in {source, target}:
            if not self.graph[name] and name not in self._sources:
                del self.graph[name]

    def between(self, source: str, target: str) -> tuple[Edge, ...]:
        targets = self.graph.get(source)
        return targets.get(target, ()) if targets else ()

    def leaving(self, source: str) -> list[Edge]:
        return [edge for edges in self.graph.get(source, {}).values() for edge in edges]

    def entering(self, target: str) -> list[Edge]:
        return [edge for edges in self._sources.get(target, {}).values() for edge in edges]

    def above(self, name: str) -> dict[str, Trail]:
        """`name` and all that leads to it, nearest first, each with the edges that show it."""
        found: dict[str, Trail] = {name: None}
        if name in self._sources:
            queue = [name]
            for current in queue:
                for source, edges in self._sources[current].items():
                    if source not in found:
                        found[source] = (edges[0], found[current])
                        if source in self._sources:
                            queue.append(source)
        return found

    def each_above(self, name: str) -> Iterator[str]:
        """The names of `above`, one at a time, for a caller that may stop early."""
        yield name
        seen, queue = {name}, [name]
        for current in queue:
            for source in self._sources.get(current, ()):
                if source not in seen:
                    seen.add(source)
                    queue.append(source)
                    yield source

    def below(self, names: Iterable[str]) -> Iterator[str]:
        """Those of `names` that are here, and all that they lead to, nearest first."""
        layer = {name for name in names if name in self}
        seen = set(layer)
        while layer:
            yield from sorted(layer)
            layer = {target for name in layer for target in self.graph[name]} - seen
            seen |= layer
