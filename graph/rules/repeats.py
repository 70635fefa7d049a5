"""Keeping one intended effect from happening twice: idempotency keys, and writes whose outcome is unknown."""

from collections.abc import Iterator
from typing import NotRequired, TypedDict

from narrowgate.graph.base.edges import task_key
from narrowgate.graph.base.records import CallEntry
from narrowgate.graph.base.request import Request
from narrowgate.graph.core.ledger import NewEdge, Writes
from narrowgate.graph.core.restriction import Call, Case, Finding, Reads, Settlement
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rules.base import Kind
from narrowgate.graph.rules.budgets import refundable

KEY_ARGUMENT = "idempotency_key"


class KeyEntry(TypedDict):
    decision: str
    status: str


class _Kept(TypedDict):
    key: str | None
    same_call: str | None  # of a write
    repeatable: NotRequired[bool]


class _Entry(CallEntry, _Kept):
    pass


class Repeats(Kind):
    def reads(self, action: str) -> Reads:
        return Reads(frozenset([KEY_ARGUMENT]), ledger=True)

    def concerns(self, graph: TenantGraph, request: Request, task: TaskNode | None) -> bool:
        if KEY_ARGUMENT in request.args or graph.labelled.get("doubts"):
            return True
        return self._demands_key(request.action) is not None if self.bound else False

    def rules_out(self, graph: TenantGraph, task: TaskNode | None, call: Call) -> bool:
        takes = graph.tools[call.action].args
        return takes is not None and KEY_ARGUMENT not in takes and self._demands_key(call.action) is not None

    def judge(self, case: Case) -> Iterator[Finding]:
        key, source = _key_of(case), self._demands_key(case.call.action)
        case.must_authorize |= key is not None
        earlier = case.ledger.get(key) if key else {}
        if key is None and source is not None:
            reason = "idempotency_key_missing"
            message = f"{case.call.action} needs an {KEY_ARGUMENT} argument"
        elif earlier.get("status") == "succeeded":
            reason = "duplicate_call"
            message = f"decision {earlier['decision']} already had this key's effect"
        elif decision := earlier["decision"] if earlier else _in_doubt(case):
            reason, command = (
                "side_effect_unknown",
                f"`narrowgate reconcile {decision} succeeded` or `failed`",
            )
            message = f"an earlier try may have had its effect; a person settles it with {command}"
        else:
            return
        yield Finding("deny", reason, "idempotency", message, source=source)

    def reserve(self, case: Case, writes: Writes) -> _Kept:
        action, key = case.call.action, _key_of(case)
        if key:
            writes.ledger.put(key, KeyEntry(decision=writes.decision_id, status="open"))
        kept = _Kept(key=key, same_call=_same_call(case) if self.is_write(case.call) else None)
        # These mark a call whose effect someone counts, so that even after an error it must not happen twice.
        if not (key or case.approval or refundable(case.charges) or case.graph.tools[action].charges):
            kept["repeatable"] = True
        return kept

    def settle(self, entry: _Entry, settlement: Settlement, writes: Writes) -> None:
        """While a write is unknown, a `doubts` edge stops the same call in its run."""
        graph, status, decision = settlement.graph, settlement.status, writes.decision_id
        if key := entry["key"]:
            writes.ledger.put(key, {} if status == "failed" else KeyEntry(decision=decision, status=status))
        same_call, root, target = entry["same_call"], entry["root"], f"decision:{decision}"
        if not same_call:
            return
        doubts = [edge for edge in graph.named("doubts", same_call) if edge.target == target]
        if status != "unknown" or (settlement.was_answered and entry.get("repeatable")):
            writes.ended += [(edge, "settled") for edge in doubts]
        elif not doubts and (root is None or root in graph.tasks.edges):
            data = {"decision": decision, "rests_on": [task_key(root)] if root else []}
            writes.added.append(NewEdge(root or entry["principal"], "doubts", target, same_call, data))

    def _demands_key(self, action: str) -> str | None:
        """The first bundle that does."""
        for bundle in self.bundles:
            if bundle.needs_idempotency_key(action):
                return bundle.id
        return None


def _key_of(case: Case) -> str | None:
    """Where the ledger keeps the call's idempotency key, if it has one."""
    key = case.call.args.get(KEY_ARGUMENT)
    if key in (None, "", [], {}):
        return None
    return "key:" + case.digests.of("key", [case.call.action, key], lambda old: case.ledger.has(f"key:{old}"))


def _same_call(case: Case) -> str:
    """What a call shares with its retries in the same run, under any key."""
    call, doubts = case.call, case.graph.labelled.get("doubts")
    run = case.task.root.account if case.task else call.principal
    shared = [run, call.action, sorted(call.resources), call.args | {KEY_ARGUMENT: None}]
    return case.digests.of("call", shared, doubts.get if doubts else None)


def _in_doubt(case: Case) -> str | None:
    """The decision of an earlier try whose outcome is unknown."""
    doubts = case.graph.named("doubts", _same_call(case)) if case.graph.labelled.get("doubts") else ()
    return doubts[0].carried()["decision"] if doubts else None
