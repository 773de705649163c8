"""When bars end, and when the next one is due."""

import pandas as pd

from btdqn.feeds.clock import DAY, MONTH, bar_size

WEEK = 7 * DAY
RECENT = 4  # weeks or days, from which the hours of a market are read
MOST_PARTS = 50_000  # four weeks of minutes


def bar_ends(index: pd.DatetimeIndex, size: pd.Timedelta, *, earliest: bool = False) -> pd.DatetimeIndex:
    """A stamp is its bar's start, but weeks and months may be stamped with their last day.

    A Sunday may begin a week or end it. That gives the later end, unless the `earliest` is asked for.
    """
    if size < DAY:
        return index + size
    days = index.tz_localize(None).normalize()
    if size >= MONTH and (days.day <= 4).mean() > 0.5:  # the first, or after a long weekend
        ends = days - pd.to_timedelta(days.day - 1, "D") + pd.DateOffset(months=size // MONTH)
    else:
        begins_week = size < MONTH and days.day_of_week.isin([0] if earliest else [0, 6]).mean() > 0.5
        ends = days + (size if size < WEEK or begins_week else DAY)
    return ends.tz_localize(index.tz, ambiguous=[True] * len(ends), nonexistent="shift_forward")


def next_due(index: pd.DatetimeIndex) -> pd.Timestamp:
    """When the bar after the last will have ended, if the market keeps the hours of its recent weeks."""
    size, wall = bar_size(index[-1000:]), index.tz_localize(None)
    wall = wall.normalize() if size >= DAY else wall
    if size >= WEEK:
        step = pd.DateOffset(months=size // MONTH) if size >= MONTH else size
        return bar_ends(index[-12:], size)[-1] + step
    period = next(one for one in (WEEK, DAY, size) if wall[-1] - wall[0] >= one or one is size)
    recent = wall[wall >= wall[-1] - RECENT * period]
    wait = period - ((wall[-1] - recent) % period).max()
    return (wall[-1] + max(wait, size) + size).tz_localize(index.tz, ambiguous=True, nonexistent="shift_forward")


def lacks_parts(joined: pd.DatetimeIndex, parts: pd.DatetimeIndex, size: pd.Timedelta) -> bool:
    """Whether the last of some joined bars is still to get more of its `parts`."""
    parts = parts[-MOST_PARTS:]
    return len(parts) > 1 and next_due(parts) - bar_size(parts) < bar_ends(joined[-12:], size)[-1]
