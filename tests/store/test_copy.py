"""narrowgate db copy."""

import json
from contextlib import closing

import pytest

from narrowgate import Gate, InvalidInput, Unavailable
from narrowgate.api.cli import main
from narrowgate.graph.store.connection import connect
from narrowgate.graph.store.copy import copy_store
from narrowgate.graph.store.sqlite import SqliteConnection
from tests.store.support import READ, REFUND_NEEDS_APPROVAL, assert_undamaged, loaded, rows_of, start

REFUND = "agent:a", "refund", "order:1", "task:t", {"note": 'tab\t, line\n, \\N, \0, "é"'}


@pytest.fixture
def source(tmp_path):
    url = f"sqlite:///{tmp_path}/source.db"
    with loaded(url) as gate:
        gate.activate(REFUND_NEEDS_APPROVAL)
        gate.set_destination("audit", "https://hooks.example.com/audit")
        start(gate, id="task:t", budget={"steps": 2})
        wide = {"actions": "read", "resources": [f"doc:{number**5}" for number in range(200)]}
        gate.start_task(principal="user:alice", agent="agent:a", scope=wide)
        assert gate.authorize("agent:a", "read", "doc:1", "task:t").allowed
        gate.resolve(gate.authorize(*REFUND).approval_id, by="user:mia", decision="approved")
        assert gate.log(action="read").records
        gate._connection.execute("INSERT INTO secrets VALUES ('acme', 'key', 'a\tb\\c')", ())
    loaded(url, "beta").close()
    with Gate(url, "only-a-log") as gate:
        gate.check(*READ)
    return url


def test_every_row_of_every_tenant_arrives_and_work_goes_on(source, postgres_url, capsys):
    assert main(["db", "copy", source, postgres_url, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["tenants"] == ["acme", "beta", "only-a-log"]
    copied = [assert_undamaged(postgres_url, tenant) for tenant in report["tenants"]]
    assert copied == [rows_of(source, tenant) for tenant in report["tenants"]]
    assert report["rows"] == {table: sum(len(rows[table]) for rows in copied) for table in copied[0]}
    assert all(report["rows"].values())
    with Gate(postgres_url, "acme") as gate:
        assert gate.authorize(*REFUND).allowed
        assert gate.authorize("agent:a", "read", "doc:1", "task:t").reason == "budget_exceeded"


def test_a_target_that_has_one_of_the_tenants_is_refused_whole(source, postgres_url, capsys):
    loaded(postgres_url, "beta").close()
    assert main(["db", "copy", source, postgres_url]) == 2
    assert "already has beta" in capsys.readouterr().err
    assert not any(rows_of(postgres_url, "acme").values())


def test_other_tenants_in_the_target_are_left_as_they_are(source, postgres_url, capsys):
    loaded(postgres_url, "gamma").close()
    before = rows_of(postgres_url, "gamma")
    assert main(["db", "copy", source, postgres_url]) == 0
    assert "copied acme, beta, only-a-log" in capsys.readouterr().out
    assert rows_of(postgres_url, "gamma") == before


def test_a_failure_in_the_last_table_leaves_nothing(source, postgres_url):
    with closing(connect(postgres_url)) as target:
        target.execute("ALTER TABLE tenants ADD CONSTRAINT no_beta CHECK (tenant <> 'beta')", ())
    with pytest.raises(Unavailable, match="no_beta"):
        copy_store(source, postgres_url)
    assert not any(rows_of(postgres_url).values())


def test_writes_made_during_the_copy_do_not_tear_it(source, postgres_url, monkeypatch):
    before, stream = rows_of(source), SqliteConnection.stream
    with Gate(source, "acme") as writer:

        def write_first(connection, statement):
            writer.check("agent:a", "read", "doc:1", start(writer))
            return stream(connection, statement)

        monkeypatch.setattr(SqliteConnection, "stream", write_first)
        copy_store(source, postgres_url)
    assert assert_undamaged(postgres_url) == before != rows_of(source)


def test_a_missing_source_or_swapped_arguments_create_nothing(tmp_path, postgres_url):
    with pytest.raises(Unavailable, match="there is no store"):
        copy_store(f"{tmp_path}/missing.db", postgres_url)
    with pytest.raises(InvalidInput, match="the source must be a SQLite store"):
        copy_store(postgres_url, f"{tmp_path}/new.db")
    assert not list(tmp_path.iterdir())
    with pytest.raises(Unavailable, match="is empty"):
        Gate(postgres_url, create=False)
