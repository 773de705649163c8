"""How much to believe the networks, measured on the bars that they left out.

Each member has a linear twin. A faint signal is estimated best by the twin, and a bent one only by the member, and
weight decay has shrunk both. So their values are regressed on what followed, out of fold, to give a forecast of the
next return; the blend is that forecast times the horizon that earns the most from it after costs.
"""

import numpy as np

from btdqn.rl_core.dqn.policy import Blend, Policy
from btdqn.rl_core.dqn.training_set import TrainingSet
from btdqn.rl_core.trading.account import new_accounts, units_of
from btdqn.rl_core.trading.simulator import GREEDY
from btdqn.settings import Settings

HORIZONS = (4.0, 16.0, 64.0, 256.0)  # bars: where the search starts
PLANNING_STRETCHES = 8


def plain_blend(settings: Settings, lesson: TrainingSet) -> Blend:
    """The mean of all members and twins as they are, with the drift that they were spared."""
    # Beyond the next bar, being in the better slot already is worth no more than the cost of moving there.
    toll = lesson.simulator.rules.toll / lesson.unit[lesson.stretches].mean()
    later = np.clip(lesson.drift * settings.gamma / (1 - settings.gamma), -toll, toll)
    return Blend([0.5, 0.5], (lesson.drift + later).tolist())


def calibrated_blend(policy: Policy, lesson: TrainingSet) -> Blend:
    rows, rules = lesson.stretches.ravel(), lesson.simulator.rules
    kinds = policy.kinds(lesson.inputs, rows - lesson.inputs.first, ~lesson.studies[rows])  # (kinds, rows, exposure)
    unit, drift = lesson.unit[rows, None], lesson.drift
    usable = np.arange(rules.slots) if rules.piecemeal else np.unique(np.maximum(rules.moves, 0))
    member, twin, outcome = (_centred(part[:, usable]) for part in (*(kinds / unit), lesson.returns))
    slopes = _slopes(*(part * lesson.recency[:, None] ** 0.5 for part in (member, twin, outcome)))

    forecast = np.tensordot(slopes, kinds, 1)
    forecast[:, : rules.slots] += drift * unit
    horizon = _best_horizon(policy, lesson, forecast.reshape(*lesson.stretches.shape, -1))
    return Blend((horizon * slopes).tolist(), (horizon * drift).tolist())


def _centred(values: np.ndarray) -> np.ndarray:
    """Only differences between slots decide anything, and only their changes are a signal."""
    values = values - values @ np.full((values.shape[1], 1), 1 / values.shape[1])
    return values - values.mean(axis=0)


def _slope(signal: np.ndarray, outcome: np.ndarray) -> float:
    """The regression slope, shrunk by its own uncertainty: 0 up to one standard error."""
    scores = np.einsum("ij,ij->i", signal, outcome)
    total = scores.sum()
    return max(0.0, total - scores @ scores / total) / np.vdot(signal, signal) if total > 0 else 0.0


def _slopes(member: np.ndarray, twin: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """The member counts only for what it knows beyond its twin."""
    beyond = member - twin * np.vdot(member, twin) / (np.vdot(twin, twin) + 1e-300)
    own = min(_slope(beyond, outcome), _slope(member, outcome))
    return np.array([own, _slope(twin, outcome - own * member)])


def _best_horizon(policy: Policy, lesson: TrainingSet, forecast: np.ndarray) -> float:
    """Judged by the forecast rather than by what followed, which is too noisy to tell near horizons apart."""
    some = slice(None, None, -(-len(forecast) // PLANNING_STRETCHES))
    rows, forecast, simulator = lesson.stretches[some], forecast[some], lesson.simulator
    slots, assets = simulator.rules.slots, len(simulator.prices.names)

    def gain(horizon: float) -> float:
        accounts = new_accounts(len(rows), assets, policy.settings.cash)
        walk = simulator.walk(rows[:, 0].copy(), accounts, np.full(rows.shape, GREEDY), horizon * forecast)
        shares = simulator.exposures(rows.ravel(), walk.accounts.reshape(rows.size, -1))[:, :slots]
        weights = (shares @ lesson.slot_weights).reshape(*rows.shape, assets)
        traded = np.abs(np.diff(weights, axis=1)) * (np.diff(units_of(walk.accounts), axis=1) != 0)
        earned = np.vdot(shares.reshape(*rows.shape, slots)[:, 1:], forecast[:, :-1, :slots])
        return earned - simulator.rules.toll * traded.sum()

    gains = {horizon: gain(horizon) for horizon in HORIZONS}
    for factor in (2, 2**0.5, 2**0.25):
        best = max(gains, key=gains.__getitem__)
        gains |= {horizon: gain(horizon) for horizon in (best / factor, best * factor) if horizon not in gains}
    return max(gains, key=gains.__getitem__)
