"""Checking arguments against a tool's JSON Schema. Only the extras that need it bring the library."""

from collections.abc import Iterator

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import validator_for
from referencing import Registry

from narrowgate.graph.values import Json


def schema_errors(schema: Json, args: Json) -> Iterator[ValidationError]:
    """Most errors' messages quote the value, which may be secret, so keep them out of the log."""
    # With a registry of its own, a validator fetches no remote $ref.
    return validator_for(schema, Draft202012Validator)(schema, registry=Registry()).iter_errors(args)
