"""The flaws that could have made a lead, each with the gains that would be owed to it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from btdqn.rl_core.market.panel import HIGH, LOW
from btdqn.rl_core.market.spreads import half_spreads
from btdqn.studies.audit import correlations, misprints
from btdqn.studies.audit.correlations import shifted, standardised
from btdqn.studies.audit.lead import Lead

# Of the gain before costs. Planted edges of several bars lose up to 0.45 by waiting one, and flaws 0.75 or more.
PROMPT_FILLS = 2 / 3
SPREAD_BARS = 1000  # over which a spread is taken to stay the same
NEARLY = 5  # times the tolerance of a straight line: this far, chance spreads closes evenly to within 2%


class Suspect(NamedTuple):
    gains: np.ndarray  # (bars, assets)
    reason: str  # a clause on where the lead comes from, and a sentence on what to do


def _top(lead: Lead, gains: np.ndarray) -> tuple[int, str, str]:
    """The asset with the most of these gains, its name, and the time of its largest."""
    asset = int(gains.sum(axis=0).argmax())
    time = np.datetime64(int(lead.prices.times[gains[:, asset].argmax()]), "ns").astype("datetime64[m]")
    return asset, lead.prices.names[asset], str(time).removesuffix("T00:00").replace("T", " ")


def _misprinted(lead: Lead, mask: np.ndarray, what: str, fix: str) -> Suspect:
    gains = lead.made_on(mask)
    _, name, time = _top(lead, gains)
    return Suspect(gains, f"the lead was made around {what}, such as those of {name} near {time}. {fix}")


def longer_bars(lead: Lead) -> Suspect:
    what = "bars that span many of their neighbours"
    return _misprinted(lead, misprints.longer_bars(lead.prices), what, "Keep bars of one size only.")


def bad_ticks(lead: Lead) -> Suspect:
    what = "prices that jump away and straight back"
    return _misprinted(lead, misprints.bad_ticks(lead.prices), what, "Mend these bad ticks, or use another source.")


def straight_lines(lead: Lead) -> Suspect:
    """A trend follower earns on moves that are alike by chance, and as much on those that are nearly alike."""
    exact, loose = (misprints.straight_lines(lead.prices, slack) for slack in (1, NEARLY))
    beyond_chance = (exact - (loose & ~exact) / (NEARLY - 1)) * ~lead.is_wave
    gains = lead.made_on(beyond_chance)
    counts = gains.sum() > 3 * np.linalg.norm(gains)  # standard errors
    fix = "Use bars as they were traded, with no interpolated gaps and no Renko bricks."
    return _misprinted(lead, beyond_chance * counts, "prices that lie on a straight line", fix)


def other_clocks(lead: Lead) -> Suspect:
    # All the bars show a slight lag best, and the tested ones a lag that began late.
    found = np.array([correlations.lead_lag(prices) for prices in (lead.history, lead.prices)])
    strength, lags = np.where(found[0, 0] > found[1, 0], found[0], found[1])
    gains = lead.made_on(strength > 0)
    asset, name, _ = _top(lead, gains)
    return Suspect(
        gains,
        f"the assets' clocks seem to differ, as {name} follows the rest at a lag of {lags[asset]:.0f} (correlation "
        f"{strength[asset]:.2f}). Give all bars one zone (--tz), the same hours, and stamps at the same end.",
    )


def smoothing(lead: Lead) -> Suspect:
    strength = correlations.foretold(lead.coming, 8)[0] * ~lead.is_wave
    gains = lead.made_on(strength > 0)
    asset, name, _ = _top(lead, gains)
    return Suspect(
        gains,
        f"the prices of {name} seem smoothed or stale, as each move carries on the last ones (correlation "
        f"{strength[asset]:.2f}). Use prices that were traded, not averages, Heikin-Ashi candles or an index.",
    )


def bounce(lead: Lead) -> Suspect:
    """Estimators miss most of a spread where trades stay on one side of it for a while."""
    strength, forecast = correlations.foretold(lead.coming, 2)  # a slower return to the mean may be real
    gains = ((lead.after - lead.usual) * forecast - lead.turnover * lead.half_spread) * (strength < 0)
    asset, name, _ = _top(lead, gains)
    return Suspect(
        gains,
        f"the lead comes from moves of {name} that are undone at once (correlation {strength[asset]:.2f}), as between "
        "bid and ask. Give half the spread as --slippage (slippage=), or use longer bars.",
    )


def unpaid_spread(lead: Lead) -> Suspect:
    examined = lead.prices.take(lead.examined)
    edges = np.linspace(0, len(examined), max(1, len(examined) // SPREAD_BARS) + 1).astype(int)
    unpaid = np.zeros_like(lead.turnover)
    for first, stop in pairwise(edges):
        beyond = half_spreads(examined[first:stop]) - lead.half_spread[first:stop, lead.examined].mean(axis=0)
        unpaid[first:stop] = lead.on_all_assets(np.maximum(beyond, 0))
    gains = lead.turnover * unpaid
    asset, name, _ = _top(lead, gains)
    half = round((unpaid + lead.half_spread)[:, asset].max(), 5)
    return Suspect(
        gains,
        f"the tested bars of {name} show a spread of up to {2 * half:.3%}, and the lead does not survive paying it. "
        f"Test with --slippage {half:g} (slippage=).",
    )


def stale_opens(lead: Lead) -> Suspect:
    """A fill at the very price that prompted it. What a column of the user's foretells is another matter."""
    stale = misprints.stale_opens(lead.prices)
    gains = lead.made_by_prompt_fills(stale)
    counts = gains.sum() > PROMPT_FILLS * lead.timing.sum() and (
        not lead.prices.columns or _prompted_by_prices(lead, stale)
    )
    return Suspect(
        gains * counts,
        f"the lead is gone if orders fill a bar later, and the opens of {_top(lead, gains)[1]} only repeat a close, so "
        "nothing shows that those fills could be had. Use bars with true opens, or shorter ones.",
    )


def _prompted_by_prices(lead: Lead, mask: np.ndarray) -> bool:
    """Whether the last bar's prices foretold most of what its trades gained on their first bar."""
    bars, past = lead.prices.bars, standardised(correlations.known_returns(lead.prices))
    wicks = np.log(bars[:, HIGH] * bars[:, LOW] / lead.opens / lead.prices.close)
    inputs = [past, shifted(past, 1), correlations.of_the_others(past), shifted(standardised(wicks), 1)]
    coming, trades = standardised(lead.coming), (lead.after - lead.before) * mask
    return bool((trades * correlations.fitted(coming, inputs)).sum() > (trades * coming).sum() / 2)


# The plainest cause comes first, since one flaw often shows as another too.
SUSPECTS = (longer_bars, bad_ticks, other_clocks, straight_lines, smoothing, unpaid_spread, bounce, stale_opens)
