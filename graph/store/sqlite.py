"""Statements and transactions on SQLite, in a file or in memory."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from sqlalchemy.dialects import sqlite

from narrowgate.graph.base import limits
from narrowgate.graph.store.connection import Connection, Row, Statement
from narrowgate.graph.store.sqlite_files import SqliteFile
from narrowgate.graph.store.turns import Turns, is_busy

T = TypeVar("T")


class SqliteConnection(SqliteFile):
    dialect = sqlite.dialect(paramstyle="qmark")

    def fetch(self, sql: str, values: Sequence[Any]) -> list[Row]:
        try:
            return (self._awake or self._raw).execute(sql, values).fetchall()
        except sqlite3.Error as error:
            return self._if_busy(error, lambda: self._raw.execute(sql, values).fetchall())

    def _if_busy(self, error: sqlite3.Error, attempt: Callable[[], T]) -> T:
        """A lone statement waits for a turn only once it has found the file busy."""
        if not is_busy(error):
            raise self._failure(error) from error
        return self._in_turn(attempt)

    def _in_turn(self, attempt: Callable[[], T]) -> T:
        """If it begins a transaction, the turn lasts until that ends."""
        raw, turns = self._awake or self._raw, self._turns
        try:
            return attempt() if turns is None else turns.take(attempt, limits.LOCK_WAIT_SECONDS)
        except sqlite3.Error as error:
            raise self._failure(error) from error
        finally:
            if turns is not None and not raw.in_transaction:
                turns.end()

    def stream(self, statement: Statement) -> Iterator[Row]:
        try:
            yield from self._raw.execute(self.sql(statement))
        except sqlite3.Error as error:
            raise self._failure(error) from error

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """All that is read inside is of one moment. Writers do not wait for it."""
        self.execute("BEGIN", ())
        try:
            yield
        finally:
            self.rollback()

    def execute(self, sql: str, values: Sequence[Any]) -> int:
        raw = self._awake or self._raw
        if self._is_syncing and not raw.in_transaction:
            self._sync_commits(False)
        try:
            changed = raw.execute(sql, values).rowcount
        except sqlite3.Error as error:
            changed = self._if_busy(error, lambda: raw.execute(sql, values).rowcount)
        if changed > 0 and self._checkpoints is not None:
            self._checkpoints.wrote(changed)
        return changed

    def execute_in_epoch(self, sql: str, values: Sequence[Any], epoch: int) -> int:
        return self.execute(sql, values) if self._awake is not None and self.epoch == epoch else 0

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        raw = self._awake or self._raw
        if not raw.in_transaction:
            with self.transaction(None, durable=False):
                self.execute_many(sql, rows)
            return
        try:
            changed = raw.executemany(sql, rows).rowcount
        except sqlite3.Error as error:
            raise self._failure(error) from error
        if changed > 0 and self._checkpoints is not None:
            self._checkpoints.wrote(changed)

    def begin(self, tenant: str | None, durable: bool) -> None:
        raw = self._awake or self._raw  # first, since a file that is opened again does not sync
        if durable != self._is_syncing:
            self._sync_commits(durable)
        self._in_turn(lambda: raw.execute("BEGIN IMMEDIATE"))
        if tenant is not None and self._turns is not None and self._turns.is_reserved(tenant):
            self._outwait_reservation(self._turns, tenant)

    def _outwait_reservation(self, turns: Turns, tenant: str) -> None:
        deadline = time.monotonic() + limits.LOCK_WAIT_SECONDS
        while turns.is_reserved(tenant):
            self.rollback()
            if not turns.wait_for(tenant, deadline):
                raise self._failure("the tenant is locked by a load")
            self._in_turn(lambda: self._raw.execute("BEGIN IMMEDIATE"))

    @contextmanager
    def reserved(self, tenant: str) -> Iterator[bool]:
        with self.transaction(tenant, durable=False):  # so whoever was writing to the tenant has finished
            turns = self._turns
            is_reserved = turns is not None and turns.reserve(tenant)
        try:
            yield is_reserved
        finally:
            if turns is not None and is_reserved:
                turns.release(tenant)

    def is_wanted(self) -> bool:
        return self._turns is not None and self._turns.is_wanted()

    def _sync_commits(self, is_on: bool) -> None:
        self._is_syncing = False  # if this is interrupted, the next durable commit asks again
        self.execute("PRAGMA synchronous=FULL" if is_on else "PRAGMA synchronous=NORMAL", ())
        self._is_syncing = is_on

    def commit(self) -> None:
        self.execute("COMMIT", ())
        self._after_transaction()

    def rollback(self) -> None:
        if self._awake is not None:
            with suppress(sqlite3.Error):
                self._awake.rollback()
        self._after_transaction()

    def _after_transaction(self) -> None:
        if self._turns is not None:
            self._turns.end()

    def another(self) -> Connection:
        if self._state:
            raise self._failure(None)
        return self if self._path is None else SqliteConnection(str(self._path), create=False)
