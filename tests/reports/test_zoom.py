"""Zoomed in, a chart shows the stored bars themselves."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.reports.browser import fits
from tests.reports.made import explained, scripted

UNIVERSE = [f"S{number}" for number in range(500)]


def traces(chart, kind):
    # As one text, since Playwright hands long lists over slowly.
    found = "(chart, kind) => JSON.stringify(chart.data.filter(trace => trace.meta === kind))"
    return json.loads(chart.evaluate(found, kind))


def at(table, trace):
    return table.tz_localize(None).loc[pd.to_datetime(trace["x"])]


def choose_worst(tab, result):
    tab.locator("#trade-list th button", has_text="Profit").click()
    tab.locator("#trade-list tbody button").first.click()
    return tab.locator("#trades .chart").first, result.trades.loc[result.trades["profit"].idxmin()]


def assert_exact(chart, result, trade, names):
    """The layers of these assets, on every bar from before the trade to after it."""
    layers = [trace for trace in traces(chart, "holding") if "customdata" in trace]
    stored, units, shares = at(result.positions, layers[0]), {}, {}
    assert stored.equals(result.positions.tz_localize(None)[stored.index[0] : stored.index[-1]])
    assert (
        stored.index[0]
        < trade["entry_time"].tz_localize(None)
        < trade["exit_time"].tz_localize(None)
        < stored.index[-1]
    )
    for layer in layers:
        name = layer["name"].removesuffix(" held") if len(names) > 1 else names[0]
        units[name], shares[name] = (
            units.get(name, 0) + np.array(layer["customdata"]),
            shares.get(name, 0) + np.array(layer["y"]),
        )
    for name in names:
        assert units[name].tolist() == stored[name].tolist()
        assert shares[name] == pytest.approx(at(result.weights, layers[0])[name].to_numpy())


def assert_ringed(rings, result, trade, name, factor=1):
    fills = result.fills[result.fills["time"].between(trade["entry_time"], trade["exit_time"])].query("asset == @name")
    assert rings["x"] == fills["time"].dt.strftime("%Y-%m-%d %H:%M").tolist() and len(fills) == 2
    assert rings["y"] == pytest.approx((factor * fills["price"]).tolist())
    leg = f" {name}" * (result.summary["task"] == "pairs")
    assert rings["text"] == [("buy" if size > 0 else "sell") + leg for size in fills["size"]]
    assert [said.split()[1] for said in rings["hovertemplate"]] == [f"{trade['size']:g}"] * 2


@pytest.mark.parametrize(
    ("task", "names", "bars"),
    [("single", "X", 5000), ("pairs", "AB", 5000), ("rotation", "ABC", 5000), ("single", "X", 240_000)],
)
def test_the_worst_trade_shows_the_stored_positions_and_its_fills(show, task, names, bars):
    """All have more bars than are drawn at once. The longest has more bars and fills than a page holds."""
    result = scripted(bars, list(names), task, every=7 if bars < 100_000 else 2, zone="UTC")
    tab = show(result)
    for layer in traces(tab.locator("#trades .chart").first, "holding"):  # even from afar, each step is a bar's own
        assert set(np.abs(layer["customdata"])) == {0, 40}
    chart, trade = choose_worst(tab, result)
    assert tab.inner_text("#trades .detail") == ""
    assert_exact(chart, result, trade, names)
    rings = {trace["name"]: trace for trace in traces(chart, "fills")}
    if task == "pairs":
        for name in names:
            assert_ringed(rings[name], result, trade, name, 100 / result.closes[name].iloc[0])
        assert rings["Spread"]["y"] == pytest.approx(np.log([trade["entry_price"], trade["exit_price"]]))
    else:
        assert list(rings) == [trade["asset"]]
        assert_ringed(rings[trade["asset"]], result, trade, trade["asset"])
    if task == "single":
        candles = traces(chart, "bars")[0]
        for key in ("open", "high", "low", "close"):
            assert candles[key] == pytest.approx(at(result.bars["X"], candles)[key].tolist())
    for price in traces(chart, "price"):
        closes = result.closes[price["name"]]
        assert price["y"] == pytest.approx(
            at(closes * (100 / closes.iloc[0] if task == "pairs" else 1), price).tolist()
        )


@pytest.mark.parametrize(("task", "names"), [("single", "X"), ("pairs", "AB")])
@pytest.mark.parametrize("in_two", [False, True])
def test_a_ring_has_only_its_own_trades_part_of_a_reversal(show, task, names, in_two):
    result = scripted(100, list(names), task)
    if in_two:  # one order closes, and the next opens
        parts = np.where(result.fills["size"].abs() == 80, 2, 1)
        result.fills = result.fills.assign(size=result.fills["size"] / parts).loc[result.fills.index.repeat(parts)]
        result.fills = result.fills.reset_index(drop=True)
    tab = show(result)
    for number, verbs in enumerate([("buy", "sell"), ("sell", "buy")]):
        tab.locator("#trade-list tbody button").nth(number).click()
        rings = traces(tab.locator("#trades .chart").first, "fills")
        said = {own["name"]: [text.partition(" at ")[0] for text in own["hovertemplate"]] for own in rings}
        assert said[names[0]] == [f"{verb} 40" for verb in verbs]
        if task == "pairs":
            assert said["B"] == [f"{verb} 40" for verb in verbs[::-1]]
            assert said["Spread"] == [f"{verb} spread" for verb in verbs]
    headings, caption = tab.inner_text("#trade-list thead"), tab.inner_text("#trades .card >> nth=-1")
    assert ("Entry ratio" in headings) == ("the units are those of A" in caption) == (task == "pairs")


def test_a_trade_of_several_fills_is_marked_at_its_first_and_listed_by_its_means(show):
    def with_a_second_purchase(record, _):
        fills = record.fills
        added = fills[:1].assign(time=record.equity.index[25], price=500.0)
        return {"fills": pd.concat([fills[:1], added, fills[1:].assign(size=-120.0)], ignore_index=True)}

    result = scripted(50, changed=with_a_second_purchase)
    tab = show(result)
    marks = {trace["name"]: trace["y"] for trace in traces(tab.locator("#trades .chart"), "marks")}
    assert marks["Long"] == pytest.approx([result.fills["price"][0]])
    assert tab.locator("#trade-list th").all_inner_texts()[7:10] == [
        "Total units",
        "Mean entry price",
        "Mean exit price",
    ]


def test_a_dragged_curve_has_every_bar_and_one_that_was_thinned_says_so(show):
    for bars, said in ((20_000, ""), (200_000, "The page holds only some of these bars.")):
        result = scripted(bars, every=3000, freq="min", zone="UTC")
        result.trades = result.trades[:1]
        tab = show(result)
        chart = tab.locator(".chart").first
        area = chart.locator(".nsewdrag")
        area.drag_to(
            area, source_position={"x": 700, "y": 50}, target_position={"x": 715, "y": 50}, steps=3, force=True
        )
        tab.get_by_role("button", name="Show all").wait_for()
        curve = traces(chart, "line")[0]
        stored = at(result.equity, curve)
        assert curve["y"] == pytest.approx(stored.tolist()) and len(stored) > 200
        assert (len(stored) == len(result.equity.tz_localize(None)[stored.index[0] : stored.index[-1]])) == (not said)
        assert tab.inner_text(".detail") == said


def test_fingers_zoom_and_move_a_chart_and_still_scroll_the_page(show, tab, request):
    tab.set_viewport_size({"width": 390, "height": 800})
    screen = tab.context.new_cdp_session(tab)
    request.addfinalizer(screen.detach)  # which ends the emulation
    screen.send("Emulation.setTouchEmulationEnabled", {"enabled": True, "maxTouchPoints": 2})
    chart = show(scripted(3000)).locator(".chart").first
    box = chart.locator(".nsewdrag").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + 60

    def swipe(*ways):
        """Each finger goes from one place to another. Returns the times in view."""
        for kind, part in [("touchStart", 0), *(("touchMove", step / 4) for step in range(1, 5))]:
            places = [np.add(start, part * np.subtract(end, start)) for start, end in ways]
            points = [{"x": x + dx, "y": y + dy, "id": number} for number, (dx, dy) in enumerate(places)]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        tab.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        first, last = map(pd.Timestamp, chart.evaluate("chart => chart.layout.xaxis.range"))
        return np.array([first - pd.Timestamp("2020"), last - first]) / pd.Timedelta(hours=2999)

    assert swipe([(-25, 0), (-100, 0)], [(25, 0), (100, 0)]) == pytest.approx([3 / 8, 1 / 4], abs=0.01)
    moved = swipe([(0, 0), (-box["width"] / 2, 0)])
    assert moved == pytest.approx([1 / 2, 1 / 4], abs=0.01)
    assert swipe([(0, 0), (0, -200)]) == pytest.approx(moved) and tab.evaluate("scrollY") > 100
    tab.get_by_role("button", name="Show all").click()
    assert len(traces(chart, "line")[0]["x"]) == 3000


def test_a_universe_of_500_shows_its_holdings_activity_and_orders_and_any_assets_trade(show, tab):
    tab.set_viewport_size({"width": 390, "height": 800})
    result = explained(scripted(150, UNIVERSE, "allocation"))
    worst = result.trades.query("entry_time > entry_time.min() and not open")["profit"].idxmin()
    result.trades.loc[worst, "profit"] = -1e4
    assert fits(show(result))
    chart, activity = tab.locator("#trades .chart").all()
    assert chart.locator(".legendtext").count() == 8
    (turnover,), (exposure, count) = traces(activity, "bars"), traces(activity, "line")
    years = 149 / (365.25 * 24)
    assert sum(turnover["y"]) / years == pytest.approx(result.summary["agent"]["turnover"], rel=0.01)
    assert exposure["y"] == pytest.approx(result.weights.sum(axis=1).tolist())
    assert count["y"] == (result.positions != 0).sum(axis=1).tolist()
    orders = tab.locator("#decision table").first.locator("tbody tr")
    assert "167 orders for the next open" in tab.inner_text("#decision") and orders.count() == 15
    assert "These are the first 15 of 500 assets" in tab.inner_text("#decision")
    assert orders.first.locator("th, td").all_inner_texts()[:2] == ["S498", "buy 499"]
    assert "<b>mood (-0.25)" in orders.first.inner_text() and "All 500 assets that it held" in tab.inner_text("#trades")

    chart, trade = choose_worst(tab, result)
    layers, (shades,), (rings,) = (traces(chart, kind) for kind in ("holding", "largest", "fills"))
    weights, mapped = at(result.weights, layers[0]), chart.evaluate("chart => chart.layout.yaxis3.ticktext")
    assert np.sum([layer["y"] for layer in layers], axis=0) == pytest.approx(weights.sum(axis=1).to_numpy())
    assert mapped == [trade["asset"], *weights.drop(columns=trade["asset"]).mean().nlargest(24).index]
    assert np.nan_to_num(np.array(shades["z"], float)) == pytest.approx(weights[mapped].to_numpy().T)
    assert_ringed(rings, result, trade, trade["asset"])
    tab.select_option(".picker select", label="S77")
    (price,) = traces(chart, "price")
    assert price["y"] == pytest.approx(at(result.closes, price)["S77"].tolist()) and not traces(chart, "fills")
