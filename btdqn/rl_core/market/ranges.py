"""What each of the user's columns was like in training, so that one which changes its scale or dies is noticed."""

from typing import NamedTuple, Self

import numpy as np

from btdqn.rl_core.market.panel import Panel

# Widths of the training range. A crash takes a volatility index about 1 beyond its earlier range, and an RSI that
# changes from fractions to percent lies about 60 beyond.
FAR = 10.0
STILL = 0.05  # of a column's usual step: one that shrank a hundredfold hardly ever moves by this much
# If the longest pause in n bars is L, one of 3 L has a chance of about 1 in n cubed on each bar.
PAUSES, SHORTEST_SILENCE = 3, 10
MOST_MEASURED = 5_000_000  # values, of the latest bars


class Range(NamedTuple):
    low: float
    high: float
    step: float  # the median change, where it changed
    pause: int  # the most bars in a row on which it stood still

    @classmethod
    def of(cls, prices: Panel, column: str) -> Self | None:
        """None for a column that is empty or never moves."""
        prices = prices[-max(2, MOST_MEASURED // len(prices.names)) :]
        values = _values(prices, column)
        steps = np.abs(np.diff(values, axis=0))
        if not (steps > 0).any():
            return None
        step = float(np.median(steps[steps > 0]))
        still = _still(values, step, prices)
        pause = _runs(still & np.logical_or.accumulate(~still)).max()  # an indicator's warm-up is no pause
        return cls(float(np.nanmin(values)), float(np.nanmax(values)), step, int(pause))

    def widened(self, other: "Range | None") -> "Range":
        if other is None:
            return self
        (low, _, step, _), (_, high, _, pause) = map(min, self, other), map(max, self, other)
        return Range(low, high, step, int(pause))

    @property
    def dead_after(self) -> int:
        """The bars of standing still after which it counts as dead."""
        return max(PAUSES * self.pause, SHORTEST_SILENCE)

    def fault(self, prices: Panel, column: str, first: int, patience: int) -> tuple[int, str] | None:
        """The first row from `first` on at which the column is dead, or far out for `patience` bars, and why."""
        values, margin = _values(prices, column), FAR * (self.high - self.low)
        far = (values < self.low - margin) | (values > self.high + margin)
        # In a universe one asset's outlier is clipped, and must not stop all the others.
        outside = 2 * far.sum(axis=1) > prices.members.sum(axis=1) if prices.universe else far
        if len(found := np.argwhere(_runs(outside)[first:] >= patience)):
            row = first + int(found[0, 0])
            value = values[row, far[row].argmax()]
            return row, f"is {value:.4g}, where it ran from {self.low:.4g} to {self.high:.4g} in training"
        if len(found := np.argwhere(_runs(_still(values, self.step, prices))[first:] >= self.dead_after)):
            ends = np.isnan(values[first + found[0, 0] :]).all()
            hint = ". One that ends early may have been made from later bars, as a centred average is" * bool(ends)
            return first + int(found[0, 0]), (
                f"has been empty or next to constant for {self.dead_after:,} bars, where in training it moved by "
                f"{self.step:.3g} at a time and never paused for more than {self.pause:,}{hint}"
            )
        return None


def ranges_of(prices: Panel, earlier: dict[str, Range]) -> dict[str, Range]:
    """Of each column, taking in what it was like earlier."""
    found = {column: Range.of(prices, column) for column in prices.columns}
    return {name: own for name, own in found.items() if own} | {
        name: own.widened(found.get(name)) for name, own in earlier.items()
    }


def _values(prices: Panel, column: str) -> np.ndarray:
    values = prices.column(column)
    return np.where(np.isfinite(values) & (prices.members if prices.universe else True), values, np.nan)


def _still(values: np.ndarray, step: float, prices: Panel) -> np.ndarray:
    """By bar and asset; in a universe by bar, where no asset's value moved."""
    # Against the last value that there was, so that a column with a value now and then moves with each.
    latest = np.maximum.accumulate(np.arange(len(values))[:, None] * ~np.isnan(values))
    moved = np.abs(np.diff(np.take_along_axis(values, latest, axis=0), axis=0, prepend=np.nan)) > STILL * step
    moved |= ~np.isnan(values) & ((~np.isnan(values)).cumsum(axis=0) == 1)
    return ~np.asarray(moved.any(axis=1) if prices.universe else moved)


def _runs(flags: np.ndarray) -> np.ndarray:
    """For how many rows each flag has been set."""
    counts = flags.cumsum(axis=0)
    return counts - np.maximum.accumulate(counts * ~flags)
