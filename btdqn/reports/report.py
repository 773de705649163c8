"""What one run's report says, and in which order. A section with nothing to show is left out."""

from collections.abc import Iterator
from typing import Any

from btdqn.reports import allocation, charts, diagnostics, tables
from btdqn.reports.blocks import Block, Chart, Remarks
from btdqn.reports.drawing import MOST_POINTS, figure
from btdqn.reports.terminal import (
    FIGURES,
    benchmark_sentence,
    costs,
    findings,
    is_withheld,
    seed_spread,
    shown,
    verdicts_of,
    warnings_of,
)
from btdqn.reports.thinning import notable, stride
from btdqn.rl_core.trading.tasks.catalogue import TASKS
from btdqn.studies.result import Result

MOST_CANDLES, MOST_MARKS = 50_000, 20_000  # that the page holds; it merges them further to fit the screen
HEADLINE = ("total_return", "cagr", "sharpe", "max_drawdown")
TONES = {"better": "good", "worse": "bad", "withheld": "bad"}


def contents(result: Result) -> dict[str, Any]:
    summary = result.summary
    names = summary["assets"]
    labels = [summary["task"], summary["sample"]]
    labels += ["made-up market"] * summary["made_up"] + ["paper trading"] * (summary["engine"] == "paper")
    return {
        "title": ", ".join(names) if len(names) <= 6 else f"{', '.join(names[:4])} and {len(names) - 4} more",
        "labels": labels,
        "subtitle": f"{summary['bars']:,} bars of {summary['interval']}, {summary['start'][:16]} to "
        f"{summary['end'][:16]}; {costs(summary)}",
        "verdicts": verdicts(summary),
        "tiles": [(FIGURES[key][0], agent_figure(summary, key), shown(summary["benchmark"], key)) for key in HEADLINE],
        "sections": {title: blocks for title, section in SECTIONS.items() if (blocks := list(section(result)))},
    }


def agent_figure(summary: tables.Summary, key: str) -> str:
    """The agent's figure, or its range over the seeds."""
    rows = sorted((row for row in summary.get("seeds", ()) if row[key] is not None), key=lambda row: row[key])
    return " to ".join(dict.fromkeys(shown(row, key) for row in rows[:1] + rows[-1:])) or shown(summary["agent"], key)


def verdicts(summary: tables.Summary) -> list[tuple[str, str, str]]:
    """Tone, headline and detail of each. Bad news comes first, and no verdict beside a warning looks like good news."""
    warnings, found = [("bad", note) for note in warnings_of(summary)], verdicts_of(summary)
    said = [("plain" if warnings else TONES.get(one["outcome"], "plain"), one["sentence"]) for one in found]
    if not found:
        said = [("wary", f"No verdict ({summary['sample']}): these bars say nothing about how it will do on new ones.")]
    if summary["made_up"]:
        said[0] = said[0][0], f"{said[0][1]} The market is made up, so this says nothing about real ones."
    lines = said + warnings if is_withheld(summary) else warnings + said
    parts = [(tone, *sentence.partition(": ")) for tone, sentence in lines]
    return [(tone, headline, detail[:1].upper() + detail[1:]) for tone, headline, _, detail in parts]


def verdict_in_brief(summary: tables.Summary) -> str:
    return "; ".join(headline for _, headline, _ in verdicts(summary)) + " (made-up market)" * summary["made_up"]


def verdict_in_full(summary: tables.Summary) -> str:
    return " ".join(f"{headline}. {detail}" for _, headline, detail in verdicts(summary))


def _performance(result: Result) -> Iterator[Block]:
    summary, folds = result.summary, charts.fold_marks(result)
    caption = "Upright dashes mark where the next fold's agent takes over." if folds else ""
    caption = " ".join(filter(None, [benchmark_sentence(summary), seed_spread(summary), caption]))
    yield Chart("Equity against buy-and-hold", figure(charts.equity(result), shapes=folds), caption)
    yield Chart("Drawdown", figure(charts.drawdown(result)))
    yield tables.figures(summary)
    yield Remarks("Worth knowing", [*summary["notes"], *findings(summary)], size="half")


