"""Limits on analysis. A result that meets one says so."""

# Counted in steps, as for a handoff, so that an answer never depends on the machine's load.
ANALYSIS_STEPS = 20_000_000
NAMES_SET_ASIDE = 32  # made-up names that one search may misjudge
WIDENINGS_SHOWN = 50
DECISIONS_REPLAYED = 10_000
VALUES_SUGGESTED = 8
