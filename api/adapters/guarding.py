"""What every adapter's Guard does with a tool call."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any, ClassVar

from narrowgate.api.adapters.arguments import Arguments, HeldArguments
from narrowgate.api.adapters.conversation import Conversations
from narrowgate.api.adapters.libraries import require_hooks
from narrowgate.api.enforce import ApprovalRequired, Permit, ToolCall
from narrowgate.api.enforce.calls import AnyGate, Appliers, OutputFacts, Resolver, ToolOptions
from narrowgate.api.enforce.guard import Acting, acting_on
from narrowgate.api.enforce.routine import Enforcement
from narrowgate.api.enforce.waiting import AWAITING, Blocking, run_now
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.names import parse_name
from narrowgate.graph.base.values import Json

PERMIT: ContextVar[Permit] = ContextVar("narrowgate_permit")


class BaseGuard:
    _hooks: ClassVar[Mapping[type, tuple[str, ...]]]  # what it needs of its library's classes

    def __init__(
        self,
        gate: AnyGate,
        subject: str,
        *,
        constraints: Appliers | None = None,
        credentials: Resolver | None = None,
        output_facts: OutputFacts | None = None,
    ) -> None:
        """Guard the agent `subject`, which then runs only inside `with gate.acting(subject, task)`."""
        for base, hooks in self._hooks.items():
            require_hooks(base, *hooks)
        self.gate, self.subject = gate, parse_name(subject)
        self._waiting, self._conversations = HeldArguments(), Conversations(gate)
        self._options = ToolOptions(
            constraints=constraints, credentials=credentials, output_facts=output_facts
        )

    @property
    def permit(self) -> Permit:
        """Inside a tool, the Permit of its call, with the credential and the constraints."""
        if permit := PERMIT.get(None):
            return permit
        raise InvalidInput("there is a permit only while a guarded tool runs")

    def _acting(self) -> Acting:
        # The subject is always this guard's, so an agent that is run in another's task can do nothing.
        return acting_on(self.gate)._replace(subject=self.subject)

    async def _usable(self, wait: Blocking, acting: Acting) -> set[str]:
        return set(await wait.call(self.gate.tools, self.subject, acting.task))

    def _enforcement(self, wait: Blocking, acting: Acting, name: str, args: Arguments) -> Enforcement:
        who = (self.subject, name, acting.task)
        call = ToolCall(*who, args.json, acting.facts, acting.trace_id, **self._options)
        return Enforcement(acting.decider, call, wait, args.objection)

    async def _enforce(
        self,
        wait: Blocking,
        acting: Acting,
        name: str,
        args: Arguments,
        tool: Callable[[Permit], Awaitable[Any]],
    ) -> Any:
        """Runs the tool, if it may run, with its permit and its task at hand."""

        async def run(permit: Permit) -> Any:
            token = PERMIT.set(permit)
            try:
                with self.gate.acting(
                    self.subject,
                    acting.task,
                    facts=acting.facts,
                    trace_id=acting.trace_id,
                    tenant=acting.tenant,
                ):
                    return await tool(permit)
            finally:
                PERMIT.reset(token)

        enforcement = self._enforcement(wait, acting, name, args)
        return await enforcement.run(run if wait is AWAITING else lambda permit: run_now(run(permit)))


def pause_details(waiting: ApprovalRequired) -> Json:
    """What a paused run shows its caller. The arguments stay in the approval, where they are redacted."""
    decision = waiting.decision
    return {"approval_id": waiting.approval_id, "action": decision.action, "message": decision.message}


def is_answer(error: Exception) -> bool:
    """Whether an error that is meant for the model is the tool's answer, and stands for no other error."""
    return error.__cause__ is None and error.__context__ is None
