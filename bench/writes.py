"""The calls that commit durably: authorize, and a handoff, alone and among checks."""

import itertools
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import peers
from bench.checks import checking
from bench.timing import Contender, Target, race, show
from bench.workload import agent, calls, scope, start_chain
from narrowgate import Gate


def authorizing(gate: Gate) -> Contender:
    subject, task = start_chain(gate, 4, budget={"steps": 10**9})

    def ask(call: Any) -> object:
        decision = gate.authorize(subject, call.tool, f"doc:{call.path}", task, call.args)
        gate.complete(decision.id, "succeeded")
        return decision

    return Contender(ask, calls(4, True, count=50))


def durable_insert(folder: Path) -> Contender:
    database = sqlite3.connect(folder / "bare.db", isolation_level=None)
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE rows (text)")
    return Contender(
        lambda text: database.execute("INSERT INTO rows VALUES (?)", [text]).rowcount, ["row"] * 50
    )


def fresh_scopes() -> Iterator[list[dict[str, Any]]]:
    """Scopes for the fourth hop. No two are alike, so nothing can answer from memory."""
    for number in itertools.count():
        yield [
            permission | {"resources": permission["resources"].replace("**", f"case{number}/**")}
            for permission in scope(3)
        ]


def run(folder: Path) -> Iterator[Target]:
    gate = Gate(folder / "handoffs.db")
    giver, parent = start_chain(gate, 3)
    scopes = list(itertools.islice(fresh_scopes(), 2000))
    cpu: list[float] = []

    def delegate(_: object = None) -> Any:
        start = time.process_time()
        child = gate.delegate(parent, by=giver, to=agent(3), scope=scopes.pop())
        cpu.append(time.process_time() - start)
        return child

    took = race(
        {
            "authorize and complete": authorizing(Gate(folder / "authorize.db")),
            "CTRLRun execute": peers.ctrlrun_execute(4, folder),
            "delegate": Contender(delegate, range(50)),
            "bare durable insert": durable_insert(folder),
        }
    )
    show(took)
    ours, theirs, handoff, insert = (timing.mean for timing in took.values())
    yield Target("authorize and complete: times as fast as CTRLRun", theirs / ours, 2, at_least=True)
    yield Target("delegate against a bare durable insert", handoff / insert, 5)
    yield Target("delegate: ms of CPU", 1000 * sum(cpu) / len(cpu), 1)
    yield among_writes(folder)


def among_writes(folder: Path) -> Target:
    """Another Gate makes the changes, so the checks pay for catching up with them."""
    quiet, busy = (checking(Gate(folder / name), 4) for name in ("quiet.db", "busy.db"))
    writer, scopes = Gate(folder / "busy.db"), fresh_scopes()
    parent = next(task for task in writer.tasks() if task.agent == agent(2))
    spent = {"quiet": 0.0, "busy": 0.0}
    for turn in range(300):
        doomed = writer.grant("group:team", "tool0", f"doc:case{turn}")
        writer.delegate(parent, by=parent.agent, to=agent(3), scope=next(scopes))
        writer.revoke(doomed)
        for name, contender in (("busy", busy), ("quiet", quiet)):
            questions = contender.questions[turn % 25 * 20 :][:20]
            start = time.perf_counter()
            answers = [contender.ask(question) for question in questions]
            spent[name] += time.perf_counter() - start
            if not all(answers):
                raise SystemExit("a check among writes gave the wrong answer")
    return Target(
        "checks among handoffs and revocations against checks alone", spent["busy"] / spent["quiet"], 2
    )
