"""Runs `faultledger agent` with a synthetic machine as the node that it is on, and compares recordings with it."""

import json
import re
import sys

import pytest

from faultledger.node import main, settings
from faultledger.node.machine import host


class Command:
    """The artifact's command, in this process: only so can a synthetic machine be the live one."""

    def __init__(self, machine, monkeypatch, capsys, folder):
        self.machine, self._patch, self._capsys, self.folder = machine, monkeypatch, capsys, folder
        self.settings = machine.root / "etc/faultledger/agent.toml"
        self.state = machine.root / "var/lib/faultledger-agent/checks.json"
        monkeypatch.setattr(host, "OWN_ROOT", machine.root)
        monkeypatch.setattr(settings, "DEFAULT_FILE", self.settings)

    def attempt(self, *flags):
        """Returns what it exits with, and its output."""
        self.machine.save_nvml()
        self._patch.setattr(sys, "argv", ["faultledger", "agent", *map(str, flags)])
        with pytest.raises(SystemExit) as exit:
            main.main()
        return exit.value.code, self._capsys.readouterr().out

    def __call__(self, *flags):
        status, output = self.attempt(*flags)
        assert status == 0, status
        return output

    def configure(self, text):
        self.machine.write(self.settings.parent, {self.settings.name: text})

    def check(self, *flags):
        return [json.loads(line) for line in self("--check", *flags).splitlines()]

    def compare(self, *flags, secrets=()):
        """Records the machine, holds the recording against it, and returns the faults as `code` or `code@device`."""
        own = self.check(*flags)
        before = contents(self.machine.root)
        said = self("--record", self.folder, *flags)
        assert contents(self.machine.root) == before
        replayed = self.check("--root", self.folder)
        assert faults(replayed) == faults(own), (replayed, own)
        assert outline(replayed[0]) == outline(own[0]), (replayed[0], own[0])
        assert "differs" not in said and all(code in said for code, *_ in faults(own)), said
        secrets = [*secrets, *identifiers(own[0]), "gpu-017", "example.org", str(self.machine.root)]
        assert not (leaked := leaks(self.folder, secrets)), leaked
        return {"@".join(filter(None, fault[:2])) for fault in faults(own)}


def faults(entries):
    reports = (entry for entry in entries if entry.get("assertion") == "occur")
    return sorted(
        (each["code"], each.get("device", ""), each.get("level"), each.get("repair"), str(each.get("labels")))
        for each in reports
    )


def outline(node):
    """Of the node's entry: all but its identifiers, of which the lengths stay."""
    devices = [
        (each["id"], each.get("parent"), len(each.get("serial", "")), list(map(len, each["aliases"])))
        for each in node.get("devices", ())
    ]
    return devices, node.get("driver"), node.get("model"), node.get("device_count"), len(node["node"])


def identifiers(node):
    names = (name for each in node.get("devices", ()) for name in (*each["aliases"], each.get("serial")))
    return [name[4:] if name[3:4] == "-" else name for name in names if name and ":" not in name and name != "N/A"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def leaks(folder, secrets):
    held = b"\n".join(bytes(path.relative_to(folder)) + (data or b"") for path, data in contents(folder).items())
    # A short number may turn up by chance inside a longer, random one.
    patterns = {secret: rf"(?<!\d){secret}(?!\d)" if secret.isdigit() else re.escape(secret) for secret in secrets}
    return [secret for secret, pattern in patterns.items() if re.search(pattern.encode(), held, re.IGNORECASE)]
