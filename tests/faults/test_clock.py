"""A clock that steps back brings nothing to life."""

import pytest

from narrowgate import Gate, Refused
from tests.store.support import READ, REFUND_NEEDS_APPROVAL, Clock, assert_undamaged, loaded, start


@pytest.mark.parametrize("log", ["sync", "buffered"])
@pytest.mark.parametrize("noticed_by", ["check", "authorize"])
def test_an_expired_task_stays_expired_on_every_node(store_url, noticed_by, log):
    clock = Clock()
    with loaded(store_url, clock=clock, log=log) as gate, Gate(store_url, clock=Clock()) as slow_node:
        root = start(gate, ttl="10m")
        call = "agent:b", "read", "doc:1", gate.delegate(root, by="agent:a", to="agent:b", scope="read")
        assert slow_node.check(*call).allowed
        clock.move(11)
        assert getattr(gate, noticed_by)(*call).reason == "task_expired"
        clock.move(-10)
        with Gate(store_url, clock=clock) as restarted:
            for node in (gate, slow_node, restarted):
                assert node.check(*call).reason == "task_expired"
                assert node.tasks() == []
                with pytest.raises(Refused, match="task_expired"):
                    node.delegate(root, by="agent:a", to="agent:b", scope="read")


def test_a_task_that_expires_in_the_middle_of_authorize_stays_expired(store_url):
    """The end falls between any two readings of the clock."""
    for readings_before_the_end in range(4):
        clock, readings = Clock(), []

        def ticking(clock=clock, readings=readings):
            clock.move(readings.pop(0) if readings else 0)
            return clock()

        with loaded(store_url, clock=ticking) as gate:
            call = "agent:a", "read", "doc:1", start(gate, ttl="10m")
            readings += [0] * readings_before_the_end + [11]
            first = gate.authorize(*call)
            readings.clear()
            clock.now = Clock().now
            assert first.allowed or not gate.check(*call).allowed
            gate.close_task(call[3])


def test_a_closed_task_stays_closed_before_the_time_it_was_closed(store_url):
    clock = Clock()
    with loaded(store_url, clock=clock) as gate:
        task = start(gate)
        clock.move(5)
        gate.close_task(task)
        clock.move(-4)
        assert gate.check("agent:a", "read", "doc:1", task).reason == "task_closed"


def test_an_approval_that_ran_out_cannot_be_used(store_url):
    clock = Clock()
    with loaded(store_url, clock=clock) as gate:
        gate.activate(REFUND_NEEDS_APPROVAL)
        call = "agent:a", "refund", "order:1", start(gate, ttl="30d")
        gate.resolve(gate.authorize(*call).approval_id, by="user:mia", decision="approved")
        clock.move(20 * 24 * 60)
        assert not gate.check(*call).allowed
        clock.move(-20 * 24 * 60)
        assert not gate.authorize(*call).allowed


def test_the_log_keeps_its_order_and_its_chain(store_url):
    clock, ids = Clock(), []
    for _ in range(2):
        with loaded(store_url, clock=clock) as gate:
            for _ in range(3):
                ids.append(gate.check(*READ).id)
                clock.move(-1)
    assert ids == sorted(set(ids))
    assert len(assert_undamaged(store_url)["log"]) == 6
