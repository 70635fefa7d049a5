"""One tenant's folder in an archive. A file is written and synced, and only then given its name."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

LAST = "last.txt"  # the last segment's number, so that its loss shows with no store at hand
_SEGMENT = re.compile(r"([0-9]{8})\.jsonl\.xz")
_UNFINISHED = ".unfinished"


class ArchiveFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, archive: Path, tenant: str) -> "ArchiveFolder":
        """The hash tells apart the names that differ only in case, or in what a path cannot hold."""
        plain = re.sub("[^a-z0-9]+", "-", tenant.lower()).strip("-")[:40] or "tenant"
        return cls(archive / f"{plain}-{hashlib.sha256(tenant.encode()).hexdigest()[:16]}")

    def is_named_after(self, tenant: str) -> bool:
        return self.of(self.path.parent, tenant).path == self.path

    def segment(self, number: int) -> Path:
        return self.path / f"{number:08}.jsonl.xz"

    def numbers(self) -> list[int]:
        names = os.listdir(self.path) if self.path.is_dir() else []
        return sorted(int(match[1]) for name in names if (match := _SEGMENT.fullmatch(name)))

    def strays(self) -> list[str]:
        """Files that pass for segments, and have no place among them."""
        names = (path.name for path in self.path.glob("[!.]*.xz"))
        return sorted(name for name in names if not _SEGMENT.fullmatch(name) or name == self.segment(0).name)

    def noted_last(self) -> int | None:
        try:
            return int((self.path / LAST).read_bytes()[:8])
        except (FileNotFoundError, ValueError):
            return None

    def create(self) -> None:
        for folder in (*reversed(self.path.parents), self.path, self.path / _UNFINISHED):
            if not folder.is_dir():
                folder.mkdir(0o700, exist_ok=True)
                _sync(folder.parent)

    @contextmanager
    def unfinished(self, number: int) -> Iterator[tuple[IO[bytes], Path]]:
        """A new file of mode 600, which is removed at the end unless it was placed."""
        descriptor, name = tempfile.mkstemp(prefix=f"{number}-", dir=self.path / _UNFINISHED)
        try:
            with open(descriptor, "w+b") as file:
                yield file, Path(name)
        finally:
            Path(name).unlink(missing_ok=True)

    def place(self, written: Path, path: Path) -> None:
        written.replace(path)
        _sync(self.path)

    def tidy(self, last: int) -> None:
        """Notes the last segment, and removes what a killed or overtaken run had begun up to it."""
        if last and self.noted_last() != last:
            # Another run may take this file for a leftover, once it has noted the number itself.
            with suppress(FileNotFoundError), self.unfinished(last) as (file, written):
                file.write(b"%d\n" % last)
                finish(file)
                self.place(written, self.path / LAST)
        for path in (self.path / _UNFINISHED).iterdir():
            if (number := path.name.partition("-")[0]).isdecimal() and int(number) <= last:
                path.unlink(missing_ok=True)


def finish(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
    file.close()


def _sync(folder: Path) -> None:
    if os.name == "posix":  # elsewhere a folder cannot be opened
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
