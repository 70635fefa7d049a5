"""Grants and bans that are valid, but that reach less than their author probably thinks."""

import re
from collections.abc import Iterator

from narrowgate.graph import times
from narrowgate.graph.edges import Edge
from narrowgate.graph.errors import quoted
from narrowgate.graph.live.tenant import TenantGraph

_holds_a_second_name = re.compile(r"[ ,;][a-z][a-z0-9_-]*:").search


def cautions(graph: TenantGraph, rule: Edge, now: int) -> list[str]:
    """None of these is an error: a rule may come before its holder or its tools."""
    return [f"{rule.relation} {rule.label}: {doubt}" for doubt in _doubts(graph, rule, now)]


def _doubts(graph: TenantGraph, rule: Edge, now: int) -> Iterator[str]:
    data = rule.carried()
    if rule.source not in graph.members and rule.source != graph.node:
        yield f"{rule.source} is not a member of {graph.node}, nor a group with members"
    for action in data["actions"]:
        if action != "*" and not graph.tools_meant_by(action):
            yield f"{quoted(action)} means no tool that is offered"
    for resource in data["resources"]:
        if _holds_a_second_name(resource):
            yield f"{quoted(resource)} is read as one name; if it is several, list them one by one"
    if rule.expires_at is not None and rule.expires_at <= now:
        yield f"it ended at {times.to_text(rule.expires_at)}"
