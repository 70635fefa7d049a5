"""Mistakes that other authorization engines have shipped. Each name or id says which."""

from datetime import UTC, datetime, timedelta

import pytest

from narrowgate import Gate, InvalidInput, Refused

U, A, B = "user:u", "agent:a", "agent:b"


def world(resources="*", clock=None, **grant):
    gate = Gate(clock=clock)
    gate.load({"tenant": "t", "principals": [U, A, B], "tools": ["read", "send"]})
    gate.grant(id="u", to=U, actions="*", resources=resources, **grant)
    for agent in (A, B):
        gate.grant(to=agent, actions="*", resources="*")
    return gate


def hand_off(gate, parent, child, **life):
    root = gate.start_task(principal=U, agent=A, scope={"actions": "*", **parent}, **life)
    return gate.delegate(root, by=A, to=B, scope={"actions": "read", **child}, **life)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        pytest.param("*", "f:r1", "f:d/../e", id="star read as a literal"),
        pytest.param("f:w/a/**", "f:w/a/b", "f:w/ab", id="prefix ignores segments"),
        pytest.param("f:Foo", "f:Foo", "f:foo", id="case ignored"),
    ],
)
def test_patterns_keep_their_boundaries(pattern, good, bad):
    assert world(pattern).filter(U, "read", [good, bad], None) == [good]


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        pytest.param("eu", "eu", None, id="missing value passes"),
        pytest.param(
            {"url_under": "https://a.example"}, "https://a.example", "https://xa.example", id="suffix"
        ),
        pytest.param({"path_under": "/d"}, "/d/e", "/d/../e", id="dot dot"),
        pytest.param({"cidr": "192.0.2.0/24"}, "::ffff:192.0.2.1", "::ffff:192.0.3.1", id="mapped address"),
        pytest.param({"one_of": [1]}, 1.0, True, id="true taken for 1"),
        pytest.param({"max": 100}, 5, "5", id="text taken for a number"),
        pytest.param({"max": 100}, 5, float("nan"), id="nan"),
    ],
)
def test_constraints_are_not_fooled(rule, good, bad):
    gate = world(args={"x": rule})
    assert [gate.check(U, "read", "f:1", None, {"x": x}).allowed for x in (good, bad)] == [True, False]


def test_narrowing_looks_past_the_first_star():
    with pytest.raises(Refused) as refusal:
        hand_off(world(), {"resources": "f:a*z"}, {"resources": "f:ab"})
    assert refusal.value.witness.resource == "f:ab"


def test_patterns_are_not_compared_as_strings_and_the_receivers_rights_add_nothing():
    gate = world()
    task = hand_off(gate, {"resources": "f:d/**"}, {"resources": "f:d/f"})
    assert gate.filter(B, "read", ["f:d/f", "f:e"], task) == ["f:d/f"]


@pytest.mark.parametrize("bad", ["http://a.example", "https://a.example:8080"])
def test_a_child_cannot_drop_a_scheme_or_port(bad):
    gate = world()
    task = hand_off(gate, {"args": {"x": {"url_under": "https://a.example"}}}, {})
    assert gate.check(B, "read", "f:1", task, {"x": bad}).reason == "outside_scope"


def test_a_coordinator_passes_on_what_it_cannot_use():
    gate = world()
    task = hand_off(gate, {"pass_only": True}, {})
    assert gate.check(B, "read", "f:1", task)
    assert not gate.check(A, "read", "f:1", gate.tasks(agent=A)[0])


def test_a_revocation_and_a_parents_ban_reach_the_child():
    gate = world()
    task = hand_off(gate, {}, {})
    assert gate.check(B, "read", "f:1", task)
    gate.revoke("u")
    assert gate.check(B, "read", "f:1", task).reason == "no_grant"
    gate.ban(to=A, actions="read", resources="*")
    assert gate.check(B, "read", "f:1", task).reason == "banned"


def test_a_late_child_does_not_outlive_its_parent():
    now = [datetime(2026, 1, 1, tzinfo=UTC)]
    gate = world(clock=lambda: now[0])
    root = gate.start_task(principal=U, agent=A, scope="*", ttl=60)
    now[0] += timedelta(seconds=50)
    child = gate.delegate(root, by=A, to=B, scope="read", ttl=60)
    now[0] += timedelta(seconds=11)
    assert gate.check(B, "read", "f:1", child).reason == "task_expired"


def test_each_group_in_a_cycle_reaches_all():
    gate = world("f:0")
    gate.add(U, "member", "group:a")
    for inner, outer in ("ab", "bc", "ca"):
        gate.add(f"group:{inner}", "member", f"group:{outer}")
        gate.grant(to=f"group:{outer}", actions="read", resources=f"f:{outer}")
    assert gate.filter(U, "read", ["f:c", "f:b", "f:a", "f:d"], None) == ["f:c", "f:b", "f:a"]


@pytest.mark.parametrize(
    "junk", [None, True, -1, float("nan"), b"x", "", "\0", "\ud800", [], [[]], {1: 2}, object]
)
def test_junk_is_an_input_error_and_never_an_allow(junk):
    gate = world()
    calls = [gate.revoke, gate.unban, gate.withdraw, gate.unload, gate.load, gate.offer, gate.explain]
    calls += [
        lambda x: gate.add(x, "member", "group:g"),
        lambda x: gate.add(U, x, "group:g"),
        lambda x: gate.grant(to=U, actions=x, resources="*"),
        lambda x: gate.ban(to=U, actions="read", resources=x),
        lambda x: gate.sync_principal(x, []),
        lambda x: gate.start_task(principal=U, agent=A, scope=x),
    ]
    for call in calls:
        with pytest.raises(InvalidInput):
            call(junk)
    assert not gate.check(junk, "read", "f:1", None)
    assert not gate.check(U, junk, "f:1", None)
