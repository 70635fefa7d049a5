import json
import re

import pytest

from narrowgate import Explanation, Gate, InvalidInput
from tests.audit.support import OWN, PAY, TRIAGE, sql, story, support_gate

ODD = '<img src=x onerror=a()> "] --> x["`__b__` $$a$$ fa:fa-car #35; &lt; |%% direction LR'


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text, re.S)


def test_a_past_decision_is_told_as_things_stood_then(store_url):
    gate, told = story(store_url)
    with gate:
        gate.close_task("task:ticket-42"), gate.deactivate("support")
        paid, ran, asked = (str(gate.explain(decision.id)) for decision in (told.paid, told.ran, told.asked))
    assert in_order(
        paid,
        "user:alice may refund",
        "grant lead-refunds, through group:leads, made by the model support",
        "started task:ticket-42",
        "agent:triage handed task:refund-900 to agent:billing",
        "search_docs",
        "agent:billing handed task:payout-900 to agent:payout",
        "under bundle support version 1",
    )
    assert in_order(
        ran,
        f"approval {told.asked.approval_id}, asked of manager\n",
        "approved by user:mia at 2026-06-01T09:04:00Z\n",
        "reported as succeeded at 2026-06-01T09:06:00Z, with receipt='r-7'",
    )
    assert "it is now used" in asked and "reported" not in asked


def test_what_came_of_a_call_is_told_step_by_step():
    gate = support_gate()
    call = gate.authorize(*OWN, args={"ticket_id": 42})
    assert "has not been reported" in str(gate.explain(call))
    gate.complete(call, "unknown"), gate.reconcile(call, "failed", evidence={"token": "s3cret"})
    text = str(gate.explain(call))
    assert in_order(text, "reported as unknown", "reconciled as failed") and "s3cret" not in text


def test_rows_outside_the_hash_chains_cannot_pass_for_the_log(tmp_path):
    gate, told = story(url := str(tmp_path / "a.db"))
    with gate:
        sql(url, "UPDATE approvals SET record = replace(record, 'user:mia', 'user:eve')")
        sql(url, "UPDATE ledger SET value = replace(value, 'succeeded', 'failed')")
        text = str(gate.explain(told.ran))
    assert in_order(text, "approved by user:mia", "as succeeded", "as failed (the log has no record of this)")


def test_only_decisions_are_explained():
    gate, _ = story()
    for other in (gate.log(kind="refusal").records[0].id, "0" * 28, None):
        with pytest.raises(InvalidInput, match="no decision"):
            gate.explain(other)


def test_the_drawing_is_connected_and_marks_the_cause():
    gate, told = story()
    gate.ban(to="group:support", actions="read_ticket", resources="customer:17", id="hold")
    banned, unknown = gate.check(*OWN), gate.check("agent:triage", "nothing", None, "task:ticket-42")
    gate.close_task("task:refund-900")
    for decision, cause in [
        (told.ran, None),
        (told.denied, "task:payout-900"),
        (told.revoked, "user:alice"),
        (banned, "ban hold"),
        (unknown, "call nothing"),
        (gate.check(*PAY, {"order_id": 900}), "task:refund-900"),
    ]:
        explanation = gate.explain(decision)
        data = json.loads(json.dumps(explanation.to_dict()))
        assert Explanation.from_dict(data) == explanation
        assert [node["label"] for node in data["nodes"] if node["cause"]] == [cause] * bool(cause)
        ends = {edge[end] for edge in data["edges"] for end in ("source", "target")}
        assert ends == {node["id"] for node in data["nodes"]}, decision
    kinds = {node["kind"] for node in gate.explain(told.ran).nodes}
    assert kinds >= {"principal", "agent", "task", "grant", "bundle", "approval", "call", "outcome"}


def odd_explanation():
    gate, person = Gate(), f"user:{ODD}"
    gate.load({"tenant": "t", "principals": [person], "tools": ["read"]})
    gate.grant(to=person, actions="read", resources="*", id=f'{ODD} \\N \\" }}')
    return gate.explain(gate.check(person, "read", "doc:1", None, {"a\nstyle n0 fill:red": "\\"}))


def test_names_stay_text_in_mermaid():
    lines = odd_explanation().to_mermaid().splitlines()[1:]
    text = r"(?:[^\W_]| |#\d+;)"
    shapes = rf'  (n\d+\["({text}|<br>)+"\]|n\d+ -->\|"{text}+"\| n\d+|style n\d+ fill:#\w+,color:#000)'
    assert [line for line in lines if not re.fullmatch(shapes, line) or "direction LR" in line] == []
    assert f"user:{ODD}" in re.sub(r"#(\d+);", lambda code: chr(int(code[1])), lines[0].replace("<br>", " "))


def test_names_stay_text_in_dot():
    lines = odd_explanation().to_dot().splitlines()[3:-1]
    label = r'label="((?:[^"\\&]|\\[n"\\]|&amp;)*)"'
    found = [re.fullmatch(rf'  n\d+( -> n\d+)? \[{label}(, fillcolor="#\w+")?\]', line) for line in lines]
    assert all(found)
    assert found[0][2].replace("\\n", " ").replace('\\"', '"').replace("&amp;", "&") == f"user:{ODD}"


def test_the_command_draws(run):
    with support_gate("narrowgate.db") as gate:
        explanation = gate.explain(gate.check(*TRIAGE, {"order_id": 900, "amount": 1}))
    assert run("explain --format mermaid", explanation.decision.id).out == explanation.to_mermaid()
    assert run("explain --format dot", explanation.decision.id).out == explanation.to_dot()


@pytest.mark.parametrize(
    "damage",
    [
        ["DELETE FROM approvals", "DELETE FROM ledger"],
        [
            "UPDATE approvals SET record = json_set(record, '$.answers', json('[]'))",
            """UPDATE ledger SET value = '{"status": "succeeded"}' WHERE key LIKE 'call:%'""",
        ],
    ],
)
def test_rows_outside_the_hash_chains_cannot_hide_what_the_log_has(tmp_path, damage):
    gate, told = story(url := str(tmp_path / "a.db"))
    with gate:
        for statement in damage:
            sql(url, statement)
        text = str(gate.explain(told.ran))
    assert in_order(text, told.asked.approval_id, "approved by user:mia", "as succeeded", "receipt='r-7'")


def test_changes_say_what_a_grant_gives_and_who_approved(tmp_path, run):
    story(tmp_path / "a.db")[0].close()
    text = run("changes --db a.db").out
    assert "- grant lead-refunds to group:leads: refund on customer:* with amount from 0 to 500" in text
    assert "(approved by user:mia)" in text
