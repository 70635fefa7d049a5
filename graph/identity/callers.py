"""Who a bearer credential belongs to: an API key, a person's session, or the agent of a task token."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from narrowgate.graph.base.caller import SERVICE, TOKEN, Caller, unauthenticated
from narrowgate.graph.base.edges import Edge, edge_key
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.limits import CREDENTIAL_LENGTH
from narrowgate.graph.base.names import parse_tenant
from narrowgate.graph.identity import keys, sessions, tokens
from narrowgate.graph.live.tenant import TenantGraph

if TYPE_CHECKING:
    from narrowgate.graph.store.history import History


def tenant_of(credential: str) -> str:
    """The tenant that a credential says it is for. Nothing is verified."""
    return _claim(credential)[0]


def identify(graph: TenantGraph, credential: str, now: int) -> Caller:
    caller = _identify(graph.named, credential, now)
    return caller if caller.person is None else sessions.as_things_stand(graph, caller.person, now)


def identify_in_store(history: "History", credential: str, now: int) -> Caller:
    """The same answer for a tenant that is not loaded, so that a stranger cannot make a node load one."""
    caller = _identify(lambda relation, label: stored(history, relation, label), credential, now)
    if caller.key and history.revoked_among([edge_key(keys.RELATION, "", "", caller.key.id)]):
        raise unauthenticated()
    return caller


def stored(history: "History", relation: str, label: str) -> tuple[Edge, ...]:
    """The latest version of a labelled edge, ended or not."""
    edge = history.latest_version(edge_key(relation, "", "", label))
    return (edge,) if edge else ()


def _identify(named: Callable[[str, str], tuple[Edge, ...]], credential: str, now: int) -> Caller:
    key_id = _claim(credential)[1]
    if key_id is not None:
        for edge in named(keys.RELATION, key_id):
            if key := keys.verify(edge, credential, now):
                return Caller(key.role, key)
        for edge in named(sessions.RELATION, key_id):
            if caller := sessions.verify(edge, credential, now):
                return caller
    else:
        claims = tokens.verify(max(named(tokens.RELATION, tokens.LABEL), default=None), credential, now)
        if claims is not None and claims.audience == SERVICE:
            return Caller(TOKEN, None, claims)
    raise unauthenticated()


@lru_cache(maxsize=1024)
def _claim(credential: str) -> tuple[str, str | None]:
    """The tenant, and for a key its id."""
    if len(credential) <= CREDENTIAL_LENGTH:
        tenant, key_id = keys.claimed(credential) or (tokens.claimed_tenant(credential), None)
        try:
            return parse_tenant(tenant), key_id
        except InvalidInput:
            pass
    raise unauthenticated()
