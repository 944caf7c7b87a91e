"""`faultledger agent-installer`: one shell script that puts the agent on a node, with all that it needs."""

import base64
import os
import re
import secrets
import shlex
import sys
import tarfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from faultledger.cli.common import ClusterOption, connect, warn
from faultledger.cli.service.tokens import make_output_private
from faultledger.client import Client, ServiceError
from faultledger.errors import UserError
from faultledger.model.answers import NewToken

_REPAIRS = """AGENT_FLAGS='--reboot-command "systemctl reboot" --reset-command "nvidia-smi --gpu-reset -i {address}"'"""
_BUILD_IT = "Build the agent with `make agent`, and give dist/faultledger-agent.tar.gz as --artifact"
_CERTIFICATE = re.compile(rb"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----.*?-----END \1-----", re.DOTALL)

# A shell runs a function only once it has read all of it, so a script that is cut short changes nothing.
_SCRIPT = """\
#!/bin/sh
# Installs or upgrades faultledger's agent. Run it as root. It holds a secret.
install_agent() {{
set -eu
umask 022
{guard}mkdir -p /opt /etc/faultledger
new=$(mktemp -d /opt/.faultledger-agent.XXXXXX)
trap 'rm -rf "$new"' EXIT
cd "$new"
mkdir etc
{files}{fetch}
tar -xzf agent.tar.gz
faultledger-agent/bin/faultledger --version >/dev/null

# What the site has added to agent.env stays.
install -m 600 /dev/null etc/agent.env
printf '%s\\n' {variables} >>etc/agent.env
grep -sEv '^({names})=' /etc/faultledger/agent.env >>etc/agent.env || true
cp -p --remove-destination etc/* /etc/faultledger/

if [ -e /opt/faultledger-agent ]; then
  systemctl stop faultledger-agent 2>/dev/null || true
  mv /opt/faultledger-agent old
fi
mv faultledger-agent /opt/
[ -e /usr/local/bin/faultledger ] || ln -sf /opt/faultledger-agent/bin/faultledger /usr/local/bin/
cp /opt/faultledger-agent/faultledger-agent.service /etc/systemd/system/
systemctl daemon-reload
systemctl enable --quiet --now faultledger-agent
echo "faultledger's agent is installed, and started."
}}
install_agent </dev/null
"""
# A site's own flags may name the node, or its own way to reboot.
_OWN_FLAGS_GUARD = f"""\
if grep -s '^AGENT_FLAGS=.*--' /etc/faultledger/agent.env | grep -qvxF {shlex.quote(_REPAIRS)}; then
  echo "Nothing was changed: /etc/faultledger/agent.env has AGENT_FLAGS of your own, which would be lost." \\
    "Allow or forbid repairs there, and restart the agent." >&2
  exit 1
fi
"""
# A parallel shell keeps a copy of its input for each node, so the nodes fetch the artifact. That also shows that
# they reach the service, and trust it. `ps` shows neither a header on standard input nor a built-in's arguments.
_DOWNLOAD = "echo {header} | curl -fsS --retry 5 --noproxy '*' {trust} -H @- -o agent.tar.gz {url}"


def agent_installer(
    repairs: Annotated[
        bool | None,
        typer.Option(
            "--repairs/--no-repairs",
            help="Let the agent reboot its node, and reset NVIDIA GPUs. Default: as the node had it, or else no.",
            show_default=False,
        ),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The agent's settings. Default: a node keeps those that it has.")
    ] = None,
    artifact: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Put this build of the agent in the script. Default: nodes get the service's."
        ),
    ] = None,
    expires: Annotated[
        str,
        typer.Option(
            metavar="DURATION|never",
            help="How long the script's secret enrols nodes. Those that have enrolled keep their tokens.",
        ),
    ] = "1d",
    cluster: ClusterOption = "default",
) -> None:
    """Print a shell script that installs or upgrades the agent on a node. Pipe it to `sh` there, as root."""
    from faultledger.client.client import segment
    from faultledger.client.transport import SITE_CA_FILE
    from faultledger.client.urls import is_loopback
    from faultledger.node.settings import load_settings

    if sys.stdout.isatty():
        raise UserError("the script holds a secret, so pipe it: faultledger agent-installer | clush -w NODES sh")
    make_output_private()
    files = {"agent.tar.gz": _read_artifact(artifact)} if artifact else {}
    if config:
        load_settings(config)
        files["etc/agent.toml"] = config.read_bytes()
    with connect(cluster) as client:
        url = client.address.public_url or client.url
        if is_loopback(urlsplit(url).hostname):
            raise UserError(
                f"no node can reach {url}. Run `faultledger up --host 0.0.0.0`, or name the service in FAULTLEDGER_URL"
            )
        if urlsplit(url).scheme != "https":
            raise UserError(
                f"{url} has no TLS, so the secret could be read on the way, and the code that root runs changed. "
                "Give `serve` --tls-cert and --tls-key, or name a proxy's https URL in FAULTLEDGER_URL"
            )
        if not artifact:
            _require_artifact(client)
        variables = [f"FAULTLEDGER_URL={url}", f"FAULTLEDGER_CLUSTER={cluster}"]
        if ca_file := client.ca_file or (os.path.exists(SITE_CA_FILE) and SITE_CA_FILE):
            # Every user of a node can read the copy, and the file may also hold the authority's key.
            files["etc/ca.pem"] = b"".join(
                each[0] + b"\n" for each in _CERTIFICATE.finditer(Path(ca_file).read_bytes())
            )
        name = f"agents-{datetime.now(UTC):%Y%m%d}-{secrets.token_hex(2)}"
        is_lasting = expires.strip().lower() == "never"
        wanted = {"name": name, "role": "enroller", "cluster": cluster, "expires": None if is_lasting else expires}
        made = client.post("/v1/tokens", NewToken, wanted)
    secret, until = made.token, f"{made.expires:%Y-%m-%d %H:%M} UTC" if made.expires else "it is revoked"
    warn(f"the script holds the new secret {name}, which enrols nodes until {until}")
    download = _DOWNLOAD.format(
        header=shlex.quote(f"Authorization: Bearer {secret}"),
        trust="--cacert etc/ca.pem" if ca_file else "",
        url=shlex.quote(f"{url}/v1/clusters/{segment(cluster)}/agent-artifact"),
    )
    script = _SCRIPT.format(
        guard="" if repairs is None else _OWN_FLAGS_GUARD,
        files="".join(
            f"base64 -d >{file} <<'END OF FILE'\n{base64.encodebytes(content).decode()}END OF FILE\n"
            for file, content in files.items()
        ),
        fetch="" if artifact else download,
        variables=shlex.join([*variables, f"FAULTLEDGER_TOKEN={secret}", *[_REPAIRS] * bool(repairs)]),
        names="FAULTLEDGER_(URL|CLUSTER|TOKEN)"
        + "|FAULTLEDGER_CA_FILE" * bool(ca_file)
        + "|AGENT_FLAGS" * (repairs is not None),
    )
    print(script, end="")


def _require_artifact(client: Client) -> None:
    try:
        next(client.download("agent-artifact"))
    except ServiceError as error:
        raise UserError(f"{error} {_BUILD_IT}" if error.status == 404 else str(error)) from None


def _read_artifact(path: Path) -> bytes:
    try:
        with tarfile.open(path, "r:gz") as archive:
            archive.getmember("faultledger-agent/bin/faultledger")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. {_BUILD_IT}") from None
    except (tarfile.TarError, KeyError, EOFError):
        raise UserError(f"{path} is not the agent's artifact. {_BUILD_IT}") from None
