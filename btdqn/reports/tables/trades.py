"""The trades' statistics, and their list."""

import pandas as pd

from btdqn.reports.blocks import Table, TradeList
from btdqn.reports.charts.drawing import numbers, times
from btdqn.reports.charts.thinning import notable, windows
from btdqn.reports.tables.performance import Summary, written
from btdqn.studies.result import Result

MOST_TRADES = 5000


def statistics(stats: Summary) -> Table:
    sides = ("", "long_", "short_")
    rows = [
        ["Trades", *(written(stats[f"{side}trades"], ",") for side in sides)],
        ["Won, after costs", *(written(stats[f"{side}win_rate"], ".0%") for side in sides)],
        ["Mean length", f"{stats['mean_bars']:,.1f} bars", "", ""],
        ["Bars in the market", f"{stats['bars_in_market']:,} ({stats['time_in_market']:.0%})", "", ""],
    ]
    caption = "A trade runs from flat to flat in one asset or spread. One that is still open counts at the last close."
    return Table("Trade statistics", ["", "All", "Long", "Short"], rows, caption)


def listed_trades(result: Result) -> pd.DataFrame:
    return notable(result.trades, MOST_TRADES)


def trade_list(result: Result) -> TradeList:
    trades, kept, index = result.trades, listed_trades(result), result.equity.index
    table = kept.join(windows(kept, index))
    columns = {name: _values(own) for name, own in table.items()}
    headings = {"size": "Total units", "entry_price": "Mean entry price", "exit_price": "Mean exit price"}
    caption = (
        "Entry and exit are a trade's first and last fill. Its units are all that it opened on the way, and its "
        "prices the means of its fills, by size; an open trade ends at the last close."
    )
    if not trades["asset"].isin(list(result.bars)).all():  # they are of a spread
        first, second = result.bars
        headings = {"size": "First leg's units", "entry_price": "Entry ratio", "exit_price": "Exit ratio"}
        caption += f" The side and the units are those of {first}, and a ratio is its price over that of {second}."
    caption += " Choose a heading to sort, or an entry time to see that trade's fills on the chart."
    if not trades["interest"].any():
        del columns["interest"]
    if len(kept) < len(trades):
        caption += f" These are the best, the worst and the latest of {len(trades):,}; trades.csv has them all."
    title = "Every trade" if len(kept) == len(trades) else f"{len(kept):,} trades"
    return TradeList(title, columns, headings, caption, str(index.tz or ""))


def _values(column: pd.Series) -> list:
    if column.dtype.kind == "M":
        return times(column)
    return numbers(column) if column.dtype.kind == "f" else column.astype(object).where(column.notna(), None).tolist()
