"""From an operation's request, as text, to its response."""

import base64
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

from starlette.responses import Response

from narrowgate.api.gate import Gate
from narrowgate.api.http.messages import decision_json, json_response, parse_body, parse_fields, parse_value
from narrowgate.api.wire.operation import Operation
from narrowgate.graph.base import limits
from narrowgate.graph.base.caller import Caller, TokenClaims
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import Fault, InvalidInput
from narrowgate.graph.base.spelling import unknown_key
from narrowgate.graph.base.terms import Begun, Finished, Terms
from narrowgate.graph.base.values import Json


def answer(
    operation: Operation, text: bytes, gate: Gate, caller: Caller, count: Callable[[str], None]
) -> Response:
    """`count` is told the outcome of each decision."""
    arguments = (
        _from_fields(operation, parse_fields(text, is_oauth=operation.is_form))
        if operation.verb == "GET" or operation.is_form
        else parse_body(text)
    )
    page = _page_asked(arguments) if operation.is_paged else None
    if operation.confine is not None:
        operation.confine(gate, caller, arguments)
    check_names(operation, arguments)
    if page is not None and operation.items_after is not None:
        limit, after = page
        items = operation.items_after(gate, after, limit + 1, **arguments)
        return json_response(_page(operation, gate, items, limit, None))
    result = operation.method(gate, **arguments)
    if isinstance(result, Decision):
        count(result.outcome)
        return json_response(decision_json(result, caller))
    if isinstance(result, Begun | Finished):
        decided = result.decision if isinstance(result, Begun) else result.verdict
        if decided is not None:
            count(decided.outcome)
        if caller.token:
            return json_response(_for_its_agent(result))
    if isinstance(result, Terms) and caller.token:
        result = replace(result, binding=None)
    if page is not None:
        return json_response(_page(operation, gate, result, *page))
    if operation.hints["return"] == TokenClaims | None:  # as in RFC 7662
        return json_response({"active": True, **result.to_dict()} if result else {"active": False})
    if result is None:
        return Response(status_code=204)
    return json_response({operation.key: _dumped(result)} if operation.key else _dumped(result))


def _for_its_agent(result: Begun | Finished) -> Json:
    """A path shows the scopes above, and a call that the runtime authorized has the runtime's facts.

    Where a credential is kept is told only for a call that may use it.
    """
    data = result.to_dict()
    if result.decision is None or result.decision.outcome in ("deny", "approval_required"):
        data["terms"]["binding"] = None
    return data | {
        name: data[name] | {"path": [], "facts": {}} for name in ("decision", "verdict") if data.get(name)
    }


def _dumped(value: Any) -> Any:
    if isinstance(value, list):
        return [_dumped(item) for item in value]
    return value.to_dict() if hasattr(value, "to_dict") else value


def _from_fields(operation: Operation, fields: dict[str, str]) -> Json:
    fields.pop("token_type_hint", None)  # RFC 7662 lets a server ignore it
    arguments: Json = dict(fields)
    for name, value in fields.items():
        hint = operation.hints.get(name, int if name == "limit" else str)
        if not value and name in operation.signature.parameters and operation.takes_blank_for_none(name):
            arguments[name] = None
        elif {int, bool} & {hint, *get_args(hint)}:
            try:
                arguments[name] = parse_value(value.encode())
            except InvalidInput:
                continue  # the call says what it expected
    return arguments


def check_names(operation: Operation, arguments: Json) -> None:
    known = operation.signature.parameters
    unknown = sorted(arguments.keys() - known.keys())[:20]
    faults = [Fault(unknown_key(name, set(known)), (name[:100],)) for name in unknown]
    missing = (name for name, p in known.items() if p.default is p.empty and name not in arguments)
    if faults := faults + [Fault("is required", (name,)) for name in missing]:
        raise InvalidInput(faults)


def _page_asked(arguments: Json) -> tuple[int, str | None]:
    limit, cursor = arguments.pop("limit", limits.DEFAULT_PAGE), arguments.pop("cursor", None)
    if type(limit) is not int or limit < 1:
        raise InvalidInput([Fault("expected a whole number, at least 1", ("limit",))])
    try:
        return limit, None if cursor is None else base64.b64decode(cursor, "-_", validate=True).decode()
    except (TypeError, ValueError):
        raise InvalidInput([Fault("is not one that a page gave", ("cursor",))]) from None


def _page(operation: Operation, gate: Gate, items: list[Any], limit: int, after: str | None) -> Json:
    """A cursor is the last item's place in the order, so nothing is skipped when earlier items go."""

    def place(position: int) -> str:
        return operation.order(gate, items[position]) if operation.order else f"{position:020}"

    start = 0 if after is None else bisect_right(range(len(items)), after, key=place)
    end = start + limit
    cursor = base64.urlsafe_b64encode(place(end - 1).encode()).decode() if end < len(items) else None
    return {"items": _dumped(items[start:end]), "cursor": cursor}
