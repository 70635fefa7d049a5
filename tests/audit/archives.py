"""Shorthand for the tests of archives."""

import pytest

from narrowgate.graph.audit import archiving, keeping
from narrowgate.graph.audit.archive_reading import Archive
from narrowgate.graph.audit.replay import replay
from tests.audit.support import places


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(keeping, "RECORDS_AT_ONCE", 4)
    monkeypatch.setattr(archiving, "PAGE", 4)
    monkeypatch.setattr(archiving, "REVISIONS_AT_ONCE", 5)


def rows(gate, query):
    with gate._engine.connection.lock:
        return gate._engine.connection.fetch(query, ())


def ledger_kinds(gate):
    """Without those that say how far archiving has come."""
    return {key.partition(":")[0] for (key,) in rows(gate, "SELECT key FROM ledger") if ":" in key}


def replayed(folder, tenant=None):
    with Archive(folder, tenant).unpacked(None, None) as history:
        return replay(history, None, None, None)


def assert_whole(gate, folder):
    """Each half verifies and replays, and they fit. Returns how many records there are in all."""
    assert places(gate.audit_verify()) == places(Archive(folder, gate.tenant).verify()) == ""
    both = Archive(folder, gate.tenant).verify(store=gate._engine.history)
    assert places(both) == ""
    for result in (gate.audit_replay(), replayed(folder, gate.tenant)):
        assert (result.differences, result.archived) == ([], 0)
    return both.records


def work(desk, tasks, name="job"):
    """Four records for each."""
    for number in range(tasks):
        task = desk.start(f"task:{name}-{number}").id
        desk.do("read", None, task), desk.do("send", None, task)
        desk.gate.close_task(task)
        desk.advance(seconds=1)
