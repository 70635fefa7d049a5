"""One use of an operation by a client: the request that is sent, and the result that is read."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from random import uniform
from types import NoneType
from typing import Any, get_args
from urllib.parse import urlencode

from narrowgate.api import wire
from narrowgate.api.wire.operation import Operation
from narrowgate.graph.base import limits
from narrowgate.graph.base.approval import parse_timeout
from narrowgate.graph.base.caller import TokenClaims
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import InvalidInput, Unavailable
from narrowgate.graph.base.request import Request, parse_facts
from narrowgate.graph.base.results import adapter
from narrowgate.graph.base.terms import Begun
from narrowgate.graph.base.values import Json, parse_object

# A client takes a list whole, so that it is of one moment, as Gate's is.
_WHOLE_LIST = 2**31 - 1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_ECHOED = ("subject", "action", "resource", "task", "trace_id")  # arguments may come back redacted


class Exchange:
    def __init__(self, operation: Operation, args: tuple[Any, ...], kwargs: Json) -> None:
        try:
            arguments = operation.signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise (InvalidInput if operation.is_strict else TypeError)(f"{operation.name}: {error}") from None
        if "request_id" in operation.signature.parameters and arguments.get("request_id") is None:
            arguments["request_id"] = secrets.token_urlsafe(16)
        self._failures = 0
        self.operation, self.prepared = operation, operation.prepare(arguments)
        self.is_held = operation.name == "wait"  # the server answers it late, on purpose
        if self.is_held:
            self._end = time.monotonic() + parse_timeout(arguments.get("timeout"))

    def must_repeat(self, result: Any) -> bool:
        """Whether the server let go of a request that should wait longer."""
        return self.is_held and result.state == "pending" and time.monotonic() < self._end

    def pause_after(self, error: Unavailable, retries: int) -> float:
        """The seconds to wait before the next try. Raises the error if there is to be none."""
        if self._failures >= retries or not self.operation.is_repeatable:
            error.request_id = self.prepared.arguments.get("request_id")
            raise error
        self._failures += 1
        return min(_FIRST_PAUSE * 4.0 ** min(self._failures - 1, 8), _LONGEST_PAUSE) * uniform(0.5, 1)

    @property
    def is_silent(self) -> bool:
        """Whether success has no body. `close_task` has one only if it was given a result."""
        kind, key = self.operation.hints["return"], self.operation.key
        return kind is NoneType or (
            NoneType in get_args(kind) and key != "" and self.prepared.arguments.get(key) is None
        )

    def request(self) -> Json:
        """The arguments of httpx's `request`."""
        operation, prepared = self.operation, self.prepared
        arguments = {name: _exact(name, value) for name, value in prepared.arguments.items()}
        arguments |= {"limit": _WHOLE_LIST} if operation.is_paged else {}
        if self.is_held:
            arguments["timeout"] = max(0, min(self._end - time.monotonic(), limits.HOLD_SECONDS))
        headers = {wire.NONCE: secrets.token_hex(16)}
        try:
            if operation.verb == "GET":
                url = f"{operation.path}?{self._query(arguments)}"
                return {"method": "GET", "url": url, "headers": headers}
            body = (self._query(arguments) if operation.is_form else wire.encode(arguments)).encode()
        except UnicodeError:
            raise InvalidInput("a string is not valid Unicode") from None
        except InvalidInput as error:
            if prepared.locate is InvalidInput:
                raise
            # A file's keys do not start with the parameter that holds its content.
            raise prepared.locate(replace(fault, path=fault.path[1:]) for fault in error.faults) from None
        headers["content-type"] = wire.FORM if operation.is_form else wire.JSON
        return {"method": operation.verb, "url": operation.path, "content": body, "headers": headers}

    def _query(self, arguments: Json) -> str:
        fields = {}
        for name, given in arguments.items():
            if (value := wire.plain(given)) is not None:
                fields[name] = value if isinstance(value, str) else wire.encode(value)
            elif self.operation.takes_blank_for_none(name):
                fields[name] = ""
        return urlencode(fields)

    def result(self, data: Json) -> Any:
        """Raises whatever it may if the answer is garbled."""
        operation, (sent, request, _) = self.operation, self.prepared
        kind = operation.hints["return"]
        if kind == TokenClaims | None:
            is_active = adapter(bool).validate_python(data["active"], strict=True)
            return TokenClaims.from_dict(data) if is_active else None
        if kind is Decision and request is not None:
            return _decision(data, request, sent)
        if kind is Begun and request is not None and data["decision"] is not None:
            begun = Begun.from_dict(data | {"decision": None})
            return replace(begun, decision=_decision(data["decision"], request, sent))
        if operation.is_paged and data["cursor"] is not None:
            raise ValueError("the list is not whole")
        key = "items" if operation.is_paged else operation.key
        result = adapter(kind).validate_python(data[key] if key else data, strict=bool(operation.key))
        if operation.verify is not None:
            operation.verify(result, sent)
        return result


def _decision(decision: Json, request: Request, sent: Json) -> Decision:
    """Whatever stands between client and server may have mixed up two answers."""
    if decision["allowed"] is not (decision["outcome"] == "allow"):
        raise ValueError("the answer contradicts itself")
    if decision["outcome"] != "deny" and (
        request.problem
        or any(sent.get(name) is not None and decision[name] != getattr(request, name) for name in _ECHOED)
    ):
        raise ValueError("the answer is to another question")
    if request.problem and decision["reason"] == "invalid_request":
        decision["message"] = request.problem  # the server may have seen only a stand-in
    return Decision.from_dict(decision, request)


def _exact(name: str, value: Any) -> Any:
    if name == "facts" and isinstance(value, Mapping):
        return parse_facts(value)
    if name in ("context", "evidence") and isinstance(value, Mapping):
        return parse_object(value, name)  # where a date, say, is an error and not text
    if name == "budget" and isinstance(value, Mapping):
        return {
            key: format(n, "f") if isinstance(n, Decimal) and abs(n.adjusted()) < 99 else n
            for key, n in value.items()
        }
    return value
