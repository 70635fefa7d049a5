"""JSON values: what counts as one, when two are equal, and their digest."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from decimal import Decimal
from itertools import chain
from typing import Any

import pydantic_core

from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import nfc

Json = dict[str, Any]

_LAST_EXACT_FLOAT = 2.0**53
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "list", dict: "object"}
_NESTING = frozenset([dict, list])
_TOO_LARGE = f"the arguments are over the limit of {limits.ARGUMENT_BYTES // 2**20} MiB"
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode


def parse_json(value: object) -> Any:
    """A private copy made of the plain JSON types. The errors never quote a value, which may be secret."""
    if type(value) is str and len(value) <= 4096 and value.isascii():
        return value
    if type(value) is dict and _is_small_and_flat(value):
        return value.copy()
    _refuse_if_plainly_too_large(value)
    return _Copier().copy(value, 0)


def are_short_texts(items: list[Any]) -> bool:
    """Then there are some, and `parse_json` would give each back as it is."""
    return set(map(type, items)) == {str} and max(map(len, items)) <= 4096 and "".join(items).isascii()


def _refuse_if_plainly_too_large(value: object) -> None:
    """Counts the items a level at a time, which is far quicker than copying them up to the limit."""
    level: Iterable[Any] = [value]
    room = limits.ARGUMENT_BYTES
    for _ in range(limits.ARGUMENT_DEPTH):
        containers = [item for item in level if type(item) in (list, dict, tuple)]
        room -= 2 * sum(map(len, containers))
        if room < 0:
            raise InvalidInput(_TOO_LARGE)
        if not containers:
            return
        level = chain.from_iterable([item.values() if type(item) is dict else item for item in containers])


def parse_object(value: object, what: str) -> Json:
    """Like `parse_json`, for a call's `args` or `facts`."""
    if value is None:
        return {}
    if type(value) is dict and _is_small_and_flat(value):
        return value.copy()
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{what} must be a JSON object, not a value of type {type(value).__name__}")
    copied: Json = parse_json(value)
    return copied


def _is_small_and_flat(mapping: dict[Any, Any]) -> bool:
    if len(mapping) > 64:
        return False
    for key, value in mapping.items():
        if type(key) is not str or len(key) > 256 or not key.isascii():
            return False
        kind = type(value)
        if kind is str:
            if len(value) > 4096 or not value.isascii():
                return False
        elif kind is int or kind is float:
            if not -1e18 < value < 1e18:
                return False
        elif kind is not bool and value is not None:
            return False
    return True


class _Copier:
    def __init__(self) -> None:
        self.room = limits.ARGUMENT_BYTES

    def copy(self, value: object, depth: int) -> Any:
        self.room -= 2
        if self.room < 0:
            raise InvalidInput(_TOO_LARGE)
        if isinstance(value, str):
            return self._text(value)
        if value is None or type(value) is bool:
            return value
        if isinstance(value, int | float | Decimal):
            number = parse_number(value)
            self.room -= len(repr(number)) - 1
            return number
        if not isinstance(value, list | tuple | Mapping):
            raise InvalidInput(f"{quoted(value)} is not JSON")
        if depth >= limits.ARGUMENT_DEPTH:
            raise InvalidInput(f"the arguments are nested deeper than the limit of {limits.ARGUMENT_DEPTH}")
        if 2 * len(value) > self.room:
            raise InvalidInput(_TOO_LARGE)
        if isinstance(value, Mapping):
            return {self._text(key): self.copy(item, depth + 1) for key, item in value.items()}
        return [self.copy(item, depth + 1) for item in value]

    def _text(self, text: object) -> str:
        if type(text) is str and text.isascii() and (room := self.room - len(text)) >= 0:
            self.room = room
            return text
        if not isinstance(text, str):
            raise InvalidInput(f"the keys of a JSON object are strings, not {quoted(text)}")
        try:
            self.room -= len(text) if text.isascii() or len(text) > self.room else len(text.encode())
        except UnicodeEncodeError:
            raise InvalidInput("a string is not valid Unicode") from None
        if self.room < 0:
            raise InvalidInput(_TOO_LARGE)
        return str.__str__(text)


