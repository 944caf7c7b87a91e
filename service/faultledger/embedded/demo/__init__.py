"""The synthetic cluster of `faultledger up --demo`."""
