"""Is a strategy's Sharpe ratio really above its benchmark's?"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from btdqn.analyzers.metrics import ROUNDING, sharpe_ratio
from btdqn.analyzers.periods import periods_per_year
from btdqn.analyzers.samples import check_count, check_rate, numbers, paired, shares_by_return
from btdqn.analyzers.significance import rates
from btdqn.analyzers.significance.bootstrap import estimate
from btdqn.analyzers.significance.preconditions import MOSTLY_FLAT, NEGLIGIBLE, invested_bars, obstacle, only_held
from btdqn.analyzers.significance.standard_error import unseen_risk, widening
from btdqn.errors import DataError, SettingsError

LEVEL = 0.05  # one-sided
POWER_MARGIN = 0.8416  # standard errors above the threshold at which four edges in five are found
ALIKE = 1.1  # two growths within this factor of each other are much the same
GIVE_RATE = "Give --risk-free (risk_free=) to judge it at the rate of its time"


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What `compare` found. Sharpe ratios, the interval and the detectable edge are annualised."""

    outcome: str  # better, lost less, worse, no evidence, never traded or only held
    sentence: str
    sharpe: float
    benchmark_sharpe: float
    difference: float
    p_value: float = 1.0  # one-sided, allowing for the trials; 1 where the test does not apply
    beats: bool = False  # p_value < 0.05, whether or not the strategy made money
    interval: tuple[float, float] | None = None  # 90%, for the difference
    detectable_edge: float | None = None  # the true difference that this much data shows four times in five
    trials: int = 1
    bars: int = 0
    against: str = "buy-and-hold"
    risk_free: float = 0.0  # the yearly rate that the Sharpe ratios allow for

    def as_dict(self) -> dict[str, Any]:
        """The fields, as JSON can hold them."""
        return asdict(self) | {"interval": self.interval and list(self.interval)}

    def __str__(self) -> str:
        return self.sentence


def compare(
    returns: pd.Series,
    benchmark_returns: pd.Series,
    *,
    trials: int = 1,
    against: str | None = None,
    positions: pd.DataFrame | None = None,
    periods: float | None = None,
    risk_free: float | None = None,
    invested: pd.Series | float | None = None,
) -> Verdict:
    """Test the difference in Sharpe ratio between two series of bar returns, after costs.

    `trials` is the number of strategies or settings that this one was picked from. `against` names the
    benchmark: buy-and-hold, or cash if its returns are all 0. `positions` (units by bar and asset)
    tells exactly when the strategy was in the market. `periods` (bars a year) is read from the times.

    The yearly `risk_free` rate counts against the share of the equity that is `invested` on each bar. Without
    a rate the figures use 0, and the strategy is better or worse only if that holds at other rates too.
    """
    check_count("trials", trials, 1)
    check_rate(risk_free)
    if periods is not None and not 0 < periods < np.inf:
        raise SettingsError(f"periods is the number of bars in a year, so it must be above 0, not {periods!r}.")
    own, other = paired(returns, benchmark_returns, ("returns", "benchmark returns"))
    if len(own) > 2 and any(values.min() > 0.5 for values in (own, other)):
        raise DataError("These look like prices or equity, not returns. Convert them with bar_returns(equity).")
    periods = periods or periods_per_year(pd.Series(returns).index)
    units = None if positions is None else _units(positions, len(own))
    if invested is None and units is not None:
        invested = (units > 0).any(axis=1)
    hedged = units is not None and bool((units < 0).any())
    both = rates.Returns(own, other, shares_by_return(invested, own), hedged, periods, against_cash=not other.any())
    name, rate = against or ("cash" if len(other) and not other.any() else "buy-and-hold"), risk_free or 0.0
    reason = obstacle(own, other, units)
    if risk_free is None and not reason:
        if rates.like_cash(both.holdings, periods) or rates.stays_in_cash(both.holdings, periods)[0] > 1 - MOSTLY_FLAT:
            reason = (
                f"what the strategy held mostly moved like cash, by under {rates.CASH_RISK:.0%} a year, so its Sharpe "
                f"ratio says nothing without the rate that cash earned. {GIVE_RATE}"
            )
        elif rates.like_cash(other, periods):  # then it shows the rate
            risk_free = rate = rates.yield_of(other, periods)
            both = both._replace(against_cash=True)
    sharpe, benchmark_sharpe = (sharpe_ratio(excess) * periods**0.5 for excess in both.excess(rate))
    verdict = Verdict(
        outcome="no evidence",
        sentence="",
        sharpe=sharpe,
        benchmark_sharpe=benchmark_sharpe,
        difference=sharpe - benchmark_sharpe,
        trials=int(trials),
        bars=len(own),
        against=name,
        risk_free=rate,
    )

    if only_held(own, other, units):
        sentence = f"The strategy only held: it shows no edge over {name}, and {_returned(both)}."
        return replace(verdict, outcome="only held", sentence=sentence)
    if reason:
        verdict = replace(verdict, sentence=f"No evidence of an edge over {name}: {reason}.")
    else:
        verdict = _tested(verdict, both) if risk_free is not None else _at_any_rate(verdict, both)
    if _gain(own) == -1 < _gain(other):  # no ratio can speak for an account that is gone
        return replace(
            verdict, outcome="worse", sentence=f"Worse than {verdict.against}: the strategy lost everything."
        )
    if len(own) and not own.any() and not invested_bars(own, other, units).any():
        moved = f", while {verdict.against} returned {_gain(other):+,.1%}" if other.any() else ""
        return replace(
            verdict, outcome="never traded", sentence=f"The strategy never traded: it stayed in cash{moved}."
        )
    return verdict


