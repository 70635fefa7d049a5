"""Limits on relation models and queries."""

RELATION_MODEL_BYTES = 2**20
RELATION_MODEL_PARTS = 100_000
RELATION_NESTING = 32
RELATION_CONDITIONS = 1_000
STORE_CHECK_ASSERTIONS = 10_000

# Counted in steps, each about one tuple or rule looked at, so that an answer never depends on load.
RELATION_CHECK_STEPS = 250_000  # from each end
RELATION_LIST_STEPS = 5_000_000
