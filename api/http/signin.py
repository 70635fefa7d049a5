"""Turning a provider's word into a session: the console's code flow, and access tokens.

A sign-in under way is known only to the browser's tab, which keeps the PKCE verifier. The state and the
nonce are derived from that, so any worker can finish what another began, and a stranger writes nothing.
"""

import asyncio
import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import sha256
from typing import TYPE_CHECKING
from urllib.parse import urlencode
from weakref import WeakValueDictionary

from starlette.requests import ClientDisconnect, Request

from narrowgate.api.wire import ProviderUnavailable
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.caller import PERSON_ROLES, UNAUTHENTICATED, Issuer, unauthenticated
from narrowgate.graph.base.errors import InvalidInput, Refused
from narrowgate.graph.base.values import Json
from narrowgate.graph.identity import keys

if TYPE_CHECKING:
    from narrowgate.api.http.node import Node
    from narrowgate.api.http.provider import Provider

_MOST_PROVIDERS = 1_024


class SignIn:
    def __init__(self, node: "Node") -> None:
        self._node = node
        self._providers: dict[str, Provider] = {}
        self._turns = WeakValueDictionary[tuple[str, str], asyncio.Semaphore]()

    async def offer(self, tenant: str | None) -> Json:
        """Whether the console should offer it, and for which tenant if that is clear."""
        name, issuer = await self._node.read_store(lambda store: store.issuer(tenant))
        is_offered = bool(self._node.hosts) if name is None else issuer is not None
        return {"offered": is_offered, "tenant": name if issuer else None}

    async def start(self, base: str, tenant: str) -> Json:
        (tenant, issuer), verifier = await self._issuer(tenant), secrets.token_urlsafe(48)
        state, nonce = (_derived(purpose, tenant, verifier) for purpose in ("state", "nonce"))
        url = await self._provider(issuer).authorization_url(
            issuer, _redirect(base, tenant), state=state, nonce=nonce, code_verifier=verifier
        )
        return {"url": url, "verifier": verifier}

    async def finish(
        self, base: str, visitor: Request, tenant: str, code: str, state: str, verifier: str
    ) -> Json:
        node, (tenant, issuer) = self._node, await self._issuer(tenant)
        if not hmac.compare_digest(state.encode(), _derived("state", tenant, verifier).encode()):
            raise Refused(UNAUTHENTICATED, "this sign-in was not begun in this tab; start again")
        # The session's id comes from the state, so the store knows each state that was used.
        credential = keys.spell(tenant, state[:16], secrets.token_hex(32))
        await node.read_store(lambda store: store.refuse_replay(credential))
        secret = await node.read_store(lambda store: store.client_secret(tenant, issuer))
        nonce = _derived("nonce", tenant, verifier)
        async with self._turn(tenant, visitor):
            claims = await self._provider(issuer).redeem(
                issuer, secret, _redirect(base, tenant), code, verifier, nonce, node.now()
            )
        await node.run_as_service(tenant, lambda gate: gate.sign_in(issuer, claims, credential))
        return {"credential": credential}

    async def admit(self, token: str, named: str | None) -> str:
        """The session that stands for an access token. The token is verified when it is first seen."""
        node = self._node
        if len(token) > limits.CREDENTIAL_LENGTH or token.count(".") != 2 or not node.hosts:
            raise unauthenticated()
        try:
            tenant, issuer = await node.read_store(lambda store: store.issuer(named))
        except InvalidInput:
            raise unauthenticated() from None
        if tenant is None or issuer is None or issuer.audience is None:
            raise unauthenticated()
        credential = keys.spell(tenant, _derived("id", tenant, token)[:16], _derived("secret", tenant, token))
        try:
            await node.run(credential, PERSON_ROLES, lambda *_: None)
            return credential
        except Refused as refusal:
            if refusal.reason != UNAUTHENTICATED:
                raise
        try:
            claims = await self._provider(issuer).access_claims(token, issuer, node.now())
        except Refused:
            raise unauthenticated() from None
        end = int(claims["exp"] * times.SECOND)
        await node.run_as_service(tenant, lambda gate: gate.sign_in(issuer, claims, credential, end))
        return credential

    @asynccontextmanager
    async def _turn(self, tenant: str, visitor: Request) -> AsyncIterator[None]:
        """A try that fails keeps its turn a while, so that made-up codes cannot flood the provider.

        Nobody is refused: behind a proxy, a stranger has the same address as the tenant's people.
        """
        address = visitor.client.host if visitor.client else ""
        turns = self._turns.setdefault((tenant, address), asyncio.Semaphore(limits.SIGN_INS_AT_ONCE))
        await turns.acquire()
        if await visitor.is_disconnected():  # or abandoned tries would pile up before those who wait
            turns.release()
            raise ClientDisconnect
        try:
            yield
        except BaseException:
            asyncio.get_running_loop().call_later(limits.FAILED_SIGN_IN_SECONDS, turns.release)
            raise
        turns.release()

    async def _issuer(self, named: str) -> tuple[str, Issuer]:
        tenant, issuer = await self._node.read_store(lambda store: store.issuer(named))
        if tenant is None or issuer is None:
            raise InvalidInput("no tenant of that name signs in with a provider")
        return tenant, issuer

    def _provider(self, issuer: Issuer) -> "Provider":
        try:
            from narrowgate.api.http.provider import Provider
        except ImportError:
            raise ProviderUnavailable(
                "sign-in needs Authlib: in Narrowgate's clone, run pip install '.[oidc]'"
            ) from None
        if issuer.url not in self._providers:
            if len(self._providers) >= _MOST_PROVIDERS:
                self._providers.clear()
            self._providers[issuer.url] = Provider(issuer.url, self._node.hosts)
        return self._providers[issuer.url]


def _redirect(base: str, tenant: str) -> str:
    """One for each tenant, so that a code from one's provider is never sent to another's."""
    return f"{base}/console/?{urlencode({'tenant': tenant})}"


def _derived(purpose: str, tenant: str, secret: str) -> str:
    return sha256(f"narrowgate {purpose}\n{tenant}\n{secret}".encode()).hexdigest()
