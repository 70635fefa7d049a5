"""Names, such as `order:900`, and their one canonical spelling."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from narrowgate.graph.base import limits, windows
from narrowgate.graph.base.errors import InvalidInput, quoted

ALL_MEMBERS = "tenant:*"  # of whichever tenant a model or a bundle is in
_NOT_PRINCIPALS = ("tenant:", "group:", "task:", "tool:", "role:")
_TYPE = re.compile(r"[a-z][a-z0-9_-]*")
_PLAIN_SEGMENT = r"[\w@-][\w@.:+=,~-]*+"
_is_plain = re.compile(rf"[a-z][a-z0-9_-]*+:/?{_PLAIN_SEGMENT}(?:/{_PLAIN_SEGMENT})*+", re.ASCII).fullmatch
has_control_character = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]").search


def recurring(parse: Callable[[object], str]) -> Callable[[object], str]:
    """For names of which a process meets the same few again and again, such as those of tools."""
    remembered = lru_cache(4096)(parse)
    return lambda text: remembered(text) if type(text) is str else parse(text)


def nfc(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def parse_name(text: object) -> str:
    """The canonical spelling of a name."""
    if type(text) is str and len(text) <= limits.NAME_LENGTH and _is_plain(text):
        return text
    name = normalize(text)
    if "*" in name:
        raise InvalidInput(f"{quoted(text)} is not a name: only a pattern may hold *")
    return name


def normalize(text: object) -> str:
    """The canonical spelling of a name or a pattern."""
    if not isinstance(text, str):
        raise InvalidInput(f"expected a name such as user:alice, not {quoted(text)}")
    if len(text) > limits.NAME_LENGTH or len(composed := nfc(text)) > limits.NAME_LENGTH:
        raise InvalidInput(f"a name is over the limit of {limits.NAME_LENGTH} characters")
    kind, colon, written = composed.partition(":")
    if "\\" in written and windows.is_absolute(written):
        try:
            written = windows.canonical(written)
        except InvalidInput as error:
            raise InvalidInput(f"{quoted(text)} is not a valid name: {error}") from None
    segments = [segment for segment in written.split("/") if segment not in ("", ".")]
    path = ("/" if written.startswith("/") else "") + "/".join(segments)
    if not colon or not _TYPE.fullmatch(kind):
        problem = "write it as type:path, with a lower-case type"
    elif not path:
        problem = "its path is empty"
    elif ".." in segments:
        problem = "it has a .. segment"
    elif "\\" in path or has_control_character(path):
        problem = "it has a backslash or a control character"
    elif written != written.strip() or path != path.strip():
        problem = "its path has a space at one end"
    else:
        return f"{kind}:{path}"
    raise InvalidInput(f"{quoted(text)} is not a valid name: {problem}")


def parse_typed(text: object, kind: str) -> str:
    if isinstance(text, str) and ":" not in text:
        raise InvalidInput(f"{quoted(text)} must start with {kind}:")
    name = parse_name(text)
    if not name.startswith(f"{kind}:"):
        raise InvalidInput(f"{quoted(name)} must start with {kind}:")
    return name


def parse_principal(text: object) -> str:
    name = parse_name(text)
    if not is_principal(name):
        raise InvalidInput(f"{quoted(name)} is not a principal: name a person, an agent or a service")
    return name


def parse_label(text: object) -> str:
    """Free text that identifies something: a grant's id, a trace's, a load's name."""
    if not isinstance(text, str):
        raise InvalidInput(f"expected text, not {quoted(text)}; in a file, put it in quotes")
    if len(text) > limits.NAME_LENGTH:
        raise InvalidInput(f"the text is over the limit of {limits.NAME_LENGTH} characters")
    if not text or text != text.strip() or has_control_character(text):
        raise InvalidInput(f"{quoted(text)} is empty, has a space at one end or has a control character")
    return nfc(str.__str__(text))


def parse_action(text: object) -> str:
    """The name of a tool, without `tool:`."""
    action = parse_label(text)
    if action.startswith(("tool:", "role:")):
        raise InvalidInput(f"{quoted(action)} is not a tool's name: write it without {action[:5]}")
    if parse_name(f"tool:{action}") != f"tool:{action}" or "{" in action or "}" in action:
        raise InvalidInput(f"{quoted(action)} is not a tool's name: it has a brace or an empty segment")
    return action


def parse_tenant(text: object) -> str:
    """A tenant's name, without `tenant:`."""
    tenant = parse_name("tenant:" + parse_label(text).removeprefix("tenant:")).removeprefix("tenant:")
    if len(tenant) > limits.TENANT_LENGTH:
        raise InvalidInput(f"a tenant's name is over the limit of {limits.TENANT_LENGTH} characters")
    return tenant


def argument_steps(name: str) -> list[str]:
    r"""The keys that lead to an argument. A dot reaches into an object, and `\.` is a dot in a key."""
    if "\\" not in name:
        return name.split(".")
    return [key.replace("\\.", ".") for key in re.split(r"(?<!\\)\.", name)]


def key_name(key: str) -> str:
    """How a constraint names a top-level argument."""
    return key.replace(".", "\\.")


def is_principal(name: str) -> bool:
    return not name.startswith(_NOT_PRINCIPALS)


def is_agent(name: str) -> bool:
    return name.startswith("agent:")


def is_person(name: str) -> bool:
    return name.startswith("user:")


def parse_task_id(task: object) -> str:
    return parse_typed(getattr(task, "id", task), "task")
