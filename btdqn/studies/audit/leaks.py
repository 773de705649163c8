"""Columns of the user's that were made from later prices.

A slow honest signal may say much about a month's return, but it learned that little by little. So what is measured is
a column's news, the part of each value that its last one and the bar's own return do not give. For an honest column,
that says no more about any span of later returns than the column says about one bar.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from btdqn.rl_core.market.panel import CLOSE, FIELDS, HIGH, LOW, OPEN, Panel
from btdqn.studies.audit.correlations import (
    TOO_GOOD,
    correlation,
    fitted,
    lagged_products,
    shifted,
    standardised,
    surprises,
)

MOST_BARS, FEWEST_BARS, FEWEST_CASES = 100_000, 30, 10
SURER = 6.0  # standard errors: one in a billion, as each of many columns is tried against thousands of returns
SPANS = 40  # of later returns that are tried, from one bar to an eighth of all
# A slow column may know more of a longer span: by the root of its length, and up to half the variance of its return.
# That return's bare sign has a correlation of 0.8.
FAR_TOO_GOOD = 0.7
STEP = 10.0  # median changes of a column: seven standard deviations, were they normal
EXACT = 1e-6  # single precision
SLOW = 0.98  # a column's autocorrelation, from which it has few enough swings for its own mean to give them away


class Leak(NamedTuple):
    column: str
    asset: int
    evidence: str  # a clause about the column


def find_leaks(prices: Panel, assets: np.ndarray, columns: list[str]) -> Iterator[Leak]:
    for asset in assets if columns else ():
        bars = prices.bars[prices.tradable[:, asset], :, asset][-MOST_BARS:]
        if len(bars) < FEWEST_BARS:
            continue
        future, close = _Future(bars[:, OPEN]), bars[:, CLOSE]
        moves = np.diff(np.log(close), prepend=np.log(close[0]))
        moves /= moves.std() or 1
        for column in columns:
            values = bars[:, len(FIELDS) + prices.columns.index(column)]
            forms = [np.log(form) if (form[~np.isnan(form)] > 0).all() else form for form in (values, values / close)]
            forms.append(pd.Series(values).rank().to_numpy())  # lest a few wild spells outweigh the rest
            found = (future.known_to(*part) for form in forms for part in _parts(form, moves, future.spans))
            evidence = next(filter(None, found), None) or _quotes_its_period(values, bars)
            if evidence := evidence or _scaled_on_all_bars(values, moves):
                yield Leak(column, int(asset), evidence)


def _parts(values: np.ndarray, moves: np.ndarray, spans: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A column's news, its level after each step and its level, each with the correlation that it may have."""
    known = np.isfinite(values)
    if known.sum() < FEWEST_BARS or not values[known].std():
        return
    level = np.where(known, values - values[known].mean(), 0) / values[known].std()
    counts = known & shifted(known, 1)
    own, *inputs = ((one * counts)[:, None] for one in (level, shifted(level, 1), moves))
    news = (own - fitted(own, inputs))[:, 0]
    yield standardised(np.where(counts, news, np.nan)), np.full(len(spans), TOO_GOOD)
    limits = np.minimum(TOO_GOOD * spans**0.5, FAR_TOO_GOOD)
    changes = own - inputs[0]
    changes = np.abs(changes - fitted(changes, inputs[1:]))[:, 0]
    steps = changes > STEP * np.median(changes[counts]) if counts.any() else counts
    if np.square(changes[steps]).sum() > 0.8 * np.square(changes).sum():  # it moves in steps, and has no mere outliers
        yield standardised(np.where(steps, level, np.nan)), limits
    yield standardised(values), limits


