"""What one run's report says, and in which order. A section with nothing to show is left out."""

from collections.abc import Iterator
from typing import Any

from btdqn.reports.blocks import Block, Chart, Remarks
from btdqn.reports.charts import curves, diagnostics, positions
from btdqn.reports.charts.drawing import NUMBER, PERCENT, figure
from btdqn.reports.charts.packing import Pack
from btdqn.reports.charts.thinning import notable
from btdqn.reports.tables import decision, performance, reproduce, trades, tuning
from btdqn.reports.tables.performance import Summary
from btdqn.reports.terminal import (
    FIGURES,
    WARNING,
    benchmark_sentence,
    costs,
    counted,
    findings,
    idle,
    is_pair,
    is_withheld,
    seed_spread,
    shown_in,
    trader,
    verdicts_of,
    warnings_of,
)
from btdqn.rl_core.market.assets import listed
from btdqn.studies.result import Result

MOST_MARKS = 20_000  # trades that the page can mark; it draws as many as fit the screen
HEADLINE = ("total_return", "cagr", "sharpe", "max_drawdown")
TONES = {"better": "good", "worse": "bad", "withheld": "bad"}


def contents(result: Result) -> dict[str, Any]:
    summary, zone = result.summary, result.equity.index.tz
    labels = [trader(summary, summary["task"]), summary["sample"]]
    labels += ["made-up market"] * summary["made_up"] + ["paper trading"] * (summary["engine"] == "paper")
    return {
        "title": listed(summary["assets"]),
        "labels": labels,
        "subtitle": f"{counted(summary['bars'], 'bar')} of {summary['interval']}, {summary['start'][:16]} to "
        f"{summary['end'][:16]}{f' ({zone})' * bool(zone)}; {costs(summary)}",
        "verdicts": verdicts(summary),
        "withheld": is_withheld(summary),
        "tiles": [(FIGURES[key][0], agent_figure(summary, key), benchmark_figure(summary, key)) for key in HEADLINE],
        "sections": {title: blocks for title, section in SECTIONS.items() if (blocks := list(section(result)))},
        "pack": Pack([result], trades.listed_trades(result)),
    }


def agent_figure(summary: Summary, key: str) -> str:
    """The agent's figure, or its range over the seeds."""
    rows = sorted((row for row in summary.get("seeds", ()) if row[key] is not None), key=lambda row: row[key])
    ends = rows[:1] + rows[-1:] or [summary["agent"]]
    return " to ".join(dict.fromkeys(shown_in(summary, row, key) for row in ends))


def benchmark_figure(summary: Summary, key: str) -> str:
    return shown_in(summary, summary["benchmark"], key)


def verdicts(summary: Summary) -> list[tuple[str, str, str]]:
    """Tone, headline and detail of each. Bad news comes first, and no verdict beside a warning looks like good news."""
    warnings, found = [("bad", note) for note in warnings_of(summary)], verdicts_of(summary)
    said = [("plain" if warnings else TONES.get(one["outcome"], "plain"), one["sentence"]) for one in found]
    if not found:
        said = [("wary", f"No verdict ({summary['sample']}): these bars say nothing about how it will do on new ones.")]
    if summary["made_up"]:
        said[0] = said[0][0], f"{said[0][1]} The market is made up, so this says nothing about real ones."
    lines = said + warnings if is_withheld(summary) else warnings + said
    rival = f"buy-and-hold of {asset}" if (asset := summary.get("benchmark_asset")) else "buy-and-hold"
    parts = [(tone, *(own.replace("buy-and-hold", rival) for own in line.partition(": "))) for tone, line in lines]
    return [(tone, headline, detail[:1].upper() + detail[1:]) for tone, headline, _, detail in parts]


def verdict_in_brief(summary: Summary) -> str:
    return "; ".join(headline for _, headline, _ in verdicts(summary)) + " (made-up market)" * summary["made_up"]


def verdict_in_full(summary: Summary) -> str:
    return " ".join(f"{headline}. {detail}" for _, headline, detail in verdicts(summary))


def _performance(result: Result) -> Iterator[Block]:
    summary, folds = result.summary, curves.fold_marks(result)
    caption = "Upright dashes mark where the next fold's agent takes over." if folds else ""
    caption = " ".join(filter(None, [benchmark_sentence(summary), seed_spread(summary), caption]))
    yield Chart("Equity against buy-and-hold", figure(curves.equity(result), shapes=folds), caption)
    if advice := summary.get("advice"):
        yield Remarks("What was found, and what to try next", advice)
    yield Chart("Drawdown", figure(curves.drawdown(result)))
    yield performance.figures(summary)
    notes = [note for note in summary["notes"] if not note.startswith(WARNING)]  # those are on the first screen
    yield Remarks("Worth knowing", [*notes, *findings(summary)], size="half")


def _decision(result: Result) -> Iterator[Block]:
    if result.summary.get("decision"):
        yield from decision.latest(result.summary)


def _trades(result: Result) -> Iterator[Block]:
    yield _market(result)
    if len(result.bars) > 1:
        caption = "Turnover is the value traded, and exposure the value held, as shares of the equity."
        yield Chart("Turnover and exposure", figure(*positions.activity(result)), caption)
    if len(result.trades):
        if len(result.summary.get("contributions") or ()) > 1:
            yield from performance.contributions(result)
        yield trades.statistics(result.summary["trades"])
        yield trades.trade_list(result)


