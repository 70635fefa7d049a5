"""An archive's files: what they hold, and what is found when they are not as they were written."""

import json
import lzma
import shutil
import stat
from pathlib import Path

import pytest

from narrowgate import Gate, InvalidInput, Unavailable
from narrowgate.graph.audit.segments import Segment
from tests.audit.archives import assert_whole, rows, work
from tests.rules.support import Desk

pytestmark = pytest.mark.usefixtures("small_steps")


def archived(to, url=None, tenant="acme"):
    desk = Desk(url, tenant)
    work(desk, 6)
    folder = Path(desk.gate.archive(keep="0.5s", to=to).folder)
    return desk, sorted(folder.glob("*.xz"))


def repack(file, change):
    file.write_bytes(lzma.compress(change(lzma.decompress(file.read_bytes()))))


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def swap(one, other):
    first, second = one.read_bytes(), other.read_bytes()
    one.write_bytes(second), other.write_bytes(first)


DAMAGE = {
    "a value": lambda files, _: repack(files[1], lambda text: text.replace(b"agent:lead", b"agent:dead", 1)),
    "the heading": lambda files, _: repack(files[1], lambda text: text.replace(b'"before":', b'"before":1')),
    "a line": lambda files, _: repack(files[1], lambda text: b"".join(text.splitlines(True)[::2])),
    "the end": lambda files, _: repack(files[1], lambda text: b"".join(text.splitlines(True)[:-1])),
    "more after the end": lambda files, _: repack(files[1], lambda text: text + b"{}\n"),
    "a bit": lambda files, _: flip(files[1]),
    "cut short": lambda files, _: files[1].write_bytes(files[1].read_bytes()[:-40]),
    "emptied": lambda files, _: files[1].write_bytes(b""),
    "first missing": lambda files, _: files[0].unlink(),
    "missing": lambda files, _: files[1].unlink(),
    "last missing": lambda files, _: files[-1].unlink(),
    "last and its note missing": lambda files, _: (
        files[-1].unlink(),
        files[0].with_name("last.txt").unlink(),
    ),
    "swapped": lambda files, _: swap(files[1], files[2]),
    "foreign": lambda files, others: shutil.copy(others[1], files[1]),
    "foreign first": lambda files, others: shutil.copy(others[0], files[0]),
    "one too many": lambda files, _: shutil.copy(files[1], files[1].with_name("00000002 copy.jsonl.xz")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_change_is_found(tmp_path, run, damage):
    files = archived(tmp_path / "old")[1]
    others = archived(tmp_path / "other")[1] if "foreign" in damage else None
    DAMAGE[damage](files, others)
    ran = run("audit verify old")
    assert ran.code == 1 and (".jsonl.xz" in ran.out or "last.txt" in ran.out), ran
    assert "does not verify" in run("audit replay old").out


def test_naming_the_wrong_tenant_is_no_alarm(tmp_path, run):
    folder = archived(tmp_path / "old")[1][0].parent
    assert run("audit verify --tenant acme", folder).code == 0
    ran = run("audit verify --tenant other", folder)
    assert ran.code == 2 and "holds no archive of the tenant" in ran.err


def test_an_edited_decision_is_not_explained(tmp_path, run):
    desk = Desk()
    decision = desk.check()
    desk.advance(days=1)
    (file,) = Path(desk.gate.archive(keep="1s", to=tmp_path / "old").folder).glob("*.xz")
    repack(file, lambda text: text.replace(b"allow", b"deny"))
    ran = run("explain --archive old", decision.id)
    assert ran.code == 1 and "was edited" in ran.out


def test_the_store_or_a_checkpoint_shows_what_the_files_alone_cannot(tmp_path, run):
    desk, files = archived(tmp_path / "old", tmp_path / "a.db")
    desk.gate.close()
    (tmp_path / "kept.json").write_text(run("audit checkpoint --db a.db").out)
    archived(tmp_path / "other")
    assert (
        run("audit verify old --db a.db --checkpoint kept.json").code == run("audit verify other").code == 0
    )
    for more in ("--db a.db", "--checkpoint kept.json"):
        assert "another key" in run(f"audit verify other {more}").out
    files[-1].unlink()
    files[0].with_name("last.txt").write_text(str(len(files) - 1))
    assert f"{files[-1].name}: the file is missing" in run("audit verify old --db a.db").out


@pytest.mark.parametrize("tenant", ["acme", "..", "../up", "/etc", "CON", "ü" * 200])
def test_files_are_private_hold_no_secret_and_stay_in_the_folder(tmp_path, tenant):
    try:
        desk, files = archived(tmp_path / "a" / "old", tenant=tenant)
    except InvalidInput:
        return  # no tenant can have that name
    assert {file.parent.parent for file in files} == {tmp_path / "a" / "old"}
    for path in tmp_path.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    text = b"".join(lzma.decompress(file.read_bytes()) for file in files)
    keys = rows(desk.gate, "SELECT value FROM secrets WHERE name = 'digest-key'")
    assert b'"d":' not in text and not any(key.encode() in text for (key,) in keys)
    assert text.count(b'"relation":"grant"') == 1
    assert_whole(desk.gate, tmp_path / "a" / "old")


def test_an_archive_goes_on_only_from_its_last_file_wherever_that_is(tmp_path):
    desk, files = archived(tmp_path / "old")
    work(desk, 1, "more")
    with pytest.raises(InvalidInput, match=f"went to {tmp_path}/old"):
        desk.gate.archive(keep="0.5s", to=tmp_path / "new")
    assert not (tmp_path / "new").exists()
    (tmp_path / "new" / files[0].parent.name).mkdir(parents=True)
    shutil.copy(files[-1], tmp_path / "new" / files[0].parent.name)
    assert desk.gate.archive(keep="0.5s", to=tmp_path / "new").records == 4


def test_a_new_tenant_begins_no_archive_in_the_wrong_folder(tmp_path, run):
    archived(tmp_path / "old", tmp_path / "narrowgate.db")[0].gate.close()
    with (desk := Desk(tmp_path / "narrowgate.db", "new")).gate:
        work(desk, 1)
    ran = run("archive --keep 1d --to odl")
    assert ran.code == 2 and f"went to {tmp_path}/old" in ran.err and not (tmp_path / "odl").exists()
    assert "new: moved 4 records" in run("archive --keep 1d --to old").out


def test_the_store_learns_a_new_place_with_nothing_to_move(tmp_path):
    desk = Desk()
    checkpoint = desk.gate.audit_checkpoint()
    work(desk, 1)
    desk.gate.archive(keep="0.5s", to=tmp_path / "old")
    (tmp_path / "old").rename(tmp_path / "new")
    assert not desk.gate.audit_verify(checkpoint)
    assert desk.gate.archive(keep="0.5s", to=tmp_path / "new").files == 0
    assert desk.gate.audit_verify(checkpoint)


def test_no_file_of_another_store_or_of_a_later_time_is_written_over(tmp_path):
    Desk(tmp_path / "a.db").gate.close()
    shutil.copy(tmp_path / "a.db", tmp_path / "backup.db")
    with Gate(tmp_path / "a.db") as gate:
        gate.check("user:bob", "read")
        (file,) = Path(gate.archive(keep="0.000001s", to=tmp_path / "old").folder).glob("*.xz")
    content = file.read_bytes()
    for gate in (Gate(tmp_path / "backup.db"), Desk().gate):
        with gate, pytest.raises(InvalidInput, match="another store, or newer"):
            gate.archive(keep="0.000001s", to=tmp_path / "old")
    assert file.read_bytes() == content


def test_an_archive_that_is_past_its_store_is_not_one_history_with_it(tmp_path, run):
    desk = Desk(tmp_path / "a.db")
    (tmp_path / "kept.json").write_text(json.dumps(desk.gate.audit_checkpoint().to_dict()))
    files = {}
    for name in ("first", "second"):
        desk.gate.close()
        shutil.copy(tmp_path / "a.db", tmp_path / f"before-{name}.db")
        desk.gate = desk.open()
        work(desk, 1, name)
        folder = Path(desk.gate.archive(keep="0.5s", to=tmp_path / "old").folder)
        files[name] = set(folder.glob("*.xz"))
    later = sorted(files["second"] - files["first"])
    desk.gate.close()
    for backup, file in (("first", "00000001.jsonl.xz"), ("second", later[0].name)):
        ran = run(f"audit verify old --db before-{backup}.db")
        assert ran.code == 1 and f"{file}: it is of another store, or newer" in ran.out
    assert run("audit verify --db before-second.db --checkpoint kept.json").code == 0  # a sound backup
    for file in later:
        file.unlink()
    assert run("audit verify old --db before-second.db").code == 0


def test_an_archive_alone_does_not_claim_all_of_a_checkpoint(tmp_path, run):
    archived(tmp_path / "old", tmp_path / "a.db")[0].gate.close()
    (tmp_path / "kept.json").write_text(run("audit checkpoint --db a.db").out)
    assert "add --db for the rest" in run("audit verify old --checkpoint kept.json").out
    assert "all that the checkpoint has" in run("audit verify old --db a.db --checkpoint kept.json").out


def test_verify_takes_every_tenant(store_url, tmp_path, run):
    files, both = {}, f"audit verify old --db '{store_url}'"
    for tenant in ("acme", "beta", "zeta"):
        desk, files[tenant] = archived(tmp_path / "old", store_url, tenant)
        desk.gate.close()
    Desk(store_url, "young").gate.close()
    assert run("audit verify old").out.splitlines()[-1].startswith("ok: 3 tenants")
    for line in (both, f"audit verify --db '{store_url}'"):
        assert run(line).out.splitlines()[-1].startswith("ok: 4 tenants")
    assert run(f"audit verify {files['acme'][0].parent} --db '{store_url}' --json").json["records"] == 24

    flip(files["beta"][1])
    for line in ("audit verify old", both):
        ran = run(line, "--json")
        assert (ran.code, ran.json["ok"], ran.json["failed"]) == (1, False, ["beta"])
        assert ran.json["tenants"][-1]["result"]["records"] == 24
    shutil.rmtree(zeta := files["zeta"][0].parent)
    assert run(both, "--json").json["failed"] == ["beta", "zeta"]
    shutil.copytree(files["acme"][0].parent, zeta)
    assert run("audit verify old --json").json["failed"] == ["beta", zeta.name]


def contents(folder):
    return {file: file.read_bytes() for file in folder.glob("*/*.xz")}


def test_no_later_file_is_written_over_while_the_earlier_are_in_cold_storage(tmp_path):
    _, files = archived(tmp_path / "old")
    files[0].rename(tmp_path / "cold.xz")
    before = contents(tmp_path / "old")
    with pytest.raises(InvalidInput, match="another store, or newer"):
        archived(tmp_path / "old")
    assert contents(tmp_path / "old") == before


def test_a_copy_of_the_store_does_not_write_over_the_last_file(tmp_path):
    desk = Desk(tmp_path / "a.db")
    desk.check(), desk.advance(hours=2), desk.check(), desk.advance(hours=2)
    desk.gate.close()
    shutil.copy(tmp_path / "a.db", tmp_path / "copy.db")
    with desk.open() as gate:
        assert gate.archive(keep="1h", to=tmp_path / "old").files == 1
    before = contents(tmp_path / "old")
    with Gate(tmp_path / "copy.db", clock=lambda: desk.now) as copy:
        with pytest.raises(InvalidInput, match="another store, or newer"):
            copy.archive(keep="3h", to=tmp_path / "old")
        assert copy.audit_verify().records == 2
    assert contents(tmp_path / "old") == before


def test_of_two_stores_that_begin_in_one_folder_at_once_one_is_refused(tmp_path, monkeypatch):
    write, first = Segment.write, []

    def overtaken(*given):
        monkeypatch.setattr(Segment, "write", write)
        first.append(archived(tmp_path / "old")[0])
        return write(*given)

    monkeypatch.setattr(Segment, "write", overtaken)
    with pytest.raises(InvalidInput, match="another store, or newer"):
        archived(tmp_path / "old")
    assert assert_whole(first[0].gate, tmp_path / "old") == 24


def test_nothing_is_removed_for_a_file_that_does_not_read_back(tmp_path, monkeypatch):
    desk, write = Desk(), Segment.write
    work(desk, 1)

    def cut_short(self, engine, file):
        signed = write(self, engine, file)
        file.truncate(file.tell() // 2)
        return signed

    monkeypatch.setattr(Segment, "write", cut_short)
    with pytest.raises(Unavailable, match=r"does not read back.*Nothing was lost"):
        desk.gate.archive(keep="0.5s", to=tmp_path)
    assert desk.gate.audit_verify().records == 4 and contents(tmp_path) == {}
