"""Bundles, approvals and controls, as a user types them."""

from pathlib import Path

from narrowgate import Gate

PAY = "check agent:payout refund order:900 task:payout-900 --arg amount=40"
FREEZE = """\
bundle: {bundle_id: freeze, version: "%s", owner_team: oncall}
control_checkpoints:
  - {checkpoint: tool_execution, policy_requirement: frozen, predicate: '%s', action: deny}
"""


def large_refund():
    with Gate("narrowgate.db") as gate:
        return gate.authorize(
            "agent:triage", "refund", None, "task:ticket-42", {"order_id": 900, "amount": 400}
        )


def test_a_bundle_is_checked_and_shown_with_no_store(run):
    assert run("bundle check fixtures/bundles/support").out.startswith("ok support version 1")
    fields = run("bundle show fixtures/bundles/support --json").json["fields"]
    roles = {field["key"]: field["role"] for field in fields}
    keys = ("capabilities.refund.mode", "capabilities.refund.owner", "bundle.owner_team")
    assert [roles[key] for key in keys] == ["decides", "travels", "provenance"]
    assert "capabilities.refund.mode" in run("bundle show fixtures/bundles/support").out


def test_a_bundle_binds_at_once_can_be_rolled_back_and_outlasts_a_bad_successor(support):
    for version, predicate in (("1", 'action == "refund"'), ("2", "false"), ("3", "actoin == 1")):
        Path(f"v{version}.yaml").write_text(FREEZE % (version, predicate))
    assert (support("bundle activate v1.yaml").code, support(PAY).code) == (0, 1)
    fault = support("bundle activate v3.yaml --json").json["faults"][0]
    assert (fault["file"], fault["line"], support(PAY).code) == ("v3.yaml", 3, 1)
    assert (support("bundle activate v2.yaml").code, support(PAY).code) == (0, 0)
    assert (support("bundle rollback freeze 1").code, support(PAY).code) == (0, 1)
    rows = [line.split()[:3] for line in support("bundle list").out.splitlines()[1:]]
    assert rows == [["support", "1", "active"], ["freeze", "1", "active"], ["freeze", "2", "inactive"]]
    assert (support("bundle deactivate freeze").code, support(PAY).code) == (0, 0)


def test_only_a_reviewer_approves_and_the_call_then_goes_through(support):
    approval = large_refund().approval_id
    listed = support("approvals list").out
    assert all(text in listed for text in (approval, '"amount": 400', "user:alice > agent:triage", "manager"))
    refused = support("approvals approve --by user:bob --json", approval)
    assert (refused.code, refused.json["reason"]) == (1, "not_a_reviewer")
    assert support("approvals approve --by user:mia", approval).code == 0
    assert large_refund().allowed
    assert support("approvals list --json").json == []
    assert [each["state"] for each in support("approvals list --state all --json").json] == ["used"]


def test_a_rejected_call_is_denied(support):
    assert support("approvals reject --by user:mia", large_refund().approval_id).code == 0
    assert large_refund().reason == "approval_rejected"


def test_controls_are_unhealthy_until_every_signal_is_known(run):
    line = "check-controls fixtures/bundles/support"
    assert run(line) == (1, "unhealthy\n  missing: duplicate_ticket_eval_passed\n", "")
    ran = run(line, "--signal", "duplicate_ticket_eval_passed=true", "--json")
    assert (ran.code, ran.json["healthy"]) == (0, True)
    assert run(line, "--signal", "duplicate_ticket_eval_passed=maybe").code == 2


def test_tuples_are_written_asked_about_and_ended(run):
    assert run("test fixtures/forge.yaml fixtures/relations/forge.fga.yaml").code == 0
    run("load fixtures/forge.yaml")
    guest, ask = "user:eve committer repo:acme/api", "related user:eve can_push repo:acme/api"
    assert run(f"relate {guest}").code == 2
    assert run(f"relate {guest} --condition until --context", '{"ends": "2030-01-01T00:00:00Z"}').code == 0
    assert run(ask).code == 2
    assert run(ask, "--context", '{"current_time": "2029-01-01T00:00:00Z"}') == (0, "yes\n", "")
    assert [run(f"unrelate {guest}").code for _ in range(2)] == [0, 2]
    assert (run(ask).code, run(ask, "--json").json) == (1, {"related": False})


def test_reconcile_lets_a_call_of_unknown_outcome_be_tried_again(support):
    call = ("agent:payout", "refund", None, "task:payout-900", {"order_id": 900, "amount": 40})
    with Gate("narrowgate.db") as gate:
        first = gate.authorize(*call)
        gate.complete(first, "unknown")
        assert first.id in gate.authorize(*call).message
        assert support(f"reconcile {first.id} unknown").code == 2
        assert support(f"reconcile {first.id} failed").code == 0
        assert gate.authorize(*call)
