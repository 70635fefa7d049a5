"""Finding records by their terms. It may find too many, so the caller tests each."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from narrowgate.graph.audit.terms import LATE, SLACK, Terms
from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.base.progress import counted
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log import Entry
from narrowgate.graph.store.log_index import LogIndex
from narrowgate.graph.store.log_reader import HIGHEST, Key, LogReader, LogSieve, Span, so_far

_GLANCE = 2_000  # rows that are looked at to choose a way


class Finder:
    """Among the records that there are now, and that pass the sieve."""

    def __init__(
        self, history: History, sieve: LogSieve, backwards: bool = True, past: Key | None = None
    ) -> None:
        self.index, self.terms = LogIndex(history), Terms(history)
        self._reader, self._sieve = LogReader(history, backwards=backwards), sieve
        self._backwards, self._end = backwards, so_far(history).high
        self._span = Span((sieve.since, ""), self._end)
        if past:
            self._span = self._span.split(past, backwards)[1]

    def find(self, terms: Sequence[str], start: str | None = None) -> Iterator[Entry]:
        """The records that have all of `terms`, and one that has this `start`."""
        if not terms and start is None and self._sieve.until == HIGHEST:
            yield from self.scan()
            return
        if not (is_filed := self._file_some()):
            # Much is unfiled. What lies near needs no index, so its reader does not wait for one.
            yield from self._scan_some(_GLANCE)
            if self._is_done or is_filed is None or not self.catch_up():
                yield from self.scan()
                return
        self._stop_at_until()
        most = _GLANCE
        while start is not None and not self._is_done:
            # The index has these in the order of their names, so it serves where they are few, and the log
            # where they are dense. The two take turns, and the cost is that of the cheaper.
            if (keys := self.index.keys_starting(start, most)) is not None:
                low, high = self._span
                yield from self._read(sorted((k for k in keys if low <= k < high), reverse=self._backwards))
                return
            if terms and min(self.index.count(term, self._span, most) for term in terms) < most:
                break
            yield from self._scan_some(most // 16)
            most *= 4
        if len(terms) > 1:
            terms = sorted(terms, key=lambda term: self.index.count(term, self._span, _GLANCE))
        yield from (
            self._read(self.index.keys(terms[0], self._span, self._backwards)) if terms else self.scan()
        )

    def one(self, key: Key) -> Iterator[Entry]:
        return self._read([key] * (self._span.low <= key < self._span.high))

    def has(self, term: str) -> bool:
        """For use after `catch_up`."""
        return any(self._read(self.index.keys(term, self._span, self._backwards, page=1)))

    def scan(self) -> Iterator[Entry]:
        return self._reader.entries(self._span, self._sieve)

    def catch_up(self) -> bool:
        """False if that cannot be done, as in a store that may only be read."""
        for _ in counted(itertools.count(), "indexing batches of records"):
            if (is_filed := self._file_some()) is not False:
                break
        if is_filed:
            self._stop_at_until()
        return bool(is_filed)

    @property
    def _is_done(self) -> bool:
        return self._span.low >= self._span.high

    def _file_some(self) -> bool | None:
        """Whether all is filed after one more batch. None if it failed."""
        try:
            return self.index.file_some(self.terms.of, self._end[0])
        except Unavailable:
            return None

    def _stop_at_until(self) -> None:
        low, high = self._span
        if (end := (self._sieve.until + SLACK, "")) < high:
            late = next(self._read(self.index.keys(LATE, Span(end, high), True)), None)
            self._span = Span(low, min(high, (late.position + 1, "")) if late else end)

    def _scan_some(self, count: int) -> Iterator[Entry]:
        window, self._span = self._reader.split_after(self._span, count)
        return self._reader.entries(window, self._sieve)

    def _read(self, keys: Iterable[Key]) -> Iterator[Entry]:
        sieve = self._sieve
        for entry in filter(None, map(self._reader.entry, keys)):
            if sieve.since <= entry.at < sieve.until and sieve.kind in ("", entry.kind):
                yield entry
