"""Starting, handing on and closing tasks.

The walk already keeps a task within all that is above it. Refusing a bad handoff here is a second
guard, which gives its author a useful answer.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from narrowgate.graph.base import limits, times
from narrowgate.graph.base.edges import CALL, EXPIRY
from narrowgate.graph.base.errors import Fault, InvalidInput, Refused
from narrowgate.graph.base.names import is_person
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.values import Json, digest, to_json, with_sorted_keys
from narrowgate.graph.base.work import TOO_COMPLEX, Allowance, TooComplex, spend
from narrowgate.graph.bundles.checkpoints import Actor
from narrowgate.graph.changes import flow
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.changes.past import Past
from narrowgate.graph.changes.specs import HandoffSpec, StartSpec, TaskSpec
from narrowgate.graph.changes.writes import check_constrained_arguments, pay_for_globs
from narrowgate.graph.core.holders import chain_fault, holder_fault
from narrowgate.graph.live.tasks import Read, TaskNode, compile_scope
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.narrowing.compare import (
    binding_hops,
    find_warnings,
    find_widening,
    given_up,
    held_tools,
)
from narrowgate.graph.narrowing.search import Search
from narrowgate.graph.rights.permissions import Permission, Scope
from narrowgate.graph.rights.placeholders import bound
from narrowgate.graph.rules.handoffs import check_handoff


class Review:
    """The costly part of making a task: its scope, read against the tools and the scopes above it.

    It holds while the tools, roles and containers do, so it can be done before the write lock is taken.
    """

    def __init__(self, graph: TenantGraph, spec: TaskSpec) -> None:
        self.vocabulary, self._graph, self._spec = graph.vocabulary, graph, spec
        self._scope: list[Json] | None = None
        self._own: Scope | None = None
        self._binding: list[TaskNode] | None = None
        self._narrowed: list[str] | None = None
        self._warnings: list[str] | None = None

    @property
    def scope(self) -> list[Json]:
        if self._scope is None:
            try:
                with Allowance():
                    self._scope = _fix_actions(self._graph, self._spec)
            except TooComplex:
                limit = f"the limit of {limits.MATCHING_STEPS} steps"
                message = f"matching the actions with the tools takes more than {limit}; use fewer globs"
                raise Refused(TOO_COMPLEX, message) from None
        return self._scope

    def compiled(self, principal: str) -> Scope:
        if self._own is None:
            self._own = compile_scope(self.scope, to_json(self.scope), principal)
        return self._own

    def _binding_of(self, chain: Sequence[TaskNode], own: Scope) -> list[TaskNode]:
        if self._binding is None:
            self._binding = binding_hops(self._graph, own, chain) if chain else []
        return self._binding

    def narrowed(self, parent: TaskNode, clip: bool) -> list[str]:
        if self._narrowed is None:
            own = self.compiled(parent.principal)
            could_widen = [] if clip else self._binding_of(parent.chain, own)
            self._narrowed = _narrow(self._graph, parent, own, could_widen)
        return self._narrowed

    def warnings(self, principal: str, chain: Sequence[TaskNode]) -> list[str]:
        if self._warnings is None:
            own = self.compiled(principal)
            self._warnings = find_warnings(self._graph, own, self._binding_of(chain, own))
            for permission in self.scope if len(own.permissions) < len(self.scope) else ():
                if bound(permission, principal) is None:
                    what = Permission(permission).describe()
                    self._warnings.append(f"{what} can never apply: {principal} cannot fill its placeholder")
        return self._warnings


class _NewTask(NamedTuple):
    data: Json
    end: int
    scope: Scope | None  # compiled, unless it was clipped since


def rehearse(
    graph: TenantGraph, now: int, past: Past, spec: StartSpec | HandoffSpec, task_id: str, facts: Json
) -> Review:
    """All of `make` but the change. It raises what that would, and needs no write lock."""
    review = Review(graph, spec)
    if isinstance(spec, StartSpec):
        _plan_start(graph, now, past, spec, task_id, review)
    else:
        _plan_handoff(graph, now, past, spec, task_id, facts, review)
    return review


def make(
    draft: Draft,
    past: Past,
    spec: StartSpec | HandoffSpec,
    task_id: str,
    owner: str = CALL,
    facts: Json | None = None,
    review: Review | None = None,
    notes: Json | None = None,
    phrases: flow.Phrases | None = None,
) -> TaskNode:
    """Start a root task, or hand one on. Its edge also carries the `notes`."""
    graph = draft.graph
    if review is None or review.vocabulary is not graph.vocabulary:
        review = Review(graph, spec)
    if isinstance(spec, StartSpec):
        source, relation, agent = spec.principal, "starts", spec.agent
        plan = _plan_start(graph, draft.now, past, spec, task_id, review)
    else:
        source, relation, agent = spec.task, "delegates", spec.to
        plan = _plan_handoff(graph, draft.now, past, spec, task_id, facts or {}, review)
    if isinstance(plan, TaskNode):
        return plan  # the same call made it before
    # The scope, which is most of it, is in order already.
    data = with_sorted_keys(plan.data | (notes or {}) | {"scope": None}) | {"scope": plan.data["scope"]}
    draft.add(draft.edge(source, relation, task_id, data=to_json(data), expires_at=plan.end, owner=owner))
    draft.add(draft.edge(agent, "performs", task_id, owner=owner))
    task = graph.tasks.get(task_id, read=Read(data, plan.scope) if plan.scope else None)
    assert task is not None
    if isinstance(spec, StartSpec):
        flow.tell(draft, past, task, spec, phrases)
    return task


def root_terms(spec: StartSpec, review: Review) -> Json:
    """Of what a root's edge carries, the part that decides."""
    return spec.stored("id", "principal", "agent", "scope", "ttl", "expires_at") | {
        "scope": review.scope,
        "origin": spec.origin or ("human" if is_person(spec.principal) else "system"),
        "max_handoffs": limits.DEFAULT_HANDOFFS if spec.max_handoffs is None else spec.max_handoffs,
    }


