"""An archiving takes nothing from a run that can go on, frees no id or key, and leaves nothing else."""

import pytest

from narrowgate import Gate, InvalidInput, Refused
from narrowgate.graph.audit import leftovers
from tests.audit.archives import assert_whole, ledger_kinds, rows
from tests.audit.support import Clock
from tests.changes.test_profiles import model as with_profile
from tests.changes.test_profiles import talk
from tests.rules import flow_support as flow
from tests.rules.support import Desk, contract
from tests.rules.test_spending import CONFIRM_FIRST, DAILY, KEY, trajectory

pytestmark = pytest.mark.usefixtures("small_steps")
STRANGER = "eve@elsewhere.example"


@pytest.fixture
def later(tmp_path):
    def later(gate, clock, days=3):
        clock.advance(days=days)
        moved = gate.archive(keep="1d", to=tmp_path / "old")
        assert_whole(gate, tmp_path / "old")
        return moved

    return later


def test_ids_and_keys_stay_taken(store_url, later):
    desk = Desk(store_url)
    with desk.gate as gate:
        desk.do("send", KEY)
        unsure = desk.do("read", KEY, status="unknown")
        unreported = desk.authorize("confirm", KEY)
        gate.close_task("task:root")
        later(gate, desk)
        for id in ("task:root", "task:grandchild"):
            with pytest.raises(Refused, match="never used again"):
                desk.start(id)
            assert desk.check(task=id).reason == "task_closed"
        desk.start("task:new")
        reasons = [desk.authorize(tool, KEY, "task:new").reason for tool in ("send", "read", "confirm")]
        assert reasons == ["duplicate_call", "side_effect_unknown", "side_effect_unknown"]
        gate.reconcile(unsure, "failed"), gate.complete(unreported, "failed")
        assert desk.do("read", KEY, "task:new") and desk.do("confirm", KEY, "task:new")
        later(gate, desk, 30)
        assert ledger_kinds(gate) == {"gone", "key", "stream"}


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_request_that_is_sent_again_is_not_let_through_again(store_url, later, is_pruned):
    desk = Desk(store_url, ttl="100d")
    with desk.gate as gate:
        tries = [
            lambda: desk.authorize(request_id="settled-0123456789"),
            lambda: desk.authorize(request_id="lost-0123456789"),
            lambda: gate.authorize("user:alice", "send", request_id="no-task-0123456789"),
        ]
        settled, _, _ = (first() for first in tries)
        gate.complete(settled, "succeeded")
        if is_pruned:
            desk.advance(seconds=1), gate.audit_prune(desk.now)
        later(gate, desk)
        for again in tries:
            with pytest.raises(Refused, match="no longer in the log"):
                again()
        gate.close_task("task:root")
        later(gate, desk)
        assert rows(gate, "SELECT key FROM ledger WHERE key > 'retry' AND key < 'retrz'") == [
            ("retry:no-task-0123456789",)
        ]
        assert [again().reason for again in tries[:2]] == ["task_closed"] * 2
        later(gate, desk)
        assert ledger_kinds(gate) == {"gone", "call", "retry", "stream"}


def test_a_pruned_request_id_goes_no_sooner_than_its_record_would_have(store_url, tmp_path, later):
    desk = Desk(store_url)
    with desk.gate as gate:
        gate.complete(desk.authorize(request_id="in-task-0123456789"), "succeeded")
        gate.complete(gate.authorize("user:alice", "send", request_id="no-task-0123456789"), "succeeded")
        gate.close_task("task:root")
        desk.advance(seconds=1), gate.audit_prune(desk.now)
        desk.advance(hours=12), gate.archive(keep="1d", to=tmp_path / "old")
        with pytest.raises(Refused, match="no longer in the log"):
            gate.authorize("user:alice", "send", request_id="no-task-0123456789")
        later(gate, desk)
        assert ledger_kinds(gate) <= {"gone", "stream"}


def test_a_live_root_keeps_what_its_archived_children_did(store_url, later):
    desk = Desk(store_url, ttl="100d", budget={"paid": 10})
    with desk.gate as gate:
        desk.activate(trajectory_policy=trajectory(CONFIRM_FIRST, DAILY | {"window": "task"}))
        desk.do("confirm"), desk.do("send", {"amount": 90}), desk.do("pay", {"amount": 6})
        unreported = desk.authorize("pay", {"amount": 3})
        desk.authorize("read")
        desk.do("confirm", {"n": 1}, status="unknown")
        gate.close_task("task:child")
        later(gate, desk)
        assert rows(gate, "SELECT * FROM edges WHERE relation = 'delegates'") == []

        def reason(tool, **args):
            return desk.check(tool, args, "task:root").reason

        assert [reason("pay", amount=2), reason("pay", amount=1)] == ["budget_exceeded", "granted"]
        assert [reason("send", amount=11), reason("send", amount=10)] == [
            "cumulative_limit_exceeded",
            "granted",
        ]
        assert reason("confirm", n=1) == "side_effect_unknown"
        gate.complete(unreported, "failed")
        assert reason("pay", amount=4) == "granted"
        later(gate, desk, 200)
        assert len(rows(gate, "SELECT * FROM ledger WHERE key > 'call:' AND key < 'call;'")) == 1
        assert ledger_kinds(gate) == {"gone", "call", "stream"}  # the unknown one


