"""How much to believe the networks, measured on the bars that they left out.

Each network has a linear model beside it. A faint signal is estimated best by that, and a nonlinear one only by the
network, and weight decay has shrunk both. So their values are regressed on what followed, out of fold, to give a
forecast of the next return; the blend is that forecast times the horizon that earns the most from it after costs.
"""

import numpy as np

from btdqn.rl_core.dqn.policy import Blend, Policy
from btdqn.rl_core.dqn.training_set import TrainingSet
from btdqn.rl_core.evidence.drift import Drift
from btdqn.rl_core.trading.account import new_accounts, units_of
from btdqn.rl_core.trading.simulator import GREEDY
from btdqn.settings import Settings

HORIZONS = (4.0, 16.0, 64.0, 256.0)  # bars: where the search starts
PLANNING_SEGMENTS = 8


def plain_blend(settings: Settings, data: TrainingSet) -> Blend:
    """The mean of all members and linear models as they are, with the drift that they were spared."""
    # Beyond the next bar, being in the better slot already is worth no more than the cost of moving there.
    cost_rate = data.simulator.rules.cost_rate / data.unit[data.segments].mean()
    drift = Drift(data).posterior
    later = np.clip(drift * settings.gamma / (1 - settings.gamma), -cost_rate, cost_rate)
    return Blend([0.5, 0.5], (drift + later).tolist())


def calibrated_blend(policy: Policy, data: TrainingSet) -> Blend:
    rows, rules = data.segments.ravel(), data.simulator.rules
    models = policy.model_values(data.inputs, rows - data.inputs.first, ~data.mask[rows])
    unit, drift = data.unit[rows, None], Drift(data).posterior
    fresh = new_accounts(1, rules.weights.shape[1], policy.settings.cash)
    usable = np.flatnonzero(data.simulator.afterstates(rows[:1], fresh)[0, :, : rules.slots].any(axis=0))
    network, linear, outcome = (_centred(part[:, usable]) for part in (*(models / unit), data.returns))
    slopes = _slopes(*(part * data.recency[:, None] ** 0.5 for part in (network, linear, outcome)))

    forecast = np.tensordot(slopes, models, 1)
    forecast[:, : rules.slots] += drift * unit
    horizon = _best_horizon(policy, data, forecast.reshape(*data.segments.shape, -1))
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


def _slopes(network: np.ndarray, linear: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """The network counts only for what it knows beyond its linear model."""
    beyond = network - linear * np.vdot(network, linear) / (np.vdot(linear, linear) + 1e-300)
    own = min(_slope(beyond, outcome), _slope(network, outcome))
    return np.array([own, _slope(linear, outcome - own * network)])


def _best_horizon(policy: Policy, data: TrainingSet, forecast: np.ndarray) -> float:
    """Judged by the forecast rather than by what followed, which is too noisy to tell near horizons apart."""
    some = slice(None, None, -(-len(forecast) // PLANNING_SEGMENTS))
    rows, forecast, simulator = data.segments[some], forecast[some], data.simulator
    slots, assets = simulator.rules.slots, len(simulator.prices.names)

    def gain(horizon: float) -> float:
        accounts = new_accounts(len(rows), assets, policy.settings.cash)
        rollout = simulator.rollout(rows[:, 0].copy(), accounts, np.full(rows.shape, GREEDY), horizon * forecast)
        shares = simulator.exposures(rows.ravel(), rollout.accounts.reshape(rows.size, -1))[:, :slots]
        weights = (shares @ data.slot_weights).reshape(*rows.shape, assets)
        traded = np.abs(np.diff(weights, axis=1)) * (np.diff(units_of(rollout.accounts), axis=1) != 0)
        earned = np.vdot(shares.reshape(*rows.shape, slots)[:, 1:], forecast[:, :-1, :slots])
        return earned - simulator.rules.cost_rate * traded.sum()

    gains = {horizon: gain(horizon) for horizon in HORIZONS}
    for factor in (2, 2**0.5, 2**0.25):
        best = max(gains, key=gains.__getitem__)
        gains |= {horizon: gain(horizon) for horizon in (best / factor, best * factor) if horizon not in gains}
    return max(gains, key=gains.__getitem__)
