"""One tenant's graph, kept fresh from its store, with every decision logged and every change committed."""

import atexit
import os
import time
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import cast

from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.destination import REFUSED
from narrowgate.graph.base.errors import InvalidInput, Refused, Unavailable
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.times import Clock
from narrowgate.graph.base.values import Json
from narrowgate.graph.changes import approvals, handoffs
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.engine.answers import Answer, answer_to
from narrowgate.graph.engine.clocks import reader_of
from narrowgate.graph.engine.events import Events
from narrowgate.graph.engine.flusher import FLUSHER
from narrowgate.graph.engine.overtaken import cancel_overtaken
from narrowgate.graph.engine.records import protect_refusal
from narrowgate.graph.engine.revocations import Revocations
from narrowgate.graph.live.size import rough_size
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.store.connection import Connection
from narrowgate.graph.store.history import Head, History, Staged, Stamp
from narrowgate.graph.store.ledger import ApprovalQueue, LedgerStore
from narrowgate.graph.store.log import LogWriter

ACTOR: ContextVar[str | None] = ContextVar("narrowgate_actor", default=None)
"""Who the changes made in this context are recorded as coming from."""

_BUFFER_SECONDS = 0.025  # half of what a crash may lose, which leaves time to write
_BUFFER_RECORDS = 2_000
_EDGES_WORTH_A_LOAD = 256
_open: "weakref.WeakSet[Engine]" = weakref.WeakSet()


@dataclass(eq=False)
class _QueuedCheck:
    request: Request
    decision: Decision | None = None


