"""How an agent sizes its target, in the form that compiled code takes."""

from typing import NamedTuple, Self

import numpy as np

from btdqn.rl_core.jit import compiled
from btdqn.rl_core.market.preprocessing import Preprocessing
from btdqn.rl_core.portfolio.costs import Costs, cost_rate
from btdqn.rl_core.portfolio.limits import Limits
from btdqn.rl_core.portfolio.tasks import ALLOCATION, HOLDINGS, ActionSpace
from btdqn.settings import Settings

# In place of an action:
FALLBACK = -1  # do what an agent without evidence does
GREEDY = -2  # take the best one by the values
TABULATED = -3  # take the one that the values list for the account's holding; in a universe, the weights that they list
NO_ACTION = -4  # the episode is over
REWARDS = ("log_return", "pnl", "price_change")
SWITCH = 2.5  # times the cost rate: a switch pays twice, and may close a position that has grown


class Rules(NamedTuple):
    sizing: int
    weights: np.ndarray  # (holdings, assets): signed share of the equity in each asset
    turnover: np.ndarray  # (holdings, holdings): share of the equity traded between two holdings
    moves: np.ndarray  # (actions, ...): what each action does, as its sizing reads it
    sequence: np.ndarray  # (assets,): the order in which their orders are sent, and so who is refused if cash runs out
    slots: int  # places that money can be in, which are the first holdings
    legs: int  # assets in one position, to which the limits apply together
    fallback: int  # the holding of an agent without evidence
    limits: Limits
    usual_rate: float  # the cost of trading that the agent was made for
    learned_rate: float  # the one that it learned with
    headroom: float
    first_headroom: float  # of the first try at a position that is to be held for good
    short_cost: float  # of a position over the time that it is expected to be kept; infinite without shorts
    reward: int  # index into REWARDS

    @staticmethod
    def of(settings: Settings, space: ActionSpace, fit: Preprocessing) -> "Rules":
        usual_rate = settings.fee + fit.slippage
        short_cost = settings.interest / fit.bars_a_year / (1 - settings.discount)
        return (AllocationRules if space.sizing == ALLOCATION else Rules)(
            sizing=space.sizing,
            weights=space.weights,
            turnover=np.abs(space.weights[:, None] - space.weights).sum(2),
            moves=np.array(list(space.actions.values()), dtype=np.int64),
            sequence=np.arange(space.weights.shape[1]) if space.sequence is None else space.sequence,
            slots=space.slots,
            legs=space.legs,
            fallback=space.fallback,
            limits=Limits.of(settings, fit.bars_a_year),
            usual_rate=usual_rate,
            learned_rate=settings.training_fee + fit.slippage,
            headroom=fit.gap + SWITCH * usual_rate,
            first_headroom=fit.gap / (4 if settings.headroom is None else 1) + SWITCH * usual_rate,
            short_cost=short_cost if settings.short else np.inf,
            reward=REWARDS.index(settings.reward),
        )

    @property
    def terms(self) -> int:
        """Numbers that describe the money in a slot: its share, and its usage of each limit that is on."""
        return 1 + bool(self.limits.max_hold) + bool(self.limits.stop_loss) + bool(self.limits.max_drawdown)

    def choosing_among(self, weights: np.ndarray) -> Self:
        """The same headroom, for a rule without limits whose actions are the rows of `weights`."""
        return self._replace(
            sizing=HOLDINGS,
            weights=weights,
            moves=np.arange(len(weights))[:, None],
            fallback=len(weights) - 1,
            limits=self.limits._replace(max_hold=0.0, stop_loss=0.0, max_drawdown=0.0),
        )


class AllocationRules(Rules):
    """A type of its own, by which compiled code is picked."""

    @property
    def terms(self) -> int:
        return 1  # the limits act on the portfolio, after the network has valued each asset


class Forecast(NamedTuple):
    """What a learner hands to the sizing. Each part has a row for each decision, and may have no columns."""

    values: np.ndarray  # of each term of an exposure, or of holding each asset of a universe
    risk: np.ndarray  # of each asset: the weight of its squared distance from an equal part

    @classmethod
    def of(cls, values: np.ndarray, risk: np.ndarray | None = None) -> Self:
        """Always of the same types, for which the step is compiled."""
        risk = np.empty((len(values), 0)) if risk is None else np.ascontiguousarray(risk, float)
        return cls(np.ascontiguousarray(values, float), risk)


class Scratch(NamedTuple):
    """Arrays for one decision, as compiled code allocates nothing."""

    target: np.ndarray  # (assets,): the units to hold
    orders: np.ndarray  # (3, assets): the signed sizes that lead there
    q: np.ndarray  # (actions,)
    afterstates: np.ndarray  # (actions, exposure + 1)
    weights: np.ndarray  # (2, assets): held and wanted
    status: np.ndarray  # (assets,)

    @classmethod
    def of(cls, rules: Rules) -> Self:
        actions = len(rules.moves)
        assets = len(rules.sequence)
        return cls(
            target=np.zeros(assets),
            orders=np.zeros((3, assets)),
            q=np.zeros(actions),
            afterstates=np.zeros((actions, rules.slots * rules.terms + 1)),
            weights=np.zeros((2, assets)),
            status=np.zeros(assets, np.int8),
        )


@compiled
def extra_cost(rules: Rules, costs: Costs, row: int, asset: int) -> float:
    """What trading an asset costs beyond the rate that the agent was made for."""
    return max(cost_rate(costs, row, asset) - rules.usual_rate, 0.0)


@compiled
def spendable(rules: Rules, costs: Costs, row: int, headroom: float) -> float:
    """The share of its money that an order may spend. Without room for extra costs, a broker would refuse them all."""
    extra = 0.0
    for asset in rules.sequence:
        extra = max(extra, extra_cost(rules, costs, row, asset))
    return max(1 - headroom - SWITCH * extra, 0.1)
