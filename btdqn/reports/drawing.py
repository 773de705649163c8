"""The parts that every chart is made of, as plain plotly JSON: its checked classes would take longer than the rest."""

import html
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btdqn.reports.thinning import extremes

Json = dict[str, Any]

AGENT, BENCHMARK, LONG, SHORT, INK, GRID = "#2453c9", "#6b7586", "#0b8a4b", "#d42a34", "#394150", "#e9ecf1"
# Without green and red, which mean long and short.
COLOURS = (AGENT, "#e08a00", "#8e44ad", "#0e9bb5", "#8a5a2b", "#d6589f", "#1f2937")
SYMBOLS = ("circle", "square", "diamond", "cross", "star", "hourglass")
PATTERNS = ("", "/", ".", "\\", "x", "-")
MOST_POINTS = 4000  # of one line
MOST_STEPS = 500  # of a layer
PERCENT = {"tickformat": ",.4~%", "hoverformat": ",.2%"}
NUMBER = {"tickformat": ",.6~r", "hoverformat": ",.7~r"}


class Panel(NamedTuple):
    """Traces on one vertical axis."""

    title: str
    traces: list[Json]
    axis: Json
    height: int = 280  # pixels


def text(name: object) -> str:
    """Users' text, in which plotly would read tags, `%{templates}` and `$maths$`."""
    return html.escape(str(name), quote=False).replace("%", "&#37;").replace("$", "&#36;")


def numbers(values: Iterable[float]) -> list[float | None]:
    """To seven digits, which halves the page."""
    return [float(f"{value:.7g}") if math.isfinite(value) else None for value in np.asarray(values, float).tolist()]


def times(stamps: pd.Index | pd.Series) -> list[str]:
    """As the clock showed them in the data's own zone, to the coarsest unit that loses nothing."""
    exact = pd.DatetimeIndex(stamps).tz_localize(None).to_numpy()
    coarse = (exact.astype(f"datetime64[{unit}]") for unit in ("D", "m", "s"))
    shown = next((rounded for rounded in coarse if (rounded == exact).all()), exact)
    return [stamp.replace("T", " ") for stamp in np.datetime_as_string(shown).tolist()]


def points(series: pd.Series) -> Json:
    dated = isinstance(series.index, pd.DatetimeIndex)
    return {"x": times(series.index) if dated else numbers(series.index), "y": numbers(series)}


def line(series: pd.Series, name: str, stroke: Json, *, most: int = MOST_POINTS, **more: Any) -> Json:
    mode = "lines" if len(series) > 12 else "lines+markers"
    trace = {"type": "scatter", "mode": mode, "name": text(name), "legendgroup": name, "line": {"width": 1.6} | stroke}
    return trace | points(extremes(series, most)) | more


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def one_of_several(series: pd.Series, name: str, number: int, width: float = 1.6, **more: Any) -> Json:
    """A line that differs from its fellows by a few marks as well as by colour. Dashes would blur a jagged one."""
    marker = {"symbol": SYMBOLS[number % len(SYMBOLS)], "size": 7, "maxdisplayed": 10}
    return line(series, name, {"color": colour(number), "width": width}, mode="lines+markers", marker=marker, **more)


def layer(series: pd.Series, name: str, number: int, stack: str, **more: Any) -> Json:
    """An area on top of the earlier ones of its `stack`, with a pattern as well as a colour."""
    own = colour(number)
    pattern = {"shape": PATTERNS[number % len(PATTERNS)], "bgcolor": own, "fgcolor": "white", "solidity": 0.12}
    style: Json = {"stackgroup": stack, "mode": "lines", "fillcolor": own, "fillpattern": pattern}
    return line(series, name, {"width": 0, "shape": "hv", "color": own}, **style, **more)


def scaled(title: str, traces: list[Json], height: int, axis: Json = NUMBER) -> Panel:
    """A panel of amounts, on a log scale where a straight one would flatten the smaller of them."""
    values = [value for trace in traces for value in trace.get("y") or trace["low"] if value is not None]
    if 0 < 8 * min(values) < max(values):
        ticks = min(9, max(3, int(3 * math.log10(max(values) / min(values)))))  # any more, and 7, 8 and 9 collide
        return Panel(f"{title}, log scale", traces, axis | {"type": "log", "nticks": ticks}, height)
    return Panel(title, traces, axis, height)


def _time_axis(traces: list[Json]) -> Json:
    """Without the margins that plotly leaves for marks, so that charts line up, unless the bars are few and wide."""
    stamps = [stamp for trace in traces for stamp in trace["x"]]
    ends = {"clipmin": min(stamps), "clipmax": max(stamps)} if len(traces[0]["x"]) > 100 else {}
    return {"type": "date", "autorangeoptions": ends}


def figure(*panels: Panel, across: Json | None = None, **more: Any) -> Json:
    """Panels one above the other, on one horizontal axis: time, unless `across` describes another."""
    gap, data = 22, []
    total = top = sum(panel.height + gap for panel in panels) - gap
    common = {"automargin": True, "gridcolor": GRID, "ticklabelstandoff": 3, "zerolinecolor": "#aab1bd"}
    layout: Json = {
        "height": total + 70,
        "margin": {"l": 8, "r": 8, "t": 30, "b": 30},
        "font": {"family": "system-ui, Segoe UI, Helvetica, Arial, sans-serif", "size": 12, "color": INK},
        "plot_bgcolor": "white",
        "hovermode": "closest" if across else "x unified",
        "hoverlabel": {"namelength": 40},
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
    }
    for number, panel in enumerate(panels, 1):
        suffix = str(number) if number > 1 else ""
        place = {"domain": [(top - panel.height) / total, top / total], "fixedrange": True}
        layout[f"yaxis{suffix}"] = common | place | {"title": {"text": panel.title, "standoff": 8}} | panel.axis
        data += [trace | {"yaxis": f"y{suffix}"} for trace in panel.traces]
        top -= panel.height + gap
    layout["xaxis"] = common | {"anchor": f"y{suffix}", "rangeslider": {"visible": False}}
    layout["xaxis"] |= across or _time_axis(data)
    return {"data": data, "layout": layout | more}
