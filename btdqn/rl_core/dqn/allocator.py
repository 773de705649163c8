"""The policy for a universe: one network values each asset, and the task turns the values into weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from btdqn.rl_core.dqn.network import Network
from btdqn.rl_core.market.cross_section import CrossSection, mean_among
from btdqn.rl_core.market.panel import DELISTED, Panel
from btdqn.rl_core.trading.simulator import Rollout, Simulator
from btdqn.rl_core.trading.tasks.allocation import BUYABLE, SHUT, TO_SELL, WAITING
from btdqn.settings import Settings

# Published signals earn a quarter less on bars after their sample than within it (McLean and Pontiff 2016).
LASTING = 0.75
RISK_AVERSION = 4.0  # a portfolio's return over its variance, at a Sharpe ratio of 0.8 and a volatility of 20%


@dataclass(frozen=True)
class Allocator:
    network: Network
    settings: Settings
    belief: float = 1.0  # how far the evidence bears the values out, from 0 to 1
    slopes: list[float] | None = None  # of a linear rule that stands in for the network

    @torch.inference_mode()
    def advantages(self, rows: np.ndarray, votes: np.ndarray | None = None) -> np.ndarray:
        """For each row of inputs, the value of holding the asset less that of not holding it, in units.

        `votes` (rows, members) says whose values count; by default everyone's.
        """
        if self.slopes:
            return rows[:, -1] @ self.slopes
        network, found = self.network, np.empty((self.network.members, len(rows)))
        for start in range(0, len(rows), network.block):
            block = network.tensor(rows[start : start + network.block].transpose(1, 2, 0)[None])
            values = network.values(block, block.new_ones(1, block.shape[3])).numpy(force=True)
            found[:, start : start + network.block] = values[:, 1] - values[:, 0]
        return found.mean(axis=0) if votes is None else np.average(found, axis=0, weights=votes.T)

    def values(self, inputs: CrossSection, rows: np.ndarray, out_of_fold: np.ndarray | None = None) -> np.ndarray:
        """The signals of a run of bars. `out_of_fold` (bars, members) says whose values count on each."""
        bars = slice(rows[0], rows[-1] + 1)
        votes = None if out_of_fold is None else out_of_fold.repeat(np.diff(inputs.starts)[bars], axis=0)
        own = inputs.rows[inputs.starts[bars.start] : inputs.starts[bars.stop]]
        return signals(inputs, bars, self.belief * self.advantages(own, votes))

    def rollout(
        self,
        simulator: Simulator,
        inputs: CrossSection,
        rows: np.ndarray,
        accounts: np.ndarray,
        actions: np.ndarray,
        **options: Any,
    ) -> Rollout:
        """As `Simulator.rollout`, for one account."""
        values = self.values(inputs, rows[0] - inputs.first + np.arange(actions.shape[1]))
        return simulator.rollout(rows, accounts, actions, values[None], **options)


def signals(inputs: CrossSection, bars: slice, advantages: np.ndarray) -> np.ndarray:
    """(bars, signals) as the task's sizing reads them, from a forecast in units for each scored (bar, asset)."""
    scored, unit = inputs.scored[bars], inputs.unit[bars]
    values = np.zeros(scored.shape)
    values[scored] = advantages
    values = LASTING * unit * (values - mean_among(values, scored) * (scored.sum(axis=1, keepdims=True) > 1)) * scored
    # A window measures an asset's variance roughly, so half the weight goes to the usual one. That is a floor as well.
    variance = (np.where(scored, inputs.variance[bars], unit**2) + unit**2) / 2
    back = len(inputs.prices) - len(inputs.scored)
    prices = inputs.prices[bars.start + back - 1 : bars.stop + back]
    return with_states(prices, values, RISK_AVERSION * variance / (1 - inputs.settings.discount))


def with_states(prices: Panel, values: np.ndarray, risk: np.ndarray) -> np.ndarray:
    """The signals of all the bars but the first."""
    status, months = prices.status[1:], prices.times.astype("M8[ns]").astype("M8[M]")
    kinds = prices.members[1:], prices.tradable[1:] | (status == DELISTED), prices.candidates[1:]
    state = np.select(kinds, [BUYABLE, TO_SELL, WAITING], SHUT)
    return np.hstack([values, risk, state, (months[1:] != months[:-1])[:, None]])
