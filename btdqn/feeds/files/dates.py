"""Times as vendors write them: on the wall clock, and in UTC where the zone is stated."""

import re
from contextlib import suppress
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from btdqn.errors import flag
from btdqn.feeds.files.cells import Table
from btdqn.feeds.files.numbers import plain_floats
from btdqn.feeds.vocabulary import MONTHS, english_date

_MONTHS = "|".join(MONTHS)
_ORDINAL = "st|nd|rd|th|er"
_WEEKDAYS = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
# Hours ahead of UTC. CST, IST and BST are left out because each names several zones.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "est": -5, "edt": -4, "pst": -8, "pdt": -7, "cet": 1, "cest": 2, "jst": 9}
_ZONE = rf"(?P<zone>{'|'.join(_ZONES)})? ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"

# These three match lower-case text.
TIME_WORDS = (
    rf"(?:{_MONTHS})[a-z]*|{_WEEKDAYS}|[ap]\.?\s?m|{'|'.join(_ZONES)}|(?<=\d)(?:{_ORDINAL}|t)"
    r"|(?<=\d )[a-z]+/[a-z_/]+$"
)
DATE = rf"\d[-/]\d|\d\.\d\d?\.\d\d(?:\d\d)?(?:\D|$)|\d[年년]|(?:{_MONTHS}).*\d\d|^(?:19|20)\d\d[01]\d[0-3]\d(?:[ t]|$)"
CLOCK = r"(?P<h>\d\d?):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"

_HALVES = {  # of the day
    "[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]": " ",
    r"([ap])\. ?m\.?": r"\1m",
    r"(?:上午|午前|오전) ?([\d:]+)": r" \1 am",
    r"(?:下午|午後|오후) ?([\d:]+)": r" \1 pm",
}
_REWRITES = {
    r"^(\d{8})[ t]?(\d\d)(\d\d)$": r"\1 \2:\3",
    r"^(\d{8})[ t]?(\d\d)(\d\d)(\d\d)": r"\1 \2:\3:\4",
    r" (\d\d?)[ -]?([ap]m)": r" \1:00 \2",
}
_DATE_REWRITES = {
    r"^(\d{4})(\d\d)(\d\d)$": r"\1 \2 \3",
    _WEEKDAYS: "",
    rf"({_MONTHS})[a-z]*": r" \1 ",
    rf"(\d)(?:{_ORDINAL})": r"\1",
    "[^0-9a-z]+": " ",
    r"^ mar ((?:\d+ )?[a-z]{3} .*|\d+ \d+ \d+)": r"\1",  # Tuesday, in French, Spanish and Italian
}
_CLEAR_DATES = ["%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%Y %m", "%b %Y", "%m %Y"]
_ORDERS = {True: ["%d %m %Y", "%d %m %y"], False: ["%m %d %Y", "%m %d %y"]}
_ORDER_FLAGS = f"{flag('dayfirst', True)} or {flag('dayfirst', False, spelled='--monthfirst')}"
_EARLIEST, _LATEST = pd.Timestamp("1700"), pd.Timestamp("2262")  # nanoseconds since 1970 overflow in that year

Times = tuple[pd.DatetimeIndex, pd.DatetimeIndex | None]


def read_times(cells: pd.Series, label: str, table: Table, dayfirst: bool | None) -> Times:
    """Each cell's wall-clock time, and its time in UTC if the cells, their label or the title state a zone."""
    if cells.dtype.kind == "M":
        index = pd.DatetimeIndex(cells).as_unit("us")
        wall, utc = index.tz_localize(None), index.tz_convert("UTC") if index.tz else None
    elif (numbers := plain_floats(cells)) is not None:
        wall, utc = _from_numbers(pd.Series(numbers, cells.index), table, dayfirst)
    else:
        wall, utc = _from_text(cells, table, dayfirst)
    wrong = ~((wall > _EARLIEST) & (wall < _LATEST))
    if wrong.any():
        row = cells.index[wrong.argmax()]
        shown = "this row's date" if pd.isna(cells[row]) or cells[row] == "" else repr(str(cells[row])[:40])
        raise table.error(f"{shown} is not a time like 2024-01-31 or 2024-01-31 09:30. Mend or delete the row.", row)
    stated = re.search(r"\b(?:utc|gmt)(?![a-z])", label.lower().replace("_", " "))
    stated = stated or re.search(r"\btime(?:s|stamps?| ?zone)\b\D{0,20}\b(?:utc|gmt)(?![a-z])", table.title.lower())
    if utc is None and stated:
        ahead = _offsets(_extract(pd.Series([stated.string[stated.end() - 3 :]]), "^" + _ZONE)).item()
        utc = (wall - ahead).tz_localize("UTC")
    return wall, utc


