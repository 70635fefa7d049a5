"""Searching the log, and listing the changes."""

import re
from collections.abc import Iterator
from itertools import islice

from narrowgate.graph.audit import terms
from narrowgate.graph.audit.edge_text import shown_edge
from narrowgate.graph.audit.finding import Finder
from narrowgate.graph.audit.logged import DECISION_KINDS, find_entries, time_sieve
from narrowgate.graph.audit.results import Change, ChangePage, LogPage, LogRecord
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.decision import Outcome
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import parse_action, parse_label, parse_name, parse_task_id
from narrowgate.graph.base.progress import counted
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log import Entry
from narrowgate.graph.store.log_reader import Key
from narrowgate.graph.store.revision_reader import RevisionReader
from narrowgate.graph.store.standing import revisions_around

KINDS = (*DECISION_KINDS, "refusal", "approval", "outcome", "vouch", "warrant")
OUTCOMES = (
    *map(str, Outcome),
    "refused",
    "approved",
    "rejected",
    "succeeded",
    "failed",
    "unknown",
    "vouched",
)
_TERMS = {
    "id": terms.APPROVAL,
    "trace_id": terms.TRACE,
    "resource": terms.RESOURCE,
    "subject": terms.NAME,
    "principal": terms.NAME,
    "action": terms.ACTION,
    "outcome": terms.OUTCOME,
}
_RECORD_ID = "[0-7][0-9a-f]{27}"


def parse_task(task: object) -> str | None:
    return None if task is None else parse_task_id(task)


def parse_period(since: object, until: object) -> tuple[int | None, int | None]:
    start, end = (None if moment is None else times.parse_moment(moment) for moment in (since, until))
    if start is not None and end is not None and start >= end:
        raise InvalidInput("since must be before until")
    return start, end


def search(
    history: History,
    *,
    task: object = None,
    subject: object = None,
    principal: object = None,
    action: object = None,
    resource: object = None,
    resource_prefix: object = None,
    id: object = None,
    trace_id: object = None,
    outcome: object = None,
    kind: object = None,
    since: object = None,
    until: object = None,
    cursor: object = None,
) -> Iterator[LogRecord]:
    """Newest first. Bad input is raised at once, and not when the first record is asked for."""
    stated = {
        "id": id if id is None else parse_label(id),
        "trace_id": trace_id if trace_id is None else parse_label(trace_id),
        "resource": resource if resource is None else parse_name(resource),
        "subject": subject if subject is None else parse_name(subject),
        "principal": principal if principal is None else parse_name(principal),
        "action": action if action is None else parse_action(action),
        "outcome": parse_choice(outcome, "outcome", OUTCOMES),
        "resource_prefix": resource_prefix if resource_prefix is None else _parse_prefix(resource_prefix),
    }
    wanted = {name: value for name, value in stated.items() if value is not None}
    sieve = time_sieve(*parse_period(since, until))._replace(kind=parse_choice(kind, "kind", KINDS) or "")
    past, prefix = parse_cursor(cursor), wanted.get("resource_prefix")
    if task is not None:
        entries = find_entries(history, parse_task(task), sieve, True, past)
    elif re.fullmatch(_RECORD_ID, wanted.get("id", "")):
        entries = Finder(history, sieve, True, past).one(_key(wanted["id"]))
    else:
        sought = [_TERMS[name] + value for name, value in wanted.items() if name in _TERMS]
        entries = Finder(history, sieve, True, past).find(sought, prefix and terms.RESOURCE + prefix)
    records = (record_of(history, entry) for entry in entries)
    return (record for record in records if all(_has(record, *each) for each in wanted.items()))


def log_page(records: Iterator[LogRecord], limit: object) -> LogPage:
    page = list(islice(records, parse_limit(limit)))
    complete = next(records, None) is None
    return LogPage(page, complete, None if complete else page[-1].id)


