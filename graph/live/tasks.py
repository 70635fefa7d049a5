"""Tasks: the delegation trees, and each task's chain compiled for the walk."""

import heapq
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from narrowgate.graph.base import limits, times
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.names import is_agent, is_person, is_principal
from narrowgate.graph.base.values import Json, stored_list
from narrowgate.graph.rights.permissions import MALFORMED, Scope
from narrowgate.graph.rights.placeholders import bound_scope, may_have_placeholders


def compile_scope(scope: object, text: str | None, principal: str) -> Scope:
    """`text` is JSON that holds the scope."""
    listed = stored_list(scope)
    return Scope(bound_scope(listed, principal) if may_have_placeholders(text) else listed)


class Read(NamedTuple):
    """What a task's edge carries, from whoever has just written it, so that it is not read back."""

    data: Json
    scope: Scope


class TaskNode:
    """One task, with what it inherits. Raises one of MALFORMED if its edges make no sense."""

    __slots__ = (
        "above",
        "account",
        "agent",
        "allow_same_scope",
        "budget",
        "chain_edges",
        "closed",
        "conversation",
        "edge",
        "environment",
        "expired",
        "expires_at",
        "holders",
        "id",
        "is_budgeted",
        "max_handoffs",
        "origin",
        "pattern",
        "principal",
        "run",
        "scope",
        "sealed",
        "why_closed",
    )

    def __init__(
        self, edge: Edge, performs: Edge, parent: "TaskNode | None", read: Read | None = None
    ) -> None:
        data = read.data if read else edge.carried()
        self.id, self.agent, self.edge = edge.target, performs.source, edge
        self.budget: dict[str, str] = dict(data.get("budget", {}))
        self.pattern: str | None = data.get("pattern")
        # The edge under which the ledger keeps what it has spent and done: its own, unless it renews a task.
        self.account: int = edge.id if parent else int(data.get("account", edge.id))
        is_resumed = parent is None and "conversation" in data
        self.conversation = (str(data["profile"]), str(data["conversation"])) if is_resumed else None
        self.closed: str | None = None  # the task that was closed: this one, or one above it
        self.why_closed = ""  # the end of a message, if a reviewer said why
        self.expired = False
        if edge.expires_at is None or not is_agent(self.agent):
            raise ValueError("a task has an agent and an end")
        if parent is None:
            self._start(edge, data.get("origin"))
            self.expires_at: int = edge.expires_at
            self.max_handoffs: int = min(data["max_handoffs"], limits.HANDOFFS)
            self.allow_same_scope: bool = data.get("allow_same_scope") is True
            self.environment: str = data.get("environment", "production")
            self.run: int = int(data.get("run", edge.id))  # the edge of the first root, if it continues one
            self.sealed: tuple[int, ...] = ()  # the edges of the sealed handoffs on its chain
        else:
            # Whatever the edge itself says of these, they come from above.
            self.principal: str = parent.principal
            self.origin: str = "agent"
            self.expires_at = min(edge.expires_at, parent.expires_at)
            self.max_handoffs = min(data["max_handoffs"], parent.max_handoffs - 1)
            self.allow_same_scope, self.environment = parent.allow_same_scope, parent.environment
            self.closed, self.why_closed, self.expired = parent.closed, parent.why_closed, parent.expired
            self.run, self.sealed = parent.run, parent.sealed + (edge.id,) * ("returns" in data)
        self.scope = read.scope if read else compile_scope(data["scope"], edge.data, self.principal)
        if self.max_handoffs < 0:
            raise ValueError("the chain is longer than its root allows")
        self.above: tuple[TaskNode, ...] = parent.chain if parent else ()
        self.chain_edges: tuple[Edge, ...] = (*(parent.chain_edges if parent else ()), edge, performs)
        self.is_budgeted: bool = bool(self.budget) or (parent is not None and parent.is_budgeted)
        holders = parent.holders if parent else (self.principal,)
        self.holders: tuple[str, ...] = holders if self.agent in holders else (*holders, self.agent)

    def _start(self, edge: Edge, origin: object) -> None:
        if (
            is_agent(edge.source)
            or not is_principal(edge.source)
            or origin not in ("human", "system", "agent")
        ):
            raise ValueError("a root task is started by a person or a service")
        self.principal = edge.source
        self.origin = "system" if origin == "human" and not is_person(edge.source) else str(origin)

    @property
    def chain(self) -> tuple["TaskNode", ...]:
        """From the root down to this task."""
        return (*self.above, self)

    @property
    def spaces(self) -> tuple[int, ...]:
        """Whose labels and vouched values it sees. The last is where its own go."""
        return (self.run, *self.sealed)

    @property
    def way_afresh(self) -> str:
        """The end of a message that says that its run can go no further."""
        command = "narrowgate task start"
        if conversation := self.root.conversation:
            command += " --profile {} --conversation {} --afresh".format(*map(shlex.quote, conversation))
        return f"; a person can start afresh with `{command}`"

    @property
    def root(self) -> "TaskNode":
        return self.above[0] if self.above else self

    @property
    def is_archived(self) -> bool:
        return not self.chain_edges


