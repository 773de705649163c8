"""A result, and a file's check, as the commands print them."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from statistics import median
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table

from btdqn.analyzers.significance.bootstrap import FEWEST_BARS
from btdqn.reports.console import console
from btdqn.rl_core.market.assets import listed
from btdqn.rl_core.portfolio.tasks import TASKS

if TYPE_CHECKING:
    from btdqn.feeds.quality import Checks

WARNING = "Warning: "  # how a note begins that is shown first
MOST_IN_LINE = 5  # inputs or orders that a sentence names
FEWEST_DAYS = 90  # from which a year's return and turnover are worked out

# key: (label, format)
FIGURES = {
    "final_value": ("Final value", "{:,.2f}"),
    "total_return": ("Return", "{:+,.1%}"),
    "cagr": ("Return a year", "{:+,.1%}"),
    "volatility": ("Volatility a year", "{:.1%}"),
    "sharpe": ("Sharpe ratio", "{:.2f}"),
    "sortino": ("Sortino ratio", "{:.2f}"),
    "max_drawdown": ("Largest drawdown", "{:.1%}"),
    "calmar": ("Calmar ratio", "{:,.2f}"),
    "turnover": ("Turnover a year", "{:,.1f}x"),
    "fees": ("Fees", "{:,.2f}"),
    "interest": ("Interest on shorts", "{:,.2f}"),
}


def shown(figures: Mapping[str, Any], key: str) -> str:
    value = figures.get(key)
    return (
        "-" if value is None else FIGURES[key][1].format(value) if abs(value) < 1e9 else _huge(value, FIGURES[key][1])
    )


def gain(value: float | None) -> str:
    return shown({"total_return": value}, "total_return")


def premature(summary: Mapping[str, Any]) -> list[str]:
    """The figures that would mean nothing in so short a run."""
    start, end = (datetime.fromisoformat(summary[key][:10]) for key in ("start", "end"))
    too_short = {
        ("cagr", "calmar", "turnover"): (end - start).days < FEWEST_DAYS,
        ("sharpe", "sortino", "information_ratio"): summary["bars"] <= FEWEST_BARS,
    }
    return [key for keys, lacking in too_short.items() if lacking for key in keys]


def shown_in(summary: Mapping[str, Any], figures: Mapping[str, Any], key: str) -> str:
    """One of the figures of a run, or of a rival on its bars."""
    return "-" if key in premature(summary) else shown(figures, key)


def information_ratio(summary: Mapping[str, Any]) -> str:
    ratio = summary.get("information_ratio")
    return "-" if ratio is None or "information_ratio" in premature(summary) else f"{ratio:.2f}"


def figure_rows(summary: Mapping[str, Any], *rivals: Mapping[str, Any]) -> list[list[str]]:
    """A row for each figure: its label, the run's value, and those of the rivals."""
    columns = [summary["agent"], *rivals]
    rows = [[label, *(shown_in(summary, column, key) for column in columns)] for key, (label, _) in FIGURES.items()]
    return [*rows, ["Information ratio", information_ratio(summary), *("-" for _ in rivals)]]


def _huge(value: float, form: str) -> str:
    return f"{100 * value:+.1e}%" if "%" in form else f"{value:.2e}"


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def costs(summary: Mapping[str, Any]) -> str:
    paid = summary["costs"]
    slippage = f"{paid['slippage']:.3%}"
    if len(summary["assets"]) > 1 and (measured := summary.get("assets_with_spread")):
        mean = f" ({slippage} on average at first)" if paid["slippage"] else ""
        slippage = f"half the spread for {counted(measured, 'asset')}{mean}"
    text = f"cash {paid['cash']:,.0f}, fee {paid['fee']:.3%}, slippage {slippage}"
    if settings_of(summary).get("short") or summary["agent"].get("interest"):
        text += f", interest on shorts {paid['interest']:.1%} a year"
    if paid.get("risk_free") is not None:
        text += f", risk-free rate {paid['risk_free']:.2%}"
    return text


def settings_of(summary: Mapping[str, Any]) -> Mapping[str, Any]:
    """A user's own strategy has none."""
    return summary.get("settings") or {}


def trader(summary: Mapping[str, Any], otherwise: str = "Agent") -> str:
    """The name of the user's strategy, if it is one that traded."""
    return summary.get("strategy") or otherwise


def is_pair(summary: Mapping[str, Any]) -> bool:
    """A pair trades one spread, and its rival is cash."""
    return TASKS[summary["task"]].spread


def idle(summary: Mapping[str, Any]) -> str:
    """What an agent did that found no evidence."""
    return "stayed flat" if is_pair(summary) else "only held"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def others(count: int) -> str:
    return counted(count, "other")


def units(amount: float | None) -> str:
    return "-" if amount is None else f"{amount:,.0f}" if abs(amount) >= 1e6 else f"{amount:,.6g}"


