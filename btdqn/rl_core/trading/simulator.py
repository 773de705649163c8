"""Backtrader's broker in compiled arithmetic, run over many episodes at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.panel import CLOSE, DAY, DELISTED, LISTED, OPEN, Panel
from btdqn.rl_core.trading.account import CASH, ENTRY, HALTED, REFUSED, UNITS, cell, equity_of, mark_to_market
from btdqn.rl_core.trading.orders import REDUCTIONS, fills_at_open, orders_for
from btdqn.rl_core.trading.rules import NO_ACTION, Rules
from btdqn.rl_core.trading.tasks.actions import act, afterstates_of, exposure_of, target_of

RUIN = 1e-3  # the share of its equity that a ruined account counts as keeping, so that its log reward is finite


@compiled
def growth(before: float, after: float) -> float:
    return np.log(max(after / before, RUIN)) if before > 0 and after != before else 0.0


@compiled
def step(market: tuple, row: int, account: np.ndarray, room: tuple, log: np.ndarray, count: int) -> tuple[float, int]:
    """Send the orders for the target in `room` at the close of bar `row`, and return the reward at the next close.

    Where `log` has room, each order is logged there, from `count` on, as (row, asset, size, price); a refused one
    has no price. The new count is returned too.
    """
    (rules, bars, days, tradable, status), target, orders = market, room[0], room[1]
    close, bar = bars[row, CLOSE], bars[row + 1]
    before = equity_of(account, close)
    trades = orders_for(account, target, orders)
    moved = 0.0
    for asset in range(len(close)):
        units = account[cell(asset, UNITS)]
        moved += np.sign(units) * (bar[OPEN, asset] - close[asset])
        if units < 0 and status[row + 1, asset] == LISTED:  # the interest of a halt is due when it ends
            last = row
            while last > 0 and status[last, asset] != LISTED:
                last -= 1
            account[CASH] += (days[row + 1] - days[last]) * (rules.interest / 365) * units * account[cell(asset, ENTRY)]

    for kind in range(len(orders) if trades else 0):
        for asset in rules.sequence:
            units, size = account[cell(asset, UNITS)], orders[kind, asset]
            if size == 0:
                continue
            if status[row, asset] == DELISTED:
                price = close[asset]
            elif tradable[row + 1, asset] and fills_at_open(size, bar[OPEN, asset], close[asset], rules.price_limit):
                price = bar[OPEN, asset] * (1 + np.sign(size) * rules.slippage)
            else:  # the order lapses, and the next decision sizes anew
                account[REFUSED] = 1
                continue
            cash = account[CASH] - size * price - abs(size) * price * (rules.fee + rules.surcharges[asset])
            if kind != REDUCTIONS and cash < 0:
                account[REFUSED], price = 1, np.nan
            else:
                account[CASH], account[cell(asset, UNITS)] = cash, units + size
                if kind != REDUCTIONS:
                    account[cell(asset, ENTRY)] = (account[cell(asset, ENTRY)] * units + size * price) / (units + size)
                moved -= (rules.fee + rules.slippage) * price
            if count < len(log):
                log[count, 0], log[count, 1], log[count, 2], log[count, 3] = row + 1, asset, size, price
                count += 1

    after = mark_to_market(rules, account, bar[CLOSE])
    if rules.reward == 0:
        return growth(before, after), count
    if rules.reward == 1:
        return after - before, count
    for asset in range(len(close)):
        moved += np.sign(account[cell(asset, UNITS)]) * (bar[CLOSE, asset] - bar[OPEN, asset])
    return moved, count


@compiled
def _rollout(market: tuple, plan: tuple, values: np.ndarray, floor: float, out: tuple, room: tuple) -> int:
    (rows, accounts, actions), (trail, rewards, log) = plan, out
    rules, bars = market[0], market[1]
    count = len(log) * 0  # a literal 0 would compile `step` a second time
    for episode in range(len(rows)):
        account = accounts[episode]
        for index in range(actions.shape[1]):
            row = rows[episode] + index
            for part in range(len(account)):
                trail[episode, index, part] = account[part]
            if floor >= 0 and (account[HALTED] > 0 or equity_of(account, bars[row, CLOSE]) < floor):
                actions[episode, index] = NO_ACTION
                account[HALTED] = 1
                continue
            actions[episode, index] = act(
                rules, account, bars[: row + 1], bars[row, CLOSE], actions[episode, index], values[episode, index], room
            )
            rewards[episode, index], count = step(market, row, account, room, log, count)
    return count


@compiled
def _branch(market: tuple, plan: tuple, gamma: float, from_open: bool, out: tuple, room: tuple) -> None:
    bars, (rows, accounts, actions), (after, rewards, discounts, log) = market[1], plan, out
    for sample in range(len(rows)):
        start, gap = accounts[sample], 0.0
        if from_open:
            gap = growth(equity_of(start, bars[rows[sample], CLOSE]), equity_of(start, bars[rows[sample] + 1, OPEN]))
        for branch in range(actions.shape[1]):
            account, row = after[sample, branch], rows[sample]
            for part in range(len(account)):
                account[part] = start[part]
            total, discount = -gap, 1.0
            for action in actions[sample, branch]:
                if action != NO_ACTION:
                    target_of(market[0], account, bars[row, CLOSE], action, room[0])
                    total += discount * step(market, row, account, room, log, len(log))[0]
                    discount *= gamma
                    row += 1
            if from_open:
                total += discount * growth(
                    equity_of(account, bars[row, CLOSE]), equity_of(account, bars[row + 1, OPEN])
                )
            rewards[sample, branch], discounts[sample, branch] = total, 0.0 if account[HALTED] > 0 else discount


@compiled
def _exposures(market: tuple, rows: np.ndarray, accounts: np.ndarray, out: np.ndarray) -> None:
    for index, row in enumerate(rows):
        exposure_of(market[0], accounts[index], market[1][row, CLOSE], out[index])


@compiled
def _afterstates(market: tuple, rows: np.ndarray, accounts: np.ndarray, target: np.ndarray, out: np.ndarray) -> None:
    for index, row in enumerate(rows):
        afterstates_of(market[0], accounts[index], market[1][row, CLOSE], target, out[index])


@dataclass(frozen=True)
class Rollout:
    accounts: np.ndarray  # (episodes, steps, account): as each step found it
    actions: np.ndarray  # (episodes, steps)
    rewards: np.ndarray  # (episodes, steps)
    orders: np.ndarray  # (orders, 4): row, asset, size, price; only where asked for

    @classmethod
    def joined(cls, rollouts: list["Rollout"]) -> "Rollout":
        """Rollouts that follow one another, as one."""
        steps = (
            np.hstack([getattr(rollout, part) for rollout in rollouts]) for part in ("accounts", "actions", "rewards")
        )
        return cls(next(steps), next(steps), next(steps), np.vstack([rollout.orders for rollout in rollouts]))


@dataclass(frozen=True)
class Simulator:
    """One market under one set of rules. A `row` is the bar at whose close an account acts."""

    rules: Rules
    prices: Panel

    @cached_property
    def _market(self) -> tuple:
        return self.rules, self.prices.bars, self.prices.times // DAY, self.prices.tradable, self.prices.status

    @cached_property
    def _scratch(self) -> tuple[np.ndarray, ...]:
        return scratch(self.rules)

    def rollout(
        self,
        rows: np.ndarray,
        accounts: np.ndarray,
        actions: np.ndarray,
        values: np.ndarray | None = None,
        *,
        floor: float = -1.0,
        log: bool = False,
    ) -> Rollout:
        """Step each account, in place, through its row of `actions`.

        GREEDY takes the best action by `values` (episodes, steps, exposure). With a `floor` of 0 or more, an episode
        ends once its account is halted or worth less than that.
        """
        actions = np.array(actions, dtype=np.int64, order="C")
        values = np.empty((*actions.shape, 0)) if values is None else np.ascontiguousarray(values, dtype=np.float64)
        trail, rewards = np.empty((*actions.shape, accounts.shape[1])), np.zeros(actions.shape)
        orders = np.empty((2 * actions.size * len(self.prices.names) * log, 4))
        count = _rollout(
            self._market, (rows, accounts, actions), values, floor, (trail, rewards, orders), self._scratch
        )
        return Rollout(trail, actions, rewards, orders[:count].copy())

    def branch(
        self, rows: np.ndarray, accounts: np.ndarray, actions: np.ndarray, gamma: float, *, from_open: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Play out each sequence in `actions` (samples, branches, steps) from a copy of its sample's account.

        Returns the accounts after them, their discounted rewards, and the discount on what follows. `from_open`
        moves the gap between a close and the next open from the action that finds it to the one that was exposed to it.
        """
        after = np.empty((*actions.shape[:2], accounts.shape[1]))
        rewards, discounts = np.empty(actions.shape[:2]), np.empty(actions.shape[:2])
        out = after, rewards, discounts, np.empty((0, 4))
        _branch(self._market, (rows, accounts, actions), gamma, from_open, out, self._scratch)
        return out[:3]

    def exposures(self, rows: np.ndarray, accounts: np.ndarray) -> np.ndarray:
        """(accounts, exposure)"""
        out = np.empty((len(rows), self.rules.slots * self.rules.terms))
        _exposures(self._market, rows, accounts, out)
        return out

    def afterstates(self, rows: np.ndarray, accounts: np.ndarray) -> np.ndarray:
        """(accounts, actions, exposure + 1): after each action, and minus its cost."""
        target, _, afterstates, _ = self._scratch
        out = np.empty((len(rows), *afterstates.shape))
        _afterstates(self._market, rows, accounts, target, out)
        return out


def scratch(rules: Rules) -> tuple[np.ndarray, ...]:
    """Room for one decision: its target, orders, afterstates and Q-values."""
    actions, assets = len(rules.moves), rules.weights.shape[1]
    afterstates = np.zeros((actions, rules.slots * rules.terms + 1))
    return np.zeros(assets), np.zeros((3, assets)), afterstates, np.zeros(actions)
