"""The limits on an account. A new one is a field of `Limits`, named like its setting, and a clause here."""

from typing import NamedTuple, Self

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.panel import CLOSE, Tape
from btdqn.rl_core.portfolio.account import TINY, Account, equity_of
from btdqn.rl_core.portfolio.status import BUYABLE, FROZEN, TO_SELL
from btdqn.rl_core.portfolio.tasks import FLAT
from btdqn.settings import Settings

CHOSEN = -1  # a status for a moment, while the largest positions are picked


class Limits(NamedTuple):
    """A limit of 0 is off."""

    max_position: float
    max_hold: float
    stop_loss: float
    max_drawdown: float
    drawdown_pause: float
    max_weight: float
    max_holdings: float
    target_volatility: float  # a bar
    window: float  # bars over which that is measured

    @classmethod
    def of(cls, settings: Settings, bars_a_year: float) -> Self:
        limits = cls._make(float(getattr(settings, name) or 0) for name in cls._fields)
        return limits._replace(
            max_weight=limits.max_weight or 1.0, target_volatility=limits.target_volatility / bars_a_year**0.5
        )


@compiled
def mark_to_market(limits: Limits, account: Account, close: np.ndarray) -> float:
    """Bring the peak and the halt up to a close, and return the equity."""
    state = account.state
    if not np.any(account.units):
        state.holding = FLAT
    equity = equity_of(account, close)
    if 0 < limits.drawdown_pause < state.halted:
        state.halted = 0
        state.peak = equity
    state.peak = max(state.peak, equity)
    if equity <= 0 or (limits.max_drawdown > 0 and equity <= state.peak * (1 - limits.max_drawdown)):
        state.halted = max(state.halted, 1)
    return equity


@compiled
def limit_usage(limits: Limits, account: Account, close: np.ndarray, position: int, legs: int) -> tuple[float, float]:
    """The age and the loss of a position in that many assets, as shares of their limits."""
    age = loss = stake = 0.0
    if limits.max_hold > 0 or limits.stop_loss > 0:
        for asset in range(position * legs, (position + 1) * legs):
            age = max(age, abs(account.age[asset]))
            loss += account.units[asset] * (account.entry[asset] - close[asset])
            stake += abs(account.units[asset]) * account.entry[asset]
    return (
        age / limits.max_hold if limits.max_hold > 0 else 0.0,
        loss / stake / limits.stop_loss if limits.stop_loss > 0 and stake > 0 else 0.0,
    )


@compiled
def must_close(limits: Limits, account: Account, close: np.ndarray, position: int, legs: int) -> bool:
    return account.state.halted > 0 or max(limit_usage(limits, account, close, position, legs)) >= 1


@compiled
def forced_out(limits: Limits, account: Account, close: np.ndarray, legs: int) -> int:
    """A bit for each position that a limit closes."""
    bits = 0
    for position in range(len(close) // legs):
        if must_close(limits, account, close, position, legs):
            bits |= 1 << position
    return bits


# The rest are limits on an allocation's weights.


@compiled
def gross_of(weights: np.ndarray) -> float:
    gross = 0.0
    for weight in weights:
        gross += abs(weight)
    return gross


@compiled
def keep_largest(
    limits: Limits, sequence: np.ndarray, held: np.ndarray, status: np.ndarray, wanted: np.ndarray
) -> None:
    """Under `max_holdings`, mark all but the largest wanted positions to be sold."""
    if not limits.max_holdings:
        return
    places = int(limits.max_holdings)
    for asset in range(len(held)):
        places -= status[asset] == FROZEN and held[asset] != 0
    for _ in range(min(places, len(held))):
        best = -1
        largest = 0.0
        for asset in sequence:
            # What is held keeps its place until another is wanted twice as much.
            claim = abs(wanted[asset]) * (2.0 if held[asset] else 1.0)
            if status[asset] == BUYABLE and claim > largest:
                best = asset
                largest = claim
        if best >= 0:
            status[best] = CHOSEN
    for asset in range(len(held)):
        if status[asset] == CHOSEN:
            status[asset] = BUYABLE
        elif status[asset] != FROZEN:
            status[asset] = TO_SELL
            wanted[asset] = 0.0


@compiled
def volatility_scale(limits: Limits, tape: Tape, row: int, weights: np.ndarray) -> float:
    """The factor that brings some weights to the target volatility, or to a gross weight of 1 if that is less."""
    gross = max(gross_of(weights), TINY)
    variance = total = 0.0
    if limits.target_volatility:
        keep = 1 - 2 / (limits.window / 2 + 1)  # an average of half the window
        for bar in range(row + 1 - int(limits.window), row + 1):
            gain = 0.0
            for asset, weight in enumerate(weights):
                if weight:
                    gain += weight * (tape.bars[bar, CLOSE, asset] / tape.bars[bar - 1, CLOSE, asset] - 1)
            variance = keep * variance + gain**2
            total = keep * total + 1
    return min(1 / gross, limits.target_volatility / np.sqrt(variance / total)) if variance > 0 else 1 / gross


@compiled
def limit_weights(
    limits: Limits, sequence: np.ndarray, headroom: float, held: np.ndarray, status: np.ndarray, wanted: np.ndarray
) -> None:
    """Cut the wanted weights of any action to what the limits allow. Cash and lots may still make them smaller."""
    cap = limits.max_weight * (1 - headroom) if limits.max_weight < 1 else 1.0
    places = limits.max_holdings or len(held)
    for weight in held:
        places -= weight != 0  # a sale may lapse, so its place is free only once it has filled
    for asset in sequence:
        if status[asset] != BUYABLE or not wanted[asset]:
            continue
        if not held[asset]:
            places -= 1
        if not held[asset] and places < 0:
            largest = 0.0
        elif is_overweight(limits, held[asset]):
            largest = cap
        else:
            largest = max(cap, abs(held[asset]))
        wanted[asset] = np.sign(wanted[asset]) * min(abs(wanted[asset]), largest)


@compiled
def is_overweight(limits: Limits, weight: float) -> bool:
    return limits.max_weight < min(abs(weight), 1.0)
