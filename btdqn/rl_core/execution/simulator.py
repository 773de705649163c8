"""Steps and fills, run over many episodes at once."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from btdqn.rl_core.execution.fills import FILL, fill_orders
from btdqn.rl_core.execution.step import step
from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.panel import CLOSE, OPEN, Panel, Tape
from btdqn.rl_core.portfolio.account import Account, copied, count_bar, equity_of, one_of
from btdqn.rl_core.portfolio.actions import afterstates_of, exposure_of
from btdqn.rl_core.portfolio.costs import Costs, cost_rate
from btdqn.rl_core.portfolio.limits import mark_to_market
from btdqn.rl_core.portfolio.rules import NO_ACTION, REWARDS, Forecast, Rules, Scratch

RUIN = 1e-3  # the share of its equity that a ruined account counts as keeping, so that its log reward is finite
LOG_RETURN, PNL, PRICE_CHANGE = range(len(REWARDS))


class Rollout(NamedTuple):
    accounts: Account  # (episodes, steps + 1): as each step found it, and as the last one left it
    actions: np.ndarray  # (episodes, steps)
    rewards: np.ndarray  # (episodes, steps)
    fills: np.ndarray  # records of FILL, where they were asked for

    @property
    def last(self) -> Account:
        return self.accounts.map(lambda part: part[:, -1].copy())

    @classmethod
    def joined(cls, rollouts: Sequence["Rollout"]) -> Self:
        """Rollouts that follow one another, as one."""
        trails = [rollouts[0].accounts, *(rollout.accounts.at(np.s_[:, 1:]) for rollout in rollouts[1:])]
        return cls(
            Account._make(np.concatenate(parts, axis=1) for parts in zip(*trails, strict=True)),
            np.hstack([rollout.actions for rollout in rollouts]),
            np.hstack([rollout.rewards for rollout in rollouts]),
            np.concatenate([rollout.fills for rollout in rollouts]),
        )


class Branches(NamedTuple):
    """Each part is (samples, branches)."""

    accounts: Account  # after the actions
    rewards: np.ndarray  # discounted
    discounts: np.ndarray  # on what follows


class Simulator:
    """One market under one set of rules and costs. A `row` is the bar at whose close an account acts."""

    def __init__(self, rules: Rules, costs: Costs, prices: Panel) -> None:
        self.rules = rules
        self.costs = costs
        self.prices = prices
        self._market = rules, costs, prices.tape
        self._scratch = Scratch.of(rules)

    def rollout(
        self,
        rows: np.ndarray,
        accounts: Account,
        actions: np.ndarray,
        forecast: Forecast | None = None,
        *,
        floor: float = -1.0,
        log: bool = False,
    ) -> Rollout:
        """Step a copy of each account through its row of `actions`. `forecast` has a row for each of those in turn.

        With a `floor` of 0 or more, an episode ends once its account is halted or worth less than that.
        """
        actions = np.array(actions, dtype=np.int64, order="C")
        episodes, steps = actions.shape
        trail = Account.batch(episodes * (steps + 1), len(self.prices.names))
        fills = np.empty(2 * len(self.prices.names) * (actions.size if log else 1), FILL)
        rollout = Rollout(trail, actions, np.zeros(actions.shape), fills)
        forecast = forecast or Forecast.of(np.empty((actions.size, 0)))
        count = _rollout(*self._market, rows, accounts, forecast, floor, log, self._scratch, rollout)
        trail = trail.map(lambda part: part.reshape(episodes, steps + 1, *part.shape[1:]))
        return rollout._replace(accounts=trail, fills=fills[:count].copy())

    def branch(
        self, rows: np.ndarray, accounts: Account, actions: np.ndarray, gamma: float, from_open: bool
    ) -> Branches:
        """Play out each sequence in `actions` (samples, branches, steps) from a copy of its sample's account.

        The accounts that come back are one flat batch. `from_open` moves the gap between a close and the next open
        from the action that finds it to the one that was exposed to it.
        """
        shape = actions.shape[:2]
        branches = Branches(
            Account.batch(shape[0] * shape[1], len(self.prices.names)), np.empty(shape), np.empty(shape)
        )
        nothing = Forecast.of(np.empty((1, 0)))
        fills = np.empty(2 * len(self.prices.names), FILL)
        _branch(*self._market, rows, accounts, actions, nothing, gamma, from_open, self._scratch, fills, branches)
        return branches

    def exposures(self, rows: np.ndarray, accounts: Account) -> np.ndarray:
        """(accounts, exposure)"""
        out = np.empty((len(rows), self.rules.slots * self.rules.terms))
        _exposures(self.rules, self.prices.bars, rows, accounts, out)
        return out

    def afterstates(self, rows: np.ndarray, accounts: Account) -> np.ndarray:
        """(accounts, actions, exposure + 1): after each action, and minus its cost."""
        out = np.empty((len(rows), *self._scratch.afterstates.shape))
        _afterstates(*self._market, rows, accounts, self._scratch.target, out)
        return out


@compiled
def _growth(before: float, after: float) -> float:
    return np.log(max(after / before, RUIN)) if before > 0 and after != before else 0.0


@compiled
def _gap(tape: Tape, row: int, account: Account) -> float:
    """The growth from a close to the next open."""
    return _growth(equity_of(account, tape.bars[row, CLOSE]), equity_of(account, tape.bars[row + 1, OPEN]))


@compiled
def _next_bar(
    rules: Rules, costs: Costs, tape: Tape, row: int, account: Account, orders: np.ndarray, fills: np.ndarray
) -> tuple[float, int]:
    """Fill the orders of `row`, and mark the account to the next close. Returns the reward and the number of fills."""
    before = equity_of(account, tape.bars[row, CLOSE])
    moved = _price_change(account, tape.bars[row, CLOSE], tape.bars[row + 1, OPEN])
    count = fill_orders(costs, tape, row, account, orders, rules.sequence, fills)
    count_bar(account)
    after = mark_to_market(rules.limits, account, tape.bars[row + 1, CLOSE])
    if rules.reward == LOG_RETURN:
        return _growth(before, after), count
    if rules.reward == PNL:
        return after - before, count
    for fill in fills[:count]:
        if not np.isnan(fill.price):
            moved -= cost_rate(costs, row, fill.asset) * fill.price
    return moved + _price_change(account, tape.bars[row + 1, OPEN], tape.bars[row + 1, CLOSE]), count


@compiled
def _price_change(account: Account, earlier: np.ndarray, later: np.ndarray) -> float:
    change = 0.0
    for asset, units in enumerate(account.units):
        change += np.sign(units) * (later[asset] - earlier[asset])
    return change


@compiled
def _rollout(
    rules: Rules,
    costs: Costs,
    tape: Tape,
    rows: np.ndarray,
    accounts: Account,
    forecast: Forecast,
    floor: float,
    log: bool,
    scratch: Scratch,
    out: Rollout,
) -> int:
    steps = out.actions.shape[1]
    logged = 0
    for episode in range(len(rows)):
        place = episode * (steps + 1)
        copied(accounts, episode, out.accounts, place)
        for number in range(steps):
            row = rows[episode] + number
            close = tape.bars[row, CLOSE]
            account = copied(out.accounts, place + number, out.accounts, place + number + 1)
            if floor >= 0 and (account.state.halted or equity_of(account, close) < floor):
                out.actions[episode, number] = NO_ACTION
                account.state.halted = 1
                continue
            action = out.actions[episode, number]
            action = step(rules, costs, tape, row, close, account, action, forecast, episode * steps + number, scratch)
            reward, count = _next_bar(rules, costs, tape, row, account, scratch.orders, out.fills[logged:])
            out.actions[episode, number] = action
            out.rewards[episode, number] = reward
            if log:
                logged += count
    return logged


@compiled
def _branch(
    rules: Rules,
    costs: Costs,
    tape: Tape,
    rows: np.ndarray,
    accounts: Account,
    actions: np.ndarray,
    nothing: Forecast,
    gamma: float,
    from_open: bool,
    scratch: Scratch,
    fills: np.ndarray,
    out: Branches,
) -> None:
    index = len(nothing.values) - 1  # a literal 0 would compile `step` a second time
    for sample in range(len(rows)):
        gap = _gap(tape, rows[sample], one_of(accounts, sample)) if from_open else 0.0
        for branch in range(actions.shape[1]):
            account = copied(accounts, sample, out.accounts, sample * actions.shape[1] + branch)
            row = rows[sample]
            total = -gap
            discount = 1.0
            for action in actions[sample, branch]:
                if action != NO_ACTION:
                    step(rules, costs, tape, row, tape.bars[row, CLOSE], account, action, nothing, index, scratch)
                    total += discount * _next_bar(rules, costs, tape, row, account, scratch.orders, fills)[0]
                    discount *= gamma
                    row += 1
            if from_open:
                total += discount * _gap(tape, row, account)
            out.rewards[sample, branch] = total
            out.discounts[sample, branch] = 0.0 if account.state.halted else discount


@compiled
def _exposures(rules: Rules, bars: np.ndarray, rows: np.ndarray, accounts: Account, out: np.ndarray) -> None:
    for index, row in enumerate(rows):
        exposure_of(rules, bars[row, CLOSE], one_of(accounts, index), out[index])


@compiled
def _afterstates(
    rules: Rules, costs: Costs, tape: Tape, rows: np.ndarray, accounts: Account, target: np.ndarray, out: np.ndarray
) -> None:
    for index, row in enumerate(rows):
        afterstates_of(rules, costs, row, tape.bars[row, CLOSE], one_of(accounts, index), target, out[index])
