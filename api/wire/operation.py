"""The declaration of an operation. Its route, the clients' methods and its OpenAPI entry come from it."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import KW_ONLY, dataclass
from types import MethodType, NoneType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    NamedTuple,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

from narrowgate.graph.base import limits
from narrowgate.graph.base.caller import TOKEN, Caller
from narrowgate.graph.base.errors import Fault, InvalidInput
from narrowgate.graph.base.request import Request
from narrowgate.graph.base.values import Json

P = ParamSpec("P")
R = TypeVar("R")

ADMIN = frozenset(["admin"])
RUNTIME = ADMIN | {"runtime"}
AGENT = RUNTIME | {TOKEN}
AUDITOR = ADMIN | {"auditor"}
READER = RUNTIME | AUDITOR
REVIEWER = ADMIN | {"reviewer"}
DIRECTORY = ADMIN | {"directory"}
ISSUER = frozenset(["runtime"])

OPERATIONS: dict[str, "Operation"] = {}
"""By name. It is whole once narrowgate.api.gate is imported."""


class Prepared(NamedTuple):
    """A call's arguments, ready to travel."""

    arguments: Json
    request: Request | None = None  # what a decision is about, before the server redacts it
    locate: Callable[[Iterable[Fault]], InvalidInput] = InvalidInput  # gives faults their files and lines


def strict(method: Callable[P, R]) -> Callable[P, R]:
    """A missing or unknown argument is bad input like any other: a model may have written the call."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except TypeError:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise InvalidInput(f"{method.__name__}: {error}") from None
            raise

    return call


@dataclass(eq=False)
class Operation:
    """Decorates a method of Gate, which stays a plain method, and offers it on the server."""

    route: str
    """Such as `POST /v1/check`."""
    roles: frozenset[str]
    _: KW_ONLY
    confine: Callable[[Any, Caller, Json], None] | None = None
    """On the server, given the gate: fills in, or refuses, what is not the caller's to choose."""
    prepare: Callable[[Json], Prepared] = Prepared
    """On a client: what is done to the arguments before they travel."""
    verify: Callable[[Any, Json], None] | None = None
    """On a client: raises if a result cannot be the answer to these arguments."""
    key: str = ""
    """Holds a result that is not a JSON object."""
    order: Callable[[Any, Any], str] | None = None
    """Given the gate and an item, what rises along a list, for cursors. By default, the item's position."""
    items_after: Callable[..., list[Any]] | None = None
    """Given the gate, a place in that order or None, a count and the arguments: a page, built alone."""
    takes_whole_graph: bool = False
    """It copies or rewrites it all, so the server does it in another process if the graph is large."""
    may_prove_long: bool = False
    """It only reads, in `counted` loops. If they go on, the server begins it again in another process."""
    body_bytes: int = limits.BODY_BYTES
    is_repeatable: bool = False
    """A client sends it again if its answer is lost, under one `request_id` if it takes one."""
    is_form: bool = False
    is_strict: bool = True

    def __call__(self, method: Callable[Concatenate[Any, P], R]) -> "Method[P, R]":
        self.name = method.__name__
        if self.confine is None and self.roles & {TOKEN, "reviewer"}:
            raise TypeError(f"{self.name} is open to task tokens or reviewers, and must confine them")
        self.verb, self.path = self.route.split()
        self.method: Any = strict(method) if self.is_strict else method
        self.signature = inspect.signature(MethodType(method, self))
        OPERATIONS[self.name] = self
        return cast("Method[P, R]", self.method)

    @functools.cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.method)

    @property
    def is_paged(self) -> bool:
        return get_origin(self.hints["return"]) is list and not self.key

    def takes_blank_for_none(self, name: str) -> bool:
        """A query has no null, which matters only where leaving a parameter out means something else."""
        return NoneType in get_args(self.hints[name]) and self.signature.parameters[name].default is not None


if TYPE_CHECKING:

    class _Awaiting(Protocol):
        async def __aenter__(self) -> Any: ...

    class Method(Generic[P, R]):
        """An operation as a type checker sees it: awaited on an AsyncClient, and plain elsewhere."""

        @overload
        def __get__(self, on: None, owner: type) -> Callable[Concatenate[Any, P], R]: ...
        @overload
        def __get__(self, on: _Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
        @overload
        def __get__(self, on: object, owner: type) -> Callable[P, R]: ...
        def __get__(self, on: object, owner: type) -> Any: ...
