"""A bundle's `trajectory_policy:` section."""

import hashlib
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from narrowgate.graph.base import limits
from narrowgate.graph.bundles.fields import Reviewers
from narrowgate.graph.bundles.trajectory_types import (
    IDENTIFIER,
    MAX_COUNTER,
    MAX_COUNTERS,
    MAX_FINGERPRINTS,
    TrajectoryPolicy,
    TrajectoryRule,
    identifier,
)

_HASHED = "sha256."
_FINGERPRINTED = (
    "action",
    "tenant_id",
    "subject_id",
    "expected_history_ref",
    "expected_history_version",
    "sequence_number",
    "window_id",
    "policy_id",
    "policy_version",
    "sorted_significant_fingerprints",
    "sorted_counter_deltas",
)


def slug(name: str) -> str:
    """The evaluator's identifier for any name of ours. Different names get different identifiers."""
    if IDENTIFIER.fullmatch(name) and not name.startswith(_HASHED):
        return name
    return _HASHED + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:56]


def _exactly(*names: str) -> Callable[[tuple[str, ...]], tuple[str, ...]]:
    def check(given: tuple[str, ...]) -> tuple[str, ...]:
        if sorted(given) != sorted(names):
            raise ValueError(f"this list cannot be changed; it must hold {', '.join(names)}")
        return given

    return check


def _equal_to(fixed: Decimal) -> Callable[[Decimal], Decimal]:
    def check(given: Decimal) -> Decimal:
        if given != fixed:
            raise ValueError(f"this bound cannot be changed; it must be {fixed}")
        return given

    return check


_Identifier = Annotated[str, BeforeValidator(lambda value, info: identifier(value, str(info.field_name)))]
_Name = Annotated[str, Field(pattern=r"^\S(.*\S)?$", max_length=limits.NAME_LENGTH)]
_Tools = Annotated[tuple[_Name, ...], Field(min_length=1)]
_Names = tuple[str, ...]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


# The four contracts describe the evaluator and do not configure it: each key takes only what it does.
class _HistoryContract(_Frozen):
    source: Literal["trusted_immutable_snapshot"] = "trusted_immutable_snapshot"
    expected_history_ref: Literal["required_on_request"] = "required_on_request"
    expected_history_version: Literal["required_on_request"] = "required_on_request"
    required_integrity: Literal["verified"] = "verified"
    required_status: Literal["current"] = "current"
    request_snapshot_identity: Annotated[_Names, AfterValidator(_exactly("tenant_id", "subject_id"))] = (
        "tenant_id",
        "subject_id",
    )
    snapshot_policy_identity: Annotated[_Names, AfterValidator(_exactly("policy_id", "policy_version"))] = (
        "policy_id",
        "policy_version",
    )
    on_absent_malformed_missing_corrupt_stale_or_unverified: Literal["deny"] = "deny"


class _FingerprintContract(_Frozen):
    algorithm: Literal["sha256_canonical_json"] = "sha256_canonical_json"
    include: Annotated[_Names, AfterValidator(_exactly(*_FINGERPRINTED))] = _FINGERPRINTED
    caller_supplied_value_allowed: Literal[False] = False


class _NumericContract(_Frozen):
    type: Literal["decimal"] = "decimal"
    minimum: Annotated[Decimal, AfterValidator(_equal_to(Decimal(0)))] = Decimal(0)
    maximum: Annotated[Decimal, AfterValidator(_equal_to(MAX_COUNTER))] = MAX_COUNTER
    maximum_scale: Literal[6] = 6
    local_precision: Literal[32] = 32
    trap_rounding_and_decimal_errors: Literal[True] = True
    on_arithmetic_error: Literal["deny"] = "deny"


class _CollectionContract(_Frozen):
    maximum_fingerprints_per_request_or_snapshot: Literal[16] = 16
    maximum_counters_per_request_or_snapshot: Literal[32] = 32


class _Rule(_Frozen):
    def to_rule(self) -> TrajectoryRule:
        fields = self.model_dump(include={"kind", "rule_id", "limit", "approval_scope"})
        names = self.model_dump(include={"fingerprint_name", "counter_name", "predecessor"})
        fields |= {field: slug(name) for field, name in names.items()}
        return TrajectoryRule(**fields)


