import re

import numpy as np
import pandas as pd
import pytest

import btdqn
from btdqn.reports.pages import rebuild, save_run
from tests.reports.browser import fits, opened
from tests.reports.made import FAST, explained, scripted

HOSTILE = '</script><img src=x onerror=alert(1)><a href="x">$1$ %{x} &amp;'


def test_the_first_screen_has_the_verdict_the_figures_and_the_curves(new_tab, walked, tmp_path):
    tab = opened(new_tab, btdqn.write_report(walked, tmp_path / "report.html"))
    assert walked.verdict.sentence.startswith(tab.inner_text(".verdict strong"))
    assert f"{walked.summary['benchmark']['total_return']:+,.1%}" in tab.inner_text(".tiles")
    box = tab.locator(".chart").first.bounding_box()
    assert box["y"] + box["height"] < 800


@pytest.mark.parametrize("task", ["single", "pairs", "rotation", "portfolio"])
def test_each_task_fits_a_phone_and_names_stay_text(show, tab, task):
    tab.set_viewport_size({"width": 390, "height": 800})
    names = [HOSTILE] if task == "single" else [HOSTILE, "B"]
    behaviour = [{"input": HOSTILE, "values": [0, 1], "positions": [0, 1]}]
    show(scripted(names=names, task=task, notes=[HOSTILE], command=HOSTILE, behaviour=behaviour))
    assert fits(tab) and tab.locator("main img, main a").count() == 0
    for place in ("h1", "pre", "#performance ul", "#trade-list", "#behaviour .xtitle"):
        assert HOSTILE in tab.text_content(place)
    assert ("Long" if task == "single" else HOSTILE) in tab.locator("#trades .legendtext").all_text_contents()


def test_a_paper_run_that_has_just_begun(show):
    tab = show(scripted(1, engine="paper"))
    assert tab.locator("nav a").all_inner_texts() == ["Performance", "Trades", "Reproduce"]
    assert "paper trading" in tab.inner_text("header")


@pytest.mark.parametrize("bars", [1, 2, 4])
def test_the_first_reports_of_a_paper_run_claim_nothing_that_needs_more_bars(show, bars):
    costs = {"cash": 10_000.0, "fee": 0.001, "slippage": 0.0, "interest": 0.0}
    result = scripted(bars, every=1, freq="D", zone=None, engine="paper", costs=costs)
    tab = show(result)
    figures = {label: cells for label, *cells in rows(tab, "Figures, after costs")}
    assert figures["Return a year"] == figures["Sharpe ratio"] == tab.locator(".tiles b").all_inner_texts()[1:3]
    assert figures["Return a year"] == ["-", "-"] and "too short for these: Return a year" in tab.inner_text("main")
    assert figures["Fees"][1] == ("0.00" if bars == 1 else "9.99") and "1 bars" not in tab.inner_text("main")
    for chart in tab.locator(".chart").all():
        assert chart.locator(".xtick").all_text_contents() == result.equity.index.strftime("%Y-%m-%d").tolist()


def test_trades_sort_and_lead_to_their_candles(show):
    result = scripted(3000)
    tab, profits = show(result), result.trades["profit"].sort_values()
    cell = tab.locator("#trade-list tbody tr:first-child td:nth-child(4)")
    for press, expected in (("Profit", profits.iloc[0]), ("Next", profits.iloc[15]), ("Profit", profits.iloc[-1])):
        tab.get_by_role("button", name=press).click()
        assert cell.inner_text() == f"{expected:+,.2f}"

    chart = tab.locator("#trades .chart")
    merged, bars = chart.evaluate("chart => chart.data[0]"), result.bars["X"]
    assert len(merged["x"]) < 300
    assert (max(merged["high"]), min(merged["low"])) == pytest.approx((bars["high"].max(), bars["low"].min()))
    entry = tab.locator("#trade-list tbody button").first
    entry.click()
    tab.wait_for_selector("#trades .detail:empty", state="attached")
    near = chart.evaluate("chart => chart.data[0]")
    assert entry.inner_text() in near["x"]
    assert near["close"] == pytest.approx(bars["close"][near["x"][0] : near["x"][-1]].tolist())
    chart.dblclick(delay=30)
    tab.wait_for_selector("#trades .detail:not(:empty)")
    assert chart.evaluate("chart => chart.data[0].x") == merged["x"]


