"""The first format."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, PrimaryKeyConstraint, Text, text

revision = "0001"
down_revision = None


def _table(table: str, primary: tuple[str, ...], nullable: tuple[str, ...] = (), **types: Any) -> None:
    columns: list[Any] = [
        Column(column, kind, nullable=column in nullable, autoincrement=False)
        for column, kind in {"tenant": Text, **types}.items()
    ]
    op.create_table(table, *columns, PrimaryKeyConstraint("tenant", *primary), sqlite_with_rowid=False)


def upgrade() -> None:
    _table("tenants", (), revision=BigInteger, last_edge=BigInteger, hash=Text)
    _table(
        "revisions",
        ("revision",),
        ("actor",),
        revision=BigInteger,
        at=BigInteger,
        actor=Text,
        operation=Text,
        hash=Text,
    )
    _table(
        "edges",
        ("id",),
        ("label", "data", "not_before", "expires_at", "ended_by"),
        id=BigInteger,
        source=Text,
        relation=Text,
        target=Text,
        label=Text,
        data=Text,
        not_before=BigInteger,
        expires_at=BigInteger,
        owner=Text,
        added=BigInteger,
        key=Text,
        ended=BigInteger,
        ended_by=Text,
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
        stream=Text,
        seq=BigInteger,
        kind=Text,
        at=BigInteger,
        task=BigInteger,
        record=Text,
        hash=Text,
    )
    op.create_index("log_by_task", "log", ["tenant", "task", "position"])
    _table(
        "streams",
        ("stream",),
        ("pruned_seq", "pruned_hash"),
        stream=Text,
        seq=BigInteger,
        hash=Text,
        pruned_seq=BigInteger,
        pruned_hash=Text,
    )
    _table("ledger", ("key",), key=Text, value=Text)
    _table("approvals", ("id",), id=Text, state=Text, expires_at=BigInteger, record=Text)
    op.create_index("approvals_by_state", "approvals", ["tenant", "state", "expires_at"])
    _table("secrets", ("name",), name=Text, value=Text)
