"""The search for arguments that some permissions admit and others do not.

Constraints cut an argument's values into finitely many classes, and one sample stands for each. Each
operator gives its own samples, and says when they cover every class.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, pairwise, permutations, product
from typing import Any

from narrowgate.graph.base import limits
from narrowgate.graph.base.names import argument_steps
from narrowgate.graph.base.values import Json, exact, identity, to_json
from narrowgate.graph.base.work import Work
from narrowgate.graph.narrowing.resources import fresh_letter
from narrowgate.graph.rights.constraints import OPERATORS, Constraint
from narrowgate.graph.rights.operators import Complete, Operator, Samples
from narrowgate.graph.rights.permissions import Permission
from narrowgate.graph.rights.text_operators import MOST_MIXED_SHAPES


def find_arguments(
    inside: Sequence[Sequence[Permission]],
    outside: Sequence[Permission],
    prefer: Mapping[str, list[Any]],
    work: Work,
) -> Iterator[Json]:
    """Arguments that a permission of each `inside` list admits, and none of `outside`."""
    permissions = [*outside, *(permission for group in inside for permission in group)]
    forbidden, at, needed = (1 << len(outside)) - 1, len(outside), []
    for group in inside:
        needed.append(((1 << len(group)) - 1) << at)
        at += len(group)

    def possible(admitting: int) -> bool:
        return all(admitting & group for group in needed)

    choices = _choices(permissions, prefer, possible, work)
    names = sorted(choices)
    can_still_fail = [0]
    for name in reversed(names):
        reach = can_still_fail[0]
        for failed in choices[name]:
            reach |= failed
        can_still_fail.insert(0, reach)
    seen: set[tuple[int, int]] = set()
    stack: list[tuple[int, tuple[Any, ...]]] = [((1 << len(permissions)) - 1, ())]
    while stack:
        admitting, values = stack.pop()
        work.spend()
        done = len(values)
        if (
            not possible(admitting)
            or admitting & forbidden & ~can_still_fail[done]
            or (done, admitting) in seen
        ):
            continue
        seen.add((done, admitting))
        if done == len(names):
            yield nest(zip(names, values, strict=True))
        else:
            stack += [
                (admitting & ~bits, (*values, value))
                for bits, value in reversed(choices[names[done]].items())
            ]


def _choices(
    permissions: Sequence[Permission],
    prefer: Mapping[str, list[Any]],
    possible: Callable[[int], bool],
    work: Work,
) -> dict[str, dict[int, Any]]:
    """For each argument, one value for each set of permissions that a value can fail."""
    constraints: dict[str, list[tuple[int, Constraint]]] = {}
    for index, permission in enumerate(permissions):
        for name, constraint in permission.args.items():
            constraints.setdefault(name, []).append((1 << index, constraint))
    choices: dict[str, dict[int, Any]] = {}
    for name, bits in sorted(constraints.items(), reverse=True):
        # `options` and `options.force` cannot be chosen apart, so the outer name takes the inner ones in.
        work.spend(len(choices) // 16)
        inner = {other: choices.pop(other) for other in list(choices) if other.startswith(f"{name}.")}
        below = [
            (bit, Permission({"actions": [], "args": {other: constraint.spec}}))
            for other in (constraints if inner else ())
            if other.startswith(f"{name}.")
            for bit, constraint in constraints[other]
        ]
        own = samples([constraint for _, constraint in reversed(bits)], work)
        choices[name] = {}
        for value in chain(prefer.get(name, ()), own, _objects(name, inner, bits) if inner else ()):
            work.spend(len(bits) + len(below))
            failed = sum(bit for bit, constraint in bits if not constraint.holds(value))
            for bit, part in below:
                failed |= 0 if part.admits_args(nest([(name, value)])) else bit
            if possible(~failed):
                choices[name].setdefault(failed, value)
    return choices


def _objects(
    name: str, inner: Mapping[str, dict[int, Any]], own: list[tuple[int, Constraint]]
) -> Iterator[Json]:
    """Each way to fill in the inner names; then with one key more, so that it equals no stated value."""
    keys = [other.removeprefix(f"{name}.") for other in inner]
    filler = fresh_letter(set(to_json([keys, [constraint.spec for _, constraint in own]])))
    for values in product(*(choices.values() for choices in inner.values())):
        made = nest(zip(keys, values, strict=True))
        yield from (made, made | {filler: filler})


def nest(values: Iterable[tuple[str, Any]]) -> Json:
    """Arguments that have these values at these dotted names."""
    args: Json = {}
    for name, value in values:
        if value is not None and "." not in name:
            args[name] = value
        elif value is not None:
            *outer, last = argument_steps(name)
            target = args
            for key in outer:
                target[key] = dict(target[key]) if isinstance(target.get(key), dict) else {}
                target = target[key]
            target[last] = value
    return args


def samples(constraints: Sequence[Constraint], work: Work) -> Iterable[Any]:
    """One value, at least, of each class that these constraints tell apart. None means left out."""
    by_kind: dict[type[Operator], list[Operator]] = {kind: [] for kind in OPERATORS.values()}
    for operator in (operator for each in dict.fromkeys(constraints) for operator in each.operators):
        by_kind[type(operator)].append(operator)
    asked = Samples()
    for kind, operators in by_kind.items():
        if operators:
            kind.sample(operators, asked)
    lengths = sorted(length for length in asked.lengths if length <= limits.ARGUMENT_BYTES // 8)
    filler = fresh_letter(set(to_json([asked.named, asked.taken])))
    found: dict[Hashable, Any] = {}
    for value in (
        None,
        *asked.named,
        *_numbers(asked.bounds + [value for value in asked.named if type(value) in (int, float)]),
        *_strings(asked, filler, lengths, work),
        *asked.last,
        *_lists([constraint.each for constraint in constraints if constraint.each], filler, lengths, work),
        True,
        False,
        {filler: filler},
    ):
        found.setdefault(identity(value), value)
    work.spend(len(found))
    return found.values()


def beyond_samples(inside: Iterable[Iterable[Permission]], outside: Iterable[Permission]) -> str | None:
    """An argument for which `find_arguments` may miss a class of values."""
    used: dict[str, dict[type[Operator], set[int]]] = {}  # for each operator, the lists that have it
    for number, permissions in enumerate((outside, *inside)):
        for name, constraint in (item for permission in permissions for item in permission.args.items()):
            for depth, operator in constraint.nested_operators():
                if operator.complete is not Complete.ALWAYS:
                    used.setdefault(name + "[]" * depth, {}).setdefault(type(operator), set()).add(number)
    for name, kinds in used.items():
        for kind, lists in kinds.items():
            is_repeated = kind.complete is Complete.ONCE and len(lists - {0}) > 1
            if len(kinds) > 1 or kind.complete is Complete.NEVER or is_repeated:
                return name
    return None


def _numbers(marks: list[Any]) -> Iterator[int | float]:
    yield from marks
    points = sorted({exact(mark) for mark in marks}) or [0]
    yield points[-1] + 1
    yield points[0] - 1
    for low, high in pairwise(points):
        yield low + 1 if low + 1 < high else low + (high - low) / 2 if abs(low) < 2**53 else low


def _strings(asked: Samples, filler: str, lengths: list[int], work: Work) -> Iterator[str]:
    # Where two operators must both hold, the start of one and the rest of the other often does.
    pairs = islice(permutations([shape for shape in asked.shapes if len(shape) > 1], 2), MOST_MIXED_SHAPES)
    mixed = [[*one[:-1], other[0] * (other[0] not in one[0]), *other[1:]] for one, other in pairs]
    for shape in [*asked.shapes, *mixed, *asked.mixed, ["", ""]]:
        shortest = "".join(shape)
        work.spend(1 + len(lengths) + sum(lengths) // 1000)
        yield filler.join(shape)
        yield shortest
        if len(shape) > 1:
            for length in lengths:
                yield "".join(shape[:-1]) + filler * (length - len(shortest)) + shape[-1]


def _lists(nested: list[Constraint], filler: str, lengths: list[int], work: Work) -> Iterator[list[Any]]:
    items = [item for item in samples(nested, work) if item is not None] if nested else [filler]
    by_class: dict[tuple[bool, ...], Any] = {}
    for item in items:
        work.spend(len(nested))
        by_class.setdefault(tuple(constraint.holds(item) for constraint in nested), item)
    yield from ([item] for item in by_class.values())
    # One list can fail several constraints, each with a different item.
    for index in range(len(nested)):
        yield [item for held, item in by_class.items() if held[index]]
    for length in lengths:
        work.spend(length * len(by_class) // 8)
        yield from ([item] * length for item in by_class.values())
    yield []
