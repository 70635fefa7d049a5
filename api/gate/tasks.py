"""Gate's calls that start, hand on, close and list tasks."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from narrowgate.api.gate import powers
from narrowgate.api.gate.base import GateBase, given
from narrowgate.api.gate.rights import Moment
from narrowgate.api.wire.operation import AGENT, READER, RUNTIME, Operation
from narrowgate.graph.base import times
from narrowgate.graph.base.errors import Refused
from narrowgate.graph.base.names import parse_name, parse_task_id
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.task import Duration, Scope, Task
from narrowgate.graph.base.values import Json, parse_object
from narrowgate.graph.changes import handoffs, profiles, sealed
from narrowgate.graph.changes.flow import phrases_of
from narrowgate.graph.changes.flow_specs import VouchSpec
from narrowgate.graph.changes.specs import HandoffSpec, StartSpec
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.rules.labels import labels_of

Named = Mapping[str, str | int | Sequence[str | int]]
Labels = str | Sequence[str] | frozenset[str]


def _age(node: TaskNode) -> str:
    return f"{node.edge.id:020}"


def _task_age(gate: GateBase, task: Task) -> str:
    with gate._engine.reading():
        node = gate._engine.find_task(task.id)
        return _age(node) if node else ""


def _tasks_after(
    gate: "TaskCalls", after: str | None, count: int | None, agent: object = None, principal: object = None
) -> list[Task]:
    engine = gate._engine
    agent, principal = (None if name is None else parse_name(name) for name in (agent, principal))
    with engine.reading() as now:
        nodes = sorted(
            (age, node)
            for node in engine.graph.tasks.live(now)
            if agent in (None, node.agent) and principal in (None, node.principal)
            if (age := _age(node)) > (after or "")
        )
        return [gate._described(node, now) for _, node in counted(nodes[:count], "listing tasks")]


class TaskCalls(GateBase):
    @Operation("POST /v1/tasks", RUNTIME)
    def start_task(
        self,
        *,
        principal: str | None = None,
        agent: str | None = None,
        scope: Scope | None = None,
        id: str | None = None,
        origin: str | None = None,
        ttl: Duration | None = None,
        expires_at: Moment | None = None,
        max_handoffs: int | None = None,
        allow_same_scope: bool = False,
        budget: Mapping[str, Any] | None = None,
        environment: str | None = None,
        request: str | None = None,
        named: Named | None = None,
        labels: Labels | None = None,
        continues: str | Task | None = None,
        profile: str | None = None,
        conversation: str | None = None,
        afresh: bool = False,
    ) -> Task:
        """Set an agent to work for a person or a service, for an hour unless told otherwise.

        `request`, `named` and `labels` are as in `vouch`. `continues` shares those of an earlier run.
        A `profile` stands for the principal, the agent, the scope and the other terms. With `conversation`,
        it gives that conversation's task, which is renewed once it has expired, or started `afresh`.
        """
        stated = {name: value for name, value in locals().items() if value is not False}
        if profile is not None or conversation is not None or afresh is not False:
            return self._from_profile(given(profiles.FromProfile, stated))
        spec = given(StartSpec, stated)
        about = {"subject": spec.principal, "principal": spec.principal}
        return self._make_task("start_task", spec, about, {})

    @Operation("POST /v1/tasks/delegate", AGENT, confine=powers.as_giver)
    def delegate(
        self,
        task: str | Task,
        *,
        by: str,
        to: str,
        scope: Scope,
        id: str | None = None,
        ttl: Duration | None = None,
        expires_at: Moment | None = None,
        max_handoffs: int | None = None,
        clip: bool = False,
        budget: Mapping[str, Any] | None = None,
        pattern: str | None = None,
        facts: Mapping[str, Any] | None = None,
        returns: Mapping[str, Any] | None = None,
    ) -> Task:
        """Hand part of a task to an agent. Raises Refused unless the scope is narrower.

        `returns` seals it: it only reads, keeps `untrusted` to itself, and answers through `close_task`.
        """
        spec = given(HandoffSpec, locals(), "facts")
        about = {"subject": spec.by, "task": spec.task}
        return self._make_task("delegate", spec, about, parse_object(facts, "facts"))

    @Operation("POST /v1/tasks/vouch", RUNTIME)
    def vouch(
        self,
        task: str | Task,
        *,
        request: str | None = None,
        named: Named | None = None,
        labels: Labels | None = None,
    ) -> Task:
        """Tell a run its person's own words, values by kind that it may send to, or labels that it has."""
        told = given(VouchSpec, locals(), "task")
        from narrowgate.graph.engine import vouching

        engine, task_id = self._engine, parse_task_id(task)
        phrases = phrases_of(engine.graph, told.request)
        with engine.writing("vouch") as draft:
            node = engine.known_task(task_id)
            warnings = vouching.vouch(engine, draft, node, told, phrases)
            described = self._described(node, draft.now, draft.entries)
            return replace(described, warnings=[*described.warnings, *warnings])

    @Operation("POST /v1/tasks/close", AGENT, confine=powers.closing, key="result")
    def close_task(self, task: str | Task, *, result: Mapping[str, Any] | None = None) -> Json | None:
        """End a task and all below it, for good. A sealed one's `result` comes back, if it is admitted."""
        engine, task_id = self._engine, parse_task_id(task)
        with engine.writing("close_task") as draft:
            if result is not None:
                return sealed.close_with_answer(draft, engine.history, task_id, result)
            handoffs.close(draft, engine.history, task_id)
            return None

    @Operation("GET /v1/tasks/show", READER)
    def task(self, task: str | Task) -> Task:
        """One task, live or ended."""
        engine, task_id = self._engine, parse_task_id(task)
        with engine.reading() as now:
            return self._described(engine.known_task(task_id), now)

    @Operation("GET /v1/tasks", READER, order=_task_age, items_after=_tasks_after, may_prove_long=True)
    def tasks(self, *, agent: str | None = None, principal: str | None = None) -> list[Task]:
        """The live tasks, oldest first."""
        return _tasks_after(self, None, None, agent, principal)

    def _from_profile(self, asked: profiles.FromProfile) -> Task:
        engine = self._engine
        try:
            with engine.reading() as now:
                node = profiles.going_on(engine.graph, engine.history, asked, now)
                task = None if node is None else self._described(node, now)
            if task is None:
                with engine.writing("start_task") as draft:
                    node = profiles.start(draft, engine.history, asked, asked.id or _new_id())
                    task = self._described(node, draft.now, draft.entries)
        except Refused as refusal:
            terms = profiles.terms_of(engine.graph, asked.profile)
            about = {"operation": "start_task", "subject": terms.principal, "principal": terms.principal}
            engine.log_refusal(refusal, None, about | {"request": terms.stored() | asked.stored()})
            raise
        if asked.request is None and not asked.named and task.labels.issuperset(asked.labels or ()):
            return task
        return self.vouch(task, request=asked.request, named=asked.named, labels=asked.labels)

    def _make_task(self, operation: str, spec: StartSpec | HandoffSpec, about: Json, facts: Json) -> Task:
        """A refusal is logged, with `about` to say who asked."""
        engine, task_id = self._engine, spec.id or _new_id()
        phrases = phrases_of(engine.graph, spec.request) if isinstance(spec, StartSpec) else None
        try:
            with engine.reading() as now:
                review = handoffs.rehearse(engine.graph, now, engine.history, spec, task_id, facts)
            with engine.writing(operation) as draft:
                made = handoffs.make(
                    draft, engine.history, spec, task_id, facts=facts, review=review, phrases=phrases
                )
                return self._described(made, draft.now, draft.entries)
        except Refused as refusal:
            details = {"operation": operation, **about, "request": spec.stored()}
            engine.log_refusal(refusal, about.get("task"), details)
            raise

    def _described(self, node: TaskNode, now: int, unwritten: Json | None = None) -> Task:
        engine, entries = self._engine, unwritten or {}
        labels = labels_of(engine.graph, node, lambda key: entries.get(key) or engine.ledger.read(key))
        return _task_of(node, now, frozenset(labels))


def _new_id() -> str:
    return f"task:{secrets.token_hex(12)}"


def _task_of(node: TaskNode, now: int, labels: frozenset[str]) -> Task:
    data, is_overdue = node.edge.carried(), node.expired or now >= node.expires_at
    return Task(
        id=node.id,
        principal=node.principal,
        agent=node.agent,
        parent=node.edge.source if node.above else None,
        origin=node.origin,
        state="closed" if node.closed else "expired" if is_overdue else "live",
        scope=data["scope"],
        expires_at=times.to_datetime(node.expires_at),
        max_handoffs=node.max_handoffs,
        budget=dict(node.budget),
        environment=node.environment,
        narrowed=data.get("narrowed", []),
        warnings=data.get("warnings", []),
        labels=labels,
        continues=data.get("continues"),
        returns=data.get("returns"),
    )
