"""A stand-in for a training program. It notes each start, prints steps, and does what a file tells it to."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

folder, node = Path(sys.argv[1]), sys.argv[2]
# As torchrun's workers do, this one leaves the session.
worker = subprocess.Popen(["sleep", "600"], start_new_session=True, env={**os.environ, "RANK": "7", "LOCAL_RANK": "0"})
start = {name: value for name, value in os.environ.items() if name.startswith("PET_")}
start |= {"node": node, "round": int(os.environ["FAULTLEDGER_ROUND"]), "pids": [os.getpid(), worker.pid]}
signal.signal(signal.SIGUSR1, lambda *_: (folder / f"usr1-{node}").touch())
signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))
with open(folder / "starts", "a") as starts:
    starts.write(json.dumps(start) + "\n")

while True:
    names = (f"{node}-{start['round']}", f"all-{start['round']}", node, "all")
    order = next((json.loads(path.read_text()) for name in names if (path := folder / f"do-{name}").exists()), {})
    if "error" in order:
        print(order["error"], file=sys.stderr)
    if "exit" in order:
        time.sleep(order.get("after", 0))
        sys.exit(order["exit"])
    if "on_term" in order:
        signal.signal(signal.SIGTERM, lambda *_, code=order["on_term"]: sys.exit(code))
        (folder / f"ready-{node}").touch()
    if order.get("save"):
        (folder / "checkpoint").touch()
    if not order.get("quiet"):
        print("step")
    time.sleep(0.06)
