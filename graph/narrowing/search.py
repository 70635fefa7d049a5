"""The search for a call. Each one found is put to the matchers that `check` uses, so it is always real."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from narrowgate.graph.errors import InvalidInput, Witness
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.narrowing.arguments import find_arguments, samples
from narrowgate.graph.narrowing.resources import Rivals, instances, overlaps
from narrowgate.graph.narrowing.work import Work
from narrowgate.graph.rights.patterns import EVERYTHING, Pattern
from narrowgate.graph.rights.permissions import Permission, PermissionIndex
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.values import Json, parse_object

Permissions = PermissionIndex[Permission]
_ANYTHING = Pattern(EVERYTHING)


class Search:
    def __init__(self, graph: TenantGraph, work: Work | None = None) -> None:
        self.graph = graph
        self.work = work or Work()
        self._rivals: dict[Permissions, Rivals] = {}

    def find_call(
        self,
        tool: Tool,
        inside: Sequence[Permissions],
        outside: Permissions,
        *,
        read: Callable[[Permission], Permission] = lambda permission: permission,
        try_first: Iterable[str] = (),
    ) -> Witness | None:
        """A call of `tool` that each of `inside` admits and `outside`, as `read` changes it, does not."""
        if not all(inside):
            return None
        tried: set[object] = set()
        ties_resource = bool(tool.fields) and any(
            _constrains_fields(tool, p) for group in inside for p in group
        )
        resources = [try_first, self._resources(tool, inside, outside)]
        if ties_resource:
            resources.append(self._named_by_constraints(tool, inside))
        for resource in (name for names in resources for name in names):
            lineage = self.graph.containers.above(resource)
            groups = [self._covering(group, lineage) for group in inside]
            if not all(groups):
                continue
            rivals = self._covering(outside, lineage)
            fields = _fields_naming(tool, resource) if ties_resource else {}
            if (case := (*groups, rivals, resource if ties_resource else None)) in tried:
                continue
            tried.add(case)
            for args in find_arguments(groups, list(map(read, rivals)), fields, self.work):
                if tool.is_bound_by(args):
                    args = {name: values[0] for name, values in fields.items()} | args
                if witness := self._confirm(tool, resource, args, inside, outside, read):
                    return witness
        return None

    def examples(self, tool: Tool, permissions: Permissions) -> Iterator[str]:
        """Resources that these permissions cover, the most natural for the tool first."""
        return self._resources(tool, [permissions], PermissionIndex())

    def _covering(self, permissions: Permissions, lineage: Iterable[str]) -> tuple[Permission, ...]:
        near = permissions.near(lineage)
        self.work.spend(1 + sum(1 + len(p.resources.texts) // 32 if p.resources else 1 for p in near))
        return tuple(permission for permission in near if permission.covers(lineage))

    def _confirm(
        self,
        tool: Tool,
        resource: str,
        args: Json,
        inside: Sequence[Permissions],
        outside: Permissions,
        read: Callable[[Permission], Permission],
    ) -> Witness | None:
        try:
            args = parse_object(args, "args")
            resources = tool.resources(resource, args)
        except InvalidInput:
            return None
        lineages = [self.graph.containers.above(name) for name in resources]

        def admits(permissions: Permissions, read: Callable[[Permission], Permission] = lambda p: p) -> bool:
            return all(
                any(read(p).admits_args(args) for p in self._covering(permissions, ln)) for ln in lineages
            )

        is_real = (tool.args is None or tool.args.issuperset(args)) and all(map(admits, inside))
        if is_real and not admits(outside, read):
            return Witness(tool.name, resource if resource in resources else resources[0], args)
        return None

    def _resources(self, tool: Tool, inside: Sequence[Permissions], outside: Permissions) -> Iterator[str]:
        """Names that stand for all that every one of `inside` covers, the cheapest to find first."""
        if outside not in self._rivals:
            self._rivals[outside] = Rivals.of(_patterns(outside))
        rivals, containers = self._rivals[outside], self.graph.containers

        def fill(patterns: Iterable[Pattern]) -> Iterator[str]:
            for pattern in patterns:
                if pattern.text == EVERYTHING:
                    yield from fill([Pattern("*".join(t.literals)) for t in tool.templates])
                    yield f"tool:{tool.name}"
                yield from instances(pattern, rivals, containers, self.work)

        stated = [
            patterns for patterns in map(_patterns, inside) if {p.text for p in patterns} != {EVERYTHING}
        ]
        self.work.spend(sum(map(len, stated)) // 8)
        for patterns in stated or [[_ANYTHING]]:
            yield from fill(patterns)
        if len(stated) < 2:
            return
        # A name that several lists cover may be the plainest example of none of them.
        common = stated[0]
        for patterns in stated[1:]:
            both = (p for one in common for other in patterns for p in overlaps(one, other, self.work))
            common = list({pattern.text: pattern for pattern in both}.values())
        yield from fill(common)
        patterns = min(stated, key=lambda patterns: sum(not pattern.is_literal for pattern in patterns))
        tops = [pattern.text for pattern in patterns if pattern.is_literal]
        for pattern in (pattern for pattern in patterns if not pattern.is_literal):
            self.work.spend(len(containers.graph) // 8)
            tops += filter(pattern.matches, containers.graph)
        yield from containers.below(tops)

    def _named_by_constraints(self, tool: Tool, inside: Sequence[Permissions]) -> Iterator[str]:
        """Where a constraint binds the one field of a template, its samples name resources too."""
        for template in (template for template in tool.templates if len(template.fields) == 1):
            name = template.fields[0].steps[0]
            for value in samples(
                [p.args[name] for group in inside for p in group if name in p.args], self.work
            ):
                try:
                    yield from template.fill({name: value})
                except InvalidInput:
                    continue


def _patterns(permissions: Permissions) -> list[Pattern]:
    found = (pattern for p in permissions for pattern in (p.resources.all if p.resources else [_ANYTHING]))
    return list({pattern.text: pattern for pattern in found}.values())


def _constrains_fields(tool: Tool, permission: Permission) -> bool:
    return any(name.split(".")[0] in tool.field_arguments for name in permission.args)


def _fields_naming(tool: Tool, resource: str) -> dict[str, list[Any]]:
    """The values of top-level arguments that would fill the tool's templates to give `resource`."""
    found: dict[str, list[Any]] = {}
    for template in tool.templates:
        # Possessive, up to the next literal: it may miss a filling, but it cannot backtrack.
        gaps = (
            (".++" if field.path else f"[^/{re.escape(literal[:1])}]++", re.escape(literal))
            for field, literal in zip(template.fields, template.literals[1:], strict=True)
        )
        match = re.fullmatch(
            re.escape(template.literals[0]) + "".join(f"({g}){after}" for g, after in gaps), resource
        )
        for field, text in zip(template.fields, match.groups() if match else (), strict=False):
            values: list[Any] = [text, int(text)] if re.fullmatch(r"0|[1-9][0-9]{0,17}", text) else [text]
            if field.steps[1:] in ((), ("[]",)):
                found[field.steps[0]] = [[value] for value in values] if field.steps[1:] else values
    return found
