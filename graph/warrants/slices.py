"""The edges that can affect one task's decisions for a while, and the graph that is made of them again."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import product
from typing import Any

from narrowgate.graph.base.digests import Digest
from narrowgate.graph.base.edges import Edge, unwind
from narrowgate.graph.base.values import Json, canonical_json
from narrowgate.graph.bundles.active import active_bundles, binding, version_label
from narrowgate.graph.live import flow
from narrowgate.graph.live.grants import GrantOrBan, GrantsOrBans
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.narrowing.compare import held_tools
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rights.vouching import URL
from narrowgate.graph.rules.offline import kinds_on_disk, read_nothing
from narrowgate.graph.warrants.reach import Reach

_CARRIED = {
    "offers",
    "grant",
    "ban",
    "keeps",
    "activates",
    "defines",
    "tuple",
    "doubts",
    flow.RULES,
    flow.SINCE,
}
_DECIDING_NOTHING = {"request", "narrowed", "warnings", "continues", "profile", "conversation", "terms"}


class _OnlyCarried(dict[str, dict[str, tuple[Edge, ...]]]):
    """A rule that asks for edges of any other kind must not take it that there are none."""

    def get(self, relation: str, default: Any = None) -> Any:
        return super().get(relation, default) if relation in _CARRIED else read_nothing(relation)


def graph_of(tenant: str, edges: Iterable[Edge], revision: int, digest: Digest) -> TenantGraph:
    graph = TenantGraph(tenant, edges, revision, digest)
    graph.labelled = _OnlyCarried(graph.labelled)
    return graph


class Slice:
    """For calls from `start` until `end`. Edges keep their own times, so they act as at the gate."""

    def __init__(self, graph: TenantGraph, task: TaskNode, start: int, end: int) -> None:
        self._graph, self._task, self._start, self._end = graph, task, start, end
        self._rules = graph.flow.of(task.principal) if graph.flow else None
        self._held = held_tools(graph, task.chain)
        self._memberships = self._memberships_of(task.holders)
        groups = dict.fromkeys([*task.holders, *(edge.target for edge in self._memberships)])
        grants = self._naming(self._held, self._rights_of(groups, graph.grants))
        limited = [*grants, *(each for hop in task.chain for each in hop.scope.permissions)]
        self._tools = self._by_reach(takes_lines=any(each.command_arguments for each in limited))
        self._bans = self._within_reach(self._rights_of(groups, graph.bans))
        self._grants = [
            grant
            for grant in grants
            if any(
                self._naming(self._held.intersection(tools), [grant]) and reach.may_use(grant)
                for reach, tools in self._tools.items()
            )
        ]

    def _by_reach(self, *, takes_lines: bool) -> dict[Reach, list[str]]:
        """The tools to carry. Those that reach alike share the work of finding out how far."""
        graph, chain = self._graph, self._task.chain
        has_shell = takes_lines or any(graph.tools[name].shell for name in self._held)
        # Bans on the tools that read files hold for a shell line too, whatever the scope.
        on_files = {name for name, tool in graph.tools.items() if has_shell and _names_files(tool)}
        reach_of = cache(partial(Reach, graph, cache(graph.containers.above)))
        found: dict[Reach, list[str]] = {}
        for name in sorted(self._held | on_files):
            tool, scopes = graph.tools[name], tuple(tuple(hop.scope.for_action(name)) for hop in chain)
            meets_shell = takes_lines or bool(tool.shell) or name in on_files
            reach = reach_of(scopes, kinds_on_disk(tool), tool.recursive, meets_shell)
            found.setdefault(reach, []).append(name)
        return found

    def edges(self, doubted: Iterable[str]) -> Iterator[Edge]:
        """Some come more than once. `doubted` are the tools of the run's calls whose outcome is unknown."""
        graph, rights = self._graph, [*self._grants, *self._bans]
        yield from (*self._chain(), *self._memberships_to(rights), *(right.edge for right in rights))
        yield from (graph.named("offers", tool)[-1] for tools in self._tools.values() for tool in tools)
        yield from (*self._bundles(), *self._flow())
        yield from self._relations()
        yield from self._vocabulary()
        for number, tool in enumerate(sorted(self._held.intersection(doubted))):
            yield Edge(
                -1 - number, self._task.root.id, "doubts", f"tool:{tool}", tool, None, None, None, "", 0
            )

    def _chain(self) -> Iterator[Edge]:
        for edge in self._task.chain_edges:
            data = {key: value for key, value in edge.carried().items() if key not in _DECIDING_NOTHING}
            if "scope" in data:
                cut = (p | {"actions": sorted(self._held.intersection(p["actions"]))} for p in data["scope"])
                data["scope"] = [permission for permission in cut if permission["actions"]]
            yield _carrying(edge, data)

    def _counts(self, edge: Edge) -> bool:
        first = max(self._start, edge.not_before or self._start)
        return first < self._end and edge.counts_at(first)

    def _memberships_of(self, holders: Iterable[str]) -> list[Edge]:
        names, edges = list(holders), []
        seen = set(names)
        for name in names:
            for edge in filter(self._counts, self._graph.members.leaving(name)):
                edges.append(edge)
                if edge.target not in seen:
                    seen.add(edge.target)
                    names.append(edge.target)
        return edges

    def _memberships_to(self, rights: list[GrantOrBan]) -> Iterator[Edge]:
        """Those that lead to the tenant, or to a group that has one of these."""
        into: dict[str, list[Edge]] = {}
        for edge in self._memberships:
            into.setdefault(edge.target, []).append(edge)
        names = [self._graph.node, *(right.edge.source for right in rights)]
        for name in names:
            for edge in into.pop(name, ()):
                names.append(edge.source)
                yield edge

    def _rights_of(self, names: Iterable[str], held: Mapping[str, GrantsOrBans]) -> list[GrantOrBan]:
        return [
            r
            for name in names
            if name in held
            for r in held[name].every(self._task.principal)
            if self._counts(r.edge)
        ]

    def _names(self, right: GrantOrBan, tool: str) -> str | None:
        return right.names(tool, self._graph.roles_of(tool))

    def _naming(self, tools: Iterable[str], rights: Iterable[GrantOrBan]) -> list[GrantOrBan]:
        return [right for right in rights if any(self._names(right, tool) for tool in tools)]

    def _within_reach(self, bans: Iterable[GrantOrBan]) -> list[GrantOrBan]:
        return [
            ban
            for ban in bans
            if any(self._naming(tools, [ban]) and reach.may_meet(ban) for reach, tools in self._tools.items())
        ]

    def _vocabulary(self) -> Iterator[Edge]:
        """The roles and the containment that the rights and the flow section rest on."""
        grants, bans = list(self._grants), list(self._bans)
        if rules := self._rules:
            bans += (ban for each, _ in rules.uncontained.bans for ban in each.compiled())
            for rule in rules.labels.values():
                grants += rule.unless
                bans += (*rule.sources, *rule.denied)
        for reach, tools in self._tools.items():
            for tool in tools:
                roles = self._graph.roles_of(tool)
                for right in (*grants, *bans):
                    yield from unwind(roles.get(self._names(right, tool) or ""))
            yield from reach.containment_for_bans(self._naming(tools, bans))
            if held := self._held.intersection(tools):
                yield from reach.containment_for_rights(self._naming(held, grants))

    def _bundles(self) -> Iterator[Edge]:
        for bundle, _ in binding(active_bundles(self._graph), self._task.agent, self._task):
            yield self._graph.named("activates", bundle.id)[-1]
            yield self._graph.named("keeps", version_label(bundle.id, bundle.version))[0]

    def _flow(self) -> Iterator[Edge]:
        if (rules := self._rules) is None:
            return
        targets = (target for tool in self._held for target in self._graph.tools[tool].targets.values())
        kinds = {kind for target in targets for kind in (target.kind, URL)}
        labels = {}
        for label, rule in rules.labels.items():
            parts = {
                "from": self._within_reach(rule.sources),
                "deny": self._within_reach(rule.denied),
                "unless": self._naming(self._held, rule.unless),
            }
            kept = {key: [each.edge.carried() for each in part] for key, part in parts.items()}
            if kept["from"] or kept["deny"]:
                labels[label] = kept
        known = {kind: values for kind, values in rules.spec["known"].items() if kind in kinds}
        yield _carrying(rules.edge, rules.spec | {"known": known, "labels": labels, "reviewers": []})

    def _relations(self) -> Iterator[Edge]:
        definition = self._graph.relations.definition
        if definition is None:
            return
        for reach, tools in self._tools.items():
            required = {self._graph.tools[tool].requires for tool in self._held.intersection(tools)}
            for relation, holder in product(sorted(filter(None, required)), self._task.holders):
                for edge in reach.tuples(holder, relation):
                    yield from (definition, edge)


def _names_files(tool: Tool) -> bool:
    return any(template.names_files for template in tool.templates)


def _carrying(edge: Edge, data: Json) -> Edge:
    return edge._replace(data=canonical_json(data) if data else None)
