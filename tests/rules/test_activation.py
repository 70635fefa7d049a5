"""Bundles in force: whom they bind, and their versions."""

import sqlite3
from contextlib import closing

import pytest

from narrowgate import InvalidInput, Refused
from narrowgate.graph.audit.results import BundleVersion
from narrowgate.graph.store.packing import unpack_data
from tests.rules.support import contract, entry, rule

NO_SEND = [rule('action == "send"')]
TASKS = ("task:root", "task:child", "task:grandchild")


def outcomes(desk, *call, **options):
    return [desk.authorize(*call, task=task, **options).outcome for task in TASKS]


def test_a_bundle_binds_its_agent_and_every_task_below(desk):
    desk.activate(binds="worker", control_checkpoints=NO_SEND)
    assert outcomes(desk, "send") == ["allow", "deny", "deny"]
    assert desk.gate.authorize("user:alice", "send").allowed
    desk.activate(version="2", control_checkpoints=NO_SEND)
    assert desk.gate.authorize("user:alice", "send").reason == "checkpoint_denied"


@pytest.mark.parametrize(
    "who", ['subject == "agent:lead"', "depth == 0", 'origin == "human"', "[0].exists(depth, depth == 0)"]
)
@pytest.mark.parametrize(("action", "outcome"), [("deny", "deny"), ("require_approval", "approval_required")])
def test_what_stops_a_parent_stops_its_children(desk, who, action, outcome):
    desk.activate(
        control_checkpoints=[rule(f"args.n > 1 and {who}", action), rule("args.n > 9", name="other")]
    )
    assert outcomes(desk, "send", {"n": 2}) == [outcome] * 3
    assert outcomes(desk, "send", {"n": 1}) == ["allow"] * 3


def test_a_rule_compares_an_argument_with_each_tasks_own_values(desk):
    desk.activate(
        control_checkpoints=[rule("args.subject == subject"), rule("args.depth == depth", name="d")]
    )
    assert outcomes(desk, "send", {"subject": "agent:worker", "depth": 9}) == ["allow", "deny", "deny"]
    assert outcomes(desk, "send", {"subject": "", "depth": 2}) == ["allow", "allow", "deny"]


def test_a_rule_on_resource_sees_every_resource(desk):
    desk.gate.offer("send", resource="doc:{ids[]}")
    desk.activate(control_checkpoints=[rule('resource == "doc:2"'), rule('resource == "doc:9"', name="nine")])
    calls = ([1], [2], [1, 3], [1, 3, 2])
    assert [desk.authorize("send", {"ids": ids}).allowed for ids in calls] == [True, False, True, False]


def test_a_users_authorization_passes_only_down_a_chain_that_it_names_in_full(desk):
    desk.activate(approvals={})
    facts = {
        "authorization_mode": "user_delegated",
        "delegated_principal": "alice",
        "delegated_scope": "mail",
    }
    for named, expected in [
        ("agent:worker", ["allow", "allow", "deny"]),
        ("agent:helper", ["allow", "deny", "deny"]),
        (["agent:worker", "agent:helper"], ["allow"] * 3),
    ]:
        assert outcomes(desk, facts=facts | {"delegated_to": named}) == expected


def test_a_gated_tool_can_be_given_up(desk):
    desk.activate(approval_contract=contract())
    desk.gate.delegate("task:root", by="agent:lead", to="agent:lead", scope="read", id="task:reader")
    assert desk.authorize("read", task="task:reader").allowed


def test_policy_gives_nothing_that_the_graph_denies(desk):
    desk.activate(policy={"capabilities": {"send": {"decision": "allow"}}})
    desk.gate.revoke("all")
    decision = desk.authorize()
    assert (decision.reason, [entry["id"] for entry in decision.policy]) == ("no_grant", ["b"])


def test_a_decision_names_each_bundle_and_carries_the_tightest_capability(desk):
    desk.activate(
        "a", capabilities={"send": entry(timeout_seconds=5, allowed_egress=["a.example", "b.example"])}
    )
    desk.activate("b", "7", capabilities={"send": entry(timeout_seconds=9)})
    decision = desk.authorize()
    assert decision.policy[1] == {"id": "b", "version": "7", "release_identity": "b@7", "rule": "cap_202"}
    assert (decision.capability["timeout_seconds"], decision.capability["allowed_egress"]) == (
        5,
        ["a.example"],
    )
    assert decision.allowed


