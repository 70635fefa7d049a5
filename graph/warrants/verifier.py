"""Deciding a call from a warrant and a proof, with no store and no network."""

import inspect
import secrets
import threading
from collections.abc import Callable, Mapping
from typing import Any, cast

from joserfc.jwk import OKPKey

from narrowgate.graph.base import limits, times
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import InvalidInput, Refused, quoted
from narrowgate.graph.base.names import parse_label, parse_tenant
from narrowgate.graph.base.request import Request, parse_request
from narrowgate.graph.base.secret_shapes import scrub
from narrowgate.graph.base.values import Json
from narrowgate.graph.core.decide import fault
from narrowgate.graph.engine.answers import answer_to
from narrowgate.graph.engine.clocks import reader_of
from narrowgate.graph.rules.offline import offline_restrictions, read_nothing
from narrowgate.graph.warrants.chains import Chain
from narrowgate.graph.warrants.format import INVALID_WARRANT, check_length
from narrowgate.graph.warrants.proofs import read_proof
from narrowgate.graph.warrants.replays import SeenProofs

_SKEW = limits.CLOCK_SKEW_SECONDS * times.SECOND


class _Chains:
    """Those that one key set has verified. Only what is signed is kept, and the oldest goes first."""

    def __init__(self, jwks: Mapping[str, Any]) -> None:
        try:
            self._keys = {jwk["kid"]: OKPKey.import_key(dict(jwk)) for jwk in jwks["keys"]}
        except Exception:  # joserfc raises many kinds of error over a made-up key
            raise InvalidInput("jwks is the tenant's key set, as `gate.jwks()` returns it") from None
        self._lock = threading.Lock()
        self._kept: dict[str, Chain] = {}
        self._length = 0

    def verified(self, warrant: object) -> Chain:
        if not isinstance(warrant, str):
            raise Refused(INVALID_WARRANT, f"a warrant is text, not {quoted(warrant)}")
        chain = self._kept.get(check_length(warrant))
        if chain is None:
            chain = Chain(warrant, self._keys)
            with self._lock:
                self._length += len(warrant) * (warrant not in self._kept)
                self._kept[warrant] = chain
                while self._length > limits.REMEMBERED_WARRANT_BYTES:
                    self._length -= len(oldest := next(iter(self._kept)))
                    del self._kept[oldest]
        return chain


class Verifier:
    """Decides the calls that reach one service. Safe to share between threads."""

    def __init__(
        self,
        jwks: Mapping[str, Any],
        *,
        audience: str,
        tenant: str | None = None,
        clock: times.Clock | None = None,
        first_use: Callable[[str, int], object] | None = None,
    ) -> None:
        """`jwks` is the tenant's key set. If it joins those of several, `tenant` can hold it to one.

        `first_use(name, seconds)` lets several workers share what they have seen: it must remember the
        name for that long, and return True only the first time, and else False or None.
        """
        if first_use is not None and (not callable(first_use) or inspect.iscoroutinefunction(first_use)):
            raise InvalidInput("first_use is a function of a name and a number of seconds, and is not async")
        self._audience = parse_label(audience)
        self._tenant = None if tenant is None else parse_tenant(tenant)
        self._now, self._seen, self._first_use = reader_of(clock), SeenProofs(), first_use
        self.trust(jwks)

    def trust(self, jwks: Mapping[str, Any]) -> None:
        """Take this key set in place of the last, as after a rotation. Used proofs stay used."""
        self._chains = _Chains(jwks)

    def check(
        self,
        warrant: str,
        action: str,
        args: Mapping[str, Any] | None = None,
        *,
        proof: str | None = None,
        resource: str | None = None,
        facts: Mapping[str, Any] | None = None,
    ) -> Decision:
        """Decide one call, and use its proof up. It never raises: whatever is wrong is a denial.

        `facts` are the service's own, and must not come from the caller.
        """
        chain, now = None, 0
        try:
            now = self._now()
            chain = self._meant_for_here(self._chains.verified(warrant), now)
            request = parse_request(chain.task.agent, action, resource, chain.task_id, args, facts)
            if request.problem is not None:
                raise Refused("invalid_request", request.problem)
            self._use_up(*read_proof(proof, chain, request, now), now)
            return _decide(chain, request, max(now, chain.issued_at))
        except Refused as refusal:
            reason, message = refusal.reason, refusal.message
        except Exception as error:
            reason, message, *_ = fault("internal_error", error)
        # It names nobody, since the caller has not shown who it is.
        record: Json = {"outcome": "deny", "reason": reason, "message": scrub(message), "subject": ""}
        record |= {"action": scrub(action[:200]) if type(action) is str and action.isprintable() else ""}
        return Decision(_new_id(), chain.graph.tenant if chain else "", now, record | {"revision": 0}, ())

    def _meant_for_here(self, chain: Chain, now: int) -> Chain:
        if self._tenant not in (None, chain.graph.tenant):
            raise Refused("wrong_tenant", f"the warrant is not of tenant:{self._tenant}")
        if chain.audience != self._audience:
            raise Refused("wrong_audience", f"the warrant is for {chain.audience}, not for {self._audience}")
        if now >= chain.expires_at:
            raise Refused("warrant_expired", f"the warrant ended at {times.to_text(chain.expires_at)}")
        if now < chain.issued_at - _SKEW:
            raise Refused(INVALID_WARRANT, "the warrant is from the future; compare the clocks")
        return chain

    def _use_up(self, name: str, end: int, now: int) -> None:
        seconds = (end + _SKEW - now) // times.SECOND + 1  # another worker's clock may be behind
        if not (self._seen.is_new(name, end, now) and self._is_new_elsewhere(name, seconds)):
            raise Refused("replayed_proof", "the proof has been used; make one for each call")

    def _is_new_elsewhere(self, name: str, seconds: int) -> bool:
        answer = self._first_use is None or self._first_use(name, seconds)
        if answer is None or isinstance(answer, int):
            return bool(answer)
        # A coroutine, a future or a pipeline is true, whatever it would have come to.
        if inspect.iscoroutine(answer):
            answer.close()
        message = f"first_use gave a {type(answer).__name__}, not true or false; it must not be async"
        raise Refused("internal_error", message)


def _decide(chain: Chain, request: Request, now: int) -> Decision:
    graph = chain.graph
    with chain.lock:
        answer = answer_to(graph, request, chain.task, now, read_nothing, restricted_by=offline_restrictions)
    record = cast("Json", answer.record) | (answer.unlogged or {})
    record.pop("flow", None)  # its labels were only supposed
    if record["reason"] == "unknown_tool":  # the warrant has only the task's tools
        record["reason"] = "outside_scope"
        record["message"] = scrub(f"the scope of {chain.task_id} leaves out {quoted(request.action)}")
    return Decision(_new_id(), graph.tenant, now, record, answer.path, request)


def _new_id() -> str:
    return f"offline-{secrets.token_hex(12)}"
