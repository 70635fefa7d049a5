"""Gate's calls that ask who can do what. None of them logs or changes anything."""

from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from narrowgate.api.gate import powers, prepare
from narrowgate.api.gate.base import GateBase
from narrowgate.api.gate.checks import Values
from narrowgate.api.gate.models import model_to_load
from narrowgate.api.gate.policy import id_of
from narrowgate.api.wire.operation import ADMIN, AUDITOR, Operation
from narrowgate.graph.analysis.lint import lint
from narrowgate.graph.analysis.results import Access, BlastRadius, Diff, LintFinding, Rights, Suggestion
from narrowgate.graph.analysis.what_can import RightsListing
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import parse_label, parse_principal, parse_task_id
from narrowgate.graph.base.request import parse_request
from narrowgate.graph.base.task import Task
from narrowgate.graph.bundles.active import kept_bundle
from narrowgate.graph.changes import loading, writes
from narrowgate.graph.changes.bundles import activation, keep
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.core.ledger import Ledger
from narrowgate.graph.gaps.search import GapSearch
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.loaders.bundles import locate_faults, read_bundle
from narrowgate.loaders.documents import Source, read_document

if TYPE_CHECKING:
    from narrowgate.graph.engine.engine import Engine
    from narrowgate.graph.engine.snapshot import Snapshot


def _subject_and_task(gate: GateBase, access: Access) -> str:
    return f"{access.subject}\n{access.task or ''}"


class AnalysisCalls(GateBase):
    @Operation("POST /v1/analysis/who-can", AUDITOR, order=_subject_and_task, may_prove_long=True)
    def who_can(
        self,
        action: str,
        resource: str | None = None,
        args: Values = None,
        at: datetime | str | None = None,
        *,
        facts: Values = None,
        with_approval: bool = False,
        decision_id: str | Decision | None = None,
    ) -> list[Access]:
        """Every subject and task that `check` would allow, with or without constraints, now or at `at`.

        `with_approval` adds those that would have to wait for an approval. `decision_id`, in place of `at`,
        asks about things as that decision found them. One who is denied for want of an argument is listed
        as `unknown`. Raises InvalidInput if the call fits no tool.
        """
        from narrowgate.graph.analysis.who_can import who_can
        from narrowgate.graph.audit.recall import find_decision

        call = parse_request("user:anyone", action, resource, None, args, facts)
        if call.problem is not None:
            raise InvalidInput(call.problem)
        if at is not None and decision_id is not None:
            raise InvalidInput("give `at` or a decision, and only one")
        engine = self._engine
        with engine.reading():
            decision = None if decision_id is None else find_decision(engine.history, id_of(decision_id))
        found = who_can(engine, call, None if at is None else times.parse_moment(at), decision)
        return [item for item in found if with_approval or item.outcome != "approval_required"]

    @Operation("GET /v1/analysis/what-can", AUDITOR)
    def what_can(self, subject: str, task: str | Task | None = None) -> Rights:
        """What every scope and standing right on the chain leaves, with its limits and the budget left."""
        engine, name = self._engine, parse_principal(subject)
        with engine.reading() as now:
            caller = Chain(name, None if task is None else engine.known_task(parse_task_id(task)))
            return RightsListing(engine.graph, now, Ledger(engine.ledger.read)).what_can(caller)

    @Operation("GET /v1/analysis/blast-radius", AUDITOR, may_prove_long=True)
    def blast_radius(self, name: str) -> BlastRadius:
        """What an agent could reach if it were taken over, or what revoking a grant would cut."""
        engine, label = self._engine, parse_label(name)
        with engine.reading() as now:
            return RightsListing(engine.graph, now, Ledger(engine.ledger.read)).blast_radius(label)

    @Operation(
        "POST /v1/models/preview",
        ADMIN,
        prepare=prepare.model,
        confine=powers.inline_model,
        body_bytes=limits.FILE_BYTES,
        takes_whole_graph=True,
    )
    def preview(self, source: Source, name: str | None = None) -> Diff:
        """What `load` would do: whether it widens anything, and the decisions and tasks that it bears on."""
        from narrowgate.graph.analysis.diff.compare import compare
        from narrowgate.graph.analysis.past import read_ledger

        engine, old, new, now = _loaded_in_a_copy(self, source, name)
        return compare(old, new, now, partial(read_ledger, engine), engine.history)

    @Operation("GET /v1/bundles/diff", AUDITOR, takes_whole_graph=True)
    def diff_bundle(self, bundle_id: str, old: str, new: str) -> Diff:
        """Whether going from one kept version of a bundle to another widens anything, in today's graph."""
        from narrowgate.graph.analysis.diff.compare import compare
        from narrowgate.graph.analysis.past import read_ledger
        from narrowgate.graph.engine.snapshot import Snapshot

        engine = self._engine
        still = Snapshot(engine)
        before, after = (_with_version(still, bundle_id, version) for version in (old, new))
        return compare(before, after, still.now, partial(read_ledger, engine))

    @Operation("GET /v1/analysis/lint", AUDITOR, takes_whole_graph=True)
    def lint(self) -> list[LintFinding]:
        """What is probably not meant, sorted by code."""
        from narrowgate.graph.engine.snapshot import Snapshot

        still = Snapshot(self._engine)
        return lint(still.draft().graph, still.now)

    @Operation("GET /v1/analysis/suggest", AUDITOR)
    def suggest(self, task: str | Task) -> Suggestion:
        """The least scope that covers the calls that were allowed in a task, and in the tasks below it."""
        from narrowgate.graph.analysis.suggest import suggest

        engine = self._engine
        with engine.reading():
            node, tools = engine.known_task(parse_task_id(task)), dict(engine.graph.tools)
        return suggest(engine.history, node, tools)


