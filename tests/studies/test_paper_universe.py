import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import backtrader as bt
import ccxt
import numpy as np
import pandas as pd
import pytest

import btdqn
from btdqn import DownloadError, SettingsError, StorageError
from btdqn.feeds.live import live_feeds
from btdqn.studies.paper import paper, read_paper
from tests.feeds.fastclock import FastClock
from tests.feeds.standins import Exchange
from tests.universes import eventful, trader_of

HOUR = pd.Timedelta(hours=1)
DATA = {name: bars.drop(columns="member").tz_localize("UTC") for name, bars in eventful(freq="h").items()}
MARKET = {f"{name}/USDT": bars for name, bars in DATA.items()}
SOURCES, TIMES = [f"binance:{name}" for name in MARKET], DATA["S0"].index
FIRST = 210  # the latest finished bar when the clock starts; S1 lists at 215, S2 pauses from 225, S3 ends at 270


class Binance(Exchange):
    """With bars for each of several symbols. It no longer knows one that is taken out of `market`."""

    def __init__(self, market=MARKET):
        super().__init__("binance", None)
        self.market = {name.replace("/", ""): bars for name, bars in market.items()}

    def _answer(self, path, query):
        if path.endswith("exchangeInfo"):
            listing = super()._answer(path, query)[1]["symbols"][0]
            return 200, {"symbols": [listing | {"symbol": name, "baseAsset": name[:-4]} for name in self.market]}
        if query["symbol"] not in self.market:
            return 400, {"code": -1121, "msg": "Invalid symbol."}
        self.bars = self.market[query["symbol"]]
        return super()._answer(path, query)


@pytest.fixture(scope="module")
def agent():
    return trader_of(DATA, short=True)


@pytest.fixture
def clock(monkeypatch):
    return FastClock(monkeypatch, TIMES[FIRST + 1] + HOUR / 3, "10h")


def trade(agent, folder, last, exchange, sources=SOURCES, **options):
    return paper(agent, sources, folder, until=TIMES[last], clients={"binance": exchange.client()}, **options)


def assert_as_backtest(result, agent, market, bars, **costs):
    expected = btdqn.backtest(agent, market, start=TIMES[FIRST], **costs)
    assert len(result.fills) >= 5
    assert list(result.equity.index[:bars]) == list(expected.equity.index[:bars])
    for part in ("equity", "benchmark", "positions"):
        np.testing.assert_allclose(getattr(result, part)[:bars], getattr(expected, part)[:bars], rtol=1e-9)
    assert result.summary["simulator_gap"] < 1e-9


def run_until_killed(agent, folder):
    """In a process of its own: trade bar by bar and through an outage, and die while S2 is halted."""

    def tell(decision):
        print(decision.line(True), flush=True)
        if decision.orders and pd.Timestamp(decision.time) >= TIMES[227]:
            os.kill(os.getpid(), signal.SIGKILL)

    clock = FastClock(pytest.MonkeyPatch(), TIMES[FIRST + 1] + HOUR / 3)
    with Binance() as exchange:
        clock.at[TIMES[218] + HOUR / 2] = lambda: setattr(exchange, "down", 503)
        clock.at[TIMES[221] + HOUR / 2] = lambda: setattr(exchange, "down", None)
        trade(agent, folder, 300, exchange, slippage=0.0005, on_decision=tell)


