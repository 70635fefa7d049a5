"""A warrant has all that can affect its task, and no more of the tenant."""

import json
from datetime import timedelta

import pytest

from narrowgate import Refused
from tests.properties.relations import MODEL as RELATIONS
from tests.warrants.conftest import MODEL, REFUND, decoded, rule

EVERYONE = [{"to": "tenant:acme", "actions": "*", "resources": "*"}]


def test_it_says_nothing_of_the_rest_of_the_tenant(desk):
    gate = desk.gate
    gate.add("user:bob", "member", "group:leads")
    gate.add("user:alice", "member", "group:hidden-club")
    gate.grant(id="hidden-of-bob", to="user:bob", actions="refund", resources="order:*")
    gate.grant(id="hidden-tool", to="user:alice", actions="erase", resources="*")
    gate.grant(id="hidden-elsewhere", to="user:alice", actions="refund", resources="order:950")
    gate.grant(
        id="hidden-later", to="user:alice", actions="*", resources="*", not_before=desk.now + timedelta(1)
    )
    gate.ban(id="hidden-ban", to="user:bob", actions="*", resources="order:900")
    gate.ban(id="hidden-ban-elsewhere", to="tenant:acme", actions="*", resources=["order:9000", "file:/**"])
    gate.create_key("admin", name="hidden-key")
    references = {
        "credential_ref": "hidden",
        "credential_type": "secret",
        "effective_principal_ref": "hidden",
    }
    gate.bind_credential("hidden-connection", "agent:a", **references)
    header = {"bundle_id": "hidden-bundle", "version": "1", "applies_to": {"agent_ids": ["b"]}}
    gate.activate({"bundle": header, "control_checkpoints": [rule("true", "deny")]})
    root = desk.start(["erase", {"actions": ["read", "refund"], "resources": "customer:17"}])
    gate.delegate(root, by="agent:a", to="agent:b", scope="read", id="task:hidden-sibling")
    warrant = desk.issue(gate.delegate(root, by="agent:a", to="agent:a", scope="refund"))
    text = json.dumps(decoded(warrant))
    words = ("hidden", "user:bob", "agent:b", "erase", "customer:18", "order:950", "signs")
    assert [word for word in words if word in text] == []
    assert desk.check(warrant)


@pytest.mark.parametrize("other", ["sh", "view", {"actions": "erase", "args": {"at": {"path_under": "/w"}}}])
def test_a_tool_for_files_brings_no_more_of_the_orders(new_desk, other):
    view = {"resource": "file:{path:abs}", "mode": "read"}
    desk = new_desk(tools=MODEL["tools"] | {"sh": {"shell": "command"}, "view": view})
    desk.gate.ban(to="user:alice", actions="refund", resources="customer:18")
    other = {"actions": other} if type(other) is str else other
    scope = [{"actions": "refund", "resources": "order:900"}, other | {"resources": ["tool:*", "file:/w/**"]}]
    warrant = desk.issue(desk.start(scope))
    assert desk.check(warrant)
    assert [word for word in ("order:901", "customer:18") if word in json.dumps(decoded(warrant))] == []


@pytest.mark.parametrize(("kind", "reason"), [("file", "banned"), ("doc", "needs_store")])
def test_a_real_path_outside_the_scope_meets_its_ban(new_desk, kind, reason):
    desk = new_desk(
        resources={"vault:1": [f"{kind}:/private/tmp/key"]},
        grants=EVERYONE,
        bans=[{"to": "user:alice", "actions": "erase", "resources": "vault:1"}],
    )
    task, name = desk.start({"actions": "erase", "resources": f"{kind}:/tmp/**"}), f"{kind}:/tmp/key"
    facts = {"real_paths": {"leads": [["/tmp/key", "/private/tmp/key"]], "links": [["/tmp", "/private/tmp"]]}}
    assert desk.gate.check("agent:a", "erase", name, task, facts=facts).reason == "banned"
    proof = desk.key.prove(warrant := desk.issue(task), "erase", resource=name)
    assert desk.verifier.check(warrant, "erase", proof=proof, resource=name, facts=facts).reason == reason


def test_rights_start_and_end_within_its_life(desk):
    def later(seconds):
        return desk.now + timedelta(seconds=seconds)

    desk.gate.ban(to="group:paused", actions="refund", resources="customer:17")
    desk.gate.add("user:alice", "member", "group:paused", not_before=later(10), expires_at=later(20))
    desk.gate.ban(
        to="agent:a", actions="*", resources="order:900", not_before=later(30), expires_at=later(40)
    )
    desk.gate.add("user:alice", "member", "group:leads", expires_at=later(50))
    desk.gate.grant(to="user:alice", actions="refund", resources="order:900", not_before=later(60))
    warrant, reasons = desk.issue(), []
    for _ in range(7):
        reasons.append(desk.check(warrant).reason)
        desk.wait(10)
    assert reasons == ["granted", "banned", "granted", "banned", "granted", "no_grant", "granted"]


