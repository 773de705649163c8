"""What an unknown risk-free rate leaves open. At a rate of 0, Treasury bills have the best Sharpe ratio of all."""

from typing import NamedTuple

import numpy as np

from btdqn.analyzers.metrics import ROUNDING, excess_returns, sharpe_ratio

USUAL_RATE = 0.06  # US bills have paid no more since 2001
LOWEST_RATE, HIGHEST_RATE = -0.01, 0.2  # just beyond Swiss rates in 2015 and American ones in 1981
CASH_RISK = 0.01  # volatility a year: funds of bills have half of this or less, and those of two-year notes more
BLOCK = 10  # bars over which a stay in something like cash shows
OFTEN = 0.1  # of the bars: stays in cash that are too many to be a quiet spell of a risky asset


class Returns(NamedTuple):
    """A strategy's and its benchmark's, before any rate is taken off."""

    own: np.ndarray
    other: np.ndarray
    invested: np.ndarray  # the strategy's share of the equity in long positions
    hedged: bool  # whether it was ever short
    periods: float
    against_cash: bool  # the benchmark earns the rate itself, and has no excess

    def excess(self, rate: float) -> tuple[np.ndarray, np.ndarray]:
        other = excess_returns(self.other, 1.0, rate, self.periods) * (not self.against_cash)
        return excess_returns(self.own, self.invested, rate, self.periods), other

    @property
    def holdings(self) -> np.ndarray:
        """The returns of what the strategy held, as if it had put all its equity in."""
        return self.own[self.invested > 0] / self.invested[self.invested > 0]


def like_cash(returns: np.ndarray, periods: float) -> bool:
    return len(returns) > 1 and bool(returns.any() and returns.std() * periods**0.5 < CASH_RISK)


def yield_of(returns: np.ndarray, periods: float) -> float:
    return float((1 + returns.mean()) ** periods - 1)


def stays_in_cash(returns: np.ndarray, periods: float) -> tuple[float, float]:
    """The share of the bars that are like cash, and what those yield. Prices that stand still are not counted."""
    blocks = returns[: len(returns) // BLOCK * BLOCK].reshape(-1, BLOCK)
    blocks = blocks[blocks.any(axis=1)]
    calm = blocks[blocks.std(axis=1) * periods**0.5 < CASH_RISK]
    return (len(calm) / len(blocks), yield_of(calm, periods)) if len(calm) else (0.0, 0.0)


def rate_that_ends_lead(returns: Returns) -> float | None:
    """An extreme rate at which the strategy is not even ahead. One that shorts is not living on interest."""
    for rate in USUAL_RATE if returns.hedged else HIGHEST_RATE, LOWEST_RATE:
        own, other = returns.excess(rate)
        if sharpe_ratio(own) <= sharpe_ratio(other):
            return rate
    return None


def rate_that_ends_lag(returns: Returns) -> float | None:
    """An extreme rate at which a benchmark that is calmer than what the strategy held is not ahead of it."""
    holdings = returns.holdings
    if not len(holdings) or not ROUNDING < returns.other.std() < holdings.std():
        return None
    closed = HIGHEST_RATE / returns.periods * (1 / returns.other.std() - 1 / holdings.std())
    return HIGHEST_RATE if sharpe_ratio(returns.own) + closed >= sharpe_ratio(returns.other) else None
