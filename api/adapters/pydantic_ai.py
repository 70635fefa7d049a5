"""Pydantic AI: a capability, which guards every toolset of its agent."""

import inspect
import secrets
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Unpack, get_origin

from pydantic import BaseModel
from typing_extensions import is_typeddict

from narrowgate.api.adapters.arguments import Arguments, by_schema
from narrowgate.api.adapters.guarding import BaseGuard, is_answer, pause_details
from narrowgate.api.adapters.handoffs import Handoff, HandoffRefused, Options
from narrowgate.api.adapters.libraries import bypass, extra
from narrowgate.api.enforce import ApprovalRequired, Denied, Permit
from narrowgate.api.enforce.plain import as_json
from narrowgate.api.enforce.waiting import AWAITING
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.task import Scope
from narrowgate.graph.base.values import Json

with extra("pydantic-ai"):
    from pydantic_ai import (
        DeferredToolRequests,
        DeferredToolResults,
        ModelRetry,
        RunContext,
        Tool,
        exceptions,
    )
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.messages import ModelMessagesTypeAdapter, ToolReturn
    from pydantic_ai.output import NativeOutput, OutputContext, PromptedOutput, ToolOutput
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

    from narrowgate.api.adapters.pydantic_ai_messages import call_ids, prompt_of, result_ids

__all__ = ["Guard"]
_GUARDED, _HANDOFF = "narrowgate_guarded", "narrowgate_handoff"  # in a tool's metadata
_UNTYPED = ("any", "dict[str,any]")  # the titles of validators that check nothing, as an MCP tool's


class Guard(BaseGuard, AbstractCapability[Any]):
    """Give it to an agent in `capabilities`."""

    _hooks: ClassVar = {
        AbstractCapability: (
            "after_model_request",
            "before_run",
            "get_ordering",
            "get_wrapper_toolset",
            "prepare_model_request",
            "wrap_output_process",
        )
    }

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
        return _GuardedToolset(toolset, self)

    async def before_run(self, ctx: RunContext[Any]) -> None:
        await self._conversations.open(AWAITING, self._acting(), prompt_of(ctx.prompt, ctx.messages))
        await self._conversations.note(AWAITING, self._acting(), results=result_ids(ctx.messages))

    async def after_model_request(self, ctx: RunContext[Any], *, request_context: Any, response: Any) -> Any:
        await self._conversations.note(AWAITING, self._acting(), calls=call_ids(response))
        return response

    async def prepare_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        """Hides tools from the request alone, so that a call to one still reaches the gate's log."""
        parameters, acting, shown = request_context.model_request_parameters, self._acting(), []
        for native in parameters.native_tools:
            raise bypass(f"the provider's tool {native.kind}")
        await self._conversations.note(AWAITING, acting, results=result_ids(request_context.messages))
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

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: Any, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        asked, fresh = (self._acting().run, call.tool_name, call.args), Arguments(as_json(args), args)
        with self._waiting.steady(asked, fresh, exceptions.ApprovalRequired) as steady:
            return await handler(steady.values)

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Any
    ) -> Any:
        """An output function is a tool that ends the run, so it is guarded as the tool of its name."""
        if not output_context.has_function:
            return await handler(output)
        if (name := output_context.function_name) is None:  # Pydantic AI does not say which was chosen
            raise bypass("an output function in a native or prompted union", "list it plainly in output_type")
        if ctx.partial_output:
            raise ModelRetry("the arguments are not complete")  # a stream skips this piece
        args = Arguments(_output_arguments(output_context, as_json(output), ctx.agent))
        try:
            return await self._run(name, args, lambda: handler(output))
        except Denied as denial:
            raise ModelRetry(str(denial)) from None

    async def _run(self, name: str, args: Arguments, tool: Callable[[], Awaitable[Any]]) -> Any:
        async def run(permit: Permit) -> Any:
            try:
                result = await tool()
            except exceptions.ApprovalRequired:
                permit.sent = False  # the tool asks for an approval of its own, and will be called again
                raise
            except (ModelRetry, exceptions.ToolFailed) as error:
                permit.is_error = is_answer(error)
                raise
            permit.data = [result.return_value] if isinstance(result, ToolReturn) else None
            return result

        return await self._enforce(AWAITING, self._acting(), name, args, run)

    async def _transfer(self, route: Handoff, agent: Any, ctx: RunContext[Any], args: Json) -> Any:
        paused = (ctx.tool_call_metadata or {}).get("paused")
        if ctx.tool_call_approved and not paused:
            # To start the sub-agent afresh would repeat what it did before it paused.
            raise InvalidInput("resume a handoff with build_results(..., metadata=requests.metadata)")
        key = paused["key"] if paused else secrets.token_hex(12)
        async with route.visit(AWAITING, self._acting(), args, key) as visit:
            start = _resumed(paused) if paused else {"user_prompt": route.prompt(args["request"])}

            async def work() -> Any:
                result = await agent.run(**start, deps=ctx.deps, usage=ctx.usage)
                if not isinstance(result.output, DeferredToolRequests):
                    return result.output
                pause = _pause_of(result, key, route.to)
                visit.is_paused = True
                raise pause

            if route.is_sealed:
                return await route.sealed_answer(AWAITING, visit, work, exceptions.ApprovalRequired)
            return await work()


