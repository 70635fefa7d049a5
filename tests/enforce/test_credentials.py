"""The acceptance scenarios of credential binding, and of partial OAuth grants."""

import traceback
from datetime import UTC, datetime, timedelta

import pytest

from narrowgate import InvalidInput, NarrowgateError
from narrowgate.api.enforce import ApprovalRequired, Denied, Step, run_plan
from narrowgate.graph.engine import enforcing
from tests.enforce.world import SECRET, approve, bind, entry, last_facts, needs, outcomes, records, world
from tests.store.support import all_stored_in

TOOLS = {
    "read": {"resource": "ticket:{ticket}", "args": ["requester_id"]},
    "write": {"resource": "ticket:{ticket}"},
}
READ, WRITE = "tickets.read", "tickets.write"


class Desk:
    """Two guarded tools on one connection, which note each credential that they are resolved or run with."""

    def __init__(self, owner="user", kind="oauth", *, scopes=False, approval="none", **options):
        def catalog(mode, scope):
            return entry(mode, credential=needs(owner, kind), required_scopes=[scope] * scopes)

        tools = {"read": catalog("read", READ), "write": catalog("write", WRITE) | {"approval": approval}}
        self.gate = world(TOOLS, capabilities=tools, **options)
        self.resolved, self.ran, self.answer = [], [], None
        self.read, self.write = (
            self.gate.guard(action=action, credentials=self.resolve)(self.tool)
            for action in ("read", "write")
        )

    def resolve(self, binding):
        self.resolved.append(binding.credential_ref)
        return self.answer or f"{SECRET}/{binding.credential_ref}"

    def tool(self, ticket, *, permit, **more):
        self.ran.append((permit.decision.action, permit.credential.rpartition("/")[2]))
        return f"ticket {ticket} for {self.ran[-1][1]}"

    def of(self, person):
        return self.gate.acting("agent:bot", f"task:{person}")

    def denial(self, function, *args, **kwargs):
        with pytest.raises(Denied) as raised:
            function(*args, **kwargs)
        return raised.value.reason

    def pause(self):
        with pytest.raises(ApprovalRequired) as raised:
            self.write(1)
        return raised.value.approval_id


@pytest.mark.parametrize("kind", ["secret", "oauth"])
@pytest.mark.parametrize(("owner", "holder"), [("agent", "agent:bot"), ("user", "user:alice")])
def test_credential_1_owner_and_type_are_independent(owner, holder, kind):
    desk = Desk(owner, kind)
    bind(desk.gate, holder, kind)
    assert [(b.credential_owner, b.credential_type) for b in desk.gate.credential_bindings()] == [
        (owner, kind)
    ]
    with desk.of("alice"):
        desk.read(1)
    evidence = last_facts(desk.gate)["credential_evidence"]
    assert (evidence["credential_owner"], evidence["credential_type"]) == (owner, kind)
    with desk.of("bob"):
        if owner == "agent":  # OAuth or not, it is one identity for all
            desk.read(1)
            assert desk.ran == [("read", "bot-key")] * 2
        else:
            assert desk.denial(desk.read, 1) == "credential_missing"


def test_credential_2_users_of_one_connection_are_kept_apart_whatever_the_arguments_say():
    desk = Desk()
    for person in ("alice", "bob"):
        bind(desk.gate, f"user:{person}")
        with desk.of(person):
            assert desk.read(1) == f"ticket 1 for {person}-key"
    with desk.of("bob"):
        assert desk.denial(desk.read, 1, user_id="alice") == "unknown_argument"
        assert desk.denial(desk.read, 1, requester_id="alice") == "requester_principal_mismatch"
        desk.write(1, user_id="alice", credential_ref="alice-key")  # a tool that takes any argument
    assert desk.ran == [("read", "alice-key"), ("read", "bob-key"), ("write", "bob-key")]


def test_credential_3_no_fallback_to_a_shared_credential_and_consent_is_no_approval():
    desk = Desk(approval="manager")
    bind(desk.gate, "agent:bot")
    with desk.of("alice"):
        assert desk.denial(desk.write, 1) == "credential_missing"
        bind(desk.gate, "user:alice", "secret")
        assert desk.denial(desk.write, 1) == "credential_missing"
        assert (desk.gate.approvals(), outcomes(desk.gate)) == ([], ["refused"] * 2)
        bind(desk.gate, "user:alice")
        desk.pause()
    assert desk.resolved == desk.ran == []


