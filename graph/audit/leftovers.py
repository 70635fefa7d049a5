"""What leaves the store with a segment, what stays, and the tombstones.

INVARIANT(archive-spares-the-live): the ledger keeps a run's labels and an account's charges until every root
that shares them is archived, and an archived task leaves a tombstone that holds its id.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, takewhile

from narrowgate.graph.audit.chains import summed
from narrowgate.graph.audit.segments import Segment
from narrowgate.graph.audit.verify import REMOVES
from narrowgate.graph.base import times
from narrowgate.graph.base.edges import EXPIRY, RENEWAL, STOPS, TASK_RELATIONS, Edge
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.records import call_key, retry_key
from narrowgate.graph.base.values import Json, from_json, to_json
from narrowgate.graph.bundles.active import kept_bundle
from narrowgate.graph.bundles.trajectory_section import LimitRule
from narrowgate.graph.changes.profiles import RESUMES
from narrowgate.graph.core.decide import AUTHORIZE
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rules.history import HISTORY, counter_key, day_window, run_window
from narrowgate.graph.store.horizon import Horizon, tombstone_key
from narrowgate.graph.store.log import Entry
from narrowgate.graph.store.removal import Removal
from narrowgate.graph.store.revision_reader import RevisionReader, StoredEdge
from narrowgate.graph.store.slices import in_slices
from narrowgate.graph.store.tables import APPROVALS, LEDGER, REVISIONS

# Other edges are policy. They stay once ended, to say who changed what, and so no load undoes a revocation.
_PASSING = TASK_RELATIONS | {"awaits", "doubts", "session", STOPS, RESUMES, REMOVES}
_RENEWED_AT_SIGN_IN = ("member", "knows")  # of these, only the versions that a renewal ended go
# The ledger's entries that are named after the edge of a task, a run or an account.
_OF_AN_EDGE = ("spent", "history", "labels", "requested", "answer", "shared")
_UNDER_AN_EDGE = ("vouched", "proposed", "claimed", "deferred")
FINAL = ("succeeded", "failed")
_COUNTED = "shares-counted"  # how far `count_shares` has come
_RELEASED = "released:"  # and a segment's number: the edges whose entries `sweep_released` has yet to remove
_AT_ONCE, _EDGES_IN_A_SLICE = 2_000, 8


def is_final(record: Json) -> bool:
    """Whether it settles a call for good."""
    return record.get("status") in FINAL and not record.get("agents_word")


def _is_passing(row: StoredEdge) -> bool:
    if row.edge.relation in _RENEWED_AT_SIGN_IN:
        return row.ended_by == RENEWAL
    return row.ended_by is not None and row.edge.relation in _PASSING


def ended_approvals(edges: Iterable[StoredEdge]) -> list[str]:
    last = (row for row in edges if row.edge.relation == "awaits" and row.ended_by not in (None, RENEWAL))
    return [row.edge.target.removeprefix("approval:") for row in last]


class Leftovers:
    """Worked out with no lock held. `records` are the contents of the segment's entries."""

    def __init__(self, engine: Engine, segment: Segment, records: list[Json], old: Horizon) -> None:
        self._engine, self._removal, self._segment = engine, Removal(engine.history), segment
        self._going = {row.edge.id: row for row in segment.edges if _is_passing(row)}
        self.tasks = [r.edge for r in self._going.values() if r.edge.relation in ("starts", "delegates")]
        self._revisions, self.kept = self._sort_out_revisions(old)
        with engine.reading() as now:
            self._counters = set(_counters(engine.graph))
        self._keys = {key for record in records for key in self._keys_of(record, now)}
        ids = [
            (entry.task, record["request_id"])
            for entry, record in zip(segment.entries, records, strict=True)
            if "request_id" in record
        ]
        self._deferred, free = sort_out_request_ids(engine, ids)  # deferred keys go with an edge's entries
        self._keys.update(free)
        for entry, record in zip(segment.entries, records, strict=True):
            self._defer_open_call(entry, record)
        self._belongings = {edge.id: list(self._belonging_to(edge.id)) for edge in self.tasks}
        self._stones, replaced = self._make_tombstones()
        self.tombstones = summed(old.tombstones, _as_stored(self._stones), _as_stored(replaced))

    def remove(self) -> None:
        """For use inside the transaction, since until then a new root may go on with one of these runs."""
        engine, removal = self._engine, self._removal
        while not count_shares(engine):
            pass
        removal.delete_edges(self._going)
        removal.delete(REVISIONS, self._revisions)
        removal.delete(APPROVALS, (row[0] for row in self._segment.approvals))
        unused = self._release()
        keys = [f"{kind}:{number}" for number in unused for kind in _OF_AN_EDGE]
        for number, source in unused.items():
            keys += self._belongings[number] if number in self._going else self._belonging_to(number)
            keys += (counter_key(*counter, source, run_window(number)) for counter in self._counters)
        removal.delete(LEDGER, [*keys, *self._keys])
        if unused:
            engine.ledger.write({f"{_RELEASED}{self._segment.heading.number}": {"edges": list(unused)}})
        noted: dict[str, Json] = {}
        for number in self._deferred.keys() - unused.keys():
            noted |= deferred_entry(number, self._deferred[number])
        engine.ledger.write(self._stones | noted)

    def _sort_out_revisions(self, old: Horizon) -> tuple[list[int], str]:
        """Those that go, as no edge that stays names them, and the new sum of all that stays."""
        edges, revisions = self._segment.edges, self._segment.revisions
        staying = [row for row in edges if row.edge.id not in self._going]
        needed = {number for row in staying for number in (row.edge.added, row.ended)}
        earlier = {r.edge.added: r.edge for r in self._going.values() if r.edge.id <= old.last_edge}
        freed = [
            revision
            for number, edge in earlier.items()
            if not self._removal.is_still_needed(edge, self._going)
            for revision in RevisionReader(self._engine.history).revisions(number, number)
        ]
        were_live = ((r.edge, r.key, times.NEVER, None) for r in edges if r.edge.id <= old.last_edge)
        kept = [*staying, *(each for each in revisions if each.number in needed)]
        going = [each.number for each in (*freed, *revisions) if each.number not in needed]
        return going, summed(old.kept, kept, [*were_live, *freed])

    def _release(self) -> dict[int, str]:
        """The edges whose entries no task that stays can read, each with its source."""
        engine, roots = self._engine, [edge for edge in self.tasks if edge.relation == "starts"]
        released = Counter(number for edge in roots for number in _shared_by(edge))
        sources = {number: edge.source for edge in roots for number in (edge.id, *_shared_by(edge))}
        unused = {edge.id: edge.source for edge in self.tasks if edge.relation == "delegates"}
        for number, source in sources.items():
            left = self._read(f"shared:{number}").get("roots", 0) - released[number]
            if left <= 0 and (number in self._going or not self._is_stored(number)):
                unused[number] = source
            elif released[number]:
                engine.ledger.write({f"shared:{number}": {"roots": left}})
        return unused

    def _make_tombstones(self) -> tuple[dict[str, Json], dict[str, Json]]:
        """The new ones, and those that they replace.

        A task's has its principal and its agent; if it expired, also when, and the task above it.
        """
        agents = {r.edge.target: r.edge.source for r in self._going.values() if r.edge.relation == "performs"}
        stones, principals = dict[str, Json](), dict[str, str]()
        again = {tombstone_key(r.key) for r in self._going.values() if r.edge.relation in ("closes", RESUMES)}
        replaced = {name: stone for name in again if (stone := self._read(name))}
        for edge, key, _, ended_by in self._going.values():
            name, is_root = tombstone_key(key), edge.relation == "starts"
            if is_root or edge.relation == "delegates":
                principal = edge.source if is_root else principals.get(edge.source)
                principals[edge.target] = principal or self._principal_of(edge.source)
                stones[name] = {"p": principals[edge.target], "a": agents[edge.target]}
                if ended_by == EXPIRY:  # it, or a task above it, may yet be closed
                    stones[name] |= (
                        {"e": edge.expires_at} if is_root else {"e": edge.expires_at, "u": edge.source}
                    )
            elif edge.relation == "closes":
                stone = stones.get(name) or replaced.get(name, {})
                stones[name] = {field: stone[field] for field in "pa" if field in stone}
            elif edge.relation == RESUMES:
                stones[name] = {"task": edge.target}
        return stones, replaced

    def _principal_of(self, task: str) -> str:
        with self._engine.connection.lock:
            node = self._engine.find_task(task)
        return node.principal if node else ""

    def _keys_of(self, record: Json, now: int) -> Iterator[str]:
        if is_final(record):
            yield call_key(record["decision"])
        if self._counters and record.get("ledger"):
            day = day_window(record["at"])
            if day < day_window(now - times.HOUR):  # over by every node's clock
                yield from (counter_key(*counter, record["principal"], day) for counter in self._counters)

    def _defer_open_call(self, entry: Entry, record: Json) -> None:
        """It waits for its account."""
        key = call_key(entry.id)
        went_ahead = entry.kind == AUTHORIZE and record["outcome"].startswith("allow")
        if went_ahead and key not in self._keys and (history := self._read(key).get("history")):
            self._deferred[int(history.removeprefix(HISTORY))].append(key)

    def _is_stored(self, edge: int) -> bool:
        return bool(self._engine.history.edges([edge]))

    def _belonging_to(self, number: int) -> Iterator[str]:
        """A call that is unknown, or that holds an idempotency key, stays for a person to reconcile."""
        vouched = self._removal.entries_under(f"vouched:{number}:")
        for _, value in takewhile(lambda row: ":said:" not in row[0], vouched):  # those come last
            if '"approval"' in value:
                vouchers = from_json(value).values()
                yield from (f"remembered:{each['approval']}" for each in vouchers if "approval" in each)
        noted = (from_json(value)["keys"] for _, value in self._removal.entries_under(f"deferred:{number}:"))
        for key in chain(*noted, self._deferred.get(number, ())):
            if key.startswith(retry_key("")) or _is_only_unreported(self._read(key)):
                yield key

    def _read(self, key: str) -> Json:
        with self._engine.connection.lock:
            return self._engine.ledger.read(key) or {}


