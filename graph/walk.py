"""The walk: whether the graph allows a call. It does no I/O and reads no clock.

A task may do only what its own scope, every scope above it, its principal's standing rights and
those of every agent on its chain all allow. Nothing here trusts that a handoff was checked when made.
"""

from collections.abc import Sequence
from typing import NamedTuple

from narrowgate.graph import denials, times
from narrowgate.graph.edges import Edge, Trail, unwind
from narrowgate.graph.errors import InvalidInput, quoted
from narrowgate.graph.live.rules import Rule
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import Standing, TenantGraph
from narrowgate.graph.names import is_agent, is_person
from narrowgate.graph.prose import listing
from narrowgate.graph.relating import find_relation, might_have_relation
from narrowgate.graph.request import Request
from narrowgate.graph.rights.patterns import EVERYTHING
from narrowgate.graph.rights.tools import Tool

GRANTED = "granted"
Lineage = dict[str, Trail]  # a resource, then the containers above it


class Verdict(NamedTuple):
    reason: str
    message: str
    resources: tuple[str, ...] = ()
    path: Sequence[Edge] = ()


def walk(
    graph: TenantGraph, request: Request, task: TaskNode | None, now: int, *, demand_fields: bool = False
) -> Verdict:
    """`task` is the one that the request names, ended or not, or None if there is no such task."""
    # 1. The call is well formed, and fits a tool.
    subject, action, resource, task_id, args, _, _, problem = request
    if problem is not None:
        return Verdict("invalid_request", problem)
    tool = graph.tools.get(action)
    if tool is None:
        return Verdict("unknown_tool", f"{graph.node} offers no tool called {quoted(action)}")
    try:
        resources = tool.resources(resource, args, demand_fields=demand_fields)
    except InvalidInput as error:
        return Verdict("invalid_request", str(error))
    if tool.args is not None and not tool.args.issuperset(args):
        unknown = listing([quoted(name) for name in args if name not in tool.args])
        takes = listing(sorted(tool.args), most=20) or "no arguments"
        return Verdict("unknown_argument", f"{action} takes {takes}, and not {unknown}", resources)
    if resource is not None and resource not in resources:
        return Verdict(
            "resource_mismatch", f"the arguments name {listing(resources)}, not {resource}", resources
        )

    # 2. The subject holds a live task, and everyone on its chain is in the tenant.
    path = list(task.chain_edges) if task else []
    holders = task.holders if task else (subject,)
    standings = [graph.standing(holder, now) for holder in holders]
    if fault := chain_fault(graph, subject, task_id, task, now) or outsider(graph, holders, standings):
        return Verdict(*fault, resources, path)

    # 3. No ban covers it.
    lineages = [graph.containers.above(name) for name in resources]
    roles = graph.roles_of(action)
    for holder, standing in zip(holders, standings, strict=True):
        if standing.bans and (ban := _find_ban(graph, standing, tool, lineages, now)):
            rule, edges = ban
            return Verdict("banned", denials.banned(holder, rule), resources, path + edges)

    # 4. Every scope on the chain admits it.
    for hop in task.chain if task else ():
        for lineage in lineages:
            if not _scope_admits(hop, request, lineage, path):
                return Verdict("outside_scope", denials.outside_scope(hop, request, lineage), resources, path)

    # 5. Every holder has a standing right to it.
    by_human = task.origin == "human" if task else is_person(subject)
    for holder, standing in zip(holders, standings, strict=True):
        for lineage in lineages:
            if _holds_grant(standing, request, lineage, roles, holder == subject, by_human, now, path):
                continue
            tuples = tool.requires and find_relation(graph, tool, holder, next(iter(lineage)), request, now)
            if isinstance(tuples, list):
                path += tuples
                continue
            message = denials.no_grant(holder, standing, request, lineage, roles, by_human, now)
            return Verdict("no_grant", f"{message}; and {tuples}" if tuples else message, resources, path)

    what = resources[0] if len(resources) == 1 else listing(resources)
    return Verdict(GRANTED, f"{subject} may call {action} on {what}", resources, path)


