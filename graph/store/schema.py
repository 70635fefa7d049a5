"""Bringing a store to the current format."""

import re
import threading
from collections.abc import Collection
from pathlib import Path

import sqlalchemy

from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.store.connection import Connection

VERSION = "0003"
VERSION_TABLE = "narrowgate_version"
_alembic_lock = threading.Lock()  # Alembic keeps the running migration in module globals


def needs_migration(connection: Connection, tables: Collection[str], create: bool, where: str) -> bool:
    """Raises, before anything is written, for a database that this release must leave alone."""
    if not tables:
        if not create:
            raise Unavailable(f"{where} is empty; `narrowgate load FILE` sets it up")
        return True
    query = f"SELECT max(version_num) FROM {VERSION_TABLE}"
    version = str(connection.fetch(query, ())[0][0]) if VERSION_TABLE in tables else ""
    if not re.fullmatch(r"(?!0000)[0-9]{4}", version):
        raise Unavailable(f"{where} holds other data, and is not a Narrowgate store; name a new or empty one")
    if version > VERSION:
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
