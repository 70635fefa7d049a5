"""One model and one guarded function for many tenants, and that nothing crosses between them."""

import asyncio
import runpy
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from narrowgate import AsyncClient, Client, Denied, Gate, HolderKey, InvalidInput, Refused, Tenants, Verifier
from narrowgate.api.enforce import Step, run_plan
from tests.http.servers import serving
from tests.rules import flow_support as flow
from tests.rules.support import contract
from tests.support.shared_data import ROOT

MODEL = ROOT / "examples/mailboxes.yaml"
AGENT, TASK = "agent:assistant", "task:mail"
OWNERS = {"acme": "alice", "globex": "bob"}


def furnished(url):
    """Both tenants have both people, and a task of the same id, but for another of them."""
    tenants = Tenants(url)
    assert tenants.load(MODEL, OWNERS, create=True)
    for name, owner in OWNERS.items():
        for person in OWNERS.values():
            tenants[name].sync_principal(f"user:{person}", [])
        tenants[name].start_task(principal=f"user:{owner}", agent=AGENT, scope="read_mail", id=TASK)
    return tenants


@pytest.fixture
def tenants(store_url):
    with furnished(store_url) as tenants:
        yield tenants


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    db = tmp_path_factory.mktemp("tenants") / "store.db"
    with furnished(db) as tenants, serving(db) as url:
        yield tenants, url, {name: tenants[name].create_key("runtime").key for name in OWNERS}


def reader(tenants):
    @tenants.guard
    def read_mail(owner):
        return tenants.tenant, owner

    return read_mail


def test_the_example_serves_500_tenants(capsys):
    runpy.run_path(ROOT / "examples/many_tenants.py")["tenants"].close()
    lines = ["500 tenants", "1000 read their own", "1000 denied another's (no_grant)"]
    assert capsys.readouterr().out.splitlines() == lines


def test_a_guard_runs_for_no_tenant_that_was_not_chosen(tenants):
    read_mail = reader(tenants)
    with pytest.raises(InvalidInput, match="only inside"):
        read_mail("alice")
    with (
        pytest.raises(InvalidInput, match="no tenant 'initech'"),
        tenants.acting(AGENT, TASK, tenant="initech"),
    ):
        pass
    with tenants.acting(AGENT, TASK, tenant="acme"):
        with pytest.raises(InvalidInput, match="choose a tenant"), tenants.acting(AGENT, TASK):
            pass
        with tenants.acting(AGENT, TASK, tenant="globex"), pytest.raises(Denied):
            read_mail("alice")
        assert read_mail("alice") == ("acme", "alice")
        with pytest.raises(InvalidInput, match="only inside"):
            reader(tenants["globex"])("bob")
    with pytest.raises(InvalidInput, match=r"write `tenants\[NAME\].sync_principal`"):
        tenants.sync_principal("user:eve", [])
    assert tenants.names() == ["acme", "globex"]
    with pytest.raises(InvalidInput, match="is for acme"), tenants["acme"].acting(AGENT, tenant="globex"):
        pass


def test_threads_keep_their_tenants_and_their_logs(tenants):
    read_mail, together = reader(tenants), threading.Barrier(4)

    def work(name):
        with tenants.acting(AGENT, TASK, tenant=name):
            together.wait(30)
            return {read_mail(OWNERS[name]) for _ in range(20)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [*OWNERS] * 2)) == [{each} for each in OWNERS.items()] * 2
        with pytest.raises(InvalidInput, match="only inside"):
            pool.submit(read_mail, "alice").result()
    for name, owner in OWNERS.items():
        records = tenants[name].log(kind="authorize").records
        assert [record.resources for record in records] == [[f"mailbox:{owner}"]] * 40
        assert tenants[name].audit_verify().ok


@pytest.mark.parametrize("kind", [None, Client, AsyncClient])
def test_asyncio_tasks_keep_their_tenants(service, kind):
    stored, url, keys = service
    clients = {name: kind(url, key) for name, key in keys.items()} if kind else {}
    tenants = Tenants(clients.get) if kind else stored

    @tenants.guard
    async def read_mail(owner):
        await asyncio.sleep(0)
        return tenants.tenant

    async def work(name, owner):
        with tenants.acting(AGENT, TASK, tenant=name):
            await asyncio.sleep(0)
            try:
                return await read_mail(owner)
            except Denied:
                return None

    async def main():
        found = await asyncio.gather(*(work(name, owner) for name in OWNERS for owner in OWNERS.values()))
        for client in clients.values():
            await client.close() if kind is AsyncClient else client.close()
        return found

    assert asyncio.run(main()) == ["acme", None, None, "globex"]


