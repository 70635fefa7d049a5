"""A quiet tenant beside a heavy one, through the service; a gate that sat idle; and the count of threads."""

import asyncio
import json
import os
import re
import statistics
import sys
import threading
import time
import tracemalloc
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import uvloop

from bench.service import free_port, mixed_calls, post, running
from bench.timing import Target
from bench.workload import PERSON, TOOLS, agent, scope, standing_rights, start_chain
from narrowgate import Gate
from narrowgate.api.http.interpreter import collector_paused
from tests.support.databases import PostgresServer

EDGES, PEOPLE, TASKS, TENANTS = 200_000, 20_000, 20_000, 2_000
_GAP = 0.01  # between the quiet tenant's requests
_SECONDS = 6
_WRITERS = 8
_MOST_THREADS = 210  # the pools of a worker, whatever the number of tenants


class Connections:
    """As many as there are requests under way, so that none waits for another on our side."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._free: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def ask(self, request: bytes, expected: bytes = b"") -> bytes:
        reader, writer = pair = (
            self._free.pop() if self._free else await asyncio.open_connection("127.0.0.1", self._port)
        )
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"content-length: (\d+)", head.lower())
        body = await reader.readexactly(int(length[1]) if length else 0)
        if not head.startswith(b"HTTP/1.1 20") or expected not in body:
            raise SystemExit(f"the wrong answer to {request[:300]!r}: {body[:300]!r}")
        self._free.append(pair)
        return body

    def close(self) -> None:
        for _, writer in self._free:
            writer.close()


class Waits(NamedTuple):
    """In milliseconds."""

    median: float
    p99: float
    worst: float

    def __str__(self) -> str:
        return f"median {self.median:6.1f}  99% {self.p99:7.1f}  worst {self.worst:7.1f} ms"


async def waits_beside(
    server: Connections, checks: list[tuple[bytes, bytes]], other: Callable[[], Awaitable[object]]
) -> Waits:
    """Each is timed from when it was due, so a stall counts against every request that it delays."""

    async def check(due: float, request: bytes, expected: bytes) -> float:
        await server.ask(request, expected)
        return (time.perf_counter() - due) * 1000

    def keep_schedule() -> None:  # on a thread, since the loop's timers are only good to a millisecond
        due = time.perf_counter()
        while not work.done():
            due += _GAP
            time.sleep(max(0, due - time.perf_counter()))
            sent.append(
                asyncio.run_coroutine_threadsafe(check(due, *checks[len(sent) * 37 % len(checks)]), loop)
            )

    loop, work, sent = asyncio.get_running_loop(), asyncio.ensure_future(other()), list[Any]()
    await asyncio.to_thread(keep_schedule)
    work.result()
    taken = sorted(await asyncio.gather(*map(asyncio.wrap_future, sent)))
    return Waits(statistics.median(taken), taken[int(len(taken) * 0.99)], taken[-1])


def key_header(gate: Gate) -> str:
    return f"Authorization: Bearer {gate.create_key('admin').key}\r\n"


def model(tenant: str, people: int) -> dict[str, Any]:
    return standing_rights([PERSON, *(f"user:u{number}" for number in range(people))]) | {"tenant": tenant}


def new_tenant(store: str, name: str, people: int) -> str:
    with Gate(store, name) as gate:
        gate.load(model(name, people))
        return key_header(gate)


async def neighbours(store: str, port: int) -> dict[str, Waits]:
    with Gate(store, "acme") as gate:
        subject, task = start_chain(gate, 4)
        quiet = key_header(gate)
    checks = [
        (post("/v1/check", call | {"subject": subject, "task": task}, quiet), b'"allowed":' + answer)
        for call, answer in mixed_calls()
    ]
    loader, crowded, writer = (
        new_tenant(store, *each) for each in (("big", 0), ("crowd", PEOPLE), ("busy", 0))
    )
    load = post("/v1/models", {"source": model("big", EDGES // 2)}, loader)  # each person makes two edges
    preview = post("/v1/models/preview", {"source": model("crowd", PEOPLE + 1)}, crowded)
    call = {"action": TOOLS[0], "resource": "doc:a"}
    server, reports = Connections(port), list[bytes]()

    async def repeat(step: Callable[[], Awaitable[object]]) -> None:
        end = time.perf_counter() + _SECONDS
        while time.perf_counter() < end:
            await step()

    async def load_and_use() -> None:
        reports.append(await server.ask(load))
        await server.ask(post("/v1/check", call | {"subject": "user:u1"}, loader), b'"allowed":true')

    async def write() -> None:
        start = {"principal": PERSON, "agent": agent(0), "scope": scope(0)}
        made = json.loads(await server.ask(post("/v1/tasks", start, writer)))
        await server.ask(post("/v1/tasks/close", {"task": made["id"]}, writer))

    who_can = post("/v1/analysis/who-can", call | {"limit": 2 * PEOPLE}, crowded)  # all, as a Client asks
    beside: dict[str, Callable[[], Awaitable[object]]] = {
        "nothing": lambda: asyncio.sleep(2 * _SECONDS),
        "busy writers": lambda: asyncio.gather(*(repeat(write) for _ in range(_WRITERS))),
        "who_can": lambda: repeat(lambda: server.ask(who_can, b"user:u1")),
        "a preview": lambda: repeat(lambda: server.ask(preview, b'"verdict"')),
        "a load": load_and_use,
    }
    for request, expected in checks:
        await server.ask(request, expected)
    waits = {name: await waits_beside(server, checks, other) for name, other in beside.items()}
    server.close()
    if (added := len(json.loads(reports[0])["added"])) < EDGES:
        raise SystemExit(f"the load added only {added:,} edges")
    return waits


def fairness(name: str, store: str, log: Path) -> Iterator[Target]:
    Gate(store, "acme").close()
    port = free_port()
    command = [sys.executable, "-m", "narrowgate", "serve", "--db", store, "--port", str(port)]
    # A full collection here, in the client, would be counted as a wait for the server.
    with running(command, port, log, one_core=False), collector_paused():
        waits = uvloop.run(neighbours(store, port))
    for other, seen in waits.items():
        print(f"{name:<10} a quiet tenant beside {other:<12} {seen}")
    alone = waits.pop("nothing")
    for other, seen in waits.items():
        yield Target(f"a quiet tenant's 99th percentile beside {other}, on {name}", seen.p99 / alone.p99, 10)


def idle_gate(store: str) -> Target:
    def timed(ask: Callable[[], Gate]) -> float:
        start = time.perf_counter()
        gate = ask()
        if not gate.check(PERSON, TOOLS[0], "doc:a"):
            raise SystemExit("the idle gate gave the wrong answer")
        return time.perf_counter() - start

    with ExitStack() as stack:

        def opened() -> Gate:
            return stack.enter_context(Gate(store))

        busy = opened()
        busy.load(standing_rights([PERSON]))
        watched, *idle = (opened() for _ in range(10))
        for gate in (watched, *idle):
            gate.check(PERSON, TOOLS[0], "doc:a")
        for _ in range(TASKS // 100):
            with busy._engine.writing("bench"):  # a hundred to a commit, only to save time
                tasks = [
                    busy.start_task(principal=PERSON, agent=agent(0), scope=scope(0)[:1]) for _ in range(100)
                ]
            with busy._engine.writing("bench"):
                for task in tasks:
                    busy.close_task(task)
        pairs = [(timed(lambda gate=gate: gate), timed(opened)) for gate in idle]  # type: ignore[misc]
        tracemalloc.start()
        timed(lambda: watched)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    woken, new = map(statistics.median, zip(*pairs, strict=True))
    taken = f"{woken * 1000:.1f} ms and {peak / 1e6:.2f} MB"
    print(f"after {TASKS:,} tasks: an idle gate {taken}, a new one {new * 1000:.1f} ms")
    return Target("an idle gate's next check against a new gate's first", woken / new, 2)


def threads(store: str, log: Path) -> Iterator[Target]:
    call = {"subject": PERSON, "action": TOOLS[0], "resource": "doc:a"}
    grant = {"to": PERSON, "actions": TOOLS[0], "resources": "*"}
    with ExitStack() as stack:
        gates = [stack.enter_context(Gate(store, f"t{n}", log="buffered")) for n in range(TENANTS)]
        keys, buffered = [], 0
        for gate in gates:
            gate.load({"tenant": gate.tenant, "principals": [PERSON], "tools": TOOLS[:1], "grants": [grant]})
            keys.append(key_header(gate))
        for gate in gates:
            gate.check(PERSON, TOOLS[0], "doc:a")
            buffered = max(buffered, threading.active_count())

    async def ask_all() -> None:
        server = Connections(port)
        for start in range(0, TENANTS, 250):
            asked = (
                post(p, call, key)
                for key in keys[start : start + 250]
                for p in ("/v1/check", "/v1/authorize")
            )
            await asyncio.gather(*(server.ask(request, b'"allowed":true') for request in asked))
        server.close()

    port = free_port()
    command = [sys.executable, "-m", "narrowgate", "serve", "--db", store, "--port", str(port)]
    with running(command, port, log, one_core=False) as pid:
        uvloop.run(ask_all())
        served = len(os.listdir(f"/proc/{pid}/task"))  # a pool keeps every thread that it started
    print(f"threads for {TENANTS:,} tenants: {served} in the service, {buffered} with buffered gates")
    yield Target(f"threads for {TENANTS:,} tenants", max(served, buffered), _MOST_THREADS)


def run(folder: Path) -> Iterator[Target]:
    yield from fairness("SQLite", str(folder / "shared.db"), folder / "sqlite.log")
    with PostgresServer() as postgres:
        yield from fairness("PostgreSQL", postgres.new_store(), folder / "postgres.log")
    yield idle_gate(str(folder / "idle.db"))
    yield from threads(str(folder / "many.db"), folder / "many.log")
