"""One process's tenants: loaded on first use, each with a share of the threads, and dropped when idle.

The event loop never touches the store, so a tenant that waits for it holds up no other.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from starlette.types import Receive, Scope

from narrowgate.api.gate.serving import ServedGate, ServedStore
from narrowgate.api.http import messages
from narrowgate.api.http.interpreter import Interpreter
from narrowgate.api.http.metrics import Metrics
from narrowgate.api.http.signin import SignIn
from narrowgate.graph.base import limits
from narrowgate.graph.base.batches import Ration
from narrowgate.graph.base.caller import Caller
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import Refused, Unavailable
from narrowgate.graph.base.hosts import Hosts
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.times import Clock, parse_moment
from narrowgate.graph.identity.callers import tenant_of

T = TypeVar("T")
Roles = Collection[str]
Ask = Callable[[Caller], Sequence[Request]]

_THREADS = 128  # they start as they are needed
_CHECK_THREADS = 64
_TENANT_THREADS = 4  # of _THREADS, at once; its checks take one more
_HEAVY_JOBS = 4  # processes at once, of which a tenant gets one
_SHARING_CHECKS = 256
_UNVERIFIED_BYTES = 64 * 1024


class Node:
    def __init__(self, url: str, clock: Clock | None, idle_seconds: float, hosts: Hosts) -> None:
        self.url, self.clock, self.hosts, self.metrics = url, clock, hosts, Metrics()
        self.sign_in = SignIn(self)
        self._idle_seconds = idle_seconds
        self._tenants: dict[str, _Tenant] = {}
        self.threads = ThreadPoolExecutor(_THREADS, "narrowgate")
        self.check_threads = ThreadPoolExecutor(_CHECK_THREADS, "narrowgate")  # never behind long reports
        self.heavy_threads = ThreadPoolExecutor(_HEAVY_JOBS, "narrowgate")
        self.interpreter = Interpreter()
        self._store, self._store_thread = ServedStore(url), ThreadPoolExecutor(1, "narrowgate")

    def now(self) -> int:
        return time.time_ns() // 1000 if self.clock is None else parse_moment(self.clock())

    async def receive(
        self, scope: Scope, receive: Receive, roles: Roles, limit: int = limits.BODY_BYTES
    ) -> tuple[str, bytes]:
        """A request's credential, for `run` or `check` to verify, and its body."""
        credential, length = messages.credential_and_length(scope)
        try:
            tenant_of(credential)
        except Refused:  # none of the service's own
            credential = await self.sign_in.admit(credential, messages.tenant_named(scope))
        if length is not None and length > limit:
            raise messages.too_large(limit)
        if length is None or length > _UNVERIFIED_BYTES:
            if scope["method"] == "GET":
                return credential, b""
            await self.run(credential, roles, lambda *_: None)  # a stranger cannot fill the memory
        return credential, await messages.read_body(receive, limit)

    async def run(self, credential: str, roles: Roles, work: Callable[[ServedGate, Caller], T]) -> T:
        """Do `work` in a thread, on the gate of the caller's tenant, if the caller has one of the roles."""
        tenant = await self._tenant(credential)
        return await tenant.run(partial(_as_caller, credential, roles, work))

    async def run_heavy(self, credential: str, work: Callable[[], T]) -> T:
        """For work that starts a process and waits for it."""
        async with (await self._tenant(credential)).heavy_share:
            return await asyncio.get_running_loop().run_in_executor(self.heavy_threads, work)

    async def run_as_service(self, name: str, work: Callable[[ServedGate], T]) -> T:
        """For work that no credential asks for. It loads the tenant, so no stranger may cause it."""
        return await self._named(name).run(work)

    async def check(self, credential: str, roles: Roles, ask: Ask) -> tuple[Caller, list[Decision]]:
        """Decide what `ask` returns. Concurrent checks share one read of the store and one commit."""
        tenant = self._tenants.get(tenant_of(credential)) or await self._tenant(credential)
        caller, decisions = await tenant.enqueue(_Ticket(credential, roles, ask))
        for decision in decisions:
            self.metrics.decisions(decision.outcome).inc()
        return caller, decisions

    async def read_store(self, read: Callable[[ServedStore], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._store_thread, read, self._store)

    async def _tenant(self, credential: str) -> "_Tenant":
        name = tenant_of(credential)
        if name not in self._tenants:
            await self.read_store(lambda store: store.identify(credential, self.now()))
        return self._named(name)

    def _named(self, name: str) -> "_Tenant":
        if name not in self._tenants:
            self._tenants[name] = _Tenant(self, name)
        return self._tenants[name]

    async def drop_idle_tenants(self) -> None:
        while True:
            await asyncio.sleep(self._idle_seconds / 4)
            before = time.monotonic() - self._idle_seconds
            idle = [name for name, tenant in self._tenants.items() if tenant.is_idle_since(before)]
            for tenant in [self._tenants.pop(name) for name in idle]:
                await asyncio.to_thread(tenant.close)

    def close(self) -> None:
        for threads in (self.threads, self.check_threads, self.heavy_threads, self._store_thread):
            threads.shutdown(cancel_futures=True)
        while self._tenants:
            self._tenants.popitem()[1].close()
        self._store.close()


class _Ticket:
    __slots__ = ("answer", "ask", "caller", "count", "credential", "error", "roles")

    def __init__(self, credential: str, roles: Roles, ask: Ask) -> None:
        self.credential, self.roles, self.ask = credential, roles, ask
        self.answer: asyncio.Future[tuple[Caller, list[Decision]]] = asyncio.Future()
        self.caller: Caller
        self.error: Exception | None = None
        self.count = 0


class _Tenant:
    def __init__(self, node: Node, name: str) -> None:
        self._node, self._name = node, name
        self._share = asyncio.Semaphore(_TENANT_THREADS)
        self.heavy_share = asyncio.Lock()
        self._gate: ServedGate | None = None
        self._opening = threading.Lock()
        self._waiting: list[_Ticket] = []
        self._checking: asyncio.Task[None] | None = None
        self._running, self._last_used = 0, time.monotonic()

    def is_idle_since(self, moment: float) -> bool:
        is_busy = self._running or self._checking is not None or self.heavy_share.locked()
        return not is_busy and self._last_used < moment

    async def run(self, work: Callable[[ServedGate], T]) -> T:
        self._running += 1
        try:
            async with self._share:
                return await self._node.interpreter.run(self._node.threads, lambda: work(self._open()))
        finally:
            self._running, self._last_used = self._running - 1, time.monotonic()

    def enqueue(self, ticket: _Ticket) -> asyncio.Future[tuple[Caller, list[Decision]]]:
        self._waiting.append(ticket)
        if self._checking is None:
            self._checking = asyncio.create_task(self._answer_waiting())
        return ticket.answer

    async def _answer_waiting(self) -> None:
        node = self._node
        while self._waiting:
            batch, self._waiting = self._waiting[:_SHARING_CHECKS], self._waiting[_SHARING_CHECKS:]
            decisions, failure, start = [], None, 0
            try:
                decisions = await node.interpreter.run(node.check_threads, partial(self._decide, batch))
                node.metrics.check_commits.inc(bool(decisions))
            except Exception as error:
                failure = error
            for ticket in batch:
                own, start = decisions[start : start + ticket.count], start + ticket.count
                if ticket.answer.cancelled():
                    continue
                if problem := failure or ticket.error:
                    ticket.answer.set_exception(problem)
                else:
                    ticket.answer.set_result((ticket.caller, own))
        self._checking, self._last_used = None, time.monotonic()

    def _decide(self, batch: list[_Ticket]) -> list[Decision]:
        return self._open().check_for(partial(_requests, batch))

    def _open(self) -> ServedGate:
        with self._opening:
            if self._gate is None:
                self._gate = ServedGate(self._node.url, self._name, self._node.clock, create=False)
                self._gate.hosts = self._node.hosts
                self._node.metrics.tenant_loads.inc()
            return self._gate

    def close(self) -> None:
        if self._gate is not None:
            with suppress(Unavailable):  # every record is in the store already
                self._gate.close()


def _requests(batch: list[_Ticket], identify: Callable[[str], Caller]) -> Iterator[Request]:
    callers: dict[str, Caller] = {}
    for ticket in batch:
        try:
            if ticket.credential not in callers:
                callers[ticket.credential] = identify(ticket.credential)
            ticket.caller = callers[ticket.credential].in_one_of(ticket.roles)
            requests = ticket.ask(ticket.caller)
        except Exception as error:
            ticket.error = error
        else:
            ticket.count = len(requests)
            yield from map(Ration().admit, requests)


def _as_caller(credential: str, roles: Roles, work: Callable[[ServedGate, Caller], T], gate: ServedGate) -> T:
    with gate.called_by(credential) as caller:
        return work(gate, caller.in_one_of(roles))
