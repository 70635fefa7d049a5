"""A real A2A server and client, joined in this process."""

import logging
from contextlib import asynccontextmanager

import pytest

pytest.importorskip("a2a")
pytest.importorskip("sse_starlette")

import httpx
from a2a.client import ClientCallContext, ClientConfig, create_client, minimal_agent_card
from a2a.helpers import get_message_text, new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import RequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import CancelTaskRequest, GetTaskRequest, ListTasksRequest, Role, SendMessageRequest, TaskState
from a2a.utils.errors import A2AError
from starlette.applications import Starlette

from narrowgate import InvalidInput, Refused
from narrowgate.api.adapters.a2a import Guard
from tests.adapters.desk import BILLING, PAYOUT, ROOT, TRIAGE, refunds
from tests.enforce.world import SECRET

pytestmark = pytest.mark.anyio
over_each = pytest.mark.parametrize("desk", ["Gate", "Client", "AsyncClient"], indirect=True)
both_ways = pytest.mark.parametrize("streams", [False, True])


class Billing(AgentExecutor):
    """Does what the first message says: a tool's name, and its one argument."""

    def __init__(self, desk, opens_task_first=True):
        self.opens_task_first, self.contexts = opens_task_first, []

        async def refund(order_id, amount):
            desk.ran.append((order_id, amount))

        async def read_ticket(ticket_id):
            desk.ran.append("read_ticket")

        async def look_up(then, *, permit):
            desk.ran.append(permit.credential)
            if then == "raise":
                raise PermissionError(permit.credential)
            return permit.credential

        guard = desk.gate.guard(credentials=lambda binding: SECRET)
        self.tools = {"refund": lambda amount: guard(refund)(900, int(amount))}
        self.tools |= {"read_ticket": guard(read_ticket), "look_up": guard(look_up)}

    async def execute(self, context, event_queue):
        self.contexts.append(context.call_context)
        task = context.current_task or new_task_from_user_message(context.message)
        if self.opens_task_first and not context.current_task:
            await event_queue.enqueue_event(task)
        name, argument = get_message_text(task.history[0]).split()
        await self.tools[name](argument)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.complete(updater.new_agent_message([new_text_part("done")]))

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def served(desk, executor=None, streams=False):
    """Yields a client of billing's server, inside triage's task."""
    card = minimal_agent_card("http://localhost/", ["JSONRPC"])
    card.capabilities.streaming = streams
    handler = Guard(desk.gate, BILLING).wrap(executor or Billing(desk), InMemoryTaskStore(), card)
    app = Starlette(routes=create_jsonrpc_routes(handler, "/"))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
        with desk.acting():
            yield await create_client(card, ClientConfig(httpx_client=http, streaming=streams))
    await handler.aclose()


def handoff(desk, client, **terms):
    return Guard(desk.gate, TRIAGE).handoff(client, to=BILLING, **terms)


def state(task):
    return TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()


def bearing(token):
    return ClientCallContext(service_parameters={"Authorization": f"Bearer {token}"} if token else {})


def token_of_child(desk, agent=BILLING, audience=BILLING):
    child = desk.admin.delegate(ROOT, by=TRIAGE, to=agent, scope=refunds(100))
    return child, desk.admin.issue_token(child, audience=audience)


async def send(client, token):
    request = SendMessageRequest(message=new_text_message("refund 40", role=Role.ROLE_USER))
    return [event async for event in client.send_message(request, context=bearing(token))]


@over_each
@both_ways
async def test_work_runs_in_a_narrower_task_that_closes_with_the_answer(desk, streams):
    async with served(desk, streams=streams) as client:
        billing = handoff(desk, client, scope=refunds(100))
        answers = [await billing.send(text) for text in ("read_ticket 42", "refund 200", "refund 80")]
    assert (list(map(state, answers)), desk.ran) == (["rejected", "rejected", "completed"], [(900, 80)])
    assert get_message_text(answers[0].status.message).startswith("Denied (outside_scope)")
    child = desk.task_of(BILLING)
    assert (child.parent, child.origin, child.state) == (ROOT, "agent", "closed")
    assert [task.id for task in desk.admin.tasks()] == [ROOT]


