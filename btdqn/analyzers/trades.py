"""Fills, grouped into trades that run from flat to flat."""

from collections.abc import Iterator, Sequence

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


def rows_by_asset(assets: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows of each asset's number, in their order."""
    order = np.argsort(assets, kind="stable")
    return np.split(order, np.searchsorted(assets[order], np.arange(1, count)))


def _by_asset(fills: pd.DataFrame, closes: pd.DataFrame) -> Iterator[tuple[np.ndarray, ...]]:
    """Size, price, fee and bar of the fills of each column of `closes`."""
    assets = closes.columns.get_indexer(fills["asset"])
    if (assets < 0).any():
        raise DataError(f"There are fills of {fills['asset'].iloc[assets.argmin()]!r}, but no closes of that name.")
    size, price, fee = (fills[name].to_numpy(dtype=float) for name in ("size", "price", "fee"))
    bar = bars_of(fills, closes.index)
    for rows in rows_by_asset(assets, closes.shape[1]):
        own = rows[size[rows] != 0]
        yield size[own], price[own], fee[own], bar[own]


def short_interest(fills: pd.DataFrame, closes: pd.DataFrame, rate: float) -> pd.DataFrame:
    """What Backtrader's broker charges on each bar at a yearly `rate`, for each asset that was ever short.

    That is the short's value at its mean entry price, for each midnight (UTC) since the bar before.
    """
    days = np.diff(closes.index.to_numpy("datetime64[ns]").astype("datetime64[D]")).astype(float)
    charged = {}
    for name, (size, price, _, bar) in zip(closes, _by_asset(fills, closes), strict=True):
        short = np.maximum(-holdings_after(size), 0)
        if short.any():
            borrowed = [0.0]  # after each fill
            for before, after, paid in zip([0.0, *short.tolist()], short.tolist(), price.tolist(), strict=False):
                kept = min(after / before, 1) if before else 0
                borrowed.append(borrowed[-1] * kept + max(after - before, 0) * paid)
            at_close = np.array(borrowed)[np.searchsorted(bar, np.arange(len(days)), "right")]
            charged[name] = np.append(0.0, at_close * days * rate / 365)
    return pd.DataFrame(charged, closes.index)


def round_trips(
    fills: pd.DataFrame, closes: pd.DataFrame, *, interest: pd.DataFrame | None = None, spread: Sequence[str] = ()
) -> pd.DataFrame:
    """One row per trade, in order of entry. A trade that is still open is valued at the last close.

    `size` is all the units that the trade opened, its prices are averages by size, and `return` is its profit
    after fees and `interest` (by bar and asset) over the value opened. The two assets of a `spread` trade as
    one, with the side and size of the first, and the ratio of their prices.
    """
    if len(spread) and not len(spread) == len({*spread} & {*closes}) == 2:
        raise DataError(f"spread must name two of the assets {list(closes)}, not {spread!r}.")
    if interest is not None and not interest.index.equals(closes.index):
        raise DataError("The interest and the closes have different times. Give both for the same bars.")
    last_closes = closes.to_numpy()[-1] if len(closes) else np.zeros(closes.shape[1])
    parts = []
    for asset, (name, own) in enumerate(zip(closes, _by_asset(fills, closes), strict=True)):
        part = _trades(*own, last_close=last_closes[asset], last_bar=len(closes) - 1)
        part["asset"], part["interest"] = np.full(len(part["size"]), asset), np.zeros(len(part["size"]))
        if interest is not None and name in interest:
            part["interest"] = np.diff(interest[name].to_numpy().cumsum()[part["exit"]], prepend=0)
        parts.append(part)
    trades = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    trades["profit"] = trades["side"] * (trades["exit_value"] - trades["entry_value"])
    trades["profit"] -= trades["fees"] + trades["interest"]
    for end in "entry", "exit":
        trades[f"{end}_price"] = trades[f"{end}_value"] / trades["size"]
    names = closes.columns
    if len(spread):
        legs, names = names.get_indexer(spread), names.append(pd.Index([" / ".join(map(str, spread))]))
        joined = _spreads(trades[trades["asset"].isin(legs)], legs, closes.to_numpy()).assign(asset=len(names) - 1)
        trades = pd.concat([trades[~trades["asset"].isin(legs)], joined])
    trades = trades.sort_values("entry", kind="stable", ignore_index=True)
    return pd.DataFrame(
        {
            "asset": names.take(trades["asset"]),
            "side": pd.Index(["short", "long"]).take((trades["side"] > 0).astype(int)),
            "entry_time": closes.index.take(trades["entry"]),
            "exit_time": closes.index.take(trades["exit"]),
            "bars": trades["exit"] - trades["entry"] + trades["open"],  # the closes at which it was held
            **trades[["size", "entry_price", "exit_price", "fees", "interest", "profit"]],
            "return": trades["profit"] / trades["entry_value"],
            "open": trades["open"],
        },
        copy=False,
    )


def _spreads(trades: pd.DataFrame, legs: np.ndarray, closes: np.ndarray) -> pd.DataFrame:
    """Trades of the legs as one, where they overlap on the same side of the spread: a leg may fill late, or never."""
    trades = trades.assign(side=trades["side"].where(trades["asset"] == legs[0], -trades["side"]))
    trades = trades.sort_values(["side", "entry"])
    busy_until = (trades["exit"] + trades["open"]).clip(lower=trades["entry"] + 1).groupby(trades["side"]).cummax()
    number = ((trades["side"].diff() != 0) | (trades["entry"] >= busy_until.shift())).cumsum()
    how = {"side": "first", "entry": "min", "exit": "max", "open": "any"}
    spreads = trades.groupby(number).agg(how | dict.fromkeys(["entry_value", "fees", "interest", "profit"], "sum"))
    amounts = trades[["size", "entry_value", "exit_value"]]
    sums = [amounts.mul(trades["asset"] == leg, axis=0).groupby(number).sum() for leg in legs]
    for end in "entry", "exit":
        first, second = (
            (own[f"{end}_value"] / own["size"]).where(own["size"] > 0, closes[spreads[end], leg])
            for own, leg in zip(sums, legs, strict=True)
        )
        spreads[f"{end}_price"] = first / second
    return spreads.assign(size=sums[0]["size"])


def _trades(
    size: np.ndarray, price: np.ndarray, fee: np.ndarray, bar: np.ndarray, *, last_close: float, last_bar: int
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
