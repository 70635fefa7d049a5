"""Read an OpenFGA store file (.fga.yaml): a model, tuples and tests."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

from narrowgate.graph.base.errors import Fault, KeyPath
from narrowgate.graph.base.limits import STORE_CHECK_ASSERTIONS
from narrowgate.graph.relations import RelationModel, RelationTuple
from narrowgate.loaders.documents import Document, Source, parse_document, read_bytes, read_document
from narrowgate.loaders.fga.dsl import Text
from narrowgate.loaders.fga.models import build_model, read_model, shaped
from narrowgate.loaders.fga.tuples import listed_tuples, read_tuples

_STORE_KEYS = ("model", "model_file", "tuples", "tuple_file", "tuple_files")
_MODEL_AS_BLOCK = re.compile(rb"^(\xef\xbb\xbf)? *model *: *\|", re.MULTILINE)


@dataclass(frozen=True)
class Assertion:
    """`arguments` are the query's, in order, up to the context. An expected list is sorted."""

    query: Literal["check", "list_objects", "list_users"]
    arguments: tuple[str, str, Any]
    context: Mapping[str, Any]
    expected: bool | list[str]
    line: int | None

    def __str__(self) -> str:
        words = (word if isinstance(word, str) else ",".join(word) for word in self.arguments)
        return " ".join((self.query, *words))


@dataclass(frozen=True)
class FgaTest:
    """`tuples` count for this test alone, on top of the store's."""

    name: str
    tuples: tuple[RelationTuple, ...]
    assertions: tuple[Assertion, ...]


@dataclass(frozen=True)
class FgaStore:
    name: str
    model: RelationModel
    tuples: tuple[RelationTuple, ...]
    tests: tuple[FgaTest, ...]


class _StorePart(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class _Check(_StorePart):
    user: str | None = None
    users: list[str] = []
    object: str | None = None
    objects: list[str] = []
    context: dict[str, Any] = {}
    assertions: dict[str, StrictBool]

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if bool(self.user) == bool(self.users) or bool(self.object) == bool(self.objects):
            raise ValueError("give either user or users, and either object or objects")
        if len(self.users or "1") * len(self.objects or "1") * len(self.assertions) > STORE_CHECK_ASSERTIONS:
            raise ValueError(f"this check is over the limit of {STORE_CHECK_ASSERTIONS:,} assertions")
        return self


class _ListObjects(_StorePart):
    user: str
    type: str
    context: dict[str, Any] = {}
    assertions: dict[str, list[str] | None]


class _Filter(_StorePart):
    type: str
    relation: str | None = None


class _Users(_StorePart):
    users: list[str] = []


class _ListUsers(_StorePart):
    object: str
    user_filter: list[_Filter] = Field(min_length=1)
    context: dict[str, Any] = {}
    assertions: dict[str, _Users]


class _HasTuples(_StorePart):
    name: str = ""
    description: str = ""
    tuples: Any = None
    tuple_file: str = ""
    tuple_files: list[str] = []


class _Test(_HasTuples):
    check: list[_Check] = []
    list_objects: list[_ListObjects] = []
    list_users: list[_ListUsers] = []


class _StoreFile(_HasTuples):
    model: str = ""
    model_file: str = ""
    tests: list[_Test] = []


def is_store(document: Document) -> bool:
    """Whether this is an OpenFGA store file, and not one of our model files."""
    data = document.data
    return isinstance(data, Mapping) and "tenant" not in data and any(key in data for key in _STORE_KEYS)


def read_store(source: Source) -> FgaStore:
    """Raises InvalidInput, with file and line, for a bad model or a tuple that the model does not admit."""
    if isinstance(source, Mapping):
        file, content, document = Path("relations"), b"", read_document(source)
    else:
        file, content = Path(source), read_bytes(Path(source))
        document = parse_document(content, file)
    store = shaped(_StoreFile, document)
    if bool(store.model) == bool(store.model_file):
        raise document.error([Fault("give either model or model_file", ("model_file",))])
    if store.model_file:
        model = read_model(file.parent / store.model_file)
    else:
        # Only in a `|` block are the model's lines also the file's.
        start, stride = document.line_of(("model",)) or 1, int(bool(_MODEL_AS_BLOCK.search(content)))
        model = build_model(Text(store.model, str(file), lambda line: start + stride * line))
    by_file: dict[str, list[RelationTuple]] = {}

    def tuples_of(section: _HasTuples, *path: str | int) -> tuple[RelationTuple, ...]:
        tuples = listed_tuples(document, (*path, "tuples"), section.tuples, model)
        for name in dict.fromkeys(filter(None, [section.tuple_file, *section.tuple_files])):
            if name not in by_file:
                by_file[name] = read_tuples(file.parent / name, model)
            tuples += by_file[name]
        return tuple(tuples)

    tests = (
        FgaTest(
            test.name or f"test {position + 1}",
            tuples_of(test, "tests", position),
            tuple(_assertions(test, document, ("tests", position))),
        )
        for position, test in enumerate(store.tests)
    )
    return FgaStore(store.name or file.stem.removesuffix(".fga"), model, tuples_of(store), tuple(tests))


def _assertions(test: _Test, document: Document, path: KeyPath) -> Iterator[Assertion]:
    def line(query: str, position: int, relation: str) -> int | None:
        return document.line_of((*path, query, position, "assertions", relation))

    for position, check in enumerate(test.check):
        users, objects = check.users or [str(check.user)], check.objects or [str(check.object)]
        for user, object, (relation, holds) in product(users, objects, check.assertions.items()):
            at = line("check", position, relation)
            yield Assertion("check", (user, relation, object), check.context, holds, at)
    for position, listing in enumerate(test.list_objects):
        for relation, names in listing.assertions.items():
            arguments, at = (listing.user, relation, listing.type), line("list_objects", position, relation)
            yield Assertion("list_objects", arguments, listing.context, sorted(set(names or ())), at)
    for position, who in enumerate(test.list_users):
        filters = tuple(
            f"{kind.type}#{kind.relation}" if kind.relation else kind.type for kind in who.user_filter
        )
        for relation, expected in who.assertions.items():
            at, names = line("list_users", position, relation), sorted(set(expected.users))
            yield Assertion("list_users", (who.object, relation, filters), who.context, names, at)
