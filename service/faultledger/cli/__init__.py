"""The `faultledger` command."""
