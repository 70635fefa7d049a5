"""The bound on the work spent comparing scopes."""

from narrowgate.graph import limits


class TooComplex(Exception):
    """The search ran out of steps, so it proves nothing."""


class Work:
    def __init__(self, steps: int = limits.HANDOFF_STEPS) -> None:
        self.left = steps

    def spend(self, steps: int = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise TooComplex
