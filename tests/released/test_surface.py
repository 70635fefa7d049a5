"""A program written against a release keeps working."""

import pytest

from tests.released import surface


@pytest.fixture(scope="module")
def current():
    try:
        return surface.current()
    except ImportError as error:
        pytest.skip(f"the whole surface needs every extra: {error}")


def test_nothing_that_was_released_has_changed(current):
    assert sorted(surface.recorded() - current) == []


def test_all_that_is_public_is_recorded(current):
    assert sorted(current - surface.recorded()) == [], "if it is meant, run python -m tests.released.surface"
