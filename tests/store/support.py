"""A small model, forked workers, and a look at a store's rows."""

import multiprocessing
import traceback
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

from sqlalchemy import select

from narrowgate import Gate
from narrowgate.graph.base.values import to_json
from narrowgate.graph.store.connection import TENANT, Statement, connect
from narrowgate.graph.store.history import list_tenants
from narrowgate.graph.store.log import Entry
from narrowgate.graph.store.packing import unpack_entry
from narrowgate.graph.store.revision_reader import STORED_EDGES, StoredEdge
from narrowgate.graph.store.tables import ALL_TABLES, EDGES, LOG

FORK = multiprocessing.get_context("fork")
PATIENCE = 120  # seconds, only so that a deadlock fails and does not hang

READ = ("user:alice", "read", "doc:1")
REFUND_NEEDS_APPROVAL = {
    "bundle": {"bundle_id": "refunds", "version": "1", "owner_team": "payments"},
    "approval_contract": {"capability": "refund", "required_reviewers": ["manager"]},
    "capabilities": {
        tool: {
            "owner": "payments",
            "mode": mode,
            "transport": "gateway",
            "tool_principal": "svc",
            "risk_tier": "low",
            "network_access": "restricted",
            "allowed_egress": ["payments.example"],
        }
        for tool, mode in [("refund", "write"), ("read", "read")]
    },
}


class Clock:
    def __init__(self):
        self.now = datetime(2026, 6, 1, tzinfo=UTC)

    def __call__(self):
        return self.now

    def move(self, minutes):
        self.now += timedelta(minutes=minutes)


def model(tenant="acme"):
    return {
        "tenant": tenant,
        "principals": ["user:alice", "user:mia", "agent:a", "agent:b"],
        "groups": {"group:manager": ["user:mia"]},
        "tools": ["read", "refund", "write"],
        "grants": [{"id": "all", "to": f"tenant:{tenant}", "actions": ["read", "refund"], "resources": "*"}],
    }


def loaded(url, tenant="acme", **options):
    gate = Gate(url, tenant, **options)
    gate.load(model(tenant))
    return gate


def start(gate, **options):
    return gate.start_task(principal="user:alice", agent="agent:a", scope=["read", "refund"], **options)


@contextmanager
def forked(work, count=1, patience=PATIENCE):
    """Runs `work(n)` in `count` processes. Yields a list, which gets their results when the block ends."""

    def run(number, pipe):
        try:
            pipe.send((True, work(number)))
        except BaseException:
            pipe.send((False, traceback.format_exc()))

    children, results = [], []
    try:
        for number in range(count):
            reader, writer = FORK.Pipe(duplex=False)
            child = FORK.Process(target=run, args=(number, writer))
            child.start()
            writer.close()
            children.append((child, reader))
        yield results
        for _, reader in children:
            assert reader.poll(patience), "a worker is stuck"
            succeeded, result = reader.recv()
            assert succeeded, result
            results.append(result)
    finally:
        for child, _ in children:
            child.kill()
            child.join()


def in_processes(work, count=1, patience=PATIENCE):
    with forked(work, count, patience) as results:
        pass
    return results


def rows_of(url, tenant="acme"):
    """Each table's rows, unpacked, in the order of its key. The log is read last, to reach every mark."""
    with closing(connect(url, create=False)) as connection, connection.transaction(tenant, durable=False):
        rows = {
            table.name: connection.rows(
                Statement(
                    (STORED_EDGES if table is EDGES else select(table))
                    .where(table.c.tenant == TENANT)
                    .order_by(*table.primary_key)
                ),
                in_tenant=tenant,
            )
            for table in sorted(ALL_TABLES, key=lambda table: table.name == "log")
        }
    rows["log"] = [(*Entry.of((*row[:9], row[10])), row[9]) for row in rows["log"]]
    rows["edges"] = [(tenant, *edge, *rest) for edge, *rest in map(StoredEdge.of, rows["edges"])]
    rows["ledger"] = [(tenant, key, to_json(unpack_entry(key, value))) for _, key, value in rows["ledger"]]
    return rows


def all_stored_in(folder, pattern="*"):
    """The bytes of a folder's files, and what is packed in its stores, which their bytes do not show."""
    files = [file for file in folder.glob(pattern) if file.is_file()]
    found = [file.read_bytes() for file in files]
    for store in (str(file) for file in files if file.suffix == ".db"):
        with closing(connect(store, create=False)) as connection:
            tenants = list_tenants(connection)
        found += [str(rows_of(store, tenant)).encode() for tenant in tenants]
    return b"".join(found)


def assert_undamaged(url, tenant="acme"):
    """What must hold after any fault: `audit verify` passes on all that is there. Returns the rows."""
    rows = rows_of(url, tenant)
    # At this time no task is overdue, so opening the store changes nothing in it.
    with Gate(url, tenant, lambda: datetime(2000, 1, 1, tzinfo=UTC), create=False) as gate:
        verified = gate.audit_verify()
        assert verified.ok, verified.problems
        assert (verified.revisions, verified.records) == (len(rows["revisions"]), len(rows["log"]))
        if url.startswith("sqlite"):
            assert gate._connection.fetch("PRAGMA integrity_check", ()) == [("ok",)]
    return rows


def logged(rows):
    return {entry.id: entry for entry in (Entry(*row[: len(Entry._fields)]) for row in rows["log"])}


def log_of(gate):
    """The records that are in a gate's store now, by id."""
    with gate._connection.lock:
        rows = gate._connection.rows(Statement(select(LOG).order_by(LOG.c.position)))
    return {entry.id: entry for entry in map(Entry.of, rows)}