def test_tools_hides_what_policy_always_denies_and_no_more(desk):
    desk.gate.offer("confirm", args=["to"])
    rules = [rule('action == "read" and depth == 1'), rule('action == "send" and args.n > 1', name="some")]
    catalog = {
        "read": entry("read"),
        "send": entry(approval="manager"),
        "confirm": entry(idempotency_key_required=True),
    }
    desk.activate(capabilities=catalog, control_checkpoints=rules)
    assert desk.gate.tools("agent:lead", "task:root") == ["read", "send"]
    assert desk.gate.tools("agent:helper", "task:grandchild") == ["send"]


HANDOFF_POLICY = "subagent_handoff_policy"


@pytest.mark.parametrize(
    ("orchestration", "handoff", "reason"),
    [
        (
            {"allowed_orchestration_patterns": ["routing"]},
            {"pattern": "swarm"},
            "orchestration_pattern_not_allowed",
        ),
        (
            {"disallowed_orchestration_patterns": ["swarm"]},
            {"pattern": None},
            "orchestration_pattern_not_allowed",
        ),
        (
            {"worker_capability_subset": ["read"]},
            {"scope": ["read", "send"]},
            "worker_capability_not_allowed",
        ),
        (
            {HANDOFF_POLICY: {"allowed_handoffs": {"worker": ["helper"]}}},
            {"to": "agent:lead"},
            "handoff_not_allowed",
        ),
        ({HANDOFF_POLICY: {"allow_same_scope": False}}, {"scope": "*"}, "not_narrower"),
    ],
)
def test_orchestration_binds_handoffs_below_the_agent(desk, orchestration, handoff, reason):
    desk.activate(binds="lead", orchestration=orchestration)
    good = {
        "by": "agent:worker",
        "to": "agent:helper",
        "scope": "read",
        "pattern": "routing",
        "id": "task:new",
    }
    with pytest.raises(Refused) as caught:
        desk.gate.delegate("task:child", **good | handoff)
    assert caught.value.reason == reason
    assert desk.gate.delegate("task:child", **good).state == "live"


def test_fan_out_counts_live_children_and_a_handoff_rule_reads_facts(desk):
    rules = [rule('receiver == "agent:helper" and not facts.reviewed', checkpoint="handoff")]
    desk.activate(orchestration={HANDOFF_POLICY: {"max_fan_out": 1}}, control_checkpoints=rules)

    def hand_on(**facts):
        return desk.gate.delegate("task:root", by="agent:lead", to="agent:helper", scope="read", facts=facts)

    with pytest.raises(Refused, match="fan_out_exceeded"):
        hand_on(reviewed=True)
    desk.gate.close_task("task:child")
    for facts, reason in (({}, "policy_error"), ({"reviewed": False}, "checkpoint_denied")):
        with pytest.raises(Refused, match=reason):
            hand_on(**facts)
    assert hand_on(reviewed=True).state == "live"


def test_orchestration_binds_workers_that_were_already_running(desk):
    orchestration = {"worker_capability_subset": ["send"], "review_required_before_worker_write": True}
    desk.activate(orchestration=orchestration)
    assert outcomes(desk, "read") == ["allow", "deny", "deny"]
    assert outcomes(desk, "send") == ["allow", "approval_required", "approval_required"]


def test_a_checkpoint_needs_a_live_task_and_a_known_name(desk):
    assert desk.gate.checkpoint("llm", "agent:worker", "task:child")
    assert desk.gate.checkpoint("llm", "agent:lead", "task:child").reason == "not_assignee"
    assert (
        desk.gate.checkpoint("llm", "agent:lead", "task:root", {"n": float("nan")}).reason
        == "invalid_request"
    )
    with pytest.raises(InvalidInput):
        desk.gate.checkpoint("lmm", "agent:worker", "task:child")


