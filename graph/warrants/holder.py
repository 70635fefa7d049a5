"""The key that holds a warrant: it proves each call, and hands on."""

import secrets
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from joserfc.jwk import OKPKey

from narrowgate.graph.base import limits, times
from narrowgate.graph.base.errors import InvalidInput, Refused, quoted
from narrowgate.graph.base.request import parse_request
from narrowgate.graph.base.signatures import CURVE
from narrowgate.graph.base.task import Duration, Scope
from narrowgate.graph.base.values import Json
from narrowgate.graph.changes import handoffs
from narrowgate.graph.changes.fields import validate
from narrowgate.graph.changes.specs import TaskSpec
from narrowgate.graph.engine.clocks import reader_of
from narrowgate.graph.rights.placeholders import as_written
from narrowgate.graph.warrants import format
from narrowgate.graph.warrants.chains import Chain
from narrowgate.graph.warrants.proofs import sign_proof


class HolderKey:
    """An Ed25519 key. Whoever has it and a warrant for it can act, so it stays in its worker."""

    def __init__(self, private: Mapping[str, Any] | None = None, *, clock: times.Clock | None = None) -> None:
        """A new key, or the one in this private JWK."""
        try:
            self._key = OKPKey.generate_key(CURVE) if private is None else OKPKey.import_key(dict(private))
            if not self._key.is_private or self._key.curve_name != CURVE:
                raise ValueError
        except Exception:  # joserfc raises many kinds of error over a made-up key
            raise InvalidInput(f"a holder's key is a private {CURVE} key, as a JWK") from None
        self._now = reader_of(clock)

    @property
    def public(self) -> Json:
        """As a JWK, for whoever issues or hands on a warrant."""
        return format.public_part(self._key)

    @property
    def private(self) -> Json:
        """As a JWK, to keep across a restart."""
        return self._key.as_dict(private=True)

    def prove(
        self, warrant: str, action: str, args: Mapping[str, Any] | None = None, *, resource: str | None = None
    ) -> str:
        """Sign one call. The proof works once, within a minute."""
        chain = _own(warrant)
        request = parse_request(chain.task.agent, action, resource, chain.task_id, args)
        if request.problem is not None:
            raise InvalidInput(request.problem)
        return sign_proof(self._key, chain, request, self._now())

    def headers(self, warrant: str, action: str, args: Mapping[str, Any] | None = None) -> dict[str, str]:
        """The warrant and a new proof, for one HTTP request."""
        return {
            "Authorization": f"{format.SCHEME} {warrant}",
            format.PROOF_HEADER: self.prove(warrant, action, args),
        }

    def hand_on(
        self,
        warrant: str,
        *,
        to: str | Mapping[str, Any],
        scope: Scope,
        ttl: Duration | None = None,
        max_handoffs: int | None = None,
        clip: bool = False,
    ) -> str:
        """A narrower warrant for the public key `to`. Raises Refused where `Gate.delegate` would."""
        stated = {"scope": scope, "ttl": ttl, "max_handoffs": max_handoffs}
        spec = validate(TaskSpec, {name: value for name, value in stated.items() if value is not None})
        chain, receiver, now = _own(warrant), format.thumbprint_of(to), self._now()
        if chain.holder != self._key.thumbprint():
            raise Refused("wrong_holder", "the warrant is held by another key")
        if now >= chain.expires_at:
            raise Refused("warrant_expired", f"the warrant ended at {times.to_text(chain.expires_at)}")
        with chain.lock:
            chain.check_handoff(receiver)
            narrower = _narrower(chain, spec, clip)
        left = min(chain.task.max_handoffs - 1, limits.HANDOFFS if max_handoffs is None else max_handoffs)
        claims = {
            "jti": secrets.token_hex(12),
            "iat": format.to_seconds(now),
            "exp": format.to_seconds(min(spec.end(now) or times.NEVER, chain.expires_at)),
            "cnf": {"jkt": receiver},
            "par_hash": chain.last_hash,
            "del_depth": chain.depth + 1,
            "del_max_depth": chain.depth + 1 + left,
            "scope": narrower,
        }
        return format.check_length(warrant + format.SEPARATOR + format.sign(format.LINK, claims, self._key))

    def __repr__(self) -> str:
        return f"<HolderKey {self._key.thumbprint()}>"


def _narrower(chain: Chain, spec: TaskSpec, clip: bool) -> list[Json]:
    graph = chain.graph
    if clip:  # what the warrant lacks is cut, as the gate cuts what the task lacks
        cut = ((p, [a for a in p.actions if graph.tools_meant_by(a)]) for p in spec.scope)
        spec = spec.model_copy(update={"scope": [p.model_copy(update={"actions": a}) for p, a in cut if a]})
    for action in (action for permission in spec.scope for action in permission.actions):
        if not graph.tools_meant_by(action):
            raise Refused(
                "widens_scope", f"the new scope admits {quoted(action)}, which the warrant does not"
            )
    review = handoffs.Review(graph, spec)
    review.narrowed(chain.task, clip)
    if not review.scope:
        raise Refused("widens_scope", "the new scope has no tool of the warrant's")
    # A verifier reads it as it would read a user's.
    return [
        p | {"args": {name: as_written(spec) for name, spec in p["args"].items()}} if "args" in p else p
        for p in review.scope
    ]


def _own(warrant: object) -> Chain:
    if not isinstance(warrant, str):
        raise InvalidInput(f"a warrant is text, not {quoted(warrant)}")
    return _read(warrant)


@lru_cache(maxsize=64)
def _read(warrant: str) -> Chain:
    return Chain(warrant, None)
