"""A recording of each kind of machine gives the same faults as the machine, and holds nothing that names it."""

import json
import os
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

from faultledger.node.checks import memory, nvidia
from tests.node.captures import add_capture
from tests.node.machines import GPUS, MOUNTS, Watch
from tests.node.npus import DRIVER, Npus, board, duo_cards, two_dies
from tests.node.recordings import Command, contents, faults, leaks
from tests.node.test_host import EDAC, FANS, ISCSI, POWER
from tests.support import run_cli

pytestmark = pytest.mark.slow

MIG = "MIG-5c89852c-d268-5c1c-8a6e-8b2f0d1c3e77"


@pytest.fixture
def agent(machine, monkeypatch, capsys, tmp_path_factory):
    return Command(machine, monkeypatch, capsys, tmp_path_factory.mktemp("recordings") / "new")


def remember(agent, **settings):
    """Leaves the state file of an agent that has been running."""
    watch = Watch(agent.machine)
    watch.file, watch.now = agent.state, time.time() - 600
    watch.restart(**settings)
    watch.look()
    return watch


@pytest.mark.parametrize("is_faulty", [False, True])
@pytest.mark.parametrize("name", ["t4", "a100", "h100", "b200", "gb200"])
def test_a_real_capture(agent, machine, shared, name, is_faulty):
    addresses = add_capture(machine.add_ports(), shared / f"data/nvidia-smi/{name}.xml")
    machine.nvml["gpus"][addresses[0]]["uncorrected"] += is_faulty
    assert agent.compare() == ({"gpu-ecc-uncorrectable@0"} if is_faulty else set())


def test_an_hgx_board_with_mig_and_many_faults(agent, machine):
    machine.add_nvidia().add_process(2, "kthreadd")
    machine.add_process(70, "alices-trainer")
    machine.gpu(0).update(mig={"0": MIG}, links=[0] * 18)
    machine.gpu(1).update(links=[1] * 17 + [0])
    machine.gpu(2).update(handle={"error": 15})
    machine.gpu(3).update(serial={"error": 999}, rows=[0, 0, 0, 1])
    machine.write(machine.pci(GPUS[4]).parent.parent, {"current_link_width": 8})
    machine.write(machine.pci(GPUS[5]), {"config": b"\xff" * 4096})
    assert agent.compare(secrets=["alices", MIG[4:12]]) == {
        "gpu-nvlink-down@1", "gpu-lost@2", "gpu-remap-failed@3", "gpu-pcie-width@4", "gpu-missing@5",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("process", "mode", "found"), [("nv-fabricmanage", 0, set()), ("bash", 0, {"gpu-fabric"}), ("bash", 1, set())]
)
def test_a_fabric_manager_and_its_settings_as_a_container_sees_them(agent, machine, process, mode, found):
    machine.add_nvidia(GPUS[:1]).gpu(0).update(fabric={"state": 0})
    machine.add_process(2, "kthreadd")
    machine.add_process(70, process)
    settings = f"FABRIC_MODE={mode}\nBIND_INTERFACE_IP=10.9.8.7"
    machine.write("host/usr/share/nvidia/nvswitch", {"fabricmanager.cfg": settings})
    (machine.root / "proc/1/root").symlink_to(machine.root / "host")
    assert agent.compare(secrets=["10.9.8.7"]) == found
    assert (agent.folder / "proc/1/root/usr/share/nvidia/nvswitch/fabricmanager.cfg").is_file()


def test_a_blackwell_board_is_known_by_the_mark_in_a_cards_product_data(agent, machine):
    machine.add_nvidia(GPUS[:7], switches=0).add_port(0, address="0000:05:00.0")
    machine.set_port(0, up=False)
    vpd = b"\x82\0ConnectX7\x90SN\x0cMT2334X00ABCV2\x0cMT2334X00ABCVA\x20MN=MLNX:SMDL=SW_MNG\x78"
    machine.write(machine.pci("0000:05:00.0"), {"vpd": vpd})
    agent.configure('skip = ["nvidia"]')
    assert agent.compare(secrets=["MT2334"]) == {"gpu-missing"}


@pytest.mark.parametrize(
    ("scene", "found"), [({"init": "hang"}, {"gpu-hung"}), ({"init": {"error": 9}}, {"gpu-driver"})]
)
def test_a_driver_that_hangs_or_is_not_loaded(agent, machine, scene, found):
    machine.add_nvidia(GPUS[:1], switches=0).nvml.update(scene)
    agent.configure("nvml_timeout = 0.3" * (found == {"gpu-hung"}))
    assert agent.compare() == found


