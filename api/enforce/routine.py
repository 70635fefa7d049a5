"""The one enforcement routine. Guards, adapters, plans and the gateway all run their tools through it."""

import json
import traceback
from collections.abc import Awaitable, Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeVar

from pydantic_core import to_json

from narrowgate.api.enforce import conditions
from narrowgate.api.enforce.calls import Permit, Resolver, ToolCall
from narrowgate.api.enforce.conditions import MAX_OUTPUT, TIMEOUT, Objection
from narrowgate.api.enforce.errors import ApprovalRequired, Denied
from narrowgate.api.enforce.waiting import AWAITING, BLOCKING, Blocking, finish
from narrowgate.graph.credentials import CredentialBinding
from narrowgate.graph.decision import Decision
from narrowgate.graph.errors import InvalidInput, NarrowgateError
from narrowgate.graph.policy.ruling import MUST_AUTHORIZE
from narrowgate.graph.terms import Terms
from narrowgate.graph.values import Json, parse_object

T = TypeVar("T")


def enforce(gate: Any, call: ToolCall, tool: Callable[[Permit], T]) -> T:
    """Run `tool` if the call is authorized, and record what came of it. Else Denied or ApprovalRequired."""
    result: T = finish(Enforcement(gate, call, BLOCKING).run(tool))
    return result


async def aenforce(gate: Any, call: ToolCall, tool: Callable[[Permit], Awaitable[T]]) -> T:
    """Like `enforce`. A sync gate is called in a thread, and never on the event loop."""
    result: T = await Enforcement(gate, call, AWAITING).run(tool)
    return result