def _units(positions: pd.DataFrame, bars: int) -> np.ndarray:
    units = numbers(pd.DataFrame(positions), "positions", dimensions=2)
    if len(units) not in (bars, bars + 1):  # an equity curve has one row more than its returns
        raise DataError(f"There are {len(units):,} bars of positions and {bars:,} of returns. Give the same bars.")
    return units


def _at_any_rate(untested: Verdict, both: rates.Returns) -> Verdict:
    """The test at a rate of 0. A lead must pass it at likely rates too, and not turn at extreme ones."""
    verdict, rate = _tested(untested, both), None
    if verdict.beats and both.own.any():
        share, earned = rates.stays_in_cash(both.holdings, both.periods)
        if share > rates.OFTEN and _tested(replace(untested, risk_free=earned), both).outcome != verdict.outcome:
            rate = earned
        elif not _tested(replace(untested, risk_free=rates.USUAL_RATE), both).beats:
            rate = rates.USUAL_RATE
        else:
            rate = rates.rate_that_ends_lead(both)
    elif verdict.outcome == "worse":
        rate = rates.rate_that_ends_lag(both)
    if rate is None:
        return verdict
    sentence = (
        f"No evidence of an edge over {verdict.against}: a Sharpe ratio of {verdict.sharpe:.2f} against "
        f"{verdict.benchmark_sharpe:.2f} counts interest as a gain, and the {'lead' if verdict.beats else 'lag'} does "
        f"not hold if cash earned {rate:.1%} a year. The strategy {_returned(both)}. {GIVE_RATE}."
    )
    return replace(untested, sentence=sentence)


