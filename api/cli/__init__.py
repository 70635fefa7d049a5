"""The `narrowgate` command. Each module of commands adds itself to `common.app`.

It may use every other way in, and reaches the store only through `gate`.
"""

import copy
import getpass
import importlib
import io
import sys
from collections.abc import Sequence
from typing import Any

import typer

from narrowgate.api.cli.common import FAULT, app, report_error
from narrowgate.api.cli.progress import bars_on_a_terminal
from narrowgate.api.gate.stores import ACTOR

# In the order of the help page. A command imports all up to its own, so they import heavy things late.
_MODULES = [
    "init",
    "checks",
    "models",
    "rights",
    "tasks",
    "scenarios",
    "bundles",
    "approvals",
    "relations",
    "log",
    "reports",
    "audit",
    "archive",
    "analysis",
    "serve",
    "keys",
    "destinations",
    "issuer",
    "gateway",
    "hook",
    "db",
]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    actor = ACTOR.set(_os_user())
    try:
        with bars_on_a_terminal():
            root = root_command(*arguments[:1])
            code = root.main(arguments or ["--help"], prog_name="narrowgate", standalone_mode=False)
        return int(code or 0) if arguments else FAULT
    except Exception as error:
        # Looked for by hand, because the error may be that the arguments cannot be parsed.
        return report_error(error, as_json="--json" in arguments)
    finally:
        ACTOR.reset(actor)


def root_command(wanted: str | None = None) -> Any:
    """To build every command takes longer than most take to run, so a `wanted` one comes alone."""
    for module in _MODULES:
        importlib.import_module(f"{__name__}.{module}")
        if found := [command for command in app.registered_commands if command.name == wanted]:
            alone = copy.copy(app)
            alone.registered_commands, alone.registered_groups = found, []
            return typer.main.get_command(alone)
    return typer.main.get_command(app)


def _os_user() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):  # a container's user often has no name
        return "cli:unknown"
