"""A Gate that was made before a fork works on in the parent and in every child."""

import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from narrowgate import Gate, Unavailable
from narrowgate.graph.base import limits
from tests.store.support import PATIENCE, READ, assert_undamaged, in_processes, loaded, logged, start

APP = """
import os
from narrowgate import Gate

gate = Gate(os.environ["STORE"], log=os.environ["LOG"])
gate.check("user:alice", "read", "doc:before-the-fork")

def app(environ, start_response):
    decision = getattr(gate, environ["PATH_INFO"][1:])("agent:a", "read", "doc:1", "task:shared")
    start_response("200 OK", [])
    return [f"{os.getpid()} {decision.id} {decision.reason}".encode()]
"""


@pytest.mark.parametrize("log", ["sync", "buffered"])
def test_children_and_parent_each_log_their_own_records_once(store_url, log):
    with loaded(store_url, log=log) as gate:
        before = gate.check(*READ).id

        def work(_):
            with gate:
                return [gate.check(*READ).id, gate.authorize(*READ).id]

        in_children = [made for ids in in_processes(work, 3) for made in ids]
        after = gate.check(*READ).id
    assert sorted(logged(assert_undamaged(store_url))) == sorted([before, *in_children, after])


def test_a_childs_change_reaches_its_parent_and_its_own_child(store_url):
    with loaded(store_url) as gate:

        def revoke(_):
            gate.revoke("all")
            return in_processes(lambda _: gate.check(*READ).reason)

        assert in_processes(revoke) == [["no_grant"]]
        assert gate.check(*READ).reason == "no_grant"
    assert_undamaged(store_url)


def test_a_child_sees_nothing_of_a_change_that_another_thread_never_committed(postgres_url):
    write, inside, forked = ("user:alice", "write", "doc:1"), threading.Event(), threading.Event()
    with loaded(postgres_url) as gate, ThreadPoolExecutor(1) as threads:

        def abandon_a_grant():
            with gate._engine.writing("grant"):
                gate.grant(*write)
                inside.set()
                forked.wait(PATIENCE)
                raise InterruptedError

        abandoned = threads.submit(abandon_a_grant)
        assert inside.wait(PATIENCE)
        try:
            answers = in_processes(lambda _: (gate.check(*write).allowed, gate.check(*READ).allowed))
        finally:
            forked.set()
        assert answers == [(False, True)]
        assert isinstance(abandoned.exception(), InterruptedError)
    assert_undamaged(postgres_url)


@pytest.mark.parametrize("ends_in_time", [True, False])
@pytest.mark.parametrize("file", [None, "store.db"])
def test_a_fork_waits_for_a_change_in_another_thread_or_the_child_refuses(
    tmp_path, monkeypatch, file, ends_in_time
):
    write, inside, forked = ("user:alice", "write", "doc:1"), threading.Event(), threading.Event()
    with loaded(file and tmp_path / file) as gate, ThreadPoolExecutor(1) as threads:

        def abandon_a_grant():
            with gate._engine.writing("grant"):
                gate.grant(*write)
                inside.set()
                forked.wait(0.2 if ends_in_time else PATIENCE)
                raise InterruptedError

        def ask(_):
            try:
                return gate.check(*write).allowed, gate.check(*READ).allowed
            except Unavailable as error:
                return str(error).rpartition("; ")[2]

        threads.submit(abandon_a_grant)
        assert inside.wait(PATIENCE)
        monkeypatch.setattr(limits, "LOCK_WAIT_SECONDS", PATIENCE if ends_in_time else 0.01)
        try:
            assert in_processes(ask) == [(False, True) if ends_in_time else "fork between calls"]
        finally:
            forked.set()
        assert threads.submit(ask, 0).result(PATIENCE) == (False, True)


@pytest.mark.parametrize("log", ["sync", "buffered"])
def test_gunicorn_preloads_one_gate_for_all_its_workers(store_url, log, tmp_path):
    with loaded(store_url) as gate:
        start(gate, id="task:shared", budget={"steps": 10})
    (tmp_path / "app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers=3", "--max-requests=8", f"--bind=fd://{listener.fileno()}"]
        gunicorn = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "--log-level=error", "app:app"],
            cwd=tmp_path,
            env=os.environ | {"STORE": store_url, "LOG": log, "HOME": str(tmp_path)},
            pass_fds=[listener.fileno()],
        )
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=address, timeout=PATIENCE) as http, ThreadPoolExecutor(4) as threads:
                answers = list(threads.map(lambda _: http.get("/authorize").text.split(), range(24)))
                with Gate(store_url) as gate:
                    gate.close_task("task:shared")
                answers += threads.map(lambda _: http.get("/check").text.split(), range(8))
        finally:
            gunicorn.terminate()
            gunicorn.wait(PATIENCE)
    workers, ids, reasons = zip(*answers, strict=True)
    assert len(set(workers)) >= 3
    assert sorted(reasons[:24]) == ["budget_exceeded"] * 14 + ["granted"] * 10
    assert set(reasons[24:]) == {"task_closed"}
    records = logged(assert_undamaged(store_url))
    assert set(ids) < set(records) and len(records) == len(ids) + 1
