"""Several guarded calls that stand together, and several to choose from."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import iscoroutinefunction, ismethod
from typing import Any

from narrowgate.api.enforce.errors import ApprovalRequired, Denied
from narrowgate.api.enforce.guard import Guarded
from narrowgate.api.enforce.routine import Enforcement
from narrowgate.api.enforce.unawaited import must_be_awaited
from narrowgate.api.enforce.waiting import AWAITING, BLOCKING, Blocking, run_now
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.digests import one_spelling
from narrowgate.graph.base.errors import InvalidInput, NarrowgateError
from narrowgate.graph.base.limits import PLAN_STEPS
from narrowgate.graph.base.values import Json, digest, parse_object
from narrowgate.graph.rights.redaction import REDACTED


class Step:
    """A call of a guarded function, not yet made. It keeps the tenant, subject and task acting now."""

    def __init__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        guarded = getattr(function, "guarded", None)
        if not isinstance(guarded, Guarded):
            raise InvalidInput("a step takes a function that `@gate.guard` made, and then its arguments")
        owner = [function.__self__] if ismethod(function) else []
        self._is_async = iscoroutinefunction(guarded.function)
        self._gate, self.call, self._tool = guarded.prepare(*owner, *args, **kwargs)

    def __repr__(self) -> str:
        return f"<Step {self.call.action} by {self.call.subject}>"


@dataclass(frozen=True)
class PlanResult:
    status: str
    """`complete`, or `partial` if an optional step was left out."""
    results: list[Any]
    """One for each step; None for a step that was left out."""
    skipped: list[Denied]


class PlanStopped(NarrowgateError):
    """A plan ended part of the way, and nothing was undone. `__cause__` says why."""

    def __init__(self, results: list[Any], step: int) -> None:
        super().__init__(results, step)
        self.results, self.step = results, step

    def __str__(self) -> str:
        return f"The plan stopped at step {self.step}, and is partly done: {self.__cause__}"


def run_plan(steps: Iterable[Step], *, optional: Collection[Step] = ()) -> PlanResult:
    """Check every step before the first runs, and each again as it runs."""
    return run_now(_PlanRun(list(steps), optional, BLOCKING).run())


@must_be_awaited
async def arun_plan(steps: Iterable[Step], *, optional: Collection[Step] = ()) -> PlanResult:
    return await _PlanRun(list(steps), optional, AWAITING).run()


def survivors(steps: Iterable[Step]) -> list[Step]:
    """Those that could run now, in their order. Nothing is spent, and each check is logged."""
    return run_now(_survivors(steps, BLOCKING))


@must_be_awaited
async def asurvivors(steps: Iterable[Step]) -> list[Step]:
    return await _survivors(steps, AWAITING)


async def _survivors(steps: Iterable[Step], wait: Blocking) -> list[Step]:
    kept = []
    for step in steps:
        attempt = Enforcement(step._gate, step.call, wait)
        if await _denial(attempt) is None and attempt.decision.outcome != "approval_required":
            kept.append(step)
    return kept


async def _denial(attempt: Enforcement) -> Denied | None:
    try:
        await attempt.preview()
    except Denied as denial:
        return denial
    return None


class _PlanRun:
    def __init__(self, steps: Sequence[Step], optional: Collection[Step], wait: Blocking) -> None:
        if not 0 < len(steps) <= PLAN_STEPS or not all(isinstance(step, Step) for step in steps):
            raise InvalidInput(f"a plan is a list of 1 to {PLAN_STEPS} Step objects")
        if any(step not in steps for step in optional):
            raise InvalidInput("an optional step must be one of the plan's steps")
        actors = {(id(step._gate), step.call.subject, str(step.call.task)) for step in steps}
        if len(actors) > 1:
            raise InvalidInput("the steps of a plan have one gate, one subject and one task")
        if any(step._is_async != (wait is AWAITING) for step in steps):
            raise InvalidInput("run_plan takes sync functions, and arun_plan async ones")
        self.steps, self.optional, self.wait, self.gate = steps, optional, wait, steps[0]._gate
        self.attempts = [Enforcement(self.gate, step.call, wait) for step in steps]
        self.denials: list[Denied | None] = []
        calls = [
            [a.call.action, None if a.is_malformed else parse_object(a.call.args, "args")]
            for a in self.attempts
        ]
        self.ref = digest([one_spelling(calls, keep_nulls=True), [step in optional for step in steps]])
        for number, attempt in enumerate(self.attempts, 1):
            # An approval is for this step of this plan: a change to any step voids them all.
            place, facts = (
                {"plan_ref": self.ref, "step": number, "steps": len(steps)},
                attempt.call.facts or {},
            )
            bound = {"plan": place, "approval_binding": [facts.get("approval_binding"), place]}
            attempt.call = replace(attempt.call, facts={**facts, **bound})

    async def run(self) -> PlanResult:
        await self._check_all()
        skipped = [denial for denial in self.denials if denial]
        last = max(index for index, denial in enumerate(self.denials) if denial is None)
        results: list[Any] = []
        for index, (step, attempt) in enumerate(zip(self.steps, self.attempts, strict=True)):
            if self.denials[index]:
                results.append(None)
                continue
            # Each step's record says `partial` until the last, so a crash cannot leave a plan looking whole.
            status = "complete" if index == last and not skipped else "partial"
            attempt.evidence = partial(self._evidence, "allow", None, status, whole=index == last)
            try:
                results.append(await attempt.run(step._tool))
            except BaseException as error:
                if all(each.status in (None, "failed") for each in self.attempts):
                    raise
                self.denials[index] = error if isinstance(error, Denied) else None
                await self._report(attempt, "partial", getattr(error, "reason", type(error).__name__))
                if isinstance(error, Exception):
                    raise PlanStopped(results, index + 1) from error
                raise
        if skipped:
            await self._report(self.attempts[self.denials.index(skipped[0])], "partial", skipped[0].reason)
        return PlanResult("partial" if skipped else "complete", results, skipped)

    async def _check_all(self) -> None:
        self.denials = [await _denial(attempt) for attempt in self.attempts]
        for step, attempt, denial in zip(self.steps, self.attempts, self.denials, strict=True):
            if denial and (step not in self.optional or all(self.denials)):
                await self._report(attempt, "refused", denial.reason)
                raise denial
        waits = []
        for attempt, denial in zip(self.attempts, self.denials, strict=True):
            if denial is None and attempt.decision.outcome == "approval_required":
                try:
                    await attempt.ask_for_approval()
                except ApprovalRequired as pause:
                    waits.append(pause)
                else:  # approved a moment ago, and now used up: nothing may run before all have passed
                    return await self._check_all()
        if waits:
            raise waits[0]
        return None

    async def _report(self, attempt: Enforcement, status: str, reason: object) -> None:
        evidence = self._evidence("deny" if any(self.denials) else "allow", str(reason), status, whole=True)
        await self.wait.record(self.gate.report, attempt.decision.id, status, evidence=evidence)

    def _evidence(self, decision: str, reason: str | None, status: str, *, whole: bool) -> Json:
        first = self.attempts[0]
        evidence = {
            "principal_ref": first.decision.principal,
            "task_ref": first.decision.task,
            "plan_ref": self.ref,
            "policy_version": first.terms.policy_version,
            "decision": decision,
            "reason": reason,
            "status": status,
        }
        requirements = (
            {
                "action": attempt.call.action,
                "resource_ref": _loggable_resources(attempt.decision),
                "required_access": attempt.terms.required_scopes,
                "decision": "deny" if denial else str(attempt.decision.outcome),
                "reason": denial.reason if denial else attempt.decision.reason,
                "decision_ref": attempt.decision.id,
                "effect": attempt.status,
            }
            for attempt, denial in zip(self.attempts, self.denials, strict=True)
        )
        return {
            "compound_authorization_evidence": evidence
            | ({"requirements": list(requirements)} if whole else {})
        }


def _loggable_resources(decision: Decision) -> list[str]:
    """A resource made from a redacted argument would give it away."""
    return [REDACTED] if REDACTED in repr(decision.to_dict()["args"]) else decision.resources
