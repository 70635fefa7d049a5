"""Processes that want the same thing at once."""

from collections import Counter

from narrowgate import Gate
from tests.store.support import (
    FORK,
    PATIENCE,
    REFUND_NEEDS_APPROVAL,
    assert_undamaged,
    in_processes,
    loaded,
    start,
)


def race(url, work):
    """How often eight processes, each with a gate of its own, got each result."""
    together = FORK.Barrier(8)

    def run(number):
        with Gate(url) as gate:
            together.wait(PATIENCE)
            return work(gate, number)

    results = Counter(result for results in in_processes(run, 8) for result in results)
    assert_undamaged(url)
    return results


def test_a_budget_of_100_gives_exactly_100_allows(store_url):
    with loaded(store_url) as gate:
        root = start(gate, budget={"steps": 100})
        tasks = [gate.delegate(root, by="agent:a", to="agent:b", scope="read").id for _ in range(8)]

    def spend(gate, number):
        return [gate.authorize("agent:b", "read", "doc:1", tasks[number]).reason for _ in range(25)]

    assert race(store_url, spend) == {"granted": 100, "budget_exceeded": 100}


def test_one_approval_is_opened_once_and_lets_exactly_one_call_through(store_url):
    with loaded(store_url) as gate:
        gate.activate(REFUND_NEEDS_APPROVAL)
        call = "agent:a", "refund", "order:1", start(gate).id, {"amount": 5}
        (approval,) = race(store_url, lambda gate, _: [gate.authorize(*call).approval_id])
        gate.resolve(approval, by="user:mia", decision="approved")
    outcomes = race(store_url, lambda gate, _: [str(gate.authorize(*call).outcome)])
    assert outcomes == {"allow": 1, "approval_required": 7}


def test_one_idempotency_key_lets_exactly_one_call_through(store_url):
    with loaded(store_url) as gate:
        call = "agent:a", "refund", "order:1", start(gate).id, {"idempotency_key": "k"}
    assert race(store_url, lambda gate, _: [gate.authorize(*call).allowed]) == {True: 1, False: 7}


def test_revisions_become_visible_in_order(store_url):
    loaded(store_url).close()

    def write_and_look(gate, number):
        revisions = []
        for step in range(10):
            gate.grant("user:alice", "write", f"doc:{number}-{step}")
            decision = gate.check("user:alice", "write", f"doc:{number}-{step}")
            # Each revision after the first adds one grant, so one that was passed over would be missed.
            grants = [e for e in gate._engine.history.owned_by("call") if e.added <= decision.revision]
            revisions.append(decision.allowed and len(grants) == decision.revision - 1)
        return revisions

    assert race(store_url, write_and_look) == {True: 80}
