"""Handoffs in worlds small enough to try every call: the answer is exact, and every witness is real."""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import pytest
from hypothesis import given

from narrowgate import Gate, Refused
from tests.properties import reference, worlds
from tests.properties.support import run_until_covered, share
from tests.properties.worlds import chance, randoms, some


def paths(segments, deepest):
    return ["/".join(parts) for depth in range(1, deepest + 1) for parts in product(segments, repeat=depth)]


@dataclass(eq=False)
class Universe:
    """What scopes may say, and a call of each kind that they could tell apart."""

    tools: list = field(default_factory=lambda: ["t"])
    patterns: list = field(default_factory=list)
    resources: list = field(default_factory=lambda: ["f:x"])
    constraints: dict = field(default_factory=dict)
    values: dict = field(default_factory=dict)
    containers: list = field(default_factory=list)
    definition: dict = field(default_factory=dict)  # of each tool
    exact: bool = True  # whether `values` has one of every kind

    def permission(self, rng, like=None):
        """With `like`, mostly the same: that is where narrowing is hard to tell from widening."""
        made = {"actions": some(rng, self.tools)}
        if self.patterns and chance(rng, 85):
            made["resources"] = some(rng, self.patterns)
        args = {name: rng.choice(rules) for name, rules in self.constraints.items() if chance(rng, 70)}
        if like:
            made |= {key: like[key] for key in ("actions", "resources") if key in like and chance(rng, 50)}
            args |= {name: rule for name, rule in like.get("args", {}).items() if chance(rng, 50)}
        return made | ({"args": args} if args else {}) | ({"pass_only": True} if chance(rng, 4) else {})

    def scope(self, rng, like=(None,), most=3):
        return [self.permission(rng, rng.choice(like)) for _ in range(rng.randint(1, most))]

    def calls(self, world, permission):
        """Every call that a permission admits, as the bits of one number."""
        axes = [[tool in permission["actions"] for tool in self.tools]]
        matched = set().union(*(matching(self, pattern) for pattern in permission.get("resources", ["*"])))
        covered = matched.union(
            *(world.reach(name, "contains") for name in self.containers if name in matched)
        )
        axes.append([name in covered for name in self.resources])
        for name, values in self.values.items():
            rules = {
                key: rule for key, rule in permission.get("args", {}).items() if key.split(".")[0] == name
            }
            axes.append(meeting(self, name, json.dumps(rules)) if rules else [True] * len(values))
        bits = "1"
        for axis in axes:
            bits = "".join(bits if admitted else "0" * len(bits) for admitted in axis)
        return int(bits, 2) & well_formed(self)


def fits_tool(world, action, resource, args):
    return world.check("agent:a", action, resource, None, args) == "task_required"


@cache
def well_formed(universe):
    """The calls whose arguments name their resource, or none."""
    if not universe.definition:
        return -1
    world = reference.World(tools=dict.fromkeys(universe.tools, universe.definition))
    calls = product(universe.values["n"], universe.resources, universe.tools)
    return int("".join(str(int(fits_tool(world, tool, name, {"n": n}))) for n, name, tool in calls), 2)


@cache
def matching(universe, pattern):
    return {name for name in universe.resources if reference.matches(pattern, name)}


@cache
def meeting(universe, name, rules):
    rules = json.loads(rules).items()
    return [
        all(reference.argument_meets(*rule, {name: value}) for rule in rules)
        for value in universe.values[name]
    ]


RANGES = [{"min": low} for low in (0, 1, 2)] + [{"max": high} for high in (0, 1, 2)]
RANGES += [{"min": low, "max": high} for low, high in ((0, 1), (1, 2), (0, 2), (1, 1))]
SETS = [{"equals": 1}, {"equals": "a"}, {"equals": True}, {"one_of": [0, 2]}, {"one_of": [1.0, "a"]}]
SETS += [{"none_of": [1]}, {"none_of": [0, "a"]}, {"none_of": [True]}, {"none_of": [1], "min": 0, "max": 2}]
SETS += [{"one_of": [0, 1, 2], "max": 1}]
OPTIONAL = [{"absent": True}, {"max": 1, "optional": True}, {"equals": 1, "optional": True}]
SCALARS = [None, -1, 0, 0.5, 1, 1.5, 2, 3, "a", "x", True, False]
SEGMENTS = ["a", "b", "x", "ab", "ax", "xb", "axb"]