def walk_to_task(graph: TenantGraph, request: Request, task: TaskNode | None, now: int) -> Verdict:
    """The part of the walk that needs no tool: whether the subject may go on in this task at all."""
    if request.problem is not None:
        return Verdict("invalid_request", request.problem)
    path = task.chain_edges if task else ()
    holders = task.holders if task else (request.subject,)
    if fault := chain_fault(graph, request.subject, request.task, task, now) or holder_fault(
        graph, holders, now
    ):
        return Verdict(*fault, (), path)
    return Verdict(GRANTED, f"{request.subject} may go on", (), path)


def holder_fault(graph: TenantGraph, holders: Sequence[str], now: int) -> tuple[str, str] | None:
    """The reason and message, if one of them can do nothing at all."""
    standings = [graph.standing(holder, now) for holder in holders]
    if fault := outsider(graph, holders, standings):
        return fault
    for holder, standing in zip(holders, standings, strict=True):
        for ban in bans_on_every_resource(standing, now):
            if EVERYTHING in ban.actions:
                return "banned", f"{holder} is banned from everything by {ban.edge.label}"
    return None


def chain_fault(
    graph: TenantGraph, subject: str, task_id: str | None, task: TaskNode | None, now: int
) -> tuple[str, str] | None:
    """The reason and message, if `subject` cannot act in this task at all."""
    if task_id is None:
        return (
            ("task_required", f"{subject} is an agent, and acts only in a task")
            if is_agent(subject)
            else None
        )
    if task is None:
        return "unknown_task", f"{graph.node} has no {task_id}"
    if subject != task.agent:
        return "not_assignee", f"{task.id} is performed by {task.agent}, not by {subject}"
    if task.closed:
        return "task_closed", f"{task.closed} was closed" + (
            f", and {task.id} with it" * (task.closed != task.id)
        )
    if now >= task.expires_at or task.expired:
        return "task_expired", f"{task.id} ended at {times.to_text(task.expires_at)}"
    return None


def outsider(graph: TenantGraph, holders: Sequence[str], standings: list[Standing]) -> tuple[str, str] | None:
    for holder, standing in zip(holders, standings, strict=True):
        if not standing.is_member:
            return "not_member", f"{holder} is not a member of {graph.node}"
    return None


def _find_ban(
    graph: TenantGraph, standing: Standing, tool: Tool, lineages: list[Lineage], now: int
) -> tuple[Rule, list[Edge]] | None:
    roles = graph.roles_of(tool.name)
    for bans, trail in standing.bans:
        for lineage in lineages:
            for ban in bans.rules() if tool.recursive else bans.rules().near(lineage):
                meant = ban.names(tool.name, roles)
                if meant is None or not ban.edge.counts_at(now):
                    continue
                shown = _covering_edges(ban, lineage)
                if shown is None and tool.recursive:
                    shown = _banned_below(graph, ban, next(iter(lineage)))
                if shown is not None:
                    return ban, [*unwind(trail), ban.edge, *unwind(roles.get(meant)), *shown]
    return None


def _covering_edges(rule: Rule, lineage: Lineage) -> list[Edge] | None:
    covered = rule.resources.first_match(lineage)
    return None if covered is None else unwind(lineage[covered])


def _banned_below(graph: TenantGraph, ban: Rule, resource: str) -> list[Edge] | None:
    if any(pattern.could_match_under(resource) for pattern in ban.resources.all):
        return []
    for name in graph.reached_through(resource):
        if (edges := _covering_edges(ban, graph.containers.above(name))) is not None:
            return edges
    return None


