"""The defaults on real prices: walk-forward after 0.1% fees, against buy-and-hold."""

from functools import partial

import numpy as np

import btdqn
from benchmarks.common import market_files, table
from btdqn.analyzers import episode_test
from btdqn.workers import Workers

STOCKS = [f"{name}.csv" for name in ("AAPL", "MSI", "SBUX", "GOOG", "KO", "PEP", "EWA", "EWC", "GLD", "GDX")]
HOURLY = [f"{coin}_USDT-1h.json" for coin in ("ADA", "BTC", "ETH", "LTC")]
SEEDS = range(3)
GROUPS = {
    "10 stocks and funds, daily": ([[file] for file in STOCKS], {}),
    "4 coins hourly, 1 by the minute": ([[file] for file in [*HOURLY, "NEARUSDT-1m-2023-08.csv"]], {}),
    "3 pairs, against cash": ([STOCKS[4:6], STOCKS[6:8], STOCKS[8:10]], {"task": "pairs"}),
    "A portfolio of 3 stocks": ([STOCKS[:3]], {"task": "portfolio"}),
}
ROTATIONS = {"Defaults": {"task": "rotation"}, "Always trading": {"task": "rotation", "min_evidence": None}}


def walk(files, seed, options):
    result = btdqn.walk_forward(market_files(*files), seed=seed, workers=1, **options)
    summary = result.summary
    verdict = summary["verdict_against_cash"] or summary["verdict"]
    learned = summary.get("learned_policy", summary["agent"])["sharpe"]
    return {
        "gap": verdict["difference"],
        "learned": learned - verdict["benchmark_sharpe"],
        "held": np.mean([fold["holds"] for fold in summary["folds"]]),
        "outcome": verdict["outcome"],
        "episodes": episode_test(result.equity, result.benchmark),
    }


def walks(cases, options):
    return Workers().run([partial(walk, files, seed, options) for files in cases for seed in SEEDS])


def cells(runs):
    gaps, outcomes = [run["gap"] for run in runs], [run["outcome"] for run in runs]
    verdicts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in sorted(set(outcomes)))
    return [
        f"{np.median(gaps):+.2f}",
        f"{np.mean(gaps):+.2f}",
        f"{np.mean([run['held'] for run in runs]):.0%}",
        verdicts,
    ]


def main():
    headings = ["Sharpe gap, median", "Mean", "Folds only held", "Verdicts"]
    rows = []
    for name, (cases, options) in GROUPS.items():
        runs = walks(cases, options)
        rows.append([name, *cells(runs), f"{np.median([run['learned'] for run in runs]):+.2f}"])
    print(table(["Market", *headings, "Median gap, had it always traded"], rows), flush=True)
    rows = []
    for name, options in ROTATIONS.items():
        runs = walks([HOURLY], options)
        excess = [run["episodes"]["mean_excess"] for run in runs]
        rows.append([name, *cells(runs), ", ".join(f"{value:+.1%}" for value in excess)])
    print(table(["Rotation of the 4 coins", *headings, "Excess per 1,000 hours, by seed"], rows))


if __name__ == "__main__":
    main()
