"""One decision at a time, for an account that somebody else's broker keeps."""

import numpy as np

from btdqn.rl_core.agent import Agent
from btdqn.rl_core.deciding.attribution import Attribution, Reasons
from btdqn.rl_core.dqn.network import one_thread
from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.trading.account import AGE, ASSETS, CASH, HALTED, equity_of, forced_out, mark_to_market
from btdqn.rl_core.trading.orders import orders_for
from btdqn.rl_core.trading.rules import FALLBACK, GREEDY, Rules
from btdqn.rl_core.trading.simulator import Simulator, scratch
from btdqn.rl_core.trading.tasks.actions import act, exposure_of, target_of


@compiled
def settle(rules: Rules, account: np.ndarray, close: np.ndarray, equity: float) -> None:
    """Bring an account whose units are up to date to a close at which it is worth `equity`."""
    account[CASH] = 0.0
    account[CASH] = equity - equity_of(account, close)
    mark_to_market(rules, account, close)


@compiled
def _decide(
    rules: Rules, account: np.ndarray, history: np.ndarray, close: np.ndarray, equity: float, choice: tuple, room: tuple
) -> bool:
    settle(rules, account, close, equity)
    for part in range(len(account)):
        choice[2][part] = account[part]
    act(rules, account, history, close, choice[0], choice[1], room)
    return orders_for(account, room[0], room[1])


class Trader:
    def __init__(self, agent: Agent, rules: Rules, account: np.ndarray) -> None:
        self.agent, self.rules, self.account, self.holds = agent, rules, account, agent.holds
        self.target, self._orders, self._afterstates, self.q = self._room = scratch(rules)
        self.cost_head, self.lookback = agent.settings.head == "cost", agent.lookback()
        self._bar, self._before = 0, account.copy()  # of the latest decision

    def look(self, prices: Panel) -> None:
        """Run the network on every bar after the warm-up. `decide` counts its bars from the first of these."""
        self._prices, self._inputs = prices, self.agent.inputs(prices)
        with one_thread():
            self.values = self.agent.policy.values(self._inputs, np.arange(len(prices) - self.lookback))

    def enforce(self, close: np.ndarray, equity: float) -> bool:
        """Between decisions: set the target to what the limits leave, and say whether that takes any order."""
        ages, halted = self.account[ASSETS + AGE :: 3].copy(), self.account[HALTED]
        settle(self.rules, self.account, close, equity)
        self.account[ASSETS + AGE :: 3] = ages  # a holding time counts the bars that all assets have
        self.account[HALTED] = min(self.account[HALTED], halted or 1)  # and so does a pause
        return forced_out(self.rules, self.account, close) > 0 and self._act(close, FALLBACK)

    def decide(self, bar: int, close: np.ndarray, equity: float) -> bool:
        """Set `q` and `target`, and say whether the target takes any order."""
        rules, account, self._bar = self.rules, self.account, bar
        if self.cost_head:
            choice = FALLBACK if self.holds else GREEDY, self.values[bar], self._before
            history = self._prices.bars[: bar + self.lookback + 1]
            return _decide(rules, account, history, close, equity, choice, self._room)
        settle(rules, account, close, equity)
        self._before[:] = account
        exposure = self._afterstates[:1, :-1].copy()
        exposure_of(rules, account, close, exposure[0])
        with one_thread():
            self.q[:] = self.agent.policy.joint_q(self.values[bar : bar + 1], exposure, account[None])[0].mean(1)
        return self._act(close, FALLBACK if self.holds else int(self.q.argmax()))

    def reasons(self) -> list[Reasons]:
        """The inputs that weighed most in the latest decision; in a universe, in each asset's value."""
        attribution = Attribution(self.agent, self._inputs, Simulator(self.rules, self._prices))
        assets, universe = np.arange(len(self.target)), self.agent.task.universe
        if self.holds:
            return [{}] * (len(assets) if universe else 1)
        if universe:
            return attribution.of_assets(np.full_like(assets, self._bar), assets)
        return attribution.of_choices(np.array([self._bar]), self._before[None])[1]

    def _act(self, close: np.ndarray, action: int) -> bool:
        target_of(self.rules, self.account, close, action, self.target)
        return orders_for(self.account, self.target, self._orders)
