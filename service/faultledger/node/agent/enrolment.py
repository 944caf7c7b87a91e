"""Trades the fleet's enrolment secret for a token of this node alone, and keeps that in the agent's folder."""

import hashlib
import logging
import secrets
import threading
from pathlib import Path

from msgspec import Struct

from faultledger.client import Client, ServiceError
from faultledger.client.client import segment
from faultledger.node.saved import SavedFile

FILE_NAME = "token.json"

log = logging.getLogger(__name__)


class _KeptTokens(Struct):
    cluster: str = ""
    node: str = ""
    token: str = ""
    offered: str = ""  # the next one, which the service may or may not have taken


class Enrolment:
    """A `Credential`. The agent makes the secret and saves it before it asks, so a lost answer loses nothing."""

    def __init__(self, enroller: Client, node: str, folder: Path) -> None:
        self._enroller, self._lock = enroller, threading.Lock()
        self._file = SavedFile(folder / FILE_NAME, _KeptTokens, "the agent enrols again", mode=0o600)
        kept = self._file.load()
        # A disk that was cloned from another node's has that node's token.
        is_own = (kept.cluster, kept.node) == (enroller.cluster, node)
        is_intact = all(
            each.isascii() and each.isprintable() and " " not in each for each in (kept.token, kept.offered)
        )
        self._kept = kept if is_own and is_intact else _KeptTokens(enroller.cluster, node)

    def current(self) -> str:
        if not self._kept.token:
            self.renew("")
        return self._kept.token

    def renew(self, refused: str) -> bool:
        """A refused token stays in use until another is taken: by it the service knows that the node is not silent."""
        with self._lock:
            kept = self._kept
            if kept.token == refused:  # or else another thread has renewed it
                kept.offered = kept.offered or "fl_" + secrets.token_urlsafe(32)
                self._file.save(kept)
                self._offer(kept.offered)
                kept.token, kept.offered = kept.offered, ""
                self._file.save(kept)
                log.info("enrolled as node %s", kept.node)
        return True

    def _offer(self, secret: str) -> None:
        body = {"sha256": hashlib.sha256(secret.encode()).hexdigest()}
        try:
            self._enroller.request("PUT", f"nodes/{segment(self._kept.node)}/token", json=body, repeatable=True)
        except ServiceError as error:
            raise ServiceError(f"cannot enrol: {error}", error.status, error.problem) from None
