"""The limits of the service."""

BODY_BYTES = 8 * 2**20  # a model or a bundle may be as large as a file
BATCH_CHECKS = 1_000
DEFAULT_PAGE = 100
IDLE_SECONDS = 15 * 60  # after which a node drops a tenant
SHUTDOWN_SECONDS = 30
