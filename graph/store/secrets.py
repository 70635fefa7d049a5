"""A tenant's secrets, as stored. Write them inside one of its transactions."""

import secrets
from typing import Any

from sqlalchemy import bindparam, select

from narrowgate.graph.base import times
from narrowgate.graph.base.digests import Digest, keyed_digest
from narrowgate.graph.store.connection import TENANT, Connection, Statement, upsert
from narrowgate.graph.store.tables import EDGES, SECRETS

_READ = Statement(
    select(SECRETS.c.value).where(SECRETS.c.tenant == TENANT, SECRETS.c.name == bindparam("secret"))
)
_WRITE = upsert(SECRETS, "value")
_WRITE_ONCE = upsert(SECRETS)
_DIGEST_KEY = "digest-key"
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


class TenantDigest:
    """The tenant's keyed digest, as a function. Its key is made on first use, and is never handed out."""

    def __init__(self, connection: Connection, tenant: str) -> None:
        self._connection, self._tenant = connection, tenant
        self._key: Digest | None = None
        self._epoch = connection.epoch

    def __call__(self, value: Any) -> str:
        key = self._key
        if key is None or self._epoch != self._connection.epoch:
            key = self._read_key()
        return key(value)

    def forget_key(self) -> None:
        """For when the write that made it may have been rolled back or lost."""
        self._key = None

    def _read_key(self) -> Digest:
        connection = self._connection
        with connection.lock:
            while (stored := read_secret(connection, self._tenant, _DIGEST_KEY)) is None:
                # Of several processes, the first to write wins.
                row = self._tenant, _DIGEST_KEY, secrets.token_hex(32)
                connection.execute(connection.sql(_WRITE_ONCE), row)
            self._key, self._epoch = keyed_digest(bytes.fromhex(stored)), connection.epoch
            return self._key


def has_edge(connection: Connection, tenant: str, relation: str) -> bool:
    """Says whether a tenant has a key without loading it, though it may read every live edge."""
    return bool(connection.rows(_ANY_EDGE, in_tenant=tenant, kind=relation))
