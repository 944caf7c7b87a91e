"""Which of a machine's disks are not its own, as its kernel log tells. Their errors say nothing of the node.

iSCSI, Fibre Channel, NVMe over fabrics and USB name their disks as local ones are named. All count as remote here.
"""

import re
from collections.abc import Callable

CLUES = (
    *("scsi host", "Attached SCSI", "session recovery", "conn error", "DID_TRANSPORT", "rport-", "multipath", "nvme"),
    " error, dev ",
)
_LOSS_SECONDS = 900  # a filesystem may give up long after its connection did

_HOST = re.compile(
    r"scsi host(?P<host>\d+): (?:(?P<remote>.{0,40}(?:iSCSI|iSER|SRP\.T10|qla2xxx|Emulex|Fibre Channel|FCoE|fnic)"
    r"|usb-storage|uas\b)"
    r"|ahci|ata_|Fusion MPT|.{0,20}MegaRAID|MPI3|Virtio SCSI|smartpqi|hpsa|aacraid|storvsc|VMware PVSCSI)"
)
_DISK = re.compile(r"sd (?P<host>\d+):[\d:]+ \[(?P<disk>sd[a-z]+)\] Attached SCSI(?P<removable> removable)?")
_NVME = re.compile(
    r"nvme (?P<disk>nvme\d+): (?:pci function|(?P<remote>new ctrl: NQN|creating \d+ I/O queues|NVME-FC"
    r"|Reconnecting in|Failed reconnect|starting error recovery|failed to connect socket))"
)
_TRANSPORT_ERROR = re.compile(r"sd [\d:]+ \[(sd[a-z]+)\] .{0,60}DID_TRANSPORT_FAILFAST")
_LOSS = re.compile(
    r"session\d+: session recovery timed out|connection\d+:\d+: detected conn error"
    r"|rport-[\d:-]+ blocked FC remote port time out|device-mapper: multipath: .{0,20}Failing path"
)
_FAILED_DISK = re.compile(r"(?:\w+: )?[\w/ ]{1,40} error, dev (?:(?P<remote>rbd|nbd|drbd)|(?P<disk>nvme\d+|sd[a-z]+))")
_WHOLE_DISK = re.compile(r"nvme\d+|sd[a-z]+|dm-\d+")
_has_clue = re.compile("|".join(map(re.escape, CLUES))).search

Moment = Callable[[], float | None]  # worked out only when needed: most lines tell of nothing


class Disks:
    """Of one machine, since its boot."""

    def __init__(self, ask: Callable[[str], bool | None] | None = None) -> None:
        """`ask` says whether a disk is remote, for a reader that can look at the machine. None: it cannot tell."""
        self._ask = ask
        self._remote_hosts: dict[str, bool] = {}
        self._remote_disks: dict[str, bool | None] = {}
        self._lost_at: dict[str, float] = {}  # by transport

    def see(self, message: str, moment: Moment) -> None:
        if not _has_clue(message):
            return
        if found := _HOST.match(message):
            self._remote_hosts[found["host"]] = bool(found["remote"])
        elif found := _DISK.match(message):
            # The host comes first, since a disk in a hot-plug bay may call itself removable too.
            self._remote_disks[found["disk"]] = self._remote_hosts.get(found["host"], bool(found["removable"]) or None)
        elif found := _NVME.match(message):
            self._remote_disks[found["disk"]] = bool(found["remote"])
            if re.search("econnect|recovery", found[0]):
                self._lost_at["nvme"] = moment() or 0
        elif found := _TRANSPORT_ERROR.match(message):
            self._remote_disks[found[1]] = True
        elif _LOSS.match(message):
            self._lost_at["scsi"] = moment() or 0
        elif (found := _FAILED_DISK.match(message)) and (found["remote"] or self._remote_disks.get(found["disk"])):
            self._lost_at["volume"] = moment() or 0  # an encrypted or logical volume on it is named only as dm-N

    def is_remote(self, name: str | None, moment: Moment) -> bool:
        """Where the log lacks a disk's arrival, an error soon after a connection was lost is that connection's."""
        if name and self._ask and (answer := self._ask(name)) is not None:
            return answer
        if not (found := _WHOLE_DISK.match(name or "dm-0")):  # a line with no disk may be of any, as a mapped one's
            return False
        disk = found[0]
        if (known := self._remote_disks.get(disk)) is not None or disk.startswith("nvme"):
            return bool(known)
        is_lost = self._is_lost(["scsi"] if disk.startswith("sd") else ["scsi", "nvme", "volume"], moment)
        if is_lost and disk.startswith("sd"):
            self._remote_disks[disk] = True  # until another disk gets its name
        return is_lost

    def _is_lost(self, transports: list[str], moment: Moment) -> bool:
        times = [self._lost_at[transport] for transport in transports if transport in self._lost_at]
        return any(abs((moment() or 0) - time) <= _LOSS_SECONDS for time in times)
