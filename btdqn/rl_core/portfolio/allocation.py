"""Sizing for `allocation`: from each asset's value to graded weights, within the limits.

The weights w are those with the highest Q, summed over the assets, that the budget allows:

    Q = value * w - risk / 2 * (w - equal weight) ** 2 - cost * |w - weight held|

A shadow price on the budget splits that into one small problem for each asset, whose answer has a no-trade band.
"""

from typing import Any

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.panel import Tape
from btdqn.rl_core.portfolio import equal_weights
from btdqn.rl_core.portfolio.account import TINY, Account, equity_of, kept_of
from btdqn.rl_core.portfolio.costs import Costs, in_lots
from btdqn.rl_core.portfolio.limits import (
    gross_of,
    is_overweight,
    keep_largest,
    limit_weights,
    must_close,
    volatility_scale,
)
from btdqn.rl_core.portfolio.rules import FALLBACK, GREEDY, Forecast, Rules, Scratch, extra_cost
from btdqn.rl_core.portfolio.status import BUYABLE, FROZEN, TO_SELL, count_of, is_open, read_status
from btdqn.rl_core.portfolio.tasks import FLAT

INVESTED = 1  # the account's one holding beside FLAT
# Of a position, or of an equal weight if that is more. A change of a fifth gains (1/5)^2 of what the position does.
SMALLEST_TRADE = 0.2
DUST = 0.01  # the same, where the weights are prescribed
BISECTIONS = 64  # to the precision of a float


def size(
    rules: Any, costs: Any, tape: Any, row: Any, close: Any, account: Any, action: Any, forecast: Any, scratch: Any
) -> Any:
    """Write the target into `scratch`, and return the action. `execution.step` compiles it."""
    state = account.state
    held, wanted = scratch.weights[0], scratch.weights[1]
    status = scratch.status
    equity = max(equity_of(account, close), TINY)
    read_status(tape, row, account, status)
    for asset in range(len(close)):
        held[asset] = account.units[asset] * close[asset] / equity
        wanted[asset] = held[asset] if status[asset] == FROZEN else 0.0
        scratch.q[asset] = forecast.values[asset]
        if status[asset] == BUYABLE and must_close(rules.limits, account, close, asset, 1):
            status[asset] = TO_SELL

    first_purchase = action == FALLBACK and state.holding == FLAT and not state.refused
    if action == FALLBACK:
        _equal_weights(rules, tape, row, close, account, scratch)
    elif action == GREEDY:
        _best_within_limits(rules, costs, tape, row, forecast, scratch)
    else:
        _as_listed(rules, tape, row, forecast.values, scratch)
    if action != FALLBACK:
        state.rebalance = equal_weights.NOW  # should an agent without evidence take over
    state.holding = INVESTED

    smallest = SMALLEST_TRADE if action == GREEDY else DUST
    headroom = min(rules.first_headroom if first_purchase else rules.headroom, 0.9)
    _drop_small_trades(rules, smallest, scratch)
    limit_weights(rules.limits, rules.sequence, headroom, held, status, wanted)
    _fund(rules, costs, row, headroom, smallest, scratch)
    trading_day = is_open(tape, row)
    for asset in range(len(close)):
        units = account.units[asset]
        if wanted[asset] != held[asset]:
            change = (wanted[asset] - held[asset]) * equity / close[asset]
            units = in_lots(costs, units + change) if wanted[asset] else 0.0
        elif trading_day and status[asset] == BUYABLE:
            account.pending[asset] = 0.0  # it is too small to trade
        scratch.target[asset] = units
    return action


@compiled
def _best_within_limits(rules: Rules, costs: Costs, tape: Tape, row: int, forecast: Forecast, scratch: Scratch) -> None:
    limits = rules.limits
    held, wanted = scratch.weights[0], scratch.weights[1]
    if limits.max_holdings:  # ranked before the cap, at which many would tie
        _best(rules, costs, row, forecast, 1.0, np.inf, scratch)
        keep_largest(limits, rules.sequence, held, scratch.status, wanted)
    _best(rules, costs, row, forecast, 1.0, limits.max_weight, scratch)
    exposure = volatility_scale(limits, tape, row, wanted)
    if limits.target_volatility and exposure < 1:
        _best(rules, costs, row, forecast, exposure, exposure * limits.max_weight, scratch)


@compiled
def _best(
    rules: Rules, costs: Costs, row: int, forecast: Forecast, exposure: float, cap: float, scratch: Scratch
) -> None:
    """Find by bisection the shadow price at which the weights fill `exposure`.

    At its lowest, the price makes buying the equal weights free. What is not wanted even then stays in cash.
    """
    held, wanted = scratch.weights[0], scratch.weights[1]
    equal = exposure / max(count_of(scratch.status, BUYABLE), 1)
    low = -rules.learned_rate
    high = 1.0
    for asset in range(len(held)):
        high = max(high, abs(forecast.values[asset]) + 2 * forecast.risk[asset] / exposure)
    for attempt in range(BISECTIONS + 1):
        price = (low + high) / 2 if attempt < BISECTIONS else high
        for asset, status in enumerate(scratch.status):
            if status == BUYABLE:
                give = exposure / forecast.risk[asset]  # so that less exposure is the same portfolio, smaller
                aim = equal + forecast.values[asset] * give
                band = (rules.learned_rate + extra_cost(rules, costs, row, asset)) * give
                long = _nearest(held[asset], aim - price * give, band)
                short = _nearest(held[asset], aim + (max(price, 0.0) + rules.short_cost) * give, band)
                wanted[asset] = min(long, cap) if long > 0 else max(min(short, 0.0), -cap)
        if gross_of(wanted) > exposure:
            low = price
        else:
            high = price


