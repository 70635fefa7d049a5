"""Turning flow on, and what a runtime tells the gate of a run."""

from collections.abc import Iterator
from typing import NamedTuple

from narrowgate.graph.base import limits, times
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.errors import Fault, InvalidInput, KeyPath, Refused
from narrowgate.graph.base.flow import UNTRUSTED
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.records import LabelSource, Voucher
from narrowgate.graph.base.spelling import did_you_mean, nearest
from narrowgate.graph.changes.draft import Draft
from narrowgate.graph.changes.flow_specs import FlowSpec, VouchSpec
from narrowgate.graph.changes.past import Past
from narrowgate.graph.changes.writes import check_constrained_arguments
from narrowgate.graph.core.ledger import Ledger
from narrowgate.graph.gaps.search import GapSearch
from narrowgate.graph.live.flow import LABEL, RULES, SINCE, Flow
from narrowgate.graph.live.grants import GrantOrBan
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.vouching import form_of, forms_named, is_too_long, own_lines
from narrowgate.graph.rules import vouched
from narrowgate.graph.rules.labels import add_labels, constrains


def flow_edges(spec: FlowSpec, draft: Draft, owner: str) -> list[Edge]:
    tenant = draft.graph.node
    return [
        draft.edge(tenant, SINCE, "flow:labels", label=LABEL, owner=owner),
        draft.edge(tenant, RULES, "flow:rules", label=LABEL, data=spec.stored(), owner=owner),
    ]


def flow_faults(search: GapSearch, flow: Flow) -> Iterator[Fault]:
    """A label that no call can bring, or that denies no call, protects nothing."""
    for name, rule in flow.labels.items():
        for key, scope in (("from", rule.sources), ("deny", rule.denied), ("unless", rule.unless)):
            for index, permission in enumerate(scope):
                path: KeyPath = ("labels", name, key, index)
                faults = [gap.fault for gap in search.in_rule(permission) if gap.is_certain]
                faults += _exception_faults(search.graph, permission) if key == "unless" else ()
                yield from InvalidInput(faults).under(*path) if faults else ()


def _exception_faults(graph: TenantGraph, permission: GrantOrBan) -> Iterator[Fault]:
    try:
        check_constrained_arguments(graph, permission.actions, permission.args)
    except InvalidInput as error:
        yield from error.faults
    for tool in sorted({tool for pattern in permission.actions for tool in graph.tools_meant_by(pattern)}):
        if open_ := [target for target in graph.tools[tool].targets if not constrains(permission, target)]:
            yield Fault(f"must constrain every target of {tool}, and leaves {listing(open_)} open")


def run_continued(graph: TenantGraph, past: Past, task_id: str, principal: str) -> int:
    earlier = past.find_task(graph, task_id)
    if earlier is None:
        raise InvalidInput([Fault(f"there is no {task_id}", ("continues",))])
    if earlier.principal != principal:
        raise Refused("other_principal", f"{task_id} is not a task of {principal}")
    if earlier.is_archived:
        raise Refused("task_archived", f"{task_id} was archived with its labels, so nothing continues it")
    if earlier.sealed:  # the new task would have its history, without its `untrusted`
        raise Refused("sealed_task", f"{task_id} is in a sealed handoff, which nothing continues")
    return earlier.run


def warnings_for(graph: TenantGraph, told: VouchSpec) -> list[str]:
    warnings = []
    if graph.flow and told.request and is_too_long(own_lines(told.request)[0]):
        most = f"{limits.REQUEST_WORDS} words and marks, or {limits.REQUEST_LENGTH} characters"
        warnings.append(f"the request vouches for nothing: it is over the limit of {most}")
    if told.labels and not graph.labelled.get("activates"):  # a bundle's predicates may read any label
        known = {UNTRUSTED, *(graph.flow.labels if graph.flow else ())}
        for label in sorted(set(told.labels) - known):
            warnings.append(f"no rule names the label {label}{did_you_mean(nearest(label, known))}")
    return warnings


class Phrases(NamedTuple):
    """The costly part of vouching for a request, which can be done before any lock is taken."""

    key_mark: str  # tells whether the tenant's key is still the one that made the digests
    digests: list[str]


def phrases_of(graph: TenantGraph, request: str | None) -> Phrases | None:
    """None where there is nothing to vouch for."""
    if not (graph.flow and request) or is_too_long(lines := own_lines(request)[0]):
        return None
    # In order, since the store adds neighbouring keys faster.
    return Phrases(graph.digest(None), sorted(map(graph.digest, forms_named(lines))))


def tell(draft: Draft, past: Past, task: TaskNode, told: VouchSpec, ahead: Phrases | None = None) -> None:
    """Adds the labels and the vouched values to the draft's entries for the ledger."""
    graph, at = draft.graph, times.to_text(draft.now)
    if not (graph.flow or told.labels):
        return
    ledger = Ledger(lambda key: draft.entries.get(key) or past.read_ledger(key))
    labels = {label: LabelSource(by="runtime", at=at, task=task.id) for label in told.labels or ()}
    if graph.flow:
        _, has_quotes = own_lines(told.request or "")
        if task.root.origin == "agent" or has_quotes:
            labels[UNTRUSTED] = LabelSource(by="request" if has_quotes else "origin", at=at, task=task.id)
        is_current = ahead is not None and ahead.key_mark == graph.digest(None)
        if phrases := ahead if is_current else phrases_of(graph, told.request):
            vouched.add_said(ledger, task.spaces[-1], phrases.digests, Voucher(by="request", at=at))
        if told.request is not None:
            ledger.put(vouched.request_key(task), {"by": "runtime"})
        for kind, values in (told.named or {}).items():
            named = ((graph.digest(form_of(kind, value)), vouched.by_name(kind)) for value in values)
            vouched.add_vouched(ledger, task.spaces[-1], named, Voucher(by="named", at=at))
    add_labels(ledger, task, labels)
    draft.entries |= ledger.changed
