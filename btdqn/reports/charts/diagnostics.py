"""Charts that ask how the result came about: fees, luck, learning, and what the agent reacts to."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from btdqn.reports.charts import drawing
from btdqn.reports.charts.drawing import AGENT, INK, NUMBER, OTHER, OWN, PERCENT, Json, Panel, figure, line, numbers
from btdqn.reports.terminal import is_pair, trader

MOST_EPISODES = 600  # points of one run's curve
MOST_IN_LEGEND = 12  # more would leave no room for the chart; hovering names them
REWARDS = {"log_return": "log growth", "pnl": "money", "price_change": "price change"}


def _across(title: str, axis: Json = NUMBER) -> Json:
    return axis | {"type": "linear", "title": {"text": title, "standoff": 8}, "fixedrange": True}


def _counting(title: str, counts: pd.Series | pd.Index) -> Json:
    """An axis of whole numbers, which plotly would split into halves when they are few."""
    return _across(title, NUMBER | ({"dtick": 1} if counts.max() <= 12 else {}))


def _rule(axis: str, at: float, label: str) -> Json:
    """A labelled line right across the chart."""
    other = "y" if axis == "x" else "x"
    place = {f"{axis}0": at, f"{axis}1": at, f"{other}ref": "paper", f"{other}0": 0, f"{other}1": 1}
    style = {"line": {"color": INK, "width": 1, "dash": "dash"}, "showlegend": True, "name": label}
    return {"type": "line"} | place | style


def fee_curve(summary: Mapping[str, Any]) -> Json:
    table = pd.DataFrame(summary["fee_curve"]).set_index("fee")
    curves = [line(table["total_return"], trader(summary), OWN), line(table["benchmark_return"], "Buy-and-hold", OTHER)]
    across = _across("Fee, of the traded value", PERCENT | {"hoverformat": ".3%"})
    if is_pair(summary):
        curves.append(line(0 * table["total_return"], "Cash", OTHER | {"color": drawing.colour(1)}))
    paid = _rule("x", summary["costs"]["fee"], "Fee paid")
    return figure(Panel("Return", curves, PERCENT, 230), across=across, shapes=[paid])


def episode_spread(test: Mapping[str, Any]) -> Json:
    bars = {"type": "histogram", "x": numbers(test["excess"]), "nbinsx": 20, "name": "Episodes", "showlegend": False}
    bars["marker"] = {"color": AGENT, "line": {"color": drawing.PAPER, "width": 1}}
    across = _across("Final value against buy-and-hold's", PERCENT)
    level = _rule("x", 0, "Level with buy-and-hold")
    return figure(Panel("Episodes", [bars], {}, 230), across=across, shapes=[level])


def named_runs(history: pd.DataFrame, summary: Mapping[str, Any]) -> pd.DataFrame:
    """A result keeps each fold of its first seed as "fold n", and the last fold of each further one as "seed n"."""
    seeds, folds = summary.get("seeds"), len(summary.get("folds") or ())

    def name(run: str) -> str:
        if seeds and folds > 1:
            run = f"{run}, fold {folds}" if run.startswith("seed") else f"seed {seeds[0]['seed']}, {run}"
        return run.capitalize()

    return history.assign(run=history["run"].map(name))


def _by_run(history: pd.DataFrame, counter: str, column: str) -> dict[str, pd.Series]:
    return {run: table[column] for run, table in history.set_index(counter).groupby("run", sort=False)}


def _lines(runs: Mapping[str, pd.Series]) -> list[Json]:
    more: Json = {"most": MOST_EPISODES, "showlegend": 1 < len(runs) <= MOST_IN_LEGEND}
    return [drawing.one_of_several(own, run, number, **more) for number, (run, own) in enumerate(runs.items())]


def averaged(episodes: pd.DataFrame, column: str, title: str, axis: Json) -> Json:
    """Each episode faintly, under its moving average. The scale is the averages', which one episode would flatten."""
    runs, means, faint = _by_run(episodes, "episode", column), {}, []
    for number, (run, each) in enumerate(runs.items()):
        window = max(1, len(each) // 10)
        means[run] = each.rolling(window, min_periods=-(-window // 2), center=True).mean()
        thin = {"color": drawing.colour(number), "width": 1}
        faint.append(line(each, run, thin, most=MOST_EPISODES, opacity=0.18, showlegend=False, mode="lines"))
    low, high = pd.concat(means).agg(["min", "max"])
    if margin := 0.1 * (high - low):
        axis = axis | {"range": [low - margin, high + margin]}
    return figure(Panel(title, faint + _lines(means), axis, 220), across=_counting("Episode", episodes["episode"]))


def losses(episodes: pd.DataFrame) -> Json:
    panel = drawing.scaled("Loss", _lines(_by_run(episodes, "episode", "loss")), 220, [episodes["loss"]])
    return figure(panel, across=_counting("Episode", episodes["episode"]))


def epsilons(episodes: pd.DataFrame) -> Json:
    panel = Panel("Epsilon", _lines(_by_run(episodes, "episode", "epsilon")), PERCENT | {"rangemode": "tozero"}, 220)
    return figure(panel, across=_counting("Episode", episodes["episode"]))


def evaluations(epochs: pd.DataFrame) -> Json:
    leads = _by_run(epochs.assign(lead=epochs["agent"] - epochs["benchmark"]), "epoch", "lead")
    panel = Panel("Return less buy-and-hold's", _lines(leads), PERCENT, 220)
    return figure(panel, across=_counting("Epoch", epochs["epoch"]), shapes=[_rule("y", 0, "Buy-and-hold")])


def behaviour(inputs: Sequence[Mapping[str, Any]]) -> list[Json]:
    """A small chart for each input, all on one scale so that a flat line means no reaction."""
    held = [position for one in inputs for position in one["positions"]]
    axis = PERCENT | {"range": [min(0, *held) - 0.05, max(0.1, *held) + 0.05]}
    return [
        figure(
            Panel("Mean position", [line(pd.Series(one["positions"], one["values"]), "Position", OWN)], axis, 130),
            across=_across(drawing.text(one["input"]), {"hoverformat": ".3~r"}),
            showlegend=False,
            margin={"l": 8, "r": 8, "t": 8, "b": 30},
        )
        for one in inputs
    ]


def trials(table: Sequence[Mapping[str, Any]], idle: str) -> Json:
    """`idle` says what a trial did whose agents never traded."""
    scores = pd.DataFrame(table).set_index("number")["sharpe"].dropna().sort_index()
    held = scores.index.isin([trial["number"] for trial in table if trial.get("held")])
    kinds = ("Trial", scores[~held], AGENT, "circle"), (f"Trial that {idle}", scores[held], drawing.colour(1), "x")
    each = [
        line(own, name, {"color": colour}, mode="markers", marker={"symbol": symbol, "size": 8})
        for name, own, colour, symbol in kinds
        if len(own)
    ]
    best = line(scores.cummax(), "Best so far", {"color": INK, "shape": "hv", "dash": "dash"}, mode="lines")
    panel = Panel("Sharpe ratio on the searched bars", [*each, best], NUMBER, 230)
    return figure(panel, across=_counting("Trial", scores.index))
