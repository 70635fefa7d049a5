"""What bundles say about a handoff. It is no call, so these rules refuse it and decide nothing."""

from collections.abc import Callable, Iterator, Sequence

from narrowgate.graph.base.errors import Refused
from narrowgate.graph.base.values import Json
from narrowgate.graph.bundles.active import active_bundles, binding
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.bundles.checkpoints import Actor
from narrowgate.graph.bundles.sections import HandoffPolicy
from narrowgate.graph.core.restriction import Call, Finding, denial
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.rules.labels import labels_of
from narrowgate.graph.rules.predicates import fired
from narrowgate.graph.rules.table import outside_worker_subset, pattern_denial


def check_handoff(
    graph: TenantGraph,
    parent: TaskNode,
    receiver: Actor,
    tools: frozenset[str],
    same_scope: bool,
    facts: Json,
    read_ledger: Callable[[str], Json | None],
) -> None:
    try:
        bundles = active_bundles(graph)
    except MALFORMED:
        raise Refused("policy_error", "an active bundle cannot be read") from None
    if not bundles:
        return
    givers = dict(binding(bundles, parent.agent, parent))
    labels = tuple(labels_of(graph, parent, read_ledger))
    call = Call("", (), {}, facts, parent.principal, parent.environment, labels=labels)
    for bundle in bundles:
        if bundle in givers or receiver.subject in bundle.agents:
            siblings = len(graph.tasks.children(parent.id))
            for finding in handoff_findings(
                bundle, call, givers.get(bundle, ()), receiver, tools, siblings, same_scope
            ):
                # A handoff can neither wait nor carry a constraint, so a rule that asks for either stops it.
                if finding.outcome != "allow":
                    raise Refused(finding.reason, f"bundle {bundle.id}: {finding.message}")


def handoff_findings(
    bundle: Bundle,
    call: Call,
    actors: Sequence[Actor],
    receiver: Actor,
    tools: frozenset[str],
    live_children: int,
    same_scope: bool,
) -> list[Finding]:
    """`actors` end with the task that hands on, which has `live_children` besides the new one."""
    findings = []
    if orchestration := bundle.orchestration:
        if finding := pattern_denial(orchestration, receiver.pattern):
            findings.append(finding)
        subset = orchestration.worker_capability_subset
        if subset is not None and (outside := sorted(tools.difference(subset))):
            findings.append(outside_worker_subset(", ".join(outside[:5])))
        if actors:
            policy = orchestration.subagent_handoff_policy
            findings += _handoff_policy(
                policy, actors[-1].subject, receiver.subject, live_children, same_scope
            )
    if givers := [actor._replace(pattern=receiver.pattern) for actor in actors]:
        extra = {"receiver": receiver.subject, "tools": sorted(tools)}
        findings += fired(bundle, "handoff", call, givers, extra)
    return findings


def _handoff_policy(
    policy: HandoffPolicy, giver: str, receiver: str, live_children: int, same_scope: bool
) -> Iterator[Finding]:
    rule = "subagent_handoff_policy"
    if policy.allowed_handoffs is not None and receiver not in policy.allowed_handoffs.get(giver, ()):
        yield denial("handoff_not_allowed", rule, f"{giver} may not hand work to {receiver}")
    if policy.max_fan_out is not None and live_children >= policy.max_fan_out:
        message = f"a task may have at most {policy.max_fan_out} live children; close one first"
        yield denial("fan_out_exceeded", rule, message)
    if same_scope and not policy.allow_same_scope:
        yield denial("not_narrower", rule, "policy requires every handoff to give something up")
