"""Task tokens: short-lived JWTs that name a task, and grant nothing.

A tenant's public keys are one edge, so every node sees a rotation at once.
joserfc is imported late, as it would slow the start of every command.
"""

import base64
from functools import lru_cache

from narrowgate.graph.base import times
from narrowgate.graph.base.caller import SERVICE, TokenClaims
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.limits import CREDENTIAL_LENGTH
from narrowgate.graph.base.values import Json, from_json
from narrowgate.graph.live.tenant import TenantGraph

RELATION, LABEL = "signs", "task_tokens"
TYPE = "at+jwt"


def signing_edge(graph: TenantGraph) -> Edge | None:
    return max(graph.named(RELATION, LABEL), default=None)


def key_set(edge: Edge | None, now: int) -> Json:
    return {"keys": [usable(entry["jwk"]) for entry in verifying_keys(edge, now)]}


def usable(jwk: Json) -> Json:
    """A key of the first release has signed under two names of its algorithm, so it is held to neither."""
    return {name: value for name, value in jwk.items() if (name, value) != ("alg", "Ed25519")}


def verifying_keys(edge: Edge | None, now: int) -> list[Json]:
    return [e for e in edge.carried()["keys"] if now < e.get("until", times.NEVER)] if edge else []


def claimed_tenant(token: str) -> str | None:
    """Only says whose keys to try."""
    try:
        claims = from_json(base64.urlsafe_b64decode(token.split(".")[1] + "==").decode())
        tenant = claims["tenant"] if claims["iss"] == SERVICE else None  # a provider may use that claim too
    except (ValueError, LookupError, TypeError):
        return None
    return tenant if isinstance(tenant, str) else None


def verify(edge: Edge | None, token: object, now: int) -> TokenClaims | None:
    """Whether the tenant signed it, and it has not expired. Its task may have ended."""
    if edge is None or not isinstance(token, str) or len(token) > CREDENTIAL_LENGTH:
        return None
    signed = _signed(edge, token)
    return signed[0] if signed and now < signed[1] else None


@lru_cache(maxsize=4096)  # a signature costs more to verify than a check does to decide
def _signed(edge: Edge, token: str) -> tuple[TokenClaims, int] | None:
    from joserfc import jwt
    from joserfc.jwk import OKPKey

    from narrowgate.graph.base.signatures import REGISTRY

    for entry in edge.carried()["keys"]:
        try:
            decoded = jwt.decode(token, OKPKey.import_key(usable(entry["jwk"])), registry=REGISTRY)
            claims = TokenClaims.from_dict(decoded.claims)
        except Exception:  # joserfc raises many kinds of error over a made-up header
            continue
        if decoded.header.get("typ") == TYPE and f"tenant:{claims.tenant}" == edge.source:
            return claims, min(times.parse_moment(claims.expires_at), entry.get("until", times.NEVER))
    return None
