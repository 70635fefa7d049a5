"""No allow begins after its revocation has returned."""

import time
from concurrent.futures import ThreadPoolExecutor

from narrowgate import Gate
from tests.faults.drills import size
from tests.store.support import FORK, PATIENCE, assert_undamaged, forked, loaded

ROUNDS = size(45, 1_000)


def give_and_take(gate, n):
    """Starts task n, and returns one of the ways to end its right."""
    gate.grant(f"tenant:{gate.tenant}", "write", f"doc:{n}", id=f"g{n}")
    gate.start_task(principal="user:alice", agent="agent:a", scope="write", id=f"task:{n}")
    return [
        lambda: gate.revoke(f"g{n}"),
        lambda: gate.close_task(f"task:{n}"),
        lambda: gate.ban("user:alice", "write", f"doc:{n}"),
    ][n % 3]


def test_threads_and_processes_never_allow_what_was_revoked(store_url):
    revoked, seen_allowed, done = (FORK.RawValue("i", 0) for _ in range(3))

    def check_until_done(gate):
        stale, checks = [], 0
        while not done.value:
            last = revoked.value  # read before the check begins
            if gate.check("agent:a", "write", f"doc:{last}", f"task:{last}").allowed:
                stale.append(last)
            if gate.check("agent:a", "write", f"doc:{last + 1}", f"task:{last + 1}").allowed:
                seen_allowed.value = last + 1
            checks += 2
            time.sleep(0.001)
        return stale, checks

    def in_two_threads(number):
        with Gate(store_url, log=["sync", "buffered"][number]) as gate, ThreadPoolExecutor(2) as threads:
            return list(threads.map(check_until_done, [gate, gate]))

    with loaded(store_url) as gate, forked(in_two_threads, 2) as others, ThreadPoolExecutor(1) as thread:
        own = thread.submit(check_until_done, gate)
        try:
            for n in range(1, ROUNDS + 1):
                take_back, deadline = give_and_take(gate, n), time.monotonic() + PATIENCE
                while seen_allowed.value != n:
                    assert time.monotonic() < deadline, "no checker saw the new right"
                    time.sleep(0.001)
                take_back()
                revoked.value = n
        finally:
            done.value = 1
    results = [own.result(), *others[0], *others[1]]
    assert [stale for stale, _ in results] == [[]] * 5
    assert len(assert_undamaged(store_url)["log"]) == sum(checks for _, checks in results)
    print({"rounds": ROUNDS, "checks": [checks for _, checks in results]})
