"""The inputs, ranked by what they add to an agent's forecasts on bars that it has not seen.

A forecast is the agent's value of each action, or of each asset, against the others. What an input adds is the share
of the variance of the next return that the forecast explains, less the share that it explains without that input.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from btdqn.rl_core.deciding.attribution import Attribution
from btdqn.rl_core.dqn.pooled import next_returns
from btdqn.rl_core.market.cross_section import mean_among
from btdqn.rl_core.market.panel import OPEN
from btdqn.rl_core.trading.account import new_accounts

MOST_FORECASTS = 3_000_000  # of bars, assets and inputs together, which take some seconds; bars are skipped evenly
FEWEST_BARS = 20


class Ranking:
    def __init__(self, bars: int) -> None:
        """`bars` is the number that will be added."""
        self._bars, self._names, self._squared_returns = bars, dict[str, None](), 0.0
        # With all inputs (under None) and without each: by block and bar, the sums of forecast times return and of
        # squared forecasts.
        self._sums: dict[str | None, dict[int, np.ndarray]] = defaultdict(dict)

    def add(self, attribution: Attribution, bars: int) -> None:
        """The first `bars` rows of a block."""
        agent, first, prices = attribution.agent, attribution.inputs.first, attribution.simulator.prices
        self._names |= dict.fromkeys(agent.channels)
        cells = prices.members[first].sum() if agent.task.universe else len(agent.assets)
        stride = -(-self._bars * max(cells, 1) * (1 + len(attribution.names)) // MOST_FORECASTS)
        rows = np.arange(-first % stride, min(bars, len(prices) - 2 - first), stride)
        if len(rows):
            returns, forecasts = (_across_assets if agent.task.universe else _across_actions)(attribution, rows)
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


def _across_actions(attribution: Attribution, rows: np.ndarray) -> tuple[np.ndarray, Iterable[np.ndarray]]:
    """(rows, actions) for an account in cash, in units of the bar's volatility. Costs and drift are taken out."""
    simulator, inputs = attribution.simulator, attribution.inputs
    rules, at = simulator.rules, rows + inputs.first
    accounts = new_accounts(len(rows), len(simulator.prices.names), attribution.agent.settings.cash)
    weights = simulator.afterstates(at, accounts)[..., : rules.slots] @ rules.weights[: rules.slots]
    moves = np.log(simulator.prices.bars[at + 2, OPEN] / simulator.prices.bars[at + 1, OPEN])
    volatility = inputs.mean_volatility[rows, None]
    volatility = np.maximum(volatility, 0.3 * volatility.mean())  # as in training

    def centred(values: np.ndarray) -> np.ndarray:
        values = (values - values.mean(axis=0)) / volatility
        return values - values.mean(axis=1, keepdims=True)

    return centred((weights @ moves[..., None])[..., 0]), map(centred, attribution.q_values(rows, accounts))


def _across_assets(attribution: Attribution, rows: np.ndarray) -> tuple[np.ndarray, Iterable[np.ndarray]]:
    """(rows, assets), against the other assets."""
    inputs = attribution.inputs
    scored, prices = inputs.scored[rows], attribution.simulator.prices[inputs.first :]
    returns, known = next_returns(prices[: len(inputs.scored) + 2], inputs, attribution.agent.settings.price_limit)
    cells = (inputs.scored.cumsum().reshape(inputs.scored.shape) - 1)[rows][scored]

    def centred(advantages: np.ndarray) -> np.ndarray:
        values = np.zeros(scored.shape)
        values[scored] = advantages
        return (values - mean_among(values, known[rows]) * (known[rows].sum(axis=1, keepdims=True) > 1)) * known[rows]

    return returns[rows], map(centred, attribution.advantages(cells))
