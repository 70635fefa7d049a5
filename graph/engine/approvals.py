"""The queue of approvals: opening one for a decision, and recording the answers."""

from narrowgate.graph.base import times
from narrowgate.graph.base.approval import Approval
from narrowgate.graph.base.destination import ANSWERED, OPENED
from narrowgate.graph.base.errors import InvalidInput, Refused, quoted
from narrowgate.graph.base.secret_shapes import scrub
from narrowgate.graph.base.values import Json
from narrowgate.graph.changes import approvals
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.core.restriction import Case, NeededApproval
from narrowgate.graph.engine import vouching
from narrowgate.graph.engine.answers import Answer
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.engine.records import chain_for_reviewers, redacted_now, with_keyed_refs
from narrowgate.graph.engine.shown_flow import shown_flow
from narrowgate.graph.rights.redaction import redact
from narrowgate.graph.rules.approvals import asking
from narrowgate.graph.rules.flow_text import why_flow_asks


def follow_stop(engine: Engine, draft: Draft, decision_id: str, answer: Answer, case: Case) -> None:
    """A call that was stopped may open an approval, or end those that rested on a revoked authorization."""
    if case.approval and case.approval.edge is None:
        _ask(engine, draft, decision_id, answer, case, case.approval)
    elif answer.record["reason"] == "authorization_revoked":
        approvals.cancel_for_tool(draft, case.call.action, case.request.task or case.request.subject)


def _ask(
    engine: Engine, draft: Draft, decision_id: str, answer: Answer, case: Case, needed: NeededApproval
) -> None:
    record = dict(answer.record)
    edge = approvals.open_approval(draft, answer.record["approval_id"], needed, case, answer.path)
    # Redacted but never digested: a reviewer must be able to read what they approve.
    patterns = redacted_now(draft.graph)
    args = redact(case.call.args, patterns, {})
    facts = with_keyed_refs(redact(case.call.facts, patterns, {}), draft.graph)
    fields = approvals.request_fields(needed.terms["request_fields"], record, decision_id, args, facts)
    for finding in asking(case):
        fields |= redact(finding.details or {}, patterns, {})
    engine.approvals.put(
        {
            "id": record["approval_id"],
            "fingerprint": needed.fingerprint,
            "decision_id": decision_id,
            **{key: record[key] for key in ("message", "subject", "principal", "task", "resources")},
            "policy": record.get("policy", []),
            "action": record["action"] or f"checkpoint {case.checkpoint}",
            "chain": chain_for_reviewers(case.task, patterns),
            "args": args,
            # At a checkpoint, the facts are part of what is approved.
            "request_fields": facts | fields if case.checkpoint else fields,
            "reviewers": needed.terms["reviewers"],
            "answers": [],
            "requested_at": times.to_text(draft.now),
            "flow": (flow := case.flow and shown_flow(case, case.flow, patterns, is_logged=False)),
            "why": why_flow_asks(flow),
        }
    )
    engine.events.of_approval(
        draft, OPENED, answer.record["approval_id"], expires_at=times.to_text(edge.expires_at or 0)
    )


def resolve(
    engine: Engine,
    approval_id: str,
    by: str,
    decision: str,
    remember: bool = False,
    comment: str | None = None,
) -> Approval:
    comment = comment and scrub(comment)
    with engine.connection.lock:
        with engine.writing("resolve") as draft:
            approval = find_approval(engine, approval_id)
            edges = [
                e
                for e in draft.graph.named("awaits", approval.fingerprint)
                if e.carried()["id"] == approval_id
            ]
            if approval.state != "pending" or not edges:
                raise Refused(
                    "not_pending", f"{approval_id} is {approval.state}, and can no longer be answered"
                )
            task = engine.find_task(approval.task)
            if remember:
                vouching.check_remembering(edges[0], decision)
            extra: Json = {"comment": comment} if comment else {}
            if approvals.resolve(draft, edges[0], by, decision, comment) and remember and task:
                vouching.remember(engine, draft, edges[0], task, by)
                extra["remember"] = True
            answer = extra | {"by": by, "decision": decision, "at": times.to_text(draft.now)}
            answer["record"] = engine.log.next_id(draft.now)
            engine.approvals.put(approval.to_dict() | {"answers": [*approval.answers, answer]})
            record = extra | {
                "approval_id": approval_id,
                "answer": decision,
                "by": by,
                "decision": approval.decision_id,
            }
            record |= {key: getattr(approval, key) for key in ("task", "principal", "action", "fingerprint")}
            engine.log.append("approval", draft.now, task.edge.id if task else 0, record)
            engine.approvals.follow(draft)  # so that the event has the new state
            engine.events.of_approval(draft, ANSWERED, approval_id, by=by, answer=decision, comment=comment)
        return find_approval(engine, approval_id)


def find_approval(engine: Engine, approval_id: str) -> Approval:
    approval = engine.approvals.get(approval_id)
    if approval is None:
        horizon = engine.history.horizon()
        perhaps = f"; {horizon.whereabouts()}" if horizon.segment else ""
        raise InvalidInput(f"{engine.graph.node} has no approval {quoted(approval_id)}{perhaps}")
    return approval


def pending_ids(engine: Engine, unless_at: int | None) -> tuple[int, set[str] | None]:
    """The revision and, unless it is still `unless_at`, the approvals that wait for an answer."""
    with engine.reading():
        graph = engine.graph
        if graph.revision == unless_at:
            return graph.revision, None
        carried = (edge.carried() for edge in graph.waits.approvals.values())
        return graph.revision, {data["id"] for data in carried if data["state"] == "pending"}
