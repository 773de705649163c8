"""A paper run's record: a line of JSON with its terms, then one for each bar as the exchange gave it."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from btdqn.errors import StorageError
from btdqn.feeds.live import Bar, Row
from btdqn.outputs import JOURNAL
from btdqn.rl_core.market.assets import MOST_LISTED
from btdqn.storage import check_format

FORMAT = 2  # under 1, slippage was capped at the bar's range, and bars without volume filled orders


@dataclass(frozen=True)
class Decision:
    """What the agent did at the close of a bar."""

    time: str  # at which the bar opened
    equity: float
    positions: dict[str, float]  # units held at the close
    fills: list[dict[str, Any]]  # asset, size, price and fee of what was traded at this bar's open
    orders: list[dict[str, Any]]  # asset and size of what is to be traded at the next open
    refused: int  # orders that the broker has refused so far
    q_values: dict[str, float | None]
    late: bool  # made so long after the close that the next open was no longer to be had

    def line(self, as_json: bool = False) -> str:
        if as_json:
            return json.dumps(vars(self))
        done = [
            f"{'bought' if fill['size'] > 0 else 'sold'} {abs(fill['size']):.6g} {fill['asset']} at {fill['price']:.8g}"
            for fill in self.fills
        ]
        held = [f"{units:.6g} {name}" for name, units in self.positions.items() if units]
        orders = [f"{'buy' if o['size'] > 0 else 'sell'} {abs(o['size']):.6g} {o['asset']}" for o in self.orders]
        parts = [
            *_few(done, "fills"),
            f"holds {', '.join(_few(held, 'assets')) or 'cash'}",
            f"next open: {', '.join(_few(orders, 'orders'))}" if orders else "no order",
        ]
        when = f"{pd.Timestamp(self.time):%Y-%m-%d %H:%M:%S} UTC"
        return f"{when}  equity {self.equity:,.2f}  {'; '.join(parts)}{'  (late)' * self.late}"


def _few(items: list[str], what: str) -> list[str]:
    return items if len(items) <= MOST_LISTED else [f"{len(items):,} {what}"]


@dataclass(frozen=True)
class Entry:
    time: int  # Unix milliseconds
    bars: Sequence[Bar]  # open, high, low, close and volume of each asset; in a universe, None where it has no bar
    decision: Decision | None  # None while warming up


class Journal:
    """Only ever added to. A line counts once its newline is there, so one that a kill tore is as if never written."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / JOURNAL

    def terms(self) -> dict[str, Any] | None:
        for terms in self._lines():
            check_format(terms.get("format"), FORMAT, self.path)
            return terms
        return None

    def begin(self, terms: dict[str, Any]) -> None:
        self._append(terms)

    def entries(self) -> Iterator[Entry]:
        lines, last = self._lines(), -1
        terms = next(lines, {})
        assets, universe = len(terms.get("sources", ())), terms.get("universe")
        for number, line in enumerate(lines, 2):
            try:
                entry = Entry(line["time"], line["bars"], line["decision"] and Decision(**line["decision"]))
                sizes = {len(bar or ()) for bar in entry.bars if bar is not None or not universe}
                if entry.time <= last or len(entry.bars) != assets or sizes != {5}:
                    raise self._damaged(number)
            except (KeyError, TypeError) as error:
                raise self._damaged(number) from error
            last = entry.time
            yield entry

    def rows(self, count: int) -> Iterator[Row]:
        """The times and bars of the first entries."""
        return ((entry.time, entry.bars) for entry in islice(self.entries(), count))

    def add(self, entry: Entry) -> None:
        self._append(vars(entry), flush=entry.decision is not None)

    def mend(self) -> int:
        """Cut off a torn last line, and count the entries."""
        lengths = [len(line) for line in self._whole_lines()]
        if self.path.exists():
            os.truncate(self.path, sum(lengths))
        return max(0, len(lengths) - 1)

    def _whole_lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from (line for line in file if line.endswith(b"\n"))

    def _lines(self) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(self._whole_lines(), 1):
            try:
                yield dict(json.loads(line))
            except (ValueError, TypeError) as error:
                raise self._damaged(number) from error

    def _damaged(self, number: int) -> StorageError:
        return StorageError(f"Line {number} of {self.path} is damaged. Delete it and all after it to go on from there.")

    def _append(self, line: dict[str, Any], flush: bool = True) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(json.dumps(line, default=vars).encode() + b"\n")
                if flush:
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            raise StorageError(f"Cannot write {self.path}: {error.strerror}. Mend that, and run this again.") from error
