"""Logged decisions, as requests that can be decided again."""

from collections.abc import Iterator
from typing import NamedTuple

from narrowgate.graph.base.digests import Digests
from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json, digest, to_json
from narrowgate.graph.core.decide import AUTHORIZE, CHECK, CHECKPOINT, Occasion
from narrowgate.graph.engine.answers import Answer, answer_to
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log import Entry
from narrowgate.graph.store.log_reader import HIGHEST, LOWEST, Key, LogReader, LogSieve, Span, so_far

DECISION_KINDS = (CHECK, AUTHORIZE, CHECKPOINT)


class Logged(NamedTuple):
    id: str
    kind: str
    at: int
    record: Json

    @property
    def rules(self) -> object:
        """The version of the rules that decided it. The first left no stamp."""
        return self.record.get("rules", 1)

    @property
    def is_redacted(self) -> bool:
        return bool(self.record.get("redacted"))

    @property
    def is_abridged(self) -> bool:
        """A value that is logged as its digest may have been read."""
        return bool(self.record.get("abridged"))

    @property
    def is_malformed(self) -> bool:
        """The log has only what was wrong with such a request, and not the request itself."""
        return bool(self.record.get("malformed"))

    @property
    def request(self) -> Request:
        record = self.record
        return Request(
            record["subject"],
            record["action"],
            record.get("resource"),
            record.get("task"),
            record.get("args", {}),
            record.get("facts", {}),
            record.get("trace_id"),
            record["message"] if self.is_malformed else None,
        )

    def decide(self, graph: TenantGraph, task: TaskNode | None, now: int | None = None) -> Answer:
        """With the budgets, keys and history that the decision saw, and by default at its own time."""
        occasion = Occasion(
            self.kind,
            self.record.get("charge"),
            self.record.get("checkpoint"),
            digests=self._digests(graph),
            recorded_flow=self.record.get("flow", {"labels": {}}),
        )
        return answer_to(
            graph,
            self.request,
            None if self.is_malformed else task,
            self.at if now is None else now,
            self.record.get("ledger", {}).get,
            occasion,
            new_approval_id=lambda: None if self.kind == CHECK else self.record.get("approval_id"),
        )

    def _digests(self, graph: TenantGraph) -> Digests:
        """The recorded ones are trusted. Records of the first rules have none, and theirs had no key."""
        return Digests(digest if self.rules == 1 else graph.digest, self.record.get("digests"))


def content_of(entry: Entry) -> Json:
    try:
        return {**entry.content()}
    except MALFORMED:
        raise Unavailable(f"record {entry.id} of the log cannot be read; run `audit verify`") from None


def time_sieve(since: int | None, until: int | None) -> LogSieve:
    return LogSieve(since=LOWEST if since is None else since, until=HIGHEST if until is None else until)


def find_entries(
    history: History, task: str | None, sieve: LogSieve, newest_first: bool, past: Key | None = None
) -> Iterator[Entry]:
    """The records that pass the sieve, of those that there are now."""
    # A position is never before its record's time. It is later where a clock was set back.
    span = Span((sieve.since, ""), so_far(history).high)
    if past:
        span = span.split(past, newest_first)[1]
    reader = LogReader(history, backwards=newest_first)
    if task is None:
        return reader.entries(span, sieve)
    if (found := reader.under_task(task, span, sieve)) is not None:
        return found
    without_task = reader.entries(span, sieve._replace(holding=to_json(task)), task=0)
    return (entry for entry in without_task if content_of(entry).get("task") == task)


def logged_decisions(
    history: History,
    *,
    task: str | None = None,
    since: int | None = None,
    until: int | None = None,
    newest_first: bool = False,
) -> Iterator[Logged]:
    """`task` stands for itself and all below it."""
    for entry in find_entries(history, task, time_sieve(since, until), newest_first):
        if entry.kind in DECISION_KINDS:
            yield Logged(entry.id, entry.kind, entry.at, content_of(entry))
