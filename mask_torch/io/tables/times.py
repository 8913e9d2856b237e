"""Times as keys that sort. The kernel sees the order of steps, not the gaps between them."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from mask_torch.io.base.numbers import is_number, to_numbers
from mask_torch.sequences.data import quote

Where = Callable[[int], str]

_MISSING = "the time is missing; fill it in, or delete the row if it is a total or a remark"
_ISO = r"\d{4}-\d\d-\d\d"
_ZONED = r".*\d:\d\d(?:[.,]\d+)? ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)"
_DATE = r"^(\d{1,4})([./-]) ?(\d{1,2})[./-] ?(\d{4}|\d\d?)(?:,?[ T]+(\S.*))?$"
_EAST_ASIAN = r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] *"
_CLOCK = r"(?i)^(\d+):(\d\d)(?::(\d\d))?([.,]\d+)?(?:\s*([ap])\.?m\.?)?$"
_MONTH = r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_SPELLED = rf"(?i)(?:\d\d?\.?[ -])?(?:{_MONTH[4:]})[a-z]*\.?[ -]\d.*"
_YEAR_MONTH = r"\d{4}-\d\d(?:$|-\d\d)"
_PERIOD = r"(?i)\d{4}[ -]?[QMW]\d\d?$|Q[1-4][ /-]?\d{4}$"
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: k for k, name in enumerate(_MONTHS.split()) for size in (3, 4, 9)}
_HAS_YEAR = r"\d{4}|^\d\d?[ -][A-Za-z]+[ -]\d\d(?:$| )"


def is_date(text: str) -> bool:
    """Whether `text` starts like a date or a time of day."""
    text = text.strip()
    spelled = re.fullmatch(_SPELLED, text) and re.search(_HAS_YEAR, text)
    forms = (_YEAR_MONTH, _DATE, _CLOCK, _PERIOD)
    return bool(spelled or any(re.match(form, text) for form in forms))


def is_clock(text: str) -> bool:
    return re.match(_CLOCK, text.strip()) is not None


def time_keys(
    column: pd.Series, where: Where, *, decimal: str | None, date_order: str | None
) -> tuple[np.ndarray, str]:
    """Numbers that sort as the times in `column` do, and a phrase for what the times are."""
    if (blank := column.isna().to_numpy()).any():
        raise ValueError(f"{where(int(blank.argmax()))}: {_MISSING}")
    if column.dtype.kind in "iuf":
        return _finite(column.to_numpy(), where), "numbers"
    if column.dtype.kind in "mM":
        kind = "dates" if column.dtype.kind == "M" else "durations"
        return pd.factorize(column, sort=True)[0], kind

    if (instants := _plain_iso(column)) is not None:
        return instants, "dates"

    codes, cells = pd.factorize(column)
    cells = pd.Series(np.asarray(cells, dtype=object), dtype=object)

    def first_use(i: int) -> str:
        return where(int(np.argmax(codes == i)))

    if pd.api.types.infer_dtype(cells) == "timedelta":
        return pd.to_timedelta(cells).array.view("int64")[codes], "durations"
    if pd.api.types.infer_dtype(cells) == "integer" and cells.abs().max() < 2**63:
        return cells.to_numpy(dtype=np.int64)[codes], "numbers"  # nanoseconds outgrow a float
    if any(is_number(str(cell)) for cell in cells.iloc[:2]):
        keys, kind = _finite(to_numbers(cells, decimal, first_use), first_use), "numbers"
    else:
        keys, kind = _text_keys(cells.astype(str).str.strip(), first_use, date_order)
    return keys[codes], kind


def _finite(keys: np.ndarray, where: Where) -> np.ndarray:
    if not (finite := np.isfinite(keys)).all():
        i = int(finite.argmin())
        raise ValueError(f"{where(i)}: {_MISSING if np.isnan(keys[i]) else 'the time is infinite'}")
    return keys


def _plain_iso(column: pd.Series) -> np.ndarray | None:
    """The quick way for millions of distinct ISO 8601 times in one zone; None if they are not."""
    if not isinstance(column.iloc[0], str) or not re.match(_ISO, column.iloc[0]):
        return None
    try:
        with warnings.catch_warnings(action="error"):  # pandas 2 only warns of mixed zones
            instants = pd.to_datetime(column, format="ISO8601")
    except (ValueError, TypeError, Warning):
        return None
    return (
        instants.array.view("int64")
        if instants.dtype.kind == "M" and instants.notna().all()
        else None
    )


def _text_keys(texts: pd.Series, where: Where, date_order: str | None) -> tuple[np.ndarray, str]:
    first = texts.iloc[0]
    if re.match(_EAST_ASIAN, first):
        texts = texts.str.replace(_EAST_ASIAN, r"\1/\2/\3 ", regex=True).str.strip()
        keys, kind = _dates(texts, where, date_order)
    elif re.match(r"\d{8}T\d{4}", first):
        keys, kind = _instants(texts), "dates"
    elif re.match(r"-?\d+ days? \+?\d+:", first):
        keys, kind = pd.to_timedelta(texts, errors="coerce"), "durations"
    elif re.match(_CLOCK, first):
        keys, kind = _clock(texts), "clock times within one day"
    elif first.lower().rstrip(".") in _MONTH_NUMBERS:
        keys, kind = texts.str.lower().str.rstrip(".").map(_MONTH_NUMBERS), "months of one year"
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
            f"{where(i)}: {quote(texts.iloc[i])} is not a time{like}; correct it, name another "
            'column with --time, or keep the order of the rows with --time ""'
        )
    return keys.array.view("int64") if keys.dtype.kind in "mM" else keys.to_numpy(), kind


def _months_and_years(texts: pd.Series, where: Where) -> pd.Series:
    """Excel's "Jan-24", if so read it is a run of months, which days of the year are not."""
    months = pd.to_datetime(texts, format="%b-%y", errors="coerce")
    if months.notna().all() and (
        _days(months) > 62 * months.nunique() or set(range(2001, 2029)) <= set(months.dt.year)
    ):
        raise ValueError(
            f"{where(0)}: {quote(texts.iloc[0])} may end in a year or in a day; write the year in "
            'full, or keep the order of the rows with --time ""'
        )
    return months


