"""Reading a decision back from the log, with what surrounds it. In a sound store, every read is by key."""

from collections.abc import Iterator

from narrowgate.graph.audit.explanation import Circumstances, Explanation, explain
from narrowgate.graph.audit.logged import DECISION_KINDS, content_of
from narrowgate.graph.base import times
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.edges import LOAD, Edge
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.records import call_key
from narrowgate.graph.store.history import History
from narrowgate.graph.store.horizon import position_of
from narrowgate.graph.store.ledger import ApprovalQueue, LedgerStore
from narrowgate.graph.store.log import Entry, read_entry
from narrowgate.graph.store.log_reader import LogReader, LogSieve

# The queue and the ledger only point the way: unlike the log, they are in no hash chain.
_UNCHAINED = " (the log has no record of this)"


def find_decision(history: History, decision_id: object) -> Entry:
    entry = _read(history, decision_id)
    if entry is None and (horizon := history.horizon()).covers(position_of(decision_id)):
        advice = "; give `narrowgate explain` that folder as --archive"
        if (position_of(decision_id) or 0) < (horizon.pruned_before or 0):
            advice += ". It is from before a prune, so it may be gone for good"
        raise horizon.gone(f"decision {decision_id}", advice)
    if entry is None or entry.kind not in DECISION_KINDS:
        other = f"; that record is of the kind {entry.kind}, which `log` shows" if entry else ""
        raise InvalidInput(f"the log of tenant:{history.tenant} has no decision {quoted(decision_id)}{other}")
    return entry


def explain_past(history: History, decision_id: object) -> Explanation:
    entry = find_decision(history, decision_id)
    record = content_of(entry)
    edges = history.edges(record["path"])
    decision = Decision(entry.id, entry.tenant, entry.at, record, edges)
    went_ahead = entry.kind == "authorize" and decision.outcome in ("allow", "allow_with_constraints")
    outcome = list(_outcome(history, entry)) if went_ahead else []
    approval = list(_approval(history, entry, decision))
    return explain(
        decision, Circumstances(_makers(history, edges), approval, outcome, record.get("denied_by"))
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


def _searched_for(history: History, about: Entry, kind: str, text: str) -> Iterator[Entry]:
    """For when the row that should point to these records is gone, or was emptied."""
    return LogReader(history).entries(sieve=LogSieve(holding=text, kind=kind), task=about.task)


def _approval(history: History, about: Entry, decision: Decision) -> Iterator[str]:
    if (approval_id := decision.approval_id) is None:
        return
    approval = ApprovalQueue(history.connection, history.tenant).get(approval_id)
    if approval is None:
        yield f"approval {approval_id}, which the queue no longer has"
    else:
        now = f"; it is now {approval.state}" * (decision.outcome == "approval_required")
        yield f"approval {approval_id}, asked of {listing(approval.reviewers)}{now}"

    def told(entry: Entry | None) -> str | None:
        if entry and entry.kind == "approval" and (said := entry.content())["approval_id"] == approval_id:
            answer = said["answer"] + " for the rest of the run" * bool(said.get("remember"))
            return f"{answer} by {said['by']} at {times.to_text(entry.at)}"
        return None

    if approval is None or (not approval.answers and decision.reason in ("approved", "approval_rejected")):
        yield from filter(None, map(told, _searched_for(history, about, "approval", approval_id)))
    for answer in approval.answers if approval else ():
        claimed = f"{answer['decision']} by {answer['by']} at {answer['at']}{_UNCHAINED}"
        yield told(_read(history, answer.get("record"))) or claimed


def _outcome(history: History, about: Entry) -> Iterator[str]:
    decision_id, status = about.id, "open"
    call = LedgerStore(history.connection, history.tenant).read(call_key(decision_id))
    entries: Iterator[Entry | None] = _searched_for(history, about, "outcome", decision_id)
    if call and (call["status"] == "open" or call.get("records")):
        entries = (_read(history, entry_id) for entry_id in call.get("records", ()))
    for entry in entries:
        if entry and entry.kind == "outcome" and (said := entry.content())["decision"] == decision_id:
            is_hearsay = said.get("agents_word")
            status = status if is_hearsay else said["status"]
            verb = "reconciled as" if said["operation"] == "reconcile" else "reported as"
            by = f" by {said['by']}" if said["by"] else ""
            by += ", on the agent's word alone," if is_hearsay else ""
            evidence = [f"{name}={value!r}" for name, value in said.get("evidence", {}).items()]
            shown = f", with {listing(evidence)}" if evidence else ""
            yield f"the call was {verb} {said['status']}{by} at {times.to_text(entry.at)}{shown}"
    if call and call["status"] != status:
        yield f"the call was reported as {call['status']}{_UNCHAINED}"
    elif status == "open":
        yield "the call was let through, and what came of it has not been reported"