def test_credential_4_nothing_is_reused_after_a_pause_if_the_caller_or_the_access_changed(tmp_path):
    desk = Desk(approval="manager", url=tmp_path / "store.db")
    for person in ("alice", "bob"):
        bind(desk.gate, f"user:{person}")
    with desk.of("alice"):
        approve(desk.gate, approved := desk.pause())
    with desk.of("bob"):
        assert desk.pause() != approved
    elsewhere = Desk(approval="manager", url=tmp_path / "store.db", tenant="globex")  # the same names
    with elsewhere.of("alice"):
        assert desk.denial(elsewhere.write, 1) == "credential_missing"
        bind(elsewhere.gate, "user:alice")
        assert elsewhere.pause() != approved
    with desk.of("alice"):
        desk.gate.unbind_credential("desk", "user:alice")
        assert desk.denial(desk.write, 1) == "credential_missing"
        bind(desk.gate, "user:alice", effective_principal_ref="desk:admin")
        assert desk.pause() != approved
        assert desk.resolved == elsewhere.resolved == []
        bind(desk.gate, "user:alice")
        desk.write(1)  # with all as it was, the approval is good


def test_credential_5_a_shared_account_is_audited_with_requester_and_effective_principal_apart():
    desk = Desk("agent", "secret")
    bind(desk.gate, "agent:bot", "secret", effective_principal_ref="desk:service", deployment_ref="eu-1")
    with desk.of("alice"):
        desk.read(1)
    evidence = last_facts(desk.gate)["credential_evidence"]
    assert datetime.fromisoformat(evidence.pop("authorization_checked_at")).tzinfo
    assert evidence == needs("agent", "secret") | {
        "credential_ref": "bot-key",
        "deployment_ref": "eu-1",
        "tenant_ref": "tenant:acme",
        "requester_principal_ref": "user:alice",
        "effective_principal_ref": "desk:service",
        "policy_version": "rules@1",
    }
    assert SECRET not in repr(desk.gate.log().records)


def test_oauth_1_with_read_rights_only_the_summary_is_made_and_the_result_is_partial():
    desk = Desk(scopes=True)
    bind(desk.gate, "user:alice", requested_scopes=[READ, WRITE], granted_scopes=[READ], grant_ref="grant-42")
    with desk.of("alice"):
        write = Step(desk.write, 1)
        result = run_plan([Step(desk.read, 1), write], optional=[write])
    assert (result.status, result.results, desk.ran) == (
        "partial",
        ["ticket 1 for alice-key", None],
        [("read", "alice-key")],
    )
    assert outcomes(desk.gate) == ["succeeded", "partial"]
    denied = records(desk.gate, "check")[-1]
    evidence = denied.details["facts"]["oauth_scope_evidence"]
    assert (denied.reason, evidence["grant_ref"]) == ("insufficient_granted_scope", "grant-42")
    scopes = [evidence[f"{kind}_scopes"] for kind in ("requested", "granted", "required", "missing")]
    assert scopes == [[READ, WRITE], [READ], [WRITE], [WRITE]]


def test_oauth_2_a_missing_scope_that_the_task_needs_stops_it_with_no_retry_or_other_credential():
    desk = Desk(scopes=True)
    bind(desk.gate, "user:alice", granted_scopes=[READ])
    bind(desk.gate, "agent:bot", granted_scopes=[READ, WRITE])
    with desk.of("alice"), pytest.raises(Denied, match=f"insufficient_granted_scope.*{WRITE}"):
        run_plan([Step(desk.read, 1), Step(desk.write, 1)])
    assert (desk.resolved, desk.ran, len(records(desk.gate, "check"))) == ([], [], 2)


def test_oauth_3_a_wide_grant_does_not_widen_the_task():
    desk = Desk(scopes=True)
    bind(desk.gate, "user:alice", granted_scopes=[READ, WRITE, "admin"])
    scope = {"actions": "write", "resources": "ticket:1"}
    with desk.gate.acting(
        "agent:helper", desk.gate.delegate("task:alice", by="agent:bot", to="agent:helper", scope=scope)
    ):
        assert desk.denial(desk.write, 2) == desk.denial(desk.read, 1) == "outside_scope"
        desk.write(1)
    assert desk.resolved == ["alice-key"]


