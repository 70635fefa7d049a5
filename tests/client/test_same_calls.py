"""One suite for Gate, Client and AsyncClient."""

import asyncio
import inspect
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from narrowgate import Decision, Gate, HolderKey, InvalidInput, Refused, Task, Unavailable, UserList, Verifier
from narrowgate.api.client import AsyncClient, Client
from narrowgate.graph.changes.loading import LoadReport
from tests.http.conftest import CHILD, FIXTURES, GRANDCHILD, LARGE_REFUND, REFUND, ROOT

LOCAL_ONLY = {"from_file", "diff", "audit_export", "archive"}  # they make a gate, or write a file
RELATIONS = """model
  schema 1.1
type user
type doc
  relations
    define viewer: [user, user with small]
condition small(size: int) { size < 10 }
"""


class Awaiting:
    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        found = getattr(self._client, name)
        return (lambda *a, **k: self._runner.run(found(*a, **k))) if callable(found) else found


@pytest.fixture(params=["Gate", "Client", "AsyncClient"])
def connect(request, server, gate):
    opened = []
    with asyncio.Runner() as runner:

        def connect(key):
            if request.param == "Gate":
                opened.append(Gate(server.db, gate.tenant, server.clock))
            elif request.param == "Client":
                opened.append(Client(server.url, key))
            else:
                opened.append(Awaiting(AsyncClient(server.url, key), runner))
            return opened[-1]

        yield connect
        for each in opened:
            each.close()


@pytest.fixture
def any_gate(connect, admin):
    return connect(admin)


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_every_call_of_gate_has_a_twin_with_the_same_parameters(kind, gate):
    pytest.importorskip("httpx")
    client = kind("http://127.0.0.1:1", "key")
    public = {name for name in dir(Gate) if not name.startswith("_")}
    assert {name for name in dir(kind) if not name.startswith("_")} == public - LOCAL_ONLY
    for name in public - LOCAL_ONLY - {"tenant"}:
        assert inspect.signature(getattr(client, name)) == inspect.signature(getattr(gate, name)), name
        is_awaited = kind is AsyncClient and name not in ("guard", "acting")
        assert inspect.iscoroutinefunction(getattr(client, name)) == is_awaited, name


def test_decisions(any_gate, gate):
    assert any_gate.tenant == gate.tenant
    for request in (REFUND, LARGE_REFUND, REFUND | {"task": GRANDCHILD}, REFUND | {"action": "nothing"}):
        got, expected = (each.check(**request, facts={"é": [1.5]}, trace_id="t") for each in (any_gate, gate))
        assert isinstance(got, Decision)
        assert got.to_dict() | {"id": 0} == expected.to_dict() | {"id": 0}
        assert (bool(got), got.path, got.args) == (bool(expected), expected.path, expected.args)
        assert str(any_gate.explain(got)) == str(gate.explain(got.id))
    tickets = (f"ticket:{number}" for number in (43, 42))
    assert any_gate.filter("agent:triage", "read_ticket", tickets, gate.task(ROOT)) == ["ticket:42"]
    assert any_gate.filter("agent:triage", "read_ticket", [b"x", None, "\ud800", "ticket:42"], ROOT) == [
        "ticket:42"
    ]
    assert any_gate.tools("agent:payout", GRANDCHILD) == ["refund"]
    assert any_gate.tools(object(), ROOT) == any_gate.tools("user:alice", "") == []
    assert any_gate.checkpoint("llm", "agent:triage", ROOT, {"model": "small"}).allowed
    assert any_gate.terms("agent:triage", "refund", ROOT) == gate.terms("agent:triage", "refund", ROOT)


def test_whatever_a_model_made_up_is_a_logged_denial(any_gate, gate):
    loop = []
    loop.append(loop)
    amounts = [float("nan"), float("inf"), b"1", {1: 2}, {1}, date.max, "\ud800", loop, 2**2000, "x" * 2**23]
    changes = [
        {"args": {"order_id": 900, "amount": a}} for a in [*amounts, Decimal("40.00000000000000000001")]
    ]
    changes += [{name: value} for name in REFUND for value in (b"x", 7, "")]
    changes += [{"subject": None}, {"resource": object()}, {"facts": {"at": date.max}}, {"trace_id": 1}]
    for change in changes:
        for call in ("check", "authorize"):
            got, expected = (getattr(each, call)(**REFUND | change) for each in (any_gate, gate))
            assert (got.outcome, got.reason, got.message) == ("deny", "invalid_request", expected.message)
            assert gate.explain(got.id).decision.reason == "invalid_request"
    assert any_gate.authorize(**REFUND, charge={"cost": float("nan")}).reason == "invalid_request"


