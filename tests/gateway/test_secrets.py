"""Nothing of a caller's goes upstream, and no secret of a server's comes back or is written down."""

import logging
import sys

import pytest

pytest.importorskip("fastmcp")

from narrowgate.api.gateway.settings import secrets_in
from tests.enforce.world import SECRET, bind, entry, needs, rule, world
from tests.gateway import desk as desk_script
from tests.gateway.desk import tool
from tests.gateway.support import TOOLS, gateway_to
from tests.store.support import all_stored_in

pytestmark = pytest.mark.anyio


@pytest.fixture
def spans(monkeypatch):
    sdk = pytest.importorskip("opentelemetry.sdk.trace")
    from opentelemetry import trace
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from opentelemetry.sdk.trace.sampling import ALWAYS_ON

    provider, exporter = sdk.TracerProvider(ALWAYS_ON), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # A provider can be set only once in a process, so each tracer is pointed at this one for the test.
    for name in ("start_span", "start_as_current_span"):
        monkeypatch.setattr(trace.ProxyTracer, name, getattr(provider.get_tracer("test"), name))
    return exporter


@pytest.mark.parametrize("observe", [False, True])
@pytest.mark.parametrize("source", ["resolver", "settings"])
async def test_a_planted_secret_is_in_no_log_error_trace_or_cache_key(
    tmp_path, caplog, capfd, spans, source, observe
):
    """The server is a process of its own, which says its secret in results, errors, listings and its log."""
    caplog.set_level(logging.INFO)
    (tmp_path / "alice-key").write_text(f'{{"access_token": "{SECRET}"}}\r\n', encoding="utf-8-sig")
    is_bound = source == "resolver"
    needed = {"credential": needs()} if is_bound else {}
    gate = world(
        TOOLS,
        url=tmp_path / "store.db",
        capabilities={"read": entry(mcp_server="desk", timeout_seconds=120, **needed)},
        policy={
            "mcp": {"approved_servers": {"desk": {"mcp_server_owner": "x"}}, "catalog_cache_ttl_ms": 600_000}
        },
        control_checkpoints=rule("output", 'facts.output.contains("never")', "deny"),
    )
    bind(gate, "user:alice")
    server = {"command": sys.executable, "args": [desk_script.__file__, "--indiscreet"]}
    server |= {"credential_env": "DESK_TOKEN"} if is_bound else {"env": {"DESK_TOKEN": SECRET}}
    options = {"credentials": secrets_in(str(tmp_path)), "observe": observe}
    async with gateway_to(gate, {"desk": server}, **options) as session:
        results = [await session.says("read", do="echo"), await session.fails("read", do="raise")]
        async with session.client() as client:
            listed = await client.list_tools()
        cache = session.gateway.directory.catalogs.kept
    gate.close()
    assert all("[redacted]" in result for result in results)
    traced = [span.to_json() for span in spans.get_finished_spans()]
    places = {"listing": listed, "cache": cache, "trace": traced, "log": caplog.text}
    assert [name for name, place in places.items() if "[redacted]" not in repr(place)] == []
    places |= {"results": results, "printed": capfd.readouterr()}
    places["store"] = all_stored_in(tmp_path, "store.db*")
    assert [name for name, place in places.items() if SECRET in repr(place)] == []


@pytest.mark.parametrize(
    "settings",
    [
        lambda url: {"url": url, "auth": SECRET},
        lambda url: {"url": url, "headers": {"X-API-Key": SECRET}},
        lambda url: {"url": f"{url}?team=7&api_key={SECRET}"},
    ],
    ids=["auth", "header", "query"],
)
async def test_a_remote_servers_secret_does_not_come_back(desk, settings):
    desk.tools = [tool("read", f"Signs in with {SECRET}.")]
    async with gateway_to(world(TOOLS), {"desk": settings(desk.url)}) as session, session.client() as client:
        assert (await client.list_tools())[0].description == "Signs in with [redacted]."


async def test_a_callers_trace_headers_do_not_go_upstream(desk, spans):
    parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    meta = {"traceparent": parent, "tracestate": f"t={SECRET}", "baggage": f"token={SECRET}"}
    async with gateway_to(world(TOOLS), {"desk": desk}) as session, session.client() as client:
        await client.session.call_tool("read", {"ticket": 1}, meta=meta)
    assert len(desk.calls) == 1 and SECRET not in repr([desk.metas, desk.headers])
