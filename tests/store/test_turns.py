"""Writers of one SQLite file are served in the order in which they came."""

import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing

import pytest

from narrowgate import Unavailable
from narrowgate.graph.base import limits
from narrowgate.graph.store.connection import connect

NOTE = "INSERT INTO secrets VALUES ('t', (SELECT printf('%03d', count(*)) FROM secrets), ?)"
OTHER_PROCESS = f"""
import sys
from narrowgate.graph.store.connection import connect
connection = connect(sys.argv[1])
if sys.argv[2] == "transaction":
    connection.begin(None, False)
connection.execute({NOTE!r}, ["other"])
if sys.argv[2] == "transaction":
    connection.commit()
"""


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def write(connection, who):
    with connection.transaction(None, durable=False):
        connection.execute(NOTE, [who])


def written(connection):
    return [who for (who,) in connection.fetch("SELECT value FROM secrets ORDER BY name", ())]


def test_threads_write_in_the_order_in_which_they_came(tmp_path):
    with ExitStack() as stack:
        busy, *others = (stack.enter_context(closing(connect(tmp_path / "store.db"))) for _ in range(6))
        threads = [threading.Thread(target=write, args=(c, str(n))) for n, c in enumerate(others)]
        with busy.transaction(None, durable=False):
            for count, thread in enumerate(threads, 1):
                thread.start()
                until(lambda count=count: len(busy._turns._line.waiting) == count)
        write(busy, "busy")
        for thread in threads:
            thread.join()
        assert written(busy) == ["0", "1", "2", "3", "4", "busy"]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no flock")
@pytest.mark.parametrize("how", ["transaction", "statement"])
def test_a_busy_writer_lets_a_waiting_process_go_first(tmp_path, monkeypatch, how):
    monkeypatch.setattr("narrowgate.graph.store.turns._EAGER_SECONDS", 60)
    with closing(connect(tmp_path / "store.db")) as busy:
        with busy.transaction(None, durable=False):
            other = subprocess.Popen([sys.executable, "-c", OTHER_PROCESS, tmp_path / "store.db", how])
            until(busy._turns.is_wanted)
        write(busy, "busy")
        assert (other.wait(), written(busy)) == (0, ["other", "busy"])


@pytest.mark.skipif(sys.platform == "win32", reason="it has no flock")
def test_a_process_that_froze_while_it_was_next_stops_nobody(tmp_path):
    import fcntl

    with closing(connect(tmp_path / "store.db")) as connection:
        write(connection, "first")
        with open(tmp_path / "store.db-wal") as door:
            fcntl.flock(door, fcntl.LOCK_EX)
            write(connection, "second")
        assert written(connection) == ["first", "second"]


def test_a_writer_that_gives_up_leaves_the_line(tmp_path, monkeypatch):
    with closing(connect(tmp_path / "store.db")) as one, closing(connect(tmp_path / "store.db")) as two:
        monkeypatch.setattr(limits, "LOCK_WAIT_SECONDS", 0.01)
        with one.transaction(None, durable=False), pytest.raises(Unavailable, match="locked"):
            write(two, "behind a thread")
        with closing(sqlite3.connect(tmp_path / "store.db")) as stranger:
            stranger.execute("BEGIN IMMEDIATE")
            with pytest.raises(Unavailable, match="locked"):
                two.execute(NOTE, ["behind another program"])
        write(one, "one")
        write(two, "two")
        assert written(one) == ["one", "two"]
