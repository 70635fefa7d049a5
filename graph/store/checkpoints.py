"""Copying a SQLite file's write-ahead log into it, on one thread for the process, so that no call waits.

The log starts again only when all of it has been copied, and under steady writes a copy never quite catches
up. So SQLite's own checkpoint stays on: at `LOG_PAGES` a lone writer copies the little that is left. Several
writers overtake that too. Then the log passes `LOG_BYTES`, and the thread takes a turn to copy the rest.
"""

import os
import sqlite3
import time
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from narrowgate.graph.store.turns import Turns

LOG_PAGES = 8_000
LOG_BYTES = LOG_PAGES * 4_200  # a little more than those pages; a log that starts again is cut back to this
_PAGES_BETWEEN = 1_000
_PATIENCE_SECONDS = 0.5

_thread = ThreadPoolExecutor(1, "narrowgate-checkpoints")
_of_files: "weakref.WeakValueDictionary[Path, Checkpoints]" = weakref.WeakValueDictionary()


class Checkpoints:
    """Of one file, for all of the process's connections to it."""

    def __init__(self, path: Path) -> None:
        self._path, self._pages = path, 0
        self._latest: Future[None] | None = None

    @classmethod
    def of(cls, path: Path) -> "Checkpoints":
        path = Path(os.path.realpath(path))
        return _of_files.setdefault(path, cls(path))

    def wrote(self, rows: int) -> None:
        """Python's sqlite3 does not tell how many pages a statement wrote, so they are guessed."""
        self._pages += 2 + rows // 4
        if self._pages >= _PAGES_BETWEEN and (self._latest is None or self._latest.done()):
            self._pages = 0
            with suppress(RuntimeError):  # the process is ending or forking, or can start no thread
                self._latest = _thread.submit(_checkpoint, self._path)

    def settle(self) -> None:
        """Before a connection closes: the last to do so must leave the file whole, with no log beside it."""
        if (latest := self._latest) is not None and not latest.cancel():
            latest.exception()


def _checkpoint(path: Path) -> None:
    """If it fails, as on a full disk, the log stays, and a writer meets the same fault and reports it."""
    with suppress(sqlite3.Error, OSError), closing(_open(path)) as holder, closing(_open(path)) as copier:
        copier.executescript("PRAGMA synchronous=NORMAL; PRAGMA fullfsync=ON")
        # Before 3.51.3, SQLite can lose a commit that starts the log again just as a checkpoint begins.
        # An open read rules that out: it holds off either the new start or the copying.
        holder.executescript("BEGIN; PRAGMA schema_version")
        _copy(copier)
        holder.rollback()
        if os.path.getsize(f"{path}-wal") > LOG_BYTES:
            with closing(Turns(path)) as turns:
                turns.take(lambda: holder.execute("BEGIN IMMEDIATE"), _PATIENCE_SECONDS)
                deadline = time.monotonic() + _PATIENCE_SECONDS
                while not _copy(copier) and time.monotonic() < deadline:
                    time.sleep(0.001)
                holder.rollback()


def _copy(copier: sqlite3.Connection) -> bool:
    """False if another connection is copying. It waits for no reader, and leaves what one still needs."""
    ((is_busy, _, _),) = copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
    return not is_busy


def _open(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=0, isolation_level=None, uri=True)


def stop_for_fork() -> None:
    _thread.shutdown(cancel_futures=True)


def resume_after_fork() -> None:
    global _thread
    _thread = ThreadPoolExecutor(1, "narrowgate-checkpoints")
