"""An export: one file with all the rows that a verification and a replay read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from narrowgate.graph.audit import signing
from narrowgate.graph.audit.chains import Problem, as_of
from narrowgate.graph.audit.results import Verification
from narrowgate.graph.audit.rows import NamedRow, RowReader, insert_rows, temporary_store, write_rows
from narrowgate.graph.audit.verify import Verifier, cuts_of, overtaken
from narrowgate.graph.base.errors import Fault, InvalidInput
from narrowgate.graph.base.names import parse_tenant
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.values import to_json
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.store.history import History
from narrowgate.graph.store.horizon import HORIZON, TOMBSTONES, Horizon
from narrowgate.graph.store.log_reader import LOWEST, LogReader, whole_streams
from narrowgate.graph.store.removal import Removal
from narrowgate.graph.store.revision_reader import RevisionReader
from narrowgate.graph.store.secrets import write_secret

_HEADING = {"format": "narrowgate-audit", "version": 1}


def export(engine: Engine, path: Path) -> Verification:
    try:
        file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    except (OSError, ValueError) as error:
        problem = f"cannot be created: {getattr(error, 'strerror', error)}"
        raise InvalidInput([Fault(problem, file=str(path))]) from None
    try:
        with file:
            verified = Verifier(engine.history).demand_intact()
            rows = counted(_rows(engine.history), "exporting rows")
            write_rows(engine, file, _HEADING | {"tenant": engine.tenant}, rows)
            file.flush()
            os.fsync(file.fileno())  # a prune may follow
    except BaseException:
        path.unlink()
        raise
    return verified


def _rows(history: History) -> Iterator[NamedRow]:
    """Marks, then the log, then revisions: whatever is written meanwhile, each has all that it refers to."""
    horizon, marks, reader = history.horizon(), LogReader(history).marks(), RevisionReader(history)
    yield from (("streams", (stream, *mark)) for stream, mark in marks.items())
    cuts = {stream: (seq, LOWEST) for stream, (seq, _) in cuts_of(marks).items()}
    yield from (("log", entry[1:]) for entry in whole_streams(history, cuts))
    yield "tenants", (head := history.head())
    for number, change, link in reader.revisions(1, head.revision):
        yield "revisions", (number, *change, link)
    for edge, *rest in (as_of(row, head.revision) for row in reader.edges(1, head.last_edge)):
        yield "edges", (*edge, *rest)
    if horizon != Horizon():
        yield "ledger", (HORIZON, to_json(horizon._asdict()))
        yield from (("ledger", row) for row in Removal(history).entries_under(TOMBSTONES))
    if history.horizon() != horizon:
        raise overtaken()


@contextmanager
def open_export(path: Path) -> Iterator[tuple[History, list[Problem]]]:
    """The export's history, and what is wrong with the file as a whole."""
    try:
        file = path.open("rb")
    except (OSError, ValueError) as error:
        problem = f"cannot be read: {getattr(error, 'strerror', error)}"
        raise InvalidInput([Fault(problem, file=str(path))]) from None
    with file:
        rows = RowReader(file)
        if {name: rows.heading.get(name) for name in _HEADING} != _HEADING:
            problem = "not a file that `narrowgate audit export` wrote; for an archive, name its folder"
            raise InvalidInput([Fault(problem, file=str(path), line=1)])
        with temporary_store(parse_tenant(rows.heading.get("tenant"))) as history:
            insert_rows(history, counted(rows, "reading rows"))
            if rows.end:
                key = to_json(rows.end["public_key"])
                write_secret(history.connection, history.tenant, signing.KEY_NAME, key)
            yield history, rows.problems
