"""The HTTP binding: errors, limits, the request's id and the metadata document."""

import json

import pytest

from narrowgate import InvalidInput
from tests.http.authzen.conftest import entity, refund
from tests.http.servers import server_process

CORE = ["evaluation", "evaluations", "search/subject", "search/resource", "search/action"]
METADATA = "/.well-known/authzen-configuration"
AS_JSON = {"content-type": "application/json"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"subject": None}, "subject: is required"),
        ({"subject": "agent:triage"}, "subject: expected an object"),
        ({"subject": {"id": "triage"}}, "subject.type: is required"),
        ({"resource": {"type": "order", "id": 900}}, "resource.id: expected a string"),
        ({"resource": entity("order:900") | {"properties": []}}, "resource.properties: expected an object"),
        ({"action": {}}, "action.name: is required"),
        ({"action": {"name": "refund", "properties": 0}}, "action.properties: expected an object"),
        ({"context": []}, "context: expected an object"),
        ({"context": {"task": 42}}, "context.task: expected a string"),
        ({"context": {"approval": {}}}, "context.approval.id: is required"),
        ({"context": {"supported_obligations": "custom"}}, "context.supported_obligations: expected a list"),
    ],
)
def test_a_wrong_shape_is_400_with_a_message(pep, change, message):
    response = pep.post("evaluation", refund(40) | change)
    assert (response.status_code, response.text) == (400, message)
    assert response.headers["content-type"].startswith("text/plain")
    assert pep.logged() == []


def test_a_wrong_batch_is_400(pep):
    for change in (
        {"evaluations": {}},
        {"evaluations": [{}] * 1001},
        {"evaluations": [refund(40)], "subject": "agent:triage"},
        {"options": {"evaluations_semantic": "first"}},
        {"options": []},
    ):
        assert pep.post("evaluations", refund(40) | change).status_code == 400
    assert len(pep.ask("evaluations", refund(40) | {"evaluations": [{}] * 1000})["evaluations"]) == 1000


def test_a_search_needs_all_but_what_it_seeks(pep):
    only_types = {"subject": {"type": "agent"}, "resource": {"type": "order"}, "action": None}
    for sought in only_types:
        for part, partial in only_types.items():
            status = pep.post(f"search/{sought}", refund(40) | {part: partial}).status_code
            assert status == (200 if part == sought else 400)
    assert pep.post("search/subject", refund(40) | {"subject": {}}).status_code == 400


@pytest.mark.parametrize("path", [*CORE, "requests"])
def test_what_is_not_a_json_object_is_400(pep, path):
    good = json.dumps(refund(40)).encode()
    for content in (b"", b"{", b"[]", b"\xff", good.replace(b"40", b"NaN"), b'{"context":' + b"[" * 9000):
        assert pep.post(path, content=content, headers=AS_JSON).status_code == 400
    for headers in ({}, {"content-type": "text/plain"}):
        response = pep.post(path, content=good, headers=headers)
        assert (response.status_code, "Content-Type" in response.text) == (400, True)


def test_a_charset_may_be_stated(pep):
    headers = {"content-type": "Application/JSON; charset=utf-8"}
    assert pep.post("evaluation", content=json.dumps(refund(40)), headers=headers).json()["decision"]


@pytest.mark.parametrize("path", [*CORE, "requests"])
def test_an_oversized_body_is_413(pep, path):
    content = json.dumps(refund(40, padding="x" * 8 * 2**20)).encode()
    for sent in (content, iter([content])):
        assert pep.post(path, content=sent, headers=AS_JSON).status_code == 413


def test_what_is_read_many_times_has_a_lower_limit(pep):
    body = refund(40, padding="x" * 20_000)
    assert pep.post("evaluations", body | {"evaluations": [{}] * 500}).status_code == 413
    assert pep.post("search/resource", body).status_code == 413
    assert pep.post("evaluations", body | {"evaluations": [{}] * 5}).status_code == 200


def test_a_value_that_no_check_takes_is_a_denial(pep):
    deep = json.loads("[" * 40 + "]" * 40)
    assert pep.verdict(refund(40) | {"resource": entity("order:900", deep=deep)}) == (
        False,
        "invalid_request",
    )
    text = json.dumps(refund(40) | {"evaluations": [{}]}).replace("40", "40.00000000000000000001")
    (answer,) = pep.post("evaluations", content=text, headers=AS_JSON).json()["evaluations"]
    assert (answer["decision"], answer["context"]["reason"]) == (False, "invalid_request")


@pytest.mark.parametrize("path", [*CORE, "requests"])
def test_the_request_id_comes_back(server, pep, path):
    headers = {"X-Request-ID": "r-1"}
    stranger = server.ask(pep.credential[:-1], f"POST /access/v1/{path}", content=b"{", headers=headers)
    assert (stranger.status_code, stranger.headers["www-authenticate"]) == (
        401,
        'Bearer error="invalid_token"',
    )
    for response in (stranger, *(pep.post(path, body, headers=headers) for body in (refund(40), {}))):
        assert response.headers["x-request-id"] == "r-1"
    assert "x-request-id" not in pep.post(path, refund(40)).headers


def test_an_odd_request_id_does_not_change_the_answer(pep):
    for id in (b"r" * 2000, b"a\tb", b"\xe9"):
        response = pep.post("evaluation", refund(40), headers={"X-Request-ID": id})
        assert response.json()["decision"] is True
        assert (b"x-request-id", id) in response.headers.raw


def test_the_metadata_names_every_endpoint(server):
    document = server.http.get(METADATA).json()
    assert document.pop("policy_decision_point") == server.url
    assert document.pop("capabilities") == ["urn:openid:authzen:capability:access-request"]
    assert document.pop("supported_obligations") == ["custom"]
    names = ["access_evaluation", "access_evaluations", "search_subject", "search_resource", "search_action"]
    paths = zip([*names, "access_request"], [*CORE, "requests"], strict=True)
    assert document == {f"{name}_endpoint": f"{server.url}/access/v1/{path}" for name, path in paths}


def test_the_host_header_is_only_a_host(server):
    response = server.http.get(METADATA, headers={"host": "gate.example:81", "x-forwarded-host": "b.example"})
    assert response.json()["policy_decision_point"] == "http://gate.example:81"
    assert response.headers["cache-control"] == "no-store"
    for host in ("gate.example/path", "me@gate.example", "gate.example?", ""):
        assert server.http.get(METADATA, headers={"host": host}).status_code == 400


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_stated_url_wins_over_the_host_header(tmp_path, workers):
    httpx = pytest.importorskip("httpx")
    options = "--public-url", "https://gate.example/", "--workers", workers
    with server_process(tmp_path / "store.db", *options) as process:
        document = httpx.get(process.url + METADATA, headers={"host": "b.example"}, timeout=60).json()
    assert document["policy_decision_point"] == "https://gate.example"
    assert document["access_evaluation_endpoint"] == "https://gate.example/access/v1/evaluation"


@pytest.mark.parametrize("url", ["gate.example", "https://gate.example/a", "https://me:pw@gate.example", ""])
def test_a_public_url_is_an_origin(url):
    addresses = pytest.importorskip("narrowgate.api.http.addresses")
    with pytest.raises(InvalidInput, match="a scheme, a host"):
        addresses.parse_public_url(url)
