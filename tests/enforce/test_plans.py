"""The acceptance scenarios of compound authorization, and choosing among options."""

import asyncio

import pytest

from narrowgate import InvalidInput
from narrowgate.api.enforce import (
    ApprovalRequired,
    Denied,
    PlanStopped,
    Step,
    arun_plan,
    asurvivors,
    run_plan,
    survivors,
)
from tests.enforce.world import approve, outcomes, records, rule, world

ON_WORKERS = ["telemetry", "read_code", "update", "create", "delete"]
TOOLS = {name: {"resource": "worker:{worker}"} for name in ON_WORKERS} | {
    "route": {"resource": "zone:{zones[]}"}
}
ROLES = {
    "metadata": ["telemetry"],
    "content": ["role:metadata", "read_code"],
    "editor": ["role:content", "update"],
}


class Cloud:
    """Alice has one role on worker a, and may write routes in some zones."""

    def __init__(self, role="editor", zones=(), **bundle):
        self.gate, self.effects, self.after_effect = world(TOOLS, **bundle), [], lambda: None
        self.gate.revoke("alice")
        for name, parts in ROLES.items():
            for part in parts:
                self.gate.add(f"role:{name}", "includes", part if ":" in part else f"tool:{part}")
        self.gate.grant("user:alice", f"role:{role}", "worker:a")
        for zone in zones:
            self.gate.grant("user:alice", "route", f"zone:{zone}", id=zone)

    def step(self, action, acting=("agent:bot", "task:alice"), **args):
        def effect(**args):
            self.effects.append(action)
            return self.after_effect() or action

        with self.gate.acting(*acting):
            return Step(self.gate.guard(action=action)(effect), **args)

    def deploy(self, *zones):
        return run_plan([self.step("update", worker="a"), self.step("route", zones=list(zones))])

    def can(self, worker):
        """What runs when each operation is tried as a plan of its own."""
        for action in ON_WORKERS:
            try:
                run_plan([self.step(action, worker=worker)])
            except Denied as denial:
                assert denial.reason == "no_grant"
        done, self.effects = self.effects, []
        return done

    def evidence(self):
        return records(self.gate, "outcome")[-1].details["evidence"]["compound_authorization_evidence"]


def test_compound_1_access_to_worker_a_gives_none_to_worker_b():
    cloud = Cloud()
    assert cloud.can("b") == [] != cloud.can("a")
    with pytest.raises(Denied):
        run_plan([cloud.step("update", worker="a"), cloud.step("update", worker="b")])
    assert cloud.effects == []


def test_compound_2_metadata_does_not_read_code_and_content_does_not_deploy():
    assert Cloud("metadata").can("a") == ["telemetry"]
    assert Cloud("content").can("a") == ["telemetry", "read_code"]


def test_compound_3_an_editor_updates_but_neither_creates_nor_deletes():
    cloud = Cloud("editor")
    assert (cloud.can("a"), cloud.can("new")) == (["telemetry", "read_code", "update"], [])


def test_compound_4_one_zone_without_route_rights_blocks_the_plan_before_any_change():
    cloud = Cloud(zones=["old"])
    with pytest.raises(Denied, match="zone:new"):
        cloud.deploy("old", "new")
    assert (cloud.effects, outcomes(cloud.gate)) == ([], ["refused"])
    evidence = cloud.evidence()
    assert [(r["action"], r["resource_ref"], r["decision"]) for r in evidence["requirements"]] == [
        ("update", ["worker:a"], "allow"),
        ("route", ["zone:old", "zone:new"], "deny"),
    ]
    stated = [evidence[name] for name in ("principal_ref", "task_ref", "decision", "reason")]
    assert stated == ["user:alice", "task:alice", "deny", "no_grant"]
    assert run_plan([Cloud().step("update", worker="a")]).status == "complete"  # no route, so no zone


