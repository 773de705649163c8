"""From prices to a network's inputs, with all that is fitted on the way: scalers, hedge ratio and headroom."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from btdqn.rl_core.market.features import CLIP, FEATURES, Feature, View, column
from btdqn.rl_core.market.prices import CLOSE, FIELDS, OPEN, Prices
from btdqn.rl_core.trading.account import CASH, units_of
from btdqn.settings import Settings

REVERTS = -3.9  # the 1% point of the Engle-Granger statistic for two prices
GAP_QUANTILE = 0.95  # of gaps up or down, so about one entry in 40 is then refused, and sent again a bar later


@dataclass(frozen=True)
class Preprocessing:
    """What was measured on the training bars."""

    gap: float  # headroom for the move from a close to the next open
    hedge: float
    reverts: bool  # whether the `level` feature was shown to have a mean to return to
    typical: list[float]  # each asset's mean close
    scalers: dict[str, list[list[float]]]  # raw feature: (offset, width), each by asset

    @classmethod
    def measure(cls, prices: Prices, settings: Settings, joins: np.ndarray | None = None) -> Self:
        """`joins` marks the bars after which another, unrelated path begins."""
        within = np.ones(len(prices) - 1, bool) if joins is None else ~joins[:-1]
        hedge = _hedge_ratio(np.log(prices.close)) if settings.hedge else 1.0
        view = View(prices, 1, hedge if settings.task == "pairs" else None)
        scalers = {
            name: _scaler(feature.compute(view)[within, :, 0], "standard" if name == "level" else settings.scaler)
            for name, feature in chosen(settings).items()
            if feature.raw and not _relative(name, settings)
        }
        gaps = np.abs(prices.bars[1:, OPEN] / prices.bars[:-1, CLOSE] - 1)[within]
        # A gap counts twice where it moves both what is closed and what is opened against the account.
        gap = np.quantile(gaps, GAP_QUANTILE) * (2 if settings.short else 1)
        return cls(
            gap=min(float(gap), 0.1) + 1e-4 if settings.headroom is None else settings.headroom,
            hedge=hedge,
            reverts="level" in scalers and _dickey_fuller(view.traded[:-1][within], view.returns[within]) < REVERTS,
            typical=prices.close.mean(axis=0).tolist(),
            scalers=scalers,
        )

    def account_inputs(self, settings: Settings, exposures: np.ndarray, accounts: np.ndarray) -> np.ndarray:
        """What a classic head is told of some accounts, given their exposures."""
        if settings.account_inputs == "none":
            return exposures * 0
        if settings.account_inputs == "units":
            exposures[:, 0] = accounts[:, CASH] / settings.cash
            exposures[:, 1 : len(self.typical) + 1] = units_of(accounts) * self.typical / settings.cash
        return exposures


def chosen(settings: Settings) -> dict[str, Feature]:
    features = {name: FEATURES[name] for name in settings.features or ()}
    for index, name in enumerate(settings.columns, len(FIELDS)):
        features[f"column {name}"] = Feature(column(index), raw=True)
    return features


def _relative(name: str, settings: Settings) -> bool:
    return settings.scaler == "window" and name in FIELDS


def _scaler(values: np.ndarray, kind: str) -> list[list[float]]:
    known = np.ma.masked_invalid(values)
    if kind in ("none", "sigmoid"):
        offset, width = np.zeros(values.shape[1]), np.ones(values.shape[1])
    elif kind in ("minmax", "minmax-0.1"):
        floor = 0.1 if kind == "minmax-0.1" else 0.0
        width = (known.max(axis=0) - known.min(axis=0)).filled(0) / (1 - floor)
        offset = known.min(axis=0).filled(0) - floor * width
    else:
        offset, width = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    return [offset.tolist(), np.where(width > 1e-12 * np.abs(offset), width, 1.0).tolist()]


def _hedge_ratio(logs: np.ndarray) -> float:
    first, second = (logs - logs.mean(axis=0)).T
    return float(np.clip(first @ second / max(second @ second, 1e-300), 0.1, 10))


def _dickey_fuller(levels: np.ndarray, changes: np.ndarray) -> float:
    """Any price looks as if it returned to its own past mean; this says whether it does so more than by chance."""
    levels, changes = levels - levels.mean(axis=0), changes - changes.mean(axis=0)
    spread = np.sqrt((levels**2).sum(axis=0)) * changes.std(axis=0) + 1e-300
    return float(((levels * changes).sum(axis=0) / spread).max())


def warm_up(settings: Settings) -> int:
    """Bars that must come before the first decision."""
    return int(settings.window or 1) + int(settings.history or 1) - 1


class Inputs:
    """The features of some prices. Groups are the assets, except that a pair is one group."""

    def __init__(self, prices: Prices, settings: Settings, fit: Preprocessing) -> None:
        pair = settings.task == "pairs"
        view = View(prices, int(settings.window or 1), fit.hedge if pair else None)
        self.history, self.first = int(settings.history or 1), warm_up(settings)
        self.volatility = view.volatility[self.history - 1 :, :, 0]  # (bars - first, groups)
        self.mean_volatility = self.volatility.mean(axis=1) if self.volatility.shape[1] > 1 else self.volatility[:, 0]
        parts: list[np.ndarray] = []
        anchors: list[np.ndarray] = []
        widths: list[np.ndarray] = []
        for name, feature in chosen(settings).items():
            values = feature.compute(view)
            if name in fit.scalers:
                values = _scaled(name, values, settings, fit)
            elif feature.raw:
                values = np.log1p(np.abs(values)) if name == "volume" else np.log(values)
            parts.append(values)
            if settings.scaler == "window":
                price = _relative(name, settings) and name != "volume"
                anchors.append(view.now(view.logs) if price else values * _relative(name, settings))
                widths.append(np.broadcast_to(view.volatility * self.history**0.5 if price else 1.0, values.shape))
        self.channels = _joined(parts, pair)  # (bars - window, groups, channels)
        self.relative = (_joined(anchors, pair), _joined(widths, pair)) if anchors else None

    def at(self, rows: np.ndarray) -> np.ndarray:
        """(groups, history, channels, rows), where row 0 is the first bar after the warm-up."""
        if self.history == 1:
            windows = self.channels.take(rows, axis=0)[..., None]
        else:
            windows = sliding_window_view(self.channels, self.history, axis=0)[rows]
        if self.relative:
            anchors, widths = (part[rows + self.history - 1, :, :, None] for part in self.relative)
            windows = (windows - anchors) / widths
        return windows.transpose(1, 3, 2, 0)


def _joined(arrays: list[np.ndarray], pair: bool) -> np.ndarray:
    arrays = [array.reshape(len(array), 1, -1) for array in arrays] if pair else arrays
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=2)


def _scaled(name: str, values: np.ndarray, settings: Settings, fit: Preprocessing) -> np.ndarray:
    offset, width = np.array(fit.scalers[name])[..., None]
    values = (values - offset) / width
    if name == "level":
        return np.clip(values, -CLIP, CLIP) * fit.reverts
    values = np.where(np.isfinite(values), values, 0.0)  # a gap in a user's column
    return 0.5 + 0.5 * np.tanh(values / 2) if settings.scaler == "sigmoid" else values
