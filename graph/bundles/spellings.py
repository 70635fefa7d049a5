"""Equalities in which a number and its text are the same, as they are in the name of a resource.

To CEL, `"900" == 900` is false, so a rule about order 900 would miss a call that spells it "900".
"""

import math
from collections.abc import Callable
from typing import Any

from narrowgate.graph.base.work import read_whole
from narrowgate.graph.rights.cel import Function

_EQUALITIES = frozenset(["==", "!=", "in"])
_RELATIONS = _EQUALITIES | {"<", "<=", ">", ">="}
_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")
_ENDS_OPERAND = _RELATIONS | _CLOSING | {"&&", "||", "?", ":", ","}
_LONGEST = 100_000  # the library compiles no more, and nested equalities multiply


def _respelled(value: str | float) -> str | float:
    """A number's text, or a text's number. NaN, which equals nothing, for any other text."""
    if not isinstance(value, str):
        return str(int(value)) if float(value).is_integer() else repr(value)
    try:
        number = float(value)
        return int(value) if abs(number) < 2**63 and value.lstrip("-").isdigit() else number
    except ValueError:
        return math.nan


def _plainly_spelled(value: str | float) -> bool:
    """Whether "0900" or "9e2" means 900 is up to the tool, so such a match cannot be evaluated."""
    if isinstance(value, str) and _respelled(_respelled(value)) != value:
        raise ValueError("not the plain spelling of a number")
    return True


def _alike(one: Any, other: Any) -> bool:
    """The same equality, for lists and maps that are compared whole."""
    pairs, texts = [(one, other)], []
    for a, b in pairs:
        if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
            pairs += zip(a, b, strict=True)
        elif isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
            pairs += ((a[key], b[key]) for key in a)
        elif {type(a), type(b)} in ({str, int}, {str, float}):
            text, number = (a, b) if isinstance(a, str) else (b, a)
            if _respelled(text) != number:
                return False
            texts.append(text)
        elif isinstance(a, list | dict) or isinstance(a, bool) != isinstance(b, bool) or a != b:
            return False
    return all(map(_plainly_spelled, texts))


def _alike_among(one: Any, others: Any) -> bool:
    read_whole([one, others])  # a loop in the rule may ask many times
    return isinstance(others, list) and any(_alike(one, other) for other in others)


FUNCTIONS = (
    Function("_alike_among", ["dyn", "dyn"], "bool", _alike_among),
    Function("_respelled", ["dyn"], "dyn", _respelled),
    Function("_plainly_spelled", ["dyn"], "bool", _plainly_spelled),
)


def with_both_spellings(tokens: list[str], is_untyped: Callable[[str], bool]) -> str:
    """The tokens, which are valid CEL, with each equality that may meet a number trying both spellings."""
    out: list[str] = []
    pending: list[tuple[int, int | None]] = [(0, None)]  # in each bracket: a comparison's start, and its sign
    for token in [*tokens, ")"]:
        if token in _OPENING:
            pending.append((len(out) + 1, None))
        elif token in _ENDS_OPERAND:
            start, sign = pending.pop()
            if sign is not None and any(map(is_untyped, out[start:])):
                out[start:] = _equality(out[start:sign], out[sign], out[sign + 1 :])
            if token in _RELATIONS:
                pending.append((start, len(out) if token in _EQUALITIES else None))
            elif token not in _CLOSING:
                pending.append((len(out) + 1, None))
        out.append(token)
    return " ".join(out[:-1])


def _equality(left: list[str], sign: str, right: list[str]) -> list[str]:
    if not (any(map(_may_be_number, left)) and any(map(_may_be_number, right))):
        return [*left, sign, *right]
    if sign != "in" and len(left) == 1 and not left[0].isidentifier():
        left, right = right, left  # it is the caller's spelling that may be an odd one
    one, other, test = f"( {' '.join(left)} )", f"( {' '.join(right)} )", "in" if sign == "in" else "=="
    if len(one) + len(other) > _LONGEST:
        raise ValueError("its equalities are nested too deeply")
    respelled = f"type( dyn{one} ) in [string, int, double] && _respelled{one} {test} {other}"
    ways = f"{one} {test} {other} || {respelled} && _plainly_spelled{one}"
    items = right[1:] if sign == "in" and right[0] == "[" else right
    if any(map(_may_hold_values, left)) and any(map(_may_hold_values, items)):
        others = other if sign == "in" else f"[{other}]"
        ways += f" || type( dyn{one} ) in [list, map] && _alike_among( {one}, {others} )"
    return [f"{'!' * (sign == '!=')}( {ways} )"]


def _may_be_number(token: str) -> bool:
    if token[0] in "\"'" and "\\" not in token:
        return not math.isnan(float(_respelled(token.strip("\"'"))))
    return token not in ("true", "false", "null", ",", "[", "]")


def _may_hold_values(token: str) -> bool:
    return token in ("[", "{") or token.isidentifier()