@pytest.mark.parametrize("is_faulty", [False, True])
def test_amd(agent, machine, is_faulty):
    machine.add_amd().write(machine.pci(GPUS[4]) / "ras", {"aca_mmhub": f"ue: {is_faulty:d}\nce: 0\nde: 0"})
    assert agent.compare() == ({"amd-ras-uncorrectable@4"} if is_faulty else set())


@pytest.mark.parametrize("is_faulty", [False, True])
@pytest.mark.parametrize("kind", [board, two_dies, duo_cards])
def test_ascend(agent, machine, kind, is_faulty):
    npus = Npus(machine, kind())
    remember(agent)
    found = set()
    if is_faulty:
        npus.change(0, codes={0x80E01801: 2}, health=2)
        npus.change(1, uncorrected=2)
        npus.remove(2, 3)
        found = {"80E01801@0", "npu-ecc-uncorrectable@1", "40F84E00@2", "40F84E00@3"}
    assert agent.compare(secrets=["V8BD6H2503"]) == found


def test_an_ascend_driver_in_a_users_folder_with_a_link_down_and_a_dark_lane(agent, machine):
    npus = Npus(machine)
    machine.write(DRIVER, {"version.info": "Version=23.0.2.1"})  # which is no IP address
    remember(agent)
    npus.set_link(4, "DOWN")
    optics = (machine.root / DRIVER / "tools/hccn_tool.5-optical").read_text()
    npus.answer(5, "optical", optics.replace("Rx Power1            : 1.0189", "Rx Power1            : 0.0054"))
    (machine.root / "home/katherine").mkdir(parents=True)
    (machine.root / DRIVER).parent.rename(machine.root / "home/katherine/Ascend")
    machine.write("etc", {"ascend_install.info": "UserName=frank\nDriver_Install_Path_Param=/home/katherine/Ascend"})
    assert agent.compare(secrets=["katherine", "frank", "V8BD6H2503"]) == {"81078603@4", "npu-optics@5"}


@pytest.mark.parametrize("is_faulty", [False, True])
def test_the_bmc_memory_and_filesystems(agent, machine, is_faulty):
    fans = FANS.replace("ok  |  7.1 | 6900", "lcr |  7.1 | 120") if is_faulty else FANS
    machine.set_sensors(fans=fans, power=POWER.replace("Fully Redundant", "Redundancy Lost", is_faulty))
    machine.write(EDAC, {"ue_count": int(is_faulty), "ce_count": 50_000 * is_faulty})
    machine.write("proc/1", {"mountinfo": MOUNTS.replace("md0 rw", "md0 ro", 2 * is_faulty)})
    found = "fan-failed power-redundancy-lost host-memory-uncorrectable host-memory-corrected filesystem-read-only"
    assert agent.compare() == set(found.split() * is_faulty)
    messages = [entry.get("message") for entry in agent.check("--root", agent.folder)]
    assert ("/local disk (/dev/md0) is read-only" in messages) == is_faulty


def test_a_tool_that_is_missing(agent, machine, monkeypatch, caplog):
    machine.set_sensors(fans=FANS, power=POWER)
    monkeypatch.setenv("PATH", str(machine.root / "empty"))
    doubt = "ipmitool cannot be run: No such file or directory"
    assert f"ipmi could not tell: {doubt}" in agent("--record", agent.folder)
    assert doubt in run_cli("agent", "--check", "--root", str(agent.folder)).stderr


def test_a_file_that_never_answers(agent, machine, monkeypatch):
    monkeypatch.setattr(memory, "CHECK", replace(memory.CHECK, limit=1))
    machine.write(EDAC, {"ue_count": 1})
    (pipe := machine.root / EDAC / "ce_count").unlink()
    os.mkfifo(pipe)
    said = agent("--record", agent.folder)
    os.close(os.open(pipe, os.O_WRONLY))
    assert "memory could not tell: it has not returned" in said and "no faults" in said and "differs" not in said
    assert "the node gave no answer for /sys/devices" in run_cli("agent", "--check", "--root", str(agent.folder)).stderr