class _Future:
    """The returns that a decision at each close could earn, beyond what the prices themselves foretell."""

    def __init__(self, opens: np.ndarray) -> None:
        self.returns = surprises(np.append(np.diff(np.log(opens))[1:], [np.nan] * 2)[:, None])[:, 0]
        self.spans = np.unique(np.geomspace(1, len(opens) // 8, SPANS).round().astype(int))
        total, rows = np.append(0, self.returns.cumsum()), np.arange(len(opens))
        self.sums = total[np.minimum(rows + self.spans[:, None], len(rows))] - total[:-1]  # (spans, bars)
        self.squares = np.square(self.sums)

    def known_to(self, values: np.ndarray, limits: np.ndarray) -> str | None:
        """Which later return standardised values foretell, if any. `limits` are the correlations allowed, by span."""
        if not values.any() or not self.returns.any():
            return None
        there = values != 0
        spans = np.abs(self.sums @ values) / np.sqrt(values @ values * (self.squares @ there) + 1e-300)
        tried = [(strength, 0, span) for strength, span in zip(spans, self.spans, strict=True)]
        tried = [one for one, limit in zip(tried, limits, strict=True) if one[0] > limit]
        wait = int(np.abs(lagged_products(values, self.returns, self.spans[-1])).argmax())
        early = shifted(values, wait)
        if (strength := abs(correlation(early, self.returns * (early != 0))[0])) > limits[0]:
            tried.append((strength, wait, 1))
        for strength, wait, span in sorted(tried, reverse=True):
            if self._is_sure(shifted(values, wait), span, strength):
                which = f"the return {wait + 1} bars ahead" if wait else f"the return of the next {span} bars"
                which = "the next return" if wait + span == 1 else which
                return f"predicts {which} too well to be honest (correlation {strength:.2f})"
        return None

    def _is_sure(self, values: np.ndarray, span: int, strength: float) -> bool:
        """Spans overlap, so the evidence is counted by return: each against all the values that claim to know it."""
        from scipy.special import ndtr, stdtr

        total = values.cumsum()
        t = abs(float(correlation(total - shifted(total, span), self.returns)[1]))
        cases = (t / strength) ** 2  # so many independent ones would give this t
        return cases > FEWEST_CASES and stdtr(cases - 2, -t / max(1 - strength**2, 1e-6) ** 0.5) < ndtr(-SURER)


def _quotes_its_period(values: np.ndarray, bars: np.ndarray) -> str | None:
    """A day's high on each of its hours is only loosely tied to returns, but it is that high to the last digit."""
    close = bars[:, CLOSE]
    with np.errstate(all="ignore"):
        ratios = np.array([values, 1 + values, np.exp(values)])
        for quoted in (values, close + values, close - values, *(close * ratios), *(close / ratios)):
            starts = np.flatnonzero(np.append(True, ~(np.abs(quoted[1:] / quoted[:-1] - 1) < EXACT)))
            if not FEWEST_CASES < len(starts) < len(values) / 2:
                continue
            for name, field, extreme in (("high", HIGH, np.maximum), ("low", LOW, np.minimum)):
                of_period, at_first = extreme.reduceat(bars[:, field], starts), bars[starts, field]
                if ((np.abs(of_period / quoted[starts] - 1) < EXACT) & (of_period != at_first)).mean() > 0.5:
                    return f"holds the {name} of a longer period before that period is over"
    return None


def _scaled_on_all_bars(values: np.ndarray, moves: np.ndarray) -> str | None:
    """A price less its mean or trend over all bars, or as a share of its peak, says where it will go back to."""
    known = values[np.isfinite(values)]
    if len(known) < FEWEST_BARS:
        return None
    exact = EXACT * known.std()
    centred = min(abs(known.mean()), abs(known.mean() - 1)) < exact
    if not centred and not (known.max() == 1 and np.count_nonzero(known == 1) == 1):
        return None
    level, changes = standardised(values), standardised(np.diff(values, prepend=np.nan))
    if correlation(level[1:], level[:-1])[0] < SLOW or abs(correlation(changes, moves)[0]) < 0.5:
        return None
    return "follows the price, and was scaled with the mean, trend or peak of all the bars, later ones too"
