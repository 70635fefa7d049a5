"""What in a tenant's graph is probably not what its author meant."""

from collections.abc import Iterator
from functools import cache

from narrowgate.graph.analysis.flow_lint import FlowLinter
from narrowgate.graph.analysis.results import LintFinding
from narrowgate.graph.analysis.view import Layer, View, find_call, is_everywhere, only, stated_bans
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.names import is_agent, is_person, is_principal
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.work import TooComplex, Work
from narrowgate.graph.bundles.active import active_bundles
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.bundles.trajectory_section import ApprovalRule, LimitRule
from narrowgate.graph.changes.profiles import add_stand_ins
from narrowgate.graph.changes.writes import check_constrained_arguments
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.gaps.search import GapSearch, TooManySteps
from narrowgate.graph.live.grants import GrantOrBan
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.narrowing.resources import contained, overlaps
from narrowgate.graph.narrowing.search import Search
from narrowgate.graph.rights.fillings import names_made_by
from narrowgate.graph.rights.patterns import ANY_DEPTH, EVERYTHING, Pattern
from narrowgate.graph.rights.permissions import Permission
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rules.budgets import STEPS
from narrowgate.graph.rules.table import table_row

CODES = (
    *("never-applies", "ban-misses-nested", "ban-without-template", "ban-on-expiring-membership"),
    *("catch-all-grant", "unguarded-write", "tool-not-in-catalog", "capability-not-offered", "no-reviewer"),
    *("unguarded-leak", "outsider-vouches", "too-complex"),
)


def lint(graph: TenantGraph, now: int) -> list[LintFinding]:
    """The graph is a copy, and is spoilt."""
    add_stand_ins(graph, now)
    linter, found = _Linter(graph, now), set[LintFinding]()
    checks = linter.bundles, linter.catalogs, linter.expiring_memberships
    flow = FlowLinter(linter.view, linter.gaps, linter.has_call)
    for check in (*checks, flow.section, flow.vouches, linter.bans, linter.grants, linter.tasks, flow.leaks):
        try:
            for finding in check():
                found.add(finding)
        except (TooComplex, TooManySteps):
            message = f"not all was checked: it takes more than the limit of {limits.ANALYSIS_STEPS:,} steps"
            found.add(LintFinding("too-complex", graph.node, message))
    return sorted(found)


def _is_blind(ban: GrantOrBan, tool: Tool) -> bool:
    """A shell shows its files, and a tool whose resource is itself says that it touches none."""
    itself = f"tool:{tool.name}"
    if any(template.text != itself for template in tool.templates) or ban.covers([itself]):
        return False
    is_on_files = all(pattern.kind == "file" for pattern in ban.resources.all)
    return not (is_on_files and (tool.shell or tool.templates))


