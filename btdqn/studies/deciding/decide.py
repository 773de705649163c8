"""`decide`: the orders for the next open."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from btdqn.errors import BtdqnWarning, DataError, SettingsError
from btdqn.feeds.clock import time_name
from btdqn.outputs import verdict_beside
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.deciding.reconciliation import reconcile
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.market.panel import LISTED, UNLISTED
from btdqn.rl_core.trading.account import (
    AGE,
    ASSETS,
    ENTRY,
    HALTED,
    PEAK,
    REFUSED,
    UNITS,
    new_accounts,
    units_of,
)
from btdqn.rl_core.trading.rules import HOLDINGS
from btdqn.settings import Settings
from btdqn.strategies.schedule import AgentLike, as_agent
from btdqn.studies.deciding.decision import Decision, decision_of
from btdqn.studies.deciding.holdings import Position, positions_of
from btdqn.studies.deciding.latest import (
    check_splits,
    finished,
    incomplete,
    is_read_here,
    latest_market,
    outage,
    overdue,
)
from btdqn.studies.market import Data, Market
from btdqn.studies.terms.costs import Costs


def decide(
    agent: AgentLike,
    data: Data,
    *,
    holdings: Any = None,
    cash: float | None = None,
    entries: Mapping[str, tuple[float | None, Any]] | None = None,
    peak: float | None = None,
    halted: Any = None,
    resize: bool = False,
    allow_stale: bool | None = None,
    fee: float | None = None,
    slippage: float | None = None,
    lot: float | None = None,
    **reading: Any,
) -> Decision:
    """The orders that a backtest would send at the last close of `data`, for an account with `holdings` and `cash`.

    `holdings` are signed units by asset, or a file of them. Limits need more: `entries` has each position's price and
    date, `peak` is the account's highest value, and `halted` the date on which `max_drawdown` stopped it. `resize`
    sizes the position anew from the equity, as after a deposit or an order that did not fill.

    Files and downloads that lack a bar which is due are refused, unless `allow_stale`. Frames are taken to end where
    you want the decision, with a warning; `allow_stale=False` refuses them too. The rest are as in `read_bars`.
    """
    agent, doubts = as_agent(agent), _withheld(agent)
    changes = {name: value for name, value in (("fee", fee), ("slippage", slippage), ("lot", lot)) if value is not None}
    settings = agent.settings.updated(**changes)
    remedy = "Clear --end (end=), which leaves out later bars" if reading.get("end") else "Update it"
    market, notes = _current(latest_market(agent, data, **reading), allow_stale, is_read_here(data), remedy)
    other, prices = agent.is_other(market.names), market.prices
    if len(market) < agent.warm_up(other):
        raise DataError(f"Too few bars: the agent needs {agent.warm_up(other)}, and there are {len(market)}.")
    if other:
        notes.append(f"The agent learned on {listed(agent.assets)}.")
    agent = agent.suited_to(prices)
    agent.trusting(market.trusted).check_columns(prices, len(market) - 1, patience=1)

    how = {name: reading[name] for name in ("encoding", "decimal", "dayfirst") if name in reading}
    positions = positions_of(holdings, entries, market.names, **how)
    account = _account(market, settings, positions, _cash(cash, positions, settings, notes), peak, halted)
    costs = Costs.of(settings, prices, len(market) - 1, 0.0 if other else agent.fit.slippage)
    rules = costs.rules_of(agent)._replace(lot=settings.lot)
    # It was sized at the close before its latest entry.
    ages = [abs(account[ASSETS + 3 * market.names.index(name) + AGE]) for name, own in positions.items() if own.time]
    drifted = reconcile(rules, prices, account, agent.lookback(), int(min(ages, default=len(market))) + 1)
    if drifted and not ages:
        notes.append(
            "The position is far from the size at which the agent would open it now, which is taken for drift. If "
            "it is not, give its entry date, or --resize (resize=True)."
        )
    if account[REFUSED] and not agent.task.universe and (agent.holds or rules.sizing == HOLDINGS):
        notes.append("The holdings are not what the agent would have bought, so it sizes its position anew.")
    account[REFUSED] = max(account[REFUSED], resize)
    decision = decision_of(agent, rules, prices, market.index[-1], account)
    involved = ((decision.held != 0) | (decision.target != 0)).to_numpy() if agent.task.universe else None
    check_splits(market, len(market) - agent.lookback(), involved)
    notes += _remarks(market, agent, decision)
    return replace(decision, target=_in_whole_lots(decision, settings.lot), notes=(*doubts, *notes))


def _withheld(agent: AgentLike) -> list[str]:
    """A warning, if the agent's run found that a flaw in the data made its lead."""
    verdict = {} if isinstance(agent, Agent) else verdict_beside(agent)
    if verdict.get("outcome") != "withheld":
        return []
    return [f"Warning: mend the data and train again before you act on this. {verdict['sentence']}"]


