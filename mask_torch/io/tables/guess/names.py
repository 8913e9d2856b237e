"""What a column's name suggests. The other modules check that against its values."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from mask_torch.io.base.numbers import is_number
from mask_torch.io.tables.times import is_date

# For each role, groups of names from the surest to the least sure.
NAMES = {
    "id": (
        "sequenceid seriesid seqid uniqueid tsid timeseriesid caseconceptname",
        "id sequence series instance instances",
        "case recording trial run session subject participant patient user name file filename "
        "ticker symbol station store",
    ),
    "time": (
        "time timestamp timestamps datetime date times timepoint timepoints timetimestamp",
        "timestep timeidx timeindex step frame ds seconds sec ms millis elapsed",
        "t ts year quarter month week day hour minute second epoch cycle period tick",
    ),
    "label": (
        "label labels class classlabel classval",
        "target category activity gesture",
        "group condition",
    ),
}
_RANKS = {
    name: (role, rank)
    for role, groups in NAMES.items()
    for rank, group in enumerate(groups)
    for name in group.split()
}
_TIME_WITH_UNIT = re.compile(r"(time|timestamp|t|elapsed|seconds)(s|sec|seconds|ms|us|ns|min|utc)")
_INDEX = re.compile(r"|unnamed0\d?|index|idx|row|rowid|level0|indexlevel0")
NUMBERED = re.compile(r"(.*?)(\d+(?:\.\d+)?)(\D*)")

# These are matched against `plain` names.
COUNTER = re.compile(
    r"(record|rec|row|line|sample|obs|serial|packet|seq)?(no|nr|num|number|counter|index)?|sn|sno"
)
VARIABLE = re.compile(
    r"(variable|var|kind|param|parameter|item|indicator|metric|measure|sensor|signal|channel|"
    r"feature|dim|dimension|tag|element|attribute|axis|field|key|code|type|test|lab|"
    r"analyte|vital|concept|component|pollutant)(id|name|code|type|no)?"
)
VALUE = re.compile(r"val|values|valuenum|(obs|lab|test)?(value|result)|reading|measurement")

# The parts of a time, from the coarsest, each with its abbreviations. "mm" may be either of two.
CALENDAR = {
    "year": "yy yyyy yr",
    "quarter": "",
    "month": "mm mo mon mn",
    "week": "",
    "date": "",
    "doy": "dayofyear jday yday julianday",
    "day": "dd dy da",
    "hour": "hh hr hours",
    "minute": "mi min minutes",
    "second": "ss sec seconds",
    "time": "timestamp datetime",
    "ms": "millis millisecond milliseconds msec",
}
_PARTS = {name: part for part, others in CALENDAR.items() for name in (part, *others.split())}

_TIME_UNIT = re.compile(r"(?i)[mun\u03bc]?s(ecs?)?|seconds|min|h|hrs?|d|days|yrs?|mo|dy|mn")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°^].*|\w{1,5}(/\w{1,6})+|(?i:deg ?[a-z]?|degrees|volts|[dmyhs]{2,4}([-/.: ]"
    r"[dmyhs]{2,4})+)|[kMcmun\u03bch]?(m|g|l|L|V|A|W|Wh|Pa|bar|N|Nm|J|Hz|Ohm|rad|mol)[23]?|[KCF]|"
    r"[mun\u03bc]T|rpm|bpm|mmHg|pp[mb]|psi|dB|lux|mph|kts|nmi|ft|px|a\.u\.|TS|RN|UTC|"
    r"(?i:(milli|centi|kilo|hecto)?(met(er|re)s?|grams?|bars?|pascals?|watts?|amps|newtons?)|knots|"
    r"celsius|fahrenheit|kelvin|percent|(float|int)\d*|double|integer|string)|\d\d?[sdn]"
)


def plain(name: str) -> str:
    """Lower case, without punctuation or a unit in brackets: "Time (s)" is "time"."""
    name = unicodedata.normalize("NFKC", name)
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=\w)\s*[(\[].*", "", name)).casefold()


@lru_cache(2**12)
def role_of(name: str) -> tuple[str, int]:
    """The role that `name` suggests ("" for none), and its rank among that role's names."""
    key = plain(name)
    if key in _RANKS or _TIME_WITH_UNIT.fullmatch(key) or key in ("elapsedtime", "secondselapsed"):
        role, rank = _RANKS.get(key, ("time", 1))
        return ("", 0) if rank and _has_other_unit(name) else (role, rank)
    if is_index(name) or not re.search(r"(?i:[\W_]id)$|[a-z]I[Dd]$", name):
        return "", 0
    role, rank = _RANKS.get(key[:-2], ("id", 2))  # "frame_id" is a time, "class_id" a label
    return (role, rank + 1) if role == "label" or key[:-2] == "frame" else ("id", 2)


def _has_other_unit(name: str) -> bool:
    """Whether a name such as "m/s" or "T (K)" shows a unit that is none of time."""
    if re.fullmatch(r"(?i)m ?/ ?s", name):
        return True
    unit = re.search(r"[(\[](.+)[)\]]", name)
    text = unit[1].strip() if unit else ""
    clock = _TIME_UNIT.fullmatch(text) or re.search(r"(?i)yy|:|utc|a\.u", text)
    return is_unit(text) and not clock


def is_unit(text: str) -> bool:
    text = unicodedata.normalize("NFKC", text.strip()).removeprefix("#")
    return bool(_UNIT.fullmatch(text) or (text.islower() and _TIME_UNIT.fullmatch(text)))


def may_be_measured(name: str) -> bool:
    """Whether a time's name is that of a measurement too, as "T", "tmin" and "period" are."""
    key = plain(name)
    return key in ("tmin", "period") or (key in ("t", "ts") and name.lstrip("# ")[0] == "T")


def is_index(name: str) -> bool:
    """Whether `name` is what tools call their row numbers."""
    return _INDEX.fullmatch(plain(name)) is not None or re.fullmatch(r"\.{3}\d", name) is not None


def calendar_parts(names: Iterable[str]) -> list[str]:
    """The key of `CALENDAR` that each of some neighbouring columns stands for, or ""."""
    parts = [""]
    for key in map(plain, names):
        parts.append("minute" if key in ("mm", "mn") and "hour" in parts else _PARTS.get(key, ""))
    return parts[1:]


def stem_of(name: str) -> str | None:
    """What is left of a step's name without its number: "x" of "x_12", "" of a date, else None."""
    if is_number(name) or is_date(name):
        return ""
    if not (match := NUMBERED.fullmatch(name)):
        return None
    before = re.sub(r"^\d{4} \[", "", match[1])  # the year twice, as in "2019 [YR2019]"
    return before.strip(" _.-[(") + match[3].strip(" _.])")


def proposed(role: str, names: Sequence[str], columns: Iterable[int]) -> list[list[int]]:
    """The columns whose names suggest `role`, in groups from the surest."""
    ranks = {j: found[1] for j in columns if (found := role_of(names[j]))[0] == role}
    return [[j for j in ranks if ranks[j] == rank] for rank in sorted(set(ranks.values()))]
