"""No call costs more, and no gate holds more, for what has ended. Cost is counted in SQLite's own steps."""

import gc
import itertools
import json
import sys
from collections import Counter
from contextlib import closing
from functools import partial

import pytest

from narrowgate import Gate
from narrowgate.api.gate import overviews
from narrowgate.api.gate.serving import ServedGate, ServedStore
from narrowgate.api.http.answers import answer
from narrowgate.api.wire.operation import OPERATIONS
from narrowgate.graph.audit import search, standing  # noqa: F401 (so that their pages are made small)
from narrowgate.graph.base import limits
from narrowgate.graph.base.caller import Caller
from narrowgate.graph.base.times import parse_moment
from tests.http.conftest import Clock, support_model

SCOPE = [{"actions": "refund", "resources": "customer:17"}]
FEW, MANY = 40, 80  # rounds; even the few make more than any call may read
numbers = itertools.count()


@pytest.fixture
def small_bounds(monkeypatch):
    monkeypatch.setattr(limits, "DECISIONS_REPLAYED", 10)
    monkeypatch.setattr(overviews, "_REJECTIONS_READ", 10)
    monkeypatch.setattr("narrowgate.graph.engine.engine._EDGES_WORTH_A_LOAD", 10)
    for name, module in list(sys.modules.items()):
        if name.startswith("narrowgate.graph.store.") and hasattr(module, "PAGE"):
            monkeypatch.setattr(module, "PAGE", 10)


def start(gate):
    return gate.start_task(principal="user:alice", agent="agent:triage", scope=SCOPE, ttl="1h")


def refund(gate, task, amount):
    return gate.authorize("agent:triage", "refund", task=task, args={"order_id": 900, "amount": amount})


def live_a_little(gate):
    task = start(gate)
    gate.delegate(
        task, by="agent:triage", to="agent:billing", scope={"actions": "refund", "resources": "order:900"}
    )
    gate.complete(refund(gate, task, 1), "succeeded")
    for amount in (300, 301):
        gate.resolve(refund(gate, task, amount).approval_id, by="user:mia", decision="rejected")
    gate.close_task(task)
    gate.revoke_key(gate.create_key("runtime"))
    gate.revoke(gate.grant(to="user:bob", actions="refund", resources=f"order:{next(numbers)}"))
    return task


def page(gate, name, query):
    caller = Caller("admin")
    return json.loads(answer(OPERATIONS[name], query.encode(), gate, caller, None).body)


def steps(connection, call):
    counter = itertools.count()
    connection._raw.set_progress_handler(lambda: next(counter) < 0, 1)
    call()
    connection._raw.set_progress_handler(None, 1)
    return next(counter)


def costs_after(rounds, db):
    clock, model = Clock(), support_model("acme")
    with ServedGate(db, "acme", clock) as gate, Gate(db, "acme", clock) as idle:
        gate.load(model)
        key = gate.create_key("runtime").key
        assert idle.check("user:alice", "search_docs")
        ended = [live_a_little(gate) for _ in range(rounds)][-1]
        gate.log(action="refund")  # the first search files the log
        waiting = refund(gate, task := start(gate), 300).approval_id
        middle = page(gate, "approvals", "state=&limit=15")["cursor"]
        calls = {
            "a task and all else that a round does": lambda: live_a_little(gate),
            "a check in an ended task": lambda: gate.check("agent:triage", "refund", task=ended),
            "a first page of approvals": lambda: page(gate, "approvals", "state=rejected&limit=10"),
            "a later page of any state": lambda: page(gate, "approvals", f"state=&limit=10&cursor={middle}"),
            "pending approvals": gate.approvals,
            "the console's request": lambda: overviews.requests(gate, [waiting]),
            "the console's inbox": lambda: overviews.waiting(gate, "user:mia"),
            "the console's tree": lambda: overviews.task_tree(gate),
            "keys": lambda: page(gate, "keys", ""),
            "tasks": lambda: page(gate, "tasks", ""),
            "bundles": gate.bundles,
            "ended tasks": lambda: gate.ended_tasks(limit=10),
            "rights": gate.rights,
            "changes": lambda: gate.changes(limit=10),
            "the log": lambda: gate.log(limit=10),
            "a task's log": lambda: gate.log(task=task),
            "who_can": lambda: gate.who_can("search_docs"),
            "what_can": lambda: gate.what_can("agent:triage", task),
            "lint": gate.lint,
            "preview": lambda: gate.preview(model | {"principals": [*model["principals"], "user:new"]}),
            "load": lambda: gate.load(model | {"principals": [*model["principals"], "user:new"]}),
        }
        store = ServedStore(str(db))
        costs = {
            "an idle gate": steps(idle._connection, lambda: idle.check("user:alice", "search_docs")),
            "a key of a tenant that is not loaded": steps(
                store._connection, lambda: store.identify(key, parse_moment(clock()))
            ),
        }
        store.close()
        return costs | {name: steps(gate._connection, call) for name, call in calls.items()}