def _current(market: Market, allow_stale: bool | None, read_here: bool, remedy: str) -> tuple[Market, list[str]]:
    strict = read_here if allow_stale is None else not allow_stale
    current = market if allow_stale else finished(market, by_clock=strict)
    notes = list(current.notes)
    if stale := found[1] if (found := incomplete(current)) else outage(current) or overdue(current):
        if strict:
            raise DataError(
                f"The data is stale. {stale} {remedy}; if the market was closed, or you mean to decide on that bar, "
                "give --allow-stale (allow_stale=True)."
            )
        notes.append(f"Warning: the data is stale. {stale}")
        if allow_stale is None:
            warnings.warn(
                f"The data is stale. {stale} allow_stale=True says that you know.", BtdqnWarning, stacklevel=3
            )
    return current, notes


def _number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
        raise SettingsError(f"{name} must be a number, not {value!r}.")
    return float(value)


def _cash(cash: float | None, positions: Mapping[str, Position], settings: Settings, notes: list[str]) -> float:
    if cash is None and positions:
        raise SettingsError(
            "Give the account's cash with --cash (cash=), also if it is 0. It counts what shorts brought in."
        )
    if cash is None:
        notes.append(f"No account was given, so this is for a new one with the agent's cash of {settings.cash:,.2f}.")
    return settings.cash if cash is None else _number("cash", cash)


def _account(
    market: Market, settings: Settings, positions: Mapping[str, Position], cash: float, peak: float | None, halted: Any
) -> np.ndarray:
    account, close = new_accounts(1, len(market.names), cash)[0], market.prices.close[-1]
    for name, position in positions.items():
        cells = account[ASSETS + 3 * (asset := market.names.index(name)) :]
        if market.prices.status[-1, asset] == UNLISTED:
            raise DataError(f"{name} is held, but has no price up to {time_name(market.index[-1])}.")
        for limit, part, what in (("stop_loss", position.price, "price"), ("max_hold", position.time, "date")):
            if getattr(settings, limit) and part is None:
                raise SettingsError(
                    f"The agent's {limit} needs the entry {what} of {name}. Give the holdings a column entry_{what}, "
                    "or in Python entries={asset: (price, date)}."
                )
        price = close[asset] if position.price is None else _number(f"The entry price of {name}", position.price)
        if price <= 0:
            raise SettingsError(f"The entry price of {name} must be above 0, not {price:g}.")
        bars = 1 if position.time is None else _bars_since(market, position.time)
        cells[[UNITS, ENTRY, AGE]] = position.units, price, math.copysign(bars, position.units)
    if (equity := cash + units_of(account) @ close) <= 0:
        raise SettingsError(
            f"The account is worth {equity:,.2f}, so there is nothing to trade with. Check --cash (cash=)."
        )
    if settings.max_drawdown and positions and peak is None and halted is None:
        raise SettingsError("The agent's max_drawdown needs the account's highest value so far. Give --peak (peak=).")
    account[PEAK] = equity if peak is None else max(_number("peak", peak), equity)
    if settings.max_drawdown and halted is not None:
        account[HALTED] = _bars_since(market, halted)
        if account[HALTED] == 1:  # on this very bar, as the trader must find for itself
            account[PEAK] = np.inf
    return account


def _bars_since(market: Market, time: Any) -> int:
    """Counting the bar that holds the time, and the last."""
    row, size = market.row_of(time), int(market.bar_seconds * 1e9)
    row -= row > 0 and market.stamp_of(time).value < market.times[row - 1] + size
    if (earlier := market.times[0] - market.stamp_of(time).value) > 0:  # at the pace of the bars that there are
        return len(market) + round(earlier / (market.times[-1] - market.times[0]) * (len(market) - 1))
    if row >= len(market):
        raise SettingsError(f"{time} is after the last bar, of {time_name(market.index[-1])}. Update the data.")
    return len(market) - row


def _in_whole_lots(decision: Decision, lot: float) -> Any:
    """Beside an odd lot, the order is a whole number of lots, unless it closes the position."""
    if not lot:
        return decision.target
    lots = decision.orders / lot
    odd = ((lots - lots.round()).abs() > 1e-6) & (decision.held * decision.target > 0)
    return decision.target.mask(odd, decision.held + np.trunc(lots) * lot)


def _remarks(market: Market, agent: Agent, decision: Decision) -> list[str]:
    notes = []
    status = market.prices.status
    absent = (status[-1] != LISTED) & ((decision.held != 0) | (status[-2] == LISTED))
    if names := decision.held.index[absent].tolist():
        notes.append(f"Without a bar on this date, and left as they are: {listed(names)}.")
    if not agent.made_up and agent.seen and market.times[-1] < agent.seen[-1][1]:
        notes.append(f"The agent has seen bars up to {agent.seen_dates[-1][1]}, so it knows what followed this one.")
    if not decision.target.any() and not decision.held.any() and agent.holds and not agent.task.spread:
        notes.append("The cash does not buy one lot, or a limit has stopped the agent.")
    return notes
