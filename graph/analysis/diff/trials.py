"""The callers on whom a change is tried: those that there are, then those that there could be.

A model often lists no task, and leaves groups to be filled at sign-in. Their rights can widen all the same.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from narrowgate.graph.analysis.diff.differences import Differences, written_in
from narrowgate.graph.analysis.view import members
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.names import is_agent, is_person, is_principal
from narrowgate.graph.base.values import Json
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.live.tasks import TaskNode

_FIRST_ID = 2**61  # above that of any stored edge


class Trial(NamedTuple):
    old: Chain | None  # None for a task that is new
    new: Chain
    tools: set[str]  # for which something but a container differs
    holder: str | None = None  # whose standing rights it tries; None for a live task
    assumes: tuple[str, ...] = ()


class Trials:
    """Adds stand-ins to both graphs, alike, which must therefore be copies."""

    def __init__(self, changes: Differences, *, of_everyone: bool) -> None:
        self.changes, self.of_everyone = changes, of_everyone or bool(changes.moved)
        self.old, self.new = changes.old.graph, changes.new.graph
        self._ids, self._draft = count(_FIRST_ID), Draft(self.new, changes.now, _FIRST_ID)
        grants = (e for g in (self.old, self.new) for es in g.labelled.get("grant", {}).values() for e in es)
        self._modes_matter = any("_only" in (edge.data or "") for edge in grants)
        # A service has no `{user}`, and its `{principal}` is of another type.
        self._kinds = ["user", *["agent"] * self._modes_matter, *["service"] * bool(changes.personal_tools)]
        self._written = written_in(self.old, self.new) if changes.personal_tools else ""
        self._has_relations = any(tool.requires for tool in self.new.tools.values())

    def __iter__(self) -> Iterator[Trial]:
        changes = self.changes
        principals, groups, strangers = members(self.new), self._open_groups(), self._strangers()
        standing = list(self._distinct(principals))
        for name, tools in standing:
            if not is_agent(name):
                yield Trial(Chain(name), Chain(name), tools, name)
        for task in changes.new_tasks.values():
            if trial := self._of_task(task):
                yield trial
        self._person, self._agent = (self._stand_in(f"{kind}:someone") for kind in ("user", "agent"))
        for name in (self._person, self._agent):
            self._add(name, "grant", "*", {"actions": ["*"], "resources": ["*"]}, label=name)
        for task in changes.new_tasks.values():
            if task.max_handoffs and (trial := self._of_task(task)) and self._passes_on(task):
                before = changes.old_tasks.get(task.id)
                old = self._handed_on(before) if before and before.max_handoffs else None
                assumes = (f"{task.id} hands it on to {self._agent}, who may do anything",)
                yield trial._replace(old=old, new=self._handed_on(task), assumes=assumes)
        for name, tools in standing:
            yield from self._in_tasks(name, name, tools, ())
            if is_agent(name) and changes.personal_tools:
                yield from self._for_each_principal(name, tools, principals)
        for group in groups:
            tools = changes.tools_for([group, self.new.node])
            for kind in self._kinds if tools or self.of_everyone else ():
                name = self._stand_in(f"{kind}:newcomer", group)
                yield from self._as_newcomer(name, group, tools, f"{name} joins {group}")
        for name in strangers:
            self._add(name, "member", self.new.node)
            tools = changes.tools_for([name])
            yield from self._as_newcomer(name, name, tools, f"{name} joins {self.new.node}")

    def _distinct(self, principals: list[str]) -> Iterator[tuple[str, set[str]]]:
        """One of each kind of principal whose standing may differ."""
        seen: set[object] = set()
        for name in principals:
            tools = self.changes.tools_for([name])
            if not tools and not self.of_everyone:
                continue
            graphs = self.old, self.new
            is_special = any(name in graph.grants or name in graph.bans for graph in graphs)
            is_special |= bool(
                self.changes.personal_tools if self.of_everyone else tools & self.changes.personal_tools
            )
            groups = tuple(frozenset(edge[3:8] for edge in graph.members.leaving(name)) for graph in graphs)
            kind = name if is_special or is_agent(name) or self._has_relations else (is_person(name), groups)
            if kind not in seen:
                seen.add(kind)
                yield name, tools

    def _open_groups(self) -> list[str]:
        """Those that somebody may join later. A new group that lists its members is taken at its word."""
        old, new = (
            {
                name
                for names in (g.members.graph, g.grants, g.bans)
                for name in names
                if name.startswith("group:")
            }
            for g in (self.old, self.new)
        )
        empty = (name for name in new - old if not any(map(is_principal, self.new.members.above(name))))
        return [*sorted(old.union(empty)), self.new.node]

    def _strangers(self) -> list[str]:
        """Those who are not in the tenant but could sign in: whom tuples name, or whose own ban ends."""
        edges = self.new.relations.edges.values() if self.changes.related_tools else ()
        named = {edge.source for edge in edges if is_person(edge.source) or is_agent(edge.source)}
        named = {name for name in named if not self.old.members.between(name, self.old.node)}
        named.update(e.source for e in self.changes.ended if e.relation == "ban" and is_principal(e.source))
        outside = (name for name in named if not self.new.members.between(name, self.new.node))
        return sorted(name for name in outside if "*" not in name and "#" not in name)

    def _of_task(self, task: TaskNode) -> Trial | None:
        changes, held = self.changes, set(task.scope.by_action)
        tools = held if task.id in changes.tasks else held & changes.tools_for(task.holders)
        before = changes.old_tasks.get(task.id)
        trial = Trial(Chain(task.agent, before) if before else None, Chain(task.agent, task), tools)
        return trial if tools or self.of_everyone else None

    def _passes_on(self, task: TaskNode) -> bool:
        return self._modes_matter or any(p.pass_only for hop in task.chain for p in hop.scope.permissions)

    def _as_newcomer(self, name: str, holder: str, tools: set[str], assumes: str) -> Iterator[Trial]:
        if not is_agent(name):
            yield Trial(Chain(name), Chain(name), tools, holder, (assumes,))
        yield from self._in_tasks(name, holder, tools, (assumes,))

    def _in_tasks(self, name: str, holder: str, tools: set[str], assumes: tuple[str, ...]) -> Iterator[Trial]:
        """The places on a chain that a principal could have, as far as grants tell them apart."""
        principal, agent = (self._person, name) if is_agent(name) else (name, self._agent)
        other = f"{self._person if is_agent(name) else self._agent} may do anything"
        origins = ["human", "system"] if self._modes_matter else ["human"] * is_agent(name)
        for origin in origins if is_person(principal) else origins[1:]:
            task = self._task(principal, agent, {"origin": origin}, None)
            started = (*assumes, f"{principal} starts {task.id} for {agent}, with origin {origin}", other)
            yield Trial(Chain(agent, task), Chain(agent, task), tools, holder, started)
            if origin == "system" and is_agent(name):
                below = self._handed_on(task)
                handed = f"{task.id} is handed on to {self._agent}, who may do anything"
                yield Trial(below, below, tools, holder, (*started, handed))

    def _for_each_principal(self, agent: str, tools: set[str], principals: list[str]) -> Iterator[Trial]:
        """An agent's placeholders are those of whom it works for."""
        if (tools := tools & self.changes.personal_tools) or self.of_everyone:
            for principal in (name for name in principals if not is_agent(name)):
                origin = "human" if is_person(principal) else "system"
                chain = Chain(agent, self._task(principal, agent, {"origin": origin}, None))
                yield Trial(
                    chain,
                    chain,
                    tools,
                    agent,
                    (f"{principal} starts task:new for {agent}, with origin {origin}",),
                )

    def _handed_on(self, parent: TaskNode) -> Chain:
        return Chain(self._agent, self._task(parent.id, self._agent, {}, parent))

    def _task(self, source: str, agent: str, data: Json, parent: TaskNode | None) -> TaskNode:
        name, relation = ("task:handed-on", "delegates") if parent else ("task:new", "starts")
        scope = [{"actions": sorted(self.new.tools)}]
        edge = self._edge(source, relation, name, data | {"scope": scope, "max_handoffs": limits.HANDOFFS})
        return TaskNode(edge._replace(expires_at=times.NEVER), self._edge(agent, "performs", name), parent)

    def _stand_in(self, wanted: str, *groups: str) -> str:
        def is_free(name: str) -> bool:
            return name.partition(":")[2] not in self._written and not any(
                name in names for g in (self.old, self.new) for names in (g.members, g.grants, g.bans)
            )

        name = wanted
        while not is_free(name):
            name = f"{wanted}-{next(self._ids) - _FIRST_ID}"
        for group in {self.new.node, *groups}:
            self._add(name, "member", group)
        return name

    def _add(
        self, source: str, relation: str, target: str, data: Json | None = None, label: str | None = None
    ) -> None:
        edge = self._edge(source, relation, target, data)._replace(label=label)
        self.old.add(edge)
        self.new.add(edge)

    def _edge(self, source: str, relation: str, target: str, data: Json | None = None) -> Edge:
        return self._draft.edge(source, relation, target, data=data)._replace(id=next(self._ids))
