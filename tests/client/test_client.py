"""A client's answer is to its own request, in whatever process or event loop, and only once awaited."""

import asyncio
import inspect
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from narrowgate import AsyncClient, Client, InvalidInput, Unavailable
from narrowgate.api.enforce import ToolCall, aenforce, arun_plan, asurvivors
from narrowgate.api.wire import NONCE
from narrowgate.api.wire.operation import OPERATIONS
from tests.http.conftest import CHILD, REFUND, ROOT
from tests.store.support import in_processes

httpx = pytest.importorskip("httpx")


def done(result):
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def refund(client, amount):
    return client.check("agent:billing", "refund", None, CHILD, {"order_id": 900, "amount": amount})


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_forked_workers_share_a_client_that_was_used_before(server, runtime, kind):
    def work(number):
        amounts = [(40, 9_000)[(number + turn) % 2] for turn in range(25)]
        wrong = [amount for amount in amounts if done(refund(client, amount)).allowed != (amount == 40)]
        done(client.close())
        return wrong

    client = kind(server.url, runtime)
    assert done(refund(client, 40))
    assert in_processes(work, 4) == [[]] * 4
    assert done(refund(client, 40))
    done(client.close())


@contextmanager
def one_answer_behind(server):
    """A proxy that answers a connection's first request rightly, and each later one as the one before."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, kept = "HTTP/1.1", None

        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"] or 0))
            fresh = server.http.request(self.command, self.path, content=body, headers=self.headers.items())
            answer, self.kept = self.kept or fresh, fresh
            self.send_response_only(answer.status_code)
            for header in answer.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("kind", [Client, AsyncClient])
@pytest.mark.parametrize(
    "ask",
    [
        lambda client, n: refund(client, (40, 9_000)[n]),
        lambda client, n: client.authorize(**REFUND | {"args": {"order_id": 900, "amount": 40 + n}}),
        lambda client, n: client.filter(f"user:{('alice', 'nobody')[n]}", "read_ticket", ["ticket:42"]),
        lambda client, n: client.task((ROOT, CHILD)[n]),
        lambda client, n: client.issue_token((ROOT, CHILD)[n]),
        lambda client, n: client.close_task((CHILD, ROOT)[n]),
    ],
    ids=["check", "authorize", "filter", "task", "issue_token", "close_task"],
)
def test_an_answer_to_another_request_is_refused_and_its_connection_dropped(server, runtime, kind, ask):
    async def settled(result):
        return await result if inspect.iscoroutine(result) else result

    async def run(client):
        await settled(ask(client, 0))
        with pytest.raises(Unavailable, match="to another request"):
            await settled(ask(client, 1))
        assert (await settled(client.task(ROOT))).id == ROOT
        await settled(client.close())

    with one_answer_behind(server) as url:
        asyncio.run(run(kind(url, runtime, retries=0)))


def test_every_route_repeats_the_nonce_even_in_an_error(server, admin):
    for route in [call.route for call in OPERATIONS.values()] + ["GET /nowhere"]:
        for key in (admin, None):
            assert server.ask(key, route, headers={NONCE: "n1"}).headers[NONCE] == "n1"


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_nothing_that_decides_is_true_before_it_is_awaited(gate, runtime):
    client = AsyncClient("http://127.0.0.1:1", runtime)

    @gate.guard
    async def search_docs(): ...

    starts = {call.name: getattr(client, call.name) for call in OPERATIONS.values()} | {
        "search_docs": search_docs
    }
    for name, start in starts.items():
        assert inspect.iscoroutinefunction(start)
        with pytest.raises(TypeError, match=rf"{name}\(\) has no answer until it is awaited"):
            bool(start())
    for pending in (
        aenforce(gate, ToolCall("user:a", "b", None, {}), search_docs),
        arun_plan([]),
        asurvivors([]),
    ):
        with pytest.raises(TypeError, match="awaited"):
            bool(pending)


def test_every_way_to_wait_for_a_call_works(server, runtime):
    async def run():
        async with client, asyncio.TaskGroup() as group:
            cancelled = asyncio.create_task(refund(client, 40))
            cancelled.cancel()
            elsewhere = asyncio.run_coroutine_threadsafe(refund(client, 40), asyncio.get_running_loop())
            answers = [
                await refund(client, 40),
                await asyncio.create_task(refund(client, 40)),
                await group.create_task(refund(client, 40)),
                await asyncio.wait_for(refund(client, 40), 60),
                await asyncio.shield(refund(client, 40)),
                await asyncio.wrap_future(elsewhere),
                *await asyncio.gather(refund(client, 40), refund(client, 9_000)),
            ]
            assert cancelled.cancelled()
            return [answer.allowed for answer in answers]

    client = AsyncClient(server.url, runtime)
    assert asyncio.run(refund(client, 40))
    assert asyncio.run(run()) == [True] * 7 + [False]


@pytest.mark.parametrize("timeout", ["30s", 0, -1, float("nan")])
def test_a_timeout_is_a_number_of_seconds(timeout):
    with pytest.raises(InvalidInput, match="timeout is a number of seconds"):
        Client("http://127.0.0.1:8700", "key", timeout=timeout)
