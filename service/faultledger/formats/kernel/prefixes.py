"""Takes apart what dmesg, syslog, journalctl and the tools that gather their output put in front of a message."""

import re
from dataclasses import dataclass

from faultledger.formats.kernel.clock import english_month

NO_HOST = (None, "localhost", "localhost.localdomain")
# Where any word could stand, only one that starts with a letter and has a digit is taken for a host.
NUMBERED_NAME = r"[A-Za-z][A-Za-z_.-]{0,100}\d(?:[\w.-]{0,150}\w)?"

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_ISO = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d|\ UTC)?"
_UPTIME = r"\ {0,9}\d{1,10}\.\d{1,9}"
_DELTA = r"(?:\ *<\ *\d+\.\d+\ *>\*?)?"  # dmesg -d, journalctl -o short-delta
_HOST = r"[\w.-]{1,253}"
_LEVEL = r"(?:kern|syslog|user|daemon)\ *:\ *(?:emerg|alert|crit|err|warn|warning|notice|info|debug)\ *:\ *"
# Starts of kernel messages that would otherwise pass for a host and a program's name.
_SUBJECT = (
    r"(?:nvidia-nvswitch\d+:|Linux\ version|[\w-]+\ [0-9a-f]{4,8}:[0-9a-f]{2}:|(?:nvme|block)\ nvme|EDAC\ "
    r"|Memory\ failure:|mce:\ "
    r"|(?:XFS|EXT4-fs|BTRFS)\ (?:\w+\ )?\(|NMI\ watchdog:|NETDEV\ WATCHDOG:|MCE\ 0x"
    r"|--\ (?:Boot|Reboot))"
)
_PREFIX = re.compile(
    rf"""
    (?: (?!kernel:|NVRM:|nvidia|kern:|user:|syslog:|daemon:|\d+:)  # a node's name, as pdsh and clush print it
        (?P<relayed>{_HOST}):\ +
        (?=\[[ +]*\d|\[\w{{3}}(?:\ \w{{3}}\ |\ ?\d)|<\d|\d{{4}}-|\w{{3}}\ [ \d]\d\ \d\d:
          |kern(?:el|\ *):|NVRM:|{_SUBJECT})
    )?
    (?: <\d{{1,3}}>(?:1\ )? | (?P<level>{_LEVEL}) )?
    (?: \d{{1,4}},\d+,(?P<micros>\d{{1,16}})(?:,[^;]{{0,80}})?;  # /dev/kmsg
      | \[\ *\+\d+\.\d+\]\  # dmesg -e: the time since the line before
      | \[? (?: (?:[A-Z][a-z]{{2}}\ )? (?P<iso>{_ISO})
              | (?:[A-Z][a-z]{{2}}\ )? (?P<date>(?P<month>[A-Za-z]{{3}})\ +\d\d?\ {_CLOCK}(?:\ \d{{4}}(?=\]|\ <))?)
              | (?P<unix>\d{{10}}\.\d{{6}})
              | (?<=\[)(?P<first_uptime>{_UPTIME})
            ) {_DELTA} \]?:?(?:\ +|$)
    )?
    (?: (?:(?P<host>{_HOST})\ )?(?P<tag>kernel)(?::|\ -\ -\ -)(?:\ +|$) )?
    (?: \[(?P<uptime>{_UPTIME})\]\ ? )?
    (?: \[\ *[TC]\d+\]\ ? )?  # the caller's id
    """,
    re.VERBOSE | re.ASCII,
)
_MESSAGE_START = re.compile(rf"NVRM: |{_SUBJECT}")
_PROGRAM = r"[\w./@()-]{1,100}"
_HOST_AND_PROGRAM = re.compile(rf"(?!{_SUBJECT}){_HOST} (?!kernel\[0\]){_PROGRAM}(?:\[\d+\])?: ", re.ASCII)
_PROCESS = re.compile(rf"(?!kernel\[0\])(?<![\w./@()-]){_PROGRAM}\[\d+\]: ", re.ASCII)
_OWN_PROCESS = re.compile(rf"(?:{_HOST} )?{_PROCESS.pattern}", re.ASCII)
_OTHER_APP = re.compile(r"<\d+>1 \S+ \S+ (?!kernel )\S+ \S+ \S+ [-\[]")  # RFC 5424
_PLAIN_SYSLOG = re.compile(
    rf"((?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) [ \d]\d \d\d:\d\d:\d\d|{_ISO}(?<=:\d\d))"
    r" (\w[\w.-]{0,252}) "
    rf"(?:kernel: \[({_UPTIME})\] (?!\[|message repeated )|(?!kernel)[\w.-]{{1,100}}\[\d+\]: )",
    re.ASCII,
)
_DMESG_ISO = re.compile(r".{19},\d{6}")
_REPEATED = re.compile(r"message repeated \d+ times: \[ ?(.*?)\]?", re.DOTALL)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")

