"""The OpenAI Agents SDK: an Agent whose tools are guarded each time that they are listed."""

import json
import secrets
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Unpack

from narrowgate.api.adapters import handoffs
from narrowgate.api.adapters.arguments import Arguments, Pause
from narrowgate.api.adapters.guarding import BaseGuard
from narrowgate.api.adapters.libraries import bypass, extra
from narrowgate.api.enforce import ApprovalRequired, Denied
from narrowgate.api.enforce.guard import Acting, acting_on
from narrowgate.api.enforce.waiting import AWAITING
from narrowgate.graph.base.errors import InvalidInput, Refused, Unavailable
from narrowgate.graph.base.task import Scope
from narrowgate.graph.base.values import Json

with extra("openai-agents"):
    from agents import (
        Agent,
        AgentHooks,
        FunctionTool,
        Handoff,
        RunContextWrapper,
        Runner,
        Tool,
        ToolOriginType,
        handoff,
    )
    from agents.tool import get_function_tool_origin
    from agents.tool import maybe_invoke_function_tool_failure_error_function as describe_failure
    from agents.tool_context import ToolContext

    from narrowgate.api.adapters.openai_messages import call_ids, prompt_of, result_ids
    from narrowgate.api.adapters.openai_tools import arguments_of, needs_own_approval, run_tool, watch_errors

__all__ = ["Guard"]
_TASKS = "narrowgate_tasks"  # in the run's context, which the SDK saves with a paused run
_SCHEMAS: ContextVar[Json] = ContextVar("narrowgate_handoff_schemas")
_HIDDEN: ContextVar[set[str]] = ContextVar("narrowgate_hidden_tools")