def test_calls_cost_the_same_after_twice_the_past(tmp_path, small_bounds):
    few, many = (costs_after(rounds, tmp_path / f"{rounds}.db") for rounds in (FEW, MANY))
    assert all(few.values())
    assert {name: (few[name], cost) for name, cost in many.items() if cost > 1.1 * few[name] + 30} == {}


def test_a_conversation_and_a_key_set_cost_the_same_after_many_renewals(tmp_path):
    clock, desk = Clock(), {"principal": "user:alice", "agent": "agent:triage", "scope": SCOPE}
    with (
        Gate(tmp_path / "s.db", "acme", clock) as gate,
        closing(ServedStore(str(tmp_path / "s.db"))) as store,
    ):
        gate.load(support_model("acme") | {"profiles": {"desk": desk}})
        go_on, costs = partial(gate.start_task, profile="desk", conversation="one"), []
        for renewals in (2, 20):
            for _ in range(renewals):
                clock.advance(hours=2)
                task = go_on()
                gate.rotate_signing_key()
            key_set = partial(store.public_keys, "acme", parse_moment(clock()))
            assert (go_on().id, key_set()) == (task.id, gate.jwks())
            costs.append((steps(gate._connection, go_on), steps(store._connection, key_set)))
    assert costs[0] == costs[1]


def reachable(root):
    """The objects, and the entries of containers, that something holds."""
    found, seen, queue = Counter(), {id(root)}, [root]
    for each in queue:
        found[type(each).__name__] += 1 + (len(each) if isinstance(each, dict | list | set) else 0)
        for held in gc.get_referents(each):
            if id(held) not in seen and not isinstance(held, type | type(gc) | type(reachable)):
                seen.add(id(held))
                queue.append(held)
    return found


@pytest.mark.parametrize("watched", ["the writer", "another gate"])
def test_a_gate_keeps_nothing_of_what_has_ended(tmp_path, watched):
    clock = Clock()
    with Gate(tmp_path / "s.db", "acme", clock) as gate, Gate(tmp_path / "s.db", "acme", clock) as other:
        gate.load(support_model("acme"))
        held = []
        for rounds in (10, 25):
            for _ in range(rounds):
                live_a_little(gate)
                for each in (gate, other):
                    assert each.check(
                        "agent:triage", "refund", None, start(gate), {"order_id": 900, "amount": 1}
                    )
                clock.advance(hours=2)  # those two expire
            held.append(reachable(gate if watched == "the writer" else other).total())
        assert held[1] < held[0] + 25


def test_pages_of_approvals_join_up_in_every_state(store_url):
    with Gate(store_url, "acme", Clock()) as gate:
        gate.load(support_model("acme"))
        task = start(gate)
        asked = [refund(gate, task, 300 + number).approval_id for number in range(12)]
        for approval in asked[::3]:
            gate.resolve(approval, by="user:mia", decision="approved")
        for state, wanted in (("", asked), ("approved", asked[::3]), ("used", [])):
            pages = [page(gate, "approvals", f"state={state}&limit=2")]
            while cursor := pages[-1]["cursor"]:
                pages.append(page(gate, "approvals", f"state={state}&limit=2&cursor={cursor}"))
            assert [item["id"] for each in pages for item in each["items"]] == wanted
            assert len(pages) == max(1, len(wanted) // 2)
            assert [approval.id for approval in gate.approvals(state or None)] == wanted


def test_pages_of_tasks_join_up_and_each_describes_only_its_own(monkeypatch):
    with Gate(clock=Clock()) as gate:
        gate.load(support_model("acme") | {"tasks": []})
        started, built, describe = [start(gate).id for _ in range(9)], [], gate._described
        monkeypatch.setattr(gate, "_described", lambda *given: (built.append(1), describe(*given))[1])
        pages = [page(gate, "tasks", "limit=3")]
        assert len(built) == 4  # one more shows that there is another page
        gate.close_task(started[0])
        while cursor := pages[-1]["cursor"]:
            pages.append(page(gate, "tasks", f"agent=agent:triage&limit=3&cursor={cursor}"))
        assert [item["id"] for each in pages for item in each["items"]] == started
