"""Gate's calls that ask what is allowed."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from narrowgate.api.gate import powers, prepare
from narrowgate.api.gate.base import GateBase, itself
from narrowgate.api.wire.operation import AGENT, READER, Operation
from narrowgate.graph.audit.explanation import Explanation
from narrowgate.graph.base import limits
from narrowgate.graph.base.batches import all_or_none, check_repeated_values
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.request import parse_each, parse_request
from narrowgate.graph.base.task import Task
from narrowgate.graph.base.values import Json
from narrowgate.graph.engine.usable import tools_to_show

Values = Mapping[str, Any] | None


def _require_among(kept: list[str], arguments: Json) -> None:
    asked = arguments["resources"]
    remaining = iter([asked] if isinstance(asked, str) else asked)
    if not all(name in remaining for name in kept):
        raise ValueError("the answer has a resource that was not asked about")


class CheckCalls(GateBase):
    @Operation("POST /v1/check", AGENT, prepare=prepare.question, confine=powers.as_subject, is_strict=False)
    def check(
        self,
        subject: str,
        action: str,
        resource: str | None = None,
        task: str | Task | None = None,
        args: Values = None,
        *,
        facts: Values = None,
        trace_id: str | None = None,
    ) -> Decision:
        """Decide one call, and log the decision. It spends nothing.

        `args` come from the model, and `facts` from the runtime. Whatever is wrong with them is a
        denial. It raises Unavailable if the store cannot be read or the decision cannot be logged.
        """
        engine = self._bound or self._engine
        return engine.check(parse_request(subject, action, resource, task, args, facts, trace_id))

    @Operation(
        "POST /v1/filter",
        AGENT,
        prepare=prepare.question,
        key="resources",
        confine=powers.filtering,
        verify=_require_among,
    )
    def filter(
        self,
        subject: str,
        action: str,
        resources: Iterable[str],
        task: str | Task | None = None,
        args: Values = None,
        *,
        facts: Values = None,
        trace_id: str | None = None,
    ) -> list[str]:
        """The resources that `check` allows, in their order. Each is logged as a decision."""
        if not isinstance(resources, Iterable):
            raise InvalidInput("resources must be a list of names")
        names = (
            [resources]
            if isinstance(resources, str)
            else list(islice(resources, limits.FILTER_RESOURCES + 1))
        )
        if len(names) > limits.FILTER_RESOURCES:
            raise InvalidInput(f"the filter is over the limit of {limits.FILTER_RESOURCES} resources")
        # None would mean "the resources that the arguments name", which is not an item of a list.
        requests = parse_each(subject, action, [name or "" for name in names], task, args, facts, trace_id)
        check_repeated_values(requests)
        decisions = self._engine.check_many(all_or_none(requests))
        return [name for name, decision in zip(names, decisions, strict=True) if _survives(decision)]

    @Operation(
        "GET /v1/tools", READER | AGENT, confine=powers.as_subject, prepare=prepare.question, order=itself
    )
    def tools(self, subject: str, task: str | Task | None = None) -> list[str]:
        """The names of the tools to show the model, sorted."""
        engine, request = self._engine, parse_request(subject, "any", None, task)
        if request.problem:
            return []
        with engine.reading() as now:
            return tools_to_show(
                engine.graph, request, engine.find_task(request.task), now, engine.ledger.read
            )

    @Operation("GET /v1/decisions/explain", READER)
    def explain(self, decision_id: str | Decision) -> Explanation:
        """Why a logged decision came out as it did, as things stood then."""
        from narrowgate.graph.audit.recall import explain_past

        with self._engine.reading():
            return explain_past(self._engine.history, getattr(decision_id, "id", decision_id))


def _survives(decision: Decision) -> bool:
    if decision.outcome == "allow_with_constraints":
        return all(constraint["name"] == "must_authorize" for constraint in decision.constraints)
    return decision.allowed
