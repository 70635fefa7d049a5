"""Grants and bans."""

from narrowgate.graph.base.edges import Edge, Trail
from narrowgate.graph.rights.patterns import (
    EVERYTHING,
    Patterns,
    glob_matches,
    parse_action_pattern,
    parse_pattern,
)
from narrowgate.graph.rights.permissions import MALFORMED, Permission, PermissionIndex
from narrowgate.graph.rights.placeholders import bound, may_have_placeholders


class GrantOrBan(Permission):
    """A grant or a ban: a permission whose action patterns are read live."""

    __slots__ = ("_globs", "_roles", "_tools", "edge", "is_conditional", "is_timed")
    resources: Patterns

    def __init__(self, edge: Edge, principal: str | None = None) -> None:
        """With no principal, its placeholders are left as they are written."""
        self.edge = edge
        try:
            spec = edge.carried()
            if not spec["actions"] or not spec["resources"]:
                raise ValueError("it states its actions and its resources")
            super().__init__(spec)
            if edge.relation == "ban" and not self._is_canonical():
                raise ValueError("a pattern that can match no call would lift the ban unseen")
            if principal is not None:
                own = bound(spec, principal, forbids=edge.relation == "ban")
                super().__init__(own or {"actions": [], "resources": []})
            self._sort_actions()
        except MALFORMED:
            # Fail closed: an unreadable ban forbids everything, and an unreadable grant allows nothing.
            extent = [EVERYTHING] if edge.relation == "ban" else []
            super().__init__({"actions": extent, "resources": extent})
            self._sort_actions()
        self.is_timed = edge.not_before is not None or edge.expires_at is not None
        self.is_conditional = self.is_timed or self.pass_only or self.human_only

    def _is_canonical(self) -> bool:
        actions, resources = self.actions, self.resources.texts
        return (*map(parse_action_pattern, actions), *map(parse_pattern, resources)) == actions + resources

    def _sort_actions(self) -> None:
        self._roles = tuple(action for action in self.actions if action.startswith("role:"))
        self._globs = tuple(action.split("*") for action in self.actions if "*" in action)
        self._tools = frozenset(self.actions).difference(self._roles)

    def names(self, action: str, roles: dict[str, Trail]) -> str | None:
        """How it means this tool: by the role returned, or else as `action` itself."""
        if action in self._tools or EVERYTHING in self._tools:
            return action
        for glob in self._globs:
            if glob_matches(glob, action):
                return action
        for role in self._roles:
            if role in roles:
                return role
        return None


class GrantsOrBans:
    """The grants, or the bans, of one holder. They are compiled when first asked for."""

    __slots__ = ("_compiled", "_edges", "_index", "personal")

    def __init__(self) -> None:
        self.personal: dict[int, Edge] = {}  # those with placeholders, which `compiled` leaves out
        self._edges: dict[int, Edge] = {}
        self._compiled: dict[int, GrantOrBan] = {}
        self._index: PermissionIndex[GrantOrBan] = PermissionIndex()

    def add(self, edge: Edge) -> None:
        (self.personal if may_have_placeholders(edge.data) else self._edges)[edge.id] = edge

    def remove(self, edge: Edge) -> None:
        if self._edges.pop(edge.id, None) is None and self.personal.pop(edge.id, None) is None:
            self._index.remove(self._compiled.pop(edge.id))

    def compiled(self) -> PermissionIndex[GrantOrBan]:
        if self._edges:
            for edge in self._edges.values():
                self._compiled[edge.id] = compiled = GrantOrBan(edge)
                self._index.add(compiled)
            self._edges = {}
        return self._index

    def bound_to(self, principal: str | None) -> list[GrantOrBan]:
        """Those with placeholders, as they read for this principal."""
        return [GrantOrBan(edge, principal) for edge in self.personal.values()]

    def every(self, principal: str | None = None) -> list[GrantOrBan]:
        return [*self.compiled(), *self.bound_to(principal)]

    @classmethod
    def of(cls, rules: list[GrantOrBan]) -> "GrantsOrBans":
        """Some that are compiled already, and will not change."""
        held = cls()
        held._index = PermissionIndex(rules)
        return held
