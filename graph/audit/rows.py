"""The format of exports and archives: JSON Lines with a heading, rows of a store's tables, and a signed end.

The rows are read back into a temporary store, so the very same code explains and replays them.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import IO, Any

from narrowgate.graph.audit import signing
from narrowgate.graph.audit.chains import Problem
from narrowgate.graph.base import times
from narrowgate.graph.base.limits import FILE_BYTES
from narrowgate.graph.base.values import Json, from_json, to_json
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.store.connection import Row, connect, upsert
from narrowgate.graph.store.history import History
from narrowgate.graph.store.tables import APPROVALS, EDGES, LEDGER, LOG, REVISIONS, STREAMS, TENANTS

NamedRow = tuple[str, Row]  # a table, and a row of it without the tenant
_TABLES = (STREAMS, LOG, TENANTS, REVISIONS, EDGES, LEDGER, APPROVALS)
_PACKING = {"packed", "base"}  # a file holds every row plain, without these last columns
# The names are made plain text, since SQLAlchemy's subclass of it is slow to write as JSON.
_COLUMNS = {
    t.name: {str(c.name): c.type.python_type for c in t.c[1:] if c.name not in _PACKING} for t in _TABLES
}
_NULLABLE = {column.name for table in _TABLES for column in table.c if column.nullable}
_PADDING = {table.name: (None,) * len(_PACKING.intersection(table.c.keys())) for table in _TABLES}
_INSERT = {table.name: upsert(table) for table in _TABLES}
_INSERT_LATER = _INSERT | {
    "edges": upsert(EDGES, "ended", "ended_by"),
    "tenants": upsert(TENANTS, "revision", "last_edge"),
}


def write_rows(engine: Engine, file: IO[bytes], heading: Json, rows: Iterable[NamedRow]) -> str:
    """Returns the hash that it signed."""
    running = sha256()
    contents = ({"table": table, **dict(zip(_COLUMNS[table], row, strict=True))} for table, row in rows)
    for content in chain([heading], contents):
        running.update(line := f"{to_json(content)}\n".encode())
        file.write(line)
    end = {"at": times.to_text(engine.now()), "sha256": running.hexdigest()}
    file.write(f"{to_json(signing.signed(engine, end))}\n".encode())
    return running.hexdigest()


class RowReader:
    """`problems` and `end` are known once all its rows have been taken."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._first = file, file.readline(2 * FILE_BYTES)
        self.heading = _object(self._first)
        self.problems: list[Problem] = []
        self.end: Json = {}  # if its signature fits

    def __iter__(self) -> Iterator[NamedRow]:
        running, number = sha256(self._first), 1
        for number, line in enumerate(iter(lambda: self._file.readline(2 * FILE_BYTES), b""), 2):
            content = _object(line)
            if "signature" in content:
                self._check_end(content, number, running.hexdigest())
                return
            running.update(line)
            try:
                row = content["table"], tuple(_values(content))
            except MALFORMED:
                self.problems = self.problems or [(f"line {number}", "not a row of an export")]
            else:
                yield row
        self.problems.append((f"line {number}", "the file was cut short here, before its signature"))

    def _check_end(self, end: Json, number: int, found: str) -> None:
        if not signing.is_signed(end):
            self.problems.append((f"line {number}", "the signature does not fit"))
            return
        self.end = end
        if end.get("sha256") != found or self._file.read(1):
            self.problems.append((f"lines 1 to {number}", "not as they were signed: the file was edited"))


@contextmanager
def temporary_store(tenant: str) -> Iterator[History]:
    with (
        tempfile.TemporaryDirectory(prefix="narrowgate-") as folder,
        closing(connect(Path(folder, "unpacked.db"))) as connection,
    ):
        yield History(connection, tenant)


def insert_rows(history: History, rows: Iterable[NamedRow], *, is_later: bool = False) -> None:
    """With `is_later`, they may move the head, and an edge that comes again says when it ended."""
    connection, insert = history.connection, _INSERT_LATER if is_later else _INSERT
    with connection.transaction(None, durable=False):
        for table, row in rows:
            connection.execute(connection.sql(insert[table]), (history.tenant, *row, *_PADDING[table]))


def _values(content: Json) -> Iterator[Any]:
    for name, kind in _COLUMNS[content["table"]].items():
        value = content[name]
        if type(value) is not kind and not (value is None and name in _NULLABLE):
            raise TypeError(name)
        if type(value) is int and not -(2**63) <= value < 2**63:
            raise ValueError(name)
        if type(value) is str and not value.isascii():
            value.encode()  # half of a surrogate pair raises
        yield value


def _object(line: bytes) -> Json:
    try:
        content = from_json(line.decode())
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}
