"""Progress bars for the loops that graph/base/progress.py counts. Only a terminal gets them."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from narrowgate.graph.base.progress import watched

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 0.5  # a command that ends sooner shows none
_REDRAW_SECONDS = 0.1


@dataclass(eq=False)
class _Loop:
    doing: str
    total: int | None
    done: int = 0


class Bars:
    """One line on standard error for each loop under way. They leave nothing behind."""

    def __init__(self) -> None:
        self._loops: list[_Loop] = []
        self._shown: Progress | None = None
        self._draw_at = time.monotonic() + QUIET_SECONDS

    def __call__(self, items: Iterable[Any], doing: str, total: int | None) -> Iterator[Any]:
        loop = _Loop(doing, total)
        self._loops.append(loop)
        try:
            for item in items:
                if time.monotonic() >= self._draw_at:
                    self._draw()
                yield item
                loop.done += 1
        finally:
            self._loops.remove(loop)
            if not self._loops:
                self.hide()

    def _draw(self) -> None:
        if self._shown is None:
            self._shown = _new_display()
            self._shown.start()
        for line in self._shown.task_ids:
            self._shown.remove_task(line)
        for loop in self._loops:
            count = f"{loop.done:,}" + ("" if loop.total is None else f" of {loop.total:,}")
            self._shown.add_task(loop.doing, total=loop.total, completed=loop.done, count=count)
        self._draw_at = time.monotonic() + _REDRAW_SECONDS

    def hide(self) -> None:
        shown, self._shown = self._shown, None
        if shown is not None:
            shown.stop()


def _new_display() -> "Progress":
    from rich.console import Console  # slow to import
    from rich.progress import BarColumn, Progress

    return Progress(
        "{task.description}",
        BarColumn(),
        "{task.fields[count]}",
        console=(console := Console(stderr=True)),
        disable=not console.is_interactive,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )


@contextmanager
def bars_on_a_terminal() -> Iterator[None]:
    watched.by = Bars() if sys.stderr.isatty() else None
    try:
        yield
    finally:
        make_room()
        watched.by = None


def make_room() -> None:
    """Before printing. A loop that goes on draws its bar again, below what was printed."""
    if isinstance(watched.by, Bars):
        watched.by.hide()
