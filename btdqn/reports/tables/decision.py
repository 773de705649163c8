"""Tables of what the agent would do next and why, and of which inputs matter."""

from collections.abc import Iterator, Sequence

from btdqn.reports.blocks import Block, Cell, Prose, Remarks, Shaded, Table
from btdqn.reports.tables.performance import Summary, written
from btdqn.reports.terminal import counted, is_withheld, order_text, orders_first, units

MOST_ROWS = 15  # that are shown before the rest is unfolded


def latest(summary: Summary) -> Iterator[Block]:
    decision = summary["decision"]
    assets, stance = orders_first(decision), decision["stance"]
    orders = sum(one["order"] != 0 for one in assets)
    lines = ["The verdict is withheld, so mend the data before you act on this."] * is_withheld(summary)
    lines += [f"{stance[:1].upper()}{stance[1:].removesuffix('.')}."] * bool(stance)
    account = f"equity {decision['equity']:,.2f}, of which cash {decision['cash']:,.2f}"
    lines += [f"This is for the run's own account: {account}. For yours, ask btdqn decide.", *decision["notes"]]
    yield Remarks(f"After the bar of {decision['time']}", lines)

    valued, reasoned = (any(one.get(key) not in (None, []) for one in assets) for key in ("value", "reasons"))
    headings = ["", "Order", "Held", "Target", "Price", "Weight", *["Value"] * valued, *["Weighed most"] * reasoned]
    rows: list[list[Cell]] = [
        [one["asset"], order_text(one["order"]), *(units(one[key]) for key in ("held", "target", "price"))]
        + [f"{one['weight']:.2%}", *[written(one.get("value"), "+.3g")] * valued]
        + [Prose("; ".join(f"{own['input']} ({own['effect']:+.3g})" for own in one.get("reasons") or ()))] * reasoned
        for one in assets
    ]
    title = f"{counted(orders, 'order')} for the next open" if orders else "No orders for the next open"
    caption = "In units, the largest order first. Weight is the share of the equity afterwards."
    caption += " Value is what the agent expects of holding an asset." * valued
    yield from _first_and_all(title, "assets", headings, rows, caption)

    size = "half" if decision["q_values"] and decision["reasons"] else "full"
    if values := decision["q_values"]:
        best = sorted(values, key=values.get, reverse=True)[:MOST_ROWS]
        caption = f"The best {len(best)} of {len(values):,} actions." * (len(best) < len(values))
        yield Table("Q-values", ["", "Q-value"], [[name, f"{values[name]:+.4g}"] for name in best], caption, size)
    if reasons := decision["reasons"]:
        effects = _shaded([one["effect"] for one in reasons], "+.3g")
        rows = [[one["input"], effect] for one, effect in zip(reasons, effects, strict=True)]
        caption = "What each added to the lead of the best action over the next."
        yield Table("The inputs that weighed most", ["", "Effect"], rows, caption, size)


def inputs(ranking: Sequence[Summary]) -> Iterator[Table]:
    adds = _shaded([one["adds"] for one in ranking], "+.3%")
    rows: list[list[Cell]] = [
        [one["name"], own, written(one["t"], "+.1f"), "your column" if one["own"] else "built in"]
        for one, own in zip(ranking, adds, strict=True)
    ]
    caption = (
        "The share of the variance of the next bar's return that the forecast explains with that input and not "
        "without it. A t under 2 may well be luck."
    )
    return _first_and_all("What each input adds on unseen bars", "inputs", ["", "Adds", "t", "Kind"], rows, caption)


def _shaded(values: Sequence[float], form: str) -> list[Shaded]:
    largest = max(map(abs, values)) or 1
    return [Shaded(format(value, form), value / largest) for value in values]


def _first_and_all(title: str, what: str, headings: list[str], rows: list[list[Cell]], caption: str) -> Iterator[Table]:
    more = len(rows) > MOST_ROWS
    caption += f" These are the first {MOST_ROWS} of {len(rows):,} {what}; unfold the next table for all." * more
    yield Table(title, headings, rows[:MOST_ROWS], caption)
    if more:
        yield Table(f"All {len(rows):,} {what}", headings, rows, folded=True)
