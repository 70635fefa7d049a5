"""Small random models, and every call that can be made in one."""

from copy import deepcopy
from datetime import UTC, datetime, timedelta
from itertools import product

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from narrowgate import Gate, InvalidInput

START = datetime(2026, 6, 1, 9, tzinfo=UTC)
PEOPLE = ["user:a", "user:b", "service:s"]
AGENTS = ["agent:p", "agent:q"]
GROUPS = ["group:g", "group:h"]
TOOLS = ["read", "wipe"]
NAMES = ["doc:a", "doc:a/b", "doc:a/b/c", "doc:ab", "doc:b", "doc:b/b", "box:1", "box:2"]
PATTERNS = [*NAMES, "*", "*", "doc:*", "doc:**", "doc:a/**", "doc:a*", "doc:*/b", "box:*"]
PATTERNS += ["doc:{user}", "doc:{user}/**", "doc:*/{user}"]
CONSTRAINTS = [
    {"max": 1},
    {"max": 3},
    {"min": 1},
    {"one_of": [0, 2]},
    {"none_of": [2]},
    {"max": 1, "optional": True},
]
ARGS = [{}, {"n": 0}, {"n": 1}, {"n": 2}, {"n": 4}]
HOURS = [0, 1, 2]
RELATIONS = """model
  schema 1.1
type user
type agent
type box
  relations
    define viewer: [user, agent, user:*]
type doc
  relations
    define parent: [box]
    define blocked: [user]
    define viewer: ([user, agent] or viewer from parent) but not blocked
"""
randoms = st.randoms(use_true_random=True)


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # a world is drawn from one seed, which cannot shrink
        suppress_health_check=list(HealthCheck),
    )


class Clock:
    def __init__(self):
        self.now = START

    def __call__(self):
        return self.now


def hour(number):
    return START + timedelta(hours=number)


def loaded(model, url=None):
    clock = Clock()
    gate = Gate(url, clock=clock)
    gate.load(model)
    return gate, clock


def _sometimes(rng, chance, **fields):
    return fields if rng.random() < chance else {}


def _window(rng):
    return _sometimes(
        rng, 0.2, **{rng.choice(["not_before", "expires_at"]): hour(rng.choice([1, 2])).isoformat()}
    )


def _ban(rng):
    return {
        "to": rng.choice([*PEOPLE, *AGENTS, *GROUPS, *GROUPS, "tenant:t"]),
        "actions": rng.choice([*TOOLS, "*", "*", "role:r"]),
        "resources": rng.sample(PATTERNS, rng.choice([1, 1, 2])),
        **_window(rng),
    }


def _grant(rng):
    flags = _sometimes(rng, 0.15, human_only=True) | _sometimes(rng, 0.15, pass_only=True)
    return _ban(rng) | flags | _sometimes(rng, 0.4, args={"n": rng.choice(CONSTRAINTS)})


def _scope(rng):
    return [
        {"actions": rng.choice([*TOOLS, "*"])}
        | _sometimes(rng, 0.6, resources=rng.choice(PATTERNS))
        | _sometimes(rng, 0.3, args={"n": rng.choice(CONSTRAINTS)})
        | _sometimes(rng, 0.15, pass_only=True)
        for _ in range(rng.choice([1, 2]))
    ]


def _task(rng, number):
    child = {"id": f"task:{number}-child", "to": rng.choice(AGENTS), "scope": _scope(rng), "clip": True}
    return {
        "id": f"task:{number}",
        "principal": rng.choice(PEOPLE),
        "agent": rng.choice(AGENTS),
        "scope": _scope(rng),
        "ttl": rng.choice(["2h", "9h"]),
        "allow_same_scope": True,
        **_sometimes(rng, 0.6, delegations=[child]),
    }


def _tuple(rng):
    user, relation, target = rng.choice(
        [
            (rng.choice([*PEOPLE[:2], *AGENTS]), "viewer", rng.choice(NAMES)),
            (rng.choice([*PEOPLE[:2], "user:*"]), "viewer", "box:1"),
            ("box:1", "parent", rng.choice(NAMES[:3])),
            (rng.choice(PEOPLE[:2]), "blocked", rng.choice(NAMES[:3])),
        ]
    )
    return {"user": user, "relation": relation, "object": target}


