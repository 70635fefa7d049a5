"""The code flow and access tokens, against a real provider."""

import asyncio
import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from joserfc.jwk import OctKey, RSAKey

from narrowgate import Client, Gate, InvalidInput
from narrowgate.api.cli import main
from narrowgate.graph.base import limits
from narrowgate.graph.base.hosts import Hosts
from narrowgate.graph.identity.issuers import with_userinfo
from tests.http.conftest import LARGE_REFUND
from tests.http.servers import serving
from tests.http.signin.support import AUDIENCE, SECRET, httpx


def revision(gate):
    with gate._engine.reading():
        return gate._engine.graph.revision


def answer(site, credential, gate):
    body = {"approval_id": gate.authorize(**LARGE_REFUND).approval_id, "decision": "approved"}
    return site.ask(credential, gate, "POST /v1/approvals/resolve", json=body)


@pytest.mark.parametrize("client", [{}, {"client_id": "public", "client_secret": None}])
def test_a_sign_in_crosses_nodes_and_the_history_names_the_person(site, client):
    with site.tenant(**client) as gate:
        credential = site.sign_in(gate, "mia")
        assert answer(site, credential, gate).json()["state"] == "approved"
        assert gate.changes(limit=1).changes[0].actor.startswith("user:mia (session:")
        assert site.ask(credential, route="GET /v1/log").status_code == 403
        assert site.ask(credential, route="POST /console/sign-out").status_code == 204
        assert site.ask(credential).status_code == 401


def test_the_history_names_the_person_of_a_key(site, gate):
    key = gate.create_key("reviewer", principal="user:mia", name="laptop")
    answer(site, key.key, gate)
    assert gate.changes(limit=1).changes[0].actor == f"key:{key.id} (laptop) for user:mia"


def test_a_newcomer_gets_her_groups_and_each_of_her_roles(site, gate):
    credential = site.sign_in(gate, "ada")
    assert answer(site, credential, gate).json()["state"] == "approved"
    assert site.ask(credential, route="GET /v1/log").status_code == 200
    assert site.ask(credential, route="POST /v1/issuer/remove").status_code == 403
    assert {"log", "resolve"} <= site.ask(credential, route="GET /console/session").json()["calls"].keys()


@pytest.mark.parametrize("account", ["gus", "nel"])
def test_nobody_has_a_role_by_default(site, gate, account):
    before = revision(gate)
    assert site.finish(site.come_back(gate, account)).status_code == 403
    assert site.ask(site.provider.access_token(account), gate).status_code == 403
    assert revision(gate) == before


def test_one_person_works_in_several_tenants_with_the_roles_of_each(site, gate):
    with site.tenant(roles={"everyone": "auditor"}) as other, Gate(site.db, "bare") as bare:
        gate.authorize(**LARGE_REFUND)
        token = site.provider.access_token("mia")
        for here, there in ((token, token), (site.sign_in(gate, "mia"), site.sign_in(other, "mia"))):
            assert len(site.ask(here, gate).json()["items"]) == 1
            assert site.ask(there, other).json()["items"] == []
            assert site.ask(here, gate, "GET /v1/log").status_code == 403
            assert site.ask(there, other, "GET /v1/log").status_code == 200
        assert site.ask(token).status_code == site.ask(token, bare).status_code == 401
        with Client(str(site.second.base_url), token, tenant=gate.tenant) as client:
            assert (client.tenant, len(client.approvals())) == (gate.tenant, 1)


def test_a_state_works_once_and_only_for_its_tab_and_tenant(site, gate):
    begun = site.start(gate).json()
    one, two = (site.provider.log_in(begun["url"], "mia") for _ in range(2))
    back = {"tenant": gate.tenant, "code": one["code"], "state": one["state"], "verifier": begun["verifier"]}
    another = site.come_back(gate, "mia")
    with site.tenant() as other:
        for change in ({"tenant": other.tenant}, {"state": "é"}, {"verifier": another["verifier"]}):
            assert site.finish(back | change).status_code == 401
    assert site.finish(back | {"code": another["code"]}).status_code == 401
    credential = site.finish(back).json()["credential"]
    site.ask(credential, route="POST /console/sign-out")
    for code in (one["code"], two["code"]):
        refused = site.finish(back | {"code": code})
        assert (refused.status_code, "used already" in refused.text) == (401, True)


