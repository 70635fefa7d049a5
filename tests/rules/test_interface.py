"""The Restriction interface, and the kinds and faults that have no test file of their own."""

import logging
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from narrowgate.graph.base.digests import Digests
from narrowgate.graph.base.request import Request
from narrowgate.graph.bundles import trajectory
from narrowgate.graph.bundles.trajectory_section import slug
from narrowgate.graph.core import decide
from narrowgate.graph.core.restriction import Finding
from narrowgate.graph.engine import answers, authorizing
from narrowgate.graph.rules import budgets, kinds
from narrowgate.graph.rules.base import Kind
from tests.rules.support import Desk, entry, rule


class AskAfterARead(Kind):
    """Has no bundle, writes the ledger in both steps, and asks its own reviewers."""

    def judge(self, case):
        case.must_authorize |= case.call.action == "read"
        if case.call.action == "send" and (seen := case.ledger.get("seen")):
            yield Finding("approval_required", "was_read", "toy", "it read", ("finance",), details=seen)

    def reserve(self, case, writes):
        if case.call.action == "read":
            writes.ledger.put("seen", {"result": None})
        return {"is_read": case.call.action == "read"}

    def settle(self, entry, settlement, writes):
        if entry["is_read"]:
            writes.ledger.put("seen", {"result": settlement.result})


def test_a_kind_needs_no_bundle_and_nothing_but_its_place_in_the_list(desk, monkeypatch):
    for module in (answers, authorizing):
        monkeypatch.setattr(module, "WITHOUT_BUNDLES", (AskAfterARead(()), *kinds.WITHOUT_BUNDLES))
    assert desk.check("send")
    assert [constraint["name"] for constraint in desk.check("read").constraints] == ["must_authorize"]
    read = desk.authorize("read")
    early = desk.authorize("send")
    assert desk.answer(early, by="user:fay").state == "approved"
    authorizing.settle(desk.gate._engine, read.id, "succeeded", reconciling=False, evidence={}, result="page")
    asked = desk.authorize("send")
    assert (asked.reason, asked.approval_id == early.approval_id) == ("was_read", False)
    approval = desk.answer(asked, by="user:fay")
    assert (list(approval.reviewers), approval.request_fields) == (["finance"], {"result": "page"})
    assert desk.authorize("send").reason == "approved"
    assert desk.state(asked) == "used"
    assert desk.gate.audit_replay().differing == 0


def test_a_verifier_can_tell_which_calls_need_the_ledger(desk):
    def needs_ledger(action, args):
        graph, request = desk.gate._engine.graph, Request("user:bob", action, None, None, args, {}, None)
        return any(r.concerns(graph, request, None) and r.reads(action).ledger for r in kinds.WITHOUT_BUNDLES)

    assert not needs_ledger("send", {})
    assert needs_ledger("send", {"idempotency_key": "k"})
    assert needs_ledger("pay", {"amount": 1})


@pytest.mark.parametrize(
    ("place", "name", "reason"), [(decide, "walk", "internal_error"), (budgets, "_cost", "policy_error")]
)
def test_a_bug_denies_and_logs_its_traceback_but_no_value(desk, monkeypatch, caplog, place, name, reason):
    args = {"amount": 1, "note": "hunter2"}

    def broken(*given, **_):
        raise KeyError(args)

    monkeypatch.setattr(place, name, broken)
    with caplog.at_level(logging.ERROR, "narrowgate"):
        decision = desk.check("pay", args)
    assert (decision.outcome, decision.reason) == ("deny", reason)
    assert "KeyError" in caplog.text and "in broken" in caplog.text
    assert "hunter2" not in caplog.text + str(decision.to_dict())


@pytest.mark.parametrize(
    ("args", "facts", "passes"),
    [
        ({"url": "https://a.example/x"}, {"server_address": "https://a.example"}, True),
        ({}, {}, True),
        ({"url": "https://b.example/x"}, {}, False),
        ({"url": ["https://a.example", "https://b.example"]}, {}, False),
        ({}, {"server_address": "https://b.example"}, False),
        ({}, {"server_address": ""}, False),
    ],
)
def test_every_way_in_sees_egress(desk, args, facts, passes):
    desk.activate(capabilities={"send": entry(url_arguments=["url"])})
    for decision in (desk.check("send", args, facts=facts), desk.authorize("send", args, facts=facts)):
        assert decision.reason == ("approved_write" if passes else "egress_not_allowed")
    assert bool(desk.gate.who_can("send", "tool:send", args=args, facts=facts)) == passes
    assert desk.gate.audit_replay().confirmed == 2


def test_a_url_that_one_bundle_names_is_held_to_the_egress_of_each(desk):
    desk.activate(capabilities={"send": entry(url_arguments=["url"], allowed_egress=["*.example"])})
    desk.activate("c", capabilities={"send": entry()})
    assert desk.check("send", {"url": "https://a.example"})
    assert desk.check("send", {"url": "https://b.example"}).reason == "egress_not_allowed"


