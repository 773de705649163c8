"""Which columns of a table hold the times, and which each asset's prices."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from btdqn.feeds.files.cells import MAX_ASSETS, NAMES_HINT, TICKER_FLAG, Table, check_assets
from btdqn.feeds.files.dates import CLOCK
from btdqn.feeds.files.header import DIGIT, is_date, is_value
from btdqn.feeds.vocabulary import COLUMNS, PRICES, has_close, meaning, meanings, untangle

Fields = dict[str, list[int]]  # the columns that could hold each field, best first
# Most vendors; Bitfinex and KuCoin; Coinbase.
_ORDERS = [PRICES, ("open", "close", "high", "low"), ("low", "high", "open", "close")]


def sample(cells: pd.Series) -> list[str]:
    """The first cells of a column that have a digit, as text."""
    head = cells.array[:200].tolist() + cells.array[200:][-20:].tolist()
    return [text.removesuffix(".0") for cell in head if DIGIT.search(text := str(cell).strip().lower())]


def find_times(table: Table) -> tuple[pd.Series | None, list[int]]:
    """The cells that say when each bar is, with date and time of day joined, and all the columns about time."""
    cells, fields = table.cells, meanings(table.labels)
    lowered = [label.lower() for label in table.labels]
    if {"year", "month", "day"} <= set(lowered) and "date" not in lowered:
        year, month, day = used = [lowered.index(part) for part in ("year", "month", "day")]
        clocks = [n for n, field in enumerate(fields) if field == "time" and n != day][:1]
        stamps = _whole(cells[year]) + "-" + _whole(cells[month]) + "-" + _whole(cells[day])
        return (stamps + " " + _clock(cells[clocks[0]]) if clocks else stamps).rename(day), used + clocks

    named = sorted((n for n, field in enumerate(fields) if field == "time"), key=lambda n: meaning(lowered[n])[1])
    ends = [n for n, field in enumerate(fields) if field == "end"]
    if len(named) == 1 and not ends and all(fields) and is_date(str(cells.iat[0, named[0]])):
        return cells[named[0]], named  # no other column could be about time
    unnamed = [n for n in range(len(fields))[:20] if n not in named + ends and not (named and fields[n] in COLUMNS)]
    samples = {n: sample(cells[n]) for n in named + ends + unnamed}
    kinds = {n: "date" if cells[n].dtype.kind == "M" else _kind(texts) for n, texts in samples.items()}
    dated = (
        [n for n in named if kinds[n] in ("date", "epoch")]
        or [n for n in unnamed if kinds[n] == "date" or (kinds[n] == "epoch" and n < 2 and not fields[n])][:1]
        or ends
        or named[:1]
    )
    if not dated:
        return None, []
    stamps = {n: cells[n] for n in dated}
    clocks = [n for n in named if n not in dated and kinds[n] in ("clock", "count") and len(lowered[n]) > 3]
    clocks += [n for n in unnamed if kinds[n] == "clock" and n == dated[0] + 1]
    first = dated[0]
    if (
        clocks
        and kinds[first] != "epoch"
        and not any(re.search(r"[1-9]\d?:|:\d?[1-9]", text) for text in samples[first])
    ):
        dates = _whole(cells[first]).str.replace(r"[ T]00:00(:00)?$", "", regex=True)
        stamps[first] = (dates + " " + _clock(cells[clocks[0]])).str.strip().rename(first)
    # A date alone cannot tell intraday bars apart, and only an epoch states the zone of a time of day.
    counts = {n: column.iloc[:1000].nunique() for n, column in stamps.items()}
    dated = [n for n in dated if counts[n] >= 0.8 * max(counts.values())]
    if len(dated) > 1 and any(":" in text for text in sample(stamps[dated[0]])):
        dated.sort(key=lambda n: kinds[n] != "epoch")
    return stamps[dated[0]], [n for n in named + ends if kinds[n]] + dated + clocks  # DT and TS are also tickers


def _kind(texts: list[str]) -> str:
    def kind(text: str) -> str:
        patterns = {"clock": rf"{CLOCK}\S*", "epoch": r"\d{9,19}(\.\d+)?|1\.\d+e\+?(09|1\d)", "count": r"\d{1,6}"}
        return "date" if is_date(text) else next((k for k, form in patterns.items() if re.fullmatch(form, text)), "")

    kinds = [kind(text) for text in texts[:15] + texts[-15:]]
    return max(kinds, key=kinds.count, default="")


def _whole(cells: pd.Series) -> pd.Series:
    return cells.astype("str").fillna("").str.strip().str.removesuffix(".0")


def _clock(cells: pd.Series) -> pd.Series:
    """Times of day with colons, also from 9, 930 and 93000."""
    text = _whole(cells)
    digits = text.str.fullmatch(r"\d{1,6}")
    if not digits.any():
        return text
    width = (int(text[digits].str.len().max()) + 1) // 2 * 2
    padded = text.str.zfill(width).str.ljust(6, "0")
    return text.mask(digits, padded.str.replace(r"(\d\d)(\d\d)(\d\d)", r"\1:\2:\3", regex=True))


def find_ticker_column(table: Table, taken: list[int]) -> int | None:
    fields = meanings(table.labels)
    named = [n for n, field in enumerate(fields) if field == "ticker" and n not in taken]
    named = [n for n in named if not any(re.fullmatch(r"\d+[.,]\d+", text) for text in sample(table.cells[n]))]  # COIN
    if named:
        return min(named, key=lambda n: meaning(table.labels[n])[1])
    leading = [n for n, label in enumerate(table.labels[:2]) if not label and n not in taken]
    words = (n for n in leading if re.match(r"\^?[A-Z]", text := str(table.cells[n].iloc[0])) and not is_value(text))
    return next(words, None)


def find_assets(table: Table, taken: list[int]) -> dict[str, Fields]:
    """Each asset's columns, where the header names a close. The key is "" where it names no ticker."""
    labels = ["" if n in taken else label for n, label in enumerate(table.labels)]
    tickers = table.tickers or [""] * len(labels)
    if not has_close(labels) and not {*PRICES} & {*meanings(labels)}:
        labels, tickers = map(list, zip(*map(untangle, labels), strict=True))
    assets: dict[str, Fields] = defaultdict(lambda: defaultdict(list))
    fields = meanings(labels)
    for n in sorted(range(len(labels)), key=lambda n: meaning(labels[n])[1]):
        if fields[n] in (*PRICES, "adjusted", "volume"):
            assets[tickers[n]][fields[n]].append(n)
    for found in assets.values():
        for field, (first, *others) in found.items():
            rival = next((n for n in others if meaning(labels[n]) == meaning(labels[first])), first)
            if field != "volume" and rival != first and not table.cells[rival].equals(table.cells[first]):
                raise table.error(f"columns {first + 1} and {rival + 1} could both be the {field}. {NAMES_HINT}")
    order = dict.fromkeys(tickers)
    return {ticker: dict(assets[ticker]) for ticker in order if {"close", "adjusted"} & assets[ticker].keys()}


