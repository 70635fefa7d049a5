"""Handing work on and back, for every adapter: the child task, its JSON Schema, and refusals."""

import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from re import sub
from typing import Any, TypedDict

from narrowgate.api.enforce.calls import AnyGate
from narrowgate.api.enforce.guard import Acting
from narrowgate.api.enforce.plain import as_json
from narrowgate.api.enforce.waiting import Blocking
from narrowgate.graph.base.caller import FORBIDDEN
from narrowgate.graph.base.errors import InvalidInput, NarrowgateError, Refused, Unavailable
from narrowgate.graph.base.names import parse_name
from narrowgate.graph.base.task import Duration, Scope, Task
from narrowgate.graph.base.values import Json, digest
from narrowgate.graph.rights.constraints import constraint_schema

NO_ANSWER = "The sealed task gave no answer that is allowed."
logger = logging.getLogger("narrowgate")


class Options(TypedDict, total=False):
    """`description` is for the model. The rest go to `delegate`, and no model can set them."""

    description: str
    ttl: Duration
    max_handoffs: int
    clip: bool
    budget: Mapping[str, Any]
    pattern: str
    returns: Mapping[str, Any]


class HandoffRefused(Refused):
    """A refusal that is the model's to act on. `str()` is its one line."""

    def __str__(self) -> str:
        line = f"Handoff refused ({self.reason}): {self.message}"
        # The message is redacted and the witness is not, so it is shown only if nothing was hidden.
        if self.witness and str(self.witness) in self.message:
            line += f". Write a scope that leaves out this call: {json.dumps(self.witness.to_dict())}"
        return line


@dataclass
class Visit:
    task: Task
    is_paused: bool = False
    """A paused child stays open, as its approval is good for that task alone."""


