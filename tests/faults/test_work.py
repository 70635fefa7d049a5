"""One caller cannot stop the rest: work is counted, refused past a limit, and kept off the write lock."""

import random

import pytest

from narrowgate import Gate, InvalidInput, Refused
from narrowgate.graph.base import limits
from narrowgate.graph.base.work import meter
from narrowgate.graph.rights.constraints import compile_constraint
from narrowgate.graph.rights.patterns import Pattern, Patterns, glob_matches
from narrowgate.graph.rights.permissions import Permission, PermissionIndex
from narrowgate.graph.store.sqlite import SqliteConnection
from tests.store.support import Clock

SHAPES = ["p{}-*", "*.e{}", "*-{}-*", "**/t{}/*", "a/*/b{}/**", "f{}/**"]
IDS = {"ids": [f"n{n}" for n in range(200)]}


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def gate(clock):
    tools = {f"t{n}": {} for n in range(100)} | {"send": {}, "read": {"resource": "doc:{ids[]:rel}"}}
    with Gate(None, "acme", clock) as gate:
        gate.load(
            {
                "tenant": "acme",
                "principals": ["user:al", "agent:a", "agent:b"],
                "tools": tools,
                "grants": [{"id": "all", "to": "tenant:acme", "actions": "*", "resources": "*"}],
            }
        )
        yield gate


@pytest.fixture
def locked_steps(monkeypatch):
    """The steps spent in each transaction."""
    spent, begun = [], []
    begin, commit = SqliteConnection.begin, SqliteConnection.commit
    monkeypatch.setattr(SqliteConnection, "begin", lambda *given: begun.append(meter.left) or begin(*given))
    monkeypatch.setattr(
        SqliteConnection, "commit", lambda it: spent.append(begun[-1] - meter.left) or commit(it)
    )
    return spent


def start(gate, scope="*"):
    return gate.start_task(principal="user:al", agent="agent:a", scope=scope)


def hand_on(gate, task, scope):
    return gate.delegate(task, by="agent:a", to="agent:b", scope=scope)


def steps_of(call):
    before = meter.left
    result = call()
    return result, before - meter.left


def between_rehearsal_and_lock(monkeypatch, gate, change):
    writing, pending = gate._engine.writing, [change]

    def after_the_change(*arguments, **options):
        if pending:
            pending.pop()()
        return writing(*arguments, **options)

    monkeypatch.setattr(gate._engine, "writing", after_the_change)


