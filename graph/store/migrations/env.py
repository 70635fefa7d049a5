"""Run by Alembic, inside the transaction that `schema.migrate` was given."""

from alembic import context

from narrowgate.graph.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
