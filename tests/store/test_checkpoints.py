"""SQLite's write-ahead log: who copies it into the file, how long it grows, and which commits are synced."""

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress

import pytest

from narrowgate import Gate
from narrowgate.graph.store import checkpoints

MODEL = {
    "tenant": "acme",
    "principals": ["user:alice"],
    "tools": ["read"],
    "grants": [{"id": "all", "to": "user:alice", "actions": "read", "resources": "doc:*"}],
}
ALICE_READS = "user:alice", "read", "doc:a"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def gate(path):
    with Gate(path) as gate:
        gate.load(MODEL)
        yield gate


def check(gate, times):
    assert all(gate.check(*ALICE_READS) for _ in range(times))


def records_in(path):
    with closing(sqlite3.connect(path)) as raw:
        assert raw.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return raw.execute("SELECT count(*) FROM log").fetchone()[0]


def file_grows_in_the_background(gate, path):
    """By fewer pages than it takes for SQLite itself to copy any."""
    before = path.stat().st_size
    check(gate, 600)
    gate._connection._checkpoints._latest.result()
    return path.stat().st_size > before


def test_one_thread_copies_the_logs_of_all_files(gate, path):
    with Gate(other_path := path.with_name("other.db")) as other:
        other.load(MODEL)
        assert file_grows_in_the_background(gate, path)
        assert file_grows_in_the_background(other, other_path)
    assert sum(thread.name.startswith("narrowgate-checkpoints") for thread in threading.enumerate()) == 1


def test_the_log_stays_bounded_under_steady_writes(gate, path):
    ((page,),) = gate._connection.fetch("PRAGMA page_size", ())
    check(gate, 2 * checkpoints.LOG_PAGES)
    assert os.path.getsize(f"{path}-wal") < 1.5 * checkpoints.LOG_PAGES * page


def test_the_log_starts_again_though_a_writer_overtakes_every_copy(gate, path, monkeypatch):
    connection, copy = gate._connection, checkpoints._copy
    connection.fetch("PRAGMA wal_autocheckpoint=0", ())
    monkeypatch.setattr(connection._checkpoints, "wrote", lambda _: None)
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as rival:

        def overtaken(copier):
            with suppress(sqlite3.OperationalError):
                rival.execute("UPDATE secrets SET value = value || 'x' WHERE name = 'small'")
            return copy(copier)

        rival.execute("PRAGMA wal_autocheckpoint=0")
        rival.execute("INSERT INTO secrets VALUES ('other', 'small', '')")
        rival.execute("INSERT INTO secrets VALUES ('other', 'large', zeroblob(?))", [checkpoints.LOG_BYTES])
        monkeypatch.setattr(checkpoints, "_copy", overtaken)
        checkpoints._checkpoint(path)
        check(gate, 1)
        assert os.path.getsize(f"{path}-wal") <= checkpoints.LOG_BYTES
    assert records_in(path) == 1


def test_closing_during_a_copy_leaves_one_whole_file(gate, path):
    made = 0
    while gate._connection._checkpoints._latest is None:
        check(gate, 1)
        made += 1
    gate.close()
    assert os.listdir(path.parent) == [path.name]
    assert records_in(path) == made


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_parent_and_child_both_go_on_copying_after_a_fork(gate, path):
    check(gate, 520)
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if file_grows_in_the_background(gate, path) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert file_grows_in_the_background(gate, path)
    assert records_in(path) == 520 + 2 * 600


def test_a_process_may_write_while_it_exits(gate, path):
    script = f"""
import atexit, narrowgate
gate = narrowgate.Gate({str(path)!r})
work = lambda: [gate.check{ALICE_READS!r} for _ in range(600)]
atexit.register(work)
work()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (done.stderr, records_in(path)) == ("", 1200)


@pytest.mark.parametrize("rests", [False, True])
def test_just_the_durable_commits_are_synced(gate, rests):
    def is_synced():
        ((level,),) = gate._connection.fetch("PRAGMA synchronous", ())
        if rests:
            gate._connection._rest(patience=0)
        return level == 2

    first = gate.authorize(*ALICE_READS)
    assert is_synced()
    second = gate.authorize(*ALICE_READS)
    assert is_synced()
    gate.check(*ALICE_READS)
    assert not is_synced()
    gate.complete(first, "unknown")
    assert is_synced()
    gate.complete(second, "succeeded")
    assert not is_synced()
