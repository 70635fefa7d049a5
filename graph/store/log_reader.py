"""Reading a tenant's log in pages. The connection's lock is held for one page at a time."""

import heapq
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, Table, Text, bindparam, literal_column, select, text, union_all

from narrowgate.graph.base.edges import task_key
from narrowgate.graph.store.connection import TENANT, Row, Statement
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log import Entry, read_entry
from narrowgate.graph.store.tables import EDGES, FILED_LOG, HANDOFF, LOG, NAME_START, STREAMS

Key = tuple[int, str]  # a record's position and stream
Cuts = dict[str, tuple[int, str]]  # for each stream, the number and hash of the last record that has left
LOWEST, HIGHEST = -(2**63), 2**63 - 1
PAGE = 256
_WINDOW = 20_000  # the most rows that one statement of a search passes over

_L = FILED_LOG.c
_PARENT = bindparam("parent", type_=Text)
_CHILDREN = Statement(
    select(EDGES.c.id, EDGES.c.target).where(
        EDGES.c.tenant == TENANT,
        text(HANDOFF),
        text(f"{NAME_START.format('source')} = {NAME_START.format(':parent')}").bindparams(_PARENT),
        EDGES.c.source + "" == _PARENT,  # SQLite would put the value in place of a bare column, and scan
    )
)
_MARKS = Statement(
    select(*STREAMS.c["stream", "seq", "hash", "pruned_seq", "pruned_hash"]).where(STREAMS.c.tenant == TENANT)
)


class Span(NamedTuple):
    """The records from one key up to, but not including, another."""

    low: Key = (LOWEST, "")
    high: Key = (HIGHEST, "")

    def split(self, key: Key, backwards: bool) -> tuple["Span", "Span"]:
        """What a reader passes as far as this key, itself included, and what is then left."""
        if backwards:
            return Span(key, self.high), Span(self.low, key)
        after = key[0], key[1] + "\x01"
        return Span(self.low, after), Span(after, self.high)

    def ends(self) -> dict[str, Any]:
        """The values for `in_span`."""
        return dict(zip(("low", "low_stream", "high", "high_stream"), self.low + self.high, strict=True))


class LogSieve(NamedTuple):
    """What the database tests for. It may let too much through, but never too little."""

    holding: str = ""  # text in the record
    kind: str = ""
    stream: str = ""
    since: int = LOWEST
    until: int = HIGHEST


class Mark(NamedTuple):
    """How far a stream is known to reach, and its last pruned record."""

    seq: int
    hash: str
    pruned_seq: int | None
    pruned_hash: str | None


WHOLE_LOG, NO_SIEVE = Span(), LogSieve()


def key_of(entry: Entry) -> Key:
    return entry.position, entry.stream


def in_span(table: Table) -> list[ColumnElement[bool]]:
    position, stream = table.c.position, table.c.stream
    return [
        position.between(bindparam("low"), bindparam("high")),
        (position + 0 != bindparam("low")) | (stream >= bindparam("low_stream")),
        (position + 0 != bindparam("high")) | (stream < bindparam("high_stream")),
    ]


@cache
def _statement(by_task: bool, backwards: bool, what: str) -> Statement:
    """`what` is `all` records, those that are `sifted`, or only `keys`."""

    def in_order(query: Select[Any]) -> Select[Any]:
        key = query.selected_columns.position, query.selected_columns.stream
        return query.order_by(*(column.desc() if backwards else column for column in key))

    names = ("position", "stream") if what == "keys" else LOG.c.keys()
    query = select(*(_L[name] for name in names)).where(_L.tenant == TENANT, *in_span(FILED_LOG))
    if what == "sifted":
        query = query.where(
            _L.at >= bindparam("since"),
            _L.at < bindparam("until"),
            *(
                (_L[name] == bindparam(name)) | (bindparam(name, type_=Text) == "")
                for name in ("kind", "stream")
            ),
            _L.record.like(bindparam("record"), escape="!") | _L.packed.is_not(None),
        )
    if by_task:  # the filed and the unfiled, in one statement, as a record may be filed between two
        halves = (query.where(_L.filed == literal_column(n), _L.task == bindparam("task")) for n in "01")
        both = union_all(*(select(in_order(half).limit(bindparam("reach")).subquery()) for half in halves))
        query = select(both.subquery())
    return Statement(in_order(query).limit(bindparam("count")).offset(bindparam("skip")))


