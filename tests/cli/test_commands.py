"""Checks, rights and tasks, as a user types them."""

import getpass
import shlex
import sys

import pytest

from narrowgate import Gate

REFUND = "check agent:payout refund order:900 task:payout-900"
PAY = f"{REFUND} --arg amount=40"


@pytest.mark.parametrize(
    ("model", "call", "outcome", "code"),
    [
        ("support", "agent:payout refund - task:payout-900 --arg order_id=900 --arg amount=40", "allow", 0),
        ("support", "agent:payout refund order:900 task:payout-900 --arg amount=51", "deny", 1),
        ("support", "'not a name' refund", "deny", 1),
        ("support", "agent:triage refund order:900 task:ticket-42 --arg amount=400", "approval_required", 3),
        ("knowledge", "agent:researcher search - task:research", "allow_with_constraints", 4),
    ],
)
def test_each_outcome_has_its_exit_code(run, model, call, outcome, code):
    ran = run(f"check {call} --model fixtures/{model}.yaml")
    assert (ran.code, ran.out.split()[0]) == (code, outcome)


def test_json_is_the_decision_as_logged(support):
    printed = support(PAY, "--fact", "shift=night", "--trace-id", "t-1", "--json").json
    assert (printed["facts"], printed["trace_id"]) == ({"shift": "night"}, "t-1")
    with Gate("narrowgate.db") as gate:
        logged = gate.explain(printed["id"]).decision.to_dict()
    # The catalog's entry goes to the caller. The log only names the bundle that holds it.
    assert printed["capability"]["name"] == "refund"
    assert printed | {"capability": None} == logged | {"capability": None}


def test_a_decimal_is_never_rounded_into_a_limit(support):
    assert support(REFUND, "--args", '{"amount": 50.00}').code == 0
    assert support(REFUND, "--args", '{"amount": 50.000000000000000001}').code == 1
    assert support(REFUND, "--arg", "amount=50.000000000000000001").code == 1


@pytest.mark.parametrize(
    "options",
    [
        """--args '{"amount": 900, "amount": 1}'""",
        """--args '{"amount": 900}' --args '{"amount": 1}'""",
        """--args '{"amount": 900}' --arg amount=1""",
        """--arg 'o={"a": 1, "a": 2}'""",
        "--arg amount=900 --arg amount=1",
        "--arg o=1 --arg o.force=true",
        "--arg amount",
        "--args '[1]'",
        "--args '{amount: 1}'",
        """--args '{"amount": NaN}'""",
        """--args '{"amount": 1e99999999999999999999}'""",
        pytest.param("--args " + "[" * 50_000, id="deep"),
    ],
)
def test_arguments_that_are_malformed_or_say_two_things_are_bad_input(run, options):
    ran = run(f"{REFUND} {options} --model fixtures/support.yaml --json")
    assert (ran.code, ran.json["error"]) == (2, "invalid_input")


def test_one_argument_is_json_if_it_parses_and_a_dotted_name_nests(support):
    ran = support(
        """check user:bob x --arg a=1.5 --arg 'b="1"' --arg c=007 --arg d.e=true --arg f=g=h --json"""
    )
    assert ran.json["args"] == {"a": 1.5, "b": "1", "c": "007", "d": {"e": True}, "f": "g=h"}


def test_an_explanation_runs_from_the_person_to_the_call_now_and_later(support):
    now = support(PAY, "--explain").out
    places = [now.index(text) for text in ("\nuser:alice", "started", "handed task:payout-900", "asked for")]
    assert places == sorted(places)
    support("revoke lead-refunds")
    later = support("explain", now.split()[-1])
    assert later.code == 0
    assert later.out.strip() in now


def test_a_change_is_recorded_under_the_os_user(support):
    support("grant user:bob --action refund --resource order:950")
    assert (
        f"made by cli:{getpass.getuser()}"
        in support("check user:bob refund order:950 --arg amount=1 --explain").out
    )


