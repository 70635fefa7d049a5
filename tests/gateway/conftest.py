import os

import pytest

os.environ["FASTMCP_CHECK_FOR_UPDATES"] = "off"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def _desks():
    from tests.gateway.desk import serving_desk

    with serving_desk() as first, serving_desk() as second:
        yield first, second


@pytest.fixture
def desk(_desks):
    return _desks[0].reset()


@pytest.fixture
def second_desk(_desks):
    return _desks[1].reset()
