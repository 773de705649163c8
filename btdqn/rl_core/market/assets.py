"""Telling assets apart by name, so that the order of feeds cannot swap two of them."""

import re
from collections.abc import Sequence

from btdqn.errors import DataError

# Parts of a name that say which bars these are, not which asset.
NOISE = re.compile(r"asset|data\d*|train(ing)?|test(ing)?|new|old|daily|hourly|prices?|\d+(s|m|min|h|d|w|wk|mo)")
DATES = re.compile(r"(?<=[-_ ])(19|20)\d\d([-_]?\d\d){0,2}([-_]to([-_]\d+)+)?(?!\w*[a-z])")
MOST_LISTED = 8  # names that a line can hold; more are summed up


def asset_key(name: str) -> str:
    """The same for `BTC_USDT-1h`, `BTC/USDT` and `binance:BTC/USDT`; empty where the name tells nothing."""
    symbol = DATES.sub("", str(name).casefold().split(":", 1)[-1])
    return "".join(word for word in re.findall(r"[^\W_]+", symbol) if not NOISE.fullmatch(word))


def same_asset(one: str, other: str) -> bool:
    return one == other or asset_key(one) == asset_key(other) != ""


def _similar(one: str, other: str) -> bool:
    """Like `KO` and `KO.US`, or `BTC` and `BTC/USDT`."""
    short, long = sorted(map(asset_key, (one, other)), key=len)
    return bool(short) and long.startswith(short)


def match_assets(wanted: Sequence[str], offered: Sequence[str]) -> list[int]:
    """For each asset of an agent, which of the offered ones stands for it: by name where it can, else in order."""
    if len(offered) < len(wanted):
        raise DataError(
            f"The agent trades {len(wanted)} assets ({', '.join(wanted)}), but got {len(offered)}. Give one for each."
        )
    chosen: dict[int, int] = {}
    for alike in (str.__eq__, same_asset, _similar):
        for slot, asset in enumerate(wanted):
            for index, name in enumerate(offered):
                if alike(asset, name) and slot not in chosen and index not in chosen.values():
                    chosen[slot] = index
    rest = (index for index in range(len(offered)) if index not in chosen.values())
    return [chosen[slot] if slot in chosen else next(rest) for slot in range(len(wanted))]


def listed(names: Sequence[str]) -> str:
    """Assets' names for a sentence."""
    return (
        ", ".join(names) if len(names) <= MOST_LISTED else f"{len(names):,} assets ({', '.join(names[:3])} and others)"
    )
