"""Finds the service: from arguments, else the environment, else the file that `faultledger up` writes."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from faultledger.data_folder import CONNECTION_FILE, default_data_dir
from faultledger.errors import UserError


@dataclass(frozen=True)
class Address:
    url: str
    token: str = field(repr=False)
    ca_file: str | None = None  # of a local `faultledger up`: the authority of its certificate,
    public_url: str | None = None  # and its URL for other machines


def find_service(url: str | None = None, token: str | None = None) -> Address:
    url = url or os.environ.get("FAULTLEDGER_URL")
    token = token or os.environ.get("FAULTLEDGER_TOKEN")
    found = _local_service_at(_checked(url.strip())) if url else _local_service()
    if not (token := token or found.token):
        raise UserError(f"no token for {found.url}: set FAULTLEDGER_TOKEN")
    return replace(found, url=_checked(found.url), token=_checked_token(token))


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


def _checked_token(token: str) -> str:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise UserError("the token (FAULTLEDGER_TOKEN) is blank, or has characters that no token has")
    return token
