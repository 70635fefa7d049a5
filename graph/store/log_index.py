"""The terms under which records are found. A writer only leaves its record unfiled, and readers file it.

So a check pays for no index but the one by task, and a record that is committed late is still filed.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from pydantic_core import to_json
from sqlalchemy import bindparam, delete, func, literal_column, select, text, tuple_, update

from narrowgate.graph.store.connection import TENANT, Row, Statement, upsert
from narrowgate.graph.store.history import History
from narrowgate.graph.store.ledger import LedgerStore
from narrowgate.graph.store.log import Entry
from narrowgate.graph.store.log_reader import HIGHEST, LOWEST, PAGE, Key, LogReader, Span, in_span
from narrowgate.graph.store.slices import in_slices
from narrowgate.graph.store.tables import FILED_LOG, LOG, LOG_TERMS

FILED_AT_ONCE = 1_000
_FILED_IN_A_STEP = 25  # on SQLite, where every tenant's writers wait for a step
_SWEPT_AT_ONCE = 20_000
_SWEPT_FOR_EACH = 40  # about five times as many terms as a record has
_SWEPT = "terms-swept"
_LAST_CHARACTER = "\U0010ffff"

_L, _T = FILED_LOG.c, LOG_TERMS.c
_UNFILED = Statement(
    select(*(_L[column.name] for column in LOG.c))
    .where(_L.tenant == TENANT, _L.filed == literal_column("0"), _L.position + 0 <= bindparam("last"))
    .order_by(_L.task, _L.position, _L.stream)
    .limit(bindparam("count"))
)
_MISFILED = [
    Statement(select(_L.position, _L.stream).where(_L.tenant == TENANT, text(test)).limit(1))
    for test in ("filed < 0", "filed > 0 AND filed < 1", "filed > 1")
]
_SET_FILED = Statement(
    update(FILED_LOG)
    .values(filed=literal_column("1"))
    .where(_L.tenant == TENANT, _L.position == bindparam("place"), _L.stream == bindparam("of"))
)
_INSERT = upsert(LOG_TERMS)
_INSERT_ALL = """
INSERT INTO log_terms (tenant, term, position, stream)
SELECT r->>0, r->>1, (r->2)::bigint, r->>3 FROM jsonb_array_elements(%s::jsonb) AS r
ON CONFLICT DO NOTHING
"""
_BETWEEN = (_T.tenant == TENANT, _T.term > bindparam("after"), _T.term <= bindparam("last"))
_NEXT_TERM = Statement(select(_T.term).where(*_BETWEEN).order_by(_T.term).limit(1))
_STARTING = (
    select(_T.position, _T.stream)
    .where(_T.tenant == TENANT, _T.term >= bindparam("first"), _T.term <= bindparam("last"))
    .limit(bindparam("count"))
)
_KEYS_STARTING = Statement(_STARTING)
_COUNT_STARTING = Statement(select(func.count()).select_from(_STARTING.subquery()))
_UNDER = select(_T.position, _T.stream).where(
    _T.tenant == TENANT, _T.term == bindparam("term"), *in_span(LOG_TERMS)
)
_COUNT = Statement(select(func.count()).select_from(_UNDER.limit(bindparam("count")).subquery()))
_PLACE = tuple_(_T.term, _T.position)
_PAST = (_T.tenant == TENANT, tuple_(bindparam("term"), bindparam("place")) < _PLACE)
_FAR = Statement(
    select(_T.term, _T.position).where(*_PAST).order_by(_T.term, _T.position).limit(1).offset(_SWEPT_AT_ONCE)
)
_SWEEP = Statement(
    delete(LOG_TERMS).where(
        *_PAST,
        tuple_(bindparam("far_term"), bindparam("far_place")) >= _PLACE,
        _T.position + 0 < bindparam("before"),
    )
)


@cache
def _keys(backwards: bool) -> Statement:
    order = (column.desc() if backwards else column for column in (_T.position, _T.stream))
    return Statement(_UNDER.order_by(*order).limit(bindparam("count")))


def _stored(term: str) -> str:
    """As much as PostgreSQL can hold and index. So a term may lead to more records than have it."""
    return term[:400].replace("\0", "")


def _starting(start: str) -> dict[str, str]:
    return {"first": _stored(start), "last": _stored(start) + _LAST_CHARACTER * 2}


class LogIndex:
    def __init__(self, history: History) -> None:
        self._history = history

    def file_some(self, terms_of: Callable[[Entry], Iterable[str]], last: int) -> bool:
        """Files one batch of the records up to the position `last`, and says whether that was all."""
        connection, tenant = self._history.connection, self._history.tenant
        entries = list(map(Entry.of, self._history.rows(_UNFILED, last=last, count=FILED_AT_ONCE)))
        found = [(e[:3], [(tenant, _stored(t), e.position, e.stream) for t in terms_of(e)]) for e in entries]
        is_postgres = connection.dialect.name == "postgresql"

        def file(some: Sequence[tuple[Row, list[Row]]]) -> None:
            rows = [row for _, terms in some for row in terms]
            if is_postgres:
                connection.execute(_INSERT_ALL, (to_json(rows).decode(),))
            else:
                connection.execute_many(connection.sql(_INSERT), rows)
            connection.execute_many(connection.sql(_SET_FILED), (key for key, _ in some))

        in_slices(connection, tenant, found, FILED_AT_ONCE if is_postgres else _FILED_IN_A_STEP, file)
        return len(entries) < FILED_AT_ONCE

    def keys(self, term: str, span: Span, backwards: bool, page: int = PAGE) -> Iterator[Key]:
        while rows := self._history.rows(_keys(backwards), term=_stored(term), count=page, **span.ends()):
            yield from rows
            if len(rows) < page:
                return
            span, page = span.split(rows[-1], backwards)[1], PAGE

    def count(self, term: str, span: Span, most: int) -> int:
        count: int = self._history.rows(_COUNT, term=_stored(term), count=most, **span.ends())[0][0]
        return count

    def keys_starting(self, start: str, most: int) -> set[Key] | None:
        """Of all the terms that start so, at any time. None if there are `most` or more."""
        if self._history.rows(_COUNT_STARTING, count=most, **_starting(start))[0][0] >= most:
            return None
        return set(self._history.rows(_KEYS_STARTING, count=HIGHEST, **_starting(start)))

    def terms_after(self, start: str) -> Iterator[str]:
        """Each term that starts so and goes on, at the cost of one look-up."""
        term = start
        while rows := self._history.rows(_NEXT_TERM, after=term, last=start + _LAST_CHARACTER):
            yield (term := rows[0][0])

    def misfiled(self) -> list[Key]:
        """Some of the records that were edited to be neither filed nor unfiled, which no search finds."""
        return [key for statement in _MISFILED for key in self._history.rows(statement)]

    def sweep(self, removed: int) -> None:
        """Forget the terms of records that have left, which lead nowhere but take room.

        The index is not in the order of time. So it goes round, at a pace set by how many have just left.
        """
        connection, tenant = self._history.connection, self._history.tenant
        ledger, start, end = LedgerStore(connection, tenant), ("", LOWEST), (_LAST_CHARACTER, HIGHEST)
        oldest = next(LogReader(self._history).entries(page=1), None)
        before = oldest.position if oldest else self._history.horizon().removed_before
        with connection.lock:
            near, rounds = tuple((ledger.read(_SWEPT) or {}).get("to", start)), 0
        for _ in range(-(-removed * _SWEPT_FOR_EACH // _SWEPT_AT_ONCE)):
            past = {"term": near[0], "place": near[1]}
            near = next(iter(self._history.rows(_FAR, **past)), end)
            with connection.lock, connection.transaction(tenant, durable=False):
                far = {"far_term": near[0], "far_place": near[1]}
                connection.run(_SWEEP, in_tenant=tenant, before=before, **past, **far)
                ledger.write({_SWEPT: {} if near == end else {"to": near}})
            if near == end:
                near, rounds = start, rounds + 1
                if rounds == 2:
                    return
