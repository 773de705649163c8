"""A decision as `btdqn decide` and the app tell it."""

from btdqn.escapes import as_csv
from btdqn.feeds.clock import time_name
from btdqn.reports.console import console
from btdqn.reports.terminal import order_text, table, units
from btdqn.studies.deciding.decision import Decision, q_text, reasons_text


def heading(decision: Decision) -> list[str]:
    return [
        f"Orders for the open after the bar of {time_name(decision.time)}",
        f"Equity {decision.equity:,.2f}, of which cash {decision.cash:,.2f}",
    ]


def explanation(decision: Decision) -> list[str]:
    if decision.by_asset:
        lines = [f"{(decision.orders != 0).sum():,} of {len(decision.orders):,} assets have an order."]
    else:
        lines = [f"Q-values: {q_text(decision.q_values)}."]
        if decision.reasons:
            lines.append(f"What weighed most in its lead over the next best action: {reasons_text(decision.reasons)}.")
    return [*lines, f"{decision.stance[0].upper()}{decision.stance[1:]}.", *decision.notes]


def orders_csv(decision: Decision) -> str:
    return as_csv(decision.table.reset_index().assign(time=decision.time))


def print_decision(decision: Decision) -> None:
    headings = ["Asset", "Order", "Close", "Held", "Target", "Weight"]
    assets = decision.table
    if decision.by_asset:
        headings.append("Weighed most")
        assets = assets[(assets["order"] != 0) | (assets["held"] != 0)]
    rows = []
    for one in assets.itertuples():
        order = order_text(one.order) if one.order else "none"
        rows.append([one.Index, order, f"{one.price:,.6g}", units(one.held), units(one.target), f"{one.weight:.1%}"])
        if decision.by_asset:
            rows[-1].append(next(iter(decision.reasons[one.Index]), ""))
    out = console()
    title, account = heading(decision)
    out.print(title, style="bold")
    out.print(account)
    out.print(table(headings, rows))
    for line in explanation(decision):
        out.print(line, soft_wrap=True)
