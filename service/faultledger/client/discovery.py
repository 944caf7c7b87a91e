"""Finds the service: from arguments, else the environment, else the file that `faultledger up` writes."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from faultledger.client.in_cluster import published_service
from faultledger.data_folder import CONNECTION_FILE, default_data_dir
from faultledger.errors import UserError
from faultledger.kubernetes_api import is_in_pod


class Credential(Protocol):
    """A token that may change while a client runs."""

    def current(self) -> str: ...

    def renew(self, refused: str) -> bool:
        """Called after a 401. True if there is now another token to try."""


@dataclass(frozen=True)
class Address:
    """It is a `Credential` too."""

    url: str
    token: str = field(repr=False)
    ca_file: str | None = None  # of a local `faultledger up`: the authority of its certificate,
    public_url: str | None = None  # and its URL for other machines
    token_file: Path | None = None  # The kubelet replaces a pod's token before it expires.
    authority: str | None = field(default=None, repr=False)  # in PEM, as the Helm chart publishes it

    def current(self) -> str:
        return _read_token(self.token_file) if self.token_file else self.token

    def renew(self, refused: str) -> bool:
        return self.current() != refused


def find_service(url: str | None = None, token: str | None = None) -> Address:
    url = url or os.environ.get("FAULTLEDGER_URL")
    token = token or os.environ.get("FAULTLEDGER_TOKEN")
    file = None
    if not token and (named := os.environ.get("FAULTLEDGER_TOKEN_FILE")):
        token = _read_token(file := Path(named))
    if url:
        found = _local_service_at(_checked(url.strip()))
    elif file and is_in_pod():
        published = published_service()
        found = Address(published.url, "", authority=published.authority or None)
    else:
        found = _local_service()
    if not (token := token or found.token):
        raise UserError(f"no token for {found.url}: set FAULTLEDGER_TOKEN")
    return replace(found, url=_checked(found.url), token=_checked_token(token), token_file=file)


def _read_token(file: Path) -> str:
    try:
        return _checked_token(file.read_text("utf-8-sig", errors="replace"), f"in {file}")
    except OSError as error:
        raise UserError(f"cannot read the token in {file} (FAULTLEDGER_TOKEN_FILE): {error.strerror}") from None


def _local_service() -> Address:
    path = default_data_dir() / CONNECTION_FILE
    try:
        connection = json.loads(path.read_bytes())
        url = connection["api_url"].rstrip("/")
        return Address(url, connection["token"], connection.get("ca_file"), connection.get("public_url"))
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(
            f"found no service: there is no {path}. Start one with `faultledger up`, name its folder in "
            "FAULTLEDGER_DATA_DIR, or set FAULTLEDGER_URL and FAULTLEDGER_TOKEN"
        ) from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. Set FAULTLEDGER_URL and FAULTLEDGER_TOKEN") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{path} is damaged: `faultledger up` writes it again when it starts") from None


def _local_service_at(url: str) -> Address:
    """The local service's token and authority count for the local service only."""
    with suppress(UserError, RuntimeError):  # the latter: an account with no home
        if url in ((local := _local_service()).url, local.public_url):
            return replace(local, url=url)
    return Address(url, "")


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid or "@" in parts.netloc or parts.query or parts.fragment:
        raise UserError("the service's URL (FAULTLEDGER_URL) must look like https://HOST:PORT, with no password")
    return url.rstrip("/")


def _checked_token(token: str, where: str = "(FAULTLEDGER_TOKEN)") -> str:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise UserError(f"the token {where} is blank, or has characters that no token has")
    return token