def count_shares(engine: Engine) -> bool:
    """Counts, for each run and account, the later roots that go on with it. True once it has seen all."""
    with engine.writing("archive", durable=False) as draft:
        read = engine.ledger.read
        after = (read(_COUNTED) or {}).get("edge", 0)
        last = min(after + _AT_ONCE, draft.last_edge)
        roots = Removal(engine.history).roots(after, last)
        entries: dict[str, Json] = {_COUNTED: {"edge": last}}
        for key, count in Counter(f"shared:{n}" for edge in roots for n in _shared_by(edge)).items():
            entries[key] = {"roots": (read(key) or {}).get("roots", 0) + count}
        engine.ledger.write(entries)
        return last == draft.last_edge


def sweep_released(engine: Engine) -> None:
    """Apart from the step that released them, as one request leaves thousands, and others wait for a step."""
    removal, connection = Removal(engine.history), engine.connection

    def remove(edges: Sequence[int]) -> None:
        removal.delete_entries_under(f"{kind}:{number}:" for number in edges for kind in _UNDER_AN_EDGE)

    for key, value in list(removal.entries_under(_RELEASED)):
        in_slices(connection, engine.tenant, from_json(value)["edges"], _EDGES_IN_A_SLICE, remove)
        with engine.writing("archive", durable=False):
            removal.delete(LEDGER, [key])


