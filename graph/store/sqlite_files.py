"""Opening a SQLite store, and keeping few of a process's files open, and none across a fork."""

import os
import sqlite3
import threading
import time
import weakref
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from typing import cast

import sqlalchemy

from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.store import checkpoints, schema
from narrowgate.graph.store.connection import Connection
from narrowgate.graph.store.turns import Turns

OPEN_FILES = 48  # connections that keep their file open between calls
_FORKED_IN_USE = "was in use when this process forked; fork between calls"
# With no busy timeout, since `Turns` does the waiting.
_SETTINGS = f"""
PRAGMA synchronous=NORMAL; PRAGMA fullfsync=ON; PRAGMA cache_size=-32000; PRAGMA busy_timeout=0;
PRAGMA wal_autocheckpoint={checkpoints.LOG_PAGES}; PRAGMA journal_size_limit={checkpoints.LOG_BYTES}
"""

# Closing any descriptor of a file drops all of the process's locks on it, so threads open files in turn.
_opening = threading.RLock()
_open_files: "weakref.WeakKeyDictionary[SqliteFile, None]" = weakref.WeakKeyDictionary()
_in_memory: "weakref.WeakKeyDictionary[SqliteFile, None]" = weakref.WeakKeyDictionary()
_inherited: dict[str, list[sqlite3.Connection]] = {}
_held_for_fork = ExitStack()


class SqliteFile(Connection):
    """Between calls it may rest: its file is closed, and opened again when it is next used."""

    def __init__(self, path: str | None, create: bool) -> None:
        super().__init__()
        self.is_memory = path is None
        self._path = None if path is None else Path(path).expanduser().absolute()
        self._where = "the store in memory" if path is None else f"the store {path}"
        self._is_syncing = False  # left on after a durable commit, until a write needs it off
        self._awake: sqlite3.Connection | None = None
        self._turns: Turns | None = None  # while a file is open
        self._checkpoints = None if self._path is None else checkpoints.Checkpoints.of(self._path)
        if self._path is not None and not create and not os.path.exists(self._path):
            raise Unavailable(f"there is no store at {path}; `narrowgate load FILE` creates one")
        try:
            if self._path is None:
                self._awake, _in_memory[self] = self._open_memory(), None
            else:
                self._open_file(self._path, create)
        except (sqlite3.Error, sqlalchemy.exc.DBAPIError) as error:
            raise self._failure(getattr(error, "orig", error)) from error

    @property
    def _raw(self) -> sqlite3.Connection:
        if self._awake is None:
            if self._state or self._path is None:
                raise self._failure(None)
            if not self._take_over_file():
                self._open_file(self._path, create=False)
            self.epoch += 1  # a backup may have taken the file's place
        return cast(sqlite3.Connection, self._awake)

    def _take_over_file(self) -> bool:
        """From an idle one that would have to close it to make room. Opening it costs twenty checks."""
        with _opening:
            for other in _oldest_first(_open_files) if len(_open_files) >= OPEN_FILES else ():
                if other._path == self._path and other.lock.acquire(blocking=False):
                    try:
                        if other._awake is not None and not other._awake.in_transaction:
                            self._awake, other._awake = other._awake, None
                            self._turns, other._turns = other._turns, None
                            self._is_syncing = other._is_syncing
                            _open_files[self] = _open_files.pop(other, None)
                            return True
                    finally:
                        other.lock.release()
        return False

    def _rest(self, patience: float) -> None:
        """Does nothing to a connection that stays in use."""
        if self.lock.acquire(timeout=patience):
            try:
                if self._awake is not None and not self._awake.in_transaction:
                    self._close_file()
            finally:
                self.lock.release()

    def _close_file(self) -> None:
        raw, self._awake = self._awake, None
        _open_files.pop(self, None)
        if raw is not None:
            if self._checkpoints is not None:
                self._checkpoints.settle()
            raw.close()
        if self._turns is not None:
            self._turns.close()

    def after_fork(self) -> None:
        super().after_fork()
        if self.is_memory and self.was_cut_off:  # it may be half changed, and there is nothing to load
            _inherited.setdefault("", []).extend(filter(None, [self._awake]))
            self._awake, self._state = None, _FORKED_IN_USE

    def _open_memory(self) -> sqlite3.Connection:
        raw = _connect(":memory:")
        raw.deserialize(_empty_store())
        # A deserialized database cannot grow past 1 GiB, and a copy of it can.
        with closing(raw):
            raw.backup(copy := _connect(":memory:"))
        return copy

    def _open_file(self, path: Path, create: bool) -> None:
        with _opening:
            if os.path.realpath(path) in _inherited:
                raise Unavailable(f"{self._where} {_FORKED_IN_USE}")
            if create:
                # The store holds signing keys and the arguments of calls. SQLite reports any failure.
                with suppress(OSError):
                    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            _make_room()
            self._awake, self._turns = _connect(f"{path.as_uri()}?mode=rw"), Turns(path)
            self._is_syncing = False
            try:
                tables = self.fetch("SELECT name FROM sqlite_master WHERE type = 'table'", ())
                if schema.needs_migration(self, [name for (name,) in tables], create, self._where):
                    _migrate(self._raw)
                _use_write_ahead_log(self._raw)
                self._raw.executescript(_SETTINGS)
            except BaseException:
                self._close_file()
                raise
            _open_files[self] = None

    def close(self) -> None:
        self._state = "is closed"
        self._close_file()

    def _failure(self, error: object) -> Unavailable:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_IOERR_SHMSIZE:  # worded as an I/O error
            error = "its disk is full, and has no room for the -shm file; free 50 MB there"
        return Unavailable(f"{self._where} {self._state or f'cannot be used: {error}'}")


