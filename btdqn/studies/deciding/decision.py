"""A decision, and how it is made for an account."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from btdqn.feeds.clock import time_name
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.deciding.attribution import Reasons
from btdqn.rl_core.deciding.trader import Trader
from btdqn.rl_core.market.panel import UNLISTED, Panel
from btdqn.rl_core.trading.account import AGE, ASSETS, CASH, HALTED, units_of
from btdqn.rl_core.trading.rules import Rules

SHOWN_ACTIONS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """The orders for the open after the bar of `time`. The series are by asset."""

    time: pd.Timestamp
    cash: float
    prices: pd.Series  # the last closes
    held: pd.Series  # units
    target: pd.Series  # units once the orders have filled
    q_values: dict[str, float]  # of each action; for an allocation, of holding each asset
    reasons: dict[str, Any]  # the inputs that weighed most, with what each added; for an allocation, by asset
    stance: str  # whether the agent trades its policy, and why
    by_asset: bool
    notes: tuple[str, ...] = ()

    @property
    def equity(self) -> float:
        return self.cash + float((self.held * self.prices).sum())

    @property
    def orders(self) -> pd.Series:
        """Signed units to trade: a purchase is positive."""
        return (self.target - self.held).rename("order")

    @property
    def weights(self) -> pd.Series:
        """The target as signed shares of the equity, at the last closes."""
        return (self.target * self.prices / (self.equity or np.inf)).fillna(0.0).rename("weight")

    @property
    def table(self) -> pd.DataFrame:
        """A row for each asset. Sales come first, as they pay for the purchases."""
        table = pd.concat([self.prices, self.held, self.orders, self.target, self.weights], axis=1)
        if self.by_asset:
            table = table.assign(value=self.q_values, reasons={a: reasons_text(r) for a, r in self.reasons.items()})
        amounts = table["order"] * table["price"]
        rank = pd.DataFrame(
            {"idle": table["order"] == 0, "buy": amounts > 0, "size": -amounts.abs(), "weight": -table["weight"].abs()}
        )
        return table.loc[rank.sort_values(list(rank), kind="stable").index]

    def as_dict(self) -> dict[str, Any]:
        """For JSON."""

        def listed(reasons: Reasons) -> list[dict[str, Any]]:
            return [{"input": name, "effect": effect} for name, effect in reasons.items()]

        table = self.table.reindex(columns=["price", "held", "order", "target", "weight", "value"])
        rows = table.astype(object).where(np.isfinite(table), None).reset_index().to_dict("records")
        return {
            "time": time_name(self.time),
            "stance": self.stance,
            "equity": self.equity,
            "cash": self.cash,
            "notes": list(self.notes),
            "q_values": {} if self.by_asset else {name: q for name, q in self.q_values.items() if np.isfinite(q)},
            "reasons": [] if self.by_asset else listed(self.reasons),
            "assets": [row | {"reasons": listed(self.reasons[row["asset"]]) if self.by_asset else []} for row in rows],
        }

    def __repr__(self) -> str:
        orders = self.table.query("order != 0")
        lines = [f"Decision on the bar of {time_name(self.time)}", *self.notes]
        return "\n".join([*lines, orders.to_string(max_rows=20) if len(orders) else "No orders."])


def reasons_text(reasons: Reasons) -> str:
    return "; ".join(f"{name}: {effect:+.2g}" for name, effect in reasons.items())


def q_text(q_values: dict[str, float]) -> str:
    """The best actions."""
    best = sorted(q_values.items(), key=lambda item: -item[1])[:SHOWN_ACTIONS]
    return "; ".join(f"{action}: {q:+.3g}" for action, q in best)


def decision_of(agent: Agent, rules: Rules, prices: Panel, time: pd.Timestamp, account: np.ndarray) -> Decision:
    """On the last bar, with the code that backtests. The account's ages count that bar already."""
    account, close, names = account.copy(), prices.close[-1], pd.Index(prices.names, name="asset")
    held, cash = units_of(account).copy(), float(account[CASH])
    account[ASSETS + AGE :: 3] -= np.sign(held)  # the trader counts it again
    account[HALTED] -= account[HALTED] > 0
    trader = Trader(agent, rules, account)
    trader.look(prices[-agent.warm_up() :])
    trader.decide(0, close, cash + held @ close)
    reasons, universe = trader.reasons(), agent.task.universe
    return Decision(
        time=time,
        cash=cash,
        prices=pd.Series(np.where(prices.status[-1] == UNLISTED, np.nan, close), names, name="price"),
        held=pd.Series(held, names, name="held"),
        target=pd.Series(trader.target + 0.0, names, name="target"),
        q_values=dict(zip(agent.actions, trader.q.tolist(), strict=True)),
        reasons=dict(zip(prices.names, reasons, strict=True)) if universe else reasons[0],
        stance=agent.stance,
        by_asset=universe,
    )
