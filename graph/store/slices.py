"""Long writes that need not be one transaction, cut so that other tenants' writers get their turns."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from narrowgate.graph.store.connection import Connection

T = TypeVar("T")


def in_slices(
    connection: Connection, tenant: str, items: Sequence[T], step: int, write: Callable[[Sequence[T]], None]
) -> None:
    """Gives `write` `step` items at a time, and commits, unsynced, as soon as somebody waits.

    A commit takes longer the more it holds, but many small ones write the same pages again and again.
    So slices grow while nobody waits, and start small again when somebody has.
    """
    done, steps = 0, 1
    while done < len(items):
        with connection.lock, connection.transaction(tenant, durable=False):
            for _ in range(steps):
                write(items[done : done + step])
                done += step
                if (is_wanted := connection.is_wanted()) or done >= len(items):
                    break
        steps = 1 if is_wanted else 2 * steps
