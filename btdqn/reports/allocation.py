"""A universe in a report: its largest holdings by name and the rest as one, its exposure, and what each asset added."""

from collections.abc import Sequence

import pandas as pd

from btdqn.reports import drawing, thinning
from btdqn.reports.blocks import Shaded, Table
from btdqn.reports.drawing import NUMBER, PERCENT, Panel, line
from btdqn.studies.result import Result

MOST_NAMED = len(drawing.COLOURS)  # in a chart
EXTREMES = 10  # the best assets in the table, and as many of the worst
OTHERS = "#c5cbd6"


def panels(result: Result) -> list[Panel]:
    """The layers add up to the exposure: long above zero and short below."""
    weights = result.weights
    sizes = weights.abs().mean()
    named = list(weights) if len(sizes) <= MOST_NAMED else sizes[sizes > 0].nlargest(MOST_NAMED).index.tolist()
    others = sizes.index[(sizes > 0) & ~sizes.index.isin(named)]
    areas = []
    for side, shares in (("long", weights.clip(lower=0)), ("short", weights.clip(upper=0))):
        if side == "short" and not shares.any(axis=None):
            continue
        shares, first = thinning.merged(shares, drawing.MOST_STEPS), side == "long"
        areas += [drawing.layer(shares[name], name, n, side, showlegend=first) for n, name in enumerate(named)]
        if len(others):
            rest = drawing.layer(shares[others].sum(axis=1), _others(others), 0, side, showlegend=first)
            areas.append(rest | {"fillcolor": OTHERS, "fillpattern": {}, "line": rest["line"] | {"color": OTHERS}})
    count = line((result.positions != 0).sum(axis=1), "Assets held", {"color": drawing.INK, "shape": "hv", "width": 1})
    return [
        Panel("Share of equity", areas, PERCENT | {"autorangeoptions": {"include": 1}}, 260),
        Panel("Assets held", [count | {"showlegend": False}], NUMBER | {"rangemode": "tozero", "nticks": 4}, 100),
    ]


def contributions(result: Result) -> Table:
    held = result.positions != 0
    added = pd.Series(result.summary["contributions"])[held.any()].sort_values(ascending=False)
    groups = [(name, [name]) for name in added.index]
    if len(groups) > 2 * EXTREMES + 1:
        between = list(added.index[EXTREMES:-EXTREMES])
        groups[EXTREMES:-EXTREMES] = [(_others(between), between)]
    rows = [
        [
            label,
            Shaded(f"{added[names].sum():+,.1%}", added[names].mean() / (added.abs().max() or 1)),
            f"{result.weights[names].sum(axis=1).mean():.1%}",
            f"{held[names].any(axis=1).mean():.0%}",
        ]
        for label, names in groups
    ]
    caption = "Profit after costs, as a share of the starting cash, so the rows add up to the return."
    if never := int((~held.any()).sum()):
        caption += f" Assets that it never held: {never:,}."
    return Table("What each asset added", ["", "Added", "Mean weight", "Bars held"], rows, caption)


def _others(names: Sequence[str]) -> str:
    return f"{len(names):,} other{'s' * (len(names) > 1)}"
