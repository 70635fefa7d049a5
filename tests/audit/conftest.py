from tests.audit.archives import small_steps  # noqa: F401
from tests.cli.conftest import run  # noqa: F401
