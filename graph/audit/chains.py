"""Following the hash chains one link at a time, in a store or in an archive."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import shake_256
from typing import NamedTuple

from narrowgate.graph.base import times
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.errors import Refused
from narrowgate.graph.base.values import to_json
from narrowgate.graph.store.history import revision_hash
from narrowgate.graph.store.log import Entry, entry_hash, stream_start
from narrowgate.graph.store.log_reader import Cuts
from narrowgate.graph.store.revision_reader import Revision, StoredEdge

Problem = tuple[str, str]  # the place, and what is wrong there
REWRITTEN = "not as in the checkpoint: the history up to it was rewritten"
_COLUMN_TYPES = [str, int, str, int, str, int, int, str, str]
_SUM_BYTES = 256  # a short sum could be met by choosing among many harmless edits


class Reached(NamedTuple):
    """A stream's last record so far."""

    seq: int
    hash: str
    id: str | None = None  # None where that record has left the store, or there is none
    own_hash: str | None = None  # what its content gives, so that an edited hash is not blamed on the next


class Chains:
    def __init__(self, tenant: str, revision: int = 0, link: str = "") -> None:
        self.tenant = tenant
        self.skip_to(revision, link)
        self.streams: dict[str, Reached] = {}
        # For each stream, who says that it has which hash at which number.
        self.claims: dict[str, list[tuple[str, int, str]]] = {}
        self.checkpoint: tuple[int, str] | None = None  # a revision and its hash

    def skip_to(self, revision: int, link: str) -> None:
        self.revision, self.hash, self._own_hash = revision, link, link

    def go_on_from(self, cuts: Cuts) -> None:
        self.streams.update((stream, Reached(seq, link)) for stream, (seq, link) in cuts.items())

    def follow_revision(
        self, revision: Revision, added: Sequence[Edge], ended_rows: Iterable[StoredEdge]
    ) -> Iterator[Problem]:
        number, change, stored = revision
        ended = [(row.edge.id, str(row.ended_by)) for row in ended_rows]
        made = revision_hash(self.hash, number, change, added, ended)
        if number > self.revision + 1:
            yield numbers("revision", self.revision + 1, number - 1), "removed"
        elif stored != made and stored != revision_hash(self._own_hash, number, change, added, ended):
            edges = f" ({numbers('edge', added[0].id, added[-1].id)})" if added else ""
            yield f"revision {number}", f"edited, or an edge that it added{edges} or ended was"
        if self.checkpoint and number == self.checkpoint[0] and stored != self.checkpoint[1]:
            yield f"revision {number}", REWRITTEN
        self.revision, self.hash, self._own_hash = number, stored, made

    def follow_record(self, entry: Entry) -> Iterator[Problem]:
        stream = entry.stream
        last = self.streams.get(stream) or Reached(0, stream_start(self.tenant, stream))
        if list(map(type, entry)) != _COLUMN_TYPES:
            yield f"stream {stream}, number {last.seq + 1}", "edited: a value has the wrong type"
            self.streams[stream] = Reached(last.seq + 1, entry.hash)
            return
        made = _hash_after(last.hash, entry)
        if made != entry.hash == _hash_after(last.hash, as_written := entry._replace(seq=last.seq + 1)):
            yield _place(as_written), f"edited: its number now reads {entry.seq}"
            entry = as_written
        elif entry.seq != last.seq + 1 or made != entry.hash:
            yield from _broken_link(entry, last)
        for witness, seq, link in self.claims.get(stream, ()):
            if seq == entry.seq and link != entry.hash:
                yield _place(entry), f"not as in {witness}: this record or one before it was rewritten"
        self.streams[stream] = Reached(entry.seq, entry.hash, entry.id, made)


def summed(total: str, added: Iterable[object], taken: Iterable[object] = ()) -> str:
    """A hash of a set, which follows a change at the cost of that change. The empty set's is "0"."""
    number = int(total, 16) + sum(map(_addend, added)) - sum(map(_addend, taken))
    return f"{number % 256**_SUM_BYTES:x}"


def as_of(row: StoredEdge, revision: int) -> StoredEdge:
    return row if row.ended <= revision else StoredEdge(row.edge, row.key, times.NEVER, None)


def refuse_broken(problems: Iterable[Problem], what: str = "the log") -> None:
    """To sign or to remove what is broken would vouch for it, or destroy the evidence."""
    for place, message in problems:
        raise Refused("not_intact", f"{what} does not verify; {place}: {message}")


def numbers(what: str, first: int, last: int) -> str:
    return f"{what} {first}" if first == last else f"{what}s {first} to {last}"


def _addend(item: object) -> int:
    return int.from_bytes(shake_256(to_json(item).encode()).digest(_SUM_BYTES))


def _hash_after(previous: str, entry: Entry) -> str:
    return entry_hash(
        previous, entry.position, entry.seq, entry.kind, entry.at, entry.task, entry.record.encode()
    )


def _broken_link(entry: Entry, last: Reached) -> Iterator[Problem]:
    if entry.seq > last.seq + 1:
        yield (
            _place(entry),
            f"removed or moved from before it: {numbers('number', last.seq + 1, entry.seq - 1)}",
        )
    elif entry.seq <= last.seq:
        yield _place(entry), f"out of order: it comes after number {last.seq}"
    elif last.own_hash is None or _hash_after(last.own_hash, entry) != entry.hash:
        yield _place(entry), "edited: its hash does not fit its content"


def _place(entry: Entry) -> str:
    return f"record {entry.id} (stream {entry.stream}, number {entry.seq})"
