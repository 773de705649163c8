"""Correlations between returns that traded prices do not have. Arrays are (bars, assets)."""

import numpy as np

from btdqn.rl_core.market.panel import OPEN, Panel

# Correlations with returns to come. Honest signals rarely pass 0.1, and a bar's mean price has 0.25 (Working 1960).
TOO_GOOD = 0.2
LAGGING = 0.08  # with the others' last return: that of like assets whose clocks are a tenth of a bar apart
SURE = 5.0  # standard errors: chance passes this once in a million tries, and a run makes thousands
CLIP = 5.0  # standard deviations, so that one crash makes no correlation
PAST = 2 ** np.arange(7)  # the lengths of the past returns that an asset's own forecast is made from
CYCLE = 0.8  # half a period on, a wave's autocorrelation is minus its first; a moving average's only fades to 0
MOST_LAG = 200  # bars: a week of hours


def known_returns(prices: Panel) -> np.ndarray:
    """The last log return that was known when the order for each bar's open was made. NaN without trades."""
    return shifted(np.where(prices.tradable, np.diff(np.log(prices.close), axis=0, prepend=np.nan), np.nan), 1)


def coming_returns(prices: Panel) -> np.ndarray:
    """The log return from each bar's open to the next one. NaN without trades."""
    return np.where(prices.tradable, np.diff(np.log(prices.bars[:, OPEN]), axis=0, append=np.nan), np.nan)


def standardised(values: np.ndarray) -> np.ndarray:
    """With mean 0 and deviation 1 in each column, clipped. A value that is missing becomes 0."""
    known = np.isfinite(values)
    count = np.maximum(known.sum(axis=0), 1)
    centred = np.where(known, values - np.where(known, values, 0).sum(axis=0) / count, 0)
    deviation = np.sqrt(np.square(centred).sum(axis=0) / count)
    return np.clip(centred / np.where(deviation > 0, deviation, 1), -CLIP, CLIP)


def correlation(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of centred columns, and its t-statistic, which allows for wild spells."""
    products = one * other
    sizes = np.square(one).sum(axis=0) * np.square(other).sum(axis=0), np.square(products).sum(axis=0)
    strength, t = (products.sum(axis=0) / np.sqrt(np.maximum(size, 1e-300)) for size in sizes)
    return strength, t


def lagged_products(earlier: np.ndarray, later: np.ndarray, lags: int) -> np.ndarray:
    """Row k is the sum over t of earlier[t] * later[t + k], for each k under `lags`."""
    from scipy import fft

    size = fft.next_fast_len(len(later) + lags, real=True)
    return fft.irfft(fft.rfft(earlier, size, axis=0).conj() * fft.rfft(later, size, axis=0), size, axis=0)[:lags]


def shifted(values: np.ndarray, bars: int) -> np.ndarray:
    """The values of that many bars before, and 0 at the start."""
    return np.concatenate([np.zeros_like(values[:bars]), values[: max(len(values) - bars, 0)]])


def past_sums(values: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """For each length, the sum of that many values before each bar."""
    total = shifted(values.cumsum(axis=0), 1)
    return [total - shifted(total, length) for length in lengths]


def fitted(values: np.ndarray, inputs: list[np.ndarray]) -> np.ndarray:
    """Each asset's least-squares fit of centred values to its centred inputs."""
    design = np.stack([one.T for one in inputs], axis=1)  # (assets, inputs, bars)
    slopes = np.linalg.pinv(design @ design.mT, hermitian=True) @ (design @ values.T[:, :, None])
    return (slopes.mT @ design)[:, 0].T


def surprises(returns: np.ndarray) -> np.ndarray:
    """The part of each return that the asset's own earlier ones do not foretell, standardised."""
    own = standardised(returns)
    return standardised(np.where(np.isfinite(returns), own - fitted(own, past_sums(own, PAST)), np.nan))


def of_the_others(returns: np.ndarray) -> np.ndarray:
    return returns.sum(axis=1, keepdims=True) - returns


def cyclic(returns: np.ndarray) -> np.ndarray:
    """(assets,): whether the price is a wave, which is smooth without having been smoothed."""
    own, lags = standardised(returns), len(returns) // 3
    covariances = lagged_products(own, own, lags) / (len(own) - np.arange(lags))[:, None]
    return (covariances[1] > TOO_GOOD * covariances[0]) & (covariances.min(axis=0) < -CYCLE * covariances[1])


def foretold(returns: np.ndarray, bars: int) -> tuple[np.ndarray, np.ndarray]:
    """How well each asset's last few `bars` foretell its returns, where that is too well, else 0; and that forecast.

    The correlation is negative where a move is undone, and not carried on.
    """
    own = standardised(returns)
    forecast = fitted(own, past_sums(own, PAST[: bars.bit_length()]))
    (strength, t), sign = correlation(forecast, own), np.sign(correlation(shifted(own, 1), own)[0])
    size = np.sqrt(np.square(np.nan_to_num(returns)).sum(axis=0) / np.isfinite(returns).sum(axis=0).clip(1))
    return np.where((strength > TOO_GOOD) & (t > SURE), sign * strength, 0), forecast * size


def lead_lag(prices: Panel) -> tuple[np.ndarray, np.ndarray]:
    """(assets,) twice: how closely each follows the others, where that is too close, else 0; and by how many bars."""
    others, own = of_the_others(surprises(known_returns(prices))), surprises(coming_returns(prices))
    lags = np.abs(lagged_products(others, own, min(MOST_LAG, len(own) // 4))).argmax(axis=0)
    rows = np.arange(len(own))[:, None] - lags
    strength, t = correlation(np.take_along_axis(others, rows, axis=0) * (rows >= 0), own)
    too_close = (np.abs(strength) > TOO_GOOD) | ((strength > LAGGING) & (lags == 0))
    return np.where(too_close & (np.abs(t) > SURE), np.abs(strength), 0), lags + 1
