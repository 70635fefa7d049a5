"""Like scopes are stored once, read back as they were, and go with the last task that has one."""

import hashlib

import pytest

from narrowgate import Gate, Refused, Unavailable
from narrowgate.api.cli import main
from narrowgate.graph.store import bases
from narrowgate.graph.store.history import History
from narrowgate.graph.store.packing import DAMAGED, pack_against, pack_data, unpack_data
from tests.audit.archives import assert_whole
from tests.audit.support import places, sql
from tests.store.support import Clock, assert_undamaged, loaded


def folders(count):
    return [f"doc:{hashlib.sha256(bytes(number)).hexdigest()}/**" for number in range(count)]


FOLDERS = folders(60)


def start(gate, number, tool="read", folders=FOLDERS, **options):
    scope = {"actions": tool, "resources": [*folders, f"doc:own-{number}"]}
    return gate.start_task(
        id=f"task:{number}", principal="user:alice", agent="agent:a", scope=scope, **options
    )


def reads(gate, number, name):
    return gate.check("agent:a", "read", f"doc:{name}", f"task:{number}").allowed


def count(url):
    return len(sql(url, "SELECT id FROM bases"))


def test_each_further_task_stores_only_what_differs_and_keeps_its_own_rights(store_url):
    made = []
    for number in range(5):
        with loaded(store_url) as gate:  # a new one each time, as on the command line
            made.append(start(gate, number))
    ((shared,),) = sql(store_url, "SELECT length(packed) FROM bases")
    own = sql(store_url, "SELECT length(packed) FROM edges WHERE relation = 'starts'")
    assert len(own) == 5 and shared > 2_000 and max(own) < (100,)
    with Gate(store_url, "acme") as gate:
        assert gate.tasks() == made
        assert reads(gate, 3, "own-3") and not reads(gate, 3, "own-0")
        gate.close_task("task:3")
        assert gate.task("task:3").scope == made[3].scope
    assert_undamaged(store_url)


def test_other_tools_and_other_tenants_have_their_own(store_url):
    with loaded(store_url) as gate, loaded(store_url, "other") as other:
        start(gate, 1), start(gate, 2, "refund"), start(other, 1)
    assert count(store_url) == 3


@pytest.mark.parametrize("sizes", [(3_000, 60, 60), (60, 3_000, 3_000)], ids=["long first", "short first"])
def test_a_far_longer_or_shorter_scope_is_no_base(store_url, sizes):
    """Each edge is read with its base, so one long scope would weigh on every short one after it."""
    with loaded(store_url) as gate:
        for number, size in enumerate(sizes):
            start(gate, number, folders=folders(size))
    both = "length(edges.packed), length(bases.packed) FROM edges JOIN bases ON bases.id = base"
    ((own, shared),) = sql(store_url, f"SELECT {both} WHERE target = 'task:2'")
    assert own < 1_000 and 30 < shared / sizes[2] < 50


def test_a_base_stays_until_its_last_task_is_archived(store_url, tmp_path, monkeypatch):
    monkeypatch.setattr(bases, "_EDGES_IN_A_BLOCK", 8)
    clock, folder = Clock(), tmp_path / "archive"

    def archive():
        clock.move(3 * 24 * 60)
        gate.archive(keep="1d", to=folder)
        assert_whole(gate, folder)

    with loaded(store_url, clock=clock) as gate, loaded(store_url, "other", clock=clock) as other:
        start(other, 0, ttl="30d")
        for number in range(12):
            start(gate, number, ttl="30d")
            assert reads(gate, number, f"own-{number}")
            if number != 6:
                gate.close_task(f"task:{number}")
        assert count(store_url) > 3
        archive()
        assert count(store_url) == 2
        for tenant, number in (("acme", 6), ("other", 0)):
            with Gate(store_url, tenant, clock) as fresh:
                assert reads(fresh, number, f"own-{number}")
        gate.close_task("task:6")
        archive()
        assert sql(store_url, "SELECT tenant FROM bases") == [("other",)]
        start(gate, 12)
    with Gate(store_url, "acme", clock) as gate:
        assert reads(gate, 12, "own-12")


def test_a_change_that_fails_leaves_no_base_for_the_next_to_trust(store_url, monkeypatch):
    save = History.save

    def fail(*arguments):
        save(*arguments)
        raise Unavailable("the disk is full")

    with loaded(store_url) as gate:
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(History, "save", fail)
            start(gate, 1)
        assert count(store_url) == 0
        start(gate, 2)
    with Gate(store_url, "acme") as gate:
        assert reads(gate, 2, "own-2")


@pytest.mark.parametrize("damage", ["UPDATE bases SET packed = substr(packed, 1, 40)", "DELETE FROM bases"])
def test_a_damaged_base_allows_nothing_is_found_and_spoils_no_new_task(store_url, damage):
    with loaded(store_url) as gate:
        start(gate, 1)
    sql(store_url, damage)
    with Gate(store_url, "acme") as gate:
        assert not reads(gate, 1, "own-1")
        assert "revision 2: edited" in places(gate.audit_verify())
        start(gate, 2)
    with Gate(store_url, "acme") as gate:
        assert reads(gate, 2, "own-2")
        assert not reads(gate, 1, "own-2")


@pytest.mark.parametrize("damage", ["DELETE FROM bases", "UPDATE edges SET packed = substr(packed, 1, 9)"])
def test_archiving_refuses_a_task_that_was_damaged_after_a_checkpoint(store_url, tmp_path, damage):
    clock = Clock()
    with loaded(store_url, clock=clock) as gate:
        gate.close_task(start(gate, 1))
        gate.audit_checkpoint()
    sql(store_url, damage)
    clock.move(3 * 24 * 60)
    with Gate(store_url, "acme", clock) as gate, pytest.raises(Refused) as raised:
        gate.archive(keep="1d", to=tmp_path / "archive")
    assert raised.value.reason == "not_intact"


def test_a_copy_and_an_export_are_whole(postgres_url, tmp_path):
    with loaded(str(tmp_path / "a.db")) as gate:
        made = [start(gate, number) for number in range(2)]
        assert reads(gate, 1, "own-1")
        gate.audit_export(tmp_path / "export.jsonl")
    assert main(["audit", "replay", str(tmp_path / "export.jsonl")]) == 0
    assert main(["db", "copy", str(tmp_path / "a.db"), postgres_url]) == 0
    with Gate(postgres_url, "acme") as gate:
        assert gate.tasks() == made


@pytest.mark.parametrize("times", [1, 200])
def test_a_text_comes_back_only_with_its_base(times):
    text = "é".join(FOLDERS) * times
    _, base = pack_data(text)
    packed = pack_against(f"other {text}", base)
    assert unpack_data(None, packed, base) == f"other {text}"
    assert unpack_data(None, packed) == unpack_data(None, packed, base[:-1]) == DAMAGED
    assert unpack_data(None, packed, pack_data(text.replace("a", "b"))[1]) == DAMAGED
