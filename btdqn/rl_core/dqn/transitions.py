"""From replayed steps to a batch. Orders do not move prices, so the simulator can play any action from a step."""

import numpy as np

from btdqn.rl_core.dqn.learner import Batch
from btdqn.rl_core.dqn.network import State
from btdqn.rl_core.dqn.policy import Policy, account_inputs
from btdqn.rl_core.dqn.replay import Replay
from btdqn.rl_core.dqn.training_set import TrainingSet
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.rules import NO_ACTION

# Where up to 243 actions mix at most six slots, a few of them teach the cost head as much as all would.
SAMPLED_ACTIONS = 4


class Transitions:
    def __init__(self, policy: Policy, data: TrainingSet, reward_unit: float) -> None:
        """The joint head counts rewards in `reward_unit`, and the cost head in log returns."""
        self.policy, self.settings, self.data, self.reward_unit = policy, policy.settings, data, reward_unit
        self.cost_head = policy.settings.head == "cost"
        self.copies = 2 if policy.settings.calibrate else 1  # each member's linear model learns beside it

    def actions(self, replay: Replay, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The sequences of actions to learn from: (batch, branches, steps)."""
        rules = self.data.simulator.rules
        if self.settings.targets == "taken":
            return replay.sequences(places, self.settings.n_step)[:, None]
        if self.cost_head and len(rules.moves) > max(rules.slots, SAMPLED_ACTIONS):
            return rng.integers(len(rules.moves), size=(len(places), SAMPLED_ACTIONS, 1))
        return np.tile(np.arange(len(rules.moves))[:, None], (len(places), 1, 1))

    def batch(self, rows: np.ndarray, accounts: Account, actions: np.ndarray) -> Batch:
        data = self.data
        gamma = self.settings.discount
        tensor = self.policy.network.tensor
        after, rewards, discounts = data.simulator.branch(rows, accounts, actions, gamma, from_open=self.cost_head)
        steps = (actions[:, 0] != NO_ACTION).sum(1)
        unit = data.unit[rows]
        state = self._state(rows, accounts)
        first = tensor(actions[:, :, :1]).long()
        earned = tensor(rewards[..., None] / (1 if self.cost_head else self.reward_unit))
        if self.settings.calibrate:
            # Each network is spared the drift of its bars, and has only the timing to learn.
            shares = state.accounts[:, 0, :, : data.simulator.rules.slots].take_along_dim(first, 1)
            drift = shares @ tensor(np.tile(data.drifts.T, 2))
            earned = earned - drift * tensor((unit * (1 - gamma**steps) / (1 - gamma))[:, None, None])
        return Batch(
            state=state,
            actions=first,
            rewards=earned,
            discounts=tensor(discounts[..., None]),
            next_state=self._state(rows + steps, after),
            scale=tensor((1 / unit if self.cost_head else np.ones_like(unit))[:, None, None]),
            mask=tensor(np.tile(data.mask.take(rows, axis=0), self.copies)[:, None]),
        )

    def _state(self, rows: np.ndarray, accounts: Account) -> State:
        """Of the same number of accounts on each row."""
        simulator = self.data.simulator
        each = rows.repeat(len(accounts.state) // len(rows))
        if self.cost_head:
            shown = simulator.afterstates(each, accounts)
        else:
            shown = account_inputs(self.settings, self.policy.fit, simulator.exposures(each, accounts), accounts)
        market = self.policy.market(self.data.inputs, rows - self.data.inputs.first)
        return State(*market, self.policy.network.tensor(shown.reshape(len(rows), -1, *shown.shape[1:])))
