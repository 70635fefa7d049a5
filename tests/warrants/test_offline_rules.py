"""What needs the store is denied offline, and nothing else is."""

import pytest

from narrowgate.graph.core.restriction import Restriction
from narrowgate.graph.rules import offline
from tests.warrants.conftest import MODEL, REFUND, rule

READ = {"order_id": 900}
HISTORY = {
    "policy_id": "p",
    "policy_version": "1",
    "applies_to": ["refund"],
    "rules": [{"rule_id": "first", "kind": "required_predecessor", "predecessor": "read"}],
}
MAIL = {
    "tools": MODEL["tools"]
    | {
        "browse": {"mode": "read"},
        "send": {"args": ["to"], "mode": "write", "trusted": True, "targets": {"to": "email"}},
    },
    "grants": [{"to": "tenant:acme", "actions": "*", "resources": "*"}],
    "flow": {
        "known": {"email": [{"email_domain": "acme.example"}]},
        "labels": {
            "private": {
                "from": [{"actions": "read", "resources": "customer:18"}],
                "deny": [{"actions": "read", "resources": "order:901"}],
            }
        },
    },
}


def assert_needs_store(decision, need):
    assert (decision.outcome, decision.reason) == ("deny", "needs_store")
    assert need in decision.message


def test_a_budget_stops_only_the_calls_that_it_counts(desk):
    warrant = desk.issue(desk.start(budget={"refunded": 500}))
    assert_needs_store(desk.check(warrant), "budget")
    assert desk.check(warrant, "read", READ)
    assert_needs_store(desk.check(desk.issue(desk.start(budget={"steps": 9})), "read", READ), "budget")


def test_an_approval_is_needed_even_if_it_was_given(desk):
    desk.activate(
        control_checkpoints=[rule("args.amount > 100", "require_approval", required_reviewers=["leads"])]
    )
    desk.gate.add("user:bob", "member", "group:leads")
    task, large = desk.start(), REFUND | {"amount": 101}
    waiting = desk.gate.authorize("agent:a", "refund", None, task, large)
    desk.gate.resolve(waiting.approval_id, by="user:bob", decision="approved")
    warrant = desk.issue(task)
    assert_needs_store(desk.check(warrant, args=large), "approval")
    assert desk.check(warrant)


def test_history_and_idempotency_keys(desk):
    desk.activate(trajectory_policy=HISTORY)
    warrant = desk.issue()
    assert_needs_store(desk.check(warrant), "history")
    assert_needs_store(desk.check(warrant, "read", READ | {"idempotency_key": "k"}), "idempotency")
    assert desk.check(warrant, "read", READ)


def test_a_write_in_doubt_stops_its_tool_in_its_run(desk):
    task = desk.start()
    desk.gate.complete(desk.gate.authorize("agent:a", "refund", None, task, REFUND), "unknown")
    warrant = desk.issue(task)
    assert_needs_store(desk.check(warrant), "unknown")
    assert desk.check(warrant, "read", READ)
    assert desk.check(desk.issue())


@pytest.mark.parametrize(
    ("action", "args", "need"),
    [
        ("read", READ, None),
        ("send", {"to": "bob@acme.example"}, None),
        ("browse", {}, "adding the label untrusted"),
        ("read", {"order_id": 950}, "adding the label private"),
        ("read", {"order_id": 901}, "reading the label private"),
        ("send", {"to": "eve@evil.example"}, "vouched"),
    ],
)
def test_under_flow_a_call_passes_only_if_no_label_could_matter(new_desk, action, args, need):
    desk = new_desk(**MAIL)
    decision = desk.check(desk.issue(desk.start(["read", "send", "browse"])), action, args)
    if need:
        assert_needs_store(decision, need)
    else:
        assert decision


def test_a_predicate_on_labels_stops_only_its_tool(desk):
    desk.activate(control_checkpoints=[rule('action == "refund" and !("vetted" in labels)', "deny")])
    warrant = desk.issue(desk.start(labels=["vetted"]))
    assert_needs_store(desk.check(warrant), "labels")
    assert desk.check(warrant, "read", READ)


def test_a_bundle_denies_and_constrains_as_at_the_gate(desk):
    constrain = rule('action == "read"', "constrain", constraints={"rows": 5}) | {"policy_requirement": "few"}
    desk.activate(control_checkpoints=[rule('action == "refund"', "deny"), constrain])
    warrant = desk.issue()
    assert desk.check(warrant).reason == "checkpoint_denied"
    decision = desk.check(warrant, "read", READ)
    assert not decision and decision.constraints == [{"name": "rows", "value": 5, "rule": "few"}]


def test_a_long_or_secret_argument_is_decided_and_hidden(desk):
    args = REFUND | {"password": "hunter2hunter2", "note": "x" * 5000}
    decision = desk.check(desk.issue(), args=args)
    assert decision and decision.args == args
    assert "hunter2" not in str(decision.to_dict())


@pytest.mark.parametrize(
    "deed",
    [
        lambda case: case.ledger.get("quota:1"),
        lambda case: case.ledger.peek("quota:1"),
        lambda case: case.graph.named("throttles", "x"),
        lambda case: setattr(case, "must_authorize", True),
        lambda case: case.charges.update(quota={"calls": 1}),
    ],
)
def test_a_new_kind_of_rule_fails_closed(desk, monkeypatch, request, deed):
    class Quota(Restriction):
        def judge(self, case):
            deed(case)
            return []

    monkeypatch.setattr(offline, "restrictions_for", lambda bound: (Quota(),))
    offline.offline_restrictions.cache_clear()
    request.addfinalizer(offline.offline_restrictions.cache_clear)
    assert_needs_store(desk.check(desk.issue()), "store")
