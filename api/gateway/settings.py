"""The `mcpServers` file, and the folder of secrets."""

import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    StrictStr,
    model_validator,
)

from narrowgate.api.enforce.calls import Resolver
from narrowgate.graph.credentials import CredentialBinding
from narrowgate.graph.errors import InvalidInput, quoted
from narrowgate.graph.redaction import is_redacted
from narrowgate.graph.specs import Label, Spec, validate
from narrowgate.graph.values import from_json, to_json
from narrowgate.loaders.documents import Source, read_bytes, read_document

_LEAST_TIMEOUT_MS = 1000


def _expanded(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match["kind"] not in (None, "env:"):
            raise InvalidInput(
                f"only an editor can fill in {match[0]}; use an environment variable, as ${{NAME}}"
            )
        found = os.environ.get(match["name"]) or match["default"]
        if found is None:
            raise InvalidInput(f"the environment variable {match['name']} is not set")
        return found

    return re.sub(r"\$\{(?P<kind>\w+:(?!-))?(?P<name>\w[\w.-]*)(?::-(?P<default>[^{}]*))?\}", value, text)


def _is_milliseconds(timeout: int) -> int:
    if 0 < timeout < _LEAST_TIMEOUT_MS:  # some programs mean seconds by the same key
        raise InvalidInput(f"is in milliseconds here; for {timeout} seconds write {timeout * 1000}")
    return timeout


_Text = Annotated[
    StrictStr,
    BeforeValidator(lambda value: to_json(value) if type(value) in (int, bool) else value),
    AfterValidator(_expanded),
]
_Kind = Annotated[
    Literal["stdio", "http", "streamable-http", "sse"],
    BeforeValidator(lambda kind: "http" if kind in ("streamableHttp", "streamable_http") else kind),
]


class Server(Spec):
    command: _Text | None = None
    args: list[_Text] = Field(default_factory=list, repr=False)
    env: dict[str, _Text] = Field(default_factory=dict, repr=False)
    cwd: _Text | None = None
    url: _Text | None = Field(None, repr=False)
    headers: dict[str, _Text] = Field(default_factory=dict, repr=False)
    auth: _Text | None = Field(None, repr=False)
    type: _Kind | None = None
    transport: _Kind | None = None
    timeout: Annotated[int, Field(strict=True, ge=0), AfterValidator(_is_milliseconds)] = 0
    disabled: StrictBool = False
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]*$")] = ""
    credential_env: Label | None = None
    credential_header: Label | None = None
    # Other programs' keys. They restrict nothing, so nothing is lost by passing over them.
    description: Any = None
    icon: Any = None
    autoApprove: Any = None
    alwaysAllow: Any = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise InvalidInput("a server has either a command or a url")
        if self.url and not self.url.startswith(("http://", "https://")):
            raise InvalidInput("the url must start with http:// or https://")
        foreign = (
            {"args", "env", "cwd", "credential_env"} if self.url else {"headers", "auth", "credential_header"}
        )
        foreign |= {key for key in ("type", "transport") if (getattr(self, key) == "stdio") == bool(self.url)}
        if misplaced := [key for key in sorted(foreign) if getattr(self, key)]:
            raise InvalidInput(
                f"{misplaced[0]} does not fit a server with a {'url' if self.url else 'command'}"
            )
        if self.auth == "oauth":
            raise InvalidInput("the gateway opens no browser; bind an OAuth credential to the connection")
        return self

    @property
    def secrets(self) -> list[str]:
        """The settings' own secrets, going by their names."""
        named = [*self.env.items(), *self.headers.items(), ("token", self.auth or "")]
        named += [
            (flag, value) for flag, value in pairwise(self.args) if flag.startswith("-") and "=" not in flag
        ]
        found = []
        for text in [self.url or "", *self.args, *self.env.values()]:
            named += re.findall(r"(?:^|[?&;])([\w-]+)=([^&;#]+)", text)
            found += re.findall(
                r"://([^/:@]*:[^/@]+)@", text
            )  # with its user: a password may be a plain word
        found += (re.sub(r"(?i)^(bearer|basic|token) ", "", v) for name, v in named if is_redacted(name, ()))
        return [*found, *map(unquote, found)]


def _enabled(servers: object) -> object:
    if not isinstance(servers, dict):
        return servers
    return {name: s for name, s in servers.items() if not (isinstance(s, dict) and s.get("disabled") is True)}


_Servers = Annotated[dict[Label, Server], BeforeValidator(_enabled), Field(min_length=1)]


class _File(BaseModel, hide_input_in_errors=True):
    mcpServers: _Servers = Field(validation_alias=AliasChoices("mcpServers", "servers"))


def read_servers(source: Source) -> dict[str, Server]:
    document = read_document(source)
    try:
        return validate(_File, document.data).mcpServers
    except InvalidInput as error:
        raise document.error(error.faults) from None


def secrets_in(folder: str) -> Resolver:
    """Each reference names a file there, which is read anew for every call."""
    if not Path(folder).is_dir():
        raise InvalidInput(f"{quoted(folder)} is not a folder")

    def read(binding: CredentialBinding) -> Any:
        if not re.fullmatch(r"\w[\w.@-]*", binding.credential_ref):
            raise InvalidInput("a reference is a plain file name")
        text = read_bytes(Path(folder, binding.credential_ref)).decode("utf-8-sig").strip()
        return from_json(text) if binding.credential_type == "oauth" and text.startswith("{") else text

    return read
