"""A whole task, in CPU time: a root, three handoffs, ten calls authorized and completed, and its closing."""

import itertools
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from bench import peers
from bench.timing import Contender, Target, over_runs, race, show
from bench.workload import PERSON, TASK_CALLS, TASK_DEPTH, agent, scope, standing_rights, task_calls
from narrowgate import Gate

TURNS, EACH_TURN = 10, 30
_unused_cases = itertools.count(1)  # no run may meet the scopes of an earlier one


def _let_threads_finish() -> None:
    """Sleeping takes no CPU time, so this counts only what a contender left to another thread."""
    time.sleep(0.05)


def whole_task(gate: Gate, cases: Iterable[int], each_turn: int) -> Contender:
    gate.load(standing_rights([PERSON]))
    work = [([scope(hop, case) for hop in range(TASK_DEPTH)], task_calls(case)) for case in cases]

    def ask(_: object) -> bool:
        scopes, made = work.pop()
        root = task = gate.start_task(principal=PERSON, agent=agent(0), scope=scopes[0])
        for hop in range(1, TASK_DEPTH):
            task = gate.delegate(task, by=task.agent, to=agent(hop), scope=scopes[hop])
        for tool, path, args in made:
            decision = gate.authorize(task.agent, tool, f"doc:{path}", task, args)
            gate.complete(decision.id, "succeeded")  # it raises unless the call was allowed
        gate.close_task(root)
        return True

    return Contender(ask, range(each_turn), finish=_let_threads_finish)


def bare_commits(folder: Path) -> Contender:
    """A task's commits, of one short row each. All but those of `complete` are synced."""
    synced, unsynced = (sqlite3.connect(folder / "bare.db", isolation_level=None) for _ in range(2))
    synced.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE rows (text)")
    unsynced.execute("PRAGMA synchronous=NORMAL")
    commits = [*[synced] * TASK_DEPTH, *[synced, unsynced] * TASK_CALLS, synced]
    return Contender(
        lambda _: all(each.execute("INSERT INTO rows VALUES ('row')").rowcount for each in commits),
        range(EACH_TURN),
    )


def _one_run(folder: Path) -> Iterator[Target]:
    cases, others = (list(itertools.islice(_unused_cases, (TURNS + 1) * EACH_TURN)) for _ in range(2))
    with Gate(folder / "tasks.db") as gate, Gate() as in_memory:
        contenders = {
            "Narrowgate": whole_task(gate, cases, EACH_TURN),
            "Narrowgate in memory": whole_task(in_memory, others, EACH_TURN),
            "tenuo": peers.tenuo_task(cases, EACH_TURN),
            "CTRLRun": peers.ctrlrun_task(folder, each_turn=2),
            "bare commits": bare_commits(folder),
        }
        took = race(contenders, TURNS, time.process_time_ns)
    show(took, "µs of CPU for a task")
    yield Target("a whole task: times tenuo's CPU", took["Narrowgate"].mean / took["tenuo"].mean, 2)


def run(folder: Path) -> Iterator[Target]:
    return over_runs(_one_run, folder)
