"""A small tenant for the tests of enforcement."""

from narrowgate import Gate

SECRET = "s3cr3t-planted-9f41"


def world(tools, *, url=None, clock=None, tenant="acme", **bundle):
    """Alice and Bob each have a task for agent:bot, with every tool; Meg approves."""
    gate = Gate(url, tenant=tenant, clock=clock)
    people = ["user:alice", "user:bob"]
    gate.load(
        {
            "tenant": tenant,
            "principals": [*people, "user:meg", "agent:bot", "agent:helper"],
            "groups": {"group:manager": ["user:meg"]},
            "tools": tools,
            "grants": [
                {"id": name.partition(":")[2], "to": name, "actions": "*", "resources": "*"}
                for name in [*people, "agent:bot", "agent:helper"]
            ],
        }
    )
    for person in people:
        gate.start_task(principal=person, agent="agent:bot", scope="*", id=f"task:{person[5:]}")
    if bundle:
        activate(gate, **bundle)
    return gate


def activate(gate, version="1", **sections):
    gate.activate({"bundle": {"bundle_id": "rules", "version": version}, **sections})


def entry(mode="read", **more):
    fixed = {"owner": "ops", "transport": "mcp", "tool_principal": "svc", "risk_tier": "low"}
    return fixed | {"mode": mode, "network_access": "restricted", "allowed_egress": ["127.0.0.1"]} | more


def needs(owner="user", kind="oauth", connection="desk"):
    return {"connection_ref": connection, "credential_owner": owner, "credential_type": kind}


def bind(gate, holder, kind="oauth", connection="desk", **more):
    name = holder.partition(":")[2]
    given = {"credential_ref": f"{name}-key", "effective_principal_ref": f"desk:{name}"} | more
    return gate.bind_credential(connection, holder, credential_type=kind, **given)


def rule(checkpoint, predicate, action, **constraints):
    stated = {"checkpoint": checkpoint, "policy_requirement": "the_rule", "predicate": predicate}
    return [stated | {"action": action} | ({"constraints": constraints} if constraints else {})]


def approve(gate, approval_id):
    gate.resolve(approval_id, by="user:meg", decision="approved")


def records(gate, kind):
    """Oldest first."""
    return gate.log(kind=kind, limit=1000).records[::-1]


def outcomes(gate):
    return [record.outcome for record in records(gate, "outcome")]


def last_facts(gate, kind="authorize"):
    return records(gate, kind)[-1].details["facts"]
