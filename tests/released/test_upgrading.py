"""An old store is upgraded where it lies, on both databases, by processes that are killed on the way."""

import itertools
import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy
from alembic import command, config

from narrowgate.graph.store import schema
from narrowgate.graph.store.connection import connect
from tests.released import stores, test_stores
from tests.store.support import FORK, PATIENCE

OLD_FORMATS = [folder for folder in test_stores.FORMATS if folder.name != schema.VERSION]


def engine_of(url):
    url = url.replace("postgresql:", "postgresql+psycopg:")
    return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)


def put_old_store(folder, url, tmp_path):
    if url.startswith("sqlite"):
        shutil.copy(folder / "store.db", url.removeprefix("sqlite:///"))
        return
    sample = sqlite3.connect(shutil.copy(folder / "store.db", tmp_path))
    with closing(sample), engine_of(url).begin() as target:
        settings = config.Config(attributes={"connection": target})
        settings.set_main_option("script_location", str(Path(schema.__file__).with_name("migrations")))
        command.upgrade(settings, folder.name)
        for table in set(sqlalchemy.inspect(target).get_table_names()) - {schema.VERSION_TABLE}:
            for row in sample.execute(f"SELECT * FROM {table}"):
                target.exec_driver_sql(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(row))})", row)


def all_of(url):
    """Every table's rows, and the indexes."""
    is_sqlite = url.startswith("sqlite")
    indexes = (
        "sql FROM sqlite_master"
        if is_sqlite
        else "indexdef FROM pg_indexes WHERE schemaname = current_schema()"
    )
    with engine_of(url).connect() as store:
        tables = [f"* FROM {table}" for table in sqlalchemy.inspect(store).get_table_names()]
        return {what: set(store.exec_driver_sql(f"SELECT {what}")) for what in (indexes, *tables)}


def upgrade_until(url, last_statement):
    """In a process that is killed once it has run so many statements. Says whether it was."""

    def run():
        numbers = itertools.count(1)

        @sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
        def count(*_):
            if next(numbers) == last_statement:
                os.kill(os.getpid(), signal.SIGKILL)

        connect(url).close()

    child = FORK.Process(target=run)
    child.start()
    child.join(PATIENCE)
    child.kill()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


@pytest.mark.parametrize("folder", OLD_FORMATS, ids=lambda folder: folder.name)
def test_an_upgrade_that_is_killed_after_any_statement_changes_nothing(folder, store_url, tmp_path):
    put_old_store(folder, store_url, tmp_path)
    before, kills = all_of(store_url), 0
    while upgrade_until(store_url, kills + 1):
        kills += 1
        assert all_of(store_url) == before, f"killed after statement {kills}"
    assert kills > 3
    assert all_of(store_url)[f"* FROM {schema.VERSION_TABLE}"] == {(schema.VERSION,)}

    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    kept = SimpleNamespace(url=store_url, folder=folder, **expected)
    test_stores.test_everything_reads_back_verifies_and_replays(kept)
    test_stores.test_work_goes_on_where_it_stopped(kept)
    with stores.opened(store_url) as gate:  # now with plain and packed rows side by side
        assert gate.audit_replay().differing == 0
        assert gate.audit_export(tmp_path / "export.jsonl").ok
