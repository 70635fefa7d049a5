"""bundle check, show, activate, rollback, deactivate and list; check-controls."""

import json
from typing import Annotated

import typer

from narrowgate.api.cli.common import NO, OK, Reply, Store, command, group
from narrowgate.api.cli.output import table
from narrowgate.api.cli.tenants import AllTenants, DryRun, SomeTenants, chosen, parted, reply_for_each
from narrowgate.api.gate import Gate
from narrowgate.api.gate.analysis import preview_bundle
from narrowgate.api.gate.tenants import Tenants
from narrowgate.graph.analysis.controls import assess_controls, parse_signals
from narrowgate.graph.audit.results import BundleVersion
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.values import Json
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.gaps.search import GapSearch
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.loaders.bundles import locate_faults, read_bundle

bundle_commands = group("bundle", "Check, show, activate and list policy bundles.")

BundlePath = Annotated[str, typer.Argument(help="A bundle's folder or file.")]
BundleId = Annotated[str, typer.Argument(help="As `bundle list` shows it.")]


@command("check", bundle_commands)
def check(path: BundlePath) -> Reply:
    """Validate a bundle's values and links. Needs no store."""
    bundle = read_bundle(path)
    try:
        GapSearch(TenantGraph("any"), 0).check_bundle(bundle)
    except InvalidInput as error:
        raise locate_faults(path, error.faults) from None
    summary = _summary(bundle)
    return Reply(summary, _told("ok", summary))


@command("show", bundle_commands)
def show(path: BundlePath) -> Reply:
    """Say of each field whether it decides, travels or is provenance."""
    bundle = read_bundle(path)
    summary, fields = _summary(bundle), bundle.fields()
    rows = (
        (
            f.role,
            f.key,
            json.dumps(f.value, ensure_ascii=False) + " (unverified)" * (f.key == "bundle.signed"),
        )
        for f in fields
    )
    text = f"{_told('bundle', summary)}\n\n{table(['does', 'field', 'value'], rows)}"
    return Reply(summary | {"fields": [field._asdict() for field in fields]}, text)


@command("activate", bundle_commands)
def activate(
    store: Store,
    path: BundlePath,
    dry_run: DryRun = False,
    some: SomeTenants = None,
    every: AllTenants = False,
) -> Reply:
    """Put a bundle in force, in place of any other version of it."""
    if (names := chosen(store, some, every)) is not None:
        with Tenants(store.url, create=False) as tenants:
            names = parted(names, tenants)
            if dry_run:
                return reply_for_each(tenants.preview_bundle(path, names))
            return reply_for_each(tenants.activate(path, names), lambda version: _activated(version).text)
    if dry_run:
        with store.open() as gate:
            diff = preview_bundle(gate, path)
        return Reply(diff.to_dict(), str(diff), OK if diff.is_safe else NO)
    with store.change() as gate:
        return _activated(gate.activate(path))


@command("rollback", bundle_commands, writes=True)
def rollback(gate: Gate, bundle_id: BundleId, version: str) -> Reply:
    """Put back in force a version that the store keeps."""
    return _activated(gate.rollback(bundle_id, version))


@command("deactivate", bundle_commands, writes=True)
def deactivate(gate: Gate, bundle_id: BundleId) -> Reply:
    """Take a bundle out of force."""
    gate.deactivate(bundle_id)
    return Reply({"id": bundle_id}, f"deactivated {bundle_id}")


@command("list", bundle_commands)
def list_bundles(gate: Gate) -> Reply:
    """List every version that was ever in force."""
    versions = gate.bundles()
    rows = (
        (
            v.id,
            v.version,
            "active" if v.active else "inactive",
            v.release_identity,
            ",".join(v.agents) or "all",
        )
        for v in versions
    )
    text = table(["id", "version", "state", "release", "binds"], rows) if versions else "no bundles"
    return Reply([version.to_dict() for version in versions], text)


@command("check-controls")
def check_controls(
    path: BundlePath,
    signal: Annotated[
        list[str] | None, typer.Option(metavar="NAME=BOOL", help="What cannot be measured; may be repeated.")
    ] = None,
) -> Reply:
    """Assess a bundle's release controls. Exits 1 if they are unhealthy."""
    report = assess_controls(read_bundle(path, check_links=False), parse_signals(signal or []))
    lines = ["healthy" if report["healthy"] else "unhealthy"]
    for label, names in (
        ("missing", report["missing_controls"]),
        ("blocking", report["blocking_findings"]),
        ("not in the catalog", report["inventory_drift"]["missing_from_catalog"]),
        ("not in the agent's inventory", report["inventory_drift"]["missing_from_inventory"]),
    ):
        lines += (f"  {label}: {name}" for name in names)
    return Reply(report, "\n".join(lines), OK if report["healthy"] else NO)


def _summary(bundle: Bundle) -> Json:
    names = {name: getattr(bundle, name) for name in ("id", "version", "release_identity", "digest")}
    return names | {"agents": sorted(bundle.agents), "warnings": list(bundle.warnings)}


def _activated(version: BundleVersion) -> Reply:
    return Reply(version.to_dict(), _told("activated", version.to_dict()))


def _told(verb: str, bundle: Json) -> str:
    lines = [
        f"{verb} {bundle['id']} version {bundle['version']} ({bundle['release_identity']})",
        f"  binds {', '.join(bundle['agents']) or 'every agent'}",
        f"  {bundle['digest']}",
        *(f"warning: {warning}" for warning in bundle["warnings"]),
    ]
    return "\n".join(lines)
