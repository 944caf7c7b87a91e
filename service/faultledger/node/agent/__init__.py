"""`faultledger agent`: the daemon, its journal and its connection to the service."""
