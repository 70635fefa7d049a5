"""The public calls, commands and routes, one fact a line. Run this module to record new ones."""

import dataclasses
import importlib
import inspect
import pkgutil
from enum import Enum
from pathlib import Path

import narrowgate
from narrowgate.api import adapters
from narrowgate.api.cli import root_command

SNAPSHOT = Path(__file__).with_name("surface.txt")
_INTERNAL = ("of", "from_dict", "to_json", "under")  # members that only the package itself uses
_MODULES = ["narrowgate", "narrowgate.api.enforce", "narrowgate.api.exports.otel"]
_MODULES += [module.name for module in pkgutil.iter_modules(adapters.__path__, f"{adapters.__name__}.")]


def of_call(name, call):
    """A new optional argument adds a line. Any other change to a signature takes one away."""
    parameters = [p for p in inspect.signature(call).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    kind = " (async)" if inspect.iscoroutinefunction(call) else ""
    yield f"{name}{kind} requires ({', '.join(p.name for p in named if p.default is p.empty)})"
    for position, p in enumerate(named):
        place = "keyword" if p.kind is p.KEYWORD_ONLY else position
        default = f"={p.default!r}" if isinstance(p.default, str | int | float | tuple | None) else ""
        yield f"{name} [{place}] {p.name}{default}"


def of_class(name, kind):
    if issubclass(kind, Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in kind)
        return
    if issubclass(kind, Exception):
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-2])
    elif kind in (narrowgate.Gate, narrowgate.Client, narrowgate.AsyncClient) or not is_result(kind):
        yield from of_call(name, kind)
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    own = [
        member for base in kind.__mro__ if base.__module__.startswith("narrowgate") for member in vars(base)
    ]
    for member in {member for member in (*fields, *own) if not member.startswith("_")}:
        value = getattr(kind, member, None)
        is_call = inspect.isfunction(value) or inspect.ismethod(value)
        if member not in _INTERNAL:
            yield from of_call(f"{name}.{member}", value) if is_call else [f"{name}.{member}"]


def is_result(kind):
    """Users read these, and do not make them."""
    return kind.__module__.startswith("narrowgate.graph") and not kind.__name__.startswith("Trajectory")


def python_surface():
    for module in map(importlib.import_module, _MODULES):
        for member in getattr(module, "__all__", ()):
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            yield name
            if module is narrowgate or member not in narrowgate.__all__:
                yield from of_class(name, value) if inspect.isclass(value) else of_call(name, value)


def command_surface(name, command):
    yield f"{name} requires ({', '.join(p.name for p in command.params if p.required)})"
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    yield from (f"{name} [{position}] {p.name}" for position, p in enumerate(arguments))
    yield from (f"{name} {flag}" for p in command.params if p not in arguments for flag in p.opts)
    for word, below in getattr(command, "commands", {}).items():
        yield from command_surface(f"{name} {word}", below)


def route_surface():
    from narrowgate.api.http.app import Service

    document = Service("unused.db").openapi()
    for path, operations in document["paths"].items():
        for verb, operation in operations.items():
            route = f"{verb.upper()} {path}"
            names = {p["name"]: p.get("required") for p in operation.get("parameters", ())}
            for body in operation.get("requestBody", {}).get("content", {}).values():
                schema = body["schema"]
                if "$ref" in schema:
                    schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
                names |= {name: name in schema.get("required", ()) for name in schema.get("properties", ())}
            yield f"{route} requires ({', '.join(sorted(name for name in names if names[name]))})"
            yield from (f"{route} {name}" for name in names)


def current():
    return {*python_surface(), *command_surface("narrowgate", root_command()), *route_surface()}


def recorded():
    return set(SNAPSHOT.read_text("utf-8").splitlines())


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(recorded() | current())), "utf-8")
