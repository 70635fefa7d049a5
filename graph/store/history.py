"""A tenant's edges and revisions, as stored."""

import hashlib
import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import bindparam, delete, func, select, text, update

from narrowgate.graph.base import limits, times
from narrowgate.graph.base.approval import told_rejection
from narrowgate.graph.base.edges import EXPIRY, STOPS, Edge, edge_key, task_key
from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.base.values import Json, to_json
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.live.tasks import TaskNode, archived_task
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.store.bases import PACKED_DATA, pack_shared
from narrowgate.graph.store.connection import TENANT, Connection, Row, Statement, upsert
from narrowgate.graph.store.horizon import HORIZON, Horizon, tombstone_key
from narrowgate.graph.store.ledger import LedgerStore
from narrowgate.graph.store.packing import pack_data, unpack_data
from narrowgate.graph.store.secrets import TenantDigest, read_secret, write_secret
from narrowgate.graph.store.slices import in_slices
from narrowgate.graph.store.tables import EDGES, REVISIONS, REVOKED, TENANTS

_E = EDGES.c
_EDGES = select(*(_E[name] for name in Edge._fields), *PACKED_DATA).where(_E.tenant == TENANT)
_TENANTS = Statement(select(TENANTS.c.tenant).order_by(TENANTS.c.tenant))
_HEAD = Statement(select(*TENANTS.c["revision", "last_edge", "hash"]).where(TENANTS.c.tenant == TENANT))
REVISION = select(TENANTS.c.revision).where(TENANTS.c.tenant == TENANT)
_REVISION = Statement(REVISION)
# A large change writes its edges ahead. Until its revision is committed they are no part of history, and if
# that never happens, the next change deletes them. So a read that no revision bounds needs this test.
NOT_STAGED = _E.added != func.coalesce(REVISION.scalar_subquery(), 0) + 1
_UNSTAGE = Statement(
    delete(EDGES).where(_E.tenant == TENANT, _E.id > bindparam("last"), _E.added == bindparam("revision"))
)
_STAGED_AT_ONCE = 64
_STAGER = "stager"  # a secret: the random name of the change that last wrote ahead
_HASHED_AT_ONCE = _FREED_AT_ONCE = 1_000
_LIVE_AT = Statement(_EDGES.where(_E.ended > bindparam("at"), _E.added <= bindparam("at")))
# The sums keep the database to the index of the other column.
_BORN = Statement(
    _EDGES.where(
        _E.id > bindparam("after"), _E.id <= bindparam("last"), _E.ended + 0 > bindparam("until")
    ).order_by(_E.id)
)
_DIED = Statement(
    _EDGES.where(
        _E.ended > bindparam("since"), _E.ended <= bindparam("until"), _E.id + 0 <= bindparam("after")
    )
)
_OWNED = Statement(_EDGES.where(_E.ended == times.NEVER, _E.owner == bindparam("owner"), NOT_STAGED))
_BY_ID = Statement(_EDGES.where(_E.id == bindparam("id")))
_BY_KEY = Statement(_EDGES.add_columns(_E.ended, _E.ended_by).where(_E.key == bindparam("key"), NOT_STAGED))
# As a range, the key stays in the order, which then no index but its own can give.
_LATEST = Statement(
    _EDGES.add_columns(_E.ended)
    .where(_E.key >= bindparam("key"), _E.key <= bindparam("key"))
    .where(_E.added <= bindparam("at"), NOT_STAGED)
    .order_by(_E.key.desc(), _E.id.desc())
    .limit(1)
)
_REVOKED = select(_E.key).where(_E.tenant == TENANT, text(REVOKED)).limit(bindparam("count"))
_REVOKED_KEYS, _REVOKED_KEY = Statement(_REVOKED), Statement(_REVOKED.where(_E.key == bindparam("key")))
_ONE_REVISION = (REVISIONS.c.tenant == TENANT, REVISIONS.c.revision == bindparam("revision"))
_CHANGE = Statement(select(*REVISIONS.c["at", "actor", "operation"]).where(*_ONE_REVISION))
_HASH = Statement(select(REVISIONS.c.hash).where(*_ONE_REVISION))
_INSERT_EDGE = Statement(EDGES.insert().inline())
_END_EDGES = Statement(
    update(EDGES)
    .values(ended=bindparam("end"), ended_by=bindparam("by"))
    .where(_E.tenant == TENANT, _E.id.between(bindparam("edge"), bindparam("last")))
)
_INSERT_REVISION = Statement(REVISIONS.insert().inline())
_SET_HEAD = upsert(TENANTS, "revision", "last_edge", "hash")


