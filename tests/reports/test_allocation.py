import numpy as np
import pytest
from click.testing import CliRunner

import btdqn
from btdqn.cli import main
from btdqn.reports.tables.performance import contributions
from tests.reports.browser import fits
from tests.reports.made import body
from tests.universes import eventful, trader_of

DATA = eventful(assets=40)


@pytest.fixture(scope="module")
def result():
    return btdqn.backtest(
        trader_of(DATA, eligible="member", short=True, interest=0, fee=0), DATA, thorough=True, workers=1
    )


@pytest.fixture
def saved(result, tmp_path):
    btdqn.save_run(result, tmp_path / "run")
    return tmp_path / "run"


def test_the_layers_are_the_largest_holdings_and_the_rest_and_add_up_to_the_exposure(result):
    figure, weights = btdqn.plot(result), result.weights
    for side, shares in (("long", weights.clip(lower=0)), ("short", weights.clip(upper=0))):
        layers = list(figure.select_traces({"stackgroup": side}))
        assert [layer.name for layer in layers] == [*weights.abs().mean().nlargest(7).index, "33 others"]
        np.testing.assert_allclose(np.sum([layer.y for layer in layers], axis=0), shares.sum(axis=1), atol=1e-6)
    assert list(figure.data[-1].y) == (weights != 0).sum(axis=1).tolist()


def test_the_table_names_the_best_and_the_worst_and_adds_up_to_the_return(result):
    rows, ranked = contributions(result)[0].rows, result.contributions.sort_values(ascending=False).index
    assert [row[0] for row in rows] == [*ranked[:10], "20 others", *ranked[-10:]]
    total = sum(float(row[1].text.removesuffix("%")) for row in rows) / 100
    assert total == pytest.approx(result.summary["agent"]["total_return"], abs=21 * 0.0005)


def test_a_saved_run_gives_the_same_report_and_says_what_the_benchmark_holds(result, saved, tmp_path):
    loaded = btdqn.load_run(saved)
    assert loaded.weights.equals(result.weights)
    page = body(btdqn.write_report(loaded, tmp_path / "again.html"))
    assert page == body(saved / "report.html")
    assert "equal parts of the assets that &#39;member&#39; marks as eligible" in page
    assert f"<span>Information ratio</span></th><td>{result.summary['information_ratio']:.2f}" in page
    assert "S38, S39" not in page


def test_a_comparison_sums_up_the_assets_and_tells_benchmarks_apart(saved, tmp_path):
    btdqn.save_run(btdqn.simulate(trader_of(DATA), DATA), tmp_path / "all")
    done = CliRunner().invoke(main, ["report", str(saved), str(tmp_path / "all"), "--out", str(tmp_path / "both.html")])
    assert done.exit_code == 0, done.output
    page = body(tmp_path / "both.html")
    assert "40 assets (S0, S1, S2 and others)" in page
    assert all(words in page for words in ("Not like for like", "Information ratio", "parts of the listed assets"))


@pytest.mark.parametrize(("names", "layers"), [(["S0"], ["Long position"]), (["S0", "S1"], ["S0 held", "S1 held"])])
def test_a_few_assets_are_all_named_and_one_is_not_ranked(names, layers, tmp_path):
    data = {name: DATA[name] for name in names}
    result = btdqn.simulate(trader_of(DATA), data)
    assert [trace.name for trace in btdqn.plot(result).select_traces({"stackgroup": "long"})] == layers
    page = body(btdqn.write_report(result, tmp_path / "a.html"))
    assert [words in page for words in ("Holdings", "What each asset added", "added most")] == [len(names) > 1] * 3


def test_the_report_is_drawn_and_fits_a_phone(saved, show, tab):
    tab.set_viewport_size({"width": 390, "height": 800})
    assert fits(show(saved / "report.html"))
    assert tab.locator(".legendtext", has_text="33 others").count() == 1
