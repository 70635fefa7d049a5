"""What every framework's adapter does at a handoff."""

import json

import pytest

from narrowgate import Gate, InvalidInput, Unavailable
from tests.adapters.desk import BILLING, PAYOUT, READ, ROOT, Desk, Script, over_both, refund, refunds
from tests.adapters.frameworks import Team, in_each, only, to


@in_each
@over_both
def test_a_sub_agent_cannot_do_what_only_its_parent_may(team, desk):
    below = Script(READ, refund(200), refund(80))
    team.run(team.agent(Script(to(BILLING)), below=team.agent(below, BILLING), scope=refunds(100)))
    assert (list(below.shown[0]), desk.ran) == (["refund"], [(900, 80)])
    assert below.heard[-2].startswith("Denied (outside_scope)")


@only("langchain_async", "pydantic_ai", "openai_agents")
@pytest.mark.parametrize("desk", ["AsyncClient"], indirect=True)
def test_an_async_client_serves_calls_and_handoffs(team, desk):
    billing = team.agent(Script(refund(200), refund(80)), BILLING)
    team.run(team.agent(Script(to(BILLING)), below=billing, scope=refunds(100)))
    assert desk.ran == [(900, 80)]


@in_each
def test_each_handoff_makes_a_narrower_task(team, desk):
    payout = team.agent(Script(refund(80), refund(40)), PAYOUT)
    billing = team.agent(Script(refund(80), to(PAYOUT)), BILLING, payout, PAYOUT, scope=refunds(50))
    team.run(team.agent(Script(to(BILLING)), below=billing, scope=refunds(100), ttl="5m"))
    assert desk.ran == [(900, 80), (900, 40)]
    child, grandchild = desk.task_of(BILLING), desk.task_of(PAYOUT)
    assert (child.parent, grandchild.parent, child.origin) == (ROOT, child.id, "agent")
    assert child.narrowed and grandchild.narrowed
    assert child.expires_at < desk.admin.task(ROOT).expires_at


@only("langchain", "langchain_async", "pydantic_ai")
@over_both
def test_an_answer_closes_the_child_and_resumes_the_task_above(team, desk):
    above = Script(to(BILLING), READ)
    team.run(team.agent(above, below=team.agent(Script(refund(80)), BILLING), scope=refunds(100)))
    assert above.heard == ["done", "the parcel is late"]
    assert (desk.task_of(BILLING).state, desk.task_of("agent:triage").id) == ("closed", ROOT)


@only("langchain", "langchain_async", "pydantic_ai")
def test_a_sub_agent_that_fails_leaves_no_task_open(team, desk):
    with pytest.raises(ConnectionError):
        billing = team.agent(Script(refund(13)), BILLING)
        team.run(team.agent(Script(to(BILLING)), below=billing, scope=refunds(100)))
    assert [task.id for task in desk.admin.tasks()] == [ROOT]


@only("langchain", "langchain_async", "pydantic_ai")
def test_a_gate_that_is_lost_in_a_sub_agent_does_not_hide_that_a_write_ran(team, desk, monkeypatch):
    def lost(*args, **options):
        raise Unavailable("the store is gone")

    for call in ("finish_call", "close_task"):
        monkeypatch.setattr(desk.gate, call, lost)
    with pytest.raises(Unavailable, match="refund may have had its effect"):
        billing = team.agent(Script(refund(80)), BILLING)
        team.run(team.agent(Script(to(BILLING)), below=billing, scope=refunds(100)))
    assert desk.ran == [(900, 80)]


@only("langchain", "langchain_async", "pydantic_ai")
def test_a_sub_agent_cannot_start_the_agent_that_waits_for_it(team, desk):
    below, second = Script(to("agent:triage")), Script(READ)
    billing = team.agent(below, BILLING, team.agent(second), "agent:triage", scope=refunds(50))
    team.run(team.agent(Script(to(BILLING)), below=billing, scope=refunds(100)))
    assert (list(below.shown[0]), second.shown) == (["refund"], [])
    assert "hand back by giving your answer" in below.heard[0]


@in_each
def test_the_model_gets_a_schema_of_what_it_can_hand_on(team, desk):
    jsonschema = pytest.importorskip("jsonschema")
    above, below = Script(to(BILLING, scope=refunds(100))), Script()
    billing = team.agent(below, BILLING, team.agent(Script(), PAYOUT), PAYOUT)
    team.run(team.agent(above, below=billing))
    top, lower = above.shown[0]["transfer_to_billing"], below.shown[0]["transfer_to_payout"]
    jsonschema.Draft202012Validator.check_schema(top)

    def fits(schema, scope):
        return jsonschema.Draft202012Validator(schema["properties"]["scope"]).is_valid(scope)

    assert "scope" in top["required"] and fits(top, refunds(100, resources=["order:900"]))
    assert not any(fits(top, scope) for scope in ([], [{"actions": ["delete_account"]}], refunds("many")))
    assert [fits(schema, [{"actions": ["read_ticket"]}]) for schema in (top, lower)] == [True, False]
    assert '"max": 100' in lower["properties"]["scope"]["description"]
    assert "500" not in json.dumps(lower)