def parse_number(value: object) -> int | float:
    """A finite number. A Decimal must survive the trip through JSON, so that nothing is ever rounded."""
    if isinstance(value, bool) or not isinstance(value, (int, float, Decimal)):
        raise InvalidInput(f"expected a number, not {quoted(value)}")
    if isinstance(value, int):
        if value.bit_length() > limits.INTEGER_BITS:
            raise InvalidInput(f"an integer is over the limit of {limits.INTEGER_BITS} bits")
        return int(value)
    if (isinstance(value, Decimal) and not value.is_finite()) or not math.isfinite(value):
        raise InvalidInput("a number is not finite")
    if isinstance(value, float):
        return float(value)
    if value == value.to_integral_value():
        return int(value)
    if Decimal(repr(float(value))) != value:
        raise InvalidInput("a number has more digits than can be compared exactly; 15 always can")
    return float(value)


def parse_amount(value: object) -> Decimal:
    """An exact amount of a budget: a number, or a decimal in quotes."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,30}(\.[0-9]{1,30})?", value):
        return Decimal(value)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        amount = value if isinstance(value, Decimal) else Decimal(repr(parse_number(value)))
        if amount.is_finite() and 0 <= amount < 10**30 and int(amount.as_tuple().exponent) >= -30:
            return amount.copy_abs()
    raise InvalidInput(
        "expected a number that is not negative, with at most 30 digits each side of the point"
    )


def stored_list(items: Any) -> list[Any]:
    """Guards stored data: a string where a list belongs would be read letter by letter."""
    if type(items) is not list:
        raise TypeError("expected a list")
    return items


def exact(number: int | float) -> int | float:
    """The number in a form that Python compares as its decimal spelling: 1e23 equals 10**23."""
    if type(number) is float and not -_LAST_EXACT_FLOAT < number < _LAST_EXACT_FLOAT:
        return int(Decimal(repr(number)))
    return number


def exact_number(written: str | Decimal) -> float | Decimal:
    """A float would quietly round a number that has more digits than it can hold."""
    number, decimal = float(written), Decimal(written)
    return number if Decimal(repr(number)) == decimal else decimal


def once_each(pairs: list[tuple[str, Any]]) -> Json:
    """Parsers differ on which of two values counts, so a tool might run with the one that was not checked."""
    found = dict(pairs)
    if len(found) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidInput(f"{quoted(name)} is given twice")
    return found


def identity(value: Any) -> Hashable:
    """A key that two JSON values share just when they are equal: 1 and 1.0 do, 1 and true do not."""
    kind = type(value)
    if kind is str:
        return nfc(value)
    if kind is int or kind is float:
        return exact(value)
    if kind is list:
        return "list", tuple(map(identity, value))
    if kind is dict:
        return "object", frozenset((key, identity(item)) for key, item in value.items())
    return "constant", value


def json_type(value: Any) -> str:
    return _JSON_TYPES.get(type(value), "null")


def to_json(value: Any) -> str:
    return pydantic_core.to_json(value).decode()


def from_json(text: str) -> Any:
    return pydantic_core.from_json(text, allow_inf_nan=False, cache_strings="keys")


def with_sorted_keys(value: Any) -> Any:
    """For `to_json`, which is far quicker than `canonical_json`, but keeps the order that it finds."""
    if type(value) is dict:
        return {k: with_sorted_keys(v) if type(v) in _NESTING else v for k, v in sorted(value.items())}
    if type(value) is list and not _NESTING.isdisjoint(map(type, value)):
        return list(map(with_sorted_keys, value))
    return value


def canonical_json(value: Any) -> str:
    return _canonical(value)


def digest(value: Any) -> str:
    """The SHA-256 of a value's canonical JSON, so that different structures never run together."""
    return hashlib.sha256(_canonical(value).encode()).hexdigest()