def _dates(texts: pd.Series, where: Where, date_order: str | None) -> tuple[pd.Series, str]:
    if re.search(r"GMT[+-]\d", texts.iloc[0]):  # JavaScript's, whose sign dateutil would reverse
        texts = texts.str.replace(r"GMT([+-][\d:]+)(?: \(.*\))?$", r"\1", regex=True)
    if re.match(r"\d\d[A-Za-z]{3}\d{4}:", texts.iloc[0]):  # SAS's 01JAN2024:10:00:00
        texts = texts.str.replace(":", " ", n=1)
    zoned = texts.str.fullmatch(_ZONED).to_numpy()
    if zoned.any() and not zoned.all():
        i, j = int(zoned.argmin()), int(zoned.argmax())
        raise ValueError(
            f"{where(i)}: {quote(texts.iloc[i])} has no time zone, but {quote(texts.iloc[j])} has"
        )
    if texts.str.match(_ISO).all():
        return _instants(texts), "dates"

    parts = texts.str.extract(_DATE)
    numeric = parts[0].notna()
    year_first = parts[0].str.len() == 4
    spelled = texts.str.contains(_MONTH) & texts.str.contains(_HAS_YEAR)
    certain = texts.where(spelled | texts.str.match(_ISO))
    certain = certain.mask(year_first, _as_iso(parts, "ymd"))
    unsure = numeric & ~year_first
    if not unsure.any():
        return _instants(certain), "dates"

    orders = [date_order] if date_order else _possible_orders(parts[unsure])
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
    kind = "dates that sort alike with day or month first" if rivals else f"dates in {best} order"
    return readings[best], kind


def _days(instants: pd.Series) -> int:
    return (instants.max() - instants.min()).days + 1


def _possible_orders(parts: pd.DataFrame) -> list[str]:
    short_year = (parts[3].str.len() <= 2).all()
    return ["dmy", "mdy", "ymd"] if short_year else ["dmy", "mdy"]


def _as_iso(parts: pd.DataFrame, order: str) -> pd.Series:
    year, month, day = (parts[(0, 2, 3)[order.index(unit)]].fillna("") for unit in "ymd")
    year = year.str.zfill(2)
    # Two-digit years follow POSIX: 69 to 99 are in the 1900s.
    year = year.mask(year.str.len() == 2, ("19" + year).where(year >= "69", "20" + year))
    date = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2)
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


def _clock(texts: pd.Series) -> pd.Series:
    parts = texts.str.extract(_CLOCK)
    hours, minutes = parts[0].astype(float), parts[1].astype(float)
    hours = hours.mask(parts[4].notna(), hours % 12 + 12 * parts[4].isin(["p", "P"]))
    fraction = parts[3].fillna("0").str.replace(",", ".").astype(float)
    if parts[2].isna().all():  # hours:minutes and minutes:seconds sort alike
        return 60 * hours + minutes + fraction
    # Beside "1:00:02.5", a stopwatch's "59:58.5" is minutes and seconds.
    unit = np.where(parts[2].isna() & parts[3].notna(), 1, 60)
    return unit * (60 * hours + minutes) + parts[2].astype(float).fillna(0) + fraction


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
    elif str(parts["a"].iloc[0])[-1:].isalpha():
        keys = _unsigned_unless_mixed(keys)
    words = parts["a"] + "#" + parts["b"]
    return keys.where(words == words.iloc[0])


def _unsigned_unless_mixed(keys: pd.Series) -> pd.Series:
    """In "day-1", "day-2" the dash is a hyphen; beside "day1" it is a minus."""
    return keys.abs() if np.signbit(keys).all() else keys
