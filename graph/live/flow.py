"""A tenant's `flow` section, compiled when it is first read. One that cannot be read denies every call."""

import re
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

from narrowgate.graph.base import times
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.values import Json, canonical_json, stored_list
from narrowgate.graph.live.grants import GrantOrBan, GrantsOrBans
from narrowgate.graph.live.holder import Holder
from narrowgate.graph.rights.constraints import Constraint, compile_constraint
from narrowgate.graph.rights.placeholders import bound_constraint, may_have_placeholders
from narrowgate.graph.rights.vouching import URL

# The section is one edge. The other carries nothing, so it outlasts edits and says since when flow is on.
RULES, SINCE, LABEL = "restricts", "tracks", "flow"
_MOST_PRINCIPALS = 1024
_HAS_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://", re.I).match


class LabelRule(NamedTuple):
    sources: list[GrantOrBan]
    denied: list[GrantOrBan]
    unless: list[GrantOrBan]
    # The first two again, in the shape that `find_ban` searches.
    source_holder: Holder
    denied_holder: Holder


class Known(NamedTuple):
    constraint: Constraint
    may_have_query: bool


class Flow:
    def __init__(self, edge: Edge, since: int, principal: str | None = None) -> None:
        """With no principal, its placeholders are left as they are written."""
        self.edge, self._principal = edge, principal
        self.is_personal = may_have_placeholders(edge.data)
        self._bound = lru_cache(_MOST_PRINCIPALS)(partial(Flow, edge, since))
        self.since = since  # the id of an edge; nothing saw what an older run has read

    def of(self, principal: str) -> "Flow":
        """As it reads in this principal's runs."""
        return self._bound(principal) if self.is_personal else self

    @cached_property
    def spec(self) -> Json:
        return self.edge.carried()

    @property
    def unvouched(self) -> str:
        return "ask" if self.spec["unvouched"] == "ask" else "deny"

    @property
    def reviewers(self) -> tuple[str, ...]:
        return tuple(stored_list(self.spec["reviewers"]))

    @cached_property
    def known(self) -> dict[str, list[Known]]:
        known = {}
        for kind, specs in self.spec["known"].items():
            own = (bound_constraint(s, self._principal) if self._principal else s for s in stored_list(specs))
            known[kind] = [_known(spec) for spec in own if spec]
        return known

    @cached_property
    def labels(self) -> dict[str, LabelRule]:
        return {name: self._label_rule(name, spec) for name, spec in self.spec["labels"].items()}

    @cached_property
    def uncontained(self) -> Holder:
        """The resources on which no write is contained, in the shape that `find_ban` searches."""
        scope = [{"actions": ["*"], "resources": found}] if (found := self.spec.get("uncontained")) else []
        return _holder_of("uncontained", self._compiled("uncontained", "ban", scope))

    def knows(self, kind: str, value: Any) -> bool:
        if kind not in self.known:
            return False
        is_url = kind == URL and type(value) is str
        spellings = [value, f"https://{value}"] if is_url and not _HAS_SCHEME(value) else [value]
        has_query = is_url and "?" in value
        usable = (known.constraint for known in self.known[kind] if known.may_have_query or not has_query)
        return any(constraint.holds(spelling) for constraint in usable for spelling in spellings)

    def _label_rule(self, name: str, spec: Json) -> LabelRule:
        sources, denied, unless = (
            self._compiled(name, relation, spec.get(key, []))
            for key, relation in (("from", "ban"), ("deny", "ban"), ("unless", "grant"))
        )
        holders = _holder_of(name, sources), _holder_of(name, denied)
        return LabelRule(list(sources.compiled()), list(denied.compiled()), list(unless.compiled()), *holders)

    def _compiled(self, name: str, relation: str, scope: list[Json]) -> GrantsOrBans:
        compiled = GrantsOrBans()
        for number, permission in enumerate(stored_list(scope)):
            data = canonical_json({"resources": ["*"]} | permission)
            compiled.add(self.edge._replace(id=number, relation=relation, label=name, data=data))
        return GrantsOrBans.of(compiled.every(self._principal))


def _holder_of(name: str, bans: GrantsOrBans) -> Holder:
    return Holder(name, -times.NEVER, times.NEVER, True, {}, [], [(bans, None)] if bans.compiled() else [])


def _known(spec: Json) -> Known:
    constraint = compile_constraint({key: value for key, value in spec.items() if key != "query"})
    return Known(constraint, spec.get("query") is True or constraint.choices is not None)
