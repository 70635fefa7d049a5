"""The operators whose operand lists texts, such as `glob`, `url_under` and `command`."""

import shlex
from collections.abc import Callable, Sequence
from itertools import islice, permutations
from typing import Any, ClassVar, Self

from narrowgate.graph.base import limits
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import nfc
from narrowgate.graph.base.prose import listing
from narrowgate.graph.base.validation import misfit, parse_list
from narrowgate.graph.base.values import (
    Json,
    parse_json,
    stored_list,
    to_json,
)
from narrowgate.graph.base.work import spend
from narrowgate.graph.rights import addresses
from narrowgate.graph.rights.operators import Complete, Operator, Samples, Shape, Spelling, Test
from narrowgate.graph.rights.patterns import check_wildcards, glob_matches
from narrowgate.graph.rights.shell import read_line
from narrowgate.graph.rights.sieve import WORTH_SIFTING, Sieve

MOST_MIXED_SHAPES = 64


class _OnText(Operator):
    """Its operand lists texts, and a value passes if it is text that meets one of them."""

    schema: ClassVar[Json] = {"type": "array", "minItems": 1, "items": {"type": "string"}}
    types = ("string",)
    parse_item: ClassVar[Callable[[str], Any]]  # raises InvalidInput
    read: ClassVar[Callable[[Any], Any]] = str  # a value as it is compared, or None if it is not `form`
    form: ClassVar[str] = ""

    def __init__(self, spec: Json) -> None:
        self.texts: list[str] = stored_list(spec[self.keys[0]])
        self.items = list(map(type(self).parse_item, self.texts))

    @classmethod
    def parse(cls, operand: Any) -> Any:
        def parse_text(text: object) -> Any:
            if not isinstance(text, str):
                raise misfit("string", text)
            cls.parse_item(copied := parse_json(text))
            return copied

        return parse_list(operand, parse_text)

    def describe(self) -> str:
        return f"{self.wording} {listing(self.texts, spell=to_json)}"

    def misfit(self, name: str, value: Any) -> str | None:
        if type(value) is str and self.form and type(self).read(_paid(value, 8)) is None:
            return f"{name} is not {self.form}"
        return super().misfit(name, value)


