"""What waits for a person: approvals list, approve, reject and wait; and reconcile."""

import json
from typing import Annotated, Literal

import typer

from narrowgate.api.cli.common import Reply, command, group
from narrowgate.api.cli.log import note_archived
from narrowgate.api.cli.output import printable
from narrowgate.api.gate import Gate
from narrowgate.api.gate.policy import approvals_after
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.values import Json

approval_commands = group("approvals", "List and answer the calls that wait for a person.")

ApprovalId = Annotated[str, typer.Argument(help="As `approvals list` shows it.")]
Reviewer = Annotated[
    str | None, typer.Option(metavar="PERSON", help="Who answers; else the requester, if it is up to them.")
]
Comment = Annotated[
    str | None, typer.Option(help="Why. It is logged, and that of a rejection is told to the agent.")
]


@command("list", approval_commands, model=False)
def list_approvals(
    gate: Gate,
    state: Annotated[
        str, typer.Option(help="pending, approved, rejected, expired, cancelled, used or all.")
    ] = "pending",
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="At most so many.")] = None,
    after: Annotated[str | None, typer.Option(metavar="ID", help="Go on after this approval.")] = None,
) -> Reply:
    """List approvals, oldest first, with all that a reviewer needs to answer."""
    place = None if after is None else gate.approval(after).decision_id
    page = approvals_after(gate, place, limit, None if state == "all" else state)
    if state not in ("pending", "approved"):
        note_archived(gate._engine.history, None)
    approvals = [approval.to_dict() for approval in page]
    none = "no approvals" if state == "all" else f"no {state} approvals"
    return Reply(approvals, "\n\n".join(map(_told, approvals)) or none)


@command("approve", approval_commands, model=False)
def approve(
    gate: Gate,
    approval_id: ApprovalId,
    by: Reviewer = None,
    remember: Annotated[
        bool, typer.Option("--remember", help="Vouch for what nobody named, for this tool and this run.")
    ] = False,
    comment: Comment = None,
) -> Reply:
    """Approve a call. Once all its reviewers have, it goes through once."""
    return _resolve(gate, approval_id, by, "approved", comment, remember)


@command("reject", approval_commands, model=False)
def reject(gate: Gate, approval_id: ApprovalId, by: Reviewer = None, comment: Comment = None) -> Reply:
    """Reject a call."""
    return _resolve(gate, approval_id, by, "rejected", comment)


@command("wait", approval_commands, model=False)
def wait(
    gate: Gate,
    approval_id: ApprovalId,
    timeout: Annotated[float | None, typer.Option(help="Give up after this long.", metavar="SECONDS")] = None,
) -> Reply:
    """Wait until an approval is no longer pending. Exits with 1 unless it was approved."""
    approval = gate.wait(approval_id, timeout=timeout).to_dict()
    return Reply(approval, _told(approval), int(approval["state"] not in ("approved", "used")))


def _resolve(
    gate: Gate, approval_id: str, by: str | None, decision: str, comment: str | None, remember: bool = False
) -> Reply:
    if by is None:
        asked = gate.approval(approval_id)
        if list(asked.reviewers) != ["requester"]:
            raise InvalidInput(f"it needs {' and '.join(asked.reviewers)}; say who answers with --by")
        by = asked.principal
    approval = gate.resolve(
        approval_id, by=by, decision=decision, remember=remember, comment=comment
    ).to_dict()
    return Reply(approval, _told(approval))


def _told(approval: Json) -> str:
    chain = [approval["principal"], *(f"{hop['agent']} ({hop['task']})" for hop in approval["chain"])]
    lines = [
        f"{approval['id']} ({approval['state']})",
        f"  {approval['subject']} asks for {approval['action']} on {', '.join(approval['resources'])}",
        f"  with {json.dumps(approval['args'], ensure_ascii=False)}",
        *(f"  {name}: {json.dumps(v, ensure_ascii=False)}" for name, v in approval["request_fields"].items()),
        *(f"  {line}" for line in approval["why"]),
        f"  chain: {' > '.join(chain)}",
        f"  needs {' and '.join(approval['reviewers'])}, until {approval['expires_at']}",
        *(
            f"  {answer['decision']}{' for the rest of the run' * ('remember' in answer)} "
            f"by {answer['by']} at {answer['at']}" + (f": {answer['comment']}" if "comment" in answer else "")
            for answer in approval["answers"]
        ),
        f"  fingerprint {approval['fingerprint']}",
    ]
    return "\n".join(map(printable, lines))


@command("reconcile", model=False)
def reconcile(
    gate: Gate,
    decision_id: Annotated[str, typer.Argument(help="As a side_effect_unknown denial names it.")],
    status: Annotated[Literal["succeeded", "failed"], typer.Argument(help="Whether it had its effect.")],
) -> Reply:
    """Say what came of a call whose outcome is unknown."""
    gate.reconcile(decision_id, status)
    return Reply({"decision": decision_id, "status": status}, f"the call of decision {decision_id} {status}")
