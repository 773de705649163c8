"""The user's own rules on top of an agent's target: the answers of `adjust`, and the cooldown after a stop."""

import numpy as np

from btdqn.rl_core.trading.account import ASSETS, ENTRY, HOLDING, REFUSED, units_of
from btdqn.rl_core.trading.rules import Rules
from btdqn.rl_core.trading.tasks.allocation import SMALLEST_TRADE
from btdqn.strategies.order_manager import OrderManager


class Overlay:
    """Where `adjust` has resized a position, the agent goes on seeing its own, or half would be halved on each bar."""

    def __init__(self, manager: OrderManager) -> None:
        self._manager, self._account = manager, manager.account
        self._units, self._entries = units_of(self._account), self._account[ASSETS + ENTRY :: 3]
        self._own, self._own_entries = np.full((2, len(self._units)), np.nan)  # NaN where they are the real ones
        self._invested = 0.0  # the share of the equity that the agent's own units were when they were sized

    def show(self) -> None:
        """Put the agent's own positions into the account, for its decision."""
        self._real, self._real_entries = self._units.copy(), self._entries.copy()
        self._holding, resized = self._account[HOLDING], ~np.isnan(self._own)
        self._units[resized] = self._own[resized]
        unheld = resized & (self._own * self._real <= 0)
        self._entries[unheld] = self._own_entries[unheld]

    def forget(self, asset: int) -> None:
        self._own[asset] = np.nan

    def settle(
        self, target: np.ndarray, wanted: np.ndarray | None, close: np.ndarray, equity: float, rules: Rules
    ) -> None:
        """Turn the agent's `target` into what is to be ordered, given what the user `wanted`; None is a veto."""
        shown, real, own = self._units.copy(), self._real, target.copy()
        self._units[:], self._entries[:] = real, self._real_entries
        if wanted is None:
            self._account[HOLDING], target[:] = self._holding, real
            return
        target[:] = np.where(np.isclose(wanted, real, rtol=1e-9, atol=0), real, wanted)
        invested = np.abs(own) @ close / equity if equity > 0 else 0.0
        if not self._invested or (own != shown).any():
            self._invested = min(invested, 1 - rules.headroom)
        elif invested and not np.isnan(self._own).all() and (grows := np.abs(target) > np.abs(real)).any():
            # The equity has not moved with the agent's own units. Less is bought at once, and more is proposed next.
            if (scale := self._invested / invested) < 1:
                own[grows] = _in_lots(own * scale, rules.lot)[grows]
                affordable = np.maximum(np.abs(_in_lots(target * scale, rules.lot)), np.abs(real) * (target * real > 0))
                target[grows] = np.copysign(affordable, target)[grows]
            elif scale > 1 + SMALLEST_TRADE / 4:
                own[grows] = _in_lots(own * scale, rules.lot)[grows]
        self._own_entries = np.where(
            own * shown <= 0, close, np.where(shown * real > 0, self._entries, self._own_entries)
        )
        self._own = np.where(own != target, own, np.nan)


def _in_lots(units: np.ndarray, lot: float) -> np.ndarray:
    return np.trunc(units / lot) * lot if lot else units


class Cooldown:
    """For some bars after the user has reduced a position, the agent does not add to it."""

    def __init__(self, manager: OrderManager) -> None:
        self._manager = manager
        self.waiting: dict[int, tuple[int, float]] = {}  # by asset: the row from which it may again, and the side

    def begin(self, asset: int, side: float, until: int) -> None:
        self.waiting[asset] = until, side

    def expire(self, row: int, holder: bool) -> None:
        """An agent that only holds trades nothing by itself, so it is told to fill its parts again."""
        for asset in [asset for asset, (until, _) in self.waiting.items() if row >= until]:
            del self.waiting[asset]
            if holder and not self._manager.units[asset]:
                self._manager.account[REFUSED] = 1

    def limit(self, target: np.ndarray, spread: bool) -> None:
        """A spread that has lost a leg is closed whole."""
        for asset, (_, side) in self.waiting.items():
            held = self._manager.units[asset]
            if spread and side * held <= 0 and side * target[1 - asset] < 0:
                target[:] = 0.0
            target[asset] = side * min(side * target[asset], max(side * held, 0.0)) + 0.0
