"""The terms under which a record is filed. Stores keep them, so a change here needs a migration."""

from base64 import b64encode
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b

from narrowgate.graph.audit.logged import DECISION_KINDS, content_of
from narrowgate.graph.base import times
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.errors import Unavailable
from narrowgate.graph.base.values import Json
from narrowgate.graph.live.grants import GrantOrBan
from narrowgate.graph.rights.patterns import Pattern, anchors, compile_patterns
from narrowgate.graph.rights.permissions import MALFORMED
from narrowgate.graph.rights.placeholders import bound_patterns, may_have_placeholders
from narrowgate.graph.rights.redaction import REDACTED
from narrowgate.graph.store.history import History
from narrowgate.graph.store.log import Entry, read_entry

# A term is one of these letters, and a value.
NAME, ACTION, RESOURCE, TRACE, APPROVAL, OUTCOME, USE = "nartiog"
# A record's position is its time, or a little later. One that lies further on has the term LATE.
LATE, SLACK = "l", times.SECOND
ANY_PATTERN = ""
_REMEMBERED = 4096


@lru_cache(_REMEMBERED)
def short(text: str) -> str:
    return b64encode(blake2b(text.encode(), digest_size=6).digest()).decode()


def use_of(grant: Edge) -> str:
    """The start of a term that `short` of a tool and of a pattern complete. It outlasts a grant's edits."""
    return USE + short(f"{grant.label}\n{grant.source}")


def with_its_call(history: History, entry: Entry) -> Json:
    """A record's content. An answer or an outcome gets the names of the call that it is about."""
    content = content_of(entry)
    if entry.kind not in ("approval", "outcome"):
        return content
    with history.connection.lock:
        about = read_entry(history.connection, history.tenant, str(content.get("decision")))
    call = content_of(about) if about else {}
    names = {name: call[name] for name in ("subject", "resource", "resources", "trace_id") if name in call}
    if entry.kind == "approval":
        return names | content | {"subject": content.get("by"), "outcome": content.get("answer")}
    return names | content | {"outcome": content.get("status")}


class _Grant:
    def __init__(self, edge: Edge) -> None:
        self.term, self._texts = use_of(edge), GrantOrBan(edge).resources.texts
        self._by_anchor: dict[str, list[tuple[Pattern, str]]] = {}
        self._personal = list(filter(may_have_placeholders, self._texts))
        for text in (text for text in self._texts if not may_have_placeholders(text)):
            for pattern in compile_patterns((text,)).all:
                self._by_anchor.setdefault(pattern.anchor, []).append((pattern, text))

    def patterns_for(self, names: list[str], principal: str) -> set[str]:
        """Where the record does not show which it was, it may have been any."""
        if len(self._texts) == 1:
            return set(self._texts)
        if any(REDACTED in name for name in names):
            return {ANY_PATTERN}
        near = ((n, each) for n in names for a in anchors(n) for each in self._by_anchor.get(a, ()))
        used = {text for name, (pattern, text) in near if pattern.matches(name)}
        own = ((text, compile_patterns(tuple(bound_patterns(text, principal)))) for text in self._personal)
        return used.union(text for text, patterns in own if patterns.first_match(names)) or {ANY_PATTERN}


class Terms:
    def __init__(self, history: History) -> None:
        self._history = history
        self._path = lru_cache(_REMEMBERED)(self._read_path)
        self._edge = lru_cache(_REMEMBERED)(self._read_edge)

    def of(self, entry: Entry) -> set[str]:
        content = with_its_call(self._history, entry)
        get = content.get
        try:
            named = [(NAME, get("subject")), (NAME, get("principal")), (ACTION, get("action"))]
            named += (TRACE, get("trace_id")), (APPROVAL, get("approval_id")), (OUTCOME, get("outcome"))
            named += [(RESOURCE, name) for name in (get("resource"), *get("resources", ()))]
            terms = {letter + value for letter, value in named if value}
            if entry.kind in DECISION_KINDS and content["outcome"] != "deny":
                terms.update(self._uses(content))
            if entry.position >= entry.at + SLACK:
                terms.add(LATE)
        except MALFORMED:
            raise Unavailable(f"record {entry.id} of the log cannot be read; run `audit verify`") from None
        return terms

    def _uses(self, decision: Json) -> Iterator[str]:
        grants, containers = self._path(tuple(decision["path"]))
        for grant in grants:
            for pattern in grant.patterns_for(decision["resources"] + containers, decision["principal"]):
                yield grant.term + short(decision["action"]) + short(pattern)

    def _read_path(self, path: tuple[int, ...]) -> tuple[list[_Grant], list[str]]:
        parts = list(map(self._edge, path))
        return [p for p in parts if isinstance(p, _Grant)], [p for p in parts if isinstance(p, str)]

    def _read_edge(self, number: int) -> _Grant | str | None:
        """A grant, or the name of a container."""
        for edge in self._history.edges([number]):
            if edge.relation in ("grant", "contains"):
                return _Grant(edge) if edge.relation == "grant" else edge.source
        return None
