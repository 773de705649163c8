"""A rule that any agent could learn trades each market, so that no test here depends on training."""

import json

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import btdqn
from btdqn.feeds.market import Market
from btdqn.reports.pages import save_run, write_report
from btdqn.reports.terminal import print_summary
from btdqn.studies.diagnostics.judging import judge_strategy
from btdqn.studies.engines import follow
from btdqn.studies.terms.trading import Terms
from tests.markets import BUSY, busy_agent, gappy, market, run_cerebro, signalled

PRICES = ["open", "high", "low", "close"]
JOINED = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
BARS = 4000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def agent():
    return busy_agent(gappy())


def trades(rng, drift=0.0, risk=0.01, bars=BARS):
    """Eight a bar."""
    steps = rng.normal(0, risk / 8**0.5, (bars, 8)) + np.reshape(drift, (-1, 1)) / 8
    return 100 * np.exp(steps.cumsum()).reshape(bars, 8)


def candles(prices, freq="h"):
    fields = {"open": prices[:, 0], "high": prices.max(1), "low": prices.min(1), "close": prices[:, -1], "volume": 1e6}
    return pd.DataFrame(fields, pd.date_range("2010-01-04", periods=len(prices), freq=freq))


def widened(bars):
    return bars.assign(high=bars[PRICES].max(axis=1), low=bars[PRICES].min(axis=1))


def reopened(bars):
    return widened(bars.assign(open=bars["close"].shift().fillna(bars["open"])))


def moves(bars):
    return np.log(bars["close"]).diff()


def judged(agent, data, signals, slippage=0.0):
    """The result of equal parts of the assets, each long while its signal is positive and short while negative."""
    frames = data if isinstance(data, dict) else {"A": data}
    columns = [name for name in next(iter(frames.values())) if name not in JOINED]
    known = Market.of(frames, btdqn.Settings(task="rotation", columns=columns))
    sides = np.sign(np.nan_to_num(pd.DataFrame(signals).reindex(known.index).to_numpy(float)))
    weights, actions = np.unique(np.vstack([0 * sides[:1], sides]), axis=0, return_inverse=True)
    order = np.argsort(weights.any(axis=1), kind="stable")  # flat comes first
    terms = Terms.of(known, btdqn.Settings(fee=0, slippage=slippage, interest=0, risk_free=0), 0)
    rules = agent.rules._replace(legs=len(frames), sequence=np.arange(len(frames)))
    record = follow(terms, rules.choosing_among(weights[order] / len(frames)), order.argsort()[actions[1:-1]])
    return judge_strategy(terms, record, {"engine": "simulator", "strategy": "Signals"})


def bad_ticks(rng, size=0.9):
    bars = candles(trades(rng))
    bars.iloc[rng.choice(BARS, 60), 3] *= size
    return (bars := reopened(bars)), -moves(bars).where(moves(bars) * np.sign(size - 1) > 0.06)


def high_ticks(rng):
    return bad_ticks(rng, 1.1)


def heikin_ashi(rng):
    bars = candles(trades(rng))
    close = bars[PRICES].mean(axis=1)
    bars = widened(bars.assign(close=close, open=close.ewm(alpha=0.5).mean().shift().bfill()))
    return bars, bars["close"] - bars["open"]


def averaged(rng):
    return (bars := candles(trades(rng)).rolling(5).mean().dropna()), moves(bars)


def slightly_stale(rng):
    logs = np.log(trades(rng))
    return (bars := reopened(candles(np.exp(0.88 * logs[1:] + 0.12 * logs[:-1])))), moves(bars)


