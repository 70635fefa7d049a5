"""An agent that holds only a task token runs a guard. What it says of its calls gives it nothing."""

from contextlib import ExitStack, suppress

import pytest

from narrowgate import Client, InvalidInput
from narrowgate.api.enforce import ApprovalRequired, Denied, Step, ToolCall, enforce, run_plan
from narrowgate.graph.engine import enforcing
from tests.http.conftest import CHILD, ROOT
from tests.http.test_retries import SIXTY, budgeted, refusal

TELLER = "agent:triage"
WORDS = ["succeeded", "failed", "unknown"]


@pytest.fixture
def agent_of(server, gate):
    with ExitStack() as clients:
        yield lambda task: clients.enter_context(Client(server.url, gate.issue_token(task)))


@pytest.fixture(params=["complete", "finish_call"])
def say(request):
    return lambda agent, decision, status, **more: getattr(agent, request.param)(decision.id, status, **more)


def granted(gate, *tools, **options):
    """A task that may call these new tools, under no bundle."""
    with suppress(InvalidInput):
        gate.deactivate("support")
    for tool in tools:
        gate.offer(tool, **options)
        gate.grant(f"tenant:{gate.tenant}", tool, "*")
    return gate.start_task(principal="user:alice", agent=TELLER, scope={"actions": list(tools)}).id


def test_a_guard_runs_and_the_log_says_whose_word_it_was(gate, agent_of):
    agent = agent_of(ROOT)
    assert agent.tools(TELLER) == gate.tools(TELLER, ROOT) != []

    @agent.guard
    def refund(order_id, amount):
        return "done"

    with agent.acting(TELLER, ROOT):
        assert refund(900, 40) == refund(900, 40) == "done"
        with pytest.raises(Denied):
            refund(900, 40_000)
        with pytest.raises(ApprovalRequired) as waiting:
            refund(900, 300)
        gate.resolve(waiting.value.approval_id, by="user:mia", decision="approved")
        assert refund(900, 300) == "done"
    outcome = gate.log(kind="outcome").records[0]
    assert (outcome.outcome, outcome.details["agents_word"]) == ("succeeded", True)
    assert "on the agent's word" in outcome.message
    assert f"({TELLER}), on the agent's word alone" in str(gate.explain(outcome.details["decision"]))
    assert gate.audit_replay().ok


@pytest.mark.parametrize("word", WORDS)
def test_only_the_runtime_frees_a_charge(gate, agent_of, say, word):
    call = budgeted(gate)
    agent = agent_of(call[3])
    decision = agent.authorize(*call, request_id="r")
    for _ in range(2):
        say(agent, decision, word)
    assert len(gate.log(kind="outcome").records) == 1
    with pytest.raises(InvalidInput, match="final"):
        say(agent, decision, "succeeded" if word == "failed" else "failed")
    assert refusal(agent.authorize, *call, request_id="r") == "request_settled"
    assert refusal(agent.reconcile, decision, "failed") == "forbidden"
    assert agent.authorize(*call[:4], SIXTY | {"amount": 59}).reason == "budget_exceeded"
    gate.complete(decision, "failed")
    assert agent.authorize(*call).allowed


@pytest.mark.parametrize("word", WORDS)
def test_only_the_runtime_frees_a_key(gate, agent_of, say, word):
    task = granted(gate, "pay")
    agent, call = agent_of(task), (TELLER, "pay", None, task, {"idempotency_key": "k"})
    say(agent, decision := agent.authorize(*call), word, answered=True)
    assert agent.authorize(*call).reason == "side_effect_unknown"
    gate.reconcile(decision, "failed")
    assert agent.authorize(*call).allowed


