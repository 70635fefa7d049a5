"""Moving a SQLite store to PostgreSQL."""

from contextlib import closing
from typing import TYPE_CHECKING, cast

from sqlalchemy import Table, func, select, text, union

from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.prose import listing
from narrowgate.graph.store.connection import TENANT, Connection, Statement, connect, is_postgres
from narrowgate.graph.store.sqlite import SqliteConnection
from narrowgate.graph.store.tables import ALL_TABLES, EDGES, TENANTS

if TYPE_CHECKING:
    from narrowgate.graph.store.postgres import PostgresConnection

# Every table counts: a tenant can have a log before it has any edges.
_ALL_TENANTS = Statement(union(*(select(table.c.tenant).distinct() for table in ALL_TABLES)))
_ANY_ROW = [Statement(select(t.c.tenant).where(t.c.tenant == TENANT).limit(1)) for t in ALL_TABLES]


def copy_store(source_url: str, target_url: str) -> tuple[list[str], dict[str, int]]:
    """Copy one snapshot in one transaction. Returns the tenants, and how many rows each table had."""
    if is_postgres(source_url) or not is_postgres(target_url):
        raise InvalidInput("the source must be a SQLite store, and the target a postgresql:// URL")
    with (
        closing(cast(SqliteConnection, connect(source_url, create=False))) as source,
        closing(cast("PostgresConnection", connect(target_url))) as target,
        source.snapshot(),
    ):
        tenants = sorted(tenant for (tenant,) in source.rows(_ALL_TENANTS))
        with target.transaction(None, durable=True):
            for tenant in tenants:
                target.lock_tenant(tenant)
            if taken := [tenant for tenant in tenants if _has(target, tenant)]:
                raise InvalidInput(f"the target already has {listing(taken)}; copy to another database")
            rows = {
                table.name: target.copy_into(table, counted(source.stream(_rows_of(table)), "copying rows"))
                for table in counted(ALL_TABLES, "copying tables")
            }
    return tenants, rows


def _rows_of(table: Table) -> Statement:
    """Without the edges that a load has written ahead of its revision."""
    if table is not EDGES:
        return Statement(select(table))
    head = select(TENANTS.c.revision).where(TENANTS.c.tenant == EDGES.c.tenant).scalar_subquery()
    return Statement(select(EDGES).where(EDGES.c.added - func.coalesce(head, text("0")) != text("1")))


def _has(connection: Connection, tenant: str) -> bool:
    return any(connection.rows(statement, in_tenant=tenant) for statement in _ANY_ROW)
