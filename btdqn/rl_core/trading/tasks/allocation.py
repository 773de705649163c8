"""Sizing for `allocation`: from each asset's value to graded weights, within the limits.

The weights w are those with the highest Q, summed over the assets, that the budget allows:

    Q = value * w - risk / 2 * (w - equal weight) ** 2 - cost * |w - weight held|

A shadow price on the budget splits that into one small problem for each asset, whose answer has a no-trade band.
"""

from typing import Any

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.panel import CLOSE
from btdqn.rl_core.trading.account import HALTED, HOLDING, REFUSED, TINY, UNITS, cell, equity_of, limit_usage
from btdqn.rl_core.trading.orders import in_lots, kept_of
from btdqn.rl_core.trading.rules import FALLBACK, FLAT, GREEDY, Rules

# A bar's signals are these three for each asset, one kind after another, and then whether a month begins.
VALUE, RISK, STATE = range(3)
# An asset had no trades, and is not eligible or is; it is not eligible, or is delisted; it may be bought.
SHUT, WAITING, TO_SELL, BUYABLE = range(4)
CHOSEN = 4  # for a moment, while the largest positions are picked
# Beside FLAT, the account's holding: the benchmark, whole, after a sale, or with a part still to buy; any other.
EQUAL, CHANGED, OWING, TILTED = range(1, 5)
# Of a position, or of an equal weight if that is more. A change of a fifth gains (1/5)^2 of what the position does.
SMALLEST_TRADE = 0.2
DUST = 0.01  # the same, where the weights are prescribed
BISECTIONS = 64  # to the precision of a float


def act(rules: Any, account: Any, history: Any, close: Any, action: Any, values: Any, room: Any) -> Any:
    """As `actions.act`, which compiles it. The `values` are a bar's signals, as listed above."""
    (units, scratch, _, q), signals = room, values
    held, wanted, state = scratch[0], scratch[1], scratch[2]  # weights, and the states above
    assets, equity, waiting = len(close), max(equity_of(account, close), TINY), 0
    for asset in range(assets):
        held[asset] = account[cell(asset, UNITS)] * close[asset] / equity
        state[asset] = signals[STATE * assets + asset]
        if state[asset] == BUYABLE and (account[HALTED] > 0 or max(limit_usage(rules, account, close, asset)) >= 1):
            state[asset] = TO_SELL
        if state[asset] == WAITING:
            state[asset], waiting = SHUT, waiting + (held[asset] == 0 and not rules.max_holdings)
        q[asset] = signals[VALUE * assets + asset]
    patient = action == FALLBACK and account[HOLDING] == FLAT and account[REFUSED] == 0
    if action == FALLBACK:
        _benchmark(rules, account, history, signals[-1] > 0, waiting, held, state, wanted)
    elif action == GREEDY:
        _best_within_limits(rules, history, signals, held, state, wanted)
        account[HOLDING] = TILTED
    else:
        account[HOLDING] = TILTED
        _as_listed(rules, history, signals, held, state, wanted)
    smallest = SMALLEST_TRADE if action == GREEDY else DUST
    headroom = rules.patient_headroom if patient else rules.headroom
    _screen_trades(rules, headroom, smallest, held, state, wanted)
    _fund(rules, headroom, smallest, held, state, wanted)
    for asset in range(assets):
        own, change = account[cell(asset, UNITS)], (wanted[asset] - held[asset]) * equity / close[asset]
        if wanted[asset] == held[asset]:
            units[asset] = own
        else:
            units[asset] = in_lots(own + change, rules.lot) if wanted[asset] else 0.0
    account[REFUSED] = 0
    return action


@compiled
def _best_within_limits(
    rules: Rules, history: np.ndarray, signals: np.ndarray, held: np.ndarray, state: np.ndarray, wanted: np.ndarray
) -> None:
    if rules.max_holdings:  # ranked before the cap, at which many would tie
        _best(rules, signals, held, state, 1.0, np.inf, wanted)
        _keep_largest(rules, held, state, wanted)
    _best(rules, signals, held, state, 1.0, rules.max_position, wanted)
    exposure = _exposure(rules, history, wanted) / max(_gross(wanted), TINY)
    if exposure < 1 and rules.target_volatility:
        _best(rules, signals, held, state, exposure, exposure * rules.max_position, wanted)


