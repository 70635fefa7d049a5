"""The examples in the OpenAPI document. They fit the support model in fixtures/."""

from collections.abc import Iterable

from narrowgate.graph.base.values import Json

_DECISION = "0006531f2a7c10009f3a61c04be2"
_CALL = {"subject": "agent:triage", "action": "refund", "task": "task:ticket-42"}
_REFUND = _CALL | {"args": {"order_id": 900, "amount": 40}}
_SCOPE = [{"actions": ["refund"], "resources": ["order:900"], "args": {"amount": {"min": 0, "max": 25}}}]
_MODEL = {"source": {"tenant": "acme", "principals": ["user:carol"]}, "name": "newcomers"}

# For a required parameter, unless its call says otherwise.
_VALUES: Json = _CALL | {
    "actions": ["refund"],
    "agent": "agent:triage",
    "approval_id": "apr-5d41402abc4b2a76b9719d91",
    "before": "2026-01-01T00:00:00Z",
    "bundle_id": "support",
    "by": "agent:triage",
    "connection_ref": "orders",
    "decision": "approved",
    "decision_id": _DECISION,
    "groups": ["group:support"],
    "holder": "agent:billing",
    "name": "lookup_order",
    "object": "document:plan",
    "principal": "user:alice",
    "relation": "viewer",
    "resources": ["customer:18"],
    "scope": _SCOPE,
    "status": "succeeded",
    "to": "user:bob",
    "token": "eyJ...",
    "type": "document",
    "types": ["user"],
    "user": "user:alice",
    "version": "1",
}
_EDGE = {"source": "customer:17", "relation": "contains", "target": "order:902"}
_CALLS: dict[str, Json] = {
    "check": _REFUND,
    "authorize": _REFUND,
    "filter": _CALL | {"action": "read_ticket", "resources": ["ticket:42", "ticket:43"]},
    "checkpoint": {"name": "llm", "task": "task:ticket-42", "facts": {"model": "small"}},
    "tools": {"task": "task:ticket-42"},
    "touched": {"name": "agent:triage"},
    "timeline": {"name": "task:ticket-42"},
    "vouch": {"named": {"email": ["bob@partner.example"]}},
    "issue_warrant": {"audience": "billing-api", "holder": "0" * 43},
    "delegate": {"to": "agent:billing", "ttl": "10m"},
    "offer": {"resource": "order:{order_id}"},
    "grant": {"id": "bob-refunds", "args": {"amount": {"min": 0, "max": 50}}, "ttl": "7d"},
    "revoke": {"id": "bob-refunds"},
    "ban": {"id": "bob-paused"},
    "unban": {"id": "bob-paused"},
    "add": _EDGE,
    "remove": _EDGE,
    "load": _MODEL,
    "preview": _MODEL,
    "unload": {"name": "newcomers"},
    "activate": {"path": {"bundle": {"bundle_id": "quiet", "version": "1"}}},
    "rollback": {"bundle_id": "quiet"},
    "deactivate": {"bundle_id": "quiet"},
    "report": {"status": "partial"},
    "terms": {"task": "task:ticket-42"},
    "bind_credential": {
        "credential_ref": "vault:billing/orders",
        "credential_type": "secret",
        "effective_principal_ref": "service:billing",
    },
    "create_key": {"role": "reviewer", "principal": "user:mia"},
    "set_destination": {"name": "audit", "url": "https://hooks.example.com/narrowgate"},
    "remove_destination": {"name": "audit"},
    "wait": {"timeout": 0},
    "revoke_key": {"id": "2ff17aa3162dd61b"},
    "set_issuer": {
        "url": "https://login.example.com",
        "client_id": "narrowgate",
        "groups": {"support-leads": ["group:manager"]},
        "roles": {"support-leads": ["reviewer"]},
    },
    "who_can": {"args": _REFUND["args"]},
    "diff_bundle": {"old": "1", "new": "1"},
    "what_can": {"task": "task:ticket-42"},
    "blast_radius": {"name": "agent:triage"},
}
RESULTS: dict[str, Json] = {
    "check": {
        "id": _DECISION,
        "outcome": "deny",
        "allowed": False,
        "reason": "task_closed",
        "message": "task:ticket-42 was closed",
        **_REFUND,
        "principal": "user:alice",
        "resources": ["order:900"],
        "tenant": "acme",
        "revision": 7,
        "checked_at": "2026-06-01T09:00:00Z",
        "constraints": [],
    },
    "filter": {"resources": ["ticket:42"]},
    "tools": {"items": ["read_ticket", "refund"], "cursor": None},
    "grant": {"id": "bob-refunds"},
    "introspect": {"active": False},
}


def of(call: str, required: Iterable[str]) -> Json:
    return {name: _VALUES[name] for name in required if name in _VALUES} | _CALLS.get(call, {})
