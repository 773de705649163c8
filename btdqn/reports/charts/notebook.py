"""`plot`: a run as one plotly figure. It has no script to redraw it, so it holds only the points that it draws."""

from typing import TYPE_CHECKING

import pandas as pd

from btdqn.errors import DataError
from btdqn.reports.charts import curves, drawing, positions, thinning
from btdqn.reports.charts.drawing import MOST_POINTS, Json, Source
from btdqn.studies.result import Result

if TYPE_CHECKING:
    import plotly.graph_objects as go

MOST_CANDLES, MOST_MARKS = 500, 2000


def plot(result: Result) -> "go.Figure":
    """A plotly figure of the equity against buy-and-hold, the drawdown, and what was traded or held."""
    import plotly.graph_objects as go

    marked = thinning.notable(checked(result).trades, MOST_MARKS)
    panels = [curves.equity(result), curves.drawdown(result, legend=False), *positions.market(result, marked)]
    if len(result.bars) > 1:
        panels += positions.activity(result)
    figure = drawing.figure(*panels, template="none")
    sources = [(trace, trace.pop("source")) for trace in figure["data"]]
    figure["data"] = [
        trace | _points(source, result)
        for trace, source in sources
        if source.kind != "fills" and source.shown != "picked"
    ]
    if len(result.equity) > 100:  # without the margins that plotly leaves for marks, unless the bars are few and wide
        figure["layout"]["xaxis"]["range"] = drawing.times(result.equity.index[[0, -1]])
    return go.Figure(figure)


def checked(result: Result) -> Result:
    if not isinstance(result, Result):
        raise DataError(f"Give a result, as btdqn.backtest or btdqn.load_run returns, not {type(result).__name__}.")
    return result


def _points(source: Source, result: Result) -> Json:
    values: pd.DataFrame = source.values
    if source.kind == "holding":
        shares = thinning.sampled(result.weights[list(source.assets)], MOST_POINTS)
        values = shares.where(shares * source.factor > 0, 0.0).sum(axis=1).to_frame("y")
    elif source.kind == "bars":
        values = thinning.merged(values, MOST_CANDLES)
    elif source.kind != "marks":
        whole = result.closes[source.assets[0]] * source.factor if source.kind == "price" else values["y"]
        values = thinning.extremes(whole, MOST_POINTS).to_frame("y")
    return {"x": drawing.times(values.index)} | {key: drawing.numbers(own) for key, own in values.items()}
