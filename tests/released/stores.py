"""`python -m tests.released.stores` keeps a store of a new format, with all that it must go on saying.

A folder that exists is never written again. The keys in it guard nothing but that store.
"""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import yaml

from narrowgate import Gate, Refused
from narrowgate.graph.identity.tokens import signing_edge
from narrowgate.graph.store import schema
from tests.support.shared_data import ROOT

HERE = Path(__file__).parent
NOW = datetime(2026, 6, 1, 9, tzinfo=UTC)
TRIAGE = ("agent:triage", "refund", None, "task:ticket-42")
LARGE = {"order_id": 901, "amount": 400}
BUDGETED = ("agent:billing", "refund", None, "task:budgeted")
TICKET = ("agent:triage", "create_ticket", None, "task:ticket-42")
TICKET_ARGS = {"customer_id": 17, "title": "Späte Lieferung", "idempotency_key": "late-17"}
PUSH = ("agent:coder", "push", None, "task:push-fix", {"owner": "acme", "repo": "api", "branch": "fix/7"})


def opened(url, tenant="acme"):
    return Gate(url, tenant, lambda: NOW)


def write_support_desk(gate):
    gate.load(ROOT / "fixtures/support.yaml")
    gate.sync_principal("user:zoë", ["group:support"], ttl="8h")
    gate.ban("user:bob", "read_ticket", "customer:18", id="not-18")
    gate.revoke(gate.grant("user:bob", "refund", "customer:*", id="for-a-while"))
    gate.check("agent:payout", "refund", None, "task:payout-900", {"order_id": 900, "amount": 40.5})
    gate.check("user:bob", "read_ticket", "ticket:43", trace_id="trace-1")
    with suppress(Refused):
        wider = {"actions": "refund", "args": {"amount": {"max": 900}}}
        gate.delegate("task:refund-900", by="agent:billing", to="agent:payout", scope=wider)
    gate.close_task("task:payout-900")
    for last in (150, 151):  # so long and so like that they share a base
        tickets = [f"ticket:{number**5}" for number in range(last)]
        scope = {"actions": "read_ticket", "resources": tickets}
        gate.start_task(principal="user:alice", agent="agent:triage", scope=scope)

    budget = {"refunded": 100}
    gate.start_task(
        id="task:budgeted", principal="user:alice", agent="agent:billing", scope="refund", budget=budget
    )
    gate.complete(gate.authorize(*BUDGETED, {"order_id": 900, "amount": 70}), "succeeded", evidence={"r": 7})
    gate.resolve(gate.authorize(*TICKET, TICKET_ARGS).approval_id, by="user:mia", decision="approved")
    gate.complete(gate.authorize(*TICKET, TICKET_ARGS), "unknown")
    references = {"credential_ref": "vault/billing", "effective_principal_ref": "svc-billing"}
    gate.bind_credential("billing", "agent:billing", credential_type="secret", **references)
    return {
        "waiting": gate.authorize(*TRIAGE, LARGE).approval_id,
        "key": gate.create_key("auditor").key,
        "token": gate.issue_token("task:ticket-42"),
    }


def write_code_host(gate):
    model = yaml.safe_load((ROOT / "fixtures/forge.yaml").read_text())
    gate.load(model | {"tenant": gate.tenant, "relations": str(ROOT / "fixtures" / model["relations"])})
    gate.check(*PUSH)


def read_everything(gate):
    log, changes = gate.log(limit=1000).to_dict(), gate.changes(limit=1000).to_dict()
    listings = [gate.tasks(), gate.approvals(None), gate.bundles(), gate.keys(), gate.credential_bindings()]
    listed = [[item.to_dict() for item in listing] for listing in listings]
    jwks = gate.jwks() if signing_edge(gate._engine.graph) else {"keys": []}  # asking would make a first key
    return json.loads(json.dumps({"log": log, "changes": changes, "listed": listed, "jwks": jwks}))


def main():
    folder = HERE / schema.VERSION
    folder.mkdir()
    with opened(folder / "store.db") as desk, opened(folder / "store.db", "forge") as forge:
        kept = write_support_desk(desk)
        write_code_host(forge)
        (folder / "checkpoint.json").write_text(json.dumps(desk.audit_checkpoint().to_dict()) + "\n")
        desk.audit_export(folder / "export.jsonl")
        kept["tenants"] = {gate.tenant: read_everything(gate) for gate in (desk, forge)}
    (folder / "expected.json").write_text(json.dumps(kept, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