def _plan_start(
    graph: TenantGraph, now: int, past: Past, spec: StartSpec, task_id: str, review: Review
) -> _NewTask | TaskNode:
    _check_holders(graph, (spec.principal, spec.agent), now)
    terms = root_terms(spec, review)
    if earlier := _made_by_the_same_call(graph, past, spec, task_id):
        return earlier
    data = terms | {
        "warnings": [*review.warnings(spec.principal, ()), *flow.warnings_for(graph, spec)],
        "request": request_digest(graph, spec),
    }
    if spec.continues is not None:
        data["run"] = flow.run_continued(graph, past, spec.continues, spec.principal)
    return _NewTask(data, _end(spec, now, default=now + times.HOUR), review.compiled(spec.principal))


def _plan_handoff(
    graph: TenantGraph,
    now: int,
    past: Past,
    spec: HandoffSpec,
    task_id: str,
    facts: Json,
    review: Review,
) -> _NewTask | TaskNode:
    parent = past.find_task(graph, spec.task)
    if fault := chain_fault(graph, spec.by, spec.task, parent, now):
        raise Refused(*fault)
    assert parent is not None
    _check_holders(graph, (*parent.holders, spec.to), now)
    scope = review.scope
    if earlier := _made_by_the_same_call(graph, past, spec, task_id):
        return earlier
    max_handoffs = _handoffs_left(parent, spec)
    end = _end(spec, now, default=parent.expires_at)
    if end > parent.expires_at and spec.expires_at is not None:
        raise Refused(
            "outlives_parent", f"{parent.id} ends at {times.to_text(parent.expires_at)}; end no later"
        )
    narrowed = review.narrowed(parent, spec.clip)
    _check_budget(parent, spec)
    if spec.clip:
        scope = _clip(scope, held_tools(graph, parent.chain))
    receiver = Actor(spec.to, "agent", len(parent.chain), spec.pattern)
    tools = frozenset([action for permission in scope for action in permission["actions"]])
    try:
        with Allowance():
            check_handoff(graph, parent, receiver, tools, not narrowed, facts, past.read_ledger)
    except TooComplex:
        limit = f"the limit of {limits.MATCHING_STEPS} steps"
        raise Refused(TOO_COMPLEX, f"running the rules on these facts takes more than {limit}") from None
    data = spec.stored("id", "task", "by", "to", "scope", "ttl", "expires_at") | {
        "scope": scope,
        "max_handoffs": max_handoffs,
        "narrowed": narrowed,
        "warnings": review.warnings(parent.principal, parent.chain),
        "request": request_digest(graph, spec),
    }
    return _NewTask(
        data, min(end, parent.expires_at), None if spec.clip else review.compiled(parent.principal)
    )


