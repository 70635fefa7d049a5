"""Whether a resource pattern can match anything that some tools' calls name."""

import re
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from narrowgate.graph.base.errors import KeyPath, quoted
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.spelling import did_you_mean, nearest, slip_for
from narrowgate.graph.base.work import Work
from narrowgate.graph.gaps.gaps import Gap
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.narrowing.resources import contained, overlaps
from narrowgate.graph.rights.fillings import names_made_by
from narrowgate.graph.rights.patterns import ANY_DEPTH, EVERYTHING, Pattern, compile_patterns
from narrowgate.graph.rights.tools import Template

_DRIVE = re.compile(r"(?<=:)(?:[A-Za-z*]|UNC):(?:/|$)")


class _Shape(NamedTuple):
    """The names that one template gives."""

    template: str
    names: Pattern
    lower: tuple[bool, ...]  # for each segment, whether it is always in lower case; the last goes on
    takes_drives: bool


class _Reach(NamedTuple):
    by_kind: dict[str, list[_Shape]]
    untemplated: frozenset[str]  # `tool:NAME` for each tool whose caller names the resource
    is_recursive: bool


class Resources:
    """Remembers what it reads, so the graph must not change under it."""

    def __init__(self, graph: TenantGraph, work: Work, containers: Collection[str]) -> None:
        self.graph, self.work, self._declared = graph, work, containers
        self._reach, self._kinds_below = cache(self._reach_of), cache(self._find_kinds_below)

    def gaps(self, text: str, tools: tuple[str, ...], path: KeyPath, *, is_ban: bool) -> Iterator[Gap]:
        """A ban also reaches through containers, and below what a recursive tool names."""
        meanings, reach = compile_patterns((text,)).all, self._reach(tools, is_ban)
        pattern = meanings[0]
        if text == EVERYTHING or any(self._fits(meaning, reach) for meaning in meanings):
            return
        if is_ban and self._contains(pattern, reach):
            return
        kind, rest = pattern.kind, text.partition(":")[2]
        if shapes := reach.by_kind.get(kind):
            relative = re.sub(r"^(~[^/]*|\$\w+)?/", "", rest)
            tried = (text.lower(), f"{kind}:{relative}", f"{kind}:{ANY_DEPTH}/{relative}")
            meant = next((other for other in tried if self._fits(Pattern(other), reach)), None)
            templates = listing([shape.template for shape in shapes])
            problem = f"{quoted(text)} matches no name that {templates} can give"
            yield Gap(problem + did_you_mean(meant), path, True, meant, misfits_a_template=True)
        elif kind == "tool" and reach.untemplated:
            if not any(map(pattern.matches, reach.untemplated)):
                meant = slip_for(text, reach.untemplated)
                problem = f"{quoted(text)} is not the resource of {listing(tools)}"
                yield Gap(problem + did_you_mean(meant), path, bool(meant) or rest in self.graph.tools, meant)
        else:
            may_contain = is_ban and kind in self._container_kinds
            slip = None if may_contain else slip_for(kind, reach.by_kind)
            if slip or not reach.untemplated:
                meant = slip or nearest(kind, reach.by_kind)
                problem = f"the templates of {listing(tools)} name nothing that {quoted(text)} covers"
                hint = did_you_mean(meant and f"{meant}:{rest}")
                yield Gap(problem + hint, path, not may_contain, slip)

    def _reach_of(self, names: tuple[str, ...], is_ban: bool) -> _Reach:
        self.work.spend(len(names))
        tools = [self.graph.tools[name] for name in names]
        shapes = {(t.text, is_ban and tool.recursive): t for tool in tools for t in tool.templates}
        by_kind: dict[str, list[_Shape]] = {}
        for (_, is_recursive), template in shapes.items():
            shape = _shape(template, is_recursive)
            by_kind.setdefault(shape.names.kind, []).append(shape)
        untemplated = frozenset(f"tool:{tool.name}" for tool in tools if not tool.templates)
        return _Reach(by_kind, untemplated, is_ban and any(tool.recursive for tool in tools))

    def _fits(self, pattern: Pattern, reach: _Reach) -> bool:
        return any(
            all(
                segment == segment.lower() or not shape.lower[min(at, len(shape.lower) - 1)]
                for at, segment in enumerate(both.segments)
            )
            for shape in reach.by_kind.get(pattern.kind, ())
            for both in overlaps(_rooted(pattern) if shape.takes_drives else pattern, shape.names, self.work)
        )

    def _contains(self, pattern: Pattern, reach: _Reach) -> bool:
        """Whether it matches a container of what the tools name, or what a recursive one finds inside."""
        kinds = self._kinds_below(pattern.text)
        return kinds is not None and (reach.is_recursive or not reach.by_kind.keys().isdisjoint(kinds))

    def _find_kinds_below(self, text: str) -> set[str] | None:
        """None if the pattern matches no container, and nothing that is in one."""
        containers = self.graph.containers
        below = list(contained(containers, [Pattern(text)], self.work))
        self.work.spend(len(below) // 8)
        inside = (edge.target for name in below for edge in containers.leaving(name))
        return set(map(_kind, inside)) if below else None

    @cached_property
    def _container_kinds(self) -> set[str]:
        """Types that hold others, or may: grants name them, and no template does."""
        graph = self.graph
        grants = (grant for rules in graph.grants.values() for grant in rules.every())
        granted = {pattern.kind for grant in grants for pattern in grant.resources.all}
        made = {_kind(template.text) for tool in graph.tools.values() for template in tool.templates}
        holding = (*self._declared, *(name for name, held in graph.containers.graph.items() if held))
        return (granted - made - {"tool"}).union(map(_kind, holding))


def _kind(name: str) -> str:
    return name.partition(":")[0]


def _rooted(pattern: Pattern) -> Pattern:
    """With a root in the place of a Windows drive, or of what starts a share."""
    drive = _DRIVE.match(pattern.text, len(pattern.kind) + 1)
    return Pattern(f"{pattern.kind}:/{pattern.text[drive.end() :]}") if drive else pattern


def _shape(template: Template, is_recursive: bool) -> _Shape:
    names = names_made_by(template)
    path = template.fields[-1].path if names.segments == [ANY_DEPTH] else None  # if that is the whole name
    text = {"abs": f"{names.kind}:/{ANY_DEPTH}", "rel": f"{names.kind}:*/{ANY_DEPTH}", None: names.text}[path]
    fills = ["x" if field.lower else "X" for field in template.fields]
    sample = "".join(literal + fill for literal, fill in zip(template.literals, [*fills, ""], strict=True))
    lower = [segment == segment.lower() for segment in sample.split("/")]
    if is_recursive and not text.endswith(ANY_DEPTH):
        text, lower = f"{text}/{ANY_DEPTH}", [*lower, False]
    return _Shape(template.text, Pattern(text), tuple(lower), path == "abs")
