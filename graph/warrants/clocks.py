"""The time, for a holder and a verifier."""

import time
from collections.abc import Callable

from narrowgate.graph.base import times
from narrowgate.graph.base.errors import InvalidInput


def reader_of(clock: times.Clock | None) -> Callable[[], int]:
    if clock is None:
        return lambda: time.time_ns() // 1000
    if not callable(clock):
        raise InvalidInput("clock is a function that returns an aware datetime")
    return lambda: times.parse_moment(clock())
