"""Structured values, as they are typed into options."""

import json
import os
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from narrowgate.api.cli.common import Store
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import argument_steps
from narrowgate.graph.base.values import Json, once_each
from narrowgate.loaders.documents import parse_document

ArgsJson = Annotated[list[str] | None, typer.Option("--args", metavar="JSON", help="The call's arguments.")]
ArgPairs = Annotated[
    list[str] | None,
    typer.Option("--arg", metavar="NAME=VALUE", help="One argument: JSON if it parses as such, else text."),
]
FactsJson = Annotated[list[str] | None, typer.Option(metavar="JSON", help="What the runtime knows.")]
FactPairs = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="One fact.")]
Action = Annotated[str, typer.Argument(help="The tool.")]
Resource = Annotated[str | None, typer.Argument(help="What it acts on; - for whatever the arguments name.")]
Ttl = Annotated[str | None, typer.Option(metavar="DURATION", help="How long it lasts: 90s, 15m, 1h, 7d.")]
ExpiresAt = Annotated[str | None, typer.Option(metavar="TIME", help="When it ends: a time with a zone.")]
InArchive = Annotated[Path | None, typer.Option(metavar="DIR", help="An archive, in place of the store.")]

if TYPE_CHECKING:
    from narrowgate.graph.audit.archive_reading import Archive


def open_archive(store: Store, folder: Path) -> "Archive":
    from narrowgate.graph.audit.archive_reading import Archive

    if store.db is not None:
        raise InvalidInput("give an archive or --db, not both")
    return Archive(folder, store.named_tenant)


def json_object(option: str, objects: Sequence[str] | None, pairs: Sequence[str] | None) -> Json:
    """All that `--args JSON` and `--arg NAME=VALUE` give, or their like. A dotted NAME nests."""
    merged = once_each([item for text in objects or () for item in _object(option, text).items()])
    for name, text in named_values(pairs).items():
        *parents, last = argument_steps(name)
        holder: Any = merged
        for parent in parents:
            holder = holder.setdefault(parent, {}) if isinstance(holder, dict) else None
        if not isinstance(holder, dict) or last in holder:
            raise InvalidInput(f"{quoted(name)} is given twice")
        try:
            holder[last] = _json(text)
        except json.JSONDecodeError:
            holder[last] = text
    return merged


def named_values(pairs: Sequence[str] | None) -> dict[str, str]:
    return once_each(_split(pairs))


def named_lists(pairs: Sequence[str] | None) -> dict[str, list[str]]:
    """Where a name may come several times."""
    lists: dict[str, list[str]] = {}
    for name, value in _split(pairs):
        lists.setdefault(name, []).append(value)
    return lists


def _split(pairs: Sequence[str] | None) -> list[tuple[str, str]]:
    split = [pair.partition("=") for pair in pairs or ()]
    if not all(name and equals for name, equals, _ in split):
        # Not quoted: what was typed may be a secret.
        raise InvalidInput("expected NAME=VALUE, such as amount=40")
    return [(name, value) for name, _, value in split]


def yaml_value(option: str, text: str) -> Any:
    """YAML or JSON, read as in a model file."""
    value = parse_document(os.fsencode(text), Path(option)).data
    if value is None:
        raise InvalidInput(f"{option} is blank; give it a value or leave it out")
    return value


def yaml_mapping(
    option: str, texts: Sequence[str] | None, example: str = "{amount: {min: 0, max: 100}}"
) -> Json | None:
    mappings = [yaml_value(option, text) for text in texts or ()]
    if not all(isinstance(mapping, dict) for mapping in mappings):
        raise InvalidInput(f"{option} takes a mapping, such as '{example}'")
    return once_each([item for mapping in mappings for item in mapping.items()]) if mappings else None


def _object(option: str, text: str) -> Json:
    try:
        value = _json(text)
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{option} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InvalidInput(f"""{option} takes a JSON object, such as '{{"amount": 40}}'""")
    return value


def _json(text: str) -> Any:
    """Decimals stay exact: a float would round 100.00000000000000001 to within a limit of 100."""

    def refuse(constant: str) -> None:
        raise json.JSONDecodeError(f"{constant} is not a number", text, text.find(constant))

    try:
        return json.loads(text, parse_float=Decimal, parse_constant=refuse, object_pairs_hook=once_each)
    except (json.JSONDecodeError, InvalidInput):
        raise
    except (ValueError, ArithmeticError, RecursionError):
        raise InvalidInput("the JSON holds a number that is too long, or is nested too deep") from None