@dataclass
class _GuardedToolset(WrapperToolset[Any]):
    guard: Guard

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        def marked(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
            marks = (tool.tool_def.metadata or {}) | {_GUARDED: True}
            return replace(tool, tool_def=replace(tool.tool_def, metadata=marks))

        return {name: marked(tool) for name, tool in (await super().get_tools(ctx)).items()}

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if (tool.tool_def.metadata or {}).get(_HANDOFF) in self.guard._routes:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        if getattr(tool.args_validator, "title", "any") in _UNTYPED:
            args = by_schema(tool.tool_def.parameters_json_schema, tool_args)
        else:
            args = Arguments(as_json(tool_args), tool_args)
        try:
            return await self.guard._run(
                name, args, lambda: self.wrapped.call_tool(name, args.values, ctx, tool)
            )
        except Denied as denial:
            raise exceptions.ToolFailed(str(denial)) from None
        except ApprovalRequired as waiting:
            raise exceptions.ApprovalRequired(pause_details(waiting)) from None


def _pause_of(result: Any, key: str, receiver: str) -> exceptions.ApprovalRequired:
    waiting = result.output
    calls = {call.tool_call_id: waiting.metadata.get(call.tool_call_id, {}) for call in waiting.approvals}
    if waiting.calls or not all("approval_id" in details for details in calls.values()):
        raise InvalidInput(f"{receiver} deferred a call, and a handoff waits only for the gate's approvals")
    paused = {"key": key, "calls": calls, "messages": result.all_messages_json().decode()}
    return exceptions.ApprovalRequired(next(iter(calls.values())) | {"paused": paused})


def _resumed(paused: Json) -> Json:
    results = DeferredToolResults(approvals=dict.fromkeys(paused["calls"], True), metadata=paused["calls"])
    history = ModelMessagesTypeAdapter.validate_json(paused["messages"])
    return {"message_history": history, "deferred_tool_results": results}


def _output_arguments(context: OutputContext, output: Any, agent: Any) -> Any:
    """A lone argument comes without its name. A lone model's fields stand for it, as the model sees them."""
    if context.object_def is None:
        return {"text": output}
    schema, kind = context.object_def.json_schema, context.output_type
    kind = get_origin(kind) or kind
    has_fields = (
        is_dataclass(kind) or is_typeddict(kind) or (isinstance(kind, type) and issubclass(kind, BaseModel))
    )
    names = list(schema.get("properties", ()))
    is_lone = len(names) == 1 and not has_fields and not schema.get("additionalProperties")
    if not is_lone:
        return output
    # The schema has the argument's alias, if there is one. Only the function has its name.
    for function in _output_functions(agent and agent.output_type):
        if function.__name__ == context.function_name:
            return {list(inspect.signature(function).parameters)[-1]: output}
    return {names[0]: output}


def _output_functions(spec: Any) -> Iterator[Any]:
    if inspect.isroutine(spec):
        yield spec
    elif isinstance(spec, ToolOutput | NativeOutput | PromptedOutput):
        yield from _output_functions(spec.output if isinstance(spec, ToolOutput) else spec.outputs)
    elif isinstance(spec, Sequence) and not isinstance(spec, str):
        for each in spec:
            yield from _output_functions(each)
