"""Made-up bars and quickly trained agents for the tests."""

from dataclasses import replace

import backtrader as bt
import numpy as np
import pandas as pd
import torch

import btdqn
from btdqn.rl_core.dqn.policy import Blend

# Barely trained and blind to fees, so it trades often.
BUSY = {"min_evidence": None, "train_fee": 0.0, "gamma": 0.0, "window": 20}
BUSY |= {"episodes": 2, "updates": 6, "members": 2, "epochs": 0}
TASKS = {"single": 1, "pairs": 2, "rotation": 3, "portfolio": 3}


def bars_from(gaps, moves, freq="B", start="2015-01-01", rng=None):
    """Bars from the log returns overnight and during each bar."""
    close = 100 * np.exp(np.cumsum(gaps + moves))
    open_ = close / np.exp(moves)
    wicks = np.exp(np.abs(rng.normal(0, 0.002, (2, len(close))))) if rng else np.ones((2, 1))
    columns = {
        "open": open_,
        "high": np.maximum(open_, close) * wicks[0],
        "low": np.minimum(open_, close) / wicks[1],
        "close": close,
        "volume": rng.uniform(500, 1500, len(close)) if rng else 1000.0,
    }
    return pd.DataFrame(columns, index=pd.date_range(start, periods=len(close), freq=freq))


def gappy(seed=0, bars=400, freq="B", gap=0.01, move=0.015):
    rng = np.random.default_rng(seed)
    return bars_from(rng.normal(0, gap, bars), rng.normal(0, move, bars), freq, rng=rng)


def market(assets, seed=0, **shape):
    return {name: gappy(100 * seed + i, **shape) for i, name in enumerate("ABCDEFGH"[:assets])}


def head(data, bars):
    return {name: frame.iloc[:bars] for name, frame in data.items()}


def busy_agent(data, bars=200, **settings):
    """An agent that has seen the first `bars` bars. Its weights are random, so that it surely trades often."""
    seen = head(data, bars) if isinstance(data, dict) else data.iloc[:bars]
    agent = btdqn.train(seen, **BUSY | {"updates": 1, "activation": "tanh"} | settings)
    generator = torch.Generator().manual_seed(agent.settings.seed)
    weights = {
        name: torch.randn(old.shape, generator=generator) * old.shape[-1] ** -0.5 * ("bias" not in name)
        for name, old in agent.weights.items()
    }
    return replace(agent, weights=weights, blend=Blend([1.0] * len(agent.blend.weights), []))


def signalled(seed=0, bars=3000, edge=0.005):
    """Bars whose column `signal`, a coin toss, gives the direction of the next bar."""
    rng = np.random.default_rng(seed)
    signal = rng.choice([-1.0, 1.0], bars)
    return bars_from(np.zeros(bars), edge * np.roll(signal, 1) + rng.normal(0, 0.005, bars), "h").assign(signal=signal)


def accuracy(result, right_side):
    """The share of bars on which the position had the sign that `right_side` gave a bar earlier."""
    held = np.sign(result.positions.iloc[1:, 0])
    return (held == np.sign(right_side.shift().loc[held.index])).mean()


def run_cerebro(feeds, /, strategy=btdqn.DQNStrategy, *, fee=0.001, cerebro=None, **params):
    """The strategy after a run, and its ledger. `feeds` maps names to frames or feeds."""
    cerebro = cerebro or bt.Cerebro(stdstats=False)
    for name, feed in feeds.items():
        cerebro.adddata(bt.feeds.PandasData(dataname=feed) if isinstance(feed, pd.DataFrame) else feed, name=name)
    cerebro.broker.setcommission(commission=fee, interest=0.05)
    cerebro.addstrategy(strategy, **params)
    cerebro.addanalyzer(btdqn.analyzers.Ledger, _name="ledger")
    done = cerebro.run()[0]
    return done, done.analyzers.ledger.get_analysis()


def ragged(assets=8, bars=300, seed=0, **shape):
    """A universe with late listings, halts with and without rows, delistings, and a `member` column that changes."""
    rng, universe = np.random.default_rng(seed), {}
    for asset in range(assets):
        frame = gappy(1000 * seed + asset, bars, **shape)
        member = np.cumsum(rng.random(bars) < 0.008) % 2 == (asset % 4 == 3)
        frame = frame.assign(member=(member | (asset == 0)).astype(float))
        halt = frame.index[rng.integers(bars - 30) :][: rng.integers(1, 25)]
        if asset % 3 == 1:
            frame = frame.drop(halt)
        elif asset % 3 == 2:
            frame.loc[halt, "volume"] = 0.0
        first = rng.integers(bars - 40) if asset % 4 == 1 else 0
        universe[f"S{asset}"] = frame.iloc[first : rng.integers(bars * 3 // 4, bars - 5) if asset % 4 == 2 else None]
    return universe


def until(universe, time):
    return {name: frame[:time] for name, frame in universe.items()}


def busy_allocator(universe, bars=150, scale=1.0, **settings):
    """An allocation that has seen the first `bars` bars, with random weights."""
    seen = until(universe, next(iter(universe.values())).index[bars - 1])
    agent = busy_agent(seen, bars, **{"task": "allocation", "screening": None, "gamma": 0.8} | settings)
    return replace(agent, weights={name: scale * w if "head" in name else w for name, w in agent.weights.items()})


def signalled_universe(assets=20, bars=700, edge=0.1, junk=0, seed=0):
    """Each asset's lasting column `signal` adds `edge` of a deviation to its next return."""
    rng, universe = np.random.default_rng(seed), {}
    common = rng.normal(0.0003, 0.01, bars)
    for asset in range(assets):
        columns = pd.DataFrame(rng.normal(size=(bars + 100, 1 + junk))).ewm(halflife=10).mean().to_numpy()[100:] * 5.4
        moves = common + 0.015 * (edge * np.roll(columns[:, 0], 1) + rng.normal(size=bars))
        own = dict(zip(["signal", *(f"junk{n}" for n in range(junk))], columns.T, strict=True))
        universe[f"S{asset}"] = bars_from(np.zeros(bars), moves).assign(**own)
    return universe
