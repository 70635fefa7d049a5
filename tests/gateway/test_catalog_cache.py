"""The acceptance scenarios of the MCP catalog cache."""

from datetime import UTC, datetime, timedelta

import pytest

pytest.importorskip("fastmcp")

from tests.enforce.world import activate, approve, bind, entry, last_facts, needs, world
from tests.gateway.desk import tool
from tests.gateway.support import TOOLS, details, gateway_to, text

pytestmark = pytest.mark.anyio


def sections(share=False, approval="none", **more):
    mcp = {"approved_servers": {"desk": {"mcp_server_owner": "ops"}}, "catalog_cache_ttl_ms": 30_000}
    more |= {"mcp_server": "desk"}
    catalog = {"read": entry(**more), "write": entry("write", approval=approval, **more)}
    return {"capabilities": catalog, "policy": {"mcp": mcp | {"share_public_catalog": share}}}


def cached_world(**options):
    now = [datetime(2026, 1, 1, tzinfo=UTC)]
    gate = world(TOOLS, clock=lambda: now[0], **sections(**options))
    gate.advance = lambda seconds: now.__setitem__(0, now[0] + timedelta(seconds=seconds))
    return gate


def evidence(gate):
    return last_facts(gate)["catalog_cache_evidence"]


def by_reference(binding):
    return binding.credential_ref


@pytest.mark.parametrize(
    ("scope", "share", "is_shared"),
    [("private", True, False), ("public", False, False), ("public", True, True)],
)
async def test_cache_1_one_users_catalog_serves_another_only_if_server_and_policy_agree(
    desk, scope, share, is_shared
):
    gate = cached_world(share=share, credential=needs())
    for person in ("user:alice", "user:bob"):
        bind(gate, person)
    desk.hints = {"ttl_ms": 60_000, "cache_scope": scope}
    desk.tools_for["Bearer bob-key"] = [tool("read")]
    async with gateway_to(gate, {"desk": desk}, credentials=by_reference) as session:
        assert await session.tools("task:alice") == ["read", "write"]
        assert await session.tools("task:bob") == (["read", "write"] if is_shared else ["read"])


async def test_cache_2_a_right_revoked_within_the_ttl_hides_the_tool_and_denies_the_call(desk):
    gate, desk.hints = cached_world(), {"ttl_ms": 60_000}
    async with gateway_to(gate, {"desk": desk}) as session:
        assert await session.says("write") == "write done"
        listings = desk.listings
        gate.ban("user:alice", "write", "*")
        assert await session.tools() == ["read"]
        assert details(await session.call("write"))["reason"] == "banned"
    assert (evidence(gate)["cache_hit"], desk.listings, len(desk.calls)) == (True, listings, 1)


@pytest.mark.parametrize("ttl", [0, 60_000])
async def test_cache_3_a_changed_definition_voids_its_approval_and_is_checked_anew(desk, ttl):
    gate, desk.hints = cached_world(approval="manager"), {"ttl_ms": ttl}
    async with gateway_to(gate, {"desk": desk}) as session:
        approve(gate, approved := details(await session.call("write"))["approval_id"])
        desk.tools[1] = tool("write", "Now also tells the customer.")
        if ttl:  # the cache still holds the definition that was approved
            assert details(await session.call("write"))["reason"] == "tool_changed"
        again = details(await session.call("write"))["approval_id"]
        assert again != approved and desk.calls == []
        approve(gate, again)
        assert await session.says("write") == "write done"
        desk.tools[1] = tool("write", input_schema={"type": "object", "required": ["why"]})
        gate.advance(30)
        assert details(await session.call("write"))["reason"] == "invalid_arguments"


@pytest.mark.parametrize(
    ("hints", "seconds"), [({"ttl_ms": 60_000}, 30), ({"ttl_ms": 5000}, 5), ({"ttl_ms": 0}, 0), ({}, 0)]
)
async def test_cache_4_past_the_smaller_ttl_the_server_is_read_and_its_silence_allows_nothing(
    desk, hints, seconds
):
    gate, desk.hints = cached_world(), hints
    async with gateway_to(gate, {"desk": desk}) as session:
        await session.call("read")
        first = evidence(gate)
        assert (first["server_ttl_ms"], first["local_max_ttl_ms"]) == (hints.get("ttl_ms", 0), 30_000)
        assert (first["effective_ttl_ms"], first["cache_hit"]) == (seconds * 1000, False)
        if seconds:
            gate.advance(seconds - 1)
            await session.call("read")
            assert evidence(gate) == first | {"cache_hit": True}
            gate.advance(1)
        desk.is_down, desk.calls = True, []
        assert "did not list its tools" in text(await session.call("write"))
        assert (await session.tools(), desk.calls) == ([], [])
        desk.is_down = False
        assert await session.says("write") == "write done"


@pytest.mark.parametrize("hint", [b'"ttlMs":-6000', b'"ttlMs":"abc"'])
async def test_cache_4_a_malformed_hint_is_never_cached(desk, hint):
    gate, desk.hints, desk.garble = cached_world(), {"ttl_ms": 60_000}, (b'"ttlMs":60000', hint)
    async with gateway_to(gate, {"desk": desk}) as session:
        for _ in range(2):
            listings = desk.listings
            await session.tools()
            assert desk.listings > listings
        assert session.gateway.directory.catalogs.kept == {}


async def test_cache_5_another_principal_grant_or_policy_version_is_another_partition(desk):
    gate, desk.hints = cached_world(credential=needs()), {"ttl_ms": 60_000}
    for person in ("user:alice", "user:bob"):
        bind(gate, person, granted_scopes=["a", "b"])
    partitions = set()
    async with gateway_to(gate, {"desk": desk}, credentials=by_reference) as session:
        for task, change in [
            ("task:alice", lambda: None),
            ("task:bob", lambda: None),
            ("task:alice", lambda: bind(gate, "user:alice", granted_scopes=["a"])),
            ("task:alice", lambda: activate(gate, "2", **sections(credential=needs()))),
        ]:
            change()
            for is_hit in (False, True):
                assert await session.says("read", task) == "read done"
                assert evidence(gate)["cache_hit"] is is_hit
            partitions.add(evidence(gate)["partition_ref"])
    assert (len(partitions), evidence(gate)["policy_version"]) == (4, "rules@2")
