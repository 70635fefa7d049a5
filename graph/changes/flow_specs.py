"""What callers and files may say of data flow."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, StrictBool, model_validator

from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.flow import WHOLE_RESULT, nameable
from narrowgate.graph.base.validation import listed
from narrowgate.graph.base.values import Json, parse_json
from narrowgate.graph.changes.fields import (
    LEFT_OUT,
    Actions,
    ArgumentName,
    BannedResources,
    Constraints,
    Label,
    Many,
    Resources,
    Spec,
    bare_text_is,
    parse_argument_name,
)
from narrowgate.graph.rights.constraints import parse_constraint
from narrowgate.graph.rights.vouching import URL


def _word(text: object) -> str:
    """A label or a kind. `Private` would be another label than `private`, and restrict nothing."""
    if not isinstance(text, str) or not re.fullmatch(r"[a-z][a-z0-9_.-]{0,63}", text):
        raise InvalidInput(f"{quoted(text)} is not a word of up to 64 lower-case letters, digits, _, . and -")
    return str.__str__(text)


def _field(text: object) -> str:
    return WHOLE_RESULT if text == WHOLE_RESULT else parse_argument_name(text)


def _named_value(value: object) -> str | int:
    if (plain := nameable(value)) is None:
        raise InvalidInput(f"expected a whole number, or one line of 1 to {limits.VOUCHED_LENGTH} characters")
    return plain


def _few_enough(named: dict[str, list[Any]]) -> dict[str, list[Any]]:
    if sum(map(len, named.values())) > limits.NAMED_VALUES:
        raise InvalidInput(f"it is over the limit of {limits.NAMED_VALUES} values")
    return named


def _request(text: object) -> str:
    if not isinstance(text, str):
        raise InvalidInput("expected the person's message, as text")
    return text.encode(errors="replace").decode()


def _known(written: object) -> Json:
    if not isinstance(written, Mapping) or "query" not in written:
        return parse_constraint(written)
    if not isinstance(written["query"], bool):
        raise InvalidInput("query is true or false")
    return parse_constraint({k: v for k, v in written.items() if k != "query"}) | {"query": written["query"]}


def _answers(written: object) -> Json:
    spec: Json = parse_json(written) if isinstance(written, Mapping) else {}
    members, low, high = map(spec.get, ("one_of", "min", "max"))
    is_set = type(members) is list and bool(members) and not any(type(m) in (list, dict) for m in members)
    is_range = type(low) is int and type(high) is int and low <= high
    if (is_set and len(spec) == 1) or (is_range and len(spec) == 2):
        return spec
    raise InvalidInput("expected {one_of: [plain values]}, or {min, max} with whole numbers; never free text")


Word = Annotated[str, PlainValidator(_word)]
Words = Annotated[list[Word], Field(max_length=limits.LABELS), BeforeValidator(listed)]
Vouches = dict[Annotated[str, PlainValidator(_field)], Word]
Returns = Annotated[
    dict[Label, Annotated[Any, PlainValidator(_answers)]],
    Field(min_length=1, max_length=limits.ANSWER_FIELDS),
]
_NamedValues = Annotated[list[Annotated[Any, PlainValidator(_named_value)]], BeforeValidator(listed)]


class TargetSpec(Spec):
    kind: Word
    named: StrictBool = False

    _bare_kind = bare_text_is("kind")


Targets = dict[ArgumentName, Annotated[TargetSpec, AfterValidator(TargetSpec.stored)]]


class VouchSpec(Spec):
    """What a runtime tells the gate of a run."""

    request: Annotated[str, PlainValidator(_request)] = LEFT_OUT
    named: Annotated[dict[Word, _NamedValues], AfterValidator(_few_enough)] = LEFT_OUT
    labels: Words = LEFT_OUT

    def stored(self, *leave_out: str) -> Json:
        """What vouches is kept only as keyed digests."""
        return super().stored("request", "named", *leave_out)


class _CallsSpec(Spec):
    actions: Actions
    resources: BannedResources = LEFT_OUT

    _bare_action = bare_text_is("actions")


class _ExceptionSpec(_CallsSpec):
    resources: Resources = LEFT_OUT
    args: Constraints = LEFT_OUT


class LabelSpec(Spec):
    sources: Many[_CallsSpec] = Field(LEFT_OUT, alias="from")
    deny: Many[_CallsSpec] = LEFT_OUT
    unless: Many[_ExceptionSpec] = LEFT_OUT

    @model_validator(mode="after")
    def _excepts_from_something(self) -> Self:
        if self.unless and not self.deny:
            raise InvalidInput("unless is an exception to deny, so it needs deny")
        return self

    def stored(self, *leave_out: str) -> Json:
        return {"from" if key == "sources" else key: value for key, value in super().stored().items()}


class FlowSpec(Spec):
    unvouched: Literal["ask", "deny"] = "ask"
    reviewers: Many[Label] = Field(default_factory=lambda: ["requester"])
    known: dict[Word, Many[Annotated[Any, PlainValidator(_known)]]] = Field(default_factory=dict)
    uncontained: BannedResources = LEFT_OUT
    labels: dict[Word, LabelSpec] = Field(default_factory=dict, max_length=limits.LABELS)

    @model_validator(mode="after")
    def _only_urls_have_queries(self) -> Self:
        if any("query" in each for kind, known in self.known.items() if kind != URL for each in known):
            raise InvalidInput(f"only the kind {URL} takes query")
        return self

    def stored(self, *leave_out: str) -> Json:
        return super().stored() | {"labels": {name: label.stored() for name, label in self.labels.items()}}
