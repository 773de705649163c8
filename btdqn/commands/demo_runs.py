"""Two runs that need no network: a real market, and an allocation over a synthetic universe with a planted edge."""

from collections.abc import Iterator

import pandas as pd

from btdqn.feeds import read_bars, read_market
from btdqn.progress import Stages
from btdqn.studies.result import Result
from btdqn.studies.walk_forward import run

NAMES = REAL, PLANTED = "nasdaq", "planted-edge"  # of their folders


def demo(progress: Stages | None = None) -> Iterator[tuple[str, str, Result]]:
    """(folder name, title, result) of each."""
    from arch.data import nasdaq

    market = {"NASDAQ": read_bars(nasdaq.load())}
    yield REAL, "Real prices: the NASDAQ Composite, as the arch package ships it", run(market, progress=progress)
    planted = run(_ragged(_daily(bars=1000, seed=0)), train_on=_daily(bars=2000, seed=1), progress=progress)
    yield PLANTED, "A made-up market with a planted edge, as an allocation: real ones are not this kind", planted


def _daily(bars: int, seed: int) -> dict[str, pd.DataFrame]:
    """With a bar a day: hourly ones would compound to yearly figures in the millions."""
    market = read_market(f"synthetic:trend,assets=30,bars={bars},seed={seed}")
    days = pd.date_range("2000-01-01", periods=bars, freq="D")
    return {name: own.set_axis(days) for name, own in market.items()}


def _ragged(market: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Of every ten assets, one lists late and one ends early."""
    spans = [slice(300, None), slice(700), *[slice(None)] * 8]
    return {name: own.iloc[spans[n % 10]] for n, (name, own) in enumerate(market.items())}