def test_compound_5_an_approval_is_for_one_plan_and_a_swapped_zone_needs_a_new_one():
    needs_review = rule("tool_execution", 'action == "update"', "require_approval")
    cloud = Cloud(zones=["one", "two"], control_checkpoints=needs_review)
    with pytest.raises(ApprovalRequired) as first:
        cloud.deploy("one")
    approve(cloud.gate, first.value.approval_id)
    with pytest.raises(ApprovalRequired) as second:
        cloud.deploy("two")  # the approved step itself is unchanged
    assert second.value.approval_id != first.value.approval_id and cloud.effects == []
    narrow = cloud.gate.start_task(principal="user:alice", agent="agent:bot", scope="update")
    acting = ("agent:bot", narrow)  # Alice has every right, but this task does not
    with pytest.raises(Denied, match="outside_scope"):
        run_plan([cloud.step("update", acting, worker="a"), cloud.step("route", acting, zones=["one"])])
    assert cloud.deploy("one").results == ["update", "route"]
    evidence = cloud.evidence()
    assert (evidence["status"], evidence["policy_version"]) == ("complete", "rules@1")
    assert [r["effect"] for r in evidence["requirements"]] == ["succeeded"] * 2


def test_compound_6_a_revocation_between_steps_stops_the_plan_and_is_recorded_as_partial():
    cloud = Cloud(zones=["one"])
    cloud.after_effect = lambda: cloud.gate.revoke("one")
    with pytest.raises(PlanStopped, match=r"step 2.*no_grant") as stop:
        cloud.deploy("one")
    assert cloud.effects == stop.value.results == ["update"]
    assert outcomes(cloud.gate) == ["succeeded", "partial"]
    steps = [(r["decision"], r["effect"]) for r in cloud.evidence()["requirements"]]
    assert (cloud.evidence()["status"], steps) == ("partial", [("allow", "succeeded"), ("deny", None)])


def test_a_later_steps_approval_comes_before_the_first_effect():
    cloud = Cloud(
        zones=["one"], control_checkpoints=rule("tool_execution", 'action == "route"', "require_approval")
    )
    with pytest.raises(ApprovalRequired):
        cloud.deploy("one")
    assert cloud.effects == []


def test_a_first_step_that_may_have_had_its_effect_makes_the_plan_partial():
    cloud = Cloud(zones=["one"])
    cloud.after_effect = lambda: 1 / 0
    with pytest.raises(PlanStopped) as stop:
        cloud.deploy("one")
    assert isinstance(stop.value.__cause__, ZeroDivisionError)
    assert (cloud.effects, outcomes(cloud.gate)) == (["update"], ["unknown", "partial"])


def test_evidence_does_not_give_away_a_redacted_argument():
    cloud = Cloud(zones=["hush"], redaction_policy={"fields": ["zones"]})
    cloud.deploy("hush")
    assert "hush" not in repr(records(cloud.gate, "outcome"))


def test_options_are_cut_to_the_survivors():
    cloud = Cloud()
    child = cloud.gate.delegate("task:bob", by="agent:bot", to="agent:helper", scope="telemetry")
    executors = [("agent:bot", "task:alice"), ("agent:helper", child), ("agent:bot", "task:bob")]
    options = [cloud.step("update", acting, worker=worker) for acting in executors for worker in "ab"]
    assert survivors(options) == [options[0], *options[4:]] == asyncio.run(asurvivors(options))
    assert cloud.effects == outcomes(cloud.gate) == []


def test_async_plans_and_malformed_ones():
    cloud = Cloud()

    @cloud.gate.guard
    async def update(worker):
        return worker

    with cloud.gate.acting("agent:bot", "task:alice"):
        step = Step(update, "a")
    assert asyncio.run(arun_plan([step, step])).results == ["a", "a"]
    mine, others = (
        cloud.step("update", ("agent:bot", task), worker="a") for task in ("task:alice", "task:bob")
    )
    for steps in ([], [step], [mine, others], [mine] * 101, [print]):
        with pytest.raises(InvalidInput):
            run_plan(steps)
