"""A universe as a Gymnasium environment, whose action is the weights to hold."""

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from btdqn.rl_core.defaults import check_length
from btdqn.rl_core.dqn.allocator import with_states
from btdqn.rl_core.environment import BaseEnv
from btdqn.rl_core.market.cross_section import CrossSection, channel_names
from btdqn.rl_core.market.inputs import lookback
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.market.preprocessing import MOST_POOLED, Preprocessing
from btdqn.rl_core.market.spreads import half_spreads
from btdqn.rl_core.price_paths import Draw
from btdqn.rl_core.trading.account import equity_of, units_of
from btdqn.rl_core.trading.rules import TABULATED, Rules
from btdqn.rl_core.trading.tasks.catalogue import make_rules, task_of, training_fee
from btdqn.settings import Settings


def universe_rules(settings: Settings, fit: Preprocessing, prices: Panel) -> Rules:
    """Those of training. Unless the slippage is set, each asset pays half its own spread."""
    slippage, surcharges = (0.0, half_spreads(prices)) if settings.slippage is None else (settings.slippage, ())
    space = task_of(settings).action_space(settings, prices.names, 1.0)
    return make_rules(settings, space, fit, training_fee(settings), slippage, surcharges)


class AllocationEnv(BaseEnv):
    """An observation has a row for each of `assets`: its `inputs`, whether it may be bought, and its weight.

    The inputs repeat for each bar of `history`, oldest first, and are 0 while an asset is not eligible or not warm.
    An action is each asset's target weight. Weights that add up to more than the equity are scaled down.
    """

    def __init__(self, source: Panel | Draw, settings: Settings) -> None:
        first, rng = lookback(settings), np.random.default_rng(settings.seed)
        if isinstance(source, Panel):
            check_length(settings, len(source))
            prices, settings = (
                source,
                settings.updated(episode_bars=min(settings.episode_bars, len(source) - first - 1)),
            )
        else:
            prices = source(rng, 1, first + 2 + MOST_POOLED // len(source(rng, 1, 2).names))
        self.assets, self.inputs = list(prices.names), channel_names(settings)
        self.fit = Preprocessing.pooled(prices, settings)
        self.action_space = gym.spaces.Box(-1.0 if settings.short else 0.0, 1.0, (len(self.assets),))
        super().__init__(source, settings, universe_rules(settings, self.fit, prices), prices)

    def _enter(self, prices: Panel) -> None:
        super()._enter(prices)
        self._inputs = CrossSection(prices, self.settings, self.fit, np.float32)

    def _observation(self) -> np.ndarray:
        inputs, row, account = self._inputs, self._rows[0], self._accounts[0]
        bar, close = row - inputs.first, inputs.prices.close[row]
        features = np.zeros((len(close), *inputs.rows.shape[1:]), np.float32)
        features[inputs.scored[bar]] = inputs.rows[inputs.starts[bar] : inputs.starts[bar + 1]]
        equity = equity_of(account, close)
        weights = units_of(account) * close / (equity if equity > 0 else np.inf)
        return np.column_stack([features.reshape(len(close), -1), inputs.prices.members[row], weights])

    def _choice(self, action: ArrayLike) -> tuple[int, np.ndarray]:
        weights, row = np.asarray(action, float), self._rows[0]
        if weights.shape != (len(self.assets),) or not np.isfinite(weights).all():
            raise gym.error.InvalidAction(f"The action must be {len(self.assets)} finite weights, one for each asset.")
        return TABULATED, with_states(self._inputs.prices[row - 1 : row + 1], weights[None], 0 * weights[None])[None]
