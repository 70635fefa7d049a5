"""Every route, with every role, a task token, another tenant's key, a forged key and no key."""

import re

import pytest

from tests.http.conftest import LARGE_REFUND, REFUND, ROOT

PUBLIC = "anyone"
ROLES = {
    PUBLIC: """GET /healthz, GET /readyz, GET /metrics, GET /openapi.json, GET /.well-known/jwks.json,
        GET /.well-known/authzen-configuration""",
    "admin runtime token": """POST /v1/check, POST /v1/check/batch, POST /v1/filter, POST /v1/authorize,
        POST /v1/tasks/delegate, POST /v1/tasks/close, POST /access/v1/evaluation,
        POST /access/v1/evaluations, POST /access/v1/requests, GET /access/v1/requests/{id},
        POST /v1/terms, POST /v1/calls/begin, POST /v1/calls/finish, POST /v1/decisions/complete,
        POST /v1/decisions/report, POST /v1/tasks/history""",
    "admin runtime auditor token": "GET /v1/tools",
    "admin runtime": """POST /v1/checkpoint, POST /v1/tasks, POST /v1/tasks/vouch,
        POST /v1/decisions/reconcile, POST /access/v1/search/subject,
        POST /access/v1/search/resource, POST /access/v1/search/action""",
    "runtime": "POST /v1/tokens, POST /v1/tokens/exchange, POST /v1/warrants",
    "admin runtime auditor": """GET /v1/decisions/explain, GET /v1/tasks, GET /v1/tasks/show,
        GET /v1/bundles, POST /v1/relations/check, POST /v1/relations/objects, POST /v1/relations/users,
        POST /v1/tokens/introspect, GET /v1/tokens/jwks""",
    "admin runtime auditor reviewer": "GET /v1/approvals, GET /v1/approvals/show",
    "admin runtime auditor reviewer token": "POST /v1/approvals/wait",
    "admin reviewer": "POST /v1/approvals/resolve",
    "admin auditor": """GET /v1/destinations,
        GET /v1/issuer,
        GET /v1/keys, GET /v1/credentials, GET /v1/log, GET /v1/changes,
        GET /v1/touched, GET /v1/timeline, GET /v1/unused, GET /v1/tasks/ended, GET /v1/rights,
        POST /v1/audit/checkpoint, POST /v1/audit/verify, POST /v1/audit/replay, POST /v1/analysis/who-can,
        GET /v1/analysis/what-can, GET /v1/analysis/blast-radius, GET /v1/analysis/lint, GET /v1/bundles/diff,
        GET /v1/analysis/suggest""",
    "admin directory": "POST /v1/principals/sync",
    "admin": """POST /v1/destinations, POST /v1/destinations/remove,
        POST /v1/tools, POST /v1/tools/withdraw, POST /v1/grants, POST /v1/grants/revoke,
        POST /v1/bans, POST /v1/bans/lift, POST /v1/edges, POST /v1/edges/remove, POST /v1/models,
        POST /v1/models/unload, POST /v1/bundles, POST /v1/bundles/rollback, POST /v1/bundles/deactivate,
        POST /v1/relations, POST /v1/relations/remove, POST /v1/credentials, POST /v1/credentials/unbind,
        POST /v1/keys, POST /v1/keys/revoke, POST /v1/tokens/rotate, POST /v1/audit/prune,
        POST /v1/issuer, POST /v1/issuer/remove, POST /v1/models/preview""",
}
ROUTES = {route.strip(): roles.split() for roles, routes in ROLES.items() for route in routes.split(",")}


def credentials(gate):
    people = {
        "admin": "user:mia",
        "reviewer": "user:mia",
        "runtime": None,
        "auditor": None,
        "directory": None,
    }
    keys = {role: gate.create_key(role, principal=person).key for role, person in people.items()}
    return keys | {"token": gate.issue_token(ROOT)}


@pytest.fixture(scope="module")
def examples(server):
    """For each route, the request that the OpenAPI document shows."""
    found = {"GET /openapi.json": {}}
    for path, operations in server.http.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            query = {p["name"]: p["example"] for p in operation.get("parameters", []) if "example" in p}
            bodies = operation.get("requestBody", {}).get("content", {})
            options = {"json" if "json" in kind else "data": body["example"] for kind, body in bodies.items()}
            found[f"{method.upper()} {path}"] = {"params": query, **options}
    found["GET /.well-known/jwks.json"] = {"params": {"tenant": "acme"}}
    return found


@pytest.fixture(scope="module")
def tenants(server):
    with server.tenant() as ours, server.tenant() as theirs:
        ended = [ours.issue_token(ROOT)]
        ours.rotate_signing_key(revoke=True)
        ended.append(ours.issue_token(ROOT, audience="mail"))
        for role in ("admin", "runtime"):
            ours.revoke_key(made := ours.create_key(role))
            ended.append(made.key)
        yield ours, credentials(ours), theirs, credentials(theirs), ended


