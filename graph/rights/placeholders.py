"""`{principal}` and `{user}`. A permission is bound to one principal, as text, before it is compiled.

INVARIANT(names-are-text): a name fills a placeholder only where none of its characters could be read as
syntax. Where there is no such name, what permits matches nothing, and what forbids matches every name.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from narrowgate.graph.base import limits, windows
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import is_person, nfc
from narrowgate.graph.base.values import Json, are_short_texts, stored_list

USER, PRINCIPAL = "{user}", "{principal}"
# A stored constraint has placeholders only if this key is true, so what 0.1.0 stored is still plain text.
SWITCH = "placeholders"
SAMPLE = "user:q7x"  # stands for a person where none is meant, as when a constraint is validated
ANYONE = "user:*"  # bound to this, a ban covers what it does for any person

_IN_CONSTRAINT = re.compile(r"\{(?:user|principal)\}")
_IN_PATTERN = re.compile(r"\{\{|\}\}|\{(?:user|principal)\}")
_IN_BRACES = re.compile(r"([{$]?)\{(\s*[\w.:-]{1,40}\s*)\}")
_AS_PLACEHOLDERS = f"write {USER} or {PRINCIPAL}, or add `{SWITCH}: false` if it is plain text"

_is_near = re.compile(r"user|princip|(?:usr|use|uesr|usre|suer|usser|pri?n?ci?pa?le?)$", re.I).match
_is_label = re.compile(r"[a-z0-9_-]{1,63}").fullmatch
_is_mailbox = re.compile(r"[\w.'-]+").fullmatch
_is_word = re.compile(r"\w[\w@.-]*").fullmatch
_ends_in_host = re.compile(r"(?:^|:)//[^/?#]*$").search
_ends_in_mail_domain = re.compile(r"[^\s/:]@$").search  # a lone @ starts a handle
# A resource is stored with no empty segment, so a URL in one has lost a slash.
_SCHEME_OF_RESOURCE = re.compile(r"^(https?|wss?|ftp|[^:/]+:(?!unc:|file:)[a-z][a-z0-9+.-]+):/", re.I)
_goes_on_to_domain = re.compile(r"[^/\s@]*@").match
_has_url_syntax = re.compile(r"[\s%;?#&=]").search
_has_windows_syntax = re.compile(r"[:~]|[. ]$").search


def may_have_placeholders(stored: str | None) -> bool:
    """Of JSON text. Binding what has none changes nothing."""
    return stored is not None and (USER in stored or PRINCIPAL in stored)


def bound(permission: Json, principal: str, *, forbids: bool = False) -> Json | None:
    """A stored permission as it reads for this principal, or None if it then admits nothing."""
    permission = permission.copy()
    if written := stored_list(permission.get("resources", [])):
        permission["resources"] = [p for text in written for p in bound_patterns(text, principal, forbids)]
        if not permission["resources"]:
            return None
    if args := permission.get("args"):
        permission["args"] = {name: bound_constraint(spec, principal) for name, spec in args.items()}
        if None in permission["args"].values():
            return None
    return permission


def bound_scope(scope: list[Json], principal: str) -> list[Json]:
    found = (bound(permission, principal) for permission in scope)
    return [permission for permission in found if permission is not None]


def bound_patterns(text: str, principal: str, forbids: bool = False) -> list[str]:
    if not may_have_placeholders(text):
        return [text]
    kind, _, name = principal.partition(":")
    doubled = f"{kind}:" + name.replace("{", "{{").replace("}", "}}")
    own, fits = _filled(text, doubled, "resources", _IN_PATTERN)
    if not forbids:
        return [own] if own and fits else []
    # A template may put a name in lower case, and the ban must still find it.
    found = [own, _filled(text, doubled.lower(), "resources", _IN_PATTERN)[0]]
    if not fits:
        anyone = {USER: "*", PRINCIPAL: f"{kind}:*"}
        found.append(_IN_PATTERN.sub(lambda match: anyone.get(match[0], match[0]), text))
    return [pattern for pattern in dict.fromkeys(found) if pattern]


def bound_constraint(spec: Json, principal: str) -> Json | None:
    """None if nothing can meet it."""
    if spec.get(SWITCH) is not True:
        return spec
    made = {key: operand for key, operand in spec.items() if key != SWITCH}
    for key, operand in made.items():
        if key == "each":
            made[key] = bound_constraint(operand, principal)
        elif key == "equals":
            made[key] = _filled_value(operand, principal, key)
        elif type(operand) is list:
            items = [_filled_value(item, principal, key) for item in operand]
            # With an item less, a list of what is excluded would admit more.
            is_open = key == "none_of" and None in items
            made[key] = None if is_open else [item for item in items if item is not None] or None
    if None not in made.values():
        return made
    if not spec.get("optional"):
        return None
    return {"one_of": [[]], "optional": True} if "each" in spec else {"absent": True}


def _filled_value(value: Any, principal: str, key: str) -> Any:
    unfit = []

    def fill(text: str) -> str | None:
        filled, fits = _filled(text, principal, key, _IN_CONSTRAINT)
        if filled is None or not (fits or key == "none_of"):
            unfit.append(text)
        return filled

    filled = _with_texts(value, fill)
    return None if unfit else filled


def _filled(text: str, principal: str, key: str, tokens: re.Pattern[str]) -> tuple[str | None, bool]:
    """The text, or None if it asks a service for its user; and whether the name is only text in it."""
    name, filled, at, fits = principal.partition(":")[2], "", 0, True
    for match in tokens.finditer(text):
        if match[0] == USER and not is_person(principal):
            return None, False
        if (value := {USER: name, PRINCIPAL: principal}.get(match[0])) is not None:
            filled += text[at : match.start()]
            fits = fits and _fits(name, value, filled, text[match.end() :], key)
            filled, at = filled + value, match.end()
    return nfc(filled + text[at:]), fits


def _fits(name: str, value: str, before: str, after: str, key: str) -> bool:
    if key == "command":
        return bool(_is_label(value) if _ends_in_host(before) else _is_word(name))
    if key == "resources":
        before = _SCHEME_OF_RESOURCE.sub(r"\1://", before)
    if key == "email_domain" or _ends_in_host(before) or _ends_in_mail_domain(before):
        return bool(_is_label(value))
    if not before and not after:
        return "*" not in name
    # Some readers fold a name's look-alikes into the characters that they look like.
    folded = unicodedata.normalize("NFKC", name)
    if not _syntax_between(before, after, key).isdisjoint(folded):
        return False
    if not folded.strip(".") or unicodedata.combining(name[0]):
        return False
    if "://" in before:
        return not _has_url_syntax(folded)
    if _goes_on_to_domain(after):
        return bool(_is_mailbox(value))
    start, whole = before, before + value + after
    if key == "resources" and before:
        start, whole = before.partition(":")[2], whole.partition(":")[2]
    if windows.is_absolute(whole) and (before or key != "resources"):
        return not _has_windows_syntax(value) and windows.is_file_name(value)
    return bool(start) or value[0] not in "~$%"


def _syntax_between(before: str, after: str, key: str) -> set[str]:
    """The characters that whoever reads this text may take for more than a part of a name."""
    syntax = set("/\\*") | set("'\"`").intersection(before + after)
    is_on_disk = key == "path_under" or (key == "resources" and before.startswith("file:"))
    if is_on_disk or "/" in before or "\\" in before:
        # A tool may expand a path as a glob, and any but a file's may become part of a URL.
        syntax.update("?[{" if is_on_disk else "?[{%#;")
    return syntax


def _with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if type(value) is list:
        return [_with_texts(item, change) for item in value]
    if type(value) is dict:
        return {key: _with_texts(item, change) for key, item in value.items()}
    return change(value) if type(value) is str else value


def texts_with_braces(value: Any) -> list[str]:
    """It may be given anything, as a user wrote it, and looks no deeper than an argument can be."""
    if type(value) is int or (type(value) is list and are_short_texts(value) and "{" not in "".join(value)):
        return []
    found, level = list[str](), [value]
    for _ in range(limits.ARGUMENT_DEPTH + 1):
        found += [item for item in level if isinstance(item, str) and "{" in item]
        holders = [item for item in level if isinstance(item, (list, tuple, dict, set, frozenset))]
        if not holders:
            break
        level = [item for each in holders for item in (each.values() if isinstance(each, dict) else each)]
    return found


def refuse_too_many(texts: list[str]) -> None:
    if any(text.count(USER) + text.count(PRINCIPAL) > limits.PLACEHOLDERS for text in texts):
        raise InvalidInput(f"a text is over the limit of {limits.PLACEHOLDERS} placeholders")


def refuse_misspelt(texts: list[str]) -> None:
    """Other braces are text, as in JSON or in a message's template."""
    for match in (match for text in texts for match in _IN_BRACES.finditer(text)):
        if match[0] not in (USER, PRINCIPAL) and _is_near(match[2].strip()):
            shown = match[0] + "}" * (match[1] == "{")
            raise InvalidInput(f"{quoted(shown)} is not a placeholder; {_AS_PLACEHOLDERS}")


def sampled(value: Any) -> Any:
    """What a user wrote, as it would read for a person with a plain name."""
    return _with_texts(value, lambda text: _filled(text, SAMPLE, "", _IN_CONSTRAINT)[0])


def unsampled(text: str) -> str:
    return text.replace(SAMPLE, PRINCIPAL).replace(SAMPLE.partition(":")[2], USER)


def without_placeholders(pattern: str) -> str:
    """Refuses a shell's or JavaScript's spelling, with which a ban would cover nothing that is meant."""
    for placeholder in (USER, PRINCIPAL):
        if f"${placeholder}" in pattern:
            raise InvalidInput(f"{quoted(pattern)} has ${placeholder}; write {placeholder}, with no $")
    return _IN_PATTERN.sub(lambda match: match[0] if match[0] in ("{{", "}}") else "x", pattern)


def as_written(spec: Json) -> Json:
    """A stored constraint, so that it means the same when it is read as what a user wrote."""
    if spec.get(SWITCH):
        return spec
    words = (match[2].strip() for text in texts_with_braces(spec) for match in _IN_BRACES.finditer(text))
    return spec | {SWITCH: False} if any(map(_is_near, words)) else spec