def _tested(verdict: Verdict, both: rates.Returns) -> Verdict:
    (own, other), annual = both.excess(verdict.risk_free), both.periods**0.5
    bets = own / (own.std() or 1) - other / (other.std() or 1)
    # Risk that went unseen shrinks the divisor of the whole Sharpe ratio, not only of its lead.
    bias = sharpe_ratio(other) * (unseen_risk(own, own, other, centred=True) - 1)
    gap = estimate([own, other, own**2, other**2], _sharpe_gap, widen=widening(bets, own, other), bias=bias)
    negligible = NEGLIGIBLE / len(own) ** 0.5
    matters = abs(gap.value) > negligible
    # The best of several tries is picked for being high, so only that side is tightened (Bonferroni).
    p_value = min(1.0, verdict.trials * gap.p_value()) if matters else 1.0
    below, above = gap.margin(LEVEL / verdict.trials), gap.margin(LEVEL, -1)
    low, high = (gap.value - below) * annual, (gap.value + above) * annual
    detectable = (max(below, negligible) + POWER_MARGIN * gap.error) * annual

    name, gain, benchmark_gain = verdict.against, _gain(both.own), _gain(both.other)
    tries = f", allowing for {verdict.trials:,} trials" if verdict.trials > 1 else ""
    rate = f" at a risk-free rate of {verdict.risk_free:.1%}" if verdict.risk_free else ""
    ratios = (
        f"a Sharpe ratio of {verdict.sharpe:z.2f} against {verdict.benchmark_sharpe:z.2f}{rate} "
        f"(difference {verdict.difference:+.2f}, 90% interval {low:+.2f} to {high:+.2f}"
    )
    figures = f"{ratios}{tries})"
    evidence = f"{ratios}, {'p < 0.001' if p_value < 0.001 else f'p = {p_value:.3f}'}{tries})"
    reach = f"These {len(own):,} bars could have shown a difference of about {detectable:.2f} or more."
    outcome, unproven = "no evidence", f"No evidence of an edge over {name}"
    contrary = f" That is for its risk: it {_returned(both)}." if (gain > benchmark_gain) != (gap.value > 0) else ""
    if p_value < LEVEL and min(gain, _gain(own)) > 0:
        outcome, sentence = "better", f"Better than {name}: {evidence}.{contrary}"
    elif p_value < LEVEL and 0 >= gain > benchmark_gain:
        outcome = "lost less"
        sentence = f"Lost less than {name}, but made no money ({gain:+.1%} against {benchmark_gain:+.1%}): {evidence}."
    elif p_value < LEVEL:
        sentence = f"{unproven}: it returned {gain:+,.1%}, no more than cash, in spite of {evidence}."
    elif not matters and max(gain, benchmark_gain) + 1 < ALIKE * (min(gain, benchmark_gain) + 1):
        sentence = f"{unproven}: the gap is negligible, with {figures}. {reach}"
    elif not matters:
        sentence = f"{unproven}: it {_returned(both)}, which comes to {figures}. {reach}"
    elif gap.p_value(-1) < LEVEL:
        outcome, sentence = "worse", f"Worse than {name}: {figures}.{contrary}"
    else:
        sentence = f"{unproven}: {evidence}. {reach}"
    return replace(
        verdict,
        outcome=outcome,
        sentence=sentence,
        p_value=p_value,
        beats=p_value < LEVEL,
        interval=(low, high),
        detectable_edge=detectable,
    )


def _sharpe_gap(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first Sharpe ratio less the second, and its gradient, from the means of returns and of their squares."""
    mean, square = means[:2], means[2:]
    variance = square - mean**2
    inverse = np.where(variance > ROUNDING**2, variance, np.inf) ** -0.5  # cash: a ratio of 0, known exactly
    signed = inverse * [[1], [-1]]
    slope = signed * inverse**2
    return (mean * signed).sum(axis=0), np.vstack([square * slope, -mean * slope / 2])


def _returned(both: rates.Returns) -> str:
    """With the figures that `performance` gives."""
    gains = f"returned {_gain(both.own):+,.1%} against {_gain(both.other):+,.1%}"
    if len(both.own) < 2:
        return gains
    own, other = (f"{returns.std(ddof=1) * both.periods**0.5:,.1%}" for returns in (both.own, both.other))
    return f"{gains}, at a volatility of {own} against {other}"


def _gain(returns: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return float(np.expm1(np.log1p(np.maximum(returns, -1)).sum()))
