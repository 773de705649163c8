"""From prices to a network's inputs."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from btdqn.rl_core.market.features import View, chosen
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.market.preprocessing import Preprocessing, is_relative
from btdqn.settings import Settings


def lookback(settings: Settings) -> int:
    """Bars that must come before the first decision."""
    return int(settings.window or 1) + int(settings.history or 1) - 1


def input_names(settings: Settings, legs: Sequence[str] = ()) -> list[str]:
    """Of each channel. All that comes from one of the user's columns has that column's name, after "column"."""
    return [
        name if name.startswith("column ") else f"{name}{channel}{leg}"
        for name, feature in chosen(settings).items()
        for leg in ([f" of {leg}" for leg in legs] if legs and not feature.of_spread else [""])
        for channel in feature.channels
    ]


class Inputs:
    """The features of some prices. Groups are the assets, except that the legs of a `spread` are one group."""

    def __init__(self, prices: Panel, settings: Settings, fit: Preprocessing, spread: bool) -> None:
        view = View(prices, settings.window or 1, fit.hedge if spread else None)
        self.history = settings.history or 1
        self.first = lookback(settings)  # the market's row of our row 0
        self.volatility = view.volatility[self.history - 1 :, :, 0]  # (bars - first, groups)
        parts: list[np.ndarray] = []
        anchors: list[np.ndarray] = []
        widths: list[np.ndarray] = []
        for name, feature in chosen(settings).items():
            values = feature.compute(view)
            if name in fit.scalers:
                values = fit.scaled(name, values, settings)
            elif feature.raw:
                values = np.log1p(np.abs(values)) if name == "volume" else np.log(values)
            parts.append(values)
            if settings.scaler == "window":
                price = is_relative(name, settings) and name != "volume"
                anchors.append(view.now(view.logs) if price else values * is_relative(name, settings))
                widths.append(np.broadcast_to(view.volatility * self.history**0.5 if price else 1.0, values.shape))
        self.channels = _joined(parts, spread)  # (bars - window, groups, channels)
        self.relative = (_joined(anchors, spread), _joined(widths, spread)) if anchors else None

    @cached_property
    def mean_volatility(self) -> np.ndarray:
        return self.volatility.mean(axis=1)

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


def _joined(arrays: list[np.ndarray], spread: bool) -> np.ndarray:
    arrays = [array.reshape(len(array), 1, -1) for array in arrays] if spread else arrays
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=2)
