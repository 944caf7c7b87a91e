"""The recovery that the driver itself asks for."""

from collections.abc import Iterator

from faultledger.formats.kernel.xid import RECOVERY_ACTIONS, RecoveryAction
from faultledger.model.levels import FREE_RESTART, PRE_SEPARATE, RESTART
from faultledger.node.checks.check import Code, Finding, Scan
from faultledger.node.checks.nvidia.reading import Gpu, NvmlError
from faultledger.node.repairs.users import gpu_users

NEEDED = Code("gpu-recovery-needed", RESTART)

_RESET, _DRAIN_P2P = 1, 3
_IDLE_LOOKS = 3


def judge(scan: Scan, gpu: Gpu, device: str, _: list[Gpu]) -> Iterator[Finding]:
    number = gpu.recovery_action or (_RESET if NvmlError.RESET_REQUIRED in gpu.errors.values() else 0)
    idle_looks = scan.memory.this_boot.pop(key := f"idle {gpu.address}", 0)
    if not number:
        if not {"handle", "recovery_action"} & gpu.errors.keys():
            yield NEEDED.healthy(device)
        return
    action = RECOVERY_ACTIONS.get(number, RecoveryAction(f"recovery action {number}", PRE_SEPARATE))
    message = f"the driver asks for {action.wish}"
    # The driver withdraws this request once the traffic has ended. Only one that outlasts the traffic needs a reset.
    host, daemons = scan.host, scan.settings.gpu_daemons
    if number == _DRAIN_P2P and not host.whether("the GPUs are in use", lambda: bool(gpu_users(host, daemons))):
        scan.memory.this_boot[key] = min(idle_looks + 1, _IDLE_LOOKS)
        if idle_looks + 1 >= _IDLE_LOOKS:
            yield NEEDED.at(FREE_RESTART).faulty(f"{message}, though nothing uses the GPUs", device)
            return
    yield NEEDED.at(action.level, reboot=action.reboot).faulty(message, device)