def test_it_equals_a_backtest_through_a_listing_a_halt_an_outage_and_a_kill(agent, clock, tmp_path):
    agent.save(file := tmp_path / "agent.safetensors")
    folder = tmp_path / "run"
    code = "import sys; from tests.studies.test_paper_universe import run_until_killed as run; run(*sys.argv[1:])"
    child = subprocess.run(
        [sys.executable, "-c", code, file, folder], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert child.returncode == -signal.SIGKILL, child.stderr
    late = [json.loads(line)["late"] for line in child.stdout.splitlines()]
    assert np.flatnonzero(late).tolist() == [0, 8, 9, 10]  # on starting and in the outage, but not for an absent bar
    assert "Halted, and valued at the last close: S2/USDT." in read_paper(folder).summary["notes"]

    clock.now = TIMES[240]
    with Binance() as exchange:
        trade(file, folder, 260, exchange, SOURCES[::-1])
    assert_as_backtest(btdqn.load_run(folder), agent, MARKET, 51, slippage=0.0005)
    assert (read_paper(folder).positions != 0).any().all()
    entries = [json.loads(line) for line in (folder / "journal.jsonl").read_text().splitlines()[1:]]
    absent = np.array([[name not in entry["bars"] for name in MARKET] for entry in entries[-51:]])
    assert absent.T.tolist() == [(~TIMES[FIRST:261].isin(bars.index)).tolist() for bars in DATA.values()]


@pytest.mark.parametrize("gone", ["never", "while running", "before resuming"])
def test_a_symbol_that_stops_counts_as_halted(clock, tmp_path, gone):
    agent = trader_of(DATA, min_evidence=100)  # which holds them all
    with Binance() as exchange:
        if gone == "before resuming":
            trade(agent, tmp_path, 272, exchange, slippage=0)
            del exchange.market["S3USDT"]
        elif gone == "while running":
            clock.at[TIMES[285]] = lambda: exchange.market.pop("S3USDT")
        result = trade(agent, tmp_path, 300, exchange, slippage=0)
    resumed = pd.concat([DATA["S3"], DATA["S3"].iloc[-1:].set_axis(TIMES[-1:])])
    assert_as_backtest(result, agent, MARKET | {"S3/USDT": resumed}, 91, slippage=0)
    assert result.positions["S3/USDT"].iloc[-1] == result.positions["S3/USDT"][TIMES[269]] != 0
    assert result.summary["delisted"] == 0


def test_each_symbol_pays_its_own_spread_as_in_a_backtest(agent, clock, tmp_path):
    market = MARKET | {"S0/USDT": (DATA["S0"] * 8).round()}
    with Binance(market) as exchange:
        early = trade(agent, tmp_path, 212, exchange)
        result = trade(agent, tmp_path, 260, exchange)
    assert "Without a bar so far: S1/USDT." in early.summary["notes"]
    assert_as_backtest(result, agent, market, 51)
    rates = (result.fills["fee"] / (result.fills["size"] * result.fills["price"]).abs()).groupby(result.fills["asset"])
    assert (rates.min() > 0.0012).tolist() == [True] + [False] * 5
    assert result.summary["assets_with_spread"] == 1


def test_a_line_sums_up_many_assets(clock, tmp_path):
    agent = trader_of(DATA, min_evidence=100, headroom=0.1)
    market, said = {f"X{n}/USDT": DATA["S0"] * (n + 1) for n in range(12)}, []
    with Binance(market) as exchange:
        trade(agent, tmp_path, FIRST + 1, exchange, [f"binance:{name}" for name in market], on_decision=said.append)
    assert said[0].line().endswith("holds cash; next open: 12 orders  (late)")
    assert "12 fills; holds 12 assets" in said[1].line()


def test_bad_input(agent, clock, tmp_path):
    with Binance() as exchange:
        with pytest.raises(SettingsError, match="reads member"):
            trade(trader_of(eventful(freq="h"), eligible="member"), tmp_path, FIRST, exchange)
        with pytest.raises(DownloadError, match="no market 'S9/USDT'"):
            trade(agent, tmp_path, FIRST, exchange, [*SOURCES, "binance:S9/USDT"])
        trade(agent, tmp_path, FIRST, exchange)
        with pytest.raises(SettingsError, match="sources was"):
            trade(agent, tmp_path, FIRST, exchange, SOURCES[1:])
    journal = tmp_path / "journal.jsonl"
    journal.write_text(journal.read_text().replace('"S0/USDT": [', '"S0/USDT": [1, ', 1))
    with pytest.raises(StorageError, match="Line 2 of"):
        read_paper(tmp_path)


@pytest.mark.parametrize("mode", [{}, {"exactbars": 1}], ids=str)
def test_live_feeds_of_a_universe_give_each_its_own_bars_on_time(clock, mode):
    seen = {name: {} for name in MARKET}

    class Watcher(bt.Strategy):
        def prenext(self):
            self.next()

        def next(self):
            for name in MARKET:
                if len(feed := self.getdatabyname(name)):
                    seen[name].setdefault(feed.close[0], pd.Timestamp(self.datetime.datetime(0), tz="UTC"))

    cerebro = bt.Cerebro(**mode)
    with Binance() as exchange:
        options = {"history": 3, "until": TIMES[280], "clients": {"binance": exchange.client()}}
        feeds = live_feeds(*SOURCES, interval="1h", universe=True, **options)
        for feed in [*feeds[1:], feeds[0]]:
            cerebro.adddata(feed)
        cerebro.addstrategy(Watcher)
        cerebro.run()
    for name, bars in MARKET.items():
        assert seen[name] == {close: time for time, close in bars["close"][TIMES[FIRST - 3] : TIMES[280]].items()}


def test_the_given_client_is_used_also_beside_a_reading_option(agent, clock, tmp_path, monkeypatch):
    monkeypatch.setenv("BTDQN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(ccxt, "binance", lambda *_: pytest.fail("a client of the real venue was made"))
    with Binance() as exchange:
        result = trade(agent, tmp_path / "run", FIRST + 3, exchange, SOURCES[2:], interval="1h", once=True)
    assert exchange.asked and result.equity.index.tolist() == [TIMES[FIRST]]