def _scope_admits(hop: TaskNode, request: Request, lineage: Lineage, path: list[Edge]) -> bool:
    """Adds to `path` the edges that show it."""
    for permission in hop.scope.for_action(request.action).near(lineage):
        if permission.pass_only and hop.agent == request.subject:
            continue
        if permission.resources is None:
            trail = None
        elif (covered := permission.resources.first_match(lineage)) is not None:
            trail = lineage[covered]
        else:
            continue
        if permission.admits_args(request.args):
            if trail is not None:
                path += unwind(trail)
            return True
    return False


def _holds_grant(
    standing: Standing,
    request: Request,
    lineage: Lineage,
    roles: dict[str, Trail],
    uses_it: bool,
    by_human: bool,
    now: int,
    path: list[Edge],
) -> bool:
    """Adds to `path` the edges that show it."""
    for grants, trail in standing.grants:
        for grant in grants.rules().near(lineage):
            meant = grant.names(request.action, roles)
            if meant is None or not _counts(grant, uses_it, by_human, now):
                continue
            covered = grant.resources.first_match(lineage)
            if covered is not None and grant.admits_args(request.args):
                path += unwind(trail)
                path.append(grant.edge)
                if meant in roles:
                    path += unwind(roles[meant])
                if lineage[covered] is not None:
                    path += unwind(lineage[covered])
                return True
    return False


def _counts(grant: Rule, uses_it: bool, by_human: bool, now: int) -> bool:
    if (grant.pass_only and uses_it) or (grant.human_only and not by_human):
        return False
    return not grant.is_timed or grant.edge.counts_at(now)


def usable_tools(
    graph: TenantGraph, subject: str, task_id: str | None, task: TaskNode | None, now: int
) -> list[str]:
    """The tools that no scope on the chain leaves out, every holder has a grant for, and no ban rules out."""
    holders = task.holders if task else (subject,)
    standings = [graph.standing(holder, now) for holder in holders]
    if chain_fault(graph, subject, task_id, task, now) or outsider(graph, holders, standings):
        return []
    actions = set(graph.tools)
    for hop in task.chain if task else ():
        passes_on = hop.agent != subject
        actions = {a for a in actions if any(passes_on or not p.pass_only for p in hop.scope.for_action(a))}
    by_human = task.origin == "human" if task else is_person(subject)
    for holder, standing in zip(holders, standings, strict=True):
        grants = (g for rules, _ in standing.grants for g in rules.rules())
        granted = _tools_named(graph, [g for g in grants if _counts(g, holder == subject, by_human, now)])
        actions = {a for a in actions if a in granted or might_have_relation(graph, graph.tools[a], holder)}
        actions -= _tools_named(graph, bans_on_every_resource(standing, now))
    return sorted(actions)


def bans_on_every_resource(standing: Standing, now: int) -> list[Rule]:
    # Only a pattern that matches everything is filed under a name of a type that cannot exist.
    near = (ban for bans, _ in standing.bans for ban in bans.rules().near(["?:?"]))
    return [ban for ban in near if EVERYTHING in ban.resources.texts and ban.edge.counts_at(now)]


def _tools_named(graph: TenantGraph, rules: list[Rule]) -> set[str]:
    patterns = {pattern for rule in rules for pattern in rule.actions}
    return {tool for pattern in patterns for tool in graph.tools_meant_by(pattern)}


def arguments_read(graph: TenantGraph, request: Request, task: TaskNode | None, now: int) -> set[str]:
    """The top-level arguments that a walk over this request may look at."""
    tool = graph.tools.get(request.action)
    if tool is None:
        return set()
    names = [
        name
        for hop in (task.chain if task else ())
        for p in hop.scope.for_action(tool.name)
        for name in p.args
    ]
    for holder in task.holders if task else (request.subject,):
        for grants, _ in graph.standing(holder, now).grants:
            constrained = (grant for grant in grants.rules() if grant.args)
            names += (n for g in constrained if g.names(tool.name, graph.roles_of(tool.name)) for n in g.args)
    names += (name for name in (*tool.context.values(), *tool.charges.values()) if isinstance(name, str))
    return {name.split(".")[0] for name in names} | tool.field_arguments
