"""What every group of Gate's calls shares: the store, and which tenant it works on."""

from typing import TYPE_CHECKING

from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.times import Clock
from narrowgate.graph.base.values import Json
from narrowgate.graph.changes.fields import S, validate

if TYPE_CHECKING:
    from narrowgate.graph.engine.engine import Engine
    from narrowgate.graph.store.connection import Connection

DEFAULT_TENANT = "default"


def given(model: type[S], arguments: Json, *not_in_spec: str) -> S:
    """Validate a call's arguments, which are its `locals()` as it starts. None means left out.

    A spec refuses any name that it lacks, so no argument is ever dropped unseen.
    """
    others = ("self", *not_in_spec)
    return validate(model, {k: v for k, v in arguments.items() if v is not None and k not in others})


def itself(gate: object, name: str) -> str:
    """The order of a sorted list of names."""
    return name


class GateBase:
    _connection: "Connection"
    _clock: Clock | None
    _buffered: bool
    _engines: dict[str, "Engine"]
    _bound: "Engine | None"

    @property
    def tenant(self) -> str:
        return self._engine.tenant

    @property
    def _engine(self) -> "Engine":
        return self._bound or self._engine_for(None)

    def _engine_for(self, proposed: str | None) -> "Engine":
        """A gate that was given no tenant takes the store's only one, which its own first write may make."""
        from narrowgate.graph.store.history import list_tenants

        with self._connection.lock:
            if self._bound is None:
                made = [name for name, engine in self._engines.items() if engine.graph.revision > 0]
                tenants = made or list_tenants(self._connection)
                if len(tenants) > 1:
                    raise InvalidInput(f"the store has several tenants ({listing(tenants)}); name one")
                if not tenants:
                    return self._open(proposed or DEFAULT_TENANT)
                self._bound = self._open(tenants[0])
            return self._bound

    def _open(self, tenant: str) -> "Engine":
        from narrowgate.graph.engine.engine import Engine

        if tenant not in self._engines:
            self._engines[tenant] = Engine(self._connection, tenant, self._clock, self._buffered)
        return self._engines[tenant]
