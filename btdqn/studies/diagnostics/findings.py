"""What every run is checked for, and says about itself."""

from typing import Any

import numpy as np
import pandas as pd

from btdqn.feeds.clock import time_name
from btdqn.feeds.market import Market
from btdqn.feeds.quality import oddities
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.market.panel import LISTED
from btdqn.rl_core.portfolio.tasks import task_of
from btdqn.settings import Settings
from btdqn.studies.engines import Schedule
from btdqn.studies.record import Record


def gap(record: Record, simulated: Record) -> float:
    """The largest difference between the two engines' equity, relative to it."""
    own, other = record.equity.to_numpy(), simulated.equity.to_numpy()
    return float(np.max(np.abs(own - other) / np.maximum(np.abs(own), 1e-6 * own[0])))


def folds(schedule: Schedule, equity: pd.Series, benchmark: pd.Series) -> list[dict[str, Any]]:
    """Each agent's span, whether it traded and why, and what came of it."""
    starts = [row - schedule[0][0] for row, _ in schedule]
    rows = []
    for (_, agent), start, end in zip(schedule, starts, [*starts[1:], len(equity) - 1], strict=True):
        gain, other = (
            float(v.iloc[end] / v.iloc[start] - 1) if v.iloc[start] > 0 else None for v in (equity, benchmark)
        )
        rows.append(
            {
                "seen": [list(span) for span in agent.seen_dates],
                "start": time_name(equity.index[start]),
                "end": time_name(equity.index[end]),
                "holds": agent.holds,
                "evidence": agent.evidence and agent.evidence.t,
                "stance": agent.stance,
                "total_return": gain,
                "benchmark_return": other,
            }
        )
    return rows


def of_bars(market: Market, first: int) -> list[str]:
    prices = market.prices
    notes = [*oddities(market.index, prices.bars, prices.members, prices.universe), *empty_cells(market)]
    if (untraded := 1 - prices.tradable[first:].sum() / (prices.listing[first:] == LISTED).sum()) >= 0.01:
        notes.append(f"{untraded:.0%} of the bars have no volume, and nothing fills on those.")
    if market.benchmark:
        notes.append(f"Buy-and-hold is that of {market.benchmark.names[0]}, at the same costs.")
    return notes


def remarks(market: Market, schedule: Schedule, record: Record) -> list[str]:
    notes = []
    held = sum(agent.holds for _, agent in schedule)
    settings = schedule[-1][1].settings
    if held and len(schedule) == 1:
        notes.append(f"Without evidence of an edge, {schedule[0][1].stance}.")
    elif held:
        idle = "stayed flat" if schedule[-1][1].task.spread else "only held"
        notes.append(
            f"In {held} of {len(schedule)} folds the agent {idle}: on training bars that it left out, its policy did "
            f"not beat that by a t-statistic over {settings.min_evidence:g} (min_evidence)."
        )
    equity = record.equity
    floor = equity.cummax() * (1 - settings.max_drawdown) if settings.max_drawdown else 0
    if (stopped := equity <= floor).any():
        cause = "The account was ruined" if equity[stopped].iloc[0] <= 0 else "The drawdown limit was reached"
        pause = (
            f" for {settings.drawdown_pause:,} bars" if settings.drawdown_pause and equity[stopped].iloc[0] > 0 else ""
        )
        notes.append(f"{cause} on {time_name(stopped.idxmax())}, and trading stopped{pause}.")
    rows = slice(-len(equity), None)
    closes = market.prices.close[-len(equity) :]
    if held == len(schedule) and equity.iloc[-1] > 0 and not schedule[-1][1].task.spread:
        invested = record.positions.to_numpy()[-1] @ closes[-1] / equity.iloc[-1]
        if 0 < invested < 0.97:
            cause = _why_not_all_in(settings, record, closes)
            notes.append(f"The agent ends {invested:.0%} invested{cause}; buy-and-hold is all in.")
    parts = int(market.prices.members[rows][0].sum()) if market.prices.universe else 1
    if settings.lot and record.fills.empty and closes[0].min() * settings.lot * parts > equity.iloc[0]:
        each = f" of each of {parts:,} assets" if parts > 1 else ""
        notes.append(f"The cash does not buy one lot of {settings.lot:g}{each}. Raise cash, or lower lot.")
    return notes


def _why_not_all_in(settings: Settings, record: Record, closes: np.ndarray) -> str:
    """The causes that apply to an agent that only held, as a clause."""
    cash = record.equity.iloc[-1] - record.positions.to_numpy()[-1] @ closes[-1]
    paid = record.fills.groupby("asset")["price"].last()
    universe = task_of(settings).universe
    causes = {
        f"max_position is {settings.max_position:g}": settings.max_position < 1,
        f"it buys whole lots of {settings.lot:g}": settings.lot * paid.sum() > cash / 2,
        f"max_weight is {settings.max_weight}": settings.max_weight,
        f"target_volatility is {settings.target_volatility}": settings.target_volatility,
        "its limits forced sales": (record.fills["size"] < 0).any() and not universe,
        "not every asset could be bought": not record.positions.iloc[-1].all() and not universe,
        "it reinvests a sale only when a month begins": universe and (record.fills["size"] < 0).any(),
    }
    found = [cause for cause, applies in causes.items() if applies]
    return f", as {' and '.join(found or ['its order was sized before the open'])}"


def inputs_kept(agent: Agent) -> list[str]:
    """Those that at least half of its members see."""
    votes = np.mean(agent.selected or [[True]], axis=0)
    names = agent.channel_names
    return np.array(names)[np.broadcast_to(votes, len(names)) >= 0.5].tolist()


def empty_cells(market: Market) -> list[str]:
    prices = market.prices
    added = {column for reading in market.readings for column in reading.added}
    notes = []
    for column in prices.columns:
        known = np.isfinite(prices.column(column))
        begun = np.logical_or.accumulate(known) | (column not in added)  # an indicator starts late
        if (missing := (~known & prices.tradable & begun).sum(axis=0)).any():
            assets = np.flatnonzero(missing)
            whose = market.names[assets[0]] if len(assets) == 1 else f"{len(assets):,} assets"
            notes.append(
                f"The column {column!r} of {whose} is empty on {missing.sum():,} bars, "
                "where it counts as 0 once scaled."
            )
    return notes