def lint_after_load(gate: GateBase, source: Source, name: str | None) -> list[LintFinding]:
    """Raises what the load would raise."""
    _, _, new, now = _loaded_in_a_copy(gate, source, name)
    return lint(new, now)


def preview_bundle(gate: GateBase, path: Source) -> Diff:
    """What `activate` would do. Raises what that would."""
    from narrowgate.graph.analysis.diff.compare import compare
    from narrowgate.graph.analysis.past import read_ledger
    from narrowgate.graph.engine.snapshot import Snapshot

    engine, bundle = gate._engine, read_bundle(path)
    still = Snapshot(engine)
    draft = still.draft()
    try:
        GapSearch(draft.graph, still.now).check_bundle(bundle)
        keep(draft, bundle)
    except InvalidInput as error:
        raise locate_faults(path, error.faults) from None
    writes.replace(draft, activation(draft, bundle))
    return compare(still.draft().graph, draft.graph, still.now, partial(read_ledger, engine), engine.history)


def check_reload(gate: GateBase, source: Source, name: str) -> None:
    """If a model of this name is loaded, raises what loading this one in its place would raise."""
    with gate._engine.reading():
        is_loaded = bool(gate._engine.graph.named("loads", name))
    if is_loaded:
        _loaded_in_a_copy(gate, source, name)


def _loaded_in_a_copy(
    gate: GateBase, source: Source, name: str | None
) -> "tuple[Engine, TenantGraph, TenantGraph, int]":
    """The engine, its graph before and after the load, and the time."""
    from narrowgate.graph.engine.snapshot import Snapshot

    document = read_document(source)
    engine, name, model = model_to_load(gate, document, name)
    still = Snapshot(engine)
    draft = still.draft()
    try:
        loading.load(draft, still, name, model)
    except InvalidInput as error:
        raise document.error(error.faults) from None
    return engine, still.draft().graph, draft.graph, still.now


def _with_version(still: "Snapshot", bundle_id: str, version: str) -> TenantGraph:
    draft = still.draft()
    bundle = kept_bundle(draft.graph, parse_label(bundle_id), parse_label(version))
    if bundle is None:
        raise InvalidInput(f"the store has no version {quoted(version)} of {quoted(bundle_id)}")
    writes.replace(draft, activation(draft, bundle))
    return draft.graph
