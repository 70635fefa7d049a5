"""The gateway over HTTP: which requests get in, and how a client learns that it needs a token."""

import socket
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import uvicorn
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import (
    DEFAULT_MAX_REQUEST_BODY_SIZE,
    RequestBodyLimitMiddleware,
    TransportSecurityMiddleware,
    TransportSecuritySettings,
)
from pydantic import HttpUrl, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Message, Receive, Scope, Send

from narrowgate.api.enforce.calls import AnyGate
from narrowgate.api.enforce.waiting import AWAITING
from narrowgate.api.gateway.front import Front
from narrowgate.api.gateway.numbers import marked
from narrowgate.api.gateway.sessions import SESSION, SharedSessions
from narrowgate.api.gateway.stdio import request_in
from narrowgate.api.gateway.upstream import logger
from narrowgate.graph.base.errors import InvalidInput, NarrowgateError, Unavailable

_METADATA = "/.well-known/oauth-protected-resource"
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


@dataclass
class Site:
    host: str
    port: int
    audience: str
    public_url: str | None = None
    issuer: str | None = None  # the service that issues the tokens, if there is one

    def __post_init__(self) -> None:
        if self.public_url is None:
            return
        try:
            url = HttpUrl(self.public_url)  # it spells the host and port as a browser's Origin does
        except ValidationError:
            url = None
        if url is None or url.username or url.password or url.query or url.fragment:
            raise InvalidInput("--public-url takes a plain address, such as https://tools.example.com/mcp")
        self.public_url = str(url).rstrip("/").removesuffix("/mcp") + "/mcp"

    @property
    def name(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    def security(self) -> TransportSecuritySettings:
        """Off loopback it may go by any name, so only the Origin can be checked there."""
        is_local = self.name in _LOOPBACK or self.host.startswith("127.")
        hosts = [f"{self.name}:{self.port}"]
        hosts += [name + port for name in _LOOPBACK for port in ("", ":*")] if is_local else []
        origins = [f"http://{host}" for host in hosts]
        if self.public_url:
            public = urlsplit(self.public_url)
            hosts += [public.netloc, f"{public.netloc}:*"]
            origins.append(f"{public.scheme}://{public.netloc}")
        return TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins, validate_host=is_local)


class App:
    def __init__(self, front: Front, gate: AnyGate, site: Site) -> None:
        self._gate, self._site = gate, site
        self._security = TransportSecurityMiddleware(site.security())
        self._paths = {"/mcp", urlsplit(site.public_url or "/mcp").path}  # a proxy may keep its prefix
        # A client of the handshake era needs a session to be asked or told anything, or to cancel.
        self.with_sessions = StreamableHTTPSessionManager(front.server)
        self.without_sessions = StreamableHTTPSessionManager(front.server, stateless=True)
        self._shared = SharedSessions(self.with_sessions)
        self._limited = RequestBodyLimitMiddleware(self._pass_on, DEFAULT_MAX_REQUEST_BODY_SIZE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        answer = await self._security.validate_request(request) or await self._at_the_door(request)
        await (answer or self._limited)(scope, receive, send)

    async def _at_the_door(self, request: Request) -> Response | None:
        """Nothing of a body is read until its token has been verified."""
        path = request.scope["path"].rstrip("/")
        resource = urlsplit(self._site.public_url or f"{request.base_url}mcp")
        if path in (_METADATA, *(_METADATA + each for each in self._paths)) and request.method == "GET":
            about = {"resource": resource.geturl(), "bearer_methods_supported": ["header"]}
            issuers = {"authorization_servers": [self._site.issuer]} if self._site.issuer else {}
            return JSONResponse(about | issuers)
        if path not in self._paths:
            return PlainTextResponse("The gateway is at /mcp.", 404)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        try:
            claims = token and await AWAITING.call(self._gate.introspect, token, audience=self._site.audience)
        except NarrowgateError as error:
            logger.error("%s", error)
            return PlainTextResponse("The gateway cannot verify tokens now.", 503)
        if claims:  # the library lets only the same agent, in the same task, go on with a session
            verified = AccessToken(token=token, client_id=claims.agent, subject=claims.task, scopes=[])
            request.scope["user"] = AuthenticatedUser(verified)
            return None
        challenge = f'resource_metadata="{resource._replace(path=_METADATA + resource.path).geturl()}"'
        challenge = 'error="invalid_token", ' * bool(token) + challenge
        says = f"Bring a task token for the audience {self._site.audience}."
        body = {"error": "invalid_token", "error_description": says}
        return JSONResponse(body, 401, {"WWW-Authenticate": f"Bearer {challenge}"})

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        body = marked(await request.body())
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        opens_one = b"initialize" in body and request_in(body)[0] == "initialize"
        has_session = opens_one or SESSION in request.headers
        await (self._shared if has_session else self.without_sessions).handle_request(scope, replay, send)


async def serve_http(front: Front, gate: AnyGate, site: Site) -> None:
    # Bound here, as uvicorn would exit with 3 if it could not, and that means "approval required".
    try:
        family = socket.AF_INET6 if ":" in site.host else socket.AF_INET
        listener = socket.create_server((site.host, site.port), family=family)
    except OSError as error:
        raise Unavailable(f"cannot listen on {site.host}, port {site.port}: {error.strerror}") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        site = replace(site, port=listener.getsockname()[1])
        app = App(front, gate, site)
        config = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=2
        )
        async with app.with_sessions.run(), app.without_sessions.run():
            said = "listening at http://%s:%s/mcp for tokens with the audience %s"
            logger.info(said, site.name, site.port, site.audience)
            await uvicorn.Server(config).serve([listener])
