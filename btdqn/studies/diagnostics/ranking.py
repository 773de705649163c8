"""The inputs, ranked by what they add to an agent's forecasts on bars that it has not seen.

A forecast is the agent's value of each action, or of each asset, against the others. What an input adds is the share
of the variance of the next return that the forecast explains, less the share that it explains without that input.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from btdqn.rl_core.attribution import Attribution
from btdqn.settings.groups import SEQUENCE_ENCODERS

MOST_FORECASTS = 3_000_000  # of bars, assets and inputs together, which take some seconds; bars are skipped evenly
SEQUENCE_COST = 8  # a sequence encoder takes about so many times as long for each bar of its history
FEWEST_BARS = 20


class Ranking:
    def __init__(self, bars: int) -> None:
        """`bars` is the number that will be added."""
        self._bars = bars
        self._names: dict[str, None] = {}
        self._squared_returns = 0.0
        # With all inputs (under None) and without each: by block and bar, the sums of forecast times return and of
        # squared forecasts.
        self._sums: dict[str | None, dict[int, np.ndarray]] = defaultdict(dict)

    def add(self, attribution: Attribution, bars: int) -> None:
        """The first `bars` rows of a block."""
        agent = attribution.agent
        prices = attribution.simulator.prices
        first = attribution.inputs.first
        self._names |= dict.fromkeys(agent.channels)
        work = self._bars * max(int(prices.members[first].sum()), 1) * (1 + len(attribution.names))
        if agent.settings.encoder in SEQUENCE_ENCODERS:
            work *= SEQUENCE_COST * (agent.settings.history or 1)
        stride = -(-work // MOST_FORECASTS)
        rows = np.arange(-first % stride, min(bars, len(prices) - 2 - first), stride)
        if len(rows):
            returns, forecasts = attribution.forecasts(rows)
            self._squared_returns += np.square(returns).sum()
            for name, forecast in zip([None, *attribution.names], forecasts, strict=True):
                self._sums[name][first] = np.array([(forecast * returns).sum(axis=1), np.square(forecast).sum(axis=1)])

    def _products(self, without: str | None) -> np.ndarray:
        """By bar, adding up to the correlation of the forecast with the return."""
        products, squares = np.hstack(list((self._sums[None] | self._sums[without]).values()))
        size = np.sqrt(squares.sum() * self._squared_returns)
        return products / size if size > 1e-12 * self._squared_returns else products * 0

    def skill(self) -> tuple[float, float] | None:
        """The correlation of the whole forecast with the next return, and its t-statistic."""
        if not self._sums[None] or len(whole := self._products(None)) < FEWEST_BARS:
            return None
        return float(whole.sum()), _t(whole) or 0.0

    def inputs(self) -> list[dict[str, Any]]:
        """Best first. An input that the screening left out adds 0, and has no t-statistic."""
        if not self.skill():
            return []
        whole, rows = self._products(None), []
        for name in self._names:
            rest = self._products(name)
            adds = float(whole.sum() * abs(whole.sum()) - rest.sum() * abs(rest.sum()))
            plain = name.removeprefix("column ")
            rows.append({"name": plain, "adds": adds, "t": _t(whole - rest), "own": plain != name})
        return sorted(rows, key=lambda row: -row["adds"])


def _t(values: np.ndarray) -> float | None:
    return float(values.mean() / values.std() * len(values) ** 0.5) if values.std() > 1e-15 else None
