"""No statement reads more than it returns. Cost is counted in SQLite's steps and PostgreSQL's pages."""

import itertools
import re
from contextlib import closing

import pytest

from narrowgate.graph.base import times
from narrowgate.graph.store import bases, history, ledger, log, log_reader
from narrowgate.graph.store.connection import Statement, connect
from narrowgate.graph.store.tables import ALL_TABLES

ROWS = 10_000
MOST_STEPS = 2_000  # to read a table takes at least three for each row
MOST_PAGES = 40  # the smallest table here has about 60

STATEMENTS = {
    f"{module.__name__.rpartition('.')[2]}.{attribute}": statement
    for module in (bases, history, log, ledger)
    for attribute, statement in vars(module).items()
    if isinstance(statement, Statement)
} | {"log_reader._CHILDREN": log_reader._CHILDREN}
NUMBERS = {"at": ROWS, "after": ROWS - 3, "last": ROWS, "since": ROWS - 3, "until": ROWS}
NUMBERS |= {"edge": ROWS - 1, "count": 10} | dict.fromkeys(["id", "revision", "end", "new_end"], ROWS - 10)
NUMBERS |= dict.fromkeys(["base", "first", "first_edge"], ROWS - 3) | {"last_edge": ROWS}
TEXTS = {
    "in_tenant": "big",
    "owner": "load:model",
    "wanted": "pending",
    "by": "call",
    "new_state": "used",
    "past": "k",
}
TEXTS |= dict.fromkeys(["key", "of", "entry", "approval", "parent"], f"k{ROWS - 10}")


def fill(connection, first, last, tenant="big"):
    """A long history of ended tasks, with ten live edges and ten revoked ones at its start."""
    key = "'k' || n"
    rows = {
        "edges": f"""n, 'user:a', CASE WHEN n <= 20 THEN 'grant' ELSE 'delegates' END, 'task:' || n, NULL,
            NULL, NULL, NULL, 'load:model', n, {key}, CASE WHEN n <= 10 THEN {times.NEVER} ELSE n + 1 END,
            CASE WHEN n > 10 THEN 'call' END, NULL, n""",
        "bases": "n, ''",
        "revisions": f"n, n, NULL, 'start_task', {key}",
        "log": f"n, {key}, 1, 'check', n, n, '{{}}', {key}, 0, NULL",
        "streams": f"{key}, 1, {key}, NULL, NULL",
        "ledger": f"{key}, '{{}}'",
        "approvals": f"{key}, CASE WHEN n <= 10 THEN 'pending' ELSE 'used' END, n, '{{}}', {key}",
    }
    numbers = f"WITH RECURSIVE s(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM s WHERE n < {last})"
    for table, columns in rows.items():
        connection.execute(f"{numbers} INSERT INTO {table} SELECT '{tenant}', {columns} FROM s", ())


def bound(connection, statement):
    sql, names, fixed = statement.compiled(connection.dialect)
    given = NUMBERS | TEXTS | fixed
    if sql.startswith("INSERT"):  # of a new row
        own_last = sorted(ALL_TABLES, key=lambda table: table.name == sql.split()[2])
        columns = {column.name: column for table in own_last for column in table.c}
        for name in set(names) - {"in_tenant"}:
            given[name] = {int: ROWS + 1, bytes: ""}.get(
                columns[name.removeprefix("new_")].type.python_type, "big"
            )
    return sql, [given[name] for name in names]


@pytest.mark.parametrize("analyzed", [False, True])
def test_no_statement_scans_a_large_sqlite_store(analyzed):
    with closing(connect(None)) as connection:
        fill(connection, 1, ROWS)
        if analyzed:
            connection.execute("ANALYZE", ())
        steps = {}
        for name, statement in STATEMENTS.items():
            counter = itertools.count()
            connection._raw.set_progress_handler(lambda counter=counter: next(counter) < 0, 10)
            connection.begin(None, False)
            connection.fetch(*bound(connection, statement))
            connection.rollback()
            steps[name] = 10 * next(counter)
    assert any(steps.values())
    assert {name: count for name, count in steps.items() if count > MOST_STEPS} == {}


def pages(connection, name):
    values = ", ".join(map(repr, bound(connection, STATEMENTS[name])[1]))
    call = f'EXECUTE "{name}"' + (f"({values})" if values else "")
    connection.execute("SAVEPOINT trial", ())
    (((explained,),),) = connection.fetch(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {call}", ())
    connection._held.dbapi_connection.pgconn.exec_(b"ROLLBACK TO trial")  # psycopg would drop the plans
    return explained["Plan"]["Shared Hit Blocks"] + explained["Plan"]["Shared Read Blocks"]


@pytest.mark.parametrize(
    "statistics", [None, ("big", 0), ("big", 30), ("big", ROWS), ("other", 2_000)], ids=str
)
def test_no_statement_scans_a_large_postgres_store_whenever_it_was_planned(postgres_url, statistics):
    tenant, rows = statistics or ("big", 0)
    with closing(connect(postgres_url)) as connection, connection.transaction(None, durable=False):
        connection.execute("SET LOCAL plan_cache_mode = force_generic_plan", ())
        if rows:
            fill(connection, 1, rows, tenant)
        if statistics:
            connection.execute("ANALYZE " + ", ".join(table.name for table in ALL_TABLES), ())
        for name, statement in STATEMENTS.items():
            numbers = itertools.count(1)
            sql = re.sub("%s", lambda _, numbers=numbers: f"${next(numbers)}", connection.sql(statement))
            connection.execute(f'PREPARE "{name}" AS {sql}', ())
            pages(connection, name)
        if rows != ROWS:
            fill(connection, rows + 1 if tenant == "big" else 1, ROWS)
        read = {f"{name}, as planned then": pages(connection, name) for name in STATEMENTS}
        connection.execute("SET LOCAL plan_cache_mode = force_custom_plan", ())
        read |= {f"{name}, as planned now": pages(connection, name) for name in STATEMENTS}
    assert any(read.values())
    assert not [f"{name}: {count}" for name, count in read.items() if count > MOST_PAGES]