class Engine:
    """Safe to share between threads. `graph` and `history` are for use inside `reading` or `writing`."""

    graph: TenantGraph
    _head: Head

    def __init__(
        self, connection: Connection, tenant: str, clock: Clock | None = None, buffered: bool = False
    ):
        self.connection, self.tenant = connection, tenant
        self.now = reader_of(clock)
        self.history = History(connection, tenant)
        self.ledger, self.approvals = LedgerStore(connection, tenant), ApprovalQueue(connection, tenant)
        self.events = Events(connection, tenant, self.approvals)
        self._buffered = buffered
        self._flush_by = 0.0
        self._draft: Draft | None = None
        self._waiting: deque[_QueuedCheck] = deque()
        with connection.lock:
            self.log = LogWriter(connection, tenant)
            self._load(self.history.head())
        if not connection.is_memory:
            _open.add(self)

    @property
    def actor(self) -> str | None:
        return ACTOR.get()

    def find_task(self, task: str | None) -> TaskNode | None:
        return None if task is None else self.history.find_task(self.graph, task)

    def known_task(self, task: str) -> TaskNode:
        """Live or ended. One that never was is bad input."""
        node = self.find_task(task)
        if node is None:
            raise InvalidInput(f"{self.graph.node} has no {task}")
        if node.is_archived:
            raise self.history.horizon().gone(task)
        return node

    def check(self, request: Request) -> Decision:
        lock = self.connection.lock
        if lock.acquire(False):
            try:
                return self._check_alone(request)
            finally:
                lock.release()
        # Checks that find the engine busy share one freshness read and one commit.
        mine = _QueuedCheck(request)
        self._waiting.append(mine)
        with lock:
            if mine.decision is None:
                batch = list(
                    {mine: None} | {self._waiting.popleft(): None for _ in range(len(self._waiting))}
                )
                for waiting, decision in zip(batch, self.check_many([w.request for w in batch]), strict=True):
                    waiting.decision = decision
        assert mine.decision is not None
        return mine.decision

    def check_many(self, requests: Iterable[Request]) -> list[Decision]:
        """Decide them all at one revision and one moment. They are drawn once the graph is fresh."""
        with self.connection.lock:
            now = self._refresh()
            if self._buffered and self._make_room():
                return [self._decide(request, now) for request in requests]
            try:
                decisions = [self._decide(request, now) for request in requests]
                self.log.flush()
            except BaseException:
                self.log.restart()
                raise
            return decisions

    def _check_alone(self, request: Request) -> Decision:
        if self._buffered:
            now = self._refresh()
            if self._make_room():
                return self._decide(request, now)
        now = self.now()
        if now < self.graph.next_deadline and self.graph.revision == self._head.revision:
            # Decide first. The record is written only if the graph was still current.
            try:
                decision = self._decide(request, now)
                if self.log.write_if_fresh(self.graph.revision):
                    return decision
            except BaseException:
                self.log.restart()
                raise
        return self.check_many([request])[0]

    def _decide(self, request: Request, now: int) -> Decision:
        task = (
            None
            if request.task is None or request.problem
            else self.history.find_task(self.graph, request.task)
        )
        return self.record(
            "check", now, request, task, answer_to(self.graph, request, task, now, self.ledger.read)
        )

    def record(
        self, kind: str, now: int, request: Request, task: TaskNode | None, answer: Answer
    ) -> Decision:
        if request.problem is not None:
            task = self.find_task(request.task)  # so that a search by task finds it
        logged = cast("Json", answer.record)
        if logged["reason"] == "no_grant":
            self._revocations.explain(answer.record, request, task, now)
        decision_id = self.log.append(kind, now, task.edge.id if task else 0, logged)
        record = logged | answer.unlogged if answer.unlogged else logged
        return Decision(decision_id, self.tenant, now, record, answer.path, request)

    def _make_room(self) -> bool:
        """Whether a record may be buffered. A flush that failed in the background fails here, aloud."""
        if self.log.pending and (
            len(self.log.pending) >= _BUFFER_RECORDS or time.monotonic() >= self._flush_by
        ):
            self.log.flush()
        if not self.log.pending:
            self._flush_by = time.monotonic() + _BUFFER_SECONDS
            return FLUSHER.call_at(self._flush_by, self._flush_when_due)
        return True

    def _flush_when_due(self) -> None:
        lock = self.connection.lock
        if lock.acquire(timeout=_BUFFER_SECONDS):
            try:
                if time.monotonic() >= self._flush_by:
                    self._flush_quietly()
            finally:
                lock.release()
        elif self.log.pending:  # a long call on this gate must not keep a thread that all gates share
            FLUSHER.call_at(time.monotonic(), self._flush_when_due)

    def _flush_quietly(self) -> None:
        with suppress(Unavailable):
            self.log.flush()

    @contextmanager
    def reading(self) -> Iterator[int]:
        """Holds the graph still, with all that was committed before now in it. Yields the time."""
        with self.connection.lock:
            if self.log.pending:
                self.log.flush()
            yield self._refresh()

    @contextmanager
    def writing(self, operation: str, *, durable: bool = True) -> Iterator[Draft]:
        """One transaction: the draft's edges, and any records and rows written meanwhile, or none of them.

        Inside another, it is part of that one.
        """
        with self.connection.lock:
            if self._draft is not None:
                yield self._draft
                return
            if self.log.pending:
                self.log.flush()
            is_done = False
            while not is_done:
                draft, head = None, None
                try:
                    head = self._begin(durable)
                    draft = Draft(self.graph, self.now(), head.last_edge)
                    if draft.now >= self.graph.next_deadline:
                        # What time has ended goes first, in a commit that stands even if the change fails.
                        self._expire(draft)
                    else:
                        self._draft, is_done = draft, True
                        try:
                            yield draft
                        finally:
                            self._draft = None
                        self._save(draft, ACTOR.get(), operation)
                    if self.log.pending:
                        self.log.write()
                    self.connection.commit()
                except BaseException as error:
                    self.connection.rollback()
                    self._head = head or self._head
                    self._undo(draft, error)
                    raise
                self.log.committed()
                self.graph.revision = self._head.revision

    def _begin(self, durable: bool) -> Head:
        self.connection.begin(self.tenant, durable)
        head = self.history.head()
        if self.graph.revision < 0 or head.last_edge > self._head.last_edge + _EDGES_WORTH_A_LOAD:
            self.connection.rollback()  # no other writer should wait while this one reads so much
            self._catch_up(head)
            self.connection.begin(self.tenant, durable)
            head = self.history.head()
        return self._catch_up(head)

    @contextmanager
    def writing_much(self, operation: str) -> Iterator[Draft]:
        """As `writing`, for a change that may be large, and that touches nothing but its draft.

        Where all tenants share a write lock, only this one is reserved while the draft is made, and its
        edges are written in slices. One last transaction makes them count.
        """
        connection = self.connection
        with connection.lock, ExitStack() as stack:
            if self._draft is not None or not stack.enter_context(connection.reserved(self.tenant)):
                yield stack.enter_context(self.writing(operation))
                return
            now = stack.enter_context(self.reading())
            head = self._head
            draft, change = Draft(self.graph, now, head.last_edge), Stamp(now, ACTOR.get(), operation)
            try:
                yield draft
                if draft:
                    self._end_what_follows(draft)
                    staged = self.history.stage(draft, head, change)
                    with connection.transaction(self.tenant, durable=True):
                        self.history.demand_undisturbed(head, change, staged)
                        self.ledger.write(draft.entries)
                        self._record(draft, change, staged)
            except BaseException as error:
                self._head = head
                self._undo(draft, error)
                raise
            self.graph.revision = self._head.revision

    def _save(self, draft: Draft, actor: str | None, operation: str) -> None:
        if draft.entries:
            self.ledger.write(draft.entries)
        if draft.added or draft.ended:
            self._end_what_follows(draft)
            self._record(draft, Stamp(draft.now, actor, operation))

    def _end_what_follows(self, draft: Draft) -> None:
        approvals.follow_endings(draft)
        cancel_overtaken(draft, self.history, self.ledger, self.approvals)

    def _record(self, draft: Draft, change: Stamp, staged: Staged | None = None) -> None:
        self._head = self.history.save(draft, self._head, change, staged)
        self.approvals.follow(draft)
        self.events.follow(draft)

    def _expire(self, draft: Draft) -> None:
        approvals.expire_overdue(draft)
        handoffs.end_overdue(draft)
        self._save(draft, None, "expire")

    def _undo(self, draft: Draft | None, error: BaseException) -> None:
        revision, self.graph.revision = self.graph.revision, -1
        self.history.digest.forget_key()
        if isinstance(error, InvalidInput | Refused):
            self.log.rewind()
        else:
            self.log.restart()
        # After anything unforeseen, the graph may be half changed, and is loaded anew.
        if isinstance(error, InvalidInput | Refused | Unavailable):
            if draft is not None:
                draft.undo()
            self.graph.revision = revision

    def log_refusal(self, refusal: Refused, task: str | None, details: Json) -> None:
        with self.writing("refusal", durable=False) as draft:
            node = self.find_task(task)
            record = {"outcome": "refused", **refusal.to_dict(), "revision": self.graph.revision, **details}
            record = protect_refusal(record, self.graph)
            refusal.message = record["message"]
            refusal.args = refusal.reason, refusal.message, refusal.witness
            if node is not None:
                record["principal"] = node.principal
            record_id = self.log.append("refusal", draft.now, node.edge.id if node else 0, record)
            if record["operation"] != "start_task":
                # The message is left out: its witness may state the values of arguments.
                about = {key: record.get(key) for key in ("subject", "principal", "task", "reason")}
                about |= {"to": record["request"].get("to"), "record_id": record_id}
                self.events.announce(draft, REFUSED, about)

    def close(self) -> None:
        with self.connection.lock:
            _open.discard(self)
            if self.log.pending:
                self.log.flush()
            self._flush_quietly()

    def _after_fork(self) -> None:
        """The parent goes on with its stream of the log, and writes what was buffered."""
        self.log.restart()
        self._waiting.clear()
        if self.connection.was_cut_off:  # the graph may be half changed, and is loaded anew
            self._draft, self.graph.revision = None, -1

    def _refresh(self) -> int:
        if self.history.revision() != self.graph.revision:
            self._catch_up(self.history.head())
        now = self.now()
        if now >= self.graph.next_deadline:
            with self.writing("expire") as draft:
                return draft.now
        return now

    def _catch_up(self, head: Head) -> Head:
        if (
            self.graph.revision != self._head.revision
            or not self.history.extends(self._head, head)
            or self._is_far_behind(head)
        ):
            self._load(head)
        elif head.revision > self._head.revision:
            if not self.history.move(self.graph, self._head, head):
                self._load(head)
            self._head = head
        return head

    def _is_far_behind(self, head: Head) -> bool:
        """Then loading what is live costs less than passing over all that has come and gone."""
        missed = head.last_edge - self._head.last_edge - _EDGES_WORTH_A_LOAD
        return missed > 0 and missed > rough_size(self.graph)

    def _load(self, head: Head) -> None:
        self.history.digest.forget_key()
        self.graph = self.history.graph_at(head.revision)
        self._revocations = Revocations(self.history, self.graph)
        self._head = head


def _after_fork() -> None:
    for engine in _open:
        engine._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@atexit.register
def _mark_streams() -> None:
    for engine in list(_open):
        if engine.connection.lock.acquire(timeout=1):
            engine._flush_quietly()
            engine.connection.lock.release()
