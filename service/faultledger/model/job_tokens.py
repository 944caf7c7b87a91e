"""A job's token that a scheduler signs with its own. Making one takes no request, and nothing is stored of it."""

import hashlib
import hmac
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated

from msgspec import DecodeError, Meta, Struct, json

PATTERN = re.compile(r"flj_([A-Za-z0-9_-]{1,1200})\.([0-9a-f]{64})")
KEY_ID_BYTES = 8  # of the digest of the signer's secret, which is the key. The other 24 stay secret

_UnixTime = Annotated[int, Meta(ge=0, lt=2**35)]


class JobClaims(Struct, frozen=True, forbid_unknown_fields=True):
    key_id: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
    cluster: str
    job: Annotated[str, Meta(pattern=r"^slurm-[0-9]{1,10}\Z")]
    issued: _UnixTime
    expires: _UnixTime
    user: str | None


def sign(secret: str, cluster: str, job: str, issued: int, expires: int, user: str | None) -> str:
    key = hashlib.sha256(secret.encode()).digest()
    claims = JobClaims(key[:KEY_ID_BYTES].hex(), cluster, job, issued, expires, user)
    return _signed(urlsafe_b64encode(json.encode(claims)).decode().rstrip("="), key)


def claims_of(token: str) -> JobClaims | None:
    """What it says of itself, which counts only if `is_signed_with` the key that it names."""
    found = PATTERN.fullmatch(token)
    try:
        return json.decode(urlsafe_b64decode(found[1] + "=="), type=JobClaims) if found else None
    except (ValueError, DecodeError):
        return None


def is_signed_with(token: str, key: bytes) -> bool:
    found = PATTERN.fullmatch(token)
    return found is not None and hmac.compare_digest(token, _signed(found[1], key))


def _signed(body: str, key: bytes) -> str:
    return f"flj_{body}.{hmac.digest(key, body.encode(), 'sha256').hex()}"
