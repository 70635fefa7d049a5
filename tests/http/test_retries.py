"""A request whose answer was lost is sent again under its id, and spends once."""

import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import httpx
import pytest

from narrowgate import AsyncClient, Client, Gate, Refused, Unavailable
from narrowgate.api.wire import NONCE
from narrowgate.graph.store.removal import Removal
from tests.adapters import mailroom
from tests.enforce.world import activate, rule
from tests.http.conftest import ROOT, Clock, support_model
from tests.http.servers import serving
from tests.support.databases import PostgresServer

SIXTY = {"order_id": 900, "amount": 60}
LARGE = ("agent:triage", "refund", None, ROOT, {"order_id": 900, "amount": 300})
TICKET = {"customer_id": 17, "title": "Late", "idempotency_key": "late-17"}


@contextmanager
def losing(url, lost):
    """A proxy that passes every request on, and hangs up on those whose numbers are in `lost`."""
    paths = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            answer = onward.post(self.path, content=body, headers=dict(self.headers))
            paths.append(self.path)
            if len(paths) not in lost:
                self.send_response_only(answer.status_code)
                self.send_header(NONCE, answer.headers[NONCE])
                self.end_headers()
                self.wfile.write(answer.content)

    with (
        httpx.Client(base_url=url, verify=False) as onward,
        ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", paths
        finally:
            proxy.shutdown()


def budgeted(gate):
    """A call that its task can afford once."""
    terms = {"scope": "refund", "budget": {"refunded": 100}}
    task = gate.start_task(principal="user:alice", agent="agent:triage", **terms)
    return "agent:triage", "refund", None, task.id, SIXTY


def logged(gate, kind="authorize"):
    return [record.id for record in gate.log(kind=kind).records]


def refusal(call, *args, **kwargs):
    with pytest.raises(Refused) as raised:
        call(*args, **kwargs)
    return raised.value.reason


@pytest.fixture(params=["gate", "client"])
def asked(request, server, gate, runtime):
    with Client(server.url, runtime) as client:
        yield gate if request.param == "gate" else client


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_lost_answers_cost_one_charge_and_one_record(server, gate, runtime, kind):
    call = budgeted(gate)

    async def done(value):
        return await value if kind is AsyncClient else value

    async def work(client):
        decision = await done(client.authorize(*call))
        await done(client.complete(decision, "failed"))
        await done(client.close())
        return decision

    with losing(server.url, {1, 2, 4}) as (url, paths):
        decision = asyncio.run(work(kind(url, runtime)))
    assert decision.allowed
    assert (len(paths), logged(gate), len(logged(gate, "outcome"))) == (5, [decision.id], 1)
    assert [gate.authorize(*call).allowed for _ in range(2)] == [True, False]


def test_a_guarded_tool_runs_once_on_one_approval(server, gate, runtime):
    gate.resolve(gate.authorize(*LARGE).approval_id, by="user:mia", decision="approved")
    ran = []
    with losing(server.url, {1, 3}) as (url, paths), Client(url, runtime) as client:

        @client.guard
        def refund(order_id, amount):
            ran.append(amount)
            return "done"

        with client.acting("agent:triage", ROOT):
            assert refund(900, 300) == "done"
    assert paths == ["/v1/calls/begin"] * 2 + ["/v1/calls/finish"] * 2
    assert (ran, [a.state for a in gate.approvals(None)]) == ([300], ["used"])
    assert len(logged(gate, "outcome")) == 1


def test_a_client_gives_up_and_says_how_to_ask_again(server, gate, runtime):
    call = budgeted(gate)
    with losing(server.url, {1, 2, 3, 5}) as (url, paths), Client(url, runtime) as client:
        with pytest.raises(Unavailable) as raised:
            client.authorize(*call)
        assert [client.authorize(*call, request_id=raised.value.request_id).id] == logged(gate)
        with pytest.raises(Unavailable):  # this would start a second task
            client.start_task(principal="user:alice", agent="agent:triage", scope="refund")
    assert len(paths) == 5


def test_every_outcome_comes_back_as_it_was(gate, asked):
    keyed = ("agent:triage", "create_ticket", None, ROOT, TICKET)
    gate.resolve(gate.authorize(*keyed).approval_id, by="user:mia", decision="approved")
    calls = [budgeted(gate), keyed, LARGE, ("agent:payout", *LARGE[1:]), (*LARGE[:4], {"amount": object()})]
    firsts = [asked.authorize(*call, request_id=f"r{n}") for n, call in enumerate(calls)]
    assert [first.outcome for first in firsts] == ["allow", "allow", "approval_required", "deny", "deny"]
    before = logged(gate), gate.approvals(None)
    gate.grant("user:bob", "refund", "order:1")
    for n, call in enumerate(calls):
        assert asked.authorize(*call, request_id=f"r{n}").to_dict() == firsts[n].to_dict()
    assert (logged(gate), gate.approvals(None)) == before
    assert gate.audit_replay().ok


def test_an_id_serves_one_request_of_one_caller(server, gate, asked):
    call = budgeted(gate)
    assert asked.authorize(*call, request_id="r")
    with Client(server.url, gate.create_key("runtime").key) as stranger:
        reasons = {
            refusal(stranger.authorize, *call, request_id="r"),
            refusal(asked.authorize, *call[:4], SIXTY | {"amount": 1}, request_id="r"),
            refusal(asked.authorize, *call[:3], ROOT, SIXTY, request_id="r"),
            refusal(asked.authorize, *call, facts={"a": 1}, request_id="r"),
            refusal(asked.authorize, *call, charge={"cost": 1}, request_id="r"),
            refusal(asked.begin_call, *call[:2], *call[3:], request_id="r"),
        }
    assert (reasons, len(logged(gate))) == ({"request_id_reused"}, 1)
    for bad in ("", 7, "x" * 5000):
        assert asked.authorize(*call[:3], ROOT, SIXTY, request_id=bad).reason == "invalid_request"


@pytest.mark.parametrize("status", ["succeeded", "failed", "unknown"])
def test_a_call_that_has_ended_is_not_allowed_again(gate, asked, status):
    call = budgeted(gate)
    begin = (*call[:2], ROOT, SIXTY)
    gate.complete(asked.authorize(*call, request_id="r"), status)
    gate.complete(asked.begin_call(*begin, request_id="b").decision, status)
    assert refusal(asked.authorize, *call, request_id="r") == "request_settled"
    assert refusal(asked.begin_call, *begin, request_id="b") == "request_settled"


@pytest.mark.parametrize("reason", ["task_closed", "banned", "task_expired"])
def test_a_retry_after_a_revocation_is_denied_for_good(server, gate, asked, reason):
    call = budgeted(gate)
    first = asked.authorize(*call, request_id="r")
    {
        "task_closed": lambda: gate.close_task(call[3]),
        "banned": lambda: gate.ban("user:alice", "refund", "order:900", ttl="1m"),
        "task_expired": lambda: server.clock.advance(days=2),
    }[reason]()
    denial = asked.authorize(*call, request_id="r")
    assert (denial.reason, first.id in denial.message) == (reason, True)
    server.clock.advance(minutes=2)
    assert asked.authorize(*call, request_id="r") == denial
    assert gate.audit_replay().ok


def test_a_retry_meets_the_rules_of_a_new_bundle(gate, asked):
    call = budgeted(gate)
    first = asked.authorize(*call, request_id="r")
    activate(gate, "1")
    assert asked.authorize(*call, request_id="r") == first
    activate(
        gate,
        "2",
        policy={"capabilities": {"refund": {"decision": "approval_required", "approver": "user:mia"}}},
    )
    assert refusal(asked.authorize, *call, request_id="r") == "request_outdated"
    activate(gate, "3", policy={"capabilities": {"refund": {"decision": "deny"}}})
    assert asked.authorize(*call, request_id="r").outcome == "deny"


def test_a_retry_meets_the_labels_that_other_calls_have_brought():
    with mailroom.load(Gate(None, "acme")) as gate:
        gate.offer("fetch", mode="read", args=["to"], targets={"to": "email"})
        gate.grant("tenant:acme", "fetch", "*")
        task, to_eve = mailroom.start(gate), {"to": mailroom.EVE}
        send, fetch = ((mailroom.MAIL, tool, None, task, to_eve) for tool in ("send_email", "fetch"))
        assert gate.authorize(*send, request_id="send").allowed
        assert (first := gate.authorize(*fetch, request_id="fetch")).allowed
        assert gate.check(*fetch).reason == "unvouched_target"
        assert gate.authorize(*fetch, request_id="fetch") == first
        assert gate.authorize(*send, request_id="send").reason == "unvouched_target"


def test_a_retry_meets_the_steps_that_its_run_has_taken_since(gate):
    same = {"kind": "value_binding", "rule_id": "same", "fingerprint_name": "order_id"}
    policy = {"policy_id": "p", "policy_version": "1", "applies_to": ["refund"]}
    gate.activate({"trajectory_policy": policy | {"rules": [same | {"from": "read_ticket"}]}})

    def confirm(order):
        args = {"ticket_id": 42, "order_id": order}
        gate.complete(gate.authorize("agent:triage", "read_ticket", None, ROOT, args), "succeeded")

    call = ("agent:triage", "refund", None, ROOT, SIXTY)
    confirm(900)
    assert gate.authorize(*call, request_id="r").allowed
    confirm(901)
    assert gate.authorize(*call, request_id="r").reason == "value_binding_mismatch"
    assert gate.audit_replay().ok


def test_archiving_leaves_no_id_behind(tmp_path):
    with Gate(db := tmp_path / "store.db", "acme", clock := Clock()) as gate, serving(db, clock=clock) as url:
        gate.load(support_model("acme"))
        for credential in (gate.create_key("runtime").key, gate.issue_token(ROOT)):
            with Client(url, credential) as client:
                client.complete(client.authorize(*LARGE[:4], SIXTY), "succeeded")
                assert client.authorize(*LARGE[:4], {}).outcome == "deny"
        ids = partial(Removal(gate._engine.history).entries_under, "retry:")
        assert len(list(ids())) == 4
        clock.advance(days=100)
        gate.archive(keep="90d", to=tmp_path / "old")
        assert list(ids()) == []


def test_a_repeated_finish_keeps_the_approval_of_its_result(gate, asked):
    activate(gate, control_checkpoints=rule("output", "true", "require_approval"))
    decision = asked.authorize(*budgeted(gate))

    def verdict(request_id):
        told = {"args": SIXTY, "facts": {"output": "ok"}, "request_id": request_id}
        return asked.finish_call(decision.id, "succeeded", **told).verdict

    waiting = gate.approval(verdict("first").approval_id)
    gate.resolve(waiting, by="user:mia", decision="approved")
    assert verdict("second").allowed and verdict("second").allowed
    assert [approval.state for approval in gate.approvals(None)] == ["used"]


def test_an_objection_comes_back_too(gate, asked):
    activate(gate, control_checkpoints=rule("tool_execution", "true", "constrain", watermark=True))
    first, again = (asked.begin_call("agent:triage", "refund", ROOT, SIXTY, request_id="r") for _ in range(2))
    assert (again.decision, again.objection.reason) == (first.decision, "constraint_unsupported")
    assert len(logged(gate, "outcome")) == 1


def test_tries_that_race_get_one_decision(store_url):
    with Gate(store_url, "acme") as one, Gate(store_url, "acme") as other, ThreadPoolExecutor(4) as threads:
        one.load(support_model("acme"))
        call = budgeted(one)
        decisions = set(threads.map(lambda gate: gate.authorize(*call, request_id="r"), [one, other] * 4))
        assert [(d.id, d.allowed) for d in decisions] == [(logged(one)[0], True)]
        assert len(logged(one)) == 1


def test_tries_abandoned_while_postgres_is_paused_spend_once():
    with PostgresServer() as database, Gate(database.url(), "acme") as gate:
        gate.load(support_model("acme"))
        call, key = budgeted(gate), gate.create_key("runtime").key
        with (
            serving(database.url()) as url,
            Client(url, key) as client,
            Client(url, key, timeout=0.1) as hasty,
        ):
            assert client.check(*call).outcome != "deny"
            query = "SELECT pid FROM pg_stat_activity WHERE datname = 'postgres' AND pid <> pg_backend_pid()"
            processes = [pid for (pid,) in database.sql(query)]
            processes.append(int((database.data / "postmaster.pid").read_text().split()[0]))
            try:
                for pid in processes:
                    os.kill(pid, signal.SIGSTOP)
                with pytest.raises(Unavailable) as raised:
                    hasty.authorize(*call)
            finally:
                for pid in processes:
                    os.kill(pid, signal.SIGCONT)
            decision = client.authorize(*call, request_id=raised.value.request_id)
        assert (decision.allowed, logged(gate)) == (True, [decision.id])


@pytest.mark.parametrize(
    "request_id", [uuid4(), 7, "", " 0123456789"], ids=["uuid", "number", "empty", "space"]
)
def test_a_request_id_that_is_unfit_is_named(gate, request_id):
    denied = gate.authorize(*budgeted(gate), request_id=request_id)
    assert denied.reason == "invalid_request" and denied.message.startswith("request_id")