def test_an_id_token_must_repeat_the_nonce(site, gate):
    begun = site.start(gate).json()
    back = site.provider.log_in(begun["url"].replace("nonce=", "nonce=x"), "mia")
    back.pop("iss")
    refused = site.finish(back | {"verifier": begun["verifier"]})
    assert (refused.status_code, "nonce" in refused.text) == (401, True)


@pytest.mark.filterwarnings("ignore::joserfc.errors.SecurityWarning")
def test_a_bad_token_gets_nothing(site, gate):
    provider, now, before = site.provider, int(time.time()), revision(gate)
    signed, good = provider.signed, provider.signed(tenant="a claim of the provider's")
    unsigned = base64.urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=")
    bad = {
        "issuer": signed(iss=f"{provider.url}/other"),
        "audience": provider.access_token("mia", "https://other.example"),
        "no audience": signed(aud=None),
        "ID token": signed(aud="console"),
        "HMAC": signed({"alg": "HS256"}, OctKey.import_key(provider.key.as_dict()["n"])),
        "unsigned": f"{unsigned}.{good.split('.')[1]}.",
        "another key": signed(key=RSAKey.generate_key(2048)),
        "unknown key": signed({"kid": "other"}),
        "expired": signed(iat=now - 600, exp=now - 1),
        "endless": signed(exp=None),
        "early": signed(nbf=now + 300),
        "kind": signed({"typ": "logout+jwt"}),
        "bound": signed(cnf={"jkt": "x"}),
        "an agent's, for her": signed(act={"sub": "triage"}),
        "a client's own": signed(sub="robot", client_id="robot"),
        "an application's": signed(idtyp="app"),
        "ID token for both": signed({"typ": "JWT"}, aud=["console", AUDIENCE], azp="console"),
        "ID token of another client": signed({"typ": "JWT"}, at_hash="x"),
        "ID token by its claim": signed({"typ": "JWT"}, typ="ID"),
        "untyped logout": signed({"typ": "JWT"}, events={}),
        "noise": "a.b.c",
    }
    assert {why: site.ask(token, gate).status_code for why, token in bad.items()} == dict.fromkeys(bad, 401)
    for name in ("mia/", "./mia", " mia", "*"):
        assert site.ask(signed(sub=name), gate).status_code == 403
    assert revision(gate) == before
    assert [site.ask(good, gate).status_code for _ in range(3)] == [200] * 3
    assert revision(gate) == before + 1


def test_a_persons_token_needs_no_type_of_its_own(site, gate):
    for claims in ({"azp": "console"}, {"aud": [AUDIENCE, "console"], "azp": "cli", "typ": "Bearer"}):
        assert site.ask(site.provider.signed({"typ": "JWT"}, **claims), gate).status_code == 200


