"""load and unload."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import typer

from narrowgate.api.cli.common import NO, OK, Reply, Store, command
from narrowgate.api.cli.tenants import AllTenants, DryRun, SomeTenants, chosen, parted, reply_for_each
from narrowgate.api.gate import Gate
from narrowgate.api.gate.stores import stored_tenants
from narrowgate.api.gate.tenants import Tenants
from narrowgate.graph.base.errors import Fault, InvalidInput, Unavailable, quoted
from narrowgate.graph.base.names import parse_tenant
from narrowgate.graph.base.prose import listing
from narrowgate.graph.changes.loading import LoadReport
from narrowgate.loaders.documents import Document, read_document
from narrowgate.loaders.model import is_shared, read_shared_model


@command("load", model=False)
def load(
    store: Store,
    file: Annotated[str, typer.Argument(help="A model file, or an OpenFGA store file.")],
    name: Annotated[str | None, typer.Option(help="What to load it as; else the file's stem.")] = None,
    dry_run: DryRun = False,
    some: SomeTenants = None,
    every: AllTenants = False,
    create: Annotated[
        bool, typer.Option("--create", help="With a model for many tenants, make those that are new.")
    ] = False,
) -> Reply:
    """Apply a model file, all or nothing. Creates the store if need be."""
    document: Any = read_document(file)  # once, as it may be large, or a pipe
    if (names := chosen(store, some, every)) is not None:
        document = read_shared_model(document)  # first, so that a bad file leaves no empty store behind
        if not create:
            _tenants_already_in(store)
        with Tenants(store.url, create=create and not dry_run) as tenants:
            change = tenants.preview if dry_run else tenants.load
            return reply_for_each(change(document, parted(names, tenants), name=name, create=create))
    if not is_shared(document):
        if create:
            raise InvalidInput('--create goes with a model for many tenants, which has `tenant: "*"`')
    elif (tenant := store.named_tenant) is None:
        message = "the model is for any tenant; choose with --tenant, --tenants or --all-tenants"
        raise document.error([Fault(message, ("tenant",))])
    elif not create and tenant not in _tenants_already_in(store):
        advice = "--create makes it, and --tenants takes several"
        raise InvalidInput(f"the store has no tenant {quoted(tenant)}; {advice}")
    if dry_run:
        with Gate(store.url, _tenant_for(document, store), create=False) as gate:
            diff = gate.preview(document, name)
        return Reply(diff.to_dict(), str(diff), OK if diff.is_safe else NO)
    report = load_model(store, document, name)
    return Reply(report.to_dict(), str(report))


def _tenants_already_in(store: Store) -> list[str]:
    try:
        return stored_tenants(store.url)
    except Unavailable as error:  # whose advice may be to load, which is what was tried
        problem, says_to_load, _ = str(error).partition("; `narrowgate load FILE`")
        if not says_to_load:
            raise
        advice = "to make one, name its first tenants with --tenants, and add --create"
        raise Unavailable(f"{problem}; {advice}") from None


def load_model(store: Store, document: Any, name: str | None = None) -> LoadReport:
    tenant = _tenant_for(document, store)
    try:
        tenants = stored_tenants(store.url)
    except Unavailable:
        tenants = []
    if not tenants:
        # A trial in memory first, so that a bad file leaves no empty store behind.
        with Gate(tenant=tenant) as trial:
            trial.load(document, name)
    with Gate(store.url, tenant) as gate:
        report = gate.load(document, name)
    if tenants and tenant is not None and tenant not in tenants:
        # A slip in `tenant:` would otherwise look like a load that changed the rules in force.
        warning = f"this made a new tenant, {tenant}, beside {listing(tenants)}"
        report = replace(report, warnings=[*report.warnings, warning])
    return report


@command("unload", writes=True)
def unload(gate: Gate, name: Annotated[str, typer.Argument(help="What it was loaded as.")]) -> Reply:
    """End all that a loaded model made."""
    report = gate.unload(name)
    return Reply(report.to_dict(), str(report))


def store_to_load_into(store: Store, document: Document) -> Store | None:
    """Where `load` would put the file, if that store has its tenant already."""
    try:
        tenants = stored_tenants(store.url)
    except Unavailable:
        if store.db is not None:
            raise
        return None
    tenant = _tenant_for(document, store)
    return replace(store, tenant=tenant) if tenant in tenants else None


def _tenant_for(document: Document, store: Store) -> str | None:
    """The file's own, if it names one. A --tenant that differs from it makes the load fail."""
    stated = document.data.get("tenant") if isinstance(document.data, Mapping) else None
    if stated is None or is_shared(document) or store.tenant is not None:
        return store.named_tenant
    try:
        return parse_tenant(stated)
    except InvalidInput as error:
        raise document.error(Fault(fault.message, ("tenant",)) for fault in error.faults) from None
