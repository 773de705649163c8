"""`walk_forward` and `run`: train on the past, trade the next segment, and so on, in one continuous Backtrader run."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from btdqn.analyzers.samples import check_count
from btdqn.errors import DataError, SettingsError
from btdqn.progress import Stages
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.defaults import fewest_bars, with_network, with_task
from btdqn.settings import Settings
from btdqn.studies import findings
from btdqn.studies.backtesting import check_counts, judge, prepare
from btdqn.studies.engines import Costs, Record, Schedule, through_backtrader
from btdqn.studies.market import Data, Market
from btdqn.studies.result import Result
from btdqn.studies.robustness import robustness_checks
from btdqn.studies.training import synthetic_source, train_with
from btdqn.studies.workers import Workers

FEWEST_TEST_BARS = 100  # in a fold, before folds are merged


@dataclass(frozen=True, kw_only=True)
class Folding:
    """How the bars are split."""

    folds: int = 5
    test_share: float | None = None  # of the bars; by default a half, or 0.3 for a single split
    rolling: bool = False  # train on as many bars as the first fold did, not on all so far
    gap: int = 0  # bars left out between training and test
    continuing: bool = False  # each fold's agent goes on from the last one's

    def __post_init__(self) -> None:
        check_counts(folds=self.folds)
        check_count("gap", self.gap, 0)
        if self.test_share is not None and not (isinstance(self.test_share, float) and 0 < self.test_share < 1):
            raise SettingsError(f"test_share must be between 0 and 1, not {self.test_share!r}.")

    def spans(self, market: Market, settings: Settings) -> list[tuple[slice, int]]:
        """For each fold, its training rows and the row of its first decision."""
        bars = len(market)
        first = bars - round(bars * (self.test_share or (0.5 if self.folds > 1 else 0.3)))
        needed = 2 if bars < 2 else fewest_bars(with_network(settings, len(market.names), first, market.bar_seconds))
        if self.test_share is None and needed + self.gap <= 0.8 * bars:
            first = max(first, needed + self.gap + 5)
        if first - self.gap < needed or bars - first < 2:
            raise DataError(
                f"Too few bars: of {bars}, {max(0, first - self.gap)} come before the test, and training needs "
                f"{needed}. Give a longer history."
            )
        count = max(1, min(self.folds, (bars - first) // FEWEST_TEST_BARS))
        starts = np.linspace(first, bars, count + 1)[:-1].round().astype(int).tolist()
        return [(slice(start - first if self.rolling else 0, start - self.gap), start) for start in starts]


FOLDING_OPTIONS = {field.name for field in fields(Folding)}


def walk_forward(
    data: Data,
    *,
    preset: str | None = None,
    seeds: int = 1,
    trials: int = 1,
    thorough: bool = False,
    keep: bool = False,
    workers: Workers | Executor | int | None = None,
    progress: Stages | None = None,
    **options: Any,
) -> Result:
    """Judge a way of training: each fold's agent trades only bars that come after all it has seen.

    Keywords are any setting, and `folds`, `test_share`, `rolling`, `gap` and `continuing`. `seeds` repeats it all:
    the verdict is on all of them together, and the figures stay those of `seed`. `trials` is the number of settings
    that were tried before these. `thorough` adds baselines, other fees and a bar of delay. `keep` also trains
    `result.agent` on all the bars.
    """
    folding, settings = split_options(preset, options)
    check_counts(seeds=seeds, trials=trials)
    market, pool = Market.of(data, settings), Workers.of(workers)
    spans, shared = folding.spans(market, settings), pool.share(market)
    runs = [settings.updated(seed=settings.seed + offset) for offset in range(seeds)]

    rows = [train for train, _ in spans]
    whole = [slice(None)] * keep
    chains = [(run, rows + whole * (run is runs[0])) for run in runs]
    if not folding.continuing:
        chains = [(run, [train]) for run, trains in chains for train in trains]
    jobs = [partial(train_chain, shared, run, trains) for run, trains in chains]
    agents = [agent for chain in pool.run(jobs, progress and partial(progress, "Training")) for agent in chain]
    kept = agents.pop(len(spans)) if keep else None
    schedules = [
        [(start, agent) for (_, start), agent in zip(spans, agents[n * len(spans) :], strict=False)]
        for n in range(seeds)
    ]

    costs = Costs.of(settings, market.prices, spans[0][1])
    backtests = [partial(through_backtrader, shared, schedule, costs) for schedule in schedules]
    records = pool.run(backtests, progress and partial(progress, "Backtesting"))
    notes = [f"There are too few bars for {folding.folds} folds, so it used {len(spans)}."] * (
        len(spans) < folding.folds
    )
    notes += findings.spread_notes(settings, costs)
    if kept:
        whose = "the folds' agents" if len(spans) > 1 else "an agent trained on the early bars"
        notes.append(
            f"The figures describe {whose}, not the saved agent, which learned from all the bars; {kept.stance}."
        )
    facts = {"trials": trials, "notes": notes, "preset": preset, "folding": vars(folding) | {"folds": len(spans)}}
    result = judge(market, schedules[0], costs, records[0], facts, records[1:])
    result.agent = kept
    if seeds > 1:
        _add_seeds(result, schedules, records)
    if thorough:
        result.facts |= robustness_checks(market, schedules[0], costs, result, pool)
    return result


def run(data: Data, *, train_on: "Data | None" = None, **options: Any) -> Result:
    """All that `btdqn run` does: a thorough `walk_forward`, with its keywords, and an agent to keep.

    With `train_on`, or on a synthetic market, which has fresh paths to learn from, one agent is tested on all of
    `data`; a synthetic market is walked forward only if asked for `folds`.
    """
    folded = options.keys() & FOLDING_OPTIONS
    if train_on is not None and folded:
        raise SettingsError(f"{min(folded)} does not go with train_on, whose one agent is tested on all the bars.")
    if train_on is None and (folded or not synthetic_source(data)):
        return walk_forward(data, thorough=True, keep=True, **options)
    preset, seeds, trials = options.pop("preset", None), options.pop("seeds", 1), options.pop("trials", 1)
    pool, progress = Workers.of(options.pop("workers", None)), options.pop("progress", None)
    settings = Settings().updated(preset, **options)
    check_counts(seeds=seeds, trials=trials)
    training_data = data if train_on is None else train_on
    source = synthetic_source(training_data) or Market.of(training_data, settings)
    settings = with_task(settings, len(source.names))
    market = Market.of(data, settings, source.names)
    shared = pool.share(source)
    jobs = [partial(train_with, shared, settings.updated(seed=settings.seed + offset)) for offset in range(seeds)]
    agents = pool.run(jobs, progress and partial(progress, "Training"))
    _, schedules, costs, facts = zip(*(prepare(agent, market) for agent in agents), strict=True)
    shared = pool.share(market)
    records = pool.run([partial(through_backtrader, shared, schedule, costs[0]) for schedule in schedules])
    result = judge(market, schedules[0], costs[0], records[0], facts[0] | {"trials": trials}, records[1:])
    result.agent, result.facts["preset"] = agents[0], preset
    if seeds > 1:
        _add_seeds(result, schedules, records)
    result.facts |= robustness_checks(market, schedules[0], costs[0], result, pool)
    return result


def train_chain(market: Market, settings: Settings, spans: Sequence[slice]) -> list[Agent]:
    """An agent for each span of rows, each going on from the one before."""
    agents: list[Agent] = []
    for rows in spans:
        agents.append(train_with(market[rows], settings, agents[-1] if agents else None))
    return agents


def split_options(
    preset: str | None, options: dict[str, Any], base: Settings | None = None
) -> tuple[Folding, Settings]:
    folding = Folding(**{name: value for name, value in options.items() if name in FOLDING_OPTIONS})
    return folding, (base or Settings()).updated(
        preset, **{name: value for name, value in options.items() if name not in FOLDING_OPTIONS}
    )


def _add_seeds(result: Result, schedules: Sequence[Schedule], records: Sequence[Record]) -> None:
    result.facts["seeds"] = [
        {"seed": schedule[0][1].settings.seed, "folds_held": sum(agent.holds for _, agent in schedule), **own}
        for schedule, own in zip(schedules, map(findings.figures, records), strict=True)
    ]
    last = {f"seed {schedule[-1][1].settings.seed}": schedule[-1][1] for schedule in schedules}
    result.agents = last if len(schedules[0]) == 1 else result.agents | dict(list(last.items())[1:])
