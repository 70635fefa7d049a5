"""OpenFGA's files: stores, models and tuples."""

from narrowgate.loaders.fga.assertions import Assertion, AssertionResult, FgaTest, run_test
from narrowgate.loaders.fga.models import parse_model, read_model
from narrowgate.loaders.fga.store import FgaStore, is_store, read_store

__all__ = [
    "Assertion",
    "AssertionResult",
    "FgaStore",
    "FgaTest",
    "is_store",
    "parse_model",
    "read_model",
    "read_store",
    "run_test",
]