def test_a_large_tenant_gives_a_small_warrant_or_a_refusal_that_names_the_cause(new_desk):
    orders = [f"order:{number}" for number in range(900, 5000)]
    desk = new_desk(resources={"customer:17": orders[:2000], "customer:18": orders[2000:]})
    desk.gate.ban(to="user:alice", actions="refund", resources="customer:18")
    warrant = desk.issue(desk.start({"actions": "refund", "resources": "order:900"}))
    assert len(warrant) < 2500 and desk.check(warrant)
    with pytest.raises(Refused, match=r"warrant_too_large.*containment"):
        desk.issue(desk.start("refund"))
    assert len(desk.gate.log(kind="warrant").records) == 1


def test_it_has_the_relations_of_its_holders_alone(new_desk):
    desk = new_desk(
        relations={"model": RELATIONS}, tools={"read": {"requires": "viewer"}}, grants=MODEL["grants"][1:]
    )
    facts = ["user:alice member team:t", "team:t#member viewer box:1", "box:1 parent doc:1"]
    facts += ["box:1 parent doc:2", "user:alice blocked doc:2", "user:alice editor doc:hidden"]
    for fact in [*facts, "user:bob member team:t", "user:bob editor doc:3"]:
        desk.gate.relate(*fact.split())
    warrant = desk.issue(desk.start({"actions": "read", "resources": ["doc:1", "doc:2", "doc:3"]}))
    reasons = [desk.check(warrant, "read", {}, resource=f"doc:{number}").reason for number in (1, 2, 3)]
    assert reasons == ["granted", "no_grant", "no_grant"]
    assert "bob" not in (text := json.dumps(decoded(warrant))) and "hidden" not in text


@pytest.mark.parametrize(
    "command", ["cat /w/notes", "cat /w/.env", "cat /w/pay", "echo x > /w/out", "grep -r x /v", "cat /u/*"]
)
def test_a_shell_line_meets_the_bans_on_tools_outside_the_scope(new_desk, command):
    file = {"resource": "file:{path:abs}"}
    desk = new_desk(
        tools={"sh": {"shell": "command"}, "view": file | {"mode": "read"}, "save": file | {"mode": "write"}},
        resources={"vault:1": ["file:/w/pay"], "file:/v/a": ["file:/w/.env"], "box:1": ["file:/u/.key"]},
        grants=EVERYONE,
        bans=[
            {"to": "user:alice", "actions": "view", "resources": ["file:/w/.env", "file:/u/.key", "vault:1"]}
        ],
    )
    task, args = desk.start("sh"), {"command": command}
    expected = desk.gate.check("agent:a", "sh", None, task, args)
    assert expected.allowed == command.endswith("notes")
    assert desk.check(desk.issue(task), "sh", args).reason == expected.reason


def test_a_tool_outside_the_task_is_outside_its_scope(desk):
    assert desk.check(desk.issue(), "erase", REFUND).reason == "outside_scope"


def test_placeholders_stand_for_the_tasks_principal(new_desk):
    desk = new_desk(
        tools={"open": {"resource": "mailbox:{owner}/{folder}"}},
        grants=[{"to": "tenant:acme", "actions": "open", "resources": "mailbox:{user}/*"}],
        bans=[{"to": "tenant:acme", "actions": "open", "resources": "mailbox:{user}/held"}],
    )
    warrant = desk.issue(desk.start("open"))
    calls = [{"owner": o, "folder": f} for o, f in (("alice", "in"), ("bob", "in"), ("alice", "held"))]
    assert [desk.check(warrant, "open", args).reason for args in calls] == ["granted", "no_grant", "banned"]


@pytest.mark.parametrize(
    ("tool", "name", "banned", "facts"),
    [
        ({}, "doc:Pay", "doc:pay", {"real_paths": {"ignores_case": True}}),
        ({}, "doc:C:/pay", "doc:/pay", {}),
        ({"recursive": True}, "doc:a", "doc:a/pay", {}),
        ({"recursive": True}, "doc:a", "vault:1", {}),
    ],
)
def test_a_ban_on_another_name_is_carried_if_a_call_can_meet_it(new_desk, tool, name, banned, facts):
    bans = [{"to": "user:alice", "actions": "erase", "resources": banned}]
    desk = new_desk(tools={"erase": tool}, resources={"vault:1": ["doc:a/b"]}, grants=EVERYONE, bans=bans)
    task = desk.start({"actions": "erase", "resources": name})
    assert desk.gate.check("agent:a", "erase", name, task, facts=facts).reason == "banned"
    proof = desk.key.prove(warrant := desk.issue(task), "erase", resource=name)
    assert desk.verifier.check(warrant, "erase", proof=proof, resource=name, facts=facts).reason == "banned"


def test_many_bans_elsewhere_leave_it_small(new_desk):
    frozen = [f"order:{number}" for number in range(1000, 3000)]
    desk = new_desk(bans=[{"to": "tenant:acme", "actions": "*", "resources": name} for name in frozen])
    assert len(warrant := desk.issue()) < 2500 and desk.check(warrant)
