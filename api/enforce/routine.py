"""The one enforcement routine. Guards, adapters, plans and the gateway all run their tools through it.

It does only what the gate cannot: it looks at the disk, fetches the secret and runs the tool.
"""

import asyncio
import traceback
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from typing import Any, NoReturn, TypeVar

from narrowgate.api.enforce.calls import AnyGate, Permit, ToolCall
from narrowgate.api.enforce.disk import real_paths
from narrowgate.api.enforce.ending import Ending, tightest
from narrowgate.api.enforce.errors import ApprovalRequired, Denied, Unrecorded
from narrowgate.api.enforce.secrets import resolve, shows
from narrowgate.api.enforce.unawaited import must_be_awaited
from narrowgate.api.enforce.waiting import AWAITING, BLOCKING, Blocking, run_now
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import InvalidInput, NarrowgateError, Refused, Unavailable
from narrowgate.graph.base.terms import TIMEOUT, Begun, Objection, PathTerms, Terms
from narrowgate.graph.base.values import Json, parse_object
from narrowgate.graph.rights.real_paths import CWD, REAL_PATHS

T = TypeVar("T")
# Any other exception may stand for a request that was sent and never answered.
_DISK_REFUSALS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)
_MALFORMED = Objection("invalid_request", "the arguments are not JSON within the limits")
_MOST_ASKINGS = 3
INSIDE_TOOL = ContextVar("narrowgate_inside_tool", default=False)  # there, any text may be a model's


def enforce(gate: AnyGate, call: ToolCall, tool: Callable[[Permit], T]) -> T:
    """Run `tool` if the call is authorized, and record what came of it. Else Denied or ApprovalRequired."""
    result: T = run_now(Enforcement(gate, call, BLOCKING).run(tool))
    return result


@must_be_awaited
async def aenforce(gate: AnyGate, call: ToolCall, tool: Callable[[Permit], Awaitable[T]]) -> T:
    """Like `enforce`. A sync gate is called in a thread, and never on the event loop."""
    result: T = await Enforcement(gate, call, AWAITING).run(tool)
    return result


def begin(gate: AnyGate, call: ToolCall) -> Permit:
    """The first half of `enforce`, for a tool that something else runs. Keep `permit.decision.id`."""
    return run_now(Enforcement(gate, call, BLOCKING).begin())


def finish(gate: AnyGate, call: ToolCall, decision_id: str, result: T, *, is_error: bool = False) -> T:
    """The second half, in any process. Returns what may be shown of the tool's answer, or raises Denied."""
    ending = Ending(gate, call, BLOCKING, decision_id)
    if is_error:
        ending.status, ending.answered, ending.evidence = "unknown", True, {"error": _cause(None)}
    shown: T = run_now(ending.release(result))
    return shown


