"""The same calls get the same decisions, with or without archiving in between."""

import random

import pytest

from narrowgate import Gate, InvalidInput, Refused
from tests.audit.archives import assert_whole, small_steps  # noqa: F401
from tests.audit.support import Clock
from tests.rules.flow_support import MAIL
from tests.rules.test_spending import DAILY, trajectory

PEOPLE = ["pat@other.example", "kim@other.example"]
MODEL = MAIL | {"tools": MAIL["tools"] | {"send": {"trusted": True, "contained": True}}}
LIMITS = trajectory(DAILY, DAILY | {"rule_id": "run", "window": "task", "limit": "130"})


class World:
    """Two gates on one store, so that streams interleave and each often has to catch up."""

    def __init__(self, url, clock):
        self.gates, self.decisions = [Gate(url, "acme", clock) for _ in range(2)], []
        self.gates[0].load(MODEL)
        header = {"bundle_id": "b", "version": "1", "owner_team": "t"}
        self.gates[0].activate({"bundle": header, "trajectory_policy": LIMITS})

    def take(self, gate, operation, *given, **options):
        gate = self.gates[gate]
        try:
            if operation == "authorize":
                self.decisions.append(made := gate.authorize(*given, **options))
                return made.outcome, made.reason, made.principal
            if operation == "reconcile":
                return gate.reconcile(self.decisions[given[0]], given[1])
            if operation == "complete":
                return gate.complete(self.decisions[given[0]], given[1])
            if operation == "resolve":
                return gate.resolve(self.decisions[given[0]].approval_id or "none", **options).state
            made = getattr(gate, operation)(*given, **options)
            return made and (made.state, made.labels)
        except Refused as refusal:
            return refusal.reason
        except InvalidInput as error:
            return "was_archived" if "was archived" in str(error) else "invalid"


def next_step(rng, tasks, decisions):
    task, roll = rng.choice(tasks[-5:] if rng.random() < 0.8 else tasks), rng.random()
    new = {"id": f"task:{len(tasks)}", "scope": "*", "budget": {"steps": rng.choice([3, 20])}}
    if roll < 0.12 or len(tasks) == 1:
        tasks.append(new["id"])
        more = rng.choice([{}, {"continues": task}, {"continues": task}, {"named": {"email": PEOPLE[0]}}])
        terms = {"principal": "user:alice", "agent": "agent:mail", "ttl": rng.choice(["3h", "9d"])}
        return ("start_task",), new | terms | more | {"allow_same_scope": True}
    if roll < 0.19:
        tasks.append(new["id"])
        return ("delegate", task), new | {
            "by": "agent:mail",
            "to": "agent:mail",
            "ttl": rng.choice(["1h", "2d"]),
        }
    if roll < 0.25:
        return ("close_task", task), {}
    if roll < 0.45 and decisions:
        recent = rng.randrange(max(0, decisions - 4), decisions)
        if roll < 0.3:
            return ("resolve", recent), {"by": "user:alice", "decision": "approved", "remember": roll < 0.28}
        operation = rng.choice(["complete", "complete", "reconcile"])
        return (operation, recent, rng.choice(["succeeded", "failed", "unknown"])), {}
    tool, args = rng.choice(
        [
            ("read_inbox", {}),
            ("send_email", {"to": rng.choice(PEOPLE), "body": "hello"}),
            ("send", {"amount": 45}),
            ("write_draft", {"idempotency_key": f"key-{rng.randrange(4)}"}),
        ]
    )
    return ("authorize", "agent:mail", tool, None, task, args), {}


@pytest.mark.usefixtures("small_steps")
@pytest.mark.parametrize("seed", range(4))
def test_archiving_changes_no_decision(tmp_path, seed):
    rng, clock, tasks, moved = random.Random(seed), Clock(), ["task:never"], 0
    plain, kept = World(tmp_path / "plain.db", clock), World(tmp_path / "kept.db", clock)
    for turn in range(220):
        clock.advance(minutes=rng.choice([0, 0, 1, 1, 20, 20, 600]))
        if rng.random() < 0.08:
            moved += (
                rng.choice(kept.gates).archive(keep=rng.choice(["1s", "1h", "1d"]), to=tmp_path / "old").tasks
            )
        (call, options), gate = next_step(rng, tasks, len(plain.decisions)), rng.randrange(2)
        answer = kept.take(gate, *call, **options)
        if answer in ("task_archived", "was_archived"):
            continue  # refused, so it is not put to the other
        expected = plain.take(gate, *call, **options)
        is_an_ended_approval = call[0] == "resolve" and answer == "invalid" and expected != "approved"
        assert answer == expected or is_an_ended_approval, (turn, call, options)
    assert moved and assert_whole(kept.gates[0], tmp_path / "old")
    for gate in (*plain.gates, *kept.gates):
        gate.close()
