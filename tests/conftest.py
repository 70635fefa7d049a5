"""Hypothesis profiles: the default repeats the same examples; HYPOTHESIS_PROFILE=long looks for new ones."""

import os

from hypothesis import HealthCheck, Phase, settings

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
repeatable = settings.get_profile("repeatable")
settings.register_profile("long", repeatable, derandomize=False, max_examples=3000, print_blob=True)
# tests.mutants asks only whether a property fails, so nothing is shrunk.
settings.register_profile("mutants", repeatable, phases=[Phase.explicit, Phase.generate])
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "repeatable"))
