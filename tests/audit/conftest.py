from tests.cli.conftest import run  # noqa: F401
from tests.databases import postgres_url, store_url  # noqa: F401
