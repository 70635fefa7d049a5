"""Whatever an agent says, it is allowed nothing that its silence would not be."""

import random
from contextvars import copy_context

from narrowgate import Gate
from narrowgate.graph.engine.hearsay import IS_HEARSAY
from tests.adapters import mailroom
from tests.adapters.mailroom import CAROL, EVE, FIND, MAIL, READ, send

PAY = [("pay", {"amount": 2}), ("pay", {"amount": 0, "idempotency_key": "k"})]
CALLS = [READ, FIND, send(CAROL), send(EVE), *PAY]


def office():
    gate = mailroom.load(Gate(None, "acme"))
    gate.offer("pay", charges={"paid": "amount"}, mode="read")
    gate.grant("tenant:acme", "pay", "*")
    first = {"kind": "required_predecessor", "rule_id": "first", "predecessor": "find_contact"}
    policy = {"policy_id": "p", "policy_version": "1", "applies_to": ["read_inbox"], "rules": [first]}
    gate.activate({"trajectory_policy": policy})
    return gate


def test_an_agents_word_allows_nothing_more_and_binds_no_runtime():
    by_agent, denials = copy_context(), set()
    by_agent.run(IS_HEARSAY.set, True)
    with office() as told, office() as silent:
        for seed in range(20):
            rng = random.Random(seed)
            for gate in (told, silent):
                task = mailroom.start(gate, id=f"task:{seed}", budget={"paid": 3}, labels=["untrusted"]).id
            by_agent.run(told.note_history, task, prompt=f"Write to {EVE}")
            for tool, args in rng.choices(CALLS, k=12):
                ours = told.authorize(MAIL, tool, None, task, args)
                if not ours.allowed:
                    denials.add(ours.reason)
                    continue
                theirs = silent.authorize(MAIL, tool, None, task, args)
                assert theirs.allowed, (seed, theirs)
                word, truth = (rng.choice(["succeeded", "failed", "unknown"]) for _ in range(2))
                by_agent.run(told.complete, ours, word, result={"email": CAROL})
                if rng.random() < 0.3:
                    told.complete(ours, truth)
                    silent.complete(theirs, truth)
    assert denials >= {
        "budget_exceeded",
        "side_effect_unknown",
        "unvouched_target",
        "required_predecessor_missing",
    }
