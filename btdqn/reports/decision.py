"""A decision as `btdqn decide` prints it."""

from btdqn.feeds.clock import time_name
from btdqn.reports.console import console
from btdqn.reports.terminal import table, units
from btdqn.studies.deciding.decision import Decision, q_text, reasons_text


def print_decision(decision: Decision) -> None:
    out, rows = console(), decision.table
    out.print(f"Orders for the open after the bar of {time_name(decision.time)}", style="bold")
    out.print(f"Equity {decision.equity:,.2f}, of which cash {decision.cash:,.2f}")
    shown = rows[(rows["order"] != 0) | (rows["held"] != 0)] if decision.by_asset else rows
    grid = table("Asset", "Order", "Close", "Held", "Target", "Weight", *["Weighed most"] * decision.by_asset)
    for row in shown.itertuples():
        order = f"{'buy' if row.order > 0 else 'sell'} {units(abs(row.order))}" if row.order else "none"
        why = [next(iter(decision.reasons[row.Index]), "")] if decision.by_asset else []
        grid.add_row(
            row.Index, order, f"{row.price:,.6g}", units(row.held), units(row.target), f"{row.weight:.1%}", *why
        )
    out.print(grid)
    lines = [f"{(rows['order'] != 0).sum():,} of {len(rows):,} assets have an order."] * decision.by_asset
    lines += [] if decision.by_asset else [f"Q-values: {q_text(decision.q_values)}."]
    if decision.reasons and not decision.by_asset:
        lines.append(f"What weighed most in its lead over the next best action: {reasons_text(decision.reasons)}.")
    for line in (*lines, f"{decision.stance[0].upper()}{decision.stance[1:]}.", *decision.notes):
        out.print(line, soft_wrap=True)
