"""The simulator as a Gymnasium environment, for other learners."""

from typing import Any

import gymnasium as gym
import numpy as np

from btdqn.rl_core.dqn.policy import account_inputs
from btdqn.rl_core.market.inputs import Inputs, lookback
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.market.preprocessing import Preprocessing
from btdqn.rl_core.price_paths import Draw, lay_out
from btdqn.rl_core.trading.account import HALTED, equity_of, new_accounts, units_of
from btdqn.rl_core.trading.rules import Rules
from btdqn.rl_core.trading.simulator import Simulator
from btdqn.rl_core.trading.tasks.catalogue import make_rules, task_of, training_fee
from btdqn.settings import Settings


class BaseEnv(gym.Env[np.ndarray, Any]):
    """An observation is made at a close, and the action fills at the next open.

    An episode is `episode_bars` long, from a random bar or on a fresh path. Ruin, a halt or `end_below` ends it early.
    """

    def __init__(self, source: Panel | Draw, settings: Settings, rules: Rules, prices: Panel) -> None:
        self.source, self.settings, self.rules = source, settings, rules
        self._enter(prices)
        self._begin(lookback(settings))
        largest = float(np.finfo(np.float32).max)
        self.observation_space = gym.spaces.Box(-largest, largest, self._observation().shape)

    def _enter(self, prices: Panel) -> None:
        self._simulator = Simulator(self.rules, prices)

    def _observation(self) -> np.ndarray:
        raise NotImplementedError

    def _choice(self, action: Any) -> tuple[int, np.ndarray | None]:
        """The simulator's action and values. Compiled code checks no bounds, so a bad action must be refused here."""
        raise NotImplementedError

    def _begin(self, row: int) -> None:
        self._rows, self._end = np.array([row]), row + self.settings.episode_bars
        self._accounts = new_accounts(1, self.rules.weights.shape[1], self.settings.cash)

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        account, row = self._accounts[0], self._rows[0]
        equity = equity_of(account, self._simulator.prices.close[row])
        info = {"bar": int(row), "equity": equity, "units": units_of(account).copy()}
        return self._observation().astype(np.float32), info

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        first, length = lookback(self.settings), self.settings.episode_bars
        if isinstance(self.source, Panel):
            self._begin(int(self.np_random.integers(first, len(self.source) - length)))
        else:
            self._enter(self.source(self.np_random, 1, first + length + 1))
            self._begin(first)
        return self._observe()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        number, values = self._choice(action)
        if self._rows[0] >= self._end:
            raise gym.error.ResetNeeded("The episode is over. Call reset().")
        reward = self._simulator.rollout(self._rows, self._accounts, np.array([[number]]), values).rewards.item()
        self._rows += 1
        observation, info = self._observe()
        over = self._accounts[0, HALTED] > 0 or info["equity"] < self.settings.end_below * self.settings.cash
        return observation, reward, bool(over), bool(self._rows[0] >= self._end), info


class TradingEnv(BaseEnv):
    """An observation is the features, then the account's exposure. An action is a number of one of `actions`."""

    def __init__(self, source: Panel | Draw, settings: Settings) -> None:
        settings, prices, _, joins = lay_out(source, settings, np.random.default_rng(settings.seed))
        self.task = task_of(settings)
        self.fit = Preprocessing.measure(prices, settings, self.task.spread, joins)
        space = self.task.action_space(settings, prices.names, self.fit.hedge)
        self.actions = list(space.actions)
        self.action_space = gym.spaces.Discrete(len(self.actions))
        rules = make_rules(settings, space, self.fit, training_fee(settings), self.fit.slippage)
        super().__init__(source, settings, rules, prices)

    def _enter(self, prices: Panel) -> None:
        super()._enter(prices)
        self._inputs = Inputs(prices, self.settings, self.fit, self.task.spread)

    def _observation(self) -> np.ndarray:
        exposure = self._simulator.exposures(self._rows, self._accounts)
        exposure = account_inputs(self.settings, self.fit, exposure, self._accounts)
        return np.append(self._inputs.at(self._rows - self._inputs.first), exposure)

    def _choice(self, action: int) -> tuple[int, None]:
        if not 0 <= action < len(self.actions):
            raise gym.error.InvalidAction(f"The action must be from 0 to {len(self.actions) - 1}, not {action}.")
        return action, None
