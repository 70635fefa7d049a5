"""Signing task tokens, and rotating the key that signs them. The private key is a secret of the store."""

import secrets

from joserfc import jwt
from joserfc.jwk import OKPKey

from narrowgate.graph.base import times
from narrowgate.graph.base.caller import TokenClaims
from narrowgate.graph.base.errors import Refused
from narrowgate.graph.base.limits import TOKEN_SECONDS
from narrowgate.graph.base.signatures import ALGORITHM, CURVE, REGISTRY
from narrowgate.graph.base.values import Json, from_json, to_json
from narrowgate.graph.changes import writes
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.core.holders import chain_fault, holder_fault
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.identity.tokens import LABEL, RELATION, TYPE, signing_edge, usable, verifying_keys
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.store.secrets import read_secret, write_secret


def issue(engine: Engine, task_id: str, audience: str, ttl: int) -> str:
    # As a write, so that no rotation comes between reading the key and using it.
    with engine.writing("issue_token") as draft:
        task = live_task(engine, task_id, draft.now)
        key = signing_key(engine, draft)
        # Rounded up to a whole second. The task's own end is enforced by the graph.
        end = min(draft.now + ttl, task.expires_at) + times.SECOND - 1
        moments = times.to_datetime(draft.now), times.to_datetime(end)
        claims = TokenClaims(
            secrets.token_hex(12), engine.tenant, task.principal, task.agent, task.id, audience, *moments
        )
    header = {"alg": ALGORITHM, "typ": TYPE, "kid": key.kid}
    return jwt.encode(header, claims.to_dict(), key, registry=REGISTRY)


def signing_key(engine: Engine, draft: Draft) -> OKPKey:
    """The tenant's private key, which is made on first use."""
    stored = read_secret(engine.connection, engine.tenant, LABEL)
    return OKPKey.import_key(usable(from_json(stored)) if stored else rotate(engine, draft, revoke=False))


def live_task(engine: Engine, task_id: str, now: int) -> TaskNode:
    """Raises Refused unless the task, and everyone on its chain, can act."""
    task = engine.find_task(task_id)
    fault = chain_fault(engine.graph, task.agent if task else "", task_id, task, now)
    if task is None or (fault := fault or holder_fault(engine.graph, task.holders, now)):
        raise Refused(*fault or ("unknown_task", task_id))
    return task


def rotate(engine: Engine, draft: Draft, *, revoke: bool) -> Json:
    """Returns the new private key. Unless revoked, an old key verifies for as long as a token can live."""
    key = OKPKey.generate_key(CURVE, {"use": "sig", "alg": ALGORITHM}, auto_kid=True)
    until = draft.now + (TOKEN_SECONDS + 1) * times.SECOND
    old = [] if revoke else verifying_keys(signing_edge(draft.graph), draft.now)
    entries = [{"jwk": key.as_dict(private=False)}, *({"until": until} | entry for entry in old)]
    node = draft.graph.node
    writes.replace(draft, draft.edge(node, RELATION, "key:tokens", label=LABEL, data={"keys": entries}))
    private = key.as_dict(private=True)
    write_secret(engine.connection, engine.tenant, LABEL, to_json(private))
    return private
