"""What has left a tenant's store, and the tombstones that it left behind. Both are kept in the ledger."""

import re
from typing import NamedTuple

from narrowgate.graph.base import times
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.values import Json

HORIZON = "horizon"
TOMBSTONES = "gone:"


class Horizon(NamedTuple):
    """Each step of a prune or of an archiving also puts this in a revision, so that a hash covers it."""

    revision: int = 0  # the last that is in the archive
    hash: str = ""
    last_edge: int = 0
    segment: int = 0  # the number of the archive's last file
    sha256: str = ""
    folder: str = ""
    archived: int = 0  # records
    archived_before: int | None = None
    pruned: int = 0
    pruned_before: int | None = None
    kept: str = "0"  # a sum of the hashes of the edges and revisions up to `revision` that stay
    cuts: str = "0"  # and one of where each stream was cut
    tombstones: str = "0"  # and one of the tombstones

    @classmethod
    def of(cls, entry: Json | None) -> "Horizon":
        return cls(**entry or {})

    @property
    def removed_before(self) -> int:
        return max(self.archived_before or 0, self.pruned_before or 0)

    def covers(self, moment: int | None) -> bool:
        return moment is not None and self.archived_before is not None and moment < self.archived_before

    def whereabouts(self) -> str:
        return f"what ended before {times.to_text(self.archived_before or 0)} was archived to {self.folder}"

    def gone(self, what: str, advice: str = "") -> InvalidInput:
        return InvalidInput(f"{what} is not in the store: {self.whereabouts()}{advice}")


def tombstone_key(edge_key: str) -> str:
    """Should two keys ever share these 80 bits, an id is refused needlessly."""
    return TOMBSTONES + edge_key[:20]


def position_of(record_id: object) -> int | None:
    is_id = isinstance(record_id, str) and re.fullmatch("[0-7][0-9a-f]{27}", record_id)
    return int(str(record_id)[:16], 16) if is_id else None
