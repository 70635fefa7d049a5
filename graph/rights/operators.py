"""What an operator of a constraint is, and those on any value, such as `one_of` and `max`."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Self

from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.validation import misfit, parse_list
from narrowgate.graph.base.values import (
    Json,
    are_short_texts,
    exact,
    identity,
    json_type,
    parse_json,
    parse_number,
    stored_list,
    to_json,
)
from narrowgate.graph.base.work import read_whole, spend
from narrowgate.graph.rights import addresses

Test = Callable[[Any], bool]
Shape = list[str]  # the fixed pieces of a string, with any text between them

_SCALAR = {"type": ["string", "number", "boolean"]}
_TYPE_WORDS = {
    "boolean": "a boolean",
    "number": "a number",
    "string": "text",
    "list": "a list",
    "object": "an object",
}


class Complete(Enum):
    """When an operator's samples have a value of every class that it tells apart."""

    ALWAYS = auto()
    ALONE = auto()  # unless the argument also has another operator that is not ALWAYS complete
    ONCE = auto()  # as ALONE, and only one of the lists that must all hold has it
    NEVER = auto()


@dataclass
class Samples:
    """What the operators on one argument ask a search to try."""

    named: list[Any] = field(default_factory=list)
    bounds: list[int | float] = field(default_factory=list)  # numbers at, beside and between them are tried
    lengths: set[int] = field(default_factory=set)
    shapes: list[Shape] = field(default_factory=list)  # each is filled in, and mixed with the others
    mixed: list[Shape] = field(default_factory=list)  # each is only filled in
    taken: list[str] = field(default_factory=list)  # text whose letters must not fill a shape
    last: list[Any] = field(default_factory=list)  # tried as they are, after the plainer ones


class Spelling(NamedTuple):
    """One way to write a real path, and the link that it goes through."""

    path: str
    link: str | None


class Operator:
    """Built from a constraint's stored form; raises if that is not one."""

    keys: ClassVar[tuple[str, ...]] = ()
    schema: ClassVar[Json]  # of the operand
    wording: ClassVar[str]  # follows "must be"
    complete: ClassVar[Complete] = Complete.NEVER
    judges_real_paths: ClassVar[bool] = False  # if so, `holds_for_real_path` is asked too
    takes_paths: ClassVar[bool] = False  # if so, an enforcer finds where the argument really leads
    takes_commands: ClassVar[bool] = False  # if so, the walk judges the files that the argument names
    types: Sequence[str] = ()  # the JSON types of the values that can pass

    def __init__(self, spec: Json) -> None:
        self.operand = spec[self.keys[0]]

    @classmethod
    def parse(cls, operand: Any) -> Any:
        """The stored form of what a user wrote. Raises InvalidInput."""
        raise NotImplementedError

    def test(self) -> Test:
        """It is given any JSON value, and calls `spend` for whatever costs more than a glance."""
        raise NotImplementedError

    def describe(self) -> str:
        return f"{self.wording} {listing([to_json(self.operand)])}"

    def misfit(self, name: str, value: Any) -> str | None:
        """Why the value would fail whatever the operand. Like `cause`, it never quotes the value."""
        if not self.types or json_type(value) in self.types:
            return None
        wanted = " or ".join(_TYPE_WORDS.get(kind, kind) for kind in self.types)
        return f"{name} must be {wanted}, not {_TYPE_WORDS.get(json_type(value))}"

    def cause(self, name: str, value: Any) -> str | None:
        """Why a value that fits fails, where that says more than `describe` does."""
        return None

    def holds_for_real_path(self, path: str, spellings: Sequence[Spelling]) -> bool:
        """`path` passed the test, and leads to the first of `spellings`."""
        return True

    @classmethod
    def sample(cls, operators: Sequence[Self], into: Samples) -> None:
        """Adds values that pass and that fail each of these, which are all on one argument."""

    @classmethod
    def tighter(cls, key: str, one: Any, other: Any) -> Any:
        """One operand that holds just where both do, or None."""
        return None


def between(low: float, high: float) -> Test:
    def test(value: Any) -> bool:
        kind = type(value)
        return low <= value <= high if kind is int else kind is float and low <= exact(value) <= high

    return test


def among(known: frozenset[Hashable]) -> Test:
    return lambda value: (type(value) is str and value in known) or identity(read_whole(value)) in known


