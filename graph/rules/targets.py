"""Once a run is untrusted, a call may go only where someone has vouched for.

INVARIANT(text-never-vouches): of a result, only the fields that its tool declares are ever read.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

from narrowgate.graph.base import limits, times
from narrowgate.graph.base.flow import UNTRUSTED, vouching_values
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.records import CallEntry, FlowRecord, TargetRecord, Voucher
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json
from narrowgate.graph.base.work import spend
from narrowgate.graph.core.ledger import Writes
from narrowgate.graph.core.restriction import Call, Case, Finding, Settlement, denial
from narrowgate.graph.live.flow import Flow
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.links import links_in
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rights.vouching import EMAIL, URL, Form, form_of, pieces_given, pieces_of, texts_in
from narrowgate.graph.rules import vouched
from narrowgate.graph.rules.base import Kind
from narrowgate.graph.rules.labels import cause_of, covers
from narrowgate.graph.rules.reviewers import unanswerable

_RULE = "flow"
_WRITE = "write"  # the form and the kind under which a remembered write's resources are kept
_LOOKUP_STEPS = 50


class _Value(NamedTuple):
    argument: str
    kind: str
    value: Any
    must_be_named: bool = False
    is_link: bool = False


class _Vouching(TypedDict):
    fields: dict[str, str]
    space: int
    arguments: list[str] | None  # the digests of their pieces, or None if those are too many


class _Entry(CallEntry):
    vouching: NotRequired[_Vouching]


def same_call(case: Case) -> str:
    return case.graph.digest([case.request.task, case.call.action, case.call.resources, case.call.args])


class Targets(Kind):
    """It comes after `Labels`, which starts the case's `flow`."""

    def concerns(self, graph: TenantGraph, request: Request, task: TaskNode | None) -> bool:
        return graph.flow is not None

    def rules_out(self, graph: TenantGraph, task: TaskNode | None, call: Call) -> bool:
        tool, denies = graph.tools[call.action], graph.flow is not None and graph.flow.unvouched == "deny"
        is_aimless = self.is_write(call) and not (tool.targets or tool.contained)
        return denies and is_aimless and UNTRUSTED in call.labels

    def judge(self, case: Case) -> Iterator[Finding]:
        flow, record, action = case.graph.flow, case.flow, case.call.action
        if flow is None or record is None:
            return
        flow, tool = flow.of(case.call.principal), case.graph.tools[action]
        if tool.vouches and case.task:
            record["vouches"] = tool.vouches
        if UNTRUSTED not in record["labels"]:
            return
        declared = list(_declared(tool, case.call.args))
        if tool.targets and (targets := _judged(case, flow, tool, declared)):
            record["targets"] = targets
        if not declared and self.is_write(case.call) and (why := _not_contained(case, flow, tool)):
            record["write"] = _remembered_write(case)
            if record["write"] is None:
                yield _stop(case, flow, record, "untrusted_write", f"{action} {why}")
        if unvouched := [target for target in record.get("targets", ()) if target["voucher"] is None]:
            places = (f"a link in {t['argument']}" if "is_link" in t else t["argument"] for t in unvouched)
            problem = f"nobody named the value of {listing(list(dict.fromkeys(places)))}"
            yield _stop(case, flow, record, "unvouched_target", problem)

    def reserve(self, case: Case, writes: Writes) -> Json:
        if not (case.task and case.flow and "vouches" in case.flow):
            return {}
        pieces = pieces_given([*case.call.args.values(), case.request.resource])
        fits = len(pieces) <= limits.ECHOED_WORDS
        arguments = [_piece_digest(case.graph, piece) for piece in pieces] if fits else None
        kept = _Vouching(fields=case.flow["vouches"], space=case.task.spaces[-1], arguments=arguments)
        return {"vouching": kept}

    def settle(self, entry: _Entry, settlement: Settlement, writes: Writes) -> None:
        kept, graph = entry.get("vouching"), settlement.graph
        if kept is None or settlement.status != "succeeded" or settlement.result is None:
            return
        found = vouching_values(kept["fields"], settlement.result)
        if len(found) > limits.RESULT_VALUES or kept["arguments"] is None:
            over = f"it is over the limit of {limits.RESULT_VALUES} values"
            if kept["arguments"] is None:
                over = f"the call's arguments are over the limit of {limits.ECHOED_WORDS} words"
            writes.outcome["warning"] = f"the result of {entry['action']} vouches for nothing: {over}"
            return
        stood = set(kept["arguments"])
        values = {
            (graph.digest(form_of(kind := kept["fields"][field], value)), vouched.by_result(kind))
            for field, value in found
            if not (stood and all(_piece_digest(graph, piece) in stood for piece in pieces_of(value)))
        }
        voucher = Voucher(
            by="result", at=times.to_text(settlement.now), action=entry["action"], decision=writes.decision_id
        )
        vouched.add_vouched(writes.ledger, kept["space"], values, voucher)
        writes.outcome["vouched"] = len(values)


def _not_contained(case: Case, flow: Flow, tool: Tool) -> str | None:
    if not tool.contained:
        return "writes with no target to vouch for"
    return "changes what flow lists as uncontained" if covers(flow.uncontained, case, tool) else None


def _piece_digest(graph: TenantGraph, piece: str) -> str:
    return graph.digest(piece)[:12]


