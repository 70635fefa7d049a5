"""The rule of the manual, written the slow and obvious way. It shares no code with the engine."""

import ipaddress
import re
import unicodedata
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from itertools import product
from urllib.parse import unquote, urlsplit


def many(value):
    return value if isinstance(value, list) else [value]


def plain(value):
    """A JSON value in a form that compares by JSON type: 1 is 1.0, but not true."""
    if isinstance(value, list):
        return "list", [plain(item) for item in value]
    if isinstance(value, dict):
        return "object", {plain(key)[1]: plain(item) for key, item in value.items()}
    if isinstance(value, str):
        return "string", unicodedata.normalize("NFC", value)
    return (
        ("null", None)
        if value is None
        else ("bool", value)
        if isinstance(value, bool)
        else ("number", Fraction(str(value)))
    )


def segments(path):
    """A leading slash is an empty first segment."""
    return [""] * path.startswith("/") + [part for part in plain(path)[1].split("/") if part not in ("", ".")]


def from_windows(path):
    """An absolute Windows path with slashes. Any other stays as it is."""
    if not re.match(r"[A-Za-z]:[/\\]|\\\\", path):
        return path
    root, *parts = re.split(r"[/\\]", "UNC:" + path if path[0] == "\\" else path)
    return "/".join([root.upper(), *(p if p == ".." else p.split(":")[0].rstrip(". ") for p in parts)])


def canonical(name, stars=False):
    kind, _, path = name.partition(":")
    path = from_windows(path) if "\\" in path else path
    parts = segments(path)
    bad = not parts or ".." in parts or path != path.strip() or re.search(r"[\\\x00-\x1f\x7f]", path)
    bad = bad or "**" in parts or ("*" in path and not stars)
    return None if bad or not re.fullmatch("[a-z][a-z0-9_-]*", kind) else f"{kind}:{'/'.join(parts) or '/'}"


@cache
def glob(pattern, text):
    return bool(re.fullmatch(".*".join(map(re.escape, plain(pattern)[1].split("*"))), text, re.DOTALL))


@cache
def matches(pattern, name, or_below=False):
    def fits(wanted, parts):
        if not parts:
            return or_below or set(wanted) <= {"**"}
        if wanted[:1] == ["**"]:
            return fits(wanted[1:], parts) or fits(wanted, parts[1:])
        return (
            bool(wanted)
            and bool(wanted[0]) == bool(parts[0])
            and glob(wanted[0], parts[0])
            and fits(wanted[1:], parts[1:])
        )

    (kind, _, wanted), (its_kind, _, path) = pattern.partition(":"), name.partition(":")
    wanted = re.sub(r"([{}])\1", r"\1", from_windows(wanted) if "\\" in wanted else wanted)
    if re.match("[a-z]:/", wanted) and path[:1].isupper():
        wanted = wanted[0].upper() + wanted[1:]
    return pattern == "*" or (kind == its_kind and fits(segments(wanted), segments(path)))


def path_under(folder, path):
    folder, path = from_windows(folder), from_windows(path)
    return (
        bool(re.match("(?:[A-Z]:|UNC:)?/", path))
        and ".." not in segments(path)
        and segments(path)[: len(segments(folder))] == segments(folder)
    )


def url_under(base, text):
    base, url = urlsplit(base), urlsplit(text)
    if "@" in url.netloc or "\\" in unquote(text) or {".", ".."} & set(unquote(url.path).split("/")):
        return False
    ports = {each.port or {"http": 80, "https": 443}.get(each.scheme) for each in (base, url)}
    host = url.hostname and glob(base.hostname, url.hostname)
    return (
        url.scheme == base.scheme
        and host
        and len(ports) == 1
        and path_under(base.path or "/", url.path or "/")
    )


def in_network(network, text):
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address) in ipaddress.ip_network(network)


def in_domain(domain, text):
    return bool(re.fullmatch(r"[\w.+-]+@" + re.escape(domain), text, re.IGNORECASE))


ON_TEXT = {
    "glob": glob,
    "path_under": path_under,
    "url_under": url_under,
    "cidr": in_network,
    "email_domain": in_domain,
}


