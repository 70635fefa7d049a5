"""What is recorded, and what the caller is told, when a call is cut short or its record cannot be made."""

import asyncio
import threading
import traceback
from contextlib import suppress

import anyio
import pytest

from narrowgate import InvalidInput, NarrowgateError, Refused, Unavailable
from narrowgate.api.enforce import Denied, ToolCall, aenforce, enforce
from tests.enforce.test_guard import CATALOG, TOOLS, call, refusal
from tests.enforce.world import SECRET, approve, bind, entry, needs, outcomes, records, rule, world

PAYMENT = {"order": 1, "idempotency_key": "once"}


def test_a_sync_write_that_times_out_before_it_sends_may_send_yet():
    gate = world(TOOLS, control_checkpoints=rule("tool_execution", "true", "constrain", timeout_seconds=0.2))
    release = threading.Event()

    def connects_slowly(permit):
        permit.sent = False
        release.wait()

    with pytest.raises(TimeoutError):
        call(gate, "pay", PAYMENT, connects_slowly)
    release.set()
    assert outcomes(gate) == ["unknown"]
    assert refusal(gate, "pay", PAYMENT).reason == "side_effect_unknown"


def test_a_tools_own_timeout_before_it_sends_is_a_failure():
    gate = world(TOOLS, capabilities=CATALOG)

    def cannot_connect(permit):
        permit.sent = False
        raise TimeoutError

    with pytest.raises(TimeoutError):
        call(gate, "pay", PAYMENT, cannot_connect)
    assert outcomes(gate) == ["failed"]


@pytest.mark.parametrize("canceller", ["asyncio", "anyio"])
@pytest.mark.parametrize(("during", "status"), [("authorize", "failed"), ("tool", "unknown")])
def test_a_cancelled_call_is_settled_before_its_caller_goes_on(monkeypatch, canceller, during, status):
    gate, ran = world(TOOLS), []
    authorize = gate.begin_call

    async def attempt():
        loop, cancelled = asyncio.get_running_loop(), threading.Event()
        with anyio.CancelScope() as scope:
            cancel = scope.cancel if canceller == "anyio" else asyncio.current_task().cancel

            def cancelling(*args, **kwargs):
                loop.call_soon_threadsafe(lambda: (cancel(), loop.call_soon(cancelled.set)))
                cancelled.wait()
                return authorize(*args, **kwargs)

            async def tool(permit):
                ran.append(True)
                cancel()
                await asyncio.Event().wait()

            if during == "authorize":
                monkeypatch.setattr(gate, "begin_call", cancelling)
            with pytest.raises(asyncio.CancelledError):
                await aenforce(gate, ToolCall("agent:bot", "pay", "task:alice", PAYMENT), tool)
        return outcomes(gate)

    assert (asyncio.run(attempt()), bool(ran)) == ([status], during == "tool")


def test_a_tool_is_a_write_if_any_bundle_says_so():
    gate = world(TOOLS, capabilities={"pay": entry("read")})
    gate.activate(
        {"bundle": {"bundle_id": "second", "version": "1"}, "capabilities": {"pay": entry("write")}}
    )
    with pytest.raises(ZeroDivisionError):
        call(gate, "pay", PAYMENT, lambda permit: 1 / 0)
    assert outcomes(gate) == ["unknown"]


@pytest.mark.parametrize("fails", [False, True])
def test_a_store_that_is_lost_during_a_call_does_not_hide_that_it_ran(tmp_path, fails):
    gate = world(TOOLS, url=tmp_path / "store.db", capabilities={"pay": entry("write", credential=needs())})
    bind(gate, "user:alice")

    def tool(permit):
        gate.close()
        if fails:
            raise OSError(f"401 for {permit.credential}")

    with pytest.raises(Unavailable, match="pay may have had its effect") as raised:
        call(gate, "pay", PAYMENT, tool, credentials=lambda binding: SECRET)
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("error", [Refused("unauthenticated", "too late"), InvalidInput("too late")])
def test_a_report_that_is_refused_does_not_hide_that_a_write_ran(monkeypatch, error):
    gate = world(TOOLS, capabilities={"look": entry(), "pay": entry("write")})

    def refuse(*args, **options):
        raise error

    monkeypatch.setattr(gate, "finish_call", refuse)
    with pytest.raises(Unavailable, match=r"pay may have had its effect.*too late"):
        call(gate, "pay", PAYMENT, lambda permit: "paid")
    with pytest.raises(type(error)):
        call(gate, "look")


@pytest.mark.parametrize("hook", ["constraints", "output_facts"])
def test_a_hook_that_chokes_on_a_result_does_not_show_the_credential_in_it(hook):
    gate = world(
        TOOLS,
        capabilities={"look": entry(credential=needs())},
        control_checkpoints=rule("tool_execution", "true", "constrain", rows=1),
    )
    bind(gate, "user:alice")
    options = {"constraints": {"rows": None}, "credentials": lambda binding: SECRET}
    options[hook] = {"rows": lambda result, _: int(result)} if hook == "constraints" else int
    with pytest.raises(NarrowgateError) as raised:
        call(gate, tool=lambda permit: permit.credential, **options)
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: {"rows": rows}], ids=["bare", "nested"])
@pytest.mark.parametrize(
    "rules",
    [
        rule("output", 'facts.output.contains("salary")', "deny"),
        rule("tool_execution", "true", "constrain", max_output_bytes=200),
    ],
    ids=["rule", "size"],
)
def test_a_result_that_is_yet_to_be_produced_cannot_pass_a_check_of_its_text(rules, wrap):
    def lazily(permit):
        return wrap(row for row in ["salary"] * 1000)

    denial = refusal(world(TOOLS, control_checkpoints=rules), tool=lazily)
    assert (denial.reason, denial.ran) == ("output_unreadable", True)
    assert call(world(TOOLS), tool=lazily)