@pytest.mark.parametrize("roce", [False, True])
def test_faults_that_only_the_state_file_shows_even_a_month_later(agent, machine, monkeypatch, roce):
    machine.add_nvidia().add_ports(roce=roce)
    watch = remember(agent)
    watch.checker.expect(watch.listed())
    machine.write(machine.port(1), {"counters/link_downed": 3})
    if roce:
        machine.write(machine.port(1) / "../../device/net/eth1", {"carrier_down_count": 4})
        shutil.rmtree(machine.port(3) / "gids")
        machine.write(machine.port(3), {"gids/0": "fe80:0000:0000:0000:0e42:a1ff:fe5d:77c1"})
    watch.look()
    machine.remove_pci(GPUS[6])
    machine.remove_pci("0000:e0:00.0")
    machine.set_port(2, rate=200)
    machine.write("proc", {"meminfo": "MemTotal: 1000000000 kB"})
    boot = (machine.root / "proc/sys/kernel/random/boot_id").read_text().strip()
    found = agent.compare(
        secrets=[boot, "0a00:0001", "fe5d:77c1", *(gpu["uuid"][4:] for gpu in machine.nvml["gpus"].values())]
    )
    wanted = {"gpu-missing@6", "nic-missing", "link-slow", "link-flapping", "host-memory-missing"}
    assert found == wanted | ({"roce-gid-missing"} if roce else set())
    at_first, later = faults(agent.check("--root", agent.folder)), time.time() + 30 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert faults(agent.check("--root", agent.folder)) == at_first


@pytest.mark.parametrize(("files", "level"), [([], "FreeRestartNPU"), (["/dev/nvidia0"], "PreSeparateNPU")])
def test_a_fault_that_depends_on_who_uses_the_gpus(agent, machine, files, level):
    machine.add_nvidia(GPUS[:1], switches=0).gpu(0).update(recovery=nvidia.recovery._DRAIN_P2P)
    remember(agent).look()
    machine.add_process(70, "alices-trainer", *files)
    assert agent.compare(secrets=["alices"]) == {"gpu-recovery-needed@0"}
    assert faults(agent.check("--root", agent.folder))[0][2] == level


def test_the_settings_go_with_it_and_no_command_is_run(agent, machine):
    machine.add_ports().set_port(0, up=False)
    ran = machine.root / "ran"
    machine.add_nvidia(GPUS[:1], switches=0).add_program("dcgmi", f"touch {ran}")
    command = f'[[command]]\nname = "mine"\nrun = "touch {ran} hunter2"\n'
    agent.configure(f'gpus = 2\nignore = ["mlx5_0"]\nport_rate = 800\nboot_grace = "1m"\n{command}')
    assert "Your own commands were not run: mine." in agent("--record", agent.folder)
    assert [code for code, *_ in faults(agent.check("--root", agent.folder))] == ["gpu-missing", "link-slow"]
    assert leaks(agent.folder, ["hunter2"]) == []
    agent.configure(f"port_rate = 800\n{command}")
    assert [code for code, *_ in faults(agent.check("--root", agent.folder, "--config", agent.settings))] == [
        "link-slow"
    ]
    (agent.folder / "agent.toml").write_text(
        f'skip = ["rdma"]\n{command}{command.replace("mine", "load")}when = "verify"'
    )
    assert "no command is run for a recording" in agent.check("--root", agent.folder, "--verify")[-1]["message"]
    assert not ran.exists()


def test_names_in_mounts_paths_and_messages(agent, machine):
    machine.add_ports(roce=True).set_sensors(fans=FANS, power=POWER)
    machine.add_program(
        "ipmitool", "echo /home/carol/rc: bmc7.example.org 10.1.2.3 0c:42:a1:5d:77:c2 GPU-017 >&2; exit 1"
    )
    interfaces = machine.port(0) / "../../device/net"
    (interfaces / "eth0").rename(interfaces / "enx0c42a15d77c0")
    machine.set_port(0, up=False)
    machine.write(f"sys/devices/{ISCSI}", {"size": 1})
    machine.link("sys/dev/block/8:80", f"sys/devices/{ISCSI}")
    mounts = """\
40 25 0:60 / /nfs/alice rw - nfs4 filer9.corp.test:/vol/moonshot rw,addr=10.4.5.6,clientaddr=2001:db8::17
41 25 253:1 /robert /scratch/robert/job rw - xfs /dev/mapper/rhel_gpu--017-zürich ro
42 25 8:80 / /mnt/remote rw - ext4 /dev/sdf ro
43 25 8:96 / /var/lib/kubelet/pods/1f0c77aa/volumes/kubernetes.io~csi/pvc-payroll/mount rw - ext4 /dev/sdg ro
44 25 8:112 / /mnt/experiments,old rw - ext4 /dev/sdh ro
45 25 8:128 / /srv/david ro - ext4 /dev/sdi ro
"""
    machine.write("proc/1", {"mountinfo": MOUNTS + mounts})
    agent.configure('ignore = ["/mnt/exper*"]\nwritable = ["/srv/david"]\nports = ["enx0c42a15d77c0"]')
    secrets = (
        "alice filer9 corp moonshot 10.4.5.6 2001:db8 /robert gpu--017 zürich 1f0c77aa payroll experiments david "
        "carol bmc7 10.1.2.3 a1:5d:77 0c42a15d77c0"
    )
    assert agent.compare(secrets=secrets.split()) == {"filesystem-read-only", "link-down"}
    (report,) = (each for each in agent.check("--root", agent.folder) if each.get("code") == "filesystem-read-only")
    assert report["message"].count("is read-only") == 2