def test_only_the_runtime_makes_a_predecessor(gate, agent_of, say):
    task = granted(gate, "confirm", "transfer")
    first = {"kind": "required_predecessor", "rule_id": "first", "predecessor": "confirm"}
    policy = {"policy_id": "p", "policy_version": "1", "applies_to": ["transfer"], "rules": [first]}
    gate.activate({"trajectory_policy": policy})
    agent = agent_of(task)
    say(agent, decision := agent.authorize(TELLER, "confirm", None, task), "succeeded")
    assert agent.authorize(TELLER, "transfer", None, task).reason == "required_predecessor_missing"
    gate.complete(decision, "succeeded")
    assert agent.authorize(TELLER, "transfer", None, task).allowed


def test_its_doubt_restricts_and_it_cannot_talk_the_runtimes_away(gate, agent_of, say):
    task = granted(gate, "post")
    agent, call = agent_of(task), (TELLER, "post", None, task)
    say(agent, silent := agent.authorize(*call), "unknown")
    assert agent.authorize(*call).reason == "side_effect_unknown"
    gate.complete(silent, "unknown")
    say(agent, silent, "unknown", answered=True)
    assert agent.authorize(*call).reason == "side_effect_unknown"
    gate.reconcile(silent, "failed")

    say(agent, answered := agent.authorize(*call), "unknown", answered=True)
    assert agent.check(*call).allowed
    gate.complete(answered, "unknown")
    assert agent.authorize(*call).reason == "side_effect_unknown"


def test_it_speaks_only_of_its_own_calls_and_sees_nothing_above_them(gate, agent_of):
    agent, args = agent_of(CHILD), {"order_id": 900, "amount": 4}
    own = ("agent:billing", "refund", CHILD, args)
    other_task = gate.start_task(principal="user:alice", agent="agent:billing", scope="refund")
    others = [
        gate.authorize(TELLER, "refund", None, ROOT, args),
        gate.authorize(*own[:2], None, other_task, args),
    ]
    for id in [*(other.id for other in others), "none"]:
        for call, word in [
            (agent.complete, "failed"),
            (agent.finish_call, "failed"),
            (agent.report, "refused"),
        ]:
            assert refusal(call, id, word) == "forbidden"
    begun = agent.begin_call(*own)
    assert {
        refusal(agent.tools, TELLER, ROOT),
        refusal(agent.terms, "agent:billing", None, other_task),
        refusal(agent.terms, "agent:billing", None, CHILD, server="billing"),
        refusal(agent.note_history, ROOT, prompt="hello"),
        refusal(agent.begin_call, TELLER, "refund", ROOT, args),
        refusal(agent.begin_call, *own, facts={"real_paths": {}, "trusted": True}),
        refusal(agent.begin_call, *own, address="https://billing.example"),
        refusal(agent.finish_call, begun.decision.id, "succeeded", facts={"output": "", "trusted": True}),
    } == {"forbidden"}
    assert gate.log(kind="outcome").records == []

    by_runtime = gate.authorize(*own[:2], None, CHILD, args, facts={"desk": 7})
    finished = agent.finish_call(by_runtime.id, "succeeded", args=args, facts={"output": "ok"})
    assert (begun.decision.path, finished.verdict.path, finished.decision.facts) == ((), (), {})


def test_its_word_on_the_disk_stops_a_link_and_opens_no_search(gate, agent_of, tmp_path):
    (tmp_path / "key").symlink_to(".env")
    options = {"resource": "file:{path:abs}", "mode": "read"}
    task = granted(gate, "grep", recursive=True, **options)
    gate.ban("user:alice", "*", "file:/**/.env")
    search = ToolCall(TELLER, "grep", task, {"path": str(tmp_path / "src")})
    (tmp_path / "src").mkdir()
    assert enforce(gate, search, lambda _: "ran") == "ran"
    with pytest.raises(Denied, match="banned"):
        enforce(agent_of(task), search, lambda _: "ran")

    task = granted(gate, "cat", **options)
    plain, link = (ToolCall(TELLER, "cat", task, {"path": str(tmp_path / name)}) for name in ("a", "key"))
    assert enforce(agent_of(task), plain, lambda _: "ran") == "ran"
    with pytest.raises(Denied, match="banned"):
        enforce(agent_of(task), link, lambda _: "ran")


