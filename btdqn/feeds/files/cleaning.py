"""One asset's numbers and times as clean bars: in order, once each, adjusted and checked."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd

from btdqn.errors import DataError, flag
from btdqn.feeds.calendars.freshness import lacks_parts
from btdqn.feeds.calendars.resampling import resample
from btdqn.feeds.calendars.sessions import Stamps, at_midnight, trading_days
from btdqn.feeds.clock import DAY, bar_size, parse_interval, time_name
from btdqn.feeds.files.cells import TICKER_FLAG, Table
from btdqn.feeds.files.stale_closes import without_early_ranges
from btdqn.feeds.files.validation import check_prices
from btdqn.feeds.options import Options
from btdqn.feeds.record import Asset, Reading
from btdqn.feeds.vocabulary import COLUMNS, PRICES

WALL, UTC, _ROW = "<wall clock>", "<utc>", "<row>"
_PRICED, _BESIDE_CLOSE = (*PRICES, "adjusted"), ("open", "high", "low")
Blame = Callable[[pd.DataFrame, int, str], DataError]


class NoBars(DataError):
    """An asset has none in the period that was asked for."""


def those_with_bars(readers: Iterable[Callable[[], list[Asset]]]) -> list[Asset]:
    """The assets of one table, folder or mapping. Those not listed in the period are left out, with a note."""
    assets: list[Asset] = []
    absent: list[NoBars] = []
    for read in readers:
        try:
            assets += read()
        except NoBars as error:
            absent.append(error)
    if absent and not assets:
        raise absent[0]
    if absent:
        assets[0] = assets[0].with_notes(f"Assets without a bar in this period were left out: {len(absent):,}.")
    return assets


def tidy(frame: pd.DataFrame, name: str, table: Table, read_as: dict[str, str], options: Options) -> Asset:
    """`frame` is indexed by row, and has the fields found, the user's columns, WALL and perhaps UTC."""
    notes = list(table.notes)

    def blame(rows: pd.DataFrame, n: int, problem: str) -> DataError:
        return table.error(f"{name} at {time_name(rows[WALL].iloc[n])} {problem}", rows[_ROW].iloc[n])

    whole = _has_all_prices(frame)
    frame[_ROW] = frame.index
    frame = frame if whole else _without_empty(frame, name, table)
    if not frame[WALL].is_monotonic_increasing and np.sign(np.diff(frame[WALL].to_numpy().view("i8"))).sum() < 0:
        frame = frame.iloc[::-1]
    wall, utc = pd.DatetimeIndex(frame[WALL]), pd.DatetimeIndex(frame[UTC]) if UTC in frame else None
    stamps = Stamps(f"{table.origin}: {name}", wall, utc, read_as.get("time", ""), options.tz, "open" not in frame)
    frame = _indexed(frame, stamps, options, blame, notes)
    first, stop = options.span(frame.index.tz)
    if first is not None or stop is not None:
        held = f"{time_name(frame.index[0])} to {time_name(frame.index[-1])}"
        frame = frame if first is None else frame[frame.index >= first]
        frame = frame if stop is None else frame[frame.index < stop]
        if frame.empty:
            problem = f"{name} has no bars between {flag('start')} and {flag('end')}. It runs from {held}."
            raise NoBars(table.error(problem).message)
    if not (whole or _has_all_prices(frame)):
        frame = _without_suspensions(frame, notes)
        if frame.empty:
            raise NoBars(table.error(f"{name} has only rows with 0 for their prices. Export another period.").message)
        frame = frame if options.closes_only else _with_stand_ins(frame, notes)
    frame, repeats = _without_repeats(frame, table, blame)
    if repeats:
        notes.append(f"Exact repeats of a bar were left out: {repeats:,}.")
    bars = without_early_ranges(_bars(frame, options, partial(blame, frame), notes), notes)
    unfinished = None
    if options.interval is not None:
        parts = bars
        wall = pd.DatetimeIndex(frame[WALL])
        size = parse_interval(options.interval)
        bars = resample(parts, wall, size, name, notes)
        if bars is not parts and lacks_parts(bars.index, wall if size >= DAY else parts.index, size):
            unfinished = str(bars.index[-1])
    bars.index.name = "time"
    return Asset(bars, Reading(name, tuple(notes), read_as, repeats, unfinished=unfinished))


