"""POST /v1/check beside OPA: the server on one core, and 16 connections from another."""

import asyncio
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import uvloop

from bench.timing import Target
from bench.workload import PERSON, TOOLS, calls, limits, start_chain
from narrowgate import Gate
from tests.support.databases import PostgresServer

_CONNECTIONS = 16
_SECONDS = 2
_ROUNDS = 5
_POLICY = """package chain

default allow := false

allow if {
    "staff" in graph.reachable(data.groups, {input.principal})
    every hop in data.tasks[input.task] {
        limits := hop[input.action]
        startswith(input.resource, limits.prefix)
        input.args.amount >= 0
        input.args.amount <= limits.most
        limits.regions[input.args.region]
    }
}
"""


class Server(NamedTuple):
    port: int
    exchanges: list[tuple[bytes, bytes]]  # each request, with what its answer must hold


@contextmanager
def running(command: list[str], port: int, log: Path, *, one_core: bool = True) -> Iterator[int]:
    """Gives the process's id."""
    cores = {min(os.sched_getaffinity(0))} if one_core else os.sched_getaffinity(0)
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, stdout=output, stderr=output, preexec_fn=lambda: os.sched_setaffinity(0, cores)
        ) as process,
    ):
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if process.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.1)
            yield process.pid
        finally:
            process.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def mixed_calls() -> Iterator[tuple[dict[str, Any], bytes]]:
    """One in ten is denied."""
    for allowed, count in ((True, 450), (False, 50)):
        for tool, path, args in calls(4, allowed, count):
            yield {"action": tool, "resource": f"doc:{path}", "args": args}, json.dumps(allowed).encode()


def post(path: str, body: object, header: str = "") -> bytes:
    content = json.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n{header}"
    return f"{head}Content-Length: {len(content)}\r\n\r\n{content}".encode()


@contextmanager
def narrowgate(store: str, log: Path) -> Iterator[Server]:
    with Gate(store) as gate:
        subject, task = start_chain(gate, 4)
        header = f"Authorization: Bearer {gate.create_key('runtime').key}\r\n"
    port = free_port()
    with running(
        [sys.executable, "-m", "narrowgate", "serve", "--db", store, "--port", str(port)], port, log
    ):
        yield Server(
            port,
            [
                (post("/v1/check", call | {"subject": subject, "task": task}, header), b'"allowed":' + answer)
                for call, answer in mixed_calls()
            ],
        )


@contextmanager
def opa(folder: Path) -> Iterator[Server]:
    """With no authentication, and its decision log written to a file."""

    def hop_limits(hop: int, tool: str) -> dict[str, object]:
        prefix, most, regions = limits(hop, tool)
        return {"prefix": f"doc:{prefix}", "most": most, "regions": dict.fromkeys(regions, True)}

    chain = [{tool: hop_limits(hop, tool) for tool in TOOLS} for hop in range(4)]
    data = {"groups": {PERSON: ["team"], "team": ["staff"], "staff": []}, "tasks": {"task:1": chain}}
    (folder / "data.json").write_text(json.dumps(data))
    (folder / "chain.rego").write_text(_POLICY)
    port = free_port()
    options = [
        "--server",
        f"--addr=127.0.0.1:{port}",
        "--skip-version-check",
        "--log-level=error",
        "--set=decision_logs.console=true",
    ]
    with running(
        ["opa", "run", *options, str(folder / "chain.rego"), str(folder / "data.json")],
        port,
        folder / "opa.log",
    ):
        yield Server(
            port,
            [
                (
                    post("/v1/data/chain/allow", {"input": call | {"principal": PERSON, "task": "task:1"}}),
                    b'"result":' + answer,
                )
                for call, answer in mixed_calls()
            ],
        )


async def requests_a_second(server: Server) -> float:
    async def client(turn: int) -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        done = 0
        while time.perf_counter() < start + _SECONDS:
            request, expected = server.exchanges[(turn + done * 37) % len(server.exchanges)]
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head.lower())[0]))
            if expected not in body:
                raise SystemExit(f"the wrong answer to {request!r}: {body!r}")
            done += 1
        writer.close()
        return done

    start = time.perf_counter()
    return sum(await asyncio.gather(*map(client, range(_CONNECTIONS)))) / (time.perf_counter() - start)


def run(folder: Path) -> Iterator[Target]:
    if shutil.which("opa") is None:
        raise SystemExit("this part needs `opa` on PATH, such as conda-forge's")
    cores = os.sched_getaffinity(0)
    with ExitStack() as stack:
        servers = {
            "OPA": stack.enter_context(opa(folder)),
            "SQLite": stack.enter_context(narrowgate(str(folder / "served.db"), folder / "sqlite.log")),
            "PostgreSQL": stack.enter_context(
                narrowgate(stack.enter_context(PostgresServer()).new_store(), folder / "postgres.log")
            ),
        }
        os.sched_setaffinity(0, {max(cores)})
        stack.callback(os.sched_setaffinity, 0, cores)
        rounds = [
            [uvloop.run(requests_a_second(server)) for server in servers.values()] for _ in range(_ROUNDS + 1)
        ]
    rates = dict(zip(servers, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))
    print("requests a second:", ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items()))
    yield Target("POST /v1/check against OPA", rates["SQLite"] / rates["OPA"], 1, at_least=True)
    yield Target(
        "the same on PostgreSQL against SQLite", rates["PostgreSQL"] / rates["SQLite"], 0.5, at_least=True
    )
