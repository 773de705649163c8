"""What a study found."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from btdqn import analyzers
from btdqn.analyzers.significance.verdict import Verdict
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.portfolio.tasks import TASKS
from btdqn.studies.record import Record

if TYPE_CHECKING:
    from btdqn.rl_core.agent import Agent

UNSEEN = "out-of-sample"


def training_table(records: Mapping[str, Mapping[str, list[float]]], counter: str) -> pd.DataFrame:
    """The figures of each episode, or epoch, of several trainings by name."""
    tables = [pd.DataFrame(record).assign(run=run) for run, record in records.items()]
    tables = [table.assign(**{counter: table.index + 1}) for table in tables]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["run", counter])


@dataclass(eq=False, repr=False)
class Result:
    """A run from its first decision to its last bar. It is only data: the properties are other views of the fields."""

    equity: pd.Series  # the account's value at each close
    benchmark: pd.Series  # buy-and-hold's
    positions: pd.DataFrame  # units held at each close, by asset
    fills: pd.DataFrame  # time, asset, size, price, fee, cost
    trades: pd.DataFrame
    contributions: pd.Series  # what each asset added to the total return, after its fees and interest
    closes: pd.DataFrame
    bars: dict[str, pd.DataFrame]
    summary: dict[str, Any]
    episodes: pd.DataFrame = field(default_factory=lambda: training_table({}, "episode"))
    epochs: pd.DataFrame = field(default_factory=lambda: training_table({}, "epoch"))
    agent: "Agent | None" = None  # the one to keep
    schedule: dict[pd.Timestamp, "Agent"] = field(default_factory=dict)  # those that traded, by their first decision

    @classmethod
    def of(
        cls,
        record: Record,
        benchmark: pd.Series,
        bars: dict[str, pd.DataFrame],
        facts: Mapping[str, Any],
        verdicts: Sequence[Verdict] = (),
        reasons: pd.DataFrame | None = None,
        *,
        bought_once: bool = True,
    ) -> Self:
        """`facts` are the part of the summary that does not follow from the tables, or the whole of a stored one."""
        trades = record.trades(list(bars) if TASKS[facts["task"]].spread else [], reasons)
        contributions = record.contributions()
        summary = dict(facts)
        if "agent" not in summary:
            summary = dict.fromkeys(["verdict", "verdict_against_cash"]) | summary
            summary |= zip(("verdict", "verdict_against_cash"), map(Verdict.as_dict, verdicts), strict=False)
            summary |= {
                "agent": record.figures(),
                "benchmark": analyzers.performance(benchmark, risk_free=record.risk_free, invested=1)
                | {"interest": 0.0},
                "trades": analyzers.trade_statistics(trades, record.positions),
                "information_ratio": _information_ratio(record.equity, benchmark),
                "contributions": contributions.to_dict(),
            }
            if bought_once:
                fee = summary["costs"]["fee"] if len(benchmark) > 1 else 0.0
                summary["benchmark"]["fees"] = benchmark.iloc[0] * fee / (1 + fee)
        tables = record.positions, record.fills, trades, contributions, record.closes
        return cls(record.equity, benchmark, *tables, bars, summary)

    @property
    def returns(self) -> pd.Series:
        return analyzers.bar_returns(self.equity).rename("returns")

    @property
    def benchmark_returns(self) -> pd.Series:
        return analyzers.bar_returns(self.benchmark).rename("benchmark")

    @property
    def weights(self) -> pd.DataFrame:
        """Each asset's signed share of the equity at each close."""
        return (self.positions * self.closes).div(self.equity.where(self.equity > 0), axis=0).fillna(0.0)

    @property
    def verdict(self) -> Verdict | None:
        """Against buy-and-hold. Bars that the agent has seen get none."""
        said = self.summary["verdict"]
        return said and Verdict(**said | {"interval": said["interval"] and tuple(said["interval"])})

    @property
    def inputs(self) -> pd.DataFrame:
        """The agent's inputs, best first, by the share of the next return's variance that each `adds`."""
        table = pd.DataFrame(self.summary.get("inputs", []), columns=["name", "adds", "t", "own"])
        return table.astype({"t": float}).set_index("name")

    def __repr__(self) -> str:
        summary = self.summary
        gain, other = (curve.iloc[-1] / curve.iloc[0] - 1 for curve in (self.equity, self.benchmark))
        return (
            f"<Result: {summary.get('strategy') or summary['task']} of {listed(summary['assets'])}, {summary['start']} "
            f"to {summary['end']}, {summary['sample']}; {gain:+.1%} against buy-and-hold's {other:+.1%}>"
        )

    def _repr_html_(self) -> str:
        """The summary in a notebook, under its own keys."""
        summary = self.summary
        table = pd.DataFrame({"agent": summary["agent"], "buy-and-hold": summary["benchmark"]}, dtype=float)
        verdicts = [summary[key]["sentence"] for key in ("verdict", "verdict_against_cash") if summary[key]]
        costs = ", ".join(f"{name} {value:,g}" for name, value in summary["costs"].items() if value is not None)
        notes = [f"Costs: {costs}. Rates are fractions: 0.01 is 1%.", *summary["notes"]]
        notes += summary.get("advice", ())
        if summary["made_up"]:
            notes.append("The market is made up.")
        above = "".join(f"<p><b>{html.escape(line)}</b></p>" for line in (repr(self)[1:-1], *verdicts))
        below = "".join(f"<p>{html.escape(line)}</p>" for line in notes)
        figures = table.to_html(float_format="{:,.3f}".format, na_rep="-", border=0)
        # The classes keep a notebook from reading dollar signs in names as maths.
        return f'<div class="tex2jax_ignore mathjax_ignore">{above}{figures}{below}</div>'


def _information_ratio(equity: pd.Series, benchmark: pd.Series) -> float | None:
    """The yearly return above the benchmark's, over the deviation of that lead."""
    lead = analyzers.bar_returns(equity) - analyzers.bar_returns(benchmark)
    if not lead.std() > 1e-12:
        return None
    return float(lead.mean() / lead.std() * analyzers.periods_per_year(equity.index) ** 0.5)
