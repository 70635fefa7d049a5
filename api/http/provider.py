"""Talking to an OpenID provider, and verifying its tokens. It needs the `oidc` extra.

Every address must be on a listed host, and no redirect is followed.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

import httpx2
from authlib.integrations.base_client import OAuthError
from authlib.integrations.httpx_client import AsyncOAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import BadSignatureError, InvalidKeyIdError
from joserfc.jwk import KeySet

from narrowgate.api.wire import ProviderUnavailable
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.caller import UNAUTHENTICATED, Issuer
from narrowgate.graph.base.errors import InvalidInput, Refused, quoted
from narrowgate.graph.base.hosts import Hosts
from narrowgate.graph.base.signatures import Registry
from narrowgate.graph.base.values import Json
from narrowgate.graph.identity.issuers import lacks_claims, unfit_for_access, with_userinfo

_log = logging.getLogger("uvicorn.error")
_tls = cache(httpx2.create_ssl_context)
_ALGORITHMS = [
    *(kind + bits for kind in ("RS", "PS", "ES") for bits in ("256", "384", "512")),
    "EdDSA",
    "Ed25519",
]
_ID_TYPES = ("jwt",)
_ACCESS_TYPES = ("jwt", "at+jwt")
_TIMEOUT_SECONDS = 10
_FRESH_SECONDS = 300
_RETRY_SECONDS = 5  # so that made-up tokens cannot flood the provider
_SKEW_SECONDS = 60


class Provider:
    def __init__(self, url: str, hosts: Hosts) -> None:
        self._url, self._hosts = url, hosts
        self._metadata: Json = {}
        self._keys = KeySet([])
        self._fetching = asyncio.Lock()
        self._fetched = self._tried = -math.inf
        self._failure = ""

    async def authorization_url(self, issuer: Issuer, redirect: str, **once: str) -> str:
        """`once` holds the state, the nonce and the code_verifier."""
        await self._refresh(_FRESH_SECONDS)
        async with self._client(issuer.client_id, scope=issuer.scopes, redirect_uri=redirect) as client:
            return str(client.create_authorization_url(self._endpoint("authorization_endpoint"), **once)[0])

    async def redeem(
        self,
        issuer: Issuer,
        secret: str | None,
        redirect: str,
        code: str,
        verifier: str,
        nonce: str,
        now: int,
    ) -> Json:
        """The verified claims of the person whom the code stands for."""
        await self._refresh(_FRESH_SECONDS)
        offered = self._metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        method = "client_secret_post" if secret and "client_secret_basic" not in offered else None
        async with self._client(issuer.client_id, secret, method, redirect_uri=redirect) as client:
            tokens = await client.fetch_token(
                self._endpoint("token_endpoint"), code=code, code_verifier=verifier
            )
        token = await self._verified(tokens.get("id_token"), issuer.client_id, _ID_TYPES, now)
        expected = {"nonce": nonce, "client_id": issuer.client_id, "access_token": tokens.get("access_token")}
        try:
            CodeIDToken(token.claims, token.header, {}, expected).validate(now // times.SECOND, _SKEW_SECONDS)
        except Exception as error:
            raise _invalid(error) from None
        if lacks_claims(issuer, token.claims):
            more = await self._userinfo(tokens.get("access_token"), token.claims["sub"])
            return with_userinfo(token.claims, more)
        return token.claims

    async def access_claims(self, text: str, issuer: Issuer, now: int) -> Json:
        assert issuer.audience is not None
        token = await self._verified(text, issuer.audience, _ACCESS_TYPES, now)
        if why := unfit_for_access(issuer, token.claims, is_typed=_type(token) == "at+jwt"):
            raise _invalid(ValueError(why))
        return token.claims

    async def _verified(self, text: Any, audience: str, types: tuple[str, ...], now: int) -> jwt.Token:
        await self._refresh(_FRESH_SECONDS)
        try:
            try:
                token = self._decode(text)
            except (InvalidKeyIdError, BadSignatureError):  # a new key, perhaps under the same id or none
                await self._refresh(_RETRY_SECONDS)
                token = self._decode(text)
            jwt.JWTClaimsRegistry(
                now // times.SECOND,
                _SKEW_SECONDS,
                iss={"essential": True, "value": self._url},
                aud={"essential": True, "value": audience},
                sub={"essential": True},
                iat={"essential": True},
                exp={"essential": True},
            ).validate(token.claims)
            if not now < token.claims["exp"] * times.SECOND < times.NEVER:
                raise ValueError("it has expired")
            if token.claims["iss"] != self._url or not math.isfinite(token.claims["iat"]):
                raise ValueError("its iss or its iat is malformed")
            if _type(token) not in types:
                raise ValueError("it is another kind of token")
        except ProviderUnavailable:
            raise
        except Exception as error:  # joserfc raises many kinds of error over a made-up token
            raise _invalid(error) from None
        return token

    def _decode(self, text: str) -> jwt.Token:
        registry = Registry(algorithms=_ALGORITHMS, strict_check_header=False)
        registry.max_header_length = limits.CREDENTIAL_LENGTH
        return jwt.decode(text, self._keys, registry=registry)

    async def _userinfo(self, access_token: object, subject: str) -> Json:
        """Many providers keep groups and addresses out of the ID token."""
        try:
            url = self._endpoint("userinfo_endpoint")
        except ProviderUnavailable as error:
            _log.warning("an ID token lacks a claim that is mapped, and %s", error)
            return {}
        claims = await self._get(url, {"authorization": f"Bearer {access_token}"})
        if claims.get("sub") != subject:
            raise _invalid(ValueError("userinfo is about someone else"))
        return claims

    async def _refresh(self, seconds: float) -> None:
        """Fetch the metadata and the keys, if they are older than this."""
        if time.monotonic() < self._fetched + seconds:
            return
        async with self._fetching:
            if time.monotonic() >= self._tried + _RETRY_SECONDS:
                try:
                    await self._fetch()
                    self._fetched, self._failure = time.monotonic(), ""
                except ProviderUnavailable as error:
                    self._failure = str(error)
                self._tried = time.monotonic()
            if self._failure:
                raise ProviderUnavailable(self._failure)

    async def _fetch(self) -> None:
        discovery = f"{self._url.removesuffix('/')}/.well-known/openid-configuration"
        metadata = await self._get(self._listed(discovery, "address"))
        if metadata.get("issuer") != self._url:
            raise ProviderUnavailable(
                f"the provider calls itself {quoted(metadata.get('issuer'))}, not {self._url}"
            )
        keys: Any = await self._get(self._listed(metadata.get("jwks_uri"), "jwks_uri"))
        try:
            self._metadata, self._keys = metadata, KeySet.import_key_set(keys)
        except Exception:
            raise ProviderUnavailable("the provider's keys cannot be read") from None

    def _endpoint(self, name: str) -> str:
        return self._listed(self._metadata.get(name), name)

    def _listed(self, url: object, what: str) -> str:
        try:
            return self._hosts.require_url(url)
        except InvalidInput as error:
            raise ProviderUnavailable(f"the provider's {what} cannot be used: {error}") from None

    async def _get(self, url: str, headers: dict[str, str] | None = None) -> Json:
        async with self._client() as client:
            response = await client.request("GET", url, headers=headers, withhold_token=True)
            return dict(response.raise_for_status().json())

    @asynccontextmanager
    async def _client(self, *identity: str | None, **options: Any) -> AsyncIterator[Any]:
        options |= {"code_challenge_method": "S256", "follow_redirects": False, "verify": _tls()}
        make: Any = AsyncOAuth2Client
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), make(*identity, timeout=None, **options) as client:
                yield client
        except OAuthError as error:
            raise Refused(
                UNAUTHENTICATED, f"the provider refused the sign-in: {quoted(error.error)}"
            ) from None
        except httpx2.HTTPStatusError as error:
            raise ProviderUnavailable(
                f"the provider {self._url} answered {error.response.status_code}"
            ) from None
        except (httpx2.HTTPError, TimeoutError, ValueError, TypeError) as error:
            raise ProviderUnavailable(
                f"the provider {self._url} gave no answer: {type(error).__name__}"
            ) from None


def _type(token: jwt.Token) -> str:
    return str(token.header.get("typ", "jwt")).lower().removeprefix("application/")


def _invalid(error: Exception) -> Refused:
    return Refused(UNAUTHENTICATED, f"the provider's token is not valid: {quoted(str(error))}")
