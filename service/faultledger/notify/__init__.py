"""Tells programs and people of decisions: `faultledger follow` and `faultledger page`."""
