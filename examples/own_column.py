"""A column of your own as a feature, in a walk-forward and then in Cerebro. The prices and the column are synthetic."""

import backtrader as bt
import numpy as np
import pandas as pd

import btdqn

rng = np.random.default_rng(0)
mood = pd.Series(rng.normal(size=6000)).ewm(span=30).mean()
close = 100 * np.exp((0.008 * mood.shift(fill_value=0) + rng.normal(0, 0.01, len(mood))).cumsum())
bars = pd.DataFrame({"open": close.shift(fill_value=100), "close": close, "sentiment": mood})
bars = btdqn.read_bars(bars.set_axis(pd.date_range("2024", periods=len(bars), freq="h")), columns="sentiment")

print(btdqn.walk_forward(bars, columns="sentiment", short=True, workers=1).verdict)

cerebro = bt.Cerebro()
cerebro.adddata(btdqn.feeds.make_feed(bars[4000:]))  # gives the feed a line named sentiment
cerebro.broker.setcommission(commission=0.001)
cerebro.addstrategy(btdqn.DQNStrategy, agent=btdqn.train(bars[:4000], columns="sentiment", short=True))
cerebro.run()
print(f"Final value: {cerebro.broker.getvalue():,.0f}")
