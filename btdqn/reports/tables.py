"""The report's tables."""

import calendar
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

from btdqn.reports.blocks import Shaded, Table, TradeList
from btdqn.reports.drawing import numbers, times
from btdqn.reports.terminal import FIGURES, costs, shown
from btdqn.reports.thinning import notable
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.trading.tasks.catalogue import TASKS
from btdqn.settings import Settings
from btdqn.studies.result import Result

Summary = Mapping[str, Any]
BRIEF = ("total_return", "cagr", "sharpe", "max_drawdown", "turnover", "fees")
MOST_TRADES = 5000
MOST_TRIALS = 50
DEFAULTS = asdict(Settings())


def written(value: Any, form: str) -> str:
    return "-" if value is None else format(value, form)


def gain(value: float | None) -> str:
    return shown({"total_return": value}, "total_return")


def setting(value: Any) -> str:
    """As `--set` takes it."""
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def figures(summary: Summary) -> Table:
    columns = {"Agent": summary["agent"], "Buy-and-hold": summary["benchmark"]}
    rows = [[label, *(shown(own, key) for own in columns.values())] for key, (label, _) in FIGURES.items()]
    if "information_ratio" in summary:
        rows.append(["Information ratio", written(summary["information_ratio"], ".2f"), "-"])
    return Table("Figures, after costs", ["", *columns], rows, size="half")


def rivals(title: str, named: Mapping[str, Summary], caption: str) -> Table:
    rows = [[name, *(shown(own, key) for key in BRIEF)] for name, own in named.items()]
    return Table(title, ["", *(FIGURES[key][0] for key in BRIEF)], rows, caption)


def trade_statistics(stats: Summary) -> Table:
    sides = ("", "long_", "short_")
    rows = [
        ["Trades", *(written(stats[f"{side}trades"], ",") for side in sides)],
        ["Won, after costs", *(written(stats[f"{side}win_rate"], ".0%") for side in sides)],
        ["Mean length", f"{stats['mean_bars']:,.1f} bars", "", ""],
        ["Bars in the market", f"{stats['bars_in_market']:,} ({stats['time_in_market']:.0%})", "", ""],
    ]
    caption = "A trade runs from flat to flat in one asset or spread. One that is still open counts at the last close."
    return Table("Trade statistics", ["", "All", "Long", "Short"], rows, caption)


def trade_list(trades: pd.DataFrame) -> TradeList:
    kept = notable(trades, MOST_TRADES)
    columns = {name: times(own) if name.endswith("_time") else own.tolist() for name, own in kept.items()}
    columns |= {name: numbers(own) for name, own in kept.select_dtypes(float).items()}
    caption = "Choose a heading to sort, or an entry time to see that trade on the chart."
    if not trades["interest"].any():
        del columns["interest"]
    if len(kept) < len(trades):
        caption += f" These are the best, the worst and the latest of {len(trades):,}; trades.csv has them all."
    return TradeList("Every trade" if len(kept) == len(trades) else f"{len(kept):,} trades", columns, caption)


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
    caption = "The first and last month and year may be partial."
    return Table("The agent's return by month", ["", *calendar.month_abbr[1:], "Year", "Buy-and-hold"], rows, caption)


def folds(summary: Summary) -> Table:
    idle = "stayed flat" if TASKS[summary["task"]].spread else "only held"
    rows = [
        [
            f"Fold {number}",
            gain(fold["total_return"]),
            gain(fold["benchmark_return"]),
            idle if fold["holds"] else "traded",
            written(fold["evidence"], "+.2f"),
            f"{fold['start'][:10]} to {fold['end'][:10]}",
            ", ".join(f"{first[:10]} to {last[:10]}" for first, last in fold["seen"]) or "made-up bars",
        ]
        for number, fold in enumerate(summary["folds"], 1)
    ]
    headings = ["", "Agent", "Buy-and-hold", "Stance", "Evidence (t)", "Tested on", "Trained on"]
    caption = "Each fold has an agent of its own. Evidence is its t-statistic on training bars that it left out."
    return Table("Folds", headings, rows, caption)


def search(tuning: Summary) -> Table:
    rows = [
        ["Trials", written(tuning["trials"], ",")],
        ["Stopped early", written(tuning["pruned"], ",")],
        ["Deflated Sharpe ratio, as a confidence", written(tuning["deflated_sharpe"], ".1%")],
        ["Probability of overfitting", written(tuning["overfitting_probability"], ".0%")],
        ["Held out from", written(tuning["holdout_start"], "")],
    ]
    return Table("The search", [], rows, size="half")


def trials(table: list[Summary]) -> Table:
    best = sorted(table, key=lambda trial: (trial["sharpe"] is None, -(trial["sharpe"] or 0)))[:MOST_TRIALS]
    names = list(dict.fromkeys(name for trial in best for name in trial["settings"] or ()))
    rows = [
        [f"Trial {trial['number']}", written(trial["state"], ""), shown(trial, "sharpe")]
        + [tried(trial["settings"] or {}).get(name, "") for name in names]
        for trial in best
    ]
    title = "All trials, best first" if len(best) == len(table) else f"The best {len(best)} of {len(table):,} trials"
    return Table(title, ["", "State", "Sharpe ratio", *names], rows, folded=True)


def tried(values: Summary) -> dict[str, str]:
    """A trial's settings, with short numbers."""
    short = {name: f"{value:.4g}" if isinstance(value, float) else setting(value) for name, value in values.items()}
    return short | {name: "default" for name, value in values.items() if value is None is DEFAULTS.get(name)}


def data(result: Result) -> Table:
    summary = result.summary
    facts = {
        "Assets": listed(summary["assets"]),
        "Bars judged": f"{summary['bars']:,} of {summary['interval']}",
        "From": summary["start"],
        "To": summary["end"],
        "Time zone": result.equity.index.tz or "none stated",
        "Costs": costs(summary),
        "Preset": summary.get("preset"),
        "Walk-forward": ", ".join(f"{name}={setting(own)}" for name, own in summary.get("folding", {}).items()),
        "Trials allowed for": summary["trials"],
        "Engine": summary["engine"],
        "btdqn": summary["version"],
    }
    rows = [[name, str(value)] for name, value in facts.items() if value]
    return Table("Data", [], rows, size="half", words=True)


def changed(settings: Summary) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if setting(value) != setting(DEFAULTS.get(name))}


def settings(title: str, values: Summary, *, folded: bool = False) -> Table:
    rows = [[name, setting(value)] for name, value in values.items()]
    return Table(title, [], rows, size="full" if folded else "half", words=True, folded=folded)
