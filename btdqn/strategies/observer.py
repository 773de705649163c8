"""What the agent thought, for `cerebro.plot()`."""

import math
from typing import Any

import backtrader as bt

from btdqn.feeds.internals import observed_strategy


class QValues(bt.Observer):
    """Plots a `DQNStrategy`'s target, and its Q-values as shares of their usual spread around their mean.

    `target` is the share of the equity that it means to have in the market, negative when short in the first asset.
    `idle`, `long` and `short` are the actions of `single` and `pairs`; otherwise `long` is the best action or asset.
    """

    lines: Any = ("idle", "long", "short", "target")
    plotinfo = {"plot": True, "subplot": True, "plotymargin": 0.3, "legendloc": "upper left"}
    # Backtrader's panel is too low for a legend of several rows, so one label speaks for all the lines.
    plotlines: dict[str, dict[str, Any]] = {
        "idle": {"color": "grey", "ls": ":", "label": "_nolegend_"},
        "long": {"color": "green", "lw": 1.2, "label": "Q of long; of short, dashed; of idle, dotted. Target: shaded"},
        "short": {"color": "red", "ls": "--", "lw": 1.2, "label": "_nolegend_"},
        "target": {
            "color": "black",
            "lw": 0.6,
            "label": "_nolegend_",
            "_fill_gt": (0, ("green", 0.15)),
            "_fill_lt": (0, ("red", 0.15)),
        },
    }
    plotlines = {name: style | {"_plotvaluetag": False} for name, style in plotlines.items()}  # they would overlap

    _spread, _count = 0.0, 0

    def next(self) -> None:
        strategy = observed_strategy(self)
        q = getattr(strategy, "q_values", None)
        if not q:
            return
        if strategy.schedule[0][1].task.universe:  # whose values are those of the assets, against not holding them
            q = {"flat": 0.0, "long": max(q.values())}
        mean = sum(q.values()) / len(q)
        self._count += 1
        self._spread += (max(q.values()) - min(q.values()) - self._spread) / self._count
        shown = {name.split()[0]: value for name, value in q.items()}
        first, *rest = q.values()
        if "long" not in shown:
            shown = {"flat": first, "long": max(rest)}
        for line, value in (
            (self.lines.idle, shown.get("flat", shown.get("keep", math.nan))),
            (self.lines.long, shown["long"]),
            (self.lines.short, shown.get("short", math.nan)),
        ):
            line[0] = (value - mean) / (self._spread or 1.0)
        values = [
            units * feed.close[0] for units, feed in zip(strategy.target.values(), strategy.traded_feeds, strict=True)
        ]
        equity = strategy.broker.getvalue()
        self.lines.target[0] = math.copysign(sum(map(abs, values)), values[0] or 1) / equity if equity > 0 else 0.0