UNIVERSES = {
    "placeholders": Universe(
        patterns=["f:{user}", "f:ann", "f:bob", "f:*", "f:{user}/*", "f:*/{user}", "{principal}", "user:*"],
        resources=[*(f"f:{path}" for path in paths(["ann", "bob", "x"], 2)), "user:ann", "user:x", "other:x"],
        constraints={"s": ["{user}", "ann", {"none_of": "{user}"}, {"one_of": ["{principal}", "{user}"]}]},
        values={"s": [None, "ann", "user:ann", "x", 1]},
    ),
    "patterns": Universe(
        patterns=[
            *["*", "f:/**", "f:/a", "f:/*", "f:a/**/b", "f:**/a/**", "f:*/*/**", "f:a/*/**"],
            *(f"f:{path}" for path in paths(["a", "b", "*", "**"], 2)),
            *["f:a*", "f:*b", "f:a*b", "f:ab", "f:a*/b", "f:**/*b"],
        ],
        resources=[
            *["g:x", "f:/"],
            *(f"f:{root}{path}" for root in ("", "/") for path in {*paths(SEGMENTS, 3), *paths("abx", 4)}),
        ],
    ),
    "arguments": Universe(
        constraints=dict.fromkeys("mn", RANGES + SETS + OPTIONAL), values=dict.fromkeys("mn", SCALARS)
    ),
    "nested": Universe(
        constraints={
            "o.p": RANGES[::2] + OPTIONAL,
            "o.q": SETS[:4] + OPTIONAL,
            "o": [{"absent": True}, {"none_of": [{"p": 1}]}, {"equals": {"p": 1}}, {"equals": 1}],
        },
        values={
            "o": [
                None,
                1,
                "x",
                {},
                {"p": 1},
                *({"p": p, "q": q, "x": 0} for p, q in product(SCALARS, repeat=2)),
            ]
        },
        exact=False,
    ),
    "everything": Universe(
        tools=["t", "u"],
        patterns=["*", "c:1", "c:2", "c:*", "o:1", "o:2", "o:*"],
        resources=["c:1", "c:2", "c:x", "o:1", "o:2", "o:x", "g:x"],
        containers=["c:1", "c:2", "o:1", "o:2"],
        constraints={"n": RANGES + SETS[:4] + OPTIONAL},
        values={"n": SCALARS},
    ),
    "template": Universe(
        definition={"resource": "o:{n}"},
        patterns=["*", "c:1", "o:1", "o:2", "o:a", "o:*", "o:1*"],
        resources=["c:1", "g:x", *(f"o:{n}" for n in (-1, 0, 1, 2, 3, 10, "a", "x", "1x"))],
        containers=["c:1", "o:1", "o:2"],
        constraints={"n": RANGES + SETS + OPTIONAL},
        values={"n": [None, -1, 0, 1, 2, 3, 10, "1", "2", "a", "x", "1x"]},
        exact=False,
    ),
    "text": Universe(
        constraints={
            "n": [
                *[{"absent": True}, {"each": {"max": 5}}, {"each": 1, "optional": True}, {"max_length": 1}],
                *[{"each": {"min": 0}}, {"each": {"one_of": [1, 9]}}, {"each": {"max": 1}, "max_length": 2}],
            ],
            "s": [
                *worlds.CONSTRAINTS["s"][1:],
                *[{"glob": "a*b"}, {"glob": "/a*"}, {"glob": "*@a.example"}, {"glob": "https://*/x"}],
                *[
                    {"max_length": 4},
                    {"path_under": ["/a/b", "/ab"]},
                    {"path_under": "/"},
                    {"equals": "/a/b"},
                ],
                *[{"url_under": "https://w.a.example"}, {"email_domain": ["a.example", "xa.example"]}],
                *[{"cidr": ["192.0.2.0/25", "192.0.2.128/25"]}, {"cidr": "192.0.0.0/16"}],
            ],
        },
        values={"n": worlds.VALUES["n"], "s": worlds.VALUES["s"]},
        exact=False,
    ),
}


def as_read_for(child, above):
    """A permission above, without what the child's leaves out and so inherits."""

    def kept(own, rule):
        own, rule = (each if isinstance(each, dict) else {"equals": each} for each in (own, rule))
        if "equals" in own or "one_of" in own:
            return rule
        shared = {op: kept(own[op], rule[op]) if op == "each" else rule[op] for op in rule if op in own}
        return shared | {"optional": bool(rule.get("optional") or rule.get("absent"))}

    own, rules = child.get("args", {}), above.get("args", {})
    return {
        "actions": above["actions"],
        "resources": above.get("resources", ["*"]) if "resources" in child else ["*"],
        "args": {name: kept(own[name], rules[name]) for name in rules if name in own},
    }


def judge(universe, world, chain, child):
    """Whether the child lets in a call that a scope above does not, and whether it gives one up."""

    def calls(scope):
        found = 0
        for permission in scope:
            found |= universe.calls(world, permission)
        return found

    def usable(scope):
        return [permission for permission in scope if not permission.get("pass_only")]

    widens = any(
        calls([own]) & ~calls(as_read_for(own, p) for p in above) for own in child for above in chain
    )
    held = -1
    for above in chain:
        held &= calls(above)
    return widens, bool(held & ~calls(child) or held & calls(usable(chain[-1])) & ~calls(usable(child)))


