"""What a strategy did, where that decides whether a test of its returns means anything."""

import numpy as np

from btdqn.analyzers.metrics import riskless
from btdqn.analyzers.significance.bootstrap import FEWEST_BARS

NEGLIGIBLE = 0.1  # a gap in Sharpe ratio under this share of one ratio's own standard error
MOSTLY_FLAT = 0.25  # of the bars in the market
FEWEST_SPELLS = 20
ENTRY_BARS = 10  # in which a holder may still be retrying a refused purchase
CLOSE, LOOSE = 0.05, 0.3  # tracking error, as a share of the strategy's own risk


def invested_bars(own: np.ndarray, other: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
    """Whether the strategy was in the market, bar by bar: from its units held, or else from its returns."""
    if units is not None:
        return (units != 0).any(axis=1)
    # A bar in which no price moved does not end a spell.
    return (own != 0)[(own != 0) | (other != 0)] if other.any() else own != 0


def only_held(own: np.ndarray, other: np.ndarray, units: np.ndarray | None = None) -> bool:
    """Whether the strategy is its benchmark, with more or less cash beside it."""
    settled = min(ENTRY_BARS, len(own) // 2)
    if not own.any() or not invested_bars(own, other, units)[settled + 1 :].all():
        return False
    untouched = units is not None and (units[-1] > 0).all() and (units[settled + 1 :] == units[-1]).all()
    if not untouched and len(own) < FEWEST_BARS and not np.allclose(own, other, rtol=CLOSE, atol=0):
        return False  # a few returns are always close to some multiple of the benchmark's
    with np.errstate(all="ignore"):
        # Fixed units gain a fixed multiple of the benchmark's money; a fixed weight, of its return.
        relative_value = np.cumprod(np.append(1, (1 + other[:-1]) / (1 + own[:-1])))
        own = own[settled:]
        for holder in (other * relative_value)[settled:], other[settled:]:
            multiple = own @ holder / (holder @ holder)
            stray = (own - multiple * holder) / np.linalg.norm(own)
            tracking = np.linalg.norm(stray)
            if multiple > 0 and (tracking < LOOSE if untouched else tracking < CLOSE and abs(stray.sum()) < NEGLIGIBLE):
                return True
    return False


def obstacle(own: np.ndarray, other: np.ndarray, units: np.ndarray | None = None) -> str | None:
    """Why no test can be trusted on these returns, if none can."""
    if len(own) < FEWEST_BARS:
        return f"the test needs {FEWEST_BARS} bars and has {len(own)}"
    if riskless(own) or riskless(other):
        return "a return that never varies has no Sharpe ratio"
    invested = invested_bars(own, other, units)
    spells = int(np.count_nonzero(np.diff(invested.astype(int), prepend=0) > 0))
    if 0 < spells < FEWEST_SPELLS and invested.mean() < MOSTLY_FLAT:
        return (
            f"the strategy was in the market for {invested.mean():.1%} of the bars, in {spells} "
            f"spell{'s' * (spells > 1)}, and it takes {FEWEST_SPELLS} spells to tell skill from luck"
        )
    return None
