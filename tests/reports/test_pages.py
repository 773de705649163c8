import json
import re
import subprocess
import sys

import pandas as pd
import pytest

import btdqn
from btdqn.reports.charts.notebook import plot
from btdqn.reports.pages import rebuild, save_run, write_report
from tests.reports.made import FAST, body, embedded, scripted


def sections(path):
    return re.findall(r'<section id="(\w+)"', body(path))


def test_a_saved_run_gives_the_same_report_without_torch(walked, tmp_path):
    save_run(walked, tmp_path)
    first = (tmp_path / "report.html").read_bytes()
    (tmp_path / "report.html").unlink()
    script = (
        "import sys, btdqn.cli as c; c.main(sys.argv[1:], standalone_mode=False); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, "report", tmp_path], check=True)
    assert (tmp_path / "report.html").read_bytes() == first
    assert btdqn.load_run(tmp_path).agent.to_bytes() == walked.agent.to_bytes()


def test_a_full_run_has_every_part_and_a_bare_one_only_what_applies(walked, tmp_path):
    full, bare = write_report(walked, tmp_path / "full.html"), write_report(scripted(), tmp_path / "bare.html")
    assert sections(bare) == ["performance", "trades", "months", "reproduce"]
    assert {"decision", "robustness", "learning", "behaviour"} <= set(sections(full))
    for title in ("Folds", "Seeds", "Baselines", "Return at other fees", "Spread of episode results"):
        assert f"<h3>{title}</h3>" in body(full)
    assert "<h3>What each input adds on unseen bars</h3>" in body(full) and any(embedded(full)[3]["q_values"])
    assert "decides anew at each fee" in body(full)
    changed = body(bare).partition("differ from the defaults")[2].partition("</table>")[0]
    assert re.findall(r"<span>(\w+)</span>", changed) == ["fee"]


@pytest.mark.parametrize("task", ["pairs", "rotation", "portfolio"])
def test_the_curves_of_a_real_backtest_are_the_brokers(task, tmp_path):
    bars = btdqn.read_market("synthetic:ou,bars=900")
    agent = btdqn.train({name: own[:700] for name, own in bars.items()}, task=task, **FAST)
    result = btdqn.backtest(agent, bars)
    own, other = embedded(write_report(result, tmp_path / "a.html"))[0]["data"]
    assert own["y"] == pytest.approx(result.equity.tolist()) and other["y"] == pytest.approx(result.benchmark.tolist())


@pytest.mark.parametrize("recorded", [["loss"], ["reward", "profit", "loss", "epsilon"]])
def test_training_is_drawn_as_far_as_it_was_recorded(recorded, tmp_path):
    result = scripted()
    result.episodes = pd.DataFrame({"run": "fold 1", "episode": [1, 2]} | {name: [0.5, 0.25] for name in recorded})
    page = body(write_report(result, tmp_path / "a.html"))
    assert re.findall(r"<h3>(\w+) per episode", page) == [name.title() for name in recorded]


def test_a_summary_without_the_figures_by_asset_is_reported(tmp_path):
    result = scripted(names="ABC", task="rotation")
    for key in ("information_ratio", "contributions", "mean_holdings", "delisted", "assets_with_spread"):
        result.summary.pop(key, None)
    assert "trades" in sections(write_report(result, tmp_path / "a.html"))


def test_two_bars_and_ruin_can_be_reported(tmp_path):
    assert sections(write_report(scripted(2), tmp_path / "a.html")) == ["performance", "trades", "reproduce"]
    ruined = scripted()
    ruined.equity.iloc[300:] = -50.0
    assert min(embedded(write_report(ruined, tmp_path / "a.html"))[1]["data"][1]["y"]) == -1


@pytest.mark.parametrize(("task", "assets"), [("single", 1), ("pairs", 2), ("rotation", 3), ("allocation", 9)])
def test_a_run_that_never_traded_can_be_reported(task, assets, tmp_path):
    result = scripted(1, [f"S{n}" for n in range(assets)], task)
    assert sections(write_report(result, tmp_path / "a.html")) == ["performance", "trades", "reproduce"]
    assert {y for trace in plot(result).select_traces({"stackgroup": "long"}) for y in trace.y} == {0}


def test_months_compound_to_the_equity(tmp_path):
    result = scripted(400, freq="D")
    months = body(write_report(result, tmp_path / "a.html")).partition('id="months"')[2]
    cells = re.findall(r"<td[^>]*>([^<]*)</td>", months)
    ends = result.equity
    assert cells[1] == f"{ends['2020-02-29'] / ends['2020-01-31'] - 1:+.1%}"
    assert cells[12:14] == [f"{curve['2020-12-31'] / curve.iloc[0] - 1:+.1%}" for curve in (ends, result.benchmark)]


def test_seen_bars_get_no_verdict_and_a_warning_spoils_a_good_one(tmp_path):
    assert "No verdict (in-sample)" in body(write_report(scripted(sample="in-sample"), tmp_path / "a.html"))
    result = scripted()
    result.summary["verdict"] |= {"outcome": "better", "sentence": "Better than buy-and-hold: by far."}
    assert re.findall(r'"verdict (\w+)"', body(write_report(result, tmp_path / "a.html"))) == ["good"]
    result.summary["notes"] = ["Warning: the column 'x' knows the future."]
    assert re.findall(r'"verdict (\w+)"', body(write_report(result, tmp_path / "a.html"))) == ["bad", "plain"]


@pytest.mark.parametrize("score", [1.25, None])
def test_a_tuned_run_shows_its_search(tmp_path, score):
    table = [{"number": 0, "state": "pruned", "sharpe": None, "settings": {"gamma": 0.5}}]
    table += [{"number": 1, "state": "complete", "sharpe": score, "settings": {"hidden": [8, 8]}}]
    tuning = {"trials": 2, "pruned": 1, "best": score and {"hidden": [8, 8]}, "table": table}
    tuning |= {"deflated_sharpe": score and 0.625, "overfitting_probability": None, "holdout_start": None}
    search = body(write_report(scripted(tuning=tuning), tmp_path / "a.html")).partition('id="tuning"')[2]
    assert re.findall(r"Trial (\d)", search) == (["1", "0"] if score else ["0", "1"])
    assert ("62.5%" in search) == bool(score)


def test_a_million_bars_stay_small_and_keep_their_extremes(tmp_path):
    def with_extremes(record, _):
        equity = record.equity.copy()
        equity.iloc[[123_457, 765_433]] = 99_999.0, 1234.0
        return {"equity": equity}

    result = scripted(1_000_000, every=10, freq="min", changed=with_extremes)
    bars = result.bars["X"]
    page = write_report(result, tmp_path / "a.html")
    assert page.stat().st_size < 15e6
    equity, drawdown, market, trades = embedded(page)
    own, candles = equity["data"][0]["y"], market["data"][0]
    assert (own[0], max(own), min(own), own[-1]) == pytest.approx((10_000, 99_999, 1234, result.equity.iloc[-1]))
    assert min(drawdown["data"][1]["y"]) == pytest.approx(-result.summary["agent"]["max_drawdown"])
    assert (max(candles["high"]), min(candles["low"])) == pytest.approx((bars["high"].max(), bars["low"].min()))
    assert sum(next(trace["y"] for trace in market["data"] if trace["name"] == "Volume")) == bars["volume"].sum()
    profits = result.trades["profit"]
    assert len(trades["profit"]) == 5000 < len(profits)
    assert (max(trades["profit"]), min(trades["profit"])) == pytest.approx((profits.max(), profits.min()))


def test_a_comparison_tells_runs_apart_and_warns_of_unlike_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, result in {"a/run": scripted(), "b/run": scripted(every=7), "short": scripted(300)}.items():
        save_run(result, folder)
    page = rebuild(["a/run", "b/run"], None)
    assert str(page) == "comparison.html" and "Not like for like" not in body(page)
    assert [trace["name"] for trace in embedded(page)[0]["data"][:3]] == ["a/run", "b/run", "Buy-and-hold"]
    assert "Not like for like" in body(rebuild(["a/run", "short"], None))
    with pytest.raises(btdqn.SettingsError, match="each of them once"):
        rebuild(["short", "./short"], None)


def compared(folder, **results):
    for name, result in results.items():
        save_run(result, folder / name)
    return rebuild([folder / name for name in results], folder / "all.html")


def table_rows(page, title):
    table = body(page).partition(f"<h3>{title}</h3>")[2].partition("</table>")[0]
    rows = re.findall(r"<span>(.*?)</span>(.*?)</tr>", table, re.DOTALL)
    return {label: re.findall(r"<td>(.*?)</td>", cells) for label, cells in rows}


def test_a_comparison_warns_first_of_doubtful_runs_and_shows_nothing_of_a_withheld_one(tmp_path):
    leak = scripted(every=7)
    leak.summary["verdict"] |= {"outcome": "withheld", "sentence": "Verdict withheld: it knows the future."}
    page = compared(tmp_path, leak=leak, odd=scripted(notes=["Warning: odd."]), seen=scripted(sample="in-sample"))
    headlines = re.findall(r'"verdict (\w+)"><strong>(.*?)<', body(page))[:3]
    assert headlines == [
        ("bad", "Verdict withheld for leak"),
        ("bad", "Warning for odd"),
        ("wary", "No verdict for seen"),
    ]
    assert {trace["name"] for trace in embedded(page)[0]["data"]} == {"odd", "seen", "Buy-and-hold"}
    assert {cells[0] for cells in table_rows(page, "Figures, after costs").values()} == {"Verdict withheld", "withheld"}
    assert embedded(compared(tmp_path, leak=leak, again=leak)) == []


def test_runs_do_not_differ_in_what_one_of_them_does_not_have(tmp_path):
    own, tuned = scripted(strategy="myRule"), scripted()
    del own.summary["settings"]
    tuned.summary["tuning"] = dict.fromkeys(["trials", "pruned", "best", "table", "holdout_start", "deflated_sharpe"])
    tuned.summary["tuning"]["overfitting_probability"] = None
    a, b = (
        scripted(folding={"folds": 2, "gap": 0}),
        scripted(names="AB", task="rotation", folding={"folds": 3, "gap": 0}),
    )
    page = compared(tmp_path, a=a, b=b, own=own, tuned=tuned)
    assert table_rows(page, "Settings that differ") == {"task": ["single", "rotation", "-", "single"]}
    assert table_rows(page, "Walk-forward options that differ") == {"folds": ["2", "3", "-", "not stored"]}


@pytest.mark.parametrize("bars", [2, 30])
def test_the_verdict_gives_the_volatility_of_the_table(bars):
    result = scripted(bars, changed=lambda own, benchmark: {"equity": benchmark, "positions": own.positions * 0 + 1})
    volatility, said = result.summary["benchmark"]["volatility"], result.verdict.sentence
    assert said.endswith(f"against {volatility:,.1%}.") if volatility else "volatility" not in said


def test_bad_input_is_explained_and_loses_nothing(tmp_path):
    save_run(scripted(), tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(btdqn.StorageError, match=r"ends in \.html"):
        rebuild([tmp_path], tmp_path / "trades.csv")
    with pytest.raises(btdqn.StorageError, match="is not a run"):
        rebuild([tmp_path / "nowhere"], None)
    with pytest.raises(btdqn.DataError, match="not DataFrame"):
        plot(pd.DataFrame())
    with pytest.raises(KeyError):  # the report fails, after the tables have been written
        save_run(scripted(300, fee_curve=[{}]), tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before

    summary = json.loads(before[tmp_path / "summary.json"])
    del summary["costs"]
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    with pytest.raises(btdqn.StorageError, match="damaged"):
        rebuild([tmp_path], None)


@pytest.mark.parametrize("name", ["=1+1", "+A", "-A", "@A", " =A"])
def test_names_are_not_formulas_in_a_spreadsheet(tmp_path, name):
    save_run(scripted(names=[name]), tmp_path)
    trades = pd.read_csv(tmp_path / "trades.csv")
    assert set(trades["asset"]) == {f"'{name}"} and trades["profit"].min() < 0
    assert set(btdqn.load_run(tmp_path).trades["asset"]) == {name}
