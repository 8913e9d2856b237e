"""Times as numbers, datetime64 or timedelta64. The kernel sees only the order of the steps."""

import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mask_torch.io.base.numbers import is_number, to_numbers
from mask_torch.io.options import ReadOptions
from mask_torch.sequences.data import quote

Where = Callable[[int], str]

_MISSING = "the time is missing; fill it in, or delete the row if it is a total or a remark"
_ISO = r"\d{4}-\d\d-\d\d"
_ZONED = r".*\d:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)"
_DATE = r"^(\d{1,4})([./-]) ?(\d{1,2})[./-] ?(\d{4}|\d\d?)(?:,?[ T]+(\S.*))?$"
_EAST_ASIAN = r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] *"
_CLOCK = r"(?i)^(\d+):(\d\d)(?::(\d\d))?([.,]\d+|:\d{3})?(?:\s*([ap])\.?m\.?)?$"
_MONTH = r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_SPELLED = rf"(?i)(?:\d\d?\.?[ -])?(?:{_MONTH[4:]})[a-z]*\.?[ -]\d.*"
_YEAR_MONTH = r"\d{4}-\d\d(?:$|-\d\d)"
_PERIOD = r"(?i)\d{4}[ -]?[QMW]\d\d?$|Q[1-4][ /-]?\d{4}$"
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: k for k, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_HAS_YEAR = r"\d{4}|^\d\d?[ -][A-Za-z]+[ -]\d\d(?:$| )"
_SHORT_YEAR = r"^(\d\d?[ -][A-Za-z]+[ -])(\d\d)($| .*)"
_OFFSET = r"(?i) ?\(?(?:GMT|UTC) ?([+-]) ?(\d\d?):?(\d\d)?\)?(?: \(.*\))?(?= \d{4}$|$)"
_DOTTED_CLOCK = r"([01]?\d|2[0-4])[.h-]([0-5]\d)[.m-]([0-5]\d)s?"
_DOTTED_END = r"(?<=\d\d)[ _T-](\d\d?)[.h-](\d\d)[.m-](\d\d)s?(\.\d+)?$"
_DAY_END = r"[ T]+24:00(?::00)?$"
_ZONE_NAME = r"(?<=[\dMm]) (?![AP]M)([A-Z]{3,4})(?= \d{4}$|$)"
# Hours east of Greenwich.
_ZONES = dict(
    zone.split("=")
    for zone in "UTC=+00 GMT=+00 WET=+00 WEST=+01 BST=+01 IST=+01 CET=+01 CEST=+02 MEZ=+01 "  # noqa: SIM905
    "MESZ=+02 EET=+02 EEST=+03 MSK=+03 JST=+09 KST=+09 AWST=+08 ACST=+0930 ACDT=+1030 AEST=+10 "
    "AEDT=+11 NZST=+12 NZDT=+13 HST=-10 AKST=-09 AKDT=-08 PST=-08 PDT=-07 MST=-07 MDT=-06 CST=-06 "
    "CDT=-05 EST=-05 EDT=-04 AST=-04 ADT=-03 NST=-0330 NDT=-0230".split()
)
# These names serve several zones, so they count only beside that of the zone's other season.
_OTHER_SEASON = {"IST": "GMT", "BST": "GMT", "CST": "CDT", "CDT": "CST", "AST": "ADT"}
CLOCK, STOPWATCH, MONTHS, ZONED = "clock times", "minutes and seconds", "months", "dates with zones"
_YEARLESS = "dates without a year"


class Times(NamedTuple):
    keys: np.ndarray  # (rows,): they sort the rows of one sequence
    values: np.ndarray | None  # (rows,), or None if several columns add up to no single time
    kind: str
    phrase: str = ""
    part: str = ""  # the coarsest part of a date that the columns' names show, such as "hour"

    @property
    def cyclic(self) -> bool:
        """Whether the time lacks its coarser parts, so that it starts again by itself."""
        partial = self.part not in ("", "year", "date", "time", "ms") and self.kind != "dates"
        return partial or self.kind in (CLOCK, STOPWATCH, MONTHS, _YEARLESS)


