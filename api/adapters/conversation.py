"""Telling the gate what reaches a model by no tool: its person's message, and the history it is handed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from narrowgate.api.enforce.calls import AnyGate
from narrowgate.api.enforce.guard import Acting
from narrowgate.api.enforce.routine import INSIDE_TOOL
from narrowgate.api.enforce.waiting import Blocking
from narrowgate.graph.base.limits import BODY_BYTES, NAMED_VALUES

_LONGEST_PROMPT = BODY_BYTES // 16  # it fits a request however it is escaped


class Prompt(NamedTuple):
    """The user message that starts a run."""

    text: str
    has_attachment: bool
    follows_answer: bool


@dataclass
class _Told:
    has_flow: bool | None = None
    calls: set[str] = field(default_factory=set)


class Conversations:
    """The gate knows each run's tool calls by their ids. A result of any other came from outside the run."""

    def __init__(self, gate: AnyGate) -> None:
        self._gate = gate
        self._told = lru_cache(maxsize=1024)(lambda task: _Told())  # only to save requests

    async def open(self, wait: Blocking, acting: Acting, prompt: Prompt | None) -> None:
        """A run begins. Its prompt is the task's `request`, if nobody but the person can have written it."""
        self._told(acting.run).has_flow = None
        if prompt is None or not await self._has_flow(wait, acting):
            return
        is_too_long = len(prompt.text) > _LONGEST_PROMPT
        text = "" if is_too_long or INSIDE_TOOL.get() else prompt.text  # even so, the next is not the first
        await wait.call(
            self._gate.note_history,
            acting.task,
            prompt=text,
            follows_answer=prompt.follows_answer,
            is_untrusted=prompt.has_attachment or is_too_long,
        )

    async def note(
        self, wait: Blocking, acting: Acting, *, results: Iterable[str] = (), calls: Iterable[str] = ()
    ) -> None:
        """`results` are the ids of those that the model is shown, and `calls` of those that it has made."""
        if not await self._has_flow(wait, acting):
            return
        told = self._told(acting.run).calls
        for kind, given in (("results", results), ("calls", calls)):
            new = sorted(set(given) - told)
            for start in range(0, len(new), NAMED_VALUES):
                ids = list(map(_short, new[start : start + NAMED_VALUES]))
                await wait.call(self._gate.note_history, acting.task, **{kind: ids})
            told.update(new)

    async def _has_flow(self, wait: Blocking, acting: Acting) -> bool:
        told = self._told(acting.run)
        if told.has_flow is None and acting.task:
            terms = await wait.call(self._gate.terms, acting.subject, None, acting.task)
            told.has_flow = terms.has_flow if terms.principal else None  # not its task, so not its person
        return bool(told.has_flow)


def _short(call_id: str) -> str:
    return sha256(ascii(call_id).encode()).hexdigest()[:32]  # some providers pack kilobytes into an id