def test_made_up_links_do_not_make_a_call_another(gate, agent_of):
    gate.complete(gate.authorize(TELLER, "refund", None, ROOT, SIXTY), "unknown")
    begun = agent_of(ROOT).begin_call(
        TELLER, "refund", ROOT, SIXTY, facts={"real_paths": {"leads": [["900", "901"]]}}
    )
    assert begun.decision.reason == "side_effect_unknown"


def test_it_runs_a_plan_and_no_other_plan_gets_round_a_rejection(gate, agent_of):
    agent = agent_of(ROOT)

    @agent.guard
    def refund(order_id, amount):
        return amount

    with agent.acting(TELLER, ROOT):
        small, other, large = Step(refund, 900, 1), Step(refund, 901, 2), Step(refund, 900, 300)
    assert run_plan([small, other]).results == [1, 2]
    with pytest.raises(ApprovalRequired) as waiting:
        run_plan([small, large])
    gate.resolve(waiting.value.approval_id, by="user:mia", decision="rejected")
    with pytest.raises(Denied, match="approval_rejected"):
        run_plan([other, large])
    assert (
        refusal(agent.begin_call, TELLER, "refund", ROOT, SIXTY, facts={"plan": 1, "approval_binding": 2})
        == "forbidden"
    )


def test_it_learns_of_a_credential_only_for_a_call_that_may_use_it(gate, agent_of):
    need = {"connection_ref": "tickets", "credential_owner": "user", "credential_type": "secret"}
    entry = {
        "owner": "desk",
        "mode": "read",
        "transport": "http",
        "tool_principal": "svc",
        "risk_tier": "low",
    }
    gate.deactivate("support")
    gate.activate({"capabilities": {"read_ticket": entry | {"network_access": "none", "credential": need}}})
    gate.bind_credential(
        "tickets",
        "user:alice",
        credential_ref="vault-7",
        credential_type="secret",
        effective_principal_ref="alice",
    )
    read, outsider = ("read_ticket", CHILD, {"ticket_id": 42}), agent_of(CHILD)
    assert gate.terms("agent:billing", *read[:2]).binding.credential_ref == "vault-7"
    assert outsider.terms("agent:billing", *read[:2]).binding is None
    assert outsider.begin_call("agent:billing", *read).terms.binding is None
    call = ToolCall(TELLER, "read_ticket", ROOT, read[2], credentials=lambda held: f"{held.credential_ref}!")
    assert enforce(agent_of(ROOT), call, lambda permit: permit.credential == "vault-7!")


def test_its_request_ids_are_its_tasks_and_outlast_its_token(gate, agent_of):
    call = budgeted(gate)
    first = agent_of(call[3]).authorize(*call, request_id="r")
    assert agent_of(call[3]).authorize(*call, request_id="r") == first
    assert refusal(agent_of(call[3]).authorize, *call[:4], {}, request_id="r") == "request_id_reused"
    for other in (agent_of(ROOT), gate):
        assert other.authorize(*call[:3], ROOT, SIXTY, request_id="r").allowed


def test_closing_its_task_during_a_retry_frees_nothing(gate, agent_of, monkeypatch):
    task = granted(gate, "pay")
    agent, args = agent_of(task), {"idempotency_key": "k"}
    assert agent.begin_call(TELLER, "pay", task, args, request_id="r").decision.allowed
    other = gate.start_task(principal="user:alice", agent=TELLER, scope="pay")
    authorize = enforcing.authorize

    def overtaken(*given, **options):
        decision = authorize(*given, **options)
        gate.close_task(task)  # as through another worker
        return decision

    monkeypatch.setattr(enforcing, "authorize", overtaken)
    assert agent.begin_call(TELLER, "pay", task, args, request_id="r").objection.reason == "terms_changed"
    assert gate.authorize(TELLER, "pay", None, other, args).reason == "side_effect_unknown"