def hand_off(gate, chain, child):
    """The task, or the refusal. The scopes above are clipped, so they may be any."""
    task = gate.start_task(principal="user:ann", agent="agent:a", scope=chain[0], allow_same_scope=True)
    root = task
    try:
        for scope in chain[1:]:
            task = gate.delegate(task, by="agent:a", to="agent:a", scope=scope, clip=True)
        return gate.delegate(task, by="agent:a", to="agent:a", scope=child)
    except Refused as refusal:
        return refusal
    finally:
        gate.close_task(root)


@pytest.mark.parametrize("name", UNIVERSES)
def test_a_handoff_is_refused_just_when_it_widens(name):
    universe, seen = UNIVERSES[name], Counter()

    @share(0.15)
    @given(randoms)
    def holds(rng):
        world = reference.World(tools=dict.fromkeys(universe.tools, universe.definition))
        with Gate() as gate:
            gate.load({"tenant": "acme", "principals": ["user:ann", "agent:a"], "tools": world.tools})
            for _ in range(rng.randrange(4) if universe.containers else 0):
                container, inside = rng.sample(universe.containers, 2)
                gate.add(container, "contains", inside)
                world.edges[container, "contains", inside, "call"] = {}
            for _ in range(12):
                chain = [universe.scope(rng, most=4)]
                chain += [universe.scope(rng, chain[0])] if chance(rng, 35) else []
                child = chain[-1] if chance(rng, 8) else universe.scope(rng, chain[-1], most=2)
                answer = hand_off(gate, chain, child)
                *chain, child = ([reference.own(p, "user:ann") for p in scope] for scope in (*chain, child))
                seen[verify(universe, world, chain, child, answer)] += 1

    run_until_covered(holds, seen, dict.fromkeys(["widens", "narrows", "same"], 5))


def verify(universe, world, chain, child, answer):
    widens, gives_up = judge(universe, world, chain, child)
    case = f"chain={chain} child={child} contains={[key[::2] for key in world.edges]}: {answer}"
    if isinstance(answer, Refused):
        assert answer.reason == "widens_scope", case
        call = answer.witness.action, answer.witness.resource, answer.witness.args
        assert fits_tool(world, *call), case
        assert not all(any(world.admits(p, *call) for p in above) for above in chain), case
        assert any(
            world.admits(own, *call) and not any(world.admits(as_read_for(own, p), *call) for p in above)
            for own in child
            for above in chain
        ), case
        return "widens"
    if universe.definition:  # a constraint on a template's field is searched only at its own bounds
        return "narrows" if answer.narrowed else "same"
    assert not widens, case
    # An empty `narrowed` is what `not_narrower` refuses, where the root has not waived that.
    assert answer.narrowed or not gives_up, case
    assert gives_up or not answer.narrowed or not universe.exact, case
    return "narrows" if answer.narrowed else "same"


def hand_off_arguments(parent, child):
    scopes = [[{"actions": "t", "args": args} for args in scope] for scope in (parent, child)]
    with Gate() as gate:
        gate.load({"tenant": "acme", "principals": ["user:ann", "agent:a"], "tools": ["t"]})
        return hand_off(gate, scopes[:1], scopes[1])


def test_the_order_of_the_permissions_above_does_not_change_what_is_given_up():
    parent, child = [{"o.p": 1}, {"o": {"absent": True}}], [{"o.p": {"equals": 1, "optional": True}}]
    assert hand_off_arguments(parent, child).narrowed == hand_off_arguments(parent[::-1], child).narrowed


def test_a_bound_may_be_larger_than_any_float():
    largest = 2**1024 - 1
    assert hand_off_arguments([{"n": {"max": largest}}], [{"n": {"max": largest - 1}}]).narrowed
    assert (
        hand_off_arguments([{"n": {"min": 1 - largest}}], [{"n": {"min": -largest}}]).reason == "widens_scope"
    )


def test_a_url_may_owe_its_host_to_one_scope_and_its_path_to_another():
    above = [{"url_under": "https://w.a.example"}, {"url_under": "https://*.a.example/v1"}]
    scopes = [[{"actions": "t", "args": {"s": rule}}] for rule in [*above, {"glob": "*b"}]]
    with Gate() as gate:
        gate.load({"tenant": "acme", "principals": ["user:ann", "agent:a"], "tools": ["t"]})
        assert hand_off(gate, scopes[:2], scopes[2]).narrowed


def test_a_folder_gives_up_the_dot_segments_that_a_glob_admits():
    assert hand_off_arguments([{"s": {"glob": "/a*"}}], [{"s": {"path_under": "/"}}]).narrowed