@compiled
def _nearest(held: float, aim: float, band: float) -> float:
    return min(max(held, aim - band), aim + band)


@compiled
def _equal_weights(rules: Rules, tape: Tape, row: int, close: np.ndarray, account: Account, scratch: Scratch) -> None:
    """The benchmark's trades, within the limits."""
    limits = rules.limits
    held, wanted = scratch.weights[0], scratch.weights[1]
    status = scratch.status
    equity = max(equity_of(account, close), TINY)
    _set_buyable(status, 1.0, wanted)
    keep_largest(limits, rules.sequence, held, status, wanted)
    part = min(equal_weights.equal_part(account, close, status) / equity, limits.max_weight)
    _set_buyable(status, part, wanted)
    scale = min(1.0, volatility_scale(limits, tape, row, wanted))
    planned = scale * gross_of(wanted)
    off_target = limits.target_volatility > 0 and abs(gross_of(held) - planned) > SMALLEST_TRADE / 2 * planned
    if off_target or account.state.holding == FLAT:
        account.state.rebalance = equal_weights.NOW
    due = equal_weights.is_due(tape, row, account, status)
    if due:
        equal_weights.restore(account, close, status, scale * part * equity)
    trading = due or is_open(tape, row)  # else the sales that pay for a pending purchase could not be made
    for asset, own in enumerate(status):
        if own == BUYABLE:
            wanted[asset] = scale * part if trading and account.pending[asset] else held[asset]


@compiled
def _set_buyable(status: np.ndarray, weight: float, wanted: np.ndarray) -> None:
    for asset, own in enumerate(status):
        if own == BUYABLE:
            wanted[asset] = weight


@compiled
def _as_listed(rules: Rules, tape: Tape, row: int, weights: np.ndarray, scratch: Scratch) -> None:
    """The values are the weights to hold, or NaN to keep what is held."""
    limits = rules.limits
    held, wanted = scratch.weights[0], scratch.weights[1]
    least = -limits.max_weight if rules.short_cost < np.inf else 0.0
    keeps = False
    for asset, weight in enumerate(weights):
        keeps |= np.isnan(weight)
        if scratch.status[asset] == BUYABLE:
            wanted[asset] = held[asset] if np.isnan(weight) else min(max(weight, least), limits.max_weight)
    keep_largest(limits, rules.sequence, held, scratch.status, wanted)
    scale = 1.0 if keeps else min(1.0, volatility_scale(limits, tape, row, wanted))
    for asset, status in enumerate(scratch.status):
        if status == BUYABLE:
            wanted[asset] *= scale


@compiled
def _usual_weight(scratch: Scratch) -> float:
    return gross_of(scratch.weights[1]) / max(count_of(scratch.status, BUYABLE), 1)


@compiled
def _drop_small_trades(rules: Rules, smallest: float, scratch: Scratch) -> None:
    held, wanted = scratch.weights[0], scratch.weights[1]
    usual = _usual_weight(scratch)
    levered = gross_of(held) > 1 + DUST  # by losses on short positions
    for asset, status in enumerate(scratch.status):
        if status != BUYABLE or is_overweight(rules.limits, held[asset]):
            continue
        now = abs(held[asset])
        size = abs(wanted[asset])
        if size < smallest / 4 * min(usual, now):  # what would be left is dust
            wanted[asset] = 0.0
        elif size and abs(wanted[asset] - held[asset]) < smallest * max(now, usual) and not (levered and size < now):
            wanted[asset] = held[asset]


@compiled
def _fund(rules: Rules, costs: Costs, row: int, headroom: float, smallest: float, scratch: Scratch) -> None:
    """Scale the purchases to what cash and sales pay for."""
    held, wanted = scratch.weights[0], scratch.weights[1]
    usual = _usual_weight(scratch)
    # Short sales bring cash, so the broker would not refuse a purchase whose sale has lapsed at the price limit.
    await_sales = costs.price_limit > 0 and rules.short_cost < np.inf
    free = 1.0
    needed = 0.0
    for asset in range(len(held)):
        kept = kept_of(held[asset], wanted[asset])
        extra = extra_cost(rules, costs, row, asset)
        free -= abs(held[asset] if await_sales else kept) + abs(held[asset] - kept) * extra
        needed += abs(wanted[asset] - kept) * (1 + extra)
    scale = min(1.0, max(free, 0.0) * (1 - headroom) / max(needed, TINY))
    for asset in range(len(held)):
        kept = kept_of(held[asset], wanted[asset])
        bought = scale * (wanted[asset] - kept)
        dust = abs(bought) < smallest / 4 * max(abs(kept), min(usual, abs(wanted[asset])))
        wanted[asset] = kept if dust else kept + bought
