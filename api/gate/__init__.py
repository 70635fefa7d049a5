"""Narrowgate, embedded in a Python program."""

from narrowgate.api.gate.checks import CheckCalls
from narrowgate.api.gate.models import ModelCalls
from narrowgate.api.gate.policy import PolicyCalls
from narrowgate.api.gate.relations import RelationCalls
from narrowgate.api.gate.rights import RightsCalls
from narrowgate.api.gate.tasks import TaskCalls


class Gate(CheckCalls, TaskCalls, RightsCalls, ModelCalls, PolicyCalls, RelationCalls):
    """One tenant's authorization graph. Safe to share between threads.

    Bad input to anything but a check raises InvalidInput, and changes nothing.
    """