@pytest.mark.parametrize("is_renamed", [True, False])
def test_a_new_key_is_fetched_when_a_token_needs_it(site, gate, monkeypatch, is_renamed):
    from narrowgate.api.http import provider as module

    earlier = RSAKey.generate_key(2048, {"kid": "earlier" if is_renamed else site.provider.key.kid})
    keys, get = [{"keys": [earlier.as_dict()]}], module.Provider._get

    async def with_the_earlier_key_first(self, url):
        return keys.pop() if keys and url.endswith("/jwks") else await get(self, url)

    monkeypatch.setattr(module.Provider, "_get", with_the_earlier_key_first)
    monkeypatch.setattr(module, "_RETRY_SECONDS", 0)
    provider = module.Provider(site.provider.url, Hosts([site.provider.host]))
    with ThreadPoolExecutor(1) as thread:  # a browser's test may have left a loop running in this one
        asking = provider.access_claims(site.provider.signed(), gate.issuers()[0], time.time_ns() // 1000)
        assert thread.submit(asyncio.run, asking).result()["sub"] == "mia" and not keys


def test_leaving_out_the_groups_claim_lifts_no_ban(site):
    def status(**claims):
        return site.ask(site.provider.signed(roles=["leads"], **claims), gate).status_code

    with site.tenant(roles_claim="roles") as gate:
        gate.ban(f"tenant:{gate.tenant}", ["refund"], ["order:1"])
        assert status(groups=None, jti="1") == 200
        ban = gate.ban("group:manager", ["refund"], ["*"])
        assert [status(groups=None, jti="2"), status(groups=[]), status()] == [403, 200, 200]
        gate.unban(ban)
        assert status(groups=None, jti="3") == 200


@pytest.mark.parametrize(
    ("token", "userinfo", "is_verified"),
    [
        ({"email": "mia@a.example"}, {"email": "ada@a.example", "email_verified": True}, False),
        ({"email_verified": True}, {"email": "mia@a.example"}, False),
        ({"email": "mia@a.example"}, {"email": "mia@a.example", "email_verified": True}, True),
        ({"email": "mia@a.example", "email_verified": True}, {}, True),
        ({}, {"email": "mia@a.example", "email_verified": True}, True),
    ],
)
def test_one_address_does_not_vouch_for_another(token, userinfo, is_verified):
    claims = with_userinfo(token, userinfo)
    assert (claims["email"], bool(claims["email_verified"])) == ("mia@a.example", is_verified)


def test_a_token_and_a_session_end_on_time(site, gate):
    token, session, ahead = site.provider.signed(), site.sign_in(gate, "mia"), timedelta()
    with serving(site.db, hosts=Hosts([site.provider.host]), clock=lambda: datetime.now(UTC) + ahead) as url:
        for hours, expected in ((0, [200, 200]), (1, [401, 200]), (9, [401, 401])):
            ahead = timedelta(hours=hours)
            sent = [
                {"authorization": f"Bearer {c}", "narrowgate-tenant": gate.tenant} for c in (token, session)
            ]
            assert [httpx.get(f"{url}/v1/approvals", headers=h).status_code for h in sent] == expected


def test_the_providers_latest_word_bounds_older_tokens(site, gate):
    older, unseen = (site.provider.signed(sub="ada", iat=int(time.time()) - age) for age in (20, 10))
    assert site.ask(older, gate).status_code == 200
    assert site.ask(site.provider.signed(sub="ada", groups=["audit"]), gate).status_code == 200
    assert site.ask(older, gate).status_code == site.ask(unseen, gate).status_code == 403
    assert answer(site, gate.create_key("reviewer", principal="user:ada").key, gate).status_code == 409


def test_a_sign_in_with_no_role_ends_the_persons_other_sessions(site, gate):
    token = site.provider.signed(sub="nel", iat=int(time.time()) - 10)
    assert site.ask(token, gate).status_code == 200
    assert site.finish(site.come_back(gate, "nel")).status_code == 403
    assert site.ask(token, gate).status_code == 403


def test_a_ban_and_a_new_mapping_take_effect_at_once(site, gate):
    credential = site.sign_in(gate, "ada")
    site.provider.trusted_by(gate, client_secret="another")
    assert site.ask(credential).status_code == 200
    ban = gate.ban("user:ada", ["*"], ["*"])
    assert site.ask(credential, route="GET /v1/log").status_code == 403
    gate.unban(ban)
    site.provider.trusted_by(gate, roles={"audit": "auditor"})
    assert site.ask(credential).status_code == 401
    credential = site.sign_in(gate, "ada")
    gate.remove_issuer()
    assert (site.ask(credential).status_code, site.start(gate).status_code) == (401, 400)


def test_an_address_names_a_person_only_if_it_is_verified(site):
    with site.tenant(person_claim="email") as gate:
        who = site.ask(site.sign_in(gate, "mia"), route="GET /console/session").json()
        assert who["principal"] == "user:mia@acme.example"
        assert site.finish(site.come_back(gate, "ada")).status_code == 403


def test_only_listed_hosts_are_called_and_no_redirect_is_followed(site, gate):
    unlisted = site.provider.url.replace("127.0.0.1", "localhost")
    with Client(str(site.first.base_url), gate.create_key("admin").key) as admin:
        with pytest.raises(InvalidInput, match="--allow-host"):
            site.provider.trusted_by(admin, url=unlisted)
        assert [site.provider.trusted_by(admin, url=f"{site.provider.url}/moved")] == admin.issuers()
    assert "answered 302" in site.start(gate).json()["detail"]
    site.provider.trusted_by(gate, url=unlisted)
    assert "--allow-host" in site.start(gate).json()["detail"]


@pytest.mark.parametrize("endpoint", ["jwks_uri", "authorization_endpoint", "token_endpoint"])
def test_each_endpoint_must_be_on_a_listed_host(site, endpoint):
    with site.tenant(url=f"{site.provider.url}/astray/{endpoint}") as gate:
        refused = (
            site.finish(site.come_back(gate, "mia")) if endpoint == "token_endpoint" else site.start(gate)
        )
    assert (refused.status_code, f"{endpoint} cannot be used" in refused.text) == (503, True)


def test_the_commands_keep_the_secret_to_themselves(site, gate, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("NARROWGATE_CLIENT_SECRET", SECRET)
    store = ["--db", str(site.db), "--tenant", gate.tenant]
    mapping = ["--role", "leads=admin", "--group", "cn=a,dc=b=group:manager"]
    assert main(["issuer", "set", site.provider.url, "--client-id", "console", *mapping, *store]) == 0
    assert main(["issuer", "show", *store]) == 0
    assert gate.issuers()[0].groups == {"cn=a,dc=b": ["group:manager"]}
    credential = site.sign_in(gate, "mia")
    assert site.ask(credential, route="GET /v1/keys").status_code == 200
    assert site.ask(site.provider.access_token("mia"), gate).status_code == 401  # no audience was set
    assert gate.audit_verify().ok
    shown = capsys.readouterr().out + json.dumps(gate.changes().to_dict())
    assert "leads in groups gives admin" in shown
    assert '"leads": ["admin"]' in shown and '"roles": ["admin"]' in shown
    assert SECRET not in shown and credential[-64:] not in shown
    assert main(["issuer", "remove", *store]) == 0
    assert gate.issuers() == []


def test_failed_sign_ins_slow_their_address_and_lock_nobody_out(site, gate, monkeypatch):
    def made_up(tenant, **options):
        back = site.come_back(tenant, "mia") | {"code": "made-up"}
        return site.second.post("/console/sign-in/finish", json=back, **options).status_code

    releases = []

    class Turns(asyncio.Semaphore):
        def __init__(self, count):
            super().__init__(count)
            releases.append(partial(asyncio.get_running_loop().call_soon_threadsafe, self.release))

    monkeypatch.setattr(asyncio, "Semaphore", Turns)
    monkeypatch.setattr(limits, "SIGN_INS_AT_ONCE", 1)
    monkeypatch.setattr(limits, "FAILED_SIGN_IN_SECONDS", 3600)
    with site.tenant() as flooded:
        assert made_up(flooded) == 401
        with pytest.raises(httpx.ReadTimeout):
            made_up(flooded, timeout=0.3)
        assert [site.finish(site.come_back(gate, "mia")).status_code for _ in range(2)] == [200] * 2
        releases[0]()  # as the hour's end would; the abandoned try must not take the turn for another hour
        assert site.finish(site.come_back(flooded, "mia")).status_code == 200

    monkeypatch.setattr(limits, "FAILED_SIGN_IN_SECONDS", 0.1)
    assert [made_up(gate) for _ in range(3)] == [401] * 3
    assert site.finish(site.come_back(gate, "mia")).status_code == 200