TOO_LARGE = {
    "globs": (lambda: {"actions": [f"*{n}" for n in range(200_000)]}, limits.RIGHT_VALUES),
    "patterns": (lambda: {"resources": [f"doc:{n}*" for n in range(100_001)]}, limits.RIGHT_VALUES),
    "long patterns": (lambda: {"resources": ["doc:" + "a/" * 500 + "*"] * 4_000}, limits.RIGHT_VALUES),
    "constraints": (lambda: {"args": {f"a{n}": n for n in range(100_000)}}, limits.RIGHT_KEYS),
    "values": (lambda: {"args": {"a": {"one_of": [[1] * 1_000] * 1_000}}}, limits.RIGHT_VALUES),
    "text": (lambda: {"args": {"a": {"glob": "x" * 2**22}}}, limits.RIGHT_VALUES),
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_a_right_that_is_too_large_is_refused_before_any_lock(gate, locked_steps, case):
    build, limit = TOO_LARGE[case]
    permission, task = {"actions": "send", "resources": "*"} | build(), start(gate)
    locked_steps.clear()
    for attempt in (
        lambda: start(gate, [permission]),
        lambda: hand_on(gate, task, [permission]),
        lambda: gate.grant("user:al", **permission),
    ):
        with pytest.raises(InvalidInput, match=f"limit of {limit}"):
            attempt()
    assert locked_steps == []


def test_globs_times_tools_are_counted(gate):
    task, globs = start(gate), [f"*{n}" for n in range(10_000)]
    with pytest.raises(Refused, match=f"too_complex.*{limits.MATCHING_STEPS}"):
        hand_on(gate, task, [{"actions": globs}])
    with pytest.raises(InvalidInput, match=str(limits.MATCHING_STEPS)):
        gate.ban("user:al", globs, "doc:1")
    with pytest.raises(Refused, match=f"too_complex.*{limits.RIGHT_VALUES}"):
        start(gate, [{"actions": "*", "resources": f"doc:{n}"} for n in range(1_000)])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("held_as", ["permissions", "patterns", "grants", "bans"])
def test_steps_grow_with_the_resources_and_not_with_the_patterns(gate, shape, held_as):
    patterns = [f"doc:{shape.format(n)}" for n in range(300)]
    ids = [shape.format(299 - n % 300).replace("**", "*").replace("*", f"x{n}y") for n in range(600)]
    scope, outside = "read", ["other"]
    if held_as in ("permissions", "patterns"):
        groups = patterns if held_as == "permissions" else [patterns]
        scope = [{"actions": "read", "resources": each} for each in groups]
    elif held_as == "grants":
        gate.revoke("all")
        for pattern in patterns:
            gate.grant("tenant:acme", "read", pattern)
    else:
        for pattern in patterns:
            gate.ban("user:al", "read", pattern)
        ids, outside = [f"other{n}" for n in range(600)], ids[:1]
    task = start(gate, scope)
    decision, steps = steps_of(lambda: gate.check("agent:a", "read", None, task, {"ids": ids}))
    assert decision.allowed
    assert steps < 100 * len(ids)
    denial = gate.check("agent:a", "read", None, task, {"ids": ids + outside})
    assert denial.reason == {"grants": "no_grant", "bans": "banned"}.get(held_as, "outside_scope")


@pytest.mark.parametrize(
    ("constraint", "item"),
    [
        ({"glob": [f"*@d{n}.example" for n in range(1_000)]}, "a@d999.example"),
        ({"url_under": [f"https://*.d{n}.example" for n in range(1_000)]}, "https://a.d999.example/x"),
    ],
)
def test_a_list_is_read_once_and_against_few_of_the_globs(gate, constraint, item):
    task = start(gate, [{"actions": "read", "args": {"to": {"each": constraint}}}])
    args = IDS | {"to": [item] * 500}
    decision, steps = steps_of(lambda: gate.check("agent:a", "read", None, task, args))
    assert decision.allowed
    assert steps < 40 * 500
    assert gate.check("agent:a", "read", None, task, args | {"to": [item, "b"]}).reason == "outside_scope"


def test_the_index_finds_what_trying_every_pattern_does():
    pick = random.Random(14)

    def made_of(segments):
        return "d:" + pick.choice(["", "", "/"]) + "/".join(pick.choices(segments, k=pick.randint(1, 4)))

    wild = ["a", "b", "ab", "*", "**", "a*", "*b", "*a*", "a*b*a", "a**"]
    for _ in range(40):
        texts = [made_of(wild) for _ in range(60)]
        permissions = [Permission({"actions": [], "resources": texts[n : n + 2]}) for n in range(0, 60, 2)]
        index, together = PermissionIndex(permissions[:20]), Patterns(tuple(texts[:15]))
        globs = compile_constraint({"glob": texts[:15]})
        for turn in range(30):
            name = "d:/" if turn == 0 else made_of(["a", "b", "ab", "aba", "c"])
            assert {p for p in index if p.covers([name])} <= set(index.near([name]))
            assert bool(together.first_match([name])) == any(Pattern(t).matches(name) for t in texts[:15])
            assert globs.holds(name) == any(glob_matches(t.split("*"), name) for t in texts[:15])
            if turn < 10:
                index.add(permissions[20 + turn])
            elif turn < 15:
                index.remove(permissions[turn])


COSTLY = {
    "a large value, often compared": (
        [{"actions": "send", "args": {"a": {"one_of": [n]}}} for n in range(300)],
        {"a": list(range(5_000))},
    ),
    "a list against networks": (
        [{"actions": "send", "args": {"a": {"each": {"cidr": ["10.0.0.0/8"] * 2_000}}}}],
        {"a": ["10.0.0.1"] * 2_000},
    ),
    "a long text against globs": (
        [{"actions": "send", "args": {"a": {"glob": f"*q{n}*"}}} for n in range(300)],
        {"a": "x" * 2**20},
    ),
    "deep names against deep patterns": (
        [{"actions": "read", "resources": "doc:**/b/" + "a/" * 200 + "**"}],
        {"ids": [f"{n}/b/" + "a/" * 450 + "z" for n in range(50)]},
    ),
}


@pytest.mark.parametrize("case", COSTLY)
def test_a_call_that_runs_out_of_steps_is_denied_and_replays(gate, locked_steps, case):
    scope, args = COSTLY[case]
    task = start(gate, scope)
    decision = gate.authorize("agent:a", scope[0]["actions"], None, task, args)
    assert (decision.outcome, decision.reason) == ("deny", "too_complex")
    assert str(limits.MATCHING_STEPS) in decision.message
    assert sum(locked_steps) == 0
    assert gate.audit_replay().confirmed == 1


def test_a_shortcut_does_not_change_the_answer_to_a_costly_call(gate):
    scope, args = COSTLY["a list against networks"]
    task = start(gate, scope)
    assert gate.check("agent:a", "send", None, task, {"a": ["10.0.0.1"]}).allowed
    assert gate.check("agent:a", "send", None, task, {"a": ["10.0.0.1"] * 100}).allowed
    assert gate.check("agent:a", "send", None, task, args).reason == "too_complex"


def test_a_rule_that_scans_in_a_loop_pays_first(gate):
    rule = {"checkpoint": "input", "policy_requirement": "known", "action": "deny"}
    gate.activate(
        {
            "bundle": {"bundle_id": "mail", "version": "1", "owner_team": "mail"},
            "control_checkpoints": [rule | {"predicate": "facts.words.exists(w, facts.text.contains(w))"}],
        }
    )
    facts = {"words": ["ab"] * 5_000, "text": "a" * 200}
    assert gate.checkpoint("input", "user:al", facts=facts).allowed
    assert gate.checkpoint("input", "user:al", facts=facts | {"text": "a" * 2**20}).reason == "too_complex"


def test_a_filter_is_bounded_and_never_cut_short(gate):
    names = [f"doc:{n}" for n in range(8)]
    with pytest.raises(InvalidInput, match=str(limits.FILTER_RESOURCES)):
        gate.filter("user:al", "send", (f"doc:{n}" for n in range(10**12)))
    with pytest.raises(InvalidInput, match="8 MiB"):
        gate.filter("user:al", "send", names, None, {"a": "x" * 2**21})
    scope, args = COSTLY["a list against networks"]
    with pytest.raises(InvalidInput, match=str(limits.BATCH_STEPS)):
        gate.filter("agent:a", "send", names, start(gate, scope), args)
    assert gate.filter("user:al", "send", names) == names
    assert gate.audit_verify().ok


def test_scopes_and_large_calls_are_matched_before_the_write_lock(gate, locked_steps):
    task, steps = steps_of(lambda: start(gate, [{"actions": ["t*", "read"], "resources": "doc:*"}]))
    child, more = steps_of(lambda: hand_on(gate, task, [{"actions": ["t1*", "read"], "resources": "doc:n*"}]))
    decision, most = steps_of(lambda: gate.authorize("agent:b", "read", None, child, IDS))
    assert decision.allowed
    assert min(steps, more, most) > 100
    assert locked_steps == [0, 0, 0]


def test_a_scope_is_reviewed_again_if_the_tools_change_meanwhile(gate, monkeypatch):
    task = start(gate, "t*")
    between_rehearsal_and_lock(monkeypatch, gate, lambda: gate.offer("t1-new"))
    with pytest.raises(Refused, match=r"widens_scope.*t1-new"):
        hand_on(gate, task, "t1*")


def test_a_task_that_is_closed_meanwhile_hands_nothing_on(gate, monkeypatch):
    task = start(gate)
    between_rehearsal_and_lock(monkeypatch, gate, lambda: gate.close_task(task))
    with pytest.raises(Refused, match="task_closed"):
        hand_on(gate, task, "t1")


@pytest.mark.parametrize("change", ["ban", "grant ends", "ban starts", "task ends"])
def test_a_large_call_is_walked_again_if_its_rights_change_meanwhile(gate, clock, monkeypatch, change):
    task = start(gate)
    if change == "grant ends":
        gate.revoke("all")
        gate.grant("tenant:acme", "read", "*", ttl="5m")
    if change == "ban starts":
        gate.ban("user:al", "read", "doc:n7", not_before="2026-06-01T00:05:00Z")
    meanwhile = {"ban": lambda: gate.ban("user:al", "read", "doc:n7"), "task ends": lambda: clock.move(61)}
    between_rehearsal_and_lock(monkeypatch, gate, meanwhile.get(change, lambda: clock.move(6)))
    reason = {"grant ends": "no_grant", "task ends": "task_expired"}.get(change, "banned")
    assert gate.authorize("agent:a", "read", None, task, IDS).reason == reason
