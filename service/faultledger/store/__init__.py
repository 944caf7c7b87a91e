"""Every query, in a file for each table or family of tables. Postgres is the only truth.

The tables are declared in `faultledger_migrations.current.tables`. A statement that reads several in one snapshot lives
with the one that it is about. The two write paths, appending and folding, are hand-written calls of SQL functions, and
so is the backfill; every other query is built with SQLAlchemy Core and run by `sql.Query`.
"""
