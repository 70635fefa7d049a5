"""`@gate.guard`, for Gate and Client alike."""


class GuardCalls:
    pass
