"""The log. Each writer chains its own stream of records by hash, so no writer waits on a row of another's."""

import re
import secrets
from hashlib import sha256
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import (
    ColumnElement,
    LargeBinary,
    bindparam,
    cast,
    func,
    literal_column,
    select,
    text,
    union_all,
)

from narrowgate.graph.base import times
from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.base.values import Json, from_json
from narrowgate.graph.store.connection import TENANT, Connection, Row, Statement
from narrowgate.graph.store.history import REVISION
from narrowgate.graph.store.packing import pack_record, unpack_record
from narrowgate.graph.store.tables import LOG, STREAMS

_RECORDS_BETWEEN_MARKS = 256
_BETWEEN_LOOKS = 600 * times.SECOND
# A check has no time to pack its record, unless the row would take an overflow page of its own in SQLite.
_PLAIN_CHECK_BYTES = 800
_ID = re.compile(r"([0-7][0-9a-f]{15})([0-9a-f]{12})")

# A plain row gives "" for `packed`, since sqlite3 looks for an adapter each time that it is given None.
_NEW: dict[str, ColumnElement[Any]] = {c.name: bindparam(f"new_{c.name}", type_=c.type) for c in LOG.c}
_NEW["packed"] = func.nullif(*(cast(each, LargeBinary) for each in (_NEW["packed"], literal_column("''"))))
# A flush that may or may not have committed is safe to repeat.
_INSERT = Statement(lambda insert: insert(LOG).inline().values(_NEW).on_conflict_do_nothing())
_INSERT_IF_FRESH = Statement(
    LOG.insert()
    .inline()
    .from_select(
        list(LOG.c),
        select(*_NEW.values()).where(
            func.coalesce(REVISION.scalar_subquery(), literal_column("0")) == bindparam("revision")
        ),
    )
)
_MARK = Statement(
    lambda insert: (
        (new := insert(STREAMS))
        .inline()
        .values({name: bindparam(name) for name in ("tenant", "stream", "seq", "hash")})
        .on_conflict_do_update(
            index_elements=list(STREAMS.primary_key),
            set_={"seq": new.excluded.seq, "hash": new.excluded.hash},
        )
    )
)
_ONE_STATEMENT_BYTES = 2**20
_INSERT_AND_MARK = """
WITH written AS (
    INSERT INTO log (tenant, position, stream, seq, kind, at, task, record, hash, packed)
    SELECT r->>0, (r->1)::bigint, r->>2, (r->3)::bigint, r->>4, (r->5)::bigint, (r->6)::bigint, r->>7, r->>8,
        decode(nullif(r->>9, ''), 'hex')
    FROM jsonb_array_elements(%s::jsonb) AS r
    ON CONFLICT DO NOTHING
)
"""
_LAST_POSITION = Statement(
    select(LOG.c.position).where(LOG.c.tenant == TENANT).order_by(LOG.c.position.desc()).limit(1)
)
_BY_ID = Statement(
    select(LOG).where(
        LOG.c.tenant == TENANT, LOG.c.position == bindparam("at"), LOG.c.stream == bindparam("of")
    )
)
_OF_TASK = Statement(
    union_all(  # the index by task starts with `filed`
        *(
            select(LOG).where(
                LOG.c.tenant == TENANT,
                text(f"filed = {filed}"),
                LOG.c.task == bindparam("edge"),
                LOG.c.kind == bindparam("of"),
            )
            for filed in (1, 0)
        )
    )
)


class Entry(NamedTuple):
    """A record of the log, as its hash covers it."""

    tenant: str
    position: int
    stream: str
    seq: int
    kind: str
    at: int
    task: int
    record: str
    hash: str

    @classmethod
    def of(cls, row: Row) -> "Entry":
        return tuple.__new__(cls, row[:9] if row[9] is None else row[:7] + unpack_record(*row[7:]))

    @property
    def id(self) -> str:
        return f"{self.position:016x}{self.stream}"

    def content(self) -> Json:
        content: Json = from_json(self.record)
        return content


def entry_hash(previous: str, position: int, seq: int, kind: str, at: int, task: int, record: bytes) -> str:
    """Before a stream's first record, `previous` is `stream_start`."""
    return sha256(f"{previous} {position} {seq} {kind} {at} {task} ".encode() + record).hexdigest()


def stream_start(tenant: str, stream: str) -> str:
    return f"{stream} {tenant}"


def read_entry(connection: Connection, tenant: str, entry_id: str) -> Entry | None:
    match = _ID.fullmatch(entry_id)
    rows = connection.rows(_BY_ID, in_tenant=tenant, at=int(match[1], 16), of=match[2]) if match else []
    return Entry.of(rows[0]) if rows else None


def read_entries_of(connection: Connection, tenant: str, task_edge: int, kind: str) -> list[Entry]:
    return sorted(map(Entry.of, connection.rows(_OF_TASK, in_tenant=tenant, edge=task_edge, of=kind)))


