import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from joserfc.jwk import OKPKey

from narrowgate import Gate, HolderKey, Verifier
from narrowgate.graph.warrants import format

AUDIENCE, ROOT = "billing-api", "task:root"
REFUND = {"order_id": 900, "amount": 40}
SCOPE = [{"actions": ["read", "refund"], "resources": "customer:17"}]
MODEL = {
    "tenant": "acme",
    "principals": ["user:alice", "user:bob", "agent:a", "agent:b"],
    "groups": {"group:leads": ["user:alice"], "group:agents": ["agent:a", "agent:b"]},
    "resources": {"customer:17": ["order:900", "order:901"], "customer:18": ["order:950"]},
    "tools": {
        "read": {"resource": "order:{order_id}", "mode": "read", "trusted": True},
        "refund": {"resource": "order:{order_id}", "charges": {"refunded": "amount"}},
        "erase": {},
    },
    "grants": [
        {"id": "leads", "to": "group:leads", "actions": "*", "resources": "customer:*"},
        {"id": "agents", "to": "group:agents", "actions": "*", "resources": "*"},
    ],
}


class Desk:
    """A gate with one task, a holder and a verifier, all on one clock."""

    def __init__(self, **changes):
        self.now = datetime(2026, 6, 1, 9, tzinfo=UTC)
        self.gate = Gate(clock=self.clock)
        self.gate.load(MODEL | changes)
        self.key, self.verifier = self.new_key(), self.new_verifier()

    def clock(self):
        return self.now

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    def new_key(self):
        return HolderKey(clock=self.clock)

    def new_verifier(self, **options):
        return Verifier(self.gate.jwks(), **{"audience": AUDIENCE, "clock": self.clock} | options)

    def start(self, scope=SCOPE, **terms):
        return self.gate.start_task(principal="user:alice", agent="agent:a", scope=scope, **terms)

    def issue(self, task=None, **terms):
        return self.gate.issue_warrant(
            task or self.start(), audience=AUDIENCE, holder=self.key.public, **terms
        )

    def check(self, warrant, action="refund", args=REFUND, key=None, resource=None):
        proof = (key or self.key).prove(warrant, action, args, resource=resource)
        return self.verifier.check(warrant, action, args, proof=proof, resource=resource)

    def activate(self, **sections):
        self.gate.activate({"bundle": {"bundle_id": "rules", "version": "1"}, **sections})


@pytest.fixture
def new_desk():
    made = []
    yield lambda **changes: made.append(Desk(**changes)) or made[-1]
    for each in made:
        each.gate.close()


@pytest.fixture
def desk(new_desk):
    return new_desk()


def decoded(part, segment=1):
    return json.loads(base64.urlsafe_b64decode(part.split(".")[segment] + "=="))


def encoded(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


def signed(kind, claims, key):
    return format.sign(kind, claims, OKPKey.import_key(key.private))


def link(warrant, giver, receiver, scope, **changes):
    """Signed as it is, with none of the checks of `hand_on`."""
    last = warrant.rpartition("~")[2]
    above = decoded(last)
    claims = {name: above[name] for name in ("jti", "iat", "exp", "del_max_depth")} | {
        "cnf": {"jkt": format.thumbprint_of(receiver.public)},
        "par_hash": format.hash_of(last.rpartition(".")[0]),
        "del_depth": above["del_depth"] + 1,
        "scope": scope,
    }
    return f"{warrant}~{signed(format.LINK, claims | changes, giver)}"


def proof_for(warrant, key, genuine, action="refund", args=REFUND, resource=None):
    """For any text at all, as `prove` would make it if it took that for the `genuine` warrant."""
    claims = decoded(key.prove(genuine, action, args, resource=resource))
    return signed(format.PROOF, claims | {"ath": format.hash_of(warrant)}, key)


def rule(predicate, action, checkpoint="tool_execution", **more):
    return {
        "checkpoint": checkpoint,
        "policy_requirement": "r",
        "predicate": predicate,
        "action": action,
        **more,
    }
