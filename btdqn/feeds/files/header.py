"""Where the header and the data begin, in rows of text from a CSV file or a sheet."""

import re
from dataclasses import dataclass, field
from statistics import mode

import pandas as pd

from btdqn.feeds.files.dates import CLOCK, DATE, TIME_WORDS
from btdqn.feeds.files.numbers import CURRENCY
from btdqn.feeds.vocabulary import english_date, has_close, meaning, meanings

TOP_ROWS = 200  # the header is looked for in this many
_VALUE_WORDS = re.compile(rf"{TIME_WORDS}|{CURRENCY}|(?<=\d) ?[kmbe]")
_WORDY, DIGIT = re.compile(r"[a-z;|\t]"), re.compile(r"\d")
_NUMBERS = re.compile(r"-?\d[\d.,:/ +-]{0,57}+(?:\n-?\d[\d.,:/ +-]{0,57}+)*+")


@dataclass
class Header:
    labels: list[str]
    body: int  # the first row below it
    title: str = ""
    tickers: list[str] = field(default_factory=list)


def is_value(cell: str) -> bool:
    """Whether a cell could be a number or a time, as opposed to a name or a line that was split wrongly."""
    if len(cell) >= 60 or not DIGIT.search(cell):
        return False
    return not _WORDY.search(text := cell.lower()) or _only_value_words(text) or is_date(cell)


def count_values(row: list[str]) -> int:
    """Most rows are numbers alone, and need no look at each cell."""
    return len(row) if _NUMBERS.fullmatch("\n".join(row)) else sum(map(is_value, row))


def is_date(cell: str) -> bool:
    spellings = (cell.lower(), english_date(cell.lower())) if len(cell) < 60 else ()
    return any(re.search(DATE, text) and _only_value_words(text) for text in spellings)


def _only_value_words(text: str) -> bool:
    return not _WORDY.search(_VALUE_WORDS.sub("", text))


def filled(row: list[str]) -> int:
    """A row's width without the empty cells at its end."""
    return len(row) if row and row[-1] else max((n + 1 for n, cell in enumerate(row) if cell), default=0)


def find_header(rows: list[list[str]]) -> Header:
    values = list(map(count_values, rows))
    usual = mode([count for count in values if count] or [0])
    at = _header_row(rows, values, usual)
    if at is None:
        body = next((n for n, count in enumerate(values) if count >= min(usual, 2)), 0)
        numbered = [cell for cell in rows[body] if cell] if rows else []  # pandas saves unnamed columns as 0,1,2
        return Header([], body + (len(numbered) > 1 and numbered == [str(n) for n in range(len(numbered))]))
    header = Header(list(rows[at]), at + 1, "\n".join(" ".join(row) for row in rows[:at]))
    _add_tickers(header, rows, at)
    data = [row for row, count in zip(rows[header.body :], values[header.body :], strict=True) if count]
    if data and mode(map(filled, data)) > filled(header.labels) > 0:
        _name_extra_column(header.labels, max(data, key=filled))
    elif data and max(map(len, data)) < filled(header.labels) and _has_date_and_time_as_one(header.labels, data[0]):
        del header.labels[1]
    return header


def _header_row(rows: list[list[str]], values: list[int], usual: int) -> int | None:
    known = [
        len(set(meanings(row)) - {""}) if sum(map(bool, row)) > max(count, 1) and has_close(row) else 0
        for row, count in zip(rows, values, strict=True)
    ]
    named = [n for n in range(len(rows)) if known[n] > values[n] or known[n] > 3]
    if named:
        return max(named, key=known.__getitem__)
    # No row names a close, so the names are tickers, or unknown: take the last row of them above the data.
    above = next((n for n, count in enumerate(values) if count and count >= usual), len(rows))
    for n in reversed(range(above)):
        if "time" in meanings(rows[n]) or (not values[n] and sum(map(bool, rows[n])) >= max(usual - 1, 1)):
            return n
    return None


def _add_tickers(header: Header, rows: list[list[str]], at: int) -> None:
    """Take in a row of tickers next to the header, as yfinance and pandas write for columns of two levels."""
    for n in (at + 1, at - 1):
        if not 0 <= n < len(rows) or filled(rows[n]) < 2 or is_value(rows[n][0]):
            continue
        width = max(len(rows[n]), len(rows[at]))
        labels, tickers = _spread(rows[at], width), _spread(["", *rows[n][1:]], width)
        closes = [pair for pair in zip(labels[1:], tickers[1:], strict=True) if meaning(pair[0])[0] == "close"]
        several = len({label for label, _ in closes}) < len(set(closes)) and not any(map(is_date, rows[n]))
        if several or (meaning(rows[n][0])[0] == "ticker" and len(set(tickers[1:])) == 1):
            header.labels, header.tickers = ["date", *labels[1:]], tickers
            if n < at and not several:  # "Symbol,AAPL" above an ordinary header
                header.labels = list(rows[at])
            header.body = max(n, at) + 1
            if header.body < len(rows) and filled(rows[header.body]) == 1 and not is_value(rows[header.body][0]):
                header.labels[0] = rows[header.body][0]  # the index's name has a row to itself
                header.body += 1
            return


def _spread(row: list[str], width: int) -> list[str]:
    """A merged cell's text in each column that it covers."""
    return pd.Series([cell or None for cell in row], dtype="str").reindex(range(width)).ffill().fillna("").tolist()


def _name_extra_column(labels: list[str], row: list[str]) -> None:
    """Mend a header that leaves out the time of day, the dates or the row numbers."""
    dated = meaning(labels[0])[0] == "time"
    if dated and re.fullmatch(CLOCK, row[1].lower()) and "time" not in meanings(labels[1:2]):
        labels.insert(1, "time")
    elif labels[0] and is_date(row[dated]) and is_date(row[0]) != dated:
        labels.insert(0, "")


def _has_date_and_time_as_one(labels: list[str], row: list[str]) -> bool:
    price_follows = len(row) > 1 and not (is_date(row[1]) or re.search(r":|^\d{9}", row[1]))
    return meanings(labels[:2]) == ["time", "time"] and is_date(row[0]) and ":" in row[0] and price_follows
