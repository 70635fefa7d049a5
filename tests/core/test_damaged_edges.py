"""A stored edge that no call would have written takes rights away, and never gives any."""

import pytest

from narrowgate import Gate
from tests.core.support import A, B, U, root_task, world

DAMAGE = [
    None,
    "{",
    "[]",
    '{"actions": ["read"]}',
    '{"actions": [], "resources": ["f:1"]}',
    '{"actions": "read", "resources": ["f:1"]}',
    '{"actions": [1], "resources": ["f:1"]}',
    '{"actions": ["read"], "resources": "f:1"}',
    '{"actions": ["read"], "resources": [["f:1"]]}',
    '{"actions": ["read"], "resources": ["f:1"], "args": null}',
    '{"actions": ["read"], "resources": ["f:1"], "args": {"x": {"maximum": 1}}}',
    '{"actions": ["read"], "resources": ["f:1"], "args": {"x": {"max": NaN}}}',
    # These are lists of text, but no call could ever match them.
    '{"actions": ["tool:read"], "resources": ["f:1"]}',
    '{"actions": ["read "], "resources": ["f:1"]}',
    '{"actions": ["read"], "resources": ["f1"]}',
    '{"actions": ["read"], "resources": ["f:1/"]}',
]


def damage(gate, path, data, column, value):
    """Closes the gate, and opens another on the damaged store."""
    assert gate._connection.execute(f"UPDATE edges SET data = ? WHERE {column} = ?", (data, value)) == 1
    gate.close()
    return Gate(path)


@pytest.mark.parametrize("data", DAMAGE)
def test_an_unreadable_ban_forbids_everything_until_it_is_lifted(tmp_path, data):
    gate = world(url=tmp_path / "s.db")
    task = root_task(gate)
    gate.ban(U, "read", "f:1", id="b")
    with damage(gate, tmp_path / "s.db", data, "label", "b") as gate:
        denials = [gate.check(U, "read", "f:1"), gate.check(A, "send", "f:2", task)]
        assert [denial.reason for denial in denials] == ["banned", "banned"]
        assert "banned" in str(gate.explain(denials[0]))
        assert gate.tools(U) == []
        gate.unban("b")
        assert gate.check(U, "read", "f:1")


@pytest.mark.parametrize("data", DAMAGE)
def test_an_unreadable_grant_allows_nothing(tmp_path, data):
    with damage(world(url=tmp_path / "s.db"), tmp_path / "s.db", data, "label", "u") as gate:
        assert gate.check(U, "read", "f:1").reason == "no_grant"


@pytest.mark.parametrize("scope", ["null", '"*"', "[{}]", '[{"actions": ["read"], "args": {"x": 1}}]'])
def test_an_unreadable_scope_stops_its_task_and_those_below(tmp_path, scope):
    gate = world(url=tmp_path / "s.db")
    root = root_task(gate)
    child = gate.delegate(root, by=A, to=B, scope="read")
    data = f'{{"origin": "human", "max_handoffs": 8, "scope": {scope}}}'
    with damage(gate, tmp_path / "s.db", data, "relation", "starts") as gate:
        assert gate.check(A, "read", "f:1", root).reason == "unknown_task"
        assert gate.check(B, "read", "f:1", child).reason == "unknown_task"
