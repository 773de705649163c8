"""An account: its cash and positions, and all that the agent remembers from one bar to the next."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from btdqn.rl_core.jit import compiled, inlined

TINY = 1e-300  # stands in for the equity of a ruined account, whose exposure no longer matters

STATE = np.dtype(
    [
        ("cash", float),
        ("peak", float),  # the highest equity so far
        ("halted", int),  # bars since a drawdown or ruin stopped it, counting that one; else 0
        ("holding", int),  # which of its task's holdings it has
        ("refused", int),  # whether an order did not fill, so that the holding is sized anew
        ("rebalance", int),  # when equal weights are next restored
    ]
)


class Account(NamedTuple):
    """One account, or with leading axes on every part a batch of them."""

    state: Any  # a record of STATE
    units: np.ndarray  # (assets,): negative in a short
    entry: np.ndarray  # the mean price at which each position was opened
    age: np.ndarray  # bars for which it has been held, signed like the units
    pending: np.ndarray  # money that equal weights have yet to put into an asset, or to take out

    @classmethod
    def batch(cls, count: int, assets: int, cash: float = 0.0) -> Self:
        state = np.zeros(count, STATE)
        state["cash"] = state["peak"] = cash
        return cls(state, *np.zeros((4, count, assets)))

    @classmethod
    def new(cls, assets: int, cash: float = 0.0) -> Self:
        return cls.batch(1, assets, cash).at(0)

    def map(self, function: Callable[[Any], Any]) -> Self:
        return type(self)(*map(function, self))

    def at(self, index: Any) -> Self:
        """Some accounts of a batch, indexed as an array is."""
        return self.map(lambda part: part[index])

    def repeated(self, count: int = 1) -> Self:
        """A batch of copies of one account."""
        return self.map(lambda part: np.array([part] * count))

    def flattened(self) -> Self:
        """A batch with one leading axis."""
        return self.map(lambda part: part.reshape(self.state.size, *part.shape[self.state.ndim :]))

    def equity(self, close: np.ndarray) -> Any:
        return self.state["cash"] + (self.units * close).sum(axis=-1)

    def as_dict(self, names: Sequence[str]) -> dict[str, Any]:
        """For JSON. An asset that is neither held nor pending is left out."""
        table = np.column_stack(self[1:]).tolist()
        positions = {
            names[asset]: dict(zip(self._fields[1:], table[asset], strict=True))
            for asset in np.flatnonzero((self.units != 0) | (self.pending != 0)).tolist()
        }
        return dict(zip(STATE.names or (), self.state.item(), strict=True)) | {"positions": positions}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], names: Sequence[str]) -> Self:
        account = cls.new(len(names))
        for field in STATE.names or ():
            account.state[field] = saved[field]
        for asset, name in enumerate(names):
            for field, value in saved["positions"].get(name, {}).items():
                getattr(account, field)[asset] = value
        return account


@inlined
def one_of(batch: Account, index: int) -> Account:
    return Account(batch.state[index], batch.units[index], batch.entry[index], batch.age[index], batch.pending[index])


@inlined
def copied(source: Account, index: int, batch: Account, place: int) -> Account:
    """Copy an account from one batch to a place in another, and return the copy."""
    batch.state[place] = source.state[index]
    for asset in range(batch.units.shape[1]):
        batch.units[place, asset] = source.units[index, asset]
        batch.entry[place, asset] = source.entry[index, asset]
        batch.age[place, asset] = source.age[index, asset]
        batch.pending[place, asset] = source.pending[index, asset]
    return one_of(batch, place)


@compiled
def equity_of(account: Account, prices: np.ndarray) -> float:
    value = account.state.cash
    for asset in range(len(prices)):
        value += account.units[asset] * prices[asset]
    return value


@compiled
def kept_of(held: float, wanted: float) -> float:
    """The part of a position that stays as it is."""
    if held * wanted <= 0:
        return 0.0
    return held if abs(held) < abs(wanted) else wanted


@compiled
def count_bar(account: Account) -> None:
    """Add a bar to the age of each position, and to a halt."""
    for asset in range(len(account.units)):
        side = np.sign(account.units[asset])
        account.age[asset] = account.age[asset] + side if account.age[asset] * side > 0 else side
    if account.state.halted:
        account.state.halted += 1
