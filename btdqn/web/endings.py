"""How each kind of job ends: a `message` for programs, and what is `shown` on the page."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from btdqn.feeds.clock import time_name
from btdqn.feeds.loader import load
from btdqn.feeds.quality import check_market
from btdqn.reports.report import verdict_in_full, verdicts
from btdqn.reports.terminal import WARNING, extent

if TYPE_CHECKING:
    from btdqn.studies.deciding.decision import Decision

ROWS = 3  # that a check shows at each end
SEGMENTS = 150  # two points each, for a chart some 300 pixels wide


def told(lines: Sequence[str], **more: Any) -> dict[str, Any]:
    shown = [{"tone": "wary" if line.startswith(WARNING) else "", "text": line} for line in lines]
    return {"message": "\n".join(lines), "shown": {"lines": shown, **more}}


def judged(summary: dict[str, Any]) -> dict[str, Any]:
    lines = [{"tone": tone, "headline": headline, "text": detail} for tone, headline, detail in verdicts(summary)]
    return {"message": verdict_in_full(summary), "shown": {"lines": lines}}


def decided(decision: "Decision") -> dict[str, Any]:
    from btdqn.reports.decision import explanation, heading, orders_csv  # it loads torch, which the server does without

    lines = [*heading(decision), *explanation(decision)]
    return told(lines, csv=orders_csv(decision)) | {"decision": decision.as_dict()}


def checked(market: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    assets = check_market(load(market))
    lines = []
    previews = []
    for one in assets:
        own = [f"{one['name']}: {extent(one)}.", *one["notes"], *one["warnings"]]
        lines += own
        previews.append(_preview(market[one["name"]]) | {"lines": own})
    ending = told(assets.summary, previews=previews)
    return ending | {"message": "\n".join(assets.summary or lines), "assets": assets}


def _preview(bars: pd.DataFrame) -> dict[str, Any]:
    ends = [bars] if len(bars) <= 2 * ROWS else [bars.head(ROWS), bars.tail(ROWS)]
    ends = [end.astype(object).where(end.notna(), None) for end in ends]  # a watched series may begin later
    return {
        "columns": ["time", *bars.columns],
        "rows": [[[time_name(time), *values] for time, *values in end.itertuples()] for end in ends],
        "outline": _outline(bars["close"].to_numpy()),
    }


def _outline(closes: np.ndarray) -> list[tuple[int, float]]:
    """Rows and their closes. Each segment keeps its lowest and highest, so that one bad tick still shows."""
    segments = np.array_split(np.arange(len(closes)), min(SEGMENTS, len(closes)))
    extremes = {int(rows[pick(closes[rows])]) for rows in segments for pick in (np.argmin, np.argmax)}
    return [(row, float(f"{closes[row]:.6g}")) for row in sorted(extremes | {0, len(closes) - 1})]
