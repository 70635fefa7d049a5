"""Records and edges may be packed. No row is rewritten, so a large store upgrades at once."""

import json

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary, Text, text

revision = "0003"
down_revision = "0002"
_TEXT = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    for table in ("log", "edges"):
        op.add_column(table, Column("packed", LargeBinary))
    op.add_column("edges", Column("base", BigInteger))
    op.create_table(
        "bases",
        Column("tenant", _TEXT, primary_key=True),
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        Column("packed", LargeBinary, nullable=False),
    )
    _order_approvals()


def _order_approvals() -> None:
    """In Python, since PostgreSQL's JSON functions refuse a record that holds a NUL anywhere."""
    op.add_column("approvals", Column("decision", _TEXT))
    connection, last = op.get_bind(), {"tenant": "", "id": ""}
    page = text(
        "SELECT tenant, id, record FROM approvals WHERE (tenant, id) > (:tenant, :id) "
        "ORDER BY tenant, id LIMIT 500"
    )
    change = text("UPDATE approvals SET decision = :decision WHERE tenant = :tenant AND id = :id")
    while rows := connection.execute(page, last).all():
        found = [{"tenant": t, "id": i, "decision": _decision_of(record)} for t, i, record in rows]
        connection.execute(change, found)
        last = found[-1]
    op.create_index(
        "approvals_by_age",
        "approvals",
        ["tenant", "state", "decision"],
        postgresql_where=text("state IS NOT NULL"),
    )


def _decision_of(record: str) -> str:
    try:
        return str(json.loads(record)["decision_id"])
    except (ValueError, LookupError, TypeError):  # a damaged row must not keep the store from opening
        return "?"
