"""The time, for an engine, a holder and a verifier. It loads no store."""

import time
from collections.abc import Callable

from narrowgate.graph.base import times
from narrowgate.graph.base.errors import InvalidInput


def check_clock(clock: object) -> None:
    if clock is not None and not callable(clock):
        raise InvalidInput("clock is a function that returns an aware datetime")


def reader_of(clock: times.Clock | None) -> Callable[[], int]:
    check_clock(clock)
    if clock is None:
        return lambda: time.time_ns() // 1000
    return lambda: times.parse_moment(clock())