def test_tasks(any_gate, gate, server):
    scope = {"actions": {"refund", "read_ticket"}, "args": {}}
    budget = {"cost": Decimal("2.50"), "steps": 3}
    root = any_gate.start_task(
        principal="user:alice", agent="agent:triage", scope=scope, ttl=timedelta(minutes=5), budget=budget
    )
    assert isinstance(root, Task)
    assert root == gate.task(root.id) == any_gate.task(root)
    assert (root.budget["cost"], root.expires_at) == ("2.50", server.clock() + timedelta(minutes=5))
    end = server.clock() + timedelta(minutes=1)
    child = any_gate.delegate(root, by="agent:triage", to="agent:billing", scope="refund", expires_at=end)
    assert (child.parent, child.expires_at) == (root.id, end)
    assert any_gate.tasks() == gate.tasks()
    assert [task.id for task in any_gate.tasks(agent="agent:billing")] == [CHILD, child.id]
    assert any_gate.close_task(root) is None
    assert any_gate.task(child.id).state == "closed"


def test_errors(any_gate, gate):
    wider = {"actions": "refund", "args": {"amount": {"max": 900}}}
    calls = [
        lambda g: g.delegate(CHILD, by="agent:billing", to="agent:payout", scope=wider),
        lambda g: g.delegate(CHILD, by="agent:triage", to="agent:payout", scope="refund"),
        lambda g: g.grant("user:bob", [], "nonsense", ttl="soon"),
        lambda g: g.grant("user:bob", "refund", "*", {"amount": {"max": Decimal("1.00000000000000000001")}}),
        lambda g: g.ban("user:bob", "refund", "*", expires_at=datetime.fromisoformat("2030-01-01T00:00")),
        lambda g: g.revoke("nothing"),
        lambda g: g.revoke(),
        lambda g: g.tasks(agent=""),
        lambda g: g.tasks(colour="red"),
        lambda g: g.task("task:a/../b"),
        lambda g: g.approvals("lost"),
        lambda g: g.complete("x", "succeeded", evidence={"at": date.max}),
        lambda g: g.load("no-such-file.yaml"),
        lambda g: g.load({"tenant": "another"}),
        lambda g: g.activate(7),
        lambda g: g.create_key("reviewer"),
    ]
    for call in calls:
        errors = []
        for each in (any_gate, gate):
            with pytest.raises((Refused, InvalidInput)) as raised:
                call(each)
            errors.append((type(raised.value), str(raised.value), vars(raised.value)))
        assert errors[0] == errors[1]


def test_rights(any_gate):
    def may_bob():
        return any_gate.check("user:bob", "ship", "order:1").reason

    any_gate.offer("ship", resource="order:{order_id}")
    any_gate.add("customer:1", "contains", "order:1")
    any_gate.sync_principal("user:bob", ["group:shippers"])
    grant = any_gate.grant("group:shippers", "ship", "customer:1", expires_at=date(2030, 1, 1))
    assert may_bob() == "granted"
    ban = any_gate.ban("user:bob", "ship", "*")
    assert may_bob() == "banned"
    any_gate.unban(ban)
    any_gate.remove("customer:1", "contains", "order:1")
    assert may_bob() == "no_grant"
    any_gate.revoke(grant)
    any_gate.withdraw("ship")
    assert may_bob() == "unknown_tool"


def test_approvals_and_outcomes(any_gate, gate):
    asked = any_gate.authorize(**LARGE_REFUND)
    assert any_gate.approvals() == gate.approvals() == [any_gate.approval(asked.approval_id)]
    assert any_gate.resolve(asked.approval_id, by="user:mia", decision="approved").state == "approved"
    assert (any_gate.approvals(), len(any_gate.approvals(None))) == ([], 1)
    allowed = any_gate.authorize(**LARGE_REFUND, charge={"cost": Decimal("0.10")})
    assert allowed
    any_gate.complete(allowed, "unknown")
    assert any_gate.authorize(**LARGE_REFUND).reason == "side_effect_unknown"
    any_gate.reconcile(allowed.id, "failed", evidence={"seen": "nothing"})
    assert any_gate.authorize(**LARGE_REFUND).outcome == "approval_required"
    assert any_gate.report(allowed, "partial") is None


