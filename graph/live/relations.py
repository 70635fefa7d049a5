"""A tenant's own relations: its OpenFGA model and tuples, indexed when they are first asked about."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache

from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.values import from_json
from narrowgate.graph.relations import RelationModel, RelationTuple, TupleIndex, Undecided, list_objects
from narrowgate.graph.rights.permissions import MALFORMED


class Relations:
    def __init__(self) -> None:
        self.edges: dict[int, Edge] = {}
        self.definition: Edge | None = None
        self._model: tuple[Edge, RelationModel] | None = None
        self._unindexed: dict[int, Edge] = {}
        self.unreadable: set[int] = set()

    @cached_property
    def _index(self) -> TupleIndex:
        return TupleIndex()  # which imports networkx, so a tenant with no tuples makes none

    def add(self, edge: Edge) -> None:
        self.edges[edge.id] = self._unindexed[edge.id] = edge

    def remove(self, edge: Edge) -> None:
        del self.edges[edge.id]
        self.unreadable.discard(edge.id)
        if self._unindexed.pop(edge.id, None) is None:
            with suppress(*MALFORMED):
                self._index.remove(edge.id, tuple_of(edge))

    def model(self) -> RelationModel:
        if self.definition is None:
            raise Undecided("no relation model is loaded")
        if self._model is None or self._model[0] is not self.definition:
            self._model = self.definition, _compile(self.definition.data or "{}")
        return self._model[1]

    def index(self) -> TupleIndex:
        if self._unindexed:
            for edge in self._unindexed.values():
                try:
                    self._index.add(edge.id, tuple_of(edge))
                except MALFORMED:
                    self.unreadable.add(edge.id)
            self._unindexed = {}
        if self.unreadable:
            # It might be the one that excludes somebody.
            raise Undecided("a stored tuple cannot be read")
        return self._index

    def objects_of(self, holder: str, relation: str) -> Iterator[str]:
        """Where the holder has the relation. Raises Undecided if that depends on a call's context."""
        if self.definition is None or "#" in holder:
            return
        model = self.model()
        for kind in model.types if holder.partition(":")[0] in model.types else ():
            if relation in model.relations_of(kind):
                yield from list_objects(model, self.index(), holder, relation, kind)


def tuple_of(edge: Edge) -> RelationTuple:
    data = edge.carried()
    return RelationTuple(
        edge.source, data["relation"], edge.target, data.get("condition"), data.get("context")
    )


@lru_cache(maxsize=16)
def _compile(text: str) -> RelationModel:
    return RelationModel.from_dict(from_json(text))
