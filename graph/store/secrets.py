"""A tenant's secrets, as stored. Write them inside one of its transactions."""

from sqlalchemy import bindparam, select

from narrowgate.graph.store.connection import TENANT, Connection, Statement, upsert
from narrowgate.graph.store.tables import SECRETS

_READ = Statement(
    select(SECRETS.c.value).where(SECRETS.c.tenant == TENANT, SECRETS.c.name == bindparam("secret"))
)
_WRITE = upsert(SECRETS, "value")


def read_secret(connection: Connection, tenant: str, name: str) -> str | None:
    rows = connection.rows(_READ, in_tenant=tenant, secret=name)
    return rows[0][0] if rows else None


def write_secret(connection: Connection, tenant: str, name: str, value: str) -> None:
    connection.execute(connection.sql(_WRITE), (tenant, name, value))
