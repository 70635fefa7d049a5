"""Requests and answers that are almost right. None of them may be taken for something else."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from narrowgate import Client, Gate, InvalidInput, Unavailable
from narrowgate.api.wire import NONCE
from tests.http.conftest import CHILD, REFUND, ROOT, Server
from tests.http.servers import serving

httpx = pytest.importorskip("httpx")
pytest.importorskip("fastapi")


def test_parameters_in_the_wrong_place_are_refused(server, gate, admin):
    token = gate.issue_token(ROOT)
    before = gate.tasks(), gate.jwks()
    for credential, route, body in [
        (admin, "POST /v1/tokens/rotate?revoke=true", None),  # would leave every token working
        (token, f"POST /v1/tasks/close?task={CHILD}", None),  # would close the parent
        (admin, "POST /v1/check?resource=order:901", REFUND),
        (admin, "POST /v1/check/batch?resource=order:901", {"checks": [REFUND]}),
        (admin, "GET /v1/tasks", {"agent": "agent:billing"}),
    ]:
        answer = server.ask(credential, route, json=body)
        assert answer.status_code == 400, route
        assert "query" in answer.json()["detail"]
        assert server.ask(admin[:-64] + "0" * 64, route, json=body).status_code == 401
    assert ((gate.tasks(), gate.jwks()), gate.log().records) == (before, [])


@pytest.mark.parametrize("route", ["POST /v1/check", "POST /v1/authorize"])
def test_a_key_given_twice_is_refused(server, runtime, route):
    for first in ('"amount": 9000', '"\\u0061mount": 9e3'):  # which a tool's own parser might take
        body = json.dumps(REFUND).replace('"amount"', f'{first}, "amount"')
        assert server.ask(runtime, route, content=body).json().get("detail") == "'amount' is given twice"


def test_a_body_may_start_with_a_byte_order_mark(server, runtime):
    body = json.dumps(REFUND).encode("utf-8-sig")
    assert server.ask(runtime, "POST /v1/check", content=body).json().get("allowed")


def test_a_token_filters_no_more_than_a_batch_could_hold(server, gate):
    token = gate.issue_token(ROOT)

    def ask(count, **more):
        body = {"action": "read_ticket", "resources": ["ticket:42"] * count, **more}
        return server.ask(token, "POST /v1/filter", json=body).json()

    assert "over the limit" in ask(1_001).get("detail", "")
    assert "over the limit" in ask(9, args={"text": "x" * 2**20}).get("detail", "")
    assert gate.log().records == []
    assert len(ask(1_000)["resources"]) == 1_000


def test_a_secret_given_in_place_of_an_id_is_not_repeated(gate, runtime):
    token = gate.issue_token(ROOT)
    for secret in (runtime, f"{runtime}\n", runtime[:-1], f"Bearer {runtime}", runtime[-64:], token):
        with pytest.raises(InvalidInput) as raised:
            gate.revoke_key(secret)
        assert runtime[-64:-50] not in str(raised.value)
        assert token[:20] not in str(raised.value)


def test_a_fault_in_a_check_is_a_problem_document(server, runtime, monkeypatch):
    assert server.ask(runtime, "POST /v1/check", json=REFUND).json()["allowed"]
    monkeypatch.setattr(type(server.clock), "__call__", lambda _: 1 / 0)
    for route in ("POST /v1/check", "POST /v1/authorize"):
        answer = server.ask(runtime, route, json=REFUND)
        assert (answer.status_code, answer.headers["content-type"]) == (500, "application/problem+json")
    assert 'route="/v1/check",status="500"' in server.http.get("/metrics").text


@pytest.mark.parametrize("content", [None, b"", b"not a store"])
def test_a_store_that_has_gone_is_not_the_callers_fault(tmp_path, content):
    store = tmp_path / "here" / "store.db"
    store.parent.mkdir()
    with Gate(store, "acme") as gate:
        key = gate.create_key("runtime").key
    with serving(store) as url, httpx.Client(base_url=url) as http:
        store.parent.rename(tmp_path / "moved")
        if content is not None:
            store.parent.mkdir()
            store.write_bytes(content)
        answer = Server(None, url, None, http).ask(key, "POST /v1/check", json=REFUND)
    assert (answer.status_code, "store.db" in answer.text) == (503, False)


@contextmanager
def answering(data, key):
    """A client of a server that gives one answer, whatever is asked."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response_only(200)
            self.send_header(NONCE, self.headers[NONCE])
            self.end_headers()
            self.wfile.write(json.dumps(data).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as fake:
        threading.Thread(target=fake.handle_request, daemon=True).start()
        with Client(f"http://127.0.0.1:{fake.server_port}", key, retries=0) as client:
            yield client


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        ({"subject": "agent:billing"}, {}),
        ({"action": "read_ticket"}, {}),
        ({"task": CHILD}, {}),
        ({"resource": "order:901"}, {}),
        ({"trace_id": "this-one"}, {}),
        ({"args": {"order_id": 900, "amount": float("nan")}}, {}),
        ({}, {"allowed": False}),
        ({"task": CHILD}, {"outcome": "allow_with_constraints", "allowed": False}),
    ],
)
def test_a_client_takes_no_allow_that_answers_another_question(gate, runtime, asked, answered):
    allow = gate.check(**REFUND).to_dict()
    with answering(allow, runtime) as client:
        assert client.authorize(**REFUND)
    with answering(allow | answered, runtime) as client, pytest.raises(Unavailable, match="cannot be read"):
        client.authorize(**REFUND | asked)


def test_a_client_takes_no_resource_that_it_did_not_ask_about(runtime):
    with answering({"resources": ["ticket:1", "ticket:9"]}, runtime) as client, pytest.raises(Unavailable):
        client.filter("user:bob", "read_ticket", ["ticket:1", "ticket:2"])


def test_a_client_takes_an_allow_whose_names_were_tidied_or_redacted(server, gate, runtime):
    gate.offer("open_vault", resource="vault:{secret}")
    gate.grant("user:bob", "open_vault", "*")
    with Client(server.url, runtime) as client:
        gate.deactivate("support")
        for call in (client.check, client.authorize):
            assert call(
                "user:bob/", "open_vault", "vault:e\u0301//", None, {"secret": "é"}, trace_id="e\u0301"
            )


def test_a_client_with_a_token_keeps_the_arguments_when_it_leaves_out_the_subject(server, gate):
    with Client(server.url, gate.issue_token(ROOT)) as client:
        decision = client.check(None, "refund", args=REFUND["args"])
    assert (decision.allowed, decision.subject, decision.args) == (True, "agent:triage", REFUND["args"])
