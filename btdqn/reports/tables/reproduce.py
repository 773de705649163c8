"""Tables of what it takes to repeat a run: its data and its settings."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, fields
from itertools import product
from typing import Any

from btdqn.errors import BtdqnError
from btdqn.feeds.clock import bar_size
from btdqn.reports.blocks import Block, Remarks, Table
from btdqn.reports.tables.performance import Summary
from btdqn.reports.terminal import costs
from btdqn.rl_core.market.assets import listed
from btdqn.settings import Settings
from btdqn.studies.result import Result

DEFAULTS = asdict(Settings())
MEANINGS = {declared.name: declared.metadata["meaning"] for declared in fields(Settings)}
# For the others, `none` turns something off.
AUTOMATIC = {name for name in DEFAULTS if DEFAULTS[name] is None and re.search("By default (?!never)", MEANINGS[name])}


def setting(name: str, value: Any) -> str:
    """As `--set` takes it, unless it is left to be worked out."""
    if value is None:
        return "automatic" if name in AUTOMATIC else "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def walk_forward(summary: Summary) -> dict[str, str]:
    folding = summary.get("folding") or {}
    return {name: "automatic" if value is None else setting(name, value) for name, value in folding.items()}


def zone_of(result: Result) -> str:
    return str(result.equity.index.tz or "none stated")


def data(result: Result) -> Table:
    summary = result.summary
    facts = {
        "Strategy": summary.get("strategy"),
        "Assets": listed(summary["assets"]),
        "Bars judged": f"{summary['bars']:,} of {summary['interval']}",
        "From": summary["start"],
        "To": summary["end"],
        "Time zone": zone_of(result),
        "Costs": costs(summary),
        "Preset": summary.get("preset"),
        "Walk-forward": ", ".join(f"{name}={value}" for name, value in walk_forward(summary).items()),
        "Trials allowed for": summary["trials"],
        "Engine": summary["engine"],
        "btdqn": summary["version"],
    }
    rows = [[name, str(value)] for name, value in facts.items() if value]
    return Table("Data", [], rows, size="half" if summary.get("settings") else "full", words=True)


def settings(result: Result) -> list[Block]:
    values = {name: setting(name, value) for name, value in result.summary["settings"].items()}
    unlike = [name for name, value in values.items() if value != setting(name, DEFAULTS.get(name))]
    automatic, title = _worked_out(result, unlike), "Settings that differ from the defaults"
    chosen = [[name, values[name]] for name in unlike if name not in automatic]
    rows = [
        [name, value + " (automatic)" * (name in automatic), MEANINGS.get(name, "").replace("`", "")]
        for name, value in values.items()
    ]
    return [
        Table(title, [], chosen, size="half", words=True) if chosen else Remarks(title, [], "None.", "half"),
        Table("All settings", [], rows, words=True, folded=True),
    ]


def _worked_out(result: Result, names: list[str]) -> set[str]:
    """An agent keeps its settings as training completed them. Left at their defaults, these come out the same."""
    from btdqn.rl_core.defaults import with_network  # here, since it loads Numba
    from btdqn.rl_core.price_paths import DRAWN_BARS

    summary, found = result.summary, set()
    known = {name: value for name, value in summary["settings"].items() if name in DEFAULTS}
    seconds = bar_size(result.equity.index).total_seconds() if len(result.equity) > 1 else 0.0
    # Those of the first fold and of the last: where agents go on from each other, the first settles the window.
    lengths = {bars or DRAWN_BARS for bars in summary.get("training_bars") or [None]}
    for name, bars in product(known.keys() & names, lengths):
        with suppress(BtdqnError):  # its default clashes with another setting, so it was chosen
            completed = with_network(Settings(**known | {name: DEFAULTS[name]}), len(summary["assets"]), bars, seconds)
            if setting(name, getattr(completed, name)) == setting(name, known[name]):
                found.add(name)
    return found
