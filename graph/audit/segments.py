"""A segment: one file of an archive, with a run of revisions, their edges, and the records of their time.

An edge is in the segment that added it, and once more in a later one that ends it.
"""

import errno
import lzma
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple, cast

from narrowgate.graph.audit.chains import Chains, Problem
from narrowgate.graph.audit.rows import NamedRow, RowReader, write_rows
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.results import adapter
from narrowgate.graph.base.values import Json
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.store.connection import Row
from narrowgate.graph.store.history import Stamp
from narrowgate.graph.store.log import Entry
from narrowgate.graph.store.log_reader import Cuts
from narrowgate.graph.store.revision_reader import Revision, StoredEdge

_FORMAT = {"format": "narrowgate-archive", "version": 1}
_EFFORT = 2  # of xz's 9


class Heading(NamedTuple):
    """The first line, which says what a reader would find in the rest."""

    tenant: str
    number: int
    previous: str  # the hash that the segment before it signed
    revision: int  # how far the archive reaches with it, as do the next two
    last_edge: int
    before: int
    earliest: int  # the position of its first record, or of an earlier decision that it tells of
    cuts: Cuts  # where each of its streams stood before it


class Damaged(Exception):
    """The file is not a segment as it was signed."""


@dataclass
class Segment:
    heading: Heading
    entries: list[Entry] = field(default_factory=list)
    revisions: list[Revision] = field(default_factory=list)
    edges: list[StoredEdge] = field(default_factory=list)  # by id
    approvals: list[Row] = field(default_factory=list)
    end: Json = field(default_factory=dict)  # of one that was read: its `sha256` and `public_key`

    def rows(self) -> Iterator[NamedRow]:
        yield from (("revisions", (number, *change, link)) for number, change, link in self.revisions)
        yield from (("edges", (*edge, key, ended, by)) for edge, key, ended, by in self.edges)
        yield from (("approvals", row) for row in self.approvals)
        yield from (("log", entry[1:]) for entry in self.entries)

    def problems(self, chains: Chains) -> Iterator[Problem]:
        """`chains` has followed all that came before."""
        added, ended = defaultdict(list), defaultdict(list)
        for row in self.edges:
            added[row.edge.added].append(row.edge)
            ended[row.ended].append(row)
            if row.key != row.edge.key:
                yield f"edge {row.edge.id}", f"edited; revision {row.edge.added} added it"
        for revision in self.revisions:
            yield from chains.follow_revision(revision, added[revision.number], ended[revision.number])
        if chains.revision != self.heading.revision:
            yield f"revision {self.heading.revision}", "removed"
        chains.go_on_from(self.heading.cuts)
        for entry in self.entries:
            yield from chains.follow_record(entry)

    def write(self, engine: Engine, file: IO[bytes]) -> str:
        """Returns the hash that it signed."""
        heading = _FORMAT | self.heading._asdict()
        with lzma.open(file, "wb", preset=_EFFORT) as packed:
            return write_rows(engine, cast("IO[bytes]", packed), heading, self.rows())

    def demand_in(self, file: IO[bytes]) -> None:
        """The file is about to be the only copy, so it must give back all that was written."""
        file.flush()
        file.seek(0)
        try:
            read = read_segment(file)
        except Damaged as error:
            raise OSError(errno.EIO, f"what was written does not read back ({error})") from None
        if (read.heading, list(read.rows())) != (self.heading, list(self.rows())):
            raise OSError(errno.EIO, "what was written reads back otherwise")


def read_segment(source: Path | IO[bytes], *, heading_only: bool = False) -> Segment:
    """A heading that is read alone is not verified."""
    try:
        with lzma.open(source) as file:
            rows = RowReader(cast("IO[bytes]", file))
            if {name: rows.heading.pop(name, None) for name in _FORMAT} != _FORMAT:
                raise Damaged("not a file that this release of `narrowgate archive` can read")
            segment = Segment(adapter(Heading).validate_python(rows.heading))
            for table, row in () if heading_only else rows:
                _take(segment, table, row)
    except FileNotFoundError:
        raise Damaged("the file is missing") from None
    except (lzma.LZMAError, EOFError, ValueError):
        raise Damaged("it cannot be unpacked: the file was edited or cut short") from None
    for place, problem in rows.problems:
        raise Damaged(f"{place}: {problem}")
    segment.end = rows.end
    return segment


def _take(segment: Segment, table: str, row: Row) -> None:
    if table == "log":
        segment.entries.append(Entry(segment.heading.tenant, *row))
    elif table == "revisions":
        segment.revisions.append(Revision(row[0], Stamp(*row[1:4]), row[4]))
    elif table == "edges":
        segment.edges.append(StoredEdge(Edge(*row[:10]), *row[10:]))
    elif table == "approvals":
        segment.approvals.append(row)
