"""The trading rules that the simulator and the Backtrader strategy share: limits, targets and the order of orders.

An account is one row of floats, so that replay can store it and compiled code can copy it.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from btdqn.rl_core.trading.tasks import FLAT, KEEP, Rules

CASH, HOLDING, REFUSED, PEAK, HALTED, ASSETS = range(6)
UNITS, ENTRY, AGE = range(3)  # after ASSETS, these three for each asset; the age is signed like the units
TARGET = 3  # a ticket is (4, assets): three turns of orders, then the target units
FALLBACK = -1  # the action of an agent without evidence
SMALLEST_BUY = 0.01  # of the equity: a portfolio would otherwise spend its leftover cash in ever smaller orders

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a function that allocates nothing, which spares it the cost of counting references to arrays."""
    return cast(Function, numba.njit(cache=True, error_model="numpy", _nrt=False)(function))  # type: ignore[call-overload]


def new_accounts(count: int, assets: int, cash: float) -> np.ndarray:
    accounts = np.zeros((count, ASSETS + 3 * assets))
    accounts[:, [CASH, PEAK]] = cash
    return accounts


def units_of(accounts: np.ndarray) -> np.ndarray:
    return accounts[..., ASSETS + UNITS :: 3]


@compiled
def cell(asset: int, part: int) -> int:
    return ASSETS + 3 * asset + part


@compiled
def equity_of(account: np.ndarray, prices: np.ndarray) -> float:
    value = account[CASH]
    for asset in range(len(prices)):
        value += account[cell(asset, UNITS)] * prices[asset]
    return value


@compiled
def review(rules: Rules, account: np.ndarray, close: np.ndarray) -> float:
    """Bring ages, peak and halt up to a bar's close, and return the equity."""
    invested = False
    for asset in range(len(close)):
        side, age = np.sign(account[cell(asset, UNITS)]), account[cell(asset, AGE)]
        account[cell(asset, AGE)] = age + side if age * side > 0 else side
        invested |= side != 0
    if not invested:
        account[HOLDING] = FLAT
    equity = equity_of(account, close)
    account[PEAK] = max(account[PEAK], equity)
    if equity <= 0 or (rules.max_drawdown > 0 and equity <= account[PEAK] * (1 - rules.max_drawdown)):
        account[HALTED] = 1
    return equity


@compiled
def strain(rules: Rules, account: np.ndarray, close: np.ndarray, first: int, stop: int) -> tuple[float, float]:
    """Age and loss of the position in assets `first` to `stop`, as shares of their limits."""
    age = loss = stake = 0.0
    if rules.max_hold > 0 or rules.stop_loss > 0:
        for asset in range(first, stop):
            units, entry = account[cell(asset, UNITS)], account[cell(asset, ENTRY)]
            age = max(age, abs(account[cell(asset, AGE)]))
            loss += units * (entry - close[asset])
            stake += abs(units) * entry
    return (
        age / rules.max_hold if rules.max_hold > 0 else 0.0,
        loss / stake / rules.stop_loss if rules.stop_loss > 0 and stake > 0 else 0.0,
    )


@compiled
def forced_out(rules: Rules, account: np.ndarray, close: np.ndarray) -> int:
    """A bit for each position that a limit closes: each asset of a portfolio, or else the whole holding."""
    bits = 0
    for position in range(len(close) if rules.piecemeal else 1):
        stop = position + 1 if rules.piecemeal else len(close)
        if account[HALTED] > 0 or max(strain(rules, account, close, position, stop)) >= 1:
            bits |= 1 << position
    return bits


@compiled
def next_holding(rules: Rules, account: np.ndarray, action: int, forced: int) -> int:
    move = rules.fallback if action == FALLBACK else rules.moves[action, 0]
    return FLAT if forced else int(account[HOLDING]) if move == KEEP else move


@compiled
def in_lots(units: float, lot: float) -> float:
    return np.trunc(units / lot) * lot if lot > 0 else units


@compiled
def plan(rules: Rules, account: np.ndarray, close: np.ndarray, action: int, target: np.ndarray) -> bool:
    """Write the units that an action asks for into `target`, and say whether that takes any order."""
    assets, forced, equity = len(close), forced_out(rules, account, close), equity_of(account, close)
    if rules.piecemeal and (forced > 0 or action != FALLBACK):
        buy_and_sell(rules, account, close, equity, forced, 0 if action == FALLBACK else action, target)
        account[HOLDING] = FLAT  # no longer the equal weights that an agent without evidence holds
    else:
        holding = next_holding(rules, account, action, forced)
        resize = forced > 0 or holding != account[HOLDING] or account[REFUSED] > 0
        headroom = rules.patient_headroom if action == FALLBACK and account[REFUSED] == 0 else rules.headroom
        budget = (1 - headroom) * max(equity, 0.0)
        for asset in range(assets):
            fresh = in_lots(rules.weights[holding, asset] * budget / close[asset], rules.lot)
            target[asset] = fresh if resize else account[cell(asset, UNITS)]
        account[HOLDING] = holding
    account[REFUSED] = 0
    trades = False
    for asset in range(assets):
        trades |= target[asset] != account[cell(asset, UNITS)]
    return trades


@compiled
def buy_and_sell(
    rules: Rules, account: np.ndarray, close: np.ndarray, equity: float, forced: int, action: int, target: np.ndarray
) -> None:
    """A portfolio's target: sell whole positions, then split the cash equally over the buys."""
    cash, buys = account[CASH], 0
    for asset in range(len(close)):
        target[asset] = account[cell(asset, UNITS)]
        if rules.moves[action, asset] < 0 or forced >> asset & 1:
            cash += target[asset] * close[asset]
            target[asset] = 0.0
        elif rules.moves[action, asset] > 0:
            buys += 1
    for asset in range(len(close) if buys else 0):
        if rules.moves[action, asset] > 0 and not forced >> asset & 1:
            spend = min(cash / buys, rules.max_position * equity - target[asset] * close[asset])
            if spend > (0.0 if rules.lot > 0 else SMALLEST_BUY * rules.max_position * equity):
                target[asset] += in_lots(spend * (1 - rules.headroom) / close[asset], rules.lot)


@compiled
def split_orders(account: np.ndarray, ticket: np.ndarray) -> None:
    """Turn the ticket's target into signed order sizes in its first three rows: reductions, new shorts, new longs.

    Sales come first because they pay for the purchases; a reversal is two orders so that its exit is never refused.
    """
    for asset in range(ticket.shape[1]):
        held, target = account[cell(asset, UNITS)], ticket[TARGET, asset]
        kept = 0.0 if held * target <= 0 else held if abs(held) < abs(target) else target
        ticket[0, asset] = kept - held
        ticket[1, asset] = target - kept if target < 0 else 0.0
        ticket[2, asset] = target - kept if target > 0 else 0.0
