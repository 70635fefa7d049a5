"""What the console's inbox and tree of tasks need to know, beyond what the operations return."""

from collections import Counter
from functools import cache
from itertools import islice
from typing import cast

from narrowgate.api.gate.policy import PolicyCalls
from narrowgate.api.gate.tasks import TaskCalls
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.approval import Approval
from narrowgate.graph.base.errors import InvalidInput, Refused
from narrowgate.graph.base.names import parse_task_id
from narrowgate.graph.base.records import FlowRecord
from narrowgate.graph.base.values import Json, to_json
from narrowgate.graph.changes.approvals import would_complete
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.rules.flow_text import vouched_lines

_SHOWN_TASKS = 2000
_REJECTIONS_SHOWN, _REJECTIONS_READ, _REJECTIONS_SINCE = 3, 200, 7 * 86400 * times.SECOND


def waiting(gate: PolicyCalls, person: str | None) -> list[Json]:
    """Each pending approval, oldest first, with the answers that this person could give. It reads no rows."""
    engine = gate._engine
    with engine.reading() as now:
        graph = engine.graph
        pending = [
            data for edge in graph.waits.approvals.values() if (data := edge.carried())["state"] == "pending"
        ]
        known: dict[str, Json] = {}

        def options(data: Json) -> Json:
            """Approvals with the same terms, principal and answers so far take the same answers."""
            key = to_json([data["terms"], data["principal"], data["approved_by"]])
            if key not in known:
                found: Json = {"decisions": [], "is_last": False, "why_not": None}
                known[key] = found
                for decision in ("rejected", "approved") if person else ():
                    try:
                        found["is_last"] = would_complete(graph, now, data, str(person), decision)
                        found["decisions"].append(decision)
                    except Refused as refusal:
                        if decision in data["terms"]["allowed_decisions"]:
                            found["why_not"] = refusal.message
            return known[key]

        return [
            options(data)
            | {
                "id": data["id"],
                "approved_by": data["approved_by"],
                "ends_run": data["task"] is not None and data["terms"]["on_reject"] == "stop_run",
                "may_remember": "unvouched" in data,
            }
            for data in pending
        ]


def requests(gate: PolicyCalls, ids: list[str]) -> list[Json]:
    """These approvals, with where their targets came from, and the last week's rejections like them."""
    if len(ids) > limits.DEFAULT_PAGE:
        raise InvalidInput(f"the list is over the limit of {limits.DEFAULT_PAGE} approvals")
    engine, approvals = gate._engine, [gate.approval(each) for each in ids]
    with engine.reading() as now:
        rejected = engine.approvals.ended_since("rejected", now - _REJECTIONS_SINCE, _REJECTIONS_READ)[::-1]

    def described(asked: Approval) -> Json:
        like = (other for other in rejected if asked.state == "pending" and _are_related(asked, other))
        return asked.to_dict() | {
            "vouched": vouched_lines(cast("FlowRecord", asked.flow)) if asked.flow else [],
            "rejected_before": [other.to_dict() for other in islice(like, _REJECTIONS_SHOWN)],
        }

    return list(map(described, approvals))


def _are_related(one: Approval, other: Approval) -> bool:
    """In the same run, or of the same tool for the same person or resource."""
    if one.chain and other.chain and one.chain[0]["task"] == other.chain[0]["task"]:
        return True
    shares_resource = not set(one.resources).isdisjoint(other.resources)
    return one.action == other.action and (one.principal == other.principal or shares_resource)


def task_tree(gate: TaskCalls, search: str = "", chosen: str = "") -> Json:
    """The newest live tasks that match or lie below a match, the chosen one, and all above them."""
    engine, wanted = gate._engine, search.strip().casefold()

    @cache
    def matches(node: TaskNode) -> bool:
        return any(wanted in name.casefold() for name in (node.id, node.agent, node.principal))

    with engine.reading() as now:
        live = sorted(engine.graph.tasks.live(now), key=lambda node: -node.edge.id)
        below = Counter(above.id for node in live for above in node.above)
        found = [node for node in live if matches(node)]
        found += (node for node in live if not matches(node) and any(map(matches, node.above)))
        kept = found[:_SHOWN_TASKS] + [node for node in live if node.id == chosen]
        shown = sorted({hop for node in kept for hop in node.chain}, key=lambda node: node.edge.id)
        items = [
            gate._described(node, now).to_dict() | {"below": below[node.id], "matches": matches(node)}
            for node in shown
        ]
        return {"items": items, "live": len(live), "complete": len(found) <= _SHOWN_TASKS}


def tasks_below(gate: TaskCalls, task: str) -> int:
    """How many other tasks would end with this one."""
    engine = gate._engine
    with engine.reading():
        return len(engine.graph.tasks.subtree(parse_task_id(task))) - 1
