"""A route for each operation."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from narrowgate.api.gate.serving import ServedGate
from narrowgate.api.http import openapi
from narrowgate.api.http.answers import answer, check_names
from narrowgate.api.http.apart import Job, answer_apart, answer_if_light
from narrowgate.api.http.messages import (
    json_response,
    parse_body,
    sole_input,
)
from narrowgate.api.http.node import Node
from narrowgate.api.http.waiters import Waiters
from narrowgate.api.wire.operation import OPERATIONS, Operation
from narrowgate.graph.base import limits
from narrowgate.graph.base.approval import Approval, parse_timeout
from narrowgate.graph.base.caller import Caller

router = APIRouter()


def _endpoint(operation: Operation) -> Callable[[Request], Any]:
    async def endpoint(request: Request) -> Response:
        node: Node = request.app.node
        credential, body = await node.receive(
            request.scope, request.receive, operation.roles, operation.body_bytes
        )
        if operation.name == "wait":
            return await _wait(request, operation, credential, sole_input(request.scope, body))

        def here(gate: ServedGate, caller: Caller) -> Response | None:
            text = sole_input(request.scope, body)
            return answer_if_light(
                operation, text, gate, lambda: answer(operation, text, gate, caller, count)
            )

        def count(outcome: str) -> None:
            node.metrics.decisions(outcome).inc()

        if response := await node.run(credential, operation.roles, here):
            return response
        text, moment = sole_input(request.scope, body), node.clock() if node.clock else None
        job = Job(node.url, credential, operation.name, text, moment)
        return await node.run_heavy(credential, partial(answer_apart, job))

    return endpoint


async def _wait(request: Request, operation: Operation, credential: str, text: bytes) -> Response:
    """Gate's own `wait` would keep a thread. The credential is verified anew at each look."""

    def look(gate: ServedGate, caller: Caller) -> tuple[ServedGate, Approval, float]:
        assert operation.confine is not None
        arguments = parse_body(text)
        check_names(operation, arguments)
        operation.confine(gate, caller, arguments)
        approval = gate.approval(arguments["approval_id"])
        shown = approval.for_its_agent() if caller.token else approval
        return gate, shown, min(parse_timeout(arguments.get("timeout")), limits.HOLD_SECONDS)

    waiters: Waiters = request.app.waiters
    started = time.monotonic()
    while True:
        gate, approval, seconds = await request.app.node.run(credential, operation.roles, look)
        left = started + seconds - time.monotonic()
        if approval.state != "pending" or left <= 0 or waiters.is_stopping:
            return json_response(approval.to_dict())
        await waiters.wait(gate, approval.id, left)


for _operation in OPERATIONS.values():
    if _operation.name != "check":
        router.add_api_route(
            _operation.path,
            _endpoint(_operation),
            methods=[_operation.verb],
            **openapi.of_operation(_operation),
        )
