"""The first format."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, PrimaryKeyConstraint, Text, text

revision = "0001"
down_revision = None

TEXT = Text().with_variant(Text(collation="C"), "postgresql")


def _table(table: str, primary: tuple[str, ...], nullable: tuple[str, ...] = (), **types: Any) -> None:
    columns: list[Any] = [
        Column(column, kind, nullable=column in nullable, autoincrement=False)
        for column, kind in {"tenant": TEXT, **types}.items()
    ]
    op.create_table(table, *columns, PrimaryKeyConstraint("tenant", *primary), sqlite_with_rowid=False)


def _index(name: str, table: str, column: str, *more: str) -> None:
    op.create_index(name, table, ["tenant", column, *more], postgresql_where=text(f"{column} IS NOT NULL"))


def upgrade() -> None:
    _table("tenants", (), revision=BigInteger, last_edge=BigInteger, hash=TEXT)
    _table(
        "revisions",
        ("revision",),
        ("actor",),
        revision=BigInteger,
        at=BigInteger,
        actor=TEXT,
        operation=TEXT,
        hash=TEXT,
    )
    _table(
        "edges",
        ("id",),
        ("label", "data", "not_before", "expires_at", "ended_by"),
        id=BigInteger,
        source=TEXT,
        relation=TEXT,
        target=TEXT,
        label=TEXT,
        data=TEXT,
        not_before=BigInteger,
        expires_at=BigInteger,
        owner=TEXT,
        added=BigInteger,
        key=TEXT,
        ended=BigInteger,
        ended_by=TEXT,
    )
    revoked = text("ended_by = 'call' AND relation NOT IN ('starts', 'delegates', 'performs', 'closes')")
    _index("edges_by_end", "edges", "ended", "id")
    _index("edges_by_key", "edges", "key")
    op.create_index(
        "edges_revoked",
        "edges",
        ["tenant", "ended_by", "key"],
        sqlite_where=revoked,
        postgresql_where=revoked,
    )
    handoff = text("relation = 'delegates'")
    op.create_index(
        "edges_by_parent", "edges", ["tenant", "source"], sqlite_where=handoff, postgresql_where=handoff
    )
    _table(
        "log",
        ("position", "stream"),
        position=BigInteger,
        stream=TEXT,
        seq=BigInteger,
        kind=TEXT,
        at=BigInteger,
        task=BigInteger,
        record=TEXT,
        hash=TEXT,
    )
    _index("log_by_task", "log", "task", "position", "stream")
    _table(
        "streams",
        ("stream",),
        ("pruned_seq", "pruned_hash"),
        stream=TEXT,
        seq=BigInteger,
        hash=TEXT,
        pruned_seq=BigInteger,
        pruned_hash=TEXT,
    )
    _table("ledger", ("key",), key=TEXT, value=TEXT)
    _table("approvals", ("id",), id=TEXT, state=TEXT, expires_at=BigInteger, record=TEXT)
    _index("approvals_by_state", "approvals", "state", "expires_at")
    _table("secrets", ("name",), name=TEXT, value=TEXT)
    if op.get_bind().dialect.name == "sqlite":
        _state_statistics()


def _state_statistics() -> None:
    """Left to guess, SQLite takes a tenant for ten rows, and reads them all rather than use an index."""
    op.execute("ANALYZE sqlite_master")  # makes sqlite_stat1, and later reads it
    # How many rows the index has, and then how many share its first column, its first two, and so on.
    for table, index, rows in [
        ("edges", "edges", "1000000 1000000 1"),
        ("edges", "edges_by_end", "1000000 1000000 10 1"),
        ("edges", "edges_by_key", "1000000 1000000 2"),
        ("edges", "edges_by_parent", "100000 100000 2"),
        ("edges", "edges_revoked", "1000 1000 1000 1"),
        ("log", "log", "1000000 1000000 1 1"),
        ("log", "log_by_task", "1000000 1000000 10 1 1"),
        ("approvals", "approvals", "1000000 1000000 1"),
        ("approvals", "approvals_by_state", "1000000 1000000 100 1"),
    ]:
        op.execute(f"INSERT INTO sqlite_stat1 VALUES ('{table}', '{index}', '{rows}')")
    op.execute("ANALYZE sqlite_master")
