"""Verifying, explaining and replaying from an archive, with no store."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path

from narrowgate.graph.audit import signing
from narrowgate.graph.audit.archive_folder import LAST, ArchiveFolder
from narrowgate.graph.audit.chains import Chains, Problem, refuse_broken
from narrowgate.graph.audit.explanation import Explanation
from narrowgate.graph.audit.leftovers import is_final
from narrowgate.graph.audit.recall import explain_past
from narrowgate.graph.audit.results import Checkpoint, Verification
from narrowgate.graph.audit.rows import insert_rows, temporary_store
from narrowgate.graph.audit.segments import Damaged, Heading, Segment, read_segment
from narrowgate.graph.audit.verify import Verifier, verification
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.errors import Fault, InvalidInput, quoted
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.values import Json, from_json
from narrowgate.graph.core.decide import AUTHORIZE
from narrowgate.graph.store.history import History
from narrowgate.graph.store.horizon import Horizon, position_of
from narrowgate.graph.store.log import Entry


class Archive:
    """One tenant's. `path` is the folder that `archive` was given, or the tenant's own inside it."""

    def __init__(self, path: Path, tenant: str | None) -> None:
        self._folder = _choose_folder(path, tenant)
        self._noted = self._folder.noted_last()  # first, as an archiving may be under way
        self._present = self._folder.numbers()
        self._numbers = range(1, max([*self._present, self._noted or 0]) + 1)
        self.tenant = tenant or _tenant_of(self._folder)
        self._key: Json | None = None
        self._revisions = self._records = self._pruned = 0

    def verify(
        self, checkpoint: Checkpoint | None = None, store: History | None = None, *, may_go_on: bool = False
    ) -> Verification:
        """With its store, the two are verified as one history. If it `may_go_on`, later files are ignored."""
        if store is None:
            found = list(
                islice(self._problems(Chains(self.tenant), checkpoint, Horizon()), limits.LISTED_FINDINGS + 1)
            )
            return verification(found, self._revisions, self._records, Horizon(pruned=self._pruned))
        self._key = signing.public_key(store)
        verifier = Verifier(store, checkpoint, with_archive=True)
        horizon, kept, chains = verifier.horizon, verifier.run(), Chains(self.tenant)
        self._numbers = range(1, horizon.segment + 1)
        found = list(islice(self._problems(chains, checkpoint, horizon), limits.LISTED_FINDINGS + 1))
        found += () if may_go_on else self._past(horizon)
        left = verifier.streams()
        for stream, last in checkpoint.streams.items() if checkpoint and not found else ():
            reached = chains.streams[stream].seq if stream in chains.streams else 0
            is_pruned = (position_of(last["id"]) or 0) < (horizon.pruned_before or 0)
            if reached < last["seq"] and stream not in left and not is_pruned:
                found.append((f"stream {stream}", f"cut short; the checkpoint has number {last['seq']}"))
        found += ((problem["place"], problem["message"]) for problem in kept.problems)
        horizon = horizon._replace(archived=0, archived_before=None)
        return verification(found, kept.revisions, kept.records + self._records, horizon)

    @contextmanager
    def unpacked(self, since: int | None, until: int | None) -> Iterator[History]:
        """The whole graph and the records of the period, verified, in a temporary store."""
        with temporary_store(self.tenant) as history:
            for found in self._walk(Chains(self.tenant)):
                if not isinstance(found, Segment):
                    refuse_broken([found], "the archive")
                else:
                    found.entries = [
                        e for e in found.entries if (since or 0) <= e.at < (until or times.NEVER)
                    ]
                    _unpack(found, history)
            yield history

    def explain(self, decision_id: str) -> Explanation:
        """It unpacks only the segments of the decision, of the edges on its path, and of what came of it."""
        read = cache(self._intact)
        holding = (
            (n, e) for n in self._may_have(decision_id) for e in read(n).entries if e.id == decision_id
        )
        if (found := next(holding, None)) is None:
            raise InvalidInput(f"the archive of tenant:{self.tenant} has no decision {quoted(decision_id)}")
        first, entry = found
        record, wanted = entry.content(), {first}
        for edge in record.get("path", ()):
            number = 1 + bisect_left(self._numbers, edge, key=lambda n: self._heading(n).last_edge)
            if not any(row.edge.id == edge for row in read(number).edges):
                refuse_broken([(self._name(number), f"it lacks edge {edge}")], "the archive")
            wanted.add(number)
        if entry.kind == AUTHORIZE and record["outcome"].startswith("allow"):
            for number in self._may_have(decision_id):
                wanted.add(number)
                if any(_settles(other, decision_id) for other in read(number).entries):
                    break
        for number in self._numbers[first - 1 :] if record.get("approval_id") else ():
            if rows := [row for row in self._intact(number).approvals if row[0] == record["approval_id"]]:
                answers = (answer.get("record") for answer in from_json(rows[0][3])["answers"])
                wanted.update([number], (n for each in answers for n in islice(self._may_have(each), 2)))
                break
        with temporary_store(self.tenant) as history:
            for number in sorted(wanted):
                _unpack(read(number), history)
            return explain_past(history, decision_id)

    def _may_have(self, record_id: object) -> Iterator[int]:
        """The segments that may have this record, or tell of it."""
        if (position := position_of(record_id)) is not None:
            skipped = bisect_right(self._numbers, position, key=lambda n: self._heading(n).before)
            yield from (n for n in self._numbers[skipped:] if self._heading(n).earliest <= position)

    def _problems(self, chains: Chains, checkpoint: Checkpoint | None, horizon: Horizon) -> Iterator[Problem]:
        if checkpoint and not signing.is_signed(checkpoint.to_dict()):
            yield "checkpoint", "its signature does not fit: the checkpoint was edited"
        elif checkpoint:
            chains.checkpoint, self._key = (checkpoint.revision, checkpoint.hash), checkpoint.public_key
            for stream, last in checkpoint.streams.items():
                chains.claims[stream] = [("the checkpoint", last["seq"], last["hash"])]
        for found in self._walk(chains):
            if not isinstance(found, Segment):
                yield found
            elif found.heading.number == horizon.segment and found.end["sha256"] != horizon.sha256:
                yield self._name(horizon.segment), "it is not the file that the store wrote"
            elif found.heading.number == horizon.segment and chains.hash != horizon.hash:
                yield self._name(horizon.segment), "the store's history does not go on from it"

    def _past(self, horizon: Horizon) -> Iterator[Problem]:
        """A step that is under way, or was killed, leaves one file more than the store knows, unnoted."""
        later = [number for number in self._present if number > horizon.segment]
        if later and max(later[-1] - 1, self._noted or 0) > horizon.segment:
            problem = "it is of another store, or newer than this one, as after a restore"
            yield self._name(later[0]), f"{problem}; it and the later ones were not verified"

    def _walk(self, chains: Chains) -> Iterator[Segment | Problem]:
        yield from ((name, "it is no file of this archive") for name in self._folder.strays())
        if self._noted is None and len(self._numbers) > 1:
            yield LAST, "it is missing or edited, so the last files may be missing too"
        previous: str | None = ""
        for number in counted(self._numbers, "reading the archive", len(self._numbers)):
            try:
                segment = self._read(number)
            except Damaged as error:
                yield self._name(number), str(error)
                previous = None
                continue
            heading = segment.heading
            if previous not in (None, heading.previous):
                yield self._name(number), "it does not follow the file before it"
            if previous == heading.previous and (chains.hash or not chains.revision):
                for stream, (seq, _) in heading.cuts.items():
                    self._pruned += seq - (chains.streams[stream].seq if stream in chains.streams else 0)
                yield from segment.problems(chains)
            else:  # the gap has been reported
                chains.skip_to(heading.revision, segment.revisions[-1].hash if segment.revisions else "")
            previous, self._revisions = segment.end["sha256"], heading.revision
            self._records += len(segment.entries)
            yield segment

    def _read(self, number: int) -> Segment:
        segment = read_segment(self._folder.segment(number))
        if segment.heading.tenant != self.tenant:
            raise Damaged(f"it is of the tenant {quoted(segment.heading.tenant)}")
        self._key = self._key or segment.end["public_key"]
        if segment.end["public_key"] != self._key:
            raise Damaged("it was signed with another key than the rest")
        if segment.heading.number != number:
            raise Damaged(f"it is file {segment.heading.number}, renamed")
        return segment

    def _intact(self, number: int) -> Segment:
        with self._refusing(number):
            return self._read(number)

    def _heading(self, number: int) -> Heading:
        with self._refusing(number):
            heading = read_segment(self._folder.segment(number), heading_only=True).heading
            return heading if heading.number == number else self._read(number).heading

    @contextmanager
    def _refusing(self, number: int) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            refuse_broken([(self._name(number), str(error))], "the archive")

    def _name(self, number: int) -> str:
        return self._folder.segment(number).name


def verify_store(history: History, checkpoint: Checkpoint | None) -> Verification:
    """A checkpoint whose revision was archived takes the archive too, if that is where it was written."""
    verifier = Verifier(history, checkpoint)
    if checkpoint and checkpoint.revision < verifier.horizon.revision:
        with suppress(InvalidInput, OSError):
            archive = Archive(Path(str(verifier.horizon.folder)), history.tenant)
            return archive.verify(checkpoint, history, may_go_on=True)  # the store may be a backup
    return verifier.run()


def _unpack(segment: Segment, history: History) -> None:
    head = segment.heading.revision, segment.heading.last_edge, ""
    insert_rows(history, [*segment.rows(), ("tenants", head)], is_later=True)


def archives_in(path: Path) -> dict[str, Path]:
    """Each tenant's folder. One that is not named after the tenant of its files goes by its own name."""
    found = {}
    for folder in _folders(path, None):
        tenant = _tenant_of(folder)
        is_its_own = folder.path == path or folder.is_named_after(tenant)
        found[tenant if is_its_own else folder.path.name] = folder.path
    return found


