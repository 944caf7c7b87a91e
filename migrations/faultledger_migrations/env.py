"""Alembic's entry point. `faultledger.store.admin.migrate` supplies the connection, inside its transaction and lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="ledger")
context.run_migrations()
