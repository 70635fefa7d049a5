"""Gate's calls that read and verify the log. None of them holds up checks for longer than one page takes."""

import os
import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from narrowgate.api.gate.base import GateBase
from narrowgate.api.wire.operation import ADMIN, AUDITOR, Operation
from narrowgate.graph.audit.results import ChangePage, Checkpoint, LogPage, LogRecord, Replay, Verification
from narrowgate.graph.base import times
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.task import Task

if TYPE_CHECKING:
    from narrowgate.graph.engine.engine import Engine

Moment = datetime | date | str


def parse_keep(keep: object) -> int:
    """Stricter than other durations: what is archived too soon does not come back into the store."""
    length = times.parse_duration(keep)
    if not isinstance(keep, timedelta) and not str(keep).endswith(("d", "h", "s")):
        doubt = "could mean minutes or months" if str(keep).endswith("m") else "has no unit"
        raise InvalidInput(f"the time to keep, {quoted(keep)}, {doubt}; give it in d, h or s, such as 90d")
    return length


def parse_folder(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or not str(path).isprintable():
        raise InvalidInput(f"expected the path of a folder, not {quoted(path)}")
    # Or it would be a local folder called `s3:`. A Path keeps one slash of the two; a drive has one letter.
    if re.match(r"[A-Za-z][\w+.-]+:[/\\]", str(path)):
        raise InvalidInput(
            "an archive is a folder, and not a URL; mount that storage, or copy the folder to it"
        )
    return Path(os.path.abspath(os.path.expanduser(path)))


class AuditCalls(GateBase):
    @Operation("GET /v1/log", AUDITOR)
    def log(
        self,
        *,
        task: str | Task | None = None,
        subject: str | None = None,
        principal: str | None = None,
        action: str | None = None,
        resource: str | None = None,
        resource_prefix: str | None = None,
        id: str | None = None,
        trace_id: str | None = None,
        outcome: str | None = None,
        kind: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> LogPage:
        """The records that meet all of these, newest first. `task` stands for itself and all below it."""
        filters = {name: value for name, value in locals().items() if name not in ("self", "limit")}
        from narrowgate.graph.audit import search

        return search.log_page(self._search(**filters), limit)

    @Operation("GET /v1/changes", AUDITOR, may_prove_long=True)
    def changes(
        self,
        *,
        revision: int | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> ChangePage:
        """Who changed the graph, when and how, newest first. With `revision`, that one, however large."""
        from narrowgate.graph.audit import search

        return search.change_page(self._flushed().history, revision, since, until, limit, cursor)

    @Operation("POST /v1/audit/checkpoint", AUDITOR)
    def audit_checkpoint(self) -> Checkpoint:
        """Verify what is new in the log, and sign how far it reaches. Keep the result away from the store."""
        from narrowgate.graph.audit import keeping

        return keeping.take_checkpoint(self._flushed())

    @Operation("POST /v1/audit/verify", AUDITOR)
    def audit_verify(self, checkpoint: Checkpoint | Mapping[str, Any] | None = None) -> Verification:
        """Look for edited, removed and reordered records and changes, and for anything cut short."""
        from narrowgate.graph.audit.archive_reading import verify_store
        from narrowgate.graph.audit.verify import parse_checkpoint

        history = self._flushed().history
        return verify_store(history, parse_checkpoint(checkpoint, history.tenant))

    @Operation("POST /v1/audit/replay", AUDITOR)
    def audit_replay(
        self, *, task: str | Task | None = None, since: Moment | None = None, until: Moment | None = None
    ) -> Replay:
        """Decide logged calls again, as things stood at their moment. It logs and spends nothing."""
        from narrowgate.graph.audit.replay import replay

        return replay(self._flushed().history, task, since, until)

    @Operation("POST /v1/audit/prune", ADMIN, key="removed")
    def audit_prune(self, before: Moment) -> int:
        """Remove the log's records from before this time, for good, and say how many. Changes all stay."""
        from narrowgate.graph.audit import keeping

        return keeping.prune(self._flushed(), times.parse_moment(before))

    def _search(self, **filters: object) -> Iterator[LogRecord]:
        from narrowgate.graph.audit import search

        return search.search(self._flushed().history, **filters)

    def _flushed(self) -> "Engine":
        """With this gate's own records written and marked. The graph is not read, as it may be damaged."""
        engine = self._engine
        with engine.connection.lock:
            engine.log.flush()
        return engine
