"""What a run starts with and pays."""

from typing import NamedTuple

import numpy as np

from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.market.spreads import half_spreads, half_spreads_from
from btdqn.rl_core.trading.rules import Rules
from btdqn.settings import Settings


class Costs(NamedTuple):
    cash: float
    fee: float
    slippage: float
    interest: float
    risk_free: float | None = None  # what the invested money forgoes
    surcharges: tuple[float, ...] = ()  # in a universe, each asset's half-spread, paid with its fee

    @classmethod
    def of(cls, settings: Settings, prices: Panel, first: int, known: float = 0.0) -> "Costs":
        """The default slippage is half the spread that the bars up to `first` show, if more than is `known`."""
        slippage, surcharges = settings.slippage, np.zeros(0)
        if slippage is None and prices.listing is not None:
            slippage, surcharges = 0.0, half_spreads_from(prices, first)
        elif slippage is None:
            slippage = max(known, float(half_spreads(prices[: first + 1]).max()))
        beyond = tuple(surcharges.tolist()) if surcharges.any() else ()
        return cls(settings.cash, settings.fee, slippage, settings.interest, settings.risk_free, beyond)

    def rules_of(self, agent: Agent) -> Rules:
        return agent.rules(self.fee, self.slippage, self.surcharges)._replace(interest=self.interest)

    def fees(self, assets: int) -> np.ndarray:
        return self.fee + np.array(self.surcharges or np.zeros(assets))