def meets(constraint, value):
    rule = constraint if isinstance(constraint, dict) else {"equals": constraint}
    if value is None or (value == [] and "each" in rule):
        return bool(rule.get("optional") or rule.get("absent"))
    kind, it = plain(value)
    tests = {
        "optional": lambda _: True,
        "absent": lambda _: False,
        "equals": lambda other: plain(other) == (kind, it),
        "one_of": lambda others: (kind, it) in map(plain, many(others)),
        "none_of": lambda others: (
            (kind, it) not in map(plain, many(others)) and kind in [plain(each)[0] for each in many(others)]
        ),
        "min": lambda bound: kind == "number" and it >= plain(bound)[1],
        "max": lambda bound: kind == "number" and it <= plain(bound)[1],
        "max_length": lambda most: kind in ("string", "list") and len(value) <= most,
        "each": lambda inner: kind == "list" and all(meets(inner, item) for item in value),
    }
    return all(
        tests[name](given)
        if name in tests
        else kind == "string" and any(ON_TEXT[name](each, it) for each in many(given))
        for name, given in rule.items()
    )


def argument_meets(name, constraint, value):
    for key in (part.replace("\0", ".") for part in name.replace("\\.", "\0").split(".")):
        if value is not None and not isinstance(value, dict):
            return False
        value = (value or {}).get(key)
    return meets(constraint, value)


def own(rule, principal, is_ban=False):
    """A permission or a ban, with this principal's name in it. The name must be a plain one."""
    kind, _, name = principal.partition(":")

    def fill(text, otherwise="\1"):  # which no call has
        if not isinstance(text, str):
            return [fill(item, otherwise) for item in text] if isinstance(text, list) else text
        return text.replace("{principal}", principal).replace("{user}", name if kind == "user" else otherwise)

    def constraint(stated):
        stated = dict(stated) if isinstance(stated, dict) else {"equals": stated}
        if stated.pop("placeholders", True) is False:
            return stated
        if kind != "user" and "{user}" in str(stated.get("none_of")):
            return {"one_of": [], "optional": stated.get("optional", False)}
        return {key: constraint(given) if key == "each" else fill(given) for key, given in stated.items()}

    made = {"resources": fill(rule["resources"], "*" if is_ban else "\1")} if "resources" in rule else {}
    return rule | made | {"args": {key: constraint(each) for key, each in rule.get("args", {}).items()}}


def closure(start, step):
    found = more = set(start)
    while more := {near for each in more for near in step(each)} - found:
        found = found | more
    return found