def _stop(case: Case, flow: Flow, record: FlowRecord, reason: str, problem: str) -> Finding:
    message = f"{problem}, and the run is untrusted: {cause_of(record['labels'][UNTRUSTED])}"
    if flow.unvouched == "deny":
        return denial(reason, _RULE, message)
    if nobody := unanswerable(case.graph, case.now, flow.reviewers, None, case.call.principal):
        return denial(reason, _RULE, f"{message}; {nobody}")
    return Finding("approval_required", reason, _RULE, message, flow.reviewers)


def _declared(tool: Tool, args: Json) -> Iterator[_Value]:
    for name, target in tool.targets.items():
        for value in _values_at(args, target.steps):
            if value != "" or target.kind != EMAIL:  # an empty `cc` is nobody; an empty path may be all
                yield _Value(name, target.kind, value, target.named)


def _values_at(value: Any, steps: Sequence[str]) -> Iterator[Any]:
    """What stands where an object should is a value too, as the tool may take it for one."""
    if type(value) is list:
        spend(len(value))
        for item in value:
            yield from _values_at(item, steps)
    elif steps and type(value) is dict:
        yield from _values_at(value.get(steps[0]), steps[1:])
    elif value is not None:
        yield value


def _links(tool: Tool, args: Json) -> Iterator[_Value]:
    for name, value in args.items():
        if name in tool.targets and "." not in name:
            continue
        inside = [target.steps[1:] for target in tool.targets.values() if target.steps[0] == name]
        links = (link for text in _other_texts(value, inside) for link in links_in(text))
        yield from (_Value(name, URL, link, is_link=True) for link in dict.fromkeys(links))


def _other_texts(value: Any, targets: list[tuple[str, ...]]) -> Iterator[str]:
    """Those that are in none of these targets."""
    if not targets:
        yield from texts_in(value)
    elif type(value) is list:
        for item in value:
            yield from _other_texts(item, targets)
    elif type(value) is dict and all(targets):
        for key, item in value.items():
            yield key
            yield from _other_texts(item, [steps[1:] for steps in targets if steps[0] == key])


def _judged(case: Case, flow: Flow, tool: Tool, declared: list[_Value]) -> list[TargetRecord]:
    if case.recorded_flow is not None:
        return _as_recorded(flow, declared, case.recorded_flow.get("targets", []))
    judged = []
    for each in (*declared, *_links(tool, case.call.args)):
        if flow.knows(each.kind, each.value):
            judged.append(_target(each, Voucher(by="known")))
        else:
            ways = [vouched.by_name(each.kind), vouched.BY_REQUEST]
            ways += [] if each.must_be_named else [vouched.by_result(each.kind)]
            judged.append(_target(each, _voucher(case, form_of(each.kind, each.value), each.kind, ways)))
    return judged


def _as_recorded(flow: Flow, declared: list[_Value], recorded: list[TargetRecord]) -> list[TargetRecord]:
    """The log may keep a text as its digest, so links are taken whole from the record."""
    vouchers: dict[tuple[str, str], list[Voucher | None]] = {}
    for target in reversed(recorded):
        if "is_link" not in target:
            vouchers.setdefault((target["argument"], target["kind"]), []).append(target["voucher"])
    judged = []
    for each in declared:
        voucher = (vouchers.get((each.argument, each.kind)) or [None]).pop()
        # Under another model, as when a change is previewed, a voucher may no longer do.
        if voucher and (voucher["by"] == "known" or (voucher["by"] == "result" and each.must_be_named)):
            voucher = None
        judged.append(_target(each, Voucher(by="known") if flow.knows(each.kind, each.value) else voucher))
    return [*judged, *(target for target in recorded if "is_link" in target)]


def _target(each: _Value, voucher: Voucher | None) -> TargetRecord:
    target = TargetRecord(argument=each.argument, kind=each.kind, voucher=voucher)
    if each.is_link:
        target["is_link"] = True
    if voucher is None:
        target["value"] = each.value
    return target


def _remembered_write(case: Case) -> Voucher | None:
    if case.recorded_flow is not None:
        return case.recorded_flow.get("write")
    vouchers = [_voucher(case, (_WRITE, resource), _WRITE, []) for resource in case.call.resources]
    return vouchers[0] if all(vouchers) else None


def _voucher(case: Case, form: Form, kind: str, ways: list[str]) -> Voucher | None:
    """Where there is none, the case notes what an approval would be bound to."""
    spend(_LOOKUP_STEPS)
    digest, approved = case.graph.digest(form), vouched.by_approval(kind, case.call.action)
    found = vouched.ways_vouched(case.ledger, case.task, digest) if case.task else {}
    voucher = next((found[way] for way in (approved, *ways) if way in found), None)
    if voucher is None or (voucher["by"] == "approval" and _waits_for_this_call(case, voucher["approval"])):
        case.unvouched.append((digest, approved))
        return None
    return cast("Voucher", voucher)


def _waits_for_this_call(case: Case, approval_id: str) -> bool:
    """The call that was approved uses its approval up, which other rules may have asked for too."""
    entry = case.ledger.peek(f"remembered:{approval_id}")
    edges = [edge for edge in case.graph.named("awaits", entry["fingerprint"]) if edge.counts_at(case.now)]
    is_open = any(
        (data := edge.carried())["id"] == approval_id and data["state"] == "approved" for edge in edges
    )
    return is_open and entry["call"] == same_call(case)


def arguments_read(graph: TenantGraph, tool: Tool) -> Iterator[str]:
    """Those that the log must keep whole for a replay."""
    yield from tool.targets if graph.flow else ()
    for rule in graph.flow.labels.values() if graph.flow else ():
        for permission in rule.unless:
            yield from permission.args if permission.names(tool.name, graph.roles_of(tool.name)) else ()
