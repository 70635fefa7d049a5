"""What a model takes from other files: policy bundles, and an OpenFGA store."""

from collections.abc import Callable, Mapping
from pathlib import Path

from narrowgate.graph import relating
from narrowgate.graph.draft import Draft
from narrowgate.graph.edges import Edge
from narrowgate.graph.errors import InvalidInput, quoted
from narrowgate.graph.policy import active
from narrowgate.loaders.bundles import locate_faults, read_bundle
from narrowgate.loaders.documents import Document, Source
from narrowgate.loaders.fga import read_store

Import = Callable[[Draft, str], list[Edge]]


def import_bundle(
    document: Document, tool_args: Mapping[str, frozenset[str] | None], entry: object
) -> Import:
    source: Source = entry if isinstance(entry, Mapping) else _beside(document, entry)
    bundle = read_bundle(source, tool_args=tool_args)

    def edges(draft: Draft, owner: str) -> list[Edge]:
        try:
            active.keep(draft, bundle)
        except InvalidInput as error:
            raise locate_faults(source, error.faults) from None
        return [active.activation(draft, bundle, owner)]

    return edges


def import_relations(document: Document, entry: object) -> Import:
    """`entry` is the path of a store file, or a mapping that holds a store's `model` and `tuples`."""
    return import_store(entry if isinstance(entry, Mapping) else _beside(document, entry))


def import_store(source: Source) -> Import:
    store = read_store(source)

    def edges(draft: Draft, owner: str) -> list[Edge]:
        return [
            relating.model_edge(draft, store.model, owner),
            *(relating.tuple_edge(draft, t, owner) for t in store.tuples),
        ]

    return edges


def _beside(document: Document, entry: object) -> Path:
    if not isinstance(entry, str | Path):
        raise InvalidInput(f"expected a path, not {quoted(entry)}")
    return (document.file.parent if document.file else Path()) / entry
