"""How a search by task and an explanation fare as the log grows: python -m bench.log_scale [DATABASE_URL]"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from narrowgate import Gate

SIZES = (10_000, 1_000_000)
BATCH = 500
ROUNDS = 50
MODEL = {
    "tenant": "log-scale",
    "principals": ["user:alice", "agent:a", "agent:b"],
    "tools": ["read", "write"],
    "grants": [{"to": "tenant:log-scale", "actions": ["read", "write"], "resources": "*"}],
}


def _tree(gate: Gate) -> tuple[str, str]:
    root = gate.start_task(principal="user:alice", agent="agent:a", scope=["read", "write"], ttl="1d")
    return root.id, gate.delegate(root, by="agent:a", to="agent:b", scope="read").id


def _fill(gate: Gate, count: int) -> None:
    """Real decisions: half with no task, and half in tasks that are then closed."""
    names = [f"doc:{number}" for number in range(BATCH)]
    for _ in range(count // (2 * BATCH)):
        root, child = _tree(gate)
        gate.filter("agent:b", "read", names, child)
        gate.filter("user:alice", "read", names)
        gate.close_task(root)


def _milliseconds(call: Callable[[], object], rounds: int) -> float:
    spent = []
    for _ in range(rounds):
        start = time.perf_counter()
        call()
        spent.append(time.perf_counter() - start)
    return 1000 * statistics.median(spent)


def _measure(gate: Gate, size: int, logged: int) -> dict[str, float]:
    """What is looked for lies before all that this round adds, and the calls' outcomes after it."""
    root, child = _tree(gate)
    gate.filter("agent:b", "read", ["doc:1"] * 50, child)
    in_task = gate.authorize("agent:b", "read", "doc:1", child)
    alone = gate.authorize("user:alice", "write", "doc:1", trace_id=f"trace-{size}")
    _fill(gate, size - logged)
    for decision in (in_task, alone):
        gate.complete(decision, "succeeded")
        assert "succeeded" in str(gate.explain(decision))
    gate.close_task(root)
    assert len(gate.log(task=root).records) == 52
    return {
        "search by task (52 records)": _milliseconds(lambda: gate.log(task=root), ROUNDS),
        "explain, in a task": _milliseconds(lambda: gate.explain(in_task.id), ROUNDS),
        "explain, with no task": _milliseconds(lambda: gate.explain(alone.id), ROUNDS),
        "newest 100 records": _milliseconds(gate.log, ROUNDS),
        "search by trace (no index)": _milliseconds(lambda: gate.log(trace_id=alone.trace_id), 3),
        "verify": _milliseconds(gate.audit_verify, 1),
        "replay": _milliseconds(gate.audit_replay, 1),
    }


def main(url: str | None = None, sizes: tuple[int, ...] = SIZES) -> None:
    with tempfile.TemporaryDirectory() as folder, Gate(url or Path(folder, "log.db"), "log-scale") as gate:
        gate.load(MODEL)
        columns = [_measure(gate, size, logged) for size, logged in zip(sizes, (0, *sizes), strict=False)]
    print(f"{'median ms, with decisions logged':34}" + "".join(f"{size:>12,}" for size in sizes))
    for name in columns[0]:
        print(f"{name:34}" + "".join(f"{column[name]:>12,.2f}" for column in columns))


if __name__ == "__main__":
    main(*sys.argv[1:2])  # type: ignore[arg-type]
