"""One tenant's graph at one revision."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from narrowgate.graph.base import times
from narrowgate.graph.base.digests import Digest
from narrowgate.graph.base.edges import Edge, Trail, unwind
from narrowgate.graph.base.work import spend
from narrowgate.graph.live import flow, waits
from narrowgate.graph.live.grants import GrantsOrBans
from narrowgate.graph.live.holder import GrantPath, Holder
from narrowgate.graph.live.links import Links
from narrowgate.graph.live.relations import Relations
from narrowgate.graph.live.shortcuts import Shortcuts
from narrowgate.graph.live.tasks import Tasks
from narrowgate.graph.rights.patterns import glob_matches
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.rights.tools import Tool

_FEW_GROUPS = 16


def _no_key(value: object) -> str:
    raise LookupError("a graph that is of no store has no key for digests")


class TenantGraph:
    def __init__(
        self, tenant: str, edges: Iterable[Edge] = (), revision: int = 0, digest: Digest = _no_key
    ) -> None:
        self.tenant = tenant
        self.node = f"tenant:{tenant}"
        self.revision = revision
        self.digest = digest  # keyed, for any value that may be secret
        self.members = Links()
        self.containers = Links()
        self.roles = Links()
        self.tasks = Tasks()
        self.waits = waits.Waits()
        self.relations = Relations()
        self.compiled_bundles: tuple[Any, ...] | None = None  # kept, and read, by `bundles.active`
        self.flow: flow.Flow | None = None
        self.tools: dict[str, Tool] = {}
        self.grants: dict[str, GrantsOrBans] = {}
        self.bans: dict[str, GrantsOrBans] = {}
        # Edges that are found by their label, such as a grant by its id: relation -> label -> edges.
        self.labelled: dict[str, dict[str, tuple[Edge, ...]]] = {}
        self.shortcuts: Shortcuts[Any] = Shortcuts()
        self.vocabulary = object()  # another one after each change to the tools, roles or containers
        self._links = {"member": self.members, "contains": self.containers, "includes": self.roles}
        self._holders: dict[str, Holder] = {}
        self._roles_of: dict[str, dict[str, Trail]] = {}
        self._sorted_contained: list[str] | None = None
        for edge in edges:
            self.add(edge)

    def add(self, edge: Edge) -> None:
        relation = edge.relation
        if relation in self._links:
            self._links[relation].add(edge)
            self._link_changed(edge)
        elif relation in ("starts", "delegates", "performs"):
            self.tasks.add(edge)
        else:
            self._relabel(edge, (*self.named(relation, edge.label or ""), edge))
            if relation in ("grant", "ban"):
                self._held_by_source(edge).add(edge)
            elif relation == "tuple":
                self.relations.add(edge)
            elif relation in waits.RELATIONS:
                self.waits.add(edge)

    def remove(self, edge: Edge) -> None:
        relation = edge.relation
        if relation in self._links:
            self._links[relation].remove(edge)
            self._link_changed(edge)
        elif relation in ("starts", "delegates", "performs"):
            self.tasks.remove(edge)
            self.shortcuts.forget(edge.target)
        else:
            self._relabel(edge, tuple(e for e in self.named(relation, edge.label or "") if e.id != edge.id))
            if relation in ("grant", "ban"):
                self._held_by_source(edge).remove(edge)
            elif relation == "tuple":
                self.relations.remove(edge)
            elif relation in waits.RELATIONS:
                self.waits.remove(edge)

    @property
    def next_deadline(self) -> int:
        """When time alone will next end a task or an approval."""
        task, wait = self.tasks.next_end, self.waits.next_end
        return task if task < wait else wait

    def named(self, relation: str, label: str) -> tuple[Edge, ...]:
        labels = self.labelled.get(relation)
        return labels.get(label, ()) if labels else ()

    def versions_of(self, edge: Edge) -> tuple[Edge, ...]:
        """The live edges that have this one's key."""
        if edge.relation in self._links:
            return self._links[edge.relation].between(edge.source, edge.target)
        return self.named(edge.relation, edge.label or "")

    def holder(self, name: str, now: int) -> Holder:
        """Without its grants and bans that have placeholders. To decide, ask `holders`."""
        holder = self._holders.get(name)
        if holder is None or not holder.since <= now < holder.until:
            holder = self._find_holder(name, now)
            if name in self.members:
                self._holders[name] = holder
        return holder

    def holders(self, names: Sequence[str], now: int) -> list[Holder]:
        """Those of a chain. The first is its principal, to whom the placeholders of all are bound."""
        return [self.holder(name, now).working_for(names[0]) for name in names]

    def grants_for(self, holder: Holder, action: str, lineage: Iterable[str]) -> Iterable[GrantPath]:
        """The holder's grants for this tool: all that cover one of these names, and perhaps others."""
        sets = holder.grants
        if len(sets) <= _FEW_GROUPS and all(grants.compiled().is_small for grants, _ in sets):
            holder.by_action[action] = list(self._grants_near(holder, action, lineage, lambda steps: None))
            return holder.by_action[action]
        return self._grants_near(holder, action, lineage, spend)

    def _grants_near(
        self, holder: Holder, action: str, lineage: Iterable[str], pay: Callable[[int], None]
    ) -> Iterator[GrantPath]:
        roles = self.roles_of(action)
        for grants, trail in holder.grants:
            for grant in grants.compiled().near(lineage):
                pay(1 + len(grant.actions) // 8)
                if meant := grant.names(action, roles):
                    yield grant, [*unwind(trail), grant.edge, *unwind(roles.get(meant))]

    def roles_of(self, action: str) -> dict[str, Trail]:
        roles = self._roles_of.get(action)
        if roles is None:
            roles = self._roles_of[action] = self.roles.above(f"tool:{action}")
        return roles

    def tools_meant_by(self, pattern: str) -> list[str]:
        """The offered tools that an action pattern means at this moment."""
        if pattern.startswith("role:"):
            included = [name[5:] for name in self.roles.below([pattern]) if name.startswith("tool:")]
            spend(8 + len(included))
            return sorted(name for name in included if name in self.tools)
        if "*" in pattern:
            glob = pattern.split("*")
            return sorted(name for name in self.tools if glob_matches(glob, name))
        return [pattern] if pattern in self.tools else []

    def contained_starting(self, prefix: str) -> Iterator[str]:
        """The names that containers know and that start so, in order."""
        if (names := self._sorted_contained) is None:
            names = self._sorted_contained = sorted(self.containers.graph)
        yield from starting(names, prefix)

    def reached_through(self, *resources: str) -> Iterator[str]:
        """What a recursive tool reaches: the resources, and all below them by path or by containment."""
        seen, queue = set(resources), list(resources)
        for name in queue:
            yield name
            contents = (edge.target for edge in self.containers.leaving(name))
            for below in (*self.contained_starting(name.removesuffix("/") + "/"), *contents):
                if below not in seen:
                    seen.add(below)
                    queue.append(below)

    def _find_holder(self, holder: str, now: int) -> Holder:
        since, until = -times.NEVER, times.NEVER
        groups: dict[str, Trail] = {holder: None}
        queue = [holder]
        for current in queue:
            for edge in self.members.leaving(current):
                for moment in (edge.not_before, edge.expires_at):
                    if moment is not None:
                        since, until = (
                            (max(since, moment), until) if moment <= now else (since, min(until, moment))
                        )
                # Only a principal's own edge puts it in the tenant.
                fits = edge.target.startswith("group:") or (edge.target == self.node and current == holder)
                if fits and edge.target not in groups and edge.counts_at(now):
                    groups[edge.target] = (edge, groups[current])
                    queue.append(edge.target)
        grants = [(self.grants[name], trail) for name, trail in groups.items() if name in self.grants]
        bans = [(self.bans[name], trail) for name, trail in groups.items() if name in self.bans]
        return Holder(holder, since, until, groups.get(self.node) is not None, groups, grants, bans)

    def _link_changed(self, edge: Edge) -> None:
        if edge.relation == "member":
            self._forget_holder(edge.source)
            return
        self.vocabulary = object()
        if edge.relation == "includes":
            self._roles_of.clear()
            self._forget_holder(self.node)
        elif (names := self._sorted_contained) is not None:
            for name in (edge.source, edge.target):
                at = bisect_left(names, name)
                if names[at : at + 1] == [name]:
                    del names[at]
                if name in self.containers:
                    insort(names, name)

    def _forget_holder(self, holder: str) -> None:
        self.shortcuts.clear()
        if holder.startswith(("group:", "tenant:")):
            self._holders.clear()
        else:
            self._holders.pop(holder, None)

    def _held_by_source(self, edge: Edge) -> GrantsOrBans:
        """Called to change it."""
        sets = self.grants if edge.relation == "grant" else self.bans
        held = sets.get(edge.source)
        if held is None:
            held = sets[edge.source] = GrantsOrBans()
        self._forget_holder(edge.source)
        return held

    def _relabel(self, edge: Edge, edges: tuple[Edge, ...]) -> None:
        label, labels = edge.label or "", self.labelled.setdefault(edge.relation, {})
        if edges:
            labels[label] = edges
        else:
            labels.pop(label, None)
        if edge.relation in ("activates", "keeps"):
            self.compiled_bundles = None
        elif edge.relation in (flow.RULES, flow.SINCE):
            rules, since = self.named(flow.RULES, flow.LABEL), self.named(flow.SINCE, flow.LABEL)
            self.flow = flow.Flow(rules[-1], min(e.id for e in since or rules)) if rules else None
        elif edge.relation == "defines":
            self.relations.definition = edges[-1] if edges else None
        elif edge.relation == "offers":
            self.vocabulary = object()
            self.tools.pop(label, None)
            try:
                if edges:
                    self.tools[label] = Tool(label, edges[-1].carried())
            except MALFORMED:
                pass  # a tool that cannot be read is not offered


def starting(ordered: Sequence[str], prefix: str) -> Iterator[str]:
    for at in range(bisect_left(ordered, prefix), len(ordered)):
        if not ordered[at].startswith(prefix):
            return
        yield ordered[at]
