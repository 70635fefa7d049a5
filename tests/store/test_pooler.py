"""Behind a real PgBouncer in transaction mode, with no setting of ours."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from narrowgate import Gate, Unavailable
from narrowgate.graph.base import limits
from narrowgate.graph.store.connection import connect
from tests.store.support import READ, assert_undamaged, loaded, logged, start
from tests.support.databases import PgBouncer, PostgresServer

WRITE = ("user:alice", "write", "doc:1")


@pytest.fixture(scope="module")
def server():
    with PostgresServer() as server:
        server.write_late()
        yield server


@pytest.fixture
def pooler(server):
    with PgBouncer(server) as pooler:
        yield pooler


def test_postgres_gates_share_few_server_processes_and_never_overspend(server, pooler):
    direct = server.new_database()
    url = pooler.before(direct)
    with ExitStack() as stack, ThreadPoolExecutor(6) as threads:
        gates = [stack.enter_context(loaded(url)) for _ in range(6)]
        task = start(gates[0], budget={"steps": 40})

        def work(gate):
            assert all(gate.check(*READ).allowed for _ in range(12))
            decisions = [gate.authorize("agent:a", "read", f"doc:{n}", task) for n in range(12)]
            return sum(decision.allowed for decision in decisions)

        assert sum(threads.map(work, gates)) == 40
        gates[0].revoke("all")
        assert not any(gate.check(*READ).allowed for gate in gates)
    assert len(assert_undamaged(direct)["log"]) == 6 * 25


def test_postgres_settings_hold_in_each_of_our_transactions_and_in_nobody_elses(server, pooler):
    url = pooler.before(server.new_database())
    shown = "SELECT current_setting('synchronous_commit'), current_setting('statement_timeout')"
    with closing(connect(url)) as connection:
        with ExitStack() as stack:
            for _ in range(3):
                stack.enter_context(closing(connect(url))).begin(None, False)
        for _ in range(4):
            assert connection.fetch(shown, ()) == [("off", "1min")]
            with connection.transaction("acme", durable=True):
                assert connection.fetch(shown, ()) == [("on", "1min")]
            assert server.sql(shown, url) == [("on", "0")]


def test_a_postgres_writer_still_waits_for_its_tenant_and_gives_up(server, pooler, monkeypatch):
    monkeypatch.setattr(limits, "LOCK_WAIT_SECONDS", 0.3)
    url = pooler.before(server.new_database())
    with loaded(url) as gate, Gate(url) as holder:
        with holder._engine.writing("grant"), pytest.raises(Unavailable, match="lock timeout"):
            gate.revoke("all")
        gate.revoke("all")


@pytest.mark.parametrize("log", ["sync", "buffered"])
def test_a_postgres_restore_is_noticed_though_the_pooler_keeps_our_connection(server, pooler, log, tmp_path):
    direct = server.new_database()
    with loaded(pooler.before(direct), log=log) as gate:
        server.stop()
        subprocess.run(["cp", "-a", server.data, tmp_path / "backup"], check=True)
        server.start()
        gate.grant(*WRITE)
        assert gate.check(*WRITE).allowed and gate.tools("user:alice")
        sessions = set(gate._connection._pool._sessions)
        server.stop()
        server.data.rename(server.folder / f"lost-{log}")
        subprocess.run(["cp", "-a", tmp_path / "backup", server.data], check=True)
        server.start()
        with Gate(direct) as other:
            other.grant("user:mia", "write", "doc:1")  # under the revision number that was lost
        assert not gate.check(*WRITE).allowed
        assert set(gate._connection._pool._sessions) == sessions
    assert_undamaged(direct)


def test_a_postgres_crash_behind_the_pooler_leaves_no_hole_in_the_log(server, pooler):
    direct = server.new_database()
    with loaded(pooler.before(direct)) as gate:
        synced = gate.authorize(*READ)
        for _ in range(5):
            gate.check(*READ)
        server.stop(crash=True)
        server.start()
        after = gate.check(*READ)
    assert {synced.id, after.id} <= set(logged(assert_undamaged(direct)))


def test_a_postgres_that_became_a_replica_behind_the_pooler_is_not_asked(server, pooler):
    with loaded(pooler.before(server.new_database()), log="buffered") as gate:
        server.stop()
        (server.data / "standby.signal").touch()
        server.start()
        try:
            with pytest.raises(Unavailable, match="during recovery"):
                gate.check(*READ)
        finally:
            server.run("pg_ctl", "promote", "-w", "-D", server.data)
        assert gate.check(*READ).allowed