class LogWriter:
    """Records are appended in memory and then written. The caller holds the connection's lock."""

    def __init__(self, connection: Connection, tenant: str) -> None:
        self._connection, self._tenant = connection, tenant
        self._insert_if_fresh = connection.sql(_INSERT_IF_FRESH)
        self._insert_sql, self._mark_sql = connection.sql(_INSERT), connection.sql(_MARK)
        self._is_postgres = connection.dialect.name == "postgresql"
        last = connection.rows(_LAST_POSITION, in_tenant=tenant)
        self._position: int = last[0][0] if last else 0
        self._epoch = connection.epoch
        self._next_look = 0
        self.pending: list[tuple[Any, ...]] = []
        self.restart()

    def restart(self) -> None:
        """Drop what is pending and begin a new stream, since a failed write may or may not have committed."""
        self._stream = secrets.token_hex(6)
        self._marked = 0
        self._written = 0, stream_start(self._tenant, self._stream)
        self._written_position: int | None = None
        self.rewind()

    def rewind(self) -> None:
        """Drop what is pending, which is known not to have been written."""
        self.pending = []
        self._seq, self._hash = self._written

    def next_id(self, at: int) -> str:
        """The id that `append` will give the next record, if it is made at this time."""
        self._restart_if_cut(at)
        return f"{max(at, self._position + 1):016x}{self._stream}"

    def append(self, kind: str, at: int, task: int, record: Json) -> str:
        if at > self._next_look or self._epoch != self._connection.epoch:
            self._restart_if_cut(at)
        content = to_json(record)
        position = self._position = at if at > self._position else self._position + 1
        seq, stream = self._seq + 1, self._stream
        link = entry_hash(self._hash, position, seq, kind, at, task, content)
        if kind == "check" and len(content) <= _PLAIN_CHECK_BYTES:
            row: Row = (self._tenant, position, stream, seq, kind, at, task, content.decode(), link, "")
        else:
            row = (self._tenant, position, stream, seq, kind, at, task, *pack_record(content, link))
        self.pending.append(row)
        self._seq, self._hash = seq, link
        return f"{position:016x}{stream}"

    def write_if_fresh(self, revision: int) -> bool:
        """Write the one pending record unless the tenant has moved on: two jobs in one statement."""
        values = (*self.pending[0], self._tenant, revision)
        if not self._connection.execute_in_epoch(self._insert_if_fresh, values, self._epoch):
            self.rewind()
            return False
        self.committed()
        if self._seq - self._marked >= _RECORDS_BETWEEN_MARKS:
            self._mark()
        return True

    def flush(self) -> None:
        """Write what is pending, and how far the stream reaches, in a transaction of their own."""
        if self._seq > self._marked and not self.pending and self._is_gone():
            self.restart()
        if self._seq > self._marked:
            if not self._write_in_one_statement():
                with self._connection.transaction(None, durable=False):
                    self.write()
            self.committed()
            self._marked = self._seq

    def _write_in_one_statement(self) -> bool:
        """On PostgreSQL, a round trip costs more than the decision that it logs."""
        if not self._is_postgres:
            return False
        if len(rows := to_json(self.pending, bytes_mode="hex")) > _ONE_STATEMENT_BYTES:
            return False
        sql, values = _INSERT_AND_MARK + self._mark_sql, (rows.decode(), *self._head_row())
        return bool(self._connection.execute_in_epoch(sql, values, self._epoch))

    def write(self) -> None:
        """For use inside a transaction; call `committed` after it."""
        if self._is_cut():
            self.restart()
            raise Unavailable("the database restarted, and lost the latest records of the log; try again")
        self._epoch = self._connection.epoch
        if not self._write_in_one_statement():
            self._connection.execute_many(self._insert_sql, self.pending)
            self._connection.execute(self._mark_sql, self._head_row())

    def committed(self) -> None:
        if self.pending:
            self._written_position = self._position
        self.pending = []
        self._written = self._seq, self._hash

    def _is_cut(self) -> bool:
        """A database crash can take a stream's last records. To go on after them would leave a hole."""
        return self._epoch != self._connection.epoch and self._is_gone()

    def _is_gone(self) -> bool:
        where = {"in_tenant": self._tenant, "at": self._written_position, "of": self._stream}
        return self._written_position is not None and not self._connection.rows(_BY_ID, **where)

    def _restart_if_cut(self, at: int) -> None:
        """It also looks now and then, since a stream that was archived whole loses its mark a day later."""
        if not self.pending and (at > self._next_look or self._epoch != self._connection.epoch):
            if self._is_gone():
                self.restart()
            self._next_look = at + _BETWEEN_LOOKS

    def _mark(self) -> None:
        if self._connection.execute_in_epoch(self._mark_sql, self._head_row(), self._epoch):
            self._marked = self._seq

    def _head_row(self) -> tuple[Any, ...]:
        return self._tenant, self._stream, self._seq, self._hash