def test_a_days_counter_goes_only_once_the_day_is_over(tmp_path, later):
    desk = Desk()
    desk.activate(trajectory_policy=trajectory(DAILY))
    desk.do("send", {"amount": 100})
    desk.gate.close_task("task:root")
    desk.advance(hours=2)
    assert desk.gate.archive(keep="1h", to=tmp_path / "old").tasks == 3
    desk.start("task:new", ttl="1h")
    assert desk.authorize("send", {"amount": 1}, "task:new").reason == "cumulative_limit_exceeded"
    later(desk.gate, desk)
    assert "counter" not in ledger_kinds(desk.gate)


def test_an_open_approval_stays_with_its_call(store_url, later):
    desk = Desk(store_url, ttl="100d")
    with desk.gate as gate:
        desk.activate(approval_contracts=[contract()], approvals={"escalation_sla_minutes": 10 * 24 * 60})
        desk.advance(minutes=1)
        asked = desk.authorize()
        assert asked.approval_id in later(gate, desk).warnings[0]
        desk.activate("other", trajectory_policy=trajectory(DAILY) | {"applies_to": ["pay"]})
        desk.answer(asked)
        later(gate, desk)
        assert desk.do().reason == "approved"
        later(gate, desk)
        assert rows(gate, "SELECT * FROM approvals") == []


def test_a_run_keeps_its_labels_and_values_until_its_last_root_goes(store_url, later):
    with Gate(store_url, clock=(clock := Clock())) as gate:
        gate.load(flow.MAIL)
        task = first = flow.misled(gate, request="write to pat@other.example")
        gate.note_history(task, calls=["call-1"])
        gate.authorize(task.agent, "write_draft", task=task, request_id="request-0123456789")
        asked = flow.send(gate, task, "kim@other.example")
        gate.resolve(asked.approval_id, by="user:alice", decision="approved", remember=True)
        assert flow.send(gate, task, "kim@other.example")
        for _ in range(3):
            ended, task = task, flow.start(gate, continues=task.id, ttl="50d")
            gate.close_task(ended)
            later(gate, clock)
            assert gate.task(task).labels == {"untrusted"} and not flow.send(gate, task, STRANGER)
            assert flow.send(gate, task, "pat@other.example") and flow.send(gate, task, "kim@other.example")
        with pytest.raises(Refused, match="archived with its labels"):
            flow.start(gate, continues=first.id)
        later(gate, clock, 100)
        later(gate, clock)
        assert ledger_kinds(gate) <= {"gone", "stream"}
        assert rows(gate, "SELECT * FROM approvals") == []


def test_the_next_run_sweeps_what_a_stopped_one_had_released(store_url, tmp_path, later, monkeypatch):
    with Gate(store_url, clock=(clock := Clock())) as gate:
        gate.load(flow.MAIL)
        gate.close_task(flow.start(gate, request="write to pat@other.example"))
        live = flow.misled(gate, request="write to pat@other.example", ttl="50d")
        phrases = "SELECT key FROM ledger WHERE key > 'vouched:' AND key < 'vouched;'"
        both = len(rows(gate, phrases))
        with monkeypatch.context() as patched:
            patched.setattr(leftovers, "sweep_released", lambda engine: None)
            later(gate, clock)
        assert len(rows(gate, phrases)) == both
        later(gate, clock)
        assert len(rows(gate, phrases)) == both / 2 and "released" not in ledger_kinds(gate)
        assert flow.send(gate, live, "pat@other.example")


def test_a_prompt_is_not_the_persons_once_the_records_of_what_came_before_are_gone(later):
    gate = Gate(clock=(clock := Clock()))
    gate.load(flow.MAIL)
    task = flow.misled(gate, ttl="50d")
    later(gate, clock)
    gate.note_history(task, prompt=f"write to {STRANGER}")
    assert not flow.send(gate, task, STRANGER)


def test_a_conversation_keeps_its_account_or_is_refused(store_url, tmp_path, later):
    with Gate(store_url, clock=(clock := Clock())) as gate:
        gate.load(with_profile())
        for expected in ("granted", "granted", "granted", "budget_exceeded"):
            task = talk(gate)
            assert gate.authorize("agent:a", "read", task=task).reason == expected
            clock.advance(hours=20)
            gate.archive(keep="1d", to=tmp_path / "old")
        assert len(rows(gate, "SELECT * FROM edges WHERE relation = 'starts'")) < 4
        later(gate, clock)
        with pytest.raises(Refused, match="--profile work --conversation c1 --afresh"):
            talk(gate)
        assert talk(gate, afresh=True).id == talk(gate).id
        assert gate.authorize("agent:a", "read", task=talk(gate))
        with pytest.raises(InvalidInput, match="archived"):
            gate.vouch(task, labels=["untrusted"])
