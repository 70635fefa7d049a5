"""The sessions that one process keeps open to one PostgreSQL database, shared by all its tenants."""

import os
import re
import selectors
import threading
import time
import weakref
from typing import Any

import psycopg
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict

from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import InvalidInput

POOL_SIZE = 16
CONNECT_SECONDS = 5
STATEMENT_SECONDS = 60
ANSWER_SECONDS = STATEMENT_SECONDS + 5  # for a server too stuck to enforce its own timeout
_IDLE_TRANSACTION_SECONDS = 600  # a large load does its thinking inside its transaction
_TRUSTED_IDLE_SECONDS = 1
_BACKENDS_REMEMBERED = 1_000

_URL_DEFAULTS = {
    "application_name": "narrowgate",
    "connect_timeout": CONNECT_SECONDS,
    "target_session_attrs": "read-write",  # a replica may not have seen a revocation yet
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_BACKEND = "SELECT pg_backend_pid(), pg_postmaster_start_time()::text"
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


def _settings() -> dict[str, object]:
    return {
        "default_transaction_isolation": "read committed",  # for a statement outside a transaction
        "synchronous_commit": "off",  # a durable transaction turns it on for itself
        "lock_timeout": round(limits.LOCK_WAIT_SECONDS * 1000),
        "statement_timeout": round(STATEMENT_SECONDS * 1000),
        # These free a tenant whose writer has frozen, or lost its network.
        "idle_in_transaction_session_timeout": _IDLE_TRANSACTION_SECONDS * 1000,
        "tcp_keepalives_idle": 5,
        "tcp_keepalives_interval": 2,
        "tcp_keepalives_count": 3,
        # Plans are kept, and one that was made while a table was small must not scan it once it is large.
        "enable_seqscan": "off",
        "jit": "off",
    }


def _set(command: str) -> str:
    return "; ".join(f"{command} {name} = '{value}'" for name, value in _settings().items())


class Session(psycopg.Connection[tuple[Any, ...]]):
    last_used = 0.0
    # A pooler may give each transaction another server process, which other programs use in between.
    is_behind_pooler = False

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        seconds, started = timeout or ANSWER_SECONDS, time.monotonic()
        try:
            return super().wait(gen, interval, seconds)
        except psycopg.OperationalError:
            if time.monotonic() < started + seconds:
                raise
            self.pgconn.finish()
            raise psycopg.OperationalError("the server did not answer in time") from None

    def is_alive(self) -> bool:
        """A server that shut down has said so on the socket. One that vanished has to be asked."""
        try:
            with _Selector() as selector:
                selector.register(self.fileno(), selectors.EVENT_READ)
                if selector.select(0):
                    return False
            if time.monotonic() - self.last_used > _TRUSTED_IDLE_SECONDS:
                self.execute("")
        except psycopg.Error:
            return False
        return True


class Pool:
    """psycopg's own pool connects in the background, so with the server down a caller would only time out."""

    def __init__(self, url: str) -> None:
        self._url, self._options = url, _parse_url(url)
        # The server processes that were ever met. A server that restarted has only new ones.
        self.backends_met = 0
        self._backends: set[tuple[Any, ...]] = set()
        self._users = 0
        self._outage = 0.0, ""
        self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()
        self._pool = sqlalchemy.QueuePool(
            self._connect,  # type: ignore[arg-type]
            pool_size=POOL_SIZE,
            max_overflow=0,
            timeout=limits.LOCK_WAIT_SECONDS,
            use_lifo=True,
            reset_on_return=None,
        )
        sqlalchemy.event.listen(self._pool, "checkout", _replace_if_dead)

    def borrow(self) -> sqlalchemy.PoolProxiedConnection:
        return self._pool.connect()

    def begin(self, session: Session, steps: list[str]) -> None:
        """Start a transaction with these statements, in one round trip."""
        # After waiting for a tenant's lock, a writer must see what the last one committed.
        begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
        if not session.is_behind_pooler:
            session.execute("; ".join([begin, *steps]), prepare=False)
            return
        # READ WRITE fails on a replica, to which the pooler may have been switched since we connected.
        script = [f"{begin} READ WRITE", _set("SET LOCAL"), *steps, _BACKEND]
        (backend,) = session.execute("; ".join(script)).set_result(-1).fetchall()
        if backend not in self._backends:
            with _lock:
                if len(self._backends) >= _BACKENDS_REMEMBERED:
                    self._backends.clear()
                self.backends_met += 1
                self._backends.add(backend)

    @property
    def name(self) -> str:
        """For messages: never the whole URL, which may hold a password."""
        host, port, database = (self._options.get(key, "") for key in ("host", "port", "dbname"))
        return f"postgresql://{host}{f':{port}' if port else ''}/{database}"

    @classmethod
    def join(cls, url: str) -> "Pool":
        with _lock:
            pool = _pools[url] = _pools.get(url) or cls(url)
            pool._users += 1
            return pool

    def leave(self) -> None:
        with _lock:
            self._users -= 1
            if not self._users:
                del _pools[self._url]
                self._pool.dispose()

    def _connect(self) -> Session:
        started = time.monotonic()
        until, reason = self._outage
        if started < until:
            raise psycopg.OperationalError(reason)
        try:
            session = Session.connect(autocommit=True, **self._options)
        except psycopg.OperationalError as error:
            # The calls that queued up behind a slow failure do not each wait for their own.
            now = time.monotonic()
            self._outage = now + (now - started) / 2, str(error)
            raise
        try:
            # A pooler makes up the process id that it announces, since it has no one process to name.
            ((process, _),) = session.execute(_BACKEND).fetchall()
            if process == session.info.backend_pid:
                session.execute(_set("SET"))
            else:
                session.is_behind_pooler, session.prepare_threshold = True, None
        except BaseException:
            session.close()
            raise
        session.last_used = time.monotonic()
        with _lock:
            self.backends_met += 1
            self._sessions.add(session)
        return session

    def _after_fork(self) -> None:
        """A child must not speak on its parent's sockets, nor keep them and their locks after it dies."""
        with open(os.devnull, "r+b") as nowhere:
            for session in self._sessions:
                if not session.closed:
                    os.dup2(nowhere.fileno(), session.fileno(), inheritable=False)
        _inherited.extend(self._sessions)
        self._sessions, self._pool = weakref.WeakSet(), self._pool.recreate()


def _replace_if_dead(session: Session, *_: object) -> None:
    if not session.is_alive():
        raise sqlalchemy.exc.InvalidatePoolError("the server closed a session, and so probably all of them")


def _parse_url(url: str) -> dict[str, Any]:
    """Refuses a URL in which libpq would take part of the password for a host, and quote it in an error."""
    problem = InvalidInput(
        "the database URL must be postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with only libpq's "
        "parameters after it, and any @ / ? or % in the password percent-encoded"
    )
    rest = url.partition("://")[2]
    if not re.fullmatch(r"([^@/?\0]*@)?[^@\0]*", rest):
        raise problem
    try:
        options = conninfo_to_dict(f"postgresql://{rest}")
    except (psycopg.Error, UnicodeError):
        raise problem from None
    if not re.fullmatch(r"[0-9,]*", str(options.get("port", ""))):
        raise problem
    return {**_URL_DEFAULTS, **options, "client_encoding": "UTF8"}


_pools: dict[str, Pool] = {}
_lock = threading.Lock()
_inherited: list[Session] = []  # kept, as psycopg warns of a session that is dropped unclosed


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    for pool in _pools.values():
        pool._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
