"""For an agent that asks its person by itself, and then runs the tool without coming back to the gate."""

from narrowgate.graph.base.request import Request
from narrowgate.graph.core.decide import AUTHORIZE, AUTHORIZING, decide
from narrowgate.graph.core.walk import GRANTED
from narrowgate.graph.engine.answers import answer_to
from narrowgate.graph.engine.approvals import find_approval, resolve
from narrowgate.graph.engine.authorizing import spend
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.rules.reviewers import REQUESTER, unanswerable


def missing_right(engine: Engine, request: Request) -> str | None:
    """Why the walk would deny it. This picks the tool to ask about: it allows nothing, and is not logged."""
    with engine.reading() as now:
        task = None if request.problem else engine.find_task(request.task)
        verdict, _ = decide(engine.graph, request, task, now, (), engine.ledger.read, AUTHORIZING)
        return None if verdict.reason == GRANTED else verdict.reason


def spend_on_asking(engine: Engine, request: Request, decision_id: str, approval_id: str) -> bool:
    """Label and charge a call that waits, as if it went ahead. False unless its requester can answer."""
    with engine.writing(AUTHORIZE) as draft:
        task = engine.find_task(request.task)
        answer = answer_to(engine.graph, request, task, draft.now, engine.ledger.read, AUTHORIZING)
        case = answer.case
        if not (case and case.approval and case.outcome == "approval_required"):
            return False
        terms = case.approval.terms
        is_theirs = list(terms["reviewers"]) == [REQUESTER] and "approved" in terms["allowed_decisions"]
        if answer.record.get("approval_id") != approval_id or not is_theirs:
            return False
        if unanswerable(engine.graph, draft.now, [REQUESTER], None, case.call.principal):
            return False
        case.approval = case.approval._replace(edge=None)  # it stays open for the answer
        spend(engine, draft, decision_id, case, answer.restrictions)
        return True


def end_question(engine: Engine, approval_id: str, *, has_run: bool) -> None:
    """That the tool ran is the person's yes. No agent reports a no, so what was spent stays spent."""
    with engine.writing("resolve") as draft:
        approval = find_approval(engine, approval_id)
        if has_run and approval.state == "pending":
            resolve(engine, approval_id, approval.principal, "approved")
        elif not has_run and approval.state != "pending":
            return
        edges = draft.graph.named("awaits", approval.fingerprint)
        draft.end([e for e in edges if e.carried()["id"] == approval_id], "used" if has_run else "cancelled")