def _from_numbers(numbers: pd.Series, table: Table, dayfirst: bool | None) -> Times:
    typical = numbers.abs().quantile(0.5, interpolation="lower") if np.isfinite(numbers).any() else 0
    numbers = numbers.where(numbers.abs() < 9e18)
    if re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?", f"{typical:.0f}"):
        return _from_text(numbers.round().astype("Int64").astype("str"), table, dayfirst)
    if 10_000 < typical < 80_000:
        table.notes.append("The dates are numbers, and were read as a spreadsheet's days since 1900.")
        seconds = ((numbers.where(numbers.between(10_000, 80_000)) - 25_569) * 86_400).round()
        return _from_microseconds(seconds * 1e6), None
    # Binance went from milliseconds to microseconds in 2025, so joined files mix units. Near 1970 the size of a
    # number does not tell its unit, and there the typical number's holds.
    sizes = np.array([1e11, 1e14, 1e17])
    scales = np.array([1e6, 1e3, 1, 1e-3])
    microseconds = numbers * scales[sizes.searchsorted(numbers.to_numpy())]
    if not microseconds.between(6e14, 4e15).all():
        microseconds = numbers * scales[sizes.searchsorted(typical)] * (1 if typical > 1e8 else np.nan)
    wall = _from_microseconds(microseconds)
    return wall, wall.tz_localize("UTC")


def _from_microseconds(values: pd.Series) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(values.where(values.abs() < 1e16).round().to_numpy().astype("M8[us]"))


def _from_text(cells: pd.Series, table: Table, dayfirst: bool | None) -> Times:
    with suppress(pa.ArrowInvalid):
        values = pa.array(cells)
        values[:20].cast(pa.timestamp("us"))  # Arrow is slow to fail on a long column
        return pd.DatetimeIndex(values.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)), None
    if named := re.search(r" ([A-Z]\w+/[\w/]+)$", str(cells.iloc[0])):  # Interactive Brokers: 09:30:00 US/Eastern
        with suppress(KeyError, ValueError, OSError):
            zone = ZoneInfo(named[1])
            wall, _ = _from_text(cells.str.removesuffix(named[0]), table, dayfirst)
            return wall, wall.tz_localize(zone, ambiguous="infer").tz_convert("UTC")
    text = cells.fillna("").str.strip().str.lower().str[:80]
    text = _rewrite(text, _HALVES | _REWRITES if text.str.contains(r"[^ -~]|[ap]\.").any() else _REWRITES)
    parts = _extract(text, rf"^(?P<date>[^:]*?)(?:[ t_,-]+{CLOCK} ?{_ZONE}(?: \(.*\))?)?$")
    hour, minute, second = (_numbers(parts[part]) for part in "hms")
    twelve = parts["half"] != ""
    hour = hour.where(hour <= np.where(twelve, 12, 24)).mask(twelve & (hour == 12), 0) + 12 * (parts["half"] == "pm")
    wall = _dates(parts["date"], cells, table, dayfirst) + _seconds((hour * 60 + minute) * 60 + second)
    zoned = (parts["zone"] != "") | (parts["sign"] != "")
    if not zoned.any():
        return wall, None
    if (lacking := ~zoned & wall.notna()).any():
        raise table.error("this time states no zone, and others do. Write them all alike.", lacking.idxmax())
    return wall, (wall - _offsets(parts)).tz_localize("UTC")


