"""What callers and files may say, as pydantic models. `stored()` gives the form that edges carry."""

from collections.abc import Mapping
from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictInt,
    model_validator,
)

from narrowgate.graph.base import limits, names
from narrowgate.graph.base.errors import InvalidInput
from narrowgate.graph.base.validation import listed
from narrowgate.graph.changes.fields import (
    LEFT_OUT,
    Actions,
    Agent,
    Amount,
    ArgumentName,
    BannedResources,
    Charge,
    Constraints,
    Expiring,
    Group,
    Holder,
    Label,
    Many,
    Name,
    Principal,
    Resources,
    Spec,
    TaskId,
    Window,
    bare_text_is,
)
from narrowgate.graph.changes.flow_specs import Returns, Targets, Vouches, VouchSpec
from narrowgate.graph.rights.tools import Template, Tool


class PermissionSpec(Spec):
    actions: Actions
    resources: Resources = LEFT_OUT
    args: Constraints = LEFT_OUT
    pass_only: StrictBool = False

    _bare_action = bare_text_is("actions")


def _small_enough(right: Any) -> Any:
    """Counts a level at a time, before any of it is parsed or compiled."""
    level, count, keys = [right], 0, 0
    for _ in range(limits.FILE_DEPTH):
        below: list[Any] = []
        for value in level:
            if isinstance(value, str):
                count += len(value) // 32
            elif isinstance(value, (list, tuple, set, frozenset)):
                count += len(value)
                below += islice(value, limits.RIGHT_VALUES)
            elif isinstance(value, (dict, Mapping)):
                count, keys = count + len(value), keys + len(value)
                if keys > limits.RIGHT_KEYS:
                    raise InvalidInput(
                        f"it is over the limit of {limits.RIGHT_KEYS} keys, such as constraints"
                    )
                below += (*value, *value.values())
            if count > limits.RIGHT_VALUES:
                raise InvalidInput(f"it is over the limit of {limits.RIGHT_VALUES} values")
        # Integers and short texts, which are most of a right, add nothing more.
        level = [v for v in below if type(v) is not int and (type(v) is not str or len(v) > 31)]
        if not level:
            break
    return right


class LinkSpec(Window):
    source: Name
    relation: Literal["member", "contains", "includes"]
    target: Name

    @model_validator(mode="before")
    @classmethod
    def _bare_tool(cls, value: Any) -> Any:
        target = value.get("target")
        if value.get("relation") == "includes" and isinstance(target, str) and not target.startswith("role:"):
            return {**value, "target": "tool:" + names.parse_action(target.removeprefix("tool:"))}
        return value

    @model_validator(mode="after")
    def _fits_relation(self) -> Self:
        source, target = self.source, self.target
        if self.relation == "member":
            into_group = target.startswith("group:") and source.startswith("group:")
            if not into_group and not (
                names.is_principal(source) and target.startswith(("group:", "tenant:"))
            ):
                raise InvalidInput(
                    f"{source} cannot be a member of {target}: "
                    "a principal joins the tenant or a group, and a group joins a group"
                )
        elif self.model_fields_set & set(Window.model_fields):
            raise InvalidInput(
                f"a {self.relation} edge carries no times; only memberships, grants and bans do"
            )
        elif self.relation == "includes":
            names.parse_typed(source, "role")
        return self


class SyncSpec(Expiring):
    principal: Principal
    groups: Annotated[list[Group], BeforeValidator(listed)]


class BanSpec(Window):
    id: Label = LEFT_OUT
    to: Holder
    actions: Actions
    resources: BannedResources

    _is_small_enough = model_validator(mode="before")(_small_enough)


class GrantSpec(BanSpec):
    resources: Resources
    args: Constraints = LEFT_OUT
    human_only: StrictBool = False
    pass_only: StrictBool = False


