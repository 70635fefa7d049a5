"""The one answer of a sealed handoff.

INVARIANT(bounded-answer): what comes back is built from `returns`, and no refusal quotes what was offered.
"""

from collections.abc import Mapping
from typing import Any

from narrowgate.graph.base.errors import InvalidInput, Refused
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.values import Json, identity, parse_json
from narrowgate.graph.changes import handoffs
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.changes.past import Past

_OUTSIDE = "outside_returns"


def close_with_answer(draft: Draft, past: Past, task_id: str, result: object) -> Json:
    """Giving the same answer again changes nothing."""
    task = past.find_task(draft.graph, task_id)
    if task is None:
        raise InvalidInput(f"{draft.graph.node} has no {task_id}")
    if task.is_archived:
        raise Refused("task_archived", f"{task_id} has ended and was archived, so it takes no result")
    returns = task.edge.carried().get("returns")
    if returns is None:
        raise Refused("not_sealed", f"{task_id} was handed on without returns, so it takes no result")
    if not isinstance(result, Mapping) or result.keys() != returns.keys():
        raise Refused(_OUTSIDE, f"the result must be an object with just {listing(list(returns))}")
    answer = {name: _accepted(name, allowed, result[name]) for name, allowed in returns.items()}
    key = f"answer:{task.edge.id}"
    if task.closed or task.expired:
        if identity(past.read_ledger(key)) != identity(answer):
            raise Refused("already_answered", f"{task_id} has ended, and takes no other answer")
        return answer
    draft.entries[key] = answer
    handoffs.close(draft, past, task_id)
    return answer


def _accepted(name: str, allowed: Json, given: object) -> Any:
    try:
        value = parse_json(given)
    except InvalidInput:
        value = []  # which nothing admits
    if "one_of" in allowed:
        for member in allowed["one_of"] if type(value) not in (list, dict) else ():
            if identity(member) == identity(value):
                return member
        raise Refused(_OUTSIDE, f"{name} must be one of the values that returns lists")
    if type(value) in (int, float) and value == int(value) and allowed["min"] <= value <= allowed["max"]:
        return int(value)
    raise Refused(_OUTSIDE, f"{name} must be a whole number from {allowed['min']} to {allowed['max']}")
