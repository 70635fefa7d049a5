"""serve."""

from contextlib import nullcontext
from typing import Annotated

import typer

from narrowgate.api.cli.common import Store, command
from narrowgate.api.cli.output import say, say_json
from narrowgate.api.gate.audit import parse_folder, parse_keep
from narrowgate.api.gate.retention import archiving_meanwhile
from narrowgate.api.gate.stores import prepare_to_serve
from narrowgate.graph.base.errors import InvalidInput, Unavailable
from narrowgate.graph.base.hosts import Hosts


@command("serve")
def serve(
    as_json: bool,
    db: Annotated[
        str | None, typer.Option(help="The store; else NARROWGATE_DB, else narrowgate.db.", metavar="URL")
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="With 0, any free port.", min=0, max=65_535)] = 8700,
    workers: Annotated[int, typer.Option(help="How many processes.", min=1, max=256)] = 1,
    public_url: Annotated[
        str | None, typer.Option(help="Where callers reach it, for links and sign-in.", metavar="URL")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            help="A host that it may call, for sign-in or notifications. Repeat it for each.",
            metavar="HOST[:PORT]",
            envvar="NARROWGATE_ALLOW_HOSTS",
        ),
    ] = None,
    keep: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Archive what is older than this, such as 90d.")
    ] = None,
    archive_to: Annotated[str | None, typer.Option(metavar="DIR", help="The folder for that.")] = None,
) -> None:
    """Serve every tenant of the store over HTTP, until SIGTERM or Ctrl-C."""
    try:
        from narrowgate.api.http import addresses, server
    except ImportError as error:
        raise Unavailable(
            "serve needs FastAPI and uvicorn: in Narrowgate's clone, run pip install '.[server]'"
        ) from error
    url, hosts = Store(db).url, Hosts(allow_host or ())
    public_url = None if public_url is None else addresses.parse_public_url(public_url)
    if (keep is None) != (archive_to is None):
        raise InvalidInput("give --keep and --archive-to together")
    retention = None if keep is None else (parse_keep(keep), parse_folder(archive_to))
    with server.listen(host, port) as listener:
        tenants, has_key = prepare_to_serve(url)
        if not has_key:
            # The URL is not repeated: it may hold a password.
            options = " --db URL" * (db is not None) + " --tenant NAME" * (len(tenants) != 1)
            say("The store has no API key yet, and every call needs one. Make the first with:", stderr=True)
            say(f"  narrowgate keys create --role admin{options}", stderr=True)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        if as_json:
            say_json({"url": address})
        else:
            say(f"serving on {address}")
        with archiving_meanwhile(url, *retention) if retention else nullcontext():
            server.serve(url, listener, workers, public_url, hosts, address)
