"""`backtest` and `simulate`: an agent on bars, from the first one that it may fairly be judged on; or any strategy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from btdqn.errors import DataError, SettingsError, setting
from btdqn.feeds.clock import time_name
from btdqn.feeds.market import Data, Market
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.market.landmarks import rows_seen
from btdqn.strategies.schedule import AgentLike, as_schedule, bar_size_complaint
from btdqn.studies.diagnostics.judging import judge, judge_strategy
from btdqn.studies.diagnostics.robustness import robustness_checks, under_other_fees
from btdqn.studies.engines import Schedule, check_columns, through_backtrader
from btdqn.studies.own_strategies import OwnStrategy, StrategyLike, baselines_of, is_strategy
from btdqn.studies.result import UNSEEN, Result
from btdqn.studies.terms.backtest import BacktestOptions
from btdqn.studies.terms.trading import Terms, split_costs
from btdqn.studies.training import with_inputs
from btdqn.workers import Workers


def backtest(
    agent: "AgentLike | Mapping[Any, AgentLike] | StrategyLike",
    data: Data,
    *,
    params: Mapping[str, Any] | None = None,
    baselines: Any = (),
    thorough: bool = False,
    workers: Workers | int | None = None,
    **options: Any,
) -> Result:
    """Run an agent, a `{start: agent}` schedule, or any Backtrader strategy with its `params`, through Backtrader.

    The other keywords are the cost settings and the fields of `BacktestOptions`. A strategy also takes `eligible`.
    `baselines` are Backtrader strategies to set beside it. `thorough` adds other fees and, for agents, simple rules
    and a bar of delay.
    """
    others = baselines_of(baselines)
    if is_strategy(agent):
        terms, result = _of_strategy(OwnStrategy.of(agent, params), data, options, thorough)
    else:
        if params:
            raise SettingsError("params are those of a Backtrader strategy. An agent has its settings from training.")
        terms, schedule, facts = prepare(agent, data, options)  # type: ignore[arg-type]
        record = through_backtrader(terms, schedule)
        result = judge(terms, schedule, facts, [record])
        if thorough:
            result.summary |= robustness_checks(terms, schedule, record, result, Workers.of(workers))
    add_baselines(result, terms, others)
    return result


def simulate(agent: AgentLike | Mapping[Any, AgentLike], data: Data, **options: Any) -> Result:
    """The numbers of `backtest`, from the simulator."""
    terms, schedule, facts = prepare(agent, data, options)
    return judge(terms, schedule, facts | {"engine": "simulator"})


def add_baselines(result: Result, terms: Terms, strategies: Sequence[OwnStrategy]) -> None:
    summary = result.summary
    for strategy in reversed(strategies):
        record, notes = strategy.trade(terms, len(terms.market) - len(result.equity))
        summary["baselines"] = {strategy.name: record.figures()} | summary.get("baselines", {})
        summary["notes"] += notes
        if len(record.equity) < len(result.equity):
            summary["notes"].append(f"{strategy.name} begins only on {time_name(record.equity.index[0])}.")


def _of_strategy(strategy: OwnStrategy, data: Data, given: Mapping[str, Any], thorough: bool) -> tuple[Terms, Result]:
    costs, rest = split_costs(given)
    members = {"eligible": rest.pop("eligible", None)}  # an agent has its own
    options = BacktestOptions.of(rest)
    assets, settings = with_inputs(data, None, costs | members | options.own_columns)
    market = replace(options, columns=None, watch=None, delay=None).market(assets, settings)
    start = 0 if options.start is None else market.row_of(options.start)
    if start > len(market) - 2:
        raise DataError(f"Too few bars to test on: fewer than 2 of the {len(market)} lie after the start.")
    terms = Terms.of(market, settings, start)
    record, notes = strategy.trade(terms, start)
    if options.trials == 1:
        notes.append("The verdict takes this for the only rule that you tried on these bars. If not, give --trials.")
    result = judge_strategy(terms, record, {"strategy": strategy.name, "trials": options.trials, "notes": notes})
    if thorough:
        result.summary |= under_other_fees(terms, record, result)
    return terms, result


def prepare(
    agents: AgentLike | Mapping[Any, AgentLike], data: Data, given: Mapping[str, Any]
) -> tuple[Terms, Schedule, dict[str, Any]]:
    """From the keywords of `backtest`: the terms, the agents' turns, and facts for the summary."""
    costs, rest = split_costs(given)
    options = BacktestOptions.of(rest)
    turns = as_schedule(agents)
    settings = turns[0][1].settings.updated(**costs)
    market = options.market(data, settings, turns[0][1].assets)
    rows = sorted(map(market.row_of, agents)) if isinstance(agents, Mapping) else [0]
    asked = 0 if options.start is None else market.row_of(options.start)
    # Of several turns that begin on one bar, the last counts.
    planned = {max(row, asked): agent for row, (_, agent) in zip(rows, turns, strict=True)}
    (begin, agent), *later = planned.items()

    first, sample, notes = _first_decision(agent, market, begin, options)
    if later and later[0][0] <= first:
        return prepare({market.index[row]: agent for row, agent in later if row < len(market)}, market, given)
    schedule = [(first, agent), *((row, agent) for row, agent in later if row < len(market))]
    for row, next_agent in schedule[1:]:
        unseen, last_seen, _ = _unseen(next_agent, market)
        if row < unseen and not options.in_sample:
            raise SettingsError(
                f"The agent that starts on {time_name(market.index[row])} has seen the bars up to {last_seen}. "
                f"Start it later, or give {setting('in_sample', True)}."
            )
        sample = "in-sample" if row < unseen else sample
    other = agent.is_other(market.names)
    if other and agent.is_fitted:
        notes.append(f"Its scalers were fitted anew on the {agent.settings.refit_bars} bars before the first decision.")
    if other:
        notes.append(f"The agent learned on {listed(agent.assets)}.")
    if settings.fee != agent.settings.fee:
        notes.append(f"The agent was made for a fee of {agent.settings.fee:.3%}, and pays {settings.fee:.3%} here.")
    notes += filter(None, [bar_size_complaint(agent, market.index[-1000:])])
    terms = Terms.of(market, settings, first, agent)
    schedule = [(row, agent.suited_to(market.prices[: row + 1])) for row, agent in schedule]
    check_columns(market, schedule)
    return terms, schedule, {"sample": sample, "trials": options.trials, "notes": notes}


