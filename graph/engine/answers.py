"""A request, decided under the tenant's restrictions, with the record that is kept of it."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.base.records import MUST_AUTHORIZE, BundleRecord, DecisionRecord
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json
from narrowgate.graph.bundles.active import Bound, active_bundles, binding
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.bundles.capability import capability_of
from narrowgate.graph.core.decide import CHECK, CHECKING, FAULTS, RULES_VERSION, Occasion, decide, fault
from narrowgate.graph.core.restriction import STRICTNESS, Case, Restriction
from narrowgate.graph.core.walk import GRANTED
from narrowgate.graph.engine.records import needs_no_protection, protect, redacted_names
from narrowgate.graph.engine.shown_flow import shown_flow
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rules.kinds import WITHOUT_BUNDLES, restrictions_for

_ID = itemgetter(0)


class Answer(NamedTuple):
    record: DecisionRecord  # what is logged
    path: Sequence[Edge]
    unlogged: Json | None = None  # what only the caller is told
    case: Case | None = None  # if the restrictions judged it to the end
    restrictions: Sequence[Restriction] = ()


def answer_to(
    graph: TenantGraph,
    request: Request,
    task: TaskNode | None,
    now: int,
    read_ledger: Callable[[str], Json | None],
    occasion: Occasion = CHECKING,
    *,
    new_approval_id: Callable[[], str | None] = lambda: None,
    restricted_by: Callable[[Bound], tuple[Restriction, ...]] | None = None,
) -> Answer:
    """`new_approval_id` is asked if the call needs an approval and none is open for it."""
    bound: Bound = ()
    restrictions = restricted_by(()) if restricted_by else WITHOUT_BUNDLES
    try:
        if bundles := active_bundles(graph):
            bound = binding(bundles, request.subject, task)
            restrictions = (restricted_by or restrictions_for)(bound)
    except Unavailable:
        raise
    except Exception as error:
        bundles, verdict, case = (), fault("policy_error", error), None
    else:
        verdict, case = decide(graph, request, task, now, restrictions, read_ledger, occasion)

    reason, message, resources, edges = verdict
    record: DecisionRecord = {
        "outcome": "allow" if reason == GRANTED else "deny",
        "reason": reason,
        "message": message,
        "subject": request.subject,
        "action": request.action,
        "resource": request.resource,
        "task": request.task,
        "args": request.args,
        "principal": task.principal if task else request.subject if request.task is None else None,
        "resources": list(resources),
        "revision": graph.revision,
        "path": list(map(_ID, edges)),
        "rules": RULES_VERSION,
    }
    if request.trace_id is not None:
        record["trace_id"] = request.trace_id
    if request.problem is not None:
        record["malformed"] = True
    kind = occasion.kind
    if kind == CHECK and not (bundles or case or reason in FAULTS) and needs_no_protection(request, reason):
        return Answer(record, edges)

    judged = case if reason == GRANTED else None
    if bound:
        record["policy"] = [_applied(bundle, judged) for bundle, _ in bound]
    if judged:
        _add_findings(record, judged, kind, new_approval_id)
    if judged and judged.flow:
        record["flow"] = shown_flow(judged, judged.flow, redacted_names(bundles), is_logged=True)
    if case and case.ledger.seen:
        record["ledger"] = dict(case.ledger.seen)
    if case and case.digests.made:
        record["digests"] = dict(case.digests.made)
    if occasion.charge:
        record["charge"] = occasion.charge
    if occasion.checkpoint:
        record["checkpoint"] = occasion.checkpoint
    is_asked_again = bool(
        judged and judged.outcome == "approval_required" and judged.approval and judged.approval.edge
    )
    readable = None if reason in FAULTS else bundles
    record, unlogged = protect(record, graph, readable, request, task, now, edges, is_asked_again)
    if judged:
        unlogged["capability"] = capability_of(bound, request.action)
    return Answer(record, edges, unlogged, judged, restrictions)


def _applied(bundle: Bundle, case: Case | None) -> BundleRecord:
    own = [finding for finding in case.findings if finding.source == bundle.id] if case else ()
    rule = max(own, key=lambda finding: STRICTNESS[finding.outcome]).rule if own else None
    return {
        "id": bundle.id,
        "version": bundle.version,
        "release_identity": bundle.release_identity,
        "rule": rule,
    }


def _add_findings(
    record: DecisionRecord, case: Case, kind: str, new_approval_id: Callable[[], str | None]
) -> None:
    if case.decisive is not None:
        record["outcome"], record["reason"] = case.outcome, case.decisive.reason
        if case.outcome != "allow":
            record["message"] = case.decisive.message
        if case.outcome == "deny" and case.decisive.source and len(record.get("policy", ())) > 1:
            record["denied_by"] = case.decisive.source
    constraints = case.constraints()
    if kind == CHECK and (case.must_authorize or case.charges) and case.goes_ahead:
        # Or a runtime that only checks would slip past approvals, keys and budgets.
        constraints.append({"name": MUST_AUTHORIZE, "value": True, "rule": CHECK})
        record["outcome"] = "allow_with_constraints"
    if constraints:
        record["constraints"] = constraints
    if case.approval and case.approval.edge:
        record["approval_id"] = case.approval.edge.carried()["id"]
    elif case.approval and (approval_id := new_approval_id()):
        record["approval_id"] = approval_id
    if audit := [finding.audit for finding in case.findings if finding.audit]:
        record["audit"] = audit
