"""The console's files, and signing in to it. None of this is part of the API, so it stays out of OpenAPI."""

from pathlib import Path

from fastapi import APIRouter, Request
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, RedirectResponse, Response

from narrowgate.api.gate import Gate
from narrowgate.api.gate.serving import ServedGate
from narrowgate.api.http.addresses import public_url
from narrowgate.api.http.console.views import VIEWS
from narrowgate.api.http.messages import json_response, parse_body, parse_fields, read_body
from narrowgate.api.http.node import Node
from narrowgate.api.wire.operation import OPERATIONS, READER, REVIEWER
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.caller import Caller
from narrowgate.graph.base.errors import InvalidInput

router = APIRouter(include_in_schema=False)

_ROLES = READER | REVIEWER
_STATIC = Path(__file__).parent / "static"
# Not from `mimetypes`: some systems call a script text/plain, and a browser then refuses to run it.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {
    **{path.relative_to(_STATIC).as_posix(): path for path in _STATIC.rglob("*") if path.suffix in _TYPES},
    "": _STATIC / "index.html",
}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


@router.get("/")
@router.get("/console")
async def home(request: Request) -> Response:
    query = f"?{request.url.query}" if request.url.query else ""
    return RedirectResponse(f"console/{query}")  # relative, so that a proxy may add a prefix


@router.get("/console/session")
async def session(request: Request) -> Response:
    """The caller, and the route of each call that it may make, from which the pages know what to offer."""
    node: Node = request.app.node

    def describe(gate: Gate, caller: Caller) -> Response:
        calls = {call.name: call.route for call in OPERATIONS.values() if call.roles & {*caller.roles}}
        calls |= {name: f"GET /console/views/{name}" for name, view in VIEWS.items() if view.extends in calls}
        if caller.principal is None:
            calls.pop("resolve", None)
        who = {"tenant": gate.tenant, "role": " and ".join(caller.roles), "principal": caller.principal}
        who |= caller.key.to_dict() if caller.key else {}
        return json_response(
            who | {"is_key": caller.key is not None, "calls": calls, "now": times.to_text(node.now())}
        )

    credential, _ = await node.receive(request.scope, request.receive, _ROLES)
    return await node.run(credential, _ROLES, describe)


@router.get("/console/views/{name}")
async def show_view(name: str, request: Request) -> Response:
    if name not in VIEWS:
        raise HTTPException(404)
    node: Node = request.app.node
    operation = OPERATIONS[VIEWS[name].extends]

    def answer(gate: Gate, caller: Caller) -> Response:
        if operation.confine is not None:
            operation.confine(gate, caller, {})
        return json_response(VIEWS[name].answer(gate, caller, parse_fields(request.scope["query_string"])))

    credential, _ = await node.receive(request.scope, request.receive, operation.roles)
    return await node.run(credential, operation.roles, answer)


@router.get("/console/sign-in")
async def offer(request: Request, tenant: str | None = None) -> Response:
    return json_response(await request.app.node.sign_in.offer(tenant))


@router.post("/console/sign-in/start")
async def start(request: Request) -> Response:
    fields = await _texts(request, "tenant")
    return json_response(await request.app.node.sign_in.start(public_url(request), **fields))


@router.post("/console/sign-in/finish")
async def finish(request: Request) -> Response:
    fields = await _texts(request, "tenant", "code", "state", "verifier")
    return json_response(await request.app.node.sign_in.finish(public_url(request), request, **fields))


@router.post("/console/sign-out")
async def sign_out(request: Request) -> Response:
    def end(gate: ServedGate, caller: Caller) -> Response:
        if caller.person is not None:
            gate.sign_out(caller.person)
        return Response(status_code=204)

    node: Node = request.app.node
    credential, _ = await node.receive(request.scope, request.receive, _ROLES)
    return await node.run(credential, _ROLES, end)


async def _texts(request: Request, *names: str) -> dict[str, str]:
    fields = parse_body(await read_body(request.receive, limits.CREDENTIAL_LENGTH))
    if fields.keys() != set(names) or not all(isinstance(value, str) for value in fields.values()):
        raise InvalidInput(f"expected {', '.join(names)}, as text")
    return fields


@router.get("/console/{name:path}")
async def file(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return FileResponse(_FILES[name], headers=_HEADERS, media_type=_TYPES[_FILES[name].suffix])
