"""The certificate of `up`'s API: the site's, or one from an authority of its own, which clients then trust."""

import ssl
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from faultledger import files
from faultledger.embedded.options import SiteCertificate, as_address
from faultledger.errors import UserError

_AUTHORITY_LASTS = timedelta(days=30 * 365)  # a new one has to be taken to every node
_LASTS, _RENEW_BEFORE = timedelta(days=365), timedelta(days=120)
_BACKDATED = timedelta(days=365)  # a node's clock may be wrong


class ServerIdentity(NamedTuple):
    pem: bytes  # the certificate's chain, and its key
    ca_file: str | None


def site_identity(given: SiteCertificate) -> ServerIdentity:
    try:
        pem = Path(given.cert).read_bytes() + b"\n" + Path(given.key).read_bytes()
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(given.cert, given.key, password="")
    except OSError as error:
        raise UserError(
            f"{given.cert} and {given.key} are not a PEM certificate and its unencrypted key: {error}"
        ) from None
    return ServerIdentity(pem, given.ca)


def own_identity(folder: Path, names: Iterable[str], now: datetime | None = None) -> ServerIdentity:
    """Makes what is missing, and renews what is due. Earlier names stay, since agents may still use them."""
    now = now or datetime.now(UTC)
    folder.mkdir(mode=0o700, exist_ok=True)
    authority_file, ca_file, server_file = folder / "ca-key.pem", folder / "ca.pem", folder / "server.pem"
    if not authority_file.exists() and not ca_file.exists():
        _save(authority_file, *_new_authority(now))
    try:
        authority, key = _load(authority_file)
    except (OSError, ValueError):
        raise UserError(
            f"cannot read {authority_file}, the authority that the agents trust. Restore it, or remove {folder} "
            "and install the agents again"
        ) from None
    if not ca_file.exists():
        with files.replacing(ca_file, mode=0o644) as file:
            file.write(authority.public_bytes(Encoding.PEM))

    wanted = set(names)
    try:
        server = _load(server_file)[0]
        listed = {
            str(name.value) for name in server.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        }
        is_timely = server.not_valid_before_utc <= now < server.not_valid_after_utc - _RENEW_BEFORE
        is_good = is_timely and wanted <= listed and server.issuer == authority.subject
    except (OSError, ValueError):
        listed, is_good = set(), False
    if not is_good:
        _save(server_file, *_new_server(wanted | listed, authority, key, now))
    return ServerIdentity(server_file.read_bytes(), str(ca_file))


_Pair = tuple[x509.Certificate, ec.EllipticCurvePrivateKey]


def _new_authority(now: datetime) -> _Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"faultledger authority {x509.random_serial_number() % 16**8:08x}")
    usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # signs certificates and CRLs
    draft = (
        _draft(name, name, key, now, _AUTHORITY_LASTS)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
    )
    return draft.sign(key, hashes.SHA256()), key


def _new_server(
    names: set[str], authority: x509.Certificate, signer: ec.EllipticCurvePrivateKey, now: datetime
) -> _Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    listed = [
        x509.IPAddress(address) if (address := as_address(name)) else x509.DNSName(name) for name in sorted(names)
    ]
    draft = (
        _draft(_name("faultledger"), authority.subject, key, now, _LASTS)
        .add_extension(x509.SubjectAlternativeName(listed), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    return draft.sign(signer, hashes.SHA256()), key


def _name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, lasts: timedelta
) -> x509.CertificateBuilder:
    public = key.public_key()
    draft = x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number())
    draft = draft.not_valid_before(now - _BACKDATED).not_valid_after(now + lasts)
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _save(path: Path, certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> None:
    """In one file, so that no crash parts the two."""
    with files.replacing(path, mode=0o600, sole_writer=True) as file:
        file.write(certificate.public_bytes(Encoding.PEM))
        file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


def _load(path: Path) -> _Pair:
    pem = path.read_bytes()
    key = load_pem_private_key(pem, None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("not a key of ours")
    return x509.load_pem_x509_certificate(pem), key
