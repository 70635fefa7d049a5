"""Large graphs, large files and long histories. Each store is opened in a process of its own."""

import gc
import json
import random
import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import networkx as nx
import yaml

from bench.timing import Contender, Target, alone, race
from bench.workload import PERSON, TOOLS, agent, calls, scope, standing_rights, start_chain
from narrowgate import Gate

# Two memberships, 30 documents in a folder, and a chain of four tasks of two edges each.
_EDGES_A_PERSON = 40


def model(edges: int) -> dict[str, Any]:
    people = [f"user:person{number}" for number in range(edges // _EDGES_A_PERSON)]
    folders = {f"folder:{n}": [f"note:{n}/{item}" for item in range(30)] for n in range(len(people))}
    return standing_rights(people) | {"resources": folders}


def build(store: Path, edges: int) -> None:
    """One chain is made by handoffs. The others are copies of its edges, which is quicker."""
    with Gate(store) as gate:
        gate.load(model(edges))
        task = gate.start_task(
            principal="user:person0", agent=agent(0), scope=scope(0), ttl="1d", id="task:0/0"
        )
        for hop in range(1, 4):
            task = gate.delegate(task, by=task.agent, to=agent(hop), scope=scope(hop), id=f"task:0/{hop}")
        engine = gate._engine
        with engine.writing("bench") as draft:
            chain = engine.graph.tasks.get(task.id).chain_edges
            for number in range(1, edges // _EDGES_A_PERSON):
                for edge in chain:
                    source = edge.source.replace("task:0/", f"task:{number}/").replace(
                        "person0", f"person{number}"
                    )
                    target = edge.target.replace("task:0/", f"task:{number}/")
                    draft.add(edge._replace(source=source, target=target, added=draft.revision))


def spread_checks(gate: Gate, edges: int) -> Contender:
    """Each call is for another chain, drawn from all of them, and each chain has been asked about before."""
    people, made = edges // _EDGES_A_PERSON, calls(4, True)

    def ask(person: int) -> object:
        tool, path, args = made[person % len(made)]
        return gate.check(agent(3), tool, f"doc:{path}", f"task:{person}/3", args)

    first = seconds(lambda: all(map(ask, range(people)))) / people
    print(f"{edges:,} edges: the first check of a chain takes {first * 1e6:.0f} µs")
    rng = random.Random(0)
    return Contender(lambda _: ask(rng.randrange(people)), range(1000))


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def measure_large(small: Path, large: Path) -> list[Target]:
    opened: list[Gate] = []
    ready = seconds(lambda: opened.append(Gate(large)))
    contenders = {"large": spread_checks(opened[0], 10**6), "small": spread_checks(Gate(small), 10**4)}
    took = race(contenders)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    rows = opened[0]._connection.fetch("SELECT source, target, relation FROM edges", ())
    graph = nx.MultiDiGraph()
    gc.freeze()  # or networkx would pay for the collector's walks over our graph too
    adding = seconds(lambda: [graph.add_edge(source, target, relation=kind) for source, target, kind in rows])
    few, many = took["small"].median, took["large"].median
    print(f"a check takes {few:.1f} µs among ten thousand edges, and {many:.1f} among a million")
    print(f"{len(rows):,} edges are ready in {ready:.1f} s; networkx adds them in {adding:.1f} s")
    return [
        Target("checks among a million edges against ten thousand", many / few, 2),
        Target("GB at the peak, with a million edges and every task checked", gigabytes, 1.5),
        Target("ready with a million edges, against networkx adding them", ready / adding, 2),
    ]


def load_time(folder: Path, edges: int) -> float:
    file = folder / f"model{edges}.yaml"
    file.write_text(yaml.dump(json.loads(json.dumps(model(edges))), Dumper=yaml.CSafeDumper))
    return min(
        seconds(lambda turn=turn: Gate(folder / f"load{edges}-{turn}.db").load(file)) for turn in range(3)
    )


def starting(store: Path, ended: int) -> Contender:
    with Gate(store) as gate:
        start_chain(gate, 4)
        for _ in range(ended):
            gate.close_task(gate.start_task(principal=PERSON, agent=agent(0), scope=TOOLS))

    def start(_: object) -> bool:
        with Gate(store) as gate:
            return len(gate.tasks()) == 4

    return Contender(start, range(10))


def run(folder: Path) -> Iterator[Target]:
    small, large = folder / "small.db", folder / "large.db"
    build(small, 10**4)
    alone(build, large, 10**6)
    yield from alone(measure_large, small, large)
    short, long = (load_time(folder, edges) for edges in (10**4, 10**5))
    print(f"a model file loads in {short:.2f} s, and one ten times its size in {long:.2f} s")
    yield Target("loading ten times the model file", long / short, 12)
    took = race({f"{ended}": starting(folder / f"ended{ended}.db", ended) for ended in (1_000, 10_000)})
    few, many = (timing.median / 1000 for timing in took.values())
    print(f"start-up takes {few:.2f} ms after 1,000 ended tasks, and {many:.2f} ms after 10,000")
    yield Target("start-up with ten times the ended tasks (the same, within noise)", many / few, 1.25)
