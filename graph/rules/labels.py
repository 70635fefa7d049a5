"""What a run has read, kept as labels, and the calls that a label or a sealed handoff rules out.

INVARIANT(labels-stay): a label is written with the call that brings it, and nothing removes one.
"""

from collections.abc import Callable, Iterator, Mapping

from narrowgate.graph.base import times
from narrowgate.graph.base.flow import UNTRUSTED
from narrowgate.graph.base.records import FlowRecord, LabelSource
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json
from narrowgate.graph.base.work import spend
from narrowgate.graph.core.bans import Below, find_ban
from narrowgate.graph.core.ledger import Ledger, Writes
from narrowgate.graph.core.restriction import Call, Case, Finding, Reads, denial
from narrowgate.graph.core.shell_files import may_read
from narrowgate.graph.live.flow import LabelRule
from narrowgate.graph.live.holder import Holder
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.patterns import EVERYTHING
from narrowgate.graph.rights.permissions import Permission
from narrowgate.graph.rights.real_paths import REAL_PATHS, Disk
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rules.base import Kind

LABELS = "labels:"  # in the ledger, with the edge of a run or of a sealed handoff
_CAUSES = {
    "runtime": "its runtime said so",
    "request": "its request quoted other text",
    "history": "its model was shown tool results of another run",
    "origin": "an agent started it",
    "no_task": "the call has no task",
    "before_flow": "it began before flow was turned on",
    "offline": "it may be, for all that a warrant can tell",
}


def labels_of(
    graph: TenantGraph, task: TaskNode | None, read: Callable[[str], Json | None]
) -> dict[str, LabelSource]:
    """Each with what first brought it. `read` reads the ledger."""
    if task is None:
        return {UNTRUSTED: {"by": "no_task"}} if graph.flow else {}
    labels: dict[str, LabelSource] = {}
    for space in reversed(task.spaces):
        labels |= read(f"{LABELS}{space}") or {}
    if graph.flow and task.run < graph.flow.since:
        labels.setdefault(UNTRUSTED, {"by": "before_flow"})
    return labels


def add_labels(ledger: Ledger, task: TaskNode, labels: Mapping[str, LabelSource]) -> None:
    """A sealed handoff keeps `untrusted` to itself. Every other label is the whole run's."""
    for label, source in labels.items():
        key = f"{LABELS}{task.spaces[-1] if label == UNTRUSTED else task.run}"
        if label not in ledger.get(key):
            ledger.put(key, ledger.get(key) | {label: source})


def cause_of(source: LabelSource) -> str:
    if source["by"] != "call":
        return _CAUSES[source["by"]]
    return f"it called {source['action']} at {source['at'][:19]}Z (decision {source['decision']})"


def constrains(permission: Permission, target: str) -> bool:
    """A constraint that may be left out still binds a value that is given."""
    return any(target == name or target.startswith(f"{name}.") for name in permission.args)


class Labels(Kind):
    def reads(self, action: str) -> Reads:
        return Reads(ledger=True)

    def concerns(self, graph: TenantGraph, request: Request, task: TaskNode | None) -> bool:
        return graph.flow is not None or (task is not None and bool(task.sealed))

    def rules_out(self, graph: TenantGraph, task: TaskNode | None, call: Call) -> bool:
        if task and task.sealed and self.is_write(call):
            return True
        roles, labels = graph.roles_of(call.action), graph.flow.labels if graph.flow else {}
        return any(
            any(EVERYTHING in ban.resources.texts and ban.names(call.action, roles) for ban in rule.denied)
            and not any(permission.names(call.action, roles) for permission in rule.unless)
            for label, rule in labels.items()
            if label in call.labels
        )

    def sealed_write(self, case: Case) -> Iterator[Finding]:
        task, call = case.task, case.call
        if task and task.sealed and self.is_write(call):
            yield denial("sealed_write", "flow", f"a sealed handoff may only read, and {call.action} writes")

    def judge(self, case: Case) -> Iterator[Finding]:
        graph, task, call = case.graph, case.task, case.call
        yield from self.sealed_write(case)
        if graph.flow is None:
            return
        tool, held = graph.tools[call.action], labels_of(graph, task, case.ledger.get)
        case.flow = FlowRecord(labels=held)
        adds = [] if tool.trusted or UNTRUSTED in held else [UNTRUSTED]
        for label, rule in graph.flow.of(call.principal).labels.items():
            if label not in held:
                adds += [label] if label not in adds and is_source(rule, case, tool) else []
            elif is_denied(rule, case, tool):
                message = f"a run that is {label} may not make this call of {call.action}"
                yield denial("label_denied", f"flow.labels.{label}", f"{message}: {cause_of(held[label])}")
        if adds and task:
            case.flow["adds"], case.must_authorize = adds, True

    def reserve(self, case: Case, writes: Writes) -> Json:
        if case.task and case.flow and "adds" in case.flow:
            source = LabelSource(by="call", at=times.to_text(case.now), task=case.task.id)
            source |= {"action": case.call.action, "decision": writes.decision_id}
            add_labels(writes.ledger, case.task, dict.fromkeys(case.flow["adds"], source))
        return {}


def covers(bans: Holder, case: Case, tool: Tool) -> bool:
    graph, names = case.graph, list(case.call.resources)
    roles = graph.roles_of(tool.name)
    if not any(ban.names(tool.name, roles) for each, _ in bans.bans for ban in each.compiled()):
        return False
    disk = Disk(case.call.facts[REAL_PATHS]) if REAL_PATHS in case.call.facts else None
    if disk:
        names += disk.other_names(case.call.resources, below=tool.recursive)
    lineages = [graph.containers.above(name) for name in names]
    below = Below(disk, tool.mode != "read") if tool.recursive else None
    return (
        find_ban(graph, [bans], tool, lineages, case.now, below, bool(disk and disk.ignores_case)) is not None
    )


def is_source(rule: LabelRule, case: Case, tool: Tool) -> bool:
    sources, call = rule.source_holder, case.call
    return covers(sources, case, tool) or (
        tool.shell is not None and may_read(case.graph, sources, tool, call.args, call.facts, case.now)
    )


def is_denied(rule: LabelRule, case: Case, tool: Tool) -> bool:
    return covers(rule.denied_holder, case, tool) and not _is_excepted(rule, case, tool)


def _is_excepted(rule: LabelRule, case: Case, tool: Tool) -> bool:
    """A tool may gain a target after the load, and an exception that leaves one open does not count."""
    graph, roles = case.graph, case.graph.roles_of(tool.name)
    usable = [
        permission
        for permission in rule.unless
        if permission.names(tool.name, roles)
        and all(constrains(permission, target) for target in tool.targets)
        and permission.admits_args(case.call.args)
    ]
    spend(len(usable) * len(case.call.resources))
    lineages = map(graph.containers.above, case.call.resources)
    return all(any(permission.covers(lineage) for permission in usable) for lineage in lineages)
