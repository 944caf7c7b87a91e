import json
import subprocess
import sys

import pytest

from faultledger.errors import UserError
from faultledger.node.settings import load_settings
from tests.node.machines import GPUS
from tests.node.test_host import FANS, POWER
from tests.support import run_cli

SETTINGS = """\
gpus = 8  # café
ignore = ["mlx5_4"]

[[command]]
name = "disk"
run = "true"
every = "10m"
"""


def check(machine, *flags):
    done = run_cli("agent", "--check", "--root", str(machine.root), *flags)
    return [json.loads(line) for line in done.stdout.splitlines()], done


def test_under_a_root_nvml_and_the_bmc_cannot_tell_and_nothing_is_written(machine):
    machine.add_nvidia().add_ports().set_sensors(fans=FANS.replace("| ok ", "| cr "), power=POWER)
    machine.write(f"proc/driver/nvidia/gpus/{GPUS[0]}", {"information": "Model: \t H100\nGPU UUID: \t GPU-abc"})
    machine.write("proc/driver/nvidia", {"version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue"})
    files = set(machine.root.rglob("*"))
    (entry,), done = check(machine, "--state-file", str(machine.root / "state.json"))
    assert (entry["node"], entry["checks"], entry["driver"]) == ("gpu-017", True, "550.54.15")
    assert entry["devices"][:2] == [{"id": "0", "aliases": [GPUS[0], "GPU-abc"]}, {"id": "1", "aliases": [GPUS[1]]}]
    assert "nvidia could not tell" in done.stderr and "ipmi could not tell" in done.stderr
    assert set(machine.root.rglob("*")) == files


def test_it_exits_0_with_faults_and_reports_them_at_first_sight(machine):
    machine.add_amd().add_ports().set_port(0, up=False)
    machine.write(machine.pci(GPUS[3]), {"current_link_width": 8})
    entries, done = check(machine, "--node", "a1", "--verify")
    assert (done.returncode, {entry["node"] for entry in entries}) == (0, {"a1"})
    assert [entry["type"] for entry in entries] == ["node", "report", "report", "check"]
    assert {entry["code"] for entry in entries[1:3]} == {"link-down", "gpu-pcie-width"}
    assert entries[3]["ok"] is False


def test_an_empty_tree_is_no_fault(tmp_path):
    done = run_cli("agent", "--check", "--root", str(tmp_path), "--node", "a1")
    assert json.loads(done.stdout)["type"] == "node"
    assert "nothing to check" in done.stderr


def test_files_full_of_nonsense_are_no_fault(machine):
    machine.add_amd().add_ports(roce=True)
    for path in machine.root.rglob("*"):
        if path.is_file() and path.name not in ("vendor", "class", "config", "state", "link_layer"):
            path.write_bytes(b"\xff\0N/A (no PMA)\n")
    entries, done = check(machine, "--node", "a1")
    assert [entry["type"] for entry in entries] == ["node"]
    assert "the check failed" not in done.stderr and "\\u0000" not in done.stdout


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--node", " "], "--node is empty"), (["--config", "absent.toml"], "absent.toml: cannot be read")],
)
def test_bad_flags(machine, flags, said):
    done = run_cli("agent", "--check", "--root", str(machine.root), *flags, check=False)
    assert (done.returncode, said in done.stderr) == (1, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "agent.toml").write_bytes(SETTINGS.replace("\n", "\r\n").encode(encoding))
    settings = load_settings(tmp_path / "agent.toml")
    assert (settings.gpus, settings.ignore, settings.commands[0].every) == (8, ["mlx5_4"], 600)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("gpus =", "gpu =", "did you mean 'gpus'"),
        ("gpus =", "gpus:", "not valid TOML.*line 1"),
        ("= 8", "= -1", "gpus"),
        ('"10m"', '"soon"', "soon"),
        ('"10m"', "0", "longer than 0"),
        ('every = "10m"', 'level = "Seperate"', "did you mean 'Separate'"),
        ('every = "10m"', 'level = "Seperate"', "use one of NotHandleFault, SubHealthFault"),
        ('every = "10m"', 'kind = "nagois"', "did you mean 'nagios'.*use exit, nagios, nhc, dcgm"),
        ('every = "10m"', 'when = "always"', "use background, verify"),
        ('every = "10m"', 'repair = "reset"', "use reboot"),
        ('every = "10m"', "gpus = 4", "move it above"),
        ('ignore = ["mlx5_4"]', 'ports = ["mlx5_[0-3]"]', "has a range"),
        ('ignore = ["mlx5_4"]', 'ports = ["^mlx5_4"]', "is not a port such as"),
        ('ignore = ["mlx5_4"]', 'writable = ["scratch"]', "not a path from the root"),
        ('"true"', '""', "`run` must be a command"),
        ('"true"', '"echo \'a"', "closing quotation"),
        ('"disk"', '"my disk"', "`name` takes"),
        ('every = "10m"', '[[command]]\nname = "disk"\nrun = "x"', "two commands are named 'disk'"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, old, new, said):
    (tmp_path / "agent.toml").write_text(SETTINGS.replace(old, new), "utf-8")
    with pytest.raises(UserError, match=f"agent.toml: .*{said}"):
        load_settings(tmp_path / "agent.toml")


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("ports", '"mlx5_0,mlx5_1"', ["mlx5_0", "mlx5_1"]),
        ("ports", """["'mlx5_0', 'ib1'", ""]""", ["mlx5_0", "ib1"]),
        ("skip", '["IPMI pcie; amd"]', ["ipmi", "pcie", "amd"]),
        (
            "ignore",
            '["PS1 Status, mlx5_4 mlx5_5:1", "/local disk"]',
            ["PS1 Status", "mlx5_4", "mlx5_5:1", "/local disk"],
        ),
        ("writable", '["/tmp /local disk/, /var"]', ["/tmp", "/local disk", "/var"]),
        ("gpu_daemons", '["nvidia-persistenced, nv-*"]', ["nvidia-persiste", "nv-*"]),
    ],
)
def test_lists_as_people_type_them(tmp_path, key, typed, meant):
    (tmp_path / "agent.toml").write_text(f"{key} = {typed}")
    assert getattr(load_settings(tmp_path / "agent.toml"), key) == meant


def test_skipping_a_check_that_does_not_exist(machine):
    machine.write(".", {"agent.toml": 'skip = ["impi"]'})
    flags = ("--root", str(machine.root), "--config", str(machine.root / "agent.toml"))
    assert "did you mean 'ipmi'" in run_cli("agent", "--check", *flags, check=False).stderr


def test_the_command_imports_only_small_libraries():
    script = """if True:
        import sys
        before = set(sys.modules)
        import faultledger.node.agent.command
        print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"""
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "faultledger" in imported
    assert not imported & {"celery", "litestar", "psycopg", "pydantic", "pynvml", "redis", "sqlalchemy"}
