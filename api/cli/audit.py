"""audit checkpoint, verify, replay, prune and export."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from narrowgate.api.cli.common import FAULT, NO, OK, Reply, Store, command, error_data, group
from narrowgate.api.cli.inputs import open_archive
from narrowgate.api.cli.log import OfTask, Since, Until, note_archived
from narrowgate.api.cli.output import printable
from narrowgate.api.gate import Gate
from narrowgate.api.gate.retention import archive_places
from narrowgate.api.gate.stores import History, open_history
from narrowgate.graph.audit.archive_reading import Archive, archives_in, verify_store
from narrowgate.graph.audit.chains import Problem
from narrowgate.graph.audit.export import open_export
from narrowgate.graph.audit.replay import replay as replay_log
from narrowgate.graph.audit.results import Checkpoint, Verification
from narrowgate.graph.audit.search import parse_period
from narrowgate.graph.audit.verify import parse_checkpoint
from narrowgate.graph.base.errors import InvalidInput, NarrowgateError, Refused, quoted
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.values import Json
from narrowgate.loaders.documents import read_document

audit = group("audit", "Verify, replay, prune and export the log.")
Export = Annotated[Path | None, typer.Argument(help="An export or an archive, in place of the store.")]
_NO_CHECKPOINT = "checked against no outside checkpoint"


@command("checkpoint", audit, model=False)
def checkpoint(gate: Gate) -> Reply:
    """Verify the log, and print a signed checkpoint to keep elsewhere."""
    data = gate.audit_checkpoint().to_dict()
    return Reply(data, json.dumps(data, indent=2))


@command("verify", audit, model=False)
def verify(
    store: Store,
    file: Export = None,
    checkpoint: Annotated[Path | None, typer.Option(metavar="FILE", help="From `audit checkpoint`.")] = None,
) -> Reply:
    """Find edited, removed or reordered records and changes, in every tenant. Exits 1 if there are any."""
    kept = None if checkpoint is None else parse_checkpoint(read_document(checkpoint).data or {}, None)
    tenant, folder = store.named_tenant or (kept.tenant if kept else None), None
    if file and file.is_dir():
        file, folder = None, file
    if tenant is None and file is None and len(tenants := _tenants(store, folder)) > 1:
        return _verify_each(store, tenants)
    result = _verify_archive(store, folder, tenant, kept) if folder else _verify(store, file, kept)
    against = "and all that the checkpoint has" if kept else _NO_CHECKPOINT
    if kept and folder and store.db is None:
        against = "and the checkpoint as far as the archive goes; add --db for the rest of it"
    lines = [f"ok: {_extent(result)}, {against}"] if result else [f"FAIL {p}" for p in _problems(result)]
    return Reply(result.to_dict(), "\n".join(map(printable, lines)), OK if result else NO)


@command("replay", audit, model=False)
def replay(
    store: Store, file: Export = None, task: OfTask = None, since: Since = None, until: Until = None
) -> Reply:
    """Decide the logged calls again, as things stood then. Exits 1 if any comes out differently."""
    if file and file.is_dir():
        with open_archive(store, file).unpacked(*parse_period(since, until)) as history:
            result = replay_log(history, task, since, until)
    else:
        with _history(store, file, None) as (history, of_file):
            if of_file:
                raise Refused("not_intact", "the export does not verify; {}: {}".format(*of_file[0]))
            result = replay_log(history, task, since, until)
            note_archived(history, since, "; give `audit replay` that folder for its decisions")
    lines = [f"FAIL {_both_answers(found)}" for found in result.differences]
    lines += (f"superseded {_both_answers(found)}" for found in result.superseded_decisions)
    lines.append(f"{'ok' if result else 'FAIL'}: {result.confirmed} confirmed, {result.differing} differ")
    if result.superseded:
        lines.append(f"note: {result.superseded} made under earlier rules, which today's decide otherwise")
    if result.redacted:
        examples = ", ".join(result.redacted_ids[:3])
        lines.append(
            f"warning: {result.redacted} not confirmed, as values were redacted (such as {examples})"
        )
    if result.archived:
        lines.append(f"warning: {result.archived} not confirmed until they follow their graph to the archive")
    if result.malformed:
        lines.append(
            f"warning: {result.malformed} not confirmed, as the log does not keep malformed requests"
        )
    return Reply(result.to_dict(), "\n".join(lines), OK if result else NO)


@command("prune", audit, model=False)
def prune(
    gate: Gate, before: Annotated[str, typer.Option(metavar="TIME", help="A date, or a time with a zone.")]
) -> Reply:
    """Remove old records of the log, for good. What is left still verifies."""
    count = gate.audit_prune(before)
    return Reply({"pruned": count}, f"pruned {count} records")


@command("export", audit, model=False)
def export(
    gate: Gate, file: Annotated[Path, typer.Argument(help="A file that does not exist yet.")]
) -> Reply:
    """Write one file that can be verified and replayed with no store."""
    result = gate.audit_export(file)
    return Reply(result.to_dict(), f"wrote {printable(str(file))}: {_extent(result)}")


def _verify(store: Store, file: Path | None, kept: Checkpoint | None) -> Verification:
    with _history(store, file, kept.tenant if kept else None) as (history, of_file):
        result = verify_store(history, parse_checkpoint(kept, history.tenant))
    problems = [*result.problems, *({"place": place, "message": text} for place, text in of_file)]
    return replace(result, ok=not problems, problems=problems)


def _tenants(store: Store, archive: Path | None) -> dict[str, Path | None]:
    """Each with its archive. Only the store can tell that a tenant's whole folder is gone."""
    if archive is None:
        return dict.fromkeys(archive_places(store.url))
    folders = archives_in(archive)
    if store.db is None or archive in folders.values():
        return {**folders}
    return {name: archive if place else None for name, place in archive_places(store.url).items()} | folders


