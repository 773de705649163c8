"""Allocation on real universes, on noise, and by size. `python -m benchmarks.universes PART` runs one part."""

import resource
import sys
import time
from collections import Counter
from functools import partial

import loky
import numpy as np

import btdqn
from benchmarks.common import market_files, table
from btdqn.workers import Workers

TARGETS = {"dow30": 0.12, "etfs": 0.08, "coins": 0.4}  # about two thirds of each benchmark's volatility


def _walk(name, **settings):
    panel = market_files("")[0].parent / "panels" / f"{name}.parquet"
    return btdqn.walk_forward(btdqn.read_market(panel), workers=1, **settings).summary


def real():
    """Walk-forward over the later half, with the defaults."""
    runs = [(name, target) for name in TARGETS for target in (None, TARGETS[name])]
    summaries, rows = Workers().run([partial(_walk, name, target_volatility=target) for name, target in runs]), []
    for (name, target), summary in zip(runs, summaries, strict=True):
        own, other = summary["agent"], summary["benchmark"]
        pairs = [f"{own[key]:{form}} / {other[key]:{form}}" for key, form in FIGURES.items()]
        traded = sum(not fold["holds"] for fold in summary["folds"])
        gap = f"{own['sharpe'] - other['sharpe']:+.2f}"
        rows.append([name, f"{target:.0%}" if target else "", gap, *pairs, traded, summary["verdict"]["outcome"]])
    headings = ["Sharpe gap", "Sharpe ratio", "Volatility", "Largest drawdown", "Folds traded", "Verdict"]
    return table(["Agent / equal weights", "`target_volatility`", *headings], rows)


FIGURES = {"sharpe": ".2f", "volatility": ".0%", "max_drawdown": ".0%"}


def _on_noise(seed):
    universe = btdqn.read_market(f"synthetic:noise,assets=30,bars=1500,drift=0.0002,seed={seed}")
    early = {name: bars.iloc[:1000] for name, bars in universe.items()}
    agent = btdqn.train(early, seed=seed, fee=0, min_evidence=None, screening=None, epochs=0)
    return agent.evidence.t, btdqn.simulate(agent, universe).verdict.outcome


def noise():
    """Made to trade: no gate, no screening and no fee."""
    evidence, outcomes = zip(*Workers().run([partial(_on_noise, seed) for seed in range(40)]), strict=True)
    verdicts = ", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes).most_common())
    row = [verdicts, f"{np.mean(evidence):+.2f}", f"{np.std(evidence):.2f}"]
    return table(["Verdicts on 40 noise universes", "Mean t", "Its deviation"], [row])


def _sized(assets):
    universe = btdqn.read_market(f"synthetic:trend,assets={assets},bars=2500,pull=0.01")
    btdqn.backtest(btdqn.train("synthetic:trend,assets=2", episodes=1, updates=1), "synthetic:trend,assets=2,bars=300")
    clock = [time.process_time()]
    agent = btdqn.train({name: bars.iloc[:1500] for name, bars in universe.items()}, window=60, min_evidence=None)
    for engine in (btdqn.simulate, btdqn.backtest):
        clock.append(time.process_time())
        engine(agent, universe)
    seconds = np.diff([*clock, time.process_time()])
    return [
        assets,
        *(f"{own:.1f}" for own in seconds),
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f}",
    ]


def sizes():
    """1,500 bars to train on and 1,000 to trade, each size in a process of its own."""
    rows = []
    for assets in (100, 300, 1000):
        with loky.ProcessPoolExecutor(1) as pool:
            rows.append(pool.submit(_sized, assets).result())
    return table(["Assets", "`train`, CPU s", "`simulate`", "`backtest`", "Peak GB"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("real", "noise", "sizes"):
        print(globals()[part](), flush=True)