def _parse_value(value: object) -> Any:
    if value is None:
        raise InvalidInput("null counts as left out; write absent: true or optional: true")
    return parse_json(value)


class _OnValues(Operator):
    """Its operand lists JSON values."""

    schema: ClassVar[Json] = {"type": "array", "minItems": 1, "items": _SCALAR}
    complete = Complete.ALWAYS

    known: frozenset[Hashable]

    def __init__(self, spec: Json) -> None:
        self.values = stored_list(spec[self.keys[0]])
        if are_short_texts(self.values):
            self.known, self.types = frozenset(self.values), ("string",)
        else:
            self.known = frozenset(map(identity, self.values))
            self.types = sorted(set(map(json_type, self.values)))

    @classmethod
    def parse(cls, operand: Any) -> Any:
        if type(operand) is list and are_short_texts(operand):
            return operand.copy()
        return parse_list(operand, _parse_value)

    def test(self) -> Test:
        return among(self.known)

    def describe(self) -> str:
        return f"{self.wording} {listing(self.values, spell=to_json)}"

    @classmethod
    def sample(cls, operators: Sequence[Self], into: Samples) -> None:
        into.named += (value for operator in operators for value in operator.values)


class Choice(_OnValues):
    """Only the values that it lists pass."""


class Equals(Choice):
    keys, wording, schema = ("equals",), "equal to", _SCALAR

    def __init__(self, spec: Json) -> None:
        super().__init__({"equals": [spec["equals"]]})

    @classmethod
    def parse(cls, operand: Any) -> Any:
        return _parse_value(operand)


class Range(Operator):
    keys, types, complete = ("min", "max"), ("number",), Complete.ALWAYS
    schema: ClassVar[Json] = {"type": "number"}

    def __init__(self, spec: Json) -> None:
        self.stated = {key: spec[key] for key in self.keys if key in spec}
        self.low = exact(spec["min"]) if "min" in spec else -math.inf
        self.high = exact(spec["max"]) if "max" in spec else math.inf

    @classmethod
    def parse(cls, operand: Any) -> Any:
        return parse_number(operand)

    def test(self) -> Test:
        return between(self.low, self.high)

    def describe(self) -> str:
        low, high = map(self.stated.get, self.keys)
        if len(self.stated) == 2:
            return f"from {low} to {high}"
        return f"at least {low}" if "min" in self.stated else f"at most {high}"

    @classmethod
    def sample(cls, operators: Sequence[Self], into: Samples) -> None:
        into.bounds += (bound for operator in operators for bound in reversed(operator.stated.values()))

    @classmethod
    def tighter(cls, key: str, one: Any, other: Any) -> Any:
        return (max if key == "min" else min)(one, other, key=exact)


class MaxLength(Operator):
    keys, wording, types, complete = ("max_length",), "no longer than", ("string", "list"), Complete.ALONE
    schema: ClassVar[Json] = {"type": "integer"}

    @classmethod
    def parse(cls, operand: Any) -> Any:
        if isinstance(operand, bool) or not isinstance(operand, int):
            raise misfit("integer", operand)
        if not 0 <= operand < 2**63:
            raise InvalidInput(f"must be from 0 to {2**63 - 1}")
        return int(operand)

    def test(self) -> Test:
        longest = int(self.operand)
        return lambda value: type(value) in (str, list) and len(value) <= longest

    @classmethod
    def sample(cls, operators: Sequence[Self], into: Samples) -> None:
        into.lengths.update(operator.operand + extra for operator in operators for extra in (0, 1))

    @classmethod
    def tighter(cls, key: str, one: Any, other: Any) -> Any:
        return min(one, other)


class OneOf(Choice):
    keys, wording = ("one_of",), "one of"


class NoneOf(_OnValues):
    keys, wording, judges_real_paths = ("none_of",), "none of", True

    def test(self) -> Test:
        known, types = self.known, self.types
        return lambda value: json_type(value) in types and identity(read_whole(value)) not in known

    def holds_for_real_path(self, path: str, spellings: Sequence[Spelling]) -> bool:
        spend((2 + len(spellings)) * len(self.values))
        excluded = set(map(addresses.folder_of, self.values)) - {None}
        return excluded.isdisjoint(addresses.folder_of(spelling.path) for spelling in spellings)
