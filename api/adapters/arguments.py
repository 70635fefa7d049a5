"""Making the arguments that the gate sees the ones that the tool gets.

A framework fills in defaults and converts types after its hook has run, so the order "0900" would pass a
ban on order:900 and then be refunded as 900.
"""

from typing import Any

from jsonschema.exceptions import best_match

from narrowgate.api.enforce.conditions import Objection
from narrowgate.api.enforce.schemas import schema_errors
from narrowgate.graph.values import Json


def as_run(schema: Json, args: Any) -> tuple[Any, Objection | None]:
    """The arguments with their defaults, and an objection if they do not fit the schema as they are."""
    if not isinstance(args, dict):
        return args, None  # the gate says why
    fields = schema.get("properties", {})
    defaults = {n: f["default"] for n, f in fields.items() if isinstance(f, dict) and "default" in f}
    # A strict schema lists optional arguments as required too, and drops a default of null.
    implied = {name: defaults.get(name) for name in schema.get("required", ())}
    if error := best_match(schema_errors(schema, implied | args)):
        problem = f"{error.json_path} does not meet {error.validator}: {error.validator_value}"
        return args, Objection("invalid_arguments", problem[:300])
    return {name: value for name, value in defaults.items() if value is not None} | args, None
