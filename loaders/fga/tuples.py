"""Read relation tuples from a file, or from a list inside a store file."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from narrowgate.graph.base.errors import Fault, InvalidInput, KeyPath
from narrowgate.graph.base.validation import parse_list, validated
from narrowgate.graph.relations import RelationModel, RelationTuple
from narrowgate.loaders.documents import Document, decode, read_bytes, read_document
from narrowgate.loaders.fga.tuple_tables import TableHeader, table_rows
from narrowgate.loaders.json_values import parse_json

T = TypeVar("T")


class _TupleCondition(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    name: str
    context: dict[str, Any] | None = None


class _Tuple(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    user: str
    relation: str
    object: str
    condition: _TupleCondition | None = None


def read_tuples(file: Path, model: RelationModel) -> list[RelationTuple]:
    """A file with nothing in it is refused: it may have been cut short, and a tuple can exclude."""
    if file.suffix.lower() in (".csv", ".tsv"):
        return _read_table(file, model)
    if file.suffix.lower() in (".jsonl", ".ndjson"):
        return _read_json_lines(file, model)
    document = read_document(file)
    if document.data is None:
        raise _empty(file, "write []")
    return listed_tuples(document, (), document.data, model)


def listed_tuples(
    document: Document, path: KeyPath, listed: Any, model: RelationModel
) -> list[RelationTuple]:
    """The tuples in the list at `path` of the document, each of which the model must admit."""
    if not isinstance(listed, list | None):
        raise document.error([Fault("expected a list of tuples, each with user, relation and object", path)])
    try:
        return parse_list(listed, lambda entry: _admitted(entry, model)) if listed else []
    except InvalidInput as error:
        raise document.error(error.under(*path)) from None


def _admitted(entry: object, model: RelationModel) -> RelationTuple:
    given = validated(_Tuple, entry)
    fact = RelationTuple(given.user, given.relation, given.object)
    if given.condition:
        fact = fact._replace(condition=given.condition.name, context=given.condition.context or None)
    model.check_tuple(fact)
    return fact


def _read_table(file: Path, model: RelationModel) -> list[RelationTuple]:
    rows = table_rows(decode(read_bytes(file), file), file)
    if (first := next(rows, None)) is None:
        raise _empty(file, "keep its header")
    (header,) = _by_line(file, [first], TableHeader)
    return _by_line(file, rows, lambda cells: _admitted(header.entry(cells), model))


def _read_json_lines(file: Path, model: RelationModel) -> list[RelationTuple]:
    lines = enumerate(decode(read_bytes(file), file).split("\n"), 1)
    parsed = ((line, parse_json(text, str(file), line)[0]) for line, text in lines)
    entries = ((line, entry) for line, entry in parsed if entry is not None)
    if tuples := _by_line(file, entries, lambda entry: _admitted(entry, model)):
        return tuples
    raise _empty(file, "take it out of the store file")


def _by_line(file: Path, items: Iterable[tuple[int, Any]], read: Callable[[Any], T]) -> list[T]:
    found, faults = [], []
    for line, item in items:
        try:
            found.append(read(item))
        except InvalidInput as error:
            faults += [replace(fault, file=str(file), line=line) for fault in error.faults]
    if faults:
        raise InvalidInput(faults)
    return found


def _empty(file: Path, remedy: str) -> InvalidInput:
    return InvalidInput(
        [Fault(f"the file is empty; if it is meant to hold no tuples, {remedy}", file=str(file))]
    )
