"""Simple rules to set an agent beside, traded through the same broker under the same rules.

A rule gives, for each bar, the holding that it wants at that close, from the closes up to it.
"""

from collections.abc import Callable

import backtrader as bt
import numpy as np
import pandas as pd

from btdqn.rl_core.trader import settle
from btdqn.rl_core.trading.account import TARGET, plan
from btdqn.rl_core.trading.simulator import scratch
from btdqn.rl_core.trading.tasks import FLAT
from btdqn.settings import Settings
from btdqn.strategies.order_manager import OrderManager

LONG, SHORT = 1, 2  # holdings of `single` and `pairs`


def _by_score(scores: pd.DataFrame, settings: Settings) -> np.ndarray:
    """The asset with the highest score if that is positive; else cash, or short where that is allowed."""
    values = scores.fillna(0).to_numpy()
    otherwise = np.where(values[:, 0] < 0, SHORT, FLAT) if settings.short else FLAT
    return np.where(values.max(axis=1) > 0, 1 + values.argmax(axis=1), otherwise)


def _traded(closes: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    return (closes.iloc[:, 0] / closes.iloc[:, 1]).to_frame() if settings.task == "pairs" else closes


def moving_average_cross(closes: pd.DataFrame, settings: Settings) -> np.ndarray:
    prices = _traded(closes, settings)
    return _by_score(prices.rolling(20).mean() / prices.rolling(100).mean() - 1, settings)


def momentum(closes: pd.DataFrame, settings: Settings) -> np.ndarray:
    return _by_score(_traded(closes, settings).pct_change(60), settings)


def z_score(closes: pd.DataFrame, settings: Settings) -> np.ndarray:
    """Bet against a spread two deviations from its 60-bar mean, until it crosses that mean."""
    spread = np.log(_traded(closes, settings).iloc[:, 0])
    z = (spread - spread.rolling(60).mean()) / spread.rolling(60).std()
    wanted = np.select([z < -2, z > 2, z * z.shift() <= 0], [LONG, SHORT, FLAT], np.nan)
    return pd.Series(wanted).ffill().fillna(FLAT).to_numpy(int)


def rules_for(settings: Settings) -> dict[str, Callable[[pd.DataFrame, Settings], np.ndarray]]:
    rules = {"moving-average cross (20, 100)": moving_average_cross, "momentum (60)": momentum}
    return rules | ({"z-score (60, 2)": z_score} if settings.task == "pairs" else {})


class Follower(bt.Strategy):
    """Holds `holdings[bar]` of `rules.weights`, on aligned feeds."""

    params = (("rules", None), ("holdings", None))

    def start(self) -> None:
        self._desk, self._holdings = OrderManager(self, self.datas), iter(self.p.holdings.tolist())
        self._rules = self.p.rules._replace(moves=np.arange(len(self.p.rules.weights))[:, None], piecemeal=False)
        self._ticket, self._last = scratch(self._rules)[0], FLAT

    def next(self) -> None:
        desk, rules, holding = self._desk, self._rules, next(self._holdings)
        # With nothing new to do, only ruin could call for an order.
        if holding == self._last and not desk.orders and self.broker.getvalue() > 0:
            return
        self._last, close = holding, np.array([feed.close[0] for feed in self.datas])
        desk.sync(rules.weights)
        settle(rules, desk.account, close, self.broker.getvalue())
        if plan(rules, desk.account, close, holding, self._ticket[TARGET]):
            desk.send(self._ticket)
