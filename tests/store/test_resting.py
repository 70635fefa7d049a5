"""A SQLite connection that gave its file up for others goes on as if it had not."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from narrowgate import Gate, Unavailable
from narrowgate.graph.store import sqlite_files
from tests.store.support import READ, assert_undamaged, loaded


@pytest.fixture(autouse=True)
def one_open_file(monkeypatch):
    monkeypatch.setattr(sqlite_files, "OPEN_FILES", 1)


def test_gates_in_threads_take_turns_and_miss_no_revocation(tmp_path):
    def work(tenant):
        with loaded(url, tenant) as gate, Gate(url, tenant) as other:
            assert all(each.check(*READ) for each in (gate, other) * 10)
            other.revoke("all")
            assert gate.check(*READ).reason == "no_grant"
            assert (len(gate.log().records), gate.audit_verify().ok) == (21, True)

    url = f"sqlite:///{tmp_path}/store.db"
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, ["acme", "b", "c", "d"]))
    assert_undamaged(url)


def test_a_file_that_was_replaced_or_removed_meanwhile_allows_nothing(tmp_path):
    with loaded(tmp_path / "a.db") as gate:
        gate.ban("user:mia", actions="read", resources="doc:1")
        assert gate.check(*READ)
        with loaded(tmp_path / "b.db") as other:
            other.revoke("all")  # the same revision, with another history
        shutil.copy(tmp_path / "b.db", tmp_path / "a.db")
        assert gate.check(*READ).reason == "no_grant"
        assert gate.audit_verify().ok
        Gate(tmp_path / "b.db").close()
        (tmp_path / "a.db").rename(tmp_path / "moved.db")
        with pytest.raises(Unavailable):
            gate.check(*READ)
        (tmp_path / "moved.db").rename(tmp_path / "a.db")
        assert gate.check(*READ).reason == "no_grant"


def test_gates_on_one_file_hand_it_on_and_do_not_open_it_again(tmp_path, monkeypatch):
    with loaded(tmp_path / "store.db", "acme") as one, loaded(tmp_path / "store.db", "b") as other:
        monkeypatch.setattr(sqlite_files, "_connect", None)
        assert all(gate.check(*READ) for gate in (one, other) * 3)
        other.revoke("all")
        assert [gate.check(*READ).allowed for gate in (one, other)] == [True, False]
        assert [len(gate.log().records) for gate in (one, other)] == [4, 4]
