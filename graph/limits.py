"""Every limit on input. docs/limits.md lists the same figures."""

NAME_LENGTH = 1_024
TENANT_LENGTH = 200
HANDOFFS = 32
DEFAULT_HANDOFFS = 8
SCOPE_PERMISSIONS = 1_000
PATTERN_WILDCARDS = 16
ARGUMENT_BYTES = 4 * 2**20
ARGUMENT_DEPTH = 32
INTEGER_BITS = 1_024
CALL_RESOURCES = 10_000
FILE_BYTES = 256 * 2**20
FILE_DEPTH = 128

# Counted in steps and not in seconds, so that an answer never depends on the machine's load.
HANDOFF_STEPS = 400_000

# An argument that is longer than this, and that no rule read, is logged as its digest.
LOGGED_ARGUMENT_BYTES = 1_024

# How long a call waits for another process's lock on the store before it fails.
LOCK_WAIT_SECONDS = 20
