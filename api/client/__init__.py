"""Gate's calls, made on a server. httpx is imported late, as it is an extra.

It knows Gate's operations, and loads no store.
"""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Self

from narrowgate.api import wire
from narrowgate.api.client.exchange import Exchange
from narrowgate.api.enforce.guard import GuardCalls
from narrowgate.api.enforce.unawaited import must_be_awaited
from narrowgate.api.gate import Operations
from narrowgate.api.wire.operation import OPERATIONS, Operation
from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import InvalidInput, Refused, Unavailable
from narrowgate.graph.base.names import parse_tenant
from narrowgate.graph.base.values import Json, from_json
from narrowgate.graph.identity.callers import tenant_of

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx

_Owner = tuple[int, asyncio.AbstractEventLoop | None]  # a process, and an async client's loop in it


def _own_tenant(token: str, otherwise: str) -> str:
    try:
        return tenant_of(token)
    except Refused:  # a provider's token names none
        return otherwise


def _is_seconds(value: object) -> bool:
    return isinstance(value, int | float) and value > 0


class _Remote(Operations, GuardCalls):
    _transport: str  # the name of httpx's class

    def __init_subclass__(cls) -> None:
        """Client and AsyncClient replace each of Gate's operations with one that is sent."""
        if "_method_for" in vars(cls):
            for name, operation in OPERATIONS.items():
                setattr(cls, name, vars(cls)["_method_for"](operation))

    def __init__(
        self,
        url: str,
        token: str,
        *,
        timeout: float = 30,
        retries: int = 2,
        ssl: "SSLContext | None" = None,
        tenant: str | None = None,
    ) -> None:
        """`token` is an API key, a task token, or an OpenID provider's access token for `tenant`.

        `ssl` is for a private authority or a client certificate. `retries` is how many more times
        a request that authorizes or settles a call is sent, if its answer is lost.
        """
        try:
            import httpx
        except ImportError as error:
            raise Unavailable(
                "a client needs httpx: in Narrowgate's clone, run pip install '.[client]'"
            ) from error
        if (
            not isinstance(token, str)
            or not (token := token.strip())
            or not (token.isascii() and token.isprintable())
        ):
            raise InvalidInput("the token must be the text of an API key or of a task token")
        try:
            base = httpx.URL(url)
        except (TypeError, httpx.InvalidURL):
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo or base.query:
            raise InvalidInput("expected a server's URL, such as http://127.0.0.1:8700")
        if type(retries) is not int or retries < 0:
            raise InvalidInput("retries is a whole number, at least 0")
        if not (timeout is None or isinstance(timeout, httpx.Timeout | tuple) or _is_seconds(timeout)):
            raise InvalidInput("timeout is a number of seconds above 0")
        self._token, self._url, self._retries = token, base, retries
        self._tenant = None if tenant is None else parse_tenant(tenant)
        if self._tenant is not None and self._tenant != _own_tenant(token, self._tenant):
            raise InvalidInput(f"the key or token is not one of the tenant {self._tenant}")
        named = {"narrowgate-tenant": self._tenant.encode()} if self._tenant else {}
        self._is_closed = False
        self._held_timeout = httpx.Timeout(timeout)
        if self._held_timeout.read is not None:
            self._held_timeout.read += limits.HOLD_SECONDS
        self._pools: dict[_Owner, Any] = {}
        self._new_pool = partial(
            getattr(httpx, self._transport),
            base_url=base,
            headers={"authorization": f"Bearer {token}", **named},
            timeout=timeout,
            # Each `wait` keeps a connection, and other calls must not queue behind those.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
            verify=ssl or base.scheme == "https",  # plain HTTP need not wait for certificates to load
        )

    @property
    def tenant(self) -> str:
        """The tenant that the key or token is for."""
        return self._tenant or tenant_of(self._token)

    def _owner(self) -> _Owner:
        return os.getpid(), None

    def _pool(self) -> Any:
        """Processes that shared a connection would read each other's answers. Inherited ones lie unused."""
        if (owner := self._owner()) not in self._pools:
            for process, loop in list(self._pools):
                if process == owner[0] and loop is not None and loop.is_closed():
                    self._pools.pop((process, loop), None)
            self._pools.setdefault(owner, self._new_pool())
        return self._pools[owner]

    @contextmanager
    def _reaching(self) -> Iterator[Any]:
        import httpx

        if self._is_closed:
            raise Unavailable("the client is closed")
        try:
            yield self._pool()
        except httpx.InvalidURL:
            raise InvalidInput("the arguments are too long for a query") from None
        except httpx.HTTPError as error:
            raise Unavailable(f"the server at {self._url} cannot be reached: {error!r}") from error

    def _request(self, exchange: Exchange) -> Json:
        return exchange.request() | ({"timeout": self._held_timeout} if exchange.is_held else {})

    def _require_own(self, response: "httpx.Response") -> None:
        """Call this before the body is read, so that a connection that is out of step gets closed."""
        nonce = response.headers.get(wire.NONCE)
        if nonce != response.request.headers[wire.NONCE]:
            cause = (
                "it is to another request"
                if nonce
                else f"it has no {wire.NONCE} header, so it is from a proxy or an older server"
            )
            raise Unavailable(f"{self._unreadable(response)}: {cause}")

    def _unreadable(self, response: "httpx.Response") -> str:
        return f"the answer from {self._url} (status {response.status_code}) cannot be read"

    def _result(self, exchange: Exchange, response: "httpx.Response") -> Any:
        status, is_silent = response.status_code, exchange.is_silent
        try:
            if status == (204 if is_silent else 200):
                return None if is_silent else exchange.result(from_json(response.text))
            error = wire.error_of(status, from_json(response.text))
        except Exception:
            raise Unavailable(self._unreadable(response)) from None
        raise exchange.prepared.locate(error.faults) if isinstance(error, InvalidInput) else error