class Guard(BaseGuard):
    _hooks: ClassVar = {
        Agent: ("get_all_tools",),
        AgentHooks: ("on_llm_start", "on_llm_end"),
        Handoff: ("failure_error_function",),
    }

    def wrap(self, agent: Agent[Any]) -> Agent[Any]:
        """A guarded copy of `agent`. Its clones are guarded too."""
        if type(agent) is not Agent:
            raise bypass(f"what {type(agent).__name__} adds", "wrap a plain Agent")
        guarded = _Agent(**{f.name: getattr(agent, f.name) for f in fields(agent) if f.init}, guard=self)
        guarded.tools, guarded.handoffs = list(agent.tools), list(agent.handoffs)
        guarded.refuse_bypasses()
        return guarded

    def handoff(
        self, agent: Agent[Any], *, to: str, scope: Scope | None = None, **options: Unpack[handoffs.Options]
    ) -> Handoff[Any, Any]:
        """A handoff to `agent`, which is guarded as `to`: into a narrower task, or back to its own.

        A sealed one does not pass control. It is shown as a tool, which runs `agent` with no history.
        """
        route = handoffs.Handoff(self.gate, to, scope, options)
        if not isinstance(agent, _Agent) or agent.guard.subject != route.to:
            raise bypass(f"the agent for {to}", f"wrap it in a Guard for {to}")

        async def transfer(ctx: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            start = acting_on(self.gate).task
            task = await route.open(AWAITING, self._in(ctx), _parsed(arguments), secrets.token_hex(12), start)
            tasks = self._tasks(ctx) | {"start": str(start), route.to: task.id}
            ctx.context = {} if ctx.context is None else ctx.context
            if isinstance(ctx.context, MutableMapping):
                ctx.context[_TASKS] = tasks
            else:
                setattr(ctx.context, _TASKS, tasks)
            return agent

        async def is_enabled(ctx: RunContextWrapper[Any], _: Any) -> bool:
            start = acting_on(self.gate).task
            return not route.is_sealed and await route.schema(AWAITING, self._in(ctx), start) is not None

        made = handoff(agent, tool_name_override=route.name, tool_description_override=route.description)
        made.__class__ = _NarrowingHandoff
        vars(made).update(route=route, receiver=agent, on_invoke_handoff=transfer, is_enabled=is_enabled)
        made.strict_json_schema, made.failure_error_function = False, _refusal_for_the_model
        return made

    def _sealed(self, sealed: "_NarrowingHandoff", schema: Json) -> FunctionTool:
        route = sealed.route

        async def invoke(ctx: ToolContext[Any], arguments: str) -> str:
            args = _parsed(arguments)

            async def work() -> Any:
                # A copy of the context, as the child's own handoffs keep their tasks in it.
                prompt, context = route.prompt(args["request"]), copy(ctx.context)
                result = await Runner.run(sealed.receiver, prompt, context=context, run_config=ctx.run_config)
                ctx.usage.add(result.context_wrapper.usage)
                return result.final_output

            await self._check_proposer(self._in(ctx), ctx.tool_call_id)
            try:
                async with route.visit(AWAITING, self._in(ctx), args, secrets.token_hex(12)) as visit:
                    return await route.sealed_answer(AWAITING, visit, work)
            except handoffs.HandoffRefused as refusal:
                return str(refusal)

        return FunctionTool(route.name, route.description, schema, invoke, strict_json_schema=False)

    async def _check_proposer(self, acting: Acting, call_id: str) -> None:
        """A paused run may be resumed in any task, and then its calls come before its model is asked."""
        await self._conversations.note(AWAITING, acting, results=[call_id])

    def _tasks(self, ctx: RunContextWrapper[Any]) -> Json:
        """Each agent's task in this run. What an earlier turn left in the context counts for nothing."""
        context = ctx.context
        tasks = (
            context.get(_TASKS) if isinstance(context, Mapping) else getattr(context, _TASKS, None)
        ) or {}
        return tasks if tasks.get("start") == str(acting_on(self.gate).task) else {}

    def _in(self, ctx: RunContextWrapper[Any]) -> Acting:
        acting = self._acting()
        return acting._replace(task=self._tasks(ctx).get(self.subject, acting.task))

    async def _is_closed(self, acting: Acting) -> bool:
        with suppress(InvalidInput, Refused):  # there is no such task, or a task token may not look
            return bool((await AWAITING.call(self.gate.task, acting.task)).state == "closed")
        return False

    async def _log_hidden(self, acting: Acting, name: str, args: Any) -> None:
        with suppress(Denied, ApprovalRequired):
            await self._enforcement(AWAITING, acting, name, Arguments(args)).ask_for_approval()

    def _steady(self, acting: Acting, tool: FunctionTool, args: Any, pause: Pause) -> Any:
        call = (acting.run, tool.qualified_name, args)
        return self._waiting.steady(call, arguments_of(tool, args), pause)

    async def _waits(self, acting: Acting, tool: FunctionTool, args: Any) -> bool:
        """Whether the call needs approval. If so it is put in the queue, as the run is about to pause."""
        try:
            with self._steady(acting, tool, args, ()) as steady:
                enforcement = self._enforcement(AWAITING, acting, tool.qualified_name, steady)
            decision = await enforcement.preview()
            if decision.outcome != "approval_required" or decision.approval_id:
                return decision.outcome == "approval_required"
            await enforcement.ask_for_approval()
        except ApprovalRequired:
            return True
        except Denied:
            pass  # the call itself tells the model why
        return False

    def _guarded(self, tool: FunctionTool) -> FunctionTool:
        async def needs_approval(ctx: RunContextWrapper[Any], args: Json, call_id: str) -> bool:
            waits = await self._waits(self._in(ctx), tool, args)
            return waits or await needs_own_approval(tool, ctx, args, call_id)

        async def invoke(ctx: ToolContext[Any], arguments: str) -> Any:
            acting = self._in(ctx)
            await self._check_proposer(acting, ctx.tool_call_id)
            try:
                with self._steady(acting, tool, _parsed(arguments), ApprovalRequired) as args:
                    return await self._enforce(
                        AWAITING,
                        acting,
                        tool.qualified_name,
                        args,
                        lambda _: run_tool(tool, ctx, args.values),
                    )
            except (Denied, ApprovalRequired) as error:
                return str(error)
            except Unavailable:
                raise
            except Exception as error:
                if (text := await describe_failure(function_tool=tool, context=ctx, error=error)) is None:
                    raise
                return text

        guarded = copy(tool)
        guarded.on_invoke_tool, guarded.needs_approval = invoke, needs_approval
        return guarded


@dataclass
class _Agent(Agent[Any]):
    guard: Guard = field(kw_only=True)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        self.refuse_bypasses()
        for server in self.mcp_servers:
            watch_errors(server)
        if not isinstance(self.hooks, _Hooks):
            self.hooks = _Hooks(self.hooks or AgentHooks())
        guard, tools = self.guard, list(map(_guardable, await super().get_all_tools(run_context)))
        acting, start = guard._in(run_context), acting_on(guard.gate).task
        ways = [item for item in self.handoffs if isinstance(item, _NarrowingHandoff)]
        routes = [way.route for way in ways if not way.route.is_sealed]
        if routes:
            _require_room_for_tasks(run_context.context)
        _SCHEMAS.set({route.name: await route.schema(AWAITING, acting, start) for route in routes})
        usable = await guard._usable(AWAITING, acting)
        if not usable and run_context.usage.requests and await guard._is_closed(acting):
            # The SDK would answer a paused call with "not found", and the gate's denial says why.
            usable = {tool.qualified_name for tool in tools}
        _HIDDEN.set({tool.qualified_name for tool in tools} - usable)
        shown: list[Tool] = [guard._guarded(tool) for tool in tools if tool.qualified_name in usable]
        for way in ways:
            if way.route.is_sealed and (schema := await way.route.schema(AWAITING, acting)):
                shown.append(guard._sealed(way, schema))
        return shown

    def refuse_bypasses(self) -> None:
        if self.prompt is not None:
            raise bypass("the tools of a stored prompt", "use instructions")
        for tool in map(_guardable, self.tools):
            if _origin(tool) is ToolOriginType.MCP:
                raise bypass(f"the server of the tool {tool.name}", "list the server in mcp_servers")
        if not all(isinstance(item, _NarrowingHandoff) for item in self.handoffs):
            raise bypass(f"a handoff of {self.name}", "make each with guard.handoff")


class _Hooks(AgentHooks[Any]):
    """An agent's own hooks, and the guard's: for the history, and for calls to hidden tools."""

    def __init__(self, own: Any) -> None:
        self.narrowgate_own = own

    def __getattribute__(self, name: str) -> Any:
        if name in ("on_llm_start", "on_llm_end", "narrowgate_own") or name.startswith("__"):
            return super().__getattribute__(name)
        return getattr(self.narrowgate_own, name)

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Any, system_prompt: str | None, input_items: list[Any]
    ) -> None:
        if isinstance(agent, _Agent):
            conversations, acting = agent.guard._conversations, agent.guard._in(context)
            if context.usage.requests == 0:
                await conversations.open(AWAITING, acting, prompt_of(context.turn_input))
            await conversations.note(
                AWAITING, acting, results=result_ids([*context.turn_input, *input_items])
            )
        await self.narrowgate_own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Any, response: Any) -> None:
        if isinstance(agent, _Agent):
            await agent.guard._conversations.note(
                AWAITING, agent.guard._in(context), calls=call_ids(response)
            )
        for call in response.output:
            if call.type == "function_call":
                name = f"{call.namespace}.{call.name}" if call.namespace else call.name
                if isinstance(agent, _Agent) and name in _HIDDEN.get(()):
                    await agent.guard._log_hidden(agent.guard._in(context), name, _parsed(call.arguments))
        await self.narrowgate_own.on_llm_end(context, agent, response)


