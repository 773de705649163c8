"""How much to believe the networks, measured on the bars that they left out.

Each network has a linear model beside it. A faint signal is estimated best by that, and a nonlinear one only by the
network, and weight decay has shrunk both. So their values are regressed on what followed, out of fold, to give a
forecast of the next return; the blend is that forecast times the horizon that earns the most from it after costs.
"""

from collections.abc import Callable

import numpy as np

from btdqn.rl_core.dqn.policy import Blend, Policy
from btdqn.rl_core.dqn.training_set import TrainingSet
from btdqn.rl_core.evidence.drift import posterior_drift
from btdqn.rl_core.evidence.folds import FOLDS
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.rules import GREEDY, Forecast
from btdqn.settings import Settings

HORIZONS = (4.0, 16.0, 64.0, 256.0)  # bars: where the search starts
PLANNING_SEGMENTS = 8


def plain_blend(settings: Settings, data: TrainingSet, drift: np.ndarray) -> Blend:
    """The mean of all networks and linear models as they are, with the drift that they were spared."""
    # Beyond the next bar, being in the better slot already is worth no more than the cost of moving there.
    cost_rate = data.simulator.rules.learned_rate / data.unit[data.segments].mean()
    later = np.clip(drift * settings.discount / (1 - settings.discount), -cost_rate, cost_rate)
    return Blend([0.5, 0.5], (drift + later).tolist())


class Calibration:
    def __init__(self, policy: Policy, data: TrainingSet) -> None:
        rows, rules = data.segments.ravel(), data.simulator.rules
        self.settings, self.data, unit = policy.settings, data, data.unit[rows, None]
        self.models = policy.model_values(data.inputs, rows - data.inputs.first, data.out_of_fold[rows])
        fresh = Account.batch(1, rules.weights.shape[1], policy.settings.cash)
        usable = np.flatnonzero(data.simulator.afterstates(rows[:1], fresh)[0, :, : rules.slots].any(axis=0))
        self._regression = np.array([part[:, usable] for part in (*(self.models / unit), data.returns)])
        forecast = np.tensordot(self._slopes(slice(None)), self.models, 1)
        forecast[:, : rules.slots] += posterior_drift(data) * unit
        self.horizon = _best_horizon(policy, data, forecast.reshape(*data.segments.shape, -1))

    def _slopes(self, among: np.ndarray | slice) -> np.ndarray:
        return _slopes(*(_centred(part[among]) * self.data.recency[among, None] ** 0.5 for part in self._regression))

    def blend(self, among: np.ndarray | slice = slice(None)) -> Blend:
        """From some rows of the segments. What calibration takes away under the plain weight of 1 stays plain.

        So the blend is always a policy that trades, and it is for the evidence to say whether it should.
        """
        drift, weights = posterior_drift(self.data, among), self.horizon * self._slopes(among)
        share = min(weights.sum(), 1.0)
        calibrated = Blend((weights / (share or 1)).tolist(), (self.horizon * drift).tolist())
        return plain_blend(self.settings, self.data, drift).towards(calibrated, share)

    def cross_fitted(self, adjust: Callable[[Blend], Blend]) -> np.ndarray:
        """(rows of the segments, exposure): each fold's values, under a blend that was fitted on the other folds."""
        data, rows = self.data, self.data.segments.ravel()
        values, volatility = np.empty(self.models.shape[1:]), data.inputs.mean_volatility[rows - data.inputs.first]
        for member in range(min(FOLDS, self.settings.members)):
            own, others = data.out_of_fold[rows, member], data.mask[rows, member]
            blend = adjust(self.blend(others) if others.sum() > 1 else Blend([0.5, 0.5], [0.0] * data.returns.shape[1]))
            values[own] = np.tensordot(blend.weights, self.models[:, own], 1)
            values[own, : len(blend.bias)] += volatility[own, None] * blend.bias
        return values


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
        accounts = Account.batch(len(rows), assets, policy.settings.cash)
        values = Forecast.of(horizon * forecast.reshape(rows.size, -1))
        rollout = simulator.rollout(rows[:, 0].copy(), accounts, np.full(rows.shape, GREEDY), values)
        found = rollout.accounts.map(lambda part: part[:, :-1].copy())
        shares = simulator.exposures(rows.ravel(), found.flattened())[:, :slots]
        weights = (shares @ data.slot_weights).reshape(*rows.shape, assets)
        traded = np.abs(np.diff(weights, axis=1)) * (np.diff(found.units, axis=1) != 0)
        earned = np.vdot(shares.reshape(*rows.shape, slots)[:, 1:], forecast[:, :-1, :slots])
        return earned - simulator.rules.learned_rate * traded.sum()

    gains = {horizon: gain(horizon) for horizon in HORIZONS}
    for factor in (2, 2**0.5, 2**0.25):
        best = max(gains, key=gains.__getitem__)
        gains |= {horizon: gain(horizon) for horizon in (best / factor, best * factor) if horizon not in gains}
    return max(gains, key=gains.__getitem__)