def _market(result: Result) -> Chart:
    names = result.summary["assets"]
    marked = notable(result.trades, MOST_MARKS)
    panels = positions.market(result, marked)
    overview = ""
    if len(names) == 1:
        title = "Price and trades"
        caption = "Hollow candles rose and filled ones fell."
    elif is_pair(result.summary):
        title = "Prices, spread and trades"
        ratio = "" if (hedge := positions.hedge_ratio(result.summary)) == 1 else f"{hedge:.3g} * "
        caption = f"The spread is log({names[0]}) - {ratio}log({names[1]})."
        caption += f" Long spread is long {names[0]} and short {names[1]}."
    else:
        title = "Holdings and prices"
        overview = "All, starting at 100"
        caption = "Shares of the equity at each close. Shorts lie below zero, and the rest is cash."
    if len(names) > positions.MOST_NAMED:
        overview = "The largest holdings, starting at 100"
        panels.append(positions.largest())
        caption += " The largest on average are named. In the map, a stronger shade is a larger share."
    if len(marked) < len(result.trades) and not overview:
        caption += f" Only the best, the worst and the latest trades are marked, {len(marked):,} in all."
    caption += " Drag across a chart or pinch it to zoom."
    return Chart(title, figure(*panels, meta="market"), caption, overview=overview)


def _months(result: Result) -> Iterator[Block]:
    if len(result.equity) > 1 and len(result.fills):
        yield performance.monthly_returns(result)


def _robustness(result: Result) -> Iterator[Block]:
    summary, own = result.summary, trader(result.summary)
    if len(summary.get("folds") or ()) > 1:
        yield performance.folds(summary)
    if seeds := summary.get("seeds"):
        caption = "The same training with other random numbers: the spread is luck."
        named = [(f"Seed {row['seed']}", row) for row in seeds]
        yield performance.rivals(summary, "Seeds", named, caption)
    variants = {f"{own}, one bar late": "delay", f"{own}, had it always traded": "learned_policy"}
    rivals = [(name, summary[key]) for name, key in variants.items() if summary.get(key)]
    for name, figures in (summary.get("baselines") or {}).items():
        rivals.append((name if name.isidentifier() else name[:1].upper() + name[1:], figures))  # a class keeps its case
    if rivals:
        caption = "Under the same rules. Here buy-and-hold too keeps some cash back for gaps."
        yield performance.rivals(summary, "Baselines", [(own, summary["agent"]), *rivals], caption)
    size = "half" if summary.get("fee_curve") and summary.get("episodes") else "full"
    if summary.get("fee_curve"):
        caption = "The agent is not trained again, but decides anew at each fee, so its trades may differ."
        caption = "The strategy is run again at each fee." if summary.get("strategy") else caption
        yield Chart("Return at other fees", diagnostics.fee_curve(summary), caption, size)
    if test := summary.get("episodes"):
        caption = (
            f"{test['episodes']} stretches of {test['bars']:,} bars, drawn at random. They overlap, and are worth "
            f"about {test['independent_episodes']:.0f} independent ones."
        )
        yield Chart("Spread of episode results", diagnostics.episode_spread(test), caption, size)


def _tuning(result: Result) -> Iterator[Block]:
    if not (study := result.summary.get("tuning")):
        return
    held = idle(result.summary)
    yield tuning.search(study, held)
    if study["best"]:
        yield tuning.winner(study["best"])
    if any(trial["sharpe"] is not None for trial in study["table"] or ()):
        caption = "From the searched bars. The winner was picked for being high there, so its score flatters it."
        yield Chart("Trials", diagnostics.trials(study["table"], held), caption)
    if study["table"]:
        yield tuning.trials(study["table"], held)


def _learning(result: Result) -> Iterator[Block]:
    summary = result.summary
    episodes = diagnostics.named_runs(result.episodes, summary) if len(result.episodes) else result.episodes
    recorded = episodes.dropna(axis=1, how="all").columns
    charts = []
    caption = "Episodes include random actions. Bold lines are moving averages, and set the scale."
    if "reward" in recorded:
        title = f"Reward ({diagnostics.REWARDS[summary['settings']['reward']]})"
        charts.append(("Reward per episode", diagnostics.averaged(episodes, "reward", title, NUMBER), caption))
    if "profit" in recorded:
        charts.append(("Profit per episode", diagnostics.averaged(episodes, "profit", "Profit", PERCENT), caption))
    if "loss" in recorded:
        caption = "The mean error of the Q-values in its updates."
        charts.append(("Loss per episode", diagnostics.losses(episodes), caption))
    if "epsilon" in recorded and episodes["epsilon"].any():
        charts.append(("Epsilon per episode", diagnostics.epsilons(episodes), "The share of random actions."))
    if len(result.epochs):
        chart = diagnostics.evaluations(diagnostics.named_runs(result.epochs, summary))
        caption = "On the last training bars, so it shows learning and is no evidence of an edge."
        charts.append(("Evaluation after each epoch", chart, caption))
    for number, own in enumerate(charts, 1):
        yield Chart(*own, size="full" if number == len(charts) and number % 2 else "half")


def _behaviour(result: Result) -> Iterator[Block]:
    if ranking := result.summary.get("inputs"):
        yield from decision.inputs(ranking)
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
    yield reproduce.data(result)
    if summary.get("settings"):
        yield from reproduce.settings(result)


SECTIONS = {
    "Performance": _performance,
    "Decision": _decision,
    "Trades": _trades,
    "Months": _months,
    "Robustness": _robustness,
    "Tuning": _tuning,
    "Learning": _learning,
    "Behaviour": _behaviour,
    "Reproduce": _reproduce,
}
