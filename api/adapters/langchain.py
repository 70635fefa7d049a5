"""LangChain and LangGraph: a middleware for `create_agent`, whose tool hooks also fit a `ToolNode`."""

from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, NoReturn, Unpack
from urllib.parse import quote

from narrowgate.api.adapters.arguments import Arguments
from narrowgate.api.adapters.guarding import BaseGuard, is_answer, pause_details
from narrowgate.api.adapters.handoffs import Handoff, HandoffRefused, Options
from narrowgate.api.adapters.libraries import bypass, extra
from narrowgate.api.enforce import ApprovalRequired, Denied, Permit
from narrowgate.api.enforce.waiting import AWAITING, BLOCKING, Blocking, run_now
from narrowgate.graph.base.task import Scope
from narrowgate.graph.base.terms import Objection

with extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
    from langchain_core.messages import ToolMessage
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.errors import GraphBubbleUp, GraphInterrupt
    from langgraph.types import interrupt

    from narrowgate.api.adapters.langchain_messages import call_ids, data_of, prompt_of, result_ids
    from narrowgate.api.adapters.langchain_tools import (
        arguments_of,
        holds_error,
        renew_injected,
        settled,
        watched,
    )

__all__ = ["Guard"]
Handler = Callable[[Any], Any]


class _Inert(BaseTool):
    def _run(self, *args: Any, **kwargs: Any) -> NoReturn:  # the method that LangChain has every tool define
        raise bypass(self.name, "give its agent the Guard as middleware")


class _Transfer(_Inert):
    """Stands for a handoff among an agent's tools. Its guard runs it."""

    route: Any
    agent: Any


class _StandIn(_Inert):
    """Takes a tool's place in the ToolNode, to get its call with all that LangGraph injects."""

    tool: Any
    func: Any  # LangGraph reads what to inject from this too
    answer: Any

    def get_input_schema(self, config: Any = None) -> Any:
        return self.tool.get_input_schema(config)

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return run_now(self.answer(input, config))

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return await self.answer(input, config)


