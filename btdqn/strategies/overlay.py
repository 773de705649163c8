"""The user's own rules on top of an agent's target: the answers of `adjust`, and the cooldown after a stop."""

import numpy as np

from btdqn.rl_core.portfolio.allocation import SMALLEST_TRADE
from btdqn.rl_core.trader import Trader
from btdqn.strategies.order_manager import OrderManager

TOP_UP = 1 + SMALLEST_TRADE / 4  # a position that is short of its size by less is left as it is


class Overlay:
    """Where a rule has resized a position, the agent goes on seeing its *own*, or half would be halved on each bar."""

    def __init__(self, manager: OrderManager) -> None:
        self._manager = manager
        self._state = manager.account.state
        self._units = manager.account.units
        self._entries = manager.account.entry
        self._own, self._own_entries = np.full((2, len(self._units)), np.nan)  # NaN where they are the real ones
        self._invested = 0.0  # the share of the equity that its own units were when it last traded
        self.cooling: dict[int, tuple[int, float]] = {}  # by asset: the row from which a side may grow again, and which
        self.is_active = False  # whether anything is resized or cooling down

    def follow_foreign_orders(self, until: int, close: np.ndarray) -> None:
        """The agent keeps what the user's orders have left. What they have sold cools down until that row."""
        while self._manager.foreign:
            asset, before = self._manager.foreign.popitem()
            kept = self._manager.units[asset] / before if before else np.nan
            self._own[asset] *= kept if kept > 0 else np.nan
            if kept < 1:
                self.cooling[asset] = until, np.sign(before)
            if kept <= 0:  # or equal parts would go on without this one
                self._state["refused"] = True
                self._manager.account.pending[asset] = before * close[asset]

    def show(self) -> None:
        """Put the agent's own positions into the account, for its decision."""
        self._real = self._units.copy()
        self._real_entries = self._entries.copy()
        self._holding = self._state["holding"]
        resized = ~np.isnan(self._own)
        self._units[resized] = self._own[resized]
        unheld = resized & (self._own * self._real <= 0)
        self._entries[unheld] = self._own_entries[unheld]

    def cooled(self, wanted: np.ndarray, row: int, spread: bool) -> np.ndarray:
        """The units without any addition to a side that is cooling down. A spread that has lost a leg is closed."""
        self.cooling = {asset: (until, side) for asset, (until, side) in self.cooling.items() if row < until}
        for asset, (_, side) in self.cooling.items():
            left = max(side * self._real[asset], 0.0)
            if side * wanted[asset] > left:
                wanted[slice(None) if spread and not left else asset] = side * left + 0.0
        return wanted

    def settle(
        self, own: np.ndarray, wanted: np.ndarray | None, close: np.ndarray, equity: float, trader: Trader
    ) -> np.ndarray:
        """The units to order, given the agent's `own` target and what the rules `wanted`; None is a veto."""
        prices = close / equity if equity > 0 else close * 0  # as shares of the equity
        shown = self._units.copy()
        entries = self._entries.copy()
        self._units[:] = self._real
        self._entries[:] = self._real_entries
        if wanted is None:
            self._state["holding"] = self._holding
            return self._real
        wanted = np.where(np.isclose(wanted, self._real, rtol=1e-9, atol=0), self._real, wanted)
        if not self._invested or (own != shown).any():
            self._invested = min(np.abs(own) @ prices, 1 - trader.agent.rules.headroom)
        elif not np.isnan(self._own).all():
            own, wanted = self._sized_anew(own.copy(), wanted, prices, trader.costs.lot)
        self._own = np.where(own != wanted, own, np.nan)
        self._manager.account.pending[own != wanted] = 0.0  # the agent takes them for made
        self.is_active = bool(self.cooling) or not np.isnan(self._own).all()
        self._own_entries = np.where(own * shown > 0, entries, close)
        return wanted

    def _sized_anew(
        self, own: np.ndarray, wanted: np.ndarray, prices: np.ndarray, lot: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The equity has not moved with the agent's own units, so those of a position that is to grow are rescaled.

        Fewer are ordered at once. More are only proposed on the next bar, since the rule has not allowed them.
        """
        grows = np.abs(wanted) > np.abs(self._real)
        shares = np.abs(own) * prices
        scale = (self._invested - shares[~grows].sum()) / (shares[grows].sum() or np.inf)
        if 0 < scale < 1 or scale > TOP_UP:
            own[grows] = _in_lots(own * scale, lot)[grows]
        if 0 < scale < 1:
            kept = np.abs(self._real) * (wanted * self._real > 0)
            wanted[grows] = np.copysign(np.maximum(np.abs(_in_lots(wanted * scale, lot)), kept), wanted)[grows]
        return own, wanted


def _in_lots(units: np.ndarray, lot: float) -> np.ndarray:
    return np.trunc(units / lot) * lot if lot else units
