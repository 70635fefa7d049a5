"""Random parts of a small tenant. Names are few, so that they collide.

Rights drawn blindly almost never line up down a chain, so most are drawn to admit one of a few favourite
calls, and most calls are a favourite or a near miss.
"""

from hypothesis import strategies as st

from tests.properties.reference import own

# Hypothesis chooses, records and shrinks the seeds. Drawing each name through it costs more than the engine.
randoms = st.randoms(use_true_random=True)

TENANT = "tenant:acme"
PEOPLE = ["user:ann", "user:bob", "svc:cron"]
AGENTS = ["agent:a", "agent:b", "agent:c", "agent:d"]
GROUPS = ["group:g", "group:h", "group:i"]
ROLES = ["role:r", "role:s"]
DOCS = ["doc:1", "doc:2", "doc:é", "doc:ann", "doc:bob"]
BOXES = ["box:1", "box:2", "box:svc:cron"]
FILES = ["file:/", "file:/a", "file:/a/b", "file:/a/b/c", "file:/ab", "file:C:/a/b"]
RESOURCES = DOCS + BOXES + FILES
ODD_RESOURCES = ["file://a/./b/", "doc:e\u0301", "file:a/b", "file:/a/../b", "doc:*", "Doc:1", "doc:"]
ODD_RESOURCES += ["file:c:\\a\\b", "file:C:\\A\\b.", "file:/a/{b}"]
STARRED_PATHS = ["/*", "/a*", "/*b", "/a/*", "/*/b", "/a/*/c", "/a/x*", "/a/**"]
WILDCARDS = [
    "doc:*",
    "box:*",
    "file:**",
    "file:/a/**",
    "file:/*",
    "file:/a*",
    "file:**/b",
    "file:/*/b/*",
    "file:C:/a/**",
    "file:/a/{{*}}",
    "tool:*",
    "doc:{user}",
    "doc:*{user}",
    "box:{principal}",
]

DECLARED = ["n", "s", "o", "p.q"]
TOOLS = {  # each with the ways in which it may be defined
    "read": [{}, {"resource": "doc:{id}"}],
    "read_all": [{"resource": "file:{paths[]:abs}", "args": DECLARED}, {"args": DECLARED}],
    "wipe": [{"resource": "file:{path:abs}", "recursive": True}, {"recursive": True}],
}
ACTIONS = [*TOOLS, *ROLES, "read*", "*"]

VALUES = {
    "n": [None, 0, 1, 1.0, 5, 5.5, 10, -1, 1e23, True, "1", [1], [1, 9], []],
    "s": [
        *[None, "", "ab", "é", "e\u0301", 1, "/a/b", "/ab", "/a/../b", "x@a.example", "x@xa.example"],
        *["ann", "bob", "svc:cron", "/ann/a", "{user}"],
        *["https://w.a.example/v1/x", "https://w.a.example/v1/%2e%2e/x", "https://w.a.example:8/v1"],
        *[
            "https://x@w.a.example/v1",
            "https://w.a.example/v11",
            "192.0.2.1",
            "::ffff:192.0.2.1",
            "192.0.3.1",
        ],
    ],
    "o": [None, {}, {"force": True}, {"force": False}, {"force": 0}, "force"],
    "p.q": [None, 1, 9],
}
CONSTRAINTS = {
    "n": [
        *[1, [1], {"one_of": [0, 1, "1"]}, {"none_of": [1, 5]}, {"max": 5}, {"min": 1}, {"min": 0, "max": 1}],
        *[{"min": 10**23}, {"max": 5, "optional": True}, {"absent": True}, {"each": {"max": 5}}],
        *[{"each": 1, "optional": True}, {"max_length": 1}, {"one_of": [1, 5, 5.5]}, {"max": 10}, {"min": 0}],
    ],
    "s": [
        *["é", {"none_of": "é"}, {"glob": ["a*", "*b"]}, {"max_length": 2}, {"path_under": "/a"}],
        *[{"url_under": "https://*.a.example/v1"}, {"email_domain": "a.example"}, {"cidr": "192.0.2.0/24"}],
        *["{user}", {"none_of": "{user}"}, {"one_of": ["{principal}", "{user}", "ab"], "optional": True}],
        *[{"path_under": ["/{user}", "/a"]}, {"equals": "{user}", "placeholders": False}],
    ],
    "o.force": [False, {"absent": True}, {"equals": True, "optional": True}],
    "p\\.q": [{"max": 5}, {"absent": True}],
}


def some(rng, items, most=2):
    return rng.sample(list(items), min(len(items), rng.randint(1, most)))


def chance(rng, percent):
    return rng.randrange(100) < percent


def any_args(rng):
    return {name: rng.choice(values) for name, values in VALUES.items() if chance(rng, 70)}


def any_call(rng):
    return rng.choice(list(TOOLS)), rng.choice(RESOURCES), any_args(rng)


def near(rng, call):
    """The call, or one that differs in one thing."""
    action, resource, args = call
    if chance(rng, 50):
        return call
    name = rng.choice(list(VALUES))
    field, value = rng.choice(
        [("id", 1), ("id", "2"), ("id", "a/b"), ("id", True), ("path", "/a"), ("path", "a"), ("extra", 1)]
        + [("paths", paths) for paths in (["/a/b"], ["/a", "/ab"], ["/a/b", "/a/b/c"], [], "/a")]
        + [("path", rng.choice(STARRED_PATHS)), ("paths", some(rng, STARRED_PATHS))]
    )
    return rng.choice(
        [
            (rng.choice([*TOOLS, "other"]), resource, args),
            (action, rng.choice(RESOURCES), args),
            (action, rng.choice([*RESOURCES, *ODD_RESOURCES, None]), args),
            (action, resource, args | {name: rng.choice(VALUES[name])}),
            (action, rng.choice([resource, None, None]), args | {field: value}),
        ]
    )


def permission(rng, world, call=None, *, resources=60):
    """With a call, one that admits it as things stand, if any can."""

    def admits(part):
        return any(world.admits(own(part, name), *call) for name in PEOPLE[:2])

    def fitting(items, part):
        fit = [item for item in items if call and admits(part(item))]
        return rng.choice(fit or items)

    made = {"actions": [fitting(ACTIONS, lambda action: {"actions": action})]}
    made["actions"] += some(rng, TOOLS) * chance(rng, 20)
    if chance(rng, resources):
        made["resources"] = [fitting([*RESOURCES, *WILDCARDS, "*"], lambda pattern: {"resources": pattern})]
        made["resources"] += some(rng, RESOURCES + WILDCARDS) * chance(rng, 30)
    for name in some(rng, CONSTRAINTS) * chance(rng, 35):
        rule = fitting(CONSTRAINTS[name], lambda rule, name=name: {"args": {name: rule}})
        if not call or admits({"args": {name: rule}}):
            made.setdefault("args", {})[name] = rule
    return made | {"pass_only": True} if chance(rng, 7) else made
