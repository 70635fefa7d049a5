"""What every store promises."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from narrowgate import Gate, InvalidInput, Unavailable
from narrowgate.graph.base import limits
from narrowgate.graph.store import schema
from narrowgate.graph.store.connection import connect
from narrowgate.graph.store.tables import METADATA
from tests.store.support import (
    FORK,
    PATIENCE,
    READ,
    assert_undamaged,
    forked,
    in_processes,
    loaded,
    logged,
    model,
    start,
)
from tests.support.databases import shared_server


def engine_for(url):
    url = url.replace("postgresql://", "postgresql+psycopg://")
    return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)


def shape(engine):
    """What Alembic does not compare, besides what it does: keys, collations and the indexes' conditions."""
    inspector = sqlalchemy.inspect(engine)
    return {
        table: (
            [(c["name"], repr(c["type"]), c["nullable"], c["default"]) for c in inspector.get_columns(table)],
            inspector.get_pk_constraint(table)["constrained_columns"],
            inspector.get_table_options(table) if engine.name == "sqlite" else None,
            {
                index["name"]: (index["column_names"], sorted(map(str, index["dialect_options"].values())))
                for index in inspector.get_indexes(table)
            },
        )
        for table in set(inspector.get_table_names()) - {schema.VERSION_TABLE}
    }


@pytest.mark.filterwarnings("ignore:.*expression-based index")  # on SQLite; test_plans shows that it is used
def test_the_migrations_make_exactly_the_declared_tables(store_url, tmp_path):
    Gate(store_url).close()
    migrated = engine_for(store_url)
    declared = engine_for(
        f"sqlite:///{tmp_path}/b.db" if "sqlite:" in store_url else shared_server().new_store()
    )
    METADATA.create_all(declared)
    assert shape(migrated) == shape(declared)
    assert set(shape(migrated)) == set(METADATA.tables)
    with migrated.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert context.get_current_revision() == schema.VERSION
        assert compare_metadata(context, METADATA) == []


def test_everything_outlasts_a_restart(store_url):
    with loaded(store_url) as gate:
        live, closed = start(gate), start(gate)
        gate.close_task(closed)
        decision = gate.check("agent:a", "read", "doc:1", live)
        explanation = str(gate.explain(decision))
    with Gate(store_url, create=False) as gate:
        assert gate.check("agent:a", "read", "doc:1", live).allowed
        assert gate.check("agent:a", "read", "doc:1", closed).reason == "task_closed"
        assert str(gate.explain(decision.id)) == explanation
        assert not gate.load(model()).changed
    assert_undamaged(store_url)


@pytest.mark.parametrize("log", ["sync", "buffered"])
def test_a_write_that_returned_is_seen_by_the_next_check_anywhere(store_url, log):
    with loaded(store_url) as writer, Gate(store_url, log=log) as reader:
        for _ in range(20):
            grant = writer.grant("user:alice", "write", "doc:1")
            assert reader.check("user:alice", "write", "doc:1").allowed
            writer.revoke(grant)
            assert not reader.check("user:alice", "write", "doc:1").allowed
    assert len(assert_undamaged(store_url)["log"]) == 40


def test_tenants_and_names_compare_exactly(store_url):
    with loaded(store_url, "acme") as lower, loaded(store_url, "Acme") as upper:
        lower.revoke("all")
        assert upper.check(*READ).allowed and not lower.check(*READ).allowed
        for name in ["task:Foo", "task:foo", "task:fóo", "task:f_o", "task:f%s", "task:f'\"o", "task:😀"]:
            assert upper.check("agent:a", "read", "doc:1", name).reason == "unknown_task"
            upper.close_task(start(upper, id=name))
            assert upper.check("agent:a", "read", "doc:1", name).reason == "task_closed"
            assert lower.check("agent:a", "read", "doc:1", name).reason == "unknown_task"


def test_text_sorts_by_its_bytes_whatever_the_locale():
    options = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'"
    server = shared_server()
    if not server.sql("SELECT 1 FROM pg_collation WHERE collprovider = 'i' AND collname = 'en-x-icu'"):
        pytest.skip("this PostgreSQL has no ICU locales")
    url = server.new_database(options)
    for tenant in "aBc":
        loaded(url, tenant).close()
    with pytest.raises(InvalidInput, match="B, a, c"):
        Gate(url)


