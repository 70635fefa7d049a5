"""Read a relation model from a .fga file, a .json file or an fga.mod."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from narrowgate.graph.base.errors import Fault, InvalidInput
from narrowgate.graph.base.limits import RELATION_MODEL_BYTES
from narrowgate.graph.base.validation import Shape, validated
from narrowgate.graph.relations import RelationModel
from narrowgate.loaders.documents import JSON_SUFFIXES, Document, decode, parse_document, read_bytes
from narrowgate.loaders.fga.dsl import TOO_LARGE, ModelBuilder, Text


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    version: Literal["1.2", 1.2] = Field(alias="schema")  # type: ignore[valid-type]
    contents: list[str] = Field(min_length=1)


def parse_model(text: str) -> RelationModel:
    """A model from its text in the modelling language."""
    return build_model(Text(text))


def build_model(text: Text) -> RelationModel:
    builder = ModelBuilder()
    builder.add(text, as_module=False)
    return builder.build()


def read_model(path: str | os.PathLike[str]) -> RelationModel:
    file = Path(path)
    content = _read_within_limit(file)
    if file.suffix.lower() == ".mod":
        return _read_modules(parse_document(content, file), file.parent)
    if file.suffix.lower() not in JSON_SUFFIXES:
        return build_model(Text(decode(content, file), str(file)))
    document = parse_document(content, file)
    try:
        return RelationModel.from_dict(document.data)
    except InvalidInput as error:
        raise document.error(error.faults) from None


def _read_modules(document: Document, folder: Path) -> RelationModel:
    builder = ModelBuilder()
    for position, name in enumerate(shaped(_Manifest, document).contents):
        if Path(name).is_absolute() or ".." in Path(name).parts or not name.endswith(".fga"):
            problem = "a module must be a .fga file in the folder of fga.mod, or below it"
            raise document.error([Fault(problem, ("contents", position))])
        file = folder / name
        builder.add(Text(decode(_read_within_limit(file), file), str(file)), as_module=True)
    return builder.build()


def _read_within_limit(file: Path) -> bytes:
    content = read_bytes(file)
    if len(content) > RELATION_MODEL_BYTES:
        raise InvalidInput([Fault(TOO_LARGE, file=str(file))])
    return content


def shaped(shape: type[Shape], document: Document) -> Shape:
    try:
        return validated(shape, document.data)
    except InvalidInput as error:
        raise document.error(error.faults) from None
