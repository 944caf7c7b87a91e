"""The recovery that the driver itself asks for."""

from collections.abc import Iterator

from faultledger.model.levels import FREE_RESTART, PRE_SEPARATE, RESTART
from faultledger.node.checks.check import Code, Finding, Look
from faultledger.node.checks.nvidia.reading import Error, Gpu

NEEDED = Code("gpu-recovery-needed", RESTART)

_RESET = 1
# By nvmlDeviceGpuRecoveryAction_t.
_ACTIONS = {
    _RESET: (NEEDED, "a reset"),
    2: (NEEDED.at(RESTART, reboot=True), "a reboot"),
    3: (NEEDED, "peer-to-peer traffic to be drained"),
    4: (NEEDED.at(FREE_RESTART), "a drain and a reset"),
    5: (NEEDED.at(PRE_SEPARATE), "its IMEX domain to be recovered"),
    6: (NEEDED.at(RESTART, reboot=True), "a bus reset"),
    7: (NEEDED.at(RESTART, reboot=True), "a reboot of the system"),
}


def judge(_: Look, gpu: Gpu, device: str, __: list[Gpu]) -> Iterator[Finding]:
    if action := gpu.recovery_action or (Error.RESET_REQUIRED in gpu.errors.values() and _RESET):
        code, wish = _ACTIONS.get(action, (NEEDED.at(PRE_SEPARATE), f"recovery action {action}"))
        yield code.faulty(f"the driver asks for {wish}", device)
    elif not {"handle", "recovery_action"} & gpu.errors.keys():
        yield NEEDED.sound(device)