@pytest.mark.parametrize(
    "name", ["gpu", "node", "node1", "sys", "rw", "h100", "mlx5", "status", "ethernet", "infiniband"]
)
def test_a_host_whose_name_is_an_ordinary_word(agent, machine, name):
    machine.add_nvidia(GPUS[:1], switches=0).add_ports(roce=True).set_port(0, up=False)
    machine.gpu(0).update(fabric={"state": 3, "status": 999})
    machine.write("proc", {"sys/kernel/hostname": name, "1/mountinfo": MOUNTS.replace("md0 rw", "md0 ro")})
    for node, cpus in enumerate(["0-71", "72-143", ""]):
        machine.write(f"sys/devices/system/node/node{node}", {"meminfo": f"MemTotal: {400 << 20} kB", "cpulist": cpus})
    agent.configure("memory_gib = 900")
    assert agent.compare() == {"link-down", "gpu-fabric@0", "filesystem-read-only", "host-memory-missing"}
    assert name not in (agent.check("--root", agent.folder)[0]["node"], read(agent, "proc/sys/kernel/hostname"))


def read(agent, name):
    return (agent.folder / name).read_text().strip()


@pytest.mark.parametrize("name", ["zeus", "bigmachine", "Node017"])
def test_the_hosts_name_goes_though_the_node_has_another(agent, machine, name):
    machine.set_sensors(fans=FANS, power=POWER)
    machine.add_program("ipmitool", f"echo no BMC on {name} >&2; exit 1")
    mounts = f"{MOUNTS}40 25 8:16 / /{name}-disk rw - xfs /dev/mapper/{name}-root rw"
    mounts += f"\n41 25 8:32 / /data rw - xfs /dev/{name}-data rw"
    machine.write("proc", {"sys/kernel/hostname": name, "1/mountinfo": mounts})
    assert agent.compare("--node", "rack7-slot3", secrets=[name, "rack7"]) == set()


def test_identifiers_keep_their_form_and_differ_in_each_recording(agent, machine):
    machine.add_nvidia().gpu(0).update(mig={"0": MIG})
    agent("--record", first := agent.folder.with_name("first"), "--keep-identifiers")
    kept = agent.check("--root", first)[0]
    assert (kept["node"], kept["devices"]) == ("gpu-017", agent.check()[0]["devices"])
    entries = []
    for folder in (agent.folder, agent.folder.with_name("third")):
        agent("--record", folder, "--root", first)
        entries.append(entry := agent.check("--root", folder)[0])
        uuids = [device["aliases"][-1] for device in entry["devices"]]
        assert len(set(uuids)) == 9 and MIG not in uuids
        assert all(re.fullmatch("(GPU|MIG)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", uuid) for uuid in uuids)
        assert re.fullmatch("[0-9]{7}", entry["devices"][0]["serial"])
    assert re.fullmatch(rf"{entries[0]['node']}\.[a-z]{{7}}\.[a-z]{{3}}", read(agent, "proc/sys/kernel/hostname"))
    assert entries[0]["devices"] != entries[1]["devices"]


@pytest.mark.parametrize("archive", ["zip", "gztar"])
def test_a_tree_is_recorded_packed_and_checked_elsewhere(machine, tmp_path_factory, archive):
    here, there = tmp_path_factory.mktemp("here"), tmp_path_factory.mktemp("there")
    machine.add_amd().add_ports().set_port(0, up=False)
    machine.write(machine.pci(GPUS[3]).parent.parent, {"current_link_width": 8})
    for index, target in enumerate((machine.pci(GPUS[3]), "/" / machine.pci(GPUS[4]).relative_to(machine.root)), 3):
        (link := machine.root / "sys/bus/pci/devices" / GPUS[index]).unlink()
        link.symlink_to(target)
    machine.write(machine.root / "sys/bus/pci/devices" / GPUS[3] / "ras", {"umc_err_count": "ue: 1\nce: 0"})
    done = run_cli("agent", "--record", str(here), "--root", str(machine.root), "--check")
    own = list(map(json.loads, done.stdout.splitlines()))
    assert "The checks found 3 faults:\n" in done.stderr and "  gpu-pcie-width on device 3 (PreSep" in done.stderr
    assert leaks(here, ["gpu-017", "692400", str(machine.root)]) == []
    shutil.unpack_archive(shutil.make_archive(there / "sent", archive, here), there / "a recording")
    for folder in (here, machine.root):
        shutil.rmtree(folder)
    replayed = list(
        map(json.loads, run_cli("agent", "--check", "--root", str(there / "a recording")).stdout.splitlines())
    )
    assert (faults(replayed), len(replayed[0]["devices"])) == (faults(own), 8)