class Client(_Remote):
    """A Gate on a server: the same calls, results and errors. Threads and forked workers may share it.

    A server that cannot be reached, or whose answer cannot be read, raises Unavailable.
    """

    _transport = "Client"

    @staticmethod
    def _method_for(operation: Operation) -> Any:
        @wraps(operation.method)
        def send(self: "Client", /, *args: Any, **kwargs: Any) -> Any:
            exchange = Exchange(operation, args, kwargs)
            while True:
                try:
                    with self._reaching() as pool, pool.stream(**self._request(exchange)) as response:
                        self._require_own(response)
                        response.read()
                    if not exchange.must_repeat(result := self._result(exchange, response)):
                        return result
                except Unavailable as error:
                    time.sleep(exchange.pause_after(error, self._retries))

        return send

    def close(self) -> None:
        self._is_closed, self._retries = True, 0
        if pool := self._pools.get(self._owner()):
            pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Remote):
    """Like Client, with every call awaited."""

    _transport = "AsyncClient"

    @staticmethod
    def _method_for(operation: Operation) -> Any:
        @wraps(operation.method)
        async def send(self: "AsyncClient", /, *args: Any, **kwargs: Any) -> Any:
            exchange = Exchange(operation, args, kwargs)
            while True:
                try:
                    with self._reaching() as pool:
                        async with pool.stream(**self._request(exchange)) as response:
                            self._require_own(response)
                            await response.aread()
                    if not exchange.must_repeat(result := self._result(exchange, response)):
                        return result
                except Unavailable as error:
                    from anyio import sleep  # as in httpx, so that Trio works too

                    await sleep(exchange.pause_after(error, self._retries))

        return must_be_awaited(send)

    def _owner(self) -> _Owner:
        with suppress(RuntimeError):  # Trio has no such loop
            return os.getpid(), asyncio.get_running_loop()
        return super()._owner()

    async def close(self) -> None:
        self._is_closed, self._retries = True, 0
        if pool := self._pools.get(self._owner()):
            await pool.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
