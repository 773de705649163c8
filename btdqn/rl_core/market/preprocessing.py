"""All that is fitted to the training bars before the network: scalers, hedge ratio, headroom and slippage."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from btdqn.errors import DataError
from btdqn.rl_core.market.cointegration import hedge_ratio, reverts
from btdqn.rl_core.market.features import CLIP, View, chosen
from btdqn.rl_core.market.panel import CLOSE, FIELDS, OPEN, Panel
from btdqn.rl_core.market.spreads import half_spreads
from btdqn.settings import Settings

MOST_POOLED = 100_000  # steps, which give a mean to within 0.3% of a deviation
GAP_QUANTILE = 0.95  # of gaps up or down, so about one entry in 40 is then refused, and sent again a bar later


@dataclass(frozen=True)
class Preprocessing:
    gap: float  # headroom for the move from a close to the next open
    slippage: float  # as set, or else half the widest spread; in a universe each asset pays its own
    hedge: float
    reverts: bool  # whether the `level` feature was shown to have a mean to return to
    typical: list[float]  # each asset's mean close
    scalers: dict[str, list[list[float]]]  # raw feature: (offset, width), each by asset or one for all
    bars_a_year: float = 252.0

    @classmethod
    def measure(cls, prices: Panel, settings: Settings, spread: bool, joins: np.ndarray | None = None) -> Self:
        """`joins` marks the bars after which another, unrelated path begins."""
        within = np.ones(len(prices) - 1, bool) if joins is None else ~joins[:-1]
        hedge = float(np.clip(hedge_ratio(np.log(prices.close)), 0.1, 10)) if settings.hedge else 1.0
        view = View(prices, 1, hedge if spread else None)
        scalers = {
            name: _scaler(feature.compute(view)[within, :, 0], "standard" if name == "level" else settings.scaler)
            for name, feature in chosen(settings).items()
            if feature.raw and not is_relative(name, settings)
        }
        gaps = np.abs(prices.bars[1:, OPEN] / prices.bars[:-1, CLOSE] - 1)[within]
        # A gap counts twice where it moves both what is closed and what is opened against the account.
        gap = np.quantile(gaps, GAP_QUANTILE) * (2 if settings.short else 1)
        return cls(
            gap=min(float(gap), 0.1) + 1e-4 if settings.headroom is None else settings.headroom,
            slippage=float(half_spreads(prices).max()) if settings.slippage is None else settings.slippage,
            hedge=hedge,
            reverts="level" in scalers and reverts(view.traded[:-1][within], view.returns[within]),
            typical=prices.close.mean(axis=0).tolist(),
            scalers=scalers,
            bars_a_year=prices.bars_a_year,
        )

    @classmethod
    def pooled(cls, prices: Panel, settings: Settings) -> Self:
        """For a universe, whose agent is tied to no asset: the bars of all its members are measured as one asset's."""
        rows, assets = np.nonzero(prices.members[1:] & prices.members[:-1])
        if not len(rows):
            raise DataError(
                "No asset is eligible on two bars in a row. The column of `eligible` must be 1 while it may be bought."
            )
        some = slice(None, None, -(-len(rows) // MOST_POOLED))
        rows, assets = (rows[some, None] + np.arange(2)).ravel(), assets[some].repeat(2)
        pairs = Panel.of(("",), np.arange(len(rows)), prices.bars[rows, :, assets][..., None], prices.columns)
        fit = cls.measure(
            pairs, settings.updated(slippage=settings.slippage or 0.0), False, np.arange(len(rows)) % 2 == 1
        )
        return replace(fit, reverts=False, bars_a_year=prices.bars_a_year)

    def scaled(self, name: str, values: np.ndarray, settings: Settings) -> np.ndarray:
        offset, width = np.array(self.scalers[name])[..., None]
        values = (values - offset) / width
        if name == "level":
            return np.clip(values, -CLIP, CLIP) * self.reverts
        values = np.where(np.isfinite(values), values, 0.0)  # a gap in a user's column
        return 0.5 + 0.5 * np.tanh(values / 2) if settings.scaler == "sigmoid" else values


def is_relative(name: str, settings: Settings) -> bool:
    """Whether a raw feature is shown against the latest bar, and so needs no scaler."""
    return settings.scaler == "window" and name in FIELDS


def _scaler(values: np.ndarray, kind: str) -> list[list[float]]:
    known = np.ma.masked_invalid(values)
    if kind in ("none", "sigmoid"):
        offset, width = np.zeros(values.shape[1]), np.ones(values.shape[1])
    elif kind in ("minmax", "minmax-0.1"):
        floor = 0.1 if kind == "minmax-0.1" else 0.0
        width = (known.max(axis=0) - known.min(axis=0)).filled(0) / (1 - floor)
        offset = known.min(axis=0).filled(0) - floor * width
    else:
        offset, width = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    return [offset.tolist(), np.where(width > 1e-12 * np.abs(offset), width, 1.0).tolist()]
