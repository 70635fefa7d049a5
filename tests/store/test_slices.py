"""A large load on SQLite: other tenants write meanwhile, and it is still whole or absent."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest

from narrowgate import Gate, InvalidInput, Unavailable
from narrowgate.graph.base import limits
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.changes import loading
from narrowgate.graph.store import history, slices, turns

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a load is one transaction")
PEOPLE = [f"user:u{number}" for number in range(400)]
SMALL = {"tenant": "big", "principals": ["user:a", "agent:a"], "tools": ["read"]}
SMALL["grants"] = [{"id": "small", "to": "user:a", "actions": "read", "resources": "*"}]
LARGE = SMALL | {"principals": [*SMALL["principals"], *PEOPLE]}
LARGE["grants"] = [{"id": p[5:], "to": p, "actions": "read", "resources": "*"} for p in PEOPLE]
KILLED = """
import os, sys
from narrowgate import Gate
from narrowgate.graph.store import history
from tests.store.test_slices import LARGE

def die_part_of_the_way(connection, tenant, rows, *rest, write=history.in_slices):
    write(connection, tenant, rows[: int(sys.argv[2])], *rest)
    os._exit(9)

history.in_slices = die_part_of_the_way
Gate(sys.argv[1], "big").load(LARGE)
"""


@pytest.fixture
def db(tmp_path):
    with Gate(tmp_path / "store.db", "big") as gate:
        gate.load(SMALL)
    return tmp_path / "store.db"


def seen(gate):
    """What a user can tell of the two models."""
    grants = gate.rights(kind="grants").to_dict()
    return gate.check("user:a", "read").allowed, gate.check("user:u0", "read").allowed, grants


def between_slices(monkeypatch, look):
    def write(connection, tenant, rows, step, insert):
        for start in range(0, len(rows), 300):
            slices.in_slices(connection, tenant, rows[start : start + 300], step, insert)
            look()

    monkeypatch.setattr(history, "in_slices", write)


def test_others_go_on_during_a_load_and_see_none_of_it(db, monkeypatch):
    monkeypatch.setattr(limits, "LOCK_WAIT_SECONDS", 0.01)
    with Gate(db, "big") as loader, Gate(db, "big") as same, Gate(db, "quiet") as quiet:
        before, looks, think = seen(same), [], loading.load

        def look():
            quiet.create_key("runtime")
            looks.append((seen(same), same.audit_verify().ok))
            with pytest.raises(Unavailable, match="locked by a load"):
                same.create_key("runtime")

        monkeypatch.setattr(loading, "load", lambda *given: (look(), think(*given))[1])
        between_slices(monkeypatch, look)
        loader.load(LARGE)
        assert looks == [(before, True)] * 4
        assert (*seen(same)[:2], same.audit_verify().ok) == (False, True, True)


def test_a_writer_of_the_same_tenant_waits_and_comes_after(db, monkeypatch):
    with Gate(db, "big") as loader, Gate(db, "big") as same:
        writer = threading.Thread(target=same.create_key, args=["runtime"])
        between_slices(monkeypatch, lambda: writer.ident or writer.start())
        loader.load(LARGE)
        writer.join()
        assert [change.operation for change in same.changes().changes] == ["create_key", "load", "load"]
        assert same.audit_verify().ok


@pytest.mark.parametrize("written", [500, 800])
@pytest.mark.parametrize("next_change", ["adds", "only ends", "loads"])
def test_a_killed_load_leaves_nothing_that_counts(db, tmp_path, written, next_change):
    with Gate(db, "big") as gate:
        key, before = gate.create_key("runtime"), seen(gate)
        root = Path(__file__).parents[2]
        assert subprocess.run([sys.executable, "-c", KILLED, db, str(written)], cwd=root).returncode == 9
        assert gate._connection.fetch("SELECT count(*) FROM edges", ())[0][0] > written
        assert (seen(gate), gate.audit_export(tmp_path / "export.jsonl").ok) == (before, True)
        if next_change == "loads":
            gate.load(LARGE)
        else:
            gate.create_key("runtime") if next_change == "adds" else gate.revoke_key(key)
    with Gate(db, "big") as gate:
        assert seen(gate)[:2] == ((False, True) if next_change == "loads" else (True, False))
        assert gate.audit_verify().ok


def test_a_load_that_fails_changes_nothing_and_frees_the_tenant(db, monkeypatch):
    def fail():
        raise Unavailable("the disk is full")

    with Gate(db, "big") as gate, Gate(db, "big") as other:
        before = seen(gate)
        with pytest.raises(InvalidInput):
            gate.load(LARGE | {"groups": {"group:g": ["user:nobody"]}})
        between_slices(monkeypatch, fail)
        with pytest.raises(Unavailable, match="full"):
            gate.load(LARGE)
        assert seen(gate) == seen(other) == before
        other.create_key("runtime")
        assert (seen(gate), gate.audit_verify().ok) == (before, True)


@pytest.mark.parametrize("when", ["before the slices", "between them"])
@pytest.mark.parametrize("intruder", ["a change", "a load that fails"])
def test_a_load_is_whole_or_absent_beside_a_writer_that_cannot_see_its_lock(db, monkeypatch, when, intruder):
    """As one that has no descriptor left to look with."""
    monkeypatch.setattr(turns.Turns, "is_reserved", lambda *_: False)
    monkeypatch.setattr(turns.Turns, "reserve", lambda *_: True)
    with Gate(db, "big") as loader, Gate(db, "big") as other:
        keys, once, change = [], iter([True]), loader._engine.history.change

        def fail():
            raise Unavailable("the disk is full")

        def intrude():
            if not next(once, False):
                return
            if intruder == "a change":
                keys.append(other.create_key("runtime"))
                return
            with monkeypatch.context() as patch, pytest.raises(Unavailable, match="full"):
                between_slices(patch, fail)
                other.load(LARGE | {"tools": ["read", "write"]})

        if when == "between them":
            between_slices(monkeypatch, intrude)
        else:
            monkeypatch.setattr(loader._engine.history, "change", lambda n: (change(n), intrude())[0])
        if is_loaded := (when, intruder) == ("before the slices", "a load that fails"):
            loader.load(LARGE)
        else:
            with pytest.raises(Unavailable, match="changed during the load"):
                loader.load(LARGE)
    with Gate(db, "big") as gate:
        assert gate.check(PEOPLE[-1], "read").allowed == is_loaded
        assert gate.audit_verify().ok
        for key in keys:
            gate.revoke_key(key)


def test_a_slice_ends_as_soon_as_somebody_waits(db, monkeypatch):
    with Gate(db, "big") as gate:
        connection, steps, ends = gate._connection, [], []
        commit = connection.commit
        monkeypatch.setattr(connection, "is_wanted", lambda: len(steps) in (9, 10))
        monkeypatch.setattr(connection, "commit", lambda: (ends.append(len(steps)), commit()))
        slices.in_slices(connection, "big", range(25), 2, steps.append)
        monkeypatch.undo()
    assert ends == [1, 3, 7, 9, 10, 11, 13]
    assert [item for step in steps for item in step] == list(range(25))


@pytest.mark.parametrize("count", [3, 6, 7])
def test_a_large_revision_has_the_same_hash_in_pieces(monkeypatch, count):
    edges = [
        Edge(n, "user:é", "member", "group:g", None, '{"a":"]"}', None, 5, "call", 2) for n in range(count)
    ]
    revision = "previous", 2, history.Stamp(1, None, "load"), edges, [(9, "call"), (8, "expiry")]
    whole = history.revision_hash(*revision)
    monkeypatch.setattr(history, "_HASHED_AT_ONCE", 2)
    assert history.revision_hash(*revision) == whole
