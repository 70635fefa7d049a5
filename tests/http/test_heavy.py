"""A heavy request is answered by a process of its own, just as the worker would have answered it."""

import sys

import pytest

from narrowgate.api.http import apart
from tests.http.conftest import support_model


@pytest.fixture
def processes(monkeypatch):
    started, run = [], apart.subprocess.run
    monkeypatch.setattr(apart.subprocess, "run", lambda *a, **k: (started.append(a), run(*a, **k))[1])
    return started


def with_people(gate, count):
    model = support_model(gate.tenant)
    return {
        "source": model | {"principals": [*model["principals"], *(f"user:{n:0100}" for n in range(count))]}
    }


def test_only_a_large_load_is_done_apart_and_it_has_the_callers_name_and_the_clock(
    server, gate, admin, processes
):
    for count, started in ((1, 0), (3_000, 1)):
        answer = server.ask(admin, "POST /v1/models", json=with_people(gate, count))
        assert (answer.status_code, len(processes)) == (200, started)
    assert len(answer.json()["added"]) == 2_999
    large, small = gate.changes(limit=2).changes
    assert (large.actor, large.at) == (small.actor, small.at)
    assert "user:mia" in large.actor
    check = server.ask(
        admin, "POST /v1/check", json={"subject": f"user:{2_999:0100}", "action": "search_docs"}
    )
    assert check.json()["reason"] == "no_grant"


@pytest.mark.parametrize("source", ["sound", "a path"])
def test_a_preview_of_a_large_graph_has_the_same_answer_apart(
    server, gate, admin, processes, monkeypatch, source
):
    sound = with_people(gate, 2)["source"]
    body = {"source": {"sound": sound, "a path": "model.yaml"}[source]}
    here = server.ask(admin, "POST /v1/models/preview", json=body)
    monkeypatch.setattr(apart, "LARGE_GRAPH_EDGES", 1)
    there = server.ask(admin, "POST /v1/models/preview", json=body)
    assert (there.status_code, there.json(), len(processes)) == (here.status_code, here.json(), 1)
    assert here.status_code == (200 if source == "sound" else 400)


def test_no_process_starts_for_a_caller_without_the_role(server, gate, runtime, processes):
    assert server.ask(runtime, "POST /v1/models", json=with_people(gate, 3_000)).status_code == 403
    assert not processes


def test_a_process_that_cannot_start_is_a_503_and_changes_nothing(server, gate, admin, monkeypatch, tmp_path):
    before = gate.changes()
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert server.ask(admin, "POST /v1/models", json=with_people(gate, 3_000)).status_code == 503
    assert gate.changes() == before


@pytest.mark.parametrize(
    ("route", "asked"),
    [
        ("POST /v1/analysis/who-can", {"json": {"action": "search_docs", "limit": 1}}),
        ("GET /v1/analysis/blast-radius", {"params": {"name": "agent:triage"}}),
        ("GET /v1/changes", {"params": {"revision": 1}}),
        ("GET /v1/tasks", {}),
    ],
)
def test_a_question_that_proves_long_has_the_same_answer_apart(
    server, gate, admin, processes, monkeypatch, route, asked
):
    monkeypatch.setattr(apart, "LONG_CPU_SECONDS", 60)
    here = server.ask(admin, route, **asked)
    assert (here.status_code, processes) == (200, [])
    monkeypatch.setattr(apart, "LONG_CPU_SECONDS", 0)
    assert (server.ask(admin, route, **asked).json(), len(processes)) == (here.json(), 1)
    assert server.ask(admin, "POST /v1/models", json=with_people(gate, 1)).status_code == 200
    assert len(processes) == 1
