"""Narrowgate, embedded in a Python program.

It is the only folder of api/ that touches the engine and the store.
"""

import os
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, Self

from narrowgate.api.enforce.guard import GuardCalls
from narrowgate.api.gate.access import AccessCalls
from narrowgate.api.gate.analysis import AnalysisCalls
from narrowgate.api.gate.audit import AuditCalls, parse_folder, parse_keep
from narrowgate.api.gate.checks import CheckCalls
from narrowgate.api.gate.credentials import CredentialCalls
from narrowgate.api.gate.enforcing import EnforcerCalls
from narrowgate.api.gate.models import ModelCalls
from narrowgate.api.gate.notifications import NotificationCalls
from narrowgate.api.gate.policy import PolicyCalls
from narrowgate.api.gate.relations import RelationCalls
from narrowgate.api.gate.reports import ReportCalls
from narrowgate.api.gate.rights import RightsCalls
from narrowgate.api.gate.tasks import TaskCalls
from narrowgate.api.wire.operation import strict
from narrowgate.graph.analysis.results import Diff
from narrowgate.graph.audit.results import Archiving, Verification
from narrowgate.graph.base import times
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import parse_tenant
from narrowgate.graph.base.times import Clock
from narrowgate.graph.bundles.active import active_bundles
from narrowgate.graph.changes.bundles import check_version
from narrowgate.graph.engine.clocks import check_clock
from narrowgate.loaders.documents import Source


class Operations(
    CheckCalls,
    ReportCalls,
    TaskCalls,
    RightsCalls,
    ModelCalls,
    PolicyCalls,
    RelationCalls,
    AuditCalls,
    AnalysisCalls,
    AccessCalls,
    CredentialCalls,
    NotificationCalls,
    EnforcerCalls,
):
    """All that a Gate and a Client have in common. Each topic's file declares its own."""


class Gate(Operations, GuardCalls):
    """One tenant's authorization graph. Safe to share between threads.

    Bad input to anything but a check raises InvalidInput, and changes nothing.
    """

    @strict
    def __init__(
        self,
        url: str | os.PathLike[str] | None = None,
        tenant: str | None = None,
        clock: Clock | None = None,
        *,
        log: Literal["sync", "buffered"] = "sync",
        create: bool = True,
    ) -> None:
        """Open the store at `url`, or with none a new one in memory.

        `tenant` may be left out while the store has at most one. `clock` returns an aware datetime.
        `log="buffered"` trades the last 50 ms of `check` records in a crash for speed. With
        `create=False`, a store that does not exist is an error.
        """
        from narrowgate.graph.store.connection import connect

        if log not in ("sync", "buffered"):
            raise InvalidInput(f"log is 'sync' or 'buffered', not {quoted(log)}")
        check_clock(clock)
        named = None if tenant is None else parse_tenant(tenant)
        self._connection = connect(url, create=create)
        self._clock, self._buffered = clock, log == "buffered"
        self._engines = {}
        self._bound = None
        try:
            self._bound = None if named is None else self._open(named)
            self._engine_for(None)
        except BaseException:
            self._connection.close()
            raise

    def close(self) -> None:
        """Write any buffered records, and let go of the store."""
        with self._connection.lock:
            try:
                for engine in self._engines.values():
                    engine.close()
            finally:
                self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @classmethod
    @strict
    def from_file(cls, path: str | os.PathLike[str], *, clock: Clock | None = None) -> Self:
        """A gate in memory, with this model loaded."""
        gate = cls(clock=clock)
        gate.load(path)
        return gate

    @staticmethod
    @strict
    def diff(old: Source, new: Source, *, clock: Clock | None = None) -> Diff:
        """Compare two models, each loaded on its own at the same moment."""
        from narrowgate.graph.analysis.diff.compare import compare
        from narrowgate.graph.analysis.diff.flow import vouching_for_more
        from narrowgate.loaders.documents import read_document
        from narrowgate.loaders.model import is_shared, read_model

        check_clock(clock)
        moment, tenant, graphs = clock() if clock else datetime.now(UTC), None, {}
        documents = read_document(old), read_document(new)
        with ExitStack() as stores:  # a decision that needs approval reads its store's key
            # A model for any tenant is loaded last, as the tenant of the other.
            for at, document in sorted(enumerate(documents), key=lambda pair: is_shared(pair[1])):
                gate = stores.enter_context(
                    Gate(None, tenant if is_shared(document) else None, lambda: moment)
                )
                gate._load_document(document)
                tenant, graphs[at] = gate.tenant, gate._engine.graph
            before, after = graphs[0], graphs[1]
            if before.tenant != after.tenant:
                raise InvalidInput(f"one model is for {before.tenant}, and the other for {after.tenant}")
            for bundle in active_bundles(after):
                check_version(before, bundle)
            vouched = (
                list(vouching_for_more(*(read_model(d).tasks for d in documents))) if before.flow else []
            )
            return compare(before, after, times.parse_moment(moment), lambda key: None, vouched=vouched)

    @strict
    def audit_export(self, path: str | os.PathLike[str]) -> Verification:
        """Write a new file, which `narrowgate audit verify` and `replay` take in place of a store."""
        from narrowgate.graph.audit import export

        if not isinstance(path, str | os.PathLike):
            raise InvalidInput(f"expected a path, not {quoted(path)}")
        return export.export(self._flushed(), Path(path))

    @strict
    def archive(self, *, keep: str | timedelta, to: str | os.PathLike[str]) -> Archiving:
        """Move the records and ended tasks that are older than `keep` to the archive in the folder `to`."""
        from narrowgate.graph.audit import archiving

        return archiving.archive(self._flushed(), parse_keep(keep), parse_folder(to))
