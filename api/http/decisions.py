"""A decision as JSON. `Decision.to_dict` copies everything, which would cost several checks."""

from functools import lru_cache

from pydantic_core import to_json

from narrowgate.graph import times
from narrowgate.graph.access.callers import Caller
from narrowgate.graph.decision import Decision
from narrowgate.graph.edges import Edge, Link


def decision_json(decision: Decision, caller: Caller) -> bytes:
    record = decision._record
    get = record.get
    fields = {
        "id": decision.id,
        "outcome": record["outcome"],
        "allowed": decision.allowed,
        "reason": get("reason"),
        "message": get("message"),
        "subject": get("subject"),
        "action": get("action"),
        "resource": get("resource"),
        "task": get("task"),
        "args": get("args", {}),
        "facts": get("facts", {}),
        "trace_id": get("trace_id"),
        "principal": get("principal"),
        "resources": get("resources", ()),
        "tenant": decision.tenant,
        "revision": get("revision"),
        "checked_at": times.to_text(decision._at),
        "constraints": get("constraints", ()),
        "approval_id": get("approval_id"),
        "policy": get("policy", ()),
        "capability": get("capability"),
    }
    # The path holds the scopes of the tasks above and the principal's grants, which are not a token's to see.
    path = b"" if caller.token else b",".join(map(_link_json, decision._path))
    return b'%b,"path":[%b]}' % (to_json(fields)[:-1], path)


@lru_cache(maxsize=8192)
def _link_json(edge: Edge) -> bytes:
    return to_json(Link.of(edge).to_dict())
