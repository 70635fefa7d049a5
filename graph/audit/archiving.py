"""Moving what is old from the store to an archive, one segment at a time.

A step verifies its rows, writes, reads back and syncs their file, and then, in one transaction, names the
file and removes the rows. So a kill leaves at most one file too many, which the next run writes again.
"""

import errno
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

from narrowgate.graph.audit import leftovers, pruned
from narrowgate.graph.audit.archive_folder import ArchiveFolder, finish
from narrowgate.graph.audit.chains import Chains, as_of, refuse_broken
from narrowgate.graph.audit.keeping import Remover
from narrowgate.graph.audit.results import Archiving
from narrowgate.graph.audit.segments import Damaged, Heading, Segment, read_segment
from narrowgate.graph.audit.verify import Overtaken
from narrowgate.graph.base import times
from narrowgate.graph.base.errors import InvalidInput, Unavailable
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.values import Json
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.store.horizon import position_of
from narrowgate.graph.store.log import Entry
from narrowgate.graph.store.log_index import LogIndex
from narrowgate.graph.store.log_reader import PAGE, LogReader, key_of, so_far
from narrowgate.graph.store.removal import Removal
from narrowgate.graph.store.revision_reader import Revision, RevisionReader
from narrowgate.graph.store.tables import LEDGER, STREAMS

REVISIONS_AT_ONCE = 750
_STREAM_FORGOTTEN = 23 * times.HOUR  # far longer than a writer idles before it looks for its stream
_CLOCKS_AGREE = 24 * times.HOUR
_Plan = tuple[Segment, list[Json]]  # with the contents of its records


def archive(engine: Engine, keep: int, to: Path) -> Archiving:
    folder, moved = ArchiveFolder.of(to, engine.tenant), Counter[str]()
    try:
        before, warnings = _cutoff(engine, keep)
        while True:
            with suppress(Overtaken):  # by another archiving, or a prune
                steps = _Run(engine, folder, before).steps(moved)
                for _ in counted(steps, "archiving records"):
                    pass
                break
        LogIndex(engine.history).sweep(moved["records"])
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "free some space there, or move the folder to a larger disk" if is_full else "mend that"
        problem = f"the archive in {to} cannot be written: {error.strerror}"
        raise Unavailable(f"{problem}. Nothing was lost; {advice}, and archive again") from None
    except Unavailable as error:
        advice = "If the store's disk is full, free 50 MB there, and archive again"
        raise Unavailable(f"{error}. Nothing was lost. {advice}") from None
    records, revisions, tasks, files = (moved[name] for name in ("records", "revisions", "tasks", "files"))
    return Archiving(engine.tenant, str(folder.path), records, revisions, tasks, files, warnings)


def _cutoff(engine: Engine, keep: int) -> tuple[int, list[str]]:
    """An open approval keeps its call's record, on which a new bundle would judge it."""
    with engine.reading() as now:
        edges = engine.graph.waits.approvals.values()
        ids = [data["id"] for edge in edges if (data := edge.carried())["state"] in ("pending", "approved")]
        approvals = list(filter(None, map(engine.approvals.get, ids)))
    before, warnings = now - keep, []
    for approval in approvals:
        if (asked := position_of(approval.decision_id) or before) < before:
            before = asked
            warnings = [f"approval {approval.id} is open, and holds back all since {times.to_text(asked)}"]
    if (last := so_far(engine.history).high[0]) > now + _CLOCKS_AGREE:  # each new writer goes on from there
        ahead = f"a writer's clock ran ahead to {times.to_text(last)}"
        warnings.append(f"{ahead}, so what was written after it counts as no older than that")
    return before, warnings


