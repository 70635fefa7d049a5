"""Agents on the desk, in any one of the frameworks."""

import importlib
from dataclasses import dataclass

import pytest

from tests.adapters.desk import BILLING, TRIAGE

LIBRARIES = {
    "langchain": "langchain",
    "langchain_async": "langchain",
    "pydantic_ai": "pydantic_ai",
    "openai_agents": "agents",
}


def only(*names):
    return pytest.mark.parametrize("team", names, indirect=True)


in_each = only(*LIBRARIES)


def to(agent, **args):
    """A model's call of a handoff."""
    return f"transfer_to_{agent.partition(':')[2]}", {"request": "see to it"} | args


@dataclass
class Team:
    driver: object
    desk: object

    @classmethod
    def of(cls, name, desk):
        pytest.importorskip(LIBRARIES[name])
        return cls(importlib.import_module(f"tests.adapters.drivers.{name}"), desk)

    def guard(self, subject=TRIAGE, **options):
        return self.desk.guard(self.driver, subject, **options)

    def agent(self, script, subject=TRIAGE, below=None, to=BILLING, **terms):
        """An agent with every tool, and with a handoff to `below`."""
        guard = self.guard(subject)
        handoffs = [guard.handoff(below, to=to, **terms)] if below else []
        return self.driver.agent(guard, script, self.desk.tools(guard), handoffs)

    def run(self, agent, **options):
        with self.desk.acting():
            return self.driver.run(agent, **options)

    def resume(self, agent, paused, **options):
        with self.desk.acting():
            return self.driver.resume(agent, paused, **options)
