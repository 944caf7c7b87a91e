"""An NPU's fault that both the agent and MindCluster's device plugin report.

They read one driver at different times. So the fault lasts until both have seen it end, or else the slower one would
open it again, and it would count twice. The plugin's level stands, since it has the vendor's table of codes.
"""

from faultledger.core.fleet.fault_rows import Episode, Fault

AGENT, PLUGIN = "agent", "mindcluster/device"
SOURCES = (AGENT, PLUGIN)


def is_shared(episode: Episode, source: str | None) -> bool:
    return episode.open and episode.source in SOURCES and (bool(episode.witnesses) or source != episode.source)


def take(fault: Fault, episode: Episode, source: str, time: int, *, is_present: bool) -> bool:
    """False for a late report. Each is late only against its own, for the plugin dates a fault by its start."""
    said = episode.witnesses or {episode.source or "": (fault.newest, True)}
    if source in said and time < said[source][0]:
        return False
    episode.witnesses = said | {source: (time, is_present)}
    fault.newest = max(fault.newest, time)
    return True


def still_reports(episode: Episode, source: str | None) -> bool:
    return episode.witnesses.get(source or "", (0, False))[1]
