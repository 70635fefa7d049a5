"""The shapes of what is logged and stored about a decision. Each is plain JSON, so building one is cheap."""

from typing import Any, NotRequired, TypedDict

from narrowgate.graph.base.terms import CredentialNeed
from narrowgate.graph.base.values import Json

MUST_AUTHORIZE = "must_authorize"  # the constraint by which `check` says that only `authorize` may allow


class ConstraintRecord(TypedDict):
    name: str
    value: Any
    rule: str


class BundleRecord(TypedDict):
    id: str
    version: str
    release_identity: str
    rule: str | None  # the one that weighed most


class CapabilityRecord(TypedDict, total=False):
    """What the runtime is told of a tool. It also has every other field of the catalog's entry."""

    name: str
    mode: str
    required_scopes: list[str]
    timeout_seconds: int | None
    allowed_egress: list[str]
    url_arguments: list[str]
    credential: CredentialNeed
    mcp: Json
    session: Json
    authorization: Json
    sandbox_profile: Json


class LabelSource(TypedDict):
    by: str  # call, runtime, request, history, origin, no_task or before_flow
    at: NotRequired[str]
    task: NotRequired[str]
    action: NotRequired[str]
    decision: NotRequired[str]


class Voucher(TypedDict):
    by: str  # known, named, request, result or approval
    at: NotRequired[str]
    action: NotRequired[str]
    decision: NotRequired[str]
    approval: NotRequired[str]
    reviewer: NotRequired[str]


class TargetRecord(TypedDict):
    argument: str
    kind: str
    voucher: Voucher | None
    is_link: NotRequired[bool]
    value: NotRequired[Any]  # only of one that nobody vouched for


class FlowRecord(TypedDict):
    labels: dict[str, LabelSource]  # those that the call was judged on
    adds: NotRequired[list[str]]
    targets: NotRequired[list[TargetRecord]]
    write: NotRequired[Voucher | None]  # for a write with no value in a target
    vouches: NotRequired[dict[str, str]]


class DecisionRecord(TypedDict):
    outcome: str
    reason: str
    message: str
    subject: str
    action: str
    resource: str | None
    task: str | None
    args: Json
    principal: str | None
    resources: list[str]
    revision: int
    path: list[int]
    rules: int
    trace_id: NotRequired[str]
    request_id: NotRequired[str]
    malformed: NotRequired[bool]
    facts: NotRequired[Json]
    policy: NotRequired[list[BundleRecord]]
    denied_by: NotRequired[str]  # the id of the bundle that denied it, where several applied
    constraints: NotRequired[list[ConstraintRecord]]
    approval_id: NotRequired[str]
    audit: NotRequired[list[Json]]
    flow: NotRequired[FlowRecord]
    # What a replay needs besides the request.
    ledger: NotRequired[dict[str, Json]]
    digests: NotRequired[dict[str, str]]
    charge: NotRequired[dict[str, str]]
    checkpoint: NotRequired[str]
    # What was left out.
    redacted: NotRequired[list[str]]
    digested: NotRequired[list[str]]
    abridged: NotRequired[bool]


class CallEntry(TypedDict):
    """The ledger's entry for a call that went ahead. What each kind of rule keeps is stored beside these."""

    status: str
    action: str
    principal: str
    task: str | None
    task_edge: int
    root: str | None
    records: NotRequired[list[str]]
    said: NotRequired[str]  # the status that its agent reported, which leaves it open


def call_key(decision_id: str) -> str:
    return f"call:{decision_id}"


def retry_key(request_id: str) -> str:
    """Where the ledger names the decision that a record's `request_id` was given."""
    return f"retry:{request_id}"
