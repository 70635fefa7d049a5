"""A tenant's secrets, as stored. Write them inside one of its transactions."""

from sqlalchemy import bindparam, select

from narrowgate.graph import times
from narrowgate.graph.store.connection import TENANT, Connection, Statement, upsert
from narrowgate.graph.store.tables import EDGES, SECRETS

_READ = Statement(
    select(SECRETS.c.value).where(SECRETS.c.tenant == TENANT, SECRETS.c.name == bindparam("secret"))
)
_WRITE = upsert(SECRETS, "value")
_E = EDGES.c
_ANY_EDGE = Statement(
    select(_E.id)
    .where(_E.tenant == TENANT, _E.ended == times.NEVER, _E.relation == bindparam("kind"))
    .limit(1)
)


def read_secret(connection: Connection, tenant: str, name: str) -> str | None:
    rows = connection.rows(_READ, in_tenant=tenant, secret=name)
    return rows[0][0] if rows else None


def write_secret(connection: Connection, tenant: str, name: str, value: str) -> None:
    connection.execute(connection.sql(_WRITE), (tenant, name, value))


def has_edge(connection: Connection, tenant: str, relation: str) -> bool:
    """Says whether a tenant has a key without loading it, though it may read every live edge."""
    return bool(connection.rows(_ANY_EDGE, in_tenant=tenant, kind=relation))
