"""The policy for a universe: one network values each asset, and the task turns the values into weights."""

from dataclasses import dataclass

import numpy as np
import torch

from btdqn.rl_core.dqn.network import Network, one_thread
from btdqn.rl_core.execution.simulator import Rollout, Simulator
from btdqn.rl_core.market.cross_section import CrossSection, centred_among
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.market.preprocessing import Preprocessing
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.rules import Forecast
from btdqn.settings import Settings

# Published signals earn a quarter less on bars after their sample than within it (McLean and Pontiff 2016).
LASTING = 0.75
RISK_AVERSION = 4.0  # a portfolio's return over its variance, at a Sharpe ratio of 0.8 and a volatility of 20%


@dataclass(frozen=True)
class Allocator:
    network: Network
    settings: Settings
    fit: Preprocessing
    shrinkage: float = 1.0  # how far the evidence bears the values out, from 0 to 1
    slopes: list[float] | None = None  # of a linear rule that stands in for the network

    def inputs(self, prices: Panel) -> CrossSection:
        return CrossSection(prices, self.settings, self.fit)

    @torch.inference_mode()
    @one_thread()
    def advantages(self, rows: np.ndarray, votes: np.ndarray | None = None) -> np.ndarray:
        """For each row of inputs, the value of holding the asset less that of not holding it, in units.

        `votes` (rows, members) says whose values count; by default everyone's.
        """
        if self.slopes:
            return rows[:, -1] @ self.slopes
        network = self.network
        found = np.empty((network.members, len(rows)))
        for start in range(0, len(rows), network.block):
            block = network.tensor(rows[start : start + network.block].transpose(1, 2, 0)[None])
            values = network.values(block, block.new_ones(1, block.shape[3])).numpy(force=True)
            found[:, start : start + network.block] = values[:, 1] - values[:, 0]
        return found.mean(axis=0) if votes is None else np.average(found, axis=0, weights=votes.T)

    def forecast(self, inputs: CrossSection, rows: np.ndarray, out_of_fold: np.ndarray | None = None) -> Forecast:
        """For a run of bars. `out_of_fold` (bars, members) says whose values count on each."""
        bars = slice(rows[0], rows[-1] + 1)
        votes = None if out_of_fold is None else out_of_fold.repeat(np.diff(inputs.starts)[bars], axis=0)
        advantages = self.advantages(inputs.rows[inputs.starts[bars.start] : inputs.starts[bars.stop]], votes)
        scored = inputs.scored[bars]
        unit = inputs.unit[bars]
        values = np.zeros(scored.shape)
        values[scored] = self.shrinkage * advantages
        # A window measures an asset's variance roughly, so half the weight goes to the usual one, which is a floor too.
        variance = (np.where(scored, inputs.variance[bars], unit**2) + unit**2) / 2
        return Forecast.of(
            LASTING * unit * centred_among(values, scored), RISK_AVERSION * variance / (1 - self.settings.discount)
        )

    def rollout(
        self,
        simulator: Simulator,
        inputs: CrossSection,
        rows: np.ndarray,
        accounts: Account,
        actions: np.ndarray,
        log: bool = False,
    ) -> Rollout:
        """As `Simulator.rollout`, for one account."""
        forecast = self.forecast(inputs, rows[0] - inputs.first + np.arange(actions.shape[1]))
        return simulator.rollout(rows, accounts, actions, forecast, log=log)