@compiled
def _best(
    rules: Rules, signals: np.ndarray, held: np.ndarray, state: np.ndarray, exposure: float, cap: float, out: np.ndarray
) -> None:
    """Find by bisection the shadow price at which the weights fill `exposure`.

    At its lowest, the price makes buying the equal weights free. What is not wanted even then stays in cash.
    """
    assets, equal = len(held), 1 / max(_count(state, BUYABLE), 1)
    values, risks = signals[VALUE * assets :], signals[RISK * assets :]
    low, high = -rules.cost_rate, 1.0
    for asset in range(assets):
        high = max(high, abs(values[asset]) + 2 * risks[asset] / exposure)
    for attempt in range(BISECTIONS + 1):
        price, gross = (low + high) / 2 if attempt < BISECTIONS else high, 0.0
        for asset in range(assets):
            out[asset] = held[asset] if state[asset] == SHUT else 0.0
            if state[asset] == BUYABLE:
                give = exposure / risks[asset]  # so that less exposure is the same portfolio, smaller
                aim, band = equal * exposure + values[asset] * give, (rules.cost_rate + _dearer(rules, asset)) * give
                long = _nearest(held[asset], aim - price * give, band)
                short = _nearest(held[asset], aim + (max(price, 0.0) + rules.short_cost) * give, band)
                out[asset] = min(long, cap) if long > 0 else max(min(short, 0.0), -cap)
            gross += abs(out[asset])
        low, high = (price, high) if gross > exposure else (low, price)


@compiled
def _dearer(rules: Rules, asset: int) -> float:
    """What trading an asset costs beyond the fee that the agent was made for."""
    return max(rules.fee + rules.surcharges[asset] - rules.own_fee, 0.0)


@compiled
def _nearest(held: float, aim: float, band: float) -> float:
    return min(max(held, aim - band), aim + band)


@compiled
def _benchmark(
    rules: Rules,
    account: np.ndarray,
    history: np.ndarray,
    month_begins: bool,
    waiting: int,
    held: np.ndarray,
    state: np.ndarray,
    wanted: np.ndarray,
) -> None:
    """Equal parts, restored on a month's first bar if the set has changed.

    `waiting` assets cannot be bought yet, and their parts stay in cash until they can.
    """
    sold, unheld, frozen = False, False, 0.0
    for asset in range(len(held)):
        sold |= state[asset] == TO_SELL and held[asset] != 0
        wanted[asset] = held[asset] if state[asset] == SHUT else 1.0 * (state[asset] == BUYABLE)
    _keep_largest(rules, held, state, wanted)
    for asset in range(len(held)):
        unheld |= state[asset] == BUYABLE and held[asset] == 0
        frozen += abs(held[asset]) * (state[asset] == SHUT)
    count = max(_count(state, BUYABLE) + waiting, 1)
    for asset in range(len(held)):
        if state[asset] != SHUT:
            wanted[asset] = min(max(1 - frozen, 0.0) / count, rules.max_position) * (state[asset] == BUYABLE)
    gross, planned = _gross(held), _gross(wanted)
    scale = min(1.0, _exposure(rules, history, wanted) / max(planned, TINY))
    off_target = rules.target_volatility > 0 and abs(gross - scale * planned) > SMALLEST_TRADE / 2 * scale * planned
    restore = (
        account[HOLDING] in (FLAT, TILTED)
        or off_target
        or (month_begins and (unheld or sold or account[HOLDING] == CHANGED))
    )
    for asset in range(len(held)):
        if state[asset] == BUYABLE:
            retried = (account[REFUSED] > 0 or account[HOLDING] == OWING) and held[asset] == 0
            wanted[asset] = scale * wanted[asset] if restore or retried else held[asset]
    if restore or account[HOLDING] == OWING:
        account[HOLDING] = OWING if waiting else EQUAL
    if sold and not restore:
        account[HOLDING] = CHANGED


@compiled
def _as_listed(
    rules: Rules, history: np.ndarray, signals: np.ndarray, held: np.ndarray, state: np.ndarray, wanted: np.ndarray
) -> None:
    """The values are the weights to hold, or NaN to keep what is held."""
    least, keeps = -rules.max_position * (rules.short_cost < np.inf), False
    for asset in range(len(held)):
        keeps |= np.isnan(signals[asset])
        listed = held[asset] if np.isnan(signals[asset]) else min(max(signals[asset], least), rules.max_position)
        wanted[asset] = held[asset] if state[asset] == SHUT else listed * (state[asset] == BUYABLE)
    _keep_largest(rules, held, state, wanted)
    scale = 1.0 if keeps else min(1.0, _exposure(rules, history, wanted) / max(_gross(wanted), TINY))
    for asset in range(len(held)):
        wanted[asset] *= scale if state[asset] == BUYABLE else 1.0


@compiled
def _gross(weights: np.ndarray) -> float:
    gross = 0.0
    for weight in weights:
        gross += abs(weight)
    return gross


