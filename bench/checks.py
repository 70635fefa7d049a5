"""One check: against the peers, by depth, and under policy."""

from collections.abc import Iterator
from pathlib import Path

from bench import peers
from bench.timing import Contender, Target, race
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


def run(folder: Path) -> Iterator[Target]:
    ruled = Gate(folder / "ruled.db")
    contenders = {"with 20 rules": checking(ruled, 4)}
    ruled.activate(twenty_rules())
    cases = [(depth, allowed) for allowed in (True, False) for depth in DEPTHS]
    for depth, allowed in cases:
        case = f"{depth} {allowed}"
        contenders |= {
            f"check {case}": checking(Gate(folder / f"check {case}.db"), depth, allowed),
            f"buffered {case}": checking(
                Gate(folder / f"buffered {case}.db", log="buffered"), depth, allowed
            ),
            f"cedarpy {case}": peers.cedar(depth, allowed),
            f"tenuo {case}": peers.tenuo_chain(depth, allowed),
        }
    took = race(contenders)

    print(
        f"{'median µs':<16}",
        *(f"{'allow' if allowed else 'deny'} at {depth}".rjust(12) for depth, allowed in cases),
    )
    for name in ("check", "buffered", "cedarpy", "tenuo"):
        figures = (took[f"{name} {depth} {allowed}"] for depth, allowed in cases)
        label = "buffered (mean)" if name == "buffered" else name
        print(f"{label:<16}", *(f"{t.mean if name == 'buffered' else t.median:12.1f}" for t in figures))
    print(f"with 20 rules, allow at 4: {took['with 20 rules'].median:.1f} µs")

    check, cedar = took["check 4 True"].median, took["cedarpy 4 True"]
    yield Target("check: times as fast as cedarpy", cedar.median / check, 1, at_least=True)
    yield Target("check: times as fast as tenuo", took["tenuo 4 True"].median / check, 3, at_least=True)
    yield Target(
        "buffered check: times as fast as cedarpy",
        cedar.mean / took["buffered 4 True"].mean,
        2,
        at_least=True,
    )
    yield Target("depth 16 against depth 1", took["check 16 True"].median / took["check 1 True"].median, 2.5)
    yield Target("20 checkpoint rules against none", took["with 20 rules"].median / check, 3)
