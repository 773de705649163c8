"""The terms on which a trained agent, or a strategy, is tested."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from btdqn.errors import SettingsError
from btdqn.settings import Settings, suggestion
from btdqn.studies.market import Data, Market, with_columns_of
from btdqn.studies.terms.counts import check_counts


@dataclass(frozen=True, kw_only=True)
class Terms:
    """The keywords of `backtest` and `simulate`. Costs default to the agent's own."""

    fee: float | None = None
    slippage: float | None = None
    cash: float | None = None
    risk_free: float | None = None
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
            raise SettingsError(f"A backtest has no option {name!r}.{suggestion(name, known)}")
        check_counts(trials=given.get("trials", 1))
        return cls(**given)

    def settings(self, own: Settings) -> Settings:
        costs = {name: getattr(self, name) for name in ("fee", "slippage", "cash", "risk_free")}
        changes = {name: value for name, value in costs.items() if value is not None}
        return own.updated(**changes) if changes else own

    def market(self, data: Data, settings: Settings, assets: Sequence[str] | None = None) -> Market:
        if not isinstance(data, Market):
            data = with_columns_of(data, settings, self.columns, self.watch, self.delay)
        market = Market.of(data, settings, assets)
        market = market if self.end is None else market[: market.row_of(self.end, end=True)]
        return market.against(self.benchmark)
