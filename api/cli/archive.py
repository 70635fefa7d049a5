"""archive."""

from typing import Annotated

import typer

from narrowgate.api.cli.common import FAULT, NO, OK, Reply, Store, command
from narrowgate.api.cli.output import printable
from narrowgate.api.gate.audit import parse_folder, parse_keep
from narrowgate.api.gate.retention import archive_tenants
from narrowgate.api.gate.stores import stored_tenants
from narrowgate.graph.base.errors import NarrowgateError, Refused


@command("archive", model=False)
def archive(
    store: Store,
    keep: Annotated[str, typer.Option(metavar="DURATION", help="How much stays in the store, such as 90d.")],
    to: Annotated[str, typer.Option(metavar="DIR", help="The archive's folder, the same each time.")],
) -> Reply:
    """Move old records and ended tasks to an archive: every tenant's, unless one is named."""
    length, folder = parse_keep(keep), parse_folder(to)
    tenants = stored_tenants(store.url)
    if store.named_tenant is not None:
        with store.open() as gate:
            tenants = [gate.tenant]
    data, lines, code = [], [], OK
    for tenant, result in archive_tenants(store.url, tenants, length, folder):
        if not isinstance(result, NarrowgateError):
            counts = {"record": result.records, "revision": result.revisions, "task": result.tasks}
            moved = ", ".join(f"{count:,} {what}{'s' * (count != 1)}" for what, count in counts.items())
            lines.append(f"{tenant}: moved {moved} to {result.folder}")
            lines += (f"warning: {warning}" for warning in result.warnings)
            data.append(result.to_dict())
        elif len(tenants) == 1:
            raise result
        else:
            lines.append(f"FAIL {tenant}: {result}")
            data.append({"tenant": tenant, "error": str(result)})
            code = max(code, NO if isinstance(result, Refused) else FAULT)
    return Reply(data, "\n".join(map(printable, lines)), code)
