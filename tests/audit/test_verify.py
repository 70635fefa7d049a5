import json
import threading
from contextlib import closing
from datetime import timedelta

import pytest

from narrowgate import Gate, InvalidInput, Refused, Unavailable
from narrowgate.graph.audit import keeping, verify
from narrowgate.graph.audit.verify import Verifier
from narrowgate.graph.base import times
from narrowgate.graph.store.connection import connect
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log import Entry, entry_hash, stream_start
from narrowgate.graph.store.tables import EDGES, LOG, REVISIONS, STREAMS, TENANTS
from tests.audit.support import OWN, START, Clock, places, sql, story, support_gate


@pytest.fixture
def told(store_url):
    gate, told = story(store_url)
    with gate:
        told.checkpoint = gate.audit_checkpoint()
    return told


def verified(url, checkpoint=None):
    with closing(connect(url)) as connection:
        return Verifier(History(connection, "acme"), checkpoint).run()


def entries(url):
    return list(map(Entry.of, sql(url, f"SELECT {', '.join(LOG.c.keys())} FROM log ORDER BY position")))


def after_each_edit(url, table, number):
    """Each row with each of its columns changed, and with the row removed; then what verify says."""
    with closing(connect(url)) as connection:
        mark = "?" if url.startswith("sqlite") else "%s"
        for values in connection.fetch(f"SELECT {', '.join(table.c.keys())} FROM {table.name}", ()):
            row = dict(zip(table.c.keys(), values, strict=True))
            edits = {"removed": (f"DELETE FROM {table.name}", [])}
            for column in table.c:
                old = row[column.name]
                more = {int: 1000, bytes: b" ", str: " "}[column.type.python_type]
                new = more if old is None else old + more
                edits[column.name] = f'UPDATE {table.name} SET "{column.name}" = {mark}', [new]
            for name, (statement, given) in edits.items():
                connection.begin(None, False)
                assert connection.execute(f"{statement} WHERE {number} = {mark}", [*given, row[number]]) == 1
                result = Verifier(History(connection, "acme")).run()
                connection.rollback()
                assert not result, f"{table.name}.{name} of {row} went unnoticed"
                yield row, name, places(result)


def test_an_untouched_log_verifies(store_url, told):
    result = verified(store_url, told.checkpoint)
    assert (result.ok, result.records, result.problems) == (True, 9, [])


def test_each_column_of_each_record_is_covered_and_its_place_named(store_url, told):
    found = list(after_each_edit(store_url, LOG, "seq"))
    assert len(found) == 9 * (len(LOG.c) + 1)
    for row, column, said in found:
        assert row["stream"] in said and f"number {row['seq']}" in said, (column, said)
        if column in ("kind", "at", "task", "record", "hash") and row["seq"] < 9:
            assert said.count("\n") == 0 and said.startswith(f"record {Entry.of(tuple(row.values())).id}")


def test_each_column_of_each_revision_and_edge_is_covered(store_url):
    with Gate(store_url, "acme") as gate:
        gate.load({"tenant": "acme", "principals": ["user:a"], "tools": ["read"]})
        gate.grant(to="user:a", actions="read", resources="*", id="g", ttl="1h")
        gate.revoke("g")
        gate.add("user:a", "member", "group:b")
    for row, column, said in after_each_edit(store_url, REVISIONS, "revision"):
        assert f"revision {row['revision']}" in said, (column, said)
    for row, column, said in after_each_edit(store_url, EDGES, "id"):
        named = [f"edge {row['id']}", f"revision {row['added']}", f"revision {row['ended']}"]
        assert any(place in said for place in named), (column, said)


def test_the_heads_are_covered(store_url, told):
    assert list(after_each_edit(store_url, TENANTS, "tenant"))
    for column, value in [("seq", 8), ("seq", 10), ("hash", "'x'"), ("pruned_seq", 1), ("stream", "'x'")]:
        ((old,),) = sql(store_url, f"SELECT {STREAMS.c[column].name} FROM streams")
        sql(store_url, f"UPDATE streams SET {column} = {value}")
        assert "stream " in places(verified(store_url))
        sql(store_url, f"UPDATE streams SET {column} = {'NULL' if old is None else repr(old)}")
    assert verified(store_url)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ("DELETE FROM log WHERE seq > 6", "the stream's mark has numbers 7 to 9"),
        ("DELETE FROM log", "all its records were removed"),
        ("DELETE FROM log WHERE seq < 3", "before it: numbers 1 to 2"),
        ("UPDATE log SET position = position + 90000000 WHERE seq = 2", "number 2): out of order"),
        ("UPDATE log SET seq = 5 - seq WHERE seq IN (2, 3)", "its number now reads 3"),
        ("UPDATE tenants SET revision = 1", "revision 2: it lies past the tenant's head"),
        (
            f"UPDATE edges SET ended = {times.NEVER}, ended_by = NULL WHERE label = 'lead-refunds'",
            "revision 5",
        ),
        (
            "INSERT INTO edges SELECT tenant, 9000, source, relation, target, label, data, not_before,"
            f" expires_at, owner, 1, key, {times.NEVER}, NULL, packed, base FROM edges"
            " WHERE label = 'lead-refunds'",
            "edge 9000: no revision added",
        ),
    ],
)
def test_the_command_exits_1_and_names_the_place(store_url, told, run, damage, said):
    assert run("audit verify --db", store_url).code == 0
    sql(store_url, damage)
    ran = run("audit verify --db", store_url)
    assert ran.code == 1 and said in ran.out