class Head(NamedTuple):
    revision: int = 0
    last_edge: int = 0
    hash: str = ""


class Stamp(NamedTuple):
    """When a revision was made, by whom, and by which call."""

    at: int
    actor: str | None
    operation: str


class Staged(NamedTuple):
    """Edges that were written ahead: the head that they lead to, and who wrote them."""

    head: Head
    stager: str


def list_tenants(connection: Connection) -> list[str]:
    return [tenant for (tenant,) in connection.rows(_TENANTS)]


def revision_hash(
    previous: str, revision: int, change: Stamp, added: Iterable[Edge], ended: Iterable[tuple[int, str]]
) -> str:
    """`added` is in the order of its ids; `ended` is each edge's id and what ended it."""
    edges, ends = list(added), sorted(ended)
    if len(edges) <= _HASHED_AT_ONCE:
        return hashlib.sha256(to_json([previous, revision, change, edges, ends]).encode()).hexdigest()
    # The same text in pieces, since no other thread runs while one is made.
    running = hashlib.sha256(to_json([previous, revision, change])[:-1].encode())
    for start in range(0, len(edges), _HASHED_AT_ONCE):
        piece = to_json(edges[start : start + _HASHED_AT_ONCE])[1:-1]
        running.update(f"{',' if start else ',['}{piece}".encode())
    running.update(f"],{to_json(ends)}]".encode())
    return running.hexdigest()


