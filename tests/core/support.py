"""A person and two agents who may do anything, in memory."""

from narrowgate import Gate

U, A, B = "user:u", "agent:a", "agent:b"


def world(resources="*", clock=None, url=None, tenant="t", log="sync", **grant):
    """`resources` and `grant` shape the person's grant, whose id is `u`."""
    gate = Gate(url, tenant, clock, log=log)
    gate.load({"tenant": tenant, "principals": [U, A, B], "tools": ["read", "send"]})
    gate.grant(id="u", to=U, actions="*", resources=resources, **grant)
    for agent in (A, B):
        gate.grant(to=agent, actions="*", resources="*")
    return gate


def root_task(gate, scope="*", **options):
    return gate.start_task(principal=U, agent=A, scope=scope, **options)
