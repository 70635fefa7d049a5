"""The OpenAPI document, made from Gate's own signatures and docstrings."""

import inspect
from collections.abc import Collection, Mapping
from functools import reduce
from operator import or_
from os import PathLike
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from narrowgate.api.http import examples
from narrowgate.api.wire import FORM, JSON
from narrowgate.api.wire.operation import Operation
from narrowgate.graph.base import limits
from narrowgate.graph.base.caller import TOKEN, TokenClaims
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.results import adapter
from narrowgate.graph.base.values import Json
from narrowgate.graph.rights.constraints import constraint_schema

_JSON_TYPES = (str, bool, int, float, NoneType, Any, object)
_PROBLEM = {"type": str, "title": str, "status": int, "reason": str, "detail": str}
_ERRORS = {
    "400": "Bad input. `faults` says what and where; nothing was changed.",
    "401": "No valid key or token.",
    "403": "The key's role, or a task token, may not do this.",
    "409": "The rules refuse it. `reason` says which; nothing was changed.",
    "413": "The body is over its limit.",
    "503": "The store cannot be used, so nothing is allowed.",
}
_schemas: dict[str, Json] = {}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema_of(kind: Any) -> Json:
    """A class of results becomes one of the document's components, and its schema refers to that."""
    schemas, shared = TypeAdapter.json_schemas(
        [(0, "serialization", adapter(kind))],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Generator,
    )
    _schemas.update(shared.get("$defs", {}))
    return dict(schemas[0, "serialization"])


def object_of(fields: Mapping[str, Any], required: list[str] | None = None) -> Json:
    """With `required`, it describes a request, which takes no other field."""
    properties = {name: schema_of(kind) for name, kind in fields.items()}
    closed = {} if required is None else {"required": required, "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def _result_of(fields: Mapping[str, Any]) -> Json:
    return object_of(fields) | {"required": list(fields)}


def operation(
    name: str,
    text: str,
    roles: Collection[str] | None,
    *,
    query: Json | None = None,
    body: tuple[str, Json, Json] | None = None,
    result: Json | None = None,
) -> Json:
    """The options of a FastAPI route. `body` is a media type, a schema and an example; no roles is public."""
    extra: Json = {"responses": {}}
    if roles is not None:
        text += f"\n\nRoles: {', '.join(sorted(roles))}."
        extra["security"], extra["x-roles"] = [{"bearer": []}], sorted(roles)
        extra["responses"] = {status: {"$ref": f"#/components/responses/{status}"} for status in _ERRORS}
    if query is not None:
        shown, required = examples.of(name, query.get("required", [])), query.get("required", [])
        extra["parameters"] = [
            {"name": field, "in": "query", "required": field in required, "schema": schema}
            | ({"example": shown[field]} if field in shown else {})
            for field, schema in query["properties"].items()
        ]
    if body is not None:
        extra["requestBody"] = {
            "required": True,
            "content": {body[0]: {"schema": body[1], "example": body[2]}},
        }
    if result is not None:
        example = {"example": examples.RESULTS[name]} if name in examples.RESULTS else {}
        extra["responses"]["200"] = {"content": {JSON: {"schema": result, **example}}}
    return {
        "operation_id": name,
        "summary": name,
        "description": text,
        "status_code": 204 if result is None else 200,
        "response_model": None,
        "openapi_extra": extra,
    }


def of_operation(call: Operation) -> Json:
    kind, fields = call.hints["return"], _fields_of(call)
    if call.is_paged or call.key:
        result = _result_of({call.key: kind} if call.key else {"items": kind, "cursor": str | None})
    elif kind == TokenClaims | None:
        active = {"allOf": [_result_of({"active": Literal[True]}), schema_of(TokenClaims)]}
        result = {"anyOf": [active, _result_of({"active": Literal[False]})]}
    else:  # a named tuple is sent as an object
        result = _result_of(get_type_hints(kind)) if hasattr(kind, "_fields") else schema_of(kind)
    body = FORM if call.is_form else JSON, fields, examples.of(call.name, _required(call))
    return operation(
        call.name,
        inspect.getdoc(call.method) or call.name,
        call.roles,
        query=fields if call.verb == "GET" else None,
        body=None if call.verb == "GET" else body,
        result=None if kind is NoneType else result,
    )


def of_batch(check: Operation) -> Json:
    checks = {"type": "array", "items": _fields_of(check), "maxItems": limits.BATCH_CHECKS}
    schema = object_of({}, ["checks"]) | {"properties": {"checks": checks}}
    return operation(
        "check_batch",
        "Decide several calls at one revision, and log each.",
        check.roles,
        body=(JSON, schema, {"checks": [examples.of(check.name, _required(check))]}),
        result=object_of({"decisions": list[Decision]}),
    )


def _required(call: Operation) -> list[str]:
    names = [name for name, p in call.signature.parameters.items() if p.default is p.empty]
    return [name for name in names if (call.name, name) != ("resolve", "by")]


def _fields_of(call: Operation) -> Json:
    fields = {name: _as_sent(call.hints[name], call.verb) for name in call.signature.parameters}
    fields |= {"limit": int, "cursor": str} if call.is_paged else {}
    from_token = ("subject", "by", "task") if TOKEN in call.roles else ()
    schema = object_of(fields, [name for name in _required(call) if name not in from_token])
    if call.name == "grant":
        schema["properties"]["args"] = {"anyOf": [_constraints(), {"type": "null"}]}
    elif call.name in ("start_task", "delegate"):
        one = _permission()
        schema["properties"]["scope"] = {"anyOf": [one, {"type": "array", "items": one}]}
    return schema


def _permission() -> Json:
    names = str | list[str]
    spelled_out = object_of({"actions": names, "resources": names, "pass_only": bool}, ["actions"])
    spelled_out["properties"]["args"] = _constraints()
    _schemas["Permission"] = {"anyOf": [{"type": "string"}, spelled_out]}
    return {"$ref": "#/components/schemas/Permission"}


def _constraints() -> Json:
    _schemas["Constraint"] = constraint_schema()
    short = {"description": "A bare value means `equals`, and one item may stand for a list."}
    either = {"anyOf": [{"$ref": "#/components/schemas/Constraint"}, short]}
    return {"type": "object", "additionalProperties": either}


def _as_sent(hint: Any, verb: str) -> Any:
    """Gate also takes objects, times and paths. They travel as an id, as text, and as the file's content."""
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    if any(get_origin(choice) is PathLike for choice in choices):
        return Json
    sent = [c for c in choices if c in _JSON_TYPES or get_origin(c) is not None]
    return reduce(or_, (c for c in sent if c is not NoneType or verb != "GET"))  # a query has no null


def components() -> Json:
    content = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        "schemas": _schemas
        | {"Problem": object_of(_PROBLEM | {"faults": list[Json], "witness": Json | None})},
        "responses": {status: {"description": text, "content": content} for status, text in _ERRORS.items()},
        "securitySchemes": {
            "bearer": {
                "type": "http",
                "scheme": "bearer",
                "description": "An API key, a task token or an access token.",
            }
        },
    }
