"""What an input does to an agent's values: they are worked out again with that input at its mean in training."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from btdqn.rl_core.agent import Agent
from btdqn.rl_core.dqn.allocator import LASTING
from btdqn.rl_core.dqn.pooled import next_returns
from btdqn.rl_core.execution.simulator import Simulator
from btdqn.rl_core.market.cross_section import centred_among
from btdqn.rl_core.market.inputs import Inputs
from btdqn.rl_core.market.panel import OPEN
from btdqn.rl_core.portfolio.account import Account

MOST_REASONS = 3
Reasons = dict[str, float]  # the inputs that weighed most, each with what it added
Explanations = tuple[list[dict[str, float]], list[Reasons]]  # the Q-values and the reasons of some decisions


@dataclass(frozen=True)
class Attribution:
    """`inputs` are the agent's on the simulator's prices. Row 0 is the first of those that has a decision."""

    agent: Agent
    inputs: Any
    simulator: Simulator

    @property
    def names(self) -> list[str]:
        """Of the inputs that some member sees. The others do nothing."""
        return [name for name, channels in self.agent.channels.items() if channels]

    def of_entries(self, rows: np.ndarray, assets: np.ndarray, accounts: Account) -> Explanations:
        """Why a position in an asset was opened on each of some rows. `accounts` has one for every row."""
        raise NotImplementedError

    def of_decision(self, row: int, account: Account) -> Any:
        """The reasons of one decision, for a batch of one account. An agent that only holds has none."""
        raise NotImplementedError

    def forecasts(self, rows: np.ndarray) -> tuple[np.ndarray, Iterable[np.ndarray]]:
        """The returns that followed some rows, and the forecasts of them: with all inputs, then without each."""
        raise NotImplementedError

    def _occlusions(self) -> Iterator[tuple[list[int], np.ndarray]]:
        centres = np.array(self.agent.centres or np.zeros(self.agent.shape[2]))
        return ((channels, centres) for channels in [[], *filter(None, self.agent.channels.values())])

    def _largest(self, effects: list[np.ndarray], count: int) -> list[Reasons]:
        table = np.reshape(effects, (len(effects), count)).T
        names = [name.removeprefix("column ") for name in self.names]
        order = np.argsort(-np.abs(table), axis=1, kind="stable")[:, :MOST_REASONS]
        return [
            {names[number]: effect for number, effect in zip(numbers, own, strict=True) if effect}
            for numbers, own in zip(order.tolist(), np.take_along_axis(table, order, axis=1).tolist(), strict=True)
        ]


def attribution_of(agent: Agent, inputs: Any, simulator: Simulator) -> Attribution:
    return (OfActions if isinstance(inputs, Inputs) else OfAssets)(agent, inputs, simulator)


class _Occluded(NamedTuple):
    """Stands in for `Inputs`, with some channels replaced."""

    inputs: Inputs
    channels: list[int]
    centres: np.ndarray

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inputs, name)

    def at(self, rows: np.ndarray) -> np.ndarray:
        shown = self.inputs.at(rows)
        shown[:, :, self.channels] = self.centres[self.channels, None]
        return shown


class OfActions(Attribution):
    """An input counts by what it adds to the best action's lead over the next best."""

    def of_entries(self, rows: np.ndarray, assets: np.ndarray, accounts: Account) -> Explanations:
        return self._of_choices(rows, accounts.at(rows))

    def _of_choices(self, rows: np.ndarray, accounts: Account) -> Explanations:
        q, *others = self._q_values(rows, accounts)
        each = np.arange(len(rows))
        best = q.argmax(axis=1)
        # Several actions may do the same, and so have the same value.
        second = np.where(q < q.max(axis=1, keepdims=True) - 1e-14, q, -np.inf).argmax(axis=1)
        leads = [own[each, best] - own[each, second] for own in (q, *others)]
        actions = self.agent.actions
        q_values = [dict(zip(actions, own, strict=True)) for own in q.tolist()]
        return q_values, self._largest([leads[0] - lead for lead in leads[1:]], len(rows))

    def of_decision(self, row: int, account: Account) -> Reasons:
        return {} if self.agent.holds else self._of_choices(np.array([row]), account)[1][0]

    def forecasts(self, rows: np.ndarray) -> tuple[np.ndarray, Iterable[np.ndarray]]:
        """(rows, actions) for an account in cash, in units of the bar's volatility. Costs and drift are taken out."""
        rules = self.simulator.rules
        opens = self.simulator.prices.bars[:, OPEN]
        at = rows + self.inputs.first
        accounts = Account.batch(len(rows), opens.shape[1], self.agent.settings.cash)
        weights = self.simulator.afterstates(at, accounts)[..., : rules.slots] @ rules.weights[: rules.slots]
        returns = np.einsum("rai,ri->ra", weights, np.log(opens[at + 2] / opens[at + 1]))
        volatility = self.inputs.mean_volatility[rows, None]
        volatility = np.maximum(volatility, 0.3 * volatility.mean())  # as in training

        def centred(values: np.ndarray) -> np.ndarray:
            values = (values - values.mean(axis=0)) / volatility
            return values - values.mean(axis=1, keepdims=True)

        return centred(returns), map(centred, self._q_values(rows, accounts))

    def _q_values(self, rows: np.ndarray, accounts: Account) -> Iterator[np.ndarray]:
        """(rows, actions) of an account on each row: with all inputs, then without each of `names`."""
        policy = self.agent.policy
        joint = self.agent.settings.head == "joint"
        states = (self.simulator.exposures if joint else self.simulator.afterstates)(rows + self.inputs.first, accounts)
        for occlusion in self._occlusions():
            values = policy.values(_Occluded(self.inputs, *occlusion), rows)
            if joint:
                yield policy.joint_q(values, states.copy(), accounts).mean(axis=2)
            else:
                yield np.einsum("rae,re->ra", states[..., :-1], values) + states[..., -1]


