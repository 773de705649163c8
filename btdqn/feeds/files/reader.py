"""From a table of cells to each asset's bars."""

import re
from functools import partial

import numpy as np
import pandas as pd

from btdqn.errors import flag
from btdqn.feeds.clock import DAY, MONTH, parse_interval, size_name
from btdqn.feeds.files import layout
from btdqn.feeds.files.cells import NAMES_HINT, TICKER_FLAG, Table, check_assets
from btdqn.feeds.files.cleaning import UTC, WALL, those_with_bars, tidy
from btdqn.feeds.files.dates import read_times
from btdqn.feeds.files.numbers import flags_as_digits, read_numbers
from btdqn.feeds.files.validation import check_signs, check_subject
from btdqn.feeds.options import Options
from btdqn.feeds.record import Asset
from btdqn.feeds.vocabulary import COLUMNS, PRICES


def read_table(table: Table, options: Options) -> list[Asset]:
    if options.names:
        if len(options.names) > len(table.labels):
            raise table.error(f"{flag('names')} lists {len(options.names)} columns, and it has {len(table.labels)}.")
        table.labels = [name.strip("-") for name in options.names] + [""] * (len(table.labels) - len(options.names))
        table.tickers = []
    elif table.misfit:
        raise table.misfit
    if table.cells.empty:
        raise table.error("there are no rows of prices. Export or download them again.")
    stamps, taken = layout.find_times(table)
    ticker_column = layout.find_ticker_column(table, taken)
    taken += [] if ticker_column is None else [ticker_column]
    own = {name: _own_columns(table, name) for name in options.columns}
    own_columns = [n for found in own.values() for n in found]
    assets = layout.within_limit(table, layout.find_assets(table, taken), taken + own_columns, options.tickers)
    priced = [n for fields in assets.values() for found in fields.values() for n in found]
    priced = priced or layout.number_columns(table, taken + own_columns)
    if unasked := not (assets or options.names or options.tickers):
        check_subject(table, taken + own_columns)

    cells = table.cells[[*dict.fromkeys(priced + own_columns)]]
    for column in own_columns:
        cells[column] = flags_as_digits(cells[column])
    if stamps is not None and stamps.dtype == "str":
        cells = _without_remarks(cells, stamps, priced)
    numbers = read_numbers(cells, table, options.decimal)
    if unasked:
        check_signs(table, numbers[priced])
    guessed = not assets and not any(table.labels[n] for n in priced)
    assets = assets or layout.guess_assets(table, numbers[priced], bool(options.names))
    prices = [n for fields in assets.values() for field, found in fields.items() if field != "volume" for n in found]
    volumes = [n for fields in assets.values() for n in fields.get("volume", ())]
    if not prices or numbers[prices[0]].hasnans:
        used = numbers[prices].notna().any(axis=1) | (numbers[volumes] > 0).any(axis=1)
        numbers = numbers if used.all() else numbers[used]
    if numbers.empty:
        raise table.error("there are no rows of prices. Export or download them again.")
    if len(left_out := table.cells.index.difference(numbers.index)):
        table.notes.append(f"Rows without a bar were left out: {len(left_out):,}, first at {table.place(left_out[0])}.")
    times = _times(stamps, numbers.index, table, options)

    parts = []
    for ticker, fields in assets.items():
        chosen = {name: _for_ticker(found, ticker, table) for name, found in own.items()}
        for name, rows in _rows_by_ticker(table, ticker_column, numbers.index).items():
            name = " ".join(filter(None, [name, ticker])) if len(assets) > 1 else name or ticker
            parts.append((name or table.name, fields, chosen, rows))
    if options.tickers and len(parts) > 1:
        held, wanted = [part[0] for part in parts], {ticker.upper() for ticker in options.tickers}
        parts = [part for part in parts if part[0].upper() in wanted]
        if not parts:
            raise table.error(f"{TICKER_FLAG} names none of its assets: {', '.join(held)[:200]}.")
    check_assets(table.origin, len(parts))

    def read(name: str, fields: dict, chosen: dict, rows: slice | np.ndarray) -> list[Asset]:
        values = numbers.iloc[rows]
        found = {field: _first_filled(values, columns, field) for field, columns in fields.items() if columns}
        frame = pd.DataFrame({**found, **{key: values[n] for key, n in chosen.items()}, **times.iloc[rows]}, copy=False)
        columns = {"time": None if stamps is None else stamps.name, "ticker": ticker_column}
        read_as = _labels(table, columns | {field: column.name for field, column in found.items()})
        asset = tidy(frame, name, table, read_as, options)
        if guessed:
            _check_open_is_first(asset.bars, table)
        return [asset]

    return those_with_bars(partial(read, *part) for part in parts)


def _own_columns(table: Table, name: str) -> list[int]:
    if name.lower() in (*COLUMNS, "adjusted", UTC, WALL):
        columns = flag("columns", spelled="columns")
        raise table.error(f"the name {name!r} is taken, so it cannot be one of your own {columns}.")
    found = [n for n, label in enumerate(table.labels) if label.casefold() == name.casefold()]
    if not found:
        raise table.error(
            f"there is no column {name!r} among {', '.join(filter(None, table.labels))[:200]}. If it was watched or "
            f"computed for training, give the same {flag('watch')}, {flag('delay')} and "
            f"{flag('columns', spelled='--column')}."
        )
    return found