def test_a_step_keeps_the_tenant_that_it_was_made_in(tenants):
    read_mail, steps = tenants.guard(action="read_mail")(lambda owner: owner), []
    for name, owner in OWNERS.items():
        with tenants.acting(AGENT, TASK, tenant=name):
            steps.append(Step(read_mail, owner))
    with pytest.raises(InvalidInput, match="one gate"):
        run_plan(steps)
    with tenants.acting(AGENT, TASK, tenant="globex"):
        assert run_plan(steps[:1]).results == ["alice"]


def test_no_key_crosses_tenants(service):
    tenants, url, keys = service
    with Client(url, keys["acme"]) as acme:
        assert acme.check(AGENT, "read_mail", "mailbox:alice", TASK)
        assert not acme.check(AGENT, "read_mail", "mailbox:bob", TASK)
        with pytest.raises(InvalidInput, match="is that of acme"):
            Tenants(lambda name: acme)["globex"]
    with pytest.raises(InvalidInput, match="not one of the tenant globex"):
        Client(url, keys["acme"], tenant="globex")
    with pytest.raises(InvalidInput, match="no gate"):
        Tenants(keys.__getitem__)["initech"]
    his = tenants["globex"].start_task(principal="user:alice", agent=AGENT, scope="read_mail")
    with Client(url, keys["acme"]) as acme:
        assert acme.check(AGENT, "read_mail", "mailbox:alice", his).reason == "unknown_task"


def test_no_token_crosses_tenants(service):
    tenants, url, keys = service
    token = tenants["acme"].issue_token(TASK)
    assert tenants["acme"].introspect(token) and tenants["globex"].introspect(token) is None
    with Client(url, token) as agent, Client(url, keys["globex"]) as globex:
        assert agent.check(AGENT, "read_mail", "mailbox:alice", TASK)
        assert not agent.check(AGENT, "read_mail", "mailbox:bob", TASK)
        assert globex.introspect(token) is None


def test_a_failure_in_one_tenant_leaves_the_others_done(tenants):
    model = yaml.safe_load(MODEL.read_text())
    model["bans"] = [{"id": "hold", "to": "tenant:*", "actions": "read_mail", "resources": "*"}]
    tenants["acme"].ban("user:bob", "read_mail", "mailbox:x", id="hold")
    reports = tenants.load(model, ["*", "acmee"], name="mailboxes")
    assert not reports and list(reports.results) == ["globex"]
    assert "already defines" in str(reports.errors["acme"]) and "no tenant" in str(reports.errors["acmee"])
    assert tenants["acme"].check("user:alice", "read_mail", "mailbox:alice")
    assert tenants["globex"].check("user:alice", "read_mail", "mailbox:alice").reason == "banned"


@pytest.mark.parametrize(
    ("names", "meant"),
    [
        ("acme, new,", ["acme", "new"]),
        ("acme\r\nglobex\r\n", ["acme", "globex"]),
        (["acm?", "[gh]lobex"], ["acme", "globex"]),
        ("tenant:g*", ["globex"]),
        (["a, [b]"], ["a, [b]"]),
        ("a, [b]", ["a, [b]"]),
        (["Acme, Inc."], ["Acme, Inc."]),
    ],
)
def test_no_list_or_glob_is_taken_for_a_new_tenant(tmp_path, names, meant):
    with furnished(tmp_path / "store.db") as tenants, Gate(tmp_path / "store.db", "a, [b]") as odd:
        odd.load(MODEL)
        assert list(tenants.load(MODEL, names, create=True).results) == meant


def test_a_gate_is_made_once_however_many_ask_at_once():
    made, together = [], threading.Barrier(4)

    def make(name):
        made.append(Gate(tenant=name))
        time.sleep(0.05)
        return made[-1]

    def ask(name):
        together.wait(30)
        return tenants[name]

    with Tenants(make) as tenants, ThreadPoolExecutor(4) as pool:
        assert set(pool.map(ask, ["acme"] * 4)) == set(made) and len(made) == 1
    made[0].close()


def test_a_preview_changes_nothing_and_makes_no_tenant(tenants):
    verdicts = {
        name: diff.verdict
        for name, diff in tenants.preview(MODEL, ["a*", "new"], create=True).results.items()
    }
    assert verdicts == {"acme": "no_change", "new": "widens"}
    assert tenants.names() == ["acme", "globex"]


