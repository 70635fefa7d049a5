"""An authorization graph for AI agents, in which a handoff can only narrow rights.

The names here are the public interface. Everything in the subpackages is internal, unless the docs name it.
"""

from narrowgate.api.gate import Gate
from narrowgate.graph.approval import Approval
from narrowgate.graph.bundle_versions import BundleVersion
from narrowgate.graph.decision import Decision, Outcome
from narrowgate.graph.errors import InvalidInput, NarrowgateError, Refused, Unavailable, Witness
from narrowgate.graph.explanation import Explanation
from narrowgate.graph.loading import LoadReport
from narrowgate.graph.policy.trajectory import (
    TrajectoryApproval,
    TrajectoryDecision,
    TrajectoryPolicy,
    TrajectoryRequest,
    TrajectoryRule,
    TrajectorySnapshot,
    evaluate_trajectory,
)
from narrowgate.graph.relations import UserList
from narrowgate.graph.task import Task

__all__ = [
    "Approval",
    "BundleVersion",
    "Decision",
    "Explanation",
    "Gate",
    "InvalidInput",
    "LoadReport",
    "NarrowgateError",
    "Outcome",
    "Refused",
    "Task",
    "TrajectoryApproval",
    "TrajectoryDecision",
    "TrajectoryPolicy",
    "TrajectoryRequest",
    "TrajectoryRule",
    "TrajectorySnapshot",
    "Unavailable",
    "UserList",
    "Witness",
    "evaluate_trajectory",
]
