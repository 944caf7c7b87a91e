"""A GPU's memory: errors since its last reset, and the spare rows that replace bad ones."""

from collections.abc import Iterator

from faultledger.model.levels import FREE_RESTART, MANUALLY_SEPARATE, PRE_SEPARATE, SUB_HEALTH
from faultledger.node.checks.check import Code, Finding, Scan, Unsure
from faultledger.node.checks.nvidia.reading import Gpu, NvmlError

# The error's own Xid stops the job that it hit. What is left to do is a reset, which can wait for the others.
UNCORRECTABLE = Code("gpu-ecc-uncorrectable", FREE_RESTART)
CORRECTED = Code("gpu-ecc-corrected", SUB_HEALTH)
REMAP_PENDING = Code("gpu-remap-pending", FREE_RESTART)
REMAP_FAILED = Code("gpu-remap-failed", MANUALLY_SEPARATE)
SRAM_WORN = Code("gpu-sram-worn", MANUALLY_SEPARATE)
# It holds the record of bad memory, and no reset fixes it.
INFOROM = Code("gpu-inforom-corrupt", PRE_SEPARATE, scans=2)
CODES = (UNCORRECTABLE, CORRECTED, REMAP_PENDING, REMAP_FAILED, SRAM_WORN, INFOROM)

MOST_CORRECTED = 20_000_000


def judge(_: Scan, gpu: Gpu, device: str, __: list[Gpu]) -> Iterator[Finding]:
    if NvmlError.CORRUPTED_INFOROM in gpu.errors.values():
        yield INFOROM.faulty("NVML finds the GPU's InfoROM corrupt", device)
    elif not {"handle", "uncorrected", "remapping"} & gpu.errors.keys():
        yield INFOROM.healthy(device)
    if gpu.remapping is None and gpu.instances:
        yield Unsure("NVML does not show remapped rows while MIG has instances", needed=False)
    if gpu.uncorrected is not None:
        message = f"{gpu.uncorrected:,} uncorrectable memory errors since the GPU's last reset"
        yield UNCORRECTABLE.judge([message] * (gpu.uncorrected > 0), device)
    if gpu.corrected is not None:
        message = f"{gpu.corrected:,} corrected memory errors since the GPU's last reset"
        yield CORRECTED.judge([message] * (gpu.corrected > MOST_CORRECTED), device)
    if gpu.sram_worn is not None:
        yield SRAM_WORN.judge(["SRAM errors have passed the driver's limit: replace the GPU"] * gpu.sram_worn, device)
    if rows := gpu.remapping:
        yield REMAP_FAILED.judge(["a bad memory row could not be remapped: replace the GPU"] * rows.failed, device)
        if not rows.failed:  # no reset would help
            yield REMAP_PENDING.judge(["bad memory will be taken out of use at the next reset"] * rows.pending, device)