def _choose_folder(path: Path, tenant: str | None) -> ArchiveFolder:
    found = _folders(path, tenant)
    if len(found) > 1:
        names = listing([_tenant_of(folder) for folder in found])
        raise InvalidInput(f"the archive has several tenants ({names}); name one with --tenant")
    return found[0]


def _folders(path: Path, tenant: str | None) -> list[ArchiveFolder]:
    if not path.is_dir():
        raise InvalidInput([Fault("there is no such folder", file=str(path))])
    inside = [ArchiveFolder.of(path, tenant).path] if tenant else sorted(path.glob("*-" + "[0-9a-f]" * 16))
    folders = (ArchiveFolder(each) for each in (path, *inside) if each.is_dir())
    found = [folder for folder in folders if folder.numbers() or folder.noted_last()]
    found = [folder for folder in found if not tenant or not _is_anothers(folder, tenant)]
    if not found:
        whose = f" of the tenant {quoted(tenant)}" if tenant else ""
        raise InvalidInput([Fault(f"holds no archive{whose}", file=str(path))])
    return found


def _is_anothers(folder: ArchiveFolder, tenant: str) -> bool:
    owner = _tenant_of(folder)
    return owner != tenant and folder.is_named_after(owner)


def _tenant_of(folder: ArchiveFolder) -> str:
    """If need be the one that the folder is named after, so that a foreign file is not believed."""
    tenants = []
    for number in folder.numbers()[:3]:
        with suppress(Damaged):
            tenants.append(read_segment(folder.segment(number), heading_only=True).heading.tenant)
    return next(filter(folder.is_named_after, tenants), tenants[0] if tenants else folder.path.name)


def _settles(entry: Entry, decision_id: str) -> bool:
    if entry.kind != "outcome" or decision_id not in entry.record:
        return False
    outcome = entry.content()
    return bool(outcome["decision"] == decision_id and is_final(outcome))
