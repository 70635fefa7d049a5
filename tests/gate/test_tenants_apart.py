"""The gates of one `Tenants` work side by side, and end together."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from narrowgate import InvalidInput, Tenants, Unavailable
from tests.gate.test_tenants import AGENT, TASK, furnished


def test_a_long_call_in_one_tenant_keeps_no_other_waiting(store_url):
    with furnished(store_url) as tenants, ThreadPoolExecutor(1) as thread, tenants["acme"]._engine.reading():
        check = thread.submit(lambda: tenants["globex"].check(AGENT, "read_mail", "mailbox:bob", TASK))
        assert check.result(timeout=30)


def test_tenants_stay_with_their_file_and_end_with_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    furnished("store.db").close()
    with Tenants("store.db") as tenants:
        monkeypatch.chdir(tmp_path.parent)
        acme = tenants["acme"]
        assert acme.check(AGENT, "read_mail", "mailbox:alice", TASK)
    for late in (acme.tasks, lambda: tenants["globex"]):
        with pytest.raises(Unavailable, match="is closed"):
            late()


def test_tenants_in_memory_outlive_a_change_and_a_wrong_name():
    with furnished(None) as tenants:
        with pytest.raises(InvalidInput, match="no tenant"):
            tenants["initech"]
        assert tenants["acme"].check(AGENT, "read_mail", "mailbox:alice", TASK)
