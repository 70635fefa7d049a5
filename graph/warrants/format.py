"""How a warrant, its links and its proofs are written: each is a JWT, and `~` joins a warrant's parts."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from joserfc import jws
from joserfc.jwa import JWSAlgModel
from joserfc.jwk import OKPKey
from joserfc.util import urlsafe_b64decode, urlsafe_b64encode

from narrowgate.graph.base import limits, times
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.errors import InvalidInput, Refused
from narrowgate.graph.base.signatures import ALGORITHM, CURVE, REGISTRY, Registry
from narrowgate.graph.base.values import Json, canonical_json, from_json, to_json

ROOT, LINK, PROOF = "warrant+jwt", "warrant-link+jwt", "warrant-proof+jwt"
SEPARATOR = "~"
# One key signs warrants and task tokens, and most JWT libraries look at `aud` but not at `typ`. With a plain
# audience, a warrant's first part would pass there for a bearer token, with no proof and none of its links.
AUDIENCE_PREFIX = "warrant:"
SCHEME, PROOF_HEADER = "Warrant", "Warrant-Proof"  # in HTTP
INVALID_WARRANT, INVALID_PROOF, TOO_LARGE = "invalid_warrant", "invalid_proof", "warrant_too_large"
_THUMBPRINT = re.compile(r"[A-Za-z0-9_-]{43}")
_REGISTRY = Registry(algorithms=REGISTRY.allowed)
_REGISTRY.max_payload_length = limits.WARRANT_LENGTH


def sign(kind: str, claims: Json, key: OKPKey) -> str:
    """The gate's key is named by its id. A holder's is shown, as in RFC 9449."""
    signer = {"kid": key.kid} if kind == ROOT else {"jwk": public_part(key)}
    header = {"alg": ALGORITHM, "typ": kind, **signer}
    return jws.serialize_compact(header, to_json(claims), key, registry=_REGISTRY)


def read_root(text: str, keys: Mapping[str, OKPKey] | None) -> Json:
    """With no keys, it is read unverified: a holder does so with its own warrant."""
    part = jws.extract_compact(text.encode(), registry=_REGISTRY)
    if part.protected["typ"] != ROOT:
        raise ValueError("it is no warrant")
    if keys is not None:
        if (key := keys.get(part.protected["kid"])) is None:
            message = "the warrant is signed by an unknown key: another tenant's, or a newer one than the set"
            raise Refused(INVALID_WARRANT, message)
        if not jws.validate_compact(part, key, registry=_REGISTRY):
            raise ValueError("the signature is wrong")
    claims: Json = from_json(part.payload.decode())
    return claims


def read_held(kind: str, text: str) -> tuple[Json, str]:
    """The claims of a link or a proof, and the thumbprint of the key that signed it."""
    header, payload, signature = text.encode().split(b".")
    algorithm, key, signer = _signer(kind, header)
    if not algorithm.verify(b"%b.%b" % (header, payload), urlsafe_b64decode(signature), key):
        raise ValueError("the signature is wrong")
    return from_json(urlsafe_b64decode(payload).decode()), signer


@lru_cache(maxsize=4096)  # all of a holder's proofs have one header, which costs more to read than a decision
def _signer(kind: str, segment: bytes) -> tuple[JWSAlgModel, OKPKey, str]:
    header = jws.extract_compact(segment + b"..", registry=_REGISTRY).protected
    if header["typ"] != kind or not header.keys() <= {"alg", "typ", "jwk", "kid"} or "d" in header["jwk"]:
        raise ValueError(f"it is no {kind}")
    key = _public_key(header["jwk"])
    return _REGISTRY.get_alg(header["alg"]), key, key.thumbprint()


def _public_key(jwk: Mapping[str, Any]) -> OKPKey:
    if (jwk["kty"], jwk["crv"]) != ("OKP", CURVE):
        raise ValueError(f"it is no {CURVE} key")
    return OKPKey.import_key({"kty": "OKP", "crv": CURVE, "x": jwk["x"]})


def public_part(key: OKPKey) -> Json:
    return {name: key[name] for name in ("kty", "crv", "x")}


def thumbprint_of(holder: object) -> str:
    """Of a JWK, or of a key that can give one. A thumbprint stands for itself."""
    if isinstance(holder, str) and _THUMBPRINT.fullmatch(holder):
        return holder
    jwk: Any = public_part(holder) if isinstance(holder, OKPKey) else getattr(holder, "public", holder)
    try:
        return _public_key(jwk).thumbprint()
    except Exception:  # joserfc raises many kinds of error over a made-up key
        example = "such as HolderKey().public"
        raise InvalidInput(f"a holder is an {CURVE} public JWK, {example}, or its thumbprint") from None


def hash_of(text: str) -> str:
    return urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode()


def check_length(warrant: str, advice: str = "") -> str:
    if len(warrant) > limits.WARRANT_LENGTH:
        raise too_large(advice)
    return warrant


def too_large(advice: str) -> Refused:
    return Refused(TOO_LARGE, f"the warrant is over the limit of {limits.WARRANT_LENGTH // 1024} KiB{advice}")


def to_seconds(moment: int) -> int | float:
    """JWT's times may have a fraction, so a warrant ends exactly when its task does."""
    return moment / times.SECOND if moment % times.SECOND else moment // times.SECOND


def from_seconds(seconds: Any) -> int:
    if type(seconds) not in (int, float) or seconds < 0:
        raise ValueError("a time is a number of seconds since 1970")
    moment: int = round(seconds * times.SECOND)
    return moment


def pack(edge: Edge) -> list[Any]:
    """Its fields in their order, but for its owner, which names the tenant's files."""
    return [*edge[:5], edge.carried() or None, edge.not_before, edge.expires_at, edge.added]


def unpack(fields: list[Any]) -> Edge:
    number, source, relation, target, label, data, not_before, expires_at, added = fields
    text = canonical_json(data) if data else None
    return Edge(number, source, relation, target, label, text, not_before, expires_at, "warrant", added)