# The rest is for prefixes of no fixed form. It looks for the parts of one, wherever they are.
_LONGEST_PREFIX = 400
_ANY_STAMP = re.compile(
    rf"""(?<![^\W_]) (?:
        (?P<ymd>\d{{4}}[-/]\d\d[-/]\d\d)[T_\ ](?P<clock>{_CLOCK})
        (?: \ ?(?P<offset>Z\b|[+-]\d\d(?::?\d\d)?\b) | \ (?P<zone>[A-Z]{{3,5}})(?=\]|\ \S+\ \S+:\ ) )?
      | (?:(?P<year>\d{{4}})\ )? (?P<month>[^\W\d_]{{3,9}}|\d\d?[月월])\.?\ {{0,2}}(?P<day>\d\d?)日?,?
        (?:\ (?P<inner_year>\d{{4}}))? \ (?P<time>{_CLOCK}|\d\d:\d\d(?=\])) (?:\ (?P<last_year>\d{{4}})(?=\]))?
      | (?<![:.]) (?:\d{{1,4}}[./-]\w{{1,3}}[./-]\d{{1,4}}[\ ,:]{{1,2}})? {_CLOCK} (?:\ [AP]M)? (?!\w)
    )""",
    re.VERBOSE,
)
_AFTER_STAMP = re.compile(
    rf"""[\]:]*[\ \t]*
    (?: (?:(?:stdout|stderr)\ [FP]\ )  # a container's log
      | (?: (?!{_SUBJECT}|kernel\b|kern\.)(?P<host>{_HOST})[\ \t]+ )?
        (?: (?:[<\[]?\w+[.:]\w+[>\]]?|[<\[]\w+[>\]])[\ \t]+ )?  # the facility and severity
        (?: (?P<tag>kernel|vmunix)(?:\[0\])?(?::|\ -\ -\ (?:-|\[.*?\])|\t)[\ \t]* | (?=\[{_UPTIME}\]) )
    )?""",
    re.VERBOSE | re.ASCII,
)
_KERNEL_MARK = re.compile(rf"(?<![\w-])kernel:\ |\[{_UPTIME}\]\ ")
# What grep puts first. Only a file of this machine's own says that its lines are this machine's.
_GREPPED = re.compile(r"(?:/var/log/[\w.-]+:|(?:kern\.log|syslog|messages|dmesg)[\w.-]*:(?!\ ))?(?:\d+[:-](?![\d ]))?")
_HOST_LABEL = re.compile(
    rf"(?:\[(?P<bracketed>[A-Za-z]{_HOST})\]:?|(?P<plain>{_HOST})(?::|\ +\||\t)|(?P<bare>{NUMBERED_NAME})\ )[ \t]*"
)
_DECORATION = re.compile(
    r"[>\"'`*\s-]*(?:<\d{1,3}>(?:1\ )?)?\[?(?:[^\W\d]{1,4}[.,]?\ +)?"
)  # quoting, and the day of the week


@dataclass(slots=True)
class KernelLine:
    message: str
    host: str | None = None
    stamp: str | None = None  # the wall clock as written, which may lack a year and a zone
    uptime: float | None = None
    boot_id: str | None = None
    from_kernel: bool = True
    since_boot: float | None = None  # the journal's own clock, which dates a boot but tells no lines apart
    gathered: bool = False  # it may be any machine's, so this machine's name is no default
    unread_stamp: str | None = None


def split_line(text: str) -> KernelLine:
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    line, is_whole = _usual_prefix(text)
    if not is_whole:
        line = _any_prefix(text) or line
    if line.message.startswith("message repeated ") and (repeated := _REPEATED.fullmatch(line.message)):
        line.message = _usual_prefix(repeated[1])[0].message
    return line


def plain_syslog_line(text: str) -> KernelLine | None:
    """What `split_line` gives for the commonest form of line, only faster."""
    if not (plain := _PLAIN_SYSLOG.match(text)):
        return None
    stamp, host, uptime = plain.groups()
    if uptime:
        return KernelLine(text[plain.end() :], host, stamp, float(uptime))
    return KernelLine(text[plain.start(2) :], None, stamp, from_kernel=False)


def names_a_process(message: str) -> bool:
    """Programs such as systemd write to the kernel's buffer too. Its uptime holds for their lines."""
    return "]: " in message and _OWN_PROCESS.match(message) is not None


