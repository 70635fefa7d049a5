"""Reading a decision back from the log, with what surrounds it. Every read is by key."""

from collections.abc import Iterator

from narrowgate.graph import times
from narrowgate.graph.audit.logged import DECISION_KINDS, content_of
from narrowgate.graph.authorizing import call_key
from narrowgate.graph.decision import Decision
from narrowgate.graph.edges import LOAD, Edge
from narrowgate.graph.errors import InvalidInput, quoted
from narrowgate.graph.explanation import Circumstances, Explanation, explain
from narrowgate.graph.prose import listing
from narrowgate.graph.store.history import History
from narrowgate.graph.store.ledger import ApprovalQueue, LedgerStore
from narrowgate.graph.store.log import Entry, read_entry

# The queue and the ledger only point the way: unlike the log, they are in no hash chain.
_UNCHAINED = " (the log has no record of this)"


def explain_past(history: History, decision_id: object) -> Explanation:
    entry = _read(history, decision_id)
    if entry is None or entry.kind not in DECISION_KINDS:
        other = f"; that record is of the kind {entry.kind}, which `log` shows" if entry else ""
        raise InvalidInput(f"the log of tenant:{history.tenant} has no decision {quoted(decision_id)}{other}")
    record = content_of(entry)
    edges = history.edges(record["path"])
    decision = Decision(entry.id, entry.tenant, entry.at, record, edges)
    outcome = list(_outcome(history, entry.id)) if entry.kind == "authorize" else []
    return explain(
        decision, Circumstances(_makers(history, edges), list(_approval(history, decision)), outcome)
    )


def _read(history: History, entry_id: object) -> Entry | None:
    return read_entry(history.connection, history.tenant, entry_id) if isinstance(entry_id, str) else None


def _makers(history: History, edges: list[Edge]) -> dict[int, str]:
    makers = {}
    for edge in edges:
        if edge.relation in ("grant", "ban", "tuple") and (change := history.change(edge.added)):
            model = f"the model {edge.owner.removeprefix(LOAD)}" if edge.owner.startswith(LOAD) else None
            if maker := " with ".join(part for part in (change.actor, model) if part):
                makers[edge.added] = maker
    return makers


def _approval(history: History, decision: Decision) -> Iterator[str]:
    queue = ApprovalQueue(history.connection, history.tenant)
    if decision.approval_id is None or (approval := queue.get(decision.approval_id)) is None:
        return
    now = f"; it is now {approval.state}" * (decision.outcome == "approval_required")
    yield f"approval {approval.id}, asked of {listing(approval.reviewers)}{now}"
    for answer in approval.answers:
        entry = _read(history, answer.get("record"))
        if entry and entry.kind == "approval" and (said := entry.content())["approval_id"] == approval.id:
            yield f"{said['answer']} by {said['by']} at {times.to_text(entry.at)}"
        else:
            yield f"{answer['decision']} by {answer['by']} at {answer['at']}{_UNCHAINED}"


def _outcome(history: History, decision_id: str) -> Iterator[str]:
    call = LedgerStore(history.connection, history.tenant).read(call_key(decision_id))
    if call is None:
        return
    status = "open"
    for entry in (_read(history, entry_id) for entry_id in call.get("records", ())):
        if entry and entry.kind == "outcome" and (said := entry.content())["decision"] == decision_id:
            status = said["status"]
            verb = "reconciled as" if said["operation"] == "reconcile" else "reported as"
            by = f" by {said['by']}" if said["by"] else ""
            evidence = [f"{name}={value!r}" for name, value in said.get("evidence", {}).items()]
            shown = f", with {listing(evidence)}" if evidence else ""
            yield f"the call was {verb} {status}{by} at {times.to_text(entry.at)}{shown}"
    if call["status"] != status:
        yield f"the call was reported as {call['status']}{_UNCHAINED}"
    elif status == "open":
        yield "the call was let through, and what came of it has not been reported"
