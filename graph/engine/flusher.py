"""The few threads that write every buffered log of a process, however many there are."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

MOST_THREADS = 8  # several, so that a store that stalls does not hold up the others


class Flusher:
    """Its threads start when needed and end when nothing is due, so that a process exits, buffers written."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._threads = threading.Lock(), 0
        self._due: deque[tuple[float, Callable[[], None]]] = deque()

    def call_at(self, moment: float, flush: Callable[[], None]) -> bool:
        """`moment` is by the monotonic clock. Calls begin in the order in which they were asked for.

        False if there is no thread to do it. A process that is exiting would not wait for a new one.
        """
        with self._lock:
            if self._threads < MOST_THREADS and threading.main_thread().is_alive():
                with suppress(RuntimeError):
                    threading.Thread(target=self._run, name="narrowgate-log", daemon=False).start()
                    self._threads += 1
            if self._threads:
                self._due.append((moment, flush))
            return self._threads > 0

    def _run(self) -> None:
        while True:
            with self._lock:
                if not self._due:
                    self._threads -= 1
                    return
                moment, flush = self._due.popleft()
            time.sleep(max(0, moment - time.monotonic()))
            try:
                flush()
            except BaseException:
                with self._lock:
                    self._threads -= 1
                raise


FLUSHER = Flusher()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=FLUSHER.reset)
