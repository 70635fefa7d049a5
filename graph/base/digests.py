"""Digests of values that may be secret. Without the tenant's key, nobody can test a guess against one."""

import hmac
from collections.abc import Callable, Mapping
from typing import Any

from narrowgate.graph.base.names import nfc
from narrowgate.graph.base.values import canonical_json, digest, exact

Digest = Callable[[Any], str]


def keyed_digest(key: bytes) -> Digest:
    keyed = hmac.new(key, digestmod="sha256")  # copying it costs far less than setting one up

    def of(value: Any) -> str:
        made = keyed.copy()
        made.update(canonical_json(value).encode())
        return made.hexdigest()

    return of


def one_spelling(value: Any, *, keep_nulls: bool = False) -> Any:
    """The same for all the ways to write a value: 1 or 1.0, an accent composed or not, null or left out."""
    if type(value) is dict:
        return {
            key: one_spelling(item, keep_nulls=keep_nulls)
            for key, item in value.items()
            if keep_nulls or item is not None
        }
    if type(value) is list:
        return [one_spelling(item, keep_nulls=keep_nulls) for item in value]
    if type(value) is float and value.is_integer():
        return int(exact(value))
    return nfc(value) if type(value) is str else value


class Digests:
    """Those of one decision, by what each is for. Its record keeps them, as a replay cannot make them."""

    __slots__ = ("_digest", "made")

    def __init__(self, keyed: Digest, recorded: Mapping[str, str] | None = None) -> None:
        self._digest = keyed
        self.made = dict(recorded) if recorded else {}

    def of(self, name: str, value: Any, is_stored: Callable[[str], object] | None = None) -> str:
        """Stores of format 0001 hold digests with no key. One that `is_stored` still stands for its value."""
        if name not in self.made:
            plain = one_spelling(value)
            is_old = is_stored is not None and is_stored(unkeyed := digest(plain))
            self.made[name] = unkeyed if is_old else self._digest(plain)
        return self.made[name]

    def remember(self, name: str, make: Callable[[Digest], str]) -> str:
        if name not in self.made:
            self.made[name] = make(self._digest)
        return self.made[name]
