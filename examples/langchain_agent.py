"""A LangChain agent whose large refund waits for a manager. Needs the langchain extra."""

from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from narrowgate import Gate
from narrowgate.api.adapters.langchain import Guard


class Scripted(GenericFakeChatModel):  # in place of a real model
    def bind_tools(self, tools, **options):
        return self


def refund(order_id: int, amount: int) -> str:
    """Refund an order."""
    return f"refunded {amount}"


gate = Gate.from_file(Path(__file__).parents[1] / "fixtures/support.yaml")
call = {"id": "1", "name": "refund", "args": {"order_id": 900, "amount": 400}}
model = Scripted(messages=iter([AIMessage("", tool_calls=[call]), "Done."]))
agent = create_agent(model, [refund], middleware=[Guard(gate, "agent:triage")], checkpointer=InMemorySaver())
thread = {"configurable": {"thread_id": "ticket-42"}}

with gate.acting("agent:triage", "task:ticket-42"):
    (pause,) = agent.invoke({"messages": ["Refund order 900."]}, thread)["__interrupt__"]
    print("paused:", pause.value["message"])
    gate.resolve(pause.value["approval_id"], by="user:mia", decision="approved")
    print(agent.invoke(Command(resume=True), thread)["messages"][-2].text)
