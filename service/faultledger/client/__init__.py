"""A small client for the REST API, and the loop of a training job's agent."""

from faultledger.client.agent import Agent, Failed
from faultledger.client.client import Client, Decision, Receipt, Rejected
from faultledger.client.errors import ServiceError, Unreachable

__all__ = ["Agent", "Client", "Decision", "Failed", "Receipt", "Rejected", "ServiceError", "Unreachable"]
