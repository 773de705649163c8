"""`python -I qlib_peer.py FILE`: Qlib's published LightGBM recipe on a long table of CSI 300 bars, as one JSON line.

It runs in a venv that has pyqlib and not btdqn. The settings are those of Qlib's
examples/benchmarks/LightGBM/workflow_config_lightgbm_Alpha158.yaml, but for the fees and the number of threads. It is
traded twice: at the next close, as published, and at the next open, as btdqn is.
"""

import contextlib
import json
import logging
import multiprocessing
import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

TRAIN, VALID, TEST = ("2008-01-01", "2014-12-31"), ("2015-01-01", "2016-12-31"), ("2017-01-01", "2020-07-31")
LIGHTGBM = {
    "loss": "mse",
    "learning_rate": 0.2,
    "num_leaves": 210,
    "max_depth": 8,
    "subsample": 0.8789,
    "colsample_bytree": 0.8879,
    "lambda_l1": 205.6999,
    "lambda_l2": 580.9768,
    "num_threads": 1,  # published: 20, but threads that wait would add to its CPU seconds
}
EXCHANGE = {"limit_threshold": 0.095, "open_cost": 0.001, "close_cost": 0.001, "min_cost": 0}
CASH = 100_000_000


def convert(file, folder):
    """Write a long table as Qlib stores it: a calendar, spans of membership, and a file for each stock and field."""
    table = pd.read_parquet(file)
    days = pd.DatetimeIndex(table["date"].unique()).sort_values()
    listed, members = [], []
    for symbol, rows in table.groupby("symbol"):
        start, end = days.get_indexer([rows["date"].min(), rows["date"].max()])
        bars = rows.set_index("date").reindex(days[start : end + 1])
        write_fields(folder / "features" / symbol.lower(), start, bars)
        listed.append(span(symbol, bars.index))
        member = bars["member"].ffill() == 1
        members += [span(symbol, run.index) for _, run in member[member].groupby((~member).cumsum())]
    calendar = [*days, days[-1] + pd.offsets.BDay()]  # the backtester ends each day at the start of the next
    write_lines(folder / "calendars/day.txt", [f"{day:%F}" for day in calendar])
    write_lines(folder / "instruments/all.txt", listed)
    write_lines(folder / "instruments/csi300.txt", members)


def write_fields(folder, start, bars):
    """Each file is of 32-bit floats: the first bar's row in the calendar, then the values."""
    fields = bars[["open", "high", "low", "close", "volume"]].where(bars["volume"] > 0)  # Qlib's suspension is NaN
    fields["change"] = fields["close"] / fields["close"].ffill().shift() - 1  # a fraction, for the price limit
    folder.mkdir(parents=True)
    for name, values in fields.items():
        np.append(start, values).astype("<f4").tofile(folder / f"{name}.day.bin")


def span(symbol, days):
    return f"{symbol}\t{days[0]:%F}\t{days[-1]:%F}"


def write_lines(file, lines):
    file.parent.mkdir(exist_ok=True)
    file.write_text("\n".join(lines) + "\n")


def recipe(folder):
    """Yields Qlib's daily report of the test years, with fills at the open and then at the close."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # Qlib imports MLflow, which would report its use

    import qlib
    from qlib.contrib.data.handler import Alpha158
    from qlib.contrib.evaluate import backtest_daily
    from qlib.contrib.model.gbdt import LGBModel
    from qlib.contrib.strategy import TopkDropoutStrategy
    from qlib.data import D
    from qlib.data.dataset import DatasetH

    # With one kernel there are no workers, so this process's peak memory is the recipe's.
    qlib.init(provider_uri=str(folder), region="cn", kernels=1, logging_level=logging.ERROR)
    features = Alpha158("csi300", TRAIN[0], TEST[1], fit_start_time=TRAIN[0], fit_end_time=TRAIN[1])
    dataset = DatasetH(features, {"train": TRAIN, "valid": VALID, "test": TEST})
    model = LGBModel(**LIGHTGBM)
    with mock.patch("qlib.contrib.model.gbdt.R"):  # else `fit` opens a tracking store to log its losses
        model.fit(dataset, verbose_eval=0)
    signal = model.predict(dataset)
    cash_returns = pd.Series(0.0, D.calendar())  # it needs a benchmark, the file has no index, and no trade reads it
    for price in ("open", "close"):
        strategy = TopkDropoutStrategy(signal=signal, topk=50, n_drop=5)
        exchange = EXCHANGE | {"deal_price": price}
        yield backtest_daily(*TEST, strategy, account=CASH, benchmark=cash_returns, exchange_kwargs=exchange)[0]


def figures(report):
    """Annualised as btdqn does, by the calendar. Turnover counts purchases and sales."""
    first, last = report.index[[0, -1]]
    returns = (report["return"] - report["cost"]).iloc[1:]  # the first decision is made at the first day's close
    years = (last - first).days / 365.25
    return {
        "sharpe": float(returns.mean() / returns.std() * (len(returns) / years) ** 0.5),
        "turnover": float(report["turnover"].sum() / years),
        "period": [f"{first:%F}", f"{last:%F}"],
    }


def main(file):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        # In a process of its own, so that neither its time nor its memory counts.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            pool.submit(convert, file, Path(folder)).result()
        converted = os.times()
        reports = recipe(Path(folder))
        found = figures(next(reports))
        cpu = sum(os.times()[:4]) - converted.children_user - converted.children_system
        found["at_close"] = figures(next(reports))["sharpe"]
    print(json.dumps(found | {"cpu": cpu, "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}))


if __name__ == "__main__":
    main(sys.argv[1])
