"""The cost model: what an order pays, and where it cannot fill.

The simulator, the sizing, the benchmark and Backtrader's broker all ask these functions. A `row` is the bar of the
decision, and they know nothing of later bars but the open at which the order fills.
"""

from typing import NamedTuple, Self

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.panel import CLOSE, OPEN, Panel, Tape
from btdqn.rl_core.market.spreads import half_spreads, known_half_spreads
from btdqn.settings import Settings


class Costs(NamedTuple):
    """Rates are fractions of the traded value. A `lot` or a `price_limit` of 0 is none."""

    fee: np.ndarray  # (assets,)
    slippage: float  # by which the price is worse than the open
    spread: np.ndarray  # (bars, assets): half of it beyond the slippage, paid with the fee; the last row holds on
    interest: float  # on shorts, a year
    lot: float
    price_limit: float

    @classmethod
    def flat(cls, fee: np.ndarray, slippage: float, price_limit: float | None = None) -> Self:
        """As a broker states them."""
        return cls(fee, float(slippage), np.zeros((1, len(fee))), interest=0.0, lot=0.0, price_limit=price_limit or 0.0)

    @classmethod
    def fixed(cls, settings: Settings, assets: int, slippage: float = 0.0) -> Self:
        """As the settings have them, with no spread. `slippage` stands in where they leave it open."""
        slippage = slippage if settings.slippage is None else settings.slippage
        costs = cls.flat(np.full(assets, settings.fee), slippage, settings.price_limit)
        return costs._replace(interest=settings.interest, lot=settings.lot)

    @classmethod
    def measured(cls, settings: Settings, prices: Panel, first: int, slippage: float = 0.0) -> Self:
        """For decisions from the row `first` on. Unless the slippage is set, each asset pays half its own spread."""
        costs = cls.fixed(settings, len(prices.names), slippage)
        if settings.slippage is not None:
            return costs
        return costs._replace(spread=np.maximum(known_half_spreads(prices, first) - slippage, 0))

    @classmethod
    def of_training(cls, settings: Settings, prices: Panel) -> Self:
        """On the training bars of a universe, each asset pays the spread that its latest bars show."""
        costs = cls.fixed(settings, len(prices.names)).at_fee(settings.training_fee)
        return costs._replace(spread=half_spreads(prices)[None]) if settings.slippage is None else costs

    def at_fee(self, fee: float) -> Self:
        return self._replace(fee=np.full_like(self.fee, fee))

    def take(self, assets: np.ndarray) -> Self:
        return self._replace(fee=self.fee[assets], spread=self.spread.take(assets, axis=1))

    def half_spreads(self, rows: np.ndarray) -> np.ndarray:
        """(rows, assets): all that is paid for the spread, with the slippage."""
        return self.slippage + self.spread.take(rows, axis=0, mode="clip")


@compiled
def fee_rate(costs: Costs, row: int, asset: int) -> float:
    """What the broker charges on an order, as a share of its value."""
    return costs.fee[asset] + costs.spread[min(row, len(costs.spread) - 1), asset]


@compiled
def cost_rate(costs: Costs, row: int, asset: int) -> float:
    """All that an order pays, as a share of its value. This is what the sizing weighs."""
    return fee_rate(costs, row, asset) + costs.slippage


@compiled
def commission(costs: Costs, row: int, asset: int, size: float, price: float) -> float:
    """In money, on an order for a signed `size`."""
    return abs(size) * price * fee_rate(costs, row, asset)


@compiled
def fill_price(costs: Costs, tape: Tape, row: int, asset: int, size: float) -> float:
    """NaN where the order cannot fill: on a bar without trades, or at an open beyond the price limit."""
    open_ = tape.bars[row + 1, OPEN, asset]
    if not tape.tradable[row + 1, asset] or is_limited(costs, size, open_, tape.bars[row, CLOSE, asset]):
        return np.nan
    return open_ * (1 + np.sign(size) * costs.slippage)


@compiled
def is_limited(costs: Costs, size: float, price: float, last_close: float) -> bool:
    """Nothing is bought at a price that is limit up, or sold at one that is limit down."""
    return 0 < costs.price_limit <= np.sign(size) * (price / last_close - 1) + 1e-12


@compiled
def interest_on(costs: Costs, units: float, entry: float, days: int) -> float:
    """What a position owes for some calendar days. As in Backtrader, a short pays on its value at entry."""
    return days * (costs.interest / 365) * max(-units, 0.0) * entry


@compiled
def in_lots(costs: Costs, units: float) -> float:
    return np.trunc(units / costs.lot) * costs.lot if costs.lot > 0 else units
