"""From the record of a run to its result."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pandas as pd

from btdqn import __version__
from btdqn.feeds.clock import size_name, time_name
from btdqn.studies.audit.review import Audit
from btdqn.studies.diagnostics import findings
from btdqn.studies.diagnostics.advice import advice
from btdqn.studies.diagnostics.rerun import Rerun
from btdqn.studies.engines import Record, Schedule, benchmark_of, through_simulator
from btdqn.studies.market import Market
from btdqn.studies.result import UNSEEN, Result


def judge(
    market: Market, schedule: Schedule, record: Record, facts: dict[str, Any], others: Sequence[Record] = ()
) -> Result:
    """Of agents. The verdict is on the record and the `others`, of further seeds, together."""
    agent, rerun = schedule[-1][1], Rerun(market, schedule, record.costs)
    result = _result(market, record, {"task": agent.settings.task} | facts, agent.settings.price_limit)
    audit = Audit(market, replace(result), [record, *others], against_cash=agent.task.spread)
    result.agents = (
        {"training": agent} if len(schedule) == 1 else {f"fold {n + 1}": a for n, (_, a) in enumerate(schedule)}
    )
    result.schedule = {market.index[row]: agent for row, agent in schedule}
    result.review, result.later = audit.review, partial(_of_agents, audit, rerun, record, result.facts)
    result.why, result.ranked = partial(_reasons, rerun), partial(_ranking, rerun, result.facts)
    return result


def judge_strategy(market: Market, record: Record, facts: dict[str, Any]) -> Result:
    """Of the user's own strategy."""
    result = _result(market, record, {"task": "single" if market.present is None else "allocation"} | facts, None)
    audit = Audit(market, replace(result), [record], against_cash=False)
    result.review, result.later = audit.review, partial(_of_any_run, audit, record, result.facts)
    return result


def _result(market: Market, record: Record, facts: dict[str, Any], price_limit: float | None) -> Result:
    first, costs = len(market) - len(record.equity), record.costs
    scored, benchmark = market[first:], benchmark_of(market, first, costs, price_limit)
    facts = {
        "version": __version__,
        "engine": "backtrader",
        "task": facts["task"],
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
    if market.benchmark is not None:
        facts["benchmark_asset"] = market.benchmark.attrs["name"]
    return Result(record.equity, benchmark, record.positions, record.fills, scored.frames, facts)


def _reasons(rerun: Rerun) -> pd.DataFrame:
    return rerun.found().reasons


def _ranking(rerun: Rerun, facts: dict[str, Any]) -> list[dict[str, Any]]:
    ranking = rerun.found(ranked=True).ranking if facts["sample"] == UNSEEN else None
    return ranking.inputs() if ranking else []


def _of_any_run(audit: Audit, record: Record, facts: dict[str, Any]) -> dict[str, Any]:
    """What every summary says beside the figures."""
    market = audit.market
    found = {
        "folds": [],
        "simulator_gap": None,
        "notes": [*audit.notes, *facts["notes"], *findings.of_bars(market, record)],
    }
    return found | (findings.of_universe(market, record) if market.present is not None else {})


def _of_agents(audit: Audit, rerun: Rerun, record: Record, facts: dict[str, Any]) -> dict[str, Any]:
    market, schedule, agent = rerun.market, rerun.schedule, rerun.schedule[-1][1]
    again = rerun.found(ranked=facts["sample"] == UNSEEN)
    found: dict[str, Any] = _of_any_run(audit, record, facts) | {
        "folds": findings.folds(schedule, record.equity, audit.tested.benchmark),
        "simulator_gap": None if facts["engine"] == "simulator" else findings.gap(record, again.record),
        "cointegration": agent.facts.get("cointegration"),
        "training_bars": [schedule[end][1].facts.get("training_bars") for end in (0, -1)],
        "settings": {name: list(v) if isinstance(v, tuple) else v for name, v in asdict(agent.settings).items()},
        "decision": again.decision.as_dict(),
    }
    found["notes"] += findings.remarks(market, schedule, record)
    if again.ranking:
        found |= {"inputs": again.ranking.inputs(), "advice": advice(market, schedule, record.costs, again.ranking)}
    if agent.task.universe:
        found["inputs_kept"] = findings.inputs_kept(agent)
    if any(agent.holds or (agent.task.universe and agent.belief < 1) for _, agent in schedule):
        found["learned_policy"] = through_simulator(market, findings.ungated(schedule), record.costs).figures()
    return found
