"""Pydantic AI: a capability, which guards every toolset of its agent."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar, Unpack

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from narrowgate.api.adapters.guarding import BaseGuard, pause_details
from narrowgate.api.adapters.handoffs import Handoff, HandoffRefused, Options
from narrowgate.api.adapters.libraries import bypass, extra
from narrowgate.api.enforce import ApprovalRequired, Denied, Permit, aenforce
from narrowgate.api.enforce.waiting import AWAITING
from narrowgate.api.gate.tasks import Scope
from narrowgate.graph.errors import InvalidInput
from narrowgate.graph.values import Json

with extra("pydantic-ai"):
    from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, Tool, exceptions
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.messages import ModelMessagesTypeAdapter
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

__all__ = ["Guard"]
_GUARDED, _HANDOFF = "narrowgate_guarded", "narrowgate_handoff"  # in a tool's metadata


class Guard(BaseGuard, AbstractCapability[Any]):
    """Give it to an agent in `capabilities`."""

    _hooks: ClassVar = {AbstractCapability: ("get_ordering", "get_wrapper_toolset", "prepare_model_request")}

    def handoff(
        self, agent: Any, *, to: str, scope: Scope | None = None, **options: Unpack[Options]
    ) -> Tool[Any]:
        """A tool that runs `agent`, which is guarded as `to`, in a narrower task."""
        route, capabilities = Handoff(self.gate, to, scope, options), list[Any]()
        agent.root_capability.apply(capabilities.append)
        if not any(isinstance(found, Guard) and found.subject == route.to for found in capabilities):
            raise bypass(f"the agent for {to}", f"give it a Guard for {to}")

        async def transfer(ctx: RunContext[Any], /, **args: Any) -> Any:
            try:
                return await self._transfer(route, agent, ctx, args)
            except HandoffRefused as refusal:
                raise exceptions.ToolFailed(str(refusal)) from None

        tool = Tool.from_schema(transfer, route.name, route.description, {"type": "object"}, takes_ctx=True)
        tool.strict, tool.metadata = False, {_HANDOFF: secrets.token_hex(8)}
        self._routes[tool.metadata[_HANDOFF]] = route
        return tool

    @cached_property
    def _routes(self) -> dict[Any, Handoff]:
        """By a random mark, which no server's tool can put in its metadata to pass for a handoff."""
        return {}

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Guarded(toolset, self)

    async def prepare_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        """Hides tools from the request alone, so that a call to one still reaches the gate's log."""
        parameters, acting, shown = request_context.model_request_parameters, self._acting(), []
        for native in parameters.native_tools:
            raise bypass(f"the provider's tool {native.kind}")
        usable = await self._usable(AWAITING, acting)
        for tool in parameters.function_tools:
            marks = tool.metadata or {}
            if tool.kind == "external" or not marks.get(_GUARDED):
                raise bypass(f"the tool {tool.name}")
            if (route := self._routes.get(marks.get(_HANDOFF))) is None:
                shown += [tool] * (tool.name in usable)
            elif schema := await route.schema(AWAITING, acting):
                shown.append(replace(tool, parameters_json_schema=schema))
        return replace(request_context, model_request_parameters=replace(parameters, function_tools=shown))

    async def _transfer(self, route: Handoff, agent: Any, ctx: RunContext[Any], args: Json) -> Any:
        paused = (ctx.tool_call_metadata or {}).get("paused")
        if ctx.tool_call_approved and not paused:
            # To start the sub-agent afresh would repeat what it did before it paused.
            raise InvalidInput("resume a handoff with build_results(..., metadata=requests.metadata)")
        key = paused["key"] if paused else secrets.token_hex(12)
        async with route.visit(AWAITING, self._acting(), args, key) as visit:
            start = _resumed(paused) if paused else {"user_prompt": args["request"]}
            result = await agent.run(**start, deps=ctx.deps, usage=ctx.usage)
            if not isinstance(waiting := result.output, DeferredToolRequests):
                return result.output
            calls = {
                call.tool_call_id: waiting.metadata.get(call.tool_call_id, {}) for call in waiting.approvals
            }
            if waiting.calls or not all("approval_id" in details for details in calls.values()):
                raise InvalidInput(
                    f"{route.to} deferred a call, and a handoff waits only for the gate's approvals"
                )
            visit.is_paused = True
        paused = {"key": key, "calls": calls, "messages": result.all_messages_json().decode()}
        raise exceptions.ApprovalRequired(next(iter(calls.values())) | {"paused": paused})


@dataclass
class _Guarded(WrapperToolset[Any]):
    guard: Guard

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        def marked(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
            marks = (tool.tool_def.metadata or {}) | {_GUARDED: True}
            return replace(tool, tool_def=replace(tool.tool_def, metadata=marks))

        return {name: marked(tool) for name, tool in (await super().get_tools(ctx)).items()}

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        guard, acting = self.guard, self.guard._acting()
        if (tool.tool_def.metadata or {}).get(_HANDOFF) in guard._routes:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)

        async def run(permit: Permit) -> Any:
            try:
                with guard._inside(acting, permit):
                    # These are validated already. What was authorized is their JSON form.
                    return await self.wrapped.call_tool(name, tool_args, ctx, tool)
            except exceptions.ApprovalRequired:
                permit.sent = False  # the tool asks for an approval of its own, and will be called again
                raise

        try:
            return await aenforce(guard.gate, guard._call(acting, name, _as_json(tool_args)), run)
        except Denied as denial:
            raise exceptions.ToolFailed(str(denial)) from None
        except ApprovalRequired as waiting:
            raise exceptions.ApprovalRequired(pause_details(waiting)) from None


def _resumed(paused: Json) -> Json:
    results = DeferredToolResults(approvals=dict.fromkeys(paused["calls"], True), metadata=paused["calls"])
    history = ModelMessagesTypeAdapter.validate_json(paused["messages"])
    return {"message_history": history, "deferred_tool_results": results}


def _as_json(value: Any) -> Any:
    """Unlike pydantic's own form, this keeps a Decimal a number, and masks or excludes nothing."""
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, Mapping):
        return {to_jsonable_python(name): _as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        return float(value)
    return to_jsonable_python(value.get_secret_value() if hasattr(value, "get_secret_value") else value)