def within_limit(
    table: Table, assets: dict[str, Fields], taken: list[int], tickers: Sequence[str]
) -> dict[str, Fields]:
    """The header's `assets`, unless they are too many to read: then only those of the `tickers`, if there are any."""
    every = assets or {label: {"close": [n]} for n, label in enumerate(table.labels) if label and n not in taken}
    if len(every) <= MAX_ASSETS:
        return assets
    wanted = {ticker.upper() for ticker in tickers}
    if not (picked := {name: fields for name, fields in every.items() if name.upper() in wanted}) and wanted:
        raise table.error(f"{TICKER_FLAG} names none of its assets: {', '.join(every)[:200]}.")
    check_assets(table.origin, len(picked or every))
    return picked


def number_columns(table: Table, taken: list[int]) -> list[int]:
    """The columns of numbers in a table that names no close, without row counters and changes."""
    found = []
    for n in table.cells.columns.difference(taken):
        cells = table.cells[n].dropna()
        texts = sample(cells[cells.str.contains(r"\d")] if cells.dtype == "str" else cells)
        counter = not table.labels[n] and n == 0 and texts[:3] in (["0", "1", "2"], ["1", "2", "3"])
        derived = re.search("%|change|chg", table.labels[n], re.IGNORECASE)
        if 2 * sum(is_value(text) and not is_date(text) for text in texts) > len(texts) and not (counter or derived):
            found.append(n)
    return found