class History:
    def __init__(self, connection: Connection, tenant: str) -> None:
        self.connection = connection
        self.tenant = tenant
        self.digest = TenantDigest(connection, tenant)
        self.read_ledger = LedgerStore(connection, tenant).read
        self._revision_sql, self._head_sql = connection.sql(_REVISION), connection.sql(_HEAD)
        self._epoch = connection.epoch

    def revision(self) -> int | None:
        """None after the database may have restarted, until `extends` has looked at its history."""
        rows = self.connection.fetch(self._revision_sql, (self.tenant,))
        if self._epoch != self.connection.epoch:
            return None
        return rows[0][0] if rows else 0

    def extends(self, old: Head, new: Head) -> bool:
        """False if a restore or a failover lost `old`, even where its number has been used again."""
        epoch = self.connection.epoch
        if old.revision in (0, new.revision):
            found = old.revision == 0 or old.hash == new.hash
        elif epoch == self._epoch:
            found = old.revision < new.revision
        else:
            found = self.rows(_HASH, revision=old.revision) == [(old.hash,)]
        if found:
            self._epoch = epoch
        return found

    def head(self) -> Head:
        with self.connection.lock:
            rows = self.connection.fetch(self._head_sql, (self.tenant,))
        return Head(*rows[0]) if rows else Head()

    def graph_at(self, revision: int) -> TenantGraph:
        return TenantGraph(self.tenant, self.edges_at(revision), revision, self.digest)

    def edges_at(self, revision: int) -> list[Edge]:
        return sorted(_compact(self.rows(_LIVE_AT, at=revision)))

    def move(self, graph: TenantGraph, old: Head, new: Head) -> bool:
        """Take `graph` from one head to another, later or earlier, at the cost of what differs.

        False, with nothing changed, if some of that has been archived.
        """
        (since, after, _), (until, last, _) = sorted([old, new])
        died = self.rows(_DIED, since=since, until=until, after=after) if after else []
        born = self.rows(_BORN, after=after, last=last, until=until) if last > after else []
        if self.horizon().revision > (since or until):  # read last, as an archiving may have come between
            return False
        gone, come = (died, born) if old < new else (born, died)
        graph.revision = -1  # if this is interrupted, the graph is loaded anew
        for edge in sorted(map(_edge, gone), reverse=True):
            graph.remove(edge)
        for edge in sorted(map(_edge, come)):
            graph.add(edge)
        graph.revision = new.revision
        return True

    def horizon(self) -> Horizon:
        with self.connection.lock:
            return Horizon.of(self.read_ledger(HORIZON))

    def tombstone(self, key: str) -> Json | None:
        """What is left of the archived edges that had this key."""
        with self.connection.lock:
            return self.read_ledger(tombstone_key(key))

    def stage(self, draft: Draft, head: Head, change: Stamp) -> Staged | None:
        """Does most of `save` ahead, in slices, while the tenant is reserved. None if it did nothing."""
        connection = self.connection
        is_small = len(draft.added) + len(draft.ended) <= _STAGED_AT_ONCE
        if is_small or self.change(draft.revision):  # then the head was set back
            return None
        rows = [_new_row(self.tenant, edge, *pack_data(edge.data)) for edge in draft.added.values()]
        staged = Staged(_head_after(draft, head, change), secrets.token_hex(12))
        with connection.transaction(self.tenant, durable=False):
            self.demand_undisturbed(head, change, None)
            self._unstage(head)
            write_secret(connection, self.tenant, _STAGER, staged.stager)

        def insert(some: Sequence[Row]) -> None:
            self.demand_undisturbed(head, change, staged)
            connection.execute_many(connection.sql(_INSERT_EDGE), some)

        in_slices(connection, self.tenant, rows, _STAGED_AT_ONCE, insert)
        return staged

    def demand_undisturbed(self, head: Head, change: Stamp, staged: Staged | None) -> None:
        """For each transaction of a large change, since a writer that cannot open a file sees no reservation.

        Edges written after that writer's revision would count as part of it.
        """
        is_ours = staged is None or read_secret(self.connection, self.tenant, _STAGER) == staged.stager
        if not is_ours or self.head() != head:
            raise Unavailable(f"the store was changed during the {change.operation}; try again")

    def _unstage(self, head: Head) -> None:
        connection = self.connection
        if connection.dialect.name == "sqlite":
            connection.execute(connection.sql(_UNSTAGE), (self.tenant, head.last_edge, head.revision + 1))

    def save(self, draft: Draft, head: Head, change: Stamp, staged: Staged | None = None) -> Head:
        connection, tenant, revision = self.connection, self.tenant, draft.revision
        if staged is None:
            self._unstage(head)
            rows = [_new_row(tenant, edge, *self._packed(edge)) for edge in draft.added.values()]
            connection.execute_many(connection.sql(_INSERT_EDGE), rows)
        ended = [(edge.id, by) for edge, by in draft.ended.values()]
        if ended:
            connection.execute_many(
                connection.sql(_END_EDGES), ((revision, by, tenant, *ids) for by, *ids in _runs(ended))
            )
        new = staged.head if staged else _head_after(draft, head, change)
        connection.execute(connection.sql(_INSERT_REVISION), (tenant, revision, *change, new.hash))
        connection.execute(connection.sql(_SET_HEAD), (tenant, *new))
        return new

    def _packed(self, edge: Edge) -> Row:
        is_task = edge.relation in ("starts", "delegates")
        return pack_shared(self.connection, self.tenant, edge) if is_task else pack_data(edge.data)

    def edges(self, ids: Iterable[int]) -> list[Edge]:
        return [_edge(row) for edge in ids for row in self.rows(_BY_ID, id=edge)]

    def versions(self, key: str) -> list[Edge]:
        """Every edge that ever had this key, oldest first."""
        return sorted(map(_edge, self.rows(_BY_KEY, key=key)))

    def latest_version(self, key: str, revision: int = times.NEVER) -> Edge | None:
        """The last edge that had this key by then, ended or not."""
        return next(map(_edge, self.rows(_LATEST, key=key, at=revision)), None)

    def live_version(self, key: str) -> Edge | None:
        rows = self.rows(_LATEST, key=key, at=times.NEVER)
        return _edge(rows[0]) if rows and rows[0][-1] == times.NEVER else None

    def has_task(self, graph: TenantGraph, task: str) -> bool:
        key = task_key(task)
        return task in graph.tasks.edges or bool(self.rows(_BY_KEY, key=key) or self.tombstone(key))

    def owned_by(self, owner: str) -> list[Edge]:
        return sorted(map(_edge, self.rows(_OWNED, owner=owner)))

    def revoked_among(self, keys: Collection[str]) -> set[str]:
        """Those that a call ended. It costs no more than the keys do, however many were ever revoked."""
        if len(rows := self.rows(_REVOKED_KEYS, count=len(keys) + 1)) <= len(keys):
            return {key for (key,) in rows if key in keys}
        return {key for key in keys if self.rows(_REVOKED_KEY, key=key, count=1)}

    def change(self, revision: int) -> Stamp | None:
        rows = self.rows(_CHANGE, revision=revision)
        return Stamp(*rows[0]) if rows else None

    def find_task(self, graph: TenantGraph, task: str, hops: int = 0) -> TaskNode | None:
        """A task as of the graph's revision, from memory or, once it has ended, from the store."""
        if node := graph.tasks.get(task):
            return node
        rows = sorted(row for row in self.rows(_BY_KEY, key=task_key(task)) if row[9] <= graph.revision)
        made = next((_edge(row) for row in rows if row[2] in ("starts", "delegates")), None)
        performs = next((_edge(row) for row in rows if row[2] == "performs"), None)
        if hops > limits.HANDOFFS:
            return None
        if made is None or performs is None:
            return self._archived_task(graph, task, hops, was_closed=any(row[2] == "closes" for row in rows))
        parent = self.find_task(graph, made.source, hops + 1) if made.relation == "delegates" else None
        if made.relation == "delegates" and parent is None:
            return None
        try:
            node = TaskNode(made, performs, parent)
        except MALFORMED:
            return None
        for *_, ended, by in rows:
            if ended <= graph.revision:
                node.expired |= by == EXPIRY
                node.closed = node.closed or (None if by == EXPIRY else task)
        if node.closed and parent is None:
            for note in self.versions(edge_key(STOPS, "", "", task)):
                node.why_closed = f" when a call was rejected{told_rejection(note.carried())}"
        # A task that is not in memory is never live.
        return node if node.closed or node.expired else None

    def _archived_task(self, graph: TenantGraph, task: str, hops: int, was_closed: bool) -> TaskNode | None:
        if (stone := self.tombstone(task_key(task))) is None:
            return None
        try:
            above = self.find_task(graph, stone["u"], hops + 1) if "u" in stone else None
            closed = (above and above.closed) or (task if was_closed or "e" not in stone else None)
            return archived_task(task, stone["p"], stone["a"], closed, stone.get("e", 0))
        except MALFORMED:
            return None

    def rows(self, statement: Statement, **values: object) -> list[Row]:
        with self.connection.lock:
            return self.connection.rows(statement, in_tenant=self.tenant, **values)


