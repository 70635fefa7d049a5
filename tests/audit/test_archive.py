"""What an archiving moves, what the store still does, and what the archive does alone."""

import json
import threading
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest

from narrowgate import Gate, InvalidInput, Refused
from narrowgate.graph.audit import archive_reading, archiving, keeping
from narrowgate.graph.audit.archive_reading import Archive
from narrowgate.graph.audit.chains import Chains
from narrowgate.graph.base.progress import watched
from narrowgate.graph.store import log_index
from tests.audit.archives import assert_whole, ledger_kinds, replayed, rows, work
from tests.audit.support import OWN, PAY, START, Clock, places, sql, story, support_gate
from tests.rules.support import Desk
from tests.support.shared_data import ROOT

pytestmark = pytest.mark.usefixtures("small_steps")


def test_the_archive_alone_tells_what_the_store_did(store_url, tmp_path, run):
    gate, told = story(store_url)
    ids = [each.id for each in (told.paid, told.denied, told.own, told.asked, told.ran, told.revoked)]
    with gate:
        before = [gate.explain(id).to_dict() for id in ids], gate.log().to_dict()
    (moved,) = run("archive --keep 90d --to old --json --db", store_url).json
    assert (moved["records"], moved["tasks"]) == (9, 3) and moved["files"] > 1
    assert sql(store_url, "SELECT count(*) FROM log") == [(0,)]
    assert [run("explain --archive old --json", id).json for id in ids] == before[0]
    assert run("log --archive old --json").json == before[1]
    assert run("audit replay old").out == "ok: 6 confirmed, 0 differ\n"
    assert run("audit replay old --task task:payout-900 --json").json["confirmed"] == 3
    for line in (
        "audit verify old",
        f"audit verify {moved['folder']}",
        f"audit verify old --db '{store_url}'",
    ):
        assert run(line, "--json").json["records"] == 9
    assert "9 more were archived" in run("audit verify --db", store_url).out
    assert "has no decision" in run("explain --archive old", "0" * 28).err


def test_the_store_says_where_things_went(store_url, tmp_path, run):
    gate, told = story(store_url)
    told.clock.advance(days=100)
    with gate:
        gate.archive(keep="90d", to=tmp_path / "old")
        for ask in (
            lambda: gate.explain(told.ran.id),
            lambda: gate.complete(told.ran, "succeeded"),
            lambda: gate.finish_call(told.ran.id, "succeeded"),
            lambda: gate.task("task:payout-900"),
            lambda: gate.touched("task:payout-900"),
            lambda: gate.audit_replay(task="task:ticket-42"),
            lambda: gate.changes(revision=2),
            lambda: gate.who_can("refund", "order:900", at=START + timedelta(minutes=1)),
        ):
            with pytest.raises(InvalidInput, match=f"archived to {tmp_path}/old"):
                ask()
        # What was policy stays, with who made it.
        assert [c.operation for c in gate.changes().changes if c.operation != "archive"] == ["revoke", "load"]
        assert all(change.added_count >= len(change.added) for change in gate.changes().changes)
        assert gate.changes(revision=1).changes[0].added_count == len(
            gate.changes(revision=1).changes[0].added
        )
        assert gate.ended_tasks().tasks == []
    periods = [
        "log",
        "changes",
        "task ended",
        "audit replay",
        "touched user:alice",
        "touched user:alice --timeline",
    ]
    for line in periods:
        assert f"archived to {tmp_path}/old" in run(f"{line} --db", store_url).err, line
        assert run(f"{line} --since {told.clock():%Y-%m-%d} --db", store_url).err == "", line
    assert f"archived to {tmp_path}/old" in run("approvals list --state used --db", store_url).err
    assert run("approvals list --db", store_url).err == ""
    assert "lead-refunds" in run("rights grants --ended --db", store_url).out


