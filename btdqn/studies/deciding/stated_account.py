"""From what the user says of an account to the `Account` that the agent steps on."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from btdqn.errors import DataError, SettingsError, flag, setting
from btdqn.feeds.clock import time_name
from btdqn.feeds.market import Market
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.panel import UNLISTED, Panel
from btdqn.rl_core.portfolio import equal_weights
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.allocation import INVESTED, SMALLEST_TRADE
from btdqn.rl_core.portfolio.rules import Rules
from btdqn.rl_core.portfolio.tasks import ALLOCATION, FLAT, HOLDINGS
from btdqn.settings import Settings
from btdqn.studies.deciding.holdings import Position

# Of a weight, beyond the headroom and one lot: half of what is worth a trade, for the gap before the fill and interest.
TOLERANCE = SMALLEST_TRADE / 2
MOST_DRIFT = 0.5  # of what it aims at; an account that holds less of that is taken not to be the agent's own doing


def number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
        raise SettingsError(f"{name} must be a number, not {value!r}.")
    return float(value)


def stated_account(
    market: Market, settings: Settings, positions: Mapping[str, Position], cash: float, peak: float | None, halted: Any
) -> Account:
    account = Account.new(len(market.names), cash)
    close = market.prices.close[-1]
    for name, position in positions.items():
        asset = market.names.index(name)
        if market.prices.listing[-1, asset] == UNLISTED:
            raise DataError(f"{name} is held, but has no price up to {time_name(market.index[-1])}.")
        for limit, part, what in (("stop_loss", position.price, "price"), ("max_hold", position.time, "date")):
            if getattr(settings, limit) and part is None:
                raise SettingsError(
                    f"The agent's {setting(limit)} needs the entry {what} of {name}. Give the holdings a column "
                    f"entry_{what}, or in Python entries={{asset: (price, date)}}."
                )
        bars = 1 if position.time is None else _bars_since(market, position.time)
        price = close[asset]
        if position.price is not None:
            price = number(f"The entry price of {name}", position.price)
        elif position.time is not None:  # it was sized at the close before
            price = market.prices.close[max(len(market) - 1 - bars, 0), asset]
        if price <= 0:
            raise SettingsError(f"The entry price of {name} must be above 0, not {price:g}.")
        account.units[asset] = position.units
        account.entry[asset] = price
        account.age[asset] = math.copysign(bars, position.units)
    if (equity := account.equity(close)) <= 0:
        raise SettingsError(
            f"The account is worth {equity:,.2f}, so there is nothing to trade with. Check {flag('cash')}."
        )
    if settings.max_drawdown and positions and peak is None and halted is None:
        raise SettingsError(
            f"The agent's {setting('max_drawdown')} needs the account's highest value so far. Give {flag('peak')}."
        )
    account.state["peak"] = equity if peak is None else max(number("peak", peak), equity)
    if settings.max_drawdown and halted is not None:
        account.state["halted"] = _bars_since(market, halted)
    return account


def _bars_since(market: Market, time: Any) -> int:
    """Counting the bar that holds the time, and the last."""
    row = market.row_of(time)
    size = int(market.bar_seconds * 1e9)
    row -= row > 0 and market.stamp_of(time).value < market.times[row - 1] + size
    if (earlier := market.times[0] - market.stamp_of(time).value) > 0:  # at the pace of the bars that there are
        return len(market) + round(earlier / (market.times[-1] - market.times[0]) * (len(market) - 1))
    if row >= len(market):
        raise SettingsError(f"{time} is after the last bar, of {time_name(market.index[-1])}. Update the data.")
    return len(market) - row


def set_holding(
    agent: Agent, prices: Panel, account: Account, lot: float, entries_known: bool, resize: bool
) -> list[str]:
    """Say which of the agent's holdings a stated account has, and whether that is to be sized anew. Returns notes."""
    rules = agent.rules
    account.state["refused"] = resize
    if not account.units.any():
        return []
    if rules.sizing == ALLOCATION:
        _set_equal_weights(rules, prices, account, resize)
        return []
    holding, lacking, misfit = _nearest_holding(rules, account, lot * prices.close[-1])
    account.state["holding"] = holding
    if not (agent.holds or rules.sizing == HOLDINGS):
        return []
    if lacking or (misfit and entries_known):
        account.state["refused"] = True
        return ["The holdings are not what the agent would have bought, so it sizes its position anew."]
    if not misfit:
        return []
    return [
        "The position is far from the size at which the agent would open it now, which is taken for drift. If it is "
        "not, give its entry price or date, or --resize (resize=True)."
    ]


def _nearest_holding(rules: Rules, account: Account, lot_values: np.ndarray) -> tuple[int, bool, bool]:
    """The holding with the account's sides; whether much of it is lacking; and whether its size is otherwise off.

    Cash and units do not drift, so at the prices of entry the account has the weights that the agent aimed at.
    """
    held = account.units != 0
    equity = max(account.equity(account.entry), 1e-150)
    weights = (account.units * account.entry)[held] / equity
    lots = lot_values / equity
    fits = []
    for holding, aim in enumerate(rules.weights):
        if (np.sign(aim[held]) == np.sign(weights)).all():
            error = ((np.abs(weights - aim[held]) - lots[held]) / np.abs(aim[held])).max()
            unheld = (np.abs(aim) * (1 - rules.headroom) > lots)[~held].any()  # though its part would buy a lot
            small = np.abs(weights).sum() + lots[held].sum() < MOST_DRIFT * np.abs(aim[held]).sum()
            fits.append((bool(unheld or small), error, holding))
    lacking, error, holding = min(fits, default=(True, 0.0, FLAT))
    return holding, lacking, bool(error > TOLERANCE + rules.headroom)


def _set_equal_weights(rules: Rules, prices: Panel, account: Account, resize: bool) -> None:
    """What an allocation without evidence has left to do, from the account and from who was eligible when."""
    months = prices.tape.months
    since = int(np.searchsorted(months, months[-2]))  # the latest bar on which the parts could have been restored
    candidates = prices[since:].candidates
    throughout = candidates.all(axis=0)
    resumed = ~prices.tradable[-2]
    account.pending[throughout & (account.units == 0) & (resumed | resize)] = 1.0
    weights = account.units * prices.close[-1] / account.equity(prices.close[-1])
    parts = min(max(candidates[-1].sum(), 1), rules.limits.max_holdings or np.inf)
    aim = np.abs(weights).sum() if rules.limits.target_volatility else min(1.0, parts * rules.limits.max_weight)
    in_place = np.minimum(weights, aim / parts).sum() / aim
    account.state["holding"] = INVESTED
    if in_place < MOST_DRIFT or (weights < 0).any() or (resize and not account.pending.any()):
        account.state["rebalance"] = equal_weights.NOW
    elif (candidates[0] & ~throughout).any():
        account.state["rebalance"] = equal_weights.NEXT_MONTH
    else:
        account.state["rebalance"] = equal_weights.NOT_DUE
