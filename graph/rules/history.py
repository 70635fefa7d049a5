"""A bundle's `trajectory_policy`: rules on the steps that have succeeded in a run, and on running totals.

`evaluate_trajectory` states the same rules over a snapshot, and the tests hold these to it.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypedDict

from narrowgate.graph.base import times
from narrowgate.graph.base.digests import Digests
from narrowgate.graph.base.records import CallEntry
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json, digest
from narrowgate.graph.bundles.active import active_bundles
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.bundles.checkpoints import Actor
from narrowgate.graph.bundles.trajectory_section import (
    ApprovalRule,
    BindingRule,
    LimitRule,
    PredecessorRule,
    TrajectorySection,
    slug,
)
from narrowgate.graph.bundles.trajectory_types import MAX_COUNTER, MAX_SCALE
from narrowgate.graph.core.ledger import EXACT, Ledger, Writes
from narrowgate.graph.core.restriction import Call, Case, Finding, Reads, Settlement, denial
from narrowgate.graph.live.tasks import TaskNode
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rights.permissions import argument
from narrowgate.graph.rules.base import Kind, cannot_evaluate, default_reviewers, with_top_levels

HISTORY = "history:"  # in the ledger, with the edge of an account
_TOTAL = "total"
_PAST_LIMIT = "cumulative_limit_exceeded"
_AN_AMOUNT = f"the argument that it counts must be from 0 to {MAX_COUNTER}, with at most {MAX_SCALE} decimals"
_MESSAGES = {
    "required_predecessor_missing": "an earlier step has not succeeded in this run",
    "value_binding_mismatch": "an argument differs from the one that the earlier step was given",
    "current_fingerprint_missing": "the argument that it compares is missing",
    "history_fingerprint_missing": "no earlier step has succeeded with the argument that it compares",
    "current_counter_missing": "the argument that it counts is missing",
    "history_counter_missing": "it counts within a task, and this call has none",
    _PAST_LIMIT: "this call would pass its limit",
    "counter_arithmetic_error": "this call would pass the most that can be counted",
    "required_approval_missing": "this call needs approval",
}


class LatestStep(TypedDict):
    """A run's entry has one for each tool that has succeeded in it."""

    order: int
    values: dict[str, str]


class _Kept(TypedDict):
    history: str | None
    values: dict[str, str]


class _Entry(CallEntry, _Kept):
    pass


class _Breach(NamedTuple):
    """Why a rule stops a call, and what its audit event says of that."""

    reason: str
    window: str | None = None  # if it is not the run
    fingerprints: tuple[tuple[str, str], ...] = ()  # the call's own, by name
    amounts: tuple[tuple[str, str], ...] = ()
    compared: str = ""
    counted: str = "none"


