import pytest

pytest.importorskip("langchain")

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from narrowgate import InvalidInput
from tests.adapters.desk import BILLING, READ, Script, refund, refunds
from tests.adapters.drivers.langchain import model
from tests.adapters.frameworks import only, to
from tests.enforce.world import outcomes

pytestmark = only("langchain", "langchain_async")


def test_a_library_without_the_hook_is_refused(team, monkeypatch):
    monkeypatch.delattr(AgentMiddleware, "awrap_tool_call")
    with pytest.raises(InvalidInput, match="has no awrap_tool_call"):
        team.guard()


def test_a_provider_s_tool_is_refused_before_the_model_is_called(team):
    script = Script()
    with pytest.raises(InvalidInput, match="web_search would run outside"):
        team.run(team.driver.agent(team.guard(), script, [{"type": "web_search"}]))
    assert script.shown == []


def test_a_retry_is_authorized_again_and_may_not_come_after_the_guard(team, desk):
    guard, retry = team.guard(), ToolRetryMiddleware(max_retries=1, initial_delay=0)
    with pytest.raises(InvalidInput, match="list the Guard last"):
        team.run(create_agent(model(Script(refund(13))), desk.tools(guard), middleware=[guard, retry]))
    assert desk.ran == []
    team.run(create_agent(model(Script(refund(13))), desk.tools(guard), middleware=[retry, guard]))
    assert len(desk.authorized()) == 2 and len(outcomes(desk.admin)) == len(desk.ran) > 0


def test_a_handoff_does_not_run_in_an_unguarded_agent(team):
    handoff = team.guard().handoff(team.agent(Script(), BILLING), to=BILLING, scope=refunds(100))
    with pytest.raises(InvalidInput, match="as middleware"):
        team.run(create_agent(model(Script(to(BILLING))), [handoff]))


def test_two_handoffs_at_once_each_have_their_own_task(team, desk):
    both = [to(BILLING, scope=refunds(100)), to(BILLING, scope=["read_ticket"])]
    below = Script()
    team.run(team.agent(Script(both), below=team.agent(below, BILLING)))
    assert sorted(map(list, below.shown)) == [["read_ticket"], ["refund"]]


def test_the_hooks_guard_a_plain_tool_node(team, desk):
    guard = team.guard()
    asked = [{"id": name, "name": name, "args": args} for name, args in (READ, ("delete_account", {}))]
    hooks = {"wrap_tool_call": guard.wrap_tool_call, "awrap_tool_call": guard.awrap_tool_call}
    steps = [
        ("model", lambda state: {"messages": [AIMessage("", tool_calls=asked)]}),
        ("tools", ToolNode(desk.tools(guard), **hooks)),
    ]
    team.run(StateGraph(MessagesState).add_sequence(steps).add_edge(START, "model").compile())
    assert desk.ran == ["read_ticket"]