def _trades(result: Result) -> Iterator[Block]:
    summary, trades = result.summary, result.trades
    names, marked, spread = summary["assets"], notable(trades, MOST_MARKS), TASKS[summary["task"]].spread
    title, caption = (
        "Prices and holdings",
        "The rest of the equity is cash. Brief holdings are averaged.",
    )
    if universe := TASKS[summary["task"]].universe:
        title, caption = "Holdings", f"The largest on average are named, and shorts lie below zero. {caption}"
    elif len(names) == 1:
        title, caption = "Price and trades", "Hollow candles rose and filled ones fell."
        if (step := stride(summary["bars"], MOST_CANDLES)) > 1:
            caption += f" The shortest candle here is {step:,} bars."
    elif spread:
        title = "Prices, spread and trades"
        ratio = "" if (hedge := charts.hedge_ratio(summary)) == 1 else f"{hedge:.3g} * "
        caption = (
            f"The spread is log({names[0]}) - {ratio}log({names[1]}). "
            f"Long spread is long {names[0]} and short {names[1]}."
        )
    if spread or (len(names) == 1 and not universe):
        if (step := stride(summary["bars"], MOST_POINTS)) > 1:
            caption += f" The position is averaged over {step:,} bars."
        if len(marked) < len(trades):
            caption += f" Only the best, the worst and the latest trades are marked, {len(marked):,} in all."
    chart = figure(*charts.market(result, marked, MOST_CANDLES), meta="market")
    yield Chart(title, chart, f"{caption} Drag across the chart to zoom; double-click to see all.")
    if universe and len(trades):
        yield allocation.contributions(result)
    if len(trades):
        yield tables.trade_statistics(summary["trades"])
        yield tables.trade_list(trades)


def _months(result: Result) -> Iterator[Block]:
    if len(result.equity) > 1 and len(result.fills):
        yield tables.monthly_returns(result)


def _robustness(result: Result) -> Iterator[Block]:
    summary = result.summary
    if len(summary["folds"]) > 1:
        yield tables.folds(summary)
    if seeds := summary.get("seeds"):
        named = {f"Seed {row['seed']}": row for row in seeds}
        yield tables.rivals("Seeds", named, "The same training with other random numbers: the spread is luck.")
    variants = {"Agent, one bar late": "delay", "Agent, had it always traded": "learned_policy"}
    others = {name: summary[key] for name, key in variants.items() if summary.get(key)}
    others |= {name[:1].upper() + name[1:]: own for name, own in (summary.get("baselines") or {}).items()}
    if others:
        caption = "The same rules, in the simulator. Here buy-and-hold, like the agent, keeps some cash back for gaps."
        yield tables.rivals("Baselines", {"Agent": summary["agent"]} | others, caption)
    size = "half" if summary.get("fee_curve") and summary.get("episodes") else "full"
    if summary.get("fee_curve"):
        yield Chart("Return at other fees", diagnostics.fee_curve(summary), "The agent is not trained again.", size)
    if test := summary.get("episodes"):
        caption = (
            f"{test['episodes']} stretches of {test['bars']:,} bars, drawn at random. They overlap, and are worth "
            f"about {test['independent_episodes']:.0f} independent ones."
        )
        yield Chart("Spread of episode results", diagnostics.episode_spread(test), caption, size)


def _tuning(result: Result) -> Iterator[Block]:
    if not (tuning := result.summary.get("tuning")):
        return
    yield tables.search(tuning)
    if tuning["best"]:
        yield tables.settings("The winner's settings", tables.tried(tuning["best"]))
    if any(trial["sharpe"] is not None for trial in tuning["table"] or ()):
        caption = "Picked for being high, so these flatter. The figures above are from the bars held out."
        yield Chart("Trials", diagnostics.trials(tuning["table"]), caption)
    if tuning["table"]:
        yield tables.trials(tuning["table"])


def _learning(result: Result) -> Iterator[Block]:
    size = "half" if len(result.epochs) else "full"
    if len(result.episodes):
        chart = diagnostics.rewards(result.episodes, result.summary["settings"]["reward"])
        caption = "Bold lines are moving averages. Training episodes include random actions."
        yield Chart("Reward per episode", chart, caption, size)
    if len(result.epochs):
        caption = "On the last training bars, so it shows learning and is no evidence of an edge."
        yield Chart("Evaluation after each epoch", diagnostics.evaluations(result.epochs), caption, size)


def _behaviour(result: Result) -> Iterator[Block]:
    if inputs := result.summary.get("behaviour"):
        about = (
            "The mean position of the last agent's learned policy at each level of an input, as a share of the equity; "
            "below zero is short. A flat line means no reaction. An agent without evidence does not use this policy."
        )
        yield Remarks("What the agent does as its inputs vary", [], about)
        yield from (Chart("", chart, size="third") for chart in diagnostics.behaviour(inputs))


def _reproduce(result: Result) -> Iterator[Block]:
    summary = result.summary
    if summary.get("command"):
        yield Remarks("Command", [summary["command"]], kind="code")
    yield tables.data(result)
    yield tables.settings("Settings that differ from the defaults", tables.changed(summary["settings"]))
    yield tables.settings("All settings", summary["settings"], folded=True)


SECTIONS = {
    "Performance": _performance,
    "Trades": _trades,
    "Months": _months,
    "Robustness": _robustness,
    "Tuning": _tuning,
    "Learning": _learning,
    "Behaviour": _behaviour,
    "Reproduce": _reproduce,
}