class HistoryRules(Kind):
    def reads(self, action: str) -> Reads:
        sections = [bundle.trajectory_policy for bundle in self.bundles if bundle.trajectory_policy]
        rules = [rule for section in sections for rule in section.rules]
        names = [rule.fingerprint_name for rule in rules if isinstance(rule, BindingRule)]
        names += [rule.counter_name for rule in rules if isinstance(rule, LimitRule)]
        return Reads(with_top_levels(names), ledger=any(section.guards(action) for section in sections))

    def concerns(self, graph: TenantGraph, request: Request, task: TaskNode | None) -> bool:
        return self.bound != ()

    def findings(self, bundle: Bundle, actors: Sequence[Actor], case: Case) -> Iterator[Finding]:
        section = bundle.trajectory_policy
        if section is None or not section.guards(case.call.action):
            return
        steps: dict[str, LatestStep] = case.ledger.get(history_key(case.task)) if case.task else {}
        for rule in sorted(section.rules, key=lambda rule: isinstance(rule, ApprovalRule)):
            breach: _Breach | Finding | None
            if isinstance(rule, BindingRule):
                breach = _compare(section, rule, case, steps)
            elif isinstance(rule, LimitRule):
                breach = _count(section, rule, case)
            elif isinstance(rule, PredecessorRule):
                breach = None if rule.predecessor in steps else _Breach("required_predecessor_missing")
            else:
                breach = _Breach("required_approval_missing")
            if isinstance(breach, _Breach):
                found = denial(
                    breach.reason, rule.rule_id, f"rule {rule.rule_id}: {_MESSAGES[breach.reason]}"
                )
                if isinstance(rule, ApprovalRule):
                    reviewers = default_reviewers(bundle, case.call)
                    found = found._replace(outcome="approval_required", reviewers=reviewers)
                elif isinstance(rule, LimitRule) and rule.asks and breach.reason == _PAST_LIMIT:
                    # The later rules still deny, and still count the call.
                    found = _asking_past_limit(rule, found, default_reviewers(bundle, case.call))
                    yield found._replace(audit=_audit_event(section, found, breach, case, steps))
                    continue
                breach = found._replace(audit=_audit_event(section, found, breach, case, steps))
            if breach:
                yield breach
                return

    def reserve(self, case: Case, writes: Writes) -> _Kept:
        """Steps are kept under any bundle or none, as a rule may be activated later in the run."""
        bundles = active_bundles(case.graph)
        values = step_values(bundles, case.call, case.digests) if bundles else {}
        return _Kept(history=history_key(case.task) if case.task else None, values=values)

    def settle(self, entry: _Entry, settlement: Settlement, writes: Writes) -> None:
        if settlement.status == "succeeded" and entry["history"]:
            add_step(writes.ledger, entry["history"], entry["action"], entry["values"])


def history_key(task: TaskNode) -> str:
    return f"{HISTORY}{task.root.account}"


def counter_key(policy_id: str, name: str, principal: str, window: str) -> str:
    """The policy's version is left out: a new release does not reset what was spent."""
    return f"counter:{digest([policy_id, name, principal, window])}"


def day_window(moment: int) -> str:
    return f"day-{times.to_datetime(moment).date()}"


def run_window(account: int) -> str:
    return f"task-{account}"


def step_values(bundles: Iterable[Bundle], call: Call, digests: Digests) -> dict[str, str]:
    """The digests of those arguments of this call that a later one may be compared with."""
    sections = [bundle.trajectory_policy for bundle in bundles if bundle.trajectory_policy]
    rules = (
        (section, rule) for section in sections for rule in section.rules if isinstance(rule, BindingRule)
    )
    names = {rule.fingerprint_name for section, rule in rules if call.action in section.sources(rule)}
    return {name: found for name in names if (found := _fingerprint(call, name, digests))}


def add_step(ledger: Ledger, key: str, action: str, values: dict[str, str]) -> None:
    steps = ledger.get(key)
    ledger.put(key, steps | {action: LatestStep(order=_last_order(steps) + 1, values=values)})


def _last_order(steps: dict[str, LatestStep]) -> int:
    return max([0, *[step["order"] for step in steps.values()]])


def _compare(
    section: TrajectorySection, rule: BindingRule, case: Case, steps: dict[str, LatestStep]
) -> _Breach | None:
    name, sources = rule.fingerprint_name, [steps[tool] for tool in section.sources(rule) if tool in steps]
    earlier = max(sources, key=lambda step: step["order"])["values"].get(name) if sources else None
    current = _fingerprint(case.call, name, case.digests, earlier)
    if current and current == earlier:
        return None
    sides = ",".join(
        f"{side}={value}" for side, value in (("history", earlier), ("current", current)) if value
    )
    compared = f"{slug(name)}[{sides}];" if sides else ""
    if current is None:
        return _Breach("current_fingerprint_missing", compared=compared)
    reason = "value_binding_mismatch" if earlier else "history_fingerprint_missing"
    return _Breach(reason, fingerprints=((slug(name), current),), compared=compared)


