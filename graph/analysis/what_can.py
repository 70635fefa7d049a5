"""Effective rights: what is left when every list on a chain is laid over the others."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from narrowgate.graph.analysis.flow import always_asks, limits_on
from narrowgate.graph.analysis.results import BlastRadius, Right, Rights, caller_text
from narrowgate.graph.analysis.view import (
    Layer,
    Needs,
    View,
    callers,
    find_call,
    index,
    is_everywhere,
    members,
    on,
    only,
    stated_bans,
    table_outcomes,
)
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.errors import InvalidInput, Witness, quoted
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.values import Json
from narrowgate.graph.base.work import TooComplex, Work
from narrowgate.graph.bundles.active import active_bundles, binding
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.core.ledger import Ledger
from narrowgate.graph.live.grants import GrantOrBan
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.narrowing.resources import contained, overlaps
from narrowgate.graph.narrowing.search import Search
from narrowgate.graph.relations import Undecided
from narrowgate.graph.rights.constraints import Constraint, joined
from narrowgate.graph.rights.patterns import EVERYTHING, Pattern, compile_patterns, escape, unescape
from narrowgate.graph.rights.permissions import Permission, PermissionIndex
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rules.budgets import budget_left
from narrowgate.graph.rules.kinds import permitted_tools
from narrowgate.graph.rules.labels import labels_of

_TOO_LARGE = f"listing it takes more than the limit of {limits.ANALYSIS_STEPS:,} steps"


class _Limits(NamedTuple):
    """What some rights have in common. `by_relation` means that their names cover nothing else."""

    args: frozenset[tuple[str, Constraint]]
    by_relation: bool


_Held = dict[_Limits, dict[str, None]]  # to resource patterns
_Related = dict[str, frozenset[str]]  # where each holder has the tool's relation


class RightsListing:
    """Lists rights in one graph at one moment, within one limit on work."""

    def __init__(self, graph: TenantGraph, now: int, ledger: Ledger) -> None:
        self.graph, self.now, self.ledger = graph, now, ledger
        self.view, self.work = View(graph), Work(limits.ANALYSIS_STEPS)
        self._listed: dict[object, list[Right]] = {}
        self._contained = cache(self._contained_under)

    def what_can(self, caller: Chain, *, only_by: GrantOrBan | None = None) -> Rights:
        """With `only_by`, the rights that have calls which would be lost without that grant."""
        subject, task = caller.subject, caller.task
        problem = self.view.problem(caller, self.now)
        actions = self.view.tools_of(only_by) if only_by else self.graph.tools.keys()
        actions = actions & task.scope.by_action.keys() if task else actions
        rights: list[Right] = []
        incomplete: list[str] = []
        labels = labels_of(self.graph, task, self.ledger.get)
        bundles = [bundle for bundle, _ in binding(active_bundles(self.graph), subject, task)]
        for action in [] if problem else permitted_tools(self.graph, sorted(actions), subject, task, labels):
            tool = self.graph.tools[action]
            asks, flow = (
                always_asks(self.view, tool, labels, bundles),
                list(limits_on(self.view, tool, labels, caller.holders[0])),
            )
            try:
                for right in self._rights(caller, tool, only_by, incomplete):
                    rights.append(replace(right, needs_approval=right.needs_approval or asks, flow=flow))
            except TooComplex:
                incomplete.append(f"{action} is left out: {_TOO_LARGE}")
        left = budget_left(task, self.ledger) if task else {}
        return Rights(
            subject=subject,
            task=caller.task_id,
            principal=caller.holders[0],
            expires_at=times.to_text(task.expires_at) if task else None,
            rights=rights,
            budget_left={name: format(amount, "f") for name, amount in left.items()},
            policy=[bundle.id for bundle in bundles],
            problem=problem,
            incomplete=list(dict.fromkeys(incomplete)),
            labels=sorted(labels),
        )

    def blast_radius(self, name: str) -> BlastRadius:
        graph, everyone = self.graph, counted(callers(self.graph, self.now), "trying callers")
        if edges := graph.named("grant", name):
            source = edges[0].source
            holders = {h for h in members(graph) if source in graph.holder(h, self.now).groups}
            grant = next(rule for rule in graph.grants[source].every() if rule.edge.label == name)
            cut = (self.what_can(c, only_by=grant) for c in everyone if not holders.isdisjoint(c.holders))
            reach = [rights for rights in cut if rights.rights or rights.incomplete]
        else:
            reach = [self.what_can(caller) for caller in everyone if caller.task and caller.subject == name]
            holders = {str(rights.principal) for rights in reach}
            if not reach and not (name.startswith("agent:") and name in graph.members):
                raise InvalidInput(f"{graph.node} has no agent and no grant called {quoted(name)}")
        notes = [f"{caller_text(r.subject, r.task)}: {note}" for r in reach for note in r.incomplete]
        return BlastRadius(name, "grant" if edges else "agent", reach, sorted(holders), notes)

    def _rights(self, caller: Chain, tool: Tool, only_by: GrantOrBan | None, notes: list[str]) -> list[Right]:
        related = {}
        for holder in caller.holders if tool.requires else ():
            try:
                related[holder] = self.view.related(holder, tool.requires)
            except Undecided as error:
                notes.append(f"where {holder} has the relation {tool.requires} is not listed: {error}")
        needs_approval = "approval_required" in table_outcomes(self.graph, caller, tool.name)
        rights: list[Right] = []
        for passing_on in (False, True) if caller.task and caller.task.max_handoffs else (False,):
            chain = caller._replace(passing_on=passing_on)
            needs = self.view.needs(chain, tool.name, self.now)
            assert needs is not None
            for right in (
                self._cut(chain, tool, only_by, needs, related)
                if only_by
                else self._list(tool, needs, related, {})
            ):
                self.work.spend(len(rights) // 8)
                if not any(_is_within(right, other) for other in rights):
                    rights.append(replace(right, pass_only=passing_on, needs_approval=needs_approval))
        return rights

    def _cut(
        self, caller: Chain, tool: Tool, grant: GrantOrBan, needs: Needs, related: _Related
    ) -> Iterator[Right]:
        """For each holder of the grant, the rights through it that nothing else would make up for."""
        left = self.view.needs(caller, tool.name, self.now, without=grant.edge.label)
        assert left is not None
        key = self.view.key(grant := GrantOrBan(grant.edge, caller.holders[0]))
        for holder in caller.holders:
            if key in needs.layers[holder] and key not in (rest := left.layers[holder]):
                if names := related.get(holder):
                    rest |= only(*sorted(names))
                alone = Needs(needs.layers | {holder: {key: grant}}, needs.bans)
                yield from self._list(tool, alone, related | {holder: frozenset()}, rest)

    def _list(self, tool: Tool, needs: Needs, related: _Related, rest: Layer) -> list[Right]:
        layers = tuple((tuple(layer), related.get(name)) for name, layer in needs.layers.items())
        if (case := (tool.name, layers, tuple(needs.bans), tuple(rest))) not in self._listed:
            held: _Held = {_Limits(frozenset(), False): {EVERYTHING: None}}
            for name, layer in needs.layers.items():
                held = self._lay_over(held, layer, related.get(name, frozenset()))
            self._listed[case] = list(self._usable(tool, held, needs.bans, rest))
        return self._listed[case]

    def _lay_over(self, held: _Held, layer: Layer, related: frozenset[str]) -> _Held:
        permissions, both = index(layer), _Held()
        for (args, by_relation), texts in held.items():
            for text in texts:
                is_literal = "*" not in text
                lineage = self.graph.containers.above(unescape(text))
                for permission in permissions.near(lineage) if by_relation else permissions:
                    self.work.spend()
                    if is_everywhere(permission) or (is_literal and permission.covers(lineage)):
                        common: Iterable[str] = [text]
                    else:
                        common = () if by_relation else self._common(text, permission)
                    for each in common:
                        key = _Limits(args.union(permission.args.items()), by_relation)
                        both.setdefault(key, {})[each] = None
                self.work.spend(1 if by_relation else len(related))
                for name in related & {unescape(text)} if by_relation else sorted(related):
                    if by_relation or self._covers((text,), name):
                        both.setdefault(_Limits(args, True), {})[escape(name)] = None
        return both

    def _common(self, text: str, permission: Permission) -> list[str]:
        """Patterns that cover just what both do: by matching, or by way of containers."""
        assert permission.resources is not None
        if text == EVERYTHING:
            return list(permission.resources.texts)
        own = Pattern(unescape(text))
        found = [
            both.written for other in permission.resources.all for both in overlaps(own, other, self.work)
        ]
        under = (self._contained((text,)), self._contained(permission.resources.texts))
        fewer, more = sorted(under, key=len)
        self.work.spend(len(fewer) // 8)
        return found + [escape(name) for name in fewer if name in more]

    def _meet(self, text: str, other: str) -> bool:
        return other == EVERYTHING or bool(self._common(text, on([other])))

    def _contained_under(self, texts: tuple[str, ...]) -> dict[str, None]:
        return dict.fromkeys(contained(self.graph.containers, compile_patterns(texts).all, self.work))

    def _covers(self, texts: tuple[str, ...], name: str) -> bool:
        return compile_patterns(texts).first_match(self.graph.containers.above(name)) is not None

    def _usable(self, tool: Tool, held: _Held, bans: Layer, rest: Layer) -> Iterator[Right]:
        """Keeps the patterns on which some call is not banned, nor admitted by `rest`."""
        search, rights = Search(self.graph, self.work), list[Right]()
        stated = stated_bans(bans)
        patterns = sorted({text for ban in stated.values() if ban.resources for text in ban.resources.texts})
        for (args, by_relation), texts in held.items():
            merged = _merge(args)
            limited = [
                {name: Permission({"actions": [], "args": {name: spec}})}
                for name, specs in merged.items()
                for spec in specs
            ]
            examples: dict[str, Witness] = {}
            for text in texts if by_relation else self._outermost(texts):
                inside = [only(text), *limited]
                self.work.spend(1 + (len(bans) + len(rest)) // 8)
                example = find_call(search, tool, inside, bans | rest)
                if example is None and len(stated) < len(bans) and unescape(text) in self.graph.containers:
                    example = find_call(search, tool, inside, stated | rest)
                if example:
                    examples[text] = example
            if examples:
                banned = [p for p in patterns if tool.recursive or any(self._meet(t, p) for t in examples)]
                relation, example = tool.requires if by_relation else None, next(iter(examples.values()))
                right = Right(tool.name, sorted(examples), merged, banned, relation, False, False, example)
                rights.append(right)
        for right in rights:
            self.work.spend(len(rights) // 8)
            if not any(_is_within(right, other) and not _is_within(other, right) for other in rights):
                yield right

    def _outermost(self, texts: dict[str, None]) -> list[str]:
        """Without the names that another of these covers."""
        kept: PermissionIndex[Permission] = PermissionIndex()
        found: list[str] = []
        for text in sorted(
            texts, key=lambda t: ("*" not in t, len(self.graph.containers.above(t)), len(t), t)
        ):
            lineage = self.graph.containers.above(unescape(text))
            if EVERYTHING not in found[:1] and (
                "*" in text or not any(p.covers(lineage) for p in kept.near(lineage))
            ):
                kept.add(on([text]))
                found.append(text)
        return found


def _merge(args: Iterable[tuple[str, Constraint]]) -> dict[str, list[Json]]:
    """For each argument, as few constraints as say the same: one, unless an operator comes twice."""
    merged: dict[str, list[Json]] = {}
    for name, constraint in sorted(args, key=lambda item: (item[0], item[1].text)):
        specs, spec = merged.setdefault(name, []), deepcopy(constraint.spec)
        both = joined(specs[-1], spec) if specs else None
        if both is None:
            specs.append(spec)
        else:
            specs[-1] = both
    return merged


def _is_within(narrow: Right, wide: Right) -> bool:
    """True only if `wide` makes `narrow` pointless. False proves nothing."""
    if (wide.relation and not narrow.relation) or not (
        wide.resources == [EVERYTHING] or set(narrow.resources).issubset(wide.resources)
    ):
        return False
    return all(
        any(spec == own or joined(own, spec) == own for own in narrow.args.get(name, ()))
        for name, specs in wide.args.items()
        for spec in specs
    )
