"""What the store needs of a database, and SQLAlchemy statements compiled once to run on its raw driver.

Going through SQLAlchemy on every call would cost more than the rest of a check.
"""

import os
import re
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import BindParameter, ClauseElement, Dialect, Table, bindparam
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.sql.compiler import SQLCompiler

from narrowgate.graph.base.errors import InvalidInput, Unavailable

Row = tuple[Any, ...]
TENANT: BindParameter[str] = bindparam("in_tenant")
_connections: "weakref.WeakSet[Connection]" = weakref.WeakSet()


class Statement:
    """Build it at import time where it is hot. `build` gets the dialect's own `insert`, for upserts."""

    def __init__(self, build: ClauseElement | Callable[[Any], ClauseElement]) -> None:
        self._build = build
        self._compiled: dict[str, tuple[str, list[str], dict[str, Any]]] = {}

    def compiled(self, dialect: Dialect) -> tuple[str, list[str], dict[str, Any]]:
        """The SQL, its parameters' names in order, and the values that the statement itself gives them."""
        if dialect.name not in self._compiled:
            insert = sqlite.insert if dialect.name == "sqlite" else postgresql.insert
            element = self._build if isinstance(self._build, ClauseElement) else self._build(insert)
            result = element.compile(dialect=dialect)
            assert isinstance(result, SQLCompiler)
            fixed = {name: bind.value for bind, name in result.bind_names.items() if not bind.required}
            self._compiled[dialect.name] = result.string, list(result.positiontup or ()), fixed
        return self._compiled[dialect.name]


def upsert(table: Table, *columns: str) -> Statement:
    """Takes whole rows, and on a conflict sets `columns`, or with none given does nothing."""

    def build(insert: Any) -> ClauseElement:
        statement = insert(table).inline()
        if not columns:
            return statement.on_conflict_do_nothing()  # type: ignore[no-any-return]
        changes = {name: statement.excluded[name] for name in columns}
        return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)  # type: ignore[no-any-return]

    return Statement(build)


class Connection(ABC):
    """For one thread at a time: hold `lock`. Every method raises Unavailable if the database fails."""

    dialect: Dialect  # with positional parameters
    is_memory = False

    def __init__(self) -> None:
        self.lock = threading.RLock()
        # Changes, when the connection is next used, if the database may have restarted and lost commits.
        self.epoch = 0
        self._state = ""  # why it can no longer be used
        self.was_cut_off = False  # by a fork, in the middle of another thread's call
        _connections.add(self)

    @abstractmethod
    def fetch(self, sql: str, values: Sequence[Any]) -> list[Row]: ...

    @abstractmethod
    def execute(self, sql: str, values: Sequence[Any]) -> int:
        """Returns how many rows changed. Outside a transaction it commits, though not durably."""

    def execute_in_epoch(self, sql: str, values: Sequence[Any], epoch: int) -> int:
        """As `execute`, but changes nothing once `epoch` is over."""
        return self.execute(sql, values)

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def begin(self, tenant: str | None, durable: bool) -> None:
        """With a tenant, keeps its other writers out until the end. A durable commit survives a power cut."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def rollback(self) -> None:
        """Never raises."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def another(self) -> "Connection":
        """A new one to the same store. A store in memory has only the one."""

    def after_fork(self) -> None:
        """In the child, which has none of its parent's other threads."""
        self.was_cut_off = not self.lock.acquire(blocking=False)
        self.lock = threading.RLock()

    @contextmanager
    def transaction(self, tenant: str | None, *, durable: bool) -> Iterator[None]:
        try:
            self.begin(tenant, durable)
            yield
            self.commit()
        except BaseException:
            self.rollback()
            raise

    @contextmanager
    def reserved(self, tenant: str) -> Iterator[bool]:
        """Keeps the tenant's other writers out, with no transaction, where one would stop all tenants.

        Yields whether it does. A process that dies lets go.
        """
        yield False

    def is_wanted(self) -> bool:
        """Whether a writer of another tenant may be waiting for this transaction to end."""
        return False

    def sql(self, statement: Statement) -> str:
        return statement.compiled(self.dialect)[0]

    def rows(self, statement: Statement, **values: Any) -> list[Row]:
        return self.fetch(*self._bound(statement, values))

    def run(self, statement: Statement, **values: Any) -> int:
        return self.execute(*self._bound(statement, values))

    def _bound(self, statement: Statement, values: dict[str, Any]) -> tuple[str, list[Any]]:
        sql, names, fixed = statement.compiled(self.dialect)
        return sql, [values[name] if name in values else fixed[name] for name in names]


def is_postgres(url: str) -> bool:
    return url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://"))


def connect(url: str | os.PathLike[str] | None, *, create: bool = True) -> Connection:
    """`url` is `sqlite:///PATH`, a plain path, `postgresql://...`, or None for a store in memory."""
    from narrowgate.graph.store.sqlite import SqliteConnection

    if url is not None and not isinstance(url, str | os.PathLike):
        raise InvalidInput("expected a database URL such as sqlite:///narrowgate.db")
    text = "sqlite://" if url is None else os.fspath(url)
    if is_postgres(text):
        return _connect_postgres(text, create)
    scheme, separator, rest = text.partition("://")
    is_mistyped_url = re.search(r"^(sqlite|postgres|postgresql):|(^| )(host|dbname|password)=", text)
    if "\0" in text:
        raise InvalidInput("the database URL holds a NUL character")
    if not separator and text.strip() and not is_mistyped_url:
        return SqliteConnection(None if text == ":memory:" else text, create)
    if separator and scheme in ("sqlite", "sqlite+pysqlite") and rest[:1] in ("", "/") and "?" not in rest:
        return SqliteConnection(None if rest in ("", "/:memory:") else rest[1:], create)
    # The URL is not quoted: it may hold a password.
    raise InvalidInput(
        "the database URL must be sqlite:///PATH, with three slashes and no query, or postgresql://..."
    )


def _connect_postgres(url: str, create: bool) -> Connection:
    try:
        from narrowgate.graph.store.postgres import PostgresConnection
    except ImportError as error:
        advice = "in Narrowgate's clone, run pip install '.[postgres]'"
        raise Unavailable(f"a PostgreSQL store needs psycopg: {advice}") from error
    return PostgresConnection(url, create)


def _after_fork() -> None:
    for connection in _connections:
        connection.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
