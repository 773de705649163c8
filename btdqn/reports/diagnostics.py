"""Charts that ask how the result came about: fees, luck, learning, and what the agent reacts to."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from btdqn.reports import drawing
from btdqn.reports.charts import OTHER, OWN
from btdqn.reports.drawing import AGENT, INK, NUMBER, PERCENT, Json, Panel, figure, line, numbers, one_of_several

MOST_EPISODES = 600  # points of one run's curve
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
    curves = [line(table["total_return"], "Agent", OWN), line(table["benchmark_return"], "Buy-and-hold", OTHER)]
    across = _across("Fee, of the traded value", PERCENT | {"hoverformat": ".3%"})
    paid = _rule("x", summary["costs"]["fee"], "Fee paid")
    return figure(Panel("Return", curves, PERCENT, 230), across=across, shapes=[paid])


def episode_spread(test: Mapping[str, Any]) -> Json:
    bars = {"type": "histogram", "x": numbers(test["excess"]), "nbinsx": 20, "name": "Episodes", "showlegend": False}
    bars["marker"] = {"color": AGENT, "line": {"color": "white", "width": 1}}
    across = _across("Final value against buy-and-hold's", PERCENT)
    level = _rule("x", 0, "Level with buy-and-hold")
    return figure(Panel("Episodes", [bars], {}, 230), across=across, shapes=[level])


def rewards(episodes: pd.DataFrame, reward: str) -> Json:
    faint, bold = [], []
    for number, (run, table) in enumerate(episodes.groupby("run", sort=False)):
        each = table.set_index("episode")["reward"]
        window = max(1, len(each) // 10)
        mean = each.rolling(window, min_periods=-(-window // 2), center=True).mean()
        thin = {"color": drawing.colour(number), "width": 1}
        faint.append(line(each, run, thin, most=MOST_EPISODES, opacity=0.18, showlegend=False))
        bold.append(one_of_several(mean, run, number, 2, most=MOST_EPISODES))
    return figure(
        Panel(f"Reward ({REWARDS[reward]})", faint + bold, NUMBER, 250),
        across=_counting("Episode", episodes["episode"]),
    )


def evaluations(epochs: pd.DataFrame) -> Json:
    leads = epochs.assign(lead=epochs["agent"] - epochs["benchmark"]).set_index("epoch").groupby("run", sort=False)
    curves = [one_of_several(table["lead"], run, number) for number, (run, table) in enumerate(leads)]
    panel = Panel("Return less buy-and-hold's", curves, PERCENT, 250)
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


def trials(table: Sequence[Mapping[str, Any]]) -> Json:
    scores = pd.DataFrame(table).set_index("number")["sharpe"].dropna().sort_index()
    each = line(scores, "Trial", {"color": AGENT}, mode="markers")
    best = line(scores.cummax(), "Best so far", {"color": INK, "shape": "hv", "dash": "dash"}, mode="lines")
    return figure(
        Panel("Sharpe ratio in the search", [each, best], NUMBER, 230), across=_counting("Trial", scores.index)
    )
