"""`backtest` and `simulate`: an agent on bars, from the first one that it may fairly be judged on; or any strategy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from btdqn.errors import DataError, SettingsError
from btdqn.feeds.clock import time_name
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.market.landmarks import rows_seen
from btdqn.rl_core.market.spreads import RECENT_BARS
from btdqn.settings import Settings
from btdqn.strategies.schedule import AgentLike, as_schedule, bar_size_complaint
from btdqn.studies.diagnostics import findings
from btdqn.studies.diagnostics.judging import judge, judge_strategy
from btdqn.studies.diagnostics.robustness import fees_around, robustness_checks, under_other_fees
from btdqn.studies.engines import Record, Schedule, check_columns, through_backtrader, through_simulator
from btdqn.studies.market import Data, Market, with_own_columns
from btdqn.studies.own_strategies import OwnStrategy, StrategyLike, baselines_of, is_strategy
from btdqn.studies.result import UNSEEN, Result
from btdqn.studies.terms.backtest import Terms
from btdqn.studies.terms.costs import Costs
from btdqn.workers import Workers


def backtest(
    agent: "AgentLike | Mapping[Any, AgentLike] | StrategyLike",
    data: Data,
    *,
    params: Mapping[str, Any] | None = None,
    baselines: Any = (),
    thorough: bool = False,
    workers: Workers | int | None = None,
    **terms: Any,
) -> Result:
    """Run an agent, a `{start: agent}` schedule, or any Backtrader strategy with its `params`, through Backtrader.

    The other keywords are the fields of `Terms`. `baselines` are Backtrader strategies to set beside it. `thorough`
    adds other fees and, for agents, simple rules and a bar of delay.
    """
    asked, others = Terms.of(terms), baselines_of(baselines)
    if is_strategy(agent):
        market, record, result = _of_strategy(OwnStrategy.of(agent, params), data, asked, thorough)
    else:
        if params:
            raise SettingsError("params are those of a Backtrader strategy. An agent has its settings from training.")
        market, schedule, costs, facts = prepare(agent, data, asked)  # type: ignore[arg-type]
        result = judge(market, schedule, record := through_backtrader(market, schedule, costs), facts)
        if thorough:
            result.facts |= robustness_checks(market, schedule, result, costs, Workers.of(workers))
    add_baselines(result, market, record.costs, others)
    return result


def simulate(agent: AgentLike | Mapping[Any, AgentLike], data: Data, **terms: Any) -> Result:
    """The numbers of `backtest`, from the simulator."""
    market, schedule, costs, facts = prepare(agent, data, Terms.of(terms))
    return judge(market, schedule, through_simulator(market, schedule, costs), facts | {"engine": "simulator"})


def add_baselines(result: Result, market: Market, costs: Costs, strategies: Sequence[OwnStrategy]) -> None:
    first = len(market) - len(result.equity)
    for strategy in reversed(strategies):
        record, notes = strategy.trade(market, costs, first)
        result.facts["baselines"] = {strategy.name: record.figures()} | result.facts.get("baselines", {})
        result.facts["notes"] += notes
        if len(record.equity) < len(result.equity):
            result.facts["notes"].append(f"{strategy.name} begins only on {time_name(record.equity.index[0])}.")


def _of_strategy(strategy: OwnStrategy, data: Data, terms: Terms, thorough: bool) -> tuple[Market, Record, Result]:
    own = {"columns": terms.columns, "watch": terms.watch, "delay": terms.delay}
    data, settings = with_own_columns(data, own), terms.settings(Settings())
    settings, terms = (
        settings.updated(columns=own["columns"] or ()),
        replace(terms, columns=None, watch=None, delay=None),
    )
    market = terms.market(data, settings)
    start = 0 if terms.start is None else market.row_of(terms.start)
    if start > len(market) - 2:
        raise DataError(f"Too few bars to test on: fewer than 2 of the {len(market)} lie after the start.")
    # A rule has no training bars to show the spread, so the first of its own do.
    record, notes = strategy.trade(market, Costs.of(settings, market.prices, max(start, RECENT_BARS - 1)), start)
    notes += findings.spread_notes(settings, record.costs)
    if terms.trials == 1:
        notes.append("The verdict takes this for the only rule that you tried on these bars. If not, give --trials.")
    result = judge_strategy(market, record, {"strategy": strategy.name, "trials": terms.trials, "notes": notes})
    if thorough:
        first, costs = len(market) - len(record.equity), record.costs
        curve = [strategy.figures(market, costs._replace(fee=fee), first) for fee in fees_around(costs)]
        result.facts |= under_other_fees(market, result, costs, curve)
    return market, record, result


def prepare(
    agents: AgentLike | Mapping[Any, AgentLike], data: Data, terms: Terms
) -> tuple[Market, Schedule, Costs, dict[str, Any]]:
    turns = as_schedule(agents)
    settings = terms.settings(turns[0][1].settings)
    market = terms.market(data, settings, turns[0][1].assets)
    rows = [0] if not isinstance(agents, Mapping) else sorted(map(market.row_of, agents))
    asked = 0 if terms.start is None else market.row_of(terms.start)
    # Of several turns that begin on one bar, the last counts.
    planned = {max(row, asked): agent for row, (_, agent) in zip(rows, turns, strict=True)}
    (begin, agent), *later = planned.items()

    first, sample, notes = _first_decision(agent, market, begin, terms)
    if later and later[0][0] <= first:
        return prepare({market.index[row]: agent for row, agent in later if row < len(market)}, market, terms)
    schedule = [(first, agent), *((row, agent) for row, agent in later if row < len(market))]
    for row, next_agent in schedule[1:]:
        unseen, last_seen, _ = _unseen(next_agent, market)
        if row < unseen and not terms.in_sample:
            raise SettingsError(
                f"The agent that starts on {time_name(market.index[row])} has seen the bars up to {last_seen}. "
                "Start it later, or give in_sample=True."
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
    costs = Costs.of(settings, market.prices, first, 0.0 if other else agent.fit.slippage)
    schedule = [(row, agent.suited_to(market.prices[: row + 1])) for row, agent in schedule]
    check_columns(market, schedule)
    facts = {"sample": sample, "trials": terms.trials, "notes": notes + findings.spread_notes(settings, costs)}
    return market, schedule, costs, facts


def _first_decision(agent: Agent, market: Market, asked: int, terms: Terms) -> tuple[int, str, list[str]]:
    """Its row, what kind of sample begins there, and notes."""
    other, notes = agent.is_other(market.names), []
    warm = max(agent.lookback(other), *agent.rows_with_columns(market.prices)[:1], 0)
    unseen, last_seen, by_prices = _unseen(agent, market)
    first = int(max(warm, asked))
    if first < unseen <= len(market) - 2 and not terms.in_sample:
        first = unseen
        notes.append(f"Results start after {last_seen}, the last bar that the agent has seen.")
    if first > len(market) - 2:
        short = f"the agent needs {warm + 1} for its first decision and one more to trade. It may warm up on seen bars"
        late = f"fewer than 2 from {terms.start or 'its start'} on"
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
