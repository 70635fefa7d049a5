"""Lint for data flow: ways for private data to leave, and fields that should not vouch."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from narrowgate.graph.analysis.flow import layer_for, writes
from narrowgate.graph.analysis.results import LintFinding
from narrowgate.graph.analysis.view import Layer, Needs, View, members, stated_bans, table_outcomes
from narrowgate.graph.base.flow import UNTRUSTED, WHOLE_RESULT
from narrowgate.graph.base.names import is_agent
from narrowgate.graph.base.prose import listing
from narrowgate.graph.bundles.active import active_bundles, binding
from narrowgate.graph.changes.flow import flow_faults
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.gaps.search import GapSearch
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rights.vouching import EMAIL, URL
from narrowgate.graph.rules.labels import constrains
from narrowgate.graph.rules.reviewers import unanswerable

# The gate never sees what a tool does, so these go by the words in a name, without a plural's s.
_RECEIVERS = frozenset(["to", "cc", "bcc", "recipient", "participant", "attendee", "invitee"])
_PARTIES = _RECEIVERS | {"from", "sender", "owner", "author", "creator", "organizer", "reporter", "shared"}
_FREE_TEXT = frozenset(["body", "subject", "text", "content", "title", "description", "comment", "snippet"])
_LINKS = frozenset(["url", "uri", "webhook", "endpoint"])


def _words(name: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


class FlowLinter:
    def __init__(
        self, view: View, gaps: GapSearch, has_call: Callable[[Tool, list[Layer], Layer], bool]
    ) -> None:
        self.view, self.graph, self.gaps, self.now, self._has_call = (
            view,
            view.graph,
            gaps,
            gaps.now,
            has_call,
        )
        self._tools = [tool for _, tool in sorted(self.graph.tools.items())]
        self._open_arguments = cache(self._unwatched_destinations)

    def section(self) -> Iterator[LintFinding]:
        if flow := self.graph.flow:
            yield from (
                LintFinding("never-applies", "flow", str(fault)) for fault in flow_faults(self.gaps, flow)
            )
            if flow.unvouched == "ask" and (why := unanswerable(self.graph, self.now, flow.reviewers, None)):
                yield LintFinding("no-reviewer", "flow", why)

    def vouches(self) -> Iterator[LintFinding]:
        for tool in self._tools:
            for field, kind in tool.vouches.items():
                words = _words(field)
                is_theirs = (
                    field == WHOLE_RESULT or kind in (EMAIL, URL) or not _FREE_TEXT.isdisjoint(words[-1:])
                )
                if not _PARTIES.isdisjoint(words):
                    why = "whoever writes to you, or shares with you, chooses such a field"
                elif is_theirs and not tool.trusted:
                    why = "the tool is not trusted, so an outsider may have written it"
                else:
                    continue
                yield LintFinding("outsider-vouches", f"tool:{tool.name}", f"`{field}` vouches, but {why}")

    def leaks(self) -> Iterator[LintFinding]:
        """A root's scope bounds its whole run. An agent with no task is judged by its own grants."""
        if not self.graph.flow and not any(tool.targets for tool in self._tools):
            return  # nothing says which tools send
        tasks = list(self.graph.tasks.live(self.now))
        runs = [Chain(task.agent, task) for task in tasks if task.root is task]
        busy = {task.agent for task in tasks}
        runs += (Chain(name) for name in members(self.graph) if is_agent(name) and name not in busy)
        for run in runs:
            if leak := next(self._leaks_of(run), None):
                yield LintFinding("unguarded-leak", run.task_id or run.subject, leak)

    def _leaks_of(self, run: Chain) -> Iterator[str]:
        flow, view = self.graph.flow, self.view
        flow = flow.of(run.task.principal) if flow and run.task else flow
        held = [tool for tool in self._tools if not run.task or tool.name in run.task.scope.by_action]
        usable = [tool for tool in held if self._can(run, tool, [], {})]
        bundles = [bundle for bundle, _ in binding(active_bundles(self.graph), run.subject, run.task)]
        reads = [tool for tool in usable if not writes(tool, bundles)]
        untrusted = next((tool for tool in (*reads, *usable) if not tool.trusted), None)
        if untrusted is None:
            return
        sends = [tool for tool in usable if not self._is_held_back(run, tool)]

        def leak(source: Tool, sender: Tool, why: str) -> str:
            reading = f"can read private data ({source.name}) and untrusted text ({untrusted.name})"
            return f"{reading}, and send with {sender.name}: {why}"

        for sender in sends:
            open_ = self._open_arguments(sender, writes(sender, bundles))
            source = max(
                (tool for tool in reads if tool is not sender), key=lambda t: t.trusted, default=None
            )
            if source and open_ and self._can(run, sender, [], {}, to=open_):
                why = f"no target covers {listing(open_)}" if flow else "the model has no flow section"
                yield leak(source, sender, why)
        for label, rule in flow.labels.items() if flow else ():
            sources = (t for t in usable if self._can(run, t, [layer_for(view, t, rule.sources)], {}))
            if label != UNTRUSTED and (source := next(sources, None)):
                for sender in filter(self._carries_data, sends):
                    if self._can(
                        run, sender, [], layer_for(view, sender, rule.denied), to=list(sender.targets)
                    ):
                        yield leak(
                            source,
                            sender,
                            f"the label {label} does not deny it, so any vouched target gets it",
                        )

    def _unwatched_destinations(self, tool: Tool, is_write: bool) -> list[str]:
        """The arguments that say where a call goes, and that flow never asks about."""
        if self.graph.flow is None:
            return list(tool.targets)
        if is_write and not (tool.targets or tool.contained):
            return []  # every call asks
        # A read's `to` is a filter or the end of a range, and links are watched wherever there are targets.
        words = (_RECEIVERS if is_write else frozenset()) | (frozenset() if tool.targets else _LINKS)
        others = (tool.args or frozenset()) - {target.steps[0] for target in tool.targets.values()}
        return sorted(name for name in others if not words.isdisjoint(_words(name)[-1:]))

    def _carries_data(self, tool: Tool) -> bool:
        """Whether a call to a vouched target has room for more: in another argument, or in a known URL."""
        flow, targets = self.graph.flow, tool.targets.values()
        if flow and URL in flow.known and any(target.kind == URL for target in targets):
            return True
        is_aimed_outward = any(target.kind in (EMAIL, URL) or not target.named for target in targets)
        return is_aimed_outward and bool((tool.args or frozenset()) - {target.steps[0] for target in targets})

    def _is_held_back(self, run: Chain, tool: Tool) -> bool:
        """By a bundle that denies the tool, may ask for an approval, or judges it by the run's labels."""
        bound = binding(active_bundles(self.graph), run.subject, run.task)
        rules = (b.checkpoints.rules[number] for b, _ in bound for number in b.checkpoints.about(tool.name))
        return bool(table_outcomes(self.graph, run, tool.name) & {"deny", "approval_required"}) or any(
            rule.checkpoint == "tool_execution"
            and (rule.action == "require_approval" or "labels" in rule.compiled.variables)
            for rule in rules
        )

    def _can(
        self, run: Chain, tool: Tool, inside: list[Layer], outside: Layer, to: list[str] | None = None
    ) -> bool:
        """With `to`, by permissions that each leave one of those arguments free."""
        self.gaps.work.spend()
        for needs in self._needs(run, tool) if all(inside) else ():
            layers = [
                {key: p for key, p in layer.items() if not to or not all(constrains(p, name) for name in to)}
                for name, layer in needs.layers.items()
                if not (tool.requires and name in run.holders)  # a relation may stand in for grants
            ]
            if all(layers) and self._has_call(tool, [*layers, *inside], stated_bans(needs.bans) | outside):
                return True
        return False

    def _needs(self, run: Chain, tool: Tool) -> Iterator[Needs]:
        view = self.view
        if run.task:
            for passing_on in (False, True) if run.task.max_handoffs else (False,):
                if needs := view.needs(run._replace(passing_on=passing_on), tool.name, self.now):
                    yield needs
            return
        groups = self.graph.holder(run.subject, self.now).groups
        grants, bans = (
            Layer(
                (view.key(rule), rule)
                for group in groups
                for rule in view.held(relation, group).get(tool.name, ())
                if rule.edge.counts_at(self.now)
            )
            for relation in ("grant", "ban")
        )
        yield Needs({run.subject: grants}, bans)