def _verify_each(store: Store, tenants: dict[str, Path | None]) -> Reply:
    data, lines, failed, code = list[Json](), list[str](), [], OK
    for tenant, folder in sorted(tenants.items()):
        try:
            if folder:
                result = _verify_archive(store, folder, tenant, None)
            else:
                result = _verify(replace(store, tenant=tenant), None, None)
        except NarrowgateError as error:
            data.append({"tenant": tenant, "result": None, "error": error_data(error)})
            problems, code = [str(error)], FAULT
        else:
            data.append({"tenant": tenant, "result": result.to_dict(), "error": None})
            problems, code = _problems(result), max(code, OK if result else NO)
        lines += [f"FAIL {tenant}: {problem}" for problem in problems] or [f"{tenant}: {_extent(result)}"]
        failed += [tenant] * bool(problems)
    if failed:
        lines.append(f"FAIL in {len(failed)} of {len(data)} tenants: {listing(failed, most=20)}")
    else:
        lines.append(f"ok: {len(data)} tenants, {_NO_CHECKPOINT}")
    return Reply(
        {"ok": not failed, "tenants": data, "failed": failed}, "\n".join(map(printable, lines)), code
    )


def _problems(result: Verification) -> list[str]:
    return ["{place}: {message}".format(**each) for each in result.problems] + ["and more"] * (
        not result.complete
    )


def _verify_archive(store: Store, folder: Path, tenant: str | None, kept: Checkpoint | None) -> Verification:
    """With --db, together with its store."""
    archive = Archive(folder, tenant)
    kept = parse_checkpoint(kept, archive.tenant)
    if store.db is None:
        return archive.verify(kept)
    with _history(replace(store, tenant=archive.tenant), None, None) as (history, _):
        return archive.verify(kept, history)


@contextmanager
def _history(
    store: Store, file: Path | None, expected: str | None
) -> Iterator[tuple[History, list[Problem]]]:
    def choose(tenants: list[str]) -> str:
        name = store.named_tenant or expected
        if name is None and len(tenants) != 1:
            raise InvalidInput(f"name a tenant with --tenant; the store has {listing(tenants) or 'none'}")
        if name not in (None, *tenants, expected):
            raise InvalidInput(f"the store has no tenant {quoted(name)}; it has {listing(tenants) or 'none'}")
        return name or tenants[0]

    if file is not None:
        if store.db is not None or store.tenant is not None:
            raise InvalidInput("give an exported file, or --db and --tenant, not both")
        with open_export(file) as opened:
            yield opened
    else:
        with open_history(store.url, choose) as history:
            yield history, []


def _both_answers(found: Json) -> str:
    return f"{found['id']}: logged {json.dumps(found['logged'])}, replayed {json.dumps(found['replayed'])}"


def _extent(result: Verification) -> str:
    when = f", from before {result.to_dict()['pruned_before']}" if result.pruned_before else ""
    pruned = f" ({result.pruned} more were pruned{when})"
    archived = f" ({result.archived} more were archived, from before {result.to_dict()['archived_before']})"
    gone = pruned * bool(result.pruned) + archived * bool(result.archived_before)
    return f"{result.revisions} revisions and {result.records} records{gone}"
