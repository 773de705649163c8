"""From what somebody really holds to the state in which the agent would be, had it bought that itself.

Positions drift, so their weights today say little. But cash and units stay as they are, so at the prices of the bar
on which the agent sized a position, the account has the weights that it aimed at.
"""

import numpy as np

from btdqn.rl_core.dqn.allocator import with_states
from btdqn.rl_core.market.panel import DAY, Panel
from btdqn.rl_core.trading.account import CASH, HOLDING, REFUSED, TINY, new_accounts, units_of
from btdqn.rl_core.trading.rules import ALLOCATION, FALLBACK, FLAT, HOLDINGS, Rules
from btdqn.rl_core.trading.simulator import Simulator
from btdqn.rl_core.trading.tasks.allocation import EQUAL, SMALLEST_TRADE, TILTED

# Of a weight, beyond the headroom and one lot: half of what is worth a trade, for the gap before the fill and interest.
TOLERANCE = SMALLEST_TRADE / 2
TWO_MONTHS = 62 * DAY  # so that a month's first bar lies within them


def reconcile(rules: Rules, prices: Panel, account: np.ndarray, lookback: int, within: int) -> bool:
    """Set which holding an account has at the last close, and whether that is to be sized anew.

    It was sized `within` so many of the latest bars. Returns whether only the prices of earlier bars bear its size out.
    """
    units = units_of(account)
    if not (held := units != 0).any():
        return False
    values = units[held] * prices.close[:, held]
    equity = np.maximum(account[CASH] + values.sum(axis=1, keepdims=True), TINY**0.5)
    weights, lots, allowed = values / equity, rules.lot * prices.close[:, held] / equity, TOLERANCE + rules.headroom
    if rules.sizing == ALLOCATION:
        account[[HOLDING, REFUSED]] = _state_of_benchmark(
            rules, prices, weights, equity[:, 0], np.median(lots, axis=1), lookback
        )
        return False
    fits, first = [], max(0, len(prices) - within)
    for holding, aim in enumerate(rules.weights):
        if (np.sign(aim[held]) == np.sign(units[held])).all():
            errors = ((np.abs(weights - aim[held]) - lots) / np.abs(aim[held])).max(axis=1) - allowed
            row = first + errors[first:].argmin()
            # A part that does not buy one lot is never held.
            lacks = (~held & (np.abs(aim) * equity[row] * (1 - rules.headroom) > rules.lot * prices.close[row])).any()
            fits.append((bool(lacks or errors[row] > 0), errors[row], holding, errors[-1]))
    account[REFUSED], _, account[HOLDING], error_now = min(fits, default=(True, 0.0, FLAT, 0.0))
    return bool(rules.sizing == HOLDINGS and not account[REFUSED] and error_now > 0)


def _state_of_benchmark(
    rules: Rules, prices: Panel, weights: np.ndarray, equity: np.ndarray, lot: np.ndarray, lookback: int
) -> tuple[float, float]:
    """If the account once was equal parts, the market since then says whether they are due to be restored."""
    typical = np.median(weights, axis=1)
    unequal = np.median(np.abs(weights / typical[:, None] - 1), axis=1)
    parts = np.clip(prices.candidates.sum(axis=1), 1, rules.max_holdings or None)
    part = np.minimum(1 / parts, rules.max_position)
    allowed = TOLERANCE + rules.headroom + lot / part
    # Under a target for the volatility, the sizing itself minds how much is invested.
    sized = (np.abs(typical / part - 1) <= allowed) | bool(rules.target_volatility)
    if not (fits := (typical > 0) & sized & (unequal <= allowed) & (2 * weights.shape[1] >= parts)).any():
        return TILTED, 0
    bought = int(np.where(fits, unequal, np.inf).argmin())
    first = max(bought, lookback, int(np.searchsorted(prices.times, prices.times[-1] - TWO_MONTHS)))
    if first >= len(prices) - 1:
        return EQUAL, 0
    replayed, zeros = new_accounts(1, len(prices.names), equity[first]), np.zeros(prices.close[first:-1].shape)
    signals, actions = with_states(prices[first - 1 : -1], zeros, zeros), np.full((1, len(zeros)), FALLBACK)
    Simulator(rules._replace(max_drawdown=0.0), prices).rollout(np.array([first]), replayed, actions, signals[None])
    return replayed[0, HOLDING] or EQUAL, replayed[0, REFUSED]
