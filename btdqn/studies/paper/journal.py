"""A paper run's record: a line of JSON with its terms, then one for each bar as the exchange gave it."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from btdqn.errors import StorageError
from btdqn.outputs import JOURNAL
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
        held = ", ".join(f"{units:.6g} {name}" for name, units in self.positions.items() if units) or "cash"
        orders = ", ".join(
            f"{'buy' if o['size'] > 0 else 'sell'} {abs(o['size']):.6g} {o['asset']}" for o in self.orders
        )
        parts = [*done, f"holds {held}", f"next open: {orders}" if orders else "no order"]
        when = f"{pd.Timestamp(self.time):%Y-%m-%d %H:%M:%S} UTC"
        return f"{when}  equity {self.equity:,.2f}  {'; '.join(parts)}{'  (late)' * self.late}"


@dataclass(frozen=True)
class Entry:
    time: int  # Unix milliseconds
    bars: list[list[float]]  # open, high, low, close and volume of each asset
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
        assets = len(next(lines, {}).get("sources", ()))
        for number, line in enumerate(lines, 2):
            try:
                entry = Entry(line["time"], line["bars"], line["decision"] and Decision(**line["decision"]))
                if entry.time <= last or [len(bar) for bar in entry.bars] != [5] * assets:
                    raise self._damaged(number)
            except (KeyError, TypeError) as error:
                raise self._damaged(number) from error
            last = entry.time
            yield entry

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
