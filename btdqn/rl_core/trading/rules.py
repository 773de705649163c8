"""A task with its costs and limits, in the form that compiled code takes."""

from typing import NamedTuple

import numpy as np

FLAT = 0  # the first holding of every task
KEEP = -1  # a move that leaves the holding as it is
# In place of an action:
FALLBACK = -1  # do what an agent without evidence does
GREEDY = -2  # take the best one by the values
TABULATED = -3  # take the one that the values list for the account's holding; in a universe, the weights that they list
NO_ACTION = -4  # the episode is over
REWARDS = ("log_return", "pnl", "price_change")
HOLDINGS, BUY_SELL, ALLOCATION = range(3)  # how a task sizes its target: each has a module in tasks/


class Rules(NamedTuple):
    """A limit of 0 is off."""

    sizing: int
    weights: np.ndarray  # (holdings, assets): signed share of the equity in each asset
    turnover: np.ndarray  # (holdings, holdings): share of the equity traded between two holdings
    moves: np.ndarray  # (actions, ...): what each action does, as its sizing reads it
    sequence: np.ndarray  # (assets,): the order in which their orders are sent, and so who is refused if cash runs out
    slots: int  # places that money can be in, which are the first holdings
    legs: int  # assets in one position, to which the limits apply together
    fallback: int  # the holding of an agent without evidence
    fee: float
    own_fee: float  # the one that the agent was made for
    surcharges: np.ndarray  # (assets,): what each pays beyond `fee`
    slippage: float
    price_limit: float
    interest: float
    cost_rate: float  # what the agent believes that trading costs, per unit of turnover
    headroom: float
    patient_headroom: float  # of the first try at a position that is to be held for good
    lot: float
    max_position: float
    max_hold: float
    stop_loss: float
    max_drawdown: float
    drawdown_pause: float
    max_holdings: int
    target_volatility: float  # a bar
    window: int  # bars over which it is measured
    short_cost: float  # of a position over the time that it is expected to be kept; infinite without shorts
    reward: int  # index into REWARDS

    @property
    def terms(self) -> int:
        """Numbers that describe the money in a slot: its share, and its usage of each limit that is on."""
        return 1 + bool(self.max_hold) + bool(self.stop_loss) + bool(self.max_drawdown)


class AllocationRules(Rules):
    """A type of its own, by which compiled code is picked."""

    @property
    def terms(self) -> int:
        return 1  # the limits act on the portfolio, after the network has valued each asset