def is_date(text: str) -> bool:
    """Whether `text` starts like a date or a time of day."""
    text = text.strip()
    spelled = re.fullmatch(_SPELLED, text) and re.search(_HAS_YEAR, text)
    forms = (_YEAR_MONTH, _DATE, _CLOCK, _PERIOD)
    return bool(spelled or any(re.match(form, text) for form in forms))


def is_clock(text: str) -> bool:
    return re.match(_CLOCK, text.strip()) is not None


def time_keys(
    column: pd.Series, where: Where, options: ReadOptions, decimal: str | None, part: str = ""
) -> tuple[np.ndarray, str]:
    """The times in `column`, and a phrase for what they are. Dates with zones become UTC.

    `part` is "date" or "clock" if the column is known to hold that.
    """
    if (blank := column.isna().to_numpy()).any():
        raise ValueError(f"{where(int(blank.argmax()))}: {_MISSING}")
    if column.dtype.kind in "mM":
        return _typed(column)
    if options.time_format and not hasattr(column.iloc[0], "isoformat"):
        return _formatted(column.astype(str).str.strip(), where, options.time_format)
    date_order = options.date_order
    if column.dtype.kind in "iuf" and not are_dates(column, date_order, part):
        keys = column.to_numpy()
        narrow = keys.dtype.kind in "iu" and keys.itemsize < 8  # in which sums would overflow
        return _finite(keys.astype(np.int64) if narrow else keys, where), "numbers"
    if (instants := _plain_iso(column)) is not None:
        return _typed(instants)

    codes, cells = pd.factorize(column)
    cells = pd.Series(np.asarray(cells, dtype=object), dtype=object)

    def first_use(i: int) -> str:
        return where(int(np.argmax(codes == i)))

    inferred = pd.api.types.infer_dtype(cells)
    if inferred == "timedelta":
        return pd.to_timedelta(cells).to_numpy()[codes], "durations"
    if inferred == "date":  # as text, pandas 2 would read only the years 1678 to 2261
        return cells.to_numpy("datetime64[us]")[codes], "dates"
    if not any(is_number(str(cell)) for cell in cells.iloc[:2]):
        texts = cells.astype(str).str.strip()
        texts = texts.str.strip("'[]") if texts.iloc[0][:1] in ("'", "[") else texts
        keys, kind = _text_keys(texts, first_use, date_order, part)
        return keys[codes], kind
    if inferred == "integer" and cells.abs().max() < 2**63:
        keys = cells.to_numpy(dtype=np.int64)  # nanoseconds outgrow a float
    else:
        keys = _finite(to_numbers(cells, decimal, first_use), first_use)
    if not are_dates(pd.Series(keys), date_order, part):
        return keys[codes], "numbers"
    width = 8 if keys.max() >= 10**6 else 6
    digits = pd.Series(keys.astype(np.int64)).astype(str).str.zfill(width)
    year = 4 if width == 8 and (date_order == "ymd" or _valid(keys, "ymd", 4)) else 2
    texts = digits.str.replace(rf"(\d{{{year}}})(\d\d)(\d+)", r"\1/\2/\3", regex=True)
    keys, kind = _text_keys(texts, first_use, date_order, "date")
    return keys[codes], kind


def _formatted(texts: pd.Series, where: Where, form: str) -> tuple[np.ndarray, str]:
    """Times in the codes of `strptime`. Without a year, they count from New Year or midnight."""
    year = "" if re.search("%[YyGcx]", form) else "2000 "  # a leap year, for 29 February
    try:
        instants = pd.to_datetime(
            year + texts, format="%Y " * bool(year) + form, utc=True, errors="coerce"
        ).dt.tz_localize(None)
    except (ValueError, re.error) as error:
        raise ValueError(f"--time-format: {str(error).replace('%Y ', '', bool(year))}") from None
    if (unread := instants.isna().to_numpy()).any():
        i = int(unread.argmax())
        raise ValueError(f"{where(i)}: {quote(texts.iloc[i])} does not fit --time-format {form!r}")
    if year:
        kind = _YEARLESS if re.search("%[dmbBj]", form) else CLOCK
        return (instants - pd.Timestamp("2000")).to_numpy(), kind
    if "%y" in form:
        for years in {*(shifts := full_years(instants.dt.year % 100) - instants.dt.year)} - {0}:
            instants[shifts == years] += pd.DateOffset(years=years)
    return instants.to_numpy(), ZONED if re.search("%[zZ]", form) else "dates"


