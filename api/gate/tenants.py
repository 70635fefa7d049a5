"""Many tenants behind one object: a gate for each, and one change for them all."""

import os
import re
import threading
from collections.abc import Callable, Container, Iterable
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Generic, Literal, Self, TypeVar

from narrowgate.api.enforce.guard import Acting, GuardCalls, acting_on
from narrowgate.api.gate import Gate
from narrowgate.api.gate.analysis import preview_bundle
from narrowgate.api.wire.operation import OPERATIONS, strict
from narrowgate.graph.analysis.results import Diff
from narrowgate.graph.audit.results import BundleVersion
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import parse_label, parse_tenant
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.results import Result
from narrowgate.graph.base.times import Clock
from narrowgate.graph.changes.loading import LoadReport
from narrowgate.graph.engine.clocks import check_clock
from narrowgate.loaders.bundles import ReadBundle, read_bundle
from narrowgate.loaders.documents import Source
from narrowgate.loaders.model import read_shared_model

R = TypeVar("R", bound=Result)
Names = str | Iterable[str]


@dataclass(frozen=True)
class Reports(Generic[R]):
    """What one change came to in each tenant. It is true only if none failed."""

    results: dict[str, R]
    errors: dict[str, Exception]

    def __bool__(self) -> bool:
        return not self.errors


class _Member(Gate):
    """A tenant's gate, which only its `Tenants` closes. It has a connection of its own, unless in memory."""

    def close(self) -> None:
        with self._connection.lock:
            self._engine.log.flush()

    def let_go(self) -> None:
        if self._connection.is_memory:
            self._engine.close()
        else:
            super().close()