@compiled
def _count(state: np.ndarray, kind: int) -> int:
    count = 0
    for own in state:
        count += own == kind
    return count


@compiled
def _keep_largest(rules: Rules, held: np.ndarray, state: np.ndarray, wanted: np.ndarray) -> None:
    """Under `max_holdings`, mark all but the largest wanted positions to be sold."""
    if not rules.max_holdings:
        return
    places = rules.max_holdings
    for asset in range(len(held)):
        places -= state[asset] == SHUT and held[asset] != 0
    for _ in range(min(places, len(held))):
        best, size = -1, 0.0
        for asset in rules.sequence:
            # What is held keeps its place until another is wanted twice as much.
            claim = abs(wanted[asset]) * (2.0 if held[asset] else 1.0)
            if state[asset] == BUYABLE and claim > size:
                best, size = asset, claim
        if best >= 0:
            state[best] = CHOSEN
    for asset in range(len(held)):
        if state[asset] == BUYABLE:
            state[asset], wanted[asset] = TO_SELL, 0.0
        elif state[asset] == CHOSEN:
            state[asset] = BUYABLE


@compiled
def _exposure(rules: Rules, history: np.ndarray, weights: np.ndarray) -> float:
    """The gross weight, 1 at most, at which a portfolio of this make-up would have had the target volatility."""
    if not rules.target_volatility:
        return 1.0
    variance, total, keep = 0.0, 0.0, 1 - 2 / (rules.window / 2 + 1)  # an average of half the window
    for row in range(len(history) - rules.window, len(history)):
        gain = 0.0
        for asset, weight in enumerate(weights):
            gain += weight * (history[row, CLOSE, asset] / history[row - 1, CLOSE, asset] - 1) if weight else 0.0
        variance, total = keep * variance + gain**2, keep * total + 1
    return min(1.0, rules.target_volatility * _gross(weights) / np.sqrt(variance / total)) if variance > 0 else 1.0


@compiled
def _screen_trades(
    rules: Rules, headroom: float, smallest: float, held: np.ndarray, state: np.ndarray, wanted: np.ndarray
) -> None:
    """Drop the small trades, and the purchases for which `max_weight` or `max_holdings` has no room."""
    equal, cap = (
        _gross(wanted) / max(_count(state, BUYABLE), 1),
        rules.max_position * (1 - headroom * (rules.max_position < 1)),
    )
    places, levered = rules.max_holdings or len(held), _gross(held) > 1 + DUST  # by losses on short positions
    for weight in held:
        places -= weight != 0
    for asset in rules.sequence:
        if state[asset] != BUYABLE:
            continue
        now, side, size = held[asset], np.sign(wanted[asset]), abs(wanted[asset])
        if rules.max_position < min(abs(now), 1.0):  # it has grown past its limit
            wanted[asset] = side * min(size, cap)
        elif size < smallest / 4 * min(equal, abs(now)):  # what would be left is dust
            wanted[asset] = 0.0
        elif abs(wanted[asset] - now) < smallest * max(abs(now), equal) and not (levered and size < abs(now)):
            wanted[asset] = now * (size > 0)
        elif not now:
            places -= 1  # a sale may lapse, so its place is free only once it has filled
            wanted[asset] = side * min(size, cap) * (places >= 0)
        else:
            wanted[asset] = side * min(size, max(cap, abs(now)))


@compiled
def _fund(
    rules: Rules, headroom: float, smallest: float, held: np.ndarray, state: np.ndarray, wanted: np.ndarray
) -> None:
    """Scale the purchases to what cash and sales pay for."""
    equal, free, needed = _gross(wanted) / max(_count(state, BUYABLE), 1), 1.0, 0.0
    # Short sales bring cash, so the broker would not refuse a purchase whose sale has lapsed at the price limit.
    await_sales = rules.price_limit > 0 and rules.short_cost < np.inf
    for asset in range(len(held)):
        kept = kept_of(held[asset], wanted[asset])
        free -= abs(held[asset] if await_sales else kept) + abs(held[asset] - kept) * _dearer(rules, asset)
        needed += abs(wanted[asset] - kept) * (1 + _dearer(rules, asset))
    scale = min(1.0, max(free, 0.0) * (1 - headroom) / max(needed, TINY))
    for asset in range(len(held)):
        kept = kept_of(held[asset], wanted[asset])
        bought = scale * (wanted[asset] - kept)
        dust = abs(bought) < smallest / 4 * max(abs(kept), min(equal, abs(wanted[asset])))
        wanted[asset] = kept if dust else kept + bought
