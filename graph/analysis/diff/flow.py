"""Where a change makes data flow stop less. Like a lifted ban, it counts even with no grant."""

from collections import Counter
from collections.abc import Iterator
from itertools import count

from narrowgate.graph.analysis.diff.differences import Differences, written_in
from narrowgate.graph.analysis.diff.proposals import CallFinder
from narrowgate.graph.analysis.flow import exceptions_for, layer_for, writes
from narrowgate.graph.analysis.view import Layer, is_everywhere, members, only
from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import Witness
from narrowgate.graph.base.names import is_agent
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.values import to_json
from narrowgate.graph.base.work import TooComplex, Work
from narrowgate.graph.bundles.active import active_bundles
from narrowgate.graph.changes.model import ModelTask
from narrowgate.graph.changes.specs import StartSpec
from narrowgate.graph.live.flow import Flow, Known, LabelRule
from narrowgate.graph.narrowing.arguments import beyond_samples, samples
from narrowgate.graph.rights.permissions import Permission
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rights.vouching import URL, form_of, forms_named, own_lines


def loosened_flow(changes: Differences) -> tuple[list[str], list[str]]:
    """What is loosened, and what may be."""
    old, new = changes.old.graph.flow, changes.new.graph.flow
    if old is None or new is None:
        return ["the flow section is removed, so nothing that a run reads limits it"] * bool(old), []
    found, doubts = list[str](), list[str]()
    finder = CallFinder(changes, Work(limits.ANALYSIS_STEPS), doubts.append)
    try:
        for principal in _principals(changes, old, new):
            finder.work.spend(len(changes.new.graph.tools))
            for line in _Comparison(finder, old.of(principal), new.of(principal), doubts).find():
                found.append(line)
            if found:
                break
    except TooComplex:
        doubts.append(f"comparing flow is over the limit of {limits.ANALYSIS_STEPS:,} steps")
    return found, list(dict.fromkeys(doubts))


def _principals(changes: Differences, old: Flow, new: Flow) -> list[str]:
    """Those whose runs to compare. Without placeholders, one stands for all."""
    if not (old.is_personal or new.is_personal) or not (changes.of("restricts") or changes.moved):
        return ["user:someone"]
    written = written_in(changes.old.graph, changes.new.graph)
    name = next(name for number in count() if (name := f"someone{number or ''}") not in written)
    return [f"user:{name}", f"service:{name}", *(n for n in members(changes.new.graph) if not is_agent(n))]


def vouching_for_more(old: list[ModelTask], new: list[ModelTask]) -> Iterator[str]:
    """No edge keeps what a task's `request` and `named` say, so it is read from the two files."""
    before = {task.spec.id: task.spec for task in old if isinstance(task.spec, StartSpec)}
    for spec in (task.spec for task in new if isinstance(task.spec, StartSpec) and task.spec.id in before):
        if not _named(spec) <= _named(before[spec.id]):
            yield f"{spec.id} has more values in `named`"
        (lines, quotes), (had, quoted) = (own_lines(each.request or "") for each in (spec, before[spec.id]))
        if quotes < quoted or not set(forms_named(lines)) <= set(forms_named(had)):
            yield f"the request of {spec.id} vouches for more"


def _named(spec: StartSpec) -> set[object]:
    return {(kind, form_of(kind, value)) for kind, values in (spec.named or {}).items() for value in values}


def _uncontained(flow: Flow) -> list[str]:
    return [
        text for bans, _ in flow.uncontained.bans for ban in bans.compiled() for text in ban.resources.texts
    ]