def record_of(history: History, entry: Entry) -> LogRecord:
    details = terms.with_its_call(history, entry)
    if entry.kind == "approval":
        answer, by = details.pop("answer"), details.pop("by")
        details |= {"outcome": answer, "subject": by, "message": f"{by} {answer} {details['approval_id']}"}
    elif entry.kind == "outcome":
        status = details.pop("status")
        told = f"{status}, on the agent's word" if details.get("agents_word") else status
        details |= {"outcome": status, "message": f"the call of decision {details['decision']}: {told}"}
    for for_replay in ("path", "ledger", "digests"):
        details.pop(for_replay, None)
    named = details.get("resource")
    return LogRecord(
        id=entry.id,
        tenant=entry.tenant,
        kind=entry.kind,
        at=times.to_datetime(entry.at),
        outcome=details.pop("outcome"),
        message=details.pop("message"),
        resources=details.pop("resources", None) or ([named] if named else []),
        **{
            name: details.pop(name, None)
            for name in ("reason", "subject", "principal", "task", "action", "trace_id")
        },
        details=details,
    )


def change_page(
    history: History, revision: object, since: object, until: object, limit: object, cursor: object
) -> ChangePage:
    start, end = parse_period(since, until)
    count, period = parse_limit(limit), time_sieve(start, end)
    low, high = revisions_around(history, start, end)
    if revision is not None:
        if type(revision) is not int or not 1 <= revision < times.NEVER:
            raise InvalidInput("a revision is a whole number from 1 up")
        if history.change(revision) is None and revision <= (horizon := history.horizon()).revision:
            raise horizon.gone(f"revision {revision}")
        low = high = revision
    if cursor is not None:
        high = min(high, int(parse_cursor_text(cursor, "[0-9]{1,18}")) - 1)
    reader = RevisionReader(history)
    revisions = reader.revisions(low, high, backwards=True)
    found = (each for each in revisions if period.since <= each.change.at < period.until)
    changes, first = [], 0
    archived, _, horizon_edge, *_ = history.horizon()
    most = limits.LISTED_EDGES if revision is None else None
    for number, (at, actor, operation), _ in islice(found, count):
        last = reader.last_edge(number, first)
        first = max(reader.last_edge(number - 1, last), horizon_edge if number > archived else 0)
        if number <= archived:  # its edges that stayed may have gaps between them
            kept = list(reader.edges(first + 1, last))
            added, count_added = [shown_edge(row.edge) for row in kept[:most]], len(kept)
        else:
            shown = counted(reader.edges(first + 1, min(last, first + (most or last))), "reading edges")
            added, count_added = [shown_edge(row.edge) for row in shown], last - first
        rows = iter(counted(reader.ended(number, number), "reading edges"))
        ended = [shown_edge(row.edge) | {"ended_by": row.ended_by} for row in islice(rows, most)]
        counts = count_added, len(ended) + sum(1 for _ in rows)
        changes.append(Change(number, times.to_datetime(at), actor, operation, added, ended, *counts))
    complete = next(found, None) is None
    return ChangePage(changes, complete, None if complete else str(changes[-1].revision))


def _has(record: LogRecord, name: str, value: str) -> bool:
    if name == "id":
        return value in (record.id, record.details.get("approval_id"))
    if name in ("resource", "resource_prefix"):
        names = (*record.resources, record.details.get("resource") or "")
        return value in names if name == "resource" else any(each.startswith(value) for each in names)
    return bool(value == getattr(record, name))


def _parse_prefix(prefix: object) -> str:
    text = parse_label(prefix)
    if "*" in text:
        raise InvalidInput(
            f"a prefix has no wildcard: write the start of a name, as in order:, not {quoted(text)}"
        )
    return text


def parse_choice(value: object, what: str, choices: tuple[str, ...]) -> str | None:
    if value is not None and value not in choices:
        raise InvalidInput(f"the {what} is one of {', '.join(choices)}, and not {quoted(value)}")
    return None if value is None else str(value)


def parse_limit(limit: object) -> int:
    if type(limit) is not int or not 1 <= limit <= limits.PAGE_RECORDS:
        raise InvalidInput(f"the limit is a whole number from 1 to {limits.PAGE_RECORDS}")
    return limit


def parse_cursor(cursor: object) -> Key | None:
    return None if cursor is None else _key(parse_cursor_text(cursor, _RECORD_ID))


def _key(record_id: str) -> Key:
    return int(record_id[:16], 16), record_id[16:]


def parse_cursor_text(cursor: object, pattern: str) -> str:
    if not isinstance(cursor, str) or not re.fullmatch(pattern, cursor):
        raise InvalidInput(f"{quoted(cursor)} is not a cursor; give the one of the page before")
    return cursor
