"""An operator's class is all that the rest of the product knows of it."""

import pytest

from narrowgate import Gate, InvalidInput, Refused
from narrowgate.graph.rights.constraints import OPERATORS, constraint_schema, parse_constraint


def hand_on(parent, child):
    with Gate() as gate:
        gate.offer("send")
        for name in ("user:mia", "agent:lead", "agent:helper"):
            gate.add(name, "member", "tenant:default")
        scope = {"actions": "send", "args": {"x": parent}}
        task = gate.start_task(principal="user:mia", agent="agent:lead", scope=scope)
        gate.delegate(task, by="agent:lead", to="agent:helper", scope=scope | {"args": {"x": child}})


NARROW_AND_WIDE = [
    ("equals", 1, 2),
    ("one_of", ["a"], ["a", "b"]),
    ("none_of", ["a", "b"], ["a"]),
    ("min", 5, 4),
    ("max", 5, 6),
    ("max_length", 5, 6),
    ("glob", "ab*", "a*"),
    ("path_under", "/srv/a", "/srv"),
    ("url_under", "https://a.example/v1", "https://a.example"),
    ("url_under", ["https://x.a.example", "https://y.a.example"], "https://*.a.example"),
    ("email_domain", "a.example", ["a.example", "b.example"]),
    ("cidr", "10.0.0.0/16", "10.0.0.0/8"),
    ("command", ["git status", "ls -l"], ["git", "ls"]),
    ("each", {"max": 5}, {"max": 6}),
]


@pytest.mark.parametrize(("key", "narrow", "wide"), NARROW_AND_WIDE)
def test_its_samples_show_a_widening(key, narrow, wide):
    with pytest.raises(Refused, match="widens_scope"):
        hand_on({key: narrow}, {key: wide})


def test_every_operator_is_tried_above_and_has_a_schema():
    assert {key for key, *_ in NARROW_AND_WIDE} == OPERATORS.keys() - {"absent"}
    assert constraint_schema()["properties"].keys() == {*OPERATORS, "optional", "placeholders"}


@pytest.mark.parametrize("key", [*OPERATORS, "optional"])
def test_a_blank_operand_is_refused(key):
    with pytest.raises(InvalidInput, match=f"^{key}"):
        parse_constraint({key: None})


def test_every_fault_is_told_with_its_place():
    with pytest.raises(InvalidInput) as raised:
        hand_on({"glob": ["a", 1], "mxa_length": 3, "each": {"one_of": []}}, 1)
    assert list(map(str, raised.value.faults)) == [
        "scope[0].args.x.glob[1]: expected text; in a file, put it in quotes",
        "scope[0].args.x.mxa_length: unknown key; did you mean max_length?",
        "scope[0].args.x.each.one_of: must not be empty; an empty list never means anything",
    ]