class _Comparison:
    def __init__(self, finder: CallFinder, old: Flow, new: Flow, doubts: list[str]) -> None:
        self._finder, self.changes, self.old, self.new, self.doubts = finder, finder.changes, old, new, doubts

    def find(self) -> Iterator[str]:
        old, new = self.old, self.new
        if old.unvouched == "deny" and new.unvouched == "ask":
            yield "what nobody vouched for is asked about, where it was denied"
        elif new.unvouched == "ask" and Counter(old.reviewers) - Counter(new.reviewers):
            self.doubts.append(f"what flow asks is now answered by {listing(new.reviewers)}")
        for kind in new.known:
            yield from self._known(kind)
        yield from (f"the label {label} is removed" for label in old.labels if label not in new.labels)
        before, after = self.changes.old.graph.tools, self.changes.new.graph.tools
        for name in sorted(before.keys() & after.keys()):
            yield from (f"{name} {what}" for what in self._tool(before[name], after[name]))
            for label in (label for label in old.labels if label in new.labels):
                yield from self._label(label, old.labels[label], new.labels[label], before[name], after[name])

    def _known(self, kind: str) -> Iterator[str]:
        def as_permissions(known: list[Known]) -> list[Permission]:
            return [Permission({"actions": [], "args": {kind: each.constraint.spec}}) for each in known]

        before = self.old.known.get(kind, [])
        kept = [(each.constraint.spec, query) for each in before for query in (False, each.may_have_query)]
        added = [
            each for each in self.new.known[kind] if (each.constraint.spec, each.may_have_query) not in kept
        ]
        if not added:
            return
        values = list(samples([each.constraint for each in (*added, *before)], self._finder.work))
        values += [f"{value}?q=1" for value in values if kind == URL and type(value) is str]
        for value in values:
            if value is not None and self.new.knows(kind, value) and not self.old.knows(kind, value):
                yield f"the {kind} {to_json(value)} is now known, and needs no vouching"
                return
        if beyond_samples([as_permissions(added)], as_permissions(before)):
            self.doubts.append(f"what is known of the kind {kind} changed, and cannot be compared in full")

    def _tool(self, old: Tool, new: Tool) -> Iterator[str]:
        if new.trusted and not old.trusted:
            yield "is now trusted, so it no longer makes a run untrusted"
        for name, target in old.targets.items():
            if name not in new.targets:
                yield f"no longer has the target `{name}`"
            elif new.targets[name].kind != target.kind:
                yield f"takes `{name}` as a {new.targets[name].kind}, so other values vouch for it"
            elif target.named and not new.targets[name].named:
                yield f"no longer needs `{name}` to be named, so a result can vouch for it"
        for field, kind in new.vouches.items():
            if old.vouches.get(field) != kind:
                yield f"now vouches for the {kind} in `{field}` of its results"
        if writes(old, active_bundles(self.changes.old.graph)):
            yield from self._write(old, new)

    def _write(self, old: Tool, new: Tool) -> Iterator[str]:
        if not old.contained:
            if new.contained or not writes(new, active_bundles(self.changes.new.graph)):
                yield f"is now {'contained' if new.contained else 'a read'}, and asks less"
            for name in (name for name in new.targets if name not in old.targets):
                yield f"has the new target `{name}`, so a write with a vouched value only there goes unasked"
        elif new.contained:
            then, now = (
                only(*texts) if (texts := _uncontained(flow)) else {} for flow in (self.old, self.new)
            )
            if call := self._uncovered(old, new, then, now, {}):
                yield f"is now contained on {call.resource}"

    def _label(self, label: str, before: LabelRule, after: LabelRule, old: Tool, new: Tool) -> Iterator[str]:
        then, now = self.changes.old, self.changes.new
        sources = layer_for(then, old, before.sources), layer_for(now, new, after.sources)
        if call := self._uncovered(old, new, *sources, {}):
            yield f"{call} no longer makes a run {label}"
        denied, excepted = layer_for(then, old, before.denied), exceptions_for(then, old, before)
        exceptions = exceptions_for(now, new, after)
        call = self._uncovered(old, new, denied, layer_for(now, new, after.denied), excepted)
        if not call and exceptions.keys() - excepted.keys():
            call = self._finder.find(now.graph, new, [denied, exceptions], excepted)
        if call:
            yield f"{call} is no longer denied to a run that is {label}"
        elif denied and any(map(self.changes.is_shifted, exceptions.values())):
            self.doubts.append(f"a container changed on which {new.name} is excepted from the label {label}")

    def _uncovered(self, old: Tool, new: Tool, before: Layer, after: Layer, aside: Layer) -> Witness | None:
        """A call that one list of bans covered and the other does not, apart from those of `aside`."""
        then, now = self.changes.old.graph, self.changes.new.graph
        if before.keys() - after.keys() and (call := self._finder.find(now, new, [before], after | aside)):
            return call
        if not before or any(map(is_everywhere, after.values())):
            return None
        if old.recursive and not new.recursive:
            self.doubts.append(f"{new.name} is no longer recursive, so flow does not look below its folders")
        for name in self.changes.moved:
            self._finder.work.spend(len(before) + len(after))
            was_covered = any(each.covers(then.containers.above(name)) for each in before.values())
            if was_covered and not any(each.covers(now.containers.above(name)) for each in after.values()):
                return Witness(new.name, name, {})
        return None