class Guard(BaseGuard, AgentMiddleware[Any, Any]):
    """List it last in `middleware`, so that nothing changes or repeats a call that it has authorized."""

    _hooks: ClassVar = {
        AgentMiddleware: ("wrap_model_call", "awrap_model_call", "wrap_tool_call", "awrap_tool_call")
    }

    @property
    def name(self) -> str:
        return _middleware_name(self.subject)

    def handoff(
        self, agent: Any, *, to: str, scope: Scope | None = None, **options: Unpack[Options]
    ) -> BaseTool:
        """A tool that runs `agent`, which is guarded as `to`, in a narrower task."""
        route = Handoff(self.gate, to, scope, options)
        if f"{_middleware_name(route.to)}.before_agent" not in getattr(agent, "nodes", ()):
            raise bypass(f"the agent for {to}", f"make it with create_agent and a Guard for {to}")
        unset = {"type": "object", "properties": {}}
        return _Transfer(
            name=route.name, description=route.description, args_schema=unset, route=route, agent=agent
        )

    def before_agent(self, state: Any, runtime: Any) -> None:
        run_now(self._open(BLOCKING, state))

    async def abefore_agent(self, state: Any, runtime: Any) -> None:
        await self._open(AWAITING, state)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        return run_now(self._noted(BLOCKING, handler(run_now(self._filtered(BLOCKING, request)))))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        return await self._noted(AWAITING, await handler(await self._filtered(AWAITING, request)))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return run_now(self._answer(BLOCKING, request, handler))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return await self._answer(AWAITING, request, handler)

    async def _open(self, wait: Blocking, state: Any) -> None:
        await self._conversations.open(wait, self._acting(), prompt_of(state["messages"]))
        # Now, as other middleware may trim or summarize them before the model is asked.
        await self._conversations.note(wait, self._acting(), results=result_ids(state))

    async def _noted(self, wait: Blocking, response: Any) -> Any:
        await self._conversations.note(wait, self._acting(), calls=call_ids(response.result))
        return response

    async def _filtered(self, wait: Blocking, request: ModelRequest[Any]) -> ModelRequest[Any]:
        acting = self._acting()
        await self._conversations.note(wait, acting, results=result_ids(request.messages))
        usable, shown = await self._usable(wait, acting), list[Any]()
        for tool in request.tools:
            if not isinstance(tool, BaseTool):
                raise bypass(f"the provider's tool {tool.get('name') or tool.get('type') or ', '.join(tool)}")
            if not isinstance(tool, _Transfer):
                shown += [tool] * (tool.name in usable)
            elif schema := await tool.route.schema(wait, acting):
                shown.append(tool.model_copy(update={"args_schema": schema}))
        return request.override(tools=shown)

    async def _answer(self, wait: Blocking, request: ToolCallRequest, handler: Handler) -> Any:
        # Only the innermost hook is handed the ToolNode's own function.
        if not handler.__module__.startswith("langgraph."):
            raise bypass("middleware that is listed after the Guard", "list the Guard last")
        # A plain ToolNode has no other hook, and a paused run may be resumed in any task.
        shown, made = result_ids(request.state), [str(request.tool_call["id"])]
        await self._conversations.note(wait, self._acting(), results=shown, calls=made)
        tool = request.tool
        if tool is None:
            unknown = Objection("unknown_tool", "this agent has no such tool")
            args = Arguments(request.tool_call["args"], objection=unknown)
            enforcement = self._enforcement(wait, self._acting(), request.tool_call["name"], args)
            return await _told(request, enforcement.preview())
        if isinstance(tool, _Transfer):
            return await _told(request, self._transfer(wait, request, tool))
        stand_in = _StandIn(
            name=tool.name,
            description=tool.description,
            tool=tool,
            func=getattr(tool, "func", None) or getattr(tool, "coroutine", None),
            answer=lambda call, config: _told(request, self._call(wait, request, call, config)),
        )
        return await wait.call(handler, request.override(tool=stand_in))

    async def _call(self, wait: Blocking, request: Any, call: Any, config: Any) -> Any:
        acting, tool, reply = self._acting(), request.tool, None
        asked = request.tool_call["args"]
        fresh = arguments_of(tool, asked, call)

        async def run(permit: Permit) -> Any:
            nonlocal reply
            returned: list[Any] = []
            try:
                with settled(tool, call, args.values) as exact:
                    own = watched(tool, returned) if "vouches" in (permit.decision.flow or ()) else tool
                    reply = await wait.call(own.ainvoke if wait is AWAITING else own.invoke, exact, config)
            except GraphBubbleUp:
                permit.sent = False  # the tool paused the run, and LangGraph will start it again
                raise
            except ToolException as error:
                permit.is_error = is_answer(error)
                raise
            permit.is_error |= holds_error(reply, call["id"])
            permit.data = data_of(reply, call["id"], returned)
            return reply.content if isinstance(reply, ToolMessage) else reply

        with self._waiting.steady((acting.run, tool.name, asked), fresh, ApprovalRequired) as args:
            renew_injected(tool, args, fresh)
            result = await self._enforce(wait, acting, call["name"], args, run)
        return reply.model_copy(update={"content": result}) if isinstance(reply, ToolMessage) else result

    async def _transfer(self, wait: Blocking, request: ToolCallRequest, tool: _Transfer) -> ToolMessage:
        asked, runtime, route = request.tool_call, request.runtime, tool.route
        # The step's namespace outlasts a pause and a restart, so the sub-agent resumes in the same task.
        key = f"{runtime.config['configurable']['checkpoint_ns']} {asked['id']}"
        async with route.visit(wait, self._acting(), asked["args"], key) as visit:
            invoke = tool.agent.ainvoke if wait is AWAITING else tool.agent.invoke
            prompt = {"messages": [{"role": "user", "content": route.prompt(asked["args"]["request"])}]}

            async def work() -> Any:
                state = await wait.call(invoke, prompt, context=runtime.context)
                return (route.is_sealed and state.get("structured_response")) or str(
                    state["messages"][-1].text
                )

            try:
                # Only a pause gets out of a sealed child: a Command for its parent's graph carries text.
                answer = route.sealed_answer(wait, visit, work, GraphInterrupt) if route.is_sealed else work()
                return _message(request, await answer)
            except GraphBubbleUp:
                visit.is_paused = True
                raise


def _middleware_name(subject: str) -> str:
    return f"Guard[{quote(subject)}]"  # it becomes a node's name, which has no colon


async def _told(request: ToolCallRequest, work: Awaitable[Any]) -> Any:
    """The work's result. A denial goes to the model, and a wait for approval pauses the run."""
    try:
        return await work
    except (Denied, HandoffRefused) as error:
        return _message(request, str(error), status="error")
    except ApprovalRequired as waiting:
        details = pause_details(waiting)
    # A resumed run starts this hook again and asks the gate. To get here is to be unapproved still.
    while True:
        interrupt(details)


def _message(request: ToolCallRequest, text: str, **more: Any) -> ToolMessage:
    return ToolMessage(text, name=request.tool_call["name"], tool_call_id=request.tool_call["id"], **more)