def _runs(ended: list[tuple[int, str]]) -> Iterator[tuple[str, int, int]]:
    """What ended each unbroken run of ids, with its first and last. A task's edges lie together."""
    for (by, _), run in groupby(enumerate(sorted(ended)), lambda each: (each[1][1], each[1][0] - each[0])):
        ids = [edge for _, (edge, _) in run]
        yield by, ids[0], ids[-1]


def _head_after(draft: Draft, head: Head, change: Stamp) -> Head:
    ended = [(edge.id, by) for edge, by in draft.ended.values()]
    link = revision_hash(head.hash, draft.revision, change, draft.added.values(), ended)
    return Head(draft.revision, draft.last_edge, link)


def _new_row(tenant: str, edge: Edge, data: str | None, packed: bytes | None, base: int | None = None) -> Row:
    return tenant, *edge[:5], data, *edge[6:], edge.key, times.NEVER, None, packed, base


def edge_of(fields: Row, packed: bytes | None, base: bytes | None) -> Edge:
    """`fields` are the columns that are named as an edge's fields."""
    if packed is not None or base is not None:
        fields = (*fields[:5], unpack_data(fields[5], packed, base), *fields[6:])
    return tuple.__new__(Edge, fields)


def _edge(row: Row) -> Edge:
    return edge_of(row[:10], row[10], row[11])


def _compact(rows: list[Row]) -> Iterator[Edge]:
    """Keeps one copy of each source, relation and owner. Python 3.12 would never free an interned one."""
    one = dict[str, str]().setdefault
    while rows:
        # Were a row freed for each edge, no collection would fall due, and the next would walk them all.
        some, rows[-_FREED_AT_ONCE:] = rows[-_FREED_AT_ONCE:], []
        for number, source, relation, *middle, owner, added, packed, base in reversed(some):
            fields = number, one(source, source), one(relation, relation), *middle, one(owner, owner), added
            yield edge_of(fields, packed, base)
