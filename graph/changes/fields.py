"""The parts that specs are made of: their base class, the types of their fields, and their times."""

import re
from functools import partial
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator
from pydantic_core import ErrorDetails

from narrowgate.graph.base import limits, names, times, values
from narrowgate.graph.base.errors import InvalidInput, KeyPath, quoted
from narrowgate.graph.base.spelling import unknown_key
from narrowgate.graph.base.validation import listed, validated
from narrowgate.graph.base.values import Json
from narrowgate.graph.rights import patterns
from narrowgate.graph.rights.constraints import parse_constraint

T = TypeVar("T")
S = TypeVar("S", bound=BaseModel)


def validate(model: type[S], value: object) -> S:
    return validated(model, value, _wording)


def _wording(kind: str | None, path: KeyPath, details: ErrorDetails) -> str | None:
    return unknown_key(path[-1], _every_key(Spec) - {path[-1]}) if kind == "unknown" else None


def _every_key(model: type[BaseModel]) -> set[str]:
    return set(model.model_fields).union(*map(_every_key, model.__subclasses__()))


def parse_argument_name(text: object) -> str:
    name = names.parse_label(text)
    if not all(names.argument_steps(name)) or "[]" in name or name.count(".") >= limits.ARGUMENT_DEPTH:
        raise InvalidInput(f"{quoted(name)} is not an argument's name such as amount or options.force")
    return name


def _charge(value: object) -> str | int | float:
    if isinstance(value, str) and not re.match(r"[-+.0-9]", value):
        return parse_argument_name(value)
    return values.parse_number(values.parse_amount(value))


def _holder(text: object) -> str:
    name = names.parse_name(text)
    return name if name.startswith(("group:", "tenant:")) else names.parse_principal(name)


Many = Annotated[list[T], Field(min_length=1, strict=False), BeforeValidator(listed)]
Label = Annotated[str, PlainValidator(names.parse_label)]
Name = Annotated[str, PlainValidator(names.parse_name)]
Principal = Annotated[str, PlainValidator(names.parse_principal)]
Holder = Annotated[str, PlainValidator(_holder)]
Agent = Annotated[str, PlainValidator(partial(names.parse_typed, kind="agent"))]
Group = Annotated[str, PlainValidator(partial(names.parse_typed, kind="group"))]
TaskId = Annotated[str, PlainValidator(names.parse_task_id)]
Moment = Annotated[int, PlainValidator(times.parse_moment)]
Duration = Annotated[int, PlainValidator(times.parse_duration)]
Amount = Annotated[str, PlainValidator(lambda value: format(values.parse_amount(value), "f"))]
ArgumentName = Annotated[str, PlainValidator(names.recurring(parse_argument_name))]
Charge = Annotated[Any, PlainValidator(_charge)]
Constraints = dict[ArgumentName, Annotated[Any, PlainValidator(parse_constraint)]]
Actions = Many[Annotated[str, PlainValidator(names.recurring(patterns.parse_action_pattern))]]
BannedResources = Many[Annotated[str, PlainValidator(patterns.parse_banned_pattern)]]
Resources = Many[Annotated[str, PlainValidator(patterns.parse_pattern)]]

# The default of a key that may be left out, but not left blank: a blank restriction must not mean none.
LEFT_OUT: Any = None


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True)

    def stored(self, *leave_out: str) -> Json:
        return {
            name: [_stored(item) for item in value] if type(value) is list else value
            for name, value in self.__dict__.items()
            if value is not None and value is not False and name not in leave_out
        }


def bare_text_is(key: str) -> Any:
    """A spec's validator, by which a text alone stands for a mapping with this one key."""
    return model_validator(mode="before")(
        staticmethod(lambda value: {key: value} if isinstance(value, str) else value)
    )


def _stored(item: Any) -> Any:
    return item if type(item) is str else item.stored()


class Expiring(Spec):
    ttl: Duration = LEFT_OUT
    expires_at: Moment = LEFT_OUT

    @model_validator(mode="after")
    def _ends_once(self) -> Self:
        if self.ttl is not None and self.expires_at is not None:
            raise InvalidInput("give ttl or expires_at, not both")
        return self

    def end(self, now: int) -> int | None:
        return self.expires_at if self.ttl is None else now + self.ttl


class Window(Expiring):
    not_before: Moment = LEFT_OUT
