"""A small client for the REST API."""

from faultledger.client.client import Client, Decision, Receipt, Rejected
from faultledger.client.errors import ServiceError, Unreachable

__all__ = ["Client", "Decision", "Receipt", "Rejected", "ServiceError", "Unreachable"]