@over_each
@both_ways
@pytest.mark.parametrize("opens_task_first", [False, True])
async def test_a_call_pauses_until_the_gate_approves_and_runs_once(desk, streams, opens_task_first):
    async with served(desk, Billing(desk, opens_task_first), streams) as client:
        billing = handoff(desk, client, scope=refunds(400))
        paused = await billing.send("refund 300")
        paused = await billing.send("approved", resume=paused)
        assert (state(paused), desk.ran) == ("auth_required", [])
        assert paused.status.message.metadata["approval_id"] == desk.answer().id
        assert state(await billing.send("go on", resume=paused)) == "completed"
        with pytest.raises(Refused, match="task_closed"):
            await billing.send("again", resume=paused)
    assert desk.ran == [(900, 300)]


async def test_a_model_gets_a_schema_and_a_refusal_that_it_can_act_on(desk):
    async with served(desk) as client:
        billing = handoff(desk, client)
        actions = (await billing.schema())["properties"]["scope"]["items"]["properties"]["actions"]
        assert actions["items"]["enum"] == ["look_up", "read_ticket", "refund"]
        with pytest.raises(Refused, match=r"widens_scope.*leaves out this call"):
            await billing.send("refund 80", refunds(900))
        assert state(await billing.send("refund 80", refunds(100))) == "completed"


@both_ways
async def test_only_the_token_of_this_agent_s_live_task_is_admitted(desk, streams):
    closed, stale = token_of_child(desk)
    desk.admin.close_task(closed)
    others = token_of_child(desk, agent=PAYOUT)[1], token_of_child(desk, audience=PAYOUT)[1]
    async with served(desk, streams=streams) as client:
        for token in (None, "made-up", stale, *others):
            with pytest.raises(A2AError, match="bearer token"):
                await send(client, token)
        assert desk.ran == []
        await send(client, token_of_child(desk)[1])
    assert desk.ran == [(900, 40)]


@pytest.mark.parametrize("origin", ["human", "system"])
async def test_work_of_another_origin_is_refused(desk, origin):
    task = desk.admin.start_task(principal="user:alice", agent=BILLING, scope="refund", origin=origin)
    async with served(desk) as client:
        with pytest.raises(A2AError, match="origin agent"):
            await send(client, desk.admin.issue_token(task, audience=BILLING))
    assert desk.ran == []


async def test_a_token_reaches_only_the_work_of_its_own_task(desk):
    async with served(desk) as client:
        paused = await handoff(desk, client, scope=refunds(400)).send("refund 300")
        own, other = desk.admin.issue_token(desk.task_of(BILLING), audience=BILLING), token_of_child(desk)[1]
        for token in (None, other):
            with pytest.raises(A2AError):
                await client.get_task(GetTaskRequest(id=paused.id), context=bearing(token))
            with pytest.raises(A2AError):
                await client.cancel_task(CancelTaskRequest(id=paused.id), context=bearing(token))
        assert not (await client.list_tasks(ListTasksRequest(), context=bearing(other))).tasks
        assert (
            state(await client.cancel_task(CancelTaskRequest(id=paused.id), context=bearing(own)))
            == "canceled"
        )


@pytest.mark.parametrize("then", ["echo", "raise"])
async def test_no_secret_or_token_reaches_an_answer_or_a_log(desk, then, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    tokens, issue, executor = [], desk.gate.issue_token, Billing(desk)
    monkeypatch.setattr(desk.gate, "issue_token", lambda *a, **k: tokens.append(issue(*a, **k)) or tokens[-1])
    async with served(desk, executor) as client:
        try:
            answer = await handoff(desk, client, scope="look_up").send(f"look_up {then}")
        except A2AError as error:
            answer = error
    assert desk.ran == [SECRET] and tokens
    seen = repr([str(answer), caplog.text, desk.whole_log(), executor.contexts])
    assert [secret for secret in (SECRET, *tokens) if secret in seen] == []


async def test_a_library_without_the_hook_is_refused(desk, monkeypatch):
    monkeypatch.delattr(RequestHandler, "on_message_send")
    with pytest.raises(InvalidInput, match="has no on_message_send"):
        Guard(desk.gate, BILLING).wrap(Billing(desk))
