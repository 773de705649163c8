"""The training loop: run episodes side by side, learn from replay, and keep a record."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from btdqn.errors import SettingsError, setting
from btdqn.progress import Progress
from btdqn.rl_core.dqn.learner import Learner
from btdqn.rl_core.dqn.replay import PrioritizedReplay, Replay
from btdqn.rl_core.dqn.transitions import Transitions
from btdqn.rl_core.execution.benchmark import benchmark_values
from btdqn.rl_core.execution.simulator import Simulator
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.rules import GREEDY, NO_ACTION

EVALUATION_BARS = 1000
Record = dict[str, list[float]]


@dataclass
class Loop:
    learner: Learner
    transitions: Transitions
    rng: np.random.Generator
    episodes: Record  # reward, profit, loss and epsilon; it may hold those of an earlier training
    epochs: Record

    def __post_init__(self) -> None:
        self.policy = self.transitions.policy
        self.data = self.transitions.data
        self.prices = self.data.simulator.prices
        self.settings = settings = self.learner.settings
        capacity = min(int(settings.replay or 1), int(settings.episodes or 1) * settings.episode_bars)
        size = capacity, len(self.prices.names)
        self.replay = PrioritizedReplay(*size, settings.priority_alpha) if settings.prioritized else Replay(*size)

    def run(self, starts: np.ndarray, progress: Progress | None) -> None:
        """Play an episode from each row of `starts`."""
        parallel, total, epochs = int(self.settings.parallel or 1), len(starts), self.settings.epochs
        for begun in range(0, total, parallel):
            ended = min(begun + parallel, total)
            self._play(starts[begun:ended], begun, total, progress or (lambda done, total: None))
            if ended * epochs // total > begun * epochs // total:
                self._evaluate()

    def learn(self, progress: float) -> float:
        """One update on steps drawn from replay. Returns the loss."""
        settings, replay, transitions = self.settings, self.replay, self.transitions
        beta = settings.priority_beta + (1 - settings.priority_beta) * progress
        places, importance = replay.draw(self.rng, int(settings.batch or 1), beta)
        actions = transitions.actions(replay, places, self.rng)
        batch = transitions.batch(
            replay.rows[places], replay.accounts.map(lambda part: part.take(places, axis=0)), actions
        )
        loss, errors = self.learner.update(batch, self.policy.network.tensor(importance[:, None, None]), progress)
        if isinstance(replay, PrioritizedReplay):
            replay.prioritize(places, errors.abs().mean((1, 2)).numpy(force=True))
        return loss

    def _play(self, rows: np.ndarray, begun: int, total: int, progress: Progress) -> None:
        """Run one epsilon-greedy episode from each of `rows`, learning as the schedule says."""
        settings = self.settings
        count = len(rows)
        length = settings.episode_bars
        numbers = len(self.episodes["loss"]) + np.arange(count)
        epsilon = np.maximum(settings.epsilon * settings.epsilon_decay**numbers, settings.epsilon_end)
        random = self.rng.integers(len(self.data.simulator.rules.moves), size=(count, length))
        plans = np.where(self.rng.random((count, length)) < epsilon[:, None], random, GREEDY)
        accounts = Account.batch(count, len(self.prices.names), settings.cash)
        floor = settings.end_below * settings.cash
        reward = np.zeros(count)
        reached = rows.copy()
        losses = []
        for start in range(0, length, settings.update_every or length):
            actions = plans[:, start : start + (settings.update_every or length)]
            rollout = self.policy.rollout(
                self.data.simulator, self.data.inputs, rows + start, accounts, actions, floor=floor
            )
            accounts = rollout.last
            self.replay.add(rows + start, rollout, fresh=start == 0)
            reward += rollout.rewards.sum(axis=1)
            reached += (rollout.actions != NO_ACTION).sum(axis=1)
            updates = int(settings.updates or 1) if len(self.replay) else 0
            for update in range(updates):
                done = begun + count * (start + actions.shape[1] * update / updates) / length
                losses.append(self.learn(done / total))
                progress(int(done), total)
        check_losses(losses)
        profit = accounts.equity(self.prices.close[reached]) / settings.cash - 1
        loss = np.full(count, np.mean(losses or 0.0))
        append_to(self.episodes, reward=reward, profit=profit, loss=loss, epsilon=epsilon)
        progress(begun + count, total)

    def _evaluate(self) -> None:
        first, stop = self.data.paths[-1]
        first = max(first, stop - EVALUATION_BARS)
        own = self.data.simulator
        simulator = Simulator(own.rules, own.costs.at_fee(self.settings.fee), self.prices[: stop + 1])
        returns = evaluate(self.policy, simulator, self.data.inputs, first)
        append_to(self.epochs, episode=len(self.episodes["loss"]), **returns)


def evaluate(policy: Any, simulator: Simulator, inputs: Any, first: int) -> dict[str, float]:
    """The returns of the greedy policy and of the benchmark, from a row to the simulator's last."""
    prices = simulator.prices
    cash = policy.settings.cash
    actions = np.full((1, len(prices) - 1 - first), GREEDY)
    rollout = policy.rollout(simulator, inputs, np.array([first]), Account.batch(1, len(prices.names), cash), actions)
    return {
        "agent": rollout.last.equity(prices.close[-1]).item() / cash - 1,
        "benchmark": benchmark_values(prices, simulator.costs, cash, first)[-1] / cash - 1,
    }


def check_losses(losses: list[float]) -> None:
    if not np.isfinite(losses).all():
        raise SettingsError(
            f"Training diverged. Lower {setting('learning_rate')}, "
            f"or scale the inputs with {setting('scaler', 'standard')}."
        )


def append_to(record: Record, **values: object) -> None:
    for name, value in values.items():
        record.setdefault(name, []).extend(np.atleast_1d(np.asarray(value, float)).tolist())
