"""The bars that the stand-ins serve."""

import pandas as pd

from btdqn.feeds import fetch
from tests.feeds.samples import random_bars

HOURS = random_bars(2600, "h", "2024-01-01", "UTC")
NOW = HOURS.index[2500] + pd.Timedelta(minutes=20)
DONE = HOURS.iloc[:2500]
DAYS = random_bars(120, "B", "2024-01-02 09:00", "Asia/Tokyo")
DATED = DAYS.set_axis(DAYS.index.tz_localize(None).normalize())


def milliseconds(stamp):
    return stamp.value // 10**6


def hourly(venue="binance", start="2024-01-01", **options):
    return fetch(f"{venue}:BTC/USDT", interval="1h", start=start, **options)
