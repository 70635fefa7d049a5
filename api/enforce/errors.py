"""What a guarded call raises in place of running. Each reads as one line that a model can act on."""

from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import NarrowgateError, Unavailable
from narrowgate.graph.base.terms import Objection


class Denied(NarrowgateError):
    """`reason` is the decision's, or the enforcer's own. `ran` is true if only the result was withheld."""

    def __init__(
        self, decision: Decision, reason: str | None = None, message: str | None = None, ran: bool = False
    ) -> None:
        super().__init__(decision, reason, message, ran)
        self.decision, self.ran = decision, ran
        self.reason, self.message = reason or decision.reason, message or decision.message

    @classmethod
    def of(cls, decision: Decision, objection: Objection | None, *, ran: bool = False) -> "Denied":
        return (
            cls(decision, objection.reason, objection.message, ran) if objection else cls(decision, ran=ran)
        )

    def __str__(self) -> str:
        what = "The call ran, but its result is withheld" if self.ran else "Denied"
        return f"{what} ({self.reason}): {self.message}"


class ApprovalRequired(NarrowgateError):
    """The same call goes through, once, after `approval_id` is approved."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision, self.approval_id = decision, decision.approval_id

    def __str__(self) -> str:
        return (
            f"Approval required ({self.approval_id}): {self.decision.message}. "
            "Repeat the same call once it is approved."
        )


class Unrecorded(Unavailable):
    """The gate was lost, or took no report, after the tool had started. A retry could repeat its effect."""
