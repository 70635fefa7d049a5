"""What of a call's arguments and facts may be written down."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import accumulate
from typing import Any

from narrowgate.graph import limits
from narrowgate.graph.rights.patterns import glob_matches
from narrowgate.graph.values import Json, canonical_json, digest

REDACTED = "[redacted]"
_SECRET_NAME = re.compile(
    r"(token|authorization|passwd"
    r"|(password|passphrase|secret|cookie|credential|(api|access|private|secret)[_-]?key)s?)($|\.)"
)


@lru_cache(maxsize=4096)
def _is_secret(name: str) -> bool:
    return _SECRET_NAME.search(name.lower()) is not None


def is_plain(values: Json, patterns: Collection[str] = ()) -> bool:
    """Whether these can be logged as they are. False proves nothing."""
    for name, value in values.items():
        kind = type(value)
        if kind is dict or kind is list or (kind is str and len(value) > 160) or _is_secret(name[-32:]):
            return False
        if patterns and is_redacted(name[:200], patterns):
            return False
    return True


def is_redacted(path: str, patterns: Collection[str]) -> bool:
    """`path` is dotted. A pattern hides a whole path, or a key at any depth, and all that lies under it."""
    return _is_redacted(path, tuple(patterns))


@lru_cache(maxsize=4096)
def _is_redacted(path: str, patterns: tuple[str, ...]) -> bool:
    keys = path.split(".")
    names = {path, *keys, *accumulate(keys[: limits.ARGUMENT_DEPTH], "{}.{}".format)}
    globs = [pattern.split("*") for pattern in patterns]
    return any(_is_secret(key[-32:]) for key in keys) or any(glob_matches(g, n) for g in globs for n in names)


def redact(value: Any, patterns: Collection[str], hidden: dict[str, None], path: str = "") -> Any:
    """A copy without secrets. The dotted name of each value that was hidden is added to `hidden`."""
    if type(value) is list:
        return [redact(item, patterns, hidden, path) for item in value]
    if type(value) is not dict:
        return value
    copy = {}
    for key, item in value.items():
        name = path + key[:200]
        if item is not None and is_redacted(name, patterns):
            copy[key], hidden[name] = REDACTED, None
        else:
            copy[key] = redact(item, patterns, hidden, f"{name}.") if type(item) in (dict, list) else item
    return copy


def long_names(values: Json) -> list[str]:
    return [name for name, value in values.items() if _size(value) > limits.LOGGED_ARGUMENT_BYTES]


def digest_of(value: Any) -> Json:
    return {"sha256": digest(value), "bytes": _size(value)}


def _size(value: Any) -> int:
    return len((value if type(value) is str else canonical_json(value)).encode())