class ToolSpec(Spec):
    resource: Many[Annotated[Label, AfterValidator(lambda text: Template(text).text)]] = LEFT_OUT
    args: Annotated[list[Label], BeforeValidator(listed)] = LEFT_OUT
    mode: Literal["read", "write"] = LEFT_OUT
    recursive: StrictBool = False
    names_only: StrictBool = False
    follows_links: StrictBool = LEFT_OUT
    excludes: ArgumentName = LEFT_OUT
    shell: ArgumentName = LEFT_OUT
    cwd: ArgumentName = LEFT_OUT
    writes_as: Label = LEFT_OUT
    charges: dict[Label, Charge] = LEFT_OUT
    requires: Label = LEFT_OUT
    context: dict[Label, ArgumentName] = LEFT_OUT  # a condition's parameter -> the argument that fills it
    trusted: StrictBool = False
    targets: Targets = LEFT_OUT
    vouches: Vouches = LEFT_OUT
    contained: StrictBool = False

    def stored(self, *leave_out: str) -> dict[str, Any]:
        """A flag that is false is left out, but for the one that is true by default."""
        return super().stored(*leave_out) | ({"follows_links": False} if self.follows_links is False else {})

    @model_validator(mode="after")
    def _reads_known_arguments(self) -> Self:
        tool = Tool("tool", self.stored())
        if not self.recursive and (self.names_only or tool.excludes or not tool.follows_links):
            raise InvalidInput("names_only, follows_links and excludes are for a tool that is recursive")
        if self.names_only and tool.mode != "read":
            raise InvalidInput("a tool that shows names only must have mode: read")
        if not tool.shell and (tool.cwd or tool.writes_as):
            raise InvalidInput("cwd and writes_as need shell, which names the argument with the command")
        if "steps" in tool.charges:
            raise InvalidInput("every call costs one step; a tool cannot charge steps")
        if tool.context and not tool.requires:
            raise InvalidInput("context feeds the conditions of a relation, so it needs requires")
        for name in tool.context.values():
            if tool.args is not None and names.argument_steps(name)[0] not in tool.args:
                raise InvalidInput(f"context reads the argument {name}, which is not among its args")
        for name, target in tool.targets.items():
            if tool.args is None:
                raise InvalidInput("a tool with targets must list its args, so that no other one slips by")
            if target.steps[0] not in tool.args:
                raise InvalidInput(f"targets names the argument {name}, which is not among its args")
        for charge in tool.charges.values():
            if (
                isinstance(charge, str)
                and tool.args is not None
                and names.argument_steps(charge)[0] not in tool.args
            ):
                raise InvalidInput(f"charges the argument {charge}, which is not among its args")
        return self


def _few_enough(scope: object) -> object:
    if isinstance(scope, list | tuple) and len(scope) > limits.SCOPE_PERMISSIONS:
        raise InvalidInput(f"the scope is over the limit of {limits.SCOPE_PERMISSIONS} permissions")
    return scope


def _handoffs(count: int) -> int:
    if not 0 <= count <= limits.HANDOFFS:
        raise InvalidInput(f"must be from 0 to the limit of {limits.HANDOFFS} handoffs in a chain")
    return count


class TaskSpec(Expiring):
    id: TaskId = LEFT_OUT
    scope: Annotated[Many[PermissionSpec], BeforeValidator(_small_enough), BeforeValidator(_few_enough)]
    max_handoffs: Annotated[StrictInt, AfterValidator(_handoffs)] = LEFT_OUT
    budget: Annotated[dict[Label, Amount], Field(min_length=1), BeforeValidator(_small_enough)] = LEFT_OUT


class StartSpec(TaskSpec, VouchSpec):
    principal: Principal
    agent: Agent
    origin: Literal["human", "system", "agent"] = LEFT_OUT
    allow_same_scope: StrictBool = False
    environment: Label = LEFT_OUT
    continues: TaskId = LEFT_OUT

    @model_validator(mode="after")
    def _starts_with_a_person_or_service(self) -> Self:
        if names.is_agent(self.principal):
            raise InvalidInput(f"{self.principal} cannot be a task's principal: agents get work by handoff")
        if self.origin == "human" and not names.is_person(self.principal):
            raise InvalidInput(f"origin human is only for a person, and {self.principal} is not a user:")
        if self.request is not None and (self.origin or "human", names.is_person(self.principal)) != (
            "human",
            True,
        ):
            raise InvalidInput("request is a person's own words, so it needs origin human")
        return self


class HandoffSpec(TaskSpec):
    task: TaskId
    by: Principal
    to: Agent
    clip: StrictBool = False
    pattern: Label = LEFT_OUT
    returns: Returns = LEFT_OUT
