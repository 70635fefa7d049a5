"""Standing rights and tasks in the order in which they ended, the latest first. Live ones end at NEVER."""

from collections.abc import Iterator
from functools import cache

from sqlalchemy import bindparam, func, select, text, tuple_

from narrowgate.graph.base import times
from narrowgate.graph.store.connection import TENANT, Statement
from narrowgate.graph.store.history import NOT_STAGED, History
from narrowgate.graph.store.log_reader import HIGHEST, LOWEST, PAGE
from narrowgate.graph.store.revision_reader import STORED_EDGES, StoredEdge
from narrowgate.graph.store.tables import EDGES, REVISIONS, STANDING

_E, _R = EDGES.c, REVISIONS.c
TASKS = "relation IN ('starts', 'delegates')"
# The sums keep the database to the index by time.
_IN_PERIOD = Statement(
    select(func.min(_R.revision + 0), func.max(_R.revision + 0)).where(
        _R.tenant == TENANT, _R.at >= bindparam("since"), _R.at < bindparam("until")
    )
)
_FIRST_FROM = Statement(
    select(_R.revision)
    .where(_R.tenant == TENANT, _R.at >= bindparam("until"))
    .order_by(_R.at, _R.revision)
    .limit(1)
)


def standing(*relations: str) -> str:
    """The test for some of the relations in STANDING. A database uses an index only if it sees its test."""
    return f"{STANDING} AND relation IN ({', '.join(map(repr, relations))})"


@cache
def _latest(test: str) -> Statement:
    below = tuple_(_E.ended, _E.id) < tuple_(bindparam("end"), bindparam("edge"))
    query = STORED_EDGES.where(_E.tenant == TENANT, text(test), below, _E.ended >= bindparam("since"))
    return Statement(
        query.where(NOT_STAGED).order_by(_E.ended.desc(), _E.id.desc()).limit(bindparam("count"))
    )


def by_end(history: History, test: str, first: int, below: tuple[int, int]) -> Iterator[StoredEdge]:
    """Those that ended in the revision `first` or later, and come before `below`: a revision and an id."""
    end, edge = below
    while rows := history.rows(_latest(test), end=end, edge=edge, since=first, count=PAGE):
        yield from (page := list(map(StoredEdge.of, rows)))
        if len(rows) < PAGE:
            return
        end, edge = page[-1].ended, page[-1].edge.id


def revisions_around(history: History, since: int | None, until: int | None) -> tuple[int, int]:
    """A range that holds every revision of the period, and the next, which ends what expired in it."""
    low, high = 1, times.NEVER - 1
    if since is None and until is None:
        return low, high
    period = {"since": LOWEST if since is None else since, "until": HIGHEST if until is None else until}
    rows = history.rows(_IN_PERIOD, **period) + history.rows(_FIRST_FROM, **period)
    found = [number for row in rows for number in row if number is not None]
    return min(found, default=high), max(found, default=0)
