"""The codes of the agent's own health checks that the catalogue lacks, since their reports bring their levels."""

_CODES = """
    amd-driver amd-page-failed amd-page-pending amd-ras-corrected amd-ras-deferred amd-ras-uncorrectable
    fan-failed fan-redundancy-lost filesystem-read-only gpu-driver gpu-ecc-corrected gpu-ecc-uncorrectable
    gpu-fabric gpu-hung gpu-inforom-corrupt gpu-lost gpu-missing gpu-nvlink-down gpu-pcie-width
    gpu-recovery-needed gpu-remap-failed gpu-remap-pending gpu-slowdown gpu-sram-worn host-memory-corrected
    host-memory-missing host-memory-uncorrectable link-down link-flapping link-slow nic-hung nic-missing
    nic-pcie-speed nic-pcie-width npu-driver npu-ecc-corrected npu-ecc-uncorrectable npu-hung
    npu-link-flapping npu-missing npu-optics npu-unhealthy power-redundancy-lost power-supply-failed
    roce-gid-missing
"""
AGENT_CODES = tuple(_CODES.split())
