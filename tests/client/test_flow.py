import pytest

from narrowgate import Client, Gate, Refused
from tests.rules.flow_support import MAIL, call, misled, send, start

BOB, EVE = "bob@partner.example", "eve@evil.example"
SEALED = {"by": "agent:mail", "to": "agent:reader", "scope": "read_inbox"}
RETURNS = {"urgent": {"one_of": [True, False]}}


@pytest.fixture
def client(server, request):
    with Gate(server.db, request.node.name, server.clock) as gate:
        gate.load(
            MAIL | {"tenant": gate.tenant, "grants": [MAIL["grants"][0] | {"to": f"tenant:{gate.tenant}"}]}
        )
        with Client(server.url, gate.create_key("runtime").key) as client:
            yield client


def test_flow_over_http(client):
    task = misled(client, request="Write to Bob")
    assert client.task(task).labels == {"untrusted"}
    assert client.approval(send(client, task, BOB).approval_id).flow["targets"][0]["value"] == BOB
    client.complete(call(client, task, "find_contact"), "succeeded", result={"email": BOB, "photo": object()})
    client.complete(call(client, task, "find_contact").id, "succeeded", result={"email": "c@x.example"})
    client.vouch(task, named={"email": EVE})
    assert send(client, start(client, continues=task), [BOB, EVE, "c@x.example"])
    child = client.delegate(task, **SEALED, returns=RETURNS)
    assert client.close_task(child, result={"urgent": True}) == {"urgent": True}
    assert client.close_task(task) is None


def test_a_token_cannot_vouch_seal_or_give_a_sealed_result(client, server):
    task = start(client)
    child = client.delegate(task, **SEALED, returns=RETURNS)
    with Client(server.url, client.issue_token(task)) as agent:
        for attempt in (
            lambda: agent.vouch(task, named={"email": EVE}),
            lambda: agent.delegate(task, **SEALED, returns=RETURNS),
            lambda: agent.close_task(child, result={"urgent": True}),
        ):
            with pytest.raises(Refused) as refusal:
                attempt()
            assert refusal.value.reason == "forbidden"


@pytest.mark.parametrize("report", ["complete", "finish_call"])
def test_a_result_that_comes_with_a_token_vouches_for_nothing(client, server, report):
    task = misled(client)
    read = call(client, task, "find_contact")
    with Client(server.url, client.issue_token(task)) as agent:
        getattr(agent, report)(read.id, "succeeded", result={"email": EVE})
    assert send(client, task, EVE).outcome == "approval_required"
    getattr(client, report)(read.id, "succeeded", result={"email": EVE})
    assert send(client, task, EVE, "the runtime has now said the same")
