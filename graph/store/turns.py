"""Taking turns at a SQLite file's one write lock.

SQLite's own waiters sleep for ever longer, so a busy writer takes the lock again and again before they wake.
Nothing here keeps data safe: that is still SQLite's lock. This only decides who tries it next.
"""

import hashlib
import os
import sqlite3
import struct
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

if sys.platform != "win32":
    import fcntl

T = TypeVar("T")

_EAGER_SECONDS = 0.1  # after this, a waiter looks less often, and passes a process that froze at the door
_SHORT_PAUSE, _LONG_PAUSE = 0.0001, 0.002
_FLOCK = struct.Struct("hhqqi4x")  # Linux's struct flock: type, whence, start, length and pid
_lines: "weakref.WeakValueDictionary[Path, _Line]" = weakref.WeakValueDictionary()


def is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _try_lock(descriptor: int) -> bool:
    """True also where files cannot be locked."""
    if sys.platform != "win32":
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
    return True


def _unlock(descriptor: int) -> None:
    if sys.platform != "win32":
        try:  # noqa: SIM105 (`suppress` would cost more than the call)
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        except OSError:
            pass


@lru_cache(maxsize=4096)
def _byte_of(tenant: str, kind: int) -> bytes:
    place = int.from_bytes(hashlib.blake2b(tenant.encode(), digest_size=7).digest())
    return _FLOCK.pack(kind, os.SEEK_SET, place, 1, 0)


class Turns:
    """One connection's place. Threads stand in a line, and the first of each process waits at a door.

    The door is a lock on the file of the write-ahead log, on which SQLite itself takes none. Who holds it
    is next, so a writer that has just finished cannot push in front. On Linux, whose locks on bytes can
    belong to a descriptor, a lock on one byte of that file reserves a tenant.
    """

    def __init__(self, path: Path) -> None:
        path = Path(os.path.realpath(path))
        self._line, self._door_path = _lines.setdefault(path, _Line()), f"{path}-wal"
        self._door: int | None = None
        self._has_turn = False

    def take(self, attempt: Callable[[], T], patience: float) -> T:
        """Repeats `attempt` until the file is not busy. The turn lasts until `end`."""
        started = time.monotonic()
        if not self._has_turn and not self._line.join(patience):
            raise sqlite3.OperationalError("database is locked")
        self._has_turn, door, is_next = True, self._opened_door(), False
        try:
            while True:
                is_next = is_next or door is None or _try_lock(door)
                waited = time.monotonic() - started
                if is_next or waited > _EAGER_SECONDS:
                    try:
                        return attempt()
                    except sqlite3.Error as error:
                        if not is_busy(error) or waited > patience:
                            raise
                time.sleep(_LONG_PAUSE if waited > _EAGER_SECONDS else _SHORT_PAUSE)
        finally:
            if is_next and door is not None:
                _unlock(door)

    def end(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self._line.leave()

    def is_wanted(self) -> bool:
        """Whether another writer waits, in any process."""
        door = self._opened_door()
        if door is not None:
            if not _try_lock(door):
                return True
            _unlock(door)
        return bool(self._line.waiting)

    def reserve(self, tenant: str) -> bool:
        """Call it during a turn in which `is_reserved` said no. False where it cannot be done."""
        return self._lock_byte(tenant, take=True)

    def release(self, tenant: str) -> None:
        self._lock_byte(tenant, take=False)

    def _lock_byte(self, tenant: str, *, take: bool) -> bool:
        if sys.platform == "linux" and (door := self._opened_door()) is not None:
            with suppress(OSError):
                kind = fcntl.F_WRLCK if take else fcntl.F_UNLCK
                fcntl.fcntl(door, fcntl.F_OFD_SETLK, _byte_of(tenant, kind))
                return True
        return False

    def is_reserved(self, tenant: str) -> bool:
        """By another connection."""
        if sys.platform == "linux" and (door := self._opened_door()) is not None:
            try:
                found = fcntl.fcntl(door, fcntl.F_OFD_GETLK, _byte_of(tenant, fcntl.F_WRLCK))
            except OSError:
                return False  # then nobody could reserve it
            return bool(_FLOCK.unpack(found)[0] != fcntl.F_UNLCK)
        return False

    def wait_for(self, tenant: str, deadline: float) -> bool:
        """False if it is still reserved then."""
        while self.is_reserved(tenant):
            if time.monotonic() > deadline:
                return False
            time.sleep(_LONG_PAUSE)
        return True

    def close(self) -> None:
        self.end()
        door, self._door = self._door, None
        if door is not None:
            os.close(door)

    __del__ = close

    def _opened_door(self) -> int | None:
        if self._door is None:
            with suppress(OSError):  # SQLite makes the file when it first needs it
                self._door = os.open(self._door_path, os.O_RDWR)
        return self._door


class _Line:
    """A lock that goes to whoever has waited longest, which Python's own do not promise."""

    def __init__(self) -> None:
        self._guard, self._is_taken = threading.Lock(), False
        self.waiting: deque[threading.Lock] = deque()

    def join(self, seconds: float) -> bool:
        with self._guard:
            if not self._is_taken:
                self._is_taken = True
                return True
            called = threading.Lock()
            called.acquire()
            self.waiting.append(called)
        was_called = False
        try:
            was_called = called.acquire(timeout=seconds)
        finally:
            if not was_called:
                self._give_up(called)
        return was_called

    def _give_up(self, called: threading.Lock) -> None:
        with self._guard:
            if called in self.waiting:
                self.waiting.remove(called)
                return
        self.leave()  # its turn came just too late

    def leave(self) -> None:
        with self._guard:
            if self.waiting:
                self.waiting.popleft().release()
            else:
                self._is_taken = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lines.clear)
