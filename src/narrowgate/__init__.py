"""An authorization graph for AI agents, in which a handoff can only narrow rights.

The names here are the public interface. Everything in the subpackages is internal, unless the docs name it.
"""

from narrowgate.api.client import AsyncClient, Client
from narrowgate.api.enforce import ApprovalRequired, Denied
from narrowgate.api.gate import Gate
from narrowgate.graph.access.keys import ApiKey
from narrowgate.graph.access.tokens import TokenClaims
from narrowgate.graph.analysis.results import (
    Access,
    BlastRadius,
    Diff,
    Flip,
    LintFinding,
    Right,
    Rights,
    Suggestion,
    Widening,
)
from narrowgate.graph.approval import Approval
from narrowgate.graph.audit.results import (
    Change,
    ChangePage,
    Checkpoint,
    LogPage,
    LogRecord,
    Replay,
    Verification,
)
from narrowgate.graph.bundle_versions import BundleVersion
from narrowgate.graph.credentials import CredentialBinding
from narrowgate.graph.decision import Decision, Outcome
from narrowgate.graph.edges import Link
from narrowgate.graph.errors import Fault, InvalidInput, NarrowgateError, Refused, Unavailable, Witness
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
from narrowgate.graph.terms import Terms

__all__ = [
    "Access",
    "ApiKey",
    "Approval",
    "ApprovalRequired",
    "AsyncClient",
    "BlastRadius",
    "BundleVersion",
    "Change",
    "ChangePage",
    "Checkpoint",
    "Client",
    "CredentialBinding",
    "Decision",
    "Denied",
    "Diff",
    "Explanation",
    "Fault",
    "Flip",
    "Gate",
    "InvalidInput",
    "Link",
    "LintFinding",
    "LoadReport",
    "LogPage",
    "LogRecord",
    "NarrowgateError",
    "Outcome",
    "Refused",
    "Replay",
    "Right",
    "Rights",
    "Suggestion",
    "Task",
    "Terms",
    "TokenClaims",
    "TrajectoryApproval",
    "TrajectoryDecision",
    "TrajectoryPolicy",
    "TrajectoryRequest",
    "TrajectoryRule",
    "TrajectorySnapshot",
    "Unavailable",
    "UserList",
    "Verification",
    "Widening",
    "Witness",
    "evaluate_trajectory",
]
