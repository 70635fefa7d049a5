"""What a worker's tenants share whatever thread they are on: Python's lock, and its garbage collector.

INVARIANT: only the service, whose process is its own, changes these settings. A Gate leaves its host's alone.
"""

import asyncio
import gc
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_LONG_SECONDS = 0.003
_SWITCH_SECONDS = 0.0001
_QUIET_SECONDS = 1.0
_PATIENCE_SECONDS = 60.0
_NEVER_REACHED = 2**31 - 1


@contextmanager
def collector_paused() -> Iterator[None]:
    """No full collections. Small ones go on, or the first one afterwards would walk all that was made."""
    before = gc.get_threshold()
    gc.set_threshold(*before[:2], _NEVER_REACHED)
    try:
        yield
    finally:
        if before[2] != _NEVER_REACHED:  # else whoever paused it first ends the pause
            gc.set_threshold(*before)


class Interpreter:
    """For use on the event loop."""

    def __init__(self) -> None:
        self._usual_switch = sys.getswitchinterval()
        self._long_jobs = 0
        self._jobs, self._last_job = 0, time.monotonic()

    async def run(self, threads: Executor, work: Callable[[], T]) -> T:
        """While a job is long, threads switch often.

        A check gives up Python's lock a dozen times, and by default waits 5 ms each time to get it back
        from a busy thread. To switch often always would cost throughput.
        """
        loop, is_long = asyncio.get_running_loop(), False

        def find_long() -> None:
            nonlocal is_long
            is_long, self._long_jobs = True, self._long_jobs + 1
            sys.setswitchinterval(_SWITCH_SECONDS)

        timer = loop.call_later(_LONG_SECONDS, find_long)
        self._jobs += 1
        try:
            return await loop.run_in_executor(threads, work)
        finally:
            timer.cancel()
            self._jobs, self._last_job = self._jobs - 1, time.monotonic()
            self._long_jobs -= is_long
            if is_long and not self._long_jobs:
                sys.setswitchinterval(self._usual_switch)

    async def collect_garbage(self) -> None:
        """A full collection walks every tenant's graph, and stops all threads meanwhile.

        So there is one only when memory has doubled, and then in a quiet moment if one comes soon.
        """
        with collector_paused():
            least = sys.getallocatedblocks()
            while True:
                await asyncio.sleep(_QUIET_SECONDS)
                least = min(least, blocks := sys.getallocatedblocks())
                if blocks > 2 * least:
                    await self._quiet_moment()
                    gc.collect()
                    least = sys.getallocatedblocks()

    async def _quiet_moment(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (now := time.monotonic()) < deadline and (self._jobs or now < self._last_job + _QUIET_SECONDS):
            await asyncio.sleep(_QUIET_SECONDS)