class Tenants(GuardCalls):
    """Serves any tenant. Inside `acting`, it has the calls of that tenant's gate. Threads may share it."""

    @strict
    def __init__(
        self,
        store: str | os.PathLike[str] | Callable[[str], Any] | None = None,
        clock: Clock | None = None,
        *,
        log: Literal["sync", "buffered"] = "sync",
        create: bool = True,
    ) -> None:
        """`store` is as a Gate's `url`, or a function from a tenant's name to its Gate or Client."""
        from narrowgate.graph.store.connection import connect

        if log not in ("sync", "buffered"):
            raise InvalidInput(f"log is 'sync' or 'buffered', not {quoted(log)}")
        check_clock(clock)
        self._gates: dict[str, Any] = {}
        self._make, self._making = store if callable(store) else None, threading.RLock()
        self._blank: _Member | None = None
        if not callable(store):
            self._blank = blank = _Member.__new__(_Member)
            blank._connection, blank._clock = connect(store, create=create), clock
            blank._buffered = log == "buffered"

    def __getitem__(self, tenant: str) -> Any:
        """The tenant's gate. One that does not exist is an error, and is never made here."""
        name = parse_tenant(tenant)
        if name not in self._gates:
            if self._make is not None:
                with self._making:  # one that was made twice would be closed by nobody
                    self._gates[name] = self._gates.get(name) or _made_by(self._make, name)
            else:
                gate = self._open(name, must_exist=True)  # under no lock, as a large tenant takes long
                if self._gates.setdefault(name, gate) is not gate:
                    gate.let_go()
        return self._gates[name]

    def __getattr__(self, name: str) -> Any:
        if name not in OPERATIONS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._acting(name).decider, name)

    __iter__ = None  # or Python would try `self[0]`

    @property
    def tenant(self) -> str:
        """The one that is acting, so that a guarded function finds that tenant's data."""
        return parse_tenant(self._acting("tenant").tenant)

    def names(self) -> list[str]:
        from narrowgate.graph.store.history import list_tenants

        with self._store._connection.lock:
            return sorted(list_tenants(self._store._connection))

    @strict
    def load(
        self, source: Source, tenants: Names, *, name: str | None = None, create: bool = False
    ) -> Reports[LoadReport]:
        """Load one model into each of `tenants`: names, or globs such as `*`. `create` allows new names."""
        document: Any = read_shared_model(source)
        return self._each(tenants, lambda gate: gate.load(document, name), "loading", create)

    @strict
    def preview(
        self, source: Source, tenants: Names, *, name: str | None = None, create: bool = False
    ) -> Reports[Diff]:
        """What `load` would do in each."""
        document: Any = read_shared_model(source)
        return self._each(tenants, lambda gate: gate.preview(document, name), "previewing", create)

    @strict
    def activate(self, path: Source, tenants: Names) -> Reports[BundleVersion]:
        """Put one bundle in force in each of `tenants`."""
        bundle: Any = ReadBundle(path, read_bundle(path))
        return self._each(tenants, lambda gate: gate.activate(bundle), "activating")

    @strict
    def preview_bundle(self, path: Source, tenants: Names) -> Reports[Diff]:
        """What `activate` would do in each."""
        bundle: Any = ReadBundle(path, read_bundle(path))
        return self._each(tenants, lambda gate: preview_bundle(gate, bundle), "previewing")

    def close(self) -> None:
        """Write any buffered records, and let go of the store. Gates that a function gave stay open."""
        if self._blank is not None:
            with self._blank._connection.lock, ExitStack() as closing:
                closing.callback(self._blank._connection.close)
                gates = list(self._gates.values())
                # Last in, first out: all write before any lets go, or each would open SQLite's file again.
                for step in [gate.let_go for gate in gates] + [gate.close for gate in gates]:
                    closing.callback(step)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _acting(self, wanted: str) -> Acting:
        try:
            return acting_on(self)
        except InvalidInput:
            ways = f"write `tenants[NAME].{wanted}`, or use it only inside `with tenants.acting(...)`"
            raise InvalidInput(f"choose a tenant: {ways}") from None

    def _decider(self, tenant: str | None) -> Any:
        if tenant is None:
            raise InvalidInput("choose a tenant: `with tenants.acting(subject, task, tenant=NAME)`")
        return self[tenant]

    @property
    def _store(self) -> _Member:
        if self._blank is None:
            raise InvalidInput("this needs the store itself: open it with Tenants(url)")
        return self._blank

    def _open(self, name: str, *, must_exist: bool) -> _Member:
        gate = copy(self._store)
        gate._engines, gate._connection = {}, gate._connection.another()
        with ExitStack() as on_failure:
            if not gate._connection.is_memory:
                on_failure.callback(gate._connection.close)
            gate._bound = gate._open(name)
            if must_exist and not gate._bound.graph.revision:
                raise InvalidInput(f"the store has no tenant {quoted(name)}")
            on_failure.pop_all()
        return gate

    def _each(
        self, tenants: Names, change: Callable[[Gate], R], doing: str, create: bool = False
    ) -> Reports[R]:
        reports = Reports[R]({}, {})
        for name in counted(self._chosen(tenants), f"{doing} tenants"):
            try:
                with ExitStack() as opened:
                    # One that was not in use is let go again, so that memory does not grow with their number.
                    if (gate := self._gates.get(name)) is None:
                        gate = self._open(name, must_exist=not create)
                        opened.callback(gate.let_go)
                    reports.results[name] = change(gate)
            except Exception as error:  # whatever ails one tenant must not hide what was done in the others
                reports.errors[name] = error
        return reports

    def _chosen(self, tenants: Names) -> list[str]:
        stored, chosen = set(self.names()), list[str]()
        for text in map(parse_label, _listed(tenants, stored)):
            if text in stored or set(text).isdisjoint("*?["):
                chosen.append(parse_tenant(text))
            elif matched := [name for name in stored if fnmatchcase(name, text.removeprefix("tenant:"))]:
                chosen += matched
            else:
                raise InvalidInput(f"the store has no tenant that {quoted(text)} matches")
        if not chosen:
            raise InvalidInput("name at least one tenant, or * for all")
        return sorted(set(chosen))


def _listed(tenants: Names, stored: Container[str]) -> Iterable[str]:
    """An item of a list is one name, even "Acme, Inc."."""
    if isinstance(tenants, str):
        return names_in(tenants, stored)
    return tenants if isinstance(tenants, Iterable) else [tenants]


def names_in(text: str, stored: Container[str]) -> list[str]:
    """A comma or a line's end parts two names, unless a tenant has that very name."""
    return [text] if text in stored else list(filter(None, map(str.strip, re.split(r"[,\n]", text))))


def _made_by(make: Callable[[str], Any], name: str) -> Any:
    try:
        gate = make(name)
    except KeyError:
        gate = None
    if gate is None:
        raise InvalidInput(f"there is no gate for the tenant {quoted(name)}")
    if gate.tenant != name:
        raise InvalidInput(f"the gate that was given for the tenant {name} is that of {gate.tenant}")
    return gate
