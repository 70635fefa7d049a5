"""One check: against the peers, by depth, and under policy."""

from collections.abc import Iterator
from pathlib import Path

from bench import peers
from bench.timing import Contender, Target, over_runs, race, show
from bench.workload import TOOLS, calls, start_chain
from narrowgate import Gate

DEPTHS = (1, 4, 16)


def checking(gate: Gate, depth: int, allowed: bool = True) -> Contender:
    subject, task = start_chain(gate, depth)
    questions = [(subject, tool, f"doc:{path}", task, args) for tool, path, args in calls(depth, allowed)]
    # Any read writes the buffered records first.
    return Contender(lambda question: gate.check(*question), questions, allowed, gate.bundles)


def twenty_rules() -> dict[str, object]:
    """None of them fires, so all twenty are evaluated on every call."""
    predicates = [
        *(f"args.amount > {2000 + number}" for number in range(5)),
        *(f'args.region == "closed{number}"' for number in range(5)),
        *(
            f'resource.startsWith("doc:secret{number}/") and action == "{tool}"'
            for number, tool in enumerate(TOOLS)
        ),
        *(f'origin == "agent" and depth > {20 + number}' for number in range(5)),
    ]
    rules = [
        {
            "checkpoint": "tool_execution",
            "policy_requirement": f"rule{n}",
            "predicate": text,
            "action": "deny",
        }
        for n, text in enumerate(predicates)
    ]
    return {"bundle": {"bundle_id": "bench", "version": "1"}, "control_checkpoints": rules}


def _contenders(folder: Path, depth: int, allowed: bool) -> dict[str, Contender]:
    case = f"{'allow' if allowed else 'deny'} at {depth}"
    return {
        f"check, {case}": checking(Gate(folder / f"check {case}.db"), depth, allowed),
        f"buffered, {case}": checking(Gate(folder / f"buffered {case}.db", log="buffered"), depth, allowed),
        f"cedarpy, {case}": peers.cedar(depth, allowed),
        f"tenuo, {case}": peers.tenuo_chain(depth, allowed),
    }


def _against_peers(folder: Path) -> Iterator[Target]:
    took = race(_contenders(folder, 4, True))  # 10,000 checks
    show(took)
    check, buffered, cedar, tenuo = took.values()
    yield Target("check, mean: times as fast as cedarpy", cedar.mean / check.mean, 1, at_least=True)
    yield Target("check, mean: times as fast as tenuo", tenuo.mean / check.mean, 3, at_least=True)
    yield Target("buffered, mean: times as fast as cedarpy", cedar.mean / buffered.mean, 2, at_least=True)
    yield Target("check: 99.9th percentile against the median", check.p999 / check.median, 20)


def run(folder: Path) -> Iterator[Target]:
    yield from over_runs(_against_peers, folder)

    ruled = Gate(folder / "ruled.db")
    contenders = {"20 rules, allow at 4": checking(ruled, 4)}
    ruled.activate(twenty_rules())
    for allowed in (True, False):
        for depth in DEPTHS:
            contenders |= _contenders(folder, depth, allowed)
    took = race(contenders)
    print("by depth")
    show(took)
    shallow, usual, deep = (took[f"check, allow at {depth}"].mean for depth in DEPTHS)
    yield Target("depth 16 against depth 1", deep / shallow, 2.5)
    yield Target("20 checkpoint rules against none", took["20 rules, allow at 4"].mean / usual, 3)