def _first_decision(agent: Agent, market: Market, asked: int, options: BacktestOptions) -> tuple[int, str, list[str]]:
    """Its row, what kind of sample begins there, and notes."""
    other = agent.is_other(market.names)
    notes = []
    warm = max(agent.lookback(other), *agent.rows_with_columns(market.prices)[:1], 0)
    unseen, last_seen, by_prices = _unseen(agent, market)
    first = int(max(warm, asked))
    if first < unseen <= len(market) - 2 and not options.in_sample:
        first = unseen
        notes.append(f"Results start after {last_seen}, the last bar that the agent has seen.")
    if first > len(market) - 2:
        short = f"the agent needs {warm + 1} for its first decision and one more to trade. It may warm up on seen bars"
        late = f"fewer than 2 from {options.start or 'its start'} on"
        raise DataError(f"Too few bars to test on: there are {len(market)}, and {late if asked > warm else short}.")
    if first >= unseen:
        return first, UNSEEN, notes
    overlaps = by_prices or any(begin <= market.times[-1] and market.times[first] <= last for begin, last in agent.seen)
    sample = (
        "before training" if not overlaps else "other asset, same period" if other and not by_prices else "in-sample"
    )
    notes.append(
        f"These results are {sample!r}: the agent learned from bars up to {last_seen}, "
        "so they say nothing about the future and get no verdict."
    )
    return first, sample, notes


def _unseen(agent: Agent, market: Market) -> tuple[int, str, bool]:
    """The first row after those that the agent has seen, the time of the last, and whether only its prices told."""
    dated = 0 if market.synthetic else int(np.searchsorted(market.times, agent.seen_until, "right"))
    known = rows_seen(agent.landmarks, market.prices)
    if market.synthetic and "last_close" in agent.facts:  # the one landmark of format 1
        known = max([known, *np.flatnonzero(market.prices.close.sum(axis=1) == agent.facts["last_close"])[:1] + 1])
    if known > dated:
        return int(known), time_name(market.index[known - 1]), True
    return dated, agent.seen_dates[-1][1] if agent.seen else "", False
