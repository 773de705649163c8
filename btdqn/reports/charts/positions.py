"""Charts of what was traded and held: prices with their fills, and shares of the equity."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from btdqn.analyzers.metrics import bars_of
from btdqn.analyzers.trades import DUST, holdings_after
from btdqn.reports.charts import drawing
from btdqn.reports.charts.curves import from_100
from btdqn.reports.charts.drawing import INK, NUMBER, PAPER, PERCENT, Json, Panel, Source, line
from btdqn.reports.terminal import is_pair, others
from btdqn.studies.result import Result

MOST_NAMED = len(drawing.COLOURS)  # assets that a chart tells apart
MOST_FILLS = 100_000  # about 1 MB of a page
# In steps, so that a fill at an open, which is near the close before, lies on the line.
STEPS = {"color": INK, "width": 1.2, "shape": "hv"}
SHARES = PERCENT | {"autorangeoptions": {"include": [0, 1]}}


def market(result: Result, marked: pd.DataFrame) -> list[Panel]:
    """What was traded and when, in the form that suits the task."""
    fills = _fills_to_show(result, marked)
    named = list(result.bars)
    if len(named) == 1:
        return [*_candles(result, marked, fills), _position(result)]
    if is_pair(result.summary):
        return [_legs(result, fills), _spread(result, marked, fills), _holdings(result, named, 130)]
    if len(named) > MOST_NAMED:
        sizes = result.weights.abs().mean()
        named = sizes[sizes > 0].nlargest(MOST_NAMED).index.tolist() or named[:MOST_NAMED]
    return [_prices(result, named, fills), _holdings(result, named, 200)]


def largest() -> Panel:
    """The page fills it with the assets that weigh most in view."""
    scale = [[0, drawing.SHORT], [0.5, drawing.GRID], [1, drawing.AGENT]]  # so that the least holding shows
    shades = {"type": "heatmap", "colorscale": scale, "zmid": 0, "showscale": False, "hoverongaps": False}
    shades |= {"hovertemplate": "%{text}: %{z:.2%}<extra></extra>", "source": Source("largest")}
    axis = {"autorange": "reversed", "showgrid": False, "zeroline": False, "tickfont": {"size": 10}}
    return Panel("Largest in view", [shades], axis, 300)


def activity(result: Result) -> list[Panel]:
    """Turnover, exposure and the number of holdings."""
    fills, equity, weights = result.fills, result.equity, result.weights
    traded = np.bincount(bars_of(fills, equity.index), (fills["size"] * fills["price"]).abs(), len(equity))
    before = equity.shift(fill_value=equity.iloc[0])
    turnover = _amounts((traded / before.where(before > 0)).fillna(0.0), "Turnover")
    exposure = [line(weights.abs().sum(axis=1), "Gross exposure", drawing.OWN | {"width": 1.4})]
    if (weights < 0).any(axis=None):
        exposure.append(line(weights.sum(axis=1), "Net exposure", {"color": drawing.colour(1), "width": 1.4}))
    count = line((result.positions != 0).sum(axis=1), "Assets held", STEPS, showlegend=False)
    return [
        Panel("Turnover", [turnover], PERCENT | {"nticks": 4}, 100),
        Panel("Exposure", exposure, SHARES | {"nticks": 4}, 110),
        Panel("Assets held", [count], NUMBER | {"rangemode": "tozero", "nticks": 4}, 100),
    ]


def hedge_ratio(summary: Mapping[str, Any]) -> float:
    """Of the spread that is drawn: as tested on the training bars if the legs are hedged, else equal legs."""
    test = summary.get("cointegration")
    return test["hedge_ratio"] if test and summary["settings"]["hedge"] else 1.0


def _fills_to_show(result: Result, marked: pd.DataFrame) -> pd.DataFrame:
    """All, or of too many those that open and close the marked trades.

    A reversal is part of two trades, so each fill's signed units are split into those that it `opened` and `closed`.
    """
    sizes = result.fills["size"].astype(float)
    after = sizes.groupby(result.fills["asset"]).transform(lambda own: holdings_after(own.to_numpy()))
    opened = sizes.clip(after.clip(upper=0), after.clip(lower=0))
    closed = (sizes - opened).mask(np.isclose(sizes, opened, rtol=DUST, atol=0), 0.0)
    fills = result.fills.assign(opened=opened, closed=closed)
    if len(fills) > MOST_FILLS:
        of_a_spread = not marked["asset"].isin(list(result.bars)).all()
        keys = ["time"] if of_a_spread else ["asset", "time"]
        ends = pd.concat([marked.assign(time=marked[end])[keys] for end in ("entry_time", "exit_time")])
        fills = fills.merge(ends.drop_duplicates(), on=keys)
    return fills.set_index("time").rename(columns={"price": "y"})


def _rings(fills: pd.DataFrame, name: str, colour: str = INK, **source: Any) -> Json:
    """The page rings those of the chosen trade."""
    trace = {"type": "scatter", "name": drawing.text(name), "showlegend": False, "cliponaxis": False}
    marker = {"symbol": "circle-open", "size": 20, "color": colour, "line": {"width": 2}}
    return trace | {"marker": marker, "source": Source("fills", fills[["y", "opened", "closed"]], **source)}


def _marks(trades: pd.DataFrame, entries: Any, exits: Any, what: str) -> list[Json]:
    entered, left = (pd.Series(np.asarray(y), trades[x]) for x, y in (("entry_time", entries), ("exit_time", exits)))
    long, closed = (trades["side"] == "long").to_numpy(), ~trades["open"].to_numpy(dtype=bool)
    kinds = (
        ("Exit", left[closed], INK, "x", 8),
        (f"Long{what}", entered[long], drawing.LONG, "triangle-up", 12),
        (f"Short{what}", entered[~long], drawing.SHORT, "triangle-down", 12),
    )
    return [
        {"type": "scatter", "mode": "markers", "name": name, "cliponaxis": False}
        | {"marker": {"color": own, "symbol": symbol, "size": size, "line": {"color": PAPER, "width": 0.7}}}
        | {"source": Source("marks", series.sort_index().to_frame("y"))}
        for name, series, own, symbol, size in kinds
        if len(series)
    ]


def _amounts(series: pd.Series, name: str) -> Json:
    trace = {"type": "bar", "name": name, "showlegend": False, "source": Source("bars", series.to_frame("y"))}
    return trace | {"marker": {"color": drawing.RULE, "line": {"width": 0}}}


def _candles(result: Result, trades: pd.DataFrame, fills: pd.DataFrame) -> list[Panel]:
    ((name, bars),) = result.bars.items()
    if (bars["high"] == bars["low"]).all():  # a file of closes
        price = line(Source("price", assets=[name]), name, STEPS)
    else:
        # Hollow and filled, which leaves green and red to the trades.
        outline = {"line": {"color": drawing.BENCHMARK, "width": 1}}
        price = {"type": "candlestick", "name": drawing.text(name), "showlegend": False}
        price["source"] = Source("bars", bars[["open", "high", "low", "close"]])
        price["increasing"], price["decreasing"] = (outline | {"fillcolor": own} for own in (PAPER, drawing.BENCHMARK))
    paid = fills.groupby("time")["y"]  # a trade's own prices are means over all its fills
    marks = _marks(trades, paid.last().reindex(trades["entry_time"]), paid.first().reindex(trades["exit_time"]), "")
    traces = [price, *marks, _rings(fills, name, assets=[name])]
    panels = [
        drawing.scaled("Price", traces, 330, [bars["low"], bars["high"]]),
        Panel("Volume", [_amounts(bars["volume"], "Volume")], {"exponentformat": "B", "nticks": 3}, 70),
    ]
    return panels if bars["volume"].any() else panels[:1]


def _rebased(result: Result, name: str, **more: Any) -> Json:
    """What makes a source of an asset's prices start at 100."""
    return {"assets": [name], "factor": 100 / result.closes[name].iloc[0], **more}


