"""Reading requests and writing answers."""

import json
import re
from codecs import BOM_UTF8
from typing import Any
from urllib.parse import parse_qsl

import pydantic_core
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope

from narrowgate.api.wire import TooLarge
from narrowgate.graph.base.caller import Caller, unauthenticated
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.values import Json, exact_number, once_each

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


def tenant_named(scope: Scope) -> str | None:
    """Whom a provider's access token is for. The service's own credentials say so themselves."""
    names = [value for name, value in scope["headers"] if name == b"narrowgate-tenant"]
    if len(names) > 1:
        raise unauthenticated()
    return names[0].decode(errors="replace") if names else None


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
        # This parser bounds the depth and refuses NaN and lone surrogates, but lets a repeated key win.
        pydantic_core.from_json(text, allow_inf_nan=False)
        return (_decode_exactly if _may_round(text) else _decode)(text.decode())
    except InvalidInput:
        raise
    except ValueError as error:
        raise InvalidInput(f"not valid JSON: {error}") from None
    except ArithmeticError:
        raise InvalidInput("a number is out of range") from None


_decode = json.JSONDecoder(object_pairs_hook=once_each).decode
_decode_exactly = json.JSONDecoder(object_pairs_hook=once_each, parse_float=exact_number).decode


def sole_input(scope: Scope, body: bytes) -> bytes:
    """The query of a GET, or the body of a POST. To ignore the other would drop what the caller meant."""
    query: bytes = scope["query_string"]
    if scope["method"] == "GET":
        if body:
            raise InvalidInput("a GET takes its parameters in the query, and has no body")
        return query
    if query:
        raise InvalidInput("a POST takes its parameters in the body, and has no query")
    return body


def parse_body(body: bytes) -> Json:
    value = parse_value(body.removeprefix(BOM_UTF8)) if body else {}
    if type(value) is not dict:
        raise InvalidInput("the body must be a JSON object")
    return value


def parse_fields(text: bytes, *, is_oauth: bool = False) -> dict[str, str]:
    """A query, or a form's body. In OAuth, a parameter with no value counts as left out (RFC 6749, 3.2)."""
    try:
        pairs = parse_qsl(text.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise InvalidInput(f"expected at most {_MOST_FIELDS} fields, URL-encoded in UTF-8") from None
    return once_each([pair for pair in pairs if pair[1] or not is_oauth])


def json_response(data: object) -> Response:
    """`data` may be JSON already, as bytes."""
    content = data if isinstance(data, bytes) else pydantic_core.to_json(data)
    return Response(content, 200, _NO_STORE, "application/json")


def decision_json(decision: Decision, caller: Caller) -> bytes:
    # The path holds the scopes of the tasks above and the principal's grants, which are not a token's to see.
    return decision.to_json(path=caller.token is None)


def with_challenge(response: Response, scope: Scope) -> Response:
    """RFC 6750: a client that sent a bearer token learns that it needs another. Others get no error code."""
    sent = (value for name, value in scope["headers"] if name == b"authorization")
    if response.status_code == 401 and any(value[:7].lower() == b"bearer " for value in sent):
        response.headers["www-authenticate"] = 'Bearer error="invalid_token"'
    return response


def problem_response(problem: Json, media_type: str = "application/problem+json") -> Response:
    status = problem["status"]
    extra = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(status, {})
    return Response(pydantic_core.to_json(problem), status, _NO_STORE | extra, media_type)
