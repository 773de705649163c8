"""The Q-learning update, for every head, target and switch."""

import copy

import numpy as np
import torch
from torch import Tensor

from btdqn.rl_core.dqn.optimizers import Optimizer
from btdqn.rl_core.dqn.policy import Policy
from btdqn.rl_core.dqn.replay import Replay
from btdqn.rl_core.dqn.training_set import TrainingSet
from btdqn.rl_core.trading.simulator import NO_ACTION

# A portfolio's up to 243 actions mix at most six slots, so a few of them teach the cost head as much as all would.
PORTFOLIO_ACTIONS = 4


class Learner:
    def __init__(self, policy: Policy, lesson: TrainingSet, unit: np.ndarray, rate: float) -> None:
        """`unit` (bars,) is the size of each bar's reward, and `rate` the learning rate at the start."""
        self.rate = rate
        self.policy, self.simulator, self.inputs, self.unit = policy, lesson.simulator, lesson.inputs, unit
        self.studies, self.drifts = lesson.studies[:, None], None
        if policy.settings.calibrate:
            # The drift of its bars is handed to each network, which then has only the timing to learn.
            rules, self.studies = self.simulator.rules, np.tile(self.studies, 2)
            drifts = np.pad(lesson.drifts, [(0, 0), (0, rules.slots * (rules.terms - 1))])
            self.drifts = policy.network.tensor(np.tile(drifts, (2, 1))[..., None])
        self.settings = settings = policy.settings
        self.network, self.target = policy.network, copy.deepcopy(policy.network).eval().requires_grad_(False)
        self.optimizer = Optimizer(self.network.parameters(), settings.optimizer, settings.weight_decay or 0.0)
        self.cost_head, self.updates = settings.head == "cost", 0
        # The cost head's Q-values are log returns; the joint head's are in units already.
        self.per_q = (1 / unit if self.cost_head else np.ones_like(unit)).astype(np.float32)[:, None, None]
        self.copies = list(zip(self.target.parameters(), self.network.parameters(), strict=True))

    def candidates(self, replay: Replay, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The sequences of actions to learn from: (batch, branches, steps)."""
        rules = self.simulator.rules
        if self.settings.targets == "taken":
            return replay.sequences(places, self.settings.n_step)[:, None]
        if self.cost_head and rules.piecemeal and len(rules.moves) > PORTFOLIO_ACTIONS:
            return rng.integers(len(rules.moves), size=(len(places), PORTFOLIO_ACTIONS, 1))
        return np.tile(np.arange(len(rules.moves))[:, None], (len(places), 1, 1))

    def _shown(self, rows: np.ndarray, accounts: np.ndarray) -> Tensor:
        """Accounts (batch, branches, account) as the head takes them."""
        shape, flat = accounts.shape[:2], accounts.reshape(-1, accounts.shape[2])
        rows = rows.repeat(shape[1]) if shape[1] > 1 else rows
        if self.cost_head:
            shown = self.simulator.menus(rows, flat)
        else:
            shown = self.policy.fit.account_inputs(self.settings, self.simulator.exposures(rows, flat), flat)
        return self.network.tensor(shown.reshape(*shape, *shown.shape[1:]))

    @torch.inference_mode()
    def _ahead(self, rows: np.ndarray, accounts: np.ndarray) -> np.ndarray:
        """(batch, branches, members): the value of the state that each branch has come to."""
        shown, market = self._shown(rows, accounts), self.policy.market(self.inputs, rows - self.inputs.first)
        q = self.target.q(self.target.forward(*market), shown)
        if not self.settings.double:
            return q.amax(2).numpy(force=True)
        chosen = self.network.q(self.network.forward(*market), shown).max(2, keepdim=True).indices
        return q.gather(2, chosen).numpy(force=True)[:, :, 0]

    def errors(self, rows: np.ndarray, accounts: np.ndarray, actions: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The Q-values of some sequences of actions, and how far they are above their targets.

        Both are (batch, branches, members); the errors are in units of a typical reward.
        """
        settings, network, unit = self.settings, self.network, self.unit[rows]
        after, rewards, discounts = self.simulator.branch(
            rows, accounts, actions, settings.gamma, from_open=self.cost_head
        )
        steps = (actions[:, 0] != NO_ACTION).sum(1) if settings.n_step > 1 else 1
        ahead = discounts.astype(np.float32)[..., None] * self._ahead(rows + steps, after)

        if settings.dropout:
            network.train()
        outlook = network.forward(*self.policy.market(self.inputs, rows - self.inputs.first))
        if self.drifts is not None:
            outlook = outlook + self.drifts * network.tensor(unit * (1 - settings.gamma**steps) / (1 - settings.gamma))
        q = network.q(outlook, self._shown(rows, accounts[:, None])).squeeze(1)
        if settings.dropout:
            network.eval()
        if actions.shape[1] < q.shape[1]:
            q = q.gather(1, torch.from_numpy(actions[:, :, :1]).to(q.device).expand(-1, -1, q.shape[2]))
        in_units = (rewards / unit[:, None]).astype(np.float32)[..., None]
        return q, (q.numpy(force=True) - ahead) * self.per_q[rows] - in_units

    def update(self, replay: Replay, rng: np.random.Generator, progress: float) -> float:
        """One gradient step, `progress` of the way through training. Returns the loss."""
        settings = self.settings
        beta = settings.priority_beta + (1 - settings.priority_beta) * progress
        places, importance = replay.draw(rng, int(settings.batch or 1), beta)
        rows = replay.rows[places]
        q, errors = self.errors(rows, replay.accounts.take(places, axis=0), self.candidates(replay, places, rng))
        if settings.prioritized:
            replay.rate(places, np.abs(errors).mean(axis=(1, 2)))

        # The loss and its slope are a line each, and far cheaper here than as nodes of torch's graph.
        pull = errors.clip(-1, 1) if settings.loss == "huber" else 2 * errors
        weights = self.studies.take(rows, axis=0) * (importance / errors.size).astype(np.float32)[:, None, None]
        weighted = pull * weights
        loss = np.vdot(weighted, errors - pull / 2) if settings.loss == "huber" else np.vdot(weighted, errors) / 2
        rate = self.rate * (1 - progress if settings.anneal else 1)
        self.optimizer.step(q, self.network.tensor(weighted * self.per_q[rows]), rate)

        self.updates += 1
        if self.updates % settings.target_sync == 0:
            with torch.no_grad():
                for stale, fresh in self.copies:
                    stale.copy_(fresh)
        return float(loss)
