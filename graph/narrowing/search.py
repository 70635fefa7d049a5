"""The search for a call. Each one found is put to the matchers that `check` uses, so it is always real."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from narrowgate.graph.base.errors import InvalidInput, Witness
from narrowgate.graph.base.names import argument_steps, key_name, parse_name
from narrowgate.graph.base.values import Json, parse_object
from narrowgate.graph.base.work import Work, spend
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.narrowing.arguments import find_arguments, nest, samples
from narrowgate.graph.narrowing.resources import Rivals, contained, instances, overlaps
from narrowgate.graph.rights.fillings import field_values
from narrowgate.graph.rights.patterns import EVERYTHING, Pattern
from narrowgate.graph.rights.permissions import NO_PERMISSIONS, Permission, PermissionIndex
from narrowgate.graph.rights.tools import Tool

Permissions = PermissionIndex[Permission]
Reader = Callable[[Permission], Permission]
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
        read: Reader = lambda permission: permission,
        try_first: Iterable[str] = (),
    ) -> Witness | None:
        """A call of `tool` that each of `inside` admits and `outside`, as `read` changes it, does not."""
        if not all(inside):
            return None
        tried: set[object] = set()
        spend(sum(1 + p.size for group in inside for p in group) // 4)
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
            spend(sum(p.size for group in (*groups, rivals) for p in group))
            for args in find_arguments(groups, list(map(read, rivals)), fields, self.work):
                if tool.is_bound_by(args):
                    args = {name: values[0] for name, values in fields.items()} | args
                with suppress(InvalidInput):
                    args = parse_object(args, "args")
                    if touched := self._separates(tool, resource, args, inside, outside, read):
                        return Witness(tool.name, resource if resource in touched else touched[0], args)
        return None

    def has_plain_call(
        self, tool: Tool, inside: Sequence[Permissions], outside: Permissions = NO_PERMISSIONS
    ) -> bool:
        """A quick try at `find_call`, with the obvious calls of one permission. False proves nothing."""
        for permission in islice(inside[0], 1):
            spend(2 * len(permission.args))
            patterns = permission.resources.all if permission.resources else ()
            resource = _plain_resource(patterns[0].text if patterns else EVERYTHING)
            for end in (-1, 0) if resource else ():
                args = nest([(name, c.named[end]) for name, c in permission.args.items() if c.named])
                if self._separates(tool, resource, args, inside, outside):
                    return True
        return False

    def examples(self, tool: Tool, permissions: Permissions) -> Iterator[str]:
        """Resources that these permissions cover, the most natural for the tool first."""
        return self._resources(tool, [permissions], PermissionIndex())

    def _covering(self, permissions: Permissions, lineage: Iterable[str]) -> tuple[Permission, ...]:
        near = permissions.near(lineage)
        self.work.spend(1 + sum(permission.cost for permission in near))
        return tuple(permission for permission in near if permission.covers(lineage))

    def _separates(
        self,
        tool: Tool,
        resource: str,
        args: Json,
        inside: Sequence[Permissions],
        outside: Permissions,
        read: Reader | None = None,
    ) -> tuple[str, ...]:
        """What the call touches, if it fits the tool, and each of `inside` admits it but not `outside`."""
        try:
            resources = tool.resources(resource, args)
        except InvalidInput:
            return ()
        if tool.args is not None and not tool.args.issuperset(args):
            return ()
        is_outside = False
        for lineage in map(self.graph.containers.above, resources):
            for group in inside:
                if not self._admits(group, lineage, args):
                    return ()
            is_outside = is_outside or not self._admits(outside, lineage, args, read)
        return resources if is_outside else ()

    def _admits(
        self, permissions: Permissions, lineage: Iterable[str], args: Json, read: Reader | None = None
    ) -> bool:
        for permission in permissions.near(lineage):
            self.work.spend(permission.cost)
            if permission.covers(lineage) and (read(permission) if read else permission).admits_args(args):
                return True
        return False

    def _resources(self, tool: Tool, inside: Sequence[Permissions], outside: Permissions) -> Iterator[str]:
        """Names that stand for all that every one of `inside` covers, the cheapest to find first."""
        if outside not in self._rivals:
            spend(sum(2 * p.size for p in outside))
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
        yield from contained(containers, patterns, self.work)

    def _named_by_constraints(self, tool: Tool, inside: Sequence[Permissions]) -> Iterator[str]:
        """Where a constraint binds the one field of a template, its samples name resources too."""
        for template in (template for template in tool.templates if len(template.fields) == 1):
            key = template.fields[0].steps[0]
            name = key_name(key)
            for value in samples(
                [p.args[name] for group in inside for p in group if name in p.args], self.work
            ):
                try:
                    yield from template.fill({key: value})
                except InvalidInput:
                    continue


@lru_cache(maxsize=4096)
def _plain_resource(text: str) -> str:
    """A name that the pattern matches, or "" if its obvious filling is not a name."""
    try:
        return parse_name("other:x" if text == EVERYTHING else text.replace("**", "x").replace("*", "x"))
    except InvalidInput:
        return ""


def _patterns(permissions: Permissions) -> list[Pattern]:
    found = (pattern for p in permissions for pattern in (p.resources.all if p.resources else [_ANYTHING]))
    return list({pattern.text: pattern for pattern in found}.values())


def _constrains_fields(tool: Tool, permission: Permission) -> bool:
    return any(argument_steps(name)[0] in tool.field_arguments for name in permission.args)


def _fields_naming(tool: Tool, resource: str) -> dict[str, list[Any]]:
    """The values of top-level arguments that would fill the tool's templates to give `resource`."""
    found: dict[str, list[Any]] = {}
    for template in tool.templates:
        for field, values in field_values(template, resource):
            if field.steps[1:] in ((), ("[]",)):
                found[key_name(field.steps[0])] = [[value] for value in values] if field.steps[1:] else values
    return found
