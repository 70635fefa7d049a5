"""Who calls the service: the holder of an API key, a person who signed in, or the agent of a task token."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from narrowgate.graph.base.errors import Refused
from narrowgate.graph.base.results import Result, own_json
from narrowgate.graph.base.values import Json

UNAUTHENTICATED, FORBIDDEN = "unauthenticated", "forbidden"
TOKEN = "token"  # the role of a task token
PERSON_ROLES = ("admin", "auditor", "reviewer")  # the widest first
SERVICE = "narrowgate"  # the issuer of every token, and the audience of those for the service itself


@dataclass(frozen=True)
class ApiKey(Result):
    id: str
    tenant: str
    role: str
    principal: str | None
    """The person as whom it answers approvals."""
    name: str | None
    created_at: datetime
    expires_at: datetime | None
    key: str | None = field(default=None, repr=False, compare=False)
    """The bearer token. Only `create_key` ever shows it."""


@dataclass(frozen=True)
class TokenClaims:
    id: str
    tenant: str
    principal: str
    agent: str
    task: str
    audience: str
    issued_at: datetime
    expires_at: datetime

    def to_dict(self) -> Json:
        """The claims under their names in the JWT."""
        return {
            "iss": SERVICE,
            "jti": self.id,
            "tenant": self.tenant,
            "sub": self.principal,
            "act": {"sub": self.agent},
            "client_id": self.agent,
            "task": self.task,
            "aud": self.audience,
            "iat": int(self.issued_at.timestamp()),
            "exp": int(self.expires_at.timestamp()),
        }

    @classmethod
    def from_dict(cls, data: Json) -> "TokenClaims":
        start, end = (datetime.fromtimestamp(data[name], UTC) for name in ("iat", "exp"))
        return cls(
            data["jti"],
            data["tenant"],
            data["sub"],
            data["act"]["sub"],
            data["task"],
            data["aud"],
            start,
            end,
        )

    @classmethod
    def __get_pydantic_core_schema__(cls, _: type, handler: Any) -> Any:
        texts = dict.fromkeys(["iss", "jti", "tenant", "sub", "client_id", "task", "aud"], str)
        return own_json(cls, texts | {"act": dict[str, str], "iat": int, "exp": int}, handler)


@dataclass(frozen=True)
class Issuer(Result):
    """A tenant's OpenID provider."""

    url: str
    client_id: str
    has_client_secret: bool
    audience: str | None
    """Of the access tokens that the service takes. With none, it takes none."""
    scopes: list[str]
    person_claim: str
    groups_claim: str
    roles_claim: str
    groups: dict[str, list[str]]
    roles: dict[str, list[str]]
    ttl_seconds: int


class Person(NamedTuple):
    session: str
    principal: str
    roles: tuple[str, ...]

    @property
    def actor(self) -> str:
        return f"{self.principal} (session:{self.session})"


class Caller(NamedTuple):
    role: str
    """Of a person's roles, the widest that may make this call."""
    key: ApiKey | None = None
    token: TokenClaims | None = None
    person: Person | None = None

    @classmethod
    def of(cls, person: Person) -> "Caller":
        return cls(min(person.roles, key=PERSON_ROLES.index), person=person)

    @property
    def roles(self) -> tuple[str, ...]:
        return self.person.roles if self.person else (self.role,)

    def in_one_of(self, roles: Collection[str]) -> "Caller":
        """Raises Refused if it has none of these roles."""
        if self.role in roles:
            return self
        if fitting := [role for role in self.roles if role in roles]:
            return self._replace(role=fitting[0])
        kind = "a person" if self.person else "a key"
        holder = "a task token" if self.token else f"{kind} with the role {' and '.join(self.roles)}"
        raise Refused(FORBIDDEN, f"{holder} may not do this; it is for {', '.join(sorted(roles))}")

    @property
    def principal(self) -> str | None:
        """The person who calls, by a sign-in or by a key."""
        return self.person.principal if self.person else self.key.principal if self.key else None

    @property
    def actor(self) -> str:
        """Who its changes are recorded as coming from."""
        if self.token is not None:
            return f"token:{self.token.id} ({self.token.agent})"
        if self.person is not None:
            return self.person.actor
        assert self.key is not None
        key = f"key:{self.key.id}" + (f" ({self.key.name})" if self.key.name else "")
        return f"{key} for {self.key.principal}" if self.key.principal else key


def unauthenticated() -> Refused:
    # One message for every cause, so that it tells nobody which tenants and keys exist.
    return Refused(
        UNAUTHENTICATED,
        "send a valid API key or an unexpired task token, as Authorization: Bearer ..., "
        "or a provider's access token, with Narrowgate-Tenant: NAME",
    )