def test_versions_never_change_and_can_be_rolled_back_from_anywhere(stored):
    first = stored.activate(control_checkpoints=NO_SEND)
    with stored.open() as elsewhere:
        stored.activate(version="2", control_checkpoints=[rule("false")])
        assert elsewhere.check("user:alice", "send", None, None)
        for version in "12":
            with pytest.raises(InvalidInput, match="has other content"):
                stored.activate(version=version, control_checkpoints=[rule("true")])
        with pytest.raises(InvalidInput, match="no version"):
            elsewhere.rollback("b", "3")
        assert elsewhere.rollback("b", "1").digest == first.digest
    assert (stored.check().reason, stored.check().policy[0]["version"]) == ("checkpoint_denied", "1")
    stored.gate.deactivate("b")
    stored.restart()
    with pytest.raises(InvalidInput, match="has other content"):
        stored.activate(control_checkpoints=[rule("true")])
    versions = stored.gate.bundles()
    assert [(v.version, v.active, len(v.activations)) for v in versions] == [("1", False, 2), ("2", False, 1)]
    assert BundleVersion.from_dict(versions[0].to_dict()) == versions[0]


HEADER = 'bundle:\n  bundle_id: b\n  version: "%s"\n  owner_team: t\n'
RULE = "control_checkpoints:\n  - checkpoint: tool_execution\n    policy_requirement: r\n    action: deny\n"


@pytest.mark.parametrize(
    ("version", "text", "file", "line", "key"),
    [
        ("2", RULE + "    predicat: 'true'\n", "rules.yaml", 5, "control_checkpoints[0].predicat"),
        ("2", RULE + "    predicate: actoin == 1\n", "rules.yaml", 5, "control_checkpoints[0].predicate"),
        ("2", RULE + "    predicate: action\n", "rules.yaml", 5, "control_checkpoints[0].predicate"),
        (
            "2",
            RULE + "    predicate: action == 'send' and args.too == 1\n",
            "rules.yaml",
            5,
            "control_checkpoints[0].predicate",
        ),
        ("1", RULE + "    predicate: 'false'\n", "bundle.yaml", 3, "bundle.version"),
    ],
)
def test_a_bad_bundle_is_refused_with_its_place_and_the_active_one_stays(
    desk, tmp_path, version, text, file, line, key
):
    desk.gate.offer("send", args=["to"])
    desk.activate(control_checkpoints=NO_SEND)
    before = desk.check()
    (tmp_path / "bundle.yaml").write_text(HEADER % version)
    (tmp_path / "rules.yaml").write_text(text)
    with pytest.raises(InvalidInput) as caught:
        desk.gate.activate(tmp_path)
    assert (str(tmp_path / file), line, key) in [(f.file, f.line, f.key) for f in caught.value.faults]
    assert (desk.check().reason, desk.check().revision) == ("checkpoint_denied", before.revision)


def test_a_model_file_activates_replaces_and_ends_its_bundles(desk):
    def load(*predicates):
        bundles = [{"control_checkpoints": [rule(predicate)]} for predicate in predicates]
        desk.gate.load({"tenant": "acme", "bundles": bundles}, name="policy")
        return [desk.check(tool).allowed for tool in ("send", "read")]

    assert load('action == "send"') == [False, True]
    assert load('action == "read"') == [True, False]
    assert load() == [True, True]


@pytest.mark.parametrize("damage", ["'{'", "'{}'", "replace(:data, 'deny', 'later')"])
def test_an_unreadable_stored_bundle_denies_until_it_is_replaced(open_desk, tmp_path, damage):
    desk = open_desk(tmp_path / "store.db")
    earlier = desk.authorize("read")
    desk.activate(binds="helper", control_checkpoints=NO_SEND)
    with closing(sqlite3.connect(desk.url)) as database, database:
        for edge, *stored in database.execute("SELECT id, data, packed FROM edges WHERE relation = 'keeps'"):
            edit = f"UPDATE edges SET data = {damage}, packed = NULL WHERE id = {edge}"
            database.execute(edit, {"data": stored[0] or unpack_data(*stored)})
    desk.restart()
    decisions = [
        desk.check("read"),
        desk.authorize("read", {"n": 1}),
        desk.gate.checkpoint("llm", "user:bob"),
    ]
    assert {decision.reason for decision in decisions} == {"policy_error"}
    assert decisions[1].to_dict()["args"] == {"n": "[redacted]"}
    assert desk.gate.tools("agent:lead", "task:root") == []
    with pytest.raises(Refused, match="policy_error"):
        desk.gate.delegate("task:root", by="agent:lead", to="agent:worker", scope="read")
    desk.gate.complete(earlier, "succeeded", evidence={"receipt": 1})
    (listed,) = desk.gate.bundles()
    assert listed.active and "cannot be read" in listed.warnings[0]
    desk.activate(version="2", control_checkpoints=NO_SEND)
    assert desk.check("read").allowed