@pytest.mark.parametrize("table", ["log", "edges", "revisions", "streams", "tenants"])
def test_a_value_of_the_wrong_type_is_a_finding_and_not_a_crash(tmp_path, run, table):
    story(tmp_path / "a.db")[0].close()
    for _, column, *_ in sql(str(tmp_path / "a.db"), f"SELECT * FROM pragma_table_info('{table}')")[1:]:
        (copy := tmp_path / f"{column}.db").write_bytes((tmp_path / "a.db").read_bytes())
        sql(str(copy), f"UPDATE OR IGNORE {table} SET \"{column}\" = x'ff'")
        assert run("audit verify --db", copy).code == 1, column


def test_only_a_checkpoint_shows_a_tail_dropped_with_its_mark(store_url, told, run, tmp_path):
    (tmp_path / "kept.json").write_text(run("audit checkpoint --db", store_url).out)
    sql(store_url, "DELETE FROM log WHERE seq > 3")
    sql(store_url, "UPDATE streams SET seq = 3, hash = (SELECT hash FROM log WHERE seq = 3)")
    assert verified(store_url)
    ran = run("audit verify --checkpoint kept.json --db", store_url)
    assert ran.code == 1 and "the checkpoint has numbers 4 to 9" in ran.out
    for table in ("log", "streams", "edges", "revisions", "tenants"):
        sql(store_url, f"DELETE FROM {table}")
    ran = run("audit verify --checkpoint kept.json --db", store_url)
    assert ran.code == 1 and "all its records were removed" in ran.out and "revisions 1 to 5" in ran.out


def test_only_a_checkpoint_shows_a_rehashed_log(store_url, told):
    sql(store_url, "UPDATE log SET record = replace(record, 'deny', 'allow') WHERE seq = 2")
    link = stream_start("acme", entries(store_url)[0].stream)
    for e in entries(store_url):
        link = entry_hash(link, e.position, e.seq, e.kind, e.at, e.task, e.record.encode())
        plain = f"record = '{e.record}', hash = '{link}', packed = NULL"
        sql(store_url, f"UPDATE log SET {plain} WHERE seq = {e.seq}")
    sql(store_url, f"UPDATE streams SET hash = '{link}'")
    assert verified(store_url)
    assert "not as in the checkpoint" in places(verified(store_url, told.checkpoint))


def test_a_checkpoint_covers_a_tail_that_its_writer_has_not_marked(store_url):
    with support_gate(store_url) as writer, Gate(store_url) as auditor:
        writer.check(*OWN), writer.check(*OWN)
        checkpoint = auditor.audit_checkpoint()
        sql(store_url, "DELETE FROM log WHERE seq = 2")
        assert auditor.audit_verify() and not auditor.audit_verify(checkpoint)


def test_a_checkpoint_must_be_unedited_and_this_logs_own():
    gate, other = story()[0], story()[0]
    kept = json.loads(json.dumps(gate.audit_checkpoint().to_dict()))
    assert "d" not in kept["public_key"] and gate.audit_verify(kept)
    for edit in ({"streams": {}}, {"revision": 1}, {"signature": "x"}, {"public_key": {}}):
        assert "signature does not fit" in places(gate.audit_verify(kept | edit))
    assert "another key" in places(gate.audit_verify(other.audit_checkpoint()))
    assert "the history up to it was rewritten" in places(gate.audit_verify(other.audit_checkpoint()))
    for bad in ({}, "kept.json", 7, kept | {"tenant": "other"}):
        with pytest.raises(InvalidInput):
            gate.audit_verify(bad)


def test_a_broken_log_is_not_signed_pruned_or_exported(store_url, tmp_path):
    gate, told = story(store_url)
    gate.close()
    sql(store_url, "DELETE FROM log WHERE seq = 2")
    with Gate(store_url, clock=told.clock) as gate:
        for call, *given in [
            (gate.audit_checkpoint,),
            (gate.audit_prune, told.clock()),
            (gate.audit_export, tmp_path / "out"),
        ]:
            with pytest.raises(Refused, match="not_intact"):
                call(*given)
    assert len(entries(store_url)) == 8 and not (tmp_path / "out").exists()


