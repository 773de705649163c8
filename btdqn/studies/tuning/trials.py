"""One trial of a study: a walk-forward with its settings, cut short if it is going badly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from btdqn import analyzers
from btdqn.errors import BtdqnError
from btdqn.feeds.market import Market
from btdqn.settings import Settings
from btdqn.studies.engines import check_columns, through_backtrader, through_simulator
from btdqn.studies.record import Record
from btdqn.studies.terms.trading import Terms
from btdqn.studies.training import train_with
from btdqn.studies.tuning.space import with_trial

COMPLETE, PRUNED, FAILED = "complete", "pruned", "failed"
FEWEST_FOLDS, FEWEST_COMPLETED = 2, 5  # before a trial may be pruned
TIE = 1e-9  # agents that only hold score the same but for rounding


@dataclass(frozen=True, eq=False)
class Trial:
    number: int
    settings: dict[str, Any]  # the searched ones
    state: str
    sharpe: float | None = None
    steps: list[float] = field(default_factory=list)  # the Sharpe ratio so far, after each fold but the last
    returns: np.ndarray | None = None  # of every scored bar
    error: str | None = None
    held: bool | None = None  # whether all its agents only held; earlier releases did not record it


@dataclass(frozen=True)
class TrialSettings:
    """What all the trials of a study share."""

    settings: Settings
    spans: list[tuple[slice, int]]  # for each fold, its training rows and the row of its first decision
    continuing: bool


def pruning_thresholds(earlier: Sequence[Trial]) -> list[float]:
    """For each fold, the Sharpe ratio so far under which a trial is pruned: the median of the completed trials'."""
    steps = [trial.steps for trial in earlier if trial.state == COMPLETE]
    return np.median(steps, axis=0).tolist() if len(steps) >= FEWEST_COMPLETED else []


def run_trial(
    market: Market, common: TrialSettings, number: int, changes: dict[str, Any], thresholds: Sequence[float]
) -> Trial:
    """A pruned trial trains no more agents. Its last one trades on to the end, so all trials cover the same bars."""
    steps: list[float] = []
    try:
        settings = with_trial(common.settings, changes)
        market = market.only(settings.columns)
        (rows, start), *later = common.spans
        schedule = [(start, train_with(market[rows], settings))]
        terms = Terms.of(market, settings, *schedule[0])
        for fold, (rows, start) in enumerate(later, 1):
            steps.append(_sharpe(through_simulator(terms.until(start + 1), schedule)))
            if thresholds and fold >= FEWEST_FOLDS and steps[-1] < thresholds[fold - 1] - TIE:
                break
            earlier = schedule[-1][1] if common.continuing else None
            schedule.append((start, train_with(market[rows], settings, earlier)))
        check_columns(market, schedule)
        record = through_backtrader(terms, schedule)
    except BtdqnError as error:  # settings that clash with each other, or need more bars
        return Trial(number, changes, FAILED, error=str(error))
    state = COMPLETE if len(schedule) == len(common.spans) else PRUNED
    returns = analyzers.bar_returns(record.equity).to_numpy(np.float32)
    return Trial(number, changes, state, _sharpe(record), steps, returns, held=all(a.holds for _, a in schedule))


def _sharpe(record: Record) -> float:
    return record.figures()["sharpe"] or 0.0
