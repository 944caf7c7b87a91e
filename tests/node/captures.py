"""A synthetic machine whose GPUs are those of a real `nvidia-smi -q -x`.

A capture has no NVLinks, switches, bridges or network cards, so those are made up to suit its model.
"""

from xml.etree import ElementTree

_SPEEDS = {"1": "2.5", "2": "5.0", "3": "8.0", "4": "16.0", "5": "32.0", "6": "64.0"}
_EVENTS = {
    "gpu_idle": 0x1,
    "applications_clocks_setting": 0x2,
    "sw_power_cap": 0x4,
    "hw_slowdown": 0x8,
    "sw_thermal_slowdown": 0x20,
    "hw_thermal_slowdown": 0x40,
    "hw_power_brake_slowdown": 0x80,
}
_HEALTH_SHIFTS = {"bandwidth": 0, "route_recovery_in_progress": 2, "route_unhealthy": 4, "access_timeout_recovery": 6}
_HEALTH_VALUES = {"N/A": 0, "True": 1, "Degraded": 1, "False": 2, "Full": 2}


def add_capture(machine, path, *, bridges=0):
    """Returns the GPUs' addresses."""
    log = ElementTree.parse(path).getroot()
    machine.nvml["driver"] = log.findtext("driver_version")
    gpus = log.findall("gpu")
    for gpu in gpus:
        address, link = gpu.get("id")[4:].lower(), gpu.find("pci/pci_gpu_link_info")
        kind = int(gpu.findtext("pci/pci_base_class")) << 16 | int(gpu.findtext("pci/pci_sub_class")) << 8
        files = {
            "device": f"0x{gpu.findtext('pci/pci_device_id')[:4].lower()}",
            "current_link_width": link.findtext("link_widths/current_link_width").removesuffix("x"),
            "max_link_width": link.findtext("link_widths/max_link_width").removesuffix("x"),
            "current_link_speed": f"{_SPEEDS[link.findtext('pcie_gen/current_link_gen')]} GT/s PCIe",
            "max_link_speed": f"{_SPEEDS[link.findtext('pcie_gen/max_device_link_gen')]} GT/s PCIe",
        }
        machine.write(machine.add_pci(address, 0x10DE, kind, driver="nvidia", bridges=bridges), files)
        readings = machine.nvml["gpus"][address] = _readings(gpu)
        if len(gpus) > 1:
            readings["links"] = [1] * 18
    if gpus[0].findtext("gpu_virtualization_mode/virtualization_mode") == "Pass-Through":
        machine.make_virtual()
    if "H100" in gpus[0].findtext("product_name"):
        machine.add_nvidia([], switches=4)
    if gpus[0].find("fabric/health/summary") is None:
        machine.nvml["fabric_version"] = 2
    return list(machine.nvml["gpus"])


def _readings(gpu):
    def errors(word):
        return sum(int(count.text) for count in gpu.find("ecc_errors/volatile") if f"_{word}" in count.tag)

    def is_yes(name):
        return int(gpu.findtext(name) == "Yes")

    events = (bit for name, bit in _EVENTS.items() if gpu.findtext(f"*/clocks_event_reason_{name}") == "Active")
    readings = {
        "uuid": gpu.findtext("uuid"),
        "serial": gpu.findtext("serial"),
        "name": gpu.findtext("product_name"),
        "corrected": errors("correctable"),
        "uncorrected": errors("uncorrectable"),
        "recovery": {"None": 0}[gpu.findtext("gpu_recovery_action")],
        "events": sum(events),
        "fabric": _fabric(gpu.find("fabric")),
        "fields": {94: int(gpu.findtext("pci/replay_counter"))},
    }
    if (mig := gpu.findtext("mig_mode/current_mig")) != "N/A":
        readings["mig"] = {"Disabled": None}[mig]
    if gpu.find("ecc_errors/aggregate/sram_threshold_exceeded") is not None:
        readings["sram"] = {"bThresholdExceeded": is_yes("ecc_errors/aggregate/sram_threshold_exceeded")}
    if gpu.find("remapped_rows/remapped_row_corr") is None:
        return readings | {"pages_pending": is_yes("retired_pages/pending_retirement")}
    counts = [int(gpu.findtext(f"remapped_rows/remapped_row_{name}")) for name in ("corr", "unc")]
    return readings | {
        "rows": counts + [is_yes(f"remapped_rows/remapped_row_{name}") for name in ("pending", "failure")]
    }


def _fabric(fabric):
    if fabric.findtext("state") == "N/A":
        return {"state": 0}
    health = sum(_HEALTH_VALUES[fabric.findtext(f"health/{name}")] << shift for name, shift in _HEALTH_SHIFTS.items())
    return {
        "state": {"Completed": 3}[fabric.findtext("state")],
        "status": {"Success": 0}[fabric.findtext("status")],
        "healthMask": health,
        "healthSummary": {"N/A": 0, "Healthy": 1}[fabric.findtext("health/summary")],
    }
