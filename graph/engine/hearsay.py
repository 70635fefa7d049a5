"""Whether what the gate is being told is only an agent's word, as when it comes with a task token.

INVARIANT(word-gives-nothing): an agent's word may restrict its run, and never gives it anything.
"""

from contextvars import ContextVar

IS_HEARSAY = ContextVar("narrowgate_is_hearsay", default=False)
