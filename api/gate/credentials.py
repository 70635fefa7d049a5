"""Gate's calls that bind credentials to tools, by reference."""

from narrowgate.api.gate.base import GateBase


class CredentialCalls(GateBase):
    pass
