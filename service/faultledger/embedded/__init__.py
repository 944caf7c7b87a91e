"""The whole service on one machine, with its own Postgres and Redis: what `faultledger up` runs."""
