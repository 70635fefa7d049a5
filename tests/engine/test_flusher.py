"""Buffered logs share a few threads."""

import subprocess
import sys
import threading
import time
from contextlib import ExitStack

from narrowgate import Gate
from narrowgate.graph.engine import engine, flusher
from tests.store.support import log_of


def test_many_buffered_gates_take_few_threads_and_all_are_written(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_BUFFER_SECONDS", 0.3)
    with ExitStack() as stack:
        gates = [stack.enter_context(Gate(tmp_path / "store.db", f"t{n}", log="buffered")) for n in range(40)]
        before = threading.active_count()
        for gate in gates:
            gate.check("user:a", "read")
            assert threading.active_count() <= before + flusher.MOST_THREADS + 1
        deadline = time.monotonic() + 60
        with Gate(tmp_path / "store.db", "t0") as other:
            while other._connection.fetch("SELECT count(*) FROM log", ()) != [(40,)]:
                assert time.monotonic() < deadline
                time.sleep(0.01)


def test_gates_that_are_held_do_not_stop_the_flush_of_another(tmp_path):
    with ExitStack() as stack:
        *held, free = [
            stack.enter_context(Gate(tmp_path / "store.db", f"t{n}", log="buffered"))
            for n in range(flusher.MOST_THREADS + 2)
        ]
        for gate in held:
            stack.enter_context(gate._connection.lock)
            gate.check("user:a", "read")
        free.check("user:a", "read")
        deadline = time.monotonic() + 60
        while free._engine.log.pending:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_checks_that_are_made_while_the_process_exits_are_written(tmp_path):
    script = """
import atexit, sys
work = lambda: [gate.check("user:a", "read"), gate.check("user:b", "read")]
atexit.register(work)  # it runs after all that Narrowgate registers
from narrowgate import Gate
gate = Gate(sys.argv[1], log="buffered")
work()
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "store.db"], capture_output=True)
    with Gate(tmp_path / "store.db") as gate:
        assert (done.stderr, len(log_of(gate)), gate.audit_verify().ok) == (b"", 4, True)


def test_a_check_is_written_at_once_if_no_thread_can_start(tmp_path, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(engine, "FLUSHER", flusher.Flusher())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with Gate(tmp_path / "store.db", log="buffered") as gate:
        made = [gate.check("user:a", "read").id for _ in range(2)]
        assert list(log_of(gate)) == made
