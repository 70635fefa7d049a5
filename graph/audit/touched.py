"""What an agent, a person or a task touched: added up, and in order."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from narrowgate.graph.audit.finding import Finder
from narrowgate.graph.audit.logged import find_entries, time_sieve
from narrowgate.graph.audit.results import Event, LogRecord, TimelinePage, Touch, Touched
from narrowgate.graph.audit.search import parse_cursor, parse_limit, parse_period, record_of
from narrowgate.graph.audit.terms import NAME
from narrowgate.graph.base import limits
from narrowgate.graph.base.edges import edge_key, task_key
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import is_principal, parse_name
from narrowgate.graph.base.values import Json
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log_reader import Key

_ALLOWED = ("allow", "allow_with_constraints")
_COUNTED_AS = dict.fromkeys(_ALLOWED, "allowed") | {"deny": "denied", "approval_required": "asked"}


def touched(history: History, name: object, since: object, until: object) -> Touched:
    who = _parse_who(history, name)
    rows: dict[tuple[str, str | None], Json] = {}
    labels: dict[str, Json] = {}
    totals, complete = Counter[str](), True
    for record in _records(history, who, since, until, None):
        for label, source in (_held(record) or {}).items():
            labels.setdefault(label, source)
        for label in _added(record):
            labels.setdefault(label, _source(record))
        if record.kind not in ("check", "authorize", "outcome") or not record.action:
            continue
        totals[word := _COUNTED_AS.get(record.outcome, record.outcome)] += 1
        for resource in record.resources or (None,):
            key = record.action, resource
            if key not in rows and len(rows) == limits.TOUCHED_ROWS:
                complete = False
                continue
            row = rows.setdefault(key, {"counts": Counter(), "first": record.at, "last": record.at})
            row["counts"][word] += 1
            row["first"], row["last"] = min(row["first"], record.at), max(row["last"], record.at)
    touches = [
        Touch(*key, counts=dict(row["counts"]), first=row["first"], last=row["last"])
        for key, row in rows.items()
    ]
    touches.sort(key=lambda touch: (touch.action, touch.resource or ""))
    return Touched(who, dict(totals), labels, touches, complete)


def timeline(
    history: History, name: object, since: object, until: object, limit: object, cursor: object
) -> TimelinePage:
    records = _records(history, _parse_who(history, name), since, until, parse_cursor(cursor))
    events = [
        Event(record, None if (held := _held(record)) is None else sorted(held), _added(record))
        for record in islice(records, parse_limit(limit))
    ]
    complete = next(records, None) is None
    return TimelinePage(events, complete, None if complete else events[-1].record.id)


def _parse_who(history: History, name: object) -> str:
    """A mistyped name must not read as one that touched nothing."""
    who = parse_name(getattr(name, "id", name))
    is_task = who.startswith("task:")
    if not (is_task or is_principal(who)):
        raise InvalidInput(f"expected an agent, a person, a service or a task, not {quoted(who)}")
    key = task_key(who) if is_task else edge_key("member", who, f"tenant:{history.tenant}")
    if not history.versions(key) and not any(_records(history, who, None, None, None)):
        if history.tombstone(key):
            raise history.horizon().gone(who)
        raise InvalidInput(f"tenant:{history.tenant} never had {who}, and no record names it")
    return who


def _records(
    history: History, who: str, since: object, until: object, past: Key | None
) -> Iterator[LogRecord]:
    """Oldest first."""
    sieve = time_sieve(*parse_period(since, until))
    if who.startswith("task:"):
        return (record_of(history, entry) for entry in find_entries(history, who, sieve, False, past))
    records = (record_of(history, entry) for entry in Finder(history, sieve, False, past).find([NAME + who]))
    return (record for record in records if who in (record.subject, record.principal))


def _held(record: LogRecord) -> dict[str, Json] | None:
    labels: dict[str, Json] | None = record.details.get("flow", {}).get("labels")
    return labels


def _added(record: LogRecord) -> list[str]:
    if record.kind == "vouch":
        return list(record.details.get("labels", ()))
    went_ahead = record.kind == "authorize" and record.outcome in _ALLOWED
    return list(record.details.get("flow", {}).get("adds", ())) if went_ahead else []


def _source(record: LogRecord) -> Json:
    source = {"by": "runtime", "at": record.to_dict()["at"], "task": record.task}
    call = {"by": "call", "action": record.action, "decision": record.id}
    return source if record.kind == "vouch" else source | call
