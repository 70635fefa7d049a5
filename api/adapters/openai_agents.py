"""The OpenAI Agents SDK: an Agent whose tools are guarded each time that they are listed."""

import json
import secrets
from collections.abc import Mapping, MutableMapping
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Unpack

from narrowgate.api.adapters import handoffs
from narrowgate.api.adapters.guarding import BaseGuard
from narrowgate.api.adapters.libraries import bypass, extra
from narrowgate.api.enforce import ApprovalRequired, Denied, Permit
from narrowgate.api.enforce.guard import Acting, acting_on
from narrowgate.api.enforce.routine import Enforcement
from narrowgate.api.enforce.waiting import AWAITING
from narrowgate.api.gate.tasks import Scope
from narrowgate.graph.errors import InvalidInput, Unavailable
from narrowgate.graph.values import Json

with extra("openai-agents"):
    from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Tool, handoff
    from agents.tool import maybe_invoke_function_tool_failure_error_function as describe_failure
    from agents.tool import set_function_tool_failure_error_function as set_failure_function
    from agents.tool_context import ToolContext
    from agents.util._approvals import evaluate_function_tool_approval

    from narrowgate.api.adapters.arguments import as_run

__all__ = ["Guard"]
_TASKS = "narrowgate_tasks"  # in the run's context, which the SDK saves with a paused run
_SCHEMAS: ContextVar[Json] = ContextVar("narrowgate_handoff_schemas")


class Guard(BaseGuard):
    _hooks: ClassVar = {Agent: ("get_all_tools",), Handoff: ("failure_error_function",)}

    def wrap(self, agent: Agent[Any]) -> Agent[Any]:
        """A guarded copy of `agent`. Its clones are guarded too."""
        if type(agent) is not Agent:
            raise bypass(f"what {type(agent).__name__} adds", "wrap a plain Agent")
        guarded = _Agent(**{f.name: getattr(agent, f.name) for f in fields(agent) if f.init}, guard=self)
        guarded.tools, guarded.handoffs = list(agent.tools), list(agent.handoffs)
        guarded.refuse_bypasses(guarded.tools)
        return guarded

    def handoff(
        self, agent: Agent[Any], *, to: str, scope: Scope | None = None, **options: Unpack[handoffs.Options]
    ) -> Handoff[Any, Any]:
        """A handoff to `agent`, which is guarded as `to`: into a narrower task, or back to its own."""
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
            return await route.schema(AWAITING, self._in(ctx), acting_on(self.gate).task) is not None

        made = handoff(agent, tool_name_override=route.name, tool_description_override=route.description)
        made.__class__ = _Handoff
        vars(made).update(route=route, on_invoke_handoff=transfer, is_enabled=is_enabled)
        made.strict_json_schema, made.failure_error_function = False, _refusal_for_the_model
        return made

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

    async def _prepared(self, acting: Acting, tool: FunctionTool, args: Any) -> Enforcement:
        args, objection = as_run(tool.params_json_schema, args)
        enforcement = Enforcement(self.gate, self._call(acting, tool.qualified_name, args), AWAITING)
        if objection:
            await enforcement.preview(objection)
        return enforcement

    async def _waits(self, acting: Acting, tool: FunctionTool, args: Any) -> bool:
        """Whether the call needs approval. If so it is put in the queue, as the run is about to pause."""
        try:
            enforcement = await self._prepared(acting, tool, args)
            decision = await enforcement.preview()
            if decision.outcome != "approval_required" or decision.approval_id:
                return decision.outcome == "approval_required"
            await enforcement.authorize()
            await enforcement.complete("failed", error="not run")  # the policy has just changed
        except ApprovalRequired:
            return True
        except Denied:
            pass  # the call itself tells the model why
        return False

    def _guarded(self, tool: FunctionTool) -> FunctionTool:
        # The SDK turns a tool's error into a result, which would be recorded as a success.
        raising, guarded = set_failure_function(copy(tool), None), copy(tool)

        async def needs_approval(ctx: RunContextWrapper[Any], args: Json, call_id: str) -> bool:
            if await self._waits(self._in(ctx), tool, args):
                return True
            own = await evaluate_function_tool_approval(tool, ctx, json.dumps(args), call_id)
            return own.outcome != "invoke"

        async def invoke(ctx: ToolContext[Any], arguments: str) -> Any:
            acting = self._in(ctx)

            async def run(permit: Permit) -> Any:
                with self._inside(acting, permit):
                    return await raising.on_invoke_tool(ctx, json.dumps(permit.args))

            try:
                return await (await self._prepared(acting, tool, _parsed(arguments))).run(run)
            except (Denied, ApprovalRequired) as error:
                return str(error)
            except Unavailable:
                raise
            except Exception as error:
                if (text := await describe_failure(function_tool=tool, context=ctx, error=error)) is None:
                    raise
                return text

        guarded.on_invoke_tool, guarded.needs_approval = invoke, needs_approval
        return guarded


@dataclass
class _Agent(Agent[Any]):
    guard: Guard = field(kw_only=True)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        guard, tools = self.guard, self.refuse_bypasses(await super().get_all_tools(run_context))
        acting, start = guard._in(run_context), acting_on(guard.gate).task
        routes = [item.route for item in self.handoffs if isinstance(item, _Handoff)]
        if routes:
            _require_room_for_tasks(run_context.context)
        _SCHEMAS.set({route.name: await route.schema(AWAITING, acting, start) for route in routes})
        usable = await guard._usable(AWAITING, acting)
        return [guard._guarded(tool) for tool in tools if tool.qualified_name in usable]

    def refuse_bypasses(self, tools: list[Any]) -> list[FunctionTool]:
        if self.prompt is not None:
            raise bypass("the tools of a stored prompt", "use instructions")
        for tool in tools:
            if not isinstance(tool, FunctionTool):
                raise bypass(f"the tool {tool.name}")
            if tool._is_agent_tool:
                raise bypass(f"the agent behind the tool {tool.name}", "use guard.handoff")
        if not all(isinstance(item, _Handoff) for item in self.handoffs):
            raise bypass(f"a handoff of {self.name}", "make each with guard.handoff")
        return tools


class _Handoff(Handoff[Any, Any]):
    """Runs share this object, while the schema is each task's own: listing an agent's tools sets it."""

    route: handoffs.Handoff

    @property
    def input_json_schema(self) -> Json:  # type: ignore[override]
        return _SCHEMAS.get({}).get(self.route.name) or {"type": "object", "properties": {}}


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
