"""From the record of a run to its result."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from btdqn import __version__
from btdqn.feeds.clock import size_name, time_name
from btdqn.rl_core.market.panel import DELISTED
from btdqn.rl_core.portfolio.tasks import TASKS, default_task
from btdqn.studies.audit.review import Audit
from btdqn.studies.diagnostics import findings
from btdqn.studies.diagnostics.advice import advice
from btdqn.studies.diagnostics.explanation import explain
from btdqn.studies.engines import Schedule
from btdqn.studies.record import Record
from btdqn.studies.result import UNSEEN, Result, training_table
from btdqn.studies.terms.trading import Terms


def judge(terms: Terms, schedule: Schedule, facts: dict[str, Any], records: Sequence[Record] = ()) -> Result:
    """Of agents. The verdict is on the `records`, one for each seed, together. Without any it is the simulator's."""
    market = terms.market
    agent = schedule[-1][1]
    found = explain(terms, schedule, ranked=facts.get("sample", UNSEEN) == UNSEEN)
    record = records[0] if records else found.record
    result = _result(terms, records or [record], {"task": agent.settings.task} | facts, found.reasons)
    result.summary["notes"] += findings.remarks(market, schedule, record)
    result.summary |= {
        "folds": findings.folds(schedule, record.equity, result.benchmark),
        "simulator_gap": findings.gap(record, found.record) if records else None,
        "cointegration": agent.facts.get("cointegration"),
        "training_bars": [schedule[end][1].facts.get("training_bars") for end in (0, -1)],
        "settings": {name: list(v) if isinstance(v, tuple) else v for name, v in asdict(agent.settings).items()},
        "inputs_kept": findings.inputs_kept(agent),
        "decision": found.decision.as_dict(),
    }
    if found.ranking:
        result.summary |= {"inputs": found.ranking.inputs(), "advice": advice(terms, schedule, found.ranking)}
    if found.ungated:
        result.summary["learned_policy"] = found.ungated.figures()
    result.schedule = {market.index[row]: agent for row, agent in schedule}
    return with_training(result, [schedule])


def with_training(result: Result, schedules: Sequence[Schedule]) -> Result:
    """With the training of each fold of the first seed's schedule, and of the other seeds' last agents."""
    agents = {f"seed {schedule[-1][1].settings.seed}": schedule[-1][1] for schedule in schedules}
    if len(schedules[0]) > 1:
        folds = {f"fold {number}": agent for number, (_, agent) in enumerate(schedules[0], 1)}
        agents = folds | dict(list(agents.items())[1:])
    elif len(schedules) == 1:
        agents = {"training": schedules[0][0][1]}
    episodes = training_table({run: agent.episodes for run, agent in agents.items()}, "episode")
    epochs = training_table({run: agent.epochs for run, agent in agents.items()}, "epoch")
    return replace(result, episodes=episodes, epochs=epochs)


def judge_strategy(terms: Terms, record: Record, facts: dict[str, Any]) -> Result:
    """Of the user's own strategy."""
    task = default_task(terms.settings, len(terms.market.names))
    return _result(terms, [record], {"task": task, "folds": [], "simulator_gap": None} | facts, None)


def _result(terms: Terms, records: Sequence[Record], facts: dict[str, Any], reasons: pd.DataFrame | None) -> Result:
    market = terms.market
    record = records[0]
    first = len(market) - len(record.equity)
    held = record.positions.to_numpy() != 0
    facts = {
        "version": __version__,
        "engine": "backtrader",
        "task": facts["task"],
        "assets": list(market.names),
        "made_up": market.synthetic,
        "sample": UNSEEN,
        "start": time_name(market.index[first]),
        "end": time_name(market.index[-1]),
        "bars": len(record.equity),
        "interval": size_name(pd.Timedelta(seconds=market.bar_seconds)),
        **terms.summary(first),
        "refused_orders": record.refused,
        "delisted": int((held & (market.prices.listing[first:] == DELISTED)).any(axis=0).sum()),
        "mean_holdings": float(held[1:].sum(axis=1).mean()) if len(held) > 1 else 0.0,
        "trials": 1,
    } | facts
    if market.benchmark:
        facts["benchmark_asset"] = market.benchmark.names[0]
    benchmark = terms.benchmark(first)
    audit = Audit(terms, records, benchmark, facts["trials"], against_cash=TASKS[facts["task"]].spread)
    verdicts = audit.verdicts() if facts["sample"] == UNSEEN else []
    told = [*market.notes, *facts.get("notes", ()), *terms.spread_notes(first)]
    facts["notes"] = [*audit.notes, *told, *findings.of_bars(market, first)]
    bars = {name: market.frame(asset, np.s_[first:]) for asset, name in enumerate(market.names)}
    trades_once = bool(market.benchmark) or not market.prices.universe  # equal weights trade again as the set changes
    return Result.of(record, benchmark, bars, facts, verdicts, reasons, bought_once=trades_once)