@dataclass
class World:
    """One tenant, in the words of the calls that made it. Times are plain numbers."""

    tenant: str = "tenant:acme"
    now: float = 0
    tools: dict = field(default_factory=dict)  # name -> resource (one field at most), args, recursive
    edges: dict = field(default_factory=dict)  # (source, relation, target, who made it) -> its times
    grants: dict = field(default_factory=dict)
    bans: dict = field(default_factory=dict)
    tasks: dict = field(
        default_factory=dict
    )  # id -> principal, agent, parent, scope, origin, expires_at, closed

    def live(self, edge):
        return edge.get("not_before", self.now) <= self.now < edge.get("expires_at", self.now + 1)

    def reach(self, name, relation, backwards=False):
        pairs = [(s, t) for (s, r, t, _), times in self.edges.items() if r == relation and self.live(times)]
        return closure([name], lambda at: [pair[not backwards] for pair in pairs if pair[backwards] == at])

    def actions(self, patterns):
        named = {name for each in many(patterns) if ":" in each for name in self.reach(each, "includes")}
        return [
            tool
            for tool in self.tools
            if f"tool:{tool}" in named or any(glob(p, tool) for p in many(patterns))
        ]

    def covers(self, patterns, resource):
        lineage = [resource] if patterns == "*" else self.reach(resource, "contains", backwards=True)
        return any(matches(pattern, name) for pattern in many(patterns) for name in lineage)

    def admits(self, permission, action, resource, args):
        return (
            action in self.actions(permission.get("actions", "*"))
            and self.covers(permission.get("resources", "*"), resource)
            and all(argument_meets(name, rule, args) for name, rule in permission.get("args", {}).items())
        )

    def expansions(self, name, ban):
        """What a tool might make of a name with stars, from the segments that the ban and edges name."""
        named = [
            *many(ban["resources"]),
            *(end for s, r, t, _ in self.edges if r == "contains" for end in (s, t)),
        ]
        parts = {part for each in named for part in segments(each.partition(":")[2])}
        choices = []
        for own in name.split("/"):
            filled = {part.replace("*", fill) for part in parts for fill in ("", "x", own.replace("*", ""))}
            fitting = [each for each in filled | {own.replace("*", "x")} if each and glob(own, each)]
            choices.append(fitting if "*" in own else [own])
        return map("/".join, product(*choices))

    def forbids(self, ban, action, resource):
        if "*" in resource:
            return any(self.forbids(ban, action, name) for name in self.expansions(resource, ban))
        kind, _, path = resource.partition(":")
        if re.match("(?:[A-Za-z]|UNC):/", path):
            patterns = [canonical(p.replace("*", "\u2217")) or p for p in many(ban["resources"])]
            path, below = from_windows(path).lower(), self.tools[action].get("recursive")
            names = [f"{kind}:{path}", f"{kind}:{path.partition(':')[2]}"]
            if any(matches(p.replace("\u2217", "*").lower(), n, below) for p in patterns for n in names):
                return action in self.actions(ban["actions"])
        if not self.tools[action].get("recursive"):
            return self.admits(ban, action, resource, {})
        known = {name for s, r, t, _ in self.edges if r == "contains" for name in (s, t)}
        inside = closure(
            [resource], lambda at: self.reach(at, "contains") | {n for n in known if matches(at + "/**", n)}
        )
        below = any(matches(p, name, or_below=True) for p in many(ban["resources"]) for name in inside)
        return action in self.actions(ban["actions"]) and (
            below or any(self.covers(ban["resources"], n) for n in inside)
        )

    def standing(self, rules, holder):
        groups = self.reach(holder, "member") if rules else ()
        return [rule for rule in rules.values() if self.live(rule) and rule["to"] in groups]

    def related(self, holder, action, resource):
        """Another source of standing rights, for a subclass to give."""
        return False

    def chain(self, task):
        return [*self.chain(self.tasks[task].get("parent")), self.tasks[task]] if task else []

    def check(self, subject, action, resource, task, args, holds=False):
        """The reason for a call. With `holds`, what may only be passed on counts too."""
        tool = self.tools.get(action, {})
        before, name, mode = re.fullmatch(r"([^{]*)\{?(\w*)([^}]*)\}?", tool.get("resource", "")).groups()
        value, given = args.get(name), resource and canonical(resource)
        values = [] if value is None else value if "[]" in mode and isinstance(value, list) else [value]
        fit = r"/.*" if ":abs" in mode else r"(?!\.$)[^/]+"
        made = [
            canonical(f"{before}{v}", stars=":abs" in mode)
            if type(v) in (str, int) and re.fullmatch(fit, str(v))
            else None
            for v in values
        ]
        unfit = value is not None and (not made or None in made or ("[]" in mode) != isinstance(value, list))
        if unfit or (resource is not None and not given) or (name and not made and not given):
            return "invalid_request"
        if action not in self.tools:
            return "unknown_tool"
        if "args" in tool and args.keys() - {*tool["args"], name}:
            return "unknown_argument"
        if made and given and given not in made:
            return "resource_mismatch"
        return self.walk(subject, action, made or [given or f"tool:{action}"], task, args, holds)

    def walk(self, subject, action, resources, task, args, holds):
        if task is None and subject.startswith("agent:"):
            return "task_required"
        if task is not None and task not in self.tasks:
            return "unknown_task"
        chain = self.chain(task)
        holders = [chain[0]["principal"], *(link["agent"] for link in chain)] if chain else [subject]
        human = chain[-1]["origin"] == "human" if chain else subject.startswith("user:")

        def gives(permissions, holder, resource):
            usable = [p for p in permissions if holds or holder != subject or not p.get("pass_only")]
            return any(
                self.admits(own(p, holders[0]), action, resource, args)
                for p in usable
                if human or not p.get("human_only")
            )

        pairs = [(holder, resource) for holder in holders for resource in resources]
        failures = {
            "not_assignee": lambda: holders[-1] != subject,
            "task_closed": lambda: any(link.get("closed") for link in chain),
            "task_expired": lambda: not all(map(self.live, chain)),
            "not_member": lambda: any(self.tenant not in self.reach(holder, "member") for holder in holders),
            "banned": lambda: any(
                self.forbids(own(b, holders[0], True), action, r)
                for h, r in pairs
                for b in self.standing(self.bans, h)
            ),
            "outside_scope": lambda: (
                not all(gives(t["scope"], t["agent"], r) for t in chain for r in resources)
            ),
            "no_grant": lambda: (
                not all(
                    gives(self.standing(self.grants, h), h, r) or self.related(h, action, r) for h, r in pairs
                )
            ),
        }
        return next((reason for reason, fails in failures.items() if fails()), "granted")
