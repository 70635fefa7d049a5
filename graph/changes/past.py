"""What a change must ask of the store, because it has left memory."""

from collections.abc import Collection
from typing import Protocol

from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.values import Json
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph


class Past(Protocol):
    def find_task(self, graph: TenantGraph, task: str) -> TaskNode | None: ...

    def has_task(self, graph: TenantGraph, task: str) -> bool: ...

    def read_ledger(self, key: str) -> Json | None: ...

    def latest_version(self, key: str, revision: int) -> Edge | None: ...

    def tombstone(self, key: str) -> Json | None: ...

    def owned_by(self, owner: str) -> list[Edge]: ...

    def revoked_among(self, keys: Collection[str]) -> set[str]: ...
