"""`backtest` and `simulate`: an agent on bars, from the first one that it may fairly be judged on."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from btdqn import __version__
from btdqn.analyzers.samples import check_count
from btdqn.errors import DataError, SettingsError
from btdqn.feeds.clock import size_name, time_name
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.market.landmarks import rows_seen
from btdqn.strategies.dqn import bar_size_complaint
from btdqn.strategies.schedule import AgentLike, as_agent
from btdqn.studies import findings
from btdqn.studies.audit.review import Audit
from btdqn.studies.engines import Costs, Record, Schedule, benchmark_of, through_backtrader, through_simulator
from btdqn.studies.market import Data, Market
from btdqn.studies.result import UNSEEN, Result
from btdqn.studies.robustness import robustness_checks
from btdqn.studies.workers import Workers

MOST = {"seeds": 100, "folds": 1000, "trials": 10**9}  # each seed trains an agent for each fold


def check_counts(most: Mapping[str, int] = MOST, /, **counts: int) -> None:
    for name, count in counts.items():
        check_count(name, count, 1)
        if count > most[name]:
            raise SettingsError(f"{name} can be {most[name]:,} at most. Ask for fewer.")


def backtest(
    agent: AgentLike,
    data: Data,
    *,
    fee: float | None = None,
    slippage: float | None = None,
    cash: float | None = None,
    risk_free: float | None = None,
    start: Any = None,
    end: Any = None,
    in_sample: bool = False,
    trials: int = 1,
    thorough: bool = False,
    workers: Workers | int | None = None,
) -> Result:
    """Run an agent through Backtrader. Costs default to the agent's own.

    Results start after the bars that the agent has seen, where the data runs past them, unless `in_sample`. Earlier
    bars warm the features up. `trials` is the number of agents that this one was picked from. `thorough` adds
    baselines, other fees and a bar of delay.
    """
    check_counts(trials=trials)
    market, schedule, costs, facts = prepare(
        as_agent(agent), data, start, end, in_sample, fee, slippage, cash, risk_free
    )
    result = judge(market, schedule, costs, through_backtrader(market, schedule, costs), facts | {"trials": trials})
    if thorough:
        result.facts |= robustness_checks(market, schedule, costs, result, Workers.of(workers))
    return result


def simulate(
    agent: AgentLike,
    data: Data,
    *,
    fee: float | None = None,
    slippage: float | None = None,
    cash: float | None = None,
    risk_free: float | None = None,
    start: Any = None,
    end: Any = None,
    in_sample: bool = False,
    trials: int = 1,
) -> Result:
    """The numbers of `backtest`, from the simulator."""
    check_counts(trials=trials)
    market, schedule, costs, facts = prepare(
        as_agent(agent), data, start, end, in_sample, fee, slippage, cash, risk_free
    )
    facts |= {"trials": trials, "engine": "simulator"}
    return judge(market, schedule, costs, through_simulator(market, schedule, costs), facts)


def prepare(
    agent: Agent,
    data: Data,
    start: Any = None,
    end: Any = None,
    in_sample: bool = False,
    fee: float | None = None,
    slippage: float | None = None,
    cash: float | None = None,
    risk_free: float | None = None,
) -> tuple[Market, Schedule, Costs, dict[str, Any]]:
    given = {"fee": fee, "slippage": slippage, "cash": cash, "risk_free": risk_free}
    changes = {name: value for name, value in given.items() if value is not None}
    chosen = agent.settings.updated(**changes) if changes else agent.settings
    market = Market.of(data, chosen, agent.assets)
    market = market if end is None else market[: market.row_of(end, end=True)]
    other, notes = agent.is_other(market.names), []

    warm, asked = agent.warm_up(other), 0 if start is None else market.row_of(start)
    unseen, last_seen, by_prices = _unseen(agent, market)
    first = max(warm, asked)
    if first < unseen <= len(market) - 2 and not in_sample:
        first = unseen
        notes.append(f"Results start after {last_seen}, the last bar that the agent has seen.")
    if first > len(market) - 2:
        short = f"the agent needs {warm} to warm up and 2 more to trade. It may warm up on bars that it has seen"
        raise DataError(
            f"Too few bars to test on: there are {len(market)}"
            + (f", and fewer than 2 from {start} on." if asked > warm else f", and {short}.")
        )
    sample = UNSEEN
    if first < unseen:
        overlaps = by_prices or any(
            begin <= market.times[-1] and market.times[first] <= last for begin, last in agent.seen
        )
        sample = (
            "before training"
            if not overlaps
            else "other asset, same period"
            if other and not by_prices
            else "in-sample"
        )
        notes.append(
            f"These results are {sample!r}: the agent learned from bars up to {last_seen}, "
            "so they say nothing about the future and get no verdict."
        )
    if other and agent.is_fitted:
        agent = agent.refitted(market.prices[: first + 1])
        notes.append(f"Its scalers were fitted anew on the {agent.settings.refit_bars} bars before the first decision.")
    if other:
        notes.append(f"The agent learned on {listed(agent.assets)}.")
    if chosen.fee != agent.settings.fee:
        notes.append(f"The agent was made for a fee of {agent.settings.fee:.3%}, and pays {chosen.fee:.3%} here.")
    notes += filter(None, [bar_size_complaint(agent, market.index[-1000:])])
    costs = Costs.of(chosen, market.prices, first, 0.0 if other else agent.fit.slippage)
    return (
        market,
        [(first, agent.on(market.names))],
        costs,
        {"sample": sample, "notes": notes + findings.spread_notes(chosen, costs)},
    )


def _unseen(agent: Agent, market: Market) -> tuple[int, str, bool]:
    """The first row after those that the agent has seen, the time of the last, and whether only its prices told."""
    dated = 0 if market.synthetic else int(np.searchsorted(market.times, agent.seen_until, "right"))
    known = rows_seen(agent.landmarks, market.prices)
    if market.synthetic and "last_close" in agent.facts:  # the one landmark of format 1
        known = max([known, *np.flatnonzero(market.prices.close.sum(axis=1) == agent.facts["last_close"])[:1] + 1])
    if known > dated:
        return int(known), time_name(market.index[known - 1]), True
    return dated, agent.seen_dates[-1][1] if agent.seen else "", False


def judge(
    market: Market,
    schedule: Schedule,
    costs: Costs,
    record: Record,
    facts: dict[str, Any],
    others: Sequence[Record] = (),
) -> Result:
    """A result from the record of a run. Its verdict is on that and the `others`, of further seeds, together."""
    scored, agent = market[schedule[0][0] :], schedule[-1][1]
    benchmark = benchmark_of(market, schedule[0][0], costs, agent.settings.price_limit)
    facts = {
        "version": __version__,
        "engine": "backtrader",
        "task": agent.settings.task,
        "assets": list(market.names),
        "made_up": market.synthetic,
        "sample": UNSEEN,
        "start": time_name(scored.index[0]),
        "end": time_name(scored.index[-1]),
        "bars": len(scored),
        "interval": size_name(pd.Timedelta(seconds=market.bar_seconds)),
        "costs": {name: value for name, value in costs._asdict().items() if name != "surcharges"},
        "refused_orders": record.refused,
        "trials": 1,
    } | facts
    facts["notes"] = [*market.notes, *facts.get("notes", ())]
    result = Result(record.equity, benchmark, record.positions, record.fills, scored.frames, facts)
    result.agents = (
        {"training": agent} if len(schedule) == 1 else {f"fold {n + 1}": a for n, (_, a) in enumerate(schedule)}
    )
    audit = Audit(market, replace(result), [record, *others], against_cash=agent.task.spread)
    result.review, result.later = audit.review, partial(_inspect, audit, schedule, costs, record, benchmark, facts)
    return result


def _inspect(
    audit: Audit, schedule: Schedule, costs: Costs, record: Record, benchmark: pd.Series, facts: dict[str, Any]
) -> dict[str, Any]:
    """What every summary says beside the figures."""
    market, agent, simulated = audit.market, schedule[-1][1], facts["engine"] == "simulator"
    found: dict[str, Any] = {
        "folds": findings.folds(schedule, record.equity, benchmark),
        "simulator_gap": None if simulated else findings.gap(record, through_simulator(market, schedule, costs)),
        "cointegration": agent.facts.get("cointegration"),
        "notes": [*audit.notes, *facts["notes"], *findings.remarks(market, schedule, record)],
        "settings": {name: list(v) if isinstance(v, tuple) else v for name, v in asdict(agent.settings).items()},
    }
    if agent.task.universe:
        found |= findings.of_universe(market, schedule, record)
    if any(agent.holds or (agent.task.universe and agent.belief < 1) for _, agent in schedule):
        found["learned_policy"] = findings.figures(through_simulator(market, findings.ungated(schedule), costs))
    return found
