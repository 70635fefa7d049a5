"""A Pydantic AI agent that is denied one refund, and allowed another. Needs the pydantic-ai extra."""

from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from narrowgate import Gate
from narrowgate.api.adapters.pydantic_ai import Guard


def scripted(messages, info):  # in place of a real model
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("refund", {"order_id": n, "amount": 40}) for n in (950, 900)])
    return ModelResponse([TextPart("\n".join(part.content for part in messages[-1].parts))])


def refund(order_id: int, amount: int) -> str:
    """Refund an order."""
    return f"refunded {amount}"


gate = Gate.from_file(Path(__file__).parents[1] / "fixtures/support.yaml")
agent = Agent(FunctionModel(scripted), tools=[refund], capabilities=[Guard(gate, "agent:triage")])

with gate.acting("agent:triage", "task:ticket-42"):  # order 950 is another customer's
    print(agent.run_sync("Refund orders 950 and 900.").output)
