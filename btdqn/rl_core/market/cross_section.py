"""A universe's inputs: for each (bar, asset) its features, its standing among the others, and the market."""

import numpy as np

from btdqn.rl_core.market import features
from btdqn.rl_core.market.features import View, bounded
from btdqn.rl_core.market.inputs import Inputs, input_names, lookback
from btdqn.rl_core.market.panel import FIELDS, UNLISTED, Panel
from btdqn.rl_core.market.preprocessing import Preprocessing
from btdqn.settings import Settings

CELLS_AT_ONCE = 100_000  # bars times assets, whose features take about 40 MB
MARKET = ("trend, half-life 1", "trend, half-life 4", "trend, half-life 16", "volatility", "activity")


def channel_names(settings: Settings) -> list[str]:
    standing = ["volatility", *(f"column {name}" for name in settings.columns)]
    return [
        *input_names(settings),
        *(f"standing in {name}" for name in standing),
        *(f"market's {name}" for name in MARKET),
    ]


def against_others(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Each value of (bars, assets) less the mean of the others that are `among`; with no others, as it is."""
    kept = np.where(among, values, 0.0)
    others = among.sum(axis=1, keepdims=True) - among
    return values - (kept.sum(axis=1, keepdims=True) - kept) / np.maximum(others, 1)


def mean_among(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """(bars, 1, ...) from (bars, assets, ...)."""
    weights = among / np.maximum(among.sum(axis=1, keepdims=True), 1)
    return np.einsum("ba,ba...->b...", weights, values)[:, None]


def centred_among(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The values (bars, assets) that are `among`, less their mean on each bar. A lone one is set against cash."""
    several = among.sum(axis=1, keepdims=True) > 1
    return (values - mean_among(values, among) * several) * among


class CrossSection:
    """Row 0 of each array by bar is the first bar after the warm-up."""

    def __init__(self, prices: Panel, settings: Settings, fit: Preprocessing, dtype: type = np.float64) -> None:
        self.prices, self.settings, self.first = prices, settings, lookback(settings)
        back, window = self.first, int(settings.window or 1)
        # (bars, assets): the members with a whole window behind them. Of the others the network has no opinion.
        self.scored = prices.members[back:] & (prices.listing[:-back] != UNLISTED)
        self.starts = np.append(0, np.cumsum(self.scored.sum(axis=1)))  # where each bar's rows begin
        self.rows = np.empty((self.starts[-1], int(settings.history or 1), len(channel_names(settings))), dtype)
        self.variance = np.empty(self.scored.shape)  # of each asset's return against the others'
        size = max(1, CELLS_AT_ONCE // len(prices.names))
        for start in range(0, len(self.scored), size):
            stop = min(start + size, len(self.scored))
            block, scored = prices[start : stop + back], self.scored[start:stop]
            active = against_others(np.diff(np.log(block.close), axis=0), block.members[1:])[back - window :]
            self.variance[start:stop] = features.convolve(active**2, features.fading(window, 1.0))[..., 0]
            if len(needed := np.flatnonzero(scored.any(axis=0))):
                self._fill(
                    self.rows[self.starts[start] : self.starts[stop]], block.take(needed), scored[:, needed], fit
                )
        # (bars, 1): the size of such a return, in which values are learned
        self.unit = np.sqrt(mean_among(self.variance, self.scored) + features.CALM**2)

    def _fill(self, rows: np.ndarray, prices: Panel, scored: np.ndarray, fit: Preprocessing) -> None:
        own = Inputs(prices, self.settings, fit, spread=False).at(np.arange(len(scored))).transpose(3, 0, 1, 2)
        window = int(self.settings.window or 1)
        view = View(prices[self.first - window :], window, None)
        columns = view.bars[window:, len(FIELDS) :].transpose(0, 2, 1)
        # Not its size: in a universe picked with hindsight, the small assets are those that went on to grow.
        standing = _standing(np.concatenate([np.log(view.volatility), columns], axis=2), scored)
        market = np.concatenate([features.trend(view)[..., ::2], features.volatility(view), features.activity(view)], 2)
        rows[..., : own.shape[3]] = bounded(own[scored])
        rows[..., own.shape[3] : -len(MARKET)] = standing[scored][:, None]
        rows[..., -len(MARKET) :] = mean_among(market, scored)[np.nonzero(scored)[0]]


def _standing(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """(bars, assets, channels) in standard deviations across the assets. An empty value counts as their mean."""
    known = np.isfinite(values) & among[..., None]
    count, values = np.maximum(known.sum(axis=1, keepdims=True), 1), np.where(known, values, 0.0)
    mean = values.sum(axis=1, keepdims=True) / count
    centred = (values - mean) * known
    deviation = np.sqrt((centred**2).sum(axis=1, keepdims=True) / count)
    return bounded(centred / np.where(deviation > 1e-9 * np.abs(mean), deviation, np.inf))
