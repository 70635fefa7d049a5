"""PostgreSQL stops, crashes or goes back in time, and the same Gate carries on."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from narrowgate import Gate, Unavailable
from narrowgate.graph.store.connection import connect
from tests.faults.drills import size
from tests.store.support import PATIENCE, READ, assert_undamaged, loaded, logged, start
from tests.support.databases import PostgresServer


@pytest.fixture(scope="module")
def server():
    with PostgresServer() as server:
        server.write_late()
        yield server


def fill_the_pool(url):
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(closing(connect(url))).begin(None, False)


@pytest.mark.parametrize("log", ["sync", "buffered"])
def test_while_it_is_down_every_call_fails_and_afterwards_none_does(server, log):
    url = server.new_store()
    with loaded(url, log=log) as gate:
        fill_the_pool(url)
        first = gate.check(*READ)
        server.stop()
        try:
            for call in (
                lambda: gate.check(*READ),
                lambda: gate.authorize(*READ),
                lambda: gate.filter("user:alice", "read", ["doc:1"]),
                lambda: gate.tools("user:alice"),
                lambda: gate.revoke("all"),
                lambda: start(gate),
                lambda: Gate(url),
            ):
                with pytest.raises(Unavailable, match="cannot be used"):
                    call()
        finally:
            server.start()
        fill_the_pool(url)
        last = gate.check(*READ)
    assert last.allowed
    assert set(logged(assert_undamaged(url))) == {first.id, last.id}


@pytest.mark.parametrize("next_call", ["check", "authorize", "close"])
def test_a_crash_loses_no_change_and_leaves_no_hole_in_the_log(server, next_call):
    url = server.new_store()
    with loaded(url) as gate:
        fill_the_pool(url)
        task = start(gate, budget={"steps": 1})
        spent = gate.authorize("agent:a", "read", "doc:1", task)
        unsynced = [gate.check(*READ).id for _ in range(5)]
        server.stop(crash=True)
        server.start()
        if next_call != "close":
            after = getattr(gate, next_call)(*READ)
            assert after.allowed and gate.explain(after)
            assert gate.authorize("agent:a", "read", "doc:1", task).reason == "budget_exceeded"
    kept = logged(assert_undamaged(url))
    assert spent.id in kept
    if unsynced[-1] in kept:
        pytest.skip("the server happened to write the log before it crashed")


@pytest.mark.parametrize("log", ["sync", "buffered"])
def test_a_batch_after_a_crash_leaves_no_hole_in_the_log(server, log):
    url, names = server.new_store(), ["doc:1", "doc:2"]
    with loaded(url, log=log) as gate:
        gate.filter("user:alice", "read", names)
        gate.tools("user:alice")  # which empties the buffer
        server.stop(crash=True)
        server.start()
        for _ in range(2):
            assert gate.filter("user:alice", "read", names, trace_id="after") == names
    kept = logged(assert_undamaged(url)).values()
    assert sum(entry.content().get("trace_id") == "after" for entry in kept) == 4


def test_crashes_under_load_lose_no_acknowledged_change(server):
    url, done, progress = server.new_store(), threading.Event(), threading.Semaphore(0)

    def work(gate):
        granted = []
        while not done.is_set():
            with suppress(Unavailable):
                granted.append(gate.grant("user:alice", "write", "doc:1"))
                gate.check(*READ)
                progress.release()
            done.wait(0.002)
        return granted

    with loaded(url) as one, Gate(url) as two, ThreadPoolExecutor(2) as threads:
        workers = [threads.submit(work, gate) for gate in (one, two)]
        try:
            for _ in range(size(2, 20)):
                server.stop(crash=True)
                while progress.acquire(blocking=False):
                    pass
                server.start()
                assert all(progress.acquire(timeout=PATIENCE) for _ in range(10))
        finally:
            done.set()
        granted = {grant for worker in workers for grant in worker.result()}
    assert granted <= {label for *_, label in (row[:6] for row in assert_undamaged(url)["edges"])}


@pytest.mark.parametrize("later_writes", [0, 1, 2])
def test_after_a_restore_a_gate_forgets_the_rights_that_were_lost(server, later_writes, tmp_path):
    url = server.new_store()
    with loaded(url) as gate:
        server.stop()
        subprocess.run(["cp", "-a", server.data, tmp_path / "backup"], check=True)
        server.start()
        gate.grant("user:alice", "write", "doc:1")
        assert gate.check("user:alice", "write", "doc:1").allowed
        server.stop()
        server.data.rename(server.folder / f"lost-{later_writes}")
        subprocess.run(["cp", "-a", tmp_path / "backup", server.data], check=True)
        server.start()
        with Gate(url) as other:
            for _ in range(later_writes):
                other.grant("user:mia", "write", "doc:1")
        assert not gate.check("user:alice", "write", "doc:1").allowed
        assert gate.check("user:mia", "write", "doc:1").allowed == bool(later_writes)
    assert_undamaged(url)