def full_years(years: Any) -> Any:
    """Give two-digit years the centuries that keep them closest together, ending by 2068."""
    seen = np.unique(years[years == years])
    last = seen[np.diff(seen, append=seen[:1] + 100).argmax()] if len(seen) else 0
    return years + (2000 if last < 69 else 1900) - 100 * (years > last)


def _with_century(years: pd.Series) -> pd.Series:
    short = years.str.len().isin([1, 2])
    full = full_years(years.where(short).astype(float))
    return years.mask(short, full.astype(str).str[:4])


def _typed(column: pd.Series) -> tuple[np.ndarray, str]:
    if column.dtype.kind == "m":
        return pd.to_timedelta(column).to_numpy(), "durations"
    kind = "dates" if getattr(column.dtype, "tz", None) is None else ZONED
    return pd.DatetimeIndex(pd.to_datetime(column, utc=True)).tz_localize(None).to_numpy(), kind


def are_dates(column: pd.Series, date_order: str | None, part: str = "") -> bool:
    """Whether whole numbers are dates without separators, such as 31012024."""
    if column.dtype.kind not in "iuf" or column.hasnans or not 10_100 <= column.iloc[0] < 10**8:
        return False
    numbers = pd.unique(column.to_numpy(dtype=np.float64))
    if (numbers != numbers.round()).any():
        return False
    orders = [date_order] if date_order else ["ymd", "dmy", "mdy"]
    if numbers.max() >= 10**6:
        enough = date_order or part == "date" or len(numbers) > 2
        return bool(enough) and any(_valid(numbers, order, 4) for order in orders)
    valid = [order for order in orders if _valid(numbers, order, 2)]
    if date_order or part != "date" or not valid:
        return bool(date_order and valid)
    # As numbers, 240131 and 202401 sort rightly; read so, 310124 would be years from 010224.
    return "ymd" not in valid or bool(np.ptp(numbers // 10**4) > np.ptp(numbers % 100) + 12)


def _valid(numbers: np.ndarray, order: str, digits: int) -> bool:
    """Whether every number spells a date whose year has that many digits."""
    ranges = {"y": (1800, 2200) if digits == 4 else (0, 99), "m": (1, 12), "d": (1, 31)}
    for unit in reversed(order):
        numbers, value = np.divmod(numbers, 10 ** (digits if unit == "y" else 2))
        if value.min() < ranges[unit][0] or value.max() > ranges[unit][1]:
            return False
    return not numbers.any()


def _finite(keys: np.ndarray, where: Where) -> np.ndarray:
    if not (finite := np.isfinite(keys)).all():
        i = int(finite.argmin())
        raise ValueError(f"{where(i)}: {_MISSING if np.isnan(keys[i]) else 'the time is infinite'}")
    return keys


def _plain_iso(column: pd.Series) -> pd.Series | None:
    """The quick way for millions of distinct ISO 8601 times in one zone; None if they are not."""
    if not isinstance(column.iloc[0], str) or not re.match(_ISO, column.iloc[0]):
        return None
    try:
        with warnings.catch_warnings(action="error"):  # pandas 2 only warns of mixed zones
            instants = pd.to_datetime(column, format="ISO8601")
    except (ValueError, TypeError, Warning):
        return None
    if instants.dtype.kind != "M" or instants.isna().any():
        return None
    # pandas 2 lends one row's zone to a row that has none.
    lent = instants.dt.tz is not None and not column.str.contains(r"Z$|[+-]\d\d:?\d\d$").all()
    return None if lent else instants


def _text_keys(
    texts: pd.Series, where: Where, date_order: str | None, part: str
) -> tuple[np.ndarray, str]:
    first = texts.iloc[0]
    if re.match(_EAST_ASIAN, first):
        texts = texts.str.replace(_EAST_ASIAN, r"\1/\2/\3 ", regex=True).str.strip()
        keys, kind = _dates(texts, where, date_order)
    elif re.match(r"\d{8}T\d{4}", first):
        keys, kind = _instants(texts), "dates"
    elif re.match(r"-?\d+ days? \+?\d+:", first):
        keys, kind = pd.to_timedelta(texts, errors="coerce"), "durations"
    elif re.match(_CLOCK, first):
        keys, kind = _clock(texts)
    elif re.fullmatch(r"\d\d?h\d\d", first):
        keys, kind = _clock(texts.str.replace("h", ":"))
    elif _is_dotted_clock(texts, part):
        keys, kind = _clock(texts.str.replace(_DOTTED_CLOCK, r"\1:\2:\3", regex=True))
    elif first.lower().rstrip(".") in _MONTH_NUMBERS:
        keys, kind = texts.str.lower().str.rstrip(".").map(_MONTH_NUMBERS), MONTHS
    elif re.fullmatch(rf"(?i)(?:{_MONTH[4:]})-\d\d", first):
        keys, kind = _months_and_years(texts, where), "months and two-digit years"
    elif re.match(_DATE, first) or re.search(_MONTH, first) or re.match(_ISO, first):
        keys, kind = _dates(texts, where, date_order)
    else:
        keys, kind = _numbered(texts), "numbered steps"
    if (unread := keys.isna().to_numpy()).any():
        i = int(unread.argmax())
        if not texts.iloc[i]:
            raise ValueError(f"{where(i)}: {_MISSING}")
        like = f" like {quote(first)}" if i else ""
        raise ValueError(
            f"{where(i)}: {quote(texts.iloc[i])} is not a time{like}; correct it, give its "
            "spelling with --time-format, name another column with --time, or keep the order of "
            'the rows with --time ""'
        )
    return _typed(keys)[0] if keys.dtype.kind in "mM" else keys.to_numpy(), kind


def _is_dotted_clock(texts: pd.Series, part: str) -> bool:
    """22.00.00 is a time of day unless it may be a date, as 22.10.24 may."""
    if not re.fullmatch(_DOTTED_CLOCK, texts.iloc[0]) or part == "date":
        return False
    hours, minutes, _ = texts.str.extract(f"^{_DOTTED_CLOCK}$").astype(float).to_numpy().T
    no_date = (minutes == 0) | (minutes > 31) | (hours == 0) | ((hours > 12) & (minutes > 12))
    return not np.isnan(hours).any() and (part == "clock" or bool(no_date.any()))


def _bare_offset(zone: re.Match[str]) -> str:
    return f" {zone[1]}{zone[2]:0>2}{zone[3] or '00'}"


def _with_offsets(texts: pd.Series, where: Where) -> pd.Series:
    """Put "-0500" in place of "EST". One uncertain name throughout changes no order, and goes."""
    names = texts.str.extract(_ZONE_NAME)[0]
    used = {*names.dropna()}
    certain = {own: _ZONES[own] for own in used & {*_ZONES} if _OTHER_SEASON.get(own, own) in used}
    offsets = names.map(certain).astype(object)
    bare = texts.str.replace(_ZONE_NAME, "", regex=True)
    if offsets.isna().all() and names.nunique(dropna=False) == 1:
        return bare
    if (unsure := (offsets.isna() & names.notna()).to_numpy()).any():
        raise ValueError(
            f"{where(int(unsure.argmax()))}: {quote(names[unsure].iloc[0])} does not name one time "
            'zone; write its offset, as in +05:30, or keep the order of the rows with --time ""'
        )
    clock = bare.str.replace(r"^(.*) (\d\d:[\d:]+) (\d{4})$", r"\1 \3 \2", regex=True)
    return texts.mask(offsets.notna(), clock + " " + offsets.fillna("").str.ljust(5, "0"))


def _months_and_years(texts: pd.Series, where: Where) -> pd.Series:
    """Excel's "Jan-24", if so read it is a run of months, which days of the year are not."""
    years = _with_century(texts.str.extract(r"-(\d\d)$")[0])
    months = pd.to_datetime(texts.str[:4] + years, format="%b-%Y", errors="coerce")
    if months.notna().all() and (
        _days(months) > 62 * months.nunique() or set(range(2001, 2029)) <= set(months.dt.year)
    ):
        raise ValueError(
            f"{where(0)}: {quote(texts.iloc[0])} may end in a year or in a day; write the year in "
            'full, or keep the order of the rows with --time ""'
        )
    return months


def _dates(texts: pd.Series, where: Where, date_order: str | None) -> tuple[pd.Series, str]:
    if (day_ends := texts.str.contains(_DAY_END)).any():
        midnights = texts.str.replace(_DAY_END, " 00:00", regex=True)
        instants, kind = _dates(midnights, where, date_order)
        return instants + pd.to_timedelta(day_ends.astype(np.int64), unit="D"), kind
    if texts.str.contains(r"(?i)(?:GMT|UTC) ?[+\-]").any():  # dateutil would reverse the sign
        texts = texts.str.replace(_OFFSET, _bare_offset, regex=True)
    if (short := texts.str.extract(_SHORT_YEAR))[0].notna().any():
        texts = texts.mask(short[0].notna(), short[0] + _with_century(short[1]) + short[2])
    if re.match(r"\d\d[A-Za-z]{3}\d{4}:", texts.iloc[0]):  # SAS's 01JAN2024:10:00:00
        texts = texts.str.replace(":", " ", n=1)
    if re.search(rf"{_DOTTED_END}| \d\d?\.\d\d$", texts.iloc[0]):
        texts = texts.str.replace(_DOTTED_END, r" \1:\2:\3\4", regex=True)
        texts = texts.str.replace(r"(?<=\d) (\d\d?)\.(\d\d)$", r" \1:\2", regex=True)
    if texts.iloc[0].endswith("]"):  # Java's +01:00[Europe/Paris]
        texts = texts.str.replace(r"\[[\w/]+\]$", "", regex=True)
    if re.search(_ZONE_NAME, texts.iloc[0]):
        texts = _with_offsets(texts, where)
    zoned = texts.str.fullmatch(_ZONED).to_numpy()
    if zoned.any() and not zoned.all():
        i, j = int(zoned.argmin()), int(zoned.argmax())
        raise ValueError(
            f"{where(i)}: {quote(texts.iloc[i])} has no time zone, but {quote(texts.iloc[j])} has"
        )
    dates = ZONED if zoned.all() else "dates"
    if texts.str.match(_ISO).all():
        return _instants(texts), dates

    parts = texts.str.extract(_DATE)
    numeric = parts[0].notna()
    year_first = parts[0].str.len() == 4
    spelled = texts.str.contains(_MONTH) & texts.str.contains(_HAS_YEAR)
    certain = texts.where(spelled | texts.str.match(_ISO))
    certain = certain.mask(year_first, _as_iso(parts, "ymd"))
    unsure = numeric & ~year_first
    if not unsure.any():
        return _instants(certain), dates

    short_years = bool((parts[3][unsure].str.len() <= 2).all())
    orders = [date_order] if date_order else ["dmy", "mdy", "ymd"][: 2 + short_years]
    readings = {order: _instants(certain.mask(unsure, _as_iso(parts, order))) for order in orders}
    best = max(readings, key=lambda order: readings[order].count())
    rivals = [order for order in orders if order != best and readings[order].notna().all()]
    if "ymd" in rivals and _days(readings["ymd"]) > 10 * _days(readings[best]):
        rivals.remove("ymd")  # 30.01.24 and 01.02.24 are days apart, not decades
    for rival in rivals:
        differs = (readings[rival].rank() != readings[best].rank()).to_numpy()
        if differs.any():
            i = int((differs & (readings[rival] != readings[best]).to_numpy()).argmax())
            one, other = (f"{readings[order].iloc[i]:%d %B %Y}" for order in (best, rival))
            raise ValueError(
                f"{where(i)}: {quote(texts.iloc[i])} may be {one} or {other}; "
                f"say which with --date-order {best} or --date-order {rival}"
            )
    how = "that sort alike with day or month first" if rivals else f"in {best} order"
    # Of readings that sort alike, days in a row are likelier than the same day of each month.
    best = min([best, *rivals], key=lambda order: _days(readings[order])) if rivals else best
    return readings[best], f"{dates} {how}"


def _days(instants: pd.Series) -> int:
    return (instants.max() - instants.min()).days + 1


def _as_iso(parts: pd.DataFrame, order: str) -> pd.Series:
    year, month, day = (parts[(0, 2, 3)[order.index(unit)]].fillna("") for unit in "ymd")
    date = _with_century(year) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2)
    # Left in, a month above 12 would be swapped with the day by the lenient parser.
    return (date + (" " + parts[4]).fillna("")).where(month.str.zfill(2) <= "12")


def _instants(texts: pd.Series) -> pd.Series:
    """Parse year-first dates and those that spell their month; NaT for the rest."""
    instants = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce", cache=False)
    if (instants.isna() & texts.notna()).any():
        texts = texts.mask(texts.str.match(r"\d{4}-(?:1[3-9]|[2-9]\d)-", na=False))
        with warnings.catch_warnings(action="ignore"):
            return pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
    return instants


def _clock(texts: pd.Series) -> tuple[pd.Series, str]:
    parts = texts.str.extract(_CLOCK)
    hours, minutes = parts[0].astype(float), parts[1].astype(float)
    hours = hours.mask(parts[4].notna(), hours % 12 + 12 * parts[4].isin(["p", "P"]))
    fraction = parts[3].fillna("0").str.replace("[,:]", ".", regex=True).astype(float)
    # A stopwatch's "59:58.5" is minutes and seconds. "59:58" sorts alike either way.
    stopwatch = parts[2].isna() & (
        parts[3].notna().any() if parts[2].isna().all() else parts[3].notna()
    )
    seconds = np.where(stopwatch, 1, 60) * (60 * hours + minutes) + parts[2].astype(float).fillna(0)
    nanoseconds = (1e9 * (seconds + fraction)).round()
    times = pd.to_timedelta(nanoseconds.where(nanoseconds < 2**62))
    return times, STOPWATCH if stopwatch.all() else CLOCK


def _numbered(texts: pd.Series) -> pd.Series:
    """Keys for "day 3", "0.5 s", "2024-Q1" or "03/2024": the same words around other numbers."""
    forms = (
        r"^(?P<a>\D*)(?P<year>\d{4})(?P<b>[^\d.]+)(?P<number>\d\d?)$",
        r"^(?P<a>\D*)(?P<number>\d\d?)(?P<b>\D+)(?P<year>\d{4})$",
        r"^(?P<a>|\D*[^\d-]|\D*[^\d ]-)(?P<number>-?\d+(?:\.\d+)?)(?P<b>\D*)$",
    )
    form = next((form for form in forms if re.match(form, texts.iloc[0])), forms[-1])
    parts = texts.str.extract(form)
    keys = parts["number"].astype(float)
    if "year" in parts:
        keys += 100 * parts["year"].astype(float)
    elif str(parts["a"].iloc[0])[-1:].isalpha() and np.signbit(keys).all():
        keys = keys.abs()  # in "day-1", "day-2" the dash is a hyphen; beside "day1" it is a minus
    words = parts["a"] + "#" + parts["b"]
    return keys.where(words == words.iloc[0])
