"""Tables of how a run did: its figures, months, folds and assets."""

import calendar
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from btdqn.reports.blocks import Cell, Shaded, Table
from btdqn.reports.terminal import FIGURES, figure_rows, gain, idle, others, premature, shown_in, trader
from btdqn.studies.result import Result

Summary = Mapping[str, Any]
BRIEF = ("total_return", "cagr", "sharpe", "max_drawdown", "turnover", "fees")
EXTREMES = 10  # the best assets in a table, and as many of the worst


def written(value: Any, form: str) -> str:
    return "-" if value is None else format(value, form)


def figures(summary: Summary) -> Table:
    rows = figure_rows(summary, summary["benchmark"])
    early = ", ".join(FIGURES[key][0] for key in premature(summary) if key in FIGURES)
    caption = f"The run is too short for these: {early}." if early else ""
    return Table("Figures, after costs", ["", trader(summary), "Buy-and-hold"], rows, caption, "half")


def rivals(summary: Summary, title: str, named: Sequence[tuple[str, Summary]], caption: str) -> Table:
    rows = [[name, *(shown_in(summary, own, key) for key in BRIEF)] for name, own in named]
    return Table(title, ["", *(FIGURES[key][0] for key in BRIEF)], rows, caption)


def monthly_returns(result: Result) -> Table:
    growth = 1 + pd.DataFrame({"own": result.returns, "other": result.benchmark_returns})
    months = growth.groupby([growth.index.year, growth.index.month]).prod()
    years, own = months.groupby(level=0).prod() - 1, (months["own"] - 1).to_dict()
    strong = max(0.02, (months["own"] - 1).abs().quantile(0.95))
    rows = []
    for year, *totals in years.itertuples():
        values = [own.get((year, month)) for month in range(1, 13)]
        cells = ["" if one is None else Shaded(gain(one), max(-1, min(1, one / strong))) for one in values]
        rows.append([str(year), *cells, *map(gain, totals)])
    title = f"{trader(result.summary, 'The agent')}'s return by month"
    caption = "The first and last month and year may be partial."
    return Table(title, ["", *calendar.month_abbr[1:], "Year", "Buy-and-hold"], rows, caption)


def folds(summary: Summary) -> Table:
    rows = [
        [
            f"Fold {number}",
            gain(fold["total_return"]),
            gain(fold["benchmark_return"]),
            idle(summary) if fold["holds"] else "traded",
            written(fold["evidence"], "+.2f"),
            f"{fold['start'][:10]} to {fold['end'][:10]}",
            ", ".join(f"{first[:10]} to {last[:10]}" for first, last in fold["seen"]) or "made-up bars",
        ]
        for number, fold in enumerate(summary["folds"], 1)
    ]
    headings = ["", "Agent", "Buy-and-hold", "Stance", "Evidence (t)", "Tested on", "Trained on"]
    caption = "Each fold has an agent of its own. Evidence is its t-statistic on training bars that it left out."
    return Table("Folds", headings, rows, caption)


def contributions(result: Result) -> list[Table]:
    """The best and the worst assets, and then all if those are not all."""
    held, weights = result.positions != 0, result.weights.mean()
    added = pd.Series(result.summary["contributions"])[held.any()].sort_values(ascending=False)
    largest, often = added.abs().max() or 1, held.mean()

    def row(label: str, total: float, mean: float, weight: float, share: float) -> list[Cell]:
        return [label, Shaded(f"{total:+,.2%}", mean / largest), f"{weight:.2%}", f"{share:.0%}"]

    rows = [row(name, own, own, weights[name], often[name]) for name, own in added.items()]
    title, headings = "What each asset added", ["", "Added", "Mean weight", "Bars held"]
    caption = "Profit after costs, as a share of the starting cash, so the rows add up to the return."
    if never := len(weights) - len(added):
        caption += f" Assets that it never held: {never:,}."
    if len(rows) <= 2 * EXTREMES + 1:
        return [Table(title, headings, rows, caption)]
    between = added.iloc[EXTREMES:-EXTREMES]
    share = held[between.index].any(axis=1).mean()
    rest = row(others(len(between)), between.sum(), between.mean(), weights[between.index].sum(), share)
    return [
        Table(title, headings, [*rows[:EXTREMES], rest, *rows[-EXTREMES:]], caption),
        Table(f"All {len(rows):,} assets that it held", headings, rows, folded=True),
    ]
