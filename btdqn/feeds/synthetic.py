"""Synthetic markets, named like a file: `synthetic:trend`, or with options `synthetic:trend,assets=4,seed=1`."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from btdqn.errors import DataError
from btdqn.rl_core.market.panel import FIELDS, Panel
from btdqn.settings import suggestion

PREFIX = "synthetic:"
START = pd.Timestamp("2000-01-01", tz="UTC")
HOUR = pd.Timedelta(hours=1)
LIMITS = {"bars": (2, 2_000_000), "seed": (0, 2**32), "assets": (1, 1000)}
MOST_BARS = 20_000_000  # of all assets together: 1,000 of the usual length, which take 2 GB to draw


def _remembered(shocks: np.ndarray, keep: float) -> np.ndarray:
    """x[t] = keep * x[t - 1] + shocks[t], along axis 1."""
    from scipy.signal import lfilter

    return lfilter([1.0], [1.0, -keep], shocks, axis=1)


# A process turns standard normal shocks (paths, bars, assets) into log prices, less their common starting level.


def noise(shocks: np.ndarray, volatility: float = 0.01, drift: float = 0.0) -> np.ndarray:
    """A random walk: the expected return is `drift` a bar, whatever came before."""
    return (volatility * shocks + drift - volatility**2 / 2).cumsum(axis=1)


def trend(shocks: np.ndarray, volatility: float = 0.01, memory: float = 0.9, pull: float = 0.05) -> np.ndarray:
    """Each shock adds `pull` of itself to the expected return, which keeps `memory` of itself from bar to bar."""
    drift = np.zeros_like(shocks)
    drift[:, 1:] = pull * _remembered(shocks, memory)[:, :-1]
    return noise(shocks + drift, volatility)


def sine(shocks: np.ndarray, period: float = 50, amplitude: float = 0.05, volatility: float = 0.001) -> np.ndarray:
    """A wave with a random phase, under a little noise."""
    phase = 1000 * shocks[:, :1]
    return amplitude * np.sin(2 * np.pi * np.arange(shocks.shape[1])[:, None] / period + phase) + volatility * shocks


def ou(shocks: np.ndarray, speed: float = 0.05, deviation_a: float = 0.1, deviation_b: float = 0.2) -> np.ndarray:
    """Two independent Ornstein-Uhlenbeck log prices, which start at their mean and have these lasting deviations."""
    steps = shocks * np.resize([deviation_a, deviation_b], shocks.shape[2]) * np.sqrt(1 - (1 - speed) ** 2)
    steps[:, 0] = 0
    return _remembered(steps, 1 - speed)


PROCESSES: dict[str, Callable[..., np.ndarray]] = {"noise": noise, "trend": trend, "sine": sine, "ou": ou}


def is_synthetic(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(PREFIX)


@dataclass(frozen=True)
class Process:
    kind: str
    options: dict[str, float]
    bars: int
    seed: int
    assets: int

    @classmethod
    def parse(cls, source: str) -> Self:
        kind, *pairs = (part.strip() for part in source.lower().removeprefix(PREFIX).split(","))
        if kind not in PROCESSES:
            raise DataError(f"There is no made-up market {kind!r}.{suggestion(kind, PROCESSES)}")
        known, options = [*LIMITS, *list(inspect.signature(PROCESSES[kind]).parameters)[1:]], {}
        for pair in pairs:
            name, _, text = (part.strip() for part in pair.partition("="))
            if name not in known:
                raise DataError(f"{PREFIX}{kind} has no option {name!r}.{suggestion(name, known)}")
            low, high = LIMITS.get(name, (-math.inf, math.inf))
            options[name] = float(pd.to_numeric(text, errors="coerce"))
            if not low <= options[name] <= high:
                bounds = f" from {low:,} to {high:,}" if name in LIMITS else ""
                raise DataError(f"In {source}, {name} must be a number{bounds}, not {text!r}.")
        usual = {"bars": 20_000, "seed": 0, "assets": 2 if kind == "ou" else 1}
        bars, seed, assets = (int(options.pop(name, value)) for name, value in usual.items())
        if bars * assets > MOST_BARS:
            raise DataError(
                f"{source} has {bars:,} bars of {assets:,} assets, over the limit of {MOST_BARS:,} bars in all. "
                "Lower bars or assets."
            )
        return cls(kind, options, bars, seed, assets)

    @property
    def names(self) -> tuple[str, ...]:
        name = f"made-up {self.kind}"
        return (name,) if self.assets == 1 else tuple(f"{name} {number + 1}" for number in range(self.assets))

    def __call__(self, rng: np.random.Generator, paths: int, bars: int) -> Panel:
        """That many fresh paths of hourly bars, one after another."""
        with np.errstate(all="ignore"):
            logs = PROCESSES[self.kind](rng.standard_normal((paths, bars, self.assets)), **self.options)
        if not (np.abs(logs) < 600).all():
            raise DataError(f"With these options, the prices of {PREFIX}{self.kind} overflow. Use milder ones.")
        close = 100 * np.exp(logs)
        open_ = np.concatenate([close[:, :1], close[:, :-1]], axis=1)
        fields = [open_, np.maximum(open_, close), np.minimum(open_, close), close, np.full_like(close, 1000)]
        times = START.value + HOUR.value * np.arange(paths * bars)
        return Panel.of(self.names, times, np.stack(fields, axis=2).reshape(paths * bars, len(FIELDS), self.assets))


def read(source: str) -> dict[str, pd.DataFrame]:
    """One path of a synthetic market, by asset. Training never draws this path."""
    process = Process.parse(source)
    prices = process(np.random.default_rng(np.random.SeedSequence(process.seed, spawn_key=[1])), 1, process.bars)
    index = pd.to_datetime(prices.times, utc=True)
    return {name: pd.DataFrame(prices.bars[:, :, n], index, list(FIELDS)) for n, name in enumerate(prices.names)}