def sort_out_request_ids(
    engine: Engine, ids: Sequence[tuple[int, str]]
) -> tuple[defaultdict[int, list[str]], list[str]]:
    """Given each with its task's edge: the keys that wait, by that edge, and those that go now.

    An id waits for its task, whose end denies any retry. One with no task stays if its call is unsettled.
    """
    stored = {edge.id for edge in engine.history.edges({task for task, _ in ids})}
    waiting, free = defaultdict[int, list[str]](list), []
    for task, id in ids:
        if task in stored:
            waiting[task].append(retry_key(id))
        elif task or not _is_unsettled(engine, retry_key(id)):
            free.append(retry_key(id))
    return waiting, free


def _is_unsettled(engine: Engine, retry: str) -> bool:
    with engine.connection.lock:
        call = (kept := engine.ledger.read(retry)) and engine.ledger.read(call_key(kept["decision"]))
    return bool(call and call["status"] not in FINAL)


def deferred_entry(edge: int, keys: list[str]) -> dict[str, Json]:
    """Notes the ledger's keys that are to go when this edge's own entries do."""
    return {f"deferred:{edge}:{keys[0]}": {"keys": keys}}


def _is_only_unreported(call: Json) -> bool:
    return call.get("status") == "open" and call.get("said") != "unknown" and not call.get("key")


def _as_stored(stones: dict[str, Json]) -> Iterator[tuple[str, str]]:
    return ((name, to_json(stone)) for name, stone in stones.items())


def _shared_by(root: Edge) -> set[int]:
    data = root.carried()
    return {data[name] for name in ("run", "account") if name in data}


def _counters(graph: TenantGraph) -> Iterator[tuple[str, str]]:
    """Of every version of every bundle. A counter's key is a digest, so it can only be made again."""
    for label in graph.labelled.get("keeps", ()):
        with suppress(InvalidInput):
            bundle = kept_bundle(graph, *from_json(label))
            if bundle and (section := bundle.trajectory_policy):
                limits = (rule for rule in section.rules if isinstance(rule, LimitRule))
                yield from ((section.policy_id, rule.counter_name) for rule in limits)