@in_each
@over_both
@pytest.mark.parametrize(
    ("scope", "reason", "hint"),
    [
        (refunds(900), "widens_scope", 'leaves out this call: {"action": "refund"'),
        (["read_ticket", "look_up", "refund"], "not_narrower", "leave something out"),
        ([{"actions": ["refnd"]}], "unknown_tool", "refnd"),
        ([{"actions": ["refund"], "args": {"amount": {"at_most": 5}}}], "invalid_scope", "at_most"),
        (7, "invalid_scope", "scope"),
        ([], "invalid_scope", "at least one"),
    ],
)
def test_a_refused_scope_says_what_to_change(team, desk, scope, reason, hint):
    above = Script(to(BILLING, scope=scope), to(BILLING, scope=refunds(100)))
    team.run(team.agent(above, below=team.agent(Script(refund(80)), BILLING)))
    assert above.heard[0].startswith(f"Handoff refused ({reason})") and hint in above.heard[0]
    assert desk.ran == [(900, 80)]


@in_each
def test_a_model_cannot_replace_a_fixed_scope_or_set_an_option(team, desk):
    above = Script(to(BILLING, scope=refunds(200), max_handoffs=5))
    billing = team.agent(Script(refund(150)), BILLING)
    team.run(team.agent(above, below=billing, scope=refunds(100), max_handoffs=0))
    assert "scope" not in above.shown[0]["transfer_to_billing"]["properties"]
    assert (desk.ran, desk.task_of(BILLING).max_handoffs) == ([], 0)


@in_each
def test_a_handoff_is_hidden_and_refused_when_none_is_left(team, desk):
    below, last = Script(to(PAYOUT)), Script(refund(40))
    billing = team.agent(below, BILLING, team.agent(last, PAYOUT), PAYOUT, scope=refunds(50))
    team.run(team.agent(Script(to(BILLING)), below=billing, scope=refunds(100), max_handoffs=0))
    assert (list(below.shown[0]), last.shown) == (["refund"], [])


@in_each
def test_a_handoff_needs_an_agent_that_is_guarded_as_its_receiver(team):
    with pytest.raises(InvalidInput, match="Guard for agent:billing"):
        team.agent(Script(), below=team.agent(Script(), PAYOUT), scope=refunds(100))
    with pytest.raises(InvalidInput, match="no option tll"):
        team.agent(Script(), below=team.agent(Script(), BILLING), tll="5m")


@in_each
def test_a_sub_agent_s_approval_outlasts_a_restart(team, tmp_path):
    def agents(team, *scripts):
        payout = team.agent(scripts[2], PAYOUT)
        billing = team.agent(scripts[1], BILLING, payout, PAYOUT, scope=refunds(350))
        return team.agent(scripts[0], below=billing)

    with Gate(tmp_path / "store.db", "acme") as gate:
        before = Team(team.driver, Desk.on(gate))
        scripts = Script(to(BILLING, scope=refunds(400))), Script(to(PAYOUT)), Script(refund(5), refund(300))
        paused = before.run(agents(before, *scripts))
    with Gate(tmp_path / "store.db") as gate:
        after = Team(team.driver, Desk(gate, gate))
        approval = after.desk.answer()
        assert after.resume(agents(after, Script(), Script(), Script()), paused) is None
        assert (before.desk.ran, after.desk.ran) == ([(900, 5)], [(900, 300)])
        assert after.desk.task_of(PAYOUT).id == approval.task


@only("langchain", "langchain_async", "pydantic_ai")
def test_a_paused_sub_agent_waits_for_the_gate_and_not_the_framework(team, desk):
    billing = team.agent(Script(refund(300)), BILLING)
    triage = team.agent(Script(to(BILLING)), below=billing, scope=refunds(400))
    paused = team.resume(triage, team.run(triage))
    assert paused and desk.ran == []
    desk.answer()
    assert (team.resume(triage, paused), desk.ran) == (None, [(900, 300)])
    assert desk.task_of(BILLING).state == "closed"


@in_each
def test_closing_the_root_ends_a_paused_sub_agent(team, desk):
    billing = team.agent(Script(refund(300)), BILLING)
    triage = team.agent(Script(to(BILLING)), below=billing, scope=refunds(400))
    paused = team.run(triage)
    desk.answer()
    desk.admin.close_task(ROOT)
    assert (team.resume(triage, paused), desk.ran) == (None, [])
