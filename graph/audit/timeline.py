"""One private graph, moved from revision to revision at the cost of what differs between them."""

from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.store.history import Head, History
from narrowgate.graph.store.revision_reader import RevisionReader


class Archived(Unavailable):
    pass


class Timeline:
    def __init__(self, history: History) -> None:
        self._history, self._reader = history, RevisionReader(history)
        self._graph, self._head = TenantGraph(history.tenant, digest=history.digest), Head()
        self._reach = history.horizon().revision

    def at(self, revision: int) -> TenantGraph:
        """Good until the next call. Writers' records interleave, so it moves back as well as forward."""
        graph = self._graph
        if revision != graph.revision:
            if self._history.change(revision) is None and revision > self._history.horizon().revision:
                raise ValueError(f"there is no revision {revision}")
            there = Head(revision, self._reader.last_edge(revision, self._head.last_edge))
            if revision < self._reach or not self._history.move(graph, self._head, there):
                horizon = self._history.horizon()
                raise Archived(f"revision {revision} is not in the store: {horizon.whereabouts()}")
            self._head = there
        return graph

    def find_task(self, task: str | None) -> TaskNode | None:
        return None if task is None else self._history.find_task(self._graph, task)
