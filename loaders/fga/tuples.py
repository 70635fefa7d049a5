"""Read relation tuples from a YAML, JSON or CSV file, or from a list inside a store file."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from narrowgate.graph.errors import Fault, InvalidInput, KeyPath, quoted
from narrowgate.graph.relations import RelationModel, RelationTuple
from narrowgate.graph.relations.schema import validated
from narrowgate.loaders.documents import Document, parse_document, read_bytes, read_document
from narrowgate.loaders.fga.models import decode

_REQUIRED_COLUMNS = ("user_type", "user_id", "relation", "object_type", "object_id")
_COLUMNS = (*_REQUIRED_COLUMNS, "user_relation", "condition_name", "condition_context")


class _Condition(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    context: dict[str, Any] | None = None


class _Tuple(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: str
    relation: str
    object: str
    condition: _Condition | None = None


def read_tuples(file: Path, model: RelationModel) -> list[RelationTuple]:
    if file.suffix.lower() == ".csv":
        return _read_csv(file, model)
    document = read_document(file)
    return listed_tuples(document, (), document.data, model)


def listed_tuples(
    document: Document, path: KeyPath, listed: Any, model: RelationModel
) -> list[RelationTuple]:
    """The tuples in the list at `path` of the document, each of which the model must admit."""
    if not isinstance(listed, list | None):
        raise document.error([Fault("expected a list of tuples, each with user, relation and object", path)])
    tuples, faults = [], []
    for position, entry in enumerate(listed or ()):
        try:
            tuples.append(_admitted(entry, model))
        except InvalidInput as error:
            faults += error.under(*path, position)
    if faults:
        raise document.error(faults)
    return tuples


def _admitted(entry: object, model: RelationModel) -> RelationTuple:
    given = validated(_Tuple, entry)
    fact = RelationTuple(given.user, given.relation, given.object)
    if given.condition:
        fact = fact._replace(condition=given.condition.name, context=given.condition.context or None)
    model.check_tuple(fact)
    return fact


def _read_csv(file: Path, model: RelationModel) -> list[RelationTuple]:
    rows = _rows(file)
    line, header = next(rows, (1, list(_COLUMNS)))
    if problem := _header_problem(header):
        raise InvalidInput([Fault(problem, file=str(file), line=line)])
    tuples, faults = [], []
    for line, cells in rows:
        try:
            if len(cells) > len(header):
                raise InvalidInput("more cells than the header has; quote a cell that holds a comma")
            tuples.append(_admitted(_entry(dict(zip(header, cells, strict=False))), model))
        except InvalidInput as error:
            faults += [replace(fault, file=str(file), line=line) for fault in error.faults]
    if faults:
        raise InvalidInput(faults)
    return tuples


def _rows(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, less the empty cells at its end, with its first line."""
    text = io.StringIO(decode(read_bytes(file), file), newline="")
    reader, line = csv.reader(text, strict=True, skipinitialspace=True), 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput([Fault(f"not valid CSV: {error}", file=str(file), line=line)]) from None


def _header_problem(header: list[str]) -> str | None:
    for position, column in enumerate(header):
        if column not in _COLUMNS:
            return f"unknown column {quoted(column)}; the header takes {','.join(_COLUMNS)}, between commas"
        if column in header[:position]:
            return f"the column {column} is repeated"
    missing = [column for column in _REQUIRED_COLUMNS if column not in header]
    return f"the header lacks {', '.join(missing)}" if missing else None


def _entry(row: dict[str, str]) -> dict[str, Any]:
    if empty := [column for column in _REQUIRED_COLUMNS if not row.get(column)]:
        raise InvalidInput(f"this row has no {', '.join(empty)}")
    userset = f"#{row['user_relation']}" if row.get("user_relation") else ""
    entry: dict[str, Any] = {
        "user": f"{row['user_type']}:{row['user_id']}{userset}",
        "relation": row["relation"],
        "object": f"{row['object_type']}:{row['object_id']}",
    }
    name, context = row.get("condition_name"), row.get("condition_context", "")
    if name:
        entry["condition"] = {"name": name, "context": _context(context)}
    elif context:
        raise InvalidInput("this row has a condition_context and no condition_name")
    return entry


def _context(text: str) -> Any:
    try:
        return parse_document(text.encode(), Path("cell.json")).data
    except InvalidInput as error:
        raise InvalidInput(Fault(f.message, ("condition_context", *f.path)) for f in error.faults) from None
