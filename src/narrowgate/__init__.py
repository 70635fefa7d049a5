"""An authorization graph for AI agents, in which a handoff can only narrow rights.

The names here are the public interface. Everything in the subpackages is internal, unless the docs name it.
"""

from narrowgate.api.gate import Gate
from narrowgate.graph.decision import Decision, Outcome
from narrowgate.graph.errors import InvalidInput, NarrowgateError, Refused, Unavailable, Witness
from narrowgate.graph.explanation import Explanation
from narrowgate.graph.loading import LoadReport
from narrowgate.graph.task import Task

__all__ = [
    "Decision",
    "Explanation",
    "Gate",
    "InvalidInput",
    "LoadReport",
    "NarrowgateError",
    "Outcome",
    "Refused",
    "Task",
    "Unavailable",
    "Witness",
]
