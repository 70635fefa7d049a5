import asyncio
import logging
import sys

import pytest

pytest.importorskip("fastmcp")

from fastmcp import Client
from mcp import MCPError

from narrowgate import InvalidInput
from narrowgate.api.gateway.server import front
from narrowgate.api.gateway.settings import secrets_in
from tests.enforce.world import SECRET, activate, bind, entry, needs, outcomes, records, rule, world
from tests.gateway import desk as desk_script
from tests.gateway.desk import tool
from tests.gateway.support import TOOLS, details, gateway_to, text

pytestmark = pytest.mark.anyio
OPENED = {
    "resources/read": {"resource": "mcp:{server}", "args": ["uri"]},
    "prompts/get": {"resource": "mcp:{server}", "args": ["name", "arguments"]},
}


def helper(gate, scope):
    return gate.delegate("task:alice", by="agent:bot", to="agent:helper", scope=scope).id, "agent:helper"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_only_the_tasks_tools_are_listed_and_a_hidden_one_is_still_checked(desk, mode):
    gate = world(TOOLS)
    desk.tools = [tool("unmodelled"), tool("write"), tool("read", "Reads a ticket.")]  # two pages
    async with (
        gateway_to(gate, {"desk": desk}) as session,
        session.client(*helper(gate, "read"), mode=mode) as client,
    ):
        (listed,) = await client.list_tools()
        assert (listed.name, listed.description) == ("read", "Reads a ticket.")
        assert listed.input_schema == desk.tools[2].input_schema
        assert (await client.call_tool("read", {"ticket": 1})).structured_content == {"ok": True}
        for name, reason in {
            "write": "outside_scope",
            "unmodelled": "unknown_tool",
            "x": "unknown_tool",
        }.items():
            result = await client.call_tool_mcp(name, {"ticket": 1})
            assert result.is_error and text(result).startswith(f"Denied ({reason}): ")
            assert "\n" not in text(result) and gate.explain(details(result)["decision_id"])
    assert desk.calls == [("read", {"ticket": 1}, None)]


async def test_a_clash_is_an_error_unless_a_prefix_is_set(desk, second_desk):
    gate = world(TOOLS | {"eu_read": {}, "other": {}})
    second_desk.tools = [tool("read")]
    with pytest.raises(InvalidInput, match=r"us and eu .*'read'.*prefix"):
        async with gateway_to(gate, {"us": desk, "eu": second_desk}):
            pass
    async with gateway_to(gate, {"us": desk, "eu": {"url": second_desk.url, "prefix": "eu_"}}) as session:
        assert await session.tools() == ["read", "write", "eu_read"]
        await session.call("eu_read")
    assert (desk.calls, [call[0] for call in second_desk.calls]) == ([], ["read"])


async def test_a_server_cannot_take_over_anothers_name_later(desk, second_desk):
    second_desk.tools = []
    async with gateway_to(world(TOOLS), {"late": second_desk, "desk": desk}) as session:
        second_desk.tools = [tool("read")]
        assert await session.tools() == ["read", "write"]
        desk.is_down = True
        assert await session.tools() == []
        assert details(await session.call("read"))["reason"] == "tool_unavailable"
    assert second_desk.calls == []


async def test_arguments_that_do_not_fit_the_schema_are_never_sent(desk):
    gate = world(TOOLS)
    async with gateway_to(gate, {"desk": desk}) as session:
        assert (
            await session.says("write", do=[SECRET])
            == "Denied (invalid_arguments): do: must meet type: string"
        )
    assert (desk.calls, outcomes(gate)) == ([], ["refused"])


@pytest.mark.parametrize("do", ["fail", "raise", "hang"])
async def test_a_write_that_goes_wrong_is_unknown_and_is_not_sent_again(desk, do):
    limit = rule("tool_execution", 'args.do == "hang"', "constrain", timeout_seconds=1)
    gate = world(TOOLS, control_checkpoints=limit)
    async with gateway_to(gate, {"desk": desk}) as session:
        result = await session.call("write", do=do)
        assert result.is_error and ("Timed out" if do == "hang" else "no luck") in text(result)
        assert details(await session.call("write", do=do))["reason"] == "side_effect_unknown"
        assert await session.says("write", do="well") == "write done"
    assert outcomes(gate) == ["unknown", "succeeded"]


