"""A tenant at one revision, for long work that writes nothing. It keeps no check and no writer waiting."""

from collections.abc import Collection

from narrowgate.graph.base.edges import Edge, task_key
from narrowgate.graph.base.values import Json
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph


class Snapshot:
    """Also the `Past` of a change that is tried on it, whatever is committed meanwhile."""

    def __init__(self, engine: Engine) -> None:
        self._history = engine.history
        with engine.reading() as now:
            self.now, self._revision = now, engine.graph.revision
            self._last_edge = self._history.head().last_edge
        self._edges = self._history.edges_at(self._revision)

    def draft(self) -> Draft:
        """On a copy of the graph that is its own."""
        graph = TenantGraph(self._history.tenant, self._edges, self._revision, self._history.digest)
        return Draft(graph, self.now, self._last_edge)

    def find_task(self, graph: TenantGraph, task: str) -> TaskNode | None:
        return self._history.find_task(graph, task)

    def has_task(self, graph: TenantGraph, task: str) -> bool:
        if self._history.has_task(graph, task):
            return task in graph.tasks.edges or not self._is_newer(task_key(task))
        return False

    def _is_newer(self, key: str) -> bool:
        return any(edge.added > self._revision for edge in self._history.versions(key)[:1])

    def read_ledger(self, key: str) -> Json | None:
        with self._history.connection.lock:
            return self._history.read_ledger(key)

    def latest_version(self, key: str, revision: int) -> Edge | None:
        return self._history.latest_version(key, min(revision, self._revision))

    def tombstone(self, key: str) -> Json | None:
        return self._history.tombstone(key)

    def owned_by(self, owner: str) -> list[Edge]:
        return [edge for edge in self._edges if edge.owner == owner]

    def revoked_among(self, keys: Collection[str]) -> set[str]:
        return self._history.revoked_among(keys)
