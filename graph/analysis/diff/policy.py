"""What a change does to policy. Rules are code, so little about them can be proved."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from narrowgate.graph.analysis.diff.differences import Differences
from narrowgate.graph.base import times
from narrowgate.graph.base.names import is_person
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.values import canonical_json
from narrowgate.graph.bundles.active import active_bundles
from narrowgate.graph.bundles.bundle import Bundle
from narrowgate.graph.bundles.checkpoints import Rule
from narrowgate.graph.live.tenant import TenantGraph
from narrowgate.graph.rules.reviewers import holder_of

_RULES = "control_checkpoints"
_LITERAL = re.compile(r"""'([^'\\]*)'|"([^"\\]*)"|\b([0-9]{1,15}(?:\.[0-9]{1,9})?)\b""")


def changed_bundles(old: TenantGraph, new: TenantGraph) -> list[tuple[Bundle | None, Bundle | None]]:
    before, after = ({bundle.id: bundle for bundle in active_bundles(graph)} for graph in (old, new))
    pairs = ((before.get(name), after.get(name)) for name in sorted(before | after))
    return [(one, other) for one, other in pairs if not (one and other and one.digest == other.digest)]


def loosened(old: Bundle | None, new: Bundle | None) -> str | None:
    """Why the bundle may now be more lenient. A bundle or a rule that is only added can only tighten."""
    if old is None:
        return None
    if new is None:
        return f"the bundle {old.id} is no longer in force"
    before, after = _settings(old), _settings(new)
    differing = [key for key in before | after if before.get(key) != after.get(key)]
    rules = Counter(map(_meaning, new.control_checkpoints))
    differing += (
        f"the rule {rule.policy_requirement}" for rule in old.control_checkpoints if not rules[_meaning(rule)]
    )
    return f"the bundle {old.id} changed in {listing(differing, 10)}" if differing else None


def _settings(bundle: Bundle) -> dict[str, str]:
    stated = (field for field in bundle.fields() if field.role != "provenance")
    settings = {
        field.key: canonical_json(field.value) for field in stated if not field.key.startswith(_RULES)
    }
    # A section that holds only provenance may still decide, by being there at all.
    return settings | dict.fromkeys(sorted(bundle.model_fields_set - {_RULES, *bundle.PROVENANCE}), "")


def _meaning(rule: Rule) -> str:
    return canonical_json(rule.model_dump(mode="json", exclude=set(rule.PROVENANCE)))


def telling_arguments(bundles: list[Bundle], action: str) -> Iterator[dict[str, Any]]:
    """Arguments on either side of the constants in the rules about a tool. They are only worth a try."""
    for bundle in bundles:
        for index in sorted(bundle.checkpoints.about(action)):
            rule = bundle.checkpoints.rules[index]
            values: list[Any] = [True, False, "x"]
            for single, double, number in _LITERAL.findall(rule.predicate or ""):
                with suppress(ValueError):
                    value = float(number) if "." in number else int(number)
                    values[:0] = [value, value + 1, value - 1]
                values += [single or double] * (not number)
            yield from ({name: value} for name in sorted(rule.compiled.args.names) for value in values)


def new_reviewers(changes: Differences) -> Iterator[str]:
    """Who may approve is not part of any decision, so no call can show it."""
    old, new = changes.old.graph, changes.new.graph
    names = [name for bundle in active_bundles(new) for name in _reviewers(bundle)]
    names += new.flow.reviewers if new.flow and new.flow.unvouched == "ask" else ()
    groups = {holder_of(new, name) for name in names}
    joined = {edge.source for edge in changes.added if edge.relation == "member"}
    people = {name for source in joined for name in new.members.above(source) if is_person(name)}
    for person in sorted(people) if groups else ():
        gained, moment = set[str](), changes.now
        while moment < times.NEVER:
            before, after = (graph.holder(person, moment) for graph in (old, new))
            held = before.groups.keys() if before.is_member else set()
            gained |= groups & after.groups.keys() - held if after.is_member else set()
            moment = min(before.until, after.until)
        if gained:
            yield f"{person} may now approve calls that ask for {listing(sorted(gained))}"


def _reviewers(bundle: Bundle) -> Iterator[str]:
    approvals = bundle.approval_policy
    yield approvals.default_reviewer
    yield approvals.approval_delegate or approvals.default_reviewer
    yield approvals.delegated_authorization.reviewer_required_for_user_delegation
    yield from (entry.approval for entry in bundle.catalog.values() if entry.approval != "none")
    yield from (entry.approver for entry in bundle.tool_policy.capabilities.values() if entry.approver)
    yield from (name for contract in bundle.contracts.values() for name in contract.required_reviewers)
    yield from (name for rule in bundle.control_checkpoints for name in rule.required_reviewers or ())
    limits = bundle.trajectory_policy.asking_limits if bundle.trajectory_policy else ()
    yield from (name for limit in limits for name in limit.required_reviewers or ())