def _connect(target: str) -> sqlite3.Connection:
    return sqlite3.connect(
        target, timeout=limits.LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )


def _oldest_first(these: "weakref.WeakKeyDictionary[SqliteFile, None]") -> list[SqliteFile]:
    """A copy made in one step, as other threads may close theirs meanwhile."""
    return [connection for reference in these.keyrefs() if (connection := reference())]


def _make_room() -> None:
    """Each open store takes three of the process's descriptors, and a service has one for each tenant."""
    for connection in _oldest_first(_open_files):
        if len(_open_files) < OPEN_FILES:
            return
        connection._rest(patience=0)


def _migrate(raw: sqlite3.Connection) -> None:
    engine = sqlalchemy.create_engine("sqlite://", creator=lambda: raw, poolclass=sqlalchemy.StaticPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        schema.migrate(connection)


def _use_write_ahead_log(raw: sqlite3.Connection) -> None:
    # This pragma fails at once, and does not wait, while another process is opening the same new file.
    deadline = time.monotonic() + limits.LOCK_WAIT_SECONDS
    while True:
        try:
            raw.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


@cache
def _empty_store() -> bytes:
    with closing(_connect(":memory:")) as raw:
        _migrate(raw)
        return raw.serialize()


def _before_fork() -> None:
    """No file stays open across a fork.

    SQLite counts its locks for each process. A child would inherit the count but not the locks, and
    then even a new connection of its own could write to a log that another process had deleted.
    """
    _opening.acquire()
    checkpoints.stop_for_fork()
    for connection in _oldest_first(_open_files):
        connection._rest(limits.LOCK_WAIT_SECONDS)
    for connection in _oldest_first(_in_memory):  # so that each is copied between two calls
        if connection.lock.acquire(timeout=limits.LOCK_WAIT_SECONDS):
            _held_for_fork.callback(connection.lock.release)


def _after_fork_in_child() -> None:
    for connection in _open_files:  # those that were busy: the child may neither use nor close them
        assert connection._path is not None
        _inherited.setdefault(os.path.realpath(connection._path), []).append(connection._raw)
        connection._awake = None
    _open_files.clear()
    _after_fork()


def _after_fork() -> None:
    _held_for_fork.close()
    checkpoints.resume_after_fork()
    _opening.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
