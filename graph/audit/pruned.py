"""What a prune leaves in the ledger, and how a later archiving removes it, with no record to lead there."""

from collections.abc import Sequence
from itertools import islice, takewhile

from narrowgate.graph.audit.leftovers import FINAL, deferred_entry, sort_out_request_ids
from narrowgate.graph.base.records import call_key
from narrowgate.graph.base.values import Json
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.store.log import Entry
from narrowgate.graph.store.removal import Removal
from narrowgate.graph.store.tables import LEDGER

_IDS = "pruned-ids:"  # and the id of the last record that had one of them
_SWEPT = "pruned-swept"  # how far the sweep of calls has come
_AT_ONCE = 250


def notes_of_request_ids(entries: Sequence[Entry]) -> dict[str, Json]:
    """Ledger entries that list the request ids of these records, each with the edge of its task."""
    found = ((entry, id) for entry in entries if (id := entry.content().get("request_id")))
    notes: dict[str, Json] = {}
    while some := list(islice(found, _AT_ONCE)):
        last = max(entry.id for entry, _ in some)
        notes[_IDS + last] = {"ids": [[entry.task, id] for entry, id in some]}
    return notes


def sweep(engine: Engine, before: int) -> None:
    """Of the records that are older than this, and were pruned."""
    end = f"{max(before, 0):016x}"
    _forget_calls(engine, call_key(end))
    notes = (key for key, _ in Removal(engine.history).entries_under(_IDS))
    for note in takewhile((_IDS + end).__gt__, notes):
        with engine.writing("archive", durable=False):
            _forget_request_ids(engine, note)


def _forget_calls(engine: Engine, end: str) -> None:
    removal, read = Removal(engine.history), engine.ledger.read
    while True:
        with engine.writing("archive", durable=False):
            rows = removal.entries_under(call_key(""), (read(_SWEPT) or {}).get("key", ""))
            if not (keys := list(islice(takewhile(end.__gt__, (key for key, _ in rows)), _AT_ONCE))):
                return
            removal.delete(LEDGER, [key for key in keys if (read(key) or {}).get("status") in FINAL])
            engine.ledger.write({_SWEPT: {"key": keys[-1]}})


def _forget_request_ids(engine: Engine, note: str) -> None:
    # Read under the lock, as after another archiving has swept them, the ids may be in use again.
    waiting, free = sort_out_request_ids(engine, (engine.ledger.read(note) or {}).get("ids", ()))
    for task, keys in waiting.items():
        engine.ledger.write(deferred_entry(task, keys))
    Removal(engine.history).delete(LEDGER, [note, *free])
