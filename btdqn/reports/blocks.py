"""What a page is laid out from. All their text is plain, and the template escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from btdqn.reports.charts.drawing import Json


@dataclass(frozen=True)
class Chart:
    title: str
    figure: Json
    caption: str = ""
    size: str = "full"  # of a row: full, half or third
    overview: str = ""  # what it shows while no asset is picked, if one can be
    kind = "chart"


@dataclass(frozen=True)
class Shaded:
    """A table's cell on a background that runs from red at -1 to green at 1."""

    text: str
    shade: float


@dataclass(frozen=True)
class Prose:
    """A cell of words in a table of numbers."""

    text: str


Cell = str | Shaded | Prose


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    size: str = "full"
    words: bool = False  # the cells are text, which is set left and may wrap
    folded: bool = False
    kind = "table"


@dataclass(frozen=True)
class Remarks:
    title: str
    lines: Sequence[str]
    caption: str = ""
    size: str = "full"
    kind: str = "list"  # or code


@dataclass(frozen=True)
class TradeList:
    """Columns of values, which the page sorts and shows a few rows at a time."""

    title: str
    columns: Json
    headings: Mapping[str, str]  # of those whose meaning depends on the task
    caption: str = ""
    zone: str = ""
    size: str = "full"
    kind = "trades"


Block = Chart | Table | Remarks | TradeList
