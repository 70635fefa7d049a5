"""A warrant agrees with the gate wherever no rule needs the store, and its links only take away."""

from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given

from narrowgate import Gate, HolderKey, InvalidInput, Refused, Verifier
from tests.properties import flow_reference
from tests.properties.mirror import Mirror, moment
from tests.properties.relations import RelatedMirror
from tests.properties.support import run_until_covered, share
from tests.properties.test_policy import under_policy
from tests.properties.worlds import RESOURCES, STARRED_PATHS, TOOLS, chance, near, randoms, some
from tests.warrants.conftest import link, proof_for

AUDIENCE = "service"


class Nested(Mirror):
    """Much containment, with bans and grants that rest on it."""

    WRITES = ("contain", "contain", "contain", "ban", "link", "grant", "delegate")

    def contain(self, rng):
        self.add((rng.choice(RESOURCES), "contains", rng.choice(RESOURCES)), {})


class Held:
    """A warrant for one of a mirror's live tasks, if it has one."""

    def __init__(self, mirror, rng):
        self.mirror, self.task, self.warrant = mirror, mirror.any_task(rng), None
        self.key = self.new_key()
        self.verifier = Verifier(mirror.gate.jwks(), audience=AUDIENCE, clock=self.clock)
        with suppress(Refused, InvalidInput):
            self.warrant = self.root = mirror.gate.issue_warrant(
                self.task, audience=AUDIENCE, holder=self.key
            )

    def clock(self):
        return moment(self.mirror.world.now)

    def new_key(self):
        return HolderKey(clock=self.clock)

    def calls(self, rng, count):
        calls = [near(rng, rng.choice(self.mirror.favourites)) for _ in range(count)]
        args = rng.choice(self.mirror.favourites)[2]
        calls += [(rng.choice(list(TOOLS)), resource, args) for resource in RESOURCES]
        return [*calls, *(("wipe", None, args | {"path": path}) for path in some(rng, STARRED_PATHS))]

    def at_gate(self, action, resource, args):
        return self.mirror.gate.check(
            self.mirror.world.tasks[self.task]["agent"], action, resource, self.task, args
        )

    def offline(self, action, resource, args):
        proof = None
        with suppress(InvalidInput):  # a call that cannot be read cannot be proved
            proof = proof_for(self.warrant, self.key, self.root, action, args, resource)
        return self.verifier.check(self.warrant, action, args, proof=proof, resource=resource)


def furnished(kind, rng, has_policy):
    mirror = kind(rng)
    if has_policy:
        under_policy(rng, mirror)
    else:
        mirror.furnish(rng).live_a_little(rng, 12, without=["close", "wait", "withdraw"])
    return mirror


def assert_agrees(offline, at_gate, seen):
    if at_gate.outcome == "approval_required":
        assert (offline.outcome, offline.reason) == ("deny", "needs_store")
    else:
        assert (offline.outcome, offline.constraints) == (at_gate.outcome, at_gate.constraints), (
            offline,
            at_gate,
        )
        # A warrant knows only its task's tools, and its own end.
        assert offline.reason in (at_gate.reason, "outside_scope", "warrant_expired"), (offline, at_gate)
    seen[offline.reason] += 1


@pytest.mark.parametrize(
    ("kind", "has_policy", "wanted"),
    [
        (Mirror, False, {"granted": 100, "no_grant": 20, "outside_scope": 100}),
        (Nested, False, {"granted": 100, "banned": 50}),
        (RelatedMirror, False, {"granted": 100, "no_grant": 20}),
        (Mirror, True, {"granted": 12, "needs_store": 5, "constrained": 5, "checkpoint_denied": 5}),
    ],
    ids=["grants", "containment", "relations", "bundles"],
)
def test_a_warrant_agrees_with_the_gate_for_as_long_as_nothing_is_written(kind, has_policy, wanted):
    seen = Counter()

    @share(0.25)
    @given(randoms)
    def holds(rng):
        with furnished(kind, rng, has_policy) as mirror:
            held = Held(mirror, rng)
            for _ in range(3 if held.warrant else 0):
                for call in held.calls(rng, 8):
                    assert_agrees(held.offline(*call), held.at_gate(*call), seen)
                mirror.world.now += rng.choice([10, 20, 30])

    run_until_covered(holds, seen, wanted)


