"""A constraint on one argument: operators that must all hold, and whether it may be left out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import Fault, InvalidInput
from narrowgate.graph.base.spelling import unknown_key
from narrowgate.graph.base.validation import listed, misfit
from narrowgate.graph.base.values import Json, exact, from_json, parse_json, to_json
from narrowgate.graph.base.work import spend
from narrowgate.graph.rights import placeholders
from narrowgate.graph.rights.compiled import compiled_once
from narrowgate.graph.rights.operators import (
    Choice,
    Complete,
    Equals,
    MaxLength,
    NoneOf,
    OneOf,
    Operator,
    Range,
    Test,
    among,
    between,
)
from narrowgate.graph.rights.placeholders import SWITCH
from narrowgate.graph.rights.text_operators import Cidr, Command, EmailDomain, Glob, PathUnder, UrlUnder

_FLAGS = frozenset(["optional", SWITCH])


class Each(Operator):
    keys, types, complete = ("each",), ("list",), Complete.ALWAYS
    schema: ClassVar[Json] = {"type": "object", "additionalProperties": True}

    def __init__(self, spec: Json) -> None:
        self.item = compile_constraint(spec["each"])
        self.may_be_empty = spec.get("optional") is True  # to many tools an empty list means "all"

    @classmethod
    def parse(cls, operand: Any) -> Any:
        depth, nested = 1, operand
        while isinstance(nested, Mapping) and "each" in nested:
            depth, nested = depth + 1, nested["each"]
            if depth >= limits.ARGUMENT_DEPTH:
                raise InvalidInput(f"each is nested deeper than the limit of {limits.ARGUMENT_DEPTH}")
        return parse_constraint(operand)

    def test(self) -> Test:
        def test(value: Any) -> bool:
            if type(value) is not list:
                return False
            spend(1 + len(value) * len(self.item.spec) // 4)
            return all(map(self.item.holds, value)) if value else self.may_be_empty

        return test

    def describe(self) -> str:
        return f"a list with each item {self.item.text}"

    def cause(self, name: str, value: Any) -> str | None:
        if not value and not self.may_be_empty:
            return f"{name} is an empty list, which counts as missing"
        failing = ((at, item) for at, item in enumerate(value) if not self.item.holds(item))
        return next((self.item.cause(f"{name}[{at}]", item) for at, item in failing), None)


class Absent(Operator):
    keys, complete = ("absent",), Complete.ALWAYS
    schema: ClassVar[Json] = {"type": "boolean"}

    @classmethod
    def parse(cls, operand: Any) -> Any:
        return _parse_flag(operand)

    def test(self) -> Test:
        return lambda value: False

    def describe(self) -> str:
        return "left out"


# In the order in which a constraint is worded.
_ON_VALUES = (Equals, Range, MaxLength, OneOf, NoneOf)
_ON_TEXT = (Glob, PathUnder, UrlUnder, EmailDomain, Cidr, Command)
OPERATORS: dict[str, type[Operator]] = {
    key: kind for kind in (*_ON_VALUES, *_ON_TEXT, Each, Absent) for key in kind.keys
}


def parse_constraint(written: object) -> Json:
    """The stored form of what a user wrote. A bare value means `equals`."""
    stated = written if isinstance(written, (dict, Mapping)) else {"equals": written}
    spec: Json = {}
    faults: list[Fault] = []
    is_plain = stated.get(SWITCH) is False
    for key, operand in stated.items():
        try:
            if key == "each":
                spec[key] = Each.parse(_as_plain(operand) if is_plain else operand)
                spec |= {SWITCH: True} if spec[key].get(SWITCH) else {}
            elif key in OPERATORS and not is_plain and _is_personal(operand):
                spec |= {key: _parse_personal(OPERATORS[key], operand), SWITCH: True}
            elif key in OPERATORS:
                spec[key] = OPERATORS[key].parse(operand)
            elif key == SWITCH:
                spec |= {} if _parse_flag(operand) else {SWITCH: False}
            elif operand is None and f"{{{key}}}" in (placeholders.USER, placeholders.PRINCIPAL):
                raise InvalidInput(f'put the placeholder in quotes, as "{{{key}}}"')
            elif key != "optional":
                known = {*OPERATORS, *_FLAGS}
                raise InvalidInput(unknown_key(key, known)) if isinstance(key, str) else misfit("key", key)
            elif _parse_flag(operand):
                spec[key] = True
        except InvalidInput as error:
            faults += error.under(key if isinstance(key, str | int) else str(key))
    if faults:
        raise InvalidInput(faults)
    operators = len(spec.keys() - _FLAGS)
    if not operators:
        raise InvalidInput("states no operator; an empty constraint never means anything")
    if "absent" in spec and (not spec["absent"] or operators > 1):
        raise InvalidInput("absent can only be true, and stands alone")
    if "min" in spec and "max" in spec and exact(spec["min"]) > exact(spec["max"]):
        raise InvalidInput(f"the range from {spec['min']} to {spec['max']} is empty")
    return spec


def _as_plain(written: object) -> Json:
    return {**(written if isinstance(written, Mapping) else {"equals": written}), SWITCH: False}


def _is_personal(operand: Any) -> bool:
    if not (texts := placeholders.texts_with_braces(operand)):
        return False
    placeholders.refuse_too_many(texts)
    placeholders.refuse_misspelt(texts)
    return any(map(placeholders.may_have_placeholders, texts))


def _parse_personal(operator: type[Operator], operand: Any) -> Any:
    """It must be valid for a person with a plain name."""
    written = parse_json(operand if operator is Equals else listed(operand))
    try:
        operator.parse(placeholders.sampled(written))
    except InvalidInput as error:
        faults = (replace(f, message=placeholders.unsampled(f.message)) for f in error.faults)
        raise InvalidInput(faults) from None
    if operator.takes_commands:
        return [text for item in written for text in listed(item)]
    return written


def _parse_flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise misfit("boolean", value)
    return value


def constraint_schema() -> Json:
    """The JSON Schema of a constraint that is written out in full."""
    keys = {key: OPERATORS[key].schema for key in sorted(OPERATORS)} | {
        key: {"type": "boolean"} for key in sorted(_FLAGS)
    }
    return {"type": "object", "properties": keys, "required": [], "additionalProperties": False}


class Constraint:
    """Built from the stored form of a constraint; raises if that is not one."""

    __slots__ = (
        "_tests",
        "_text",
        "bounds",
        "choices",
        "each",
        "holds",
        "may_be_absent",
        "named",
        "on_real_paths",
        "operators",
        "spec",
        "takes_commands",
        "values",
    )

    def __init__(self, spec: Json) -> None:
        if unknown := [key for key in spec if key not in OPERATORS and key not in _FLAGS]:
            raise ValueError(f"unknown operators: {sorted(unknown)}")
        self.spec = spec  # shared by every tenant in the process: a caller gets only a copy
        if spec.get(SWITCH) is True:  # only lint and descriptions compile such a one
            spec = placeholders.sampled(spec)
        self.may_be_absent = spec.get("optional") is True or spec.get("absent") is True
        self._text: str | None = None
        self.each: Constraint | None = None
        self.choices: list[Any] | None = None  # if it lists the values that can pass, those
        self.takes_commands = False  # of itself or of its items
        operators, tests, on_real_paths = [], [], []
        for kind in {kind: None for key, kind in OPERATORS.items() if key in spec}:
            operators.append(operator := kind(spec))
            tests.append(operator.test())
            self.takes_commands |= operator.takes_commands
            if operator.judges_real_paths:
                on_real_paths.append(operator)
            if isinstance(operator, Each):
                self.each = operator.item
            elif isinstance(operator, Choice) and self.choices is None:
                self.choices = operator.values
        if self.each:
            on_real_paths += self.each.on_real_paths
            self.takes_commands |= self.each.takes_commands
        self.operators, self._tests = tuple(operators), tuple(tests)
        self.on_real_paths: tuple[Operator, ...] = tuple(on_real_paths)
        self.named = self.choices or [spec[key] for key in Range.keys if key in spec]
        # Most constraints are one test that fails on a missing value, and need nothing around it.
        is_bare = len(operators) == 1 and not self.may_be_absent and not tests[0](None)
        bare = operators[0] if is_bare else None
        self.holds: Test = tests[0] if is_bare else self._all_hold
        self.bounds = (bare.low, bare.high) if isinstance(bare, Range) else None
        self.values = bare.known if isinstance(bare, Choice) else None

    @property
    def text(self) -> str:
        if self._text is None:
            text = " and ".join([o.describe() for o in self.operators])
            text += " if given" * bool(self.spec.get("optional"))
            self._text = placeholders.unsampled(text) if self.spec.get(SWITCH) is True else text
        return self._text

    def _all_hold(self, value: Any) -> bool:
        return self.may_be_absent if value is None else all(test(value) for test in self._tests)

    def nested_operators(self, depth: int = 0) -> Iterator[tuple[int, Operator]]:
        """Its own, then those on its items, each with how many lists deep it applies."""
        yield from ((depth, operator) for operator in self.operators)
        if self.each:
            yield from self.each.nested_operators(depth + 1)

    def cause(self, name: str, value: Any) -> str:
        """Why a value fails this constraint. It is never quoted."""
        if value is None:
            return f"{name} is missing, and must be {self.text}"
        for key in self.spec:
            for operator in self.operators:
                if key in operator.keys and (problem := operator.misfit(name, value)):
                    return problem
        failing = [o for o, test in zip(self.operators, self._tests, strict=True) if not test(value)]
        causes = filter(None, (operator.cause(name, value) for operator in failing))
        return next(causes, None) or f"{name} must be {' and '.join(o.describe() for o in failing)}"

    def plainly_implies(self, wide: "Constraint") -> bool:
        """True only if `wide` holds wherever this does. False proves nothing."""
        if self is wide:
            return True
        if self.may_be_absent:
            return False
        if self.choices is not None:
            spend(len(self.choices) // 4)
            if self.values is not None and wide.values is not None:
                return self.values <= wide.values
            return all(map(wide.holds, self.choices))
        if self.bounds is None or wide.bounds is None:
            return False
        return wide.bounds[0] <= self.bounds[0] and self.bounds[1] <= wide.bounds[1]


def compile_constraint(spec: Json) -> Constraint:
    return _compile(to_json(spec))


@compiled_once
def _compile(text: str) -> Constraint:
    return Constraint(from_json(text))


def tests_of_all(constraints: Iterable[Constraint]) -> list[Test]:
    """Tests that all hold just when the constraints all do. Ranges become one, and so do sets."""
    tests, bounds, sets = [], [], []
    for constraint in dict.fromkeys(constraints):
        if constraint.bounds is not None:
            bounds.append(constraint.bounds)
        elif constraint.values is not None:
            sets.append(constraint.values)
        else:
            tests.append(constraint.holds)
    if bounds:
        lows, highs = zip(*bounds, strict=True)
        tests.append(between(max(lows), min(highs)))
    if sets:
        tests.append(among(frozenset.intersection(*sets)))
    return tests


def joined(one: Json, other: Json) -> Json | None:
    """One constraint that holds where both do, if there is one."""
    pair = compile_constraint(one), compile_constraint(other)
    for constraint in pair:
        if kept := [value for value in constraint.choices or () if all(c.holds(value) for c in pair)]:
            optional = {"optional": True} if all(c.may_be_absent for c in pair) else {}
            listed: Json = from_json(to_json({"equals": kept[0]} if len(kept) == 1 else {"one_of": kept}))
            return listed | optional
    if "absent" in one.keys() ^ other.keys():
        return None
    both = one | other
    for key in one.keys() & other.keys() - _FLAGS:
        if one[key] != other[key]:
            both[key] = OPERATORS[key].tighter(key, one[key], other[key])
            if both[key] is None:
                return None
    if not (one.get("optional") and other.get("optional")):
        both.pop("optional", None)
    return both
