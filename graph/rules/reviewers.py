"""Who can answer for an approval's reviewers."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from narrowgate.graph.base.errors import KeyPath
from narrowgate.graph.base.names import ALL_MEMBERS, is_person
from narrowgate.graph.base.prose import listing
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.bundles.trajectory_section import ApprovalRule
from narrowgate.graph.core.holders import holder_fault
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rules.table import table_row

REQUESTER = "requester"


def holder_of(graph: TenantGraph, entry: str) -> str:
    if entry == ALL_MEMBERS:
        return graph.node
    return entry if ":" in entry else f"group:{entry}"


def entries_filled(
    graph: TenantGraph,
    now: int,
    people: Sequence[str],
    principal: str,
    entries: Sequence[str],
    delegate: str | None,
) -> int:
    """How many entries these people can fill, one each. Someone in two groups may be needed in either."""
    import networkx as nx  # here, so that a client does not load it

    direct = [
        (person, index)
        for person in people
        for index, entry in enumerate(entries)
        if _fits(graph, now, person, principal, entry)
    ]
    stand_ins = [person for person in people if delegate and _fits(graph, now, person, principal, delegate)]
    open_to_them = [index for index, entry in enumerate(entries) if stand_ins and entry != REQUESTER]
    options = [direct, *([*direct, *((person, index) for person in stand_ins)] for index in open_to_them)]
    return max(len(nx.max_weight_matching(nx.Graph(pairs), maxcardinality=True)) for pairs in options)


def unanswerable(
    graph: TenantGraph, now: int, entries: Sequence[str], delegate: str | None, principal: str = ""
) -> str | None:
    """Why no people of today could give this approval. With no principal, any requester will do."""
    entries = [entry for entry in entries if principal or entry != REQUESTER]

    def enough_for(entry: str) -> list[str]:
        names = [principal] if entry == REQUESTER else graph.members.each_above(holder_of(graph, entry))
        return list(islice((n for n in names if _fits(graph, now, n, principal, entry)), len(entries)))

    found = {entry: enough_for(entry) for entry in (*entries, delegate) if entry}
    if all(len(found[entry]) == len(entries) for entry in entries):
        return None
    people = list(dict.fromkeys(chain.from_iterable(found.values())))
    if entries_filled(graph, now, people, principal, entries, delegate) == len(entries):
        return None
    if empty := [entry for entry in dict.fromkeys(entries) if not found[entry]]:
        holders = listing([principal if entry == REQUESTER else holder_of(graph, entry) for entry in empty])
        return f"nobody can answer for {listing(empty)}: {holders} holds no person who may"
    return f"nobody can answer for all of {listing(entries)}: each takes a different person"


def asked_of(bundle: Bundle) -> Iterator[tuple[KeyPath, tuple[str, ...]]]:
    """Each list of reviewers that a call may wait for, with a place where the bundle asks for it."""
    approvals, policy = bundle.approval_policy, bundle.tool_policy
    default = (approvals.default_reviewer,)
    places: dict[str, KeyPath] = {tool: ("capabilities", tool) for tool in bundle.catalog}
    places |= {tool: ("policy", "capabilities", tool) for tool in policy.capabilities}
    places |= {c.capability: (*path, "required_reviewers") for path, c in bundle.placed_contracts()}
    asked: dict[tuple[str, ...], KeyPath] = {}
    for tool, path in places.items():
        if (row := table_row(bundle, tool, default)) and row.reviewers:
            asked.setdefault(row.reviewers, path)
    for path, rule in bundle.placed_rules():
        if rule.action == "require_approval":
            asked.setdefault(rule.required_reviewers or default, path)
    for limit in bundle.trajectory_policy.asking_limits if bundle.trajectory_policy else ():
        asked.setdefault(limit.required_reviewers or default, ("trajectory_policy", "rules"))
    if _asks_by_default(bundle):
        asked.setdefault(default, ("approvals", "default_reviewer"))
    return ((path, reviewers) for reviewers, path in asked.items())


def _asks_by_default(bundle: Bundle) -> bool:
    """Whether a setting that cannot name reviewers of its own may stop a call."""
    policy, runtime, trajectory = bundle.tool_policy, bundle.runtime_controls, bundle.trajectory_policy
    sessions = runtime.capability_sessions if runtime else None
    authorization = runtime.delegated_authorization if runtime else None
    handlings: list[object] = [
        policy.on_untrusted_verifier_contract,
        policy.mcp and policy.mcp.shadow_mcp_handling,
    ]
    handlings += (bundle.approval_policy.classifier_verdict_policy or {}).values()
    counted = trajectory.rules if trajectory else ()
    return bool(
        "require_approval" in handlings
        or (
            sessions and (sessions.reinit_requires_approval or sessions.resume_policy == "require_reapproval")
        )
        or (authorization and authorization.authorization_mode == "human_approved")
        or (bundle.orchestration and bundle.orchestration.review_required_before_worker_write)
        or any(isinstance(rule, ApprovalRule) for rule in counted)
    )


def _fits(graph: TenantGraph, now: int, person: str, principal: str, entry: str) -> bool:
    if not is_person(person) or holder_fault(graph, [person], now):
        return False
    if entry == REQUESTER or person == principal:
        return entry == REQUESTER and person == principal
    return holder_of(graph, entry) in graph.holder(person, now).groups
