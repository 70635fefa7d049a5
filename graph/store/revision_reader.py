"""Reading a tenant's revisions, and the edges that each added and ended."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from sqlalchemy import Table, bindparam, select, tuple_, union

from narrowgate.graph.base import times
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.store.bases import PACKED_DATA
from narrowgate.graph.store.connection import TENANT, Connection, Row, Statement
from narrowgate.graph.store.history import History, Stamp, edge_of
from narrowgate.graph.store.log_reader import HIGHEST, LOWEST, PAGE
from narrowgate.graph.store.tables import EDGES, REVISIONS, TENANTS

_E = EDGES.c
STORED_EDGES = select(*(c for c in _E if c.name not in ("packed", "base")), *PACKED_DATA)
_TENANTS = Statement(union(select(TENANTS.c.tenant), select(REVISIONS.c.tenant).distinct()))
# Of the next edge, as this one may have been archived.
_ADDED_IN = Statement(
    select(_E.added).where(_E.tenant == TENANT, _E.id >= bindparam("edge")).order_by(_E.id).limit(1)
)
_BY_END = Statement(
    STORED_EDGES.where(
        _E.tenant == TENANT,
        tuple_(_E.ended, _E.id) > tuple_(bindparam("end"), bindparam("edge")),
        _E.ended <= bindparam("until"),
    )
    .order_by(_E.ended, _E.id)
    .limit(bindparam("count"))
)


def tenants_with_history(connection: Connection) -> list[str]:
    """Also those whose head was removed."""
    return sorted(tenant for (tenant,) in connection.rows(_TENANTS))


class StoredEdge(NamedTuple):
    edge: Edge
    key: str
    ended: int
    ended_by: str | None

    @classmethod
    def of(cls, row: Row) -> "StoredEdge":
        return cls(edge_of(row[1:11], row[14], row[15]), *row[11:14])


class Revision(NamedTuple):
    number: int
    change: Stamp
    hash: str


@cache
def _numbered(table: Table, backwards: bool) -> Statement:
    tenant, number = table.primary_key
    query = STORED_EDGES if table is EDGES else select(table)
    query = query.where(tenant == TENANT, number.between(bindparam("low"), bindparam("high")))
    return Statement(query.order_by(number.desc() if backwards else number).limit(bindparam("count")))


class RevisionReader:
    """Edges are numbered in the order in which they were added, so a revision's own lie together."""

    def __init__(self, history: History) -> None:
        self._history = history

    def revisions(
        self, low: int = LOWEST, high: int = HIGHEST, *, backwards: bool = False
    ) -> Iterator[Revision]:
        for _, number, at, actor, operation, link in self._rows(REVISIONS, low, high, backwards):
            yield Revision(number, Stamp(at, actor, operation), link)

    def edges(self, low: int = LOWEST, high: int = HIGHEST) -> Iterator[StoredEdge]:
        return map(StoredEdge.of, self._rows(EDGES, low, high, False))

    def ended(self, first: int, last: int) -> Iterator[StoredEdge]:
        """The edges that these revisions ended, by revision and then by id."""
        end, edge = first, 0
        while rows := self._history.rows(_BY_END, end=end, edge=edge, until=last, count=PAGE):
            yield from (page := list(map(StoredEdge.of, rows)))
            if len(rows) < PAGE:
                return
            end, edge = page[-1].ended, page[-1].edge.id

    def last_edge(self, revision: int, near: int = 0) -> int:
        """The id of the last edge that was added by then. The search widens from `near`."""
        low, high, step = near, near + 1, 1
        while self._added_in(low) > revision:
            low, high, step = max(0, low - step), low, 2 * step
        while self._added_in(high) <= revision:
            low, high, step = high, high + step, 2 * step
        return low + bisect_right(range(low + 1, high), revision, key=self._added_in)

    def _added_in(self, edge: int) -> int:
        rows = self._history.rows(_ADDED_IN, edge=edge) if edge else [(0,)]
        return rows[0][0] if rows else times.NEVER

    def _rows(self, table: Table, low: int, high: int, backwards: bool) -> Iterator[Row]:
        while rows := self._history.rows(_numbered(table, backwards), low=low, high=high, count=PAGE):
            yield from rows
            if len(rows) < PAGE:
                return
            low, high = (low, rows[-1][1] - 1) if backwards else (rows[-1][1] + 1, high)
