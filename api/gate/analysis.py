"""Gate's calls that ask who can do what."""

from narrowgate.api.gate.base import GateBase


class AnalysisCalls(GateBase):
    pass
