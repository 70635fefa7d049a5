"""A proof: the holder's signature over one call, after RFC 9449."""

import secrets
from typing import Any

from joserfc.jwk import OKPKey

from narrowgate.graph.base import limits, times
from narrowgate.graph.base.errors import Refused
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json, canonical_json, exact
from narrowgate.graph.warrants import format
from narrowgate.graph.warrants.chains import Chain
from narrowgate.graph.warrants.format import INVALID_PROOF

_LIFE, _SKEW = limits.PROOF_SECONDS * times.SECOND, limits.CLOCK_SKEW_SECONDS * times.SECOND
_ABOUT = {"ath": "warrant", "aud": "audience", "action": "action", "resource": "resource"}


def sign_proof(key: OKPKey, chain: Chain, request: Request, now: int) -> str:
    claims = {"jti": secrets.token_urlsafe(16), "iat": now // times.SECOND, **_call(chain, request)}
    return format.sign(
        format.PROOF, {name: value for name, value in claims.items() if value is not None}, key
    )


def read_proof(proof: object, chain: Chain, request: Request, now: int) -> tuple[str, int]:
    """A name for the proof, and when it goes stale. Raises Refused unless it is fresh, and for this call."""
    if not isinstance(proof, str) or not proof:
        raise Refused(INVALID_PROOF, "the call has no proof; the holder's key makes one with `prove`")
    if len(proof) > limits.CREDENTIAL_LENGTH:
        raise Refused(INVALID_PROOF, f"the proof is over the limit of {limits.CREDENTIAL_LENGTH} characters")
    try:
        claims, signer = format.read_held(format.PROOF, proof)
        made, name = format.from_seconds(claims["iat"]), format.hash_of(signer + claims["jti"])
    except Exception:  # joserfc raises many kinds of error over a made-up header
        raise Refused(INVALID_PROOF, "the proof is malformed, or not as it was signed") from None
    if signer != chain.holder:
        raise Refused("wrong_holder", "the proof is signed by another key than the warrant's holder")
    for claim, value in _call(chain, request).items():
        if claims.get(claim) != value:
            raise Refused(INVALID_PROOF, f"the proof is for another {_ABOUT.get(claim, 'set of arguments')}")
    if not made - _SKEW <= now < made + _LIFE:
        when = "too old" if made < now else "from the future"
        raise Refused("stale_proof", f"the proof is {when}; make one for each call, and compare the clocks")
    return name, made + _LIFE


def _call(chain: Chain, request: Request) -> Json:
    return {
        "ath": chain.hash,
        "aud": chain.audience,
        "action": request.action,
        "resource": request.resource,
        "args_hash": format.hash_of(canonical_json(_whole_numbers(request.args))),
    }


def _whole_numbers(value: Any) -> Any:
    """JSON does not tell 1.0 from 1, so either may arrive."""
    if type(value) is dict:
        return {key: _whole_numbers(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_whole_numbers, value))
    return int(exact(value)) if type(value) is float and value.is_integer() else value
