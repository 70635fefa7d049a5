"""Narrowgate, embedded in a Python program."""

from narrowgate.api.enforce.guard import GuardCalls
from narrowgate.api.gate.access import AccessCalls
from narrowgate.api.gate.analysis import AnalysisCalls
from narrowgate.api.gate.audit import AuditCalls
from narrowgate.api.gate.checks import CheckCalls
from narrowgate.api.gate.credentials import CredentialCalls
from narrowgate.api.gate.models import ModelCalls
from narrowgate.api.gate.policy import PolicyCalls
from narrowgate.api.gate.relations import RelationCalls
from narrowgate.api.gate.rights import RightsCalls
from narrowgate.api.gate.tasks import TaskCalls


class Gate(
    CheckCalls,
    TaskCalls,
    RightsCalls,
    ModelCalls,
    PolicyCalls,
    RelationCalls,
    AuditCalls,
    AnalysisCalls,
    AccessCalls,
    CredentialCalls,
    GuardCalls,
):
    """One tenant's authorization graph. Safe to share between threads.

    Bad input to anything but a check raises InvalidInput, and changes nothing.
    """
