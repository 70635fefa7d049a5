"""Gate's calls that read and verify the log."""

from narrowgate.api.gate.base import GateBase


class AuditCalls(GateBase):
    pass
