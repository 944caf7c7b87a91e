"""Stands in for `nvidia-smi`, `systemctl`, `nsenter` and `chroot` on a synthetic machine, and writes down each call.

As NVIDIA's manual has it, a reset fails while any client has the GPU open, and on some boards unless all go together.
"""

import json
import shutil
import sys
import time
from pathlib import Path

root, program, *words = Path(sys.argv[1]), *sys.argv[2:]
board = json.loads((root / "board.json").read_text())
with open(root / "calls", "a") as calls:
    print(program, *words, file=calls)


def systemctl(verb, *rest):
    units = rest[rest.index("--") + 1 :]
    dependents = [name for unit in units for name in board["required_by"].get(unit, [])]
    if verb == "show":
        print(*dependents)
    elif verb == "is-active":
        print(*("active" if unit in board["active"] else "inactive" for unit in units), sep="\n")
    elif verb == "start":
        board["active"] = sorted({*board["active"], *units})
    else:
        board["active"] = sorted({*board["active"]} - {*units, *dependents})
        for cgroup in list(root.glob("proc/[0-9]*/cgroup")):
            if cgroup.read_text().strip().rpartition("/")[2] in units:
                shutil.rmtree(cgroup.parent)


def nvidia_smi(*words):
    gpus = [words[words.index("-i") + 1].lower()[-12:]] if "-i" in words else list(board["persistent"])
    if words[0] == "topo":
        print(
            "\tGPU0\tGPU1\nGPU0\t X \t" + ("NV6" if board["nvlink"] else "SYS") + "\n  NV#  = a bonded set of NVLinks"
        )
    elif "-pm" in words:
        board["persistent"] |= dict.fromkeys(gpus, words[-1] == "1")
    elif "--gpu-reset" not in words:
        for gpu in gpus:
            print(f"0000{gpu.upper()}, {'Enabled' if board['persistent'][gpu] else 'Disabled'}")
    else:
        while (root / "reset.hangs").exists():
            time.sleep(0.05)
        files = {f"/dev/nvidia{list(board['persistent']).index(gpu)}" for gpu in gpus}
        is_open = any(str(link.readlink()) in files for link in root.glob("proc/[0-9]*/fd/*"))
        if is_open or any(map(board["persistent"].get, gpus)):
            sys.exit("In use by another client")
        if board["together"] and len(gpus) == 1:
            sys.exit("Its NVLink peers must be reset too")
        board["reset"] += gpus


while program in ("nsenter", "chroot", "env"):
    program, *words = words[words.index("--") + 1 :] if program == "nsenter" else words[1:]
(systemctl if program == "systemctl" else nvidia_smi)(*words)
(root / "board.json").write_text(json.dumps(board))
