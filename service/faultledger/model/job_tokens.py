"""A job's token that a scheduler signs with its own. Making one takes no request, and nothing is stored of it."""

import hashlib
import hmac
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import TYPE_CHECKING, Annotated

from msgspec import DecodeError, Meta, Struct, json

if TYPE_CHECKING:  # imported late, since the node's artifact only reads claims, and does not have it
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

PATTERN = re.compile(r"flj_([A-Za-z0-9_-]{1,1200})\.([0-9a-f]{128})")
KEY_ID_BYTES = 8  # of the digest of the signer's secret

_UnixTime = Annotated[int, Meta(ge=0, lt=2**35)]


class JobClaims(Struct, frozen=True, forbid_unknown_fields=True):
    key_id: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
    cluster: str
    job: Annotated[str, Meta(pattern=r"^slurm-[0-9]{1,10}\Z")]
    issued: _UnixTime
    expires: _UnixTime
    user: str | None


def sign(secret: str, cluster: str, job: str, issued: int, expires: int, user: str | None) -> str:
    key_id = hashlib.sha256(secret.encode()).digest()[:KEY_ID_BYTES].hex()
    body = urlsafe_b64encode(json.encode(JobClaims(key_id, cluster, job, issued, expires, user))).rstrip(b"=")
    return f"flj_{body.decode()}.{_private_key(secret).sign(body).hex()}"


def claims_of(token: str) -> JobClaims | None:
    """What it says of itself, which counts only if `is_signed_with` the key that it names."""
    found = PATTERN.fullmatch(token)
    try:
        return json.decode(urlsafe_b64decode(found[1] + "=="), type=JobClaims) if found else None
    except (ValueError, DecodeError):
        return None


def public_key_of(secret: str) -> bytes:
    """All that the service stores to check signatures, so a reader of the database can make none."""
    return _private_key(secret).public_key().public_bytes_raw()


def is_signed_with(token: str, public_key: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    body, _, signature = token.removeprefix("flj_").partition(".")
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(bytes.fromhex(signature), body.encode())
    except (InvalidSignature, ValueError):
        return False
    return True


def _private_key(secret: str) -> "Ed25519PrivateKey":
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    return Ed25519PrivateKey.from_private_bytes(hmac.digest(secret.encode(), b"job tokens", "sha256"))
