"""What all commands share: the store's options, --json, and how results and errors become exit codes.

    @command("tools")
    def tools(gate: Gate, subject: str) -> Reply:
        '''The line that --help shows.'''
        names = gate.tools(subject)
        return Reply(names, "\\n".join(names))

A command raises to fail. One that prints as it goes takes `as_json: bool` and returns None.
"""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from narrowgate.api.cli.output import say, say_json
from narrowgate.api.gate import Gate
from narrowgate.api.gate.stores import stored_tenants
from narrowgate.graph.base.errors import InvalidInput, NarrowgateError, Refused, quoted
from narrowgate.graph.base.names import parse_tenant
from narrowgate.graph.base.prose import listing

STORE, PROJECT_STORE = "narrowgate.db", ".narrowgate/store.db"
OK, NO, FAULT = 0, 1, 2
EXIT_CODES = {"allow": OK, "deny": NO, "approval_required": 3, "allow_with_constraints": 4}

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@dataclass(frozen=True)
class Reply:
    """`data` is printed under --json, and `text` otherwise."""

    data: Any
    text: str
    code: int = OK


@dataclass(frozen=True)
class Store:
    """--db, --model and --tenant as they were typed."""

    db: str | None = None
    model: str | None = None
    tenant: str | None = None

    @property
    def url(self) -> str:
        return self._named_url if self._named_url is not None else _nearest_store()

    @property
    def _named_url(self) -> str | None:
        return os.environ.get("NARROWGATE_DB") if self.db is None else self.db

    @property
    def named_tenant(self) -> str | None:
        name = os.environ.get("NARROWGATE_TENANT") if self.tenant is None else self.tenant
        return None if name is None else parse_tenant(name)

    @contextmanager
    def open(self) -> Iterator[Gate]:
        """A gate on the store, which must exist and hold the tenant, or on the model in memory."""
        if self.model is None:
            with Gate(self.url, self._stored_tenant(), create=False) as gate:
                yield gate
        else:
            with Gate(tenant=self.tenant) as gate:
                gate.load(self.model)
                yield gate

    @contextmanager
    def change(self) -> Iterator[Gate]:
        """Like `open`, for a command that writes: a trial must not pass for the real thing."""
        with self.open() as gate:
            yield gate
        if self.model is not None:
            say("warning: with --model this was a trial, and nothing was stored", stderr=True)

    def _stored_tenant(self) -> str | None:
        name, tenants = self.named_tenant, stored_tenants(self.url)
        if name is None and len(tenants) > 1:
            raise InvalidInput(f"the store has several tenants ({listing(tenants)}); name one with --tenant")
        if name is not None and name not in tenants:
            raise InvalidInput(f"the store has no tenant {quoted(name)}; it has {listing(tenants) or 'none'}")
        return name


def _nearest_store() -> str:
    """The one in this folder, or else that of the project which this folder is in."""
    if not os.path.exists(STORE):
        for folder in (Path.cwd(), *Path.cwd().parents):
            if _is_ours(folder / PROJECT_STORE):
                return str(folder / PROJECT_STORE)
    return STORE


def _is_ours(file: Path) -> bool:
    """Anyone may have put one in a shared folder above, such as /tmp."""
    return os.path.isfile(file) and (not hasattr(os, "getuid") or file.stat().st_uid == os.getuid())


def _option(name: str, kind: Any, default: Any, flag: str, help: str, metavar: str = "") -> inspect.Parameter:
    annotation = Annotated[kind, typer.Option(flag, help=help, metavar=metavar or None)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


_DB = _option("db", str | None, None, "--db", "The store; else NARROWGATE_DB, else the one here.", "URL")
_MODEL = _option("model", str | None, None, "--model", "Work on this model file, storing nothing.", "FILE")
_TENANT = _option("tenant", str | None, None, "--tenant", "The tenant; else NARROWGATE_TENANT.", "NAME")
_JSON = _option("as_json", bool, False, "--json", "Print one JSON value.")

_OF_STORE = {"store", "gate"}

Command = TypeVar("Command", bound=Callable[..., Reply | None])


def command(
    name: str, parent: typer.Typer = app, *, model: bool = True, writes: bool = False
) -> Callable[[Command], Command]:
    """Add a command with --json. A parameter `store` stands for --db, --tenant and, if `model`, --model.

    So does `gate`, which is that store opened: with `Store.change` if the command `writes`.
    """

    def register(function: Command) -> Command:
        declared = inspect.signature(function, eval_str=True).parameters
        shared = ([_DB, _MODEL, _TENANT] if model else [_DB, _TENANT]) if _OF_STORE & declared.keys() else []
        own = [parameter for parameter in declared.values() if parameter.name not in (*_OF_STORE, "as_json")]

        @functools.wraps(function)
        def run(**given: Any) -> int:
            as_json = given["as_json"] if "as_json" in declared else given.pop("as_json")
            if shared:
                given["store"] = store = Store(**{option.name: given.pop(option.name) for option in shared})
                if store.db is not None and store.model is not None:
                    raise InvalidInput("give --db or --model, not both")
            with ExitStack() as opened:
                if "gate" in declared:
                    store = given.pop("store")
                    given["gate"] = opened.enter_context(store.change() if writes else store.open())
                reply = function(**given)
            return _show(reply, as_json)

        parameters = [*own, *shared, _JSON]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        parent.command(name)(run)
        return function

    return register


def group(name: str, help: str) -> typer.Typer:
    """A command with subcommands: pass it to `command` as their parent."""
    subcommands = typer.Typer(help=help, rich_markup_mode=None)
    app.add_typer(subcommands, name=name)
    return subcommands


def _show(reply: Reply | None, as_json: bool) -> int:
    if reply is None:
        return OK
    if as_json:
        say_json(reply.data)
    elif reply.text:
        say(reply.text)
    return reply.code


def error_data(error: Exception) -> dict[str, Any]:
    if isinstance(error, Refused):
        return {"error": "refused", **error.to_dict()}
    if isinstance(error, InvalidInput):
        faults = [{"file": f.file, "line": f.line, "key": f.key, "message": f.message} for f in error.faults]
        return {"error": "invalid_input", "message": str(error), "faults": faults}
    if isinstance(error, NarrowgateError | OSError):
        return {"error": "unavailable", "message": str(error)}
    return {"error": "internal", "message": f"unexpected {type(error).__name__}: {error}"}


def report_error(error: Exception, *, as_json: bool) -> int:
    if isinstance(error, Refused):
        text = f"refused ({error.reason}): {error.message}"
        text += f"\nwitness: {error.witness}" if error.witness else ""
        return _show(Reply(error_data(error), text, NO), as_json)
    if isinstance(error, typer.TyperException):
        usage = getattr(getattr(error, "ctx", None), "command_path", "narrowgate")
        error = InvalidInput(f"{error.format_message().removesuffix('.')} (see `{usage} --help`)")
    data = error_data(error)
    if as_json:
        say_json(data)
    else:
        say("\n".join(f"error: {line}" for line in data["message"].split("\n")), stderr=True)
    return FAULT


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"narrowgate {metadata.version('narrowgate')}")
        raise typer.Exit


@app.callback()
def _narrowgate(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """An authorization graph for AI agents, in which a handoff can only narrow rights.

    Exit codes: 0 allow or success; 1 deny, refusal or failed test; 2 bad input or a fault;
    3 approval required; 4 allowed with constraints.
    """
