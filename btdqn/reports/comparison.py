"""What the page that compares runs says."""

from collections.abc import Mapping
from typing import Any

from btdqn.reports import charts, tables
from btdqn.reports.blocks import Block, Chart, Remarks, Table
from btdqn.reports.report import agent_figure, verdict_in_brief, verdict_in_full
from btdqn.reports.terminal import FIGURES, benchmark_sentence, costs, shown
from btdqn.rl_core.market.assets import listed
from btdqn.studies.result import Result


def contents(results: Mapping[str, Result]) -> dict[str, Any]:
    summaries = {name: result.summary for name, result in results.items()}
    runs, headings = list(summaries.values()), ["", *summaries]
    cautions = []
    if len({(charts.market_of(run), costs(run)) for run in runs}) > 1:
        unlike = "These runs differ in assets, period or costs. Judge each against its own buy-and-hold."
        cautions.append(("wary", "Not like for like", unlike))
    luck = f"No verdict here allows for being picked from these. To judge the one you pick, add --trials {len(runs)}."
    cautions.append(("plain", f"The best of {len(runs)} runs is partly luck", luck))

    figures = [["Verdict", *map(verdict_in_brief, runs)]]
    figures += [[label, *(agent_figure(run, key) for run in runs)] for key, (label, _) in FIGURES.items()]
    if any("information_ratio" in run for run in runs):
        figures += [["Information ratio", *(tables.written(run.get("information_ratio"), ".2f") for run in runs)]]
    figures += [["Trades", *(f"{run['trades']['trades']:,}" for run in runs)]]
    figures += [
        [f"Buy-and-hold: {FIGURES[key][0]}", *(shown(run["benchmark"], key) for run in runs)]
        for key in ("total_return", "sharpe", "max_drawdown")
    ]
    about = [
        ["Assets", *(listed(run["assets"]) for run in runs)],
        ["Period", *(f"{run['start'][:10]} to {run['end'][:10]}" for run in runs)],
        ["Sample", *(run["sample"] for run in runs)],
        ["Costs", *(costs(run) for run in runs)],
    ]
    if any(benchmarks := [benchmark_sentence(run) for run in runs]):
        about.append(["Benchmark", *(sentence or "Buy-and-hold" for sentence in benchmarks)])
    keys = dict.fromkeys(key for run in runs for key in run["settings"])
    settings = [[key, *(tables.setting(run["settings"].get(key)) for run in runs)] for key in keys]
    setup: list[Block] = [Table("Data and costs", headings, about, words=True)]
    if differing := [row for row in settings if len(set(row[1:])) > 1]:
        setup.append(Table("Settings that differ", headings, differing, words=True))
    said = [f"{name}: {verdict_in_full(run)}" for name, run in summaries.items()]
    return {
        "title": f"{len(runs)} runs compared",
        "subtitle": ", ".join(summaries),
        "verdicts": cautions,
        "sections": {
            "Performance": [
                Chart("Equity and drawdown", charts.side_by_side(results)),
                Table("Figures, after costs", headings, figures, words=True),
                Remarks("Verdicts", said),
            ],
            "Differences": setup,
        },
    }