def test_the_longest_names_and_odd_arguments_are_stored(store_url):
    def longest(prefix, length=limits.NAME_LENGTH):
        letters = random.Random(prefix).sample(range(0x20000, 0x2A000), length - len(prefix))
        return prefix + "".join(map(chr, letters))  # four bytes each, and they do not compress

    tenant, user, tool = longest("t", limits.TENANT_LENGTH), longest("user:"), longest("x", 1_000)
    with loaded(store_url, tenant) as gate:
        gate.offer(tool)
        gate.add(user, "member", f"tenant:{tenant}")
        gate.grant(f"tenant:{tenant}", tool, longest("doc:"), id=longest("g"))
        task = gate.start_task(principal=user, agent="agent:a", scope=tool, id=longest("task:"))
        args = {"text": "nul \0, %s, \\N", "idempotency_key": longest("k")}
        decision = gate.authorize("agent:a", tool, longest("doc:"), task, args)
        assert decision.allowed
        assert gate.check("user:\0\ud800", "read\0", "doc:\0").reason == "invalid_request"
    assert logged(assert_undamaged(store_url, tenant))[decision.id].content()["args"]["text"] == args["text"]


def test_a_failed_change_leaves_nothing_and_the_gate_goes_on(store_url):
    with loaded(store_url) as gate:
        before = assert_undamaged(store_url)
        with pytest.raises(InvalidInput):
            gate.load(model() | {"principals": ["user:new"], "groups": {"group:g": ["user:nobody"]}})
        assert assert_undamaged(store_url) == before
        assert gate.check(*READ).allowed


def test_a_transaction_that_fails_half_way_is_rolled_back(store_url):
    with closing(connect(store_url)) as connection:
        with pytest.raises(Unavailable) as caught, connection.transaction("acme", durable=True):
            for _ in range(2):
                connection.execute("INSERT INTO secrets VALUES ('acme', 'hunter2', 'hunter2')", ())
        assert "hunter2" not in str(caught.value)
        assert connection.fetch("SELECT * FROM secrets", ()) == []


def test_a_closed_gate_allows_nothing(store_url):
    gate = loaded(store_url)
    gate.close()
    gate.close()
    with pytest.raises(Unavailable, match="is closed"):
        gate.check(*READ)


def test_without_create_an_empty_store_is_left_empty(store_url):
    with pytest.raises(Unavailable, match="narrowgate load"):
        Gate(store_url, create=False)
    assert sqlalchemy.inspect(engine_for(store_url)).get_table_names() == []


def test_processes_that_start_together_migrate_once(store_url):
    Gate().close()  # so that each child has Alembic imported, and they really meet
    together = FORK.Barrier(6)

    def first_start(number):
        together.wait(PATIENCE)
        with loaded(store_url, f"t{number}") as gate:
            return gate.check(*READ).allowed

    assert in_processes(first_start, 6) == [True] * 6
    with closing(connect(store_url)) as connection:
        assert connection.fetch(f"SELECT * FROM {schema.VERSION_TABLE}", ()) == [(schema.VERSION,)]


def test_checks_that_wait_share_one_freshness_read_and_one_commit(store_url, monkeypatch):
    with loaded(store_url) as gate, ThreadPoolExecutor(8) as threads:
        calls = []
        connection = gate._connection

        def counted(name, method):
            return lambda *arguments: calls.append(name) or method(*arguments)

        gate.tools("user:alice")
        for name in ("fetch", "commit", "execute_in_epoch"):
            monkeypatch.setattr(connection, name, counted(name, getattr(connection, name)))
        with connection.lock:
            checks = [threads.submit(gate.check, *READ) for _ in range(8)]
            while len(gate._engine._waiting) < 8 and not any(check.done() for check in checks):
                threading.Event().wait(0.001)
        decisions = [check.result(PATIENCE) for check in checks]
        assert calls == ["fetch", "commit" if store_url.startswith("sqlite") else "execute_in_epoch"]
        assert all(decisions)
        assert set(logged(assert_undamaged(store_url))) == {decision.id for decision in decisions}


def test_a_childs_own_gate_loses_nothing_when_its_parent_closes_the_store(store_url):
    parent, step = loaded(store_url), FORK.Barrier(2)

    def revoke_later(_):
        gate = Gate(store_url)
        step.wait(PATIENCE)
        step.wait(PATIENCE)
        gate.revoke("all")

    with forked(revoke_later):
        step.wait(PATIENCE)
        parent.close()
        step.wait(PATIENCE)
    with Gate(store_url) as gate:
        assert gate.check(*READ).reason == "no_grant"
