from tests.databases import postgres_url, store_url  # noqa: F401
