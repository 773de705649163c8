"""One decision at a time, for an account that somebody else's broker keeps."""

import numpy as np

from btdqn.rl_core.agent import Agent
from btdqn.rl_core.dqn.network import one_thread
from btdqn.rl_core.market.inputs import Inputs
from btdqn.rl_core.market.prices import Prices
from btdqn.rl_core.trading.account import (
    AGE,
    ASSETS,
    CASH,
    FALLBACK,
    TARGET,
    compiled,
    equity_of,
    forced_out,
    plan,
    review,
)
from btdqn.rl_core.trading.afterstates import appraise, expose, menu
from btdqn.rl_core.trading.simulator import scratch
from btdqn.rl_core.trading.tasks import Rules


@compiled
def settle(rules: Rules, account: np.ndarray, close: np.ndarray, equity: float) -> None:
    """Bring an account whose units are up to date to a close at which it is worth `equity`."""
    account[CASH] = 0.0
    account[CASH] = equity - equity_of(account, close)
    review(rules, account, close)


@compiled
def _decide(
    rules: Rules,
    account: np.ndarray,
    close: np.ndarray,
    equity: float,
    values: np.ndarray,
    holds: bool,
    ticket: np.ndarray,
    choices: np.ndarray,
    q: np.ndarray,
) -> bool:
    settle(rules, account, close, equity)
    menu(rules, account, close, ticket[TARGET], choices)
    best = appraise(choices, values, q)
    return plan(rules, account, close, FALLBACK if holds else best, ticket[TARGET])


class Trader:
    def __init__(self, agent: Agent, rules: Rules, account: np.ndarray) -> None:
        self.agent, self.rules, self.account, self.holds = agent, rules, account, agent.holds
        self.ticket, self.choices, self.q = scratch(rules)
        self.cost_head, self.warm_up = agent.settings.head == "cost", agent.warm_up()

    def look(self, prices: Prices) -> None:
        """Run the network on every bar after the warm-up. `decide` counts its bars from the first of these."""
        inputs = Inputs(prices, self.agent.settings, self.agent.fit)
        with one_thread():
            self.outlooks = self.agent.policy.outlooks(inputs, np.arange(len(prices) - inputs.first))

    def enforce(self, close: np.ndarray, equity: float) -> bool:
        """Between decisions: set the target to what the limits leave, and say whether that takes any order."""
        rules, account = self.rules, self.account
        ages = account[ASSETS + AGE :: 3].copy()
        settle(rules, account, close, equity)
        account[ASSETS + AGE :: 3] = ages  # a holding time counts the bars that all assets have
        return forced_out(rules, account, close) > 0 and plan(rules, account, close, FALLBACK, self.ticket[TARGET])

    def decide(self, bar: int, close: np.ndarray, equity: float) -> bool:
        """Set `q` and the ticket's target, and say whether the target takes any order."""
        rules, account = self.rules, self.account
        if self.cost_head:
            values = self.outlooks[bar]
            return _decide(rules, account, close, equity, values, self.holds, self.ticket, self.choices, self.q)
        settle(rules, account, close, equity)
        exposure = self.choices[:1, :-1].copy()
        expose(rules, account, close, exposure[0])
        with one_thread():
            self.q[:] = self.agent.policy.joint_q(self.outlooks[bar : bar + 1], exposure, account[None])[0].mean(1)
        return plan(rules, account, close, FALLBACK if self.holds else int(self.q.argmax()), self.ticket[TARGET])
