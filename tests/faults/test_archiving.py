"""An archiving that is killed, or that finds a disk full, loses nothing. A server archives by itself."""

import signal
import subprocess
import sys
import time

import pytest

from narrowgate import Gate, Unavailable
from tests.audit.archives import assert_whole, rows, work
from tests.http.servers import server_process
from tests.rules.support import Desk

_KILLED = """
import os, signal, sys
from narrowgate import Gate
from narrowgate.graph.audit import archive_folder, archiving, keeping, leftovers, segments

url, folder = sys.argv[1:]
keeping.RECORDS_AT_ONCE = archiving.PAGE = 4
moments = [
    (segments.Segment, "write"),  # before the file is synced
    (archive_folder.ArchiveFolder, "place"),  # named, and nothing removed
    (leftovers.Leftovers, "remove"),  # half removed, and not committed
    (archiving._Run, "_step"),  # committed, and not noted
]
for owner, name in moments * 2:
    if (child := os.fork()) == 0:
        call = getattr(owner, name)
        setattr(owner, name, lambda *given: (call(*given), os.kill(os.getpid(), signal.SIGKILL)))
        Gate(url).archive(keep="1d", to=folder)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    input()
"""
_LIMITED = """
import resource, sys
from narrowgate import Gate, Unavailable
from narrowgate.graph.audit.segments import Segment

write, limit = Segment.write, resource.getrlimit(resource.RLIMIT_FSIZE)

def with_no_room(self, engine, file):
    file.seek(2**40)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**40 + 100, limit[1]))
    return write(self, engine, file)

Segment.write = with_no_room
try:
    Gate(sys.argv[1]).archive(keep="1d", to=sys.argv[2])
except Unavailable as error:
    print(error)
"""
_NO_ROOM_AT_ALL = """
import resource, sys
from narrowgate.api.cli import main

resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
sys.exit(main())
"""


def old_work(url):
    desk = Desk(url)
    work(desk, 8)
    desk.gate.close()


def test_a_kill_at_any_point_loses_nothing_and_a_rerun_tidies_up(store_url, tmp_path):
    old_work(store_url)
    command = [sys.executable, "-c", _KILLED, store_url, tmp_path / "old"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as killer,
        Gate(store_url) as gate,
    ):
        for _ in range(8):
            assert int(killer.stdout.readline()) == -signal.SIGKILL
            result = gate.audit_verify()
            assert (result.problems, result.records + result.archived) == ([], 32)
            print(file=killer.stdin, flush=True)
        assert 0 < result.archived < 32
        gate.archive(keep="1d", to=tmp_path / "old")
        assert assert_whole(gate, tmp_path / "old") == 32 and rows(gate, "SELECT * FROM log") == []
    assert list(tmp_path.glob("old/*/.unfinished/*")) == []


def test_no_room_for_the_archive(tmp_path):
    old_work(tmp_path / "a.db")
    command = [sys.executable, "-c", _LIMITED, tmp_path / "a.db", tmp_path / "old"]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    assert f"archive in {tmp_path}/old cannot be written" in said and "free some space there" in said
    assert [path for path in tmp_path.glob("old/**/*") if path.is_file()] == []
    with Gate(tmp_path / "a.db") as gate:
        assert gate.archive(keep="1d", to=tmp_path / "old").records == 32


def test_no_room_in_the_store_and_the_room_that_an_archiving_gives(tmp_path):
    desk = Desk(tmp_path / "a.db")
    with desk.gate as gate:
        work(desk, 60, "first")
        ((pages,),) = rows(gate, "PRAGMA page_count")
        rows(gate, f"PRAGMA max_page_count = {pages}")
        with pytest.raises(Unavailable, match="full"):
            while True:
                gate.check("user:bob", "read")
        for number in range(200):  # and the last room on the pages that an archiving writes to
            try:
                rows(gate, f"INSERT INTO secrets VALUES ('acme', 'audit-{number}', '{'x' * 50}')")
            except Unavailable:
                break
        with pytest.raises(Unavailable, match=r"disk is full.*Nothing was lost.*free 50 MB"):
            gate.archive(keep="0.5s", to=tmp_path / "old")
        rows(gate, f"PRAGMA max_page_count = {pages + 10}")
        assert gate.archive(keep="0.5s", to=tmp_path / "old").tasks == 60
        work(desk, 40, "second")
        assert_whole(gate, tmp_path / "old")


def test_no_room_even_to_open_the_store(tmp_path):
    old_work(tmp_path / "a.db")
    command = [sys.executable, "-Bc", _NO_ROOM_AT_ALL, "archive", "--keep=1d", "--to=old", "--db=a.db"]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert ran.returncode == 2 and "disk is full" in ran.stderr and "free 50 MB" in ran.stderr


def test_a_server_archives_every_tenant(tmp_path):
    for tenant in ("acme", "zeta"):
        desk = Desk(tmp_path / "a.db", tenant)
        work(desk, 2)
        desk.gate.close()
    with server_process(tmp_path / "a.db", "--keep", "90d", "--archive-to", str(tmp_path / "old")):
        deadline = time.monotonic() + 60
        while len(list(tmp_path.glob("old/*/last.txt"))) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.05)
    with Gate(tmp_path / "a.db", "zeta") as gate:
        assert assert_whole(gate, tmp_path / "old") == gate.audit_verify().archived == 8
