from datetime import UTC, datetime, timedelta

import pytest

from narrowgate import Gate, InvalidInput, Refused
from tests.rules.flow_support import MAIL, call, misled, send, start
from tests.store.support import all_stored_in

BOB, EVE = "bob@partner.example", "eve@evil.example"
RETURNS = {"urgent": {"one_of": [True, False]}, "total": {"min": 0, "max": 500}}


@pytest.fixture
def gate():
    with Gate() as gate:
        gate.load(MAIL)
        yield gate
        assert gate.audit_replay().ok


def hand_on(gate, task, scope=("read_*", "find_contact", "fetch", "save"), **more):
    return gate.delegate(task, by=task.agent, to="agent:reader", scope=scope, **more)


def test_a_run_shares_its_labels_across_handoffs_turns_and_restarts(store_url):
    with Gate(store_url) as gate:
        gate.load(MAIL)
        first = start(gate, request=f"Write to {BOB}")
        call(gate, hand_on(gate, first), "read_inbox")
        gate.close_task(first)
    with Gate(store_url) as gate:
        third = start(gate, continues=start(gate, continues=first))
        assert third.labels == {"untrusted"}
        assert send(gate, third, BOB)
        assert not send(gate, third, EVE)
        gate.vouch(third, request=f"and to {EVE}")
        assert send(gate, third, EVE)
        assert start(gate).labels == set()
        with pytest.raises(Refused, match="not a task of user:bob"):
            start(gate, principal="user:bob", continues=first)
        assert gate.audit_verify().ok


def test_what_vouches_is_nowhere_in_the_store(tmp_path):
    with Gate(tmp_path / "gate.db") as gate:
        gate.load(MAIL)
        told = {"id": "task:a", "request": "ask zanzibar", "named": {"email": "quokka@x.example"}}
        task = start(gate, **told)
        assert start(gate, **told) == task
        with pytest.raises(Refused, match="another call"):
            start(gate, **told | {"request": "ask zanzibar again"})
        gate.vouch(task, request="zanzibar too", named={"file": "quokka"})
        gate.complete(call(gate, task, "find_contact"), "succeeded", result={"email": "wombat@x.example"})
        assert gate.log(kind="vouch").records[0].details["named"] == {"file": 1}
    stored = all_stored_in(tmp_path)
    assert b"task:a" in stored
    assert not any(word in stored for word in (b"zanzibar", b"quokka", b"wombat"))


def test_only_a_person_makes_a_request(gate):
    for other in ({"origin": "agent"}, {"origin": "system"}, {"principal": "service:cron"}):
        with pytest.raises(InvalidInput, match="origin human"):
            start(gate, request=BOB, **other)
    with pytest.raises(InvalidInput, match="own words"):
        gate.vouch(hand_on(gate, start(gate)), request=BOB)
    assert start(gate, origin="agent").labels == {"untrusted"}
    assert start(gate, request="Answer this:\n> hello").labels == {"untrusted"}


def test_flow_changes_nothing_until_it_is_on_and_trusts_no_older_run():
    gate = Gate()
    gate.load({key: value for key, value in MAIL.items() if key != "flow"})
    older = misled(gate, request=BOB)
    sent = send(gate, older, EVE)
    assert (sent.allowed, sent.flow, gate.task(older).labels) == (True, None, set())
    gate.load(MAIL)
    newer = start(gate)
    gate.load(MAIL | {"flow": {"unvouched": "deny"}})
    assert send(gate, newer, EVE)
    assert not send(gate, older, EVE)
    assert not send(gate, start(gate, continues=older), EVE)


def test_a_files_tasks_are_told_too():
    gate, task = Gate(), {"principal": "user:alice", "agent": "agent:mail", "scope": "*"}
    first = task | {"id": "task:a", "request": BOB, "labels": "untrusted"}
    tasks = [first, task | {"id": "task:b", "continues": "task:a"}]
    gate.load(MAIL | {"tasks": tasks})
    assert not gate.load(MAIL | {"tasks": tasks}).changed
    assert send(gate, gate.task("task:b"), BOB)
    assert not send(gate, gate.task("task:b"), EVE)


def test_a_sealed_handoff_keeps_only_untrusted_and_its_findings_to_itself(gate):
    parent = start(gate)
    child = hand_on(gate, parent, returns=RETURNS)
    below = hand_on(gate, child, ["read_inbox", "find_contact", "save"])
    call(gate, below, "read_inbox")
    gate.complete(call(gate, below, "find_contact"), "succeeded", result={"email": BOB})
    assert call(gate, below, "save", name="a").reason == "sealed_write"
    assert "save" not in gate.tools(child.agent, child)
    assert (gate.task(child).labels, gate.task(parent).labels) == ({"untrusted"}, set())
    call(gate, child, "read_doc", path="hr/pay")
    assert gate.task(parent).labels == {"private"}
    with pytest.raises(Refused, match="sealed"):
        start(gate, continues=below)
    call(gate, parent, "read_inbox")
    assert not call(gate, parent, "invite", people={"email": BOB})


def test_a_sealed_handoff_gives_one_answer_made_of_its_returns(gate):
    child = hand_on(gate, start(gate), returns=RETURNS)
    good = {"urgent": True, "total": 5.0}
    wrongs = [{"urgent": 1}, {"urgent": EVE}, {"total": 5.5}, {"total": True}, {"total": 501}, {EVE: 1}]
    for wrong in [*(good | each for each in wrongs), {"urgent": True}, EVE]:
        with pytest.raises(Refused) as refusal:
            gate.close_task(child, result=wrong)
        assert refusal.value.reason == "outside_returns"
        assert EVE not in str(refusal.value)
    assert repr(gate.close_task(child, result=good)) == "{'total': 5, 'urgent': True}"
    assert gate.close_task(child, result=good) == good
    with pytest.raises(Refused, match="no other answer"):
        gate.close_task(child, result=good | {"total": 6})
    with pytest.raises(Refused, match="without returns"):
        gate.close_task(start(gate), result=good)


@pytest.mark.parametrize(
    "returns", [{}, {"a": {"glob": "*"}}, {"a": {"min": 0}}, {"a": {"min": 0, "max": 0.5}}]
)
def test_returns_admits_no_open_answer(gate, returns):
    with pytest.raises(InvalidInput, match="returns"):
        hand_on(gate, start(gate), returns=returns)


def test_a_root_continues_one_that_has_expired():
    now = [datetime(2026, 6, 1, tzinfo=UTC)]
    gate = Gate(clock=lambda: now[0])
    gate.load(MAIL)
    first = start(gate, request=BOB)
    now[0] += timedelta(days=1)
    assert gate.vouch(first, labels="untrusted").state == "expired"
    second = start(gate, continues=first)
    assert send(gate, second, BOB)
    assert not send(gate, second, EVE)
