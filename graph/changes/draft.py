"""A change in the making. It is applied as it goes, so that each step sees the last, and can be undone."""

from collections.abc import Iterable

from narrowgate.graph.base.edges import CALL, Edge
from narrowgate.graph.base.values import Json, canonical_json
from narrowgate.graph.live.tenant import TenantGraph


class Draft:
    def __init__(self, graph: TenantGraph, now: int, last_edge: int) -> None:
        self.graph = graph
        self.now = now
        self.revision = graph.revision + 1
        self.last_edge = last_edge
        self.added: dict[int, Edge] = {}
        self.ended: dict[int, tuple[Edge, str]] = {}  # each with what ended it
        self.entries: dict[str, Json] = {}  # for the ledger

    def __bool__(self) -> bool:
        return bool(self.added or self.ended)

    def edge(
        self,
        source: str,
        relation: str,
        target: str,
        *,
        label: str | None = None,
        data: Json | str | None = None,
        not_before: int | None = None,
        expires_at: int | None = None,
        owner: str = CALL,
    ) -> Edge:
        """An edge that is ready to `add`, and has no id until then. Text as its `data` is JSON already."""
        text = data if isinstance(data, str) else canonical_json(data) if data else None
        return Edge(0, source, relation, target, label, text, not_before, expires_at, owner, self.revision)

    def add(self, edge: Edge) -> Edge:
        self.last_edge += 1
        self.added[self.last_edge] = edge = Edge(self.last_edge, *edge[1:])
        self.graph.add(edge)
        return edge

    def end(self, edges: Iterable[Edge], by: str = CALL) -> None:
        for edge in list(edges):
            self.ended[edge.id] = edge, by
            self.graph.remove(edge)

    def undo(self) -> None:
        for edge in reversed(self.added.values()):
            if edge.id not in self.ended:
                self.graph.remove(edge)
        for edge, _ in self.ended.values():
            if edge.id not in self.added:
                self.graph.add(edge)
        self.added, self.ended, self.entries = {}, {}, {}