def close(draft: Draft, past: Past, task_id: str, by: str = CALL) -> None:
    if task_id in draft.graph.tasks.edges:
        end_tree(draft, task_id, by)
        return
    task = past.find_task(draft.graph, task_id)
    if task is None:
        raise InvalidInput(f"{draft.graph.node} has no {task_id}")
    if not task.closed:
        # Its edges ended when it expired, so the closing is kept as an edge that is over at once.
        draft.end([draft.add(draft.edge(draft.graph.node, "closes", task_id, owner=by))], by)


def end_overdue(draft: Draft) -> None:
    """End the edges of tasks whose time is up: they leave memory, and no clock can bring them back."""
    for task_id in draft.graph.tasks.take_overdue(draft.now):
        end_tree(draft, task_id, EXPIRY)


def request_digest(graph: TenantGraph, spec: TaskSpec) -> str | None:
    """By which a repeat of the call is known. Only a call that names its task can be repeated."""
    if spec.id is None:
        return None
    if isinstance(spec, StartSpec) and (spec.request or spec.named):
        return graph.digest([spec.stored(), spec.request, spec.named])[:32]
    return digest(spec.stored())[:32]


def end_tree(draft: Draft, task_id: str, by: str) -> None:
    tasks = draft.graph.tasks
    draft.end([edge for name in reversed(tasks.subtree(task_id)) for edge in tasks.edges_of(name)], by)


def _check_holders(graph: TenantGraph, holders: Sequence[str], now: int) -> None:
    if fault := holder_fault(graph, holders, now):
        raise Refused(*fault)


def _fix_actions(graph: TenantGraph, spec: TaskSpec) -> list[Json]:
    """The scope as it is stored: each action pattern becomes the tools that it means now."""
    patterns = {pattern for permission in spec.scope for pattern in permission.actions}
    pay_for_globs(graph, patterns)
    meant = {pattern: graph.tools_meant_by(pattern) for pattern in patterns}
    spend(sum([len(meant[pattern]) for permission in spec.scope for pattern in permission.actions]) // 4)
    tools = [sorted({tool for pattern in p.actions for tool in meant[pattern]}) for p in spec.scope]
    if sum(map(len, tools)) > limits.RIGHT_VALUES:
        limit = f"the limit of {limits.RIGHT_VALUES} values"
        raise Refused(TOO_COMPLEX, f"with its actions as the tools that they mean, the scope is over {limit}")
    faults: list[Fault] = []
    for index, permission in enumerate(spec.scope):
        try:
            if permission.args:
                check_constrained_arguments(graph, tools[index], permission.args)
        except InvalidInput as error:
            faults += error.under("scope", index)
    if spec.budget and (unknown := spec.budget.keys() - {"steps", "cost"}):
        unknown -= {name for tool in graph.tools.values() for name in tool.charges}
        faults += (
            Fault("no tool charges this, and it is not steps or cost", ("budget", n)) for n in sorted(unknown)
        )
    if faults:
        raise InvalidInput(faults)
    if empty := sorted([pattern for pattern in patterns if not meant[pattern]]):
        raise Refused("unknown_tool", f"{graph.node} offers no tool that is meant by {listing(empty)}")
    return [
        with_sorted_keys(p.stored("actions") | {"actions": a}) for p, a in zip(spec.scope, tools, strict=True)
    ]


def _made_by_the_same_call(graph: TenantGraph, past: Past, spec: TaskSpec, task_id: str) -> TaskNode | None:
    if spec.id is None or not past.has_task(graph, task_id):
        return None
    earlier = past.find_task(graph, task_id)
    if earlier is None or earlier.edge.carried().get("request") != request_digest(graph, spec):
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


def _narrow(graph: TenantGraph, parent: TaskNode, scope: Scope, could_widen: Sequence[TaskNode]) -> list[str]:
    search = Search(graph)
    widening_is_ruled_out = False
    try:
        with Allowance():
            if could_widen and (widening := find_widening(search, scope, could_widen)):
                hop, witness = widening
                message = f"the new scope admits {witness}, which {hop.id} does not"
                raise Refused("widens_scope", message, witness)
            widening_is_ruled_out = True
            narrowed = given_up(search, scope, parent.chain)
    except TooComplex:
        if widening_is_ruled_out and parent.allow_same_scope:
            return ["may give up something: the scopes are too complex to compare in full"]
        limit = (
            f"the limit of {limits.HANDOFF_STEPS if search.work.left < 0 else limits.MATCHING_STEPS} steps"
        )
        raise Refused(TOO_COMPLEX, f"comparing the scopes takes more than {limit}; simplify them") from None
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
