"""The restrictions as they run where there is no store.

INVARIANT(never-skipped): every kind runs. One that reads what only the store has, or that has something to
reserve, denies the call. So a new kind needs nothing here, unless it reads more than its answer rests on.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NoReturn

from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.base.flow import UNTRUSTED
from narrowgate.graph.base.records import FlowRecord
from narrowgate.graph.base.request import Request
from narrowgate.graph.bundles.active import Bound
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.bundles.checkpoints import Actor
from narrowgate.graph.core.restriction import Case, Finding, Restriction, denial
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.real_paths import REAL_PATHS, Disk
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rules.base import Kind
from narrowgate.graph.rules.kinds import restrictions_for
from narrowgate.graph.rules.labels import Labels, is_denied, is_source
from narrowgate.graph.rules.predicates import Predicates, checkpoint_findings
from narrowgate.graph.rules.repeats import Repeats

NEEDS_STORE = "needs_store"
# By the first word of a ledger key, or by an edge's relation.
_NEEDS = {
    "spent": "a budget",
    "history": "the run's history",
    "counter": "a running total of its history",
    "key": "an idempotency key",
    "labels": "the run's labels",
    "vouched": "the run's labels and vouched values",
    "awaits": "an approval",
}


class NeedsStore(Unavailable):
    """Its text says what for."""


def read_nothing(key: str) -> NoReturn:
    """Stands in for the ledger, and for the edges that a warrant does not carry."""
    word = key.partition(":")[0]
    raise NeedsStore(_NEEDS.get(word, f"what is kept under {word}"))


class _Labels(Labels):
    """Lets a call by only if it would add no label, and no label could rule it out."""

    def judge(self, case: Case) -> Iterator[Finding]:
        yield from self.sealed_write(case)
        if (flow := case.graph.flow) is None:
            return
        tool = case.graph.tools[case.call.action]
        if not tool.trusted:
            raise NeedsStore(f"adding the label {UNTRUSTED}")
        for label, rule in flow.of(case.call.principal).labels.items():
            if is_source(rule, case, tool):
                raise NeedsStore(f"adding the label {label}")
            if is_denied(rule, case, tool):
                raise NeedsStore(f"reading the label {label}")
        case.flow = FlowRecord(labels={UNTRUSTED: {"by": "offline"}})  # targets are judged for the worst case


class _Predicates(Predicates):
    """Reads the labels only for a tool that such a rule is about."""

    def findings(self, bundle: Bundle, actors: Sequence[Actor], case: Case) -> list[Finding]:
        call, name = case.call, "tool_execution"
        if "labels" in bundle.checkpoints.plan(name, call.action, call.environment, tuple(actors)).variables:
            read_nothing("labels")
        return checkpoint_findings(bundle, name, call, actors)


class _Repeats(Repeats):
    """A warrant names a write in doubt by its tool: only the store's key can tell a retry of it."""

    def judge(self, case: Case) -> Iterator[Finding]:
        if case.graph.named("doubts", case.call.action):
            raise NeedsStore("an earlier call whose outcome is unknown")
        return super().judge(case)


_STAND_INS: dict[type[Restriction], type[Kind]] = {
    Labels: _Labels,
    Predicates: _Predicates,
    Repeats: _Repeats,
}


class _Offline(Restriction):
    def __init__(self, kind: Restriction, bound: Bound) -> None:
        self._kind = _STAND_INS[type(kind)](bound) if type(kind) in _STAND_INS else kind

    def concerns(self, graph: TenantGraph, request: Request, task: TaskNode | None) -> bool:
        return self._kind.concerns(graph, request, task)

    def judge(self, case: Case) -> Iterator[Finding]:
        try:
            yield from self._kind.judge(case)
        except NeedsStore as need:
            yield _needs_store(case, str(need))


def kinds_on_disk(tool: Tool) -> frozenset[str]:
    """The types of resource for which a warrant carries what bears on any name that a path may lead to."""
    return frozenset(["file", *(template.kind for template in tool.templates if template.names_files)])


class _OnlyPathsLead(Restriction):
    """A resource of another type could lead to a name whose bans were left behind."""

    def concerns(self, graph: TenantGraph, request: Request, task: TaskNode | None) -> bool:
        return REAL_PATHS in request.facts

    def judge(self, case: Case) -> Iterator[Finding]:
        if REAL_PATHS in case.call.facts:
            tool, disk = case.graph.tools[case.call.action], Disk(case.call.facts[REAL_PATHS])
            kinds = kinds_on_disk(tool)
            others = [name for name in case.call.resources if name.partition(":")[0] not in kinds]
            if any(len(disk.other_names([name], below=tool.recursive)) > 1 for name in others):
                yield _needs_store(case, "the real path of a resource that is no file")


class _NothingToReserve(Restriction):
    """What `check` would answer with `must_authorize`."""

    def concerns(self, graph: TenantGraph, request: Request, task: TaskNode | None) -> bool:
        return False

    def judge(self, case: Case) -> Iterable[Finding]:
        is_left = case.must_authorize or case.charges or not case.goes_ahead
        return [_needs_store(case, "what it uses up")] if is_left else []


def _needs_store(case: Case, need: str) -> Finding:
    message = f"{case.call.action} needs the store, for {need}, so it is denied offline; ask the gate"
    return denial(NEEDS_STORE, "offline", message)


@lru_cache(maxsize=1024)
def offline_restrictions(bound: Bound) -> tuple[Restriction, ...]:
    kinds = (_Offline(kind, bound) for kind in restrictions_for(bound))
    return (*kinds, _OnlyPathsLead(), _NothingToReserve())
