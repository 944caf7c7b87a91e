"""Tables and queries. Postgres is the only truth."""