def state(gate):
    with gate._engine.reading():
        return gate._engine.graph.revision, gate.log(limit=1).records


def test_the_table_has_every_route(examples):
    assert examples.keys() == ROUTES.keys()


@pytest.mark.parametrize("route", ROUTES)
def test_who_may_use(route, server, examples, tenants):
    ours, our_keys, theirs, their_keys, ended = tenants
    permitted = ROUTES[route]

    def status_of(answer):
        """The example's decision is none of a token's own, which is a fault of the request."""
        return 400 if "reports only on the calls of" in answer.text else answer.status_code

    def status(credential):
        return status_of(server.ask(credential, route, **examples[route]))

    if permitted == [PUBLIC]:
        assert {status(credential) for credential in (None, *our_keys.values())} == {200}
        return
    before = state(ours)
    moved = their_keys["admin"].replace(theirs.tenant.encode().hex(), ours.tenant.encode().hex(), 1)
    guessed = our_keys["admin"][:-64] + "0" * 64
    strangers = [None, "x", moved, guessed, our_keys["token"][:-4], *ended]
    assert {status(credential) for credential in strangers} == {401}
    assert {role: status(key) for role, key in our_keys.items() if role not in permitted} == {
        role: 403 for role in our_keys if role not in permitted
    }
    let_in = (404,) if "{id}" in route else (200, 204, 400, 409)
    for role in permitted:
        answer = server.ask(their_keys[role], route, **examples[route])
        assert status_of(answer) in let_in, role
        assert not re.search(rf"\b{ours.tenant}\b", answer.text), role
    assert state(ours) == before
    for role in permitted:
        assert status(our_keys[role]) in let_in, role


def test_an_auditor_changes_nothing(server, gate, examples):
    key = gate.create_key("auditor").key
    real = {
        "decision_id": gate.authorize(**REFUND).id,
        "approval_id": gate.authorize(**LARGE_REFUND).approval_id,
    }
    before = state(gate)
    for route, example in examples.items():
        options = {
            part: {n: real.get(n, value) for n, value in fields.items()} for part, fields in example.items()
        }
        server.ask(key, route, **options)
        assert state(gate) == before, route


@pytest.mark.parametrize("leave", ["remove", "ban"])
def test_a_reviewer_who_has_left_reads_no_approval(server, gate, leave):
    key, asked = gate.create_key("reviewer", principal="user:mia").key, gate.authorize(**LARGE_REFUND)
    routes = ["GET /v1/approvals", f"GET /v1/approvals/show?approval_id={asked.approval_id}"]
    assert [server.ask(key, route).status_code for route in routes] == [200, 200]
    if leave == "ban":
        gate.ban("user:mia", "*", "*")
    else:
        gate.remove("user:mia", "member", f"tenant:{gate.tenant}")
    assert [server.ask(key, route).status_code for route in routes] == [403, 403]


def test_another_tenant_sees_nothing(server, gate):
    task = gate.start_task(principal="user:alice", agent="agent:triage", scope="search_docs")
    decision = gate.check("agent:triage", "search_docs", None, task)
    with server.tenant() as other:
        key = other.create_key("admin").key
    asked = {"subject": "agent:triage", "action": "search_docs", "task": task.id}
    assert server.ask(key, "POST /v1/check", json=asked).json()["reason"] == "unknown_task"
    assert server.ask(key, "POST /v1/check", json=asked | {"tenant": gate.tenant}).status_code == 400
    assert (
        server.ask(key, "GET /v1/decisions/explain", params={"decision_id": decision.id}).status_code == 400
    )
    assert server.ask(key, "POST /v1/tokens/introspect", data={"token": gate.issue_token(task)}).json() == {
        "active": False
    }
    assert server.ask(key, "POST /v1/models", json={"source": {"tenant": gate.tenant}}).status_code == 400


def test_who_approved_comes_from_the_key(server, gate):
    large = {"order_id": 900, "amount": 300}
    answer = {"approval_id": gate.authorize("agent:triage", "refund", None, ROOT, large).approval_id}

    def resolve(role, principal, **more):
        key = gate.create_key(role, principal=principal).key
        return server.ask(
            key, "POST /v1/approvals/resolve", json=answer | {"decision": "approved"} | more
        ).json()

    assert resolve("reviewer", "user:bob", by="user:mia")["reason"] == "forbidden"
    assert resolve("admin", None, by="user:mia")["reason"] == "forbidden"
    assert resolve("reviewer", "user:bob")["reason"] == "not_a_reviewer"
    assert [each["by"] for each in resolve("reviewer", "user:mia")["answers"]] == ["user:mia"]