async def test_parallel_calls_share_a_budget_exactly(desk):
    gate = world(TOOLS)
    gate.start_task(principal="user:alice", agent="agent:bot", scope="*", id="task:few", budget={"steps": 3})
    async with gateway_to(gate, {"desk": desk}) as session, session.client("task:few") as client:
        await asyncio.gather(*(client.call_tool_mcp("write", {"ticket": n}) for n in range(6)))
    assert len(desk.calls) == 3


async def test_resources_and_prompts_are_closed_unless_granted(desk):
    gate = world(TOOLS | OPENED)
    public = {"actions": "resources/read", "args": {"uri": {"glob": "desk://public/*"}}}
    granted = helper(gate, [public, {"actions": "prompts/get", "args": {"name": "greet"}}])
    async with gateway_to(gate, {"desk": {"url": desk.url, "prefix": "d_"}}) as session:
        async with session.client(*helper(gate, "read")) as client:
            lists = (client.list_resources, client.list_resource_templates, client.list_prompts)
            assert [await each() for each in lists] == [[], [], []]
            for attempt in (client.read_resource("desk://public/faq"), client.get_prompt("d_greet")):
                with pytest.raises(MCPError, match="outside_scope"):
                    await attempt
        async with session.client(*granted) as client:
            assert [item.uri for item in await client.list_resources()] == ["desk://public/faq"]
            assert [item.name for item in await client.list_resource_templates()] == ["page"]
            assert [item.name for item in await client.list_prompts()] == ["d_greet"]
            assert (await client.read_resource("desk://public/hours"))[0].text == "the text"
            assert (await client.get_prompt("d_greet", {"who": "Al"})).messages[0].content.text == "Hello, Al"
            for uri in ("desk://private/pay", "desk://public/%2e%2e/private/pay"):
                with pytest.raises(MCPError, match="Denied") as raised:
                    await client.session.read_resource(uri)
                assert raised.value.code == -32001
            with pytest.raises(MCPError, match="outside_scope"):
                await client.get_prompt("d_fire")
    assert desk.calls == ["desk://public/hours", "greet"]


@pytest.mark.parametrize(
    ("handling", "listed", "says"),
    [
        ("deny", 0, "shadow_mcp_server"),
        ("require_approval", 2, "Approval required"),
        ("audit", 2, "read done"),
    ],
)
async def test_the_registry_decides_about_an_unlisted_server(desk, handling, listed, says):
    mcp = {"approved_servers": {"other": {"mcp_server_owner": "ops"}}, "shadow_mcp_handling": handling}
    async with gateway_to(world(TOOLS, policy={"mcp": mcp}), {"desk": desk}) as session:
        assert len(await session.tools()) == listed
        assert says in await session.says("read")


@pytest.mark.parametrize(
    ("registered", "catalog", "reason"),
    [
        ({}, {"allowed_egress": ["desk.example"]}, "egress_not_allowed"),
        ({}, {"allowed_egress": ["desk.example"], "credential": needs()}, "egress_not_allowed"),
        ({"url": "https://desk.example/mcp"}, {"credential": needs()}, "mcp_server_mismatch"),
        ({"mcp_auth_mode": "oauth"}, {}, "mcp_auth_mode_mismatch"),
    ],
)
async def test_a_server_that_is_not_what_policy_says_gets_no_call_or_credential(
    desk, registered, catalog, reason
):
    mcp = {"approved_servers": {"desk": {"mcp_server_owner": "ops"} | registered}}
    gate = world(TOOLS, policy={"mcp": mcp}, capabilities={"read": entry(mcp_server="desk", **catalog)})
    bind(gate, "user:alice")
    async with gateway_to(gate, {"desk": desk}, credentials=lambda binding: SECRET) as session:
        await session.tools()
        assert details(await session.call("read"))["reason"] == reason
    assert desk.calls == [] and SECRET not in repr(desk.headers)


async def test_a_users_credential_replaces_the_shared_one_and_never_falls_back_on_it(desk):
    gate = world(TOOLS, capabilities={"read": entry(mcp_server="desk", credential=needs())})
    bind(gate, "user:alice")
    servers = {"desk": {"url": desk.url, "headers": {"Authorization": "Bearer shared"}}}
    async with gateway_to(gate, servers, credentials=lambda binding: binding.credential_ref) as session:
        await session.call("read")
        assert details(await session.call("read", "task:bob"))["reason"] == "credential_missing"
        assert await session.tools("task:bob") == []
    assert desk.calls == [("read", {"ticket": 1}, "Bearer alice-key")]


