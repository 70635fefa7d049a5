"""The tables. Every key starts with the tenant, and every time is in microseconds since 1970, UTC.

A change here needs a migration in migrations/versions, and a new `schema.VERSION`.
"""

from typing import Any

from sqlalchemy import BigInteger, Column, Index, LargeBinary, MetaData, Table, Text, text
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

METADATA = MetaData()
REVOKED = "ended_by = 'call' AND relation NOT IN ('starts', 'delegates', 'performs', 'closes')"
STANDING = "relation IN ('grant', 'ban', 'member', 'offers', 'includes')"
HANDOFF = "relation = 'delegates'"
# PostgreSQL indexes 2,704 bytes of a row at most. So an indexed column is a digest, an id that we made, a
# tenant's name (800 bytes at most), or this much of a name.
NAME_START = "substr({}, 1, 400)"
_CLUSTERED = {"sqlite_with_rowid": False}
# Compared and sorted by its bytes, as in SQLite, whatever the database's locale.
_TEXT: Any = Text().with_variant(Text(collation="C"), "postgresql")


def _text(**options: Any) -> Any:
    return Field(sa_type=_TEXT, **options)


def _integer(**options: Any) -> Any:
    return Field(sa_type=BigInteger, sa_column_kwargs={"autoincrement": False}, **options)


def _index(name: str, column: str, *more: str) -> Index:
    """The condition is always true, and keeps PostgreSQL from using the index unless `column` is asked for.

    Otherwise, for a tenant that its statistics do not know yet, all indexes look equally good to it.
    """
    return Index(name, "tenant", column, *more, postgresql_where=text(f"{column} IS NOT NULL"))


class Row(SQLModel, registry=registry(metadata=METADATA)):
    """Has its own registry, so that these tables never mix with a user's SQLModel tables."""

    tenant: str = _text(primary_key=True)


class TenantRow(Row, table=True):
    """The head of a tenant's history. Reading `revision` is how a check knows that it is fresh."""

    __tablename__ = "tenants"
    __table_args__ = (_CLUSTERED,)

    revision: int = _integer()
    last_edge: int = _integer()
    hash: str = _text()


class RevisionRow(Row, table=True):
    """One change. Its hash covers the one before it, and the edges that it added and ended."""

    __tablename__ = "revisions"
    __table_args__ = (_index("revisions_by_time", "at", "revision"), _CLUSTERED)

    revision: int = _integer(primary_key=True)
    at: int = _integer()
    actor: str | None = _text()
    operation: str = _text()
    hash: str = _text()


class EdgeRow(Row, table=True):
    """An edge is part of every revision from `added` up to, but not including, `ended`."""

    __tablename__ = "edges"
    __table_args__ = (
        _index("edges_by_end", "ended", "id"),
        _index("edges_by_key", "key"),
        Index(
            "edges_by_parent",
            "tenant",
            text(NAME_START.format("source")),
            sqlite_where=text(HANDOFF),
            postgresql_where=text(HANDOFF),
        ),
        Index(
            "edges_standing",
            "tenant",
            "ended",
            "id",
            sqlite_where=text(STANDING),
            postgresql_where=text(STANDING),
        ),
        Index(
            "edges_revoked",
            "tenant",
            "ended_by",
            "key",
            sqlite_where=text(REVOKED),
            postgresql_where=text(REVOKED),
        ),
        _CLUSTERED,
    )

    id: int = _integer(primary_key=True)
    source: str = _text()
    relation: str = _text()
    target: str = _text()
    label: str | None = _text()
    data: str | None = _text()
    not_before: int | None = _integer()
    expires_at: int | None = _integer()
    owner: str = _text()
    added: int = _integer()
    key: str = _text()
    ended: int = _integer()  # times.NEVER while the edge is live
    ended_by: str | None = _text()
    packed: bytes | None = Field(sa_type=LargeBinary)  # in place of `data`: see packing.py
    base: int | None = _integer()  # what `packed` was packed against, if not alone