class _NarrowingHandoff(Handoff[Any, Any]):
    """Runs share this object, while the schema is each task's own: listing an agent's tools sets it."""

    route: handoffs.Handoff
    receiver: Agent[Any]

    @property
    def input_json_schema(self) -> Json:  # type: ignore[override]
        return _SCHEMAS.get({}).get(self.route.name) or {"type": "object", "properties": {}}


def _guardable(tool: Tool) -> FunctionTool:
    if not isinstance(tool, FunctionTool):
        raise bypass(f"the tool {tool.name}")
    if _origin(tool) is ToolOriginType.AGENT_AS_TOOL:
        raise bypass(f"the agent behind the tool {tool.name}", "use guard.handoff")
    return tool


def _origin(tool: FunctionTool) -> ToolOriginType | None:
    origin = get_function_tool_origin(tool)
    return origin.type if origin else None


def _require_room_for_tasks(context: Any) -> None:
    """The SDK saves only the declared fields of a paused run's context."""
    if not (context is None or isinstance(context, MutableMapping) or hasattr(context, _TASKS)):
        advice = f"use a dict, or give {type(context).__name__} the field `{_TASKS}: dict | None = None`"
        raise InvalidInput(f"a run with handoffs keeps its agents' tasks in its context; {advice}")


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments  # not an object, so it is refused


def _refusal_for_the_model(ctx: RunContextWrapper[Any], error: Exception) -> str:
    if not isinstance(error, handoffs.HandoffRefused):
        raise error
    return str(error)
