"""Resource patterns and globs. Matching is greedy and never backtracks."""

import re
from collections.abc import Iterable, Iterator, Sequence

from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import normalize, parse_action, parse_label, parse_typed
from narrowgate.graph.base.work import spend
from narrowgate.graph.rights.compiled import compiled_once
from narrowgate.graph.rights.placeholders import PRINCIPAL, USER, refuse_too_many, without_placeholders
from narrowgate.graph.rights.sieve import WORTH_SIFTING, Sieve

EVERYTHING = "*"
ANY_DEPTH = "**"
ROOT = ""  # the segment before a leading slash, which only ** can stand for
_WILDCARD = re.compile(r"/?\*\*/?|\*")  # ** may stand for no segment, and so for a slash too
_PLAIN_SEGMENT = r"[\w*@-][\w*@.-]*+"
_is_plain = re.compile(rf"[a-z][a-z0-9_-]*+:/?{_PLAIN_SEGMENT}(?:/{_PLAIN_SEGMENT})*+", re.ASCII).fullmatch
_DRIVE = re.compile(r"([a-z][a-z0-9_-]*:)([a-z]:(?:/.*)?)")


def parse_pattern(text: object) -> str:
    if text == EVERYTHING:
        return EVERYTHING
    if type(text) is str and len(text) <= limits.NAME_LENGTH and _is_plain(text):
        check_wildcards(text)
        return text
    if isinstance(text, str) and text.startswith(PRINCIPAL):  # which brings its own type
        return parse_pattern(f"user:{text}").removeprefix("user:")
    pattern = normalize(text)
    refuse_too_many([pattern])
    if (rest := without_placeholders(pattern)) != escape(unescape(rest)):
        raise InvalidInput(
            f"{quoted(text)} has a brace, which is reserved for {USER} and {PRINCIPAL}; "
            "list each pattern on its own, or write {{ and }} for a brace in a name"
        )
    check_wildcards(pattern)
    return pattern


def parse_banned_pattern(text: object) -> str:
    """Refuses what reads as in a shell or a .gitignore, but here would ban far less."""
    pattern = parse_pattern(text)
    kind, segments = split(_with_a_type(pattern))
    if str(text).endswith("/") and segments[-1] not in (ANY_DEPTH, ROOT):
        meant = f"{pattern}/{ANY_DEPTH}"
        raise InvalidInput(f"{quoted(text)} would not ban what is in the folder; did you mean {meant}?")
    if any(ANY_DEPTH in segment and segment != ANY_DEPTH for segment in segments):
        raise InvalidInput(f"in {quoted(text)}, ** crosses folders only as a whole segment, as in **/*.env")
    if kind == "file" and "?" in pattern:
        raise InvalidInput(f"in {quoted(text)}, ? is no wildcard; write * in its place")
    return pattern


def _with_a_type(pattern: str) -> str:
    return f"user:{USER}{pattern.removeprefix(PRINCIPAL)}" if pattern.startswith(PRINCIPAL) else pattern


def escape(text: str) -> str:
    """Text with braces, as it is written in a pattern or a template."""
    return text.replace("{", "{{").replace("}", "}}")


def unescape(text: str) -> str:
    return text.replace("{{", "{").replace("}}", "}")


def parse_action_pattern(text: object) -> str:
    pattern = parse_label(text)
    if pattern.startswith("role:"):
        return parse_typed(pattern, "role")
    check_wildcards(pattern)
    parse_action(pattern.replace("*", "x"))
    return pattern


def check_wildcards(pattern: str) -> None:
    if pattern.count("*") - pattern.count("**") > limits.PATTERN_WILDCARDS:
        raise InvalidInput(f"a pattern is over the limit of {limits.PATTERN_WILDCARDS} wildcards")


def glob_matches(pieces: Sequence[str], text: str) -> bool:
    """Whether `text` matches a glob, given as the pieces between its stars."""
    if len(pieces) == 1:
        return text == pieces[0]
    at, end = len(pieces[0]), len(text) - len(pieces[-1])
    if at > end or not text.startswith(pieces[0]) or not text.endswith(pieces[-1]):
        return False
    for piece in pieces[1:-1]:
        at = text.find(piece, at, end)
        if at < 0:
            return False
        at += len(piece)
    return True