def _legs(result: Result, fills: pd.DataFrame) -> Panel:
    traces = []
    for number, name in enumerate(result.bars):
        stroke = STEPS | {"color": drawing.colour(number)}
        traces.append(drawing.one_of_several(Source("price", **_rebased(result, name)), name, number, line=stroke))
        own = fills[fills["asset"] == name]
        traces.append(_rings(own, name, drawing.colour(number), label=name, **_rebased(result, name)))
    return drawing.scaled("Price, start = 100", traces, 230, [from_100(own) for _, own in result.closes.items()])


def _prices(result: Result, named: Sequence[str], fills: pd.DataFrame) -> Panel:
    """The named assets from 100, or the one that is picked at its own prices, with its fills."""
    legend = {"showlegend": len(result.bars) <= MOST_NAMED}  # of more, the layers stand for their prices too
    traces = [
        drawing.one_of_several(Source("price", **_rebased(result, name, shown="overview")), name, number, 1.2) | legend
        for number, name in enumerate(named)
    ]
    for name in result.bars:
        stroke = STEPS | {"color": drawing.colour(named.index(name)) if name in named else INK}
        traces.append(line(Source("price", assets=[name], shown="picked"), name, stroke))
    traces += [_rings(own, name, assets=[name], shown="picked") for name, own in fills.groupby("asset")]
    return drawing.scaled("Price", traces, 230, [from_100(result.closes[name]) for name in named])


