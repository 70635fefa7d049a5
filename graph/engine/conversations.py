"""What an adapter sees of a run's messages: its prompt, and the ids of its tool calls and their results."""

from collections.abc import Sequence

from narrowgate.graph.base import times
from narrowgate.graph.base.flow import UNTRUSTED
from narrowgate.graph.base.records import LabelSource
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.changes.flow import Phrases
from narrowgate.graph.changes.flow_specs import VouchSpec
from narrowgate.graph.core.decide import AUTHORIZE
from narrowgate.graph.core.ledger import Ledger
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.engine.hearsay import IS_HEARSAY
from narrowgate.graph.engine.vouching import vouch
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.rights.vouching import own_lines
from narrowgate.graph.rules.labels import add_labels
from narrowgate.graph.rules.vouched import request_key
from narrowgate.graph.store.log import read_entries_of


def note_calls(
    engine: Engine, draft: Draft, task: TaskNode, results: Sequence[str], calls: Sequence[str]
) -> None:
    """A result of a call that the run did not make came from outside it. `calls` count from now on.

    Those that an agent tells of count only for what an agent tells.
    """
    kind = "claimed" if IS_HEARSAY.get() else "proposed"
    ledger = Ledger(lambda key: draft.entries.get(key) or engine.ledger.read(key))

    def is_known(call: str) -> bool:
        return any(ledger.peek(f"{k}:{space}:{call}") for k in {"proposed", kind} for space in task.spaces)

    if not all(map(is_known, results)):
        source = LabelSource(by="history", at=times.to_text(draft.now), task=task.id)
        add_labels(ledger, task, {UNTRUSTED: source})
    for call in calls:
        ledger.put(f"{kind}:{task.spaces[-1]}:{call}", {"task": task.id})
    draft.entries |= ledger.changed


def note_prompt(
    engine: Engine, draft: Draft, task: TaskNode, prompt: str, follows_answer: bool, phrases: Phrases | None
) -> None:
    """It is the task's request unless the runtime has given one, or it may be a step of a pipeline."""
    key = request_key(task)
    earlier = (engine.ledger.read(key) or {}).get("by")
    is_persons = False
    if task.origin == "human" and earlier != "runtime" and not IS_HEARSAY.get():
        is_persons = follows_answer if earlier else not _has_read_untrusted(engine, draft, task)
        if is_persons and prompt:
            vouch(engine, draft, task, VouchSpec(request=prompt), phrases)
        draft.entries[key] = {"by": "prompt"}
    if not is_persons and own_lines(prompt)[1]:
        vouch(engine, draft, task, VouchSpec(labels=[UNTRUSTED]))


def _has_read_untrusted(engine: Engine, draft: Draft, task: TaskNode) -> bool:
    """Then the prompt may be made of that. A label cannot tell, as an earlier turn may have brought it."""
    started = engine.history.change(task.edge.added)
    if started is None or started.at < engine.history.horizon().removed_before:
        return True  # the records that would tell may have left the store
    entries = read_entries_of(engine.connection, engine.tenant, task.edge.id, AUTHORIZE)
    records = (entry.content() for entry in entries)
    actions = {record["action"] for record in records if record["outcome"].startswith("allow")}
    return not all(action in draft.graph.tools and draft.graph.tools[action].trusted for action in actions)
