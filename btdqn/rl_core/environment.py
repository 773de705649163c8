"""The simulator as a Gymnasium environment, for other learners."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from btdqn.rl_core.defaults import check_length
from btdqn.rl_core.dqn.policy import account_inputs
from btdqn.rl_core.execution.simulator import Simulator
from btdqn.rl_core.market.cross_section import CrossSection, channel_names
from btdqn.rl_core.market.inputs import Inputs, lookback
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.market.preprocessing import MOST_POOLED, Preprocessing
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.costs import Costs
from btdqn.rl_core.portfolio.rules import TABULATED, Forecast, Rules
from btdqn.rl_core.portfolio.tasks import task_of
from btdqn.rl_core.price_paths import Draw, lay_out
from btdqn.settings import Settings


class BaseEnv(gym.Env[np.ndarray, Any]):
    """An observation is made at a close, and the action fills at the next open.

    An episode is `episode_bars` long, from a random bar or on a fresh path. Ruin, a halt or `end_below` ends it early.
    """

    def __init__(
        self, source: Panel | Draw, settings: Settings, fit: Preprocessing, costs: Costs, prices: Panel
    ) -> None:
        self.source = source
        self.settings = settings
        self.fit = fit
        self._space = task_of(settings).action_space(settings, prices.names, fit.hedge)
        self._terms = Rules.of(settings, self._space, fit), costs
        self._enter(prices)
        self._begin(lookback(settings))
        largest = float(np.finfo(np.float32).max)
        self.observation_space = gym.spaces.Box(-largest, largest, self._observation().shape)

    def _enter(self, prices: Panel) -> None:
        self._simulator = Simulator(*self._terms, prices)

    def _observation(self) -> np.ndarray:
        raise NotImplementedError

    def _choice(self, action: Any) -> tuple[int, Forecast | None]:
        """As the simulator takes it. Compiled code checks no bounds, so a bad action must be refused here."""
        raise NotImplementedError

    def _begin(self, row: int) -> None:
        self._rows = np.array([row])
        self._end = row + self.settings.episode_bars
        self._accounts = Account.batch(1, len(self._simulator.prices.names), self.settings.cash)

    @property
    def _equity(self) -> float:
        return self._accounts.equity(self._simulator.prices.close[self._rows[0]]).item()

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        info = {"bar": int(self._rows[0]), "equity": self._equity, "units": self._accounts.units[0].copy()}
        return self._observation().astype(np.float32), info

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        first = lookback(self.settings)
        length = self.settings.episode_bars
        if isinstance(self.source, Panel):
            self._begin(int(self.np_random.integers(first, len(self.source) - length)))
        else:
            self._enter(self.source(self.np_random, 1, first + length + 1))
            self._begin(first)
        return self._observe()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        number, forecast = self._choice(action)
        if self._rows[0] >= self._end:
            raise gym.error.ResetNeeded("The episode is over. Call reset().")
        rollout = self._simulator.rollout(self._rows, self._accounts, np.array([[number]]), forecast)
        self._accounts = rollout.last
        self._rows += 1
        observation, info = self._observe()
        over = self._accounts.state["halted"][0] or info["equity"] < self.settings.end_below * self.settings.cash
        return observation, rollout.rewards.item(), bool(over), bool(self._rows[0] >= self._end), info


class TradingEnv(BaseEnv):
    """An observation is the features, then the account's exposure. An action is a number of one of `actions`."""

    def __init__(self, source: Panel | Draw, settings: Settings) -> None:
        settings, prices, _, joins = lay_out(source, settings, np.random.default_rng(settings.seed))
        fit = Preprocessing.measure(prices, settings, task_of(settings).spread, joins)
        costs = Costs.fixed(settings, len(prices.names), fit.slippage).at_fee(settings.training_fee)
        super().__init__(source, settings, fit, costs, prices)
        self.actions = list(self._space.actions)
        self.action_space = gym.spaces.Discrete(len(self.actions))

    def _enter(self, prices: Panel) -> None:
        super()._enter(prices)
        self._inputs = Inputs(prices, self.settings, self.fit, task_of(self.settings).spread)

    def _observation(self) -> np.ndarray:
        exposure = self._simulator.exposures(self._rows, self._accounts)
        exposure = account_inputs(self.settings, self.fit, exposure, self._accounts)
        return np.append(self._inputs.at(self._rows - self._inputs.first), exposure)

    def _choice(self, action: int) -> tuple[int, None]:
        if not 0 <= action < len(self.actions):
            raise gym.error.InvalidAction(f"The action must be from 0 to {len(self.actions) - 1}, not {action}.")
        return action, None


class AllocationEnv(BaseEnv):
    """An observation has a row for each of `assets`: its `inputs`, whether it may be bought, and its weight.

    The inputs repeat for each bar of `history`, oldest first, and are 0 while an asset is not eligible or not warm.
    An action is each asset's target weight. Weights that add up to more than the equity are scaled down.
    """

    def __init__(self, source: Panel | Draw, settings: Settings) -> None:
        first = lookback(settings)
        if isinstance(source, Panel):
            check_length(settings, len(source))
            prices = source
            settings = settings.updated(episode_bars=min(settings.episode_bars, len(source) - first - 1))
        else:
            rng = np.random.default_rng(settings.seed)
            prices = source(rng, 1, first + 2 + MOST_POOLED // len(source(rng, 1, 2).names))
        self.assets = list(prices.names)
        self.inputs = channel_names(settings)
        self.action_space = gym.spaces.Box(-1.0 if settings.short else 0.0, 1.0, (len(self.assets),))
        super().__init__(
            source, settings, Preprocessing.pooled(prices, settings), Costs.of_training(settings, prices), prices
        )

    def _enter(self, prices: Panel) -> None:
        super()._enter(prices)
        self._inputs = CrossSection(prices, self.settings, self.fit, np.float32)

    def _observation(self) -> np.ndarray:
        inputs = self._inputs
        row = self._rows[0]
        bar = row - inputs.first
        features = np.zeros((len(self.assets), *inputs.rows.shape[1:]), np.float32)
        features[inputs.scored[bar]] = inputs.rows[inputs.starts[bar] : inputs.starts[bar + 1]]
        weights = self._accounts.units[0] * inputs.prices.close[row] / (self._equity if self._equity > 0 else np.inf)
        return np.column_stack([features.reshape(len(self.assets), -1), inputs.prices.members[row], weights])

    def _choice(self, action: ArrayLike) -> tuple[int, Forecast]:
        weights = np.asarray(action, float)
        if weights.shape != (len(self.assets),) or not np.isfinite(weights).all():
            raise gym.error.InvalidAction(f"The action must be {len(self.assets)} finite weights, one for each asset.")
        return TABULATED, Forecast.of(weights[None])
