"""Results whose trades are known, whatever an agent would have done."""

import base64
import json
import re
import zlib
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

import btdqn
from btdqn.analyzers import bar_returns
from btdqn.studies.record import Record

FAST = {"min_evidence": None, "episodes": 4, "updates": 5, "members": 2}


def scripted(
    bars=600,
    names=("X",),
    task="single",
    every=20,
    freq="h",
    zone="Europe/Berlin",
    changed=None,
    **facts,
):
    """Long, short and flat in turns of `every` bars, with no fee. Several assets are only bought, unless a pair."""
    index, rng = pd.date_range("2020-01-01", periods=bars, freq=freq, tz=zone), np.random.default_rng(0)
    frames, held, fills = {}, {}, []
    for number, name in enumerate(names):
        close = 100 * np.exp(rng.normal(0, 0.2 / bars**0.5, bars).cumsum())
        opens = np.append(close[0], close[:-1])
        high, low = np.maximum(opens, close) * 1.001, np.minimum(opens, close) * 0.999
        frames[name] = pd.DataFrame({"open": opens, "high": high, "low": low, "close": close, "volume": 5.0}, index)
        turn = (np.arange(bars) // every + number * (task != "pairs")) % 3 * (np.arange(bars) > 0)
        side = np.array([0.0, 1.0, -1.0 if task in ("single", "pairs") else 0.0])[turn]
        held[name] = 40 * side * (-1 if task == "pairs" and number else 1)
        size = np.diff(held[name], prepend=0)
        fills.append(pd.DataFrame({"time": index, "asset": name, "size": size, "price": opens, "fee": 0.0})[size != 0])
    gains = sum(held[name] * (frames[name]["close"] - frames[name]["open"]) for name in names)
    known = {"version": "0", "engine": "backtrader", "task": task, "assets": list(names), "made_up": False}
    known |= {"sample": "out-of-sample", "start": str(index[0]), "end": str(index[-1]), "bars": bars, "interval": "1h"}
    known |= {"costs": {"cash": 10_000.0, "fee": 0.0, "slippage": 0.0, "interest": 0.0}, "refused_orders": 0}
    known |= {"trials": 1, "notes": [], "folds": [], "simulator_gap": None}
    known |= {"settings": asdict(btdqn.Settings(task=task, fee=0))}
    fills = pd.concat(fills).sort_values("time", kind="stable", ignore_index=True)
    benchmark = 10_000 * frames[names[0]]["close"] / frames[names[0]]["close"].iloc[0]
    closes = pd.DataFrame({name: own["close"] for name, own in frames.items()})
    record = Record(10_000 + gains.cumsum(), pd.DataFrame(held, index), fills, closes, interest_rate=0.0)
    record = replace(record, **changed(record, benchmark)) if changed else record
    returns = bar_returns(record.equity)
    rivals = [bar_returns(benchmark), *([returns * 0] if task == "pairs" else [])]
    verdicts = [btdqn.compare(returns, rival, positions=record.positions) for rival in rivals]
    return btdqn.Result.of(record, benchmark, frames, known | facts, verdicts if "sample" not in facts else ())


def body(path):
    """A page's own markup, without the scripts at its end."""
    return path.read_text(encoding="utf-8").partition("</main>")[0]


def embedded(path):
    """The data of a page's charts and of its trade list."""
    scripts = re.findall(r'<script type="application/json"[^>]*>(.*?)</script>', path.read_text(encoding="utf-8"))
    *parts, pack = map(json.loads, scripts)
    content = zlib.decompress(base64.b64decode(pack["bytes"]))
    for trace in (trace for part in parts for trace in part.get("data", ())):
        trace |= {key: _unpacked(content, *at) for key, at in trace.get("source", {}).get("columns", {}).items()}
    return parts


def _unpacked(content, start, length, width, floats, differences):
    unsigned = 256 ** np.arange(width) @ np.frombuffer(content, np.uint8, width * length, start).reshape(width, length)
    values = np.where(unsigned % 2, -(unsigned + 1) // 2, unsigned // 2)
    values = values.cumsum() if differences else values
    return (values.astype(np.int32).view(np.float32) if floats else values).tolist()


def explained(result):
    """With a ranking of 300 inputs, a decision with an order for every third asset, advice, and reasons for trades."""
    universe, reasons = result.summary["task"] == "allocation", [{"input": "<b>mood", "effect": -0.25}]
    assets = [
        {"asset": name, "price": 10.0, "held": 5.0, "order": (order := (n + 1.0) * (n % 3 == 0)), "target": 5 + order}
        | {"weight": 0.01, "value": 0.5 if universe else None, "reasons": reasons * universe}
        for n, name in enumerate(result.bars)
    ]
    if universe:  # one that is not yet listed
        assets[-1] |= {"price": None, "held": 0.0, "order": 0.0, "target": 0.0, "weight": 0.0, "value": None}
    decision = {"time": result.summary["end"], "stance": "it trades", "equity": 1234.5, "cash": 67.8, "assets": assets}
    decision |= {"notes": ["The last bar is old."], "reasons": reasons * (not universe)}
    decision |= {"q_values": {} if universe else {"flat": 0.001, "long": 0.002}}
    inputs = [{"name": f"<i>in{n}", "adds": 0.01 - n / 2e4, "t": None if n else 4.2, "own": not n} for n in range(300)]
    result.summary |= {"inputs": inputs, "decision": decision, "advice": ["Try <more> assets."]}
    numbers = result.trades.index.astype(str)
    result.trades["q_values"], result.trades["reasons"] = (
        ("long 0." + numbers).where(numbers != "1"),
        "<b>why" + numbers,
    )
    return result
