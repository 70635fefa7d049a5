"""Many tasks with retention on, and what archiving, checkpoints and prunes cost after a longer history.

NARROWGATE_BENCH_TASKS sets how many tasks each store gets; the default is 5,000, as 100,000 take hours.
NARROWGATE_BENCH_STORE, `SQLite` or `PostgreSQL`, leaves out the other.
"""

import gc
import os
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bench.timing import Target, alone
from bench.workload import PERSON, agent, scope, standing_rights, task_calls
from narrowgate import Gate
from narrowgate.graph.store.connection import connect
from tests.support.databases import PostgresServer

TASKS = int(os.environ.get("NARROWGATE_BENCH_TASKS", "5000"))
STORE = os.environ.get("NARROWGATE_BENCH_STORE", "")
DAYS, KEPT_DAYS, TURNS = 50, 2, 10
SETTLED = 10  # days after which the store has its lasting size, but for the tombstones
NEW_TASKS, ROUNDS = min(max(TASKS // 2_000, 2), 50), 3
RECORDS = 20  # of a task
_POSTGRES_BYTES = """
SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace
"""


class Runtime:
    """Runs tasks of one handoff and ten calls, on a clock that it moves."""

    def __init__(self, url: str) -> None:
        self.now, self._cases = datetime(2030, 1, 1, tzinfo=UTC), 0
        self.gate = Gate(url, clock=lambda: self.now)
        self.gate.load(standing_rights([PERSON]))

    def work(self, tasks: int, days: float = 1) -> float:
        """Returns the mean seconds for a task."""
        gate, spent = self.gate, 0.0
        for _ in range(tasks):
            self._cases = case = self._cases + 1
            scopes, calls = [scope(hop, case) for hop in range(2)], task_calls(case)
            start = time.perf_counter()
            root = gate.start_task(principal=PERSON, agent=agent(0), scope=scopes[0])
            task = gate.delegate(root, by=agent(0), to=agent(1), scope=scopes[1])
            for tool, path, args in calls:
                self.now += timedelta(microseconds=case * 7919 % 99_991)
                gate.complete(gate.authorize(task.agent, tool, f"doc:{path}", task, args).id, "succeeded")
            gate.close_task(root)
            spent += time.perf_counter() - start
            self.now += timedelta(days=days / tasks)
        return spent / tasks


def store_bytes(url: str) -> int:
    """On PostgreSQL after a plain VACUUM, which autovacuum would have run in the days that are skipped."""
    with closing(connect(url)) as connection:
        if url.startswith("postgres"):
            connection.execute("VACUUM (ANALYZE)", ())
            return int(connection.fetch(_POSTGRES_BYTES, ())[0][0])
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(connection.fetch(query, ())[0][0])


def resident_bytes() -> int:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def with_retention(name: str, urls: Sequence[str], folder: Path) -> Iterator[Target]:
    """The machine's speed drifts over such a run, so a store with few tasks takes turns as a yardstick."""
    (runtime, yardstick), each_turn = map(Runtime, urls), max(TASKS // DAYS // TURNS, 1)
    each_day = each_turn * TURNS
    took, relative, sizes, memory, archived, archiving = [], [], [], [], 0, 0.0
    with runtime.gate as gate, yardstick.gate:
        for _ in range(DAYS):
            turns = [(runtime.work(each_turn, 1 / TURNS), yardstick.work(4)) for _ in range(TURNS)]
            took.append(statistics.mean(own for own, _ in turns))
            relative.append(took[-1] / statistics.mean(other for _, other in turns))
            start = time.perf_counter()
            archived += gate.archive(keep=f"{KEPT_DAYS}d", to=folder).tasks // 2
            archiving += time.perf_counter() - start
            sizes.append(store_bytes(urls[0]))
            memory.append(resident_bytes())
        if not gate.audit_verify() or archived < each_day * (DAYS - KEPT_DAYS - 1):
            raise SystemExit("the store does not verify, or has kept old tasks")
    early, late, relative_early, relative_late = (
        statistics.median(each[days])
        for each in (took, relative)
        for days in (slice(SETTLED, 2 * SETTLED), slice(-SETTLED, None))
    )
    growth = statistics.linear_regression(range(DAYS - SETTLED), sizes[SETTLED:]).slope / each_day
    in_archive = sum(file.stat().st_size for file in folder.rglob("*.xz")) / archived
    print(f"{name}, {each_day * DAYS:,} tasks: {early * 1e3:.1f} ms a task early, and {late * 1e3:.1f} late")
    print(f"  archiving takes {archiving / archived * 1e3:.1f} ms and {in_archive:.0f} bytes a task")
    print(f"  the store grows by {growth:.0f} bytes a task, to {sizes[-1] / 1e6:.1f} MB")
    print(f"  memory: {memory[SETTLED] / 1e6:.0f} MB early, and {memory[-1] / 1e6:.0f} late", flush=True)
    yield Target(f"{name}: KB that stay behind for each task", growth / 1000, 0.5)
    yield Target(f"{name}: KB in the archive for each task", in_archive / 1000, 2)
    yield Target(f"{name}: the time for a task, late against early", relative_late / relative_early, 1.25)
    yield Target(f"{name}: memory, late against early", memory[-1] / memory[SETTLED], 1.1)


def after_a_longer_history(name: str, urls: Sequence[str], folder: Path) -> Iterator[Target]:
    """The history stays in the store. Each round adds the same work, and takes as much from its far end."""
    short = max(TASKS // 200, NEW_TASKS * (2 * ROUNDS + 1))
    runtimes = list(map(Runtime, urls))
    starts = [runtime.now for runtime in runtimes]
    for runtime, tasks in zip(runtimes, (short, 10 * short), strict=True):
        runtime.work(tasks, days=tasks / NEW_TASKS)
        runtime.gate.archive(keep="36500d", to=folder / str(id(runtime)))

    def removing(runtime: Runtime, before: datetime, operation: str) -> int:
        if operation == "audit prune":
            return runtime.gate.audit_prune(before)
        return runtime.gate.archive(keep=runtime.now - before, to=folder / str(id(runtime))).records

    for operation in ("audit checkpoint", "archive", "audit prune"):
        took: list[list[float]] = [[], []]
        for _ in range(ROUNDS):
            for which, runtime in enumerate(runtimes):
                runtime.work(NEW_TASKS)
                start = time.perf_counter()
                if operation == "audit checkpoint":
                    runtime.gate.audit_checkpoint()
                else:
                    starts[which] += timedelta(days=1)
                    if removing(runtime, starts[which], operation) < (NEW_TASKS - 1) * RECORDS:
                        raise SystemExit(f"{operation} did not remove a day's records")
                took[which].append(time.perf_counter() - start)
        few, many = map(statistics.median, took)
        print(
            f"{name}, {operation}: {few * 1e3:.0f} ms after {short:,} tasks, {many * 1e3:.0f} after ten times"
        )
        yield Target(f"{name}: {operation} after ten times the history", many / few, 2)
    for runtime in runtimes:
        runtime.gate.close()


def measure(name: str, urls: Sequence[str], folder: Path) -> list[Target]:
    return [
        *with_retention(name, urls[:2], folder / name),
        *after_a_longer_history(name, urls[2:], folder / f"{name}-history"),
    ]


def run(folder: Path) -> Iterator[Target]:
    if STORE not in ("", "SQLite", "PostgreSQL"):
        raise SystemExit("NARROWGATE_BENCH_STORE is SQLite or PostgreSQL")
    if STORE != "PostgreSQL":
        yield from alone(measure, "SQLite", [str(folder / f"{number}.db") for number in range(4)], folder)
    if STORE != "SQLite":
        with PostgresServer() as server:
            yield from alone(measure, "PostgreSQL", [server.new_store() for _ in range(4)], folder)
