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
    op.create_index("edges_by_end", "edges", ["tenant", "ended", "id"])
    op.create_index("edges_by_key", "edges", ["tenant", "key"])
    op.create_index(
        "edges_revoked",
        "edges",
        ["tenant", "ended_by", "key"],
        sqlite_where=revoked,
        postgresql_where=revoked,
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
    op.create_index("log_by_task", "log", ["tenant", "task", "position"])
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
    op.create_index("approvals_by_state", "approvals", ["tenant", "state", "expires_at"])
    _table("secrets", ("name",), name=TEXT, value=TEXT)
