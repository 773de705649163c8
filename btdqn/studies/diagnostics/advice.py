"""For an agent that only held: what was found, and what could change that on these bars."""

import math

import numpy as np
import pandas as pd

from btdqn.feeds.clock import parse_interval, size_name
from btdqn.feeds.market import Market
from btdqn.studies.diagnostics.ranking import Ranking
from btdqn.studies.engines import Schedule
from btdqn.studies.terms.trading import Terms

SURE = 2.0  # a t-statistic
FAINT = 0.015  # the correlation with the next return of a signal that is faint, yet pays across many assets
POWER = 0.84  # standard errors above the gate at which four trainings of five pass it
# A signal with a correlation of 0.05 that lasts five bars earns this share of a bar's move: the most to pay for it.
BEARABLE = 0.2
SIZES = ("5m", "15m", "1h", "4h", "1d", "1w", "1mo")


def advice(terms: Terms, schedule: Schedule, ranking: Ranking) -> list[str]:
    """Nothing unless it held in most folds."""
    held = [agent for _, agent in schedule if agent.holds and agent.evidence]
    if 2 * len(held) <= len(schedule):
        return []
    agent = held[-1]
    market = terms.market
    prices = market.prices
    needed = agent.settings.min_evidence or 0.0
    scores = [one.evidence.t for one in held if one.evidence]
    moves = np.diff(np.log(prices.close), axis=0)
    moves = (moves[:, :1] - moves[:, 1:]) / 2 if agent.task.spread else moves[prices.members[1:]]
    move = float(moves.std())
    trip = 2 * float(np.mean(terms.costs.fee + terms.costs.half_spreads(np.array([len(market) - 1]))))
    correlation, t = ranking.skill() or (0.0, 0.0)
    lines = [
        f"Found: its evidence in training was t = {max(scores):.1f}{' at best' if len(scores) > 1 else ''}, "
        f"and trading takes {needed:g}. {_skill(ranking)}"
    ]
    dear = t > SURE and correlation * move < trip
    if dear:
        lines.append(
            f"Try a lower fee: the forecasts are worth about {correlation * move:.3%} a bar, and a round trip costs "
            f"{trip:.3%}. If you can trade for {correlation * move / 2:.2g} a side or less, give that as --fee."
        )
    if trip > BEARABLE * move and (longer := _longer_bars(market, (trip / BEARABLE / (move or np.inf)) ** 2)):
        lines.append(
            f"Try longer bars: a round trip costs {trip:.2%}, and a bar moves by only {move:.2%}. With --interval "
            f"{longer} a move is large enough to pay for it{'' if dear else '; a lower --fee does the same'}."
        )
    bars = agent.evidence.bars if agent.evidence else len(market)
    assets = max(1.0, float(prices.members.sum(axis=1).mean())) if agent.task.universe else 1
    pooled = f" of {assets:,.0f} assets" if assets > 1 else ""
    if (wanted := math.ceil(((needed + POWER) / FAINT) ** 2 / bars)) > assets:
        lines.append(
            f"Try more assets: {bars:,} training bars{pooled} can show only a "
            f"signal with a correlation of {(needed + POWER) / (bars * assets) ** 0.5:.3f} or more. One of {FAINT} "
            f"takes about {wanted:,} assets; give a folder of them, and one network learns from all."
        )
    if t <= SURE:
        lines.append(
            "Try other inputs, as these say too little: a series to watch (--watch), an idea of your own (--column), "
            "or other features."
        )
    return [
        *lines,
        "Each try on the same bars is one more trial. Count them with --trials, or luck will look like an edge.",
    ]


def _skill(ranking: Ranking) -> str:
    if not (skill := ranking.skill()):
        return "There are too few tested bars to judge its forecasts."
    measured = f"On the tested bars its forecasts had a correlation of {skill[0]:.3f} with the next return"
    measured += f" (t = {skill[1]:.1f})"
    if skill[1] <= SURE:
        return f"{measured}, which luck can give."
    return f"{measured} before costs, most of all through {ranking.inputs()[0]['name']!r}."


def _longer_bars(market: Market, times: float) -> str | None:
    """The first usual size that is so many times longer. Moves grow with the root of the time."""
    own = pd.Timedelta(seconds=market.bar_seconds)
    fits = (size for size in map(parse_interval, SIZES) if size > own and size / own >= times)
    return next(map(size_name, fits), None)
