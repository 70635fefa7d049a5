"""Packed rows read as they were written, are small, and fail closed when they are damaged."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bench import size
from narrowgate import Gate
from narrowgate.api.cli import main
from narrowgate.graph.store import packing
from narrowgate.graph.store.packing import DAMAGED, pack_data, pack_entry, unpack_data, unpack_entry
from tests.audit.support import places, sql
from tests.store.support import READ, loaded, log_of

CALL = "call:00000000000000ffaaaaaaaaaaaa"
WIDE = [{"actions": "read", "resources": f"doc:{number}"} for number in range(20)]


def test_the_dictionary_is_the_one_that_stores_were_packed_with():
    dictionary = Path(packing.__file__).with_suffix(".dictionary").read_bytes()
    assert (
        hashlib.sha256(dictionary).hexdigest()
        == "362c334da31e3ab5b43b1e122aec07d685a48069a0fd6e51586044d14b4e1a1b"
    )


def test_any_text_comes_back_from_many_threads_at_once():
    def comes_back(seed):
        rng = random.Random(seed)
        text = "".join(rng.choices('{}":,ab\0é\U00020000', k=rng.choice([128, 900, 200_000])))
        return unpack_data(*pack_data(text)) == text

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(comes_back, range(24)))


def test_damage_to_any_byte_is_no_crash():
    _, packed = pack_data(text := str(WIDE))
    for place in range(len(packed)):
        assert unpack_data(None, packed[:place]) == DAMAGED
        for byte in (0, 0xE0, 0xFF):
            assert unpack_data(None, packed[:place] + bytes([byte]) + packed[place + 1 :])
    assert unpack_data(text, packed) == unpack_data(None, "text") == unpack_data(None, packed * 2) == DAMAGED


def test_a_huge_text_stays_plain_so_that_no_small_row_unpacks_to_one(store_url):
    huge = "é" * (2**19 + 1)
    assert pack_data(huge) == (huge, None)
    assert unpack_data(*pack_data(huge[1:])) == huge[1:]
    assert unpack_data(None, packing._codec.compress(huge.encode())) == DAMAGED
    with loaded(store_url) as gate:
        with gate._engine.writing("note") as draft:
            made = gate._engine.log.append("outcome", draft.now, 0, {"note": huge})
        assert log_of(gate)[made].content() == {"note": huge}


@pytest.mark.parametrize(
    ("key", "entry", "is_short"),
    [
        (CALL, {"status": "succeeded", "records": ["0000000000000100aaaaaaaaaaaa"]}, True),
        (CALL, {"status": "failed", "records": ["0000000000000001aaaaaaaaaaaa"]}, True),
        (CALL, {"status": "failed", "records": ["0000000000000100bbbbbbbbbbbb"]}, False),
        (CALL, {"status": "unknown", "records": ["0000000000000100aaaaaaaaaaaa"]}, False),
        (CALL, {"status": "failed", "records": ["0000000000000100aaaaaaaaaaaa"] * 2}, False),
        (CALL, {"status": "failed", "records": ["0000000000000100aaaaaaaaaaaa"], "more": 1}, False),
        ("key:1", {"status": "failed", "records": ["0000000000000100aaaaaaaaaaaa"]}, False),
    ],
)
def test_a_ledger_entry_comes_back(key, entry, is_short):
    value = pack_entry(key, entry)
    assert (unpack_entry(key, value), len(value) < 16) == (entry, is_short)


@pytest.mark.parametrize("options", [{}, {"log": "buffered"}])
def test_short_and_long_checks_are_read_searched_and_exported(store_url, tmp_path, options):
    with loaded(store_url, **options) as gate:
        notes = ["", "é" * 450]
        made = [gate.check(*READ, task, {"note": note}) for note in notes for task in (None, "task:typo")]
        assert [record.id for record in gate.log(task="task:typo").records] == [made[3].id, made[1].id]
        assert [log_of(gate)[decision.id].content()["args"]["note"] for decision in made[::2]] == notes
        gate.audit_export(tmp_path / "export.jsonl")
    assert len(sql(store_url, "SELECT seq FROM log WHERE packed IS NOT NULL")) == 2
    assert main(["audit", "replay", str(tmp_path / "export.jsonl")]) == 0


@pytest.mark.parametrize("damage", ["substr(packed, 1, 40)", "NULL"])
def test_a_damaged_scope_allows_nothing_and_is_found(store_url, damage):
    with loaded(store_url) as gate:
        task = gate.start_task(principal="user:alice", agent="agent:a", scope=WIDE)
        decision = gate.authorize("agent:a", "read", "doc:1", task)
        assert decision.allowed
    sql(store_url, f"UPDATE edges SET packed = {damage} WHERE relation = 'starts'")
    sql(store_url, f"UPDATE log SET packed = {damage}")
    with Gate(store_url, "acme") as gate:
        assert not gate.check("agent:a", "read", "doc:1", task.id)
        said = places(gate.audit_verify())
    assert "revision 2: edited" in said and f"record {decision.id}" in said


def test_a_task_takes_at_most_8_kb(tmp_path):
    assert sum(size.bytes_of_a_task(str(tmp_path / "a.db"), size.sqlite_bytes, 30, 100).values()) < 8 * 1024
