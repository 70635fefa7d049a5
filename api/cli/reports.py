"""touched, unused, rights and task ended."""

from datetime import datetime
from typing import Annotated, Literal

import typer

from narrowgate.api.cli.common import Reply, command
from narrowgate.api.cli.log import Cursor, Since, Until, note_archived
from narrowgate.api.cli.output import printable, table
from narrowgate.api.cli.tasks import OfAgent, OfPrincipal, task_commands
from narrowgate.api.gate import Gate
from narrowgate.graph.audit.results import Right, Signature, TimelinePage, Touched
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.prose import listing
from narrowgate.graph.rules.labels import cause_of

Limit = Annotated[int, typer.Option(metavar="N", help="At most.")]
_PAGE = 100


@command("touched", model=False)
def touched(
    gate: Gate,
    name: Annotated[str, typer.Argument(help="An agent, a person, or a task and all below it.")],
    timeline: Annotated[bool, typer.Option("--timeline", help="Each record in order, with labels.")] = False,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help=f"Of the timeline; {_PAGE}.")] = None,
    cursor: Cursor = None,
) -> Reply:
    """Show what an agent or a run touched."""
    if timeline:
        count = _PAGE if limit is None else limit
        page = gate.timeline(name, since=since, until=until, limit=count, cursor=cursor)
        note_archived(gate._engine.history, since)
        return Reply(page.to_dict(), _timeline(page) + _more(page.cursor))
    if limit is not None or cursor is not None:
        raise InvalidInput("--limit and --cursor go with --timeline")
    summary = gate.touched(name, since=since, until=until)
    note_archived(gate._engine.history, since)
    return Reply(summary.to_dict(), _summary(summary))


@command("unused", model=False)
def unused(
    gate: Gate,
    to: Annotated[str | None, typer.Option(metavar="NAME", help="Only the grants made to this.")] = None,
    since: Since = None,
    until: Until = None,
) -> Reply:
    """List the grants, and the parts of them, that no call used in a period."""
    report = gate.unused(to=to, since=since, until=until)
    lines = []
    for each in report.grants:
        lines.append(f"{'unused' if each.wholly else 'partly used'}: {each.grant.text}")
        for what, names in () if each.wholly else (("tools", each.actions), ("resources", each.resources)):
            lines += [f"  unused {what}: {', '.join(names)}"] * bool(names)
        lines.append(f"  as it is since {_signed(each.grant.added)}")
    wholly = sum(each.wholly for each in report.grants)
    lines.append(f"grants: {report.examined}; unused: {wholly}; partly used: {len(report.grants) - wholly}")
    lines += (f"warning: {warning}" for warning in report.warnings)
    return Reply(report.to_dict(), "\n".join(map(printable, lines)))


@command("rights")
def rights(
    gate: Gate,
    kind: Annotated[
        Literal["grants", "bans", "groups", "tools"] | None, typer.Argument(help="Only these.")
    ] = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="Only those that hold this.")] = None,
    ended: Annotated[bool, typer.Option("--ended", help="Those that were revoked or replaced.")] = False,
    limit: Limit = _PAGE,
    cursor: Cursor = None,
) -> Reply:
    """List standing rights, with who changed them and when."""
    page = gate.rights(kind=kind, search=search, ended=ended, limit=limit, cursor=cursor)
    text = "\n".join(printable(line) for right in page.rights for line in _right(right))
    return Reply(page.to_dict(), (text or "none") + _more(page.cursor))


@command("ended", task_commands, model=False)
def ended(
    gate: Gate,
    agent: OfAgent = None,
    principal: OfPrincipal = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = _PAGE,
    cursor: Cursor = None,
) -> Reply:
    """List the tasks that were closed or expired, the latest first."""
    page = gate.ended_tasks(
        agent=agent, principal=principal, since=since, until=until, limit=limit, cursor=cursor
    )
    note_archived(gate._engine.history, since)
    rows = [
        (
            e.task.id,
            e.task.agent,
            e.task.principal,
            _time(e.started_at),
            _time(e.ended_at),
            e.task.state,
            e.ended_by,
        )
        for e in page.tasks
    ]
    header = ["id", "agent", "principal", "started", "ended", "state", "by"]
    return Reply(page.to_dict(), (table(header, rows) if rows else "no ended tasks") + _more(page.cursor))


def _summary(summary: Touched) -> str:
    rows = [(t.action, t.resource, _counts(t.counts), _time(t.first), _time(t.last)) for t in summary.touches]
    lines = [f"{summary.name}: {_counts(summary.counts) or 'no calls'}"]
    lines += (f"label {label}: {cause_of(source)}" for label, source in summary.labels.items())  # type: ignore[arg-type]
    lines = list(map(printable, lines))
    lines += [table(["action", "resource", "calls", "first", "last"], rows)] * bool(rows)
    lines += ["warning: there is more than is listed; ask for a shorter period"] * (not summary.complete)
    return "\n".join(lines)


def _timeline(page: TimelinePage) -> str:
    rows = []
    for event in page.events:
        record = event.record
        labels = " ".join([*(event.labels or ()), *(f"+{label}" for label in event.adds)])
        call = record.action or record.details.get("operation") or record.kind, listing(record.resources, 2)
        who = record.subject, record.task
        rows.append(
            (_time(record.at), record.id, record.outcome, *who, call[0], call[1] or None, labels or None)
        )
    header = ["time", "id", "outcome", "subject", "task", "action", "resources", "labels"]
    return table(header, rows) if rows else "no records"


def _right(right: Right) -> list[str]:
    lines = [right.text, f"  added {_signed(right.added)}" + f" of {right.model}" * bool(right.model)]
    return [*lines, f"  ended {_signed(right.ended)}"] if right.ended else lines


def _signed(change: Signature) -> str:
    return f"{_time(change.at)}{f' by {change.by}' * bool(change.by)}, with {change.operation}"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {word}" for word, count in counts.items())


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def _more(cursor: str | None) -> str:
    return f"\nthere are more: add --cursor {cursor}" if cursor else ""
