"""Each NPU's own network port and its optical module, which only hccn_tool shows."""

import re
from collections.abc import Iterator

from faultledger.model.levels import SUB_HEALTH
from faultledger.node.checks.ascend.codes import LINK_DOWN
from faultledger.node.checks.ascend.driver import AscendDriver, Chip
from faultledger.node.checks.check import HOUR_SECONDS, Code, Faulty, Finding, HealthCheck, Scan, Unsure, with_counters

OPTICS = Code("npu-optics", SUB_HEALTH)
FLAPPING = Code("npu-link-flapping", SUB_HEALTH)

FLAPS_AN_HOUR = 3
_ERROR_COUNTS = re.compile(r"^\s*(\w*(?:err|bad|rty)\w*)\s*:\s*([0-9]{1,20})\s*$", re.MULTILINE)
_POWER = re.compile(r"^\s*([TR])x ?Power ?([0-9]+|Low Thres|High Thres)\s*:\s*([0-9]+\.?[0-9]*) ?mW", re.I | re.M)


def judge_link(scan: Scan, driver: AscendDriver, chip: Chip, id: str, device: str) -> Iterator[Finding]:
    if _is_left_out(scan, id):
        yield LINK_DOWN.healthy(device)
        return
    key = f"link {id}"
    found = re.search(r"link status\s*:\s*(UP|DOWN)", driver.port(id, "link"))
    is_reported = LINK_DOWN.name in (chip.codes or ())
    if found and found[1] == "UP":
        scan.memory.lasting[key] = True
        yield LINK_DOWN.healthy(device)
    elif found and not (scan.memory.lasting.get(key) or _times_up(driver, id)):
        yield Unsure("an NPU's link has never been up, so it may have no cable", needed=False)
    elif found or is_reported:
        scan.memory.lasting[key] = True
        fault = LINK_DOWN.faulty(f"the link of NPU {id} is down", device)
        yield scan.unless_starting(with_counters(fault, _counters(driver, id)), or_reset=True)
    else:
        has_been_read = bool(scan.memory.lasting.get(key) and scan.memory.lasting.get(f"{key} is read"))
        if chip.codes is not None and not has_been_read:  # the driver's code is all there is to go by
            yield LINK_DOWN.healthy(device)
        yield Unsure("hccn_tool does not show an NPU's link", needed=has_been_read)
    if found:
        scan.memory.lasting[f"{key} is read"] = True


def inspect(scan: Scan) -> Iterator[Finding]:
    ids = [id for id in scan.npus.known if id.isdecimal()]
    if not ids:
        return
    driver = AscendDriver(scan.host)
    for id in ids:
        device = scan.npus.device(id)
        if _is_left_out(scan, id):
            yield from (FLAPPING.healthy(device), OPTICS.healthy(device))
            continue
        if not (times_up := _times_up(driver, id)):
            yield Unsure("hccn_tool shows no link that has been up for an NPU", needed=False)
            continue
        flaps = scan.rise(f"up {id}", times_up, HOUR_SECONDS)
        findings: list[Finding] = [
            FLAPPING.judge(
                [f"the link of NPU {id} came up {flaps} times in an hour"] * (flaps >= FLAPS_AN_HOUR), device
            ),
            _judge_module(driver.port(id, "optical"), id, device),
        ]
        counters = _counters(driver, id) if any(isinstance(each, Faulty) for each in findings) else {}
        yield from (with_counters(finding, counters) for finding in findings)


def _judge_module(text: str, id: str, device: str) -> Finding:
    """By the module's own limits."""
    powers = {(side.upper(), name.lower()): float(value) for side, name, value in _POWER.findall(text)}
    floors, ceilings = ({side: powers.get((side, f"{end} thres"), 0) for side in "TR"} for end in ("low", "high"))
    lanes = {(side, name): power for (side, name), power in powers.items() if name.isdecimal()}
    if not (lanes and all(floors[side] < ceilings[side] for side in "TR")):  # a copper cable, for one
        return Unsure("an NPU's module gives no light levels", needed=False)
    troubles = [
        f"lane {lane} of NPU {id} {'sends' if side == 'T' else 'receives'} {power:g} mW, "
        f"outside {floors[side]:g} to {ceilings[side]:g}"
        for (side, lane), power in lanes.items()
        if not floors[side] <= power <= ceilings[side]
        and any(lanes.get((each, lane), 0) >= floors[each] for each in "TR")  # a lane that is dark both ways is unused
    ]
    return OPTICS.judge(troubles, device)


def _is_left_out(scan: Scan, id: str) -> bool:
    npu = scan.npus.known[id]
    return "310" in (npu.model or "") or scan.settings.ignores(f"npu{id}", npu.address or id)  # a 310 has no port


def _times_up(driver: AscendDriver, id: str) -> int:
    found = re.search(r"link up count\s*:\s*([0-9]{1,20})", driver.port(id, "link_stat"))
    return int(found[1]) if found else 0


def _counters(driver: AscendDriver, id: str) -> dict[str, int]:
    return {name: int(count) for name, count in _ERROR_COUNTS.findall(driver.port(id, "stat"))}


CHECK = HealthCheck("npu-optics", inspect, (OPTICS, FLAPPING), every=300, limit=120, needed=False)
