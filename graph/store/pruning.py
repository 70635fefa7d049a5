"""Removing the oldest records of a tenant's log."""

from sqlalchemy import bindparam, delete, select

from narrowgate.graph.store.connection import TENANT, Connection, Statement, upsert
from narrowgate.graph.store.tables import LOG, STREAMS

_L = LOG.c
_OLDEST = Statement(
    select(_L.position, _L.stream, _L.seq, _L.hash)
    .where(_L.tenant == TENANT, _L.position < bindparam("before"))
    .order_by(_L.position, _L.stream)
    .limit(bindparam("count"))
)
_DELETE = Statement(
    delete(LOG).where(_L.tenant == TENANT, _L.position == bindparam("at"), _L.stream == bindparam("of"))
)
_CUT = upsert(STREAMS, "pruned_seq", "pruned_hash")


def cut_oldest(
    connection: Connection, tenant: str, before: int, most: int
) -> tuple[int, dict[str, tuple[int, str]]]:
    """For use inside a transaction. Returns how many went, and each stream's last number and hash that did.

    Positions rise within a stream, so each loses its start and keeps an unbroken rest.
    """
    rows = connection.rows(_OLDEST, in_tenant=tenant, before=before, count=most)
    cuts = {stream: (seq, link) for _, stream, seq, link in rows}
    connection.execute_many(connection.sql(_DELETE), ((tenant, *row[:2]) for row in rows))
    connection.execute_many(connection.sql(_CUT), ((tenant, s, *cut, *cut) for s, cut in cuts.items()))
    return len(rows), cuts
