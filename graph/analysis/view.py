"""A graph, read as the lists of permissions that a call must pass.

This only proposes calls to a search. What a call is answered always comes from `decide`.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from narrowgate.graph.base.errors import InvalidInput, Witness
from narrowgate.graph.base.names import is_principal, parse_name
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json, canonical_json
from narrowgate.graph.base.work import TooComplex, Work
from narrowgate.graph.bundles.active import active_bundles, binding
from narrowgate.graph.bundles.checkpoints import Rule
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.core.holders import chain_fault, outsider
from narrowgate.graph.core.walk import Verdict, walk
from narrowgate.graph.live.grants import GrantOrBan
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.narrowing.search import Search
from narrowgate.graph.rights.fillings import field_values, names_made_by, spelled_out
from narrowgate.graph.rights.patterns import ANY_DEPTH, EVERYTHING, Pattern, escape, join
from narrowgate.graph.rights.permissions import Permission, PermissionIndex
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rules.table import table_row

# By what each permission says of resources and arguments, so that two graphs' lists can be compared.
Layer = dict[str, Permission]
CHARGES = "charges"
_STEPS_FOR_A_PLAINER_CALL = 2_000


class Needs(NamedTuple):
    """A call must pass every layer, and no ban. A layer is named for its task or its holder."""

    layers: dict[str, Layer]
    bans: Layer


def members(graph: TenantGraph) -> list[str]:
    """The principals with an edge into the tenant, whatever its times."""
    return sorted(name for name in graph.members.above(graph.node) if is_principal(name))


def callers(graph: TenantGraph, now: int) -> list[Chain]:
    """All who could be allowed anything: people and services on their own, and agents in live tasks."""
    found = [Chain(name) for name in members(graph) if not name.startswith("agent:")]
    found += (Chain(task.agent, task) for task in graph.tasks.live(now))
    return sorted(found, key=lambda caller: (caller.subject, caller.task_id or ""))


def on(resources: Iterable[str]) -> Permission:
    return Permission({"actions": [], "resources": list(resources)})


def only(*resources: str) -> Layer:
    return {canonical_json([sorted(resources), {}]): on(resources)}


def stated_bans(bans: Layer) -> Layer:
    """Without the folders above them, which are closed to a recursive tool, but not all that they contain."""
    return {key: ban for key, ban in bans.items() if isinstance(ban, GrantOrBan)}


def index(layer: Layer) -> PermissionIndex[Permission]:
    return PermissionIndex(layer.values())


def is_everywhere(permission: Permission) -> bool:
    return permission.resources is None or EVERYTHING in permission.resources.texts


def find_call(search: Search, tool: Tool, inside: Sequence[Layer], outside: Layer) -> Witness | None:
    """A call that passes each of `inside` and not `outside`, if possible on a name that the tool makes."""
    lists, rivals = [index(layer) for layer in inside], index(outside)
    made = [names_made_by(template) for template in tool.templates]
    witness = search.find_call(tool, lists, rivals, try_first=[p.text for p in made if p.is_literal])
    if witness and made and not any(pattern.matches(witness.resource) for pattern in made):
        with suppress(TooComplex):
            fitting = PermissionIndex([on(pattern.written for pattern in made)])
            glance = Search(search.graph, Work(_STEPS_FOR_A_PLAINER_CALL))
            return glance.find_call(tool, [*lists, fitting], rivals) or witness
    return witness


def request_for(chain: Chain, call: Witness) -> Request:
    return Request(chain.subject, call.action, call.resource, chain.task_id, call.args, {}, None)


def table_outcomes(graph: TenantGraph, caller: Chain, action: str) -> set[str]:
    """What the tool tables that bind the caller say of every call of this tool."""
    bound = binding(active_bundles(graph), caller.subject, caller.task)
    return {row.outcome for bundle, _ in bound if (row := table_row(bundle, action, ()))}


class View:
    """Remembers what it reads, so the grants and bans must not change under it."""

    def __init__(self, graph: TenantGraph) -> None:
        self.graph = graph
        self.tools_meant_by = cache(graph.tools_meant_by)
        self.key = cache(_key)
        self.held = cache(self._held)
        self.related = cache(self._related)
        self._grants, self._bans = cache(self._sorted_grants), cache(self._counting_bans)
        self._charges = cache(_charges)

    def problem(self, caller: Chain, now: int) -> str | None:
        """Why the caller can do nothing at all."""
        graph = self.graph
        fault = chain_fault(graph, caller.subject, caller.task_id, caller.task, now) or outsider(
            graph, graph.holders(caller.holders, now)
        )
        return fault[1] if fault else None

    def needs(self, chain: Chain, action: str, now: int, *, without: str | None = None) -> Needs | None:
        """`without` is a grant's id."""
        tool = self.graph.tools.get(action)
        if tool is None or self.problem(chain, now):
            return None
        needs = Needs(
            {hop.id: {self.key(p): p for p in chain.scope_of(hop, action)} for hop in chain.hops}, {}
        )
        principal = chain.holders[0]
        for holder in chain.holders:
            grants = needs.layers[holder] = Layer()
            for group in self.graph.holder(holder, now).groups:
                if held := self.graph.grants.get(group):
                    own = principal if held.personal else None
                    plain, conditional = self._grants(group, action, without, own)
                    grants |= plain
                    grants |= {self.key(g): g for g in conditional if chain.grant_counts(g, holder, now)}
                if held := self.graph.bans.get(group):
                    needs.bans.update(self._bans(group, action, now, principal if held.personal else None))
        if charged := self._charges(tool):
            needs.layers[CHARGES] = {self.key(charged): charged}
        return needs

    def walk(self, chain: Chain, call: Witness, now: int) -> Verdict:
        return walk(self.graph, request_for(chain, call), chain.task, now)

    def tools_of(self, permission: Permission) -> set[str]:
        return {tool for pattern in permission.actions for tool in self.tools_meant_by(pattern)}

    def _held(self, relation: str, holder: str, principal: str | None = None) -> dict[str, list[GrantOrBan]]:
        """The grants or bans that are made to this very name, by tool, and bound to any principal given."""
        held = (self.graph.grants if relation == "grant" else self.graph.bans).get(holder)
        by_action: dict[str, list[GrantOrBan]] = {}
        for each in held.every(principal) if held else ():
            for action in self.tools_of(each):
                by_action.setdefault(action, []).append(each)
        return by_action

    def _sorted_grants(
        self, holder: str, action: str, without: str | None, principal: str | None
    ) -> tuple[Layer, list[GrantOrBan]]:
        """Those that count for every chain at every moment, and the others."""
        grants = [
            g
            for g in self.held("grant", holder, principal).get(action, ())
            if without is None or g.edge.label != without
        ]
        return {self.key(g): g for g in grants if not g.is_conditional}, [
            g for g in grants if g.is_conditional
        ]

    def _counting_bans(self, holder: str, action: str, now: int, principal: str | None) -> Layer:
        bans: Layer = {}
        for ban in self.held("ban", holder, principal).get(action, ()):
            if ban.edge.counts_at(now):
                bans[self.key(ban)] = ban
                if self.graph.tools[action].recursive and not is_everywhere(ban):
                    bans = only(*dict.fromkeys(map(escape, _folders_above(ban.resources.all)))) | bans
        return bans

    def _related(self, holder: str, relation: str | None) -> frozenset[str]:
        found = self.graph.relations.objects_of(holder, relation) if relation else ()
        return frozenset(filter(_is_a_resource, found))


