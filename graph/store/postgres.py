"""PostgreSQL, for more than one machine."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any, cast

import psycopg
import sqlalchemy
from psycopg.pq import TransactionStatus
from sqlalchemy.dialects.postgresql import psycopg as psycopg_dialect

from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.store import schema
from narrowgate.graph.store.connection import Connection, Row
from narrowgate.graph.store.postgres_pool import POOL_SIZE, Pool, Session

_ROWS_AT_ONCE = 1_000
_MIGRATION_LOCK = ""  # no tenant has this name


class PostgresConnection(Connection):
    """Borrows a session from the process's pool for each statement, or for the length of a transaction."""

    dialect = psycopg_dialect.dialect(paramstyle="format")  # type: ignore[no-untyped-call]

    def __init__(self, url: str, create: bool) -> None:
        super().__init__()
        self._url, self._pool = url, Pool.join(url)
        self._where = f"the store {self._pool.name}"
        self._held: sqlalchemy.PoolProxiedConnection | None = None  # during a transaction
        try:
            if self._needs_migration(create):
                self._migrate()
        except BaseException:
            self.close()
            raise

    def _needs_migration(self, create: bool) -> bool:
        ((encoding,),) = self.fetch("SHOW server_encoding", ())
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise Unavailable(f"{self._where} is in {encoding}; create the database with ENCODING 'UTF8'")
        tables = self.fetch("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()", ())
        return schema.needs_migration(self, [name for (name,) in tables], create, self._where)

    def _migrate(self) -> None:
        with self.transaction(_MIGRATION_LOCK, durable=True), self._session() as session:
            if self._needs_migration(create=True):
                session.execute("SET LOCAL statement_timeout = 0")
                engine = sqlalchemy.create_engine(
                    "postgresql+psycopg://", creator=lambda: _Guest(session), use_native_hstore=False
                )
                with engine.connect() as connection:
                    schema.migrate(connection)

    def fetch(self, sql: str, values: Sequence[Any]) -> list[Row]:
        with self._session() as session:
            cursor = session.execute(sql, values)
            # In pieces, since no other thread runs while the driver makes rows.
            rows = cursor.fetchmany(_ROWS_AT_ONCE)
            while len(rows) >= _ROWS_AT_ONCE and (more := cursor.fetchmany(_ROWS_AT_ONCE)):
                rows += more
            return rows

    def execute(self, sql: str, values: Sequence[Any]) -> int:
        with self._session() as session:
            return session.execute(sql, values).rowcount

    def execute_in_epoch(self, sql: str, values: Sequence[Any], epoch: int) -> int:
        with self._session() as session:
            return session.execute(sql, values).rowcount if self.epoch == epoch else 0

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        rest = iter(rows)
        first = list(islice(rest, 2))
        with self._session() as session:
            if len(first) == 1:  # a pipeline pays only for several
                session.execute(sql, first[0])
            else:
                session.cursor().executemany(sql, chain(first, rest))

    def copy_into(self, table: sqlalchemy.Table, rows: Iterable[Row]) -> int:
        """For use inside a transaction. Returns how many rows there were."""
        columns = ", ".join(f'"{column.name}"' for column in table.c)
        with self._session() as session:
            cursor = session.execute("SET LOCAL statement_timeout = 0")
            with cursor.copy(f'COPY "{table.name}" ({columns}) FROM STDIN') as copy:
                for row in rows:
                    copy.write_row(row)
            count = cursor.rowcount
            session.execute(f'ANALYZE "{table.name}"')
            return count

    def begin(self, tenant: str | None, durable: bool) -> None:
        if self._held is not None:
            raise Unavailable(f"{self._where} is already in a transaction")
        steps = ["SET LOCAL synchronous_commit = on"] if durable else []
        if tenant is not None:
            steps.append(_lock_statement(tenant))
        self._held = self._borrow()
        with self._session() as session:
            self._begin(session, steps)

    def _begin(self, session: Session, steps: list[str]) -> None:
        self._pool.begin(session, steps)
        self.epoch = self._pool.backends_met

    def lock_tenant(self, tenant: str) -> None:
        """For a transaction that writes to several."""
        self.execute(_lock_statement(tenant), ())

    def commit(self) -> None:
        with self._session() as session:
            # PostgreSQL answers COMMIT without an error even where it had to roll back.
            if session.pgconn.transaction_status != TransactionStatus.INTRANS:
                raise Unavailable(f"{self._where} cannot commit after a failed statement")
            session.commit()
        self._end()

    def rollback(self) -> None:
        if self._held is not None:
            with suppress(Unavailable), self._session() as session:
                session.rollback()
            self._end()

    def _end(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            _give_back(held)

    def close(self) -> None:
        if not self._state:
            self.rollback()
            self._state = "is closed"
            self._pool.leave()

    def another(self) -> Connection:
        if self._state:
            raise Unavailable(f"{self._where} {self._state}")
        return PostgresConnection(self._url, create=False)

    def after_fork(self) -> None:
        super().after_fork()
        self._held = None  # the parent's

    def _borrow(self) -> sqlalchemy.PoolProxiedConnection:
        if self._state:
            raise Unavailable(f"{self._where} {self._state}")
        try:
            borrowed = self._pool.borrow()
        except sqlalchemy.exc.TimeoutError:
            raise Unavailable(f"{self._where} is busy: all {POOL_SIZE} connections are in use") from None
        except (psycopg.Error, sqlalchemy.exc.InvalidRequestError) as error:
            raise self._failure(error) from None
        self.epoch = self._pool.backends_met
        return borrowed

    @contextmanager
    def _session(self) -> Iterator[Session]:
        held = self._held
        borrowed = held or self._borrow()
        try:
            session = cast(Session, borrowed.dbapi_connection)
            if held is None and session.is_behind_pooler:  # there, only a transaction can have settings
                self._begin(session, [])
                yield session
                session.commit()
            else:
                yield session
        except (psycopg.Error, sqlalchemy.exc.DBAPIError) as error:
            # Without its cause, whose detail may quote a row.
            raise self._failure(getattr(error, "orig", error)) from None
        finally:
            if held is None:
                _give_back(borrowed)

    def _failure(self, error: Exception) -> Unavailable:
        return Unavailable(f"{self._where} cannot be used: {str(error).partition(chr(10))[0]}")


class _Guest:
    """A session as Alembic gets it: inside a transaction that SQLAlchemy must not end."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Any:
        if name in ("commit", "rollback", "close", "add_notice_handler"):
            return lambda *_: None
        return getattr(self._session, name)


def _lock_statement(tenant: str) -> str:
    """The lock is let go only once the commit is visible, so a tenant's revisions appear in order."""
    digest = hashlib.blake2b(tenant.encode(), digest_size=8, person=b"narrowgate").digest()
    return f"SELECT pg_advisory_xact_lock({int.from_bytes(digest) >> 1})"


def _give_back(borrowed: sqlalchemy.PoolProxiedConnection) -> None:
    session = cast(Session, borrowed.dbapi_connection)
    if session.pgconn.transaction_status == TransactionStatus.IDLE:
        session.last_used = time.monotonic()
        borrowed.close()
    else:
        borrowed.invalidate()
