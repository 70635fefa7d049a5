"""The SQL of pruning and archiving. Whatever writes is for use inside one of the tenant's transactions."""

from collections.abc import Collection, Container, Iterable, Iterator
from itertools import takewhile
from typing import Any

from sqlalchemy import Table, bindparam, delete, select

from narrowgate.graph.base.edges import Edge
from narrowgate.graph.store import bases
from narrowgate.graph.store.connection import TENANT, Row, Statement, upsert
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log import Entry
from narrowgate.graph.store.log_reader import PAGE, Cuts
from narrowgate.graph.store.revision_reader import STORED_EDGES, StoredEdge
from narrowgate.graph.store.tables import APPROVALS, EDGES, LEDGER, LOG, REVISIONS, STREAMS

_E, _A, _KEY = EDGES.c, APPROVALS.c, LEDGER.c.key
_DELETE = {
    table: Statement(delete(table).where(*(c == bindparam(f"its_{c.name}") for c in table.primary_key)))
    for table in (APPROVALS, EDGES, LEDGER, LOG, REVISIONS, STREAMS)
}
_CUT = upsert(STREAMS, "pruned_seq", "pruned_hash")
_BETWEEN = (LEDGER.c.tenant == TENANT, bindparam("after") < _KEY, bindparam("below") > _KEY)
_ENTRIES = Statement(select(_KEY, LEDGER.c.value).where(*_BETWEEN).order_by(_KEY).limit(PAGE))
_DELETE_BETWEEN = Statement(delete(LEDGER).where(*_BETWEEN))
_APPROVAL = Statement(select(*_A[1:]).where(_A.tenant == TENANT, _A.id == bindparam("of")))
_ROOTS = Statement(
    STORED_EDGES.where(
        _E.tenant == TENANT, _E.id > bindparam("after"), _E.id <= bindparam("last"), _E.relation == "starts"
    )
)
_ENDED_IN = Statement(select(_E.id).where(_E.tenant == TENANT, _E.ended == bindparam("revision")).limit(1))
_BESIDE = [
    Statement(select(_E.id, _E.added).where(_E.tenant == TENANT, side).order_by(order).limit(4))
    for side, order in ((_E.id < bindparam("edge"), _E.id.desc()), (_E.id > bindparam("edge"), _E.id.asc()))
]


def _past(prefix: str) -> str:
    """The first key after all that start so."""
    return prefix[:-1] + chr(ord(prefix[-1]) + 1)


class Removal:
    def __init__(self, history: History) -> None:
        self._history, self._connection = history, history.connection

    def delete(self, table: Table, keys: Iterable[Any]) -> None:
        """From a table whose key is the tenant and one more column."""
        self._many(_DELETE[table], ((key,) for key in keys))

    def delete_edges(self, ids: Collection[int]) -> None:
        self.delete(EDGES, ids)
        bases.delete_unused(self._connection, self._history.tenant, ids)

    def delete_records(self, entries: Iterable[Entry], cuts: Cuts) -> None:
        """One by one, as a slow writer may have committed another between them since they were read."""
        self._many(_DELETE[LOG], ((entry.position, entry.stream) for entry in entries))
        self._many(_CUT, ((stream, *cut, *cut) for stream, cut in cuts.items()))

    def delete_entries_under(self, prefixes: Iterable[str]) -> None:
        self._many(_DELETE_BETWEEN, ((prefix, _past(prefix)) for prefix in prefixes))

    def entries_under(self, prefix: str, after: str = "") -> Iterator[Row]:
        """The ledger's keys that start so, in order, each with its value as stored."""
        after = max(prefix, after)
        while rows := self._history.rows(_ENTRIES, after=after, below=_past(prefix)):
            yield from rows
            if len(rows) < PAGE:
                return
            after = rows[-1][0]

    def approvals(self, ids: Iterable[str]) -> list[Row]:
        return [row for each in ids for row in self._history.rows(_APPROVAL, of=each)]

    def roots(self, after: int, last: int) -> list[Edge]:
        return [StoredEdge.of(row).edge for row in self._history.rows(_ROOTS, after=after, last=last)]

    def is_still_needed(self, edge: Edge, going: Container[int]) -> bool:
        """Whether the revision that added this edge also added or ended one that stays."""
        for side in _BESIDE:
            same = takewhile(lambda row: row[1] == edge.added, self._beside(side, edge.id))
            if any(number not in going for number, _ in same):
                return True
        return bool(self._history.rows(_ENDED_IN, revision=edge.added))

    def _beside(self, side: Statement, edge: int) -> Iterator[Row]:
        while rows := self._history.rows(side, edge=edge):
            yield from rows
            edge = rows[-1][0]

    def _many(self, statement: Statement, rows: Iterable[Row]) -> None:
        tenant = self._history.tenant
        self._connection.execute_many(self._connection.sql(statement), [(tenant, *row) for row in rows])