@pytest.mark.parametrize("source", ["resolver", "settings"])
async def test_a_planted_secret_is_in_no_log_error_trace_or_cache_key(
    desk, tmp_path, caplog, monkeypatch, source
):
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    from opentelemetry import trace
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    caplog.set_level(logging.INFO)
    provider, spans = sdk.TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    # A provider can be set only once in a process, so each tracer is pointed at this one for the test.
    monkeypatch.setattr(trace.ProxyTracer, "_tracer", property(lambda _: provider.get_tracer("test")))
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/alice-key").write_text(f'{{"access_token": "{SECRET}"}}\n')
    is_bound = source == "resolver"
    gate = world(
        TOOLS,
        url=tmp_path / "store.db",
        capabilities={"read": entry(mcp_server="desk", **({"credential": needs()} if is_bound else {}))},
        policy={
            "mcp": {"approved_servers": {"desk": {"mcp_server_owner": "x"}}, "catalog_cache_ttl_ms": 9999}
        },
        control_checkpoints=rule("output", 'facts.output.contains("never")', "deny"),
    )
    bind(gate, "user:alice")
    desk.hints = {"ttl_ms": 60_000}
    server = {"url": desk.url} | ({} if is_bound else {"auth": SECRET})
    async with gateway_to(
        gate, {"desk": server}, credentials=secrets_in(str(tmp_path / "secrets"))
    ) as session:
        results = [await session.call("read", do=do) for do in ("well", "echo", "fail", "raise")]
        cache = session.gateway.catalogs.kept
    gate.close()
    assert [call[2] for call in desk.calls] == [f"Bearer {SECRET}"] * 4 and cache
    assert all(("secret_in_output" if is_bound else "[redacted]") in text(result) for result in results[1:])
    # The desk runs in this process too, and what it says of itself is its own affair.
    ours = [span.to_json() for span in spans.get_finished_spans() if not _is_the_desks(span)]
    assert any("tools/call" in span for span in ours)
    lines = [record.getMessage() for record in caplog.records]
    stored = [file.read_bytes() for file in tmp_path.glob("store.db*")]
    for place in (results, cache, ours, lines, stored):
        assert SECRET not in repr(place)


def _is_the_desks(span):
    return (
        span.kind.name == "SERVER" and "network.transport" in span.attributes and "no luck" in span.to_json()
    )


async def test_a_local_server_gets_its_credential_in_its_environment_and_is_restarted(monkeypatch):
    gate = world(TOOLS)
    monkeypatch.setenv("DESK_KEY", "the gateway's own environment")
    local = {"command": sys.executable, "args": [desk_script.__file__]}
    async with gateway_to(
        gate, {"desk": local | {"credential_env": "DESK_KEY"}}, credentials=lambda _: SECRET
    ) as session:
        assert (await session.call("write", do="exit")).is_error
        assert await session.says("write", do="length") == "0"
        activate(gate, capabilities={"read": entry(credential=needs("agent", "secret"))})
        bind(gate, "agent:bot", "secret")
        assert await session.says("read", do="length") == str(len(SECRET))
    assert outcomes(gate) == ["unknown", "succeeded", "succeeded"]


async def test_observing_lets_all_through_logs_it_and_spends_nothing(desk, caplog):
    gate = world(TOOLS, capabilities={"read": entry(approval="manager"), "write": entry("write")})
    who = helper(gate, "read")
    async with gateway_to(gate, {"desk": desk}, observe=True) as session:
        assert await session.tools(*who) == ["read", "write"]
        assert [await session.says(name, *who) for name in ("write", "read")] == ["write done", "read done"]
    logged = [(record.outcome, record.details["facts"]["observed"]) for record in records(gate, "check")]
    assert logged == [("deny", True), ("approval_required", True)]
    assert (gate.approvals(), records(gate, "authorize")) == ([], [])
    assert "NOT ENFORCED: 'write' would be deny (outside_scope)" in caplog.text


async def test_nothing_is_sent_when_the_store_is_gone(desk, tmp_path):
    gate = world(TOOLS, url=tmp_path / "store.db")
    async with gateway_to(gate, {"desk": desk}) as session:
        gate.close()
        result = await session.call("read")
    assert result.is_error and text(result).startswith("Unavailable") and desk.calls == []


async def test_a_request_with_no_token_has_no_caller(desk):
    async with gateway_to(world(TOOLS), {"desk": desk}) as session:
        async with Client(front(session.gateway, None, "gateway")) as client:
            with pytest.raises(MCPError, match="task token"):
                await client.list_tools()
