"""log and changes."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import typer

from narrowgate.api.cli.common import Reply, Store, command
from narrowgate.api.cli.inputs import InArchive, open_archive
from narrowgate.api.cli.output import printable, say, table
from narrowgate.api.exports.formats import FORMATS
from narrowgate.api.gate import Gate
from narrowgate.api.gate.stores import History
from narrowgate.graph.audit.edge_text import edge_line
from narrowgate.graph.audit.results import Change, LogPage, LogRecord
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.values import Json

OfTask = Annotated[str | None, typer.Option("--task", metavar="TASK", help="This task and all below it.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="From this date, or time with a zone.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Up to, but not including, this one.")]
Cursor = Annotated[str | None, typer.Option("--cursor", metavar="CURSOR", help="Go on where a page ended.")]
_PAGE, _LAST_FEW = 50, 10
_POLL_SECONDS = 0.25
_LATE = timedelta(seconds=30)  # how long after its time another process may commit a record


@command("log", model=False)
def log(
    store: Store,
    as_json: bool,
    task: OfTask = None,
    subject: Annotated[str | None, typer.Option(metavar="NAME", help="Who asked, or reviewed.")] = None,
    principal: Annotated[str | None, typer.Option(metavar="NAME", help="For whom.")] = None,
    resource: Annotated[str | None, typer.Option(metavar="NAME", help="On just this resource.")] = None,
    resource_prefix: Annotated[
        str | None, typer.Option(metavar="TEXT", help="On any that starts so.")
    ] = None,
    action: Annotated[str | None, typer.Option(metavar="TOOL", help="Calls of this tool.")] = None,
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="A record's, or an approval's.")
    ] = None,
    trace_id: Annotated[str | None, typer.Option(metavar="ID", help="As given with the call.")] = None,
    outcome: Annotated[str | None, typer.Option(metavar="WORD", help="Such as deny or failed.")] = None,
    kind: Annotated[str | None, typer.Option(metavar="WORD", help="Such as authorize or refusal.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"At most; {_PAGE}, or all for an export.")
    ] = None,
    cursor: Cursor = None,
    format: Annotated[
        Literal["jsonl", "csv", "ocsf"] | None, typer.Option(help="Export the records.")
    ] = None,
    otlp: Annotated[
        str | None, typer.Option(metavar="URL", help="Send them to a collector as spans.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Show the last few, and then each as it comes.")
    ] = False,
    archive: InArchive = None,
) -> Reply | None:
    """Search the log, newest first, or export it."""
    if format and (as_json or otlp is not None):
        raise InvalidInput("give --format alone, without --json or --otlp")
    if follow and (until or cursor or otlp or archive or format not in (None, "jsonl")):
        raise InvalidInput(
            "--follow takes no --until, --cursor, --otlp or --archive, and no --format but jsonl"
        )
    filters: Json = {"task": task, "subject": subject, "principal": principal, "resource": resource}
    filters |= {"resource_prefix": resource_prefix, "action": action, "id": id}
    filters |= {"trace_id": trace_id, "outcome": outcome, "kind": kind}
    filters |= {"since": since, "until": until, "cursor": cursor}
    if follow:
        with store.open() as gate, suppress(KeyboardInterrupt, BrokenPipeError):
            for record in _following(gate, filters, limit or _LAST_FEW):
                line = "".join(FORMATS["jsonl"]([record])) if as_json or format else _line(record)
                print(line.rstrip("\n"), flush=True)
        return None
    from narrowgate.graph.audit.search import log_page

    with _searching(store, archive, filters) as records:
        if format:
            sys.stdout.buffer.writelines(line.encode() for line in FORMATS[format](islice(records, limit)))
            sys.stdout.buffer.flush()
            return None
        if otlp is not None:
            from narrowgate.api.exports.otel import send_spans

            sent = send_spans(islice(records, limit), otlp)
            return Reply({"sent": sent}, f"sent {sent} spans")
        page = log_page(records, limit or _PAGE)
    return Reply(page.to_dict(), _records(page) + _more(page.cursor))


@contextmanager
def _searching(store: Store, archive: Path | None, filters: Json) -> Iterator[Iterator[LogRecord]]:
    from narrowgate.graph.audit.search import parse_period, search

    since, until = parse_period(filters["since"], filters["until"])
    if archive is not None:
        with open_archive(store, archive).unpacked(since, until) as history:
            yield search(history, **filters)
        return
    with store.open() as gate:
        note_archived(gate._engine.history, filters["since"], "; --archive searches there")
        yield gate._search(**filters)


def note_archived(history: History, since: str | None, advice: str = ", and is left out here") -> None:
    """For every report on a period, as a silent gap would read as a time in which nothing happened."""
    from narrowgate.graph.audit.search import parse_period

    if (horizon := history.horizon()).covers(parse_period(since, None)[0] or 0):
        say(printable(f"note: {horizon.whereabouts()}{advice}"), stderr=True)


@command("changes", model=False)
def changes(
    gate: Gate,
    revision: Annotated[int | None, typer.Argument(help="Show this one in full.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(metavar="N", help="At most.")] = _PAGE,
    cursor: Cursor = None,
) -> Reply:
    """List who changed the graph, when and how, newest first."""
    page = gate.changes(revision=revision, since=since, until=until, limit=limit, cursor=cursor)
    if revision is None:
        note_archived(
            gate._engine.history, since, "; of that time, changes to tasks and approvals are left out"
        )
    lines = [line for change in page.changes for line in _change(change, 5 if revision is None else None)]
    return Reply(page.to_dict(), ("\n".join(map(printable, lines)) or "no changes") + _more(page.cursor))


def _following(gate: Gate, filters: Json, last: int) -> Iterator[LogRecord]:
    """Oldest first, without end."""
    polled = datetime.now(UTC)
    recent = list(gate._search(**filters | {"since": polled - _LATE}))
    shown = list(islice(gate._search(**filters), last))
    seen = {record.id for record in (*recent, *shown)}
    yield from reversed(shown)
    while True:
        time.sleep(_POLL_SECONDS)
        since, polled = polled - _LATE, datetime.now(UTC)
        recent = list(gate._search(**filters | {"since": since}))
        yield from (record for record in reversed(recent) if record.id not in seen)
        seen = {record.id for record in recent}


def _line(record: LogRecord) -> str:
    what = [record.subject, record.action, listing(record.resources, 2)]
    why = "" if record.outcome in ("allow", "succeeded") else f": {record.message}"
    call = " ".join(filter(None, what)) or record.kind
    return printable(f"{record.at:%Y-%m-%dT%H:%M:%SZ} {record.id} {record.outcome} {call}{why}")


def _records(page: LogPage) -> str:
    rows = [
        (
            record.id,
            f"{record.at:%Y-%m-%dT%H:%M:%SZ}",
            *(record.kind, record.outcome, record.reason, record.subject, record.task),
            record.action or record.details.get("checkpoint") or record.details.get("operation"),
            listing(record.resources, 2) or None,
        )
        for record in page.records
    ]
    header = ["id", "time", "kind", "outcome", "reason", "subject", "task", "action", "resources"]
    return table(header, rows) if rows else "no records"


def _change(change: Change, most: int | None) -> list[str]:
    by = f" by {change.actor}" if change.actor else ""
    lines = [f"revision {change.revision}: {change.operation}{by} at {change.at:%Y-%m-%dT%H:%M:%SZ}"]
    for sign, edges, count in (
        ("+", change.added, change.added_count),
        ("-", change.ended, change.ended_count),
    ):
        lines += (f"  {sign} {edge_line(edge)}" for edge in edges[:most])
        if most and count > most:
            lines.append(f"  {sign} and {count - most} more")
    return lines


def _more(cursor: str | None) -> str:
    return f"\nthere are older ones: add --cursor {cursor}" if cursor else ""
