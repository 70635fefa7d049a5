"""What other people's OAuth and JWT libraries expect of task tokens."""

import json
import shutil
import warnings
from datetime import UTC, datetime

import jwt
import pytest
from joserfc import jwt as jose
from joserfc.jwk import KeySet

from narrowgate import Client, Gate, InvalidInput
from tests.http.conftest import CHILD, support_model
from tests.identity.test_tokens import CALL, EXCHANGE, details
from tests.released import stores

RFC_9068 = ["iss", "exp", "aud", "sub", "client_id", "iat", "jti"]


def test_pyjwt_verifies_against_the_served_keys_across_a_rotation(server):
    with Gate(server.db, "interop", lambda: datetime.now(UTC)) as gate:
        gate.load(support_model("interop"))
        keys = jwt.PyJWKClient(f"{server.url}/.well-known/jwks.json?tenant=interop")
        before = gate.issue_token(CHILD, audience="mail")
        gate.rotate_signing_key()
        for token in (before, gate.issue_token(CHILD, audience="mail")):
            key = keys.get_signing_key_from_jwt(token)
            terms = {"algorithms": ["EdDSA"], "issuer": "narrowgate", "options": {"require": RFC_9068}}
            claims = jwt.decode(token, key, audience="mail", **terms)
            assert (claims["sub"], claims["client_id"]) == ("user:alice", "agent:billing")
            assert jwt.get_unverified_header(token)["typ"] == "at+jwt"
            with pytest.raises(jwt.InvalidAudienceError):
                jwt.decode(token, key, audience="bank", **terms)


def test_a_released_key_verifies_its_old_tokens_and_its_new_ones(tmp_path):
    old = json.loads((stores.HERE / "0001/expected.json").read_text("utf-8"))["token"]
    with stores.opened(shutil.copy(stores.HERE / "0001/store.db", tmp_path)) as gate:
        new, published = gate.issue_token("task:ticket-42"), gate.jwks()
        assert gate.introspect(old).task == gate.introspect(new).task
    assert jose.decode(old, KeySet.import_key_set(published), ["Ed25519"]).claims["task"] == "task:ticket-42"
    key = jwt.PyJWKSet.from_dict(published)[jwt.get_unverified_header(new)["kid"]]
    assert jwt.decode(new, key, ["EdDSA"], {"verify_exp": False, "verify_iat": False}, audience="narrowgate")


def test_signing_warns_of_nothing_and_pyjwt_verifies_a_checkpoint(gate):
    with warnings.catch_warnings(action="error"):
        assert gate.introspect(gate.issue_token(CHILD))
        checkpoint = gate.audit_checkpoint().to_dict()
        assert gate.audit_verify(checkpoint).ok
    assert jwt.PyJWS().decode(checkpoint["signature"], jwt.PyJWK(checkpoint["public_key"]), ["EdDSA"])


@pytest.mark.parametrize(
    "route", ["POST /v1/check", "POST /v1/authorize", "GET /v1/tasks", "POST /v1/tokens/exchange"]
)
def test_only_a_token_that_was_sent_is_called_invalid(server, gate, route):
    expired = gate.issue_token(CHILD, ttl="1s")
    server.clock.advance(seconds=2)
    for token in (expired, gate.issue_token(CHILD, audience="mail"), "nonsense"):
        assert server.ask(token, route).headers["www-authenticate"] == 'Bearer error="invalid_token"'
    for headers in ({}, {"authorization": "Basic YTpi"}):
        assert server.ask(None, route, headers=headers).headers["www-authenticate"] == "Bearer"


def test_an_empty_parameter_is_left_out(server, gate, runtime):
    token = gate.issue_token(CHILD)
    form = EXCHANGE | {"subject_token": token, "authorization_details": details(40)}
    names = "audience resource scope requested_token_type actor_token id ttl budget"
    answer = server.ask(runtime, "POST /v1/tokens/exchange", data=form | dict.fromkeys(names.split(), ""))
    assert server.ask(answer.json()["access_token"], "POST /v1/check", json=CALL).json()["allowed"]
    for name in ("grant_type", "subject_token", "to"):
        answer = server.ask(runtime, "POST /v1/tokens/exchange", data=form | {name: ""}).json()
        assert (answer["error"], answer["detail"]) == ("invalid_request", f"{name} is required")

    blanks = {"token": token, "audience": "", "token_type_hint": ""}
    assert server.ask(runtime, "POST /v1/tokens/introspect", data=blanks).json()["active"]
    assert server.ask(runtime, "POST /v1/tokens/introspect", data={"token": ""}).status_code == 400
    named, unnamed = (server.http.get(f"/.well-known/jwks.json{query}") for query in ("?tenant=", ""))
    assert named.json() == unnamed.json()


def test_a_client_never_sends_an_empty_audience_as_any(server, gate, runtime):
    token = gate.issue_token(CHILD, audience="mail")
    with Client(server.url, runtime) as client:
        for asked in (gate, client):
            assert asked.introspect("") is None
            with pytest.raises(InvalidInput):
                asked.introspect(token, audience="")
