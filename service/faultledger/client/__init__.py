"""A small client for the REST API, and the loop of a training job's agent."""

from faultledger.client.agent import Agent, Failed
from faultledger.client.client import Client, Decision, Receipt
from faultledger.client.errors import ServiceError, Unreachable
from faultledger.model.answers import Rejected

__all__ = ["Agent", "Client", "Decision", "Failed", "Receipt", "Rejected", "ServiceError", "Unreachable"]
