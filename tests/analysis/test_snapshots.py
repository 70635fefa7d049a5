"""A call that writes nothing takes no write lock, and is not confused by what is written meanwhile."""

from contextlib import closing

import pytest

from narrowgate import Gate, Refused
from narrowgate.graph.base import limits
from narrowgate.graph.changes import loading, profiles
from narrowgate.graph.engine.snapshot import Snapshot
from narrowgate.graph.store.connection import connect
from tests.http.conftest import Clock, support_model

MODEL = support_model("acme")
WIDER = MODEL | {"grants": [*MODEL["grants"], {"to": "user:mia", "actions": "search_docs", "resources": "*"}]}


def test_questions_are_answered_while_another_holds_the_write_lock(store_url, monkeypatch):
    monkeypatch.setattr(limits, "LOCK_WAIT_SECONDS", 0.5)
    with Gate(store_url, "acme") as gate, closing(connect(store_url)) as writer:
        gate.load(MODEL)
        gate.authorize("agent:triage", "refund", task="task:ticket-42", args={"order_id": 900, "amount": 300})
        (bundle,) = gate.bundles()
        with writer.transaction("acme", durable=False):
            assert gate.preview(WIDER).verdict == "widens"
            assert gate.diff_bundle(bundle.id, bundle.version, bundle.version).verdict == "no_change"
            assert gate.who_can("search_docs")
            assert gate.what_can("user:alice")
            assert isinstance(gate.lint(), list)


def test_a_preview_is_of_the_moment_at_which_it_began(store_url, monkeypatch):
    with Gate(store_url, "acme") as gate, Gate(store_url, "acme") as other:
        gate.load(MODEL | {"tasks": []})
        expected, load = gate.preview(WIDER), loading.load

        def overtaken(*given):
            monkeypatch.setattr(loading, "load", load)
            other.load(
                MODEL | {"grants": MODEL["grants"][1:], "principals": [*MODEL["principals"], "user:new"]}
            )
            return load(*given)

        monkeypatch.setattr(loading, "load", overtaken)
        found = gate.preview(WIDER)
        assert (found.verdict, found.added, found.ended) == (expected.verdict, expected.added, expected.ended)


def test_a_preview_knows_what_was_archived_as_a_load_does(store_url, tmp_path):
    clock, scope = Clock(), [{"actions": "search_docs"}]
    model = MODEL | {
        "profiles": {"desk": {"principal": "user:alice", "agent": "agent:triage", "scope": scope}}
    }
    with Gate(store_url, "acme", clock) as gate:
        gate.load(model)
        for task in ("task:ticket-42", gate.start_task(profile="desk", conversation="one")):
            gate.close_task(task)
        clock.advance(days=100)
        assert gate.archive(keep="90d", to=tmp_path / "old").tasks >= 2

        assert (gate.preview(model).added, gate.load(model).added) == ([], [])
        still = Snapshot(gate._engine)
        asked = profiles.FromProfile(profile="desk", conversation="one")
        with pytest.raises(Refused, match="was archived"):
            profiles.going_on(still.draft().graph, still, asked, still.now)
