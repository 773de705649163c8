"""The bars that episodes run on: one history, or many fresh paths laid end to end."""

from collections.abc import Callable

import numpy as np

from btdqn.rl_core.defaults import with_schedule
from btdqn.rl_core.market.inputs import lookback
from btdqn.rl_core.market.panel import Panel
from btdqn.settings import Settings

Draw = Callable[[np.random.Generator, int, int], Panel]  # (rng, paths, bars): that many paths, one after another

DRAWN_BARS = 20_000  # what a synthetic market counts as when the schedule is worked out
MOST_DRAWN = 2_000_000  # bars; past that, paths are used again


def lay_out(
    source: Panel | Draw, settings: Settings, rng: np.random.Generator
) -> tuple[Settings, Panel, np.ndarray, np.ndarray | None]:
    """The schedule, all the bars, the rows (first, stop) at which each path can act, and where paths end."""
    first = lookback(settings)
    if isinstance(source, Panel):
        # A step's reward reaches the open of the bar after next.
        return (
            with_schedule(settings, len(source.names), len(source)),
            source,
            np.array([[first, len(source) - 2]]),
            None,
        )
    bars = max(DRAWN_BARS, settings.episode_bars) + first + 2
    settings = with_schedule(settings, len(source(rng, 1, 2).names), bars, fresh=True)
    length = first + settings.episode_bars + 2
    count = max(1, min(int(settings.episodes or 1), MOST_DRAWN // length))
    starts = np.arange(count) * length
    joins = np.arange(count * length) % length == length - 1
    return settings, source(rng, count, length), np.c_[starts + first, starts + length - 2], joins


def episode_starts(paths: np.ndarray, settings: Settings, rng: np.random.Generator, drawn: bool) -> np.ndarray:
    """The row at which each episode begins. On a history, pass after pass tiles the bars in random order."""
    length, episodes = settings.episode_bars, int(settings.episodes or 1)
    if drawn:
        return np.resize(paths[:, 0], episodes)
    first, stop = paths[0]
    tiles = np.linspace(first, stop - length, -(-(stop - first) // length)).round().astype(np.int64)
    return np.concatenate([rng.permutation(tiles) for _ in range(-(-episodes // len(tiles)))])[:episodes]
