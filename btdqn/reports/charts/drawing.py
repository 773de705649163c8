"""The parts that every chart is made of, as plain plotly JSON: its checked classes would take longer than the rest."""

import html
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from btdqn.reports.charts.thinning import extremes

Json = dict[str, Any]

DARK: dict[str, str] = {}  # the colour that the dark theme puts in place of each


def _themed(light: str, dark: str) -> str:
    DARK[light] = dark
    return light


PAPER, INK = _themed("#ffffff", "#1a202b"), _themed("#394150", "#cfd6e2")
GRID, RULE = _themed("#e9ecf1", "#2a3240"), _themed("#aab1bd", "#5b6678")
AGENT, BENCHMARK = _themed("#2453c9", "#7aa5ff"), _themed("#6b7586", "#9aa5b7")
LONG, SHORT = _themed("#0b8a4b", "#3cc483"), _themed("#d42a34", "#ff6f77")
SIDES = {  # as areas
    "long": _themed("rgba(11, 138, 75, 0.55)", "rgba(60, 196, 131, 0.6)"),
    "short": _themed("rgba(212, 42, 52, 0.55)", "rgba(255, 111, 119, 0.6)"),
}
PALE, WASH = _themed("#c5cbd6", "#485264"), _themed("rgba(36, 83, 201, 0.12)", "rgba(122, 165, 255, 0.16)")
# Without green and red, which mean long and short.
COLOURS = (
    *(AGENT, _themed("#e08a00", "#f2a933"), _themed("#8e44ad", "#c288e0"), _themed("#0e9bb5", "#3cc6dd")),
    *(_themed("#8a5a2b", "#bb8d60"), _themed("#d6589f", "#f28cc4"), _themed("#1f2937", "#e8ecf3")),
)
OWN, OTHER = {"color": AGENT, "width": 2}, {"color": BENCHMARK, "dash": "4px,2px", "width": 1.3}
SYMBOLS = ("circle", "square", "diamond", "cross", "star", "hourglass")
PATTERNS = ("", "/", ".", "\\", "x", "-")
MOST_POINTS = 4000  # that are drawn of one line: a high and a low for each pixel of a wide screen
PERCENT = {"tickformat": ",.4~%", "hoverformat": ",.2%"}
NUMBER = {"tickformat": ",.6~r", "hoverformat": ",.7~r"}


@dataclass(frozen=True)
class Source:
    """The data of a trace over time, of which a page draws what is in view.

    `line`, `marks`, `fills` and `bars` show their `values`, whose columns are plotly's keys. `price` is an asset's
    close, `holding` the assets' share of the equity on the side of `factor`, and `largest` a map of all shares.
    """

    kind: Literal["line", "marks", "fills", "bars", "price", "holding", "largest"]
    values: pd.DataFrame | None = None
    assets: Sequence[str] = ()
    factor: float = 1.0
    shown: Literal["always", "overview", "picked"] = "always"  # while no asset is picked, or while its own is
    label: str = ""  # what the rings of `fills` say was bought or sold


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


def wall_clock(stamps: pd.Index | pd.Series) -> np.ndarray:
    """As the clock showed them in the data's own zone, to the coarsest unit that loses nothing."""
    exact = pd.DatetimeIndex(stamps).tz_localize(None).to_numpy()
    coarse = (exact.astype(f"datetime64[{unit}]") for unit in ("D", "m", "s"))
    return next((rounded for rounded in coarse if (rounded == exact).all()), exact)


def times(stamps: pd.Index | pd.Series) -> list[str]:
    return [stamp.replace("T", " ") for stamp in np.datetime_as_string(wall_clock(stamps)).tolist()]


def line(data: pd.Series | Source, name: str, stroke: Json, *, most: int = MOST_POINTS, **more: Any) -> Json:
    """Over time, or over the numbers of its index, and then with `most` points."""
    trace: Json = {"type": "scatter", "mode": "lines", "name": text(name), "legendgroup": name}
    trace["line"] = {"width": 1.6} | stroke
    if isinstance(data, Source):
        return trace | {"source": data} | more
    trace["mode"] += "+markers" * (len(data) <= 12)
    if isinstance(data.index, pd.DatetimeIndex):
        return trace | {"source": Source("line", data.to_frame("y"))} | more
    data = extremes(data, most)
    return trace | {"x": numbers(data.index), "y": numbers(data)} | more


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def one_of_several(data: pd.Series | Source, name: str, number: int, width: float = 1.6, **more: Any) -> Json:
    """A line that differs from its fellows by a few marks as well as by colour. Dashes would blur a jagged one."""
    marker = {"symbol": SYMBOLS[number % len(SYMBOLS)], "size": 7, "maxdisplayed": 10}
    return line(data, name, {"color": colour(number), "width": width}, mode="lines+markers", marker=marker, **more)


def scaled(title: str, traces: list[Json], height: int, amounts: Sequence[pd.Series]) -> Panel:
    """A panel of amounts, on a log scale where a straight one would flatten the smaller of them."""
    low, high = min(own.min() for own in amounts), max(own.max() for own in amounts)
    if 0 < 8 * low < high:
        ticks = min(9, max(3, int(3 * math.log10(high / low))))  # any more, and 7, 8 and 9 collide
        return Panel(f"{title}, log scale", traces, NUMBER | {"type": "log", "nticks": ticks}, height)
    return Panel(title, traces, NUMBER, height)


def figure(*panels: Panel, across: Json | None = None, **more: Any) -> Json:
    """Panels one above the other, on one horizontal axis: time, unless `across` describes another."""
    gap, data = 22, []
    total = top = sum(panel.height + gap for panel in panels) - gap
    common = {"automargin": True, "gridcolor": GRID, "ticklabelstandoff": 3, "zerolinecolor": RULE}
    layout: Json = {
        "height": total + 70,
        "margin": {"l": 8, "r": 8, "t": 30, "b": 30},
        "font": {"family": "system-ui, Segoe UI, Helvetica, Arial, sans-serif", "size": 12, "color": INK},
        "plot_bgcolor": PAPER,
        "paper_bgcolor": PAPER,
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
    layout["xaxis"] |= across or {"type": "date"}
    return {"data": data, "layout": layout | more}
