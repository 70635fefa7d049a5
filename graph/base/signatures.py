"""How everything is signed. This imports joserfc, which would slow every command, so import it late."""

from typing import Final

from joserfc.jwa import EdDSAAlgorithm, JWSAlgModel
from joserfc.jws import JWSRegistry

CURVE: Final = "Ed25519"
ALGORITHM = "EdDSA"  # RFC 9864 prefers the curve's name, which PyJWT and others do not know


class _EdDSA(EdDSAAlgorithm):
    security_warning = ""  # that RFC's objection is that the name leaves the curve open, and ours is fixed


class Registry(JWSRegistry):
    """joserfc's algorithms, without its warning at each use of EdDSA."""

    def get_alg(self, name: str) -> JWSAlgModel:
        return _EdDSA() if name == ALGORITHM and name in (self.allowed or ()) else super().get_alg(name)


REGISTRY = Registry(algorithms=[ALGORITHM, CURVE])
"""The first release called the algorithm by its curve, and what it signed still verifies."""