def _count(section: TrajectorySection, rule: LimitRule, case: Case) -> _Breach | Finding | None:
    name, task, value = rule.counter_name, case.task, argument(case.call.args, rule.counter_name)
    if (amount := _amount(value)) is None and value is not None:
        return cannot_evaluate(rule.rule_id, _AN_AMOUNT)
    day = day_window(case.now) if rule.window == "day" else None
    key = counter_key(section.policy_id, name, case.call.principal, day or run_window(_run(case)))
    spent = case.ledger.total(key, _TOTAL) if task or day else None
    if amount is not None and not (
        0 <= amount <= MAX_COUNTER and -int(amount.as_tuple().exponent) <= MAX_SCALE
    ):
        return cannot_evaluate(rule.rule_id, _AN_AMOUNT)
    if amount is None:
        counted = "none" if spent is None else f"{slug(name)}=not_evaluated"
        return _Breach("current_counter_missing", day, counted=counted)
    case.charges[key] = {_TOTAL: amount}
    if spent is None:
        reason, state = "history_counter_missing", "not_evaluated"
    elif (total := EXACT.add(spent, amount)) > MAX_COUNTER:
        reason, state = "counter_arithmetic_error", "arithmetic_error"
    elif total > rule.limit:
        reason, state = _PAST_LIMIT, "limit_exceeded"
    else:
        return None
    amounts = ((slug(name), format(EXACT.normalize(amount), "f")),)
    return _Breach(reason, day, amounts=amounts, counted=f"{slug(name)}={state}")


def _asking_past_limit(rule: LimitRule, found: Finding, reviewers: tuple[str, ...]) -> Finding:
    total = f"the {'day' if rule.window == 'day' else 'run'}'s total of {rule.counter_name}"
    over = f"with this call, {total} is over {rule.limit:f}"
    return found._replace(
        outcome="approval_required",
        message=f"rule {rule.rule_id}: {over}",
        details={f"rule {rule.rule_id}": over},  # so an approval from below the limit does not pass it
        reviewers=rule.required_reviewers or reviewers,
    )


def _audit_event(
    section: TrajectorySection, finding: Finding, breach: _Breach, case: Case, steps: dict[str, LatestStep]
) -> Json:
    """As `evaluate_trajectory` words it. Replay compares it with the logged one, so it cannot change."""
    reference, window = f"narrowgate://run/{_run(case)}", breach.window or f"task-{_run(case)}"
    policy = {"policy_id": section.policy_id, "policy_version": section.policy_version}
    request = {
        "action": slug(case.call.action),
        "counter_deltas": breach.amounts,
        "expected_history_ref": reference,
        "expected_history_version": _last_order(steps),
        "fingerprints": breach.fingerprints,
        **policy,
        "sequence_number": len(steps) + 1,
        "subject_id": slug(case.call.principal),
        "tenant_id": slug(case.graph.tenant),
        "window_id": window,
    }
    fingerprint = hashlib.sha256(json.dumps(request, separators=(",", ":")).encode()).hexdigest()
    return policy | {
        "rule_id": finding.rule,
        "reason": finding.reason,
        "decision": finding.outcome,
        "history_ref": reference,
        "history_version": str(_last_order(steps)),
        "sequence_summary": f"observed={len(steps)};current={len(steps) + 1}",
        "sequence_ref": f"{reference}#observed_sequence",
        "window_id": window,
        "window_state": "open",
        "approval_state": "none",
        "fingerprints": f"{breach.compared}request[sha256:{fingerprint}]",
        "counters": breach.counted,
    }


def _run(case: Case) -> int:
    return case.task.root.account if case.task else 0


def _fingerprint(call: Call, name: str, digests: Digests, earlier: str | None = None) -> str | None:
    if (value := argument(call.args, name)) is None:
        return None
    if earlier is None:
        return "sha256:" + digests.of(f"args.{name}", value)
    # Named apart, since the earlier step's digest may have no key, and this step's own must.
    return "sha256:" + digests.of(f"args.{name} beside {earlier[-8:]}", value, earlier.endswith)


def _amount(value: Any) -> Decimal | None:
    if type(value) in (int, float):
        return Decimal(repr(value))
    is_amount = type(value) is str and re.fullmatch(r"[0-9]{1,30}(\.[0-9]{1,30})?", value)
    return Decimal(value) if is_amount else None
