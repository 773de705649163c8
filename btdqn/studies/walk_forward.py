"""`walk_forward` and `run`: train on the past, trade the next segment, and so on, in one continuous Backtrader run."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

from btdqn.errors import SettingsError, setting
from btdqn.feeds.market import Data, Market
from btdqn.progress import Stages
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.defaults import with_network, with_task
from btdqn.settings import Settings
from btdqn.studies.backtesting import add_baselines, prepare
from btdqn.studies.diagnostics.judging import judge, with_training
from btdqn.studies.diagnostics.robustness import robustness_checks
from btdqn.studies.engines import Schedule, check_columns, through_backtrader
from btdqn.studies.own_strategies import OwnStrategy, baselines_of
from btdqn.studies.result import Result
from btdqn.studies.terms.backtest import BacktestOptions
from btdqn.studies.terms.counts import check_counts
from btdqn.studies.terms.folding import FOLDING_OPTIONS, FOLDS, split_folding
from btdqn.studies.terms.trading import Terms
from btdqn.studies.training import READING, check_used, synthetic_source, train_with, training_source, with_inputs
from btdqn.workers import Workers


def walk_forward(
    data: Data,
    *,
    preset: str | None = None,
    seeds: int = 1,
    trials: int = 1,
    thorough: bool = False,
    keep: bool = False,
    benchmark: Any = None,
    baselines: Any = (),
    workers: Workers | Executor | int | None = None,
    progress: Stages | None = None,
    **options: Any,
) -> Result:
    """Judge a way of training: each fold's agent trades only bars that come after all it has seen.

    Keywords are those of `train`, and the fields of `Folding`. `seeds` repeats it all: the verdict is on all of them
    together, and the figures stay those of `seed`. `trials` is the number of settings that were tried before these.
    `thorough`, `benchmark` and `baselines` are as in `backtest`. `keep` also trains `result.agent` on all the bars.
    """
    others = baselines_of(baselines)
    folding, options = split_folding(options)
    check_counts(seeds=seeds, trials=trials)
    assets, settings = with_inputs(data, preset, options)
    market = Market.of(assets, settings).against(benchmark)
    spans = folding.spans(market, settings)
    check_used(settings, market, options)
    if benchmark is not None:
        Terms.of(market, settings, spans[0][1]).benchmark(spans[0][1])  # refuses one that is too short, before training
    if folding.retrain:  # the first agent's settings hold for all, as in a paper run
        settings = with_network(settings, len(market.names), len(market.index[spans[0][0]]), market.bar_seconds)

    rows = [train for train, _ in spans]
    chains = [(settings.updated(seed=settings.seed + offset), rows) for offset in range(seeds)]
    if keep:
        chains[0] = settings, [*rows, slice(None)]
    if not folding.continuing:
        chains = [(run, [train]) for run, trains in chains for train in trains]
    pool = Workers.of(workers)
    jobs = [partial(train_chain, pool.share(market), run, trains) for run, trains in chains]
    agents = [agent for chain in pool.run(jobs, progress and partial(progress, "Training")) for agent in chain]
    kept = agents.pop(len(spans)) if keep else None
    starts = [start for _, start in spans]
    schedules = [list(zip(starts, agents[n * len(spans) :], strict=False)) for n in range(seeds)]
    for schedule in schedules:
        check_columns(market, schedule)

    notes = []
    if len(spans) < (asked := len(spans) if folding.retrain else folding.folds or FOLDS):
        notes.append(f"There are too few bars for {asked} folds, so it used {len(spans)}.")
    if kept:
        whose = "the folds' agents" if len(spans) > 1 else "an agent trained on the early bars"
        notes.append(
            f"The figures describe {whose}, not the saved agent, which learned from all the bars; {kept.stance}."
        )
    facts = {"trials": trials, "notes": notes, "preset": preset, "folding": folding.as_dict() | {"folds": len(spans)}}
    terms = Terms.of(market, settings, starts[0], agents[0])
    return replace(_tested(terms, schedules, facts, others, pool, progress, thorough), agent=kept)


def run(data: Data, *, train_on: "Data | None" = None, **options: Any) -> Result:
    """All that `btdqn run` does: a thorough `walk_forward`, with its keywords, and an agent to keep.

    With `train_on`, or on a synthetic market, which has fresh paths to learn from, one agent is tested on all of
    `data`; a synthetic market is walked forward only if asked for `folds`.
    """
    folded = options.keys() & FOLDING_OPTIONS
    if train_on is not None and folded:
        raise SettingsError(
            f"{setting(min(folded))} does not go with {setting('train_on')}, whose one agent is tested on all the bars."
        )
    if train_on is None and (folded or not synthetic_source(data)):
        return walk_forward(data, thorough=True, keep=True, **options)
    return _trained_on(data if train_on is None else train_on, data, **options)


def _trained_on(
    training_data: Data,
    data: Data,
    *,
    preset: str | None = None,
    seeds: int = 1,
    trials: int = 1,
    benchmark: Any = None,
    baselines: Any = (),
    workers: Workers | Executor | int | None = None,
    progress: Stages | None = None,
    **options: Any,
) -> Result:
    others = baselines_of(baselines)
    check_counts(seeds=seeds, trials=trials)
    source, settings = training_source(training_data, preset, options)
    check_used(settings, source, options)
    settings = with_task(settings, len(source.names))
    reading: dict[str, Any] = {name: options.get(name) for name in READING}
    market = BacktestOptions(benchmark=benchmark, **reading).market(data, settings, source.names)
    pool = Workers.of(workers)
    jobs = [partial(train_with, pool.share(source), settings.updated(seed=settings.seed + n)) for n in range(seeds)]
    agents = pool.run(jobs, progress and partial(progress, "Training"))
    terms, schedules, facts = zip(*(prepare(agent, market, {"trials": trials}) for agent in agents), strict=True)
    return replace(_tested(terms[0], schedules, facts[0] | {"preset": preset}, others, pool, progress), agent=agents[0])


def _tested(
    terms: Terms,
    schedules: Sequence[Schedule],
    facts: dict[str, Any],
    baselines: Sequence[OwnStrategy],
    pool: Workers,
    progress: Stages | None,
    thorough: bool = True,
) -> Result:
    """The result of a schedule for each seed."""
    backtests = [partial(through_backtrader, pool.share(terms), schedule) for schedule in schedules]
    records = pool.run(backtests, progress and partial(progress, "Backtesting"))
    result = judge(terms, schedules[0], facts, records)
    if len(records) > 1:
        result.summary["seeds"] = [
            {"seed": schedule[0][1].settings.seed, "folds_held": sum(agent.holds for _, agent in schedule)}
            | record.figures()
            for schedule, record in zip(schedules, records, strict=True)
        ]
        result = with_training(result, schedules)
    if thorough:
        result.summary |= robustness_checks(terms, schedules[0], records[0], result, pool)
    add_baselines(result, terms, baselines)
    return result


def train_chain(market: Market, settings: Settings, spans: Sequence[slice]) -> list[Agent]:
    """An agent for each span of rows, each going on from the one before."""
    agents: list[Agent] = []
    for rows in spans:
        agents.append(train_with(market[rows], settings, agents[-1] if agents else None))
    return agents
