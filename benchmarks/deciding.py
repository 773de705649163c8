"""`btdqn decide` on 300 assets, resuming a paper run, and finding a planted signal among junk columns."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import btdqn
from benchmarks.common import fastest, table


def daily(source):
    market = btdqn.read_market(source)
    days = pd.bdate_range(end="today", periods=len(next(iter(market.values()))), name="date", normalize=True)
    return {name: bars.set_axis(days) for name, bars in market.items()}


def command(folder):
    market = daily("synthetic:trend,assets=300,bars=2500")
    (folder / "prices").mkdir()
    for name, bars in market.items():
        bars.round(4).to_csv(folder / "prices" / f"{name}.csv")
    pd.concat(market, names=["symbol"]).reset_index().to_parquet(folder / "prices.parquet")
    btdqn.train({name: bars[-500:] for name, bars in market.items()}).save(folder / "agent.safetensors")
    pd.DataFrame({"asset": list(market), "units": 10}).to_csv(folder / "holdings.csv", index=False)

    def asking(*words):
        return lambda: subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)

    decide = "-m", "btdqn", "decide", "agent.safetensors", "--holdings", "holdings.csv", "--cash", "1000"
    works = {"One Parquet file": asking(*decide, "prices.parquet"), "300 CSV files": asking(*decide, "prices")}
    works["Only importing torch, pandas and Numba"] = asking("-c", "import torch, pandas, numba")
    rows = [[name, f"{seconds:.1f}"] for name, seconds in fastest(works).items()]
    return table(["`btdqn decide`, 300 assets of 2,500 bars", "Seconds, start to end"], rows)


def resuming(folder):
    bars, rows = btdqn.read_bars("synthetic:trend,bars=30000"), []
    agent = btdqn.train(bars[:5000])
    for length in (100, 2000, 20_000):
        for stop in (5001, 5000 + length):
            btdqn.paper(agent, bars[:stop], folder / str(length), once=True)
        clock = [time.perf_counter()]
        told = {"on_decision": lambda _, clock=clock: clock.append(time.perf_counter())}
        btdqn.paper(agent, bars[: 5001 + length], folder / str(length), once=True, **told)
        rows.append([f"{length:,}", f"{clock[1] - clock[0]:.2f}", f"{time.perf_counter() - clock[0]:.2f}"])
    return table(["Decisions in the journal", "Seconds to the next", "With the saved run"], rows)


def ranking(folder):
    """The signal is a slow column. The junk is half as slow and half white noise."""
    rows = []
    for correlation in (0.05, 0.1):
        firsts = 0
        for seed in range(10):
            rng = np.random.default_rng(seed)
            columns = pd.DataFrame(rng.normal(size=(6000, 21)), columns=[*(f"junk{n}" for n in range(20)), "signal"])
            columns.iloc[:, 10:] = columns.iloc[:, 10:].ewm(halflife=10).mean() * 5.4
            close = 100 * np.exp(
                np.cumsum(0.01 * (correlation * columns["signal"].shift().fillna(0) + rng.normal(size=6000)))
            )
            bars = columns.assign(open=close.shift(fill_value=100), close=close).set_axis(
                pd.bdate_range("2000", periods=6000)
            )
            result = btdqn.walk_forward(bars, columns=list(columns), seed=seed, folds=2)
            firsts += result.inputs.index[0] == "signal"
        rows.append([correlation, firsts])
    return table(["Correlation of a signal among 20 junk columns", "Ranked first, of 10 seeds"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("command", "resuming", "ranking"):
        with tempfile.TemporaryDirectory() as place:
            print(globals()[part](Path(place)), flush=True)
