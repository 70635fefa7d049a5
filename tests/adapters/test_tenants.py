"""One guarded agent for many tenants."""

import pytest

from narrowgate import Gate, InvalidInput, Tenants
from tests.adapters.desk import BILLING, ROOT, TRIAGE, Desk, Script, refund, refunds
from tests.adapters.frameworks import in_each, to

pytestmark = in_each


@pytest.fixture
def other(desk):
    """A second tenant, whose task has the same id, and in which triage may not refund."""
    with Gate(tenant="other") as gate:
        other = Desk.on(gate)
        gate.ban(to=TRIAGE, actions="refund", resources="*")
        desk.gate = Tenants({gate.tenant: gate, desk.admin.tenant: desk.admin}.get)
        yield other


def test_one_agent_is_judged_by_the_tenant_that_acts(team, desk, other):
    script = Script(refund(40), [], refund(50))
    agent = team.agent(script)
    for tenant in ("other", desk.admin.tenant):
        with desk.gate.acting(TRIAGE, ROOT, tenant=tenant):
            team.driver.run(agent)
    assert desk.ran == [(900, 50)]
    assert ["refund" in shown for shown in script.shown] == [False, False, True, True]
    assert [each.authorized()[0][2] for each in (other, desk)] == ["banned", "approved_write"]
    with pytest.raises(InvalidInput, match="only inside"):
        team.driver.run(agent)


def test_a_handoff_and_its_approval_stay_in_their_tenant(team, desk):
    with Tenants() as tenants:
        assert tenants.load({"tenant": "*", "principals": ["user:meg"]}, ["a", "b"], name="x", create=True)
        desks = {name: Desk.on(tenants[name]) for name in "ab"}
        desk.gate, paused = tenants, {}
        billing = team.agent(Script(refund(300), refund(300), []), BILLING)
        triage = team.agent(Script(to(BILLING), to(BILLING)), below=billing, scope=refunds(400))
        for name in desks:
            with tenants.acting(TRIAGE, ROOT, tenant=name):
                paused[name] = team.driver.run(triage)
        approval = desks["a"].answer()
        with tenants.acting(TRIAGE, ROOT, tenant="b"):
            team.driver.resume(triage, paused["b"])
        assert desk.ran == [] and [each.id != approval.id for each in tenants["b"].approvals()] == [True]
        with tenants.acting(TRIAGE, ROOT, tenant="a"):
            assert team.driver.resume(triage, paused["a"]) is None
        assert desk.ran == [(900, 300)]
