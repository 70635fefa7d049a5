"""Sign-ins, repeated calls, ended tasks, catching up, and the limits' exact edges."""

import gc

import pytest

from narrowgate import Gate, InvalidInput, Refused, Task
from narrowgate.graph.base import limits
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.store.history import History
from tests.core.support import A, B, U, root_task, world
from tests.store.support import Clock

V = "user:v"


def revision(gate):
    return gate.check(U, "read").revision


def signed_in(gate):
    return gate.filter(V, "read", ["f:a", "f:b", "f:c"])


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def gate(clock):
    gate = world(clock=clock)
    for name in "abc":
        gate.grant(f"group:{name}", "read", f"f:{name}")
    return gate


def test_a_sign_in_sets_the_groups_in_one_write_and_ends_only_its_own(gate):
    gate.add(V, "member", "group:c")
    before = revision(gate)
    gate.sync_principal(V, ["group:a", "group:c", "group:a"])
    assert (signed_in(gate), revision(gate)) == (["f:a", "f:c"], before + 1)
    for _ in range(2):
        gate.sync_principal(V, "group:b")
        assert (signed_in(gate), revision(gate)) == (["f:b", "f:c"], before + 2)
    gate.sync_principal(V, [])
    assert signed_in(gate) == ["f:c"]


def test_a_sign_in_runs_out_unless_it_is_renewed(gate, clock):
    for _ in range(2):
        gate.sync_principal(V, "group:a", ttl="10m")
        clock.move(9)
        assert signed_in(gate) == ["f:a"]
    clock.move(1)
    assert gate.check(V, "read", "f:a").reason == "not_member"


def test_a_sign_in_with_one_bad_group_changes_nothing(gate):
    gate.sync_principal(V, "group:a")
    with pytest.raises(InvalidInput, match=r"groups\[1\]"):
        gate.sync_principal(V, ["group:b", "tenant:t"])
    assert signed_in(gate) == ["f:a"]


def test_adding_a_membership_again_replaces_its_times(gate, clock):
    gate.add(V, "member", "tenant:t")
    gate.add(V, "member", "group:a")
    gate.add(V, "member", "group:a", ttl="1m")
    clock.move(1)
    assert signed_in(gate) == []
    gate.add(V, "member", "group:a")
    assert signed_in(gate) == ["f:a"]


def test_the_very_same_handoff_returns_its_task_and_any_other_is_refused(gate, clock):
    root, handoff = root_task(gate), {"id": "task:c", "by": A, "to": B, "scope": "read", "ttl": "10m"}
    child, before = gate.delegate(root, **handoff), revision(gate)
    clock.move(5)
    assert (gate.delegate(root, **handoff), revision(gate)) == (child, before)
    assert Task.from_dict(child.to_dict()) == child
    for change in ({"to": A}, {"scope": "send"}, {"ttl": "11m"}):
        with pytest.raises(Refused, match="id_taken"):
            gate.delegate(root, **handoff | change)
    with pytest.raises(Refused, match="id_taken"):
        gate.delegate(root_task(gate), **handoff)
    gate.close_task(child)
    assert gate.delegate(root, **handoff).state == "closed"
    assert gate.check(B, "read", "f:1", child).reason == "task_closed"


@pytest.mark.parametrize("reason", ["task_closed", "task_expired"])
def test_an_ended_task_leaves_memory_and_is_still_known(gate, clock, reason):
    root = root_task(gate, ttl="1m")
    child = gate.delegate(root, by=A, to=B, scope="read")
    allowed = gate.check(B, "read", "f:1", child)
    gate.close_task(root) if reason == "task_closed" else clock.move(1)
    assert gate.check(B, "read", "f:1", child).reason == reason
    assert not gate._engine.graph.tasks.edges
    gc.collect()
    assert not [each for each in gc.get_objects() if type(each) is TaskNode and each.id == root.id]
    assert child.id in str(gate.explain(allowed.id))


def test_a_gate_catches_up_by_changes_and_never_reloads(store_url, monkeypatch):
    with world(url=store_url) as writer, Gate(store_url) as reader:
        monkeypatch.setattr(History, "graph_at", lambda *_: pytest.fail("the graph was loaded anew"))
        root = root_task(writer)
        child = writer.delegate(root, by=A, to=B, scope="read")
        for change, reason in [
            (lambda: writer.unban(writer.ban(U, "read", "*")), "granted"),
            (lambda: writer.ban(A, "read", "*", id="b"), "banned"),
            (lambda: (writer.unban("b"), writer.revoke("u")), "no_grant"),
            (lambda: writer.remove(U, "member", "tenant:t"), "not_member"),
            (lambda: writer.close_task(root), "task_closed"),
            (lambda: writer.withdraw("read"), "unknown_tool"),
        ]:
            change()
            assert reader.check(B, "read", "f:1", child).reason == reason


def test_a_gate_keeps_the_tenant_that_it_made_when_another_appears(store_url):
    with Gate(store_url) as gate:
        gate.load({"tenant": "mine"})
        world(url=store_url).close()
        assert gate.check(U, "read").tenant == "mine"
    with pytest.raises(InvalidInput, match="several tenants"):
        Gate(store_url)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def test_a_check_at_a_limit_is_decided_and_one_past_it_is_not(gate):
    for call, limit in [
        (lambda n: gate.check(U, "read", "f:".ljust(n, "é")), limits.NAME_LENGTH),
        (lambda n: gate.check(U, "read", "f:1", None, nested(n)), limits.ARGUMENT_DEPTH),
        (lambda n: gate.check(U, "read", "f:1", None, {"a": "x" * (n * 2**20 - 16)}), 4),
    ]:
        assert (call(limit).reason, call(limit + 1).reason) == ("granted", "invalid_request")


def test_a_write_at_a_limit_is_made_and_one_past_it_is_not(gate):
    for write, limit in [
        (lambda n: gate.grant(U, "read", "f:" + "a*" * n), limits.PATTERN_WILDCARDS),
        (lambda n: root_task(gate, max_handoffs=n), limits.HANDOFFS),
        (
            lambda n: root_task(gate, [{"actions": "read", "resources": f"f:{i}"} for i in range(n)]),
            limits.SCOPE_PERMISSIONS,
        ),
    ]:
        write(limit)
        with pytest.raises(InvalidInput, match=f"limit of {limit}"):
            write(limit + 1)


def test_the_longest_chain_is_decided_live_and_after_its_end(gate):
    task = root = root_task(gate, max_handoffs=limits.HANDOFFS, allow_same_scope=True)
    for _ in range(limits.HANDOFFS):
        task = gate.delegate(task, by=A, to=A, scope="read")
    assert gate.check(A, "read", "f:1", task)
    gate.close_task(root)
    assert gate.check(A, "read", "f:1", task).reason == "task_closed"


def test_the_order_of_keys_in_a_task_makes_no_difference(gate):
    def made(order):
        each = dict(order([("max", 5), ("min", 1)]))
        args = dict(order([("m", {"equals": dict(order([("a", 1), ("b", 2)]))}), ("n", {"each": each})]))
        budget = dict(order([("cost", 1), ("steps", 2)]))
        task = gate.start_task(principal=U, agent=A, scope=[{"actions": "read", "args": args}], budget=budget)
        return repr(
            [task.scope, task.budget, gate.check(A, "read", "f:a", task).message.replace(task.id, "")]
        )

    assert made(reversed) == made(list)
