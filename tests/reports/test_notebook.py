import backtrader as bt
import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest

import btdqn
from btdqn.reports.charts.notebook import plot
from tests.reports.made import FAST, scripted


def test_a_result_shows_as_its_summary():
    result = scripted(names=["<b>X"], notes=["<script>"])
    shown = result._repr_html_()
    assert result.verdict.sentence.partition(":")[0] in shown and f"{result.equity.iloc[-1]:,.3f}" in shown
    assert "&lt;b&gt;X" in shown and "<script>" not in shown


def test_returns_are_simple_dated_and_compound_to_the_equity(walked):
    assert isinstance(walked.returns.index, pd.DatetimeIndex)
    assert (1 + walked.returns).prod() == pytest.approx(walked.equity.iloc[-1] / walked.equity.iloc[0])


def test_longs_are_green_and_point_up_and_shorts_are_red_and_point_down():
    result = scripted()
    traces = {trace.name: trace for trace in plot(result).data}
    for side, symbol, channel in (("long", "triangle-up", 1), ("short", "triangle-down", 0)):
        marks, trades = traces[side.title()], result.trades.query("side == @side")
        assert marks.marker.symbol == symbol and np.argmax(list(bytes.fromhex(marks.marker.color[1:]))) == channel
        assert list(marks.x) == trades["entry_time"].dt.strftime("%Y-%m-%d %H:%M").tolist()
        assert marks.y == pytest.approx(trades["entry_price"].tolist())


def test_a_long_runs_position_is_never_averaged_and_a_cycle_does_not_hide_it():
    result = scripted(24_000, every=2, zone="UTC")
    for side in ("long", "short"):
        (layer,) = plot(result).select_traces({"stackgroup": side})
        shares = result.weights["X"].tz_localize(None)[pd.to_datetime(layer.x)]
        assert layer.y == pytest.approx((shares.clip(lower=0) if side == "long" else shares.clip(upper=0)).tolist())
        assert np.mean(np.array(layer.y) != 0) == pytest.approx(1 / 3, abs=0.02)


@pytest.mark.parametrize(("task", "shown"), [("pairs", "Long spread"), ("rotation", "B held"), ("portfolio", "B held")])
def test_the_figure_suits_the_task(task, shown):
    figure = plot(scripted(names=["A", "B"], task=task))
    assert isinstance(figure, go.Figure)
    assert {"Agent", "Buy-and-hold", "A", "B", shown} <= {trace.name for trace in figure.data}


@pytest.mark.parametrize(
    ("assets", "settings"), [(1, {"short": True}), (2, {"task": "pairs"}), (2, {"task": "rotation"})]
)
def test_the_observer_follows_the_agent(assets, settings):
    source, seen = f"synthetic:sine,assets={assets},bars=320", []

    class Watched(btdqn.DQNStrategy):
        def next(self):
            super().next()
            seen.append((list(self.q_values.values()), list(self.target.values())))

    cerebro = bt.Cerebro(stdstats=False)
    for name, bars in btdqn.read_market(source).items():
        cerebro.adddata(bt.feeds.PandasData(dataname=bars), name=name)
    cerebro.broker.setcommission(commission=0.001)
    cerebro.addstrategy(Watched, agent=btdqn.train(source, **FAST, **settings))
    cerebro.addobserver(btdqn.QValues)
    lines = cerebro.run()[0].observers[0].lines
    assert any(q for q, _ in seen)
    for bar, (q, units) in enumerate(seen):
        idle, long, target = (line.array[bar] for line in (lines.idle, lines.long, lines.target))
        if q:
            assert (long > idle) == ((max(q[1:]) if "rotation" in settings.values() else q[1]) > q[0])
            assert np.sign(target) == np.sign(units[0] or sum(units))
        else:
            assert np.isnan([idle, long, target]).all()
