"""Checkpoints and pruning, and the steps by which records leave the store.

Each starts from where the last verification ended, and verifies again whatever it removes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice

from narrowgate.graph.audit import signing
from narrowgate.graph.audit.chains import Chains, refuse_broken, summed
from narrowgate.graph.audit.pruned import notes_of_request_ids
from narrowgate.graph.audit.results import Checkpoint
from narrowgate.graph.audit.verify import REMOVES, Overtaken, Verifier, overtaken
from narrowgate.graph.base import times
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.values import from_json, to_json
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.store.horizon import HORIZON, Horizon
from narrowgate.graph.store.log import Entry
from narrowgate.graph.store.log_index import LogIndex
from narrowgate.graph.store.log_reader import LOWEST, Cuts, whole_streams
from narrowgate.graph.store.removal import Removal
from narrowgate.graph.store.secrets import read_secret, write_secret

RECORDS_AT_ONCE = 4_000  # other writers wait for each step
_BYTES_AT_ONCE = 16 * 2**20
_VERIFIED = "audit-verified"


def verify_what_is_new(engine: Engine) -> Verifier:
    """Of older rows it vouches for the hashes that were verified then, whatever has become of the rows."""
    while True:
        with engine.connection.lock:
            stored = read_secret(engine.connection, engine.tenant, _VERIFIED)
        verifier = Verifier(engine.history, resume=from_json(stored) if stored else None)
        with suppress(Overtaken):
            verifier.demand_intact()
            break
    with engine.writing("verify"):  # a durable write, so no power cut takes the records that it counts on
        write_secret(engine.connection, engine.tenant, _VERIFIED, to_json(verifier.progress()))
    return verifier


def take_checkpoint(engine: Engine) -> Checkpoint:
    now, verifier = engine.now(), verify_what_is_new(engine)
    content = {
        "tenant": engine.tenant,
        "at": times.to_text(now),
        "revision": verifier.head.revision,
        "hash": verifier.head.hash,
        "streams": verifier.streams(),
    }
    return Checkpoint.from_dict(signing.signed(engine, content))


class Remover:
    """Each step is a revision that records the new horizon, so the store always verifies."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.verified = verified = verify_what_is_new(engine)
        self.horizon, self._stored, self.cuts = verified.horizon, verified.stored_horizon, {**verified.cuts}
        self._read = {stream: (seq, LOWEST) for stream, (seq, _) in self.cuts.items()}

    def oldest(self, before: int, ahead: int = 0) -> tuple[list[Entry], bool]:
        """A step's records, and `ahead` more of any age. Also whether it had no room for all that are old."""
        entries, size, young, most = list[Entry](), 0, 0, RECORDS_AT_ONCE + ahead
        for entry in islice(whole_streams(self._engine.history, self._read), most):
            if (young := young + (entry.position >= before)) > ahead:
                break
            entries.append(entry)
            if (size := size + len(str(entry.record))) > _BYTES_AT_ONCE:
                return entries, True
        return entries, len(entries) == most

    def cuts_before(self, entries: Sequence[Entry]) -> Cuts:
        return {entry.stream: self.cuts[entry.stream] for entry in entries if entry.stream in self.cuts}

    def demand_current(self) -> None:
        if self._engine.history.horizon() != self._stored:
            raise overtaken()

    @contextmanager
    def step(
        self, operation: str, entries: Sequence[Entry], horizon: Horizon, forgotten: Sequence[str] = ()
    ) -> Iterator[None]:
        """One transaction, which removes the records. `forgotten` are streams whose marks go too."""
        engine, cuts = self._engine, {entry.stream: (entry.seq, entry.hash) for entry in entries}
        replaced = [(stream, self.cuts[stream]) for stream in (*cuts, *forgotten) if stream in self.cuts]
        horizon = horizon._replace(cuts=summed(horizon.cuts, cuts.items(), replaced))
        before = horizon.pruned_before if operation == "prune" else horizon.archived_before
        data = {"before": times.to_text(before or 0), "records": len(entries), "horizon": horizon._asdict()}
        with engine.writing(operation) as draft:
            self.demand_current()
            yield
            Removal(engine.history).delete_records(entries, cuts)
            draft.entries[HORIZON] = horizon._asdict()
            # Over at once, as no decision needs it in memory.
            draft.end([draft.add(draft.edge(draft.graph.node, REMOVES, "log:records", data=data))], operation)
        self.horizon = self._stored = horizon
        self.cuts |= cuts
        self._read |= {stream: (seq, LOWEST) for stream, (seq, _) in cuts.items()}
        for stream in forgotten:
            del self.cuts[stream]


def prune(engine: Engine, before: int) -> int:
    if before > engine.now():
        raise InvalidInput(f"{times.to_text(before)} is in the future; prune only what is past")
    total = 0
    while True:
        with suppress(Overtaken):  # by another prune, or an archiving
            for _ in counted(_pruned(engine, Remover(engine), before), "pruning records"):
                total += 1
            LogIndex(engine.history).sweep(total)
            return total


def _pruned(engine: Engine, remover: Remover, before: int) -> Iterator[Entry]:
    while entries := remover.oldest(before)[0]:
        chains, old = Chains(engine.tenant), remover.horizon
        chains.go_on_from(remover.cuts_before(entries))
        remover.demand_current()
        refuse_broken(problem for entry in entries for problem in chains.follow_record(entry))
        latest, notes = max(before, old.pruned_before or 0), notes_of_request_ids(entries)
        with remover.step(
            "prune", entries, old._replace(pruned=old.pruned + len(entries), pruned_before=latest)
        ):
            engine.ledger.write(notes)
        yield from entries