def benchmark_sentence(summary: Mapping[str, Any]) -> str:
    """What buy-and-hold holds; empty where that is the one asset traded."""
    if asset := summary.get("benchmark_asset"):
        return f"Buy-and-hold holds {asset} alone."
    column = settings_of(summary).get("eligible")
    if len(summary["assets"]) == 1 and not column:
        return ""
    if TASKS[summary["task"]].universe:
        which = f"assets that {column!r} marks as eligible" if column else "listed assets"
        return f"Buy-and-hold is equal parts of the {which}, restored when a month begins if that set has changed."
    return f"Buy-and-hold is long equal parts of {listed(summary['assets'])}, bought at the start and never rebalanced."


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    grid = Table(box=box.SIMPLE_HEAD)
    for number, heading in enumerate(headings):
        grid.add_column(heading, justify="right" if number else "left", overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid


def print_summary(summary: Mapping[str, Any]) -> None:
    out = console()
    made_up = " (a made-up market)" if summary["made_up"] else ""
    out.print(
        f"{listed(summary['assets'])}{made_up}: {trader(summary, summary['task'])}, {summary['sample']}", style="bold"
    )
    out.print(f"{counted(summary['bars'], 'bar')} of {summary['interval']}, {summary['start']} to {summary['end']}")
    out.print(costs(summary).capitalize())
    if benchmark := benchmark_sentence(summary):
        out.print(benchmark, soft_wrap=True)
    for line in cautions(summary):
        out.print(f"\n{line}", style="bold", soft_wrap=True)

    columns = {"Buy-and-hold": summary["benchmark"]}
    if summary.get("learned_policy"):
        columns["Had it always traded"] = summary["learned_policy"]
    name = f"Agent, seed {summary['seeds'][0]['seed']}" if summary.get("seeds") else trader(summary)
    out.print(table(["", name, *columns], figure_rows(summary, *columns.values())))

    own = trader(summary, "agent")
    rivals = dict(summary.get("baselines", {}))
    rivals |= {f"{own} at a fee of {row['fee']:.2%}": row for row in summary.get("fee_curve", ())}
    rivals |= {f"{own}, one bar late": summary["delay"]} if "delay" in summary else {}
    rivals |= {f"{own} with seed {row['seed']}": row for row in summary.get("seeds", ())}
    if rivals:
        keys = ("total_return", "sharpe", "max_drawdown")
        rows = ([name, *(shown_in(summary, figures, key) for key in keys)] for name, figures in rivals.items())
        out.print(table(["Under the same rules", *(FIGURES[key][0] for key in keys)], rows))
    for line in (*findings(summary), *summary["notes"]):
        if not line.startswith(WARNING):
            out.print(line, soft_wrap=True)
    if lines := [*_inputs_line(summary), *_decision_lines(summary), *(summary.get("advice") or ())]:
        out.print("\n".join(["", *lines]), soft_wrap=True)
    out.print()
    for verdict in verdicts_of(summary):
        out.print(verdict["sentence"], style="bold", soft_wrap=True)


def _first_few(parts: Sequence[str]) -> str:
    rest = len(parts) - MOST_IN_LINE
    return "; ".join([*parts[:MOST_IN_LINE], *[f"and {others(rest)}"] * (rest > 0)])  # inputs' names have commas


def _inputs_line(summary: Mapping[str, Any]) -> list[str]:
    parts = [
        f"{one['name']} ({one['adds']:+.3%}" + ("" if one["t"] is None else f", t = {one['t']:.1f}") + ")"
        for one in summary.get("inputs") or ()
    ]
    return [f"Inputs, by the variance that each explains on unseen bars: {_first_few(parts)}."] if parts else []


def _decision_lines(summary: Mapping[str, Any]) -> list[str]:
    if not (decision := summary.get("decision")):
        return []
    orders = [f"{order_text(one['order'])} {one['asset']}" for one in orders_first(decision) if one["order"]]
    return [f"This account's orders after {decision['time']}: {_first_few(orders) or 'none'}.", *decision["notes"]]


def order_text(order: float) -> str:
    return f"{'buy' if order > 0 else 'sell'} {units(abs(order))}" if order else "-"


def orders_first(decision: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """A decision's assets: the largest orders, then the largest holdings. One not yet listed has no price."""
    return sorted(decision["assets"], key=lambda one: (-abs(one["order"] * (one["price"] or 0)), -abs(one["weight"])))


def is_withheld(summary: Mapping[str, Any]) -> bool:
    return bool(summary["verdict"]) and summary["verdict"]["outcome"] == "withheld"


def verdicts_of(summary: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The one against cash is left out where it could only say the same."""
    found = [verdict for key in ("verdict", "verdict_against_cash") if (verdict := summary.get(key))]
    return found[:1] if found and found[0]["outcome"] in ("never traded", "withheld") else found


def warnings_of(summary: Mapping[str, Any]) -> list[str]:
    """Those that the verdict does not give as its reason."""
    said = summary["verdict"]["sentence"] if summary["verdict"] else ""
    notes = (note for note in summary["notes"] if note.startswith(WARNING))
    return [note for note in notes if note.removeprefix(WARNING) not in said]


def cautions(summary: Mapping[str, Any]) -> list[str]:
    """What must be read before any figure."""
    lines = [summary["verdict"]["sentence"]] if is_withheld(summary) else []
    return [*lines, *warnings_of(summary), *filter(None, [seed_spread(summary)])]


def seed_spread(summary: Mapping[str, Any]) -> str | None:
    if not (seeds := summary.get("seeds")):
        return None
    gains = sorted(row["total_return"] for row in seeds)
    low, middle, high = map(gain, (gains[0], median(gains), gains[-1]))
    return (
        f"{len(seeds)} seeds returned {low} to {high}: their median is {middle}, and buy-and-hold returned "
        f"{shown(summary['benchmark'], 'total_return')}. The agent's figures are those of seed {seeds[0]['seed']}."
    )


def findings(summary: Mapping[str, Any]) -> list[str]:
    """The lesser results, a sentence each."""
    trades = summary["trades"]
    lines = []
    whose = f"seed {summary['seeds'][0]['seed']} alone" if summary.get("seeds") else "it"
    if trades["trades"]:
        won = "" if trades["win_rate"] is None else f", {trades['win_rate']:.0%} won"
        lines.append(
            f"Trades: {trades['trades']:,} ({trades['long_trades']:,} long, {trades['short_trades']:,} short){won}; "
            f"in the market {trades['time_in_market']:.0%} of the time."
        )
    if (added := summary.get("contributions")) and len(added) > 1 and trades["trades"]:
        best = max(added, key=added.get)
        worst = min(added, key=added.get)
        lines.append(f"{best} added most to the return ({added[best]:+.1%}), and {worst} least ({added[worst]:+.1%}).")
    if len(summary["assets"]) > 2 and (held := summary.get("mean_holdings")):
        lines.append(f"It held {held:,.1f} assets on average.")
    if delisted := summary.get("delisted"):
        lines.append(f"Held when delisted, and closed at their last price: {delisted:,}.")
    if summary.get("break_even_fee") is not None and not is_withheld(summary):
        rival = "cash" if is_pair(summary) else "buy-and-hold"
        lines.append(f"Against {rival}, its lead is gone at a fee of {summary['break_even_fee']:.3%}.")
    if episodes := summary.get("episodes"):
        lines.append(
            f"Over {episodes['episodes']} episodes of {episodes['bars']:,} bars {whose} ended "
            f"{episodes['mean_excess']:+.1%} from buy-and-hold on average "
            f"({p_text(episodes['p_value'])}, allowing for their overlap)."
        )
    if pair := summary.get("cointegration"):
        lines.append(cointegration_sentence(pair))
    gap = summary.get("simulator_gap")
    agreement = "" if gap is None else f" Largest gap between simulator and Backtrader: {gap:.1g} of the equity."
    return [*lines, f"Refused orders: {summary['refused_orders']:,}.{agreement}"]


def cointegration_sentence(test: Mapping[str, float]) -> str:
    found = "is" if test["p_value"] < 0.05 else "is not shown to be"
    return (
        f"On the training bars the pair {found} cointegrated "
        f"(Engle-Granger {p_text(test['p_value'])}, hedge ratio {test['hedge_ratio']:.2f})."
    )


def extent(checked: Mapping[str, Any]) -> str:
    """The bars that a check found of one asset."""
    size = f" of {checked['bar_size']}" if checked["bar_size"] else ""
    zone = f" ({checked['zone']})" if checked["zone"] else ""
    return f"{counted(checked['bars'], 'bar')}{size}, {checked['first']} to {checked['last']}{zone}"


def print_checks(checks: "Checks") -> None:
    out = console()
    if checks.summary:
        out.print(checks.summary[0], style="bold")
        for line in checks.summary[1:]:
            out.print(f"  {line}", soft_wrap=True)
        return
    for found in checks:
        out.print(found["name"], style="bold")
        lines = [
            extent(found),
            f"Close {found['first_close']:,.6g} at first and {found['last_close']:,.6g} at last",
            found["layout"] and f"Read as: {found['layout']}",
            f"Gaps {found['gaps']:,}, repeats {found['repeats']:,}, opens equal to the close before "
            f"{found['stale_opens']:,}, bars without volume {found['zero_volume']:,}, "
            f"possible splits {len(found['possible_splits']):,}",
            *found["notes"],
            *(f"Warning: {warning}" for warning in found["warnings"]),
        ]
        for line in filter(None, lines):
            out.print(f"  {line}", soft_wrap=True)
