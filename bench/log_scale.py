"""How a search by task and an explanation fare as the log grows."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from bench.timing import Contender, Target, race
from narrowgate import Gate

SIZES = (10_000, 1_000_000)
BATCH = 500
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


def _questions(gate: Gate, size: int) -> dict[str, Contender]:
    """What is looked for lies before the bulk of the log, and the calls' outcomes after it."""
    root, child = _tree(gate)
    gate.filter("agent:b", "read", ["doc:1"] * 50, child)
    in_task = gate.authorize("agent:b", "read", "doc:1", child)
    alone = gate.authorize("user:alice", "write", "doc:1", trace_id="the-one")
    _fill(gate, size)
    for decision in (in_task, alone):
        gate.complete(decision, "succeeded")
    gate.close_task(root)

    def explained(decision: str) -> bool:
        return "succeeded" in str(gate.explain(decision))

    return {
        "search by task": Contender(lambda task: len(gate.log(task=task).records) == 52, [root] * 5),
        "explain, in a task": Contender(explained, [in_task.id] * 5),
        "explain, with no task": Contender(explained, [alone.id] * 5),
    }


def _whole_log(gate: Gate) -> dict[str, Callable[[], object]]:
    return {
        "search by trace": lambda: gate.log(trace_id="the-one").records,
        "verify": gate.audit_verify,
        "replay": gate.audit_replay,
    }


def _processor_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    if not call():
        raise SystemExit("the log gave a wrong answer")
    return time.process_time() - start


def run(folder: Path) -> list[Target]:
    targets = []
    with ExitStack() as stack:
        gates = [stack.enter_context(Gate(folder / f"{size}.db", "log-scale")) for size in SIZES]
        for gate in gates:
            gate.load(MODEL)
        small, large = map(_questions, gates, SIZES)
        print(f"{'decisions logged':40}" + "".join(f"{size:>12,}" for size in SIZES))
        for name in small:
            few, many = race({"small": small[name], "large": large[name]}).values()
            print(f"{name + ', median µs':40}{few.median:12.0f}{many.median:12.0f}")
            targets.append(
                Target(f"{name}: a million decisions / ten thousand", many.median / few.median, 1.5)
            )
        calls = list(map(_whole_log, gates))
        for name in calls[0]:
            seconds = (_processor_seconds(each[name]) for each in calls)
            print(f"{name + ', processor seconds':40}" + "".join(f"{taken:12.2f}" for taken in seconds))
    return targets
