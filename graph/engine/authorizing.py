"""Decisions that use something up, and what comes of them. Each function is one transaction."""

import logging
import secrets
from collections.abc import Sequence

from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.destination import UNKNOWN
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.records import CallEntry, call_key
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.core.decide import AUTHORIZE, CHECKPOINT, Occasion
from narrowgate.graph.core.ledger import Ledger, Writes
from narrowgate.graph.core.restriction import Case, Restriction, Settlement
from narrowgate.graph.engine.answers import Answer, answer_to
from narrowgate.graph.engine.approvals import follow_stop
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.engine.hearsay import IS_HEARSAY
from narrowgate.graph.engine.records import protect_evidence
from narrowgate.graph.engine.retries import Attempt, Read
from narrowgate.graph.engine.walking_ahead import walk_ahead
from narrowgate.graph.rules.kinds import WITHOUT_BUNDLES
from narrowgate.graph.store.horizon import position_of

_OPEN = "open"
_log = logging.getLogger("narrowgate")


def authorize(
    engine: Engine,
    request: Request,
    *,
    charge: dict[str, str] | None = None,
    checkpoint: str | None = None,
    attempt: Attempt | None = None,
) -> Decision:
    kind = AUTHORIZE if checkpoint is None else CHECKPOINT
    ahead = walk_ahead(engine, request) if checkpoint is None else None
    with engine.writing(kind) as draft:
        task = None if request.problem else engine.find_task(request.task)
        graph, now = engine.graph, draft.now
        occasion = Occasion(kind, charge, checkpoint, ahead.verdict_at(graph, now) if ahead else None)

        def decide(read: Read) -> Answer:
            return answer_to(graph, request, task, now, read, occasion, new_approval_id=_new_approval_id)

        earlier = attempt.recall(engine, request, decide) if attempt else None
        if isinstance(earlier, Decision):
            return earlier
        answer = earlier or decide(engine.ledger.read)
        decision_id, case = engine.log.next_id(draft.now), answer.case
        # A checkpoint with no approval uses nothing up, and may simply be run again.
        if attempt and (checkpoint is None or "approval_id" in answer.record):
            attempt.remember(engine, request, decision_id, answer)
        if case and case.goes_ahead:
            spend(engine, draft, decision_id, case, answer.restrictions)
        elif case:
            follow_stop(engine, draft, decision_id, answer, case)
        return engine.record(kind, draft.now, request, task, answer)


def _new_approval_id() -> str:
    return f"apr-{secrets.token_hex(12)}"


def spend(
    engine: Engine, draft: Draft, decision_id: str, case: Case, restrictions: Sequence[Restriction]
) -> None:
    writes, task = Writes(decision_id, case.ledger), case.task
    kept: Json = {}
    for restriction in restrictions:
        if case.checkpoint is None or restriction.at_checkpoints:
            kept |= restriction.reserve(case, writes)
    if case.checkpoint is None:
        entry = CallEntry(
            status=_OPEN,
            action=case.call.action,
            principal=case.call.principal,
            task=task.id if task else None,
            task_edge=task.edge.id if task else 0,
            root=task.root.id if task else None,
        )
        writes.ledger.put(call_key(decision_id), {**entry, **kept})
    _commit(engine, draft, writes)


def _commit(engine: Engine, draft: Draft, writes: Writes) -> None:
    for edge, by in writes.ended:
        draft.end([edge], by)
    for source, relation, target, label, data in writes.added:
        draft.add(draft.edge(source, relation, target, label=label, data=data))
    if writes.ledger.changed:
        engine.ledger.write(writes.ledger.changed)


def settle(
    engine: Engine,
    decision_id: str,
    status: str,
    *,
    reconciling: bool,
    evidence: Json,
    answered: bool = False,
    result: object = None,
    is_witnessed: bool = False,
) -> None:
    """Record what came of an authorized call. Saying the same again changes nothing.

    An agent's word is logged and leaves the call open. Restrictions hear only its `unknown`, which restricts.
    """
    is_hearsay = IS_HEARSAY.get() and not is_witnessed
    operation = "reconcile" if reconciling else "complete"
    # A lost `succeeded` or `failed` leaves the call open, which allows nothing. A lost `unknown` would.
    with engine.writing(operation, durable=status == "unknown") as draft:
        ledger = Ledger(engine.ledger.read)
        call = ledger.get(call_key(decision_id))
        if not call and (horizon := engine.history.horizon()).covers(position_of(decision_id)):
            raise horizon.gone(f"the call of decision {decision_id}")
        if not call:
            raise InvalidInput(f"{quoted(decision_id)} is not a decision that authorize let through")
        said = call.get("said") if is_hearsay else None
        if status in (call["status"], said):
            return
        if said:
            raise InvalidInput(f"the call of decision {decision_id} was reported as {said}; that is final")
        if call["status"] != _OPEN and not (reconciling and call["status"] == "unknown"):
            advice = "settle it with reconcile" if call["status"] == "unknown" else "that is final"
            raise InvalidInput(
                f"the call of decision {decision_id} is recorded as {call['status']}; {advice}"
            )
        records = [*call.get("records", ()), engine.log.next_id(draft.now)]
        settled = {"said" if is_hearsay else "status": status, "records": records}
        # The entry stays long, so once it is final it keeps nothing of the call.
        ledger.put(call_key(decision_id), call | settled if is_hearsay or status == "unknown" else settled)
        writes = Writes(decision_id, ledger)
        settlement = Settlement(draft.graph, status, answered, result, draft.now)
        for restriction in WITHOUT_BUNDLES if status == "unknown" or not is_hearsay else ():
            restriction.settle(call, settlement, writes)
        _commit(engine, draft, writes)
        record: Json = {"decision": decision_id, "status": status, "operation": operation, "by": engine.actor}
        record |= {key: call[key] for key in ("task", "principal", "action")}
        record |= writes.outcome | ({"agents_word": True} if is_hearsay else {})
        if "warning" in record:
            _log.warning("decision %s: %s", decision_id, record["warning"])
        if evidence:
            record["evidence"] = protect_evidence(evidence, draft.graph)
        engine.log.append("outcome", draft.now, call["task_edge"], record)
        if status == "unknown" and call.get("same_call"):  # a read leaves nothing in doubt
            about = {key: call[key] for key in ("task", "principal", "action")}
            engine.events.announce(draft, UNKNOWN, about | {"decision_id": decision_id})
