"""Gate's calls that manage who may call the service: keys, task tokens and the issuer."""

from typing import Any

from narrowgate.api.gate import prepare
from narrowgate.api.gate.base import GateBase, given
from narrowgate.api.gate.rights import Names
from narrowgate.api.wire.operation import ADMIN, AUDITOR, ISSUER, READER, Operation
from narrowgate.graph.base import times
from narrowgate.graph.base.caller import SERVICE, ApiKey, Caller, Issuer, TokenClaims
from narrowgate.graph.base.edges import SIGN_IN, edge_key
from narrowgate.graph.base.errors import InvalidInput, Refused
from narrowgate.graph.base.limits import DEFAULT_TOKEN_SECONDS, DEFAULT_WARRANT_SECONDS, TOKEN_SECONDS
from narrowgate.graph.base.names import parse_label, parse_task_id
from narrowgate.graph.base.task import Duration, Task
from narrowgate.graph.base.values import Json, to_json
from narrowgate.graph.changes import writes
from narrowgate.graph.identity import issuers, keys, tokens
from narrowgate.graph.identity.issuers import IssuerSpec
from narrowgate.graph.identity.keys import KeySpec


def _key_age(gate: GateBase, key: ApiKey) -> str:
    with gate._engine.reading():
        return f"{gate._engine.history.versions(edge_key(keys.RELATION, '', '', key.id))[0].id:020}"


def _on_a_listed_host(gate: Any, caller: Caller, arguments: Json) -> None:
    if "url" in arguments:
        gate.hosts.require_url(arguments["url"])


def _make_first_key(gate: GateBase) -> None:
    """A verifier takes the key set before the first warrant is signed."""
    from narrowgate.graph.identity import issuing

    engine = gate._engine
    with engine.reading():
        if engine.graph.revision == 0 or tokens.signing_edge(engine.graph):
            return
    with engine.writing("rotate_signing_key") as draft:
        issuing.signing_key(engine, draft)


def _first_key_unless_auditor(gate: GateBase, caller: Caller, arguments: Json) -> None:
    if caller.role != "auditor":  # who changes nothing
        _make_first_key(gate)


