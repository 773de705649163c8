"""How a walk-forward splits the bars."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from btdqn.analyzers.samples import check_count
from btdqn.errors import DataError, SettingsError, flag, setting
from btdqn.feeds.market import Market
from btdqn.rl_core.defaults import fewest_bars, with_network
from btdqn.settings import Settings, suggestion
from btdqn.studies.terms.counts import check_counts
from btdqn.studies.terms.options import CALENDARS, MOST

FOLDS, FEWEST_TEST_BARS = 5, 100  # by default; folds with fewer bars are merged


def calendar_of(retrain: object) -> str:
    if (name := str(retrain).strip().lower()) not in CALENDARS:
        raise SettingsError(f"{setting('retrain')} cannot be {retrain!r}.{suggestion(retrain, CALENDARS)}")
    return name


def period_starts(index: pd.DatetimeIndex, retrain: str) -> np.ndarray:
    """The rows on which a new day, week, month, quarter or year begins."""
    return 1 + np.flatnonzero(np.diff(index.tz_localize(None).to_period(CALENDARS[retrain]).asi8))


@dataclass(frozen=True, kw_only=True)
class Folding:
    """How the bars are split."""

    folds: int | None = None
    retrain: str | None = None  # one of CALENDARS, in place of a number of folds
    test_share: float | None = None  # of the bars; by default a half, or 0.3 for a single split
    test_from: Any = None  # the time of the first decision, in place of a share
    rolling: bool = False  # train on as many bars as the first fold did, not on all so far
    gap: int = 0  # bars left out between training and test
    continuing: bool = False  # each fold's agent goes on from the last one's

    def __post_init__(self) -> None:
        check_counts(folds=FOLDS if self.folds is None else self.folds)
        check_count("gap", self.gap, 0)
        if self.test_share is not None and not (isinstance(self.test_share, float) and 0 < self.test_share < 1):
            raise SettingsError(f"{setting('test_share')} must be between 0 and 1, not {self.test_share!r}.")
        for one, other in (("folds", "retrain"), ("test_share", "test_from")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise SettingsError(
                    f"{setting(one)} and {setting(other)} say the same thing in two ways. Give one of them."
                )
        if self.retrain is not None:
            object.__setattr__(self, "retrain", calendar_of(self.retrain))

    def as_dict(self) -> dict[str, Any]:
        """Without what was not asked for."""
        given = vars(self) | {"folds": self.folds or FOLDS, "test_from": self.test_from and str(self.test_from)}
        return {name: value for name, value in given.items() if value or name not in ("retrain", "test_from")}

    def spans(self, market: Market, settings: Settings, *, merging: bool = False) -> list[tuple[slice, int]]:
        """For each fold, its training rows and the row of its first decision. `merging` joins short folds."""
        bars = len(market)
        first = bars - round(bars * (self.test_share or (0.3 if self.folds == 1 else 0.5)))
        first = first if self.test_from is None else market.row_of(self.test_from)
        needed = 2 if bars < 2 else fewest_bars(with_network(settings, len(market.names), first, market.bar_seconds))
        if self.test_share is None and self.test_from is None and needed + self.gap <= 0.8 * bars:
            first = max(first, needed + self.gap + 5)
        if first - self.gap < needed or bars - first < 2:
            raise DataError(
                f"Too few bars: of {bars}, {max(0, first - self.gap)} come before the test, and training needs "
                f"{needed}; the test needs 2. Give a longer history."
            )
        if self.retrain:
            starts = [first, *(row for row in period_starts(market.index, self.retrain).tolist() if row > first)]
            if len(starts) > MOST["folds"]:
                raise SettingsError(
                    f"Retraining {self.retrain} takes {len(starts):,} folds, over the limit of {MOST['folds']:,}. "
                    f"Retrain less often, or start the test later with {flag('test_from')}."
                )
        else:
            most = (bars - first) // (FEWEST_TEST_BARS if merging or self.folds is None else 1)
            starts = (
                np.linspace(first, bars, max(1, min(self.folds or FOLDS, most)) + 1)[:-1].round().astype(int).tolist()
            )
        return [(slice(start - first if self.rolling else 0, start - self.gap), start) for start in starts]


FOLDING_OPTIONS = {field.name for field in fields(Folding)}


def split_folding(options: Mapping[str, Any]) -> tuple[Folding, dict[str, Any]]:
    """The folding that some keywords ask for, and the other keywords."""
    folding = Folding(**{name: value for name, value in options.items() if name in FOLDING_OPTIONS})
    return folding, {name: value for name, value in options.items() if name not in FOLDING_OPTIONS}