def test_files_are_read_where_the_caller_is(any_gate, gate, tmp_path):
    (tmp_path / "docs.fga").write_text(RELATIONS)
    (tmp_path / "tuples.csv").write_text(
        "user_type,user_id,relation,object_type,object_id\nuser,ann,viewer,doc,1\n"
    )
    (tmp_path / "store.fga.yaml").write_text("model_file: docs.fga\ntuple_file: tuples.csv\n")
    (tmp_path / "quiet.yaml").write_text("approvals: {default_reviewer: manager}\n")
    model = tmp_path / "extra.yaml"
    model.write_text(f"tenant: {gate.tenant}\nrelations: store.fga.yaml\nbundles: quiet.yaml\n")
    report = any_gate.load(model)
    assert isinstance(report, LoadReport)
    assert (report.name, report.changed) == ("extra", True)
    assert not gate.load(model).changed
    any_gate.relate("user:bob", "viewer", "doc:2", condition="small")
    assert any_gate.related("user:ann", "viewer", "doc:1") is True
    assert any_gate.related_objects("user:bob", "viewer", "doc", {"size": 3}) == ["doc:2"]
    assert any_gate.related_users("doc:1", "viewer", "user") == UserList(["user:ann"], [])
    any_gate.unrelate("user:bob", "viewer", "doc:2")
    assert any_gate.unload("extra").ended
    assert any_gate.load(tmp_path / "store.fga.yaml").name == "store.fga"

    version = any_gate.activate(FIXTURES / "bundles/support")
    assert version.digest == gate.activate(FIXTURES / "bundles/support").digest
    any_gate.deactivate("support")
    assert any_gate.rollback("support", "1").active
    assert any_gate.bundles() == gate.bundles()

    model.write_text(f"tenant: {gate.tenant}\ngrants:\n  - {{to: user:bob, actions: fly, resources: '*'}}\n")
    with pytest.raises(InvalidInput, match=r"extra.yaml:3: grants\[0\]"):
        any_gate.load(model)
    (tmp_path / "quiet.yaml").write_text("\nbundle: {bundle_id: support, version: '1'}\n")
    with pytest.raises(InvalidInput, match=r"quiet.yaml:2: bundle.version: .* other content"):
        any_gate.activate(tmp_path / "quiet.yaml")


def test_keys_tokens_and_credentials(any_gate, connect, gate, runtime):
    made = any_gate.create_key("auditor", name="reports", ttl="1d")
    assert made.key
    assert any_gate.keys() == gate.keys()
    assert vars(any_gate.keys()[-1]) == vars(replace(made, key=None))
    any_gate.revoke_key(made)
    assert made not in any_gate.keys()  # noqa: SIM118

    token = connect(runtime).issue_token(ROOT, audience="mail", ttl="1m")
    assert any_gate.introspect(token, audience="mail") == gate.introspect(token) is not None
    assert any_gate.introspect(token, audience="files") is any_gate.introspect(b"x") is None
    key = HolderKey(clock=gate._clock)
    warrant = connect(runtime).issue_warrant(ROOT, audience="mail", holder=key.public, ttl="1m")
    verifier = Verifier(any_gate.jwks(), audience="mail", clock=gate._clock)
    assert verifier.check(warrant, "search_docs", proof=key.prove(warrant, "search_docs"))
    assert any_gate.rotate_signing_key() == any_gate.jwks()["keys"][0]["kid"]

    refs = {"credential_ref": "vault:1", "credential_type": "secret", "effective_principal_ref": "svc"}
    assert [any_gate.bind_credential("orders", "agent:billing", **refs)] == any_gate.credential_bindings()
    any_gate.unbind_credential("orders", "agent:billing")
    assert any_gate.credential_bindings() == []


def test_audit_and_analysis(any_gate, gate, server):
    gate.authorize(**REFUND)
    gate.check(**LARGE_REFUND)
    first = any_gate.log(task=gate.task(ROOT), since=server.clock(), limit=1)
    for call in (
        lambda g: g.log(task=ROOT, since=server.clock(), limit=1, cursor=first.cursor),
        lambda g: g.changes(revision=1),
        lambda g: g.audit_verify(any_gate.audit_checkpoint()),
        lambda g: g.audit_replay(task=ROOT),
        lambda g: g.who_can("refund", args=LARGE_REFUND["args"], with_approval=True),
        lambda g: g.what_can("agent:billing", CHILD),
        lambda g: g.blast_radius("agent:triage"),
        lambda g: g.diff_bundle("support", "1", "1"),
        lambda g: g.preview({"tenant": gate.tenant, "groups": {"group:leads": ["user:bob"]}}, "more"),
        lambda g: g.lint(),
        lambda g: g.suggest(ROOT),
    ):
        assert call(any_gate) == call(gate)
    assert (len(first.records), first.complete) == (1, False)
    assert any_gate.audit_prune(date(2020, 1, 1)) == 0


def test_once_closed_it_allows_nothing(any_gate):
    any_gate.close()
    with pytest.raises(Unavailable):
        any_gate.check(**REFUND)
