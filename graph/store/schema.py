"""Bringing a store to the current format."""

import threading
from collections.abc import Collection
from pathlib import Path

import sqlalchemy

from narrowgate.graph.errors import Unavailable

VERSION = "0001"
VERSION_TABLE = "narrowgate_version"
_alembic_lock = threading.Lock()  # Alembic keeps the running migration in module globals


def needs_migration(tables: Collection[str], version: str | None, where: str) -> bool:
    """Raises, before anything is written, for a database that this release must leave alone."""
    if tables and (VERSION_TABLE not in tables or version is None):
        raise Unavailable(f"{where} holds other data, and is not a Narrowgate store")
    if version is not None and version > VERSION:
        raise Unavailable(f"{where} has format {version}, from a newer Narrowgate; upgrade to open it")
    return version != VERSION


def migrate(connection: sqlalchemy.Connection) -> None:
    """The caller holds a transaction that keeps other processes out, and commits it."""
    from alembic import command, config  # slow to import, and needed only once for a store

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option(
        "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
    )
    with _alembic_lock:
        command.upgrade(settings, "head")
