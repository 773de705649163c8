"""A paper run's record: a line of JSON with its terms, then one for each bar as its source gave it."""

import json
import mmap
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from btdqn.errors import StorageError
from btdqn.outputs import JOURNAL
from btdqn.rl_core.market.assets import MOST_LISTED
from btdqn.rl_core.market.panel import FIELDS, VOLUME
from btdqn.rl_core.portfolio.equal_weights import NEXT_MONTH, NOT_DUE, NOW
from btdqn.storage import check_format, replacing

FORMAT = 4  # older.py has what the earlier ones lack


@dataclass(frozen=True)
class PaperDecision:
    """What the agent did at the close of a bar."""

    time: str  # at which the bar opened
    equity: float
    positions: dict[str, float]  # units held at the close
    fills: list[dict[str, Any]]  # asset, size, price and fee of what was traded at this bar's open
    orders: list[dict[str, Any]]  # asset and size of what is to be traded at the next open
    refused: int  # orders that the broker has refused so far
    q_values: dict[str, float | None]
    late: bool  # made so long after the close that the next open was no longer to be had
    reasons: dict[str, Any] = field(default_factory=dict)  # as `DQNStrategy.reasons`; of a universe, for its orders
    agent: str | None = None  # its file in the folder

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
        when = f"{pd.Timestamp(self.time):%Y-%m-%d %H:%M:%S %Z}".strip()
        return f"{when}  equity {self.equity:,.2f}  {'; '.join(parts)}{'  (late)' if self.late else ''}"


def _few(items: list[str], what: str) -> list[str]:
    return items if len(items) <= MOST_LISTED else [f"{len(items):,} {what}"]


@dataclass(frozen=True)
class Entry:
    time: int  # Unix milliseconds
    bars: dict[str, list[Any]]  # of each asset that has one: open, high, low, close, volume and the user's columns
    decision: PaperDecision | None = None  # None while warming up
    account: dict[str, Any] | None = None  # after the decision, as `Account.as_dict` gives it
    spreads: dict[str, float] = field(default_factory=dict)  # the half-spreads that its orders pay with the fee
    halted: dict[str, float] = field(default_factory=dict)  # the last close of each asset whose bars have paused
    adjusted: dict[str, float] = field(default_factory=dict)  # factors by which the source has changed earlier prices

    @property
    def closes(self) -> dict[str, float]:
        return self.halted | {name: bar[VOLUME - 1] for name, bar in self.bars.items()}

    def rescaled(self, factors: Mapping[str, float]) -> "Entry":
        """After a split or a dividend: prices are so many times what they were, and units so many times fewer."""
        if not factors:
            return self

        def times(name: str) -> float:
            return factors.get(name, 1.0)

        def traded(order: dict[str, Any]) -> dict[str, Any]:
            price = {"price": order["price"] * times(order["asset"])} if "price" in order else {}
            return order | {"size": order["size"] / times(order["asset"])} | price

        bars = {name: [p * times(name) for p in bar[:VOLUME]] + bar[VOLUME:] for name, bar in self.bars.items()}
        entry = replace(self, bars=bars, halted={name: close * times(name) for name, close in self.halted.items()})
        if not (self.decision and self.account):
            return entry
        positions = {name: units / times(name) for name, units in self.decision.positions.items()}
        fills = list(map(traded, self.decision.fills))
        orders = list(map(traded, self.decision.orders))
        held = {
            name: own | {"units": own["units"] / times(name), "entry": own["entry"] * times(name)}
            for name, own in self.account["positions"].items()
        }
        decision = replace(self.decision, positions=positions, fills=fills, orders=orders)
        return replace(entry, decision=decision, account=self.account | {"positions": held})


def in_latest_prices(entries: list[Entry]) -> list[Entry]:
    """Each entry rescaled by the adjustments that came after it."""
    factors, rescaled = dict[str, float](), []
    for entry in reversed(entries):
        rescaled.append(entry.rescaled(factors))
        factors = factors | {name: factor * factors.get(name, 1.0) for name, factor in entry.adjusted.items()}
    return rescaled[::-1]