@pytest.mark.parametrize("has_policy", [False, True], ids=["grants", "bundles"])
def test_no_links_allow_what_the_gate_denied(has_policy):
    seen = Counter()

    @share(0.25)
    @given(randoms)
    def holds(rng):
        with furnished(Mirror, rng, has_policy) as mirror:
            held = Held(mirror, rng)
            calls = held.calls(rng, 12) if held.warrant else []
            before = [held.at_gate(*call) for call in calls]
            for depth in range(3 if calls else 0):
                receiver, scope = held.new_key(), mirror.any_scope(rng)
                try:
                    held.warrant = held.key.hand_on(
                        held.warrant, to=receiver, scope=scope, clip=chance(rng, 50)
                    )
                except (Refused, InvalidInput):  # then it is signed anyway, and often as wide as can be
                    held.warrant = link(held.warrant, held.key, receiver, rng.choice([scope, list(TOOLS)]))
                held.key, decisions = receiver, []
                for call, above in zip(calls, before, strict=True):
                    decisions.append(decision := held.offline(*call))
                    if decision.outcome != "deny":
                        assert above.outcome in ("allow", decision.outcome), (call, above)
                        assert all(constraint in decision.constraints for constraint in above.constraints)
                    seen[depth, decision.allowed, above.allowed] += 1
                before = decisions

    run_until_covered(holds, seen, {(0, True, True): 12, (2, True, True): 5, (0, False, True): 3})


ON_DISK = {
    "tenant": "acme",
    "tools": {
        "open": {"trusted": True},
        "sweep": {"trusted": True, "recursive": True},
        "view": {"trusted": True, "resource": "file:{path:abs}", "mode": "read"},
        "save": {"trusted": True, "resource": "file:{path:abs}", "mode": "write", "contained": True},
        "pull": {"trusted": True, "resource": "doc:{path:abs}", "mode": "read", "recursive": True},
        "sh": {"trusted": True, "shell": "command", "contained": True},
    },
    "principals": ["user:ann", "agent:a"],
}
PATHS = ["/a", "/a/b", "/a/B", "/a/b/c", "/a/.k", "/l", "/l/b", "/r", "/r/b", "C:/a/b"]
NAMES = [f"{kind}:{path}" for kind in ("file", "doc") for path in PATHS]
NAMES += ["box:1", "box:1/x", "box:2", "box:12", "box:A", "box:a"]
PATTERNS = [*NAMES, "file:/a/**", "file:/l/**", "file:/r/**", "file:**/b", "file:/*", "box:*", "box:1*"]
PATTERNS += ["doc:/a/**", "doc:/l/**", "doc:**/b", "doc:C*/**"]
DISKS = [
    {"leads": [["/l", "/r"], ["/l/b", "/r/b"]], "links": [["/l", "/r"]]},
    {"leads": [["/a/b", "/r/b"]], "cwd": "/a"},
    {"links": [["/l", "/a"]]},
    {"ignores_case": True},
]


def tenant_on_disk(rng):
    """Narrow scopes among many bans and containers, so that a warrant leaves much behind."""

    def rights(count, patterns=PATTERNS):
        tools = [*ON_DISK["tools"], "*", "*"]
        return [{"actions": some(rng, tools), "resources": some(rng, patterns)} for _ in range(count)]

    ordered = rng.sample(NAMES, len(NAMES))  # so that containment has no cycle
    holding = sorted(rng.sample(range(len(NAMES) - 1), 8))
    grants = [*rights(10), *[{"actions": "*", "resources": "*"}] * chance(rng, 60)]
    model = ON_DISK | {
        "resources": {ordered[at]: some(rng, ordered[at + 1 :], 3) for at in holding},
        "grants": [grant | {"to": "tenant:acme"} for grant in grants],
        "bans": [ban | {"to": "user:ann"} for ban in rights(3)],
    }
    if chance(rng, 25):
        model["flow"] = {"labels": {"private": {"from": rights(1), "deny": rights(1)}}}
    return model, [*rights(3), *["sh"] * chance(rng, 40)]