def interpolated(rng):
    bars = candles(trades(rng))
    bars.loc[np.repeat(rng.random(BARS // 10) < 0.2, 10), PRICES] = np.nan
    return (bars := bars.interpolate().dropna()), moves(bars).where(moves(bars).diff().abs() < 1e-5)


def single_bars_interpolated(rng):
    bars = candles(trades(rng))
    bars.iloc[10::20, :4] = np.nan
    return (bars := reopened(bars.interpolate())), moves(bars).where(np.arange(BARS) % 20 == 10)


def weeks_among_days(rng):
    days = candles(trades(rng), "B")
    bars = pd.concat([days, days.resample("W", label="left").agg(JOINED)]).sort_index()
    week = bars["close"].where(bars.index.day_of_week == 6).ffill()
    return bars, week - bars["close"].where(bars.index.day_of_week != 6)


def late_spread(rng):
    prices = trades(rng, risk=0.002)
    prices[BARS // 2 :] *= 1 + 0.004 * rng.choice([-1, 1], (BARS // 2, 8))
    return (bars := reopened(candles(prices))), -moves(bars)


def sticky_spread(rng):
    prices = trades(rng, risk=0.001)
    side = rng.choice([1, -1], prices.size, p=[0.95, 0.05]).cumprod().reshape(prices.shape)
    return (bars := candles(prices * (1 + 0.003 * side))), -moves(bars).where(moves(bars).abs() > 0.003)


def clocks_apart(rng, hours=1):
    common = trades(rng)
    one, other = (candles(common * trades(rng, risk=0.005)) for _ in range(2))
    return {"A": one, "B": other.shift(hours, "h")}, {"A": 0 * one["close"], "B": moves(one).shift(hours - 1)}


def a_day_apart(rng):
    return clocks_apart(rng, 24)


FLAWS = {
    bad_ticks: "jump away and straight back",
    high_ticks: "jump away and straight back",
    heikin_ashi: "smoothed or stale",
    averaged: "smoothed or stale",
    slightly_stale: "gone if orders fill a bar later",
    interpolated: "straight line",
    single_bars_interpolated: "straight line",
    weeks_among_days: "span many of their neighbours",
    late_spread: "the tested bars of A show a spread",
    sticky_spread: "between bid and ask",
    clocks_apart: "B follows the rest at a lag of 1 ",
    a_day_apart: "B follows the rest at a lag of 24 ",
}


@pytest.mark.parametrize("flawed", FLAWS)
def test_a_lead_that_a_flaw_made_gets_no_verdict(agent, rng, flawed):
    result = judged(agent, *flawed(rng))
    assert btdqn.compare(result.returns, result.benchmark_returns, risk_free=0).beats
    assert (result.verdict.outcome, result.verdict.beats, result.verdict.p_value) == ("withheld", False, 1)
    assert FLAWS[flawed] in result.verdict.sentence


def by_day(series, how):
    return series.groupby(series.index.date).transform(how)


LEAKS = {
    "the next return under noise": lambda bars: moves(bars).shift(-1) + np.random.default_rng(1).normal(0, 0.02, BARS),
    "two bars": lambda bars: bars["close"].shift(-2) / bars["close"] - 1,
    "a centred mean": lambda bars: moves(bars).rolling(61, center=True).mean(),
    "a label": lambda bars: np.sign(bars["close"].shift(-60) - bars["close"]),
    "a day's return": lambda bars: by_day(moves(bars), "sum"),
    "a day's mean": lambda bars: by_day(bars["close"], "mean") - bars["close"],
    "a day's high": lambda bars: by_day(bars["high"], "max") / bars["close"] - 1.015,
    "a fitted trend": lambda bars: (
        np.polynomial.Chebyshev.fit(np.arange(BARS), bars["close"], 12)(np.arange(BARS)) - bars["close"]
    ),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_made_from_later_prices_decides_the_verdict(agent, rng, leak):
    bars = candles(trades(rng))
    bars["x"] = LEAKS[leak](bars)
    assert judged(agent, bars, bars["x"]).verdict.sentence.startswith("Verdict withheld: the column 'x' of A ")


@pytest.mark.parametrize("ahead", [10, 250])
def test_a_later_price_is_called_out_though_it_was_not_used(agent, rng, ahead):
    bars = candles(trades(rng))
    summary = judged(agent, bars.assign(x=bars["close"].shift(-ahead)), bars["close"]).summary
    assert summary["verdict"]["outcome"] == "only held"
    assert summary["notes"][0].startswith(f"Warning: the column 'x' of A predicts the return {ahead} bars ahead")


@pytest.mark.parametrize("opens", [widened, reopened])
@pytest.mark.parametrize("lasting", ["a bar", "days", "a regime"])
def test_an_honest_column_passes_beside_honest_indicators(agent, rng, lasting, opens):
    signal = pd.Series(rng.normal(size=BARS))
    slow = {"days": signal.ewm(halflife=10).mean(), "a regime": pd.Series(np.repeat(signal[: BARS // 20].array, 20))}
    signal = slow.get(lasting, signal).to_numpy()
    bars = opens(candles(trades(rng, 0.0014 * np.roll(signal, 1) / signal.std())))
    close = bars["close"]
    own = {"x": signal, "last": moves(bars), "mean": close.rolling(50).mean(), "peak": close / close.cummax()}
    own["yesterday"] = by_day(bars["high"], "max").shift(24)
    summary = judged(agent, bars.assign(**own), pd.Series(signal, bars.index)).summary
    assert summary["verdict"]["outcome"] == "better"
    assert not any(note.startswith("Warning") for note in summary["notes"])


@pytest.mark.parametrize("carried", [0.15, -0.15])
def test_a_one_bar_edge_in_the_prices_needs_true_opens(agent, rng, carried):
    steps = rng.normal(0, 0.004, (BARS, 8))
    for bar in range(1, BARS):
        steps[bar] += carried * steps[bar - 1].mean()
    bars = candles(100 * np.exp(steps.cumsum()).reshape(BARS, 8))
    outcomes = [judged(agent, one, carried * moves(bars)).verdict.outcome for one in (bars, reopened(bars))]
    assert outcomes == ["better", "withheld"]


@pytest.mark.parametrize("seed", [26, 118])  # a narrow lead, a fifth of which was made on such bars
def test_moves_that_are_alike_by_chance_do_not_cost_a_trend_its_verdict(agent, seed):
    rng = np.random.default_rng(seed)
    drift = pd.Series(rng.normal(size=2000)).ewm(halflife=10).mean()
    bars = reopened(candles(trades(rng, 0.003 * drift / drift.std(), bars=2000), "B"))
    assert judged(agent, bars, moves(bars).ewm(halflife=10).mean()).verdict.outcome == "better"


def test_a_wave_is_not_taken_for_smoothing(agent):
    bars = btdqn.read_bars("synthetic:sine,bars=1000")
    bars.attrs = {}
    assert judged(agent, bars, moves(bars)).verdict.outcome == "better"


def test_a_strong_column_passes_once_it_is_vouched_for(agent):
    bars = signalled(bars=600)
    assert "--trust signal" in judged(agent, bars, bars["signal"]).verdict.sentence
    vouched = btdqn.read_bars(bars, columns="signal", trust="signal")
    assert judged(agent, vouched, bars["signal"]).verdict.outcome == "better"
    with pytest.raises(btdqn.SettingsError, match="not 'singal'"):
        btdqn.read_bars(bars, columns="signal", trust="singal")


def split(bars, row, shares):
    bars = bars.copy()
    bars.iloc[row:, :4] /= shares
    bars.iloc[row:, 4] *= shares
    return bars


@pytest.mark.parametrize(("shares", "ratio"), [(2, "2-for-1"), (1.5, "3-for-2"), (0.1, "1-for-10")])
def test_an_unadjusted_split_in_the_tested_bars_withholds_any_verdict(agent, shares, ratio):
    bars = split(gappy(), 300, shares)
    date = f"{bars.index[300]:%Y-%m-%d}"
    assert f"on {date}, as in a {ratio} split" in btdqn.backtest(agent, bars).verdict.sentence
    assert ratio in btdqn.backtest(agent, bars, in_sample=True).summary["notes"][0]
    assert btdqn.backtest(agent, btdqn.read_bars(bars, trust=date)).verdict.outcome != "withheld"
    later = btdqn.backtest(agent, bars, start=bars.index[310]).summary
    assert later["verdict"]["outcome"] != "withheld"
    assert f"the first of asset on {date}" in later["notes"][0]


def test_a_crash_on_heavy_volume_is_no_split(agent):
    bars = split(gappy(), 300, 2)
    bars.iloc[300, 4] *= 7
    assert btdqn.backtest(agent, bars).verdict.outcome != "withheld"
    assert btdqn.feeds.check(bars)[0]["possible_splits"] == []


def test_one_odd_asset_among_many_leaves_an_honest_lead_its_verdict(agent, rng):
    signals = rng.normal(size=(40, 300))
    data = {str(n): candles(trades(rng, 0.001 * np.roll(one, 1), bars=300)) for n, one in enumerate(signals)}
    data["7"] = split(data["7"], 200, 2)
    data["9"].iloc[100, 2:4] *= 0.8
    summary = judged(agent, data, pd.DataFrame(signals.T, data["0"].index)).summary
    assert summary["verdict"]["outcome"] == "better"
    assert summary["notes"][0].startswith("Possible splits")


def test_every_view_leads_with_the_reason_and_has_no_good_news_beside_it(rng, tmp_path, capsys):
    data, _ = clocks_apart(rng)
    result = btdqn.run(data, task="pairs", fee=0.0002, folds=1, test_share=0.6, updates=5, workers=1)
    reason, headline = result.verdict.sentence, "Verdict withheld"
    assert result.summary["verdict_against_cash"]["sentence"] == reason
    assert json.dumps(result.summary).startswith('{"verdict": {"outcome": "withheld"')
    assert "episodes" not in result.summary

    print_summary(result.summary)
    printed, page = capsys.readouterr().out, write_report(result, tmp_path / "a.html").read_text("utf-8")
    assert printed.index(reason) < printed.index("Final value")
    assert page.count('<div class="verdict ') == page.count(f'<div class="verdict bad"><strong>{headline}') == 1
    assert not any("lead is gone at a fee" in view or "Better than" in view for view in (printed, page))
    assert result._repr_html_().index(headline) < result._repr_html_().index("<table")
    save_run(result, tmp_path / "run")
    assert btdqn.load_run(tmp_path / "run").verdict == result.verdict
    for agent in (tmp_path / "run", tmp_path / "run" / "agent.safetensors"):
        assert btdqn.decide(agent, data, allow_stale=True).notes[0].endswith(reason)


def test_a_run_says_what_check_says(agent):
    bars = reopened(gappy()).drop(gappy().index[250:260])
    warnings = btdqn.feeds.check(bars)[0]["warnings"]
    assert len(warnings) == 2
    assert set(warnings) <= set(btdqn.backtest(agent, bars).summary["notes"])


@pytest.mark.parametrize("source", [{"folds": 2}, {"train_on": gappy(1).shift(-600, "D")}])
def test_seeds_are_judged_together_and_their_spread_comes_first(source, capsys):
    bars, options = gappy(bars=600), BUSY | source | {"workers": 1}
    alone = [btdqn.run(bars, seed=seed, **options) for seed in range(3)]
    result = btdqn.run(bars, seeds=3, **options)
    returns = sum(one.returns for one in alone) / 3
    periods = btdqn.analyzers.periods_per_year(result.equity.index)
    assert result.verdict.sharpe == pytest.approx(returns.mean() / returns.std() * periods**0.5)
    low, _, high = sorted(one.summary["agent"]["total_return"] for one in alone)
    spread = f"3 seeds returned {low:+.1%} to {high:+.1%}"
    assert low < high
    assert result.summary["verdict"]["sentence"].startswith(spread)
    print_summary(result.summary)
    printed = capsys.readouterr().out
    assert printed.index(spread) < printed.index("Agent, seed 0")


@pytest.mark.parametrize(("name", "most"), [("seeds", "100"), ("folds", "1,000"), ("trials", "1,000,000,000")])
@pytest.mark.parametrize("data", [gappy(), "synthetic:noise"])
def test_huge_counts_are_refused_before_any_work(data, name, most):
    with pytest.raises(btdqn.SettingsError, match=f"{name} can be {most} at most"):
        btdqn.run(data, **{name: 10**10})


def test_no_asset_is_dropped_silently(agent):
    with pytest.raises(btdqn.DataError, match=r"trades one asset, and the data holds 2 \(asset, B\)"):
        btdqn.backtest(agent, {"asset": gappy(), "B": gappy(1)})
    notes = btdqn.backtest(busy_agent(market(2), task="rotation"), market(3)).summary["notes"]
    assert "Assets that the agent does not trade were left out: C." in notes


@pytest.mark.parametrize(
    ("settings", "cause"), [({"max_position": 0.2}, "max_position is 0.2;"), ({"lot": 60}, "it buys whole lots of 60;")]
)
def test_cash_beside_a_holding_is_put_down_to_its_cause(settings, cause):
    holder = busy_agent(gappy(), min_evidence=100, **settings)
    assert f"invested, as {cause}" in " ".join(btdqn.backtest(holder, gappy()).summary["notes"])


def test_seen_bars_stay_seen_under_other_dates(tmp_path):
    path = tmp_path / "closes.csv"
    gappy()[["close"]].to_csv(path, index=False)
    first, again = (btdqn.read_bars(path, start=start, interval="1b") for start in ("2010-01-04", "2020-01-06"))
    btdqn.train(first[:300], **BUSY).save(tmp_path / "agent.safetensors")
    agent = btdqn.Agent.load(tmp_path / "agent.safetensors")
    assert btdqn.simulate(agent, again).equity.index[0] == again.index[300]
    resumed = btdqn.train(gappy(5), resume=agent)
    for one in (agent, resumed):
        summary = btdqn.simulate(one, again[130:290]).summary
        assert (summary["sample"], summary["verdict"]) == ("in-sample", None)


@pytest.mark.parametrize("rows", [slice(-1), slice(1, None), slice(200, 300)])
def test_a_part_of_a_synthetic_path_that_was_trained_on_is_in_sample(rows):
    bars = btdqn.read_bars("synthetic:noise,bars=600")
    assert btdqn.simulate(busy_agent(bars, 600), bars[rows]).summary["sample"] == "in-sample"


@pytest.mark.filterwarnings("ignore::btdqn.BtdqnWarning")
@pytest.mark.parametrize("preload", [True, False])
def test_a_plain_feed_with_only_its_closes_adjusted_is_refused(agent, preload):
    bars = gappy().assign(close=gappy()["close"] * np.linspace(0.8, 1, 400))
    with pytest.raises(btdqn.DataError, match="the closes seem adjusted"):
        run_cerebro({"asset": bars}, agent=agent, cerebro=bt.Cerebro(stdstats=False, preload=preload))
