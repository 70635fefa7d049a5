"""Archiving every tenant of a store, once or for as long as a server runs. None of it is served over HTTP."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from narrowgate.api.gate import Gate
from narrowgate.api.gate.stores import ACTOR, stored_tenants
from narrowgate.graph.audit.archive_folder import ArchiveFolder
from narrowgate.graph.audit.results import Archiving
from narrowgate.graph.base import times
from narrowgate.graph.base.errors import InvalidInput, NarrowgateError
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.store.connection import connect
from narrowgate.graph.store.history import History
from narrowgate.graph.store.revision_reader import tenants_with_history

_log = logging.getLogger("narrowgate")
_DAY_SECONDS, _RETRY_SECONDS, _LOOK_SECONDS = 86_400, 600, 0.1


def archive_tenants(
    url: str, tenants: list[str], keep: int, to: Path
) -> Iterator[tuple[str, Archiving | NarrowgateError]]:
    """One tenant's failure keeps no other from its turn."""
    from narrowgate.graph.audit.archiving import archive

    if len(tenants) > 1:
        _demand_same_archive(url, to)
    for tenant in tenants:
        try:
            with Gate(url, tenant, create=False) as gate:
                moved = archive(gate._engine, keep, to)
        except NarrowgateError as error:
            yield tenant, error
        else:
            yield tenant, moved


def archive_places(url: str) -> dict[str, str]:
    """Every tenant, with the folder to which it last archived, or nothing."""
    with closing(connect(url, create=False)) as connection:
        places = dict.fromkeys(tenants_with_history(connection), "")
        for tenant in places:
            with suppress(*MALFORMED):  # verifying that tenant reports it
                places[tenant] = History(connection, tenant).horizon().folder
        return places


def archived_before(gate: Gate) -> str | None:
    moment = gate._engine.history.horizon().archived_before
    return None if moment is None else times.to_text(moment)


def _demand_same_archive(url: str, to: Path) -> None:
    """Or new tenants would begin theirs in a mistyped folder, or on a disk that is not mounted."""
    places = {tenant: place for tenant, place in archive_places(url).items() if place}
    if places and not any(os.path.isdir(ArchiveFolder.of(to, tenant).path) for tenant in places):
        tenant, place = min(places.items())
        raise InvalidInput(
            f"{to} holds no archive of this store; that of tenant:{tenant} went to {place}. "
            "Give the folder where it is now, or name one tenant with `narrowgate archive --tenant`"
        )


@contextmanager
def archiving_meanwhile(url: str, keep: int, to: Path) -> Iterator[None]:
    """At once, and then ten times in each `keep`, but at least daily."""
    stop = threading.Event()
    pause = min(max(keep / times.SECOND / 10, 1), _DAY_SECONDS)

    def work() -> None:
        while not stop.wait(pause if _archive_apart(url, keep, to, stop) else min(pause, _RETRY_SECONDS)):
            pass

    thread = threading.Thread(target=work, name="narrowgate-archive", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(5)


def _archive_apart(url: str, keep: int, to: Path, stop: threading.Event) -> bool:
    """In a process of its own, or every request would wait for Python's lock. It may be killed anywhere."""
    process = multiprocessing.get_context("spawn").Process(target=_archive_all, args=(url, keep, to))
    try:
        process.start()
    except OSError as error:
        _log.error("the store was not archived: no process could start: %s", error.strerror)
        return False
    while (code := process.exitcode) is None:
        if stop.wait(_LOOK_SECONDS):
            process.kill()
            process.join()
    if code < 0 and not stop.is_set():
        _log.error("the store was not archived: its process was ended by signal %d", -code)
    return code == 0


def _archive_all(url: str, keep: int, to: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server gets it too, and ends this
    ACTOR.set("serve")
    has_failed = False
    try:
        for tenant, result in archive_tenants(url, stored_tenants(url), keep, to):
            if isinstance(result, NarrowgateError):
                has_failed = True
                _log.error("tenant:%s was not archived: %s", tenant, result)
            else:
                for warning in result.warnings:
                    _log.warning("tenant:%s: %s", tenant, warning)
    except NarrowgateError as error:
        has_failed = True
        _log.error("the store was not archived: %s", error)
    except Exception:
        has_failed = True
        _log.exception("the store was not archived")
    sys.exit(int(has_failed))
