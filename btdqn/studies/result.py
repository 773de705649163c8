"""What a study found."""

import html
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from btdqn import analyzers
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.trading.tasks.catalogue import TASKS

if TYPE_CHECKING:
    from btdqn.rl_core.agent import Agent

UNSEEN = "out-of-sample"


@dataclass(eq=False, repr=False)
class Result:
    """A run from its first decision to its last bar. Trades, verdict and summary are worked out on first use."""

    equity: pd.Series  # the account's value at each close
    benchmark: pd.Series  # buy-and-hold's
    positions: pd.DataFrame  # units held at each close, by asset
    fills: pd.DataFrame  # time, asset, size, price, fee
    bars: dict[str, pd.DataFrame]
    facts: dict[str, Any]  # the part of the summary that does not follow from the above
    agents: dict[str, "Agent"] = field(default_factory=dict)  # whose training the report shows, by a name for the run
    agent: "Agent | None" = None  # the one to keep
    schedule: dict[pd.Timestamp, "Agent"] = field(default_factory=dict)  # those that traded, by their first decision
    why: Callable[[], pd.DataFrame] = pd.DataFrame  # entry_time, asset, q_values and reasons of the agent's entries
    ranked: Callable[[], list[dict[str, Any]]] = list  # the rows of `inputs`
    later: Callable[[], dict[str, Any]] = dict  # more facts, which take another run to find
    review: Callable[["analyzers.Verdict"], "analyzers.Verdict"] = lambda verdict: verdict  # may overrule the test

    @property
    def returns(self) -> pd.Series:
        return analyzers.bar_returns(self.equity).rename("returns")

    @property
    def benchmark_returns(self) -> pd.Series:
        return analyzers.bar_returns(self.benchmark).rename("benchmark")

    @cached_property
    def closes(self) -> pd.DataFrame:
        return pd.DataFrame({name: bars["close"] for name, bars in self.bars.items()})

    @cached_property
    def weights(self) -> pd.DataFrame:
        """Each asset's signed share of the equity at each close."""
        return (self.positions * self.closes).div(self.equity.where(self.equity > 0), axis=0).fillna(0.0)

    @cached_property
    def contributions(self) -> pd.Series:
        """What each asset added to the total return, after its fees and interest."""
        fills = self.fills
        paid = (fills["size"] * fills["price"] + fills["fee"]).groupby(fills["asset"]).sum()
        worth = self.positions.iloc[-1] * self.closes.iloc[-1] - self.interest.sum().reindex(
            self.closes.columns, fill_value=0
        )
        return (worth.sub(paid, fill_value=0.0)[self.closes.columns] / self.equity.iloc[0]).rename("contribution")

    @cached_property
    def interest(self) -> pd.DataFrame:
        """What shorts cost on each bar, by asset."""
        return analyzers.short_interest(self.fills, self.closes, self.facts["costs"]["interest"])

    @cached_property
    def invested(self) -> pd.Series:
        return analyzers.invested_share(self.equity, self.positions, self.closes)

    @property
    def risk_free(self) -> float | None:
        return self.facts["costs"].get("risk_free")

    @cached_property
    def trades(self) -> pd.DataFrame:
        if "agent" in self.facts and "interest" not in self.facts["agent"]:
            # Stored by 0.1, whose statistics and trades.csv count each leg, before interest.
            return analyzers.round_trips(self.fills, self.closes)
        spread = list(self.bars) if TASKS[self.facts["task"]].spread else []
        trades, why = analyzers.round_trips(self.fills, self.closes, interest=self.interest, spread=spread), self.why()
        if why.columns.empty:
            return trades
        keys = ["entry_time", "asset"] if TASKS[self.facts["task"]].universe else ["entry_time"]
        explained = trades[keys].merge(why, "left", on=keys)
        return trades.assign(**{name: explained[name].fillna("") for name in ("q_values", "reasons")})

    @cached_property
    def inputs(self) -> pd.DataFrame:
        """The agent's inputs, best first, by the share of the next return's variance that each `adds`."""
        return pd.DataFrame(self.ranked(), columns=["name", "adds", "t", "own"]).astype({"t": float}).set_index("name")

    def figures(self) -> dict[str, float | None]:
        return analyzers.performance(
            self.equity, self.fills, risk_free=self.risk_free, invested=self.invested, interest=self.interest
        )

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """Reward, profit, loss and epsilon of each training episode, by run."""
        return _by_run({run: agent.episodes for run, agent in self.agents.items()}, "episode")

    @cached_property
    def epochs(self) -> pd.DataFrame:
        """The return of the agent and of buy-and-hold on the last training bars after each epoch, by run."""
        return _by_run({run: agent.epochs for run, agent in self.agents.items()}, "epoch")

    @cached_property
    def verdict(self) -> "analyzers.Verdict | None":
        """Against buy-and-hold. Bars that the agent has seen get none."""
        return self._compared(self.benchmark_returns)

    def _compared(self, benchmark: pd.Series) -> "analyzers.Verdict | None":
        if self.facts["sample"] != UNSEEN:
            return None
        periods = analyzers.periods_per_year(self.equity.index)  # as in the figures, so that both show one Sharpe ratio
        found = analyzers.compare(
            self.returns,
            benchmark,
            trials=self.facts["trials"],
            positions=self.positions,
            periods=periods,
            risk_free=self.risk_free,
            invested=self.invested,
        )
        return self.review(found)

    @cached_property
    def summary(self) -> dict[str, Any]:
        later = self.later()  # first, as its run also explains the trades
        cash = self._compared(self.returns * 0) if TASKS[self.facts["task"]].spread else None
        figures: dict[str, Any] = {
            "verdict": self.verdict and self.verdict.as_dict(),
            "verdict_against_cash": cash and cash.as_dict(),
            "agent": self.figures(),
            "benchmark": analyzers.performance(self.benchmark, risk_free=self.risk_free, invested=1)
            | self._entry_costs(),
            "trades": analyzers.trade_statistics(self.trades, self.positions),
        }
        if TASKS[self.facts["task"]].universe:
            figures |= {"information_ratio": self._information_ratio(), "contributions": self.contributions.to_dict()}
        return {"verdict": None} | self.facts | figures | later  # the verdict comes first

    def _information_ratio(self) -> float | None:
        """The yearly return above the benchmark's, over the deviation of that lead."""
        lead = self.returns - self.benchmark_returns
        if not lead.std() > 1e-12:
            return None
        return float(lead.mean() / lead.std() * analyzers.periods_per_year(self.equity.index) ** 0.5)

    def _entry_costs(self) -> dict[str, float | None]:
        costs = self.facts["costs"]
        # A universe's benchmark trades again whenever the set changes.
        restored = TASKS[self.facts["task"]].universe and "benchmark_asset" not in self.facts
        bought = costs["cash"] / (1 + costs["fee"]) if len(self.equity) > 1 else 0.0  # at the second bar's open
        entry = None if restored else bought * costs["fee"]
        return {"fees": entry, "turnover": None, "interest": 0.0}

    def __repr__(self) -> str:
        facts, ends = self.facts, (self.equity, self.benchmark)
        gain, other = (curve.iloc[-1] / curve.iloc[0] - 1 for curve in ends)
        return (
            f"<Result: {facts.get('strategy') or facts['task']} of {listed(facts['assets'])}, "
            f"{facts['start']} to {facts['end']}, {facts['sample']}; {gain:+.1%} against buy-and-hold's {other:+.1%}>"
        )

    def _repr_html_(self) -> str:
        """The summary in a notebook, under its own keys."""
        summary = self.summary
        table = pd.DataFrame({"agent": summary["agent"], "buy-and-hold": summary["benchmark"]}, dtype=float)
        verdicts = [summary[key]["sentence"] for key in ("verdict", "verdict_against_cash") if summary[key]]
        costs = ", ".join(f"{name} {value:,g}" for name, value in summary["costs"].items() if value is not None)
        notes = [f"Costs: {costs}. Rates are fractions: 0.01 is 1%.", *summary["notes"]]
        notes += summary.get("advice", ())
        notes += ["The market is made up."] * summary["made_up"]
        above = "".join(f"<p><b>{html.escape(line)}</b></p>" for line in (repr(self)[1:-1], *verdicts))
        below = "".join(f"<p>{html.escape(line)}</p>" for line in notes)
        figures = table.to_html(float_format="{:,.3f}".format, na_rep="-", border=0)
        # The classes keep a notebook from reading dollar signs in names as maths.
        return f'<div class="tex2jax_ignore mathjax_ignore">{above}{figures}{below}</div>'


def _by_run(records: dict[str, dict[str, list[float]]], counter: str) -> pd.DataFrame:
    tables = [pd.DataFrame(record).assign(run=run) for run, record in records.items()]
    tables = [table.assign(**{counter: table.index + 1}) for table in tables]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["run", counter])
