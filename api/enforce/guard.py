"""`@gate.guard`, for Gate and Client alike: it uses their public calls alone."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast, overload

from narrowgate.api.enforce.calls import (
    AnyGate,
    Appliers,
    OutputFacts,
    Permit,
    Resolver,
    ToolCall,
    ToolOptions,
)
from narrowgate.api.enforce.plain import as_json
from narrowgate.api.enforce.routine import aenforce, enforce
from narrowgate.api.enforce.unawaited import must_be_awaited
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.names import parse_action, parse_tenant
from narrowgate.graph.base.task import Task

F = TypeVar("F", bound=Callable[..., Any])
PERMIT = "permit"


class Acting(NamedTuple):
    gate: object
    subject: str
    task: str | Task | None
    facts: Mapping[str, Any] | None
    trace_id: str | None
    tenant: str | None
    decider: AnyGate  # `gate` itself, unless that serves many tenants

    @property
    def run(self) -> tuple[str | None, str]:
        """What to remember things under: two tenants may have tasks of one id."""
        return self.tenant, str(self.task)


_ACTING: ContextVar[tuple[Acting, ...]] = ContextVar("narrowgate_acting", default=())


def acting_on(gate: object) -> Acting:
    """The innermost `with gate.acting(...)` of this very gate."""
    for acting in _ACTING.get()[::-1]:
        if acting.gate is gate:
            return acting
    raise InvalidInput("a guarded function runs only inside `with gate.acting(subject, task)`")


class GuardCalls:
    @contextmanager
    def acting(
        self,
        subject: str,
        task: str | Task | None = None,
        *,
        facts: Mapping[str, Any] | None = None,
        trace_id: str | None = None,
        tenant: str | None = None,
    ) -> Iterator[None]:
        """Say who calls this gate's guarded functions, and in which task. It nests, and follows `await`.

        `Tenants` must be told the `tenant` each time. A gate or a client takes only its own.
        """
        acting = Acting(self, subject, task, facts, trace_id, tenant, self._decider(tenant))
        token = _ACTING.set((*_ACTING.get(), acting))
        try:
            yield
        finally:
            _ACTING.reset(token)

    def _decider(self, tenant: str | None) -> Any:
        if tenant is not None and parse_tenant(tenant) != (own := cast(Any, self).tenant):
            raise InvalidInput(f"this gate is for {own}, not {tenant}; to serve many tenants, use Tenants")
        return self

    @overload
    def guard(self, function: F, /) -> F: ...

    @overload
    def guard(
        self,
        /,
        *,
        action: str | None = None,
        ignore: Collection[str] = (),
        constraints: Appliers | None = None,
        credentials: Resolver | None = None,
        output_facts: OutputFacts | None = None,
    ) -> Callable[[F], F]: ...

    def guard(
        self,
        function: Any = None,
        /,
        *,
        action: str | None = None,
        ignore: Collection[str] = (),
        constraints: Appliers | None = None,
        credentials: Resolver | None = None,
        output_facts: OutputFacts | None = None,
    ) -> Any:
        """Put a function behind the gate, as the tool of its name. A call raises Denied or ApprovalRequired.

        `ignore` names parameters that are not the model's, such as a connection. One named `permit` is
        handed the Permit.
        """
        options = ToolOptions(constraints=constraints, credentials=credentials, output_facts=output_facts)

        def decorate(function: Any) -> Any:
            return Guarded.of(cast(AnyGate, self), function, action, ignore, options).wrapper()

        return decorate if function is None else decorate(function)


@dataclass(frozen=True)
class Guarded:
    gate: AnyGate
    function: Callable[..., Any]
    action: str
    signature: inspect.Signature  # as callers see it, with no permit
    ignored: frozenset[str]
    options: ToolOptions

    @classmethod
    def of(
        cls, gate: AnyGate, function: Any, action: str | None, ignore: Collection[str], options: ToolOptions
    ) -> "Guarded":
        if not callable(function) or isinstance(function, type):
            raise InvalidInput("guard takes a function; to name its tool, write guard(action=...)")
        name = parse_action(action or getattr(function, "__name__", ""))
        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if not _is_permit(p)]
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidInput(f"{name} is a generator, which would run after its outcome was recorded")
        if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
            raise InvalidInput(f"{name} takes *args, but policy reads arguments by name")
        is_remote_async = inspect.iscoroutinefunction(getattr(type(gate), "begin_call", None))
        if is_remote_async and not inspect.iscoroutinefunction(function):
            raise InvalidInput(f"an async client guards only async functions, and {name} is not one")
        ignored = {ignore} if isinstance(ignore, str) else set(ignore)
        if unknown := ignored - {parameter.name for parameter in parameters}:
            raise InvalidInput(f"{name} has no parameter {min(unknown)} to ignore")
        ignored |= {parameter.name for parameter in parameters[:1]} & {"self", "cls"}
        return cls(
            gate, function, name, signature.replace(parameters=parameters), frozenset(ignored), options
        )

    def prepare(self, *args: Any, **kwargs: Any) -> tuple[AnyGate, ToolCall, Callable[[Permit], Any]]:
        """Who decides, the call that these arguments make, defaults and all, and what runs it."""
        acting, bound = acting_on(self.gate), self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        rest = next((p.name for p in self.signature.parameters.values() if p.kind is p.VAR_KEYWORD), None)
        named = {k: v for k, v in bound.arguments.items() if k != rest and k not in self.ignored}
        extra = bound.arguments[rest] if rest and rest not in self.ignored else {}
        if clash := extra.keys() & {*named, *[PERMIT] * self._takes_permit}:
            raise TypeError(f"{self.action}() got multiple values for {min(clash)}")

        values = named | extra
        with suppress(TypeError, RecursionError):  # what cannot be copied is no JSON, and the gate says so
            values = deepcopy(values)

        def tool(permit: Permit) -> Any:
            bound.arguments.update((name, values[name]) for name in named)
            if rest and extra:
                bound.arguments[rest] = {name: values[name] for name in extra}
            return self.function(
                *bound.args, **bound.kwargs, **({PERMIT: permit} if self._takes_permit else {})
            )

        who = (acting.subject, self.action, acting.task)
        call = ToolCall(*who, as_json(values), acting.facts, acting.trace_id, **self.options)
        return acting.decider, call, tool

    @functools.cached_property
    def _takes_permit(self) -> bool:
        return any(map(_is_permit, inspect.signature(self.function).parameters.values()))

    def wrapper(self) -> Callable[..., Any]:
        def guarded(*args: Any, **kwargs: Any) -> Any:
            return enforce(*self.prepare(*args, **kwargs))

        async def aguarded(*args: Any, **kwargs: Any) -> Any:
            return await aenforce(*self.prepare(*args, **kwargs))

        is_async = inspect.iscoroutinefunction(self.function)
        chosen: Callable[..., Any] = must_be_awaited(aguarded) if is_async else guarded
        wrapper = cast(Any, functools.wraps(self.function)(chosen))
        # Frameworks build a tool's schema from these, and a model must not be asked for a permit.
        wrapper.__signature__, wrapper.guarded = self.signature, self
        if self._takes_permit:
            wrapper.__annotations__ = {k: v for k, v in wrapper.__annotations__.items() if k != PERMIT}
        return cast(Callable[..., Any], wrapper)


def _is_permit(parameter: inspect.Parameter) -> bool:
    return parameter.name == PERMIT and parameter.kind is parameter.KEYWORD_ONLY
