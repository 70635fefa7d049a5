"""The proofs that one verifier has seen, each until it would be stale anyway."""

import heapq
import threading

from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import Refused


class SeenProofs:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._names: set[str] = set()
        self._by_end: list[tuple[int, str]] = []
        self._forgotten_until = 0

    def is_new(self, name: str, end: int, now: int) -> bool:
        with self._lock:
            while self._by_end and self._by_end[0][0] <= now:
                self._forgotten_until, stale = heapq.heappop(self._by_end)
                self._names.remove(stale)
            if name in self._names:
                return False
            if end <= self._forgotten_until:  # it may be one that has been forgotten
                raise Refused("stale_proof", "the proof is too old, or the verifier's clock was set back")
            if len(self._names) >= limits.REMEMBERED_PROOFS:
                message = f"the verifier remembers its limit of {limits.REMEMBERED_PROOFS} proofs; try again"
                raise Refused("too_many_proofs", message)
            self._names.add(name)
            heapq.heappush(self._by_end, (end, name))
            return True
