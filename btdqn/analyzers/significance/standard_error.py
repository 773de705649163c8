"""The risks that blocks of a strategy's own returns cannot show, as a factor on the standard error.

`bets` are the bars' contributions to a difference between a strategy's `own` returns and the
`market`'s. The constants were set on `benchmarks/calibration.py`.
"""

import numpy as np

from btdqn.analyzers.significance.bootstrap import block_edges

SAFETY = 1.05  # for dependence between blocks that is too faint to measure
LAGS = 3  # the blocks over which it is measured
TRENDING = 1.4  # a market's variance per bar over four blocks, against that over a quarter of one
TREND_SAFETY = 1.1  # in such a market the measured dependence is too noisy to lean on


def widening(bets: np.ndarray, own: np.ndarray, market: np.ndarray) -> float:
    """The factor, 1 or more, by which the standard error of the sum of the bets may be too small."""
    edges = block_edges(len(bets))
    persistence = _persistence(np.add.reduceat(bets - bets.mean(), edges[:-1]))
    factor = max(SAFETY, persistence, unseen_risk(bets, own, market))
    return factor * TREND_SAFETY if _trends(market, edges[1]) else factor


def _persistence(blocks: np.ndarray) -> float:
    """The factor where neighbouring blocks plainly move together."""
    correlation = sum(blocks[lag:] @ blocks[:-lag] for lag in range(1, LAGS + 1)) / (blocks @ blocks or 1)
    return float(np.sqrt(1 + 2 * correlation)) if correlation > np.sqrt(LAGS / len(blocks)) else 1.0


def _trends(market: np.ndarray, block: int) -> bool:
    path = np.cumsum(market - market.mean())
    long, short = (np.mean((path[bars:] - path[:-bars]) ** 2) / bars for bars in (4 * block, block // 4))
    return bool(long > TRENDING * short)


def unseen_risk(bets: np.ndarray, own: np.ndarray, market: np.ndarray, *, centred: bool = False) -> float:
    """The factor where the bars that were bet on were calm by luck.

    A strategy that sits out a few bars of a market that rises in rare jumps usually misses none, and
    looks both good and safe. No resample of those bars can know better, but the market's other bars do.
    So where the strategy's exposure is plain from its return, a bet is charged the market's mean risk,
    up to the shortfall that chance could explain: a larger one means that calm bars were really chosen.

    `centred` measures risk around the market's drift while short, flat or long, since a steep drift in
    the bars held would pass for risk and hide how calm they were.
    """
    moved = market != 0
    if not own[moved].any():
        return 1.0
    total, bets, own, market = bets @ bets, bets[moved], own[moved], market[moved]
    exposure = own / market
    usual = np.median(exposure[own != 0])
    # Plain means flat, as usual, or as on the bar before. A ratio of unrelated returns is seldom any of these.
    plain = np.any([np.abs(exposure - level) < 0.05 * abs(usual) for level in (0, usual, np.roll(exposure, 1))], axis=0)
    side = np.sign(exposure).astype(int) + 1
    drift = np.bincount(side, market)[side] / np.bincount(side)[side] if centred else 0
    weight, risk = (bets / market)[plain] ** 2, (market - drift) ** 2
    shortfall = weight @ (risk.mean() - risk[plain])
    chance = 2 * risk.std() * np.sqrt(weight @ weight)
    return float(np.sqrt(1 + np.clip(shortfall, 0, chance) / (total or 1)))
