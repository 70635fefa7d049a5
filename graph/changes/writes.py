"""Changes to standing rights: members, containers, roles, tools, grants and bans."""

from collections.abc import Iterable, Mapping

from narrowgate.graph.base import limits, times
from narrowgate.graph.base.edges import CALL, LOAD, RENEWAL, SYNC, Edge
from narrowgate.graph.base.errors import Fault, InvalidInput, quoted
from narrowgate.graph.base.names import argument_steps, key_name
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.spelling import did_you_mean, nearest
from narrowgate.graph.base.values import Json
from narrowgate.graph.base.work import Allowance, TooComplex, spend
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.changes.fields import Window
from narrowgate.graph.changes.specs import BanSpec, GrantSpec, LinkSpec, SyncSpec, ToolSpec
from narrowgate.graph.live.tenant import TenantGraph


def link_edge(draft: Draft, spec: LinkSpec, owner: str = CALL) -> Edge:
    _check_tenant(draft.graph, spec.target if spec.relation == "member" else "")
    return _timed(
        draft, draft.edge(spec.source, spec.relation, spec.target, data=_ttl(spec), owner=owner), spec
    )


def tool_edge(draft: Draft, name: str, spec: ToolSpec, owner: str = CALL) -> Edge:
    return draft.edge(draft.graph.node, "offers", f"tool:{name}", label=name, data=spec.stored(), owner=owner)


def rule_edge(draft: Draft, spec: BanSpec, rule_id: str, owner: str = CALL) -> Edge:
    _check_tenant(draft.graph, spec.to)
    data = spec.stored("id", "to", "not_before", "expires_at")
    relation = "grant" if isinstance(spec, GrantSpec) else "ban"
    edge = draft.edge(spec.to, relation, listing(spec.resources), label=rule_id, data=data, owner=owner)
    return _timed(draft, edge, spec)


def _ttl(spec: Window) -> Json:
    # Kept so that a reload can tell an unchanged ttl from a new end.
    return {} if spec.ttl is None else {"ttl": spec.ttl}


def _timed(draft: Draft, edge: Edge, spec: Window) -> Edge:
    end = spec.end(draft.now)
    if end is None and spec.not_before is None:
        return edge
    if end is not None and spec.not_before is not None and end <= spec.not_before:
        raise InvalidInput(f"it would end at {times.to_text(end)}, before it starts; a ttl counts from now")
    return edge._replace(not_before=spec.not_before, expires_at=end)


def _check_tenant(graph: TenantGraph, name: str) -> None:
    if name.startswith("tenant:") and name != graph.node:
        raise InvalidInput(f"this is {graph.node}, not {name}, and tenants share nothing")


def replace(draft: Draft, edge: Edge) -> None:
    """Make `edge` the only version of itself."""
    versions = draft.graph.versions_of(edge)
    if [version[1:-1] for version in versions] != [edge[1:-1]]:
        for version in versions:
            # A call that overrides a file has ended that file's edge for good.
            draft.end([version], CALL if version.owner.startswith(LOAD) else RENEWAL)
        draft.add(edge)


def remove_link(draft: Draft, spec: LinkSpec) -> None:
    versions = draft.graph.versions_of(link_edge(draft, spec))
    if not versions:
        raise InvalidInput(f"there is no {spec.relation} edge from {spec.source} to {spec.target}")
    draft.end(versions)


def add_rule(draft: Draft, spec: BanSpec, rule_id: str) -> None:
    edge = rule_edge(draft, spec, rule_id)
    try:
        with Allowance():
            pay_for_globs(draft.graph, spec.actions)
            if isinstance(spec, GrantSpec) and spec.args:
                check_constrained_arguments(draft.graph, spec.actions, spec.args)
    except TooComplex:
        limit = f"the limit of {limits.MATCHING_STEPS} steps"
        raise InvalidInput(f"matching its actions with the tools takes more than {limit}; split it") from None
    for other in draft.graph.versions_of(edge):
        has_ended = other.expires_at is not None and other.expires_at <= draft.now
        if not has_ended and not says_the_same(edge, other):
            end_it = "revoke" if edge.relation == "grant" else "unban"
            raise InvalidInput(f"another {edge.relation} has the id {quoted(rule_id)}; {end_it} it first")
    replace(draft, edge)


def says_the_same(edge: Edge, other: Edge) -> bool:
    """Whether two versions of an edge differ in their times at most."""
    if edge.source != other.source:
        return False
    return edge.data == other.data or edge.carried() | {"ttl": 0} == other.carried() | {"ttl": 0}


def end_named(draft: Draft, relation: str, label: str, what: str) -> None:
    edges = draft.graph.named(relation, label)
    if not edges:
        raise InvalidInput(f"{draft.graph.node} has no {what} {quoted(label)}")
    draft.end(edges)


def pay_for_globs(graph: TenantGraph, actions: Iterable[str]) -> None:
    """Each is tried on every tool. Paying first refuses too many before any is tried."""
    spend(sum("*" in pattern for pattern in actions) * len(graph.tools))


def check_constrained_arguments(
    graph: TenantGraph, actions: Iterable[str], args: Mapping[str, object]
) -> None:
    """A constraint on an argument that a tool does not take is a typo, and would never hold or never bind."""
    meant = {name: graph.tools[name] for pattern in actions for name in graph.tools_meant_by(pattern)}
    if not (tools := [tool for tool in meant.values() if tool.args is not None]):
        return
    spend(len(tools) * len(args) // 4)
    faults: list[Fault] = []
    for name in args:
        for tool in tools:
            if tool.args is not None and argument_steps(name)[0] not in tool.args:
                takes = listing(sorted(tool.args), most=20) or "none"
                takes += f"; write {key_name(name)} for a dot in a name" * (name in tool.args)
                takes += did_you_mean(nearest(name, tool.args)) if not faults else ""
                faults.append(Fault(f"{tool.name} has no such argument; it takes {takes}", ("args", name)))
                break
    if faults:
        raise InvalidInput(faults)


def check_required_relation(graph: TenantGraph, tool: ToolSpec) -> None:
    if tool.requires is None:
        return
    model = graph.relations.model() if graph.relations.definition else None
    if model is None or not any(tool.requires in model.relations_of(kind) for kind in model.types):
        problem = "no type of the relation model has it" if model else "no relation model is loaded"
        raise InvalidInput([Fault(f"requires {quoted(tool.requires)}, but {problem}", ("requires",))])


def sync_principal(draft: Draft, spec: SyncSpec, owner: str = SYNC) -> None:
    targets = dict.fromkeys([draft.graph.node, *spec.groups])
    end = spec.end(draft.now)
    for edge in draft.graph.members.leaving(spec.principal):
        if edge.owner == owner:
            if edge.target in targets and edge.expires_at == end:
                del targets[edge.target]
            else:
                draft.end([edge], RENEWAL if edge.target in targets else owner)
    for target in targets:
        draft.add(draft.edge(spec.principal, "member", target, expires_at=end, owner=owner))
