"""Alembic's entry point. `faultledger.store.admin.migrate` supplies the connection, inside its transaction and lock."""

from alembic import context
from alembic.operations import Operations

from faultledger_migrations import current, run_script

context.configure(connection=context.config.attributes["connection"], version_table_schema="ledger")
migration = context.get_context()
before = migration.get_current_revision()
context.run_migrations()
if migration.get_current_revision() != before:  # replacing a view locks it, so not at every start
    with Operations.context(migration):
        for script in current.scripts():
            run_script(script)
