"""Causal features. Each is a function of the last `window` + 1 bars alone, so a batch and a live feed agree."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from btdqn.errors import SettingsError, setting
from btdqn.rl_core.jit import jit
from btdqn.rl_core.market.panel import CLOSE, DAY, FIELDS, HIGH, LOW, VOLUME, Panel
from btdqn.settings import Settings, suggestion

HALF_LIVES = (1, 2, 4, 8, 16, 32)  # bars
CLIP = 4.0  # standard deviations: one crash must not decide the fit
CALM = 1e-7  # the volatility of a price that does not move


@jit(fastmath={"reassoc", "contract"})
def convolve(series: np.ndarray, kernels: np.ndarray) -> np.ndarray:
    """Each full window of `series` (bars, assets), weighted by each kernel: (windows, assets, kernels)."""
    width = kernels.shape[1]
    out = np.empty((len(series) - width + 1, series.shape[1], len(kernels)))
    for asset in range(series.shape[1]):
        values = series[:, asset].copy()
        for row in range(len(out)):
            window = values[row : row + width]
            for kernel in range(len(kernels)):
                total = 0.0
                for lag in range(width):
                    total += window[lag] * kernels[kernel, lag]
                out[row, asset, kernel] = total
    return out


@jit()
def _logs(prices: np.ndarray) -> np.ndarray:
    """This and the next two are compiled for live feeds: on one bar, NumPy's calls take longer than their work."""
    logs = np.empty(prices.shape)
    for row in range(len(prices)):
        for asset in range(prices.shape[1]):
            logs[row, asset] = np.log(prices[row, asset])
    return logs


