"""The names that a search tries. Whether one is allowed is never decided here."""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, islice
from weakref import WeakKeyDictionary

from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.names import parse_name
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import Permission
from narrowgate.graph.rights.tools import Tool

# With the revision that they are of, so that each page of a search need not gather and sort them again.
_known: WeakKeyDictionary[TenantGraph, tuple[int, list[str]]] = WeakKeyDictionary()


def candidates(engine: Engine, sought: str, request: Request, after: str) -> Iterator[str]:
    """In order, from just past `after`. Call it while reading; the iterator may be used later."""
    graph = engine.graph
    if sought == "action":
        return iter(sorted(name for name in graph.tools if name > after))
    prefix = getattr(request, sought).partition(":")[0] + ":"
    tool = graph.tools.get(request.action)
    in_arguments = _in_arguments(tool, request.args) if tool else set()
    if sought == "subject":
        lists = [sorted(name for name in graph.members.graph if name.startswith(prefix))]
    elif tool and in_arguments and tool.is_bound_by(request.args):
        lists = [sorted(in_arguments)]  # any other name would be a resource_mismatch
    else:
        lists = [_known_resources(graph), sorted(in_arguments | _own_resources(engine, request))]
    merged = heapq.merge(*(_tail(names, prefix, after) for names in lists))
    return (name for name, _ in groupby(merged))


def _tail(names: list[str], prefix: str, after: str) -> Iterator[str]:
    for position in range(bisect_right(names, max(prefix, after)), len(names)):
        if not names[position].startswith(prefix):
            return
        yield names[position]


def _known_resources(graph: TenantGraph) -> list[str]:
    if graph not in _known or _known[graph][0] != graph.revision:
        names = {*graph.members.graph, *graph.containers.graph, *(f"tool:{name}" for name in graph.tools)}
        names.update(_literals(grant for held in graph.grants.values() for grant in held.compiled()))
        tuples = graph.relations.edges.values()
        related = {edge.target for edge in tuples} | {edge.source.partition("#")[0] for edge in tuples}
        # A relation model's objects need not be spelled as names are.
        for name in related - names:
            with suppress(InvalidInput):
                names.add(parse_name(name))
        _known[graph] = graph.revision, sorted(names)
    return _known[graph][1]


def _own_resources(engine: Engine, request: Request) -> set[str]:
    """Those that its scopes name, and those that placeholders give for its principal."""
    chain = Chain(request.subject, engine.find_task(request.task))
    personal = (grant for held in engine.graph.grants.values() for grant in held.bound_to(chain.holders[0]))
    return set(_literals([*personal, *(p for hop in chain.hops for p in hop.scope.permissions)]))


def _in_arguments(tool: Tool, args: Json) -> set[str]:
    """Empty if they do not fit the templates."""
    most, filled = limits.SEARCH_ARGUMENT_RESOURCES, (n for each in tool.templates for n in each.fill(args))
    try:
        names = list(islice(filled, most + 1))
    except InvalidInput:
        return set()
    if len(names) > most:
        raise InvalidInput(f"the arguments are over the limit of {most} resources for a search")
    return set(names)


def _literals(permissions: Iterable[Permission]) -> Iterator[str]:
    stated = (permission.resources for permission in permissions if permission.resources is not None)
    return (pattern.text for patterns in stated for pattern in patterns.all if pattern.is_literal)
