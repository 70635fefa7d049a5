"""API keys, task tokens, exchange and introspection."""

import base64
import json
import sqlite3
from contextlib import closing

import jwt as pyjwt
import pytest
from joserfc import jwt
from joserfc.jwk import OctKey, OKPKey

from narrowgate import InvalidInput, Refused
from tests.http.conftest import CHILD, GRANDCHILD, REFUND, ROOT

EXCHANGE = {
    "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
    "subject_token_type": "urn:ietf:params:oauth:token-type:access_token",
    "to": "agent:payout",
}
CALL = {"action": "refund", "args": {"order_id": 900, "amount": 40}}


def details(most):
    return json.dumps([{"type": "narrowgate", "actions": ["refund"], "args": {"amount": {"max": most}}}])


def test_a_key_ends_when_revoked_or_expired_and_then_logs_nothing(server, gate):
    revoked, brief = gate.create_key("runtime"), gate.create_key("runtime", ttl="1m")
    for key in (revoked, brief):
        assert server.ask(key.key, "POST /v1/check", json=REFUND).json()["allowed"]
    gate.revoke_key(revoked.id)
    server.clock.advance(minutes=1)
    for key in (revoked, brief):
        assert server.ask(key.key, "POST /v1/check", json=REFUND).status_code == 401
        assert server.ask(key.key, "GET /v1/tasks").status_code == 401
    assert (gate.keys(), len(gate.log().records)) == ([], 2)


def test_the_store_holds_no_key_and_history_no_private_key(server, gate):
    made = gate.create_key("admin", name="deploys")
    gate.issue_token(ROOT)
    server.ask(made.key, "POST /v1/grants/revoke", json={"id": "desk"})
    assert gate.changes(limit=1).changes[0].actor == f"key:{made.id} (deploys)"
    with closing(sqlite3.connect(server.db)) as store:
        lines = list(store.iterdump())
        (secret,) = store.execute("SELECT value FROM secrets WHERE tenant = ?", [gate.tenant]).fetchone()
    assert made.key[-64:] not in "".join(lines) + repr(made)
    assert [line.split()[2] for line in lines if json.loads(secret)["d"] in line] == ['"secrets"']
    with pytest.raises(InvalidInput) as raised:
        gate.revoke_key(made.key)
    assert made.key[-64:-40] not in str(raised.value)


def test_a_tokens_claims_and_the_published_keys(server, gate, runtime):
    token = server.ask(runtime, "POST /v1/tokens", json={"task": CHILD, "audience": "mail"}).json()["token"]
    published = server.http.get("/.well-known/jwks.json", params={"tenant": gate.tenant}).json()
    assert [sorted(key) for key in published["keys"]] == [["alg", "crv", "kid", "kty", "use", "x"]]
    claims = pyjwt.decode(token, options={"verify_signature": False})
    expected = {"tenant": gate.tenant, "sub": "user:alice", "act": {"sub": "agent:billing"}, "task": CHILD}
    assert claims.items() >= (expected | {"aud": "mail", "exp": claims["iat"] + 900}).items()
    form = {"token": token, "token_type_hint": "access_token"}
    assert server.ask(runtime, "POST /v1/tokens/introspect", data=form).json() == {"active": True, **claims}
    assert server.ask(token, "POST /v1/check", json=CALL).status_code == 401  # it is for another audience
    assert server.http.get("/.well-known/jwks.json", params={"tenant": "nobody"}).json() == {"keys": []}


