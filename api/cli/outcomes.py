"""reconcile."""

from typing import Annotated, Literal

import typer

from narrowgate.api.cli.common import Reply, Store, command


@command("reconcile", model=False)
def reconcile(
    store: Store,
    decision_id: Annotated[str, typer.Argument(help="As a side_effect_unknown denial names it.")],
    status: Annotated[Literal["succeeded", "failed"], typer.Argument(help="Whether it had its effect.")],
) -> Reply:
    """Say what came of a call whose outcome is unknown."""
    with store.change() as gate:
        gate.reconcile(decision_id, status)
    return Reply({"decision": decision_id, "status": status}, f"the call of decision {decision_id} {status}")
