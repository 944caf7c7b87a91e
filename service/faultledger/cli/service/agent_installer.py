"""`faultledger agent-installer`: one shell script that puts the agent on a node, with all that it needs."""

import base64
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
from faultledger.errors import UserError
from faultledger.model.answers import NewToken

_ARTIFACT = Path(sys.prefix, "share", "faultledger-agent.tar.gz")  # where `make install` puts it
_REPAIRS = """AGENT_FLAGS='--reboot-command "systemctl reboot" --reset-command "nvidia-smi --gpu-reset -i {address}"'"""

# A shell runs a function only once it has read all of it, so a script that is cut short changes nothing.
_SCRIPT = """\
#!/bin/sh
# Installs or upgrades faultledger's agent. Run it as root. It holds a secret.
install_agent() {{
set -eu
umask 022
mkdir -p /opt /etc/faultledger
new=$(mktemp -d /opt/.faultledger-agent.XXXXXX)
trap 'rm -rf "$new"' EXIT
base64 -d <<'END OF ARTIFACT' | tar -xzf - -C "$new"
{artifact}END OF ARTIFACT
"$new/faultledger-agent/bin/faultledger" --version >/dev/null

{files}
# What the site has added to agent.env stays.
file=/etc/faultledger/agent.env
install -m 600 /dev/null $file.new
printf '%s\\n' {variables} >>$file.new
grep -sEv '^({names})=' $file >>$file.new || true
mv $file.new $file

if [ -e /opt/faultledger-agent ]; then
  systemctl stop faultledger-agent 2>/dev/null || true
  mv /opt/faultledger-agent "$new/old"
fi
mv "$new/faultledger-agent" /opt/
[ -e /usr/local/bin/faultledger ] || ln -sf /opt/faultledger-agent/bin/faultledger /usr/local/bin/
cp /opt/faultledger-agent/faultledger-agent.service /etc/systemd/system/
systemctl daemon-reload
systemctl enable --quiet --now faultledger-agent
echo "faultledger's agent is installed, and started."
}}
install_agent </dev/null
"""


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
        Path, typer.Option(metavar="FILE", help="What `make agent` builds.", show_default="that of `make install`")
    ] = _ARTIFACT,
    cluster: ClusterOption = "default",
) -> None:
    """Print a shell script that installs or upgrades the agent on a node. Pipe it to `sh` there, as root."""
    from faultledger.client.transport import SITE_CA_FILE
    from faultledger.client.urls import is_loopback
    from faultledger.node.settings import load_settings

    if sys.stdout.isatty():
        raise UserError(
            "the script is long and holds a secret. Pipe it: faultledger agent-installer | clush -w NODES sh"
        )
    packed, copied = _read_artifact(artifact), {}
    if config:
        load_settings(config)
        copied["agent.toml"] = config.read_bytes()
    with connect(cluster) as client:
        url = client.address.public_url or client.url
        if is_loopback(urlsplit(url).hostname):
            raise UserError(
                f"no node can reach {url}. Run `faultledger up --host 0.0.0.0`, or name the service in FAULTLEDGER_URL"
            )
        variables = [f"FAULTLEDGER_URL={url}", f"FAULTLEDGER_CLUSTER={cluster}"]
        if client.ca_file:
            copied["ca.pem"] = Path(client.ca_file).read_bytes()
            variables.append(f"FAULTLEDGER_CA_FILE={SITE_CA_FILE}")
        name = f"agents-{datetime.now(UTC):%Y%m%d}-{secrets.token_hex(2)}"
        made = client.post("/v1/tokens", NewToken, {"name": name, "role": "enroller", "cluster": cluster})
    variables += [f"FAULTLEDGER_TOKEN={made.token}", *[_REPAIRS] * bool(repairs)]
    warn(f"the script holds the new enrolment secret {name}")
    print(
        _SCRIPT.format(
            artifact=base64.encodebytes(packed).decode(),
            files="".join(
                f"echo {base64.b64encode(content).decode()} | base64 -d >/etc/faultledger/{file}\n"
                for file, content in copied.items()
            ),
            variables=shlex.join(variables),
            names="FAULTLEDGER_(URL|CLUSTER|CA_FILE|TOKEN)" + "|AGENT_FLAGS" * (repairs is not None),
        ),
        end="",
    )


def _read_artifact(path: Path) -> bytes:
    advice = "Build the agent with `make agent`, and give dist/faultledger-agent.tar.gz as --artifact"
    try:
        with tarfile.open(path, "r:gz") as archive:
            archive.getmember("faultledger-agent/bin/faultledger")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. {advice}") from None
    except (tarfile.TarError, KeyError, EOFError):
        raise UserError(f"{path} is not the agent's artifact. {advice}") from None