@pytest.mark.parametrize(
    ("change", "names", "message"),
    [
        ({"tenant": "acme"}, "*", "names none of them"),
        ({"bans": [{"to": "tenant:acme", "actions": "*", "resources": "*"}]}, "*", r"write tenant:\*"),
        ({"grnts": []}, "*", "did you mean grants"),
        ({}, [], "at least one"),
        ({}, None, "expected text"),
        ({}, ["acme", "eu-*"], "no tenant that"),
    ],
)
def test_what_is_wrong_for_all_is_raised_before_any_is_changed(tenants, change, names, message):
    with pytest.raises(InvalidInput, match=message):
        tenants.load(yaml.safe_load(MODEL.read_text()) | change, names)


def test_one_gate_or_client_takes_the_shared_model_as_its_own(service):
    tenants, url, _ = service
    with Gate(tenant="new") as gate:
        assert "agent:assistant member tenant:new" in gate.load(MODEL).added
    with Client(url, tenants["acme"].create_key("admin").key) as client:
        assert not client.load(MODEL).changed
    assert Gate.diff(MODEL, MODEL).verdict == "no_change"


def test_a_shared_model_is_compared_with_one_tenants():
    own = yaml.safe_load(MODEL.read_text()) | {"tenant": "acme"}
    assert Gate.diff(own, MODEL).verdict == "no_change"
    own["grants"][0]["resources"] = "mailbox:*"
    assert [Gate.diff(own, MODEL).verdict, Gate.diff(MODEL, own).verdict] == ["no_widening", "widens"]


def test_no_warrant_crosses_tenants(tenants):
    key = HolderKey()
    warrant = tenants["acme"].issue_warrant(TASK, audience="mail", holder=key.public)

    def reads(tenant, owner):
        verifier, args = Verifier(tenants[tenant].jwks(), audience="mail"), {"owner": owner}
        return verifier.check(warrant, "read_mail", args, proof=key.prove(warrant, "read_mail", args)).allowed

    assert [reads(name, owner) for name in OWNERS for owner in OWNERS.values()] == [True, False, False, False]


def test_a_warrant_carries_a_ban_with_a_placeholder(tenants):
    gate, key, args = tenants["acme"], HolderKey(), {"owner": "alice"}
    gate.grant("tenant:acme", "read_mail", "*")
    gate.ban("tenant:acme", "read_mail", "mailbox:{user}")
    warrant = gate.issue_warrant(TASK, audience="mail", holder=key.public)
    proof = key.prove(warrant, "read_mail", args)
    assert (
        Verifier(gate.jwks(), audience="mail").check(warrant, "read_mail", args, proof=proof).reason
        == "banned"
    )


ASKS_FOR_MAIL = {
    "bundle": {"bundle_id": "b", "version": "1", "owner_team": "t"},
    "approval_contract": contract("tenant:*", tool="send_email"),
}
ASKING = {
    "flow": flow.model(reviewers="tenant:*"),
    "bundle": flow.model(known={"email": {"email_domain": "elsewhere.example"}})
    | {"bundles": [ASKS_FOR_MAIL]},
}


@pytest.mark.parametrize("place", ASKING)
def test_any_member_of_the_tenant_may_be_the_reviewer(place):
    model = ASKING[place] | {"tenant": "*", "grants": {"to": "tenant:*", "actions": "*", "resources": "*"}}
    with Gate(tenant="globex") as gate:
        assert not gate.load(model).warnings
        task = flow.misled(gate)
        asked = flow.send(gate, task, "eve@elsewhere.example").approval_id
        for outsider in ("user:carol", "user:alice", "agent:reader"):
            with pytest.raises(Refused, match="cannot answer"):
                gate.resolve(asked, decision="approved", by=outsider)
        gate.resolve(asked, decision="approved", by="user:bob")
        assert flow.send(gate, task, "eve@elsewhere.example")
        joined = model | {"principals": [*model["principals"], "user:carol"]}
        assert "user:carol may now approve" in " ".join(gate.preview(joined).undecided)


def test_a_model_for_any_tenant_names_none_as_a_reviewer():
    with Gate() as gate, pytest.raises(InvalidInput, match=r"flow.reviewers: .* write tenant:\*"):
        gate.load({"tenant": "*", "flow": {"reviewers": "tenant:acme"}})
