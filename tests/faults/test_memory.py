"""Tasks come and go, and memory stays level."""

import functools
import gc
import itertools
import resource
import sys
import time
import weakref

from narrowgate import Gate
from tests.faults.drills import IS_LONG
from tests.store.support import Clock, in_processes, loaded

LONG_SECONDS = 600
SHORT_ROUNDS = 60
CACHE = type(functools.lru_cache(len))


def one_round(gate, other_node, clock, n):
    """A root and a child, which are closed or, every other time, left to expire."""
    folder = f"doc:{n}"
    root = gate.start_task(
        principal="user:alice",
        agent="agent:a",
        scope={"actions": "read", "resources": f"{folder}/**"},
        budget={"steps": 5},
        ttl="3m",
    )
    child = gate.delegate(
        root, by="agent:a", to="agent:b", scope={"actions": "read", "resources": f"{folder}/a"}
    )
    gate.complete(gate.authorize("agent:b", "read", f"{folder}/a", child), "succeeded")
    assert other_node.check("agent:b", "read", f"{folder}/a", child).outcome != "deny"
    if n % 2:
        gate.close_task(root)
    clock.move(1)


def objects_in_use():
    """Apart from caches that have a bound, which would take thousands of rounds to fill."""
    for each in gc.get_objects():
        if type(each) is CACHE and each.cache_info().maxsize is not None:
            each.cache_clear()
    gc.collect()
    sys._clear_type_cache()
    # sqlite3 sweeps the references to its dead cursors only now and then.
    dead = sum(type(each) is weakref.ref and each() is None for each in gc.get_objects())
    return sys.getallocatedblocks() - dead


def test_starting_closing_and_expiring_tasks_keeps_memory_level(store_url):
    def work(_):
        clock, numbers = Clock(), itertools.count()
        gate, other_node = loaded(store_url, clock=clock), Gate(store_url, clock=clock)

        def half():
            end, rounds = time.monotonic() + LONG_SECONDS / 2, 0
            while time.monotonic() < end if IS_LONG else rounds < SHORT_ROUNDS:
                one_round(gate, other_node, clock, next(numbers))
                rounds += 1
            return rounds, objects_in_use(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        return half(), half()

    (((_, objects_before, peak_before), (rounds, objects, peak)),) = in_processes(
        work, patience=2 * LONG_SECONDS
    )
    print({"rounds": rounds, "objects": (objects_before, objects), "peak": (peak_before, peak)})
    assert objects - objects_before < rounds  # to keep anything of a task takes at least one object
    assert peak < 1.5 * peak_before  # this leaves room for SQLite's page cache to fill
