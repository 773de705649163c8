"""What an input does to an agent's values: they are worked out again with that input at its mean in training."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from btdqn.rl_core.agent import Agent
from btdqn.rl_core.dqn.allocator import LASTING
from btdqn.rl_core.dqn.network import one_thread
from btdqn.rl_core.market.inputs import Inputs
from btdqn.rl_core.trading.simulator import Simulator

MOST_REASONS = 3

Reasons = dict[str, float]  # the inputs that weighed most, each with what it added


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

    def _occlusions(self) -> Iterator[tuple[list[int], np.ndarray]]:
        centres = np.array(self.agent.centres or np.zeros(self.agent.shape[2]))
        return ((channels, centres) for channels in [[], *filter(None, self.agent.channels.values())])

    def q_values(self, rows: np.ndarray, accounts: np.ndarray) -> Iterator[np.ndarray]:
        """(rows, actions) of an account on each row: with all inputs, then without each of `names`."""
        policy, joint = self.agent.policy, self.agent.settings.head == "joint"
        states = (self.simulator.exposures if joint else self.simulator.afterstates)(rows + self.inputs.first, accounts)
        for occlusion in self._occlusions():
            with one_thread():
                values = policy.values(_Occluded(self.inputs, *occlusion), rows)
                if joint:
                    q = policy.joint_q(values, states.copy(), accounts).mean(axis=2)
                else:
                    q = (states[..., :-1] @ values[..., None])[..., 0] + states[..., -1]
            yield q

    def advantages(self, cells: np.ndarray) -> Iterator[np.ndarray]:
        """In a universe, those of some scored (bar, asset) cells: with all inputs, then without each of `names`."""
        for channels, centres in self._occlusions():
            shown = self.inputs.rows[cells]
            shown[..., channels] = centres[channels]
            with one_thread():
                found = self.agent.policy.advantages(shown)
            yield found

    def of_choices(self, rows: np.ndarray, accounts: np.ndarray) -> tuple[np.ndarray, list[Reasons]]:
        """The Q-values on each row, and what the inputs added to the best action's lead over the next best."""
        passes = self.q_values(rows, accounts)
        q, each = next(passes), np.arange(len(rows))
        best = q.argmax(axis=1)
        # Several actions may do the same, and so have the same value.
        second = np.where(q < q.max(axis=1, keepdims=True) - 1e-14, q, -np.inf).argmax(axis=1)
        lead = q[each, best] - q[each, second]
        return q, self._largest([lead - (other[each, best] - other[each, second]) for other in passes], len(rows))

    def of_assets(self, rows: np.ndarray, assets: np.ndarray) -> list[Reasons]:
        """In a universe, what the inputs added to the value of an asset on a row. One that is not scored has none."""
        scored = self.inputs.scored
        known = scored[rows, assets]
        cells = (scored.cumsum().reshape(scored.shape) - 1)[rows, assets][known]
        whole, *others = self.advantages(cells)
        size = LASTING * self.agent.belief * self.inputs.unit[rows[known], 0]
        found = iter(self._largest([size * (whole - other) for other in others], len(cells)))
        return [next(found) if one else {} for one in known]

    def _largest(self, effects: list[np.ndarray], count: int) -> list[Reasons]:
        table, names = np.reshape(effects, (len(effects), count)).T, self.names
        order = np.argsort(-np.abs(table), axis=1, kind="stable")[:, :MOST_REASONS]
        return [
            {names[n].removeprefix("column "): effect for n, effect in zip(numbers, own, strict=True) if effect}
            for numbers, own in zip(order.tolist(), np.take_along_axis(table, order, axis=1).tolist(), strict=True)
        ]
