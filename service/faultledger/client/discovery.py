"""Finds the service: from arguments, else the environment, else the file that `faultledger up` writes."""

import json
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from faultledger.data_folder import CONNECTION_FILE, default_data_dir
from faultledger.errors import UserError


@dataclass(frozen=True)
class Address:
    url: str
    token: str = field(repr=False)


def find_service(url: str | None = None, token: str | None = None) -> Address:
    url = url or os.environ.get("FAULTLEDGER_URL")
    token = token or os.environ.get("FAULTLEDGER_TOKEN")
    if not url:
        local = _local_service()
        url, token = local.url, token or local.token
    url = _checked(url.strip())
    return Address(url, _checked_token(token or _local_token_for(url)))


def _local_service() -> Address:
    path = default_data_dir() / CONNECTION_FILE
    try:
        connection = json.loads(path.read_bytes())
        return Address(connection["api_url"].rstrip("/"), connection["token"])
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(
            f"found no service: there is no {path}. Start one with `faultledger up`, name its folder in "
            "FAULTLEDGER_DATA_DIR, or set FAULTLEDGER_URL and FAULTLEDGER_TOKEN"
        ) from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. Set FAULTLEDGER_URL and FAULTLEDGER_TOKEN") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{path} is damaged: `faultledger up` writes it again when it starts") from None


def _local_token_for(url: str) -> str:
    """The local service's token goes to the local service only."""
    try:
        local = _local_service()
    except UserError:
        local = None
    if local is None or local.url != url:
        raise UserError(f"no token for {url}: set FAULTLEDGER_TOKEN")
    return local.token


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid or "@" in parts.netloc or parts.query or parts.fragment:
        raise UserError("the service's URL (FAULTLEDGER_URL) must look like https://HOST:PORT, with no password")
    return url.rstrip("/")


def _checked_token(token: str) -> str:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise UserError("the token (FAULTLEDGER_TOKEN) is blank, or has characters that no token has")
    return token
