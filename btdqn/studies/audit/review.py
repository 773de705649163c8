"""From the test's verdict to the run's: seeds are judged together, and a flaw in the data withholds it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from btdqn import analyzers
from btdqn.analyzers.significance.verdict import Verdict
from btdqn.feeds.market import Market
from btdqn.feeds.quality import Split, possible_splits
from btdqn.studies.audit.lead import Lead
from btdqn.studies.audit.leaks import Leak, find_leaks
from btdqn.studies.audit.suspects import SUSPECTS
from btdqn.studies.record import Record
from btdqn.studies.terms.trading import Terms

WITHHELD = "withheld"
# The share of a lead that a flaw must have made: most of it, or a good part where the rest is too little to prove.
MOST, GOOD_PART = 0.5, 0.2
MISSTATED = 0.05  # of the equity: a split that moves a return by this much makes the figures wrong


@dataclass(eq=False)
class Audit:
    terms: Terms
    records: Sequence[Record]  # one for each seed
    benchmark: pd.Series
    trials: int
    against_cash: bool  # too

    @property
    def market(self) -> Market:
        return self.terms.market

    def verdicts(self) -> list[Verdict]:
        """Against the benchmark, and then against cash where that is asked for."""
        if self._reason:
            untested: dict[str, Any] = {"p_value": 1.0, "beats": False, "interval": None, "detectable_edge": None}
            sentence = f"Verdict withheld: {self._reason}"
            return [replace(verdict, outcome=WITHHELD, sentence=sentence, **untested) for verdict in self._verdicts]
        return self._together() if len(self.records) > 1 else self._verdicts

    @property
    def notes(self) -> list[str]:
        """What was found, whatever the verdict. The report leads with a note that starts as a warning."""
        notes = [f"Warning: {self._about(leak)}" for leak in {leak.column: leak for leak in self._leaks}.values()]
        if self._misstating:
            notes.append(f"Warning: {self._about_splits(self._tested_splits)}")
        elif self._splits:
            notes.append(f"Possible splits, which hardly move these figures or lie before them: {self._listed}.")
        return notes

    @cached_property
    def _first(self) -> int:
        return len(self.market) - len(self.benchmark)

    @cached_property
    def _lead(self) -> Lead:
        return Lead(self.terms, self.records)

    @cached_property
    def _reason(self) -> str | None:
        if self._misstating or (self._tested_splits and self._turns_on_splits()):
            return self._about_splits(self._tested_splits)
        if not any(verdict.beats for verdict in self._verdicts):
            return None
        lead = self._lead
        if self._leaks:
            leaking = np.isin(lead.examined, [leak.asset for leak in self._leaks])
            if self._rests_on(lead.made_on(lead.on_all_assets(leaking) >= 0.5)):
                return self._about(self._leaks[0])
        suspects = () if self.market.synthetic else (find(lead) for find in SUSPECTS)
        return next((suspect.reason for suspect in suspects if self._rests_on(suspect.gains)), None)

    def _rests_on(self, gains: np.ndarray) -> bool:
        """Whether a verdict that is good news would not stand without these gains."""
        return gains.sum() > 0 and any(
            was.beats and now.difference < was.difference * (1 - (MOST if now.beats else GOOD_PART))
            for was, now in zip(self._verdicts, self._judged(gains.sum(axis=1)), strict=True)
        )

    @cached_property
    def _verdicts(self) -> list[Verdict]:
        return self._judged(0.0)

    def _judged(self, own: np.ndarray | float, other: np.ndarray | float = 0.0) -> list[Verdict]:
        """The test's verdicts on the seeds in equal parts, with this much off their returns and the benchmark's."""
        equity = _compounded([record.equity for record in self.records], own)
        positions = sum(record.positions for record in self.records) / len(self.records)
        benchmark = _compounded([self.benchmark], other)
        held = analyzers.bar_returns(benchmark)
        compare = partial(
            analyzers.compare,
            analyzers.bar_returns(equity),
            trials=self.trials,
            positions=positions,
            periods=analyzers.periods_per_year(equity.index),  # as in the figures, so that both show one Sharpe ratio
            risk_free=self.terms.settings.risk_free,
            invested=sum(record.invested for record in self.records) / len(self.records),
        )
        return [compare(held), compare(held * 0)] if self.against_cash else [compare(held)]

    def _together(self) -> list[Verdict]:
        gains = [record.equity.iloc[-1] / record.equity.iloc[0] - 1 for record in self.records]
        spread = f"{len(gains)} seeds returned {min(gains):+,.1%} to {max(gains):+,.1%}, with a median of "
        spread += f"{np.median(gains):+,.1%}. Judged together,"
        return [replace(v, sentence=f"{spread} {v.sentence[0].lower()}{v.sentence[1:]}") for v in self._verdicts]

    @cached_property
    def _leaks(self) -> list[Leak]:
        columns = [column for column in self.market.prices.columns if column.casefold() not in self.market.trusted]
        return list(find_leaks(self.market.prices, self._lead.examined, columns)) if columns else []

    def _about(self, leak: Leak) -> str:
        return (
            f"the column {leak.column!r} of {self.market.names[leak.asset]} {leak.evidence}. Make each value from what "
            f"was known at the close of its own bar; if it was, say so with --trust {leak.column} (trust= on reading)."
        )

    @cached_property
    def _splits(self) -> list[Split]:
        market = self.market
        found = [] if market.synthetic else possible_splits(market.index, market.prices.bars, market.prices.tradable)
        return [split for split in found if self._date(split) not in self.market.trusted]

    @property
    def _tested_splits(self) -> list[Split]:
        return [split for split in self._splits if split.row > self._first]

    @cached_property
    def _owed_to_splits(self) -> tuple[np.ndarray, np.ndarray]:
        """By bar, what they added to the agent's return and to that of equal weights."""
        own, other = np.zeros((2, len(self.benchmark)))
        for split in self._tested_splits:
            lead = self._lead
            place = split.row - self._first, split.asset
            false = (1 + lead.gap[place] + lead.body[place]) * (1 - split.shares)
            own[place[0]] += lead.before[place] * false
            other[place[0]] += false / max(1, lead.prices.tradable[place[0]].sum())
        return own, other

    @property
    def _misstating(self) -> bool:
        return max(np.abs(owed).sum() for owed in self._owed_to_splits) > MISSTATED

    def _turns_on_splits(self) -> bool:
        mended = self._judged(*self._owed_to_splits)
        return any(was.beats and not now.beats for was, now in zip(self._verdicts, mended, strict=True))

    def _date(self, split: Split) -> str:
        return f"{self.market.index[split.row]:%Y-%m-%d}"

    @property
    def _listed(self) -> str:
        first = self._splits[0]
        return f"{len(self._splits):,}, the first of {self.market.names[first.asset]} on {self._date(first)}"

    def _about_splits(self, splits: list[Split]) -> str:
        split = splits[0]
        more = f" {len(splits) - 1:,} more jumps look like splits." if len(splits) > 1 else ""
        return (
            f"the price of {self.market.names[split.asset]} goes from {split.before:g} to {split.after:g} on "
            f"{self._date(split)}, as in a {split.ratio} split, which would make these figures wrong.{more} Use "
            f"adjusted prices; if the move was real, say so with --trust {self._date(split)} (trust= on reading)."
        )


def _compounded(curves: Sequence[pd.Series], less: np.ndarray | float) -> pd.Series:
    """The value of equal parts of the curves, with `less` taken off each bar's return."""
    if len(curves) == 1 and not np.any(less):
        return curves[0]
    returns = np.append(0, np.mean([analyzers.bar_returns(curve) for curve in curves], axis=0)) - less
    return pd.Series(curves[0].iloc[0] * np.cumprod(np.maximum(1 + returns, 0)), curves[0].index)