class _Run:
    def __init__(self, engine: Engine, folder: ArchiveFolder, before: int) -> None:
        self._engine, self._folder, self._before, self._started = engine, folder, before, engine.now()
        self._remover, self._reader = Remover(engine), RevisionReader(engine.history)

    def steps(self, moved: Counter[str]) -> Iterator[Entry]:
        """Gives each record once it is moved."""
        self._check_folder()
        self._folder.create()
        self._tidy()
        try:
            while not leftovers.count_shares(self._engine):
                pass
        except MALFORMED:
            refuse_broken([("a root task", "a stored value cannot be read")])
        while segment := self._step(moved):
            self._tidy()
            yield from segment.entries
        self._note_place()
        self._forget_streams()
        pruned_before = self._remover.horizon.pruned_before or 0
        pruned.sweep(self._engine, min(self._before, pruned_before))

    def _tidy(self) -> None:
        """What follows a step's commit. A run begins with it too, as the last may have been killed first."""
        self._folder.tidy(self._remover.horizon.segment)
        leftovers.sweep_released(self._engine)

    def _check_folder(self) -> None:
        """It must be this store's archive, and no file that is to be written over may hold anything alone."""
        horizon = self._remover.horizon
        last = self._folder.segment(horizon.segment)
        try:
            if horizon.segment and read_segment(last).end["sha256"] != horizon.sha256:
                raise Damaged("it is not the file that this store wrote")
        except Damaged as error:
            advice = f"The archive goes on from that file, which went to {horizon.folder}"
            self._refuse(f"{last}: {error}. {advice}")
        for number in self._folder.numbers():
            if number > horizon.segment:
                self._demand_free(number)

    def _note_place(self) -> None:
        """Of a folder that was moved, also with nothing to add: `verify` looks there."""
        horizon, place = self._remover.horizon, str(self._folder.path.parent)
        if horizon.segment and horizon.folder != place:
            with self._remover.step("archive", [], horizon._replace(folder=place)):
                pass

    def _demand_free(self, number: int) -> None:
        if (path := self._folder.segment(number)).exists() and not self._is_spare(number):
            self._refuse(
                f"{path} is of another store, or newer than this one. Give each store its own folder; "
                "after a restore, move that file and the later ones to a safe place"
            )

    def _refuse(self, problem: str) -> None:
        self._remover.demand_current()  # or another archiving of this store is the cause
        raise InvalidInput(problem)

    def _is_spare(self, number: int) -> bool:
        """Whether the store still has all of it, as after a kill between naming the file and the commit.

        One that was noted was committed, so it is all that some copy of this store has left of those rows.
        """
        if number != self._remover.horizon.segment + 1 or (self._folder.noted_last() or 0) >= number:
            return False
        try:
            segment = read_segment(self._folder.segment(number))
        except Damaged:
            return False
        log, ends = LogReader(self._engine.history), {entry.stream: entry for entry in segment.entries}
        return (
            not self._folder.segment(number + 1).exists()
            and all(r in self._reader.revisions(r.number, r.number) for r in segment.revisions[-1:])
            and all(
                log.entry(key_of(entry)) == entry or self._remover.cuts.get(stream, (0, ""))[0] >= entry.seq
                for stream, entry in ends.items()
            )
        )

    def _step(self, moved: Counter[str]) -> Segment | None:
        engine, remover, old = self._engine, self._remover, self._remover.horizon
        chains = Chains(engine.tenant, old.revision, old.hash)
        try:
            if (plan := self._plan()) is None:
                remover.demand_current()
                return None
            segment, problems = plan[0], list(plan[0].problems(chains))
            going = None if problems else leftovers.Leftovers(engine, *plan, old)
        except MALFORMED:
            going, problems = None, [(f"after revision {old.revision}", "a stored value cannot be read")]
        remover.demand_current()  # or some of the rows may have gone while they were read
        refuse_broken(problems)
        assert going is not None
        with self._folder.unfinished(segment.heading.number) as (file, written):
            new = old._replace(
                revision=segment.heading.revision,
                hash=chains.hash,
                last_edge=segment.heading.last_edge,
                segment=segment.heading.number,
                sha256=segment.write(engine, file),
                folder=str(self._folder.path.parent),
                archived=old.archived + len(segment.entries),
                archived_before=segment.heading.before,
                kept=going.kept,
                tombstones=going.tombstones,
            )
            segment.demand_in(file)
            finish(file)
            with remover.step("archive", segment.entries, new):
                self._demand_free(new.segment)  # another store may have come to the folder meanwhile
                self._folder.place(written, self._folder.segment(new.segment))
                going.remove()
        moved.update(records=len(segment.entries), revisions=len(segment.revisions))
        moved.update(tasks=len(going.tasks), files=1)
        return segment

    def _plan(self) -> _Plan | None:
        """No archived decision is of a revision after the archive's last, and no kept one of an earlier."""
        old, before = self._remover.horizon, self._before
        later = self._reader.revisions(old.revision + 1, self._remover.verified.head.revision)
        revisions = list(
            islice(takewhile(lambda each: self._moment_of(each) < before, later), REVISIONS_AT_ONCE)
        )
        reach = old.revision + len(revisions)
        entries, is_full = self._remover.oldest(before, ahead=PAGE)
        window = [(entry, entry.content() | {"at": entry.at}) for entry in entries]
        young = (record.get("revision", reach) for entry, record in window if entry.position >= before)
        reach = min([reach, *(revision for revision in young if revision >= old.revision)])
        if is_full and entries[-1].position < before:  # writers interleave, so the last few only look ahead
            surely = window[: max(len(window) - PAGE, len(window) // 2, 1)]
            reach = min(reach, max([old.revision, *(record.get("revision", 0) for _, record in surely)]))
        taken, revisions = list(self._taken(window, reach)), revisions[: reach - old.revision]
        # Each step leaves a revision, which alone is not worth another file.
        is_idle = len(revisions) < REVISIONS_AT_ONCE and all(
            r.change.operation == "archive" for r in revisions
        )
        return None if is_idle and not taken else self._segment(taken, revisions)

    def _moment_of(self, revision: Revision) -> int:
        """An expiry is written down only at the tenant's next use, which may be this very run."""
        number, change, _ = revision
        if change.operation != "expire" or change.at < self._before:
            return change.at
        ends = (row.edge.expires_at for row in self._reader.ended(number, number))
        return max(filter(None, ends), default=change.at)

    def _taken(self, window: list[tuple[Entry, Json]], reach: int) -> Iterator[tuple[Entry, Json]]:
        """Each stream's start, and no outcome without its decision."""
        streams, left = set(), set()
        for entry, record in window:
            is_early = entry.position < self._before and record.get("revision", 0) <= reach
            if is_early and entry.stream not in streams and record.get("decision") not in left:
                yield entry, record
            else:
                streams.add(entry.stream)
                left.add(entry.id)

    def _segment(self, taken: list[tuple[Entry, Json]], revisions: list[Revision]) -> _Plan:
        engine, old, entries = self._engine, self._remover.horizon, [entry for entry, _ in taken]
        reach = old.revision + len(revisions)
        last_edge = max(old.last_edge, self._reader.last_edge(reach, old.last_edge))
        edges = sorted(r for r in self._reader.ended(old.revision + 1, reach) if r.edge.id <= old.last_edge)
        edges += (as_of(row, reach) for row in self._reader.edges(old.last_edge + 1, last_edge))
        approvals = Removal(engine.history).approvals(leftovers.ended_approvals(edges))
        moments = [*(entry.position for entry in entries), *map(self._moment_of, revisions)]
        told_of = filter(None, (position_of(record.get("decision")) for _, record in taken))
        heading = Heading(
            tenant=engine.tenant,
            number=old.segment + 1,
            previous=old.sha256,
            revision=reach,
            last_edge=last_edge,
            before=max(max(moments) + 1, old.archived_before or 0),
            earliest=min([*moments, *told_of]),
            cuts=self._remover.cuts_before(entries),
        )
        return Segment(heading, entries, revisions, edges, approvals), [record for _, record in taken]

    def _forget_streams(self) -> None:
        """A writer that has been idle looks whether its stream is gone. So a day later its mark can go."""
        engine, remover, removal = self._engine, self._remover, Removal(self._engine.history)
        ends = {stream: last["seq"] for stream, last in remover.verified.streams().items()}
        gone = iter([stream for stream, (seq, _) in remover.cuts.items() if ends.get(stream, 0) <= seq])
        while remover.horizon.segment and (streams := list(islice(gone, PAGE))):
            due = []
            with engine.writing("archive", durable=False) as draft:
                remover.demand_current()
                for stream in streams:
                    seen, seq = engine.ledger.read(f"stream:{stream}"), remover.cuts[stream][0]
                    if not seen or seen["seq"] != seq:
                        draft.entries[f"stream:{stream}"] = {"seq": seq, "at": draft.now}
                    elif seen["at"] + _STREAM_FORGOTTEN < self._started:
                        due.append(stream)
            if due:
                with remover.step("archive", [], remover.horizon, due):
                    removal.delete(STREAMS, due)
                    removal.delete(LEDGER, (f"stream:{stream}" for stream in due))
