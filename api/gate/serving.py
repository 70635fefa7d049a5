"""What a server asks of a store, beyond Gate's operations. It works on requests that are parsed already."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from narrowgate.api.gate import Gate
from narrowgate.api.gate.candidates import candidates
from narrowgate.graph.audit.logged import content_of
from narrowgate.graph.base import times
from narrowgate.graph.base.approval import Approval
from narrowgate.graph.base.caller import FORBIDDEN, UNAUTHENTICATED, Caller, Issuer, Person
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.edges import edge_key
from narrowgate.graph.base.errors import InvalidInput, Refused
from narrowgate.graph.base.hosts import Hosts
from narrowgate.graph.base.names import parse_label, parse_tenant
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json, from_json
from narrowgate.graph.core.decide import AUTHORIZE, CHECK, Occasion
from narrowgate.graph.engine import authorizing
from narrowgate.graph.engine.answers import Answer, answer_to
from narrowgate.graph.engine.engine import ACTOR
from narrowgate.graph.engine.hearsay import IS_HEARSAY
from narrowgate.graph.identity import issuers, sessions, tokens
from narrowgate.graph.identity.callers import identify, identify_in_store, stored, tenant_of
from narrowgate.graph.live.size import rough_size
from narrowgate.graph.rights.redaction import shorten
from narrowgate.graph.store.connection import connect
from narrowgate.graph.store.history import History, list_tenants
from narrowgate.graph.store.log import read_entry
from narrowgate.graph.store.secrets import read_secret


class ServedStore:
    """For what is asked of a tenant that need not be loaded."""

    def __init__(self, url: str) -> None:
        self._connection = connect(url)

    def ping(self) -> None:
        History(self._connection, "").head()

    def identify(self, credential: str, now: int) -> Caller:
        return identify_in_store(History(self._connection, tenant_of(credential)), credential, now)

    def public_keys(self, tenant: str | None, now: int) -> Json:
        with self._connection.lock:
            tenants = list_tenants(self._connection) if tenant is None else [parse_tenant(tenant)]
            if len(tenants) > 1:
                raise InvalidInput("name a tenant, with ?tenant=NAME")
            history = History(self._connection, tenants[0]) if tenants else None
            edges = stored(history, tokens.RELATION, tokens.LABEL) if history else ()
        return tokens.key_set(max(edges, default=None), now)

    def issuer(self, tenant: str | None) -> tuple[str | None, Issuer | None]:
        """The tenant that is meant, if that is clear, and its provider."""
        with self._connection.lock:
            tenants = list_tenants(self._connection) if tenant is None else [parse_tenant(tenant)]
            if len(tenants) != 1:
                return None, None
            key = edge_key(issuers.RELATION, "", "", issuers.LABEL)
            edge = History(self._connection, tenants[0]).live_version(key)
        return tenants[0], issuers.read(edge) if edge else None

    def client_secret(self, tenant: str, issuer: Issuer) -> str | None:
        """Kept with its provider's URL, so that it goes to no other while the issuer is being changed."""
        kept = read_secret(self._connection, tenant, issuers.SECRET)
        url, secret = from_json(kept) if kept else (None, None)
        return secret if url == issuer.url else None

    def refuse_replay(self, credential: str) -> None:
        _refuse_replay(History(self._connection, tenant_of(credential)), credential)

    def close(self) -> None:
        self._connection.close()


def _refuse_replay(history: History, credential: str) -> None:
    if stored(history, sessions.RELATION, sessions.id_of(credential)):
        raise Refused(UNAUTHENTICATED, "this sign-in was used already; start again")


class ServedGate(Gate):
    hosts = Hosts()
    """Those that the service may call."""

    @contextmanager
    def called_by(self, credential: str) -> Iterator[Caller]:
        """The credential's holder, as whose the changes made inside are recorded."""
        with self.held_still() as now:
            caller = identify(self._engine.graph, credential, now)
        actor, hearsay = ACTOR.set(caller.actor), IS_HEARSAY.set(caller.token is not None)
        try:
            yield caller
        finally:
            IS_HEARSAY.reset(hearsay)
            ACTOR.reset(actor)

    def sign_in(self, issuer: Issuer, claims: Json, credential: str, token_end: int | None = None) -> None:
        """Begin a session on verified claims. `token_end` is given for those of an access token."""
        engine, said = self._engine, issuers.standing(issuer, claims)
        no_role = Refused(FORBIDDEN, f"{said.principal} has no role in the tenant {self.tenant}")
        if token_end is not None and not said.roles:
            raise no_role  # and nothing ends: a token may have been asked for without the claim
        actor = ACTOR.set(Person(sessions.id_of(credential), said.principal, ()).actor)
        try:
            with engine.writing("sign_in") as draft:
                if [*map(issuers.read, draft.graph.named(issuers.RELATION, issuers.LABEL))] != [issuer]:
                    raise Refused(UNAUTHENTICATED, "the tenant's issuer has just changed; start again")
                if token_end is None:
                    _refuse_replay(engine.history, credential)
                if said.roles and issuers.lacks_groups(issuer, claims):
                    sessions.refuse_unknown_groups(draft.graph, issuer, draft.now)
                has_role = sessions.begin(draft, issuer, said, credential, token_end or times.NEVER)
        finally:
            ACTOR.reset(actor)
        if not has_role:
            raise no_role

    def sign_out(self, person: Person) -> None:
        with self._engine.writing("sign_out") as draft:
            draft.end(draft.graph.named(sessions.RELATION, person.session))

    def check_for(self, ask: Callable[[Callable[[str], Caller]], Iterable[Request]]) -> list[Decision]:
        """`ask` is given a way to identify callers. One read of the store serves them and the checks."""
        engine = self._engine

        def requests() -> Iterator[Request]:  # `check_many` runs this after that read
            now = engine.now()
            yield from ask(lambda credential: identify(engine.graph, credential, now))

        return engine.check_many(requests())

    def check_one(self, request: Request) -> Decision:
        return self._engine.check(request)

    def check_many(self, requests: Iterable[Request]) -> list[Decision]:
        return self._engine.check_many(requests)

    def authorize_one(self, request: Request) -> Decision:
        return authorizing.authorize(self._engine, request)

    def rough_size(self) -> int:
        with self._connection.lock:
            return rough_size(self._engine.graph)

    def held_still(self) -> AbstractContextManager[int]:
        """Gives the time. The methods below are for use inside it."""
        return self._engine.reading()

    def foresee(self, request: Request, now: int, kind: str = CHECK) -> Answer:
        """What `check` or `authorize` would answer. Nothing is logged or spent."""
        engine = self._engine
        task = None if request.problem else engine.find_task(request.task)
        return answer_to(engine.graph, request, task, now, engine.ledger.read, Occasion(kind))

    def names_to_try(self, sought: str, request: Request, after: str) -> Iterator[str]:
        return candidates(self._engine, sought, request, after)

    def find_approval(self, approval_id: str | None) -> Approval | None:
        try:
            return self._engine.approvals.get(parse_label(approval_id))
        except InvalidInput:
            return None

    def logged_decision(self, decision_id: str) -> tuple[Json, int] | None:
        """The record of a check or an authorization, and its time."""
        entry = read_entry(self._engine.connection, self.tenant, decision_id)
        record = content_of(entry) if entry and entry.kind in (CHECK, AUTHORIZE) else None
        return None if entry is None or record is None else (record, entry.at)

    def shortened(self, values: Json) -> Json:
        """With each long value as its digest, as the log may hold it."""
        return shorten(values, self._engine.graph.digest)