def _spread(result: Result, trades: pd.DataFrame, fills: pd.DataFrame) -> Panel:
    (first, second), ratio = result.bars, hedge_ratio(result.summary)
    by_time = fills.groupby(["time", "asset"])
    parts = by_time["y"].mean(), by_time["opened"].sum(), by_time["closed"].sum()
    paid, opened, closed = (part.unstack().reindex(columns=[first, second]) for part in parts)
    closes, paid = np.log(result.closes), np.log(paid.astype(float))
    paid = paid.fillna(closes.reindex(paid.index))  # a leg may fill late, or never
    spread, filled = (prices[first] - ratio * prices[second] for prices in (closes, paid))
    own = trades[trades["asset"] != second]  # a run stored by 0.1 lists each leg
    marks = _marks(own, filled.reindex(own["entry_time"]), filled.reindex(own["exit_time"]), " spread")
    # Only their signs are shown: the legs' rings have the units.
    ways = {"opened": opened[first].fillna(-opened[second]), "closed": closed[first].fillna(-closed[second])}
    rings = _rings(pd.DataFrame({"y": filled} | ways), "Spread", label="spread")
    return Panel("Spread of log prices", [line(spread, "Spread", STEPS | {"width": 1}), *marks, rings], NUMBER, 230)


def _sides(result: Result) -> dict[str, int]:
    return {"long": 1, "short": -1} if (result.positions < 0).any(axis=None) else {"long": 1}


def _layer(names: Sequence[str], label: str, side: str, sign: int, colour: str, **more: Any) -> Json:
    """An area on top of the earlier ones of its side."""
    style: Json = {"stackgroup": side, "fillcolor": colour, "showlegend": side == "long"} | more
    return line(Source("holding", None, names, sign), label, {"width": 0, "shape": "hv", "color": colour}, **style)


def _position(result: Result) -> Panel:
    sides = _sides(result)
    areas = [
        _layer(list(result.bars), f"{side.title()} position", side, sign, drawing.SIDES[side], showlegend=False)
        for side, sign in sides.items()
    ]
    axis = {"tickvals": [-1, 0, 1], "ticktext": ["short", "flat", "long"], "hoverformat": ".2%"}
    return Panel("Position", areas, axis | {"autorangeoptions": {"include": [0, *sides.values()]}}, 70)


def _holdings(result: Result, named: Sequence[str], height: int) -> Panel:
    """The layers add up to the exposure: long above zero and short below."""
    held = (result.positions != 0).any()
    rest = [name for name in held.index[held] if name not in named]
    suffix = " held" if len(result.bars) <= MOST_NAMED else ""  # while the prices are in the legend too
    areas = []
    for side, sign in _sides(result).items():
        for number, name in enumerate(named):
            colour, shape = drawing.colour(number), drawing.PATTERNS[number % len(drawing.PATTERNS)]
            pattern = {"shape": shape, "bgcolor": colour, "fgcolor": PAPER, "solidity": 0.12}
            areas.append(_layer([name], name + suffix, side, sign, colour, fillpattern=pattern))
        if rest:
            areas.append(_layer(rest, others(len(rest)), side, sign, drawing.PALE))
    return Panel("Share of equity", areas, SHARES, height)
