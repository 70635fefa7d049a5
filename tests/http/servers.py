"""Real servers on loopback, for tests: in a thread of this process, or as `narrowgate serve`."""

import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest


@contextmanager
def serving(db, **options):
    """Yields the URL. `options` are those of Service: `clock` and `idle_seconds`."""
    uvicorn = pytest.importorskip("uvicorn")
    pytest.importorskip("fastapi")
    from narrowgate.api.http.app import Service
    from narrowgate.api.http.server import configure, listen

    with in_thread(uvicorn.Server(configure(Service(str(db), **options))), listen("127.0.0.1", 0)) as url:
        yield url


@contextmanager
def in_thread(server, listener):
    with listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            while not server.started:
                thread.join(0.005)
                assert thread.is_alive(), "the server did not start"
            yield url
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def server_process(db, *options):
    """Yields the process, with its URL as `url`."""
    pytest.importorskip("uvicorn")
    pytest.importorskip("fastapi")
    command = [sys.executable, "-m", "narrowgate", "serve", "--db", str(db), "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("serving on "), process.stderr.read()
            process.url = line.split()[-1]
            yield process
        finally:
            process.terminate()
