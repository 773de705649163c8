"""`walk_forward` and `run`: train on the past, trade the next segment, and so on, in one continuous Backtrader run."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

from btdqn.errors import SettingsError
from btdqn.progress import Stages
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.defaults import with_network, with_task
from btdqn.settings import Settings
from btdqn.studies.backtesting import add_baselines, prepare
from btdqn.studies.diagnostics import findings
from btdqn.studies.diagnostics.judging import judge
from btdqn.studies.diagnostics.robustness import robustness_checks
from btdqn.studies.engines import Record, Schedule, benchmark_of, check_columns, through_backtrader
from btdqn.studies.market import Data, Market, with_own_columns
from btdqn.studies.own_strategies import OwnStrategy, baselines_of
from btdqn.studies.result import Result
from btdqn.studies.terms.backtest import Terms
from btdqn.studies.terms.costs import Costs
from btdqn.studies.terms.counts import check_counts
from btdqn.studies.terms.folding import FOLDING_OPTIONS, FOLDS, Folding
from btdqn.studies.training import synthetic_source, train_with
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
    data, others = with_own_columns(data, options), baselines_of(baselines)
    folding, settings = split_options(preset, options)
    check_counts(seeds=seeds, trials=trials)
    market, pool = Market.of(data, settings).against(benchmark), Workers.of(workers)
    spans, shared = folding.spans(market, settings), pool.share(market)
    costs = Costs.of(settings, market.prices, spans[0][1])
    if benchmark is not None:
        benchmark_of(market, spans[0][1], costs, None)  # refuses one that is too short before the training
    if folding.retrain:  # the first agent's settings hold for all, as in a paper run
        settings = with_network(settings, len(market.names), len(market[spans[0][0]]), market.bar_seconds)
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

    for schedule in schedules:
        check_columns(market, schedule)
    backtests = [partial(through_backtrader, shared, schedule, costs) for schedule in schedules]
    records = pool.run(backtests, progress and partial(progress, "Backtesting"))
    asked = len(spans) if folding.retrain else folding.folds or FOLDS
    notes = [f"There are too few bars for {asked} folds, so it used {len(spans)}."] * (len(spans) < asked)
    notes += findings.spread_notes(settings, costs)
    if kept:
        whose = "the folds' agents" if len(spans) > 1 else "an agent trained on the early bars"
        notes.append(
            f"The figures describe {whose}, not the saved agent, which learned from all the bars; {kept.stance}."
        )
    facts = {"trials": trials, "notes": notes, "preset": preset, "folding": folding.as_dict() | {"folds": len(spans)}}
    return _concluded(market, schedules, records, facts, kept, others, pool if thorough else None)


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
    others = baselines_of(options.pop("baselines", ()))
    own = {key: options.get(key) for key in ("columns", "watch", "delay")}
    terms = Terms.of({"trials": trials, "benchmark": options.pop("benchmark", None), **own})
    training_data = with_own_columns(data if train_on is None else train_on, options)
    settings = Settings().updated(preset, **options)
    check_counts(seeds=seeds)
    source = synthetic_source(training_data) or Market.of(training_data, settings)
    settings = with_task(settings, len(source.names))
    market = terms.market(data, settings, source.names)
    shared = pool.share(source)
    jobs = [partial(train_with, shared, settings.updated(seed=settings.seed + offset)) for offset in range(seeds)]
    agents = pool.run(jobs, progress and partial(progress, "Training"))
    _, schedules, costs, facts = zip(*(prepare(agent, market, Terms(trials=trials)) for agent in agents), strict=True)
    shared = pool.share(market)
    records = pool.run([partial(through_backtrader, shared, schedule, costs[0]) for schedule in schedules])
    return _concluded(market, schedules, records, facts[0] | {"preset": preset}, agents[0], others, pool)


def _concluded(
    market: Market,
    schedules: Sequence[Schedule],
    records: Sequence[Record],
    facts: dict[str, Any],
    kept: Agent | None,
    baselines: Sequence[OwnStrategy],
    pool: Workers | None,
) -> Result:
    """The result of a schedule and a record for each seed. With a `pool`, it is thorough."""
    result, costs = judge(market, schedules[0], records[0], facts, records[1:]), records[0].costs
    result.agent = kept
    if len(records) > 1:
        _add_seeds(result, schedules, records)
    if pool:
        result.facts |= robustness_checks(market, schedules[0], result, costs, pool)
    add_baselines(result, market, costs, baselines)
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
        for schedule, own in zip(schedules, map(Record.figures, records), strict=True)
    ]
    last = {f"seed {schedule[-1][1].settings.seed}": schedule[-1][1] for schedule in schedules}
    result.agents = last if len(schedules[0]) == 1 else result.agents | dict(list(last.items())[1:])