@pytest.mark.parametrize(
    ("predicate", "value", "reason"),
    [
        ("args.id == 900", "900", "checkpoint_denied"),
        ("900 == args.id", "900", "checkpoint_denied"),
        ('args.id == "900"', 900, "checkpoint_denied"),
        ("args.id == -9.5", "-9.5", "checkpoint_denied"),
        ("args.id == 9007199254740993", "9007199254740993", "checkpoint_denied"),
        ("args.id in [1, 900]", "900", "checkpoint_denied"),
        ("900 in args.id", ["900"], "checkpoint_denied"),
        ("args.id.a == args.id.b", {"a": "900", "b": 900}, "checkpoint_denied"),
        ('args.id.a == 900 and args.id.b == "7"', {"a": "900", "b": "7"}, "checkpoint_denied"),
        ("depth > 0 and args.id.exists(x, x.n == 900)", [{"n": "900"}], "checkpoint_denied"),
        ("args.id != 900", "901", "checkpoint_denied"),
        ("args.id == 900", "0900", "policy_error"),
        ("args.id != 900", "9e2", "policy_error"),
        ("args.id != 900", "900", "granted"),
        ('args.id == "900"', "0900", "granted"),
        ("args.id == 1", True, "granted"),
        *(("args.id == 900", other, "granted") for other in ("901", "abc", "nan", "1e999", [900], 901)),
        ("type(args.id) == int", "900", "granted"),
        ("args.id == [900, 'a']", ["900", "a"], "checkpoint_denied"),
        ("args.id == {'n': ['900']}", {"n": [900]}, "checkpoint_denied"),
        ("args.id in [[1], [900]]", ["900"], "checkpoint_denied"),
        ("args.id != [900]", ["900"], "granted"),
        ("args.id == [900]", ["0900"], "policy_error"),
        ("args.id == [900, 1]", ["0900", 2], "granted"),
        *(("args.id == [1]", other, "granted") for other in ([True], ["2"], ["1", "1"], [["1"]], {}, "1")),
    ],
)
def test_a_number_and_its_text_are_equal(desk, predicate, value, reason):
    desk.activate(control_checkpoints=[rule(predicate)])
    assert desk.check("send", {"id": value}).reason == reason


HISTORY_RULES = [
    {"kind": "required_predecessor", "predecessor": "confirm"},
    {"kind": "value_binding", "fingerprint_name": "To", "from": ["confirm", "read"]},
    {"kind": "cumulative_limit", "counter_name": "n", "limit": "100", "window": "task"},
    {"kind": "required_approval", "approval_scope": "s"},
]
STEP = st.tuples(
    st.sampled_from(["confirm", "read", "send", "send"]),
    st.fixed_dictionaries(
        {}, optional={"To": st.sampled_from("ab"), "n": st.sampled_from([0, 60, "40.50", 200])}
    ),
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(HISTORY_RULES), st.lists(STEP, min_size=3, max_size=8))
def test_history_rules_answer_as_evaluate_trajectory_does(written, steps):
    desk, policy = Desk(), {"policy_id": "p", "policy_version": "1"}
    desk.activate(trajectory_policy=policy | {"applies_to": ["send"], "rules": [written | {"rule_id": "r"}]})
    graph = desk.gate._engine.graph
    run, done, count, earlier, spent = graph.tasks.get("task:root").edge.id, {}, 0, {}, Decimal(0)
    stated = {key: slug(value) for key, value in written.items() if key not in ("from", "window", "limit")}
    limit = {"limit": Decimal(written["limit"])} if "limit" in written else {}
    oracle = trajectory.TrajectoryPolicy(
        rules=(trajectory.TrajectoryRule(rule_id="r", **stated, **limit),), **policy
    )
    shared = {"tenant_id": "acme", "subject_id": slug("user:alice"), "window_id": f"task-{run}"}
    for action, args in steps:
        is_compared = "from" in written and "To" in args
        values = {slug("To"): "sha256:" + Digests(graph.digest).of("To", args["To"])} if is_compared else {}
        amounts = {"n": Decimal(args["n"])} if limit and "n" in args else {}
        decision = desk.authorize(action, args)
        if action == "send":
            request = trajectory.TrajectoryRequest(
                action=action, expected_history_ref=f"narrowgate://run/{run}", expected_history_version=count,
                sequence_number=len(done) + 1, fingerprints=values, counters=amounts, **shared,
            )  # fmt: skip
            snapshot = trajectory.TrajectorySnapshot(
                history_ref=request.expected_history_ref, history_version=count, integrity="verified",
                status="current", window_state="open", observed_sequence=tuple(done), fingerprints=earlier,
                counters={"n": spent} if limit else {}, **shared, **policy,
            )  # fmt: skip
            expected = trajectory.evaluate_trajectory(request, snapshot, oracle)
            assert decision.outcome == expected.decision
            assert decision._record.get("audit") == (None if decision else [dict(expected.event)])
        if decision:
            desk.gate.complete(decision, "succeeded")
            done[action], count = None, count + 1
            earlier, spent = (earlier, spent + amounts.get("n", 0)) if action == "send" else (values, spent)
    desk.gate.close()