def test_only_what_is_older_goes_and_the_rest_exports(store_url, tmp_path, run):
    desk = Desk(store_url, ttl="400d")
    work(desk, 3, "old")
    desk.advance(days=60)
    work(desk, 2, "new")
    late = desk.check(task="task:old-1")
    assert desk.gate.archive(keep="90d", to=tmp_path / "old").files == 0
    desk.advance(days=40)
    with desk.gate as gate:
        moved = gate.archive(keep="90d", to=tmp_path / "old")
        assert (moved.records, moved.tasks) == (12, 3)
        assert gate.archive(keep="90d", to=tmp_path / "old").files == 0
        assert (assert_whole(gate, tmp_path / "old"), gate.audit_replay().confirmed) == (21, 5)
        assert gate.explain(late.id).decision.reason == "task_closed"
        assert {each.task.id for each in gate.ended_tasks().tasks} == {"task:new-0", "task:new-1"}
        assert gate.who_can("read", at=desk.now - timedelta(days=50))
        gate.close_task("task:root")
        assert len(gate.ended_tasks().tasks) == 5
        gate.audit_export(tmp_path / "kept.jsonl")
    assert run("audit verify kept.jsonl").code == 0
    assert run("audit replay kept.jsonl").out == "ok: 5 confirmed, 0 differ\n"


def test_a_load_brings_back_no_revoked_grant_and_no_archived_task(tmp_path):
    gate, told = story()
    told.clock.advance(days=100)
    gate.archive(keep="90d", to=tmp_path)
    report = gate.load(ROOT / "fixtures/support.yaml")
    assert "task:ticket-42 has expired" in " ".join(report.warnings)
    assert gate.check("user:alice", "refund", args={"order_id": 900, "amount": 1}).reason == "no_grant"
    assert gate.check(*PAY, {"order_id": 900, "amount": 1}).reason == "task_expired"


@pytest.mark.parametrize("keep", ["0", "0d", "90", 90, "3m", "3 m", "1y", ""])
def test_a_time_to_keep_that_could_be_misread_removes_nothing(tmp_path, run, keep):
    desk = Desk(tmp_path / "narrowgate.db")
    work(desk, 1)
    desk.advance(days=1)
    with desk.gate as gate:
        with pytest.raises(InvalidInput):
            gate.archive(keep=keep, to=tmp_path / "old")
        for line in ("archive --to old --keep", "serve --port 0 --archive-to old --keep"):
            assert run(line, str(keep)).code == 2
        assert gate.archive(keep=timedelta(minutes=3), to=tmp_path / "old").records == 4


@pytest.mark.parametrize("url", ["s3://bucket/old", Path("gs://bucket/old"), "file:///old"], ids=str)
def test_a_url_is_not_taken_for_a_local_folder(tmp_path, run, url):
    desk = Desk(tmp_path / "narrowgate.db")
    work(desk, 1)
    desk.advance(days=1)
    with desk.gate as gate:
        with pytest.raises(InvalidInput, match="not a URL"):
            gate.archive(keep="1h", to=url)
        for line in ("archive --keep 1h --to", "serve --port 0 --keep 1h --archive-to"):
            assert run(line, str(url)).code == 2
        assert gate.archive(keep="1h", to="12:00/old").records == 4


def test_an_approval_that_is_not_found_may_be_in_the_archive(tmp_path):
    desk = Desk()
    work(desk, 1)
    with pytest.raises(InvalidInput, match=r"no approval 'apr-1'$"):
        desk.gate.approval("apr-1")
    desk.advance(days=1), desk.gate.archive(keep="1h", to=tmp_path)
    with pytest.raises(InvalidInput, match="was archived to"):
        desk.gate.approval("apr-1")


def test_sign_ins_leave_only_what_changed(store_url, tmp_path):
    desk = Desk(store_url)
    with desk.gate as gate:
        for groups in (*[["group:finance"]] * 8, [], []):
            gate.sync_principal("user:carol", groups, ttl="100d")
            assert gate.check("user:carol", "read")
            desk.advance(hours=1)
        (ended,) = gate.rights(ended=True).rights
        assert ended.target == "group:finance"
        gate.archive(keep="1s", to=tmp_path)
        assert len(rows(gate, "SELECT * FROM edges WHERE source = 'user:carol'")) == 2
        assert len(rows(gate, "SELECT * FROM revisions WHERE operation = 'sync_principal'")) == 3
        assert gate.rights(ended=True).rights == [ended] and gate.check("user:carol", "read")
        assert assert_whole(gate, tmp_path) == 11