def test_a_comparison(show, tmp_path):
    runs = {"<b>one": scripted(), "two": scripted(names=["A", "B"], task="rotation")}
    for name, result in runs.items():
        save_run(result, tmp_path / name)
    tab = show(rebuild([tmp_path / name for name in runs], tmp_path / "both.html"))
    assert tab.locator(".legendtext").all_text_contents()[:2] == list(runs)
    assert tab.locator("#differences tr", has_text="task").locator("td").all_inner_texts() == ["single", "rotation"]


def test_a_comparison_gives_other_prices_their_own_benchmark_and_shows_the_walk_forward(show, tmp_path):
    folding = {"folds": 5, "test_share": None, "rolling": False}
    runs = {"a": scripted(folding=folding), "b": scripted(folding=folding | {"rolling": True}, every=7, trials=3)}
    runs["raw"] = raw = scripted(folding=folding)
    dividends = np.linspace(1, 0.6, len(raw.equity))
    raw.benchmark, raw.bars = raw.benchmark * dividends, {"X": raw.bars["X"].mul(dividends, axis=0)}
    for name, result in runs.items():
        save_run(result, tmp_path / name)
    tab = show(rebuild([tmp_path / name for name in runs], tmp_path / "all.html"))
    ends = dict(tab.evaluate("document.querySelector('.chart').data.map(own => [own.name, own.y.at(-1)])"))
    for name, result in {"Buy-and-hold (a, b)": runs["a"], "Buy-and-hold (raw)": raw}.items():
        assert ends[name] == pytest.approx(result.benchmark.iloc[-1] / 100)
    unlike, luck = tab.locator(".verdict p").all_inner_texts()
    assert re.findall("prices|period|assets|benchmark|costs", unlike) == ["prices"]
    assert re.findall(r"\d+", luck) == [str(1 + 3 + 1)]
    assert rows(tab, "Walk-forward options that differ") == [
        ["rolling", "false", "true", "false"],
        ["trials", "1", "3", "1"],
    ]


def card(tab, title):
    return tab.locator(".card", has=tab.locator("h3, summary", has_text=title))


def rows(tab, title):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return card(tab, title).locator("tbody tr").evaluate_all(cells)


def test_learning_shows_all_that_was_recorded_by_seed_and_fold_on_the_scale_of_the_averages(show, walked):
    result, rng = scripted(), np.random.default_rng(0)
    result.summary |= {key: walked.summary[key] for key in ("seeds", "folds")}
    noisy = pd.DataFrame(rng.normal(size=(300, 4)), columns=["reward", "profit", "loss", "epsilon"]).abs()
    runs = np.repeat(walked.episodes["run"].unique(), 100)
    result.episodes = noisy.assign(run=runs, episode=np.arange(300) % 100 + 1)
    tab = show(result)
    for column in noisy:
        chart = card(tab, f"{column} per episode").locator(".chart")
        assert chart.locator(".legendtext").all_text_contents() == [
            "Seed 0, fold 1",
            "Seed 0, fold 2",
            "Seed 1, fold 2",
        ]
        traces, (low, high) = chart.evaluate("chart => [chart.data.map(own => own.y), chart.layout.yaxis.range]")
        assert np.ravel(traces[:3]) == pytest.approx(noisy[column].to_numpy())
        if column in ("reward", "profit"):
            assert low < np.min(traces[3:]) and np.max(traces[3:]) < high
            assert high - low < 1.3 * np.ptp(traces[3:]) < np.ptp(traces[:3])


def test_a_pair_says_what_it_is_set_against_and_in_which_zone_its_times_are(show):
    tab = show(scripted(names=["A", "B"], task="pairs", break_even_fee=0.00213))
    assert "equal parts of A, B" in tab.inner_text("#performance")
    assert "cash" in tab.locator("#performance li", has_text="0.213%").inner_text()
    for place in ("header", "#performance .card >> nth=0", "#trades .card >> nth=0", "#trade-list thead"):
        assert "Europe/Berlin" in tab.inner_text(place)


