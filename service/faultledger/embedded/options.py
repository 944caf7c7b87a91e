"""What `up` has been asked for. The folder of a real cluster remembers it, and a flag changes only its own part."""

import ipaddress
import os
import re
import shlex
import socket
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from faultledger.embedded.ports import DEFAULT_PORT, LOOPBACK
from faultledger.errors import UserError
from faultledger.model.times import quoted

NONE = "none"  # undoes a flag

_SCHEDULERS = ("slurm", "kubernetes")
_NOT_SUPERVISED = ("--once", "--dry-run", "--inventory-only", "--test", "--cluster", "--help")
# A service manager gives `up` none of a shell's variables, so these are saved with the flag that needs them.
_VARIABLES = {
    "apply": ("PATH", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER", "KUBECONFIG", "HOME"),
    "page": ("FAULTLEDGER_PAGE_PING", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"),
}
_HOST_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?\.)*[a-z_]([a-z0-9_-]{0,61}[a-z0-9])?")

Changes = dict[str, Any]  # by the fields of `UpOptions`


class ComponentCommand(Struct, frozen=True):
    """The arguments of `apply` or `page`, with the folder and the variables of whoever gave them."""

    words: list[str]
    cwd: str
    env: dict[str, str]


class SiteCertificate(Struct, frozen=True):
    cert: str
    key: str
    ca: str | None  # None: the system's authorities


class UpOptions(Struct, frozen=True, omit_defaults=True):
    host: str = LOOPBACK
    port: int = DEFAULT_PORT
    workers: int = 2
    name: str | None = None
    machine: str = "localhost"  # this machine's name when `host` was given: agents keep the URL that they got then
    certificate: SiteCertificate | None = None
    apply: ComponentCommand | None = None
    page: ComponentCommand | None = None

    @property
    def is_public(self) -> bool:
        address = as_address(self.host)
        return not (address and address.is_loopback)

    @property
    def serves_cluster(self) -> bool:
        return self.is_public or self.apply is not None

    @property
    def is_trial(self) -> bool:
        return not (self.serves_cluster or self.page or self.certificate)

    @property
    def components(self) -> set[str]:
        """The kinds that its `apply` and pager send heartbeats as."""
        power_cycles = self.apply and any(word.startswith("--power-cycle-command") for word in self.apply.words)
        has = {"apply": self.apply, "page": self.page, "power_cycle": power_cycles}
        return {kind for kind, is_run in has.items() if is_run}

    @property
    def has_tls(self) -> bool:
        return self.is_public or self.certificate is not None

    @property
    def public_name(self) -> str:
        return self.name or (self.machine if self._is_everywhere else self.host)

    @property
    def local_name(self) -> str:
        if self.certificate:  # it names no loopback address
            return self.public_name
        return {"0.0.0.0": LOOPBACK, "::": "::1"}.get(self.host, self.host)

    @property
    def _is_everywhere(self) -> bool:
        address = as_address(self.host)
        return bool(address and address.is_unspecified)

    def url(self, name: str) -> str:
        return f"{'https' if self.has_tls else 'http'}://{f'[{name}]' if ':' in name else name}:{self.port}"

    def changed(self, changes: Changes) -> "UpOptions":
        return msgspec.convert(msgspec.to_builtins(self) | msgspec.to_builtins(changes), UpOptions)


def as_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def read_changes(
    *, host: str | None, name: str | None, cert: str | None, key: str | None, apply: str | None, page: str | None
) -> Changes:
    """Of the flags for a real cluster, those that were given."""
    changes: Changes = {}
    if host is not None:
        changes |= {"host": _listening_host(host), "machine": _machine_name()}
    if name is not None:
        changes["name"] = None if name == NONE else _host("--name", name)
    if cert is not None or key is not None:
        changes["certificate"] = None if cert == NONE else _certificate(cert, key)
    for flag, text, read in (("apply", apply, _apply_words), ("page", page, _page_words)):
        if text is not None:
            changes[flag] = None if text == NONE else _command(flag, read(_words(flag, text)))
    return changes


def _host(flag: str, given: str) -> str:
    text = given.strip().strip("[]").rstrip(".").lower()
    if address := as_address(text):
        return str(address)
    if not _HOST_NAME.fullmatch(text):
        raise UserError(f"{flag} takes a host's name or address, with no scheme or port, and not {quoted(given)}")
    return text


def _listening_host(given: str) -> str:
    host = _host("--host", given)
    if host == "localhost":
        return LOOPBACK
    if not as_address(host):
        try:
            found = str(min(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))[4][0])
        except OSError as error:
            raise UserError(f"--host {host}: {error.strerror}") from None
        if ipaddress.ip_address(found).is_loopback:  # as Debian's /etc/hosts has it
            raise UserError(f"{host} is {found} here, which no node can reach. Give --host 0.0.0.0 --name {host}")
    return host


def _machine_name() -> str:
    own, full = socket.gethostname().lower(), socket.getfqdn().lower()
    return full if full.startswith(f"{own}.") else own


def _certificate(cert: str | None, key: str | None) -> SiteCertificate:
    if cert is None or key is None:
        raise UserError("--tls-cert and --tls-key go together")
    ca = os.environ.get("FAULTLEDGER_CA_FILE")
    return SiteCertificate(_absolute(cert), _absolute(key), _absolute(ca) if ca else None)


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())  # a link stays one: certbot renews by moving it


def _words(flag: str, text: str) -> list[str]:
    try:
        words = shlex.split(text) or [""]
    except ValueError as error:
        raise UserError(f"--{flag} cannot be split into words: {error}") from None
    for word in words:
        if (option := word.partition("=")[0]) in _NOT_SUPERVISED:
            raise UserError(f"`up` keeps `{flag}` running for the cluster `default`, so --{flag} takes no {option}")
    return words


def _apply_words(words: list[str]) -> list[str]:
    if words[0].lower() not in _SCHEDULERS:
        raise UserError(f"--apply takes slurm, kubernetes or {NONE}, as in --apply 'slurm --reboot'")
    return [words[0].lower(), *words[1:]]


def _page_words(words: list[str]) -> list[str]:
    if "://" in words[0]:
        return words
    if not os.path.isfile(path := _absolute(words[0])):
        raise UserError(f"--page takes a target's URL, a file of such URLs or {NONE}, and then flags of `page`")
    return ["--to-file", path, *words[1:]]


def _command(flag: str, words: list[str]) -> ComponentCommand:
    env = {name: os.environ[name] for name in _VARIABLES[flag] if name in os.environ}
    if flag == "page":
        words, urls = _without_urls(words)
        env |= urls
    return ComponentCommand(words, os.getcwd(), env)


def _without_urls(words: list[str]) -> tuple[list[str], dict[str, str]]:
    """The pager's URLs are secrets, and any user can read a command line, so they go into its variables."""
    kept: list[str] = []
    targets, env, rest = [], {}, iter(words)
    for word in rest:
        option, _, value = word.partition("=")
        if option in ("--to", "--ping"):
            if "://" not in (url := value or next(rest, "")):
                raise UserError(f"in --page, {option} takes a URL")
            if option == "--to":
                targets.append(url)
            else:
                env["FAULTLEDGER_PAGE_PING"] = url
        elif "://" in word and not word.startswith("-") and kept[-1:] != ["--console"]:
            targets.append(word)
        else:
            kept.append(word)
    if targets:
        if any(word.partition("=")[0] == "--to-file" for word in kept):  # the pager would leave out the variable
            raise UserError("--page takes targets' URLs or a file of them, and not both")
        env["FAULTLEDGER_PAGE_TO"] = "\n".join(targets)
    return kept, env