def test_users_text_is_not_markup_not_an_escape_and_not_wrapped(support, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    name = "[red]:smile: " + "long name " * 30 + "[/blue]"
    assert support("ban user:bob --action refund --resource '*' --id", name).out == f"banned {name}\n"
    for more in ([], ["--explain"], ["--json"]):
        ran = support("check", "user:\x1b[2J\x9b\nallow", "x\x1b]0;title\x07", *more)
        assert ran.code == 1
        assert not {"\x1b", "\x9b", "\x07"} & set(ran.out)
        assert "\nallow" not in ran.out
    assert "\x1b" not in support("load", "\x1b[2J.yaml").err


def test_only_on_a_terminal_is_the_verdict_coloured(support, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert support(PAY).out.startswith("allow ")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert support(PAY).out.startswith("\x1b[1;32mallow\x1b[0m ")


def test_a_grant_counts_within_its_constraints_until_it_is_revoked(support):
    made = support("grant user:bob --action refund --resource 'order:*' --args '{amount: {max: 20}}' --json")
    call = "check user:bob refund order:950 --arg"
    assert (support(call, "amount=20").code, support(call, "amount=21").code) == (0, 1)
    assert support("revoke", made.json["id"]).code == 0
    assert (support(call, "amount=20").code, support("revoke", made.json["id"]).code) == (1, 2)


@pytest.mark.parametrize("args", ["", "null", "amount", "{amount: {maxx: 1}}"])
def test_blank_or_mistyped_constraints_never_mean_none(support, args):
    assert support("grant user:bob --action refund --resource '*' --args", args).code == 2


def test_a_ban_binds_the_chain_and_its_tools_until_it_is_lifted(support):
    assert support("tools agent:payout task:payout-900").out == "refund\n"
    support("ban agent:billing --action '*' --resource '*' --id stop --ttl 1h")
    assert support(PAY, "--json").json["reason"] == "banned"
    assert support("tools agent:payout task:payout-900 --json").json == []
    assert (support("unban stop").code, support(PAY).code) == (0, 0)


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("ban user:alcie --action refund --resource '*'", "user:alcie is not a member"),
        ("grant group:leads --action role:dsk --resource '*'", "'role:dsk' means no tool"),
        ("ban user:bob --action refund --resource order:1,order:2", "is read as one name"),
        ("ban tenant:acme --action '*' --resource '*' --expires-at 2020-01-01", "it ended at 2020-01-01"),
    ],
)
def test_a_rule_that_reaches_nothing_is_made_with_a_warning(support, line, warning):
    ran = support(line, "--json")
    (given,) = ran.json["warnings"]
    assert ran.code == 0 and warning in given


def test_a_task_is_started_handed_on_shown_and_closed(support):
    start = "task start --id task:a --principal user:bob --agent agent:triage --scope '*' --budget steps=5"
    assert support(start, "--json").json["budget"] == {"steps": "5"}
    scope = "{actions: read_ticket, resources: customer:18}"
    handed = support(
        "task delegate task:a --id task:b --to agent:billing --scope 'actions: search_docs' --scope", scope
    )
    assert "scope: read_ticket on customer:18" in handed.out
    checked = support("check agent:billing read_ticket ticket:43 task:b")
    assert checked.code == 4 and "must_authorize" in checked.out  # the budget above is spent by authorize
    assert [task["id"] for task in support("task list --principal user:bob --json").json] == [
        "task:a",
        "task:b",
    ]
    assert support("task close task:a").code == 0
    assert support("task show task:b --json").json["state"] == "closed"


def test_a_handoff_that_widens_is_refused_with_its_witness(support):
    scope = shlex.quote("{actions: refund, args: {amount: {max: 900}}}")
    line = f"task delegate task:refund-900 --to agent:payout --scope {scope}"
    ran = support(line, "--json")
    assert (ran.code, ran.json["reason"]) == (1, "widens_scope")
    assert ran.json["witness"]["args"]["amount"] > 100
    assert "\nwitness: refund on " in support(line).out


def test_closing_all_of_an_agents_or_a_principals_tasks_ends_those_and_all_below(support):
    support("task start --id task:bob --principal user:bob --agent agent:triage --scope search_docs")
    assert (support("task close").code, support("task close task:bob --agent agent:triage").code) == (2, 2)
    assert support("task close --agent agent:billing --json").json == {"closed": ["task:refund-900"]}
    assert [line.split()[0] for line in support("task list").out.splitlines()] == [
        "ID",
        "task:ticket-42",
        "task:bob",
    ]
    assert support("task close --principal user:alice").code == 0
    assert [task["id"] for task in support("task list --json").json] == ["task:bob"]