def _usual_prefix(text: str) -> tuple[KernelLine, bool]:
    """Also whether the prefix surely ends there."""
    found = _PREFIX.match(text)
    assert found, "every part of the prefix is optional"
    message = text[found.end() :]
    stamp = found["iso"] or found["date"] or found["unix"]
    if found["month"] and stamp:
        stamp = (english_month(found["month"]) or found["month"]) + stamp[3:]
    seconds = found["uptime"] or found["first_uptime"]
    uptime = float(seconds) if seconds else int(found["micros"]) / 1e6 if found["micros"] else None
    host = found["relayed"] or found["host"] if found["host"] in NO_HOST else found["host"]
    line = KernelLine(message, host, stamp, uptime)
    is_dmesg = found["level"] or found[0].rstrip(": ").endswith("]") or _DMESG_ISO.match(stamp or "")
    if found["tag"] or found["micros"] or is_dmesg or _MESSAGE_START.match(message):
        return line, True
    line.from_kernel = not (stamp and (_HOST_AND_PROGRAM.match(message) or _OTHER_APP.search(text, 0, _LONGEST_PREFIX)))
    return line, not line.from_kernel


def _any_prefix(text: str) -> KernelLine | None:
    start = text[:_LONGEST_PREFIX]
    mark = _KERNEL_MARK.search(start)
    stamps = list(_ANY_STAMP.finditer(start, 0, mark.start() if mark else len(start)))
    for stamp in stamps:
        if line := _from_stamp(text, _ANY_STAMP.match(start, stamp.start()) or stamp):
            return _with_lead(line, text[: stamp.start()])
    if not mark:
        return None
    line = _usual_prefix(text[mark.start() :])[0]
    if stamps:  # with unknown words after it, which may or may not name the host
        line.from_kernel = ": " not in text[stamps[0].end() + 1 : mark.start()]
        _set_stamp(line, stamps[0])
    return _with_lead(line, text[: mark.start()])


def _with_lead(line: KernelLine, lead: str) -> KernelLine:
    """Takes in what stands before the prefix proper."""
    lead = lead[_end_of(_GREPPED, lead) :]
    if _PROCESS.search(lead):
        line.from_kernel = False
    elif (label := _HOST_LABEL.match(lead)) and _is_host_label(label, lead):
        line.host = line.host if line.host not in NO_HOST else label[label.lastgroup or ""]
    elif not (_DECORATION.fullmatch(lead) if line.stamp else not lead.strip("> ")):
        line.gathered = True
    return line


def _end_of(expression: re.Pattern[str], text: str) -> int:
    found = expression.match(text)
    return found.end() if found else 0


def _is_host_label(label: re.Match[str], lead: str) -> bool:
    """`a01: `, `a01 | `, `a01 ` or `[a01] `. With no space after the colon, it is grep that names a file."""
    if (label["plain"] or "").isdigit():
        return False  # a task's number, from srun --label
    return label[0][-1] in " \t" and _DECORATION.fullmatch(lead, label.end()) is not None


def _from_stamp(text: str, stamp: re.Match[str]) -> KernelLine | None:
    """None where nothing around the time shows that it is a prefix, and not a part of the message."""
    after = _AFTER_STAMP.match(text, stamp.end())
    assert after, "every part is optional"
    rest = text[after.end() :]
    line, is_whole = _usual_prefix(rest)
    if not (after["tag"] or is_whole or after[0].startswith("]")):
        if not _HOST_AND_PROGRAM.match(rest):
            return None
        line.from_kernel = False
    if after["tag"]:
        line.host = None  # what follows the tag is the kernel's text, whatever it looks like
    line.host = after["host"] or line.host
    _set_stamp(line, stamp)
    return line


def _set_stamp(line: KernelLine, stamp: re.Match[str]) -> None:
    line.stamp = line.stamp or _spelled_plainly(stamp)
    line.unread_stamp = None if line.stamp else stamp[0]


def _spelled_plainly(stamp: re.Match[str]) -> str | None:
    """As the clock reads it. 03/04/2026 may be either of two days, so it is left unread."""
    if stamp["ymd"]:
        zone = stamp["offset"] or (f" {stamp['zone']}" if stamp["zone"] else "")
        return f"{stamp['ymd'].replace('/', '-')}T{stamp['clock']}{zone}"
    if not (month := stamp["month"] and english_month(stamp["month"])):
        return None
    year = stamp["year"] or stamp["inner_year"] or stamp["last_year"]
    seconds = ":00" if len(stamp["time"]) == len("09:30") else ""
    return f"{month} {stamp['day']} {stamp['time']}{seconds}" + (f" {year}" if year else "")
