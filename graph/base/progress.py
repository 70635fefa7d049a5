"""Long loops say how far they are, to whoever watches their thread. Unwatched, they pay nothing.

A watcher may draw a bar, or raise to give the work up, so a counted loop must let any exception through.
"""

import threading
from collections.abc import Callable, Iterable, Sized
from typing import Any, TypeVar

T = TypeVar("T")
Watcher = Callable[[Iterable[Any], str, int | None], Iterable[Any]]


class _Watched(threading.local):
    by: Watcher | None = None


watched = _Watched()


def counted(items: Iterable[T], doing: str, total: int | None = None) -> Iterable[T]:
    """The same items. `doing` is fixed text for a person, such as "verifying records"."""
    if watched.by is None:
        return items
    return watched.by(items, doing, len(items) if total is None and isinstance(items, Sized) else total)