class Enforcement:
    """One attempt at one call."""

    terms: Terms
    decision: Decision

    def __init__(self, gate: Any, call: ToolCall, wait: Blocking) -> None:
        try:
            parse_object(call.args, "args")
        except InvalidInput:
            self.is_malformed = True  # the gate will say why
        else:
            self.is_malformed, call = False, replace(call, args=deepcopy(dict(call.args or {})))
        self.gate, self.call, self.wait = gate, call, wait
        self.evidence: Callable[[], Json] = dict  # what to log with a success
        self.status: str | None = None  # what was recorded, once the call was authorized

    async def preview(self, objection: Objection | None = None) -> Decision:
        """Check the call, spending nothing. Raises Denied unless it would run, or wait for approval."""
        objection = await self._read_terms() or objection
        return await self._ask(objection, spends=False)

    async def authorize(self) -> Decision:
        objection = await self._read_terms()
        # A call that will be refused anyway must not use up an approval, or open one.
        decision = await self._ask(objection, spends=objection is None)
        if decision.outcome == "approval_required":
            raise ApprovalRequired(decision)
        return decision

    async def run(self, tool: Callable[[Permit], Any]) -> Any:
        decision = await self.authorize()
        capability = decision.capability or {}
        seconds = conditions.tightest(TIMEOUT, decision.constraints, capability.get(TIMEOUT))
        permit = Permit(decision, deepcopy(dict(self.call.args)), seconds, sent=False)
        is_write, result = capability.get("mode") != "read", None
        try:
            objection = await self._last_look(permit)
            if objection is None:
                permit.sent = True
                result = await self.wait.run(tool, permit, seconds)
        except BaseException as error:
            why = error.reason if isinstance(error, Denied) else type(error).__name__
            await self.complete("unknown" if is_write and permit.sent else "failed", error=why)
            if not (
                isinstance(error, Exception) and _shows(permit, "".join(traceback.format_exception(error)))
            ):
                raise
            failure = f"{decision.action} raised {type(error).__name__}, whose text would show its credential"
        else:
            if objection:
                await self.complete("failed", **objection._asdict())
                raise Denied(decision, *objection)
            if permit.is_error:
                await self.complete("unknown" if is_write and permit.sent else "failed", error="error result")
            else:
                await self.complete("succeeded")
            return await self._release(result, permit, is_write)
        raise NarrowgateError(failure)  # outside the handler, so that it has no context to print

    async def complete(self, status: str, **evidence: Any) -> None:
        self.status = status
        evidence = self.evidence() if status == "succeeded" else evidence
        await self.wait.record(self.gate.complete, self.decision.id, status, evidence=evidence)

    async def _read_terms(self) -> Objection | None:
        call = self.call
        server = (call.facts or {}).get("mcp_server")
        self.terms = await self.wait.call(
            self.gate.terms, call.subject, call.action, call.task, server=server
        )
        return None if self.is_malformed else conditions.objection_to(call, self.terms)

    async def _ask(self, objection: Objection | None, *, spends: bool) -> Decision:
        ask = self.gate.authorize if spends else self.gate.check
        call, facts = self.call, conditions.facts_for(self.call, self.terms)
        decision: Decision = await self.wait.call(
            ask, call.subject, call.action, None, call.task, call.args, facts=facts, trace_id=call.trace_id
        )
        self.decision = decision
        if decision.outcome == "deny":
            raise Denied(decision)
        constraints = [c for c in decision.constraints if c["name"] != MUST_AUTHORIZE]
        if objection := objection or conditions.unappliable(constraints, call):
            if not spends or decision.outcome == "approval_required":
                await self._report(objection)
            else:
                await self.complete("failed", **objection._asdict())
            raise Denied(decision, *objection)
        return decision

    async def _last_look(self, permit: Permit) -> Objection | None:
        """Makes sure that the terms are those of the decision, and only then fetches the secret."""
        before = self.terms
        if before.revision != permit.decision.revision:
            await self._read_terms()
        same = (before.policy_version, before.binding) == (self.terms.policy_version, self.terms.binding)
        if not same or before.capability != permit.decision.capability:
            return Objection("terms_changed", "the task, the policy or the credential has just changed")
        if before.binding is None or self.call.credentials is None:
            return None
        permit.credential, scopes = await resolve(self.call.credentials, before.binding, self.wait)
        if permit.credential is None:
            return Objection(
                "credential_unavailable", f"{before.binding.connection_ref} has no usable credential"
            )
        required = (before.capability or {}).get("required_scopes", ())
        if scopes is not None and (missing := conditions.missing_scopes(required, scopes)):
            return Objection("insufficient_granted_scope", f"the fresh token lacks {', '.join(missing)}")
        return None

    async def _release(self, result: Any, permit: Permit, is_write: bool) -> Any:
        """The output checkpoint, and the constraints of both decisions."""
        call, constraints = self.call, permit.decision.constraints
        result = self._applied(result, constraints)
        text = _text(result) if permit.credential or self.terms.reads_output else ""
        if _shows(permit, text):
            raise await self._withheld(Objection("secret_in_output", "it holds the call's credential"))
        # A result is the user's data: it goes to the gate, and so to the log, only where a rule reads it.
        facts = {**(call.facts or {}), "output": text} if self.terms.reads_output else dict(call.facts or {})
        facts.pop("catalog_cache_evidence", None)  # it differs each time, and would void an approval
        facts |= call.output_facts(result) if call.output_facts else {}
        about = {"action": call.action, "args": call.args, "trace_id": call.trace_id}
        verdict = await self.wait.call(
            self.gate.checkpoint, "output", call.subject, call.task, facts, **about
        )
        if verdict.outcome == "approval_required" and not is_write:
            raise ApprovalRequired(verdict)
        if verdict.outcome in ("deny", "approval_required"):  # to repeat a write is no way to see its result
            raise Denied(verdict, ran=True)
        if objection := conditions.unappliable(verdict.constraints, call, after_run=True):
            raise await self._withheld(objection)
        result = self._applied(result, verdict.constraints)
        most = conditions.tightest(MAX_OUTPUT, [*constraints, *verdict.constraints])
        if most is not None and len(_text(result).encode(errors="replace")) > most:
            raise await self._withheld(
                Objection("output_too_large", f"it is over {most} bytes; ask for less")
            )
        return result

    def _applied(self, result: Any, constraints: list[Json]) -> Any:
        for constraint in constraints:
            if apply := (self.call.constraints or {}).get(constraint["name"]):
                result = apply(result, constraint["value"])
        return result

    async def _withheld(self, objection: Objection) -> Denied:
        await self._report(objection)
        return Denied(self.decision, *objection, ran=True)

    async def _report(self, objection: Objection) -> None:
        await self.wait.record(self.gate.report, self.decision.id, "refused", evidence=objection._asdict())


async def resolve(
    resolver: Resolver, binding: CredentialBinding, wait: Blocking
) -> tuple[str | None, list[str] | None]:
    """The secret, and its scopes if a token response states them. A resolver's error may quote a secret."""
    try:
        answer = await wait.call(resolver, binding)
        token = answer if isinstance(answer, Mapping) else {"access_token": answer}
        secret, scopes = token["access_token"], token["scope"].split() if "scope" in token else None
    except Exception:
        return None, None
    return (secret, scopes) if isinstance(secret, str) and secret else (None, None)


def _text(result: Any) -> str:
    if isinstance(result, str):
        return result
    try:
        # Not pydantic's own reading of unknown types, which would use up an iterator.
        return json.dumps(result, ensure_ascii=False, default=_plain)
    except (TypeError, ValueError):
        return repr(result)


def _plain(value: Any) -> Any:
    is_model = hasattr(value, "__pydantic_serializer__") or hasattr(value, "__dataclass_fields__")
    return json.loads(to_json(value, fallback=repr)) if is_model else repr(value)


def _shows(permit: Permit, text: str) -> bool:
    secret = permit.credential
    return bool(secret) and any(form in text for form in (secret, json.dumps(secret)[1:-1]) if form)
