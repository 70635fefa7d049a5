"""What a call costs, and whether every task on its chain can still pay."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import TypedDict

from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json, parse_amount
from narrowgate.graph.core.ledger import EXACT, Amounts, Charges, Ledger, Writes
from narrowgate.graph.core.restriction import Case, Finding, Reads, Settlement, denial
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import argument
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rules.base import Kind

STEPS = "steps"


class _Kept(TypedDict):
    refunds: dict[str, dict[str, str]]


class Budgets(Kind):
    """It also books, and refunds, what other kinds have put into the case's `charges`."""

    def reads(self, action: str) -> Reads:
        return Reads(ledger=True)  # the tool's own definition names the arguments that it charges

    def concerns(self, graph: TenantGraph, request: Request, task: TaskNode | None) -> bool:
        return True if task is not None and task.is_budgeted else bool(graph.tools[request.action].charges)

    def judge(self, case: Case) -> Iterator[Finding]:
        graph, task = case.graph, case.task
        if not (case.extra_charge or self.concerns(graph, case.request, task)):
            return
        try:
            cost = _cost(graph, graph.tools[case.call.action], case.call.args, case.extra_charge or {})
        except InvalidInput as error:
            yield denial("invalid_request", "budget", str(error))
            return
        for hop in task.chain if task and task.is_budgeted else ():
            limited = {name: amount for name, amount in cost.items() if name in hop.budget}
            for name, amount in limited.items():
                if EXACT.add(case.ledger.total(spent_key(hop), name), amount) > Decimal(hop.budget[name]):
                    message = f"this call would take {hop.id} past its limit of {hop.budget[name]} on {name}"
                    yield denial("budget_exceeded", "budget", message + hop.way_afresh * (not hop.above))
            if limited:
                case.charges[spent_key(hop)] = limited

    def reserve(self, case: Case, writes: Writes) -> _Kept:
        for key, amounts in case.charges.items():
            writes.ledger.add(key, amounts)
        return _Kept(refunds=refundable(case.charges))

    def settle(self, entry: _Kept, settlement: Settlement, writes: Writes) -> None:
        for key, amounts in entry["refunds"].items() if settlement.status == "failed" else ():
            writes.ledger.add(key, {name: Decimal(amount).copy_negate() for name, amount in amounts.items()})


def refundable(charges: Charges) -> dict[str, dict[str, str]]:
    """A step stays spent even if the call fails."""
    refunds = {}
    for key, amounts in charges.items():
        if refund := {name: format(amount, "f") for name, amount in amounts.items() if name != STEPS}:
            refunds[key] = refund
    return refunds


def spent_key(task: TaskNode) -> str:
    return f"spent:{task.account}"


def parse_charge(charge: object) -> dict[str, str]:
    """What the runtime adds to a tool's own charges."""
    if not isinstance(charge, Mapping) or not all(
        type(name) is str and name.isprintable() for name in charge
    ):
        raise InvalidInput("charge must map the names of budgets to amounts")
    try:
        return {name: format(parse_amount(amount), "f") for name, amount in charge.items()}
    except InvalidInput as error:
        raise InvalidInput(f"charge: {error}") from None


def budget_left(task: TaskNode, ledger: Ledger) -> Amounts:
    """For each limited name, the least that any task on the chain has left."""
    left: Amounts = {}
    for hop in task.chain:
        for name, limit in hop.budget.items():
            rest = EXACT.subtract(Decimal(limit), ledger.total(spent_key(hop), name))
            left[name] = min(rest, left.get(name, rest))
    return left


def _cost(graph: TenantGraph, tool: Tool, args: Json, extra: Mapping[str, str]) -> Amounts:
    cost = {STEPS: Decimal(1)}
    for name, charge in tool.charges.items():
        cost[name] = _charged_argument(args, charge) if isinstance(charge, str) else charge
    for name, amount in extra.items():
        if name not in (STEPS, "cost") and not any(name in other.charges for other in graph.tools.values()):
            raise InvalidInput(
                f"charge names {quoted(name)}, which is not steps, cost or what a tool charges"
            )
        cost[name] = EXACT.add(cost.get(name, Decimal(0)), Decimal(amount))
    return cost


def _charged_argument(args: Json, name: str) -> Decimal:
    value = argument(args, name)
    try:
        return parse_amount(None if isinstance(value, str) else value)
    except InvalidInput:
        raise InvalidInput(
            f"the argument {name} is charged, so it must be a number, and not negative"
        ) from None
