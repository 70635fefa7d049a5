"""One principal's groups, grants and bans."""

from dataclasses import dataclass, field, replace

from narrowgate.graph.base.edges import Edge, Trail
from narrowgate.graph.live.grants import GrantOrBan, GrantsOrBans

GrantPath = tuple[GrantOrBan, list[Edge]]  # a grant, and the edges from a holder through it to a tool
_MOST_PRINCIPALS = 4096


@dataclass(slots=True, eq=False)
class Holder:
    """Good from `since` until `until`: no membership that the holder has starts or ends between."""

    name: str
    since: int
    until: int
    is_member: bool
    groups: dict[str, Trail]  # the holder too
    grants: list[tuple[GrantsOrBans, Trail]]
    bans: list[tuple[GrantsOrBans, Trail]]
    by_action: dict[str, list[GrantPath]] = field(default_factory=dict)  # where they are few enough to list
    # If it has a grant or a ban with placeholders: itself, by the principal that it works for.
    _bound: "dict[str, Holder] | None" = field(default=None, init=False)

    def __post_init__(self) -> None:
        if any(held.personal for held, _ in (*self.grants, *self.bans)):
            self._bound = {}

    def working_for(self, principal: str) -> "Holder":
        if self._bound is None:
            return self
        if principal not in self._bound:
            if len(self._bound) >= _MOST_PRINCIPALS:
                self._bound.clear()
            grants, bans = (
                sets + [(held.of(held.bound_to(principal)), trail) for held, trail in sets if held.personal]
                for sets in (self.grants, self.bans)
            )
            self._bound[principal] = replace(self, grants=grants, bans=bans, by_action={})
        return self._bound[principal]
