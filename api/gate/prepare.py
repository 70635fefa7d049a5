"""What a client does to some calls' arguments before they can travel."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from pydantic_core import to_jsonable_python

from narrowgate.api.wire.operation import Prepared
from narrowgate.graph.base.decision import Decision
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.flow import cut_result
from narrowgate.graph.base.names import parse_label
from narrowgate.graph.base.request import Request, parse_facts, parse_request
from narrowgate.graph.base.values import Json, parse_json
from narrowgate.graph.rules.budgets import parse_charge
from narrowgate.loaders.bundles import locate_faults
from narrowgate.loaders.documents import read_document
from narrowgate.loaders.inline import inline_bundle, inline_model


def question(arguments: Json) -> Prepared:
    """Whatever a model made up must reach the server, to be denied and logged there."""
    if (task := arguments.get("task")) is not None:
        arguments["task"] = getattr(task, "id", task) or ""
    names = arguments.pop("resources", ...)
    sent = {
        name: _or_invalid({"charge": parse_charge, "facts": parse_facts}.get(name, parse_json), value)
        for name, value in arguments.items()
    }
    if names is not ...:
        is_list = isinstance(names, Iterable) and not isinstance(names, str)
        sent["resources"] = [_or_invalid(parse_json, name) for name in names] if is_list else names
    # A checkpoint may have no action, and a task token stands for the subject.
    asked = {"subject": "agent:any", "action": "any"}
    asked |= {name: value for name, value in arguments.items() if value is not None}
    return Prepared(sent, parse_request(*map(asked.get, Request._fields[:7])))


def _or_invalid(parse: Callable[[object], object], value: object) -> object:
    """A list stands in for what JSON cannot carry, as no part of a request may be one."""
    try:
        return None if value is None else parse(value)
    except Exception:
        return []


def outcome(arguments: Json) -> Prepared:
    """Given the decision itself, only what vouches leaves this process."""
    decision, result = arguments["decision_id"], arguments.pop("result", None)
    if isinstance(decision, Decision):
        result = cut_result((decision.flow or {}).get("vouches", {}), result)
    elif result is not None:
        result = to_jsonable_python(result, fallback=lambda _: None, inf_nan_mode="null", bytes_mode="hex")
    return Prepared(arguments if result is None else arguments | {"result": result})


def token(arguments: Json) -> Prepared:
    """The server takes an empty field as left out, and an empty audience must not come to mean any."""
    if arguments.get("audience") is not None:
        parse_label(arguments["audience"])
    text = arguments["token"]
    return Prepared(arguments | {"token": text if isinstance(text, str) and text.isascii() and text else "-"})


def holder(arguments: Json) -> Prepared:
    """Only the thumbprint travels, even if a private key was given by mistake."""
    from narrowgate.graph.warrants.format import thumbprint_of

    return Prepared(arguments | {"holder": thumbprint_of(arguments["holder"])})


def model(arguments: Json) -> Prepared:
    document = read_document(arguments["source"])
    if arguments.get("name") is None and document.file:
        arguments["name"] = document.file.stem
    return Prepared(arguments | {"source": inline_model(document)}, locate=document.error)


def bundle(arguments: Json) -> Prepared:
    source = arguments["path"]
    locate = InvalidInput if isinstance(source, Mapping) else partial(locate_faults, source)
    return Prepared({"path": inline_bundle(source)}, locate=locate)
