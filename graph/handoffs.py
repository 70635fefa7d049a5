"""Starting, handing on and closing tasks.

The walk already keeps a task within all that is above it. Refusing a bad handoff here is a second
guard, which gives its author a useful answer.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Protocol

from narrowgate.graph import limits, times
from narrowgate.graph.draft import Draft
from narrowgate.graph.edges import CALL, EXPIRY
from narrowgate.graph.errors import Fault, InvalidInput, Refused
from narrowgate.graph.holders import chain_fault, holder_fault
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.names import is_person
from narrowgate.graph.narrowing.compare import find_warnings, find_widening, given_up, held_tools
from narrowgate.graph.narrowing.search import Search
from narrowgate.graph.narrowing.work import TooComplex
from narrowgate.graph.policy.active import check_handoff
from narrowgate.graph.policy.findings import Actor
from narrowgate.graph.prose import listing
from narrowgate.graph.rights.permissions import Scope
from narrowgate.graph.specs import HandoffSpec, StartSpec, TaskSpec
from narrowgate.graph.values import Json, digest
from narrowgate.graph.writes import check_constrained_arguments


class History(Protocol):
    """What the store knows of tasks that have left memory."""

    def find_task(self, task: str) -> TaskNode | None: ...

    def has_task(self, task: str) -> bool: ...


def start(draft: Draft, history: History, spec: StartSpec, task_id: str, owner: str = CALL) -> TaskNode:
    _check_holders(draft, (spec.principal, spec.agent))
    scope = _fix_actions(draft.graph, spec)
    if earlier := _made_by_the_same_call(history, spec, task_id):
        return earlier
    data = spec.stored("id", "principal", "agent", "scope", "ttl", "expires_at") | {
        "scope": scope,
        "origin": spec.origin or ("human" if is_person(spec.principal) else "system"),
        "max_handoffs": limits.DEFAULT_HANDOFFS if spec.max_handoffs is None else spec.max_handoffs,
        "warnings": find_warnings(draft.graph, Scope(scope), ()),
        "request": request_digest(spec),
    }
    end = _end(spec, draft.now, default=draft.now + times.HOUR)
    return _add_task(draft, spec.principal, "starts", task_id, spec.agent, data, end, owner)


def delegate(
    draft: Draft,
    history: History,
    spec: HandoffSpec,
    task_id: str,
    owner: str = CALL,
    facts: Json | None = None,
) -> TaskNode:
    graph, parent = draft.graph, history.find_task(spec.task)
    if fault := chain_fault(graph, spec.by, spec.task, parent, draft.now):
        raise Refused(*fault)
    assert parent is not None
    _check_holders(draft, (*parent.holders, spec.to))
    scope = _fix_actions(graph, spec)
    if earlier := _made_by_the_same_call(history, spec, task_id):
        return earlier
    max_handoffs = _handoffs_left(parent, spec)
    end = _end(spec, draft.now, default=parent.expires_at)
    if end > parent.expires_at and spec.expires_at is not None:
        raise Refused(
            "outlives_parent", f"{parent.id} ends at {times.to_text(parent.expires_at)}; end no later"
        )
    stated = Scope(scope)
    narrowed = _narrow(graph, parent, stated, spec.clip)
    _check_budget(parent, spec)
    if spec.clip:
        scope = _clip(scope, held_tools(graph, parent.chain))
    receiver = Actor(spec.to, "agent", len(parent.chain), spec.pattern)
    tools = frozenset(action for permission in scope for action in permission["actions"])
    check_handoff(graph, parent, receiver, tools, not narrowed, facts or {})
    data = spec.stored("id", "task", "by", "to", "scope", "ttl", "expires_at") | {
        "scope": scope,
        "max_handoffs": max_handoffs,
        "narrowed": narrowed,
        "warnings": find_warnings(graph, stated, parent.chain),
        "request": request_digest(spec),
    }
    return _add_task(
        draft, parent.id, "delegates", task_id, spec.to, data, min(end, parent.expires_at), owner
    )


def close(draft: Draft, history: History, task_id: str, by: str = CALL) -> None:
    if task_id in draft.graph.tasks.edges:
        end_tree(draft, task_id, by)
        return
    task = history.find_task(task_id)
    if task is None:
        raise InvalidInput(f"{draft.graph.node} has no {task_id}")
    if not task.closed:
        # Its edges ended when it expired, so the closing is kept as an edge that is over at once.
        draft.end([draft.add(draft.edge(draft.graph.node, "closes", task_id, owner=by))], by)


def end_overdue(draft: Draft) -> None:
    """End the edges of tasks whose time is up: they leave memory, and no clock can bring them back."""
    for task_id in draft.graph.tasks.take_overdue(draft.now):
        end_tree(draft, task_id, EXPIRY)


def request_digest(spec: TaskSpec) -> str | None:
    """By which a repeat of the call is known. Only a call that names its task can be repeated."""
    return None if spec.id is None else digest(spec.stored())[:32]


def end_tree(draft: Draft, task_id: str, by: str) -> None:
    tasks = draft.graph.tasks
    draft.end([edge for name in reversed(tasks.subtree(task_id)) for edge in tasks.edges_of(name)], by)


def _check_holders(draft: Draft, holders: Sequence[str]) -> None:
    if fault := holder_fault(draft.graph, holders, draft.now):
        raise Refused(*fault)


def _fix_actions(graph: TenantGraph, spec: TaskSpec) -> list[Json]:
    """The scope as it is stored: each action pattern becomes the tools that it means now."""
    faults: list[Fault] = []
    for index, permission in enumerate(spec.scope):
        try:
            if permission.args:
                check_constrained_arguments(graph, permission.actions, permission.args)
        except InvalidInput as error:
            faults += error.under("scope", index)
    if unknown := set(spec.budget or ()) - {"steps", "cost"}:
        unknown -= {name for tool in graph.tools.values() for name in tool.charges}
        faults += (
            Fault("no tool charges this, and it is not steps or cost", ("budget", n)) for n in sorted(unknown)
        )
    if faults:
        raise InvalidInput(faults)
    meant = {pattern: graph.tools_meant_by(pattern) for pattern in {a for p in spec.scope for a in p.actions}}
    if empty := sorted(pattern for pattern, tools in meant.items() if not tools):
        raise Refused("unknown_tool", f"{graph.node} offers no tool that is meant by {listing(empty)}")
    return [p.stored() | {"actions": sorted({t for a in p.actions for t in meant[a]})} for p in spec.scope]


def _made_by_the_same_call(history: History, spec: TaskSpec, task_id: str) -> TaskNode | None:
    if spec.id is None or not history.has_task(task_id):
        return None
    earlier = history.find_task(task_id)
    if earlier is None or earlier.edge.carried().get("request") != request_digest(spec):
        raise Refused("id_taken", f"{task_id} was made by another call, and an id is never used again")
    return earlier


def _handoffs_left(parent: TaskNode, spec: HandoffSpec) -> int:
    if parent.max_handoffs == 0:
        raise Refused("handoff_limit", f"{parent.id} has no handoffs left")
    if spec.max_handoffs is not None and spec.max_handoffs >= parent.max_handoffs:
        raise Refused(
            "handoff_limit", f"a child of {parent.id} has at most {parent.max_handoffs - 1} handoffs"
        )
    return parent.max_handoffs - 1 if spec.max_handoffs is None else spec.max_handoffs


def _end(spec: TaskSpec, now: int, default: int) -> int:
    end = spec.end(now)
    if end is not None and end <= now:
        raise InvalidInput([Fault(f"{times.to_text(end)} has passed", ("expires_at",))])
    return default if end is None else end


def _narrow(graph: TenantGraph, parent: TaskNode, scope: Scope, clip: bool) -> list[str]:
    search = Search(graph)
    widening_is_ruled_out = False
    try:
        if not clip and (widening := find_widening(search, scope, parent.chain)):
            hop, witness = widening
            raise Refused("widens_scope", f"the new scope admits {witness}, which {hop.id} does not", witness)
        widening_is_ruled_out = True
        narrowed = given_up(search, scope, parent.chain)
    except TooComplex:
        if widening_is_ruled_out and parent.allow_same_scope:
            return ["may give up something: the scopes are too complex to compare in full"]
        limit = f"the limit of {limits.HANDOFF_STEPS} steps"
        raise Refused("too_complex", f"comparing the scopes takes more than {limit}; simplify them") from None
    if not narrowed and not parent.allow_same_scope:
        raise Refused("not_narrower", f"the new scope gives up no call of {parent.id}; leave something out")
    return narrowed


def _clip(scope: list[Json], held: set[str]) -> list[Json]:
    """Only the tools are cut here. The walk cuts resources and arguments, as it does for every scope."""
    clipped = (
        permission | {"actions": [a for a in permission["actions"] if a in held]} for permission in scope
    )
    return [permission for permission in clipped if permission["actions"]]


def _check_budget(parent: TaskNode, spec: HandoffSpec) -> None:
    for name, amount in (spec.budget or {}).items():
        for hop in parent.chain:
            if name in hop.budget and Decimal(amount) > Decimal(hop.budget[name]):
                raise Refused("exceeds_budget", f"{hop.id} has a limit of {hop.budget[name]} on {name}")


def _add_task(
    draft: Draft, source: str, relation: str, task_id: str, agent: str, data: Json, end: int, owner: str
) -> TaskNode:
    draft.add(draft.edge(source, relation, task_id, data=data, expires_at=end, owner=owner))
    draft.add(draft.edge(agent, "performs", task_id, owner=owner))
    task = draft.graph.tasks.get(task_id)
    assert task is not None
    return task
