from typing import Annotated
from uuid import UUID

import pytest
from fastapi import APIRouter, Depends, FastAPI, Query, Request
from fastapi.testclient import TestClient
from pydantic import BaseModel, Field

from narrowgate import Decision, InvalidInput
from narrowgate.api.adapters.fastapi import require_warrant
from narrowgate.graph.base import limits

URL = "/orders/900/refund"


@pytest.fixture
def service(desk):
    app = FastAPI()

    @app.post("/orders/{order_id:int}/refund")
    def refund(body: dict, decision: Annotated[Decision, Depends(require_warrant(desk.verifier, "refund"))]):
        return {"for": decision.principal, "amount": body["amount"]}

    with TestClient(app) as client:
        yield client


def test_a_route_runs_once_for_the_call_that_was_proved(desk, service):
    amount = 2**70 + 1
    headers = desk.key.headers(desk.issue(), "refund", {"order_id": 900, "amount": amount})

    def post(url, amount):
        response = service.post(url, json={"amount": amount}, headers=headers)
        return response.status_code, response.json().get("detail", {}).get("reason") or response.json()

    for url, other in ((URL, amount + 1), ("/orders/901/refund", amount)):
        assert post(url, other) == (401, "invalid_proof")
    assert post(f"{URL}?force=1", amount) == (400, "invalid_request")
    assert post(URL, amount) == (200, {"for": "user:alice", "amount": amount})
    assert post(URL, amount) == (401, "replayed_proof")


def test_a_denied_call_is_forbidden_and_a_bare_one_is_challenged(desk, service):
    headers = desk.key.headers(desk.issue(), "refund", {"order_id": 950, "amount": 1})
    denied = service.post("/orders/950/refund", json={"amount": 1}, headers=headers)
    assert (denied.status_code, denied.json()["detail"]["reason"]) == (403, "outside_scope")
    bare = service.post(URL, json={"amount": 1})
    assert (bare.status_code, bare.headers["www-authenticate"]) == (401, "Warrant")


@pytest.mark.parametrize(
    "body",
    [
        '{"amount": 9, "amount": 1}',
        '{"amount": 1, "order_id": 900}',
        "[]",
        '{"amount": NaN}',
        '{"amount": 1.00000000000000000001}',
    ],
)
def test_a_body_that_could_be_read_in_two_ways_is_refused(desk, service, body):
    headers = desk.key.headers(desk.issue(), "refund", {"order_id": 900, "amount": 1})
    assert (
        service.post(URL, content=body, headers=headers | {"content-type": "application/json"}).status_code
        == 400
    )


class Item(BaseModel):
    order: int = Field(alias="orderId")
    customer: UUID | None = None


class Refund(BaseModel):
    order_id: int
    amount: float = 9999
    items: list[Item] = []
    also: set[int] = set()


class Filters(BaseModel):
    amount: int = 9999
    tags: list[str] = []


@pytest.fixture
def post(desk):
    """To routes with the types and defaults of their own, as most are written."""
    app, router, prefixed = FastAPI(), APIRouter(), APIRouter()
    Allowed = Annotated[Decision, Depends(require_warrant(desk.verifier, "refund"))]

    def limit(amount: int = 9999):
        return amount

    @router.post("/plain/{order_id}")
    def plain(order_id: int, amount: Annotated[int, Depends(limit)], decision: Allowed):
        return decision.args

    @router.post("/filtered/{order_id}")
    def filtered(order_id: int, filters: Annotated[Filters, Query()], decision: Allowed):
        return decision.args

    @router.post("/model")
    def model(refund: Refund, decision: Allowed):
        return decision.args

    @router.post("/raw")
    async def raw(request: Request, decision: Allowed):
        return dict(await request.form()) or await request.json()

    @prefixed.post("/below")
    def below(order_id: int, amount: int, decision: Allowed):
        return decision.args

    app.include_router(router)
    app.include_router(prefixed, prefix="/orders/{order_id}")
    desk.gate.grant(to="user:alice", actions="refund", resources="order:*")
    desk.gate.ban(to="user:alice", actions="refund", resources="order:901")
    warrant = desk.issue(desk.start({"actions": "refund", "args": {"amount": {"max": 50}}}))

    def send(url, proved, headers=(), **body):
        headers = desk.key.headers(warrant, "refund", proved) | dict(headers)
        response = client.post(url, headers=headers, **body)
        return response.json() if response.is_success else response.status_code

    with TestClient(app) as client:
        yield send


def test_arguments_are_checked_as_the_route_reads_them(post):
    args = {"order_id": 900, "amount": 40}
    assert post("/plain/900?amount=40", args) == args
    assert post("/filtered/900?amount=40&tags=a", args | {"tags": ["a"]}) == args | {"tags": ["a"]}
    assert (post("/raw", args, json=args), post("/raw?force=1", args, json=args)) == (args, 401)
    customer = "abcdef00-0000-4000-8000-000000000000"
    read = args | {"items": [{"orderId": 7, "customer": customer}], "also": [2, 1]}
    assert post("/model", read, json=read) == read
    sent = read | {"items": [{"orderId": "07", "customer": customer.upper()}]}
    assert (post("/model", read, json=sent), post("/model", sent, json=sent)) == (read, 401)
    sent = read | {"also": ["02", 1]}
    assert post("/model", sent, json=sent) == 401


@pytest.mark.parametrize("spelling", ["0901", "+901", "9_01", "901.0"])
def test_another_spelling_does_not_pass_a_ban(post, spelling):
    sent, read = {"order_id": spelling, "amount": 1}, {"order_id": 901, "amount": 1}
    assert [post(f"/plain/{spelling}?amount=1", proved) for proved in (sent, read)] == [401, 403]
    assert [post(f"/orders/{spelling}/below?amount=1", proved) for proved in (sent, read)] == [401, 403]
    assert [post("/model", proved, json=sent) for proved in (sent, read)] == [401, 403]


def test_a_value_is_not_checked_in_one_place_while_the_route_takes_its_default(post):
    args = {"order_id": 900, "amount": 1}
    assert post("/plain/900", args, json={"amount": 1}) == 400
    assert post("/filtered/900", args, json={"amount": 1}) == 400
    assert post("/model?amount=1", args, json={"order_id": 900}) == 400


def test_a_body_is_json_and_within_the_limit(post):
    args = {"order_id": 900, "amount": 1, "note": "&amount=9999&"}
    assert post("/raw", args, {"content-type": "application/x-www-form-urlencoded"}, json=args) == 415
    assert post("/raw", args, content=b"{}") == 415
    assert post("/raw", args, json="x" * limits.BODY_BYTES) == 413


def test_a_holder_is_told_which_argument_the_route_reads_otherwise(desk):
    app, sent = FastAPI(), {"order_id": 900, "amount": "40.5"}

    @app.post("/", dependencies=[Depends(require_warrant(desk.verifier, "refund"))])
    def refund(refund: Refund): ...

    with TestClient(app) as client:
        answer = client.post("/", json=sent, headers=desk.key.headers(desk.issue(), "refund", sent))
    assert answer.status_code == 401
    assert "; prove 'amount' as read by the route's types" in answer.json()["detail"]["message"]


def test_a_gate_is_no_verifier(desk):
    with pytest.raises(InvalidInput, match="takes a Verifier"):
        require_warrant(desk.gate, "refund")