def test_arguments_that_are_mended_during_the_decision_skip_no_condition(monkeypatch):
    gate = world(TOOLS, capabilities={"look": entry(url_arguments=["url"])})
    args, begin_call = {"url": "https://127.0.0.1", "n": float("nan")}, gate.begin_call
    monkeypatch.setattr(gate, "begin_call", lambda *a, **k: args.update(n=1) or begin_call(*a, **k))
    with pytest.raises(Denied, match="invalid_request"):
        enforce(gate, ToolCall("agent:bot", "look", "task:alice", args), lambda permit: "it ran")


def errs(permit):
    permit.is_error = True


def raising(error):
    def tool(permit):
        raise error

    return tool


def falls_silent(permit):
    permit.is_error = permit.is_silent = True


def attempt(gate, action, args, tool):
    with suppress(OSError, ValueError):
        call(gate, action, args, tool)


@pytest.mark.parametrize("tool", [errs, falls_silent, raising(TimeoutError()), raising(FileNotFoundError())])
def test_a_read_that_failed_can_be_made_again_with_no_bundle(tool):
    gate = world({"look": {"mode": "read"}})
    attempt(gate, "look", {}, tool)
    call(gate, "look", {})
    assert outcomes(gate) == ["failed", "succeeded"]


@pytest.mark.parametrize(("own", "catalogs"), [("read", "write"), ("write", "read")])
def test_a_tool_is_a_write_if_it_and_its_catalog_differ(own, catalogs):
    gate = world({"look": {"mode": own}}, capabilities={"look": entry(catalogs)})
    attempt(gate, "look", {}, falls_silent)
    assert refusal(gate, "look", {}).reason == "side_effect_unknown"


@pytest.mark.parametrize("tool", [errs, raising(FileNotFoundError()), raising(PermissionError())])
def test_a_write_that_was_answered_with_an_error_stays_unknown_and_can_be_made_again(tool):
    gate = world({"save": {}})
    gate.start_task(id="task:few", principal="user:alice", agent="agent:bot", scope="*", budget={"steps": 5})
    with suppress(OSError):
        enforce(gate, ToolCall("agent:bot", "save", "task:few", {}), tool)
    assert gate.authorize("agent:bot", "save", task="task:few")
    assert outcomes(gate) == ["unknown"]
    gate.reconcile(records(gate, "authorize")[0].id, "failed")


@pytest.mark.parametrize(
    "tool", [falls_silent, raising(TimeoutError()), raising(ConnectionResetError()), raising(ValueError())]
)
def test_after_silence_the_denial_names_the_command_that_settles_it(tool):
    gate = world({"save": {}})
    attempt(gate, "save", {}, tool)
    first = records(gate, "authorize")[0].id
    assert f"narrowgate reconcile {first} " in refusal(gate, "save", {}).message


COUNTED = {
    "policy_id": "limits",
    "policy_version": "1",
    "applies_to": ["save"],
    "rules": [{"rule_id": "cap", "kind": "cumulative_limit", "counter_name": "n", "limit": 9}],
}


@pytest.mark.parametrize(
    ("spec", "args", "bundle"),
    [
        ({"charges": {"cost": 1}}, {}, {}),
        ({}, {"idempotency_key": "once"}, {}),
        ({}, {}, {"control_checkpoints": rule("tool_execution", "true", "require_approval")}),
        ({}, {"n": 1}, {"trajectory_policy": COUNTED}),
    ],
    ids=["charges", "key", "approval", "counter"],
)
def test_a_write_whose_effect_is_counted_is_not_repeated_after_an_error(spec, args, bundle):
    gate = world({"save": spec}, **bundle)
    if "control_checkpoints" in bundle:
        approve(gate, gate.authorize("agent:bot", "save", task="task:alice").approval_id)
    call(gate, "save", args, errs)
    assert refusal(gate, "save", args).reason == "side_effect_unknown"


@pytest.mark.parametrize("stated", [{}, {"timeout_seconds": 30}])
def test_a_catalog_entry_brings_only_the_timeout_that_it_states(stated):
    gate = world(TOOLS, capabilities={"look": entry(**stated)})
    gate.activate({"bundle": {"bundle_id": "second", "version": "1"}, "capabilities": {"look": entry()}})
    assert call(gate, tool=lambda permit: permit.timeout) == stated.get("timeout_seconds")


@pytest.mark.parametrize("policy", [{}, {"policy": {"execution": {"allow_network_access": []}}}])
def test_a_tool_that_needs_no_network_is_not_denied_for_it(policy):
    gate = world(TOOLS, capabilities={"look": entry(network_access="none", allowed_egress=[])}, **policy)
    assert gate.check("agent:bot", "look", task="task:alice")


def test_a_worker_needs_no_review_for_a_tool_that_calls_itself_a_read():
    review = {"review_required_before_worker_write": True}
    gate = world({"look": {"mode": "read"}, "save": {}, "pay": {}}, orchestration=review)
    child = gate.delegate("task:alice", by="agent:bot", to="agent:helper", scope=["look", "save"])
    answers = [gate.check("agent:helper", tool, task=child).outcome for tool in ("look", "save")]
    assert answers == ["allow", "approval_required"]
