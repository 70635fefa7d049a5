"""Reading requests and writing answers."""

import json
import re
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qsl

import pydantic_core
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope

from narrowgate.api.client.wire import TooLarge
from narrowgate.graph.access.callers import unauthenticated
from narrowgate.graph.errors import InvalidInput, quoted
from narrowgate.graph.values import Json

_NO_STORE = {"cache-control": "no-store"}
_may_round = re.compile(rb"[:,\[]\s*+-?(?:[0-9.]{17}|[0-9.]++[eE])").search
_MOST_FIELDS = 64


def credential_and_length(scope: Scope) -> tuple[str, int | None]:
    """The bearer token, and the body's length unless it comes in chunks."""
    credential, length = "", None
    for name, value in scope["headers"]:
        if name == b"authorization":
            if credential or value[:7].lower() != b"bearer ":
                raise unauthenticated()
            credential = value[7:].strip().decode("latin-1")
        elif name == b"content-length":
            length = int(value)
    return credential, length


def too_large(limit: int) -> TooLarge:
    return TooLarge(f"the body is over the limit of {limit // 2**20} MiB")


async def read_body(receive: Receive, limit: int) -> bytes:
    pieces, size = [], 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        pieces.append(piece := message.get("body", b""))
        if (size := size + len(piece)) > limit:
            raise too_large(limit)
        if not message.get("more_body"):
            return b"".join(pieces)


def parse_value(text: bytes) -> Any:
    """JSON, nested at most 200 deep. A number that a float would round becomes a Decimal."""
    try:
        value = pydantic_core.from_json(text, allow_inf_nan=False)
        return json.loads(text, parse_float=_number) if _may_round(text) else value
    except ValueError as error:
        raise InvalidInput(f"not valid JSON: {error}") from None
    except ArithmeticError:
        raise InvalidInput("a number is out of range") from None


def _number(text: str) -> float | Decimal:
    number, exact = float(text), Decimal(text)
    return number if Decimal(repr(number)) == exact else exact


def parse_body(body: bytes) -> Json:
    value = parse_value(body) if body else {}
    if type(value) is not dict:
        raise InvalidInput("the body must be a JSON object")
    return value


def parse_fields(text: bytes) -> dict[str, str]:
    """A query, or a form's body."""
    try:
        pairs = parse_qsl(text.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise InvalidInput(f"expected at most {_MOST_FIELDS} fields, URL-encoded in UTF-8") from None
    fields: dict[str, str] = {}
    for name, value in pairs:
        if name in fields:
            raise InvalidInput(f"{quoted(name)} is given twice")
        fields[name] = value
    return fields


def json_response(data: object) -> Response:
    """`data` may be JSON already, as bytes."""
    content = data if isinstance(data, bytes) else pydantic_core.to_json(data)
    return Response(content, 200, _NO_STORE, "application/json")


def problem_response(problem: Json, media_type: str = "application/problem+json") -> Response:
    status = problem["status"]
    extra = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(status, {})
    return Response(pydantic_core.to_json(problem), status, _NO_STORE | extra, media_type)
