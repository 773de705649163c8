"""Each thing that btdqn needs from inside Backtrader still works as it assumes."""

import backtrader as bt
import pandas as pd

from btdqn.feeds import internals

BARS = pd.DataFrame({"open": [100.0, 90, 91, 92, 93, 94]}, pd.date_range("2024-01-01 09:01", periods=6, freq="min"))
BARS = BARS.assign(high=BARS["open"], low=BARS["open"], close=BARS["open"])


def feed():
    return bt.feeds.PandasData(dataname=BARS, timeframe=bt.TimeFrame.Minutes)


def run(strategy, *names, cerebro=None):
    cerebro = cerebro or bt.Cerebro(stdstats=False)
    for name in names:
        cerebro.adddata(feed(), name=name)
    cerebro.addstrategy(strategy)
    return cerebro.run()[0]


def test_an_order_that_only_the_open_allows_skips_the_check_on_submission():
    def bought(unchecked):
        class Buyer(bt.Strategy):
            def nextstart(self):
                self.buy(size=105)
                if unchecked:
                    internals.accept_unchecked(self.broker)

        return run(Buyer, "A").position.size

    assert (bought(unchecked=False), bought(unchecked=True)) == (0, 105)


def test_feed_names():
    assert internals.feed_names(run(bt.Strategy, "A", None, "B", None)) == ["A", "", "B", ""]


def test_a_resampled_copy_is_a_clone():
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.resampledata(cerebro.adddata(feed()), timeframe=bt.TimeFrame.Minutes, compression=2)
    assert [internals.is_clone(data) for data in run(bt.Strategy, cerebro=cerebro).datas] == [False, True]


def test_minimum_periods_follow_each_feeds_indicators():
    class Averager(bt.Strategy):
        def __init__(self):
            bt.indicators.SMA(self.datas[1], period=3)

    assert internals.minimum_periods(run(Averager, "A", "B")) == [1, 3]


def test_an_observer_finds_its_strategy():
    strategy = run(bt.Strategy, "A", cerebro=bt.Cerebro())
    assert internals.observed_strategy(strategy.observers[0]) is strategy


def test_the_last_resampled_bar_fills_at_its_own_open_once_ticks_are_cleared():
    def price(clear):
        class Buyer(bt.Strategy):
            def nextstart(self):
                self.buy(size=1)
                if clear:
                    internals.clear_ticks(self.data)

        cerebro = bt.Cerebro(stdstats=False)
        cerebro.resampledata(feed(), timeframe=bt.TimeFrame.Minutes, compression=4)
        return run(Buyer, cerebro=cerebro).position.price

    assert (price(clear=False), price(clear=True)) == (100, 93)


def test_a_feed_tells_its_timeframe_and_its_resampler_within_the_day():
    cerebro, frames = bt.Cerebro(), (bt.TimeFrame.Minutes, bt.TimeFrame.Days)
    minutes, days = (cerebro.resampledata(feed(), timeframe=frame, compression=2) for frame in frames)
    assert (internals.timeframe(minutes), internals.timeframe(days)) == frames
    assert internals.intraday_resampler(minutes).p.compression == 2
    assert internals.intraday_resampler(days) is internals.intraday_resampler(feed()) is None
