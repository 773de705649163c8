"""A decision, and how it is made for an account."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from btdqn.feeds.clock import time_name
from btdqn.rl_core.attribution import Reasons
from btdqn.rl_core.market.panel import UNLISTED
from btdqn.rl_core.trader import Trader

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

    @classmethod
    def of(cls, trader: Trader, time: pd.Timestamp) -> Self:
        """Of a trader that has taken its step on the last bar."""
        prices = trader.prices
        names = pd.Index(prices.names, name="asset")
        return cls(
            time=time,
            cash=float(trader.account.state["cash"]),
            prices=pd.Series(np.where(prices.listing[-1] == UNLISTED, np.nan, prices.close[-1]), names, name="price"),
            held=pd.Series(trader.account.units, names, name="held"),
            target=pd.Series(trader.target + 0.0, names, name="target"),
            q_values=dict(zip(trader.agent.actions, trader.q.tolist(), strict=True)),
            reasons=trader.reasons(),
            stance=trader.agent.stance,
            by_asset=trader.agent.task.universe,
        )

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