def _key(permission: Permission) -> str:
    resources = sorted(permission.resources.texts) if permission.resources else [EVERYTHING]
    return canonical_json([resources, {name: c.spec for name, c in permission.args.items()}])


def _charges(tool: Tool) -> Permission | None:
    """A charged argument must be a number, and not negative."""
    args = {name: {"min": 0} for name in tool.charges.values() if isinstance(name, str)}
    return Permission({"actions": [], "args": args}) if args else None


def _folders_above(patterns: Iterable[Pattern]) -> Iterator[str]:
    """Where a recursive tool would reach what these match."""
    for pattern in patterns:
        for length, segment in enumerate(pattern.segments, 1):
            yield join(pattern.kind, pattern.segments[:length])
            if segment == ANY_DEPTH:
                break


def _is_a_resource(name: str) -> bool:
    try:
        return parse_name(name) == name
    except InvalidInput:
        return False


def rules_on_fields(graphs: Iterable[TenantGraph], tool: Tool) -> Iterator[Rule]:
    """A question names a resource, but a real call has its template's fields, and rules may read those."""
    for bundle in (bundle for graph in graphs for bundle in active_bundles(graph)):
        for index in bundle.checkpoints.about(tool.name) if tool.fields else ():
            reads = (rule := bundle.checkpoints.rules[index]).compiled.args
            if reads.whole or not reads.names.isdisjoint(tool.field_arguments):
                yield rule


def with_fields(tool: Tool, resource: str | None, args: Json, rules: Iterable[Rule]) -> list[Json]:
    """The arguments as the call could run, the likeliest first. Digits are text where a rule quotes them."""
    if resource is None or tool.is_bound_by(args):
        return [args]
    spellings = list(spelled_out(tool, resource, args))
    digits = [values[0] for t in tool.templates for _, values in field_values(t, resource) if values[1:]]
    quoted = [f"{mark}{text}{mark}" for text in digits for mark in "'\""]
    as_text = any(literal in rule.compiled.cel for rule in rules for literal in quoted)
    return (spellings[::-1] if as_text else spellings) or [args]
