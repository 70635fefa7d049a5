"""Profiles: named terms for root tasks, and the conversations that go on in such tasks.

INVARIANT(renewal-forgets-nothing): a renewed task has the run and the account of the one before it, and
only a person's `afresh` gets a conversation out of a task that was closed.
"""

import re
from contextlib import suppress
from typing import Annotated, Self

from pydantic import PlainValidator, StrictBool, model_validator

from narrowgate.graph.base import times
from narrowgate.graph.base.edges import EXPIRY, RENEWAL, Edge, edge_key
from narrowgate.graph.base.errors import InvalidInput, Refused, quoted
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.task import GATEWAY
from narrowgate.graph.base.values import Json, digest
from narrowgate.graph.changes import handoffs
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.changes.fields import LEFT_OUT, Label, TaskId, validate
from narrowgate.graph.changes.flow_specs import VouchSpec
from narrowgate.graph.changes.past import Past
from narrowgate.graph.changes.specs import StartSpec
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph

PRESETS = "presets"
RESUMES = "resumes"
_OF_ONE_TASK = {"id", "expires_at", "request", "named", "continues"}


def parse_profile(text: object) -> str:
    if not isinstance(text, str) or not re.fullmatch(r"\w[\w.-]{0,63}", text):
        raise InvalidInput(f"{quoted(text)} is not a profile's name: up to 64 letters, digits, _, . and -")
    return str.__str__(text)


class ProfileSpec(StartSpec):
    @model_validator(mode="after")
    def _fits_many_tasks(self) -> Self:
        if misplaced := sorted(self.model_fields_set & _OF_ONE_TASK):
            raise InvalidInput(f"a profile is for many tasks, so it takes no {listing(misplaced)}")
        return self


class FromProfile(VouchSpec):
    """What `start_task` may be told beside a profile."""

    profile: Annotated[str, PlainValidator(parse_profile)]
    conversation: Label = LEFT_OUT
    afresh: StrictBool = False
    id: TaskId = LEFT_OUT
    continues: TaskId = LEFT_OUT

    @model_validator(mode="before")
    @classmethod
    def _changes_no_terms(cls, given: Json) -> Json:
        if terms := sorted(given.keys() - cls.model_fields.keys()):
            raise InvalidInput(f"a profile sets a task's terms, so leave out {listing(terms)}")
        return given

    @model_validator(mode="after")
    def _leaves_a_conversation_its_tasks(self) -> Self:
        if self.resumes and (self.id or self.continues):
            raise InvalidInput("a conversation finds its own task, so leave out id and continues")
        return self

    @property
    def resumes(self) -> str | None:
        return self.conversation or (GATEWAY if self.afresh else None)


def profile_edge(draft: Draft, name: str, spec: ProfileSpec, owner: str) -> Edge:
    # Under `ttl`, it would be read as the time that the edge itself has.
    data = spec.stored("ttl") | {"seconds": (spec.ttl or times.HOUR) / times.SECOND}
    return draft.edge(draft.graph.node, PRESETS, f"profile:{name}", label=name, data=data, owner=owner)


def terms_of(graph: TenantGraph, name: str, **more: object) -> StartSpec:
    if not (edges := graph.named(PRESETS, name)):
        there = listing(sorted(graph.labelled.get(PRESETS, ()))) or "none"
        raise InvalidInput(
            f"there is no profile {quoted(name)}; those loaded are: {there}. "
            "Add it under `profiles` in the model, and run `narrowgate load` on that"
        )
    terms = edges[-1].carried()
    terms["ttl"] = terms.pop("seconds")
    return validate(StartSpec, terms | {key: value for key, value in more.items() if value})


def going_on(graph: TenantGraph, past: Past, asked: FromProfile, now: int) -> TaskNode | None:
    """The conversation's task, unless it is time for a new one."""
    last = None if asked.afresh else _last_task(graph, past, asked)
    return last if last and (last.closed or (not last.expired and now < last.expires_at)) else None


def start(draft: Draft, past: Past, asked: FromProfile, task_id: str) -> TaskNode:
    graph, name = draft.graph, asked.profile
    if task := going_on(graph, past, asked, draft.now):
        return task
    terms, last = terms_of(graph, name), _last_task(graph, past, asked)
    notes: Json = {"profile": name}
    notes |= {"conversation": asked.resumes, "terms": _digest(graph, name)} if asked.resumes else {}
    continues = asked.continues
    if last and asked.afresh:
        handoffs.close(draft, past, last.id)
    elif last:
        if last.principal != terms.principal:
            raise Refused("other_principal", f"{last.id} was for {last.principal}{last.way_afresh}")
        continues, notes["account"] = last.id, last.account
    labels = sorted({*(terms.labels or ()), *(asked.labels or ())})
    spec = terms_of(graph, name, id=asked.id, continues=continues, labels=labels)
    task = handoffs.make(draft, past, spec, task_id, notes=notes)
    if asked.resumes:
        # Over at once, so that only the store, and no process's memory, grows with the conversations.
        draft.end([draft.add(draft.edge(graph.node, RESUMES, task_id, label=_label(asked)))], RENEWAL)
    return task


def expire_outdated(draft: Draft) -> None:
    """So that a conversation's next call renews its task, on the terms that its profile has now."""
    graph, digests = draft.graph, dict[str, str | None]()
    for task in [task for task in graph.tasks.live(draft.now) if task.conversation]:
        notes = task.edge.carried()
        if notes["profile"] not in digests:
            digests[notes["profile"]] = None
            with suppress(InvalidInput, Refused):
                digests[notes["profile"]] = _digest(graph, notes["profile"])
        if digests[notes["profile"]] != notes["terms"]:
            handoffs.end_tree(draft, task.id, EXPIRY)


def add_stand_ins(graph: TenantGraph, now: int) -> None:
    """Gives a copy of a graph the task that each profile would start now, for analysis to look at."""
    for number, name in enumerate(sorted(graph.labelled.get(PRESETS, ())), 1):
        with suppress(InvalidInput, Refused):  # it would start none
            spec, task_id = terms_of(graph, name), f"task:profile/{name}"
            data = handoffs.root_terms(spec, handoffs.Review(graph, spec))
            # With ids that no edge has, so that nothing in the ledger is theirs.
            draft = Draft(graph, now, last_edge=times.NEVER - 2 * number - 1)
            draft.add(draft.edge(spec.principal, "starts", task_id, data=data, expires_at=spec.end(now)))
            draft.add(draft.edge(spec.agent, "performs", task_id))


def _digest(graph: TenantGraph, name: str) -> str:
    scope = handoffs.Review(graph, terms_of(graph, name)).scope
    return digest([graph.named(PRESETS, name)[-1].data, scope])[:32]


def _label(asked: FromProfile) -> str:
    return digest([asked.profile, asked.resumes])[:32]


def _last_task(graph: TenantGraph, past: Past, asked: FromProfile) -> TaskNode | None:
    if not asked.resumes:
        return None
    key = edge_key(RESUMES, "", "", _label(asked))
    edge = past.latest_version(key, graph.revision)
    if (last := edge.target if edge else (past.tombstone(key) or {}).get("task")) is None:
        return None
    if (task := past.find_task(graph, last)) is None:
        raise Refused("unknown_task", f"{last} cannot be read; run `narrowgate audit verify`")
    if task.is_archived and not asked.afresh:
        task.conversation = asked.profile, asked.resumes
        raise Refused(
            "task_archived", f"{last} was archived with what it had read and spent{task.way_afresh}"
        )
    return task
