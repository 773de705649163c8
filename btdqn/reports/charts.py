"""Charts over time: equity, drawdown, prices, trades and holdings."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from btdqn.errors import DataError
from btdqn.reports import allocation, drawing, thinning
from btdqn.reports.drawing import AGENT, INK, NUMBER, PERCENT, Json, Panel, figure, line, numbers, one_of_several
from btdqn.rl_core.trading.tasks.catalogue import TASKS
from btdqn.studies.result import Result

if TYPE_CHECKING:
    import plotly.graph_objects as go

OWN, OTHER = {"color": AGENT, "width": 2}, {"color": drawing.BENCHMARK, "dash": "4px,2px", "width": 1.3}


def plot(result: Result) -> "go.Figure":
    """A plotly figure of the equity against buy-and-hold, the drawdown, and what was traded or held."""
    import plotly.graph_objects as go

    trades = thinning.notable(checked(result).trades, 2000)
    panels = equity(result), drawdown(result, legend=False), *market(result, trades, 500)
    return go.Figure(figure(*panels, template="none"))


def checked(result: Result) -> Result:
    if not isinstance(result, Result):
        raise DataError(f"Give a result, as btdqn.backtest or btdqn.load_run returns, not {type(result).__name__}.")
    return result


def equity(result: Result) -> Panel:
    curves = [line(result.equity, "Agent", OWN), line(result.benchmark, "Buy-and-hold", OTHER)]
    return drawing.scaled("Account value", curves, 270)


def fold_marks(result: Result) -> list[Json]:
    """Where one agent hands over to the next."""
    starts = [fold["start"][:19] for fold in result.summary["folds"][1:]]
    style = {
        "type": "line",
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": "#b4bbc7", "width": 1, "dash": "dash"},
    }
    return [style | {"x0": start, "x1": start} for start in starts]


def drawdown(result: Result, *, legend: bool = True) -> Panel:
    fill: Json = {"fill": "tozeroy", "fillcolor": "rgba(36, 83, 201, 0.14)"}
    own = line(_under_peak(result.equity), "Agent", {"color": AGENT, "width": 1.2}, showlegend=legend, **fill)
    other = line(_under_peak(result.benchmark), "Buy-and-hold", OTHER | {"width": 1}, showlegend=legend)
    return Panel(
        "Fall from peak", [other | {"legendrank": 1001}, own], PERCENT | {"autorangeoptions": {"include": -0.01}}, 170
    )


def _from_100(value: pd.Series) -> pd.Series:
    return 100 * value / value.iloc[0]


def _under_peak(value: pd.Series) -> pd.Series:
    return (value / value.cummax() - 1).clip(lower=-1)


def side_by_side(results: Mapping[str, Result]) -> Json:
    """Several runs, with buy-and-hold once for each market and period."""
    growth, falls, held = [], [], []
    markets = [market_of(result.summary) for result in results.values()]
    for number, (name, result) in enumerate(results.items()):
        growth.append(one_of_several(_from_100(result.equity), name, number))
        falls.append(one_of_several(_under_peak(result.equity), name, number, 1.1, showlegend=False))
        if len(set(markets)) > 1 and markets.index(markets[number]) == number:
            held.append(
                line(_from_100(result.benchmark), f"Buy-and-hold ({name})", OTHER | {"color": drawing.colour(number)})
            )
    growth += held or [line(_from_100(result.benchmark), "Buy-and-hold", OTHER)]
    return figure(drawing.scaled("Value of 100", growth, 340), Panel("Fall from peak", falls, PERCENT, 160))


def market_of(summary: Mapping[str, Any]) -> tuple[Any, ...]:
    """Runs that are alike in this have the same benchmark, but for costs."""
    return tuple(summary["assets"]), summary["start"], summary["end"], summary["settings"].get("eligible")


def market(result: Result, trades: pd.DataFrame, most_candles: int) -> list[Panel]:
    """What was traded and when, in the form that suits the task."""
    if TASKS[result.facts["task"]].universe:
        return allocation.panels(result)
    if len(result.bars) == 1:
        return [*_candles(result, trades, most_candles), _position(result)]
    most = min(drawing.MOST_POINTS, 6 * drawing.MOST_POINTS // len(result.bars))
    prices = [
        one_of_several(_from_100(bars["close"]), name, number, 1.2, most=most)
        for number, (name, bars) in enumerate(result.bars.items())
    ]
    spread = TASKS[result.summary["task"]].spread
    below = [_spread(result, trades), _position(result)] if spread else [_holdings(result)]
    return [drawing.scaled("Price, start = 100", prices, 230), *below]


def _candles(result: Result, trades: pd.DataFrame, most: int) -> list[Panel]:
    ((name, bars),) = result.bars.items()
    merged = thinning.candles(bars, most)
    x = drawing.times(merged.index)
    if (bars["high"] == bars["low"]).all():  # a file of closes
        price = line(bars["close"], name, {"color": INK, "width": 1.2})
    else:
        # Hollow and filled, which leaves green and red to the trades.
        outline = {"line": {"color": "#6b7586", "width": 1}}
        price = {"type": "candlestick", "name": drawing.text(name), "x": x, "showlegend": False}
        price |= {field: numbers(merged[field]) for field in ("open", "high", "low", "close")}
        price |= {"increasing": outline | {"fillcolor": "white"}, "decreasing": outline | {"fillcolor": "#6b7586"}}
    marks = _marks(trades, trades["entry_price"], trades["exit_price"], "")
    volume = {"type": "bar", "name": "Volume", "x": x, "y": numbers(merged["volume"]), "showlegend": False}
    volume["marker"] = {"color": "#aab3c2", "line": {"width": 0}}
    panels = [
        drawing.scaled("Price", [price, *marks], 330),
        Panel("Volume", [volume], {"exponentformat": "B", "nticks": 3}, 70),
    ]
    return panels if bars["volume"].any() else panels[:1]


def _marks(trades: pd.DataFrame, entries: Any, exits: Any, what: str) -> list[Json]:
    entered, left = (pd.Series(np.asarray(y), trades[x]) for x, y in (("entry_time", entries), ("exit_time", exits)))
    long, closed = (trades["side"] == "long").to_numpy(), ~trades["open"].to_numpy(dtype=bool)
    kinds = (
        ("Exit", left[closed], INK, "x", 8),
        (f"Long{what}", entered[long], drawing.LONG, "triangle-up", 12),
        (f"Short{what}", entered[~long], drawing.SHORT, "triangle-down", 12),
    )
    return [
        {"type": "scatter", "mode": "markers", "name": name, "cliponaxis": False, **drawing.points(series)}
        | {"marker": {"color": own, "symbol": symbol, "size": size, "line": {"color": "white", "width": 0.7}}}
        for name, series, own, symbol, size in kinds
        if len(series)
    ]


def hedge_ratio(summary: Mapping[str, Any]) -> float:
    """Of the spread that is drawn: as tested on the training bars if the legs are hedged, else equal legs."""
    test = summary.get("cointegration")
    return test["hedge_ratio"] if test and summary["settings"]["hedge"] else 1.0


def _spread(result: Result, trades: pd.DataFrame) -> Panel:
    (_, first), (other_leg, second) = result.bars.items()
    spread = np.log(first["close"]) - hedge_ratio(result.summary) * np.log(second["close"])
    own = trades[trades["asset"] != other_leg]  # a run stored by 0.1 lists each leg
    marks = _marks(own, spread.loc[own["entry_time"]], spread.loc[own["exit_time"]], " spread")
    return Panel("Spread of log prices", [line(spread, "Spread", {"color": INK, "width": 1}), *marks], NUMBER, 230)


def _position(result: Result) -> Panel:
    shares = result.weights
    held = shares.abs().sum(axis=1) * np.sign(shares[next(iter(result.bars))])
    sides = thinning.merged(
        pd.DataFrame({"Long": held.clip(lower=0), "Short": held.clip(upper=0)}), drawing.MOST_POINTS
    )
    style: Json = {"fill": "tozeroy", "showlegend": False, "mode": "lines"}
    areas = [
        line(sides[side], f"{side} position", {"width": 0, "shape": "hv", "color": own}, **style)
        for side, own in (("Long", drawing.LONG), ("Short", drawing.SHORT))
        if side == "Long" or sides[side].any()
    ]
    axis = {"tickvals": [-1, 0, 1], "ticktext": ["short", "flat", "long"], "hoverformat": ".0%"}
    return Panel("Position", areas, axis | {"range": [-1.3 if len(areas) > 1 else -0.1, 1.3]}, 70)


def _holdings(result: Result) -> Panel:
    shares = thinning.merged(result.weights, drawing.MOST_STEPS)
    areas = [drawing.layer(shares[name], f"{name} held", number, "held") for number, name in enumerate(result.bars)]
    return Panel("Share of equity", areas, PERCENT | {"range": [0, 1.02]}, 200)
