"""An authorization graph for AI agents, in which a handoff can only narrow rights.

The names here are the public interface. Everything in the subpackages is internal, unless the docs name it.
Each is imported at its first use, so that a short-lived process pays only for what it needs.
"""

from importlib import import_module

TYPE_CHECKING = False  # importing typing would slow every hook

_EXPORTS = {
    "api.client": ["AsyncClient", "Client"],
    "api.enforce": ["ApprovalRequired", "Denied"],
    "api.gate": ["Gate"],
    "api.gate.tenants": ["Tenants"],
    "graph.audit.explanation": ["Explanation"],
    "graph.base.decision": ["Decision"],
    "graph.base.errors": ["InvalidInput", "NarrowgateError", "Refused", "Unavailable"],
    "graph.base.task": ["Task"],
    "graph.base.terms": ["CredentialBinding"],
    "graph.bundles.trajectory": ["evaluate_trajectory"],
    "graph.bundles.trajectory_types": [
        "TrajectoryApproval",
        "TrajectoryDecision",
        "TrajectoryPolicy",
        "TrajectoryRequest",
        "TrajectoryRule",
        "TrajectorySnapshot",
    ],
    "graph.relations": ["UserList"],
    "graph.warrants.holder": ["HolderKey"],
    "graph.warrants.verifier": ["Verifier"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from narrowgate.api.client import AsyncClient as AsyncClient
    from narrowgate.api.client import Client as Client
    from narrowgate.api.enforce import ApprovalRequired as ApprovalRequired
    from narrowgate.api.enforce import Denied as Denied
    from narrowgate.api.gate import Gate as Gate
    from narrowgate.api.gate.tenants import Tenants as Tenants
    from narrowgate.graph.audit.explanation import Explanation as Explanation
    from narrowgate.graph.base.decision import Decision as Decision
    from narrowgate.graph.base.errors import InvalidInput as InvalidInput
    from narrowgate.graph.base.errors import NarrowgateError as NarrowgateError
    from narrowgate.graph.base.errors import Refused as Refused
    from narrowgate.graph.base.errors import Unavailable as Unavailable
    from narrowgate.graph.base.task import Task as Task
    from narrowgate.graph.base.terms import CredentialBinding as CredentialBinding
    from narrowgate.graph.bundles.trajectory import evaluate_trajectory as evaluate_trajectory
    from narrowgate.graph.bundles.trajectory_types import TrajectoryApproval as TrajectoryApproval
    from narrowgate.graph.bundles.trajectory_types import TrajectoryDecision as TrajectoryDecision
    from narrowgate.graph.bundles.trajectory_types import TrajectoryPolicy as TrajectoryPolicy
    from narrowgate.graph.bundles.trajectory_types import TrajectoryRequest as TrajectoryRequest
    from narrowgate.graph.bundles.trajectory_types import TrajectoryRule as TrajectoryRule
    from narrowgate.graph.bundles.trajectory_types import TrajectorySnapshot as TrajectorySnapshot
    from narrowgate.graph.relations import UserList as UserList
    from narrowgate.graph.warrants.holder import HolderKey as HolderKey
    from narrowgate.graph.warrants.verifier import Verifier as Verifier
else:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
