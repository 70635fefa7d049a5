"""Constraints on one argument."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from narrowgate.graph.names import nfc
from narrowgate.graph.prose import listing
from narrowgate.graph.rights import addresses
from narrowgate.graph.rights.patterns import glob_matches
from narrowgate.graph.values import Json, exact, from_json, identity, json_type, to_json

Test = Callable[[Any], bool]


def _between(low: float, high: float) -> Test:
    def test(value: Any) -> bool:
        kind = type(value)
        return low <= value <= high if kind is int else kind is float and low <= exact(value) <= high

    return test


def _one_of(values: list[Any]) -> Test:
    known = frozenset(map(identity, values))
    return lambda value: (type(value) is str and value in known) or identity(value) in known


def _none_of(values: list[Any]) -> Test:
    known, types = frozenset(map(identity, values)), frozenset(map(json_type, values))
    return lambda value: json_type(value) in types and identity(value) not in known


def _max_length(length: int) -> Test:
    longest = int(length)
    return lambda value: type(value) in (str, list) and len(value) <= longest


def _glob(patterns: list[str]) -> Test:
    globs = [nfc(pattern).split("*") for pattern in patterns]
    return lambda value: type(value) is str and any(glob_matches(glob, nfc(value)) for glob in globs)


def _path_under(paths: list[str]) -> Test:
    folders = tuple(map(addresses.parse_folder, paths))
    return lambda value: (addresses.folder_of(value) or "").startswith(folders)


def _url_under(urls: list[str]) -> Test:
    bases = list(map(addresses.parse_url, urls))
    return lambda value: (
        (url := addresses.read_url(value)) is not None and any(b.includes(url) for b in bases)
    )


def _email_domain(domains: list[str]) -> Test:
    known = frozenset(map(addresses.parse_domain, domains))
    return lambda value: addresses.domain_of(value) in known


def _cidr(networks: list[str]) -> Test:
    known = list(map(addresses.parse_network, networks))
    return lambda value: (ip := addresses.read_ip(value)) is not None and any(ip in net for net in known)


_LIST_OPERATORS: dict[str, tuple[Callable[[list[Any]], Test], str]] = {
    "one_of": (_one_of, "one of"),
    "none_of": (_none_of, "none of"),
    "glob": (_glob, "like"),
    "path_under": (_path_under, "a path under"),
    "url_under": (_url_under, "a URL under"),
    "email_domain": (_email_domain, "an address at"),
    "cidr": (_cidr, "an IP address in"),
}
OPERATORS = frozenset([*_LIST_OPERATORS, "equals", "min", "max", "max_length", "each", "absent"])


class Constraint:
    """Built from the stored form of a constraint; raises if that is not one."""

    __slots__ = ("_tests", "each", "may_be_absent", "spec", "text")

    def __init__(self, spec: Json) -> None:
        self.spec = spec
        self.may_be_absent = spec.get("optional") is True or spec.get("absent") is True
        self.each = compile_constraint(spec["each"]) if "each" in spec else None
        parts = self._parts()
        self._tests = tuple(test for test, _ in parts)
        self.text = " and ".join(text for _, text in parts) + (" if given" if spec.get("optional") else "")

    def holds(self, value: Any) -> bool:
        if value is None:
            return self.may_be_absent
        for test in self._tests:  # noqa: SIM110 (all() takes twice as long, on every hop of every check)
            if not test(value):
                return False
        return True

    def _parts(self) -> list[tuple[Test, str]]:
        spec, parts = self.spec, list[tuple[Test, str]]()
        if unknown := spec.keys() - OPERATORS - {"optional"}:
            raise ValueError(f"unknown operators: {sorted(unknown)}")
        if "absent" in spec:
            parts.append((lambda value: False, "left out"))
        if "equals" in spec:
            parts.append((_one_of([spec["equals"]]), f"equal to {_shown([spec['equals']])}"))
        if "min" in spec or "max" in spec:
            low, high = spec.get("min", -math.inf), spec.get("max", math.inf)
            wording = f"at least {low}" if "max" not in spec else f"at most {high}"
            wording = f"from {low} to {high}" if "min" in spec and "max" in spec else wording
            bounds = [bound if math.isinf(bound) else exact(bound) for bound in (low, high)]
            parts.append((_between(*bounds), wording))
        if "max_length" in spec:
            parts.append((_max_length(spec["max_length"]), f"no longer than {spec['max_length']}"))
        for operator, (build, wording) in _LIST_OPERATORS.items():
            if operator in spec:
                parts.append((build(stored_list(spec[operator])), f"{wording} {_shown(spec[operator])}"))
        if self.each:
            parts.append((self._every_item_holds, f"a list with each item {self.each.text}"))
        return parts

    def _every_item_holds(self, value: Any) -> bool:
        # To many tools an empty list means "all", so it counts as left out.
        assert self.each is not None
        return type(value) is list and (all(map(self.each.holds, value)) if value else self.may_be_absent)


def stored_list(items: Any) -> list[Any]:
    """Guards stored data: a string where a list belongs would be read letter by letter."""
    if type(items) is not list:
        raise TypeError("expected a list")
    return items


def _shown(values: list[Any]) -> str:
    return listing([to_json(value) for value in values])


def compile_constraint(spec: Json) -> Constraint:
    return _compile(to_json(spec))


@lru_cache(maxsize=4096)
def _compile(text: str) -> Constraint:
    return Constraint(from_json(text))
