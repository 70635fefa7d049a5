"""The one interface behind every kind of rule. A restriction can only tighten the walk's allow."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from narrowgate.graph.base.digests import Digests
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.records import ConstraintRecord, FlowRecord
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json
from narrowgate.graph.core.ledger import Charges, Ledger, Writes
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph

STRICTNESS = {"allow": 0, "allow_with_constraints": 1, "approval_required": 2, "deny": 3}


class Call(NamedTuple):
    action: str
    resources: tuple[str, ...]
    args: Json
    facts: Json
    principal: str
    environment: str
    mode: str | None = None  # what the tool's own definition says
    labels: tuple[str, ...] = ()  # the run's, filled in only for what reads them


class Finding(NamedTuple):
    """One rule's answer. The message never holds the value of an argument or a fact."""

    outcome: Literal["deny", "approval_required", "allow_with_constraints", "allow"]
    reason: str
    rule: str
    message: str
    reviewers: tuple[str, ...] = ()
    constraints: tuple[tuple[str, Any], ...] = ()
    audit: Json | None = None
    details: Json | None = None  # shown to the reviewers, and their approval holds only for these
    source: str | None = None  # the id of the bundle that has the rule
    is_review: bool = False  # the state of the approval, which answers the findings that asked for it


def denial(reason: str, rule: str, message: str) -> Finding:
    return Finding("deny", reason, rule, message)


class Reads(NamedTuple):
    """The top-level arguments and facts that a restriction may read, where None means any."""

    args: frozenset[str] | None = frozenset()
    facts: frozenset[str] | None = frozenset()
    ledger: bool = False


class NeededApproval(NamedTuple):
    fingerprint: str
    terms: Json  # as its edge keeps them
    edge: Edge | None  # the one that is open for it, if any


@dataclass(slots=True)
class Case:
    """A call that the graph allows, and what the restrictions have made of it so far."""

    graph: TenantGraph
    request: Request
    task: TaskNode | None
    now: int
    call: Call
    ledger: Ledger
    digests: Digests
    checkpoint: str | None = None
    extra_charge: Mapping[str, str] | None = None
    recorded_flow: FlowRecord | None = None  # in a replay, which has no vouched values to look up
    flow: FlowRecord | None = None
    unvouched: list[tuple[str, str]] = field(default_factory=list)  # digests, and how approving would vouch
    findings: list[Finding] = field(default_factory=list)
    decisive: Finding | None = None
    charges: Charges = field(default_factory=dict)  # booked if the call goes ahead, refunded if it fails
    approval: NeededApproval | None = None
    must_authorize: bool = False  # set by a restriction that has something else to reserve

    @property
    def outcome(self) -> str:
        return self.decisive.outcome if self.decisive else "allow"

    @property
    def goes_ahead(self) -> bool:
        return self.outcome in ("allow", "allow_with_constraints")

    def constraints(self) -> list[ConstraintRecord]:
        """They add up, and stay after an approval."""
        found: list[ConstraintRecord] = []
        for finding in self.findings if self.outcome != "deny" else ():
            for name, value in finding.constraints:
                if (constraint := ConstraintRecord(name=name, value=value, rule=finding.rule)) not in found:
                    found.append(constraint)
        return found


class Settlement(NamedTuple):
    """What came of a call that went ahead."""

    graph: TenantGraph
    status: str  # succeeded, failed or unknown
    was_answered: bool  # the tool itself replied, if only with an error
    result: Any
    now: int


class Restriction:
    """One kind of rule. It does no I/O, and changes nothing but its `Case` and its `Writes`."""

    at_checkpoints = False  # whether it judges checkpoints as well as calls

    def reads(self, action: str) -> Reads:
        return Reads()

    def concerns(self, graph: TenantGraph, request: Request, task: TaskNode | None) -> bool:
        """False promises that it has no finding of its own. A check that concerns none builds no `Case`."""
        return True

    def rules_out(self, graph: TenantGraph, task: TaskNode | None, call: Call) -> bool:
        """Whether it denies every call of the tool, whatever the resources, arguments and facts."""
        return False

    def judge(self, case: Case) -> Iterable[Finding]:
        raise NotImplementedError

    def reserve(self, case: Case, writes: Writes) -> Mapping[str, object]:
        """The call goes ahead, in this transaction. Returns what to keep in its entry for `settle`."""
        return {}

    def settle(self, entry: Any, settlement: Settlement, writes: Writes) -> None:
        """`entry` is the call's `CallEntry` as it was. One that is older than this kind lacks its keys.

        `unknown` may come more than once, and on an agent's word alone, so it must only ever restrict.
        """