def _dates(dates: pd.Series, cells: pd.Series, table: Table, dayfirst: bool | None) -> pd.DatetimeIndex:
    codes, distinct = pd.factorize(dates)
    text = _rewrite(pd.Series(distinct.map(english_date)), _DATE_REWRITES).str.strip()
    clear = _parse(text, _CLEAR_DATES)
    if clear.notna().all():
        return pd.DatetimeIndex(clear).take(codes)
    # A spreadsheet shows months as Mar-24. Were that 24 March, the steps would be years.
    months = _parse(text, ["%b %y"])
    if months.notna().all() and months.diff().abs().median() < pd.Timedelta(days=100):
        return pd.DatetimeIndex(months).take(codes)
    readings = [clear.fillna(_parse(text, forms)) for order, forms in _ORDERS.items() if dayfirst in (None, order)]
    best = max(readings, key=pd.Series.count)
    # In 24/01/31 only the steps tell where the year is: the wrong reading leaps a year with each bar.
    year_first = _parse(text, ["%y %m %d"])
    if year_first.notna().all() and year_first.diff().abs().median() * 10 < best.diff().abs().median():
        table.notes.append("The dates were read as year, month, day.")
        return pd.DatetimeIndex(year_first).take(codes)
    if len(readings) == 2:
        day, month = readings
        if day.notna().all() and month.notna().all() and not day.equals(month):
            n = (day != month).argmax()
            row = cells.index[(codes == n).argmax()]
            raise table.error(
                f"{cells[row]!r} could be {day[n]:%d %B} or {month[n]:%d %B}. Give {_ORDER_FLAGS}.",
                row,
            )
    if best.isna().any():
        n = best.isna().argmax()
        if _parse(text[[n]], [*_ORDERS[True], *_ORDERS[False]]).notna().item():
            row = cells.index[(codes == n).argmax()]
            cause = "the other dates" if dayfirst is None else _ORDER_FLAGS
            raise table.error(f"the order of day and month in {cells[row]!r} contradicts {cause}. Mend one.", row)
    return pd.DatetimeIndex(best).take(codes)


def _parse(text: pd.Series, forms: list[str]) -> pd.Series:
    dates = pd.Series(pd.NaT, text.index, "M8[us]")
    for form in forms:
        shape = re.sub("%[dm]", r"\\d\\d?", form).replace("%Y", r"\d{4}").replace("%y", r"\d\d").replace("%b", "[a-z]+")
        if (fits := text.str.fullmatch(shape)).any():
            found = pd.to_datetime(text[fits], format=form, errors="coerce").dt.as_unit("us")
            if "%y" in form:  # pandas puts 62 in 2062
                found = found.mask(found.dt.year > pd.Timestamp.now().year + 1, found - pd.DateOffset(years=100))
            dates = dates.fillna(found)
    return dates


def _rewrite(text: pd.Series, rewrites: dict[str, str]) -> pd.Series:
    for pattern, replacement in rewrites.items():
        text = text.str.replace(pattern, replacement, regex=True)
    return text


def _extract(text: pd.Series, pattern: str) -> pd.DataFrame:
    """`str.extract` in Arrow, which is many times faster, with "" for what does not match."""
    found = pc.extract_regex(pa.array(text), pattern)
    parts = {field.name: pc.struct_field(found, field.name).fill_null("") for field in found.type}
    return pa.table(parts).to_pandas().set_axis(text.index)


def _numbers(digits: pd.Series) -> pd.Series:
    return pd.Series(plain_floats("0" + digits), digits.index)


def _seconds(seconds: pd.Series) -> pd.TimedeltaIndex:
    return pd.TimedeltaIndex((seconds * 1e6).round().to_numpy().astype("m8[us]"))


def _offsets(parts: pd.DataFrame) -> pd.TimedeltaIndex:
    ahead = (_numbers(parts["hours"]) * 60 + _numbers(parts["minutes"])) * np.where(parts["sign"] == "-", -60, 60)
    return _seconds(ahead.where(parts["sign"] != "", parts["zone"].map(_ZONES).fillna(0) * 3600))
