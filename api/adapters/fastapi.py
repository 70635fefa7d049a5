"""A FastAPI dependency for a service that is called with warrants."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from copy import deepcopy
from dataclasses import is_dataclass
from decimal import Decimal, InvalidOperation
from enum import Enum
from typing import Any
from uuid import UUID

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.dependencies.models import Dependant
from fastapi.dependencies.utils import request_params_to_args
from pydantic import BaseModel, RootModel
from pydantic.fields import FieldInfo

from narrowgate.graph.base import limits
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import parse_action
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.values import Json, exact_number, identity, once_each, parse_object
from narrowgate.graph.warrants.format import INVALID_PROOF, PROOF_HEADER, SCHEME
from narrowgate.graph.warrants.verifier import Verifier


def require_warrant(
    verifier: Verifier, action: str, *, facts: Json | None = None
) -> Callable[[Request], Awaitable[Decision]]:
    """Lets a request in only on a plain allow, and gives the route the decision.

    The call's arguments are the request's path parameters, query and JSON body together, each as the
    route's own types read it.
    """
    if not isinstance(verifier, Verifier):
        raise InvalidInput("require_warrant takes a Verifier, and then the tool's name")
    action = parse_action(action)

    async def decide(request: Request) -> Decision:
        scheme, _, warrant = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != SCHEME.lower():
            raise _error(401, "invalid_warrant", f"send Authorization: {SCHEME} ..., and {PROOF_HEADER}")
        (sent, args), proof = await _arguments(request), request.headers.get(PROOF_HEADER)
        decision = await run_in_threadpool(
            verifier.check, warrant.strip(), action, args, proof=proof, facts=facts
        )
        if decision:
            return decision
        # A decision names its subject only once the warrant and the proof have held.
        status = 403 if decision.subject else _STATUS.get(decision.reason, 401)
        message = decision.message
        # The holder cannot see the route's types, which may have changed what it sent and proved.
        if (
            proof
            and decision.reason == INVALID_PROOF
            and (changed := [n for n in sent if sent[n] != args[n]])
        ):
            message += f"; prove {listing(changed, spell=quoted)} as read by the route's types, not as sent"
        raise _error(status, decision.reason, message)

    return decide


_STATUS = {"invalid_request": 400, "too_many_proofs": 503, "internal_error": 503}
_is_json = re.compile(r"application/(?:[\w.-]+\+)?json\s*(?:;|$)", re.I).match


async def _arguments(request: Request) -> tuple[Json, Json]:
    """As they were sent, and as the route reads them."""
    try:
        body, query = await _body(request), request.query_params
        asked = {name: values[0] if len(values := query.getlist(name)) == 1 else values for name in query}
        # A name in two places could be checked from one, and read from the other.
        given = once_each([*request.path_params.items(), *asked.items(), *body.items()])
    except InvalidInput as error:
        raise _error(400, "invalid_request", str(error)) from None
    route = request.scope["route"]
    declared = _parameters(route.dependant)
    # A route knows nothing of its router's prefix, so it lists a parameter from there as the query's.
    in_path = _read([each for each in declared if each.alias in request.path_params], request.path_params)
    in_query = _read([each for each in declared if each.alias not in request.path_params], query)
    # From the wrong place, a value would be checked while the route ran with its default.
    for name in in_query.keys() & body.keys():
        raise _error(400, "invalid_request", f"{quoted(name)} belongs in the query, not in the body")
    for name in asked.keys() - in_query.keys() if route.body_field else ():
        raise _error(400, "invalid_request", f"the route takes no {quoted(name)} in its query")
    read = _fields_of(route.body_field.validate(deepcopy(body))[0]) if route.body_field else {}
    return given, _as_read(given, read | request.path_params | in_path | in_query)


async def _body(request: Request) -> Json:
    media_type = request.headers.get("content-type")
    not_json = _error(415, "invalid_request", "send the body as JSON, with Content-Type: application/json")
    if media_type and not _is_json(media_type):  # one text can be both JSON and a form that says otherwise
        raise not_json
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.BODY_BYTES:
            raise _error(413, "too_large", f"the body is over the limit of {limits.BODY_BYTES // 2**20} MiB")
    request._body = bytes(body)  # as `request.body()` keeps it for the route, but that has no limit
    if body and not media_type:
        raise not_json
    try:
        given = json.loads(body.decode() or "{}", parse_float=exact_number, object_pairs_hook=once_each)
    except InvalidInput:
        raise
    except (ValueError, RecursionError, InvalidOperation):
        given = None
    if type(given) is not dict:
        raise InvalidInput("the body must be a JSON object, or empty")
    parse_object(given, "the body")  # within the limits, and each number exact
    return given


def _parameters(dependant: Dependant) -> list[Any]:
    """Those of the path and the query that a route or its dependencies declare."""
    below = (field for each in dependant.dependencies for field in _parameters(each))
    return [*below, *dependant.path_params, *dependant.query_params]


def _read(declared: list[Any], received: Mapping[str, Any]) -> Json:
    """Each as FastAPI reads it. Where it cannot, the route will not run."""
    found: Json = {}
    for field in declared:
        value = request_params_to_args([field], received)[0].get(field.name)
        names = [field.alias, *_aliases(field.field_info)]
        found |= _fields_of(value) if isinstance(value, BaseModel) else dict.fromkeys(names, value)
    return found


def _fields_of(read: Any) -> Json:
    """By each name under which a request may give them."""
    if isinstance(read, BaseModel):
        fields = type(read).model_fields.items()
        return {key: getattr(read, name) for name, field in fields for key in (name, *_aliases(field))}
    if is_dataclass(read):
        return {name: getattr(read, name) for name in read.__dataclass_fields__}
    return read if isinstance(read, dict) else {}


def _aliases(field: FieldInfo) -> list[str]:
    alias = field.validation_alias
    return [each for each in getattr(alias, "choices", [alias]) if isinstance(each, str)]


def _as_read(given: Any, read: Any) -> Any:
    """A route may take "0900" for 900, and a ban on order 900 must then see 900."""
    read = read.root if isinstance(read, RootModel) else read
    if type(given) is dict:
        fields = _fields_of(read)
        return {name: _as_read(value, fields.get(name)) for name, value in given.items()}
    items = given if type(given) is list else [given]  # a query does not tell one item from a list of one
    if isinstance(read, list | tuple) and len(read) == len(items):
        return list(map(_as_read, items, read))
    if isinstance(read, list | tuple | set | frozenset):  # its items cannot be paired with those given
        values = [_as_read(str(each), each) for each in read]
        is_same = set(map(identity, values)) == set(map(identity, items))
        return items if is_same else sorted(values, key=str) if isinstance(read, set | frozenset) else values
    read = read.value if isinstance(read, Enum) else str(read) if isinstance(read, UUID) else read
    return read if isinstance(read, str | int | float | Decimal) else given


def _error(status: int, reason: str, message: str) -> HTTPException:
    challenge = {"WWW-Authenticate": SCHEME} if status == 401 else None
    return HTTPException(status, {"reason": reason, "message": message}, challenge)
