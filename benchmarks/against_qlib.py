"""An allocation over the CSI 300 beside Qlib's published recipe: trained to the end of 2016, traded to July 2020."""

import json
import os
import resource
import subprocess
import sys
import venv
from pathlib import Path

import btdqn
from benchmarks.common import table

QLIB_VERSION = "0.9.7"
PEER = Path(__file__).with_name("qlib_peer.py")
VENV = Path(__file__).parents[1] / ".venv" / "qlib"
SEEDS = (0, 1, 2)


def qlib_python():
    """The Python of a venv with Qlib in it. pip runs each time, which completes an install that was interrupted."""
    python = VENV / "bin" / "python"
    if not python.with_name("pip").exists():
        venv.create(VENV, symlinks=True, with_pip=True)
    install = ["install", "--quiet", "--disable-pip-version-check", f"pyqlib=={QLIB_VERSION}"]
    if subprocess.run([python, "-I", "-m", "pip", *install], stdout=sys.stderr).returncode:
        raise SystemExit(
            f"pip could not install pyqlib {QLIB_VERSION} in {VENV}. It needs a Python that Qlib supports."
        )
    return python


def repriced_at_close(result):
    """The Sharpe ratio, had each order filled at its bar's close. Its share of the equity stays as it was."""
    fills = result.fills
    closes = result.closes.stack()[list(zip(fills["time"], fills["asset"], strict=True))].to_numpy()
    missed = (fills["size"] * (closes - fills["price"])).groupby(fills["time"]).sum()
    returns = result.equity.diff().sub(missed, fill_value=0) / result.equity.shift()
    return btdqn.analyzers.performance((1 + returns.fillna(0)).cumprod())["sharpe"]


def allocate(file, seed, assets=None):
    """Runs in a process of its own, whose CPU seconds and peak memory count from its start."""
    market = dict(list(btdqn.read_market(file, columns=["member"]).items())[:assets])
    early = {name: bars[:"2016"] for name, bars in market.items() if bars.index[0].year <= 2016}
    agent = btdqn.train(early, eligible="member", price_limit=0.095, slippage=0, fee=0.001, seed=seed)
    result = btdqn.backtest(agent, market)
    cpu, gigabytes = sum(os.times()[:4]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    found = {
        "sharpe": result.summary["agent"]["sharpe"],
        "at_close": repriced_at_close(result),
        "turnover": result.summary["agent"]["turnover"],
        "equal_weights": result.summary["benchmark"]["sharpe"],
        "period": [f"{day:%F}" for day in result.equity.index[[0, -1]]],
    }
    print(json.dumps(found | {"cpu": cpu, "gigabytes": gigabytes}))


def measured(*command):
    """The JSON that a command prints, when it runs on one thread."""
    done = subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{done.stderr}\n{' '.join(map(str, command))} failed.")
    return json.loads(done.stdout)


def ours(file, seed, assets=None):
    code = f"from benchmarks.against_qlib import allocate; allocate({str(file)!r}, {seed}, {assets})"
    return measured(sys.executable, "-c", code)


def comparison(runs, equal_weights):
    rows = [["Equal weights", f"{equal_weights:.2f}", "", "", "", ""]]
    for name, run in runs.items():
        ratios = f"{run['sharpe']:.2f}", f"{run['at_close']:.2f}"
        rows.append([name, *ratios, f"{run['turnover']:.0f}", f"{run['cpu']:.0f}", f"{run['gigabytes']:.2f}"])
    columns = "Sharpe ratio, at the open", "At the close", "Turnover a year", "CPU s", "Peak GB"
    return table(["CSI 300, 2017-01 to 2020-07", *columns], rows)


def main():
    file = Path(os.environ.get("BTDQN_TEST_DATA", "")) / "panels" / "csi300.parquet"
    if not file.is_file():
        raise SystemExit(
            "This benchmark needs real prices: set BTDQN_TEST_DATA to a folder with panels/csi300.parquet."
        )
    python = qlib_python()
    ours(file, seed=0, assets=100)  # fills Numba's cache
    seeds = {f"btdqn, seed {seed}": ours(file, seed) for seed in SEEDS}
    runs = {f"Qlib {QLIB_VERSION}": measured(python, "-I", PEER, file)} | seeds
    periods = {name: tuple(run["period"]) for name, run in runs.items()}
    if len(set(periods.values())) > 1:
        raise SystemExit(f"The runs cover different days, so they cannot be compared: {periods}.")
    print(comparison(runs, next(iter(seeds.values()))["equal_weights"]))


if __name__ == "__main__":
    main()
