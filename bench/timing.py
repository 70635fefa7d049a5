"""Timing contenders side by side, and holding a ratio against its target."""

import gc
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

RUNS = 3


class Contender(NamedTuple):
    ask: Callable[[Any], object]
    questions: Sequence[Any]
    expected: bool = True
    finish: Callable[[], object] | None = None  # work that it has put off, which counts towards its mean


class Timing(NamedTuple):
    median: float  # microseconds
    mean: float
    p99: float
    p999: float

    def __str__(self) -> str:
        return "".join(f"{figure:10.1f}" for figure in (self.mean, self.median, self.p99, self.p999))


class Target(NamedTuple):
    what: str
    measured: float
    bound: float
    at_least: bool = False
    best: float | None = None  # of several runs, of which `measured` is the worst

    @property
    def holds(self) -> bool:
        return self.measured >= self.bound if self.at_least else self.measured <= self.bound

    def __str__(self) -> str:
        bound = f"{'at least' if self.at_least else 'at most'} {self.bound:g}"
        figure = f"{self.measured:.2f}" + ("" if self.best is None else f" to {self.best:.2f}")
        return f"{'holds ' if self.holds else 'MISSED'}  {figure:>16}  {bound:<13} {self.what}"


def over_runs(run: Callable[[Path], Iterable[Target]], folder: Path) -> Iterator[Target]:
    """Each run has new stores. A target holds only if it does in all of them."""
    runs = []
    for number in range(1, RUNS + 1):
        print(f"run {number} of {RUNS}")
        (folder / str(number)).mkdir()
        runs.append(list(run(folder / str(number))))
    for same in zip(*runs, strict=True):
        worst, *_, best = sorted(same, key=lambda target: target.measured, reverse=not same[0].at_least)
        yield worst._replace(best=best.measured)


def show(took: dict[str, Timing], unit: str = "µs") -> None:
    print(f"{unit:<28}{'mean':>10}{'median':>10}{'99%':>10}{'99.9%':>10}")
    for name, timing in took.items():
        print(f"{name:<28}{timing}")


def race(
    contenders: dict[str, Contender], rounds: int = 20, clock: Callable[[], int] = time.perf_counter_ns
) -> dict[str, Timing]:
    """They take turns, so that a noisy moment hits all alike. The first round only warms up."""
    samples: dict[str, list[int]] = {name: [] for name in contenders}
    put_off = dict.fromkeys(contenders, 0)
    gc.collect()  # or whoever first fills the collector's count would pay for walking everyone's questions
    for turn in range(rounds + 1):
        for name, (ask, questions, expected, finish) in contenders.items():
            taken = []
            for question in questions:
                start = clock()
                answer = ask(question)
                taken.append(clock() - start)
                if bool(answer) != expected:
                    raise SystemExit(f"{name} gave the wrong answer to {question}: {answer}")
            start = clock()
            if finish:
                finish()
            if turn:
                put_off[name] += clock() - start
                samples[name] += taken
    return {name: _timing(taken, put_off[name]) for name, taken in samples.items()}


def _timing(taken: list[int], put_off: int) -> Timing:
    ordered, count = sorted(taken), len(taken)
    slowest = (ordered[(count - 1) * share // 1000] for share in (990, 999))
    return Timing(*(ns / 1000 for ns in (statistics.median(taken), (sum(taken) + put_off) / count, *slowest)))


def alone(job: Callable[..., Any], *arguments: object) -> Any:
    """In a new process, since memory that earlier work has freed would hide any growth."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments).result()
