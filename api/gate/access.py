"""Gate's calls that manage the keys and tokens of the service."""

from narrowgate.api.gate.base import GateBase


class AccessCalls(GateBase):
    pass
