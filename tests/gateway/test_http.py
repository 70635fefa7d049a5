"""Which requests get in over HTTP. They are handed to the app itself, and no socket is opened."""

import asyncio
from contextlib import asynccontextmanager

import pytest

pytest.importorskip("fastmcp")

import httpx

from narrowgate import InvalidInput
from narrowgate.api.gateway.front import Front
from narrowgate.api.gateway.http import App, Site
from narrowgate.api.gateway.proxy import Gateway
from narrowgate.graph.base.limits import TASK_SESSIONS
from tests.enforce.world import world
from tests.gateway.support import TOOLS

pytestmark = pytest.mark.anyio
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
PUBLIC = "https://tools.example.com"


@asynccontextmanager
async def reaching(host="127.0.0.1", **more):
    gate = world(TOOLS)
    app = App(Front(Gateway(gate, {}), None), gate, Site(host, 8000, "gateway", **more))
    headers = {"accept": "application/json, text/event-stream"} | bearer(gate, "task:alice")
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1:8000")
    async with app.with_sessions.run(), app.without_sessions.run(), client:
        client.headers.update(headers)
        yield client, gate


def bearer(gate, task):
    return {"authorization": f"Bearer {gate.issue_token(task, audience='gateway')}"}


@pytest.mark.parametrize(
    ("host", "public_url", "headers", "status"),
    [
        ("127.0.0.1", None, {"origin": "http://localhost:6274"}, 200),
        ("127.0.0.1", None, {"host": "tools.example.com"}, 421),
        ("127.0.0.1", None, {"origin": PUBLIC}, 403),
        ("127.0.0.1", PUBLIC, {"host": "tools.example.com", "origin": PUBLIC}, 200),
        ("127.0.0.1", "https://Tools.example.com:443/mcp/", {"host": "tools.example.com:443"}, 200),
        ("127.0.0.1", PUBLIC, {"host": "other.example.com"}, 421),
        ("0.0.0.0", None, {"host": "gateway:8000"}, 200),
        ("0.0.0.0", None, {"host": "other.example.com", "origin": "http://other.example.com"}, 403),
        ("::", None, {"origin": "null"}, 403),
        ("0.0.0.0", PUBLIC, {"origin": PUBLIC}, 200),
        ("0.0.0.0", PUBLIC, {"origin": "http://tools.example.com"}, 403),
    ],
)
async def test_the_origin_is_checked_on_any_host(host, public_url, headers, status):
    async with reaching(host, public_url=public_url) as (client, _):
        assert (await client.post("/mcp", json=LIST, headers=headers)).status_code == status


@pytest.mark.parametrize(
    ("public_url", "origin", "path"),
    [
        (None, "http://127.0.0.1:8000", "/mcp"),
        (PUBLIC, PUBLIC, "/mcp"),
        (f"{PUBLIC}/a/mcp", PUBLIC, "/a/mcp"),
    ],
)
async def test_a_refusal_points_to_metadata_that_needs_no_token(public_url, origin, path):
    async with reaching(public_url=public_url, issuer="https://gate.example.com") as (client, _):
        del client.headers["authorization"]
        refusal, place = await client.post(path, json=LIST), f"/.well-known/oauth-protected-resource{path}"
        assert refusal.status_code == 401
        assert refusal.headers["www-authenticate"] == f'Bearer resource_metadata="{origin}{place}"'
        about = (await client.get(place)).json()
    assert (about["resource"], about["authorization_servers"]) == (
        origin + path,
        ["https://gate.example.com"],
    )


async def test_a_batch_is_refused_whole():
    async with reaching() as (client, _):
        assert (await client.post("/mcp", json=[LIST, LIST | {"id": 2}])).status_code == 400


async def test_a_session_is_its_tasks_alone():
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    async with reaching() as (client, gate):
        opened = await client.post("/mcp", json=LIST | {"method": "initialize", "params": hello})
        client.headers["mcp-session-id"] = opened.headers["mcp-session-id"]
        assert (await client.post("/mcp", json=LIST, headers=bearer(gate, "task:bob"))).status_code == 404
        assert (await client.post("/mcp", json=LIST, headers=bearer(gate, "task:alice"))).status_code == 200


async def test_a_task_that_opens_too_many_sessions_loses_its_own_stalest_idle_one():
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    async with reaching() as (client, gate):
        alice, bob = bearer(gate, "task:alice"), bearer(gate, "task:bob")

        async def opened(by):
            answer = await client.post(
                "/mcp", json=LIST | {"method": "initialize", "params": hello}, headers=by
            )
            return by | {"mcp-session-id": answer.headers["mcp-session-id"]}

        async def statuses(*sessions):
            return [(await client.post("/mcp", json=LIST, headers=each)).status_code for each in sessions]

        listening = await opened(alice)
        stream = asyncio.create_task(client.get("/mcp", headers=listening))
        bobs, used, stale, next_stalest = [await opened(by) for by in (bob, alice, alice, alice)]
        await client.delete("/mcp", headers=await opened(alice))
        assert await statuses(used) == [200]
        for _ in range(TASK_SESSIONS - 3):
            await opened(alice)
        assert await statuses(bobs, used, stale, next_stalest, listening) == [200, 200, 404, 200, 200]
        await client.delete("/mcp", headers=listening)
        assert (await stream).status_code == 200


@pytest.mark.parametrize(
    "url", ["tools.example.com", "ftp://a.example", f"{PUBLIC}?a=1", "https://u:p@a.example"]
)
def test_a_public_url_is_a_plain_address(url):
    with pytest.raises(InvalidInput, match="--public-url"):
        Site("127.0.0.1", 0, "gateway", url)
