"""What a release stored opens, whole, in this one."""

import json
import shutil
from types import SimpleNamespace

import pytest

from narrowgate.api.cli import main
from narrowgate.graph.identity.callers import identify
from narrowgate.graph.store import schema
from tests.released import stores

FORMATS = sorted(path.parent for path in stores.HERE.glob("*/store.db"))


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def kept(request, store_url, tmp_path):
    folder = request.param
    if store_url.startswith("sqlite"):
        shutil.copy(folder / "store.db", store_url.removeprefix("sqlite:///"))
    else:
        assert main(["db", "copy", str(shutil.copy(folder / "store.db", tmp_path)), store_url]) == 0
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    return SimpleNamespace(url=store_url, folder=folder, **expected)


def without_new_fields(value, old):
    if isinstance(value, dict) and isinstance(old, dict):
        return {key: without_new_fields(value[key], old[key]) for key in old if key in value}
    if isinstance(value, list) and isinstance(old, list) and len(value) == len(old):
        return list(map(without_new_fields, value, old))
    return value


def with_the_names_of_calls(records):
    """An answer or an outcome now shows the names of its call, where the first release left them empty."""
    by_id = {record["id"]: record for record in records}
    for record in records:
        if call := by_id.get(record["details"].get("decision")):
            record |= {name: record[name] or call[name] for name in ("subject", "resources", "trace_id")}


def test_the_index_covers_what_was_there(kept):
    with stores.opened(kept.url) as gate:
        records = gate.log(limit=1000).records
        for action in {record.action for record in records if record.action}:
            assert gate.log(action=action).records == [r for r in records if r.action == action]
        assert gate.log(resource_prefix="order:", kind="outcome").records
        assert gate.audit_verify().ok


def test_the_current_format_is_kept():
    assert schema.VERSION in [folder.name for folder in FORMATS], "run python -m tests.released.stores"


def test_everything_reads_back_verifies_and_replays(kept):
    for tenant, expected in kept.tenants.items():
        with_the_names_of_calls(expected["log"]["records"])
        for key in expected["jwks"]["keys"]:
            if key["alg"] == "Ed25519":  # it now signs as EdDSA too
                del key["alg"]
        with stores.opened(kept.url, tenant) as gate:
            assert without_new_fields(stores.read_everything(gate), expected) == expected
            assert gate.audit_verify().ok
            decisions = [record for kind in ("check", "authorize") for record in gate.log(kind=kind).records]
            assert gate.audit_replay().confirmed == len(decisions) > 0
            assert all(record.subject in str(gate.explain(record.id)) for record in decisions)


def test_work_goes_on_where_it_stopped(kept):
    with stores.opened(kept.url) as gate:
        assert gate.check("user:zoë", "read_ticket", "ticket:43")
        assert gate.check("user:bob", "read_ticket", "ticket:43").reason == "banned"
        assert gate.check("user:bob", "refund", None, None, stores.LARGE).reason == "no_grant"
        assert gate.task("task:payout-900").state == "closed"
        refunds = [gate.authorize(*stores.BUDGETED, {"order_id": 900, "amount": n}) for n in (31, 30)]
        assert [decision.reason for decision in refunds] == ["budget_exceeded", "granted"]
        assert gate.authorize(*stores.TICKET, stores.TICKET_ARGS).reason == "side_effect_unknown"
        gate.resolve(kept.waiting, by="user:mia", decision="approved")
        assert gate.authorize(*stores.TRIAGE, stores.LARGE)
        for token in (kept.token, gate.issue_token("task:ticket-42")):
            assert gate.introspect(token).task == "task:ticket-42"
        assert identify(gate._engine.graph, kept.key, gate._engine.now()).role == "auditor"
        assert gate.audit_verify(json.loads((kept.folder / "checkpoint.json").read_text())).ok
    with stores.opened(kept.url, "forge") as gate:
        assert gate.check(*stores.PUSH)
        gate.unrelate("user:dana", "member", "team:storage")
        assert not gate.check(*stores.PUSH)


@pytest.mark.parametrize("command", ["verify", "replay"])
@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_an_export_needs_no_store(folder, command):
    assert main(["audit", command, str(folder / "export.jsonl")]) == 0


def test_a_pending_approval_outlives_an_unrelated_bundle_and_another_spelling(kept):
    with stores.opened(kept.url) as gate:
        gate.activate({"bundle": {"bundle_id": "other", "version": "1", "owner_team": "t"}})
        assert gate.authorize(*stores.TRIAGE, stores.LARGE).approval_id == kept.waiting
        gate.resolve(kept.waiting, by="user:mia", decision="approved")
        assert not gate.authorize(*stores.TRIAGE, stores.LARGE | {"amount": 401})
        assert gate.authorize(*stores.TRIAGE, stores.LARGE | {"amount": 400.0})
        assert gate.approval(kept.waiting).state == "used"
        assert gate.audit_replay().differing == 0


def test_an_unknown_write_and_its_key_hold_until_and_after_it_is_settled(kept):
    with stores.opened(kept.url) as gate:
        same_key, same_call = (stores.TICKET_ARGS | {name: "new"} for name in ("title", "idempotency_key"))
        for args in (same_key, same_call):
            assert gate.authorize(*stores.TICKET, args).reason == "side_effect_unknown"
        gate.reconcile(gate.log(outcome="unknown").records[0].details["decision"], "succeeded")
        assert gate.authorize(*stores.TICKET, same_key).reason == "duplicate_call"
        assert gate.authorize(*stores.TICKET, same_call).outcome == "approval_required"
        assert gate.audit_replay().differing == 0
