"""An agent and an account: `step(agent, prices, account, costs)`, and the same for one bar after another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from btdqn.rl_core.agent import Agent
from btdqn.rl_core.attribution import Attribution, Reasons, attribution_of
from btdqn.rl_core.execution.simulator import Rollout, Simulator
from btdqn.rl_core.execution.step import in_sequence
from btdqn.rl_core.execution.step import step as step_on_values
from btdqn.rl_core.jit import compiled, for_types_of
from btdqn.rl_core.market.panel import Panel, Tape
from btdqn.rl_core.portfolio.account import Account, count_bar, equity_of
from btdqn.rl_core.portfolio.costs import Costs
from btdqn.rl_core.portfolio.limits import forced_out, mark_to_market
from btdqn.rl_core.portfolio.rules import FALLBACK, GREEDY, Forecast, Rules, Scratch

NO_FORECAST = Forecast.of(np.empty((1, 0)))


class Trader:
    """It `look`s at some bars, and then takes a `step` on each of them in turn, or `play`s them in the simulator.

    With a `delay` it acts on what the market showed that many bars before.
    """

    def __init__(self, agent: Agent, costs: Costs, account: Account, delay: int = 0) -> None:
        self.agent = agent
        self.costs = costs
        self.account = account
        self.lookback = agent.lookback() + delay
        self.prices: Any = None
        self._step: Callable[..., tuple[bool, int]] | None = None  # compiled for the arrays of these prices
        self._holding_before = 0
        self._delay = delay
        self._action = FALLBACK if agent.holds else GREEDY
        self._joint = agent.settings.head == "joint"
        self._scratch = Scratch.of(agent.rules)
        self.target = self._scratch.target  # the units that the latest decision would hold
        self.q = self._scratch.q  # its value of each action, or of holding each asset

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_step": None}  # `optstrategy` pickles a strategy, and machine code cannot be

    def look(self, prices: Panel, first: int, stop: int, inputs: Any = None) -> None:
        """Read the inputs for the rows from `first` up to `stop`, unless another trader has read them."""
        if prices is not self.prices:
            self._step = None
        self.prices = prices
        self.rows = range(first, stop)
        self._forecast: Forecast | None = None
        self.inputs = inputs or self.agent.policy.inputs(prices[first - self.lookback : stop - self._delay])
        self.inputs.first = first

    def play(self) -> Rollout:
        """Decide on each of those rows that has a next bar, and fill the orders."""
        actions = np.full((1, min(len(self.rows), len(self.prices) - 1 - self.rows.start)), self._action)
        start = np.array([self.rows.start]), self.account.repeated()
        rollout = self.agent.policy.rollout(self._simulator, self.inputs, *start, actions, log=True)
        self.account = rollout.last.at(0)
        return rollout

    def step(self, row: int, close: np.ndarray, equity: float, new_bar: bool = False) -> bool:
        """Decide for the account, which is worth `equity` at this close. Returns whether that takes any order.

        A broker other than the simulator gives `new_bar`, as it has not counted the bar into the positions' ages.
        """
        if self._forecast is None:
            self._forecast = self.agent.policy.forecast(self.inputs, np.arange(len(self.rows)))
        self._row = row
        index = row - self.rows.start
        if not self._joint:
            return self._take(self._action, self._forecast, index, close, equity, new_bar)
        self.settle(close, equity, new_bar)
        accounts = self.account.repeated()
        exposures = self._simulator.exposures(np.array([row]), accounts)
        self.q[:] = self.agent.policy.joint_q(self._forecast.values[index, None], exposures, accounts)[0].mean(1)
        action = FALLBACK if self._action == FALLBACK else int(self.q.argmax())
        return self._take(action, NO_FORECAST, 0, close, equity, False)

    def settle(self, close: np.ndarray, equity: float, new_bar: bool) -> None:
        """Bring the account up to a close without deciding."""
        _settle(self.agent.rules, self.account, close, equity, new_bar)

    def enforce(self, close: np.ndarray, equity: float) -> bool:
        """Between decisions: set the target to what the limits leave, and say whether that takes any order."""
        rules = self.agent.rules
        self.settle(close, equity, False)
        forced = forced_out(rules.limits, self.account, close, rules.legs)
        return bool(forced) and self._take(FALLBACK, NO_FORECAST, 0, close, equity, False)

    def _take(
        self, action: int, forecast: Forecast, index: int, close: np.ndarray, equity: float, new_bar: bool
    ) -> bool:
        market = self.agent.rules, self.costs, self.prices.tape, self._row, close
        arguments = *market, self.account, action, forecast, index, self._scratch, float(equity), new_bar
        self._step = self._step or for_types_of(_settled_step, *arguments)
        trades, self._holding_before = self._step(*arguments)
        return trades

    @property
    def orders(self) -> list[tuple[int, float]]:
        """Of the latest decision: each one's asset and signed size, in the order in which they are to be sent."""
        return in_sequence(self._scratch.orders, self.agent.rules.sequence)

    @property
    def attribution(self) -> Attribution:
        return attribution_of(self.agent, self.inputs, self._simulator)

    def reasons(self) -> Reasons | dict[str, Reasons]:
        """The inputs that weighed most in the latest decision; in a universe, by asset."""
        before = self.account.repeated()
        before.state["holding"] = self._holding_before
        return self.attribution.of_decision(self._row - self.rows.start, before)

    @property
    def _simulator(self) -> Simulator:
        return Simulator(self.agent.rules, self.costs, self.prices)


def step(agent: Agent, prices: Panel, account: Account, costs: Costs) -> Trader:
    """Decide on the last bar, for an account as it stands at that close. The answer has the `target` and `orders`."""
    close = prices.close[-1]
    cash = account.state["cash"]
    trader = Trader(agent, costs, account)
    trader.look(prices, len(prices) - 1, len(prices))
    trader.step(len(prices) - 1, close, float(account.equity(close)))
    account.state["cash"] = cash  # without the rounding of that sum
    return trader


@compiled
def _settle(rules: Rules, account: Account, close: np.ndarray, equity: float, new_bar: bool) -> None:
    account.state.cash += equity - equity_of(account, close)
    if new_bar:
        count_bar(account)
    mark_to_market(rules.limits, account, close)


@compiled
def _settled_step(
    rules: Rules,
    costs: Costs,
    tape: Tape,
    row: int,
    close: np.ndarray,
    account: Account,
    action: int,
    forecast: Forecast,
    index: int,
    scratch: Scratch,
    equity: float,
    new_bar: bool,
) -> tuple[bool, int]:
    """In one call, which takes longer than the work. Returns whether there are orders, and the holding before."""
    _settle(rules, account, close, equity, new_bar)
    holding = account.state.holding
    step_on_values(rules, costs, tape, row, close, account, action, forecast, index, scratch)
    return bool(np.any(scratch.orders)), holding