def guess_assets(table: Table, numbers: pd.DataFrame, named_by_user: bool) -> dict[str, Fields]:
    """Each asset's columns where no close is named: closes under their tickers, or bars with no header at all."""
    fields = meanings(table.labels)
    columns = [n for n in numbers if table.labels[n]]
    if not columns and len(numbers.columns) == 1:
        return {"": {"close": [numbers.columns[0]]}}
    if not columns and (found := _by_position(numbers)):
        told = ", ".join(f"column {n + 1} as {field}" for field, (n,) in found.items())
        if tuple(found) != COLUMNS:
            table.notes.append(f"There is no header, so the values decided: {told}.")
        return {"": found}
    closes = [n for n in columns if fields[n] != "volume"]
    prices = [n for n in closes if fields[n] in PRICES]
    like_bars = not named_by_user and any(_by_position(numbers[closes[n : n + 4]], 1.25) for n in range(3))
    if 2 * len(prices) >= len(closes) or {"high", "low"} <= {*fields} or like_bars:
        seen = f"among {', '.join(filter(None, table.labels))[:200]}" if any(table.labels) else "without a header"
        raise table.error(f"cannot tell which column is the close {seen}. {NAMES_HINT}")
    if len(closes) == 1:
        label = table.labels[closes[0]]
        table.notes.append(f"Column {label!r} was read as the close.")
        volumes = [n for n in columns if n not in closes]
        return {label if label.isupper() else "": {"close": closes, "volume": volumes}}
    if len({table.labels[n] for n in closes}) < len(closes):
        raise table.error(f"two columns have the same name. {NAMES_HINT}")
    table.notes.append("Each column was read as the closes of one asset.")
    return {table.labels[n]: {"close": [n]} for n in closes}


def _by_position(numbers: pd.DataFrame, widest: float = np.inf) -> Fields | None:
    """The fields of unnamed columns, if the first four are one bar's prices in an order that vendors use."""
    if numbers.shape[1] < 4:
        return None
    columns, top = list(numbers), numbers[(numbers.iloc[:, :4] > 0).all(axis=1)].head(2000)

    def fit(order: tuple[str, ...]) -> float:
        prices = top.iloc[:, :4].set_axis(order, axis=1)
        inside = (prices["high"] >= prices.max(axis=1)) & (prices["low"] <= prices.min(axis=1))
        return (inside & (prices["high"] / prices["low"] < widest)).mean()

    order = max(_ORDERS, key=fit)
    if not fit(order) >= 0.9:
        return None
    found = {field: [n] for field, n in zip(order, columns, strict=False)}
    rest = columns[4:]
    if len(rest) > 1:  # Yahoo puts an adjusted close before the volume, and Kraken an average price
        fifth, high, low, close = (top[n] for n in (rest[0], *found["high"], *found["low"], *found["close"]))
        if (fifth / close).pct_change().abs().median() < 0.05 * close.pct_change().abs().median():
            found["adjusted"] = [rest.pop(0)]
        elif fifth[fifth > 0].between(low[fifth > 0], high[fifth > 0]).mean() > 0.9:
            rest.pop(0)
    return found | ({"volume": rest[:1]} if rest else {})
