"""The service as an ASGI application. Its routers reach the tenants through `request.app.node`."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from importlib import metadata

from fastapi import APIRouter, FastAPI, Request
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse, Response
from starlette.types import Message, Receive, Scope, Send

from narrowgate.api import wire
from narrowgate.api.http import checks, oauth, openapi, routes
from narrowgate.api.http.authzen import routes as authzen
from narrowgate.api.http.console import routes as console
from narrowgate.api.http.messages import json_response, problem_response, with_challenge
from narrowgate.api.http.node import Node
from narrowgate.api.http.sender import sending
from narrowgate.api.http.waiters import Waiters
from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import NarrowgateError, Unavailable
from narrowgate.graph.base.hosts import Hosts
from narrowgate.graph.base.times import Clock
from narrowgate.graph.base.values import Json

_log = logging.getLogger("uvicorn.error")
_READY_SECONDS = 2
_CHECK = checks.CHECK.path
_HEADERS = (b"content-type", b"application/json"), (b"cache-control", b"no-store")
_NONCE = wire.NONCE.encode()
_STATUS = openapi.object_of({"status": str})
probes = APIRouter()


class Service(FastAPI):
    node: Node  # from the start of the application's life

    def __init__(
        self,
        url: str,
        *,
        clock: Clock | None = None,
        idle_seconds: float = limits.IDLE_SECONDS,
        public_url: str | None = None,
        hosts: Hosts | None = None,
        own_url: str = "",
    ) -> None:
        """`own_url` is where it listens. Notifications link to it if there is no `public_url`."""
        super().__init__(
            title="Narrowgate",
            summary="An authorization graph for AI agents, in which a handoff can only narrow rights.",
            version=metadata.version("narrowgate"),
            # Those pages would run scripts from another host.
            docs_url=None,
            redoc_url=None,
            redirect_slashes=False,
            lifespan=Service._life,
        )
        self.public_url, self._linked_url = public_url, public_url or own_url
        self._settings, self._quiet_until = (url, clock, idle_seconds, hosts or Hosts()), 0.0
        for kind in (NarrowgateError, HTTPException, ClientDisconnect, Exception):
            self.add_exception_handler(kind, self._on_error)
        for router in (checks.router, routes.router, oauth.router, authzen.router, console.router, probes):
            self.include_router(router)

    @asynccontextmanager
    async def _life(self) -> AsyncIterator[None]:
        self.node = await asyncio.to_thread(Node, *self._settings)
        self.waiters = Waiters(self.node.threads)
        self.waiters.let_go_on_signals()
        chores = self.node.drop_idle_tenants(), self.node.interpreter.collect_garbage()
        running = list(map(asyncio.create_task, chores))
        try:
            async with sending(self.node, self._linked_url):
                yield
        finally:
            for chore in running:
                chore.cancel()
            await asyncio.to_thread(self.node.close)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await super().__call__(scope, receive, send)
        send = _repeating_nonce(scope, send)
        started, route = time.perf_counter(), _CHECK
        if scope["path"] == _CHECK and scope["method"] == "POST":
            status = await self._check(scope, receive, send)
        else:
            status = await self._route(scope, receive, send)
            route = getattr(scope.get("route"), "path", "other")
        self.node.metrics.requests(route, status).observe(time.perf_counter() - started)
        return None

    async def _check(self, scope: Scope, receive: Receive, send: Send) -> int:
        """FastAPI's routing and middleware would cost more than the check."""
        try:
            body = await checks.check_one(self.node, scope, receive)
        except Exception as error:
            if not isinstance(error, NarrowgateError | ClientDisconnect):
                _log.exception("a request failed")
            response = await self._on_error(Request(scope), error)
            await response(scope, receive, send)
            return response.status_code
        headers = [*_HEADERS, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        return 200

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await super().__call__(scope, receive, note_status)
        except Exception:  # answered already
            _log.exception("a request failed")
        return status

    async def _on_error(self, request: Request, error: Exception) -> Response:
        if isinstance(error, Unavailable) and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 1
            _log.error("%s", error)
        if isinstance(error, NarrowgateError):
            return with_challenge(problem_response(wire.problem_of(error)), request.scope)
        if isinstance(error, HTTPException):
            response = problem_response(wire.problem(error.status_code, "no_route", error.detail))
            response.headers.update(error.headers or {})
            return response
        if isinstance(error, ClientDisconnect):
            return Response(status_code=400)
        return problem_response(wire.problem(500, "internal_error", "the server failed; see its log"))

    def openapi(self) -> Json:
        document = super().openapi()
        for section, entries in openapi.components().items():
            document.setdefault("components", {}).setdefault(section, {}).update(entries)
        return document


def _repeating_nonce(scope: Scope, send: Send) -> Send:
    for header in scope["headers"]:
        if header[0] == _NONCE:
            break
    else:
        return send

    def send_with_nonce(message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            message["headers"] = [*message.get("headers", ()), header]
        return send(message)

    return send_with_nonce


@probes.get("/healthz", **openapi.operation("healthz", "The process answers.", None, result=_STATUS))
async def healthz() -> Response:
    return json_response({"status": "ok"})


@probes.get("/readyz", **openapi.operation("readyz", "The store answers; else 503.", None, result=_STATUS))
async def readyz(request: Request) -> Response:
    node: Node = request.app.node
    try:
        await asyncio.wait_for(node.read_store(lambda store: store.ping()), _READY_SECONDS)
    except TimeoutError:
        raise Unavailable(f"the store did not answer in {_READY_SECONDS} seconds") from None
    return json_response({"status": "ok"})


@probes.get("/metrics", operation_id="metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """Counts and times, for Prometheus."""
    return Response(request.app.node.metrics.render(), media_type=CONTENT_TYPE_LATEST)
