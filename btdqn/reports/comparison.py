"""What the page that compares runs says."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from btdqn.reports.blocks import Block, Chart, Remarks, Table
from btdqn.reports.charts import curves
from btdqn.reports.charts.packing import Pack
from btdqn.reports.report import agent_figure, verdict_in_brief, verdict_in_full
from btdqn.reports.tables import reproduce
from btdqn.reports.tables.performance import Summary, written
from btdqn.reports.terminal import FIGURES, benchmark_sentence, costs, settings_of, shown, trader
from btdqn.rl_core.market.assets import listed
from btdqn.studies.result import Result


def contents(results: Mapping[str, Result]) -> dict[str, Any]:
    summaries = {name: result.summary for name, result in results.items()}
    runs, headings = list(summaries.values()), ["", *summaries]
    cautions = []
    if unlike := _differences(results):
        advice = f"These runs differ in {' and '.join(unlike)}. Judge each against its own buy-and-hold."
        cautions.append(("wary", "Not like for like", advice))
    luck = (
        "No verdict here allows for being picked from these. For one that does, repeat the run or backtest that you "
        f"pick with trials set to {sum(run['trials'] for run in runs):,}."
    )
    cautions.append(("plain", f"The best of {len(runs)} runs is partly luck", luck))

    figures = [["Verdict", *map(verdict_in_brief, runs)]]
    figures += [[label, *(agent_figure(run, key) for run in runs)] for key, (label, _) in FIGURES.items()]
    if any("information_ratio" in run for run in runs):
        figures += [["Information ratio", *(written(run.get("information_ratio"), ".2f") for run in runs)]]
    figures += [["Trades", *(f"{run['trades']['trades']:,}" for run in runs)]]
    figures += [
        [f"Buy-and-hold: {FIGURES[key][0]}", *(shown(run["benchmark"], key) for run in runs)]
        for key in ("total_return", "sharpe", "max_drawdown")
    ]
    about = [
        ["Assets", *(listed(run["assets"]) for run in runs)],
        ["Period", *(f"{run['start'][:10]} to {run['end'][:10]}" for run in runs)],
        ["Bars", *(f"{run['bars']:,} of {run['interval']}" for run in runs)],
        ["Time zone", *map(reproduce.zone_of, results.values())],
        ["Sample", *(run["sample"] for run in runs)],
        ["Costs", *(costs(run) for run in runs)],
    ]
    if any(run.get("strategy") for run in runs):
        about.insert(0, ["Strategy", *map(trader, runs)])
    if any(benchmarks := [benchmark_sentence(run) for run in runs]):
        about.append(["Benchmark", *(sentence or "Buy-and-hold" for sentence in benchmarks)])
    setup: list[Block] = [Table("Data and costs", headings, about, words=True)]
    for title, values_of in {"Walk-forward options that differ": _options, "Settings that differ": _settings}.items():
        values = [values_of(run) for run in runs]
        rows = [[key, *(own.get(key, "-") for own in values)] for key in {key: 0 for own in values for key in own}]
        if differing := [row for row in rows if len(set(row[1:])) > 1]:
            setup.append(Table(title, headings, differing, words=True))
    sharing = _groups(results, lambda result: curves.from_100(result.benchmark))
    return {
        "title": f"{len(runs)} runs compared",
        "subtitle": ", ".join(summaries),
        "verdicts": cautions,
        "sections": {
            "Performance": [
                Chart("Equity and drawdown", curves.side_by_side(results, sharing)),
                Table("Figures, after costs", headings, figures, words=True),
                Remarks("Verdicts", [f"{name}: {verdict_in_full(run)}" for name, run in summaries.items()]),
            ],
            "Differences": setup,
        },
        "pack": Pack(list(results.values())),
    }


def _options(run: Summary) -> dict[str, str]:
    return reproduce.walk_forward(run) | {"seeds": str(len(run.get("seeds") or [0])), "trials": f"{run['trials']:,}"}


def _settings(run: Summary) -> dict[str, str]:
    return {name: reproduce.setting(name, value) for name, value in settings_of(run).items()}


def _groups(results: Mapping[str, Result], values_of: Callable[[Result], pd.Series | pd.DataFrame]) -> list[list[str]]:
    """The runs' names, together where their values are the same at the same times."""
    values = {name: values_of(result) for name, result in results.items()}
    groups: dict[str, list[str]] = {}  # by their first
    for name, own in values.items():
        alike = (
            other
            for other in groups
            if own.shape == values[other].shape
            and own.index.equals(values[other].index)
            and np.allclose(own, values[other], rtol=1e-9, atol=0, equal_nan=True)
        )
        groups.setdefault(next(alike, name), []).append(name)
    return list(groups.values())


def _differences(results: Mapping[str, Result]) -> list[str]:
    """What keeps the runs' figures from being set against each other."""
    runs = [result.summary for result in results.values()]
    traits: dict[str, set] = {
        "assets": {(frozenset(run["assets"]), settings_of(run).get("eligible")) for run in runs},
        "period": {(run["start"], run["end"], run["interval"]) for run in runs},
    }
    found = [trait for trait, values in traits.items() if len(values) > 1]
    if not found and len(_groups(results, lambda result: result.closes.sort_index(axis=1))) > 1:
        found = ["prices"]
    found += ["benchmark"] * (len({run.get("benchmark_asset") for run in runs}) > 1)
    return found + ["costs"] * (len(set(map(costs, runs))) > 1)
