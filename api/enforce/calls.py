"""A call that is about to be made, and what its tool is handed once it is authorized."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypedDict

from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.task import Task
from narrowgate.graph.base.terms import CredentialBinding
from narrowgate.graph.base.values import Json

Resolver = Callable[[CredentialBinding], Any]
"""Returns the secret, or an OAuth token response. Behind an async call it may be a coroutine function."""
Appliers = Mapping[str, Callable[[Any, Any], Any] | None]
"""For each constraint, `(result, value) -> result`; or None, if the tool reads it from its permit."""

OutputFacts = Callable[[Any], Mapping[str, Any]]


class AnyGate(Protocol):
    """What enforcers use of a Gate, a Client or an AsyncClient. The last one's operations are awaited."""

    def acting(
        self,
        subject: str,
        task: str | Task | None = None,
        *,
        facts: Mapping[str, Any] | None = None,
        trace_id: str | None = None,
        tenant: str | None = None,
    ) -> AbstractContextManager[None]: ...

    @property
    def begin_call(self) -> Callable[..., Any]: ...
    @property
    def finish_call(self) -> Callable[..., Any]: ...
    @property
    def report(self) -> Callable[..., Any]: ...
    @property
    def terms(self) -> Callable[..., Any]: ...
    @property
    def checkpoint(self) -> Callable[..., Any]: ...
    @property
    def tools(self) -> Callable[..., Any]: ...
    @property
    def task(self) -> Callable[..., Any]: ...
    @property
    def delegate(self) -> Callable[..., Any]: ...
    @property
    def close_task(self) -> Callable[..., Any]: ...
    @property
    def vouch(self) -> Callable[..., Any]: ...
    @property
    def note_history(self) -> Callable[..., Any]: ...
    @property
    def issue_token(self) -> Callable[..., Any]: ...
    @property
    def introspect(self) -> Callable[..., Any]: ...


class ToolOptions(TypedDict):
    """The fields of a ToolCall that are the same for every call of a guard."""

    constraints: Appliers | None
    credentials: Resolver | None
    output_facts: OutputFacts | None


@dataclass(frozen=True)
class ToolCall:
    subject: str
    action: str
    task: str | Task | None
    args: Mapping[str, Any] = field(repr=False)
    facts: Mapping[str, Any] | None = field(default=None, repr=False)
    trace_id: str | None = None
    constraints: Appliers | None = None
    credentials: Resolver | None = None
    output_facts: OutputFacts | None = None
    address: str | None = field(default=None, repr=False)
    """The URL of the server that will run it. With none, the tool runs here, and its paths are resolved."""
    folders: Sequence[str] = ()
    """Where the tool's relative paths may start. With none, in the working directory."""
    skips: Callable[[str], bool] | None = None
    """For a recursive tool: whether this call leaves out the file or folder at an absolute path."""


@dataclass
class Permit:
    decision: Decision
    args: Json = field(repr=False)
    """Exactly what was authorized, in a copy that nobody else holds."""
    timeout: float | None = None
    credential: str | None = field(default=None, repr=False)
    sent: bool = True
    """A tool may keep this false for as long as nothing can have happened: an error is then `failed`."""
    is_error: bool = False
    """The tool answered with an error, which it may return or raise."""
    is_silent: bool = False
    """No answer came, as after a timeout, and what the tool returns only says so."""
    data: Any = field(default=None, repr=False)
    """The result as data, where the tool returns a rendering of it. Its `vouches` fields are read here."""
