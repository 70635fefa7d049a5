"""Verifying a store: the revisions with their edges, and each writer's stream of the log.

Writers may go on meanwhile. The heads are read first, and whatever they vouch for must then be found.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from narrowgate.graph.audit import signing
from narrowgate.graph.audit.chains import (
    REWRITTEN,
    Chains,
    Problem,
    Reached,
    as_of,
    numbers,
    refuse_broken,
    summed,
)
from narrowgate.graph.audit.results import Checkpoint, Verification
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.errors import InvalidInput, Unavailable, quoted
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.values import Json
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.store.history import Head, History
from narrowgate.graph.store.horizon import TOMBSTONES, Horizon
from narrowgate.graph.store.log_index import LogIndex
from narrowgate.graph.store.log_reader import LOWEST, Cuts, LogReader, Mark, whole_streams
from narrowgate.graph.store.removal import Removal
from narrowgate.graph.store.revision_reader import RevisionReader, StoredEdge

REMOVES = "prunes"  # the relation of the edge that records a step of a prune or of an archiving
_DAY = 86_400 * times.SECOND


class Overtaken(Unavailable):
    pass


def overtaken() -> Overtaken:
    return Overtaken("the log is being pruned or archived; try again when that is done")


class Verifier:
    """Holds one revision, one page of records, and one entry for each stream and day.

    Given the `progress` of an earlier one, it reads only what has come since.
    `with_archive` says that the caller verifies the archive against the same checkpoint.
    """

    def __init__(
        self,
        history: History,
        checkpoint: Checkpoint | None = None,
        resume: Json | None = None,
        *,
        with_archive: bool = False,
    ) -> None:
        self._history, self._checkpoint, self._with_archive = history, checkpoint, with_archive
        self._revisions = RevisionReader(history)
        self.stored_horizon = self._read_horizon()
        self._marks = LogReader(history).marks()
        self.head = history.head()
        self.horizon = horizon = self.stored_horizon or Horizon()
        self.cuts = cuts_of(self._marks)
        # A prune of an earlier release left no horizon, and only the revisions say where it cut.
        is_summed = horizon != Horizon() or not self.cuts
        self._resume = resume if resume and is_summed and resume["head"][0] >= horizon.revision else None
        reached = Head(horizon.revision, horizon.last_edge, horizon.hash)
        self._start = Head(*self._resume["head"]) if self._resume else reached
        self._chains = Chains(history.tenant, self._start.revision, self._start.hash)
        self._days: dict[str, dict[int, int]] = {}  # each stream's first number on each day since 1970
        self._records = 0
        self._recorded = Horizon.of(self._resume["horizon"] if self._resume else None)
        self._early_cuts: Cuts = {}

    def run(self) -> Verification:
        found = list(islice(self._problems(), limits.LISTED_FINDINGS + 1))
        if found and self._read_horizon() != self.stored_horizon:
            raise overtaken()
        revisions = self.head.revision if type(self.head.revision) is int else 0
        return verification(found, revisions, self._records, self.horizon)

    def demand_intact(self) -> Verification:
        result = self.run()
        refuse_broken((problem["place"], problem["message"]) for problem in result.problems)
        return result

    def streams(self) -> dict[str, Json]:
        """After `run`, how far each stream reaches, unless it has left the store whole."""
        return {
            stream: {"id": last.id, "seq": last.seq, "hash": last.hash, "days": self._days_left(stream)}
            for stream, last in self._chains.streams.items()
            if last.id
        }

    def progress(self) -> Json:
        return {"head": self.head, "horizon": self._recorded._asdict(), "streams": self.streams()}

    def _days_left(self, stream: str) -> list[list[int]]:
        first, days = self.cuts.get(stream, (0, ""))[0] + 1, self._days[stream].items()
        begun = [[day, first] for day, seq in days if seq <= first]
        return begun[-1:] + [[day, seq] for day, seq in days if seq > first]

    def _read_horizon(self) -> Horizon | None:
        """None if it makes no sense."""
        try:
            horizon = self._history.horizon()
            times.to_datetime(horizon.removed_before)
        except (*MALFORMED, OverflowError):
            return None
        return horizon if type(horizon.revision) is type(horizon.last_edge) is int else None

    def _problems(self) -> Iterator[Problem]:
        parts: dict[str, Callable[[], Iterator[Problem]]] = {
            "checkpoint": self._signature,
            "older edges": self._kept_rows,
            "edges": self._edge_rows,
            "revisions": self._revision_chain,
            "streams": self._removals,
            "log": self._stream_chains,
            "index": self._misfiled,
        }
        for place, part in parts.items():
            try:
                yield from part()
            except MALFORMED:
                yield place, "a stored value cannot be read, so what follows it was not verified"

    def _signature(self) -> Iterator[Problem]:
        if self._checkpoint is None:
            return
        if not signing.is_signed(self._checkpoint.to_dict()):
            yield "checkpoint", "its signature does not fit: the checkpoint was edited"
            self._checkpoint = None
        elif self._checkpoint.public_key != signing.public_key(self._history):
            yield "checkpoint", "it was signed with another key than this log's"

    def _kept_rows(self) -> Iterator[Problem]:
        """Their chain is in the archive. In the store, one sum covers them all."""
        reach, last_edge = self.horizon.revision, self.horizon.last_edge
        if reach and not self._resume:
            rows = counted(self._revisions.edges(high=last_edge), "verifying older edges")
            total = summed("0", (as_of(row, reach) for row in rows))
            if summed(total, self._revisions.revisions(high=reach)) != self.horizon.kept:
                problem = "one of those that stayed in the store, or an edge of theirs, was edited or removed"
                yield numbers("revision", 1, reach), f"{problem}; the archive has them as they were"
            stones = counted(Removal(self._history).entries_under(TOMBSTONES), "verifying tombstones")
            if summed("0", stones) != self.horizon.tombstones:
                yield "a tombstone", "edited, added or removed, so an archived task's id may be free again"

    def _edge_rows(self) -> Iterator[Problem]:
        """What no hash covers: an edge's key, and a row that belongs to no revision."""
        head, last = self.head, self._start.last_edge
        rows = self._revisions.edges(last + 1 if self._resume else LOWEST)
        for edge, key, ended, ended_by in counted(rows, "verifying edges", _between(last, head.last_edge)):
            place = f"edge {edge.id}"
            if edge.id > last + 1:
                yield numbers("edge", last + 1, edge.id - 1), "removed"
            last = max(last, edge.id)
            try:
                latest = edge.added if ended == times.NEVER else ended
                if latest > head.revision or edge.id > head.last_edge:
                    head = self._history.head()
                if edge.id > head.last_edge and (edge.added, ended) == (head.revision + 1, times.NEVER):
                    continue  # written ahead by a load; it counts only once a revision's hash covers it
                is_placed = 1 <= edge.added <= latest <= head.revision and 1 <= edge.id <= head.last_edge
                if not is_placed or (edge.id > self.head.last_edge) != (edge.added > self.head.revision):
                    yield place, "no revision added or ended it as it says"
                elif key != edge.key or (ended == times.NEVER) != (ended_by is None):
                    yield place, f"edited; revision {edge.added} added it"
            except MALFORMED:
                yield place, "edited: a value has the wrong type"
        if last < self.head.last_edge:
            yield numbers("edge", last + 1, self.head.last_edge), "removed"

    def _revision_chain(self) -> Iterator[Problem]:
        head, start, checkpoint, chains = self.head, self._start, self._checkpoint, self._chains
        added_by = _Taker(self._revisions.edges(start.last_edge + 1, head.last_edge), lambda r: r.edge.added)
        ended_by = _Taker(self._revisions.ended(start.revision + 1, head.revision), lambda row: row.ended)
        if checkpoint:
            chains.checkpoint = checkpoint.revision, checkpoint.hash
            yield from self._archived_since(checkpoint)
        revisions = self._revisions.revisions(start.revision + 1 if start.revision else LOWEST)
        for revision in counted(revisions, "verifying revisions", _between(start.revision, head.revision)):
            if revision.number > head.revision:
                if revision.number > self._history.head().revision:
                    yield f"revision {revision.number}", "it lies past the tenant's head, which was set back"
                break
            added = [row.edge for row in added_by.take(revision.number)]
            yield from chains.follow_revision(revision, added, ended_by.take(revision.number))
            for edge in (edge for edge in added if edge.relation == REMOVES):
                self._note_removal(edge)
        last, reach = chains.revision, max(head.revision, checkpoint.revision if checkpoint else 0)
        if last < reach:
            yield numbers("revision", last + 1, reach), "removed: the history was cut short"
        elif chains.hash != head.hash:
            yield f"revision {last}", "its hash is not the one in the tenant's head"

    def _archived_since(self, checkpoint: Checkpoint) -> Iterator[Problem]:
        """Only the archive can bear out a checkpoint of a revision that it holds."""
        horizon = self.horizon
        if checkpoint.revision < horizon.revision and not self._with_archive:
            command = "`narrowgate audit verify ARCHIVE --db URL --checkpoint FILE`"
            yield "checkpoint", f"its revision went to the archive in {horizon.folder}; run {command}"
        elif checkpoint.revision == horizon.revision and checkpoint.hash != horizon.hash:
            yield f"revision {checkpoint.revision}", REWRITTEN

    def _misfiled(self) -> Iterator[Problem]:
        for position, stream in LogIndex(self._history).misfiled():
            yield (
                f"record {position:016x}{stream}",
                "its column `filed` was edited, which hides it from searches",
            )

    def _note_removal(self, edge: Edge) -> None:
        data = edge.carried()
        if "horizon" in data:
            self._recorded = Horizon.of(data["horizon"])
        elif self.stored_horizon == Horizon():
            self._early_cuts.update((name, (int(seq), link)) for name, (seq, link) in data["streams"].items())
            before = max(times.parse_moment(data["before"]), self.horizon.pruned_before or 0)
            self.horizon = Horizon(pruned_before=before)

    def _removals(self) -> Iterator[Problem]:
        unrecorded = "where it was pruned is not what the revisions record"
        if self.stored_horizon != self._recorded:
            yield "horizon", "what the store says was pruned or archived is not what the revisions record"
        elif self.stored_horizon != Horizon():
            if summed("0", self.cuts.items()) != self.horizon.cuts:
                yield "a stream", unrecorded
        else:
            marked, self.cuts = self.cuts, self._early_cuts
            for stream in sorted({*marked, *self.cuts}, key=str):
                if marked.get(stream) != self.cuts.get(stream):
                    yield f"stream {stream}", unrecorded
            pruned = sum(seq for seq, _ in self.cuts.values())
            self.horizon = self.horizon._replace(pruned=pruned, cuts=summed("0", self.cuts.items()))

    def _stream_chains(self) -> Iterator[Problem]:
        chains, claims = self._chains, self._chains.claims
        chains.go_on_from(self.cuts)
        for stream, last in self._not_forgotten(self._resume["streams"] if self._resume else {}):
            if last["seq"] > self.cuts.get(stream, (0, ""))[0]:
                chains.streams[stream] = Reached(last["seq"], last["hash"], last["id"])
                self._days[stream] = dict(last["days"])
        for stream, mark in self._marks.items():
            claims[stream] = [("the stream's mark", mark.seq, mark.hash)]
        for stream, last in self._not_forgotten(self._checkpoint.streams if self._checkpoint else {}):
            claims.setdefault(stream, []).append(("the checkpoint", last["seq"], last["hash"]))
        read = {
            stream: (last.seq, int(last.id[:16], 16) if last.id else LOWEST)
            for stream, last in chains.streams.items()
        }
        entries = whole_streams(self._history, read, self._marks if self._resume else None)
        for entry in counted(entries, "verifying records"):
            self._records += 1
            yield from chains.follow_record(entry)
            if (reached := chains.streams[entry.stream]).id:
                self._days.setdefault(entry.stream, {}).setdefault(entry.position // _DAY, reached.seq)
        for stream, claimed in claims.items():
            yield from self._unmet(stream, claimed)

    def _not_forgotten(self, streams: dict[str, Json]) -> Iterator[tuple[str, Json]]:
        """A stream that was archived whole loses its mark in time."""
        for stream, last in streams.items():
            position = int(last["id"][:16], 16)
            is_old = self.horizon.segment and position < self.horizon.removed_before
            if stream in self._marks or not is_old or LogReader(self._history).entry((position, stream)):
                yield stream, last

    def _unmet(self, stream: str, claims: list[tuple[str, int, str]]) -> Iterator[Problem]:
        last = self._chains.streams.get(stream, Reached(0, ""))
        (cut, cut_hash), place = self.cuts.get(stream, (0, "")), f"stream {stream}"
        for witness, seq, link in claims:
            if seq > last.seq:
                where = f"cut short after record {last.id}" if last.id else "all its records were removed"
                yield place, f"{where}; {witness} has {numbers('number', last.seq + 1, seq)}"
            elif seq < 1 or (seq == cut and link != cut_hash):
                yield place, f"{witness} does not fit number {seq}"
        kept = self._checkpoint.streams.get(stream) if self._checkpoint else None
        # A prune states its own date. The checkpoint knows how early some of the records can have been.
        earliest = [(seq, day * _DAY) for day, seq in kept.get("days", ())] if kept else []
        for seq, moment in [*earliest, (kept["seq"], int(kept["id"][:16], 16))] if kept else ():
            if 0 < seq <= cut and moment >= self.horizon.removed_before:
                gone = numbers("number", seq, cut)
                yield place, f"{gone} removed as if by a prune, though later than any prune's date"
                return


def _between(start: int, end: int) -> int | None:
    """None where an edited head has no number."""
    return max(end - start, 0) if type(end) is int else None


def verification(found: Iterable[Problem], revisions: int, records: int, horizon: Horizon) -> Verification:
    problems = [{"place": place, "message": text} for place, text in found]
    pruned_before, archived_before = (
        None if moment is None else times.to_datetime(moment)
        for moment in (horizon.pruned_before, horizon.archived_before)
    )
    return Verification(
        ok=not problems,
        revisions=revisions,
        records=records,
        pruned=horizon.pruned,
        pruned_before=pruned_before,
        problems=problems[: limits.LISTED_FINDINGS],
        complete=len(problems) <= limits.LISTED_FINDINGS,
        archived=horizon.archived,
        archived_before=archived_before,
    )


def parse_checkpoint(given: object, tenant: str | None) -> Checkpoint | None:
    if given is None:
        return None
    try:
        checkpoint = given if isinstance(given, Checkpoint) else Checkpoint.from_dict(dict(given))  # type: ignore[call-overload]
    except MALFORMED:
        raise InvalidInput("expected a checkpoint, as `narrowgate audit checkpoint` prints it") from None
    if tenant not in (None, checkpoint.tenant):
        raise InvalidInput(
            f"the checkpoint is of the tenant {quoted(checkpoint.tenant)}, not {quoted(tenant)}"
        )
    return checkpoint


def cuts_of(marks: dict[str, Mark]) -> Cuts:
    cuts = ((stream, mark.pruned_seq, mark.pruned_hash) for stream, mark in marks.items())
    return {stream: (seq or 0, link or "") for stream, seq, link in cuts if (seq, link) != (None, None)}


class _Taker:
    """Hands out rows, which come in the order of their revisions, one revision at a time."""

    def __init__(self, rows: Iterator[StoredEdge], revision_of: Callable[[StoredEdge], int]) -> None:
        self._rows, self._revision_of = rows, revision_of
        self._next = next(rows, None)

    def take(self, revision: int) -> Iterator[StoredEdge]:
        while self._next is not None and self._revision_of(self._next) <= revision:
            yield self._next
            self._next = next(self._rows, None)
