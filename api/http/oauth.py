"""Token exchange (RFC 8693), and the public keys that verify task tokens."""

from fastapi import APIRouter, Request
from starlette.responses import Response
from starlette.types import Scope

from narrowgate.api import wire
from narrowgate.api.gate import Gate
from narrowgate.api.gate.access import token_terms
from narrowgate.api.http import openapi
from narrowgate.api.http.messages import (
    json_response,
    parse_fields,
    parse_value,
    problem_response,
    sole_input,
)
from narrowgate.api.http.node import Node
from narrowgate.api.wire import FORM, JSON
from narrowgate.api.wire.operation import ISSUER
from narrowgate.graph.base import times
from narrowgate.graph.base.caller import SERVICE
from narrowgate.graph.base.errors import InvalidInput, Refused, quoted
from narrowgate.graph.base.values import Json

router = APIRouter()

GRANT = "urn:ietf:params:oauth:grant-type:token-exchange"
_TOKEN_TYPES = [f"urn:ietf:params:oauth:token-type:{kind}" for kind in ("access_token", "jwt")]
_SCOPE_REASONS = ("unknown_tool", "widens_scope", "not_narrower", "too_complex")
# The arguments of `delegate` that a form may give, as text and as JSON.
_TEXT, _VALUES = ("to", "id", "ttl", "expires_at", "pattern"), ("max_handoffs", "clip", "budget", "facts")
_EXAMPLE = {
    "grant_type": GRANT,
    "subject_token": "eyJ...",
    "subject_token_type": _TOKEN_TYPES[0],
    "to": "agent:billing",
    "authorization_details": '[{"type": "narrowgate", "actions": ["refund"], "resources": ["order:900"]}]',
}
_FIELDS = [*_EXAMPLE, "scope", "audience", "requested_token_type", "client_id", *_TEXT, *_VALUES]


class _OAuthError(Exception):
    """Its arguments are the error's code and description."""


@router.post(
    "/v1/tokens/exchange",
    **openapi.operation(
        "exchange_token",
        "Hand on the task of `subject_token`, and get the child's token (RFC 8693).",
        ISSUER,
        body=(FORM, openapi.object_of(dict.fromkeys(_FIELDS, str), list(_EXAMPLE)[:4]), _EXAMPLE),
        result=openapi.object_of({"access_token": str, "token_type": str, "expires_in": int, "task": str}),
    ),
)
async def exchange_token(request: Request) -> Response:
    node: Node = request.app.node
    credential, body = await node.receive(request.scope, request.receive, ISSUER)
    return await node.run(credential, ISSUER, lambda gate, _: _answer(gate, request.scope, body, node.now()))


def _answer(gate: Gate, scope: Scope, body: bytes, now: int) -> Response:
    form, more = {}, {}
    try:
        form = parse_fields(sole_input(scope, body), is_oauth=True)
        return json_response(_exchange(gate, form, now))
    except _OAuthError as error:
        (code, detail), reason = error.args, "invalid_input"
    except InvalidInput as error:
        code, detail, reason = "invalid_request", str(error), "invalid_input"
    except Refused as error:
        about_scope = "invalid_scope" if "scope" in form else "invalid_authorization_details"
        code = about_scope if error.reason in _SCOPE_REASONS else "invalid_request"
        detail, reason, more = error.message, error.reason, {"witness": error.to_dict()["witness"]}
    problem = wire.problem(400, reason, detail, error=code, error_description=detail, **more)
    return problem_response(problem, JSON)


def _exchange(gate: Gate, form: dict[str, str], now: int) -> Json:
    _check_form(form)
    parent = gate.introspect(form["subject_token"])
    if parent is None:
        raise InvalidInput("subject_token is not the token of a live task")
    audience, _ = token_terms(form.get("audience"), None)  # before the handoff, which a bad one must not make
    options: Json = {name: form[name] for name in _TEXT if name in form}
    options |= {name: parse_value(form[name].encode()) for name in _VALUES if name in form}
    child = gate.delegate(parent.task, by=parent.agent, scope=_scope(form), **options)
    lifetime = min(token_terms(None, None)[1], times.parse_moment(child.expires_at) - now)
    return {
        "access_token": gate.issue_token(child, audience=audience),
        "issued_token_type": form.get("requested_token_type", _TOKEN_TYPES[0]),
        "token_type": "Bearer",
        "expires_in": lifetime // times.SECOND,
        "scope": " ".join(sorted({action for permission in child.scope for action in permission["actions"]})),
        "authorization_details": [{"type": SERVICE, **permission} for permission in child.scope],
        "task": child.id,
    }


def _check_form(form: dict[str, str]) -> None:
    if form.get("grant_type", GRANT) != GRANT:
        raise _OAuthError("unsupported_grant_type", f"the only grant_type is {GRANT}")
    if "resource" in form:
        raise _OAuthError("invalid_target", "name the service that the token is for with audience")
    # OAuth would ignore an unknown field, but a mistyped restriction must not mean none.
    if unknown := form.keys() - _FIELDS:
        raise InvalidInput(f"{quoted(min(unknown))} is not supported")
    if missing := [name for name in list(_EXAMPLE)[:4] if name not in form]:
        raise InvalidInput(f"{missing[0]} is required")
    for name in ("subject_token_type", "requested_token_type"):
        if form.get(name, _TOKEN_TYPES[0]) not in _TOKEN_TYPES:
            raise InvalidInput(f"{name} is {' or '.join(_TOKEN_TYPES)}")
    if ("scope" in form) == ("authorization_details" in form):
        raise InvalidInput("give either scope or authorization_details")


def _scope(form: dict[str, str]) -> list[str] | list[Json]:
    if "scope" in form:
        return form["scope"].split()
    details = parse_value(form["authorization_details"].encode())
    if type(details) is list and all(type(d) is dict and d.pop("type", None) == SERVICE for d in details):
        return details
    message = f"expected a list of permissions, each with the type {SERVICE}"
    raise _OAuthError("invalid_authorization_details", message)


@router.get(
    "/.well-known/jwks.json",
    **openapi.operation(
        "public_keys",
        "The public keys that verify a tenant's task tokens. With one tenant, `tenant` may be left out.",
        None,
        query=openapi.object_of({"tenant": str}),
        result=openapi.object_of({"keys": list[Json]}),
    ),
)
async def public_keys(request: Request) -> Response:
    node: Node = request.app.node
    named = parse_fields(request.scope["query_string"], is_oauth=True).get("tenant")
    return json_response(await node.read_store(lambda store: store.public_keys(named, node.now())))