def test_a_pruned_log_verifies_against_older_and_newer_checkpoints(store_url, told, monkeypatch):
    monkeypatch.setattr(keeping, "RECORDS_AT_ONCE", 3)
    with Gate(store_url, clock=told.clock) as gate:
        kept = [told.checkpoint]
        for minutes, count in [(4, 4), (4, 0), (10, 6), (13, 3)]:
            gate.check(*OWN)
            told.clock.advance(minutes=1)
            assert gate.audit_prune(START + timedelta(minutes=minutes)) == count
            kept.append(gate.audit_checkpoint())
            assert all(map(gate.audit_verify, kept)) and gate.audit_replay()
        last = gate.check(*OWN)
        result, change = gate.audit_verify(kept[0]), gate.changes(limit=1).changes[0]
        assert (result.ok, result.records, result.pruned) == (True, 1, 13)
        assert [record.id for record in gate.log().records] == [last.id]
        assert (change.operation, change.added[0]["carries"]["before"]) == ("prune", "2026-06-01T09:13:00Z")
        with pytest.raises(InvalidInput, match="future"):
            gate.audit_prune("2027-01-01")


def test_a_prune_that_no_revision_records_is_found(store_url, told):
    sql(store_url, "UPDATE streams SET pruned_seq = 3, pruned_hash = (SELECT hash FROM log WHERE seq = 3)")
    sql(store_url, "DELETE FROM log WHERE seq <= 3")
    assert "not what the revisions record" in places(verified(store_url))


def prune_past_the_date(monkeypatch, records):
    oldest, room = keeping.Remover.oldest, iter([records, 0])
    monkeypatch.setattr(keeping.Remover, "oldest", lambda self, before: oldest(self, before, next(room)))


def test_a_prune_that_took_more_than_it_says_is_found_by_a_checkpoint(monkeypatch):
    gate, _ = story()
    checkpoint = gate.audit_checkpoint()
    prune_past_the_date(monkeypatch, 9)
    assert gate.audit_prune(START) == 9
    assert "later than any prune's date" in places(gate.audit_verify(checkpoint))


def test_a_prune_during_a_verification_is_not_called_tampering(store_url, told):
    with Gate(store_url, clock=told.clock) as gate:
        verifier = Verifier(gate._engine.history)
        gate.audit_prune(told.clock())
        with pytest.raises(Unavailable, match="being pruned"):
            verifier.run()


def test_records_committed_behind_the_reader_leave_no_gap(store_url, monkeypatch):
    early = Clock()
    with (
        support_gate(store_url, early) as slow,
        Gate(store_url, clock=Clock(START + timedelta(hours=1))) as fast,
    ):
        slow.check(*OWN)
        fast.filter("user:bob", "read_ticket", ["ticket:42"] * 300)
        fast._clock.advance(hours=2)
        fast.check(*OWN)
        whole = verify.whole_streams

        def while_writing(*given):
            for number, entry in enumerate(whole(*given)):
                if number == 10:
                    slow.check(*OWN), slow.check(*OWN)
                    early.advance(hours=2)
                    slow.check(*OWN)
                yield entry

        monkeypatch.setattr(verify, "whole_streams", while_writing)
        result = fast.audit_verify()
    assert (result.problems, result.records) == ([], 305)


def test_verify_and_export_work_while_others_write(store_url, tmp_path, run):
    support_gate(store_url).close()

    def write(number, log):
        with Gate(store_url, log=log, clock=Clock()) as gate:
            for turn in range(20):
                gate.filter("user:bob", "read_ticket", ["ticket:42"] * 5), gate.check(*OWN)
                gate.add(f"user:u{number}", "member", "group:x", ttl=turn + 1)

    writers = [threading.Thread(target=write, args=pair) for pair in enumerate(["sync", "buffered"])]
    with Gate(store_url, clock=Clock()) as gate:
        checkpoint = gate.audit_checkpoint()
        for writer in writers:
            writer.start()
        try:
            for turn in range(2):
                assert gate.audit_verify(checkpoint).problems == []
                checkpoint = gate.audit_checkpoint()
                gate.audit_export(tmp_path / f"{turn}.jsonl")
        finally:
            for writer in writers:
                writer.join()
        assert gate.audit_replay().confirmed == 240
    for turn in range(2):
        assert run(f"audit verify {turn}.jsonl").code == run(f"audit replay {turn}.jsonl").code == 0


def test_a_backdated_prune_of_part_of_a_stream_is_found_by_a_checkpoint(monkeypatch):
    gate, told = story()
    for _ in range(3):
        told.clock.advance(days=1)
        gate.check(*OWN)
    checkpoint = gate.audit_checkpoint()
    assert gate.audit_prune("2026-06-02") == 9 and gate.audit_verify(checkpoint)
    prune_past_the_date(monkeypatch, 1)
    assert gate.audit_prune("2026-06-02") == 1
    assert "later than any prune's date" in places(gate.audit_verify(checkpoint))
