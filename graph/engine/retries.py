"""Request ids: a request that is sent again, as its answer was lost, is decided once and spends once."""

from collections.abc import Callable
from typing import NamedTuple

from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import Refused, quoted
from narrowgate.graph.base.records import call_key, retry_key
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json, digest
from narrowgate.graph.engine.answers import Answer
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.engine.hearsay import IS_HEARSAY
from narrowgate.graph.rules.kinds import without_first_try
from narrowgate.graph.store.log import read_entry

Read = Callable[[str], Json | None]


class Settled(Refused):
    """The first answer did arrive, since someone has said what came of the call."""

    decision: Decision


class Attempt(NamedTuple):
    """Its methods are for use inside the transaction that decides."""

    id: str
    content: object  # all that was sent, which a retry must send again

    def remember(self, engine: Engine, request: Request, decision_id: str, answer: Answer) -> None:
        kept_id = answer.record["request_id"] = self._kept_id(request)
        engine.ledger.write({retry_key(kept_id): {"decision": decision_id, "of": self._mark(engine)}})

    def recall(
        self, engine: Engine, request: Request, decide: Callable[[Read], Answer]
    ) -> Decision | Answer | None:
        """The first decision, or the denial that now takes its place, or None if the id is new.

        INVARIANT(retry-is-fresh): an allow is repeated only while its call is open and would be allowed now.
        """
        kept = engine.ledger.read(retry_key(self._kept_id(request)))
        if kept is None:
            return None
        if kept["of"] != self._mark(engine):
            raise Refused("request_id_reused", f"the id {quoted(self.id)} was used for another request")
        entry = read_entry(engine.connection, engine.tenant, kept["decision"])
        if entry is None:
            raise _outdated(kept["decision"], "is no longer in the log")
        record = entry.content()
        fresh = decide(without_first_try(engine.ledger.read, entry.id, record.get("ledger", {})))
        edges = {edge.id: edge for edge in engine.history.edges(record["path"])}
        path = [edges[id] for id in record["path"] if id in edges]
        first = Decision(entry.id, entry.tenant, entry.at, record | (fresh.unlogged or {}), path, request)
        if first.outcome in ("deny", "approval_required"):
            return first
        if "checkpoint" not in record and not _is_open(engine.ledger.read(call_key(first.id))):
            settled = Settled("request_settled", f"the call of decision {first.id} has ended already")
            settled.decision = first
            raise settled
        if fresh.record["outcome"] == "deny":
            fresh.record["message"] += f"; decision {first.id} let an earlier try through"
            return fresh
        if not _asks_no_more(engine, fresh, first):
            raise _outdated(first.id, "was made under rules that have changed")
        return first

    def _kept_id(self, request: Request) -> str:
        """An agent's ids are its task's alone, so that it cannot take one that another caller will use."""
        return digest([request.task, self.id])[:32] if IS_HEARSAY.get() else self.id

    def _mark(self, engine: Engine) -> str:
        sender = None if IS_HEARSAY.get() else engine.actor  # a task's token may be renewed between tries
        return engine.graph.digest([sender, self.content])[:24]


def _is_open(call: Json | None) -> bool:
    return call is not None and call["status"] == "open" and "said" not in call


def _asks_no_more(engine: Engine, fresh: Answer, first: Decision) -> bool:
    if fresh.record.get("constraints", []) != first.constraints or fresh.case is None:
        return False
    if fresh.case.approval is None:
        return fresh.case.goes_ahead
    used = engine.approvals.get(first.approval_id) if first.approval_id else None
    return used is not None and used.fingerprint == fresh.case.approval.fingerprint


def _outdated(decision_id: str, cause: str) -> Refused:
    return Refused("request_outdated", f"decision {decision_id} {cause}; settle it, and ask under a new id")