def calls_on_disk(rng):
    for _ in range(150):
        tool, path = rng.choice(list(ON_DISK["tools"])), rng.choice([*PATHS, "/a/*", "/*/b"])
        facts = {"real_paths": rng.choice(DISKS)} if chance(rng, 50) else {}
        if tool == "sh":
            yield tool, None, {"command": f"{rng.choice(['cat', 'grep -r x', 'echo x >'])} {path}"}, facts
        elif "resource" in ON_DISK["tools"][tool]:
            yield tool, None, {"path": path}, facts
        else:
            yield tool, rng.choice(NAMES), {}, facts


def test_a_warrant_agrees_with_the_gate_on_real_paths_and_shell_lines():
    seen = Counter()

    @share(0.25)
    @given(randoms)
    def holds(rng):
        (model, scope), key = tenant_on_disk(rng), HolderKey()
        with Gate() as gate:
            try:
                gate.load(model)
            except InvalidInput as error:
                assert "matches no name" in str(error)
                return
            terms = {"labels": ["private"]} if "flow" in model and chance(rng, 50) else {}
            task = gate.start_task(principal="user:ann", agent="agent:a", scope=scope, **terms)
            warrant = gate.issue_warrant(task, audience=AUDIENCE, holder=key)
            verifier = Verifier(gate.jwks(), audience=AUDIENCE)
            for tool, resource, args, facts in calls_on_disk(rng):
                at_gate = gate.check("agent:a", tool, resource, task, args, facts=facts)
                if at_gate.reason == "outside_scope" and chance(rng, 90):
                    continue
                proof = key.prove(warrant, tool, args, resource=resource)
                offline = verifier.check(warrant, tool, args, proof=proof, resource=resource, facts=facts)
                may_need_store = "flow" in model or (facts and str(resource).startswith("doc:"))
                if not (offline.reason == "needs_store" and may_need_store):
                    assert offline.outcome == at_gate.outcome, (offline, at_gate)
                    seen[offline.reason, "shell" if tool == "sh" else "disk" if facts else "name"] += 1

    wanted = {(reason, way): 20 for reason in ("granted", "banned") for way in ("shell", "disk", "name")}
    run_until_covered(holds, seen, wanted)


def test_under_flow_a_warrant_allows_only_what_the_gate_would_whatever_the_run_reads_later():
    seen = Counter()

    @share(0.1)
    @given(randoms)
    def holds(rng):
        def any_call():
            tool = rng.choice(list(flow_reference.TOOLS))
            to = rng.choice(["dan@acme.example", "eve@evil.example"])
            return tool, {"to": [to]} if "targets" in flow_reference.TOOLS[tool] else {}

        with Gate() as gate:
            gate.load(flow_reference.MODEL | {"flow": flow_reference.FLOW})
            task, key = gate.start_task(principal="user:ann", agent="agent:a", scope="*"), HolderKey()
            warrant = gate.issue_warrant(task, audience=AUDIENCE, holder=key)
            verifier = Verifier(gate.jwks(), audience=AUDIENCE)
            for tool, args in (any_call() for _ in range(25)):
                offline = verifier.check(warrant, tool, args, proof=key.prove(warrant, tool, args))
                at_gate = gate.authorize("agent:a", tool, None, task, args)
                assert offline.reason == "needs_store" or offline.outcome == at_gate.outcome
                assert not (offline and "adds" in at_gate.flow)
                seen[offline.allowed, at_gate.allowed] += 1

    run_until_covered(holds, seen, {(True, True): 20, (False, False): 20})
