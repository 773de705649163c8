"""Synthetic markets whose expected returns are known, so that a policy can be scored without luck."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import btdqn

TEST = 20_000  # bars


@dataclass
class Known:
    frames: dict
    expected: np.ndarray  # (bars, assets): the mean return of the bar after each close
    fee: float

    @property
    def early(self):
        return {name: bars.iloc[:-TEST] for name, bars in self.frames.items()}

    def gain(self, weights):
        """The expected gain after fees of the weights held after each of the last TEST closes."""
        weights = weights[-TEST:]
        return (weights * self.expected[-TEST:]).sum() - self.fee * np.abs(np.diff(weights, axis=0)).sum()

    def best_gain(self):
        """Of the rules that know the expected return, and switch when it outweighs the cost over some horizon."""
        horizons = 2 ** np.arange(0, 6, 0.5)
        return max(self.gain(switching(horizon * self.expected[-TEST:], self.fee)) for horizon in horizons)

    def score(self, weights):
        return self.gain(weights) / self.best_gain()

    def score_agent(self, agent):
        sides = np.sign(btdqn.simulate(agent, self.frames).positions.to_numpy())
        sides = np.vstack([sides[1:], sides[-1:]])  # a position shows one bar after its decision
        return self.score(sides / np.maximum(np.abs(sides).sum(1, keepdims=True), 1))


def switching(values, fee):
    """The weights after each bar of a rule that switches when `values` (bars, assets) outweigh the cost."""
    holdings = np.array([[0.0], [1.0], [-1.0]]) if values.shape[1] == 1 else np.eye(values.shape[1] + 1)[:, 1:]
    costs, held = fee * np.abs(holdings[:, None] - holdings).sum(2), 0
    choices = ((values @ holdings.T)[:, None] - costs).argmax(2)
    return holdings[[held := row[held] for row in choices.tolist()]]


def _driven(seed, mean, memory, volatility, fee, assets=1, bars=20_000):
    """The next return is `mean` of a fading sum of past returns, both in units of the volatility, plus noise."""
    returns = np.random.default_rng(seed).standard_normal((bars + TEST, assets))
    expected, state = np.empty_like(returns), np.zeros(assets)
    for bar, shock in enumerate(returns):
        shock += mean(state)
        state = memory * state + shock
        expected[bar] = mean(state)
    return _known(returns, expected, volatility, fee)


def _known(returns, expected, volatility, fee):
    index, frames = pd.date_range("2010", periods=len(returns), freq="h"), {}
    for name, close in zip("ABCD", 100 * np.cumprod(1 + volatility * returns, axis=0).T, strict=False):
        open_ = np.append(100, close[:-1])
        prices = {"open": open_, "high": np.maximum(open_, close), "low": np.minimum(open_, close), "close": close}
        frames[name] = pd.DataFrame(prices | {"volume": 1.0}, index)
    return Known(frames, volatility * expected, fee)


def trend(seed, pull=0.03, memory=0.87, volatility=0.01, fee=0.001, **size):
    """Faint momentum."""
    return _driven(seed, lambda state: pull * state, memory, volatility, fee, **size)


def nonlinear(seed, edge=0.25, memory=0.9, volatility=0.01, fee=0.001):
    """Small moves continue and large ones reverse."""
    scale = np.sqrt(1 - memory**2)
    return _driven(seed, lambda state: edge * np.sin(2.2 * np.clip(scale * state, -2.2, 2.2)), memory, volatility, fee)


def echo(seed, pull=0.1, lag=5, volatility=0.01, fee=0.0002):
    """Part of one past return comes again, which averages of returns can only blur."""
    returns = lfilter([1], np.r_[1, np.zeros(lag - 1), -pull], np.random.default_rng(seed).standard_normal(2 * TEST))
    return _known(returns[:, None], pull * np.roll(returns, lag - 1)[:, None], volatility, fee)


def rotation(seed, **process):
    return trend(seed, assets=4, **process)
