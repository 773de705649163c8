"""What the user holds, from a mapping, a frame or a broker's export."""

import csv
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import pandas as pd

from btdqn.errors import DataError, SettingsError, flag
from btdqn.feeds.files.cells import Table, check_size
from btdqn.feeds.files.dates import read_times
from btdqn.feeds.files.numbers import read_numbers
from btdqn.rl_core.market.assets import same_asset
from btdqn.settings import suggestion
from btdqn.storage import expanded

# The labels of each column, without case or punctuation; of several in a file, the earliest here counts.
LABELS = {
    "asset": ("asset", "symbol", "ticker", "instrument", "code", "coin", "security", "name"),
    "units": ("units", "quantity", "qty", "qtyquantity", "shares", "position", "held", "holding", "size", "amount"),
    "price": ("entryprice", "averageprice", "avgprice", "averagecost", "avgcost", "averagecostbasis", "costprice"),
    "date": ("entrydate", "entrytime", "dateacquired", "acquired", "opendate", "purchasedate", "bought"),
    "side": ("side", "direction", "longshort"),
}
MOST_BYTES = 5 * 2**20  # 50,000 lines
EXAMPLE = "Write a header like asset,units,entry_price,entry_date and a line for each position."


class Position(NamedTuple):
    units: float
    price: float | None = None  # the mean price of entry
    time: Any = None  # of the first fill


def positions_of(
    holdings: Any, entries: Mapping[str, Any] | None, assets: Sequence[str], **reading: Any
) -> dict[str, Position]:
    """By the market's name for the asset. Several lots of one asset are added up."""
    if isinstance(holdings, str | os.PathLike):
        lots = _read_file(holdings, **reading)
    elif isinstance(holdings, pd.DataFrame):
        table = holdings.reset_index(names=holdings.index.name or "name")
        lots = _read_text(table.to_csv(index=False), "The holdings", decimal=".")
    elif holdings is None or isinstance(holdings, Mapping | pd.Series):
        lots = [(name, Position(units)) for name, units in ({} if holdings is None else holdings).items()]
    else:
        raise SettingsError(f"holdings are units by asset, or a file of them, not {type(holdings).__name__}.")
    found: dict[str, Position] = {}
    for name, lot in lots:
        if not isinstance(lot.units, Real) or isinstance(lot.units, bool) or not math.isfinite(lot.units):
            raise DataError(f"The units of {name} must be a number, not {lot.units!r}.")
        if lot.units:
            asset = _asset_named(str(name), assets)
            found[asset] = _together(found[asset], lot) if asset in found else lot
    for name, entry in (entries or {}).items():
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise SettingsError(f"entries has a price and a date by asset, like (101.5, '2024-01-31'), not {entry!r}.")
        if (asset := _asset_named(str(name), assets)) in found:
            found[asset] = Position(found[asset].units, *entry)
    return found


def _asset_named(name: str, assets: Sequence[str]) -> str:
    if name in assets:
        return name
    alike = [asset for asset in assets if asset.casefold() == name.casefold()]
    if len(alike := alike or [asset for asset in assets if same_asset(asset, name)]) != 1:
        advice = suggestion(name, assets) if len(assets) < 25 else ""
        raise DataError(
            f"The holdings list {name!r}, which is not one of the assets in the data.{advice} Add its prices, or leave "
            f"it out: the agent manages only what you list, and the cash goes in {flag('cash')}."
        )
    return alike[0]


def _together(one: Position, other: Position) -> Position:
    units, price = one.units + other.units, None
    if one.price and other.price and units:
        price = (one.units * one.price + other.units * other.price) / units
    return Position(units, price, one.time and other.time and min(one.time, other.time))


def _read_file(path: str | os.PathLike[str], encoding: str | None = None, **reading: Any) -> list[tuple[str, Position]]:
    try:
        with expanded(path).open(encoding=encoding or "utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise DataError(f"Cannot read the holdings {path}: {error.strerror}.") from error
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"The holdings {path} are not text in {encoding or 'UTF-8'}. Save them as CSV UTF-8, or give "
            f"{flag('encoding')}."
        ) from error
    if len(text) > MOST_BYTES:
        raise DataError(f"The holdings {path} are over the limit of {MOST_BYTES >> 20} MB. {EXAMPLE}")
    try:
        if text.lstrip().startswith("{"):
            pairs = json.loads(text, object_pairs_hook=list)
            return [(name, Position(units)) for name, units in pairs]
        return _read_text(text, str(path), **reading)
    except (ValueError, RecursionError, csv.Error) as error:
        raise DataError(f"The holdings {path} cannot be read: {error}. {EXAMPLE}") from error


def _read_text(
    text: str, origin: str, decimal: str | None = None, dayfirst: bool | None = None
) -> list[tuple[str, Position]]:
    table, columns = _table(text, origin)
    cells = table.cells[list(columns.values())]
    cells = cells[(cells != "").any(axis=1) & ~cells[columns["asset"]].str.fullmatch(r"(?i)(account )?total:?")]
    if cells.empty:
        return []
    names, numeric = cells[columns["asset"]], [columns[key] for key in ("units", "price") if key in columns]
    numbers = read_numbers(cells[numeric], table, decimal).set_axis(["units", "price"][: len(numeric)], axis=1)
    if (lacking := (names == "") | numbers["units"].isna()).any():
        raise table.error("a position needs an asset and its units. Mend the line, or delete it.", lacking.idxmax())
    if "side" in columns:
        short = cells[columns["side"]].str.casefold().isin(["short", "sell", "s"])
        numbers["units"] = numbers["units"].mask(short, -numbers["units"].abs())
    if "date" in columns and len(dates := cells[columns["date"]][lambda dates: dates != ""]):
        wall, utc = read_times(dates, table.labels[columns["date"]], table, dayfirst)
        numbers["time"] = pd.Series(wall if utc is None else utc, dates.index)
    numbers = numbers.astype(object).where(numbers.notna(), None)
    return [(name, Position(**row)) for name, row in zip(names, numbers.to_dict("records"), strict=True)]


def _table(text: str, origin: str) -> tuple[Table, dict[str, int]]:
    """The lines under the first that names an asset and its units, and which column is which."""
    lines = text.splitlines()
    for number, line in enumerate(lines[:50], 1):
        for separator in ",;\t| ":
            (labels,) = _split([line], separator)
            plain = [re.sub(r"[\W_]", "", label).casefold() for label in labels]
            found = {key: [plain.index(name) for name in names if name in plain] for key, names in LABELS.items()}
            if found["asset"] and found["units"]:
                rows = _split(lines[number:], separator)
                width = max(map(len, [labels, *rows]))
                check_size(origin, len(rows), width)
                padded = [row + [""] * (width - len(row)) for row in rows]
                cells = pd.DataFrame(padded, range(number + 1, len(lines) + 1), range(width), dtype="str")
                table = Table(origin, "", cells, labels, separator=separator)
                if (wide := (cells.iloc[:, len(labels) :] != "").any(axis=1)).any():
                    raise table.error(
                        "this line has more fields than the header. Put quotes around 1,000.", wide.idxmax()
                    )
                return table, {key: numbers[0] for key, numbers in found.items() if numbers}
    raise DataError(f"{origin} has no header that names an asset and its units. {EXAMPLE}")


def _split(lines: Sequence[str], separator: str) -> list[list[str]]:
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines)
    return [[cell.strip() for cell in row] for row in rows]
