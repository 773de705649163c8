"""The keywords of `backtest` and `simulate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from btdqn.errors import SettingsError
from btdqn.feeds.market import Data, Market
from btdqn.settings import COSTS, Settings, suggestion
from btdqn.studies.terms.counts import check_counts


@dataclass(frozen=True, kw_only=True)
class BacktestOptions:
    """Those beside the cost settings, which default to the agent's own."""

    start: Any = None  # of the results; earlier bars warm the features up
    end: Any = None
    in_sample: bool = False  # trade also the bars that the agent has seen, where the data runs past them
    trials: int = 1  # the number of agents or rules that this one was picked from
    benchmark: Any = None  # one of the assets by name, or another source, in place of holding what is traded
    columns: Any = None  # these three as in `read_bars`
    watch: Any = None
    delay: Any = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise SettingsError(f"A backtest has no option {name!r}.{suggestion(name, [*known, *COSTS])}")
        check_counts(trials=given.get("trials", 1))
        return cls(**given)

    @property
    def own_columns(self) -> dict[str, Any]:
        return {"columns": self.columns, "watch": self.watch, "delay": self.delay}

    def market(self, data: Data, settings: Settings, assets: Sequence[str] | None = None) -> Market:
        market = Market.of(data, settings, assets, **self.own_columns)
        market = market if self.end is None else market[: market.row_of(self.end, end=True)]
        return market.against(self.benchmark)
