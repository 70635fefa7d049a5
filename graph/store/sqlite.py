"""SQLite, in a file or in memory."""

import os
import sqlite3
import time
import weakref
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy.dialects import sqlite

from narrowgate.graph import limits
from narrowgate.graph.errors import Unavailable
from narrowgate.graph.store import schema
from narrowgate.graph.store.connection import Connection, Row

_open_files: "weakref.WeakSet[SqliteConnection]" = weakref.WeakSet()
_inherited: list[sqlite3.Connection] = []


class SqliteConnection(Connection):
    dialect = sqlite.dialect(paramstyle="qmark")

    def __init__(self, path: str | None, create: bool) -> None:
        super().__init__()
        self.is_memory = path is None
        self._path = None if path is None else Path(path).expanduser().absolute()
        self._where = "the store in memory" if path is None else f"the store {path}"
        self._is_durable = False
        self._state = ""
        if self._path is not None and not create and not self._path.exists():
            raise Unavailable(f"there is no store at {path}; `narrowgate load FILE` creates one")
        try:
            self._raw = self._open_memory() if self._path is None else self._open_file(self._path, create)
        except (sqlite3.Error, sqlalchemy.exc.DBAPIError) as error:
            raise self._failure(getattr(error, "orig", error)) from error

    def _open_memory(self) -> sqlite3.Connection:
        raw = _connect(":memory:")
        raw.deserialize(_empty_store())
        # A deserialized database cannot grow past 1 GiB, and a copy of it can.
        with closing(raw):
            raw.backup(copy := _connect(":memory:"))
        return copy

    def _open_file(self, path: Path, create: bool) -> sqlite3.Connection:
        if create:
            # The store holds signing keys and the arguments of calls. SQLite reports any failure.
            with suppress(OSError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        raw = _connect(f"{path.as_uri()}?mode=rw")
        try:
            if self._needs_migration(raw, create):
                _migrate(raw)
            _use_write_ahead_log(raw)
            raw.executescript("PRAGMA synchronous=NORMAL; PRAGMA fullfsync=ON; PRAGMA cache_size=-32000")
        except BaseException:
            raw.close()
            raise
        _open_files.add(self)
        return raw

    def _needs_migration(self, raw: sqlite3.Connection, create: bool) -> bool:
        tables = [name for (name,) in raw.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        if not tables and not create:
            raise Unavailable(f"{self._where} is empty; `narrowgate load FILE` sets it up")
        query = f"SELECT max(version_num) FROM {schema.VERSION_TABLE}"
        version = raw.execute(query).fetchone()[0] if schema.VERSION_TABLE in tables else None
        return schema.needs_migration(tables, version, self._where)

    def fetch(self, sql: str, values: Sequence[Any]) -> list[Row]:
        try:
            return self._raw.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def execute(self, sql: str, values: Sequence[Any]) -> int:
        try:
            return self._raw.execute(sql, values).rowcount
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        try:
            self._raw.executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def begin(self, tenant: str | None, durable: bool) -> None:
        if durable:
            self._is_durable = True
            self.execute("PRAGMA synchronous=FULL", ())
        self.execute("BEGIN IMMEDIATE", ())

    def commit(self) -> None:
        self.execute("COMMIT", ())
        self._stop_syncing()

    def rollback(self) -> None:
        with suppress(sqlite3.Error):
            self._raw.rollback()
        self._stop_syncing()

    def _stop_syncing(self) -> None:
        if self._is_durable:
            self._is_durable = False
            with suppress(sqlite3.Error):
                self._raw.execute("PRAGMA synchronous=NORMAL")

    def close(self) -> None:
        self._state = "is closed"
        self._raw.close()

    def _failure(self, error: object) -> Unavailable:
        return Unavailable(f"{self._where} {self._state or f'cannot be used: {error}'}")

    def _disown(self) -> None:
        """SQLite can corrupt a file if a forked child uses, or even closes, its parent's connection."""
        _inherited.append(self._raw)
        self._raw = _connect(":memory:")
        self.close()
        self._state = "was opened before this process forked; make a new Gate in the child"


def _connect(target: str) -> sqlite3.Connection:
    return sqlite3.connect(
        target, timeout=limits.LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )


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


def _after_fork() -> None:
    for connection in list(_open_files):
        connection._disown()
    _open_files.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