class OfAssets(Attribution):
    """An input counts by what it adds to the value of holding an asset. One that is not scored has no reasons."""

    def of_entries(self, rows: np.ndarray, assets: np.ndarray, accounts: Account) -> Explanations:
        values = self.agent.policy.forecast(self.inputs, np.arange(len(self.inputs.scored))).values[rows, assets]
        return [{"hold": value, "do not hold": 0.0} for value in values.tolist()], self._reasons(rows, assets)

    def of_decision(self, row: int, account: Account) -> dict[str, Reasons]:
        names = self.simulator.prices.names
        if self.agent.holds:
            return {name: {} for name in names}
        return dict(zip(names, self._reasons(np.full(len(names), row), np.arange(len(names))), strict=True))

    def forecasts(self, rows: np.ndarray) -> tuple[np.ndarray, Iterable[np.ndarray]]:
        """(rows, assets), against the other assets."""
        inputs = self.inputs
        prices = self.simulator.prices[inputs.first : inputs.first + len(inputs.scored) + 2]
        returns, known = next_returns(prices, inputs, self.agent.settings.price_limit)
        scored = inputs.scored[rows]

        def centred(advantages: np.ndarray) -> np.ndarray:
            values = np.zeros(scored.shape)
            values[scored] = advantages
            return centred_among(values, known[rows])

        return returns[rows], map(centred, self._advantages(self._cells[rows][scored]))

    @cached_property
    def _cells(self) -> np.ndarray:
        """(bars, assets): the row of the inputs that each has, if it is scored."""
        return self.inputs.scored.cumsum().reshape(self.inputs.scored.shape) - 1

    def _reasons(self, rows: np.ndarray, assets: np.ndarray) -> list[Reasons]:
        known = self.inputs.scored[rows, assets]
        whole, *others = self._advantages(self._cells[rows, assets][known])
        size = LASTING * self.agent.shrinkage * self.inputs.unit[rows[known], 0]
        found = iter(self._largest([size * (whole - other) for other in others], len(whole)))
        return [next(found) if one else {} for one in known]

    def _advantages(self, cells: np.ndarray) -> Iterator[np.ndarray]:
        """With all inputs, then without each of `names`."""
        for channels, centres in self._occlusions():
            shown = self.inputs.rows[cells]
            shown[..., channels] = centres[channels]
            yield self.agent.policy.advantages(shown)
