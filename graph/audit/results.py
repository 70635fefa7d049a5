"""What the audit calls return."""

from dataclasses import dataclass, field
from datetime import datetime

from narrowgate.graph.base.results import Result
from narrowgate.graph.base.task import Task
from narrowgate.graph.base.values import Json


@dataclass(frozen=True)
class LogRecord(Result):
    id: str
    tenant: str
    kind: str
    """`check`, `authorize` or `checkpoint` (decisions), `refusal`, `approval`, `outcome`, `vouch`
    or `warrant`."""
    at: datetime
    outcome: str
    """A decision's outcome, `refused`, a reviewer's answer, or the status of a call that ran."""
    reason: str | None
    message: str
    subject: str | None
    principal: str | None
    task: str | None
    action: str | None
    resources: list[str]
    trace_id: str | None
    details: Json
    """The rest of the record, such as `args`, `policy`, or the `decision` that it is about."""


@dataclass(frozen=True)
class LogPage(Result):
    records: list[LogRecord]
    complete: bool
    """False if there are older records, which `cursor` leads to."""
    cursor: str | None


@dataclass(frozen=True)
class Change(Result):
    revision: int
    at: datetime
    actor: str | None
    operation: str
    added: list[Json]
    """Each has `source`, `relation`, `target`, `label` and `carries`."""
    ended: list[Json]
    """As `added`, with `ended_by`."""
    added_count: int
    """More than `added` lists, if the change is a large one."""
    ended_count: int


@dataclass(frozen=True)
class ChangePage(Result):
    changes: list[Change]
    complete: bool
    cursor: str | None


@dataclass(frozen=True)
class Checkpoint(Result):
    """How far the log reached at one moment, signed. It is worth what the place where it is kept is."""

    tenant: str
    at: datetime
    revision: int
    hash: str
    streams: dict[str, Json]
    """For each writer's stream, the `id`, `seq` and `hash` of its last record, and `days`.

    Each of those is a day, counted from 1970, and the stream's first number on it.
    """
    public_key: Json
    signature: str


@dataclass(frozen=True)
class Verification(Result):
    """True only if nothing is wrong."""

    ok: bool
    revisions: int
    records: int
    pruned: int
    pruned_before: datetime | None
    problems: list[Json]
    """Each has `place` and `message`."""
    complete: bool
    """False if there are more problems than are listed."""
    archived: int = 0
    """Records that were moved to the archive."""
    archived_before: datetime | None = None

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class Replay(Result):
    """True only if no decision of today's rules differs. Those redacted or malformed are not confirmed."""

    ok: bool
    confirmed: int
    redacted: int
    malformed: int
    differing: int
    differences: list[Json]
    """The first of them. Each has `id`, and the fields that differ as `logged` and as `replayed`."""
    redacted_ids: list[str]
    """The first of them."""
    superseded: int = 0
    """Decisions of an earlier version of the rules, which today's rules decide otherwise."""
    superseded_decisions: list[Json] = field(default_factory=list)
    """The first of them, as in `differences`, and with the version as `rules`."""
    archived: int = 0
    """Decisions that are not confirmed, as the graph of their moment has gone to the archive before them."""

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class Archiving(Result):
    """What one call of `archive` moved."""

    tenant: str
    folder: str
    records: int
    revisions: int
    tasks: int
    files: int
    warnings: list[str]  # what kept older ones in the store


@dataclass(frozen=True)
class BundleVersion(Result):
    id: str
    version: str
    release_identity: str
    digest: str
    active: bool
    agents: list[str]
    """Whom it binds. With none, it binds all."""
    activations: list[Json]
    """Each time that it was put in force: `at`, `by` and `revision`."""
    warnings: list[str]
    content: Json


@dataclass(frozen=True)
class Touch(Result):
    action: str
    resource: str | None
    counts: dict[str, int]
    """Decisions as `allowed`, `denied` and `asked`, and reports by their status, such as `succeeded`."""
    first: datetime
    last: datetime


@dataclass(frozen=True)
class Touched(Result):
    name: str
    counts: dict[str, int]
    labels: dict[str, Json]
    """Those that its calls had or brought, each with what first brought it."""
    touches: list[Touch]
    complete: bool
    """False if it touched more than is listed. `counts` and `labels` still cover all."""


@dataclass(frozen=True)
class Event(Result):
    record: LogRecord
    labels: list[str] | None
    """Those that the call was judged on. None where data flow did not judge it."""
    adds: list[str]


@dataclass(frozen=True)
class TimelinePage(Result):
    events: list[Event]
    complete: bool
    cursor: str | None


@dataclass(frozen=True)
class Signature(Result):
    """Who made a change, when, and with which call."""

    revision: int
    at: datetime
    by: str | None
    operation: str


@dataclass(frozen=True)
class Right(Result):
    source: str
    relation: str
    """`grant`, `ban`, `member`, `offers` or `includes`."""
    target: str
    label: str | None
    carries: Json
    text: str
    model: str | None
    """The name of the load that made it."""
    added: Signature
    ended: Signature | None


@dataclass(frozen=True)
class RightsPage(Result):
    rights: list[Right]
    complete: bool
    cursor: str | None


@dataclass(frozen=True)
class UnusedGrant(Result):
    grant: Right
    wholly: bool
    actions: list[str]
    """The unused ones of the tools that it means today."""
    resources: list[str]
    """The unused ones of its patterns."""


@dataclass(frozen=True)
class Unused(Result):
    grants: list[UnusedGrant]
    examined: int
    warnings: list[str]


@dataclass(frozen=True)
class EndedTask(Result):
    task: Task
    started_at: datetime
    started_by: str | None
    ended_at: datetime
    ended_by: str | None
    operation: str
    """The call that ended it, or `expire`."""


@dataclass(frozen=True)
class EndedTaskPage(Result):
    tasks: list[EndedTask]
    complete: bool
    cursor: str | None
