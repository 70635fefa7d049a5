"""What the commands that change many tenants share: --tenants, and a report for each."""

from collections.abc import Callable
from textwrap import indent
from typing import Annotated, Any

import typer

from narrowgate.api.cli.common import FAULT, NO, OK, Reply, Store, error_data
from narrowgate.api.gate.tenants import Reports, Tenants, names_in
from narrowgate.graph.analysis.results import Diff
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.prose import listing

SomeTenants = Annotated[
    list[str] | None,
    typer.Option("--tenants", metavar="NAMES", help="Do it for each of these: names or globs, with commas."),
]
AllTenants = Annotated[bool, typer.Option("--all-tenants", help="Do it for every tenant in the store.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Change nothing; tell what would. Exits 1 if it may widen.")
]


def chosen(store: Store, some: list[str] | None, every: bool) -> list[str] | None:
    """None if the command is for one tenant."""
    if some is None and not every:
        return None
    if (some is not None) + every + (store.tenant is not None) + (store.model is not None) > 1:
        raise InvalidInput("give only one of --tenant, --tenants, --all-tenants and --model")
    return ["*"] if every else some


def parted(texts: list[str], tenants: Tenants) -> list[str]:
    """Each --tenants may hold several names."""
    stored = set(tenants.names())
    return [name for text in texts for name in names_in(text, stored)]


def reply_for_each(reports: Reports[Any], text: Callable[[Any], str] = str) -> Reply:
    """The summary comes last, where hundreds of reports cannot push it out of sight."""
    results, errors = reports.results, reports.errors
    data, lines = list[dict[str, Any]](), list[str]()
    for name in sorted([*results, *errors]):
        if name in errors:
            data.append({"tenant": name, "result": None, "error": error_data(errors[name])})
            lines += f"{name}: failed", indent(str(errors[name]), "  error: ")
        else:
            data.append({"tenant": name, "result": results[name].to_dict(), "error": None})
            lines += f"{name}:", indent(text(results[name]), "  ")
    unsafe = [name for name, result in results.items() if isinstance(result, Diff) and not result.is_safe]
    lines.append(f"tenants: {len(data)}; done: {len(results)}; failed: {len(errors)}")
    lines += [f"may widen in: {listing(unsafe, most=20)}"] * bool(unsafe)
    lines += [f"failed in: {listing(errors, most=20)}"] * bool(errors)
    summary = {"tenants": data, "failed": list(errors), "may_widen": unsafe}
    return Reply(summary, "\n".join(lines), FAULT if errors else NO if unsafe else OK)