def test_tuning_says_which_bars_it_shows_and_marks_trials_that_only_held(show, tmp_path):
    options, space = FAST | {"folds": 1, "workers": 1}, {"min_evidence": [None, 100.0]}
    del options["min_evidence"]
    bars = btdqn.read_market("synthetic:noise,bars=600")
    btdqn.tune(bars, tmp_path / "study", trials=2, space=space, **options)
    result = btdqn.tune(bars, tmp_path / "study", trials=2, space=space, **options)  # from the storage
    tab, table = show(result), result.summary["tuning"]["table"]
    assert {row[-1]: row[1] for row in rows(tab, "All trials")} == {"none": "complete", "100": "complete, only held"}
    marked = tab.locator("#tuning .chart").evaluate("chart => chart.data.find(own => own.name.endsWith('only held')).x")
    assert marked == [trial["number"] for trial in table if trial["settings"]["min_evidence"]]
    assert "From the searched bars" in tab.inner_text("#tuning") and "bars held out" not in tab.inner_text("#tuning")


def test_a_run_with_the_defaults_lists_no_setting_and_calls_automatic_ones_so(show):
    bars = btdqn.read_market("synthetic:noise,bars=500")
    tab = show(btdqn.simulate(btdqn.train({name: own[:300] for name, own in bars.items()}), bars))
    assert card(tab, "Settings that differ").inner_text().split("\n")[-1] == "None."
    values = {name: value for name, value, _ in rows(tab, "All settings")}
    shown = [values[name] for name in ("window", "learning_rate", "stop_loss", "drawdown_pause")]
    assert shown == ["37 (automatic)", "automatic", "none", "none"]


def test_the_inputs_the_decision_the_advice_and_a_trades_reasons_are_shown(show):
    tab = show(explained(scripted()))
    assert rows(tab, "What each input adds")[:2] == [
        ["<i>in0", "+1.000%", "+4.2", "your column"],
        ["<i>in1", "+0.995%", "-", "built in"],
    ]
    assert len(rows(tab, "What each input adds")) == 15 and len(rows(tab, "All 300 inputs")) == 300
    assert rows(tab, "1 order for the next open") == [["X", "buy 1", "5", "6", "10", "1.00%"]]
    assert rows(tab, "Q-values") == [["long", "+0.002"], ["flat", "+0.001"]]
    assert rows(tab, "weighed most") == [["<b>mood", "-0.25"]]
    assert "The last bar is old." in tab.inner_text("#decision") and "Try <more> assets." in tab.inner_text("main")
    for trade, reasons in ((2, "Q-values: long 0.2. Weighed most: <b>why2."), (1, "ringed. Weighed most: <b>why1.")):
        tab.locator("#trade-list tbody button").nth(trade).click()
        assert tab.inner_text("#trades .chosen").endswith(reasons)


def test_a_users_strategy_goes_by_its_name(show):
    result = scripted(strategy="myRule")
    result.summary |= {"baselines": {"yourRule": result.summary["agent"]}, "delay": result.summary["agent"]}
    for key in ("settings", "folds", "simulator_gap"):
        del result.summary[key]
    tab = show(result)
    assert "agent" not in tab.inner_text("main").lower()
    assert tab.locator(".legendtext").first.text_content() == "myRule"
    assert [row[0] for row in rows(tab, "Baselines")] == ["myRule", "myRule, one bar late", "yourRule"]


def test_a_withheld_verdict_takes_the_weight_off_the_figures_and_the_decision(show):
    result = explained(scripted())
    result.summary["verdict"] |= {"outcome": "withheld", "sentence": "Verdict withheld: the clocks differ."}
    tab = show(result)
    assert tab.locator(".tiles b").first.evaluate("figure => getComputedStyle(figure).fontWeight") == "400"
    assert "Do not rely on them" in tab.inner_text(".doubt") and "withheld" in tab.inner_text("#decision li >> nth=0")


def test_the_page_and_its_charts_follow_the_systems_theme(new_tab, tmp_path):
    tab = new_tab

    def brightness():
        colours = tab.evaluate(
            """[["body", "backgroundColor"], [".card", "backgroundColor"], [".main-svg", "backgroundColor"],
                ["h1", "color"], [".ytick text", "fill"], [".scatterlayer .js-line", "stroke"]]
            .map(([place, key]) => getComputedStyle(document.querySelector(place))[key].match(/\\d+/g).map(Number))"""
        )
        return [np.mean(colour[:3]) > 128 for colour in colours]

    tab.emulate_media(color_scheme="dark")
    opened(tab, btdqn.write_report(scripted(), tmp_path / "report.html"))
    assert brightness() == [False] * 3 + [True] * 3
    tab.emulate_media(color_scheme="light")
    tab.wait_for_function("() => document.querySelector('.chart').layout.paper_bgcolor === '#ffffff'")
    assert brightness() == [True] * 3 + [False] * 3