def _has_all_prices(frame: pd.DataFrame) -> bool:
    return "close" in frame and all(frame[field].to_numpy().min() > 0 for field in _PRICED if field in frame)


def _without_empty(frame: pd.DataFrame, name: str, table: Table) -> pd.DataFrame:
    """In a table of several assets, leave out the rows that only the others have."""
    present = frame.filter(_PRICED).notna()
    used = present.any(axis=1) | (frame.get("volume", 0) > 0)
    if not present["close" if "close" in frame and "adjusted" not in frame else present.columns].any(axis=None):
        raise table.error(f"{name} has no closes. Export it again, or choose other assets with {TICKER_FLAG}.")
    frame = frame.drop(columns=[field for field in present if not present[field].any()])
    if "close" not in frame and "adjusted" not in frame:
        raise table.error(f"{name} has no closes. Export it again.")
    return frame[used]


def _closes(frame: pd.DataFrame) -> pd.Series:
    return frame["close" if "close" in frame else "adjusted"]


def _without_suspensions(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """For a day without trades, vendors write 0 or nothing for the prices. Some carry the last close forward."""
    close, lacking = _closes(frame).fillna(0), (frame.filter(_BESIDE_CLOSE).fillna(0) == 0).all(axis=1)
    carried = (close == close.replace(0, np.nan).ffill().shift()) & (not lacking.all())
    traded = ~(lacking & ((close == 0) | carried)) | (frame.get("volume", 0) > 0)
    if not traded.all():
        notes.append(
            "Rows without a trade, as in a suspension, were left out: "
            f"{(~traded).sum():,}, first on {time_name(frame[WALL].iloc[traded.argmin()])}."
        )
    return frame[traded]


def _with_stand_ins(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The close in place of an open that the vendor lacks. The close before would let orders fill at a known price."""
    lacking = frame.filter(_BESIDE_CLOSE).fillna(0) == 0
    # One lone 0 is as likely a slip, and easy to mend; but not in Yahoo's files, which have an adjusted close.
    if lacking.to_numpy().sum() < (1 if "adjusted" in frame else 2):
        return frame
    close = _closes(frame)
    opens = frame["open"].mask(lacking["open"], close) if "open" in frame else close
    stand_ins = {"open": close, "high": np.fmax(opens, close), "low": np.fmin(opens, close)}
    fields = " or ".join(lacking.columns[lacking.any()])
    fills = " Orders fill at the close there." if "open" in fields else ""
    notes.append(
        f"Bars with 0 or nothing as their {fields} take the other prices for it: {lacking.any(axis=1).sum():,}.{fills}"
    )
    return frame.assign(**{field: frame[field].mask(lacking[field], stand_ins[field]) for field in lacking})


def _indexed(frame: pd.DataFrame, stamps: Stamps, options: Options, blame: Blame, notes: list[str]) -> pd.DataFrame:
    """Index by time, oldest first: daily bars by the exchange's date, others in UTC if their zone is known."""
    wall, utc = stamps.wall, stamps.utc
    index = wall if utc is None else utc
    ordered = index if index.is_monotonic_increasing else index.sort_values()
    daily = bar_size(ordered) >= DAY if ordered[0] != ordered[-1] else at_midnight(wall)
    dates, remarks = trading_days(stamps) if daily else (index, [])
    if daily and (dates is index or dates.nunique() > 0.9 * index.nunique()):
        frame, index = frame if dates is wall else frame.assign(**{WALL: dates}), dates
        notes += remarks
    elif options.tz and utc is not None:
        frame = frame.assign(**{WALL: utc.tz_convert(options.tz).tz_localize(None)})
    elif options.tz:
        index = _localize(frame, wall, options, blame, notes)
    frame = frame.set_axis(index)
    if not index.is_monotonic_increasing:
        frame = frame.sort_index(kind="stable")
        if not index.has_duplicates:
            notes.append("The rows were out of order, and were sorted by time.")
    return frame


def _localize(
    frame: pd.DataFrame, wall: pd.DatetimeIndex, options: Options, blame: Blame, notes: list[str]
) -> pd.DatetimeIndex:
    twice = wall.tz_localize(options.tz, ambiguous="NaT", nonexistent="shift_forward").isna()
    # The hour that summer time's end repeats: its second pass begins where the clock fails to advance.
    repeated = pd.Series(wall[twice])
    days = repeated.dt.normalize()
    second = repeated <= repeated.groupby(days).cummax().groupby(days).shift()
    if not second.groupby(days).any().all():
        notes.append("Bars in the hour that summer time's end repeats appear once, and were read as its first pass.")
    summer = np.ones(len(wall), bool)
    summer[twice] = ~second
    index = wall.tz_localize(options.tz, ambiguous=summer, nonexistent="NaT")
    if index.hasnans:
        raise blame(
            frame, index.isna().argmax(), f"is at a time that clocks in {options.tz} skipped. Check {flag('tz')}."
        )
    return index.tz_convert("UTC")


def _without_repeats(frame: pd.DataFrame, table: Table, blame: Blame) -> tuple[pd.DataFrame, int]:
    again = np.flatnonzero(np.diff(frame.index.asi8) == 0) + 1
    if not len(again):
        return frame, 0
    values = frame.drop(columns=[WALL, UTC, _ROW], errors="ignore").to_numpy()
    same = np.isclose(values[again], values[again - 1], rtol=1e-12, atol=0, equal_nan=True).all(axis=1)
    if not same.all():
        n = again[same.argmin()]
        fix = "Delete one of them."
        if frame.index.tz is None and not at_midnight(frame.index):
            fix = (
                f"If the clocks went back then, name the zone with {flag('tz')}, like Europe/Berlin. "
                "If not, delete one of them."
            )
        raise blame(frame, n, f"has a different bar at {table.place(frame[_ROW].iloc[n - 1])}. {fix}")
    return frame[~frame.index.duplicated()], len(again)


def _bars(
    frame: pd.DataFrame, options: Options, blame: Callable[[int, str], DataError], notes: list[str]
) -> pd.DataFrame:
    given = {field: frame[field].to_numpy() for field in (*COLUMNS, "adjusted") if field in frame}
    adjusted = given.pop("adjusted", None)
    close = given.setdefault("close", adjusted)
    if options.closes_only:
        given = {field: given[field] for field in given.keys() & {"close", "volume"}}
    if lacking := [field for field in PRICES if field not in given]:
        fills = "" if "open" in given else " Orders fill at the next close."
        notes.append(f"No column was read as the {' or '.join(lacking)}, so the other prices stand in.{fills}")
    given.setdefault("open", close)
    given.setdefault("high", np.fmax(given["open"], close))
    given.setdefault("low", np.fmin(given["open"], close))
    if "volume" not in given:
        notes.append("No column was read as the volume, so it is 0.")
        given["volume"] = np.zeros(len(close))
    elif (empty := np.isnan(given["volume"])).any():
        notes.append(f"Bars without a volume were given 0: {empty.sum():,}.")
        given["volume"] = np.where(empty, 0, given["volume"])
    notes += check_prices(given, frame.index, blame)

    if options.adjust and adjusted is not None and not np.array_equal(adjusted, close):
        if not (usable := np.isfinite(adjusted) & (adjusted > 0)).all():
            n = int(usable.argmin())
            as_traded = flag("adjust", False, spelled="--no-adjust")
            raise blame(n, f"has {adjusted[n]:g} as its adjusted close. Mend it, or give {as_traded}.")
        given |= {
            field: np.where(given[field] == close, adjusted, given[field] * (adjusted / close)) for field in PRICES
        }
        notes.append(
            "All four prices were scaled to the adjusted close; --no-adjust (adjust=False) keeps them as traded."
        )
    own = {name: frame[name].to_numpy() for name in options.columns}
    for name, values in own.items():
        if np.isinf(values).any():
            raise blame(int(np.isinf(values).argmax()), f"has an infinite {name}. Mend or delete the row.")
        if empty := np.isnan(values).sum():
            notes.append(f"Bars without a value for {name} have NaN there: {empty:,}.")
    values = np.array([*(given[field] for field in COLUMNS), *own.values()], float)
    return pd.DataFrame(values.T, frame.index.copy(), [*COLUMNS, *own], copy=False)
