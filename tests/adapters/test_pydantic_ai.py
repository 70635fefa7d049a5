from decimal import Decimal

import pytest

pytest.importorskip("pydantic_ai")

from pydantic_ai import Agent, ExternalToolset, FunctionToolset, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, NativeTool
from pydantic_ai.native_tools import WebSearchTool

from narrowgate import InvalidInput
from tests.adapters.desk import BILLING, Script, refund, refunds
from tests.adapters.drivers.pydantic_ai import REQUESTS, model
from tests.adapters.frameworks import only, to

pytestmark = only("pydantic_ai")


def test_a_library_without_the_hook_is_refused(team, monkeypatch):
    monkeypatch.delattr(AbstractCapability, "get_wrapper_toolset")
    with pytest.raises(InvalidInput, match="has no get_wrapper_toolset"):
        team.guard()


@pytest.mark.parametrize("kind", ["provider's", "external"])
def test_a_tool_that_runs_elsewhere_is_refused_before_the_model_is_called(team, kind):
    script = Script()
    native = [NativeTool(WebSearchTool())] * (kind == "provider's")
    external = [ExternalToolset([ToolDefinition(name="refund")])] * (kind == "external")
    with pytest.raises(InvalidInput, match="outside the guard"):
        team.run(Agent(model(script), toolsets=external, capabilities=[team.guard(), *native]))
    assert script.shown == []


def test_a_toolset_that_is_added_for_one_run_is_guarded(team, desk):
    guard = team.guard()
    agent = Agent(model(Script(("delete_account", {}), refund(40))), capabilities=[guard])
    with desk.acting():
        agent.run_sync("help", toolsets=[FunctionToolset(desk.tools(guard))])
    assert desk.ran == [(900, 40)]


def test_a_decimal_is_checked_as_a_number(team, desk):
    def pay(order_id: int, amount: Decimal) -> None:
        desk.ran.append(amount)

    pay.__name__ = "refund"
    team.run(team.driver.agent(team.guard(), Script(refund("500.01"), refund("19.99")), [pay]))
    assert desk.ran == [Decimal("19.99")]


def test_a_handoff_that_is_resumed_without_its_metadata_does_not_start_afresh(team, desk):
    billing = team.agent(Script(refund(5), refund(300), refund(5)), BILLING)
    triage = team.agent(Script(to(BILLING)), below=billing, scope=refunds(400))
    history, requests = team.run(triage)
    bare = REQUESTS.validate_json(requests)
    bare.metadata = {}
    with pytest.raises(InvalidInput, match="metadata"):
        team.resume(triage, (history, REQUESTS.dump_json(bare)))
    assert desk.ran == [(900, 5)]
