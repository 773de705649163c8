"""Fills, grouped into trades that run from flat to flat."""

import numpy as np
import pandas as pd

from btdqn.analyzers.metrics import bars_of
from btdqn.errors import DataError

DUST = 1e-9  # a holding this small beside the fill that left it is rounding error


def holdings_after(sizes: np.ndarray) -> np.ndarray:
    """The units held after each of one asset's fills, with float dust read as flat."""
    held = np.cumsum(sizes)
    # The second term is the rounding that a running sum inherits from far larger, earlier holdings.
    dust = DUST * np.abs(sizes) + 4 * np.finfo(float).eps * np.cumsum(np.abs(held))
    flat = np.abs(held) <= dust
    last_flat = np.maximum.accumulate(np.where(flat, np.arange(len(held)), -1))
    return held - np.where(last_flat >= 0, held[last_flat], 0.0)


def round_trips(fills: pd.DataFrame, closes: pd.DataFrame) -> pd.DataFrame:
    """One row per trade, in order of entry. A trade that is still open is valued at the last close.

    `size` is all the units that the trade opened, its prices are averages by size, and `return` is
    its profit after fees over the value opened.
    """
    assets = closes.columns.get_indexer(fills["asset"])
    if (assets < 0).any():
        raise DataError(f"There are fills of {fills['asset'].iloc[assets.argmin()]!r}, but no closes of that name.")
    size, price, fee = (fills[name].to_numpy(dtype=float) for name in ("size", "price", "fee"))
    bar = bars_of(fills, closes.index)
    last_closes = closes.to_numpy()[-1] if len(closes) else np.zeros(closes.shape[1])
    parts = []
    for asset, close in enumerate(last_closes):
        own = np.flatnonzero((assets == asset) & (size != 0))
        part = _trades(size[own], price[own], fee[own], bar[own], close, len(closes) - 1)
        parts.append(part | {"asset": np.full(len(part["size"]), asset)})
    order = np.argsort(np.concatenate([part["entry"] for part in parts]), kind="stable")
    trades = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    profit = trades["side"] * (trades["exit_value"] - trades["entry_value"]) - trades["fees"]
    return pd.DataFrame(
        {
            "asset": closes.columns.take(trades["asset"]),
            "side": pd.Index(["short", "long"]).take((trades["side"] > 0).astype(int)),
            "entry_time": closes.index.take(trades["entry"]),
            "exit_time": closes.index.take(trades["exit"]),
            "bars": trades["exit"] - trades["entry"] + trades["open"],  # the closes at which it was held
            "size": trades["size"],
            "entry_price": trades["entry_value"] / trades["size"],
            "exit_price": trades["exit_value"] / trades["size"],
            "fees": trades["fees"],
            "profit": profit,
            "return": profit / trades["entry_value"],
            "open": trades["open"],
        },
        copy=False,
    )


def _trades(
    size: np.ndarray, price: np.ndarray, fee: np.ndarray, bar: np.ndarray, last_close: float, last_bar: int
) -> dict[str, np.ndarray]:
    """One asset's trades. A last, free fill at the last close ends the one still open."""
    after = np.append(holdings_after(size), 0.0)
    before = np.append(0.0, after[:-1])
    price, bar = np.append(price, last_close), np.append(bar, last_bar)
    turns = np.sign(after) != np.sign(before)
    starts, ends = np.flatnonzero(turns & (after != 0)), np.flatnonzero(turns & (before != 0))
    kept = np.where(turns, 0.0, np.minimum(np.abs(before), np.abs(after)))
    opened, closed = np.abs(after) - kept, np.abs(before) - kept
    unit_fee = np.append(fee / np.abs(size), 0.0)  # a reversal's fee is shared between its two trades

    def opening(amounts: np.ndarray) -> np.ndarray:
        return np.add.reduceat(amounts * opened, starts)

    def closing(amounts: np.ndarray) -> np.ndarray:
        return np.add.reduceat(amounts * closed, starts + 1)

    return {
        "side": np.sign(after[starts]),
        "entry": bar[starts],
        "exit": bar[ends],
        "size": np.add.reduceat(opened, starts),
        "entry_value": opening(price),
        "exit_value": closing(price),
        "fees": opening(unit_fee) + closing(unit_fee),
        "open": ends == len(size),
    }


def trade_statistics(trades: pd.DataFrame, positions: pd.DataFrame) -> dict[str, float | None]:
    """Counts, win rates and time in the market. Open trades count, at their last value."""
    long = (trades["side"] == "long").to_numpy(dtype=bool)
    won = trades["profit"].to_numpy(dtype=float) > 0
    invested = np.zeros(len(positions), dtype=bool)
    for units in positions.to_numpy().T:
        invested |= units != 0
    return {
        "trades": len(trades),
        "long_trades": int(long.sum()),
        "short_trades": int((~long).sum()),
        "win_rate": _mean(won),
        "long_win_rate": _mean(won[long]),
        "short_win_rate": _mean(won[~long]),
        "mean_bars": _mean(trades["bars"].to_numpy(dtype=float)),
        "time_in_market": _mean(invested),
        "bars_in_market": int(invested.sum()),
    }


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
