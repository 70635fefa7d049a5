"""Where a call's paths really lead. An enforcer reads the disk and says so in a fact.

A real path has other spellings: under each link that leads to one of its folders. A ban counts on all of
them. A permission counts on one only if it names the link itself, as `file:/tmp/proj/**` names `/tmp`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from narrowgate.graph.base import limits
from narrowgate.graph.base.edges import Lineage, Trail
from narrowgate.graph.base.errors import InvalidInput, quoted
from narrowgate.graph.base.names import nfc, normalize
from narrowgate.graph.base.values import Json
from narrowgate.graph.base.work import spend
from narrowgate.graph.rights.addresses import folder_of, is_within
from narrowgate.graph.rights.operators import Spelling
from narrowgate.graph.rights.patterns import Patterns
from narrowgate.graph.rights.permissions import Permission, argument
from narrowgate.graph.rights.shell import Line, read_line
from narrowgate.graph.rights.shell.line import joined

REAL_PATHS, CWD = "real_paths", "cwd"
_KEYS = ("leads", "links", "ignores_case", "sought", "found", CWD, "home")


def path_of(name: str) -> str:
    return name.partition(":")[2]


def _values_in(args: Json, name: str) -> Iterator[Any]:
    """Those of an argument, at any depth of lists."""
    values = [argument(args, name)]
    for value in values:
        if type(value) is list:
            values += value
        else:
            yield value


def paths_in(args: Json, name: str) -> Iterator[tuple[str, str]]:
    """Each absolute path in an argument: as it is compared, and as it was given."""
    for value in _values_in(args, name):
        if folder := folder_of(value):
            yield folder.removesuffix("/") or "/", value


def lines_in(args: Json, name: str, folder_argument: str | None) -> Iterator[Line]:
    """Each shell line in an argument, with its files placed in the folder that another argument gives."""
    folder = argument(args, folder_argument) if folder_argument else None
    if folder is not None and type(folder) is not str:
        raise InvalidInput(f"the argument {folder_argument} must be a folder's path")
    for value in _values_in(args, name):
        if type(value) is str:
            spend(32 + len(value) // 16)
            line = read_line(value)
            spend(len(line.files))
            files = (f._replace(folder=f.folder and joined(folder or ".", f.folder)) for f in line.files)
            yield line._replace(files=tuple(files))


class Place(dict[str, Trail]):
    """The lineage of a real path: each of its spellings, and the containers above them."""

    def __init__(self, origin: str, links: dict[str, str | None], above: Callable[[str], Lineage]) -> None:
        super().__init__()
        self.origin = origin  # the resource that leads here
        self.links = links  # for each spelling, the link that it goes through
        self._admitted_as: dict[str, None] = {}
        for spelling in links:
            self.update(above(spelling))

    def match(self, patterns: Patterns) -> str | None:
        for name in self:
            link = self.links.get(name)
            spend(patterns.steps if link is None else len(patterns.all))
            if link is None:
                if patterns.first_match([name]):
                    return name
            elif any(is_within(pattern.anchor, link) and pattern.matches(name) for pattern in patterns.all):
                self._admitted_as[name] = None
                return name
        return None

    def names(self) -> list[str]:
        """What policy and the log call it: as the permissions spell it, where they name a link."""
        return list(self._admitted_as or self.links)


class Disk:
    """Built from the fact. Raises InvalidInput if that is not one."""

    def __init__(self, fact: Any) -> None:
        if type(fact) is not dict or not fact.keys() <= set(_KEYS):
            raise InvalidInput(f"the fact {REAL_PATHS} takes {', '.join(_KEYS)}")
        self.sought, self._found = (_texts(fact.get(key, [])) for key in ("sought", "found"))
        self.cwd, self.home = (_texts([fact[key]])[0] if key in fact else None for key in (CWD, "home"))
        self.ignores_case = bool(fact.get("ignores_case"))
        self._real: dict[str, list[str]] = {}
        self._links_to: dict[str, list[str]] = {}
        self._steps = 0
        for path, real in _pairs(fact.get("leads", [])):
            self._real.setdefault(path, []).append(real)
        for link, real in _pairs(fact.get("links", [])):
            self._links_to.setdefault(real, []).append(link)

    def places(self, resources: Sequence[str], above: Callable[[str], Lineage]) -> list[Place]:
        """Where the resources lead, if that is elsewhere."""
        places = []
        for resource in resources:
            kind, _, path = resource.partition(":")
            for real in self._real.get(path, ()):
                links = {f"{kind}:{each}": link and f"{kind}:{link}" for each, link in self._spellings(real)}
                places.append(Place(resource, links, above))
        return places

    def other_names(self, resources: Sequence[str], *, below: bool) -> dict[str, str]:
        """Each name of what the call reaches, with the resource that leads there."""
        found: dict[str, str] = {}
        for resource in resources:
            kind, _, path = resource.partition(":")
            for real in (path, *self._real.get(path, ())):
                paths = [spelling for spelling, _ in self._spellings(real)]
                if below:
                    self._spend(len(self._links_to))
                    paths += (n for to, links in self._links_to.items() if is_within(to, real) for n in links)
                found |= {f"{kind}:{each}": resource for each in paths}
        return found

    @cached_property
    def found(self) -> list[str]:
        """Every spelling of what was found below the call's paths with a name that is `sought`."""
        return [spelling.path for path in self._found for spelling in self._spellings(nfc(path))]

    def admits_args(self, permission: Permission, args: Json) -> bool:
        """Whether the constraints hold for where the arguments' paths really lead."""
        spend(len(permission.args))
        for name, constraint in permission.args.items():
            for path, _ in paths_in(args, name) if constraint.on_real_paths else ():
                for spellings in map(self._spellings, self._real.get(path, ())):
                    if not all(o.holds_for_real_path(path, spellings) for o in constraint.on_real_paths):
                        return False
        return True

    def _spellings(self, real: str) -> list[Spelling]:
        found = [Spelling(real, None)]
        for folder in (real, *(real[:at] or "/" for at, letter in enumerate(real) if letter == "/")):
            for link in self._links_to.get(folder, ()):
                rest = real.removeprefix(folder).removeprefix("/")
                found.append(Spelling(f"{link.removesuffix('/')}/{rest}" if rest else link, link))
        self._spend(len(found))
        spend(len(found) + len(real) // 16)
        # Of several links that give one spelling, the highest comes last: most permissions name it.
        return [
            found[0],
            *sorted((each for each in found if each[0] != real), key=lambda e: -len(e[1] or "")),
        ]

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > limits.PATH_SPELLINGS:
            raise InvalidInput(f"the call is over the limit of {limits.PATH_SPELLINGS} spellings of paths")


def _texts(items: Any) -> list[str]:
    if type(items) is not list or any(type(item) is not str for item in items):
        raise InvalidInput(f"the fact {REAL_PATHS} takes names and paths as text")
    return items


def _pairs(items: Any) -> Iterator[tuple[str, str]]:
    for pair in items if type(items) is list else [None]:
        if type(pair) is not list or list(map(type, pair)) != [str, str]:
            raise InvalidInput(f"the fact {REAL_PATHS} takes lists of pairs of paths")
        try:
            yield path_of(normalize(f"file:{pair[0]}")), path_of(normalize(f"file:{pair[1]}"))
        except InvalidInput:
            raise InvalidInput(f"{quoted(pair[0])} leads to a path that cannot be a name") from None
