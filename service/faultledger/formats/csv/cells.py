"""What a cell holds, after people and spreadsheets have had their way with it."""

import re
import unicodedata

from faultledger.errors import UserError
from faultledger.formats.fields.hostlist import expand
from faultledger.formats.fields.mapping import TIME_FIELDS, XID_FIELDS
from faultledger.formats.parsing import EntryError, Number, loads
from faultledger.model.times import quoted

TEXT_FIELDS = ("message", "reason")

_BLANKS = {"", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "na", "<na>", "nan", "nat", "null", "none", "\\n"}
_LIST_FIELDS = {"devices", "aliases", "nodes", "standby", "strategies", "ranks", "exclude", "operations"}
_OBJECT_FIELDS = {"labels", "domains", "filters", "policy", "results", "present"}
_AMOUNT_FIELDS = {"ttl", "for", "wait_reschedule", "count", "decision", "position"}
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")  # as `grep --color` leaves it
_KEPT_AS_TEXT = re.compile(r"=\"(.*)\"|'(\d\w*)")
_WHOLE_NUMBER = re.compile(r"\d+[.,]0{1,2}|\d+\.0+", re.ASCII)
_GROUPED_NUMBER = re.compile(r"\d{1,3}([,. '\u2019])\d{3}(?:\1\d{3})+", re.ASCII)
_ONE_GROUP = re.compile(r"[1-9]\d{0,2}([,. '\u2019])\d{3}", re.ASCII)
_GROUPS_AND_DECIMALS = re.compile(r"(\d{1,3}([,. '\u2019])\d{3}(?:\2\d{3})*)(?!\2)[.,](\d+)", re.ASCII)
_DECIMAL_COMMA = re.compile(r"\d+,\d+", re.ASCII)
_EXPONENT = re.compile(r"(\d)(?:[.,](\d+))?E\+(\d\d?)", re.IGNORECASE)
_SHEET_DAMAGE = re.compile(r"\d(?:[.,]\d+)?E\+\d+|#(?:REF!|VALUE!|NAME\?|NUM!|DIV/0!|#+)", re.IGNORECASE)

_PUNCTUATION = re.compile(r"[\[,;+ ]")
_NUMBERS = re.compile(r"\d{1,3}(?:(?:[,;+] ?| )\d{1,3})+", re.ASCII)
_BRACKETED_NUMBERS = re.compile(r"\[[\d, -]+\]", re.ASCII)
# Names apart by spaces alone must start alike, so that "H100 SXM5" and "Rack 7, left" are each one name.
_NAMES = re.compile(r"([A-Za-z][A-Za-z._-]*)\d[\w.-]*(?: \1\d[\w.-]*)+|[\w.:-]+(?:[,;] ?[\w.:-]+)+")


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def value_of(field: str, cell: str, separator: str) -> object:
    if field in _LIST_FIELDS or field in _OBJECT_FIELDS:
        return _structure(field, cell)
    if field in TEXT_FIELDS:
        return cell
    cell = unicodedata.normalize("NFKC", _COLOUR.sub("", cell))  # full-width digits, no-break spaces
    if found := _KEPT_AS_TEXT.fullmatch(cell):
        return found[1] or found[2] or None
    if field in TIME_FIELDS:
        return cell
    if (found := _EXPONENT.fullmatch(cell)) and len(decimals := found[2] or "") >= (places := int(found[3])):
        return Number(f"{found[1]}{decimals[:places]}.{decimals[places:] or 0}")  # no digit was lost
    if _SHEET_DAMAGE.fullmatch(cell):
        raise EntryError(field, f"a spreadsheet turned the value into {quoted(cell)}: format the column as text")
    if field in _AMOUNT_FIELDS:
        cell = _amount(field, cell, separator)
    if (field in ("code", "serial") and _GROUPED_NUMBER.fullmatch(cell)) or (
        field == "sxid" and _ONE_GROUP.fullmatch(cell)
    ):
        return re.sub(r"\D", "", cell)
    if _WHOLE_NUMBER.fullmatch(cell):
        return Number(cell.replace(",", "."))
    return _each(cell) if field in XID_FIELDS and _NUMBERS.fullmatch(cell) else cell


def _amount(field: str, cell: str, separator: str) -> str:
    """Only a table whose cells are apart by commas is sure to have a point for its decimals."""
    if found := _GROUPS_AND_DECIMALS.fullmatch(cell):
        return f"{found[1].replace(found[2], '')}.{found[3]}"
    group = _ONE_GROUP.fullmatch(cell)
    if group and (group[1] == "," or (group[1] == "." and separator != ",")):
        whole, fraction = re.sub(r"\D", "", cell), f"{float(cell.replace(',', '.')):g}"
        raise EntryError(field, f"{quoted(cell)} could be {whole} or {fraction}: write the one that is meant")
    if (group and group[1] != ".") or _GROUPED_NUMBER.fullmatch(cell):
        return re.sub(r"\D", "", cell)
    return cell.replace(",", ".") if separator != "," and _DECIMAL_COMMA.fullmatch(cell) else cell


def listed(field: str, value: object) -> list[str] | None:
    """The nodes or devices of a cell that names several: `a[01-03]`, `a01, a02` or `0,1`. None where it names one."""
    if type(value) is not str or not _PUNCTUATION.search(value):
        return None
    if _ONE_GROUP.fullmatch(value) or _GROUPED_NUMBER.fullmatch(value):
        return None
    try:
        if _BRACKETED_NUMBERS.search(value):
            names = expand(value.replace(";", ","))
            return names if len(names) > 1 or field != "device" else None  # ROCm calls a device GPU[0]
    except UserError as error:
        raise EntryError(field, str(error)) from None
    is_list = len(value) <= 4096 and (_NAMES.fullmatch(value) or (field == "device" and _NUMBERS.fullmatch(value)))
    return names if is_list and len(names := _each(value)) > 1 else None


def _each(text: str) -> list[str]:
    return [item for item in re.split(r"[\s,;|+]+", text) if item]


def _structure(field: str, cell: str) -> object:
    if field in ("nodes", "standby", "devices") and _BRACKETED_NUMBERS.search(cell) and not cell.startswith("{"):
        is_range = "-" in cell or not cell.startswith("[")
        if is_range and '"' not in cell and "'" not in cell:
            return listed(field, cell)
    if not cell.startswith(("[", "{")):
        return [item for item in re.split(r"[\s,;|]+", cell) if item]
    try:
        return loads(cell if '"' in cell else cell.replace("'", '"'))  # Python's spelling, as pandas saves a list
    except EntryError as error:
        raise EntryError(field, error.reason) from None