def test_no_link_leads_out_of_a_tree(agent, machine, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("outside") / "count").write_text("4471923")
    for name, target in {"ue_count": outside, "ce_count": os.path.relpath(outside, machine.root / EDAC)}.items():
        (machine.root / EDAC / name).unlink()
        (machine.root / EDAC / name).symlink_to(target)
    (machine.root / "sys/class").mkdir()
    (machine.root / "sys/class/infiniband").symlink_to("infiniband")
    assert agent.compare("--root", machine.root, secrets=["4471923"]) == set()


def edit_index(folder, **changes):
    (folder / "recording.json").write_text(json.dumps(json.loads((folder / "recording.json").read_text()) | changes))


def swap(path, make):
    shutil.move(path, path.with_name("moved"))
    make(path)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda at: swap(at / "proc/meminfo", lambda path: path.symlink_to("moved")), "'proc/meminfo' is a link"),
        (lambda at: swap(at / "proc", lambda path: path.symlink_to("moved")), "is a link"),
        (lambda at: swap(at / "agent.toml", os.mkfifo), "'agent.toml' is not a plain file"),
        (lambda at: shutil.rmtree(at / "proc"), "is missing: copy the whole folder"),
        (lambda at: edit_index(at, files=["../beside"]), "outside the folder"),
        (lambda at: edit_index(at, files=[str(at.parent / "beside")]), "outside the folder"),
        (lambda at: edit_index(at, format=2), "a newer faultledger"),
        (lambda at: edit_index(at, time=1e30), "recording.json is damaged"),
        (lambda at: (at / "recording.json").write_text('{"format": 1, "no'), "recording.json is damaged"),
        (lambda at: os.truncate(at / "proc/meminfo", 2**31), "larger than 64 MiB"),
    ],
)
def test_a_damaged_recording_is_refused(agent, damage, said):
    agent("--record", agent.folder)
    (agent.folder.parent / "beside").write_text("1")
    damage(agent.folder)
    assert said in agent.attempt("--check", "--root", agent.folder)[0]


def test_the_links_that_a_recording_lists_lead_nowhere_outside_it(agent, machine):
    agent("--record", agent.folder)
    machine.write(EDAC, {"ue_count": 1})
    for target in (str(machine.root / EDAC), "../" * 20 + str(machine.root / EDAC)):
        edit_index(agent.folder, links={"sys/devices/system/edac/mc/mc1": target})
        assert faults(agent.check("--root", agent.folder)) == []


def test_where_and_how_it_refuses_to_record(agent, machine):
    agent("--record", agent.folder)
    (link := agent.folder.with_name("link")).symlink_to(machine.root / "proc")
    before = contents(machine.root), contents(agent.folder.parent)
    new = agent.folder.with_name("other")
    for flags, said in [
        (["--record", agent.folder], "is not empty"),
        (["--record", agent.folder / "agent.toml"], "is not a folder"),
        (["--record", agent.folder / "agent.toml/below"], "cannot be made: Not a directory"),
        (["--record", machine.root / "sys/new"], "which the checks read"),
        (["--record", link / "new", "--root", machine.root], "which the checks read"),
        (["--record", agent.folder / "new", "--root", agent.folder], "which the checks read"),
        (["--record", new, "--check", "--verify"], "only reads the node"),
        (["--record", new, "--reboot-command", "true"], "only reads the node"),
        (["--check", "--keep-identifiers"], "goes with --record"),
        (["--root", agent.folder], "is a recording, which an agent cannot watch"),
    ]:
        assert said in agent.attempt(*flags)[0]
    assert (contents(machine.root), contents(agent.folder.parent)) == before


def test_a_full_disk_leaves_no_part_of_a_recording(agent, monkeypatch):
    def open_until_full(path, mode="r", *rest, open=Path.open, **more):
        return (
            open(Path("/dev/full"), "wb") if (path.name, mode) == ("meminfo", "xb") else open(path, mode, *rest, **more)
        )

    monkeypatch.setattr(Path, "open", open_until_full)
    assert "cannot be written: No space left on device" in agent.attempt("--record", agent.folder)[0]
    assert list(agent.folder.iterdir()) == []