def test_a_pruned_decision_is_not_promised_to_be_in_the_archive(tmp_path):
    desk = Desk()
    pruned = desk.check()
    desk.advance(days=1)
    desk.gate.audit_prune(desk.now)
    moved = desk.check()
    desk.advance(days=1)
    desk.gate.archive(keep="1h", to=tmp_path)
    for decision, ending in ((pruned, "gone for good$"), (moved, "as --archive$")):
        with pytest.raises(InvalidInput, match=ending):
            desk.gate.explain(decision.id)


def test_a_clock_that_ran_ahead_is_named(tmp_path):
    with support_gate(tmp_path / "a.db", Clock(START + timedelta(days=3650))) as wrong:
        wrong.check(*OWN)
    with Gate(tmp_path / "a.db", clock=Clock()) as gate:
        (warning,) = gate.archive(keep="1d", to=tmp_path / "old").warnings
        assert "clock ran ahead to 2036" in warning


def test_a_gate_that_slept_through_it_catches_up(store_url, tmp_path):
    desk = Desk(store_url)
    with desk.gate as gate, desk.open() as sleeper:
        assert sleeper.check("agent:worker", "send", task="task:child")
        gate.close_task("task:child")
        desk.start("task:new", ttl="1d")
        desk.advance(hours=1)
        gate.archive(keep="60s", to=tmp_path)
        assert sleeper.check("agent:worker", "send", task="task:child").reason == "task_closed"
        assert sleeper.check("agent:lead", "send", task="task:new")
        assert_whole(gate, tmp_path)


@pytest.mark.parametrize("wakes_to", ["check", "authorize", "close"])
def test_marks_go_in_time_though_their_writer_may_wake(store_url, tmp_path, wakes_to):
    clock = Clock()
    with support_gate(store_url, clock) as gate, Gate(store_url, clock=clock) as sleeper:
        sleeper.check(*OWN), sleeper.authorize(*OWN)
        checkpoint = gate.audit_checkpoint()
        for _ in range(2):
            clock.advance(days=2)
            gate.archive(keep="1d", to=tmp_path)
        assert rows(gate, "SELECT * FROM streams") == [] and "stream" not in ledger_kinds(gate)
        sleeper.close() if wakes_to == "close" else getattr(sleeper, wakes_to)(*OWN)
        assert assert_whole(gate, tmp_path) == 2 + (wakes_to != "close")
        assert places(gate.audit_verify(checkpoint)) == ""
        next(tmp_path.glob("acme-*")).rename(tmp_path / "moved")
        assert Archive(tmp_path / "moved", None).verify(checkpoint, gate._engine.history)
        assert "--db URL --checkpoint" in places(gate.audit_verify(checkpoint))
        assert gate.audit_verify(gate.audit_checkpoint())


def test_a_checkpoint_shows_a_tail_that_was_dropped_before_it_was_archived(tmp_path):
    gate, told = story(url := str(tmp_path / "a.db"))
    with gate:
        checkpoint = gate.audit_checkpoint()
    sql(url, "DELETE FROM log WHERE seq > 3")
    sql(url, "UPDATE streams SET seq = 3, hash = (SELECT hash FROM log WHERE seq = 3)")
    sql(url, "DELETE FROM secrets WHERE name = 'audit-verified'")
    with Gate(url, clock=told.clock) as gate:
        for _ in range(3):
            told.clock.advance(days=2)
            gate.archive(keep="1d", to=tmp_path / "old")
            assert gate.audit_verify() and "the checkpoint has number" in places(
                gate.audit_verify(checkpoint)
            )
        assert rows(gate, "SELECT * FROM streams") == []