class Journal:
    """Only ever added to. A line counts once its newline is there, so one that a kill tore is as if never written."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / JOURNAL

    def terms(self) -> dict[str, Any] | None:
        for line in self._whole_lines():
            try:
                terms = dict(json.loads(line))
            except (ValueError, TypeError) as error:
                raise self.damaged("Line 1") from error
            check_format(terms.get("format"), FORMAT, self.path)
            return terms
        return None

    def entries(self, terms: Mapping[str, Any]) -> list[Entry]:
        next(lines := self._whole_lines(), None)
        return in_latest_prices(self._parsed(((f"Line {n}", line) for n, line in enumerate(lines, 2)), terms))

    def latest(self, count: int, terms: Mapping[str, Any]) -> list[Entry]:
        """The last entries, found without reading the others."""
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            lines, end = list[tuple[str, bytes]](), content.rfind(b"\n")
            while len(lines) < count and (start := content.rfind(b"\n", 0, end)) >= 0:
                lines.append((f"Line {len(lines) + 1} from the end", content[start + 1 : end]))
                end = start
        return self._parsed(reversed(lines), terms)

    def _parsed(self, lines: Iterable[tuple[str, bytes]], terms: Mapping[str, Any]) -> list[Entry]:
        entries, width = list[Entry](), len(FIELDS) + len(terms["columns"])
        for place, text in lines:
            try:
                line = json.loads(text)
                if terms["format"] < 3:  # a list in the order of the sources
                    line["bars"] = {name: bar for name, bar in zip(terms["assets"], line["bars"], strict=True) if bar}
                line["decision"] = line.get("decision") and PaperDecision(**line["decision"])
                if terms["format"] == 3 and line.get("account"):
                    line["account"] = _account_of_format_3(line["account"], line["decision"])
                entry = Entry(**line)
                whole = terms["universe"] or list(entry.bars) == terms["assets"]
                if (
                    (entries and entry.time <= entries[-1].time)
                    or {*map(len, entry.bars.values())} != {width}
                    or not whole
                ):
                    raise self.damaged(place)
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise self.damaged(place) from error
            entries.append(entry)
        return entries

    def write(self, terms: Mapping[str, Any], entries: Iterable[Entry]) -> None:
        """Begin it, or put a newer format in its place, all at once."""
        with replacing(self.path) as scratch, scratch.open("wb") as file:
            file.writelines([_line(dict(terms)), *map(_line, entries)])

    def add(self, entry: Entry) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(_line(entry))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise StorageError(f"Cannot write {self.path}: {error.strerror}. Mend that, and run this again.") from error

    def mend(self) -> None:
        """Cut off a torn last line."""
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            length = content.rfind(b"\n") + 1
        os.truncate(self.path, length)

    def _whole_lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from (line for line in file if line.endswith(b"\n"))

    def damaged(self, place: str) -> StorageError:
        return StorageError(f"{place} of {self.path} is damaged. Delete it and all after it to go on from there.")


def _account_of_format_3(account: Mapping[str, Any], decision: PaperDecision) -> dict[str, Any]:
    holding, refused, peak, halted = account["state"]
    positions = {
        name: {"units": decision.positions[name], "entry": entry, "age": age}
        for name, (entry, age) in account["entries"].items()
    }
    # An allocation's holding said whether it was flat, in equal parts, had sold one, lacked one, or was active.
    rebalance = {1: NOT_DUE, 2: NEXT_MONTH, 3: NEXT_MONTH}.get(int(holding), NOW)
    state = {"cash": account["cash"], "peak": peak, "halted": int(halted), "holding": int(holding)}
    return state | {"refused": int(refused), "rebalance": rebalance, "positions": positions}


def _line(content: Entry | dict[str, Any]) -> bytes:
    if isinstance(content, Entry):
        content = {name: value for name, value in vars(content).items() if value or name == "time"}
    return json.dumps(content, default=vars).encode() + b"\n"
