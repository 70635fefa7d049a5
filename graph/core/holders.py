"""Whether a task, and everyone on its chain, may act at all."""

from collections.abc import Iterable, Sequence

from narrowgate.graph.base import times
from narrowgate.graph.base.names import is_agent
from narrowgate.graph.core.bans import bans_on_every_resource
from narrowgate.graph.live.holder import Holder
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.patterns import EVERYTHING

Denial = tuple[str, str]  # a reason, and its message


def chain_fault(
    graph: TenantGraph, subject: str, task_id: str | None, task: TaskNode | None, now: int
) -> Denial | None:
    """Why `subject` cannot act in this task, or without one."""
    if task_id is None:
        if is_agent(subject):
            return "task_required", f"{subject} is an agent, and acts only in a task"
        return None
    if task is None:
        return "unknown_task", f"{graph.node} has no {task_id}"
    if subject != task.agent:
        return "not_assignee", f"{task.id} is performed by {task.agent}, not by {subject}"
    if task.closed:
        with_it = "" if task.closed == task.id else f", and {task.id} with it"
        way_out = task.way_afresh * (task.closed == task.root.id)
        return "task_closed", f"{task.closed} was closed{with_it}{task.why_closed}{way_out}"
    if now >= task.expires_at or task.expired:
        if task.root.conversation:  # a load may have ended it early
            return "task_expired", f"{task.id} has ended; call again, in the task that its profile renews"
        way_out = task.way_afresh * (task.expires_at == task.root.expires_at)
        return "task_expired", f"{task.id} ended at {times.to_text(task.expires_at)}{way_out}"
    return None


def outsider(graph: TenantGraph, holders: Iterable[Holder]) -> Denial | None:
    for holder in holders:
        if not holder.is_member:
            return "not_member", f"{holder.name} is not a member of {graph.node}"
    return None


def holder_fault(graph: TenantGraph, names: Sequence[str], now: int) -> Denial | None:
    """Why one of them can do nothing at all."""
    holders = graph.holders(names, now)
    if fault := outsider(graph, holders):
        return fault
    for holder in holders:
        for ban in bans_on_every_resource(holder, now):
            if EVERYTHING in ban.actions:
                return "banned", f"{holder.name} is banned from everything by {ban.edge.label}"
    return None