class Enforcement:
    """One attempt at one call. With an `objection` it is refused, but the gate is asked, and logs it."""

    terms: Terms
    decision: Decision

    def __init__(
        self, gate: AnyGate, call: ToolCall, wait: Blocking, objection: Objection | None = None
    ) -> None:
        try:
            parse_object(call.args, "args")
        except InvalidInput:
            self.is_malformed, objection = True, _MALFORMED  # the gate will say why
        else:
            self.is_malformed, call = False, replace(call, args=deepcopy(dict(call.args or {})))
        self.gate, self.call, self.wait, self.objection = gate, call, wait, objection
        self.evidence: Callable[[], Json] = dict  # what to log with a success
        self.status: str | None = None  # what was recorded, once the call was authorized
        self._is_authorized = self._is_running = False

    async def preview(self) -> Decision:
        """Check the call, spending nothing. Raises Denied unless it would run, or wait for approval."""
        await self._ask(spends=False)
        return self.decision

    async def ask_for_approval(self) -> None:
        """Raises ApprovalRequired, with the approval open, or Denied. Even if allowed, nothing runs."""
        await self._authorize()
        await self._abandon(error="not run")

    async def begin(self) -> Permit:
        await self._authorize()
        decision, binding = self.decision, self.terms.binding
        seconds = tightest(TIMEOUT, decision.constraints, (decision.capability or {}).get(TIMEOUT))
        permit = Permit(decision, deepcopy(dict(self.call.args)), seconds)
        if binding is None or self.call.credentials is None:
            return permit
        try:
            permit.credential, scopes = await resolve(self.call.credentials, binding, self.wait)
        except BaseException as error:
            await self._abandon(error=_cause(error))
            raise
        if permit.credential is None:
            await self._refuse("credential_unavailable", f"{binding.connection_ref} has no usable credential")
        if scopes is not None and (missing := self.terms.missing_scopes(scopes)):
            await self._refuse("insufficient_granted_scope", f"the fresh token lacks {', '.join(missing)}")
        return permit

    async def run(self, tool: Callable[[Permit], Any]) -> Any:
        permit = await self.begin()
        try:
            return await self._run_permitted(tool, permit)
        except Exception as error:
            if not (
                permit.credential and shows("".join(traceback.format_exception(error)), permit.credential)
            ):
                raise
            failure = (
                f"{self.decision.action} raised {type(error).__name__}, whose text would show its credential"
            )
        raise NarrowgateError(failure)  # outside the handler, so that it has no context to print

    async def _run_permitted(self, tool: Callable[[Permit], Any], permit: Permit) -> Any:
        def watched(permit: Permit) -> Any:
            try:
                return tool(permit)
            finally:
                self._is_running = False

        result, error, self._is_running = None, None, True
        outside = INSIDE_TOOL.set(True)
        try:
            result = await self.wait.run(watched, permit, permit.timeout)
        except BaseException as raised:
            error = raised
        INSIDE_TOOL.reset(outside)
        # A thread that outlives its timeout may send yet, whatever its permit says now.
        is_in_doubt = self.terms.is_write and (self._is_running or permit.sent)
        ending = Ending(self.gate, self.call, self.wait, self.decision.id, permit, self.terms)
        if error is None and not (permit.is_error or permit.is_silent):
            self.status = "succeeded"
            ending.evidence = self.evidence()
        else:
            self.status = ending.status = "unknown" if is_in_doubt else "failed"
            ending.evidence = {"error": _cause(error)}
            has_replied = permit.is_error or isinstance(error, _DISK_REFUSALS)
            ending.answered = has_replied and not (permit.is_silent or self._is_running)
        try:
            if error is None:
                return await ending.release(result)
            await ending.record()
        except (Unavailable, Refused, InvalidInput) as lost:  # each would say that nothing has happened
            if not is_in_doubt:
                raise
            is_lost = isinstance(lost, Unavailable)
            cause = "the gate was lost meanwhile" if is_lost else f"its report was refused: {lost}"
            raise Unrecorded(f"{self.decision.action} may have had its effect, but {cause}") from lost
        raise error

    async def _authorize(self) -> None:
        try:
            await self.wait.see_through(self._ask(spends=True))
        except asyncio.CancelledError:
            if self._is_authorized:  # left open, it would hold its charges and its key for good
                await self._abandon(error="CancelledError")
            raise
        if not self._is_authorized:
            raise ApprovalRequired(self.decision)

    async def _ask(self, *, spends: bool) -> None:
        self._is_authorized, call = False, self.call
        known = _known_paths(id(self.gate), str(call.subject), str(call.action))
        for _ in range(_MOST_ASKINGS):
            begun = await self._begin_call(known, spends)
            if begun.decision is not None:
                break
            known.last = begun.paths_ref, begun.terms.paths
        else:
            raise Unavailable(f"the rules for the paths of {call.action} keep changing; try again")
        self.terms, self.decision = begun.terms, begun.decision
        if self.decision.outcome == "deny" or begun.objection:
            raise Denied.of(self.decision, begun.objection)
        self._is_authorized = spends and self.decision.outcome != "approval_required"

    async def _begin_call(self, known: "_KnownPaths", spends: bool) -> Begun:
        call, facts, objection = self.call, dict(self.call.facts or {}), self.objection
        paths_ref, paths = known.last
        if paths and call.address is None and not self.is_malformed:
            try:
                given = [facts[CWD]] if paths["commands"] and type(facts.get(CWD)) is str else []
                found = await self.wait.call(
                    real_paths, paths, dict(call.args), given or call.folders, call.skips
                )
                facts |= {REAL_PATHS: found} if found else {}
            except (InvalidInput, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                objection = objection or Objection(
                    "path_unresolved", f"its paths cannot be followed: {cause}"
                )
        begun: Begun = await self.wait.call(
            self.gate.begin_call,
            call.subject,
            call.action,
            call.task,
            call.args,
            facts=facts,
            trace_id=call.trace_id,
            address=call.address,
            paths_ref=paths_ref,
            applies=list(call.constraints or ()),
            has_resolver=call.credentials is not None,
            objection=objection and objection.to_dict(),
            preview=not spends,
        )
        return begun

    async def _refuse(self, reason: str, message: str) -> NoReturn:
        await self._abandon(reason=reason, message=message)
        raise Denied(self.decision, reason, message)

    async def _abandon(self, **evidence: str) -> None:
        self.status = "failed"
        await self.wait.record(self.gate.finish_call, self.decision.id, "failed", evidence=evidence)


class _KnownPaths:
    """What the gate last wanted looked up for a tool. If it is stale, the gate asks again."""

    last: tuple[str | None, PathTerms | None] = (None, None)


@lru_cache(maxsize=4096)
def _known_paths(gate: int, subject: str, action: str) -> _KnownPaths:
    return _KnownPaths()


def _cause(error: BaseException | None) -> str:
    """For the log, so never the error's own text."""
    if error is None:
        return "error result"
    return error.reason if isinstance(error, Denied) else type(error).__name__
