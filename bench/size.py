"""What a task leaves in the store, with one handoff and ten calls that are authorized and completed."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import psycopg

from bench.timing import Target
from bench.workload import PERSON, TASK_CALLS, agent, calls, scope, standing_rights
from narrowgate import Gate
from narrowgate.graph.base.values import digest
from tests.support.databases import PostgresServer

FIRST, TASKS = 100, 1_000  # the first are not counted, since they fill the pages of an empty store
_RELATIONS = """
SELECT relname, pg_table_size(oid) FROM pg_class
WHERE relnamespace = current_schema()::regnamespace AND relkind IN ('r', 'i')
"""


def run_task(gate: Gate, case: int) -> None:
    root = gate.start_task(principal=PERSON, agent=agent(0), scope=scope(0, case))
    task = gate.delegate(root, by=root.agent, to=agent(1), scope=scope(1, case))
    for tool, path, args in calls(2, True, TASK_CALLS, case):
        gate.complete(gate.authorize(task.agent, tool, f"doc:{path}", task, args), "succeeded")
    gate.close_task(root)


def sqlite_bytes(path: str) -> dict[str, int]:
    with closing(sqlite3.connect(path)) as database:
        ((whole,),) = database.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
    return {"the file": whole}


def postgres_bytes(url: str) -> dict[str, int]:
    """As it lies, with no vacuum but the server's own."""
    with psycopg.connect(url) as database:
        return dict(database.execute(_RELATIONS).fetchall())


def bytes_of_a_task(
    url: str, measure: Callable[[str], dict[str, int]], first: int = FIRST, tasks: int = TASKS
) -> dict[str, float]:
    with Gate(url) as gate:
        gate.load(standing_rights([PERSON]))
        for case in range(first):
            run_task(gate, 1 + case)
        before = measure(url)
        for case in range(tasks):
            run_task(gate, 1 + first + case)
        return {name: (size - before[name]) / tasks for name, size in measure(url).items()}


def bytes_of_a_like_scope(path: str, tools: int) -> float:
    """Of a root and a handoff with no calls. The tasks' scopes differ only in one folder."""
    names = [digest(number)[:12] for number in range(tools)]

    def like(case: int, below: str) -> list[dict[str, str]]:
        folders = [f"case{case}", *(digest(name)[:12] for name in names[1:])]
        return [
            {"actions": n, "resources": f"doc:{f}/{below}**"} for n, f in zip(names, folders, strict=True)
        ]

    with Gate(path) as gate:
        gate.load({"tenant": "acme", "principals": [PERSON, agent(0), agent(1)], "tools": names})
        (before,) = sqlite_bytes(path).values()
        for case in range(TASKS):
            root = gate.start_task(principal=PERSON, agent=agent(0), scope=like(case, ""))
            gate.delegate(root, by=root.agent, to=agent(1), scope=like(case, "open/"))
            gate.close_task(root)
        (after,) = sqlite_bytes(path).values()
    return (after - before) / TASKS


def run(folder: Path) -> Iterator[Target]:
    with PostgresServer() as server:
        parts = bytes_of_a_task(server.new_store(), postgres_bytes)
    print(f"PostgreSQL: {sum(parts.values()):,.0f} bytes a task")
    print(", ".join(f"{name} {size:,.0f}" for name, size in sorted(parts.items()) if size >= 100))
    (size,) = bytes_of_a_task(str(folder / "size.db"), sqlite_bytes).values()
    print(f"SQLite: {size:,.0f} bytes a task")
    for tools in (5, 100):
        like = bytes_of_a_like_scope(str(folder / f"like-{tools}.db"), tools)
        print(f"SQLite, like scopes of {tools} tools and no calls: {like:,.0f} bytes a task")
    yield Target("a task with one handoff and ten calls, on SQLite: KB", size / 1000, 8)
    yield Target("the same on PostgreSQL: KB", sum(parts.values()) / 1000, 8)
