import pytest

from narrowgate import HolderKey, Refused
from tests.warrants.conftest import MODEL, REFUND, link, proof_for, rule

SMALL = {"actions": "refund", "args": {"amount": {"max": 50}}}


def reason_of(desk, forged, key, genuine, action="refund", args=REFUND):
    return desk.verifier.check(
        forged, action, args, proof=proof_for(forged, key, genuine, action, args)
    ).reason


def test_a_link_changes_the_key_and_narrows_the_scope(desk):
    task, helper = desk.start(), desk.new_key()
    warrant = desk.key.hand_on(desk.issue(task), to=helper.public, scope=SMALL, ttl=30)
    decision = desk.check(warrant, key=HolderKey(helper.private, clock=desk.clock))
    assert (decision.allowed, decision.subject, decision.task) == (True, "agent:a", task.id)
    assert [edge.relation for edge in decision.path].count("delegates") == 1
    for action, args in (("read", {}), ("refund", {"amount": 51}), ("refund", {"order_id": 950})):
        assert desk.check(warrant, action, REFUND | args, helper).reason == "outside_scope"
    desk.wait(30)
    assert desk.check(warrant, key=helper).reason == "warrant_expired"


@pytest.mark.parametrize(
    ("scope", "reason"),
    [
        ({"actions": "refund", "args": {"amount": {"max": 51}}}, "widens_scope"),
        ({"actions": "refund", "resources": "order:950"}, "widens_scope"),
        ("read", "widens_scope"),
        (SMALL, "not_narrower"),
    ],
)
def test_handing_on_is_refused_as_at_the_gate(desk, scope, reason):
    task = desk.start(SMALL | {"resources": "customer:17"})
    with pytest.raises(Refused, match=reason):
        desk.gate.delegate(task, by="agent:a", to="agent:a", scope=scope)
    with pytest.raises(Refused, match=reason):
        desk.key.hand_on(desk.issue(task), to=desk.new_key().public, scope=scope)


def test_clip_cuts_a_wider_scope_down(desk):
    helper = desk.new_key()
    warrant = desk.key.hand_on(desk.issue(), to=helper.public, scope=["read", "erase"], clip=True)
    assert [desk.check(warrant, tool, key=helper).allowed for tool in ("read", "erase", "refund")] == [
        1,
        0,
        0,
    ]


def test_a_wider_or_longer_link_that_is_signed_anyway_adds_nothing(desk):
    warrant, helper = desk.issue(desk.start(SMALL)), desk.new_key()
    wider = link(warrant, desk.key, helper, ["refund", "read"], exp=4_000_000_000)
    assert desk.check(wider, key=helper)
    assert desk.check(wider, "read", key=helper).reason == "outside_scope"
    assert desk.check(wider, args=REFUND | {"amount": 51}, key=helper).reason == "outside_scope"
    desk.wait(300)
    assert desk.check(wider, key=helper).reason == "warrant_expired"


def test_a_link_has_origin_agent(new_desk):
    desk = new_desk(grants=[grant | {"human_only": True} for grant in MODEL["grants"]])
    warrant, helper = desk.issue(), desk.new_key()
    assert desk.check(warrant)
    assert (
        desk.check(desk.key.hand_on(warrant, to=helper.public, scope=SMALL), key=helper).reason == "no_grant"
    )


@pytest.mark.parametrize(("at_gate", "in_link"), [(1, None), (8, 0)])
def test_a_link_counts_against_max_handoffs(desk, at_gate, in_link):
    root, second, third = desk.issue(desk.start(max_handoffs=at_gate)), desk.new_key(), desk.new_key()
    warrant = desk.key.hand_on(root, to=second.public, scope="refund", max_handoffs=in_link)
    assert desk.check(warrant, key=second)
    with pytest.raises(Refused, match="handoff_limit"):
        second.hand_on(warrant, to=third.public, scope=SMALL)
    assert (
        reason_of(desk, link(warrant, second, third, SMALL, del_max_depth=9), third, root) == "handoff_limit"
    )


@pytest.mark.parametrize(
    "section",
    [
        {"control_checkpoints": [rule('receiver == "agent:b"', "deny", "handoff")]},
        {"orchestration": {"subagent_handoff_policy": {"max_fan_out": 2}}},
    ],
)
def test_a_link_is_denied_where_a_bundle_has_rules_on_handoffs(desk, section):
    desk.activate(**section)
    warrant, helper = desk.issue(), desk.new_key()
    assert desk.check(warrant)
    with pytest.raises(Refused, match="rules on handoffs"):
        desk.key.hand_on(warrant, to=helper.public, scope=SMALL)
    assert reason_of(desk, link(warrant, desk.key, helper, SMALL), helper, warrant) == "needs_store"


def test_a_link_is_for_another_key_and_from_the_holder(desk):
    warrant, other = desk.issue(), desk.new_key()
    for giver, reason in ((desk.key, "same_holder"), (other, "wrong_holder")):
        with pytest.raises(Refused, match=reason):
            giver.hand_on(warrant, to=desk.key.public, scope=SMALL)


@pytest.mark.parametrize(
    "claims",
    [
        {"origin": "human"},
        {"budget": {"steps": 1}},
        {"scope": []},
        {"scope": {"actions": "refund", "arg": {}}},
        {"exp": "never"},
        {"exp": -1e15},
    ],
)
def test_a_link_that_says_what_no_link_can_is_denied(desk, claims):
    warrant, helper = desk.issue(), desk.new_key()
    forged = link(warrant, desk.key, helper, **{"scope": SMALL} | claims)
    assert reason_of(desk, forged, helper, warrant) == "invalid_warrant"


@pytest.mark.parametrize(
    ("constraint", "admitted", "other"),
    [
        ("{user}", "alice", "{user}"),
        ({"equals": "{user}", "placeholders": False}, "{user}", "alice"),
        ({"each": "{user}"}, ["alice"], ["{user}"]),
        ({"each": {"equals": "{user}", "placeholders": False}}, ["{user}"], ["alice"]),
        ({"max": 2**70}, 2**70, 2**70 + 1),
        ({"equals": {"a": None}}, {"a": None}, {"a": 1}),
    ],
)
def test_a_constraint_means_in_a_link_what_it_does_at_the_gate(desk, constraint, admitted, other):
    helper, scope = desk.new_key(), {"actions": "refund", "args": {"note": constraint}}
    warrant = desk.key.hand_on(desk.issue(), to=helper.public, scope=scope)
    assert desk.check(warrant, args=REFUND | {"note": admitted}, key=helper)
    assert not desk.check(warrant, args=REFUND | {"note": other}, key=helper)