def test_only_a_token_that_the_tenant_signed_counts(server, gate):
    token = gate.issue_token(GRANDCHILD)
    header, _, signature = token.split(".")
    claims = gate.introspect(token).to_dict() | {"task": ROOT, "act": {"sub": "agent:triage"}}
    public = gate.jwks()["keys"][0]

    def part(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    stranger = OKPKey.generate_key("Ed25519")
    named = {"typ": "at+jwt", "kid": public["kid"]}
    for other in (
        f"{header}.{part(claims)}.{signature}",
        f"{part(named | {'alg': 'none'})}.{part(claims)}.",
        f"{part([1])}.{part(claims)}.{signature}",
        jwt.encode(named | {"alg": "HS256"}, claims, OctKey.import_key(public["x"])),
        jwt.encode(
            named | {"alg": "Ed25519", "jwk": stranger.as_dict(private=False)}, claims, stranger, ["Ed25519"]
        ),
    ):
        assert gate.introspect(other) is None
        assert server.ask(other, "POST /v1/check", json=CALL).status_code == 401


def test_expiry_and_rotation(server, gate):
    def works(token):
        accepted = server.ask(token, "POST /v1/check", json=CALL).status_code == 200
        assert accepted == (gate.introspect(token) is not None)
        return accepted

    brief, old = gate.issue_token(ROOT, ttl="1m"), gate.issue_token(ROOT, ttl="24h")
    assert gate.introspect(old).expires_at == gate.task(ROOT).expires_at
    gate.rotate_signing_key()
    new = gate.issue_token(ROOT)
    assert works(brief)
    server.clock.advance(minutes=1)
    assert [works(token) for token in (brief, old, new)] == [False, True, True]
    gate.rotate_signing_key(revoke=True)
    assert [works(token) for token in (old, new, gate.issue_token(ROOT))] == [False, False, True]
    with pytest.raises(InvalidInput, match="24 hours"):
        gate.issue_token(ROOT, ttl="25h")
    gate.rotate_signing_key()
    assert len(gate.jwks()["keys"]) == 2
    server.clock.advance(hours=24, seconds=1)
    assert len(gate.jwks()["keys"]) == 1


def test_a_token_grants_nothing(server, gate):
    token = gate.issue_token(CHILD)
    assert server.ask(token, "POST /v1/authorize", json=CALL).json()["allowed"]
    gate.revoke("lead-refunds")
    assert server.ask(token, "POST /v1/check", json=CALL).json()["reason"] == "no_grant"
    gate.close_task(ROOT)
    assert server.ask(token, "POST /v1/check", json=CALL).json()["reason"] == "task_closed"
    assert gate.introspect(token) is None
    with pytest.raises(Refused, match="task_closed"):
        gate.issue_token(CHILD)


def test_a_token_acts_only_as_itself(server, gate):
    token = gate.issue_token(CHILD)
    handoff = {"to": "agent:payout", "scope": {"actions": "refund", "resources": "order:901"}}
    others = [{"subject": "agent:triage"}, {"subject": "user:alice"}, {"task": ROOT}, {"task": GRANDCHILD}]
    attempts = [("tasks/close", {"task": task}) for task in (ROOT, "task:none")]
    attempts += [("authorize", CALL | {"charge": {"cost": 1}})]
    for change in [*others, {"facts": {"trusted": True}}]:
        attempts += [("check", CALL | change), ("authorize", CALL | change)]
        attempts += [("check/batch", {"checks": [CALL, CALL | change]})]
        attempts += [("filter", {"action": "refund", "resources": ["order:900"]} | change)]
    for change in ({"by": "agent:triage"}, {"task": ROOT}, {"pattern": "manager"}, {"facts": {"a": 1}}):
        attempts += [("tasks/delegate", handoff | change)]
    for path, body in attempts:
        assert server.ask(token, f"POST /v1/{path}", json=body).status_code == 403, (path, body)
    assert gate.log().records == []

    for path in ("check", "authorize"):
        answer = server.ask(token, f"POST /v1/{path}", json=CALL)
        assert (answer.json()["allowed"], answer.json()["path"]) == (True, [])
        assert ROOT not in answer.text
    child = server.ask(token, "POST /v1/tasks/delegate", json=handoff)
    assert child.json()["parent"] == CHILD
    assert "agent:billing" in gate.changes(limit=1).changes[0].actor
    for body in ({"task": child.json()["id"]}, {}):
        assert server.ask(token, "POST /v1/tasks/close", json=body).status_code == 204
    assert [task.id for task in gate.tasks()] == [ROOT]


def test_exchange_makes_a_handoff(server, gate, runtime):
    form = EXCHANGE | {"subject_token": gate.issue_token(CHILD), "authorization_details": details(10)}
    answer = server.ask(
        runtime, "POST /v1/tokens/exchange", data=form | {"ttl": "5m", "budget": '{"steps": 1}'}
    )
    issued = answer.json()
    assert (issued["token_type"], issued["expires_in"], issued["scope"]) == ("Bearer", 300, "refund")
    assert answer.headers["cache-control"] == "no-store"
    claims = gate.introspect(issued["access_token"])
    assert (claims.principal, claims.agent, claims.task) == ("user:alice", "agent:payout", issued["task"])
    assert (gate.task(claims.task).parent, gate.task(claims.task).budget) == (CHILD, {"steps": "1"})
    assert server.ask(issued["access_token"], "POST /v1/check", json=CALL).json()["reason"] == "outside_scope"


def test_a_failed_exchange_changes_nothing(server, gate, runtime):
    form, before = EXCHANGE | {"subject_token": gate.issue_token(CHILD)}, gate.tasks()
    good = {"authorization_details": details(10)}
    for change, error in [
        ({"authorization_details": details(900)}, "invalid_authorization_details"),
        ({"authorization_details": '[{"type": "other"}]'}, "invalid_authorization_details"),
        ({"scope": "refund read_ticket"}, "invalid_scope"),
        ({"scope": ""}, "invalid_request"),
        ({}, "invalid_request"),
        (good | {"grant_type": "password"}, "unsupported_grant_type"),
        (good | {"resource": "https://mail.example"}, "invalid_target"),
        (good | {"subject_token": "x"}, "invalid_request"),
        (good | {"audience": " "}, "invalid_request"),
        (good | {"budgett": "{}"}, "invalid_request"),
    ]:
        answer = server.ask(runtime, "POST /v1/tokens/exchange", data=form | change)
        assert (answer.status_code, answer.json()["error"]) == (400, error), change
    assert gate.tasks() == before