@jit()
def _returns_and_volatility(logs: np.ndarray, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    returns = np.empty((len(logs) - 1, logs.shape[1]))
    squares = np.empty_like(returns)
    for cell in range(returns.size):
        change = logs.flat[cell + logs.shape[1]] - logs.flat[cell]
        returns.flat[cell] = change
        squares.flat[cell] = change * change
    volatility = convolve(squares, kernel)
    for cell in range(volatility.size):
        volatility.flat[cell] = np.sqrt(volatility.flat[cell] + CALM**2)
    return returns, volatility


@jit()
def standardised(series: np.ndarray, kernels: np.ndarray, volatility: np.ndarray) -> np.ndarray:
    """`convolve`, in units of the volatility and cut off at `CLIP`."""
    values = convolve(series, kernels)
    for row, asset, kernel in np.ndindex(values.shape):
        values[row, asset, kernel] = min(max(values[row, asset, kernel] / volatility[row, asset, 0], -CLIP), CLIP)
    return values


@cache
def fading(window: int, *keeps: float, norm: int = 1) -> np.ndarray:
    """Exponential kernels, cut off at the window. They sum to one, or with `norm=2` their squares do."""
    kernels = np.array(keeps)[:, None] ** np.arange(window)[::-1]
    return kernels / np.linalg.norm(kernels, norm, axis=1, keepdims=True)


def span(bars: int) -> float:
    """What an exponential average of that many bars keeps of itself each bar."""
    return 1 - 2 / (bars + 1)


class View:
    """Prices as features read them. A feature has a row for each bar from `window` on."""

    def __init__(self, prices: Panel, window: int, hedge: float | None) -> None:
        self.prices = prices
        self.window = window
        self.bars = prices.bars
        self.logs = _logs(prices.close)
        # What is traded: each asset, or a pair's spread per unit of gross exposure.
        self.traded = self.logs if hedge is None else self.logs @ np.array([[1.0], [-hedge]]) / (1 + hedge)
        self.returns, self.volatility = _returns_and_volatility(self.traded, fading(window, 1.0))

    def average(self, series: np.ndarray, *keeps: float) -> np.ndarray:
        """Exponential averages of a series that starts at the second bar."""
        return convolve(np.ascontiguousarray(series), fading(self.window, *keeps))

    def now(self, series: np.ndarray) -> np.ndarray:
        return series[self.window :, :, None]


def bounded(values: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(values, -CLIP), CLIP)


KEEPS = tuple(0.5 ** (1 / bars) for bars in HALF_LIVES)


def trend(view: View) -> np.ndarray:
    return standardised(view.returns, fading(view.window, *KEEPS, norm=2), view.volatility)


def volatility(view: View) -> np.ndarray:
    return bounded(np.log((view.average(view.returns**2, span(10)) + CALM**2) / view.volatility**2))


def activity(view: View) -> np.ndarray:
    volumes = view.average(view.bars[1:, VOLUME], span(5), 1.0) + 1e-300
    return bounded(2 * np.log(volumes[..., :1] / volumes[..., 1:]))


def calendar(view: View) -> np.ndarray:
    times = view.prices.times[view.window :, None, None]
    angles = 2 * np.pi * np.concatenate([times % DAY / DAY, times % (7 * DAY) / (7 * DAY)], axis=2)
    return np.repeat(np.concatenate([np.sin(angles), np.cos(angles)], axis=2), view.returns.shape[1], axis=1)


def rsi(view: View, period: int = 14) -> np.ndarray:
    """Wilder's RSI, as (RSI - 50) / 12.5."""
    changes, keep = np.diff(view.prices.close, axis=0), (period - 1) / period
    return 4 * view.average(changes, keep) / (view.average(np.abs(changes), keep) + 1e-300)


def macd(view: View, fast: int = 12, slow: int = 26, signal: int = 9) -> np.ndarray:
    """MACD of the log price and its histogram against the signal line, in units of volatility."""
    kernels = _macd_kernels(view.window, fast, slow, signal)
    return standardised(np.ascontiguousarray(view.traded[1:]), kernels, view.volatility)


@cache
def _macd_kernels(window: int, *periods: int) -> np.ndarray:
    fast, slow, signal = fading(window, *map(span, periods))
    line = fast - slow
    smoothed = np.convolve(line, signal)[-window:]
    smoothed[0] -= smoothed.sum()  # what the window cuts off, so that the price level cancels
    return np.array([line, 3 * (line - smoothed)])


def atr(view: View, period: int = 14) -> np.ndarray:
    """Wilder's average true range, as a log ratio to the window's mean true range."""
    before = view.bars[:-1, CLOSE]
    ranges = np.maximum(view.bars[1:, HIGH], before) - np.minimum(view.bars[1:, LOW], before)
    means = view.average(ranges, (period - 1) / period, 1.0) + 1e-300
    return bounded(3 * np.log(means[..., :1] / means[..., 1:]))


def bollinger(view: View, period: int = 20) -> np.ndarray:
    """The close's distance from its mean, in standard deviations: the bands are at -2 and 2."""
    close, width = view.prices.close, min(period, view.window)
    gaps = [close[view.window - lag : len(close) - lag] / close[view.window :] - 1 for lag in range(width)]
    mean = sum(gaps) / width
    return np.asarray(-mean / np.sqrt(sum((gap - mean) ** 2 for gap in gaps) / width + CALM**2))[..., None]


RECENT = (0.0, span(5), span(20))  # the latest bar, and about a week and a month of daily ones


def returns(view: View) -> np.ndarray:
    return standardised(view.returns, np.eye(3, view.window)[:, ::-1].copy(), view.volatility)


def candle(view: View) -> np.ndarray:
    """The gap, both wicks and the range, in units of volatility. The body is the return less the gap."""
    open_, high, low = np.log(view.bars[1:, :CLOSE]).transpose(1, 0, 2)
    close = view.logs[1:]
    gaps = convolve(open_ - view.logs[:-1], fading(view.window, *RECENT, norm=2))
    wicks = (
        2 * view.average(wick, *RECENT) for wick in (high - np.maximum(open_, close), np.minimum(open_, close) - low)
    )
    return bounded(
        np.concatenate([gaps, *wicks, view.average(high - low, *RECENT)], 2) / view.volatility - CANDLE_MEANS
    )


CANDLE_MEANS = np.repeat([0.0, 0.8, 0.8, 1.6], len(RECENT))  # of a random walk: a wick is 0.4 and the range 1.6


def extremes(view: View) -> np.ndarray:
    """How far the close is from the highest high and the lowest low of 5 bars, 20 bars and the window."""
    lengths = np.minimum([5, 20, view.window], view.window)
    distances = [
        _below_highest(sign * np.log(view.bars[1:, field]), sign * view.logs[1:], lengths)
        for sign, field in ((1, HIGH), (-1, LOW))
    ]
    # A random walk's distance is on average 0.8 of its deviation over those bars.
    return bounded(2 * np.concatenate(distances, axis=2) / np.tile(lengths, 2) ** 0.5 / view.volatility - 1.6)


@jit()
def _below_highest(highs: np.ndarray, closes: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    first = lengths[-1] - 1
    out = np.empty((len(highs) - first, highs.shape[1], len(lengths)))
    for row in range(len(out)):
        highest, lag = highs[first + row].copy(), 1
        for index, length in enumerate(lengths):
            for back in range(lag, length):
                np.maximum(highest, highs[first + row - back], highest)
            out[row, :, index], lag = highest - closes[first + row], length
    return out


def flow(view: View) -> np.ndarray:
    """Volume against the window's, the returns that it came with, and how much it comes in bursts."""
    volume = view.bars[1:, VOLUME]
    usual, recent = view.average(volume, 1.0) + 1e-150, view.average(volume, *RECENT)
    signed = view.average(volume * view.returns, *RECENT[1:]) / usual / view.volatility
    bursts = view.average(volume**2, RECENT[2]) / (recent[..., 2:] ** 2 + 1e-300)
    return bounded(
        np.concatenate([2 * np.log(recent / usual + 0.05), 2 * signed, 3 * np.log(np.maximum(bursts, 1))], 2)
    )


def moments(view: View) -> np.ndarray:
    """Recent variance against the window's, and the skew."""
    squares = view.returns**2
    variance = np.log((view.average(squares, *RECENT[1:]) + CALM**2) / view.volatility**2)
    return bounded(np.concatenate([variance, view.average(squares * view.returns, 1.0) / view.volatility**3], axis=2))


def change(view: View) -> np.ndarray:
    return np.diff(view.prices.close, axis=0)[view.window - 1 :, :, None]


def level(view: View) -> np.ndarray:
    return view.now(view.traded)


def column(index: int) -> Callable[[View], np.ndarray]:
    return lambda view: view.now(view.bars[:, index])


class Feature(NamedTuple):
    compute: Callable[..., np.ndarray]  # (bars - window, assets, channels)
    channels: tuple[str, ...] = ("",)  # what tells its channels apart
    raw: bool = False  # in the market's own units, so it goes through the scaler; needs no window
    of_spread: bool = False  # for a pair, of the spread rather than of each leg
    periods: tuple[int, ...] = ()  # the defaults of those that may follow its name, as in rsi(7)


SPANS = ("", " of 5 bars", " of 20 bars")
FEATURES = {
    "trend": Feature(trend, tuple(f", half-life {bars}" for bars in HALF_LIVES), of_spread=True),
    "volatility": Feature(volatility, of_spread=True),
    "activity": Feature(activity),
    "calendar": Feature(
        calendar, (", sine of day", ", sine of week", ", cosine of day", ", cosine of week"), of_spread=True
    ),
    "rsi": Feature(rsi, periods=(14,)),
    "macd": Feature(macd, (" line", " histogram"), of_spread=True, periods=(12, 26, 9)),
    "atr": Feature(atr, periods=(14,)),
    "bollinger": Feature(bollinger, periods=(20,)),
    "returns": Feature(returns, (", latest", ", a bar before", ", two bars before"), of_spread=True),
    "candle": Feature(
        candle, tuple(f", {part}{bars}" for part in ("gap", "upper wick", "lower wick", "range") for bars in SPANS)
    ),
    "extremes": Feature(
        extremes, tuple(f", {end} of {bars}" for end in ("high", "low") for bars in ("5", "20", "window"))
    ),
    "flow": Feature(
        flow, (*(f", volume{bars}" for bars in SPANS), *(f", signed{bars}" for bars in SPANS[1:]), ", bursts")
    ),
    "moments": Feature(moments, (*(f", variance{bars}" for bars in SPANS[1:]), ", skew"), of_spread=True),
    "level": Feature(level, raw=True, of_spread=True),
    "change": Feature(change, raw=True),
} | {name: Feature(column(index), raw=True) for index, name in enumerate(FIELDS)}


def parse_feature(text: str) -> tuple[str, tuple[int, ...]]:
    """A feature's name, and the periods that follow it, as in rsi(7), rsi7 or macd(5, 35, 5)."""
    name = re.split(r"[^a-z]", text := text.lower(), maxsplit=1)[0]
    periods = tuple(map(int, re.findall(r"\d{1,9}", text)))
    if name not in FEATURES or not re.fullmatch(r"[a-z]+([\s(:,_-]*\d++)*\s*\)?", text):
        raise SettingsError(
            f"There is no feature {text!r}.{suggestion(name, [*FEATURES, 'ohlcv'])} "
            f"A column of your own goes in the setting {setting('columns')}."
        )
    usual = FEATURES[name].periods
    if periods and (len(periods) != len(usual) or min(periods) < 2 or periods[0] >= (*periods, np.inf)[1]):
        takes = f"periods of 2 bars or more, as in {feature_name(name, usual)}" if usual else "no period"
        raise SettingsError(f"The feature {name} takes {takes}, not {text!r}.")
    return name, periods


def feature_name(name: str, periods: tuple[int, ...]) -> str:
    return f"{name}({','.join(map(str, periods))})" if periods else name


def feature_named(text: str) -> Feature:
    name, periods = parse_feature(text)
    feature = FEATURES[name]
    return feature._replace(compute=lambda view: feature.compute(view, *periods)) if periods else feature


def chosen(settings: Settings) -> dict[str, Feature]:
    return _chosen(settings.features or (), settings.columns)


@cache
def _chosen(names: tuple[str, ...], columns: tuple[str, ...]) -> dict[str, Feature]:
    features = {name: feature_named(name) for name in names}
    for index, name in enumerate(columns, len(FIELDS)):
        features[f"column {name}"] = Feature(column(index), raw=True)
    return features
