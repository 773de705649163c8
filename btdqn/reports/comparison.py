"""What the page that compares runs says."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from btdqn.reports.blocks import Block, Chart, Remarks, Table
from btdqn.reports.charts import curves
from btdqn.reports.charts.packing import Pack
from btdqn.reports.report import agent_figure, benchmark_figure, verdict_in_brief, verdict_in_full
from btdqn.reports.tables import reproduce
from btdqn.reports.tables.performance import Summary
from btdqn.reports.terminal import (
    FIGURES,
    benchmark_sentence,
    costs,
    information_ratio,
    is_withheld,
    premature,
    settings_of,
    trader,
    warnings_of,
)
from btdqn.rl_core.market.assets import listed
from btdqn.studies.result import Result

# What puts a run's figures in doubt: the test, and the tone, headline and detail of what is said about such runs.
DOUBTS: list[tuple[Callable[[Summary], object], str, str, str]] = [
    (
        is_withheld,
        "bad",
        "Verdict withheld",
        "A flaw in the data may have made the returns, so they are left out here.",
    ),
    (warnings_of, "bad", "Warning", "Do not rely on the figures before you have read it."),
    (lambda run: not run["verdict"], "wary", "No verdict", "These bars say nothing about how it will do on new ones."),
]


def contents(results: Mapping[str, Result]) -> dict[str, Any]:
    summaries = {name: result.summary for name, result in results.items()}
    runs, headings = list(summaries.values()), ["", *summaries]
    cautions = [
        (tone, f"{headline} for {', '.join(names)}", f"{detail} See “Verdicts” below.")
        for test, tone, headline, detail in DOUBTS
        if (names := [name for name, run in summaries.items() if test(run)])
    ]
    if unlike := _differences(results):
        advice = f"These runs differ in {' and '.join(unlike)}. Judge each against its own buy-and-hold."
        cautions.append(("wary", "Not like for like", advice))
    luck = (
        "No verdict here allows for being picked from these. For one that does, repeat the run or backtest that you "
        f"pick with trials set to {sum(run['trials'] for run in runs):,}."
    )
    cautions.append(("plain", f"The best of {len(runs)} runs is partly luck", luck))

    columns = [_figures(run) for run in runs]
    figures = [["Verdict", *map(verdict_in_brief, runs)]]
    figures += [[label, *(own[label] for own in columns)] for label in columns[0]]
    short = ", ".join(name for name, run in summaries.items() if premature(run))
    caption = f"Too short for some of the figures: {short}." * bool(short)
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
    differing = {"Walk-forward options that differ": _options(runs), "Settings that differ": _settings(runs)}
    setup += [Table(title, headings, rows, words=True) for title, rows in differing.items() if rows]
    drawn = {name: result for name, result in results.items() if not is_withheld(result.summary)}
    sharing = _groups(drawn, lambda result: curves.from_100(result.benchmark))
    charts = [Chart("Equity and drawdown", curves.side_by_side(drawn, sharing))] if drawn else []
    return {
        "title": f"{len(runs)} runs compared",
        "subtitle": ", ".join(summaries),
        "verdicts": cautions,
        "sections": {
            "Performance": [
                *charts,
                Table("Figures, after costs", headings, figures, caption, words=True),
                Remarks("Verdicts", [f"{name}: {verdict_in_full(run)}" for name, run in summaries.items()]),
            ],
            "Differences": setup,
        },
        "pack": Pack(list((drawn or results).values())),
    }


def _figures(run: Summary) -> dict[str, str]:
    figures = {label: agent_figure(run, key) for key, (label, _) in FIGURES.items()}
    figures |= {"Information ratio": information_ratio(run), "Trades": f"{run['trades']['trades']:,}"}
    for key in ("total_return", "sharpe", "max_drawdown"):
        figures[f"Buy-and-hold: {FIGURES[key][0]}"] = benchmark_figure(run, key)
    return dict.fromkeys(figures, "withheld") if is_withheld(run) else figures


def _options(runs: Sequence[Summary]) -> list[list[str]]:
    foldings = [reproduce.walk_forward(run) for run in runs]
    counts = [{"seeds": str(len(run.get("seeds") or [0])), "trials": f"{run['trials']:,}"} for run in runs]
    # A tuned run had folds, even where its summary does not give them.
    blanks = ["not stored" if "tuning" in run and "folding" not in run else "-" for run in runs]
    return _differing(foldings, blanks) + _differing(counts, blanks)


def _settings(runs: Sequence[Summary]) -> list[list[str]]:
    settings = [{name: reproduce.setting(name, value) for name, value in settings_of(run).items()} for run in runs]
    return _differing(settings, ["-"] * len(runs))


def _differing(values: Sequence[Mapping[str, str]], blanks: Sequence[str]) -> list[list[str]]:
    """A row for each name whose value differs between the runs that have any: a user's strategy has no settings."""
    names = dict.fromkeys(name for own in values for name in own)
    unlike = (name for name in names if len({own.get(name) for own in values if own}) > 1)
    return [[name, *(own.get(name, blank) for own, blank in zip(values, blanks, strict=True))] for name in unlike]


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