def _toggle(items, item):
    items.remove(item) if item in items else items.append(item)


def _edit(rng, items, make):
    """Adds one, drops one, or changes one field of one."""
    how = rng.choice(["add", "drop", "alter", "alter"]) if items else "add"
    if how == "add":
        items.append(make(rng))
    elif how == "drop":
        items.pop(rng.randrange(len(items)))
    else:
        item, other = rng.choice(items), make(rng)
        key = rng.choice(sorted(item.keys() | other.keys()))
        item.update({key: other[key]}) if key in other else item.pop(key)


def mutated(rng, model, *, tasks=True):
    model = deepcopy(model)
    kinds = ["grant"] * 4 + ["ban"] * 3 + ["member"] * 2 + ["contains"] * 3 + ["includes", "tool"]
    match rng.choice(kinds + ["task"] * 2 * tasks + ["tuple"] * 4 * ("relations" in model)):
        case "grant":
            _edit(rng, model["grants"], _grant)
        case "ban":
            _edit(rng, model["bans"], _ban)
        case "member":
            _toggle(model["groups"][rng.choice(GROUPS[:1])], rng.choice([*PEOPLE, *AGENTS, GROUPS[1]]))
        case "contains":
            container, name = rng.sample([*NAMES, "box:1", "box:1", "box:2"], 2)
            existing = [(c, n) for c, names in model["resources"].items() for n in names]
            container, name = rng.choice(existing) if existing and rng.random() < 0.3 else (container, name)
            _toggle(model["resources"].setdefault(container, []), name)
        case "includes":
            _toggle(model["roles"]["role:r"], rng.choice(TOOLS))
        case "tool":
            model["tools"]["wipe"]["recursive"] ^= True
        case "tuple":
            tuples = model["relations"]["tuples"]
            _toggle(tuples, rng.choice(tuples) if tuples and rng.random() < 0.4 else _tuple(rng))
        case "task":
            number = rng.randrange(2)
            task = model["tasks"][number]
            key = rng.choice(["scope", "scope", "ttl", "agent", "principal"])
            task[key] = _task(rng, number)[key]
    return model


def world(rng):
    """A model that loads."""
    while True:
        model = {
            "tenant": "t",
            "principals": [*PEOPLE, *AGENTS],
            "groups": {group: rng.sample([*PEOPLE, *AGENTS], 3) for group in GROUPS},
            "resources": {},
            "tools": {"read": {"resource": "doc:{path:rel}"}, "wipe": {"recursive": True}},
            "roles": {"role:r": ["read"]},
            "grants": [_grant(rng) for _ in range(5)],
            "bans": [_ban(rng) for _ in range(rng.choice([0, 1, 2]))],
            "tasks": [_task(rng, number) for number in range(2)],
        }
        model["grants"] += [
            {"to": agent, "actions": "*", "resources": "*"} for agent in AGENTS if rng.random() < 0.6
        ]
        if rng.random() < 0.4:
            tuples = {str(fact): fact for fact in (_tuple(rng) for _ in range(6))}
            model["relations"] = {"model": RELATIONS, "tuples": list(tuples.values())}
            model["tools"]["read"]["requires"] = "viewer"
        for _ in range(8):
            model = mutated(rng, model)
        if loads(model):
            return model


def loads(model):
    try:
        loaded(model)[0].close()
    except InvalidInput:
        return False
    return True


def everyone():
    """Each subject with each task, whether or not they go together."""
    tasks = [f"task:{number}{suffix}" for number in range(2) for suffix in ("", "-child")]
    return [*product([*PEOPLE, *AGENTS], [None]), *product(AGENTS, tasks)]


def allowed_calls(gate):
    callers = [(name, None) for name in PEOPLE] + [(task.agent, task.id) for task in gate.tasks()]
    return {
        (subject, task, action, resource, args.get("n"))
        for (subject, task), action, args in product(callers, TOOLS, ARGS)
        for resource in gate.filter(subject, action, NAMES, task, args)
    }
