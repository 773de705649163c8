"""Two runs that need no network: a real market, and a synthetic one with a planted edge."""

from collections.abc import Iterator

from btdqn.feeds import read_bars
from btdqn.progress import Stages
from btdqn.studies.result import Result
from btdqn.studies.walk_forward import run

NAMES = REAL, PLANTED = "nasdaq", "planted-edge"  # of their folders


def demo(progress: Stages | None = None) -> Iterator[tuple[str, str, Result]]:
    """(folder name, title, result) of each."""
    from arch.data import nasdaq

    market = {"NASDAQ": read_bars(nasdaq.load())}
    yield REAL, "Real prices: the NASDAQ Composite, as the arch package ships it", run(market, progress=progress)
    planted = run("synthetic:trend,bars=10000", short=True, progress=progress)
    yield PLANTED, "A made-up market with a planted edge: real ones are not this kind", planted