class LogReader:
    """Gives records in the order of their keys, or backwards."""

    def __init__(self, history: History, *, backwards: bool = False) -> None:
        self._history, self._backwards = history, backwards

    def entries(
        self, span: Span = WHOLE_LOG, sieve: LogSieve = NO_SIEVE, task: int | None = None, page: int = PAGE
    ) -> Iterator[Entry]:
        """`task` is the id of the edge that made a task, or 0 for the records that have none."""
        if sieve == NO_SIEVE:
            yield from self._pages(span, task, "all", page, {})
            return
        holding = re.sub("[!%_]", r"!\g<0>", sieve.holding)
        tests = sieve._asdict() | {"record": f"%{holding}%"}
        size = page
        while far := self._read(span, task, "keys", count=1, skip=size):
            window, span = span.split(far[0], self._backwards)
            yield from self._pages(window, task, "sifted", page, tests)
            size = min(4 * size, _WINDOW)
        yield from self._pages(span, task, "sifted", page, tests)

    def entry(self, key: Key) -> Entry | None:
        history = self._history
        with history.connection.lock:
            return read_entry(history.connection, history.tenant, f"{key[0]:016x}{key[1]}")

    def split_after(self, span: Span, count: int) -> tuple[Span, Span]:
        """About so many records, and the rest."""
        far = self._read(span, None, "keys", count=1, skip=count)
        return span.split(far[0], self._backwards) if far else (span, Span(span.low, span.low))

    def under_task(self, task: str, span: Span, sieve: LogSieve) -> Iterator[Entry] | None:
        """The records of a task and of all below it, ended or not. None if there never was such a task."""
        edges = self._history.versions(task_key(task))
        tree = [(edge.id, task) for edge in edges if edge.relation in ("starts", "delegates")][:1]
        seen = {task}
        for _, parent in tree:
            children = [row for row in self._history.rows(_CHILDREN, parent=parent) if row[1] not in seen]
            seen.update(name for _, name in children)
            tree += children
        if not tree:
            return None
        each = (self.entries(span, sieve, edge, max(8, PAGE // len(tree))) for edge, _ in tree)
        return heapq.merge(*each, key=key_of, reverse=self._backwards)

    def marks(self) -> dict[str, Mark]:
        return {stream: Mark(*mark) for stream, *mark in self._history.rows(_MARKS)}

    def _pages(
        self, span: Span, task: int | None, what: str, page: int, tests: dict[str, Any]
    ) -> Iterator[Entry]:
        while rows := self._read(span, task, what, count=page, skip=0, **tests):
            for row in rows:
                entry = Entry.of(row)
                if row[-1] is None or tests.get("holding", "") in entry.record:  # SQL cannot see into it
                    yield entry
            if len(rows) < page:
                return
            span = span.split((rows[-1][1], rows[-1][2]), self._backwards)[1]

    def _read(self, span: Span, task: int | None, what: str, **values: Any) -> list[Row]:
        values["reach"] = values["count"] + values["skip"]
        statement = _statement(task is not None, self._backwards, what)
        return self._history.rows(statement, task=task, **span.ends(), **values)


def so_far(history: History) -> Span:
    """As far as the log reaches now, so that a reader ends however fast others write."""
    last = next(LogReader(history, backwards=True).entries(page=1), None)
    return WHOLE_LOG.split(key_of(last), False)[0] if last else Span(high=WHOLE_LOG.low)


def whole_streams(
    history: History, read: Mapping[str, tuple[int, int]], marks: dict[str, Mark] | None = None
) -> Iterator[Entry]:
    """Every record past the number and position in `read`, each stream in its order, though writers go on.

    A slow writer may commit records behind the reader. Its next record shows the gap, which is then filled.
    With `marks`, it begins at the latest position that was read, and a stream's mark shows a gap too.
    """
    reader, back = LogReader(history), LogReader(history, backwards=True)
    span, reached = so_far(history), dict[str, tuple[int, int]]()
    if marks is not None:
        span = Span((max((position for _, position in read.values()), default=LOWEST), ""), span.high)

    def last_of(stream: str) -> tuple[int, int]:
        return reached.get(stream) or read.get(stream, (0, LOWEST))

    def missed(stream: str, end: Key) -> Iterator[Entry]:
        seq, position = last_of(stream)
        gap, sieve = Span((position + 1, ""), end), LogSieve(stream=stream)
        if first := next((e for e in back.entries(gap, sieve) if e.seq == seq + 1), None):
            yield from reader.entries(Span(key_of(first), gap.high), sieve)

    for entry in reader.entries(span):
        if type(entry.seq) is int:
            seq, position = last_of(entry.stream)
            if entry.position <= position:
                continue
            if entry.seq > seq + 1:
                yield from missed(entry.stream, key_of(entry))
            reached[entry.stream] = entry.seq, entry.position
        yield entry
    for stream, mark in marks.items() if marks else ():
        if mark.seq > last_of(stream)[0]:
            yield from missed(stream, span.low)