def _for_ticker(columns: list[int], ticker: str, table: Table) -> int:
    found = [n for n in columns if not table.tickers or table.tickers[n] in (ticker, "")]
    if len(found) != 1:
        raise table.error(f"{ticker or 'it'} has {len(found)} columns named {table.labels[columns[0]]!r}. {NAMES_HINT}")
    return found[0]


def _without_remarks(cells: pd.DataFrame, stamps: pd.Series, priced: list[int]) -> pd.DataFrame:
    """Leave out rows of units, repeated headers, and totals below the last bar."""
    dated = stamps.str.contains(r"\d")
    if dated.all() or not dated.any():
        return cells
    undated = cells.loc[~dated, priced].astype("str")
    remark = ~undated.apply(lambda column: column.str.contains(r"\d")).any(axis=1)
    total = (undated.index > dated[::-1].idxmax()) & stamps[~dated].str.contains(r"[^\s]")
    return cells.drop(undated.index[remark | total])


def _times(stamps: pd.Series | None, rows: pd.Index, table: Table, options: Options) -> pd.DataFrame:
    if stamps is not None:
        cells = stamps if len(stamps) == len(rows) else stamps.loc[rows]
        wall, utc = read_times(cells, table.labels[stamps.name], table, options.dayfirst)
        return pd.DataFrame({WALL: wall} if utc is None else {WALL: wall, UTC: utc}).set_axis(rows)
    first, _ = options.span(None)
    if first is None or options.interval is None:
        raise table.error(
            f"there are no dates. Give the first bar's time and the bar size, such as {flag('start', '2020-01-02')} "
            f"and {flag('interval', '1d')}; 1b is daily without weekends.",
            rows[0],
        )
    size = parse_interval(options.interval)
    weekdays = re.fullmatch("1?b", str(options.interval), re.IGNORECASE)
    step = "B" if weekdays else size if size % MONTH else pd.DateOffset(months=size // MONTH)
    count = rows[-1] - rows[0] + 1  # an empty row is a bar that is missing, and takes its time
    if count * (size / DAY) > (2200 - first.year) * 250:
        raise table.error(f"{count:,} bars of {size_name(size)} run centuries ahead. Check {flag('interval')}.")
    days = " Weekends have bars too; --interval 1b skips them." if size == DAY and not weekdays else ""
    table.notes.append(f"There are no dates, so the rows were dated from {options.start}, oldest first.{days}")
    wall = pd.date_range(first, periods=count, freq=step, unit="us", tz=options.tz if size < DAY else None)
    wall = wall[rows - rows[0]]
    zoned = {UTC: wall.tz_convert("UTC")} if wall.tz else {}
    return pd.DataFrame({WALL: wall.tz_localize(None), **zoned}).set_axis(rows)


def _rows_by_ticker(table: Table, column: int | None, rows: pd.Index) -> dict[str, slice | np.ndarray]:
    if column is None:
        return {"": slice(None)}
    names = table.cells[column].loc[rows].astype("str").str.strip()
    if names.str.startswith(("'", '="')).any():  # either keeps a spreadsheet from making 1 of the code 000001
        names = names.str.strip("'=\"")
    names = names.replace("", None).ffill().fillna("")
    groups = names.groupby(names.str.upper(), sort=False).indices
    if len(groups) > 1 and 2 * len(groups) > len(rows) > 4:
        raise table.error(f"column {column + 1} seems to hold tickers, but few of them repeat. {NAMES_HINT}")
    if len(groups) == 1 and names.iloc[0].isdigit() and table.labels[column].lower() == "name":
        return {"": slice(None)}  # CoinMarketCap's own number for the coin
    return {names.iloc[found[0]]: found for found in groups.values()}


def _first_filled(values: pd.DataFrame, columns: list[int], field: str) -> pd.Series:
    """MetaTrader has a volume of zeros beside the one that it fills."""
    filled = (n for n in columns if field != "volume" or len(columns) == 1 or (values[n] > 0).any())
    return values[next(filled, columns[0])]


def _labels(table: Table, columns: dict[str, int | None]) -> dict[str, str]:
    order = ["time", "ticker", *PRICES, "adjusted", "volume"]
    return {field: table.labels[n] or f"column {n + 1}" for field in order if (n := columns.get(field)) is not None}


def _check_open_is_first(bars: pd.DataFrame, table: Table) -> None:
    """Highs and lows cannot tell open from close, but each open lies near the close before it."""
    as_read = (bars["open"] - bars["close"].shift()).abs().mean()
    swapped = (bars["close"] - bars["open"].shift()).abs().mean()
    if len(bars) >= 10 and 2 * swapped < as_read:
        raise table.error(f"there is no header, and the close seems to come before the open. {NAMES_HINT}")