def split(name: str) -> tuple[str, list[str]]:
    kind, _, path = name.partition(":")
    return kind, [ROOT] if path == "/" else path.split("/")


def join(kind: str, segments: Sequence[str]) -> str:
    return f"{kind}:/" if list(segments) == [ROOT] else f"{kind}:{'/'.join(segments)}"


def anchors(name: str) -> Iterator[str]:
    """Every anchor that a pattern which matches `name` could have."""
    yield name
    yield ""
    colon = name.index(":") + 1
    yield name[:colon]
    slash = name.find("/", colon)
    while slash >= 0:
        yield name[:slash]
        slash = name.find("/", slash + 1)


class Pattern:
    """Built from a pattern whose braces are no longer doubled."""

    __slots__ = ("_blocks", "_stem", "anchor", "is_literal", "kind", "segments", "subtree", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self.kind, self.segments = split(text)
        head, star, rest = text.partition("*")
        self.is_literal = not star
        # The whole segments before the first wildcard, under which indexes file the pattern.
        self.anchor = head.rpartition("/")[0] or head[: head.find(":") + 1] if star else text
        # For `file:docs/**` and the like, what the name of everything inside starts with.
        is_subtree = text == EVERYTHING or (rest == "*" and self.segments[-1] == ANY_DEPTH)
        self.subtree = head if is_subtree else None
        self._stem = head if star and not rest else None  # as in `order:*`, the commonest kind
        self._blocks = _blocks_of(self.segments) if star and not is_subtree else ()

    @property
    def written(self) -> str:
        return escape(self.text)

    @property
    def pieces(self) -> list[str]:
        """Those of a glob that matches all that the pattern does."""
        return _WILDCARD.split(self.text)

    @property
    def stem(self) -> list[str]:
        """Its segments up to the last that says something of a name. All that it matches lies under that."""
        named = [at for at, segment in enumerate(self.segments) if segment.strip("*")]
        return self.segments[: named[-1] + 1] if named else []

    def matches(self, name: str) -> bool:
        if self.is_literal:
            return name == self.text
        if self.subtree is not None:
            return name.startswith(self.subtree) or f"{name}/" == self.subtree
        if (stem := self._stem) is not None:
            return name.startswith(stem) and "/" not in name[len(stem) :] and name[-1] != "/"
        if not name.startswith(self.anchor):
            return False
        segments = split(name)[1]
        if len(segments) > 8:
            spend(len(segments) // 2)
        first, last = self._blocks[0], self._blocks[-1]
        if len(self._blocks) == 1:
            return len(first) == len(segments) and _fits(first, segments, 0)
        at, end = len(first), len(segments) - len(last)
        if at > end or not _fits(first, segments, 0) or not _fits(last, segments, end):
            return False
        for block in self._blocks[1:-1]:
            spend(1 + (end - at) * len(block) // 2)
            start = next((i for i in range(at, end - len(block) + 1) if _fits(block, segments, i)), None)
            if start is None:
                return False
            at = start + len(block)
        return True

    def could_match_under(self, name: str) -> bool:
        """Whether the pattern matches `name`, or any path below it."""
        if self.text == EVERYTHING:
            return True
        kind, segments = split(name)
        if kind != self.kind:
            return False
        spend(len(segments) // 4)
        for own, segment in zip(self.segments, segments, strict=False):
            if own == ANY_DEPTH:
                return True
            if not _fits([own.split("*")], [segment], 0):
                return False
        return len(self.segments) >= len(segments)

    def could_match_glob(self, name: str, *, below: bool, hides_dots: bool = False) -> bool:
        """Whether it matches a name that `name` would give if a tool, or a shell, expanded its stars."""
        if self.text == EVERYTHING:
            return True
        kind, segments = split(name)
        used = {0} if kind == self.kind else set()  # how many of the segments the pattern has matched so far
        for own in self.segments:
            if not used or (below and len(segments) in used):
                break
            spend(len(used))
            if own == ANY_DEPTH:
                used = set(range(min(used), len(segments) + 1))
            else:
                used = {at + 1 for at in used if at < len(segments) and _globs_meet(own, segments[at])}
                if hides_dots and own.startswith("."):
                    used = {at for at in used if segments[at - 1].startswith(".")}
        return len(segments) in used


def _blocks_of(segments: list[str]) -> Sequence[list[list[str]]]:
    """The runs of segments between each `**` and the next, as the pieces between their stars."""
    blocks: list[list[list[str]]] = [[]]
    for segment in segments:
        if segment == ANY_DEPTH:
            blocks.append([])
        else:
            blocks[-1].append(segment.split("*"))
    return blocks


def _globs_meet(one: str, other: str) -> bool:
    first, second = one.split("*"), other.split("*")
    if ROOT in (one, other):
        return one == other
    if len(first) == 1 or len(second) == 1:
        return glob_matches(first, other) if len(second) == 1 else glob_matches(second, one)
    starts, ends = sorted([first[0], second[0]], key=len), sorted([first[-1], second[-1]], key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])


def _fits(block: list[list[str]], segments: list[str], start: int) -> bool:
    for offset, pieces in enumerate(block, start):
        segment = segments[offset]
        if not (glob_matches(pieces, segment) if segment else pieces == [ROOT]):
            return False
    return True


class Patterns:
    """The resource patterns of one permission, sorted by how cheaply they match."""

    __slots__ = ("_by_anchor", "_exact", "_others", "_sieve", "_subtrees", "all", "steps", "texts")

    def __init__(self, texts: tuple[str, ...]) -> None:
        self.texts = texts
        patterns, subtrees, exact, others = [], [], [], []
        for text in texts:
            for meaning in _meanings(text):
                patterns.append(pattern := Pattern(meaning))
                if pattern.is_literal:
                    exact.append(meaning)
                elif (subtree := pattern.subtree) is None:
                    others.append(pattern)
                else:
                    subtrees.append(subtree)
                    if subtree.endswith("/"):
                        exact.append(subtree[:-1])
        self.all, self._subtrees, self._others = tuple(patterns), tuple(subtrees), tuple(others)
        self._exact = frozenset(exact)
        self._sieve: Sieve[Pattern] | None = None
        self._by_anchor: dict[str, list[Pattern]] | None = None
        # Subtrees are tried in one call, so many more of them are no trouble.
        if len(self._others) + len(self._subtrees) // 16 > WORTH_SIFTING:
            self._sieve = Sieve((p.pieces, p) for p in self.all if not p.is_literal)
            self._subtrees = self._others = ()
        self.steps = 1 + 2 * len(self._others)  # what `first_match` costs for each name, and does not spend

    def first_match(self, names: Iterable[str]) -> str | None:
        for name in names:
            if name.startswith(self._subtrees) or name in self._exact:
                return name
            for pattern in self._others if self._sieve is None else self._sifted(name):
                if pattern.matches(name):
                    return name
        return None

    def plainly_includes(self, pattern: Pattern) -> bool:
        """True only if these match all that `pattern` does. False proves nothing."""
        if pattern.is_literal:
            return self.first_match([pattern.text]) is not None
        if pattern.text.startswith(self._subtrees):
            return True
        near = self._others if self._sieve is None else self._sifted(pattern.text)
        return any(
            own.text == pattern.text or (own.subtree is not None and pattern.text.startswith(own.subtree))
            for own in near
        )

    def anchored_at(self, anchor: str) -> list[Pattern]:
        if len(self.all) <= WORTH_SIFTING:
            return [pattern for pattern in self.all if pattern.anchor == anchor]
        if self._by_anchor is None:
            self._by_anchor = {}
            for pattern in self.all:
                self._by_anchor.setdefault(pattern.anchor, []).append(pattern)
        return self._by_anchor[anchor]

    def _sifted(self, name: str) -> list[Pattern]:
        assert self._sieve is not None
        found = self._sieve.find(name)
        spend(2 * len(found))
        return found


def _meanings(text: str) -> list[str]:
    """A template spells a drive's letter in upper case, and a given resource as it likes.

    A placeholder that was not bound is one more name, which is all that lint and descriptions need.
    """
    if "{" in text or "}" in text:
        text = unescape(_with_a_type(text))
    drive = _DRIVE.fullmatch(text)
    return [text, drive[1] + drive[2][0].upper() + drive[2][1:]] if drive else [text]


@compiled_once
def compile_patterns(texts: tuple[str, ...]) -> Patterns:
    return Patterns(texts)
