"""Charts of equity and drawdown, of one run or of several."""

from collections.abc import Mapping, Sequence

import pandas as pd

from btdqn.reports.charts import drawing
from btdqn.reports.charts.drawing import OTHER, OWN, PERCENT, Json, Panel, figure, line, one_of_several
from btdqn.reports.terminal import trader
from btdqn.studies.result import Result


def equity(result: Result) -> Panel:
    curves = [line(result.equity, trader(result.summary), OWN), line(result.benchmark, "Buy-and-hold", OTHER)]
    return drawing.scaled("Account value", curves, 270, [result.equity, result.benchmark])


def fold_marks(result: Result) -> list[Json]:
    """Where one agent hands over to the next."""
    starts = [fold["start"][:19] for fold in (result.summary.get("folds") or [])[1:]]
    style = {"type": "line", "yref": "paper", "y0": 0, "y1": 1}
    stroke = {"color": drawing.RULE, "width": 1, "dash": "dash"}
    return [style | {"x0": start, "x1": start, "line": stroke} for start in starts]


def drawdown(result: Result, *, legend: bool = True) -> Panel:
    fill: Json = {"fill": "tozeroy", "fillcolor": drawing.WASH, "showlegend": legend}
    own = line(_under_peak(result.equity), trader(result.summary), OWN | {"width": 1.2}, **fill)
    other = line(_under_peak(result.benchmark), "Buy-and-hold", OTHER | {"width": 1}, showlegend=legend)
    return Panel(
        "Fall from peak", [other | {"legendrank": 1001}, own], PERCENT | {"autorangeoptions": {"include": -0.01}}, 170
    )


def from_100(value: pd.Series) -> pd.Series:
    return 100 * value / value.iloc[0]


def _under_peak(value: pd.Series) -> pd.Series:
    return (value / value.cummax() - 1).clip(lower=-1)


def side_by_side(results: Mapping[str, Result], sharing: Sequence[Sequence[str]]) -> Json:
    """Several runs, with buy-and-hold once for each group of runs that is `sharing` it."""
    growth, falls, amounts = [], [], []
    for number, (name, result) in enumerate(results.items()):
        amounts.append(from_100(result.equity))
        growth.append(one_of_several(amounts[-1], name, number))
        falls.append(one_of_several(_under_peak(result.equity), name, number, 1.1, showlegend=False))
    for names in sharing:
        amounts.append(from_100(results[names[0]].benchmark))
        stroke = OTHER | {"color": drawing.colour(list(results).index(names[0]))}
        own = (f"Buy-and-hold ({', '.join(names)})", stroke) if len(sharing) > 1 else ("Buy-and-hold", OTHER)
        growth.append(line(amounts[-1], *own))
    return figure(drawing.scaled("Value of 100", growth, 340, amounts), Panel("Fall from peak", falls, PERCENT, 160))
