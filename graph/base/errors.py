"""The errors that callers can catch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from narrowgate.graph.base.results import Result

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Fault:
    """One thing wrong with an input, and where it is."""

    message: str
    path: KeyPath = ()
    file: str | None = None
    line: int | None = None

    @property
    def key(self) -> str:
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path)
        return "".join(parts).removeprefix(".")

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return ": ".join(part for part in (place, self.key, self.message) if part)


class NarrowgateError(Exception):
    """The base of every error that Narrowgate raises."""


class InvalidInput(NarrowgateError, ValueError):
    """The input is malformed, or names something that does not exist. Nothing was changed."""

    def __init__(self, faults: str | Iterable[Fault]) -> None:
        self.faults: Sequence[Fault] = (Fault(faults),) if isinstance(faults, str) else tuple(faults)
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))

    def under(self, *path: str | int) -> list[Fault]:
        """The faults, as found inside the value at `path`."""
        # A fault that names its own file lies in another one than `path` does.
        return [f if f.file else Fault(f.message, (*path, *f.path)) for f in self.faults]


@dataclass(frozen=True)
class Witness(Result):
    """A call that shows why: one scope admits it and another does not."""

    action: str
    resource: str
    args: dict[str, Any]

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.args.items())
        return f"{self.action} on {self.resource}" + (f" with {arguments}" if arguments else "")


class Refused(NarrowgateError):
    """A well-formed request that the rules do not permit. Nothing was changed."""

    def __init__(self, reason: str, message: str, witness: Witness | None = None) -> None:
        super().__init__(reason, message, witness)
        self.reason = reason
        self.message = message
        self.witness = witness

    def to_dict(self) -> dict[str, Any]:
        witness = self.witness.to_dict() if self.witness else None
        return {"reason": self.reason, "message": self.message, "witness": witness}

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


class Unavailable(NarrowgateError):
    """The store or the server cannot be read or written, so nothing is allowed."""

    request_id: str | None = None
    """From a client that gave up on a request: the id under which it may be sent again."""


def quoted(value: object) -> str:
    """A caller's value, short and printable enough for a message."""
    if value is None:
        return "null"
    if not isinstance(value, str):
        return f"a value of type {type(value).__name__}"
    return repr(value) if len(value) <= 80 else repr(value[:77]) + "..."