class BaseRow(Row, table=True):
    """Data that like edges are packed against: see bases.py."""

    # Not clustered, since SQLite would then give each row of over 1 KB a page of its own.
    __tablename__ = "bases"

    id: int = _integer(primary_key=True)
    packed: bytes = Field(sa_type=LargeBinary)


class LogRow(Row, table=True):
    """A decision, a refusal or what came of one. Each writer has its own stream, a hash chain."""

    __tablename__ = "log"
    # Each index slows every check, so this one finds both a task's records and those that are unfiled.
    __table_args__ = (_index("log_by_task", "filed", "task", "position", "stream"), _CLUSTERED)

    position: int = _integer(primary_key=True)  # never before `at`, and rising within a stream
    stream: str = _text(primary_key=True)
    seq: int = _integer()
    kind: str = _text()
    at: int = _integer()
    task: int = _integer()  # the id of the edge that made the task, or 0
    record: str = _text()
    hash: str = _text()
    # 1 once its terms are in log_terms. It is no part of the record, and no hash covers it.
    filed: int = Field(sa_type=BigInteger, sa_column_kwargs={"server_default": text("0")})
    packed: bytes | None = Field(sa_type=LargeBinary)  # in place of `record` and `hash`: see packing.py


class LogTermRow(Row, table=True):
    """Something by which a record is found, such as its action."""

    __tablename__ = "log_terms"
    __table_args__ = (_CLUSTERED,)

    term: str = _text(primary_key=True)
    position: int = _integer(primary_key=True)
    stream: str = _text(primary_key=True)


class StreamRow(Row, table=True):
    """How far a stream is known to reach, and up to where it was pruned."""

    __tablename__ = "streams"
    __table_args__ = (_CLUSTERED,)

    stream: str = _text(primary_key=True)
    seq: int = _integer()
    hash: str = _text()
    pruned_seq: int | None = _integer()
    pruned_hash: str | None = _text()


class LedgerRow(Row, table=True):
    """What `authorize` has used up: budgets, counters, idempotency keys, a run's history, its calls."""

    __tablename__ = "ledger"
    __table_args__ = (_CLUSTERED,)

    key: str = _text(primary_key=True)
    value: str = _text()


class ApprovalRow(Row, table=True):
    __tablename__ = "approvals"
    __table_args__ = (
        _index("approvals_by_state", "state", "expires_at"),
        _index("approvals_by_age", "state", "decision"),
        _CLUSTERED,
    )

    id: str = _text(primary_key=True)
    state: str = _text()
    expires_at: int = _integer()
    record: str = _text()
    decision: str | None = _text()  # the id of the one that asked for it, which rises with time


class OutboxRow(Row, table=True):
    """A notification that a destination has not taken yet, or a reminder of an approval's end."""

    __tablename__ = "outbox"
    __table_args__ = (_index("outbox_by_due", "destination", "due"), _CLUSTERED)

    destination: str = _text(primary_key=True)  # empty for a reminder
    id: str = _text(primary_key=True)
    due: int = _integer()
    tries: int = _integer()
    event: str = _text()
    problem: str | None = _text()


class SecretRow(Row, table=True):
    """A tenant's signing keys and other secrets. They are never exported, and keep no history."""

    __tablename__ = "secrets"
    __table_args__ = (_CLUSTERED,)

    name: str = _text(primary_key=True)
    value: str = _text()


TENANTS, REVISIONS, EDGES, FILED_LOG, STREAMS, LEDGER, APPROVALS, SECRETS = (
    METADATA.tables[name]
    for name in ("tenants", "revisions", "edges", "log", "streams", "ledger", "approvals", "secrets")
)
BASES = METADATA.tables["bases"]
OUTBOX = METADATA.tables["outbox"]
LOG_TERMS = METADATA.tables["log_terms"]
# The log as its writers, verifiers and exports know it.
LOG = Table(
    "log",
    MetaData(),
    *(
        Column(c.name, c.type, primary_key=c.primary_key, nullable=c.nullable)
        for c in FILED_LOG.c
        if c.name != "filed"
    ),
)
ALL_TABLES: list[Table] = METADATA.sorted_tables