def archived_task(task: str, principal: str, agent: str, closed: str | None, expired_at: int) -> TaskNode:
    """Enough of a task for a call under it to be denied as before. It has no scope, chain or run."""
    data = '{"scope":[],"origin":"system","max_handoffs":0}'
    edge = Edge(0, principal, "starts", task, None, data, None, expired_at, "", 0)
    node = TaskNode(edge, edge._replace(source=agent, relation="performs"), None)
    node.closed, node.expired, node.chain_edges = closed, not closed, ()
    return node


class Tasks:
    """The tasks whose edges have not been ended."""

    def __init__(self) -> None:
        self._children: dict[str, dict[str, None]] = {}
        self.edges: dict[str, Edge] = {}
        self._performs: dict[str, Edge] = {}
        self._nodes: dict[str, TaskNode] = {}
        self._ends: list[tuple[int, str]] = []
        self.next_end = times.NEVER

    def add(self, edge: Edge) -> None:
        # A task has one parent and one agent. If the store holds more, the first stands.
        if edge.relation == "performs":
            self._performs.setdefault(edge.target, edge)
        elif self.edges.setdefault(edge.target, edge) is edge:
            if edge.relation == "delegates":
                self._children.setdefault(edge.source, {})[edge.target] = None
            heapq.heappush(self._ends, (edge.expires_at or 0, edge.target))
            self.next_end = self._ends[0][0]

    def remove(self, edge: Edge) -> None:
        held = self._performs if edge.relation == "performs" else self.edges
        if edge.target not in held or held[edge.target].id != edge.id:
            return
        del held[edge.target]
        if edge.target in self._nodes:
            for task in self.subtree(edge.target):
                self._nodes.pop(task, None)
        if edge.relation == "delegates":
            del self._children[edge.source][edge.target]
            if not self._children[edge.source]:
                del self._children[edge.source]
        if len(self._ends) > 2 * len(self.edges) + 64:
            self._ends = [(e.expires_at or 0, task) for task, e in self.edges.items()]
            heapq.heapify(self._ends)

    def get(self, task: str, hops: int = 0, read: Read | None = None) -> TaskNode | None:
        """The task, if it and its whole chain are here and make sense."""
        node = self._nodes.get(task)
        if node is not None:
            return node
        edge, performs = self.edges.get(task), self._performs.get(task)
        if edge is None or performs is None or hops > limits.HANDOFFS:
            return None
        parent = self.get(edge.source, hops + 1) if edge.relation == "delegates" else None
        if edge.relation == "delegates" and parent is None:
            return None
        try:
            self._nodes[task] = node = TaskNode(edge, performs, parent, read)
        except MALFORMED:
            return None
        return node

    def live(self, now: int) -> Iterable[TaskNode]:
        return (node for task in self.edges if (node := self.get(task)) and now < node.expires_at)

    def subtree(self, task: str) -> list[str]:
        """The task and all below it, parents first."""
        found = [task]
        for name in found:
            # Each has one parent, so a damaged store's cycle can only lead back to the first.
            found += (child for child in self._children.get(name, ()) if child != task)
        return found

    def children(self, task: str) -> list[str]:
        return list(self._children.get(task, ()))

    def edges_of(self, task: str) -> list[Edge]:
        return [held[task] for held in (self.edges, self._performs) if task in held]

    def take_overdue(self, now: int) -> list[str]:
        """The tasks whose time is up. The caller ends their edges."""
        overdue = []
        while self._ends and self._ends[0][0] <= now:
            end, task = heapq.heappop(self._ends)
            if task in self.edges and (self.edges[task].expires_at or 0) == end:
                overdue.append(task)
        self.next_end = self._ends[0][0] if self._ends else times.NEVER
        return overdue
