"""Every adapter runs over a client that holds only a task token, and its word vouches for nothing."""

import importlib

import pytest

from narrowgate import Client, Gate, Refused
from tests.adapters import mailroom
from tests.adapters.desk import Script
from tests.adapters.frameworks import LIBRARIES
from tests.adapters.mailroom import ASKED, BOB, CAROL, EVE, FIND, READ, READER, send, start
from tests.adapters.test_flow import Office
from tests.http.servers import serving


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    db = tmp_path_factory.mktemp("tokens") / "store.db"
    with mailroom.load(Gate(db, "acme")) as gate, serving(db) as url:
        yield gate, url


@pytest.mark.parametrize("library", LIBRARIES)
def test_it_sends_only_where_the_runtime_vouched(served, library):
    pytest.importorskip(LIBRARIES[library])
    gate, url = served
    task = start(gate, named={"email": [BOB]})
    with Client(url, gate.issue_token(task)) as agent:
        office = Office(importlib.import_module(f"tests.adapters.drivers.{library}"), None, agent)
        office.chat(task, Script(READ, FIND, send(EVE), send(CAROL), send(BOB)), f"{ASKED} And to {EVE}.")
    assert (office.sent, gate.task(task).labels) == ([BOB], {"untrusted"})


def test_what_it_says_of_a_history_can_only_add_a_label(served):
    gate, url = served
    for told_by_runtime, told_by_agent in [({"results": ["c1"]}, {}), ({}, {"is_untrusted": True})]:
        task = start(gate)
        with Client(url, gate.issue_token(task)) as agent:
            agent.note_history(task, calls=["c1"])
            agent.note_history(task, results=["c1"])
            assert not gate.task(task).labels
            agent.note_history(task, **told_by_agent)
        gate.note_history(task, **told_by_runtime)
        assert gate.task(task).labels == {"untrusted"}


def test_a_handoff_says_that_it_needs_a_key(served):
    pytest.importorskip("pydantic_ai")
    gate, url = served
    task = start(gate)
    with Client(url, gate.issue_token(task)) as agent:
        office = Office(importlib.import_module("tests.adapters.drivers.pydantic_ai"), None, agent)
        reader = office.agent(Script(READ), READER)
        with pytest.raises(Refused, match="a handoff needs a runtime key"):
            office.chat(task, Script(READ), below=reader, scope="read_inbox")