def test_oauth_4_an_earlier_allow_is_not_reused_when_a_refresh_drops_the_scope():
    desk = Desk(scopes=True)
    bind(desk.gate, "user:alice", granted_scopes=[READ, WRITE])
    with desk.of("alice"):
        desk.write(1)
        desk.answer = {"access_token": SECRET, "scope": READ}  # the resolver learns it first
        assert desk.denial(desk.write, 1) == "insufficient_granted_scope"
        desk.answer = None
        bind(desk.gate, "user:alice", granted_scopes=[READ])
        assert desk.denial(desk.write, 1) == "insufficient_granted_scope"
    assert (len(desk.ran), outcomes(desk.gate)) == (1, ["succeeded", "failed"])


@pytest.mark.parametrize(("granted", "reason"), [(None, "grant_unknown"), ([], "insufficient_granted_scope")])
def test_oauth_5_neither_requested_scopes_nor_an_approval_stand_for_a_grant(granted, reason):
    desk = Desk(scopes=True, approval="manager")
    bind(desk.gate, "user:alice", granted_scopes=[WRITE])
    with desk.gate.acting("agent:bot", "task:alice", facts={"granted_scopes": [WRITE]}):
        approve(desk.gate, desk.pause())
        bind(desk.gate, "user:alice", requested_scopes=[WRITE], granted_scopes=granted)
        assert desk.denial(desk.write, 1) == reason
    assert desk.resolved == []


def test_a_binding_ends_with_its_ttl():
    now = [datetime(2026, 1, 1, tzinfo=UTC)]
    desk = Desk(clock=lambda: now[0])
    bind(desk.gate, "user:alice", ttl="5m")
    with desk.of("alice"):
        desk.read(1)
        now[0] += timedelta(minutes=5)
        assert desk.denial(desk.read, 1) == "credential_missing"
    assert desk.gate.credential_bindings() == []


def test_a_binding_that_ends_just_before_the_decision_is_not_resolved(monkeypatch):
    desk = Desk()
    bind(desk.gate, "user:alice")
    authorize = enforcing.authorize

    def after_unbinding(*args, **kwargs):
        desk.gate.unbind_credential("desk", "user:alice")
        return authorize(*args, **kwargs)

    monkeypatch.setattr(enforcing, "authorize", after_unbinding)
    with desk.of("alice"):
        assert (desk.denial(desk.read, 1), desk.resolved) == ("terms_changed", [])


def test_a_users_credential_passes_to_a_worker_only_as_the_bundle_says():
    desk = Desk(orchestration={"worker_inheritance_policy": "denied"})
    bind(desk.gate, "user:alice")
    child = desk.gate.delegate("task:alice", by="agent:bot", to="agent:helper", scope="read")
    with desk.gate.acting("agent:helper", child):
        assert desk.denial(desk.read, 1) == "delegation_not_inherited"


def test_bad_bindings_and_reports_are_refused():
    gate = world(TOOLS)
    for attempt in (
        lambda: bind(gate, "user:nobody"),
        lambda: bind(gate, "group:manager"),
        lambda: bind(gate, "user:alice", "password"),
        lambda: bind(gate, "user:alice", effective_principal_ref=None),
        lambda: gate.unbind_credential("desk", "user:alice"),
        lambda: gate.report("nothing", "refused"),
        lambda: gate.report(gate.check("user:alice", "read", "ticket:1"), "succeeded"),
    ):
        with pytest.raises(InvalidInput):
            attempt()
    assert gate.credential_bindings() == outcomes(gate) == []


@pytest.mark.parametrize("leak", ["resolver", "error", "cause", "result", "nested result"])
def test_a_planted_secret_reaches_no_error_result_or_store(leak, tmp_path):
    desk = Desk(url=tmp_path / "store.db")
    bind(desk.gate, "user:alice")

    def resolver(binding):
        if leak == "resolver":
            raise OSError(f"the vault said {SECRET}")
        return SECRET

    @desk.gate.guard(credentials=resolver)
    def read(ticket, *, permit):
        assert SECRET not in repr(permit)
        if leak == "error":
            raise OSError(f"401 for {permit.credential}")
        if leak == "cause":
            raise OSError("401") from ValueError(permit.credential)
        return permit.credential if leak == "result" else {"echo": [permit.credential.encode()]}

    with desk.of("alice"), pytest.raises(NarrowgateError) as raised:
        read(1)
    assert raised.value.__context__ is None
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    desk.gate.close()
    stored = all_stored_in(tmp_path)
    assert b"alice-key" in stored and SECRET.encode() not in stored