def test_pruning_and_archiving_take_turns(store_url, tmp_path):
    desk = Desk(store_url)
    with desk.gate as gate:
        for turn in range(2):
            work(desk, 2, f"pruned{turn}")
            gate.log(action="send")  # so that the index has them
            assert gate.audit_prune(desk.now) == 8
            work(desk, 2, f"archived{turn}")
            gate.log(action="send")
            assert gate.archive(keep="0.5s", to=tmp_path).records == 8
        assert assert_whole(gate, tmp_path) == 16 == Archive(tmp_path, None).verify().pruned
        assert ledger_kinds(gate) == {"gone", "stream"} and rows(gate, "SELECT * FROM log_terms") == []


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE edges SET source = 'user:bob' WHERE label = 'desk'",
        "UPDATE edges SET ended = 4611686018427387904, ended_by = NULL WHERE label = 'lead-refunds'",
        "DELETE FROM edges WHERE label = 'lead-refunds'",
        "UPDATE revisions SET actor = 'user:bob' WHERE revision = 1",
        "UPDATE streams SET pruned_seq = 2",
        "UPDATE ledger SET value = replace(value, '\"archived\":9', '\"archived\":1') WHERE key = 'horizon'",
        "UPDATE ledger SET value = '[1]' WHERE key = 'horizon'",
        "DELETE FROM ledger WHERE key = 'horizon'",
        "DELETE FROM ledger WHERE key = (SELECT min(key) FROM ledger WHERE key LIKE 'gone:%')",
        "UPDATE ledger SET value = replace(value, 'user:', 'service:') WHERE key LIKE 'gone:%'",
    ],
)
def test_what_stays_behind_is_still_covered(tmp_path, run, edit):
    story(tmp_path / "a.db")[0].close()
    assert run("archive --keep 1d --to old --db a.db").code == run("audit verify --db a.db").code == 0
    sql(str(tmp_path / "a.db"), edit)
    assert run("audit verify --db a.db").code == 1


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE log SET at = at + 1 WHERE seq = 2",
        "DELETE FROM log WHERE seq = 2",
        "UPDATE log SET record = '[' WHERE seq = 2",
        "UPDATE edges SET source = 'user:bob' WHERE relation = 'starts'",
        "DELETE FROM edges WHERE relation = 'performs'",
        "UPDATE revisions SET actor = 'user:bob' WHERE revision = 1",
    ],
)
def test_an_edit_behind_the_last_checkpoint_is_neither_signed_over_nor_removed(tmp_path, edit):
    gate, told = story(url := str(tmp_path / "a.db"))
    with gate:
        first = gate.audit_checkpoint()
        sql(url, edit)
        later = gate.audit_checkpoint()
        assert (later.hash, later.streams) == (first.hash, first.streams)
        with pytest.raises(Refused, match="does not verify"):
            gate.archive(keep="1s", to=tmp_path / "old")
        if "log" in edit:
            with pytest.raises(Refused, match="does not verify"):
                gate.audit_prune(told.clock())
        assert not gate.audit_verify() and rows(gate, "SELECT count(*) FROM log")[0][0] >= 8


def test_checkpoints_prunes_and_archivings_read_only_what_is_new_or_goes(tmp_path, monkeypatch):
    desk, seen, follow = Desk(), [], Chains.follow_record
    work(desk, 20, "old")
    desk.gate.audit_checkpoint()
    monkeypatch.setattr(Chains, "follow_record", lambda self, entry: seen.append(1) or follow(self, entry))
    work(desk, 1, "new")
    checkpoint = desk.gate.audit_checkpoint()
    assert len(seen) == 4
    assert desk.gate.audit_prune(START + timedelta(seconds=1)) == 4 and len(seen) == 8
    assert desk.gate.archive(keep="19s", to=tmp_path).records == 4 and len(seen) == 12
    assert desk.gate.audit_verify(checkpoint).records == 76


def test_a_step_looks_only_a_little_past_what_is_old(tmp_path, monkeypatch):
    desk, read, streams = Desk(), [], keeping.whole_streams
    work(desk, 10)
    monkeypatch.setattr(keeping, "RECORDS_AT_ONCE", 1_000)
    monkeypatch.setattr(
        keeping, "whole_streams", lambda *given: (read.append(e) or e for e in streams(*given))
    )
    assert desk.gate.audit_prune(START + timedelta(seconds=1)) == 4 and len(read) < 8
    assert desk.gate.archive(keep="8s", to=tmp_path).records == 4
    assert max(entry.seq for entry in read) < 16