def _paid(value: Any, steps: int) -> Any:
    """Pays for parsing a value, and for `steps` more."""
    spend(steps + len(value) // 16 if type(value) is str else 1)
    return value


def _parse_glob(text: str) -> Shape:
    check_wildcards(text)
    return nfc(text).split("*")


class Glob(_OnText):
    keys, wording, parse_item = ("glob",), "like", _parse_glob
    complete, judges_real_paths = Complete.ONCE, True

    def test(self) -> Test:
        globs = self.items
        sieve = Sieve((glob, glob) for glob in globs) if len(globs) > WORTH_SIFTING else None

        def test(value: Any) -> bool:
            if type(value) is not str:
                return False
            text = nfc(value)
            near = sieve.find(text) if sieve else globs
            spend((1 + len(near)) * (1 + len(text) // 256))
            return any(glob_matches(glob, text) for glob in near)

        return test

    def holds_for_real_path(self, path: str, spellings: Sequence[Spelling]) -> bool:
        spend((2 + len(spellings)) * len(self.items))
        return spellings[0].path == path or any(
            glob_matches(glob, spelling + end) and (link is None or glob[0].startswith(f"{link}/"))
            for spelling, link in spellings
            for end in ("", "/")
            for glob in self.items
        )

    @classmethod
    def sample(cls, operators: Sequence[Self], into: Samples) -> None:
        globs = [text for operator in operators for text in operator.texts]
        into.shapes += (glob.split("*") for glob in globs)
        into.taken += globs
        into.last += (glob.replace("*", "/../") for glob in globs)  # which no folder or URL admits


class PathUnder(_OnText):
    keys, wording, form = ("path_under",), "a path under", "an absolute path with no .. in it"
    parse_item, read, complete = addresses.parse_folder, addresses.folder_of, Complete.ALONE
    judges_real_paths = takes_paths = True

    def test(self) -> Test:
        folders, steps = tuple(self.items), 2 + len(self.items) // 64
        return lambda value: (addresses.folder_of(_paid(value, steps)) or "").startswith(folders)

    def holds_for_real_path(self, path: str, spellings: Sequence[Spelling]) -> bool:
        spend((2 + len(spellings)) * len(self.items))
        return any(
            addresses.is_within(spelling, folder) and (link is None or addresses.is_within(folder, link))
            for spelling, link in spellings
            for folder in self.items
        )

    @classmethod
    def sample(cls, operators: Sequence[Self], into: Samples) -> None:
        for operator in operators:
            for text, folder in zip(operator.texts, operator.items, strict=True):
                into.shapes += [[text], [folder, ""]]


class UrlUnder(_OnText):
    keys, wording, form = ("url_under",), "a URL under", "a whole URL with no user, space or .. in it"
    parse_item, read, complete = addresses.parse_url, addresses.read_url, Complete.ALONE

    def test(self) -> Test:
        bases = self.items
        sieve = Sieve((base.host.split("*"), base) for base in bases) if len(bases) > WORTH_SIFTING else None

        def test(value: Any) -> bool:
            if (url := addresses.read_url(_paid(value, 12))) is None:
                return False
            near = sieve.find(url.host) if sieve else bases
            spend(len(near))
            return any(base.includes(url) for base in near)

        return test

    @classmethod
    def sample(cls, operators: Sequence[Self], into: Samples) -> None:
        def shapes(url: str) -> list[Shape]:
            return [url.split("*"), [*f"{url.removesuffix('/')}/".split("*"), ""]]

        urls = [text for operator in operators for text in operator.texts]
        into.shapes += (shape for url in urls for shape in shapes(url))
        if any("*" in url for url in urls):  # filled in, a wildcard must not give a host that is named
            into.taken += (base.host.partition(".")[0] for operator in operators for base in operator.items)
        # Under two URLs lie those with the host of one and the path of the other.
        parts = [url.split("/") for url in dict.fromkeys(urls)]
        for one, other in islice(permutations(parts, 2), MOST_MIXED_SHAPES):
            into.mixed += shapes("/".join(one[:3] + other[3:]))


class EmailDomain(_OnText):
    keys, wording, form = ("email_domain",), "an address at", "one plain e-mail address"
    parse_item, read, complete = addresses.parse_domain, addresses.domain_of, Complete.ALONE

    def test(self) -> Test:
        known = frozenset(self.items)
        return lambda value: addresses.domain_of(_paid(value, 1)) in known

    @classmethod
    def sample(cls, operators: Sequence[Self], into: Samples) -> None:
        into.shapes += (["", f"@{domain}"] for operator in operators for domain in operator.texts)


class Cidr(_OnText):
    keys, wording, form = ("cidr",), "an IP address in", "a plain IP address"
    parse_item, read, complete = addresses.parse_network, addresses.read_ip, Complete.ALONE

    def test(self) -> Test:
        networks, steps = self.items, 4 + len(self.items) // 2
        return lambda value: (
            (ip := addresses.read_ip(_paid(value, steps))) is not None and any(ip in net for net in networks)
        )

    @classmethod
    def sample(cls, operators: Sequence[Self], into: Samples) -> None:
        for network in (network for operator in operators for network in operator.items):
            first, last = int(network.network_address), int(network.broadcast_address)
            for number in (first, last, first - 1, last + 1):
                if 0 <= number < 2**network.max_prefixlen:
                    into.last.append(str(type(network.network_address)(number)))


def _parse_prefix(text: str) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(text))
    except ValueError:
        words = ()
    if not words or "=" in words[0] or not set(text).isdisjoint("*?;&|<>`$()\n"):
        raise InvalidInput(f'{quoted(text)} is not the plain first words of one command, as "git status" is')
    return words


class Command(_OnText):
    keys, wording, parse_item = ("command",), "a shell line whose commands each start with", _parse_prefix
    complete, takes_commands = Complete.ONCE, True

    @classmethod
    def parse(cls, operand: Any) -> Any:
        if isinstance(operand, list):  # one list may take in another, as by an alias in YAML
            operand = [text for item in operand for text in (item if isinstance(item, list) else [item])]
        texts = super().parse(operand)
        if sum(8 + len(text) for text in texts) > limits.COMMAND_LENGTH // 2:  # a sample holds them all
            raise InvalidInput(f"the prefixes are over half the limit of {limits.COMMAND_LENGTH} characters")
        for text in texts:
            line = read_line(shlex.join((*(words := _parse_prefix(text)), "x")))
            if line.commands and line.commands[0][:-1] != words:
                raise InvalidInput(f"{quoted(text)} has words that only wrap a command; list that command")
        return texts

    def test(self) -> Test:
        def test(value: Any) -> bool:
            if type(value) is not str:
                return False
            line = read_line(_paid(value, 32))
            spend(len(line.commands) * (1 + len(self.items) // 4))
            return line.fits(self.items)

        return test

    def cause(self, name: str, value: Any) -> str | None:
        line = read_line(value)
        if line.problem:
            return f"what {name} would run cannot be known, as it has {line.problem}"
        fitting = [line._replace(commands=(words,)).fits(self.items) for words in line.commands]
        return f"command {fitting.index(False) + 1} of {len(fitting)} in {name} starts otherwise"

    @classmethod
    def sample(cls, operators: Sequence[Self], into: Samples) -> None:
        """A line with every command that one list admits fails each other list that any of them fails."""
        prefixes = dict.fromkeys(words for operator in operators for words in operator.items)
        other = "x" * (1 + max(word.count("x") for words in prefixes for word in words))
        lines = {}
        for words in prefixes:
            for text in (shlex.join((*words, other)), shlex.join(words)):
                if read_line(_paid(text, 32)).problem is None and words[0] != "cd":
                    lines[words] = text
        admitted = []
        for operator in operators:
            own = set(operator.items)
            spend(len(lines))
            admitted.append([w for w in lines if any(w[:end] in own for end in range(1, len(w) + 1))])
        pairs = islice(permutations(admitted, 2), MOST_MIXED_SHAPES)
        admitted += [sorted(set(one).intersection(two)) for one, two in pairs]
        into.named += lines.values()
        into.last += ["; ".join(lines[words] for words in each) or "cd ." for each in [*admitted, []]]

    @classmethod
    def tighter(cls, key: str, one: Any, other: Any) -> Any:
        def within(texts: list[str], wide: list[str]) -> list[str]:
            spend(len(texts) * len(wide))
            starts = list(map(_parse_prefix, wide))
            pairs = zip(texts, map(_parse_prefix, texts), strict=True)
            return [text for text, words in pairs if any(words[: len(start)] == start for start in starts)]

        return list(dict.fromkeys(within(one, other) + within(other, one))) or None