class _Linter:
    def __init__(self, graph: TenantGraph, now: int) -> None:
        self.graph, self.now, self.view = graph, now, View(graph)
        self.work = Work(limits.ANALYSIS_STEPS)
        self.gaps = GapSearch(graph, now, self.work)
        self._has_people = cache(lambda holder: any(map(is_person, graph.members.above(holder))))
        self._named_by, self._lasting_bans = cache(self._holds_names_of), cache(self._bans_for_good)
        self._found: dict[object, bool] = {}

    def grants(self) -> Iterator[LintFinding]:
        for holder, rules in counted(self.graph.grants.items(), "checking grants"):
            for grant in rules.every():
                about, tools = f"grant {grant.edge.label}", self._tools(grant)
                if why := self._is_dead(grant, tools) or self._admits_nothing(grant, tools):
                    yield LintFinding("never-applies", about, why)
                    continue
                every = ["every tool"] * (EVERYTHING in grant.actions)
                every += ["every resource"] * (is_everywhere(grant) and any(t.templates for t in tools))
                if every and (holder == self.graph.node or self._has_people(holder)):
                    message = f"gives people ({holder}) {' on '.join(every)}, those added later included"
                    yield LintFinding("catch-all-grant", about, message)

    def bans(self) -> Iterator[LintFinding]:
        for ban in (ban for rules in self.graph.bans.values() for ban in rules.every()):
            about, tools = f"ban {ban.edge.label}", self._tools(ban)
            ended = self._has_ended(ban)
            reasons = [ended] if ended else [gap.message for gap in self.gaps.in_rule(ban)]
            yield from (LintFinding("never-applies", about, why) for why in reasons)
            if not reasons and not is_everywhere(ban):
                if blind := [tool.name for tool in tools if _is_blind(ban, tool)]:
                    message = f"cannot see what {listing(blind)} would touch, for want of a resource template"
                    yield LintFinding("ban-without-template", about, message)
                for pattern in ban.resources.all:
                    if self._misses_nested(ban, pattern, tools):
                        folder = pattern.text.removesuffix("/")
                        whole = f"{folder[:-1]}**" if pattern.segments[-1] == "*" else f"{folder}/**"
                        message = f"{pattern.text} does not cover the paths below it; {whole} would"
                        yield LintFinding("ban-misses-nested", about, message)

    def bundles(self) -> Iterator[LintFinding]:
        for bundle in active_bundles(self.graph):
            for gap in self.gaps.in_bundle(bundle):
                yield LintFinding(gap.code, f"bundle {bundle.id}", str(gap.fault))

    def expiring_memberships(self) -> Iterator[LintFinding]:
        graph = self.graph
        for group, rules in graph.bans.items():
            inside = graph.members.above(group) if group.startswith("group:") else {}
            for edge in (edge for name in inside for edge in graph.members.leaving(name)):
                end = edge.expires_at
                if end is None or end <= self.now or edge.target not in inside:
                    continue
                self.work.spend(len(rules.every()))
                before, after = (graph.holder(edge.source, moment) for moment in (end - 1, end))
                stays = after.is_member or not is_principal(edge.source)
                if stays and group in before.groups and group not in after.groups:
                    message = (
                        f"stops binding {edge.source} at {times.to_text(end)}, when it leaves {edge.target}"
                    )
                    for ban in (ban for ban in rules.every() if ban.edge.counts_at(end)):
                        yield LintFinding("ban-on-expiring-membership", f"ban {ban.edge.label}", message)

    def tasks(self) -> Iterator[LintFinding]:
        for task in counted(self.graph.tasks.live(self.now), "checking tasks"):
            caller = Chain(task.agent, task)
            if problem := self.view.problem(caller, self.now):
                yield LintFinding("never-applies", task.id, problem)
                continue
            for permission in task.scope.permissions:
                if not any(self._leaves_a_call(caller, permission, tool) for tool in self._tools(permission)):
                    message = (
                        f"the scopes above, the grants and the bans leave nothing of {permission.describe()}"
                    )
                    yield LintFinding("never-applies", task.id, message)

    def catalogs(self) -> Iterator[LintFinding]:
        bundles = active_bundles(self.graph)
        catalogs = [bundle for bundle in bundles if bundle.capabilities is not None]
        for name in self.graph.tools if catalogs else ():
            if not any(name in bundle.catalog for bundle in catalogs):
                message = f"is offered, but is not in the catalog of {listing([b.id for b in catalogs])}"
                yield LintFinding("tool-not-in-catalog", f"tool:{name}", message)
        for bundle in catalogs:
            for name, entry in bundle.catalog.items():
                tool = self.graph.tools.get(name)
                if tool is None:
                    message = f"is in the catalog of {bundle.id}, but {self.graph.node} does not offer it"
                    yield LintFinding("capability-not-offered", f"tool:{name}", message)
                elif entry.mode == "write" and not self._is_guarded(tool, bundle):
                    message = f"is a write in the catalog of {bundle.id}, with no approval and no budget"
                    yield LintFinding("unguarded-write", f"tool:{name}", message)

    def _tools(self, permission: Permission) -> list[Tool]:
        return [self.graph.tools[name] for name in sorted(self.view.tools_of(permission))]

    def _has_ended(self, rule: GrantOrBan) -> str | None:
        end = rule.edge.expires_at
        return f"it ended at {times.to_text(end)}" if end is not None and end <= self.now else None

    def _is_dead(self, rule: GrantOrBan, tools: list[Tool]) -> str | None:
        if ended := self._has_ended(rule):
            return ended
        if not tools:
            return f"no tool that is offered is meant by {listing(rule.actions)}"
        try:
            check_constrained_arguments(self.graph, rule.actions, rule.args)
        except InvalidInput as error:
            return str(error.faults[0])
        if not is_everywhere(rule) and not any(self._could_name(tool, rule) for tool in tools):
            named = listing([tool.name for tool in tools])
            return f"the templates of {named} name nothing that {listing(rule.resources.texts)} covers"
        return None

    def _admits_nothing(self, grant: GrantOrBan, tools: list[Tool]) -> str | None:
        holder = grant.edge.source
        if grant.human_only and is_principal(holder) and not holder.startswith(("user:", "agent:")):
            return f"it is human_only, and {holder} is a service"
        if is_principal(holder) and not is_agent(holder) and not GrantOrBan(grant.edge, holder).actions:
            return f"{holder} cannot fill its placeholder"
        alone: list[Layer] = [{self.view.key(grant): grant}]
        if grant.args and not any(self.has_call(tool, alone, {}) for tool in tools):
            return "no arguments meet its constraints"
        if not any(self.has_call(tool, alone, self._lasting_bans(holder, tool.name)) for tool in tools):
            return f"{holder} is banned from all that it grants"
        return None

    def _bans_for_good(self, holder: str, action: str) -> Layer:
        groups = self.graph.holder(holder, self.now).groups.keys() | {self.graph.node}
        groups &= self.graph.holder(holder, times.NEVER - 1).groups.keys() | {self.graph.node}
        bans = (ban for name in groups for ban in self.view.held("ban", name).get(action, ()))
        return {self.view.key(ban): ban for ban in bans if not ban.is_timed}

    def _leaves_a_call(self, caller: Chain, permission: Permission, tool: Tool) -> bool:
        for passing_on in (True,) if permission.pass_only else (False, True):
            needs = self.view.needs(caller._replace(passing_on=passing_on), tool.name, self.now)
            assert needs and caller.task
            layers = needs.layers | {caller.task.id: {self.view.key(permission): permission}}
            # A relation may stand in for any holder's grants.
            asked = [
                layer for name, layer in layers.items() if not (tool.requires and name in caller.holders)
            ]
            if self.has_call(tool, asked, stated_bans(needs.bans)):
                return True
        return False

    def has_call(self, tool: Tool, inside: list[Layer], outside: Layer) -> bool:
        if len(inside) == 1 and not outside and not any(p.args for p in inside[0].values()):
            return True
        case = (tool.name, *map(tuple, inside), tuple(outside))
        if case not in self._found:
            self._found[case] = find_call(Search(self.graph, self.work), tool, inside, outside) is not None
        return self._found[case]

    def _could_name(self, tool: Tool, rule: GrantOrBan) -> bool:
        if not tool.templates:
            return True
        made = [names_made_by(template) for template in tool.templates]
        return any(
            any(overlaps(pattern, names, self.work)) or self._named_by(pattern.text, names.text)
            for pattern in rule.resources.all
            for names in made
        )

    def _holds_names_of(self, text: str, made: str) -> bool:
        """Whether a container that the pattern matches holds such a name."""
        return any(map(Pattern(made).matches, contained(self.graph.containers, [Pattern(text)], self.work)))

    def _misses_nested(self, ban: GrantOrBan, pattern: Pattern, tools: list[Tool]) -> bool:
        last, folder = pattern.segments[-1], pattern.text.removesuffix("/")
        if last == ANY_DEPTH or ("." in last[1:] and not last.endswith("*")):  # the second is a file's name
            return False
        nested = Pattern(f"{folder}/*/{ANY_DEPTH}")
        for tool in tools:
            for template in tool.templates:
                if paths := [both.text for both in overlaps(nested, names_made_by(template), self.work)]:
                    bans = self._lasting_bans(ban.edge.source, tool.name) | {self.view.key(ban): ban}
                    if self.has_call(tool, [only(*paths)], bans):
                        return True
        return False

    def _is_guarded(self, tool: Tool, bundle: Bundle) -> bool:
        others = (other for other in active_bundles(self.graph) if not other.agents or other is bundle)
        if any(_holds_back(other, tool.name) for other in others):
            return True
        tasks = [task for task in self.graph.tasks.live(self.now) if tool.name in task.scope.by_action]
        limited = (any(hop.budget.keys() & {STEPS, *tool.charges} for hop in task.chain) for task in tasks)
        return all(limited) if tasks else bool(tool.charges)


def _holds_back(bundle: Bundle, action: str) -> bool:
    """Whether the bundle denies the tool, counts its use, or may ask for an approval."""
    row, trajectory = table_row(bundle, action, ()), bundle.trajectory_policy
    rules = (bundle.checkpoints.rules[number] for number in bundle.checkpoints.about(action))
    counted = trajectory.rules if trajectory and trajectory.guards(action) else ()
    return (
        (row is not None and row.outcome != "allow")
        or any(rule.checkpoint == "tool_execution" and rule.action == "require_approval" for rule in rules)
        or any(isinstance(rule, ApprovalRule | LimitRule) for rule in counted)
    )