class Handoff:
    """A way from one agent to another. With no `scope`, the model writes it."""

    def __init__(self, gate: AnyGate, to: str, scope: Scope | None, options: Options) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise InvalidInput(f"a handoff has no option {min(unknown)}")
        self.gate, self.to, self.scope, self.terms = gate, parse_name(to), scope, dict(options)
        self.name = "transfer_to_" + sub(r"[^A-Za-z0-9_-]", "_", self.to.partition(":")[2])
        self.is_sealed = options.get("returns") is not None
        self._form = f"one JSON object with just these fields: {json.dumps(as_json(options.get('returns')))}"
        answer = f" It can only read, and answers with {self._form}" if self.is_sealed else ""
        self.description = str(self.terms.pop("description", f"Hand work to {self.to}.{answer}"))

    def prompt(self, request: str) -> str:
        """What the receiver is told."""
        if not self.is_sealed:
            return request
        return f"{request}\n\nAnswer with nothing but {self._form}\nEach is one value within its bounds."

    async def sealed_answer(
        self,
        wait: Blocking,
        visit: Visit,
        work: Callable[[], Awaitable[Any]],
        pause: type[Exception] | tuple[()] = (),
    ) -> str:
        """All that the giver may learn of a sealed child's `work`: what the gate accepts, or a fixed text."""
        try:
            answer = as_json(await work())
            if isinstance(answer, str):
                answer = json.loads(answer.strip().removeprefix("```json").strip("`"))
            if not isinstance(answer, dict):
                raise InvalidInput("the answer is no object")
            return json.dumps(await wait.record(self.gate.close_task, visit.task.id, result=answer))
        except Exception as error:
            if isinstance(error, (Unavailable, pause)):
                raise
            # The error's text may quote what the child has read.
            logger.warning("the sealed task %s gave no answer: %s", visit.task.id, type(error).__name__)
            return NO_ANSWER

    async def schema(self, wait: Blocking, acting: Acting, start: str | Task | None = None) -> Json | None:
        """Of the handoff's arguments, or None if it could only be refused.

        `start` is the task that the run began with, where control passes for good. Without it, the receiver
        is sent a `request`, and answers.
        """
        chain = await self._chain(wait, acting)
        if above := self._above(chain):
            return _object({}) if _may_resume(chain, above, start) else None
        actions = _held(chain)
        if not actions or chain[0].state != "live" or chain[0].max_handoffs == 0:
            return None
        fields = {} if start else {"request": {"type": "string", "description": "What it is to do."}}
        return _object(fields | ({"scope": _scope_schema(chain[0], actions)} if self.scope is None else {}))

    async def open(
        self, wait: Blocking, acting: Acting, args: Any, key: str, start: str | Task | None = None
    ) -> Task:
        """The receiver's task: a child that is the same for the same `key`, or its own task higher up."""
        chain = await self._chain(wait, acting)
        if above := self._above(chain):
            if not _may_resume(chain, above, start):
                raise HandoffRefused(
                    "already_on_chain", f"{self.to} is waiting; hand back by giving your answer"
                )
            await wait.record(self.gate.close_task, chain[above - 1].id)
            return chain[above]
        args = args if isinstance(args, Mapping) else {}
        if not start and not isinstance(args.get("request"), str):
            raise HandoffRefused("invalid_arguments", "request must be text that says what to do")
        if self.scope is None and not args.get("scope"):
            raise HandoffRefused("invalid_scope", "scope must list at least one permission")
        terms = self.terms | {
            "scope": args["scope"] if self.scope is None else self.scope,
            "id": f"task:{digest([str(acting.task), self.to, key])[:24]}",
            "facts": acting.facts,
        }
        try:
            child: Task = await wait.call(
                self.gate.delegate, acting.task, by=acting.subject, to=self.to, **terms
            )
        except Refused as refusal:
            raise HandoffRefused(refusal.reason, refusal.message, refusal.witness) from None
        except InvalidInput as error:
            if self.scope is None and all(fault.path[:1] == ("scope",) for fault in error.faults):
                raise HandoffRefused("invalid_scope", "; ".join(map(str, error.faults))) from None
            raise
        if child.state != "live":
            raise HandoffRefused(f"task_{child.state}", f"{child.id} ended while it was paused")
        return child

    @asynccontextmanager
    async def visit(self, wait: Blocking, acting: Acting, args: Any, key: str) -> AsyncIterator[Visit]:
        """Act as the receiver, in a child task that is closed when the work comes back."""
        visit = Visit(await self.open(wait, acting, args, key))
        try:
            with self.gate.acting(
                self.to, visit.task.id, facts=acting.facts, trace_id=acting.trace_id, tenant=acting.tenant
            ):
                yield visit
        except BaseException:
            try:
                await self._leave(wait, visit)
            except NarrowgateError as error:  # the first error may say that a write has had its effect
                logger.warning("%s stays open until it expires: %s", visit.task.id, error)
            raise
        await self._leave(wait, visit)

    async def _leave(self, wait: Blocking, visit: Visit) -> None:
        if not visit.is_paused:
            await wait.record(self.gate.close_task, visit.task.id)

    async def _chain(self, wait: Blocking, acting: Acting) -> list[Task]:
        """From the subject's task up to the root. It is empty if the task is someone else's."""
        chain, name = [], acting.task
        while name:
            try:
                chain.append(await wait.call(self.gate.task, name))
            except Refused as refusal:
                if refusal.reason != FORBIDDEN:
                    raise
                raise Refused(FORBIDDEN, f"a handoff needs a runtime key: {refusal.message}") from None
            name = chain[-1].parent
        return chain if chain and chain[0].agent == acting.subject else []

    def _above(self, chain: list[Task]) -> int:
        """How many hops up the receiver is, or 0."""
        if chain and chain[0].agent == self.to:
            return 0
        return next((hops for hops, task in enumerate(chain) if task.agent == self.to), 0)


def _may_resume(chain: list[Task], above: int, start: str | Task | None) -> bool:
    """A run never climbs above the task that it was given."""
    return bool(start) and str(start) in (task.id for task in chain[above:])


def _held(chain: list[Task]) -> set[str]:
    stated = [{action for permission in task.scope for action in permission["actions"]} for task in chain]
    return set.intersection(*stated) if stated else set()


def _object(fields: Json, required: list[str] | None = None) -> Json:
    required = list(fields) if required is None else required
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def _list(items: Json) -> Json:
    return {"type": "array", "minItems": 1, "items": items}


def _scope_schema(task: Task, actions: set[str]) -> Json:
    permission = {
        "actions": _list({"type": "string", "enum": sorted(actions)}),
        "resources": _list(
            {"type": "string", "description": "A name, type:path, or a pattern with * or **."}
        ),
        "args": {
            "type": "object",
            "description": "Limits on arguments, by the argument's name.",
            "additionalProperties": constraint_schema(),
        },
    }
    # Only the task's own scope is shown: those above it may name what this agent is not to know.
    own = [p | {"actions": kept} for p in task.scope if (kept := sorted(actions.intersection(p["actions"])))]
    advice = (
        "The least that it needs. Give up something, and add nothing; what you leave unsaid is inherited."
    )
    return _list(_object(permission, ["actions"])) | {"description": f"{advice} You hold {json.dumps(own)}"}