class BindingRule(_Rule):
    """The argument `fingerprint_name` must equal the one that an earlier step was given."""

    kind: Literal["value_binding"]
    rule_id: _Identifier
    fingerprint_name: _Name
    from_: Annotated[
        _Tools | None, BeforeValidator(lambda tools: [tools] if isinstance(tools, str) else tools)
    ] = Field(default=None, alias="from")


class LimitRule(_Rule):
    """The argument `counter_name` may add up to `limit`: per principal and UTC day, or per root task."""

    kind: Literal["cumulative_limit"]
    rule_id: _Identifier
    counter_name: _Name
    limit: Annotated[Decimal, Field(allow_inf_nan=True)]
    window: Literal["day", "task"] = "day"
    on_exceed: Literal["deny", "require_approval"] = "deny"
    required_reviewers: Reviewers | None = None
    window_id: Literal["from_request_and_snapshot"] = "from_request_and_snapshot"
    required_window_state: Literal["open"] = "open"

    @model_validator(mode="after")
    def _check_limit(self) -> Self:
        self.to_rule()
        if self.required_reviewers and not self.asks:
            raise ValueError("required_reviewers needs on_exceed: require_approval")
        return self

    @property
    def asks(self) -> bool:
        return self.on_exceed == "require_approval"


class PredecessorRule(_Rule):
    """The tool `predecessor` must have succeeded earlier."""

    kind: Literal["required_predecessor"]
    rule_id: _Identifier
    predecessor: _Name


class ApprovalRule(_Rule):
    """This very call must have been approved."""

    kind: Literal["required_approval"]
    rule_id: _Identifier
    approval_scope: _Identifier
    bind_to: Literal["request_fingerprint"] = "request_fingerprint"


SectionRule = Annotated[BindingRule | LimitRule | PredecessorRule | ApprovalRule, Field(discriminator="kind")]
_DECISIONS = ("allow", "deny", "approval_required")


class TrajectorySection(_Frozen):
    """Rules over a run's history. Tool and argument names are as written; `to_rule` turns them into slugs."""

    policy_id: _Identifier
    policy_version: _Identifier
    applies_to: _Tools | None = None
    rules: tuple[SectionRule, ...]
    history_contract: _HistoryContract = _HistoryContract()
    request_fingerprint: _FingerprintContract = _FingerprintContract()
    numeric_contract: _NumericContract = _NumericContract()
    collection_contract: _CollectionContract = _CollectionContract()
    decisions: Annotated[_Names, AfterValidator(_exactly(*_DECISIONS))] = _DECISIONS

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        rules = self.to_policy().rules
        for label, names, most in (
            ("fingerprints", {rule.fingerprint_name for rule in rules}, MAX_FINGERPRINTS),
            ("counters", {rule.counter_name for rule in rules}, MAX_COUNTERS),
        ):
            if len(names - {""}) > most:
                raise ValueError(f"Trajectory {label} must contain at most {most} entries")
        for rule in self.rules:
            if isinstance(rule, BindingRule) and not self.sources(rule):
                raise ValueError(
                    f"rule {rule.rule_id} has no earlier step to compare with; name its tool under 'from'"
                )
        return self

    @cached_property
    def predecessors(self) -> frozenset[str]:
        return frozenset(rule.predecessor for rule in self.rules if isinstance(rule, PredecessorRule))

    @cached_property
    def asking_limits(self) -> tuple[LimitRule, ...]:
        return tuple(rule for rule in self.rules if isinstance(rule, LimitRule) and rule.asks)

    def sources(self, rule: BindingRule) -> frozenset[str]:
        """The tools whose latest step gives the value that `rule` compares with."""
        return frozenset(rule.from_ or self.predecessors)

    def guards(self, action: str) -> bool:
        """Whether the rules apply to a call of this tool."""
        if self.applies_to is not None:
            return action in self.applies_to
        # A binding's source is left free too: guarded, its first call could never pass.
        sources = (rule.from_ or () for rule in self.rules if isinstance(rule, BindingRule))
        return action not in self.predecessors and not any(action in tools for tools in sources)

    def to_policy(self) -> TrajectoryPolicy:
        """All of the rules, in the order written."""
        rules = tuple(rule.to_rule() for rule in self.rules)
        return TrajectoryPolicy(policy_id=self.policy_id, policy_version=self.policy_version, rules=rules)
