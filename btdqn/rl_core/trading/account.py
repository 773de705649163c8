"""An account and its limits. It is one row of floats, so that replay can store it and compiled code can copy it."""

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.trading.rules import FLAT, Rules

CASH, HOLDING, REFUSED, PEAK, HALTED, ASSETS = range(6)
UNITS, ENTRY, AGE = range(3)  # after ASSETS, these three for each asset; the age is signed like the units
TINY = 1e-300  # stands in for the equity of a ruined account, whose exposure no longer matters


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
def mark_to_market(rules: Rules, account: np.ndarray, close: np.ndarray) -> float:
    """Bring ages, peak and halt up to a bar's close, and return the equity."""
    invested = False
    for asset in range(len(close)):
        side, age = np.sign(account[cell(asset, UNITS)]), account[cell(asset, AGE)]
        account[cell(asset, AGE)] = age + side if age * side > 0 else side
        invested |= side != 0
    if not invested:
        account[HOLDING] = FLAT
    equity = equity_of(account, close)
    account[HALTED] += account[HALTED] > 0  # it counts the bars since the halt
    if 0 < rules.drawdown_pause < account[HALTED]:
        account[HALTED], account[PEAK] = 0, equity
    account[PEAK] = max(account[PEAK], equity)
    if equity <= 0 or (rules.max_drawdown > 0 and equity <= account[PEAK] * (1 - rules.max_drawdown)):
        account[HALTED] = max(account[HALTED], 1)
    return equity


@compiled
def limit_usage(rules: Rules, account: np.ndarray, close: np.ndarray, position: int) -> tuple[float, float]:
    """A position's age and loss, as shares of their limits."""
    age = loss = stake = 0.0
    if rules.max_hold > 0 or rules.stop_loss > 0:
        for asset in range(position * rules.legs, (position + 1) * rules.legs):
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
    """A bit for each position that a limit closes."""
    bits = 0
    for position in range(len(close) // rules.legs):
        if account[HALTED] > 0 or max(limit_usage(rules, account, close, position)) >= 1:
            bits |= 1 << position
    return bits
