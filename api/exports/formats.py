"""Records as lines of JSON, CSV or OCSF. Each format yields lines with their ends."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields

from narrowgate.api.exports.ocsf import to_ocsf
from narrowgate.graph.audit.pictures import one_line
from narrowgate.graph.audit.results import LogRecord

_COLUMNS = [field.name for field in fields(LogRecord)]
# The last four are the full-width forms, which some spreadsheets take for the first four.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def _jsonl(records: Iterable[LogRecord]) -> Iterator[str]:
    return (json.dumps(record.to_dict()) + "\n" for record in records)


def _ocsf(records: Iterable[LogRecord]) -> Iterator[str]:
    return (json.dumps(to_ocsf(record)) + "\n" for record in records)


def _csv(records: Iterable[LogRecord]) -> Iterator[str]:
    yield _csv_line(_COLUMNS)
    for record in records:
        data = record.to_dict()
        yield _csv_line(_cell(data[name]) for name in _COLUMNS)


def _csv_line(cells: Iterable[str]) -> str:
    csv.writer(line := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()


def _cell(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running the cell. One that was there gets another."""
    text = "" if value is None else one_line(value) if isinstance(value, str) else json.dumps(value)
    return f"'{text}" if text.lstrip().startswith((*_FORMULA_STARTS, "'")) else text


FORMATS: dict[str, Callable[[Iterable[LogRecord]], Iterator[str]]] = {
    "jsonl": _jsonl,
    "csv": _csv,
    "ocsf": _ocsf,
}