class AccessCalls(GateBase):
    @Operation("POST /v1/keys", ADMIN)
    def create_key(
        self, role: str, *, principal: str | None = None, name: str | None = None, ttl: Duration | None = None
    ) -> ApiKey:
        """Make an API key. Its `key` is shown this once; the store keeps a hash."""
        spec = given(KeySpec, locals())
        with self._engine.writing("create_key") as draft:
            return keys.create(draft, spec)

    @Operation("POST /v1/keys/revoke", ADMIN)
    def revoke_key(self, id: str | ApiKey) -> None:
        """End an API key, from the next request on."""
        key_id = keys.parse_id(getattr(id, "id", id))
        with self._engine.writing("revoke_key") as draft:
            writes.end_named(draft, keys.RELATION, key_id, "key with the id")

    @Operation("GET /v1/keys", AUDITOR, order=_key_age)
    def keys(self) -> list[ApiKey]:
        """The API keys that work now, oldest first."""
        engine = self._engine
        with engine.reading() as now:
            return keys.live(engine.graph, now)

    @Operation("POST /v1/tokens", ISSUER, key="token")
    def issue_token(
        self, task: str | Task, *, audience: str | None = None, ttl: Duration | None = None
    ) -> str:
        """Sign a token for a live task's agent, by default for the service itself and for 15 minutes."""
        from narrowgate.graph.identity import issuing

        return issuing.issue(self._engine, parse_task_id(task), *token_terms(audience, ttl))

    @Operation("POST /v1/warrants", ISSUER, prepare=prepare.holder, key="warrant")
    def issue_warrant(
        self, task: str | Task, *, audience: str, holder: str | Json, ttl: Duration | None = None
    ) -> str:
        """Sign all that can affect a live task's decisions, so that `audience` can decide with no store.

        `holder` is a public Ed25519 key as a JWK, or its thumbprint. Nothing can revoke a warrant, so it
        lives 5 minutes by default.
        """
        from narrowgate.graph.warrants import format, issuing

        terms = token_terms(parse_label(audience), DEFAULT_WARRANT_SECONDS if ttl is None else ttl)
        return issuing.issue(self._engine, parse_task_id(task), *terms, format.thumbprint_of(holder))

    @Operation("POST /v1/tokens/introspect", READER, prepare=prepare.token, is_form=True)
    def introspect(self, token: str, *, audience: str | None = None) -> TokenClaims | None:
        """A token's claims; None unless it is this tenant's, unexpired, for `audience`, and its task live."""
        from narrowgate.graph.identity import issuing

        engine, wanted = self._engine, None if audience is None else parse_label(audience)
        with engine.reading() as now:
            claims = tokens.verify(tokens.signing_edge(engine.graph), token, now)
            if claims is None or wanted not in (None, claims.audience):
                return None
            try:
                issuing.live_task(engine, claims.task, now)
            except Refused:
                return None
            return claims

    @Operation("POST /v1/tokens/rotate", ADMIN, key="id")
    def rotate_signing_key(self, *, revoke: bool = False) -> str:
        """Sign with a new key, and return its id. `revoke=True` also ends every token signed so far."""
        from narrowgate.graph.identity import issuing

        if not isinstance(revoke, bool):
            raise InvalidInput("revoke is true or false")
        engine = self._engine
        with engine.writing("rotate_signing_key") as draft:
            return str(issuing.rotate(engine, draft, revoke=revoke)["kid"])

    @Operation("GET /v1/tokens/jwks", READER, confine=_first_key_unless_auditor)
    def jwks(self) -> Json:
        """The public keys that verify this tenant's task tokens and warrants, as a JSON Web Key Set."""
        engine = self._engine
        if engine.actor is None:  # else it is served, and the caller's role has had its say
            _make_first_key(self)
        with engine.reading() as now:
            return tokens.key_set(tokens.signing_edge(engine.graph), now)

    @Operation("POST /v1/issuer", ADMIN, confine=_on_a_listed_host)
    def set_issuer(
        self,
        url: str,
        *,
        client_id: str,
        client_secret: str | None = None,
        audience: str | None = None,
        scopes: Names | None = None,
        person_claim: str | None = None,
        groups_claim: str | None = None,
        roles_claim: str | None = None,
        groups: Json | None = None,
        roles: Json | None = None,
        ttl: Duration | None = None,
    ) -> Issuer:
        """Name the tenant's OpenID provider. A change to anything but the secret signs everyone out.

        `groups` and `roles` map a claim's values to what they give. Nobody has a role but by `roles`.
        """
        spec = given(IssuerSpec, locals())
        from narrowgate.graph.store.secrets import write_secret

        engine = self._engine
        with engine.writing("set_issuer") as draft:
            edge = draft.edge(
                draft.graph.node, issuers.RELATION, "issuer:people", label=issuers.LABEL, data=spec.public()
            )
            writes.replace(draft, edge)
            if draft:
                draft.end(engine.history.owned_by(SIGN_IN))
            secret = to_json([spec.url, spec.client_secret])
            write_secret(engine.connection, engine.tenant, issuers.SECRET, secret)
        return issuers.read(edge)

    @Operation("POST /v1/issuer/remove", ADMIN)
    def remove_issuer(self) -> None:
        """End every sign-in, with the memberships that it made, and allow no more."""
        from narrowgate.graph.store.secrets import write_secret

        engine = self._engine
        with engine.writing("remove_issuer") as draft:
            if not (edges := draft.graph.named(issuers.RELATION, issuers.LABEL)):
                raise InvalidInput(f"{draft.graph.node} has no issuer")
            draft.end([*edges, *engine.history.owned_by(SIGN_IN)])
            write_secret(engine.connection, engine.tenant, issuers.SECRET, "")

    @Operation("GET /v1/issuer", AUDITOR)
    def issuers(self) -> list[Issuer]:
        """The tenant's OpenID provider, if it has one, without its secret."""
        engine = self._engine
        with engine.reading():
            return [issuers.read(edge) for edge in engine.graph.named(issuers.RELATION, issuers.LABEL)]


def token_terms(audience: object, ttl: object) -> tuple[str, int]:
    length = times.parse_duration(DEFAULT_TOKEN_SECONDS if ttl is None else ttl)
    if length > TOKEN_SECONDS * times.SECOND:
        raise InvalidInput(f"a token's ttl is over the limit of {TOKEN_SECONDS // 3_600} hours")
    return SERVICE if audience is None else parse_label(audience), length