def test_a_checkpoint_takes_in_a_writer_whose_clock_is_behind(store_url):
    with support_gate(store_url) as slow, Gate(store_url, clock=Clock(START + timedelta(hours=1))) as fast:
        fast.check(*OWN), fast.audit_checkpoint()
        slow.authorize(*OWN), slow.authorize(*OWN)
        assert sorted(last["seq"] for last in fast.audit_checkpoint().streams.values()) == [1, 2]


def test_explaining_unpacks_only_the_files_that_it_needs(tmp_path, monkeypatch):
    desk, read, whole = Desk(), archive_reading.read_segment, []
    work(desk, 10, "before")
    decision = desk.authorize()
    work(desk, 10, "between")
    desk.gate.complete(decision, "failed")
    work(desk, 10, "after")
    assert desk.gate.archive(keep="0.5s", to=tmp_path).files > 15
    monkeypatch.setattr(archive_reading, "read_segment", lambda p, **o: whole.append(not o) or read(p, **o))
    assert "reported as failed" in str(Archive(tmp_path, None).explain(decision.id))
    assert sum(whole) <= 4


def test_two_at_once_beside_writers_move_everything_once(store_url, tmp_path, monkeypatch):
    monkeypatch.setattr(archiving, "PAGE", 64)
    with Gate(store_url, "acme") as gate:
        gate.load({"tenant": "acme", "principals": ["user:a", "agent:a"], "tools": ["read"]})
        gate.grant(to="tenant:acme", actions="read", resources="*")
    failures = []

    def write(gate):
        for _ in range(12):
            task = gate.start_task(principal="user:a", agent="agent:a", scope="read")
            assert gate.check("agent:a", "read", task=task) and gate.check("user:a", "read")
            gate.close_task(task)
            assert gate.check("agent:a", "read", task=task).reason == "task_closed"

    def archive(gate):
        for _ in range(5):
            gate.archive(keep="0.001s", to=tmp_path / "old")

    def within_gate(job):
        try:
            with Gate(store_url) as gate:
                job(gate)
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=within_gate, args=[job]) for job in (write, archive) * 2]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert failures == []
    with Gate(store_url) as gate:
        gate.archive(keep="0.001s", to=tmp_path / "old")
        assert assert_whole(gate, tmp_path / "old") == 72 == replayed(tmp_path / "old").confirmed


def test_the_command_takes_every_tenant_and_goes_on_past_a_broken_one(tmp_path, run):
    for tenant in ("acme", "broken", "zeta"):
        desk = Desk(tmp_path / "narrowgate.db", tenant)
        work(desk, 1)
        desk.gate.close()
    assert [each["tenant"] for each in run("archive --keep 1d --to old --tenant zeta --json").json] == [
        "zeta"
    ]
    sql(str(tmp_path / "narrowgate.db"), "DELETE FROM log WHERE tenant = 'broken' AND seq = 1")
    ran = run("archive --keep 1d --to old")
    assert ran.code == 1 and "acme: moved 4 records" in ran.out and "FAIL broken" in ran.out
    assert "(acme, zeta)" in run("audit replay old").err.replace(" and ", ", ")
    assert json.loads(run("audit verify old --tenant acme --json").out)["records"] == 4
    for bad in (
        "--to old",
        "--keep 1d",
        "--keep -1d --to old",
        "--keep 1d --to ''",
        "--keep 1d --to narrowgate.db",
    ):
        ran = run(f"archive --tenant acme {bad}")
        assert ran.code == 2 and "unexpected" not in ran.err


def test_every_long_loop_says_how_far_it_is(tmp_path, monkeypatch):
    desk, seen = Desk(), Counter()
    work(desk, 3)

    def watch(items, doing, total):
        for item in items:
            seen[doing] += 1
            yield item

    monkeypatch.setattr(log_index, "FILED_AT_ONCE", 5)
    monkeypatch.setattr(watched, "by", watch)
    desk.gate.unused(), desk.gate.audit_replay(), desk.gate.audit_export(tmp_path / "all.jsonl")
    desk.gate.audit_prune(START + timedelta(seconds=1)), desk.gate.archive(keep="0.5s", to=tmp_path)
    doing = ("indexing batches of records", "replaying decisions", "pruning records", "archiving records")
    assert [seen[each] for each in doing] == [3, 6, 4, 8]
    assert seen["verifying records"] >= 12 and seen["exporting rows"] > 12
