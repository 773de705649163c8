"""The training loop: run episodes side by side, learn from replay, and keep a record."""

from dataclasses import dataclass, replace

import numpy as np

from btdqn.errors import SettingsError
from btdqn.progress import Progress
from btdqn.rl_core.dqn.learner import Learner
from btdqn.rl_core.dqn.replay import PrioritizedReplay, Replay
from btdqn.rl_core.dqn.transitions import Transitions
from btdqn.rl_core.market.panel import OPEN
from btdqn.rl_core.trading.account import CASH, new_accounts, units_of
from btdqn.rl_core.trading.rules import GREEDY, NO_ACTION

EVALUATION_BARS = 1000
EPISODE_FIGURES, EPOCH_FIGURES = ("reward", "profit", "loss", "epsilon"), ("episode", "agent", "benchmark")
Record = dict[str, list[float]]


@dataclass
class Loop:
    learner: Learner
    transitions: Transitions
    rng: np.random.Generator
    episodes: Record  # reward, profit, loss and epsilon; it may hold those of an earlier training
    epochs: Record

    def __post_init__(self) -> None:
        self.policy, self.data, self.settings = self.transitions.policy, self.transitions.data, self.learner.settings
        self.prices, settings = self.data.simulator.prices, self.settings
        capacity = min(int(settings.replay or 1), int(settings.episodes or 1) * settings.episode_bars)
        size = capacity, self._accounts(1).size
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
        batch = transitions.batch(replay.rows[places], replay.accounts.take(places, axis=0), actions)
        loss, errors = self.learner.update(batch, self.policy.network.tensor(importance[:, None, None]), progress)
        if isinstance(replay, PrioritizedReplay):
            replay.prioritize(places, errors.abs().mean((1, 2)).numpy(force=True))
        return loss

    def _play(self, rows: np.ndarray, begun: int, total: int, progress: Progress) -> None:
        """Run one epsilon-greedy episode from each of `rows`, learning as the schedule says."""
        settings, rng, data, count = self.settings, self.rng, self.data, len(rows)
        numbers = len(self.episodes["reward"]) + np.arange(count)
        epsilon = np.maximum(settings.epsilon * settings.epsilon_decay**numbers, settings.epsilon_end)
        length, updates, floor = settings.episode_bars, int(settings.updates or 1), settings.end_below * settings.cash
        accounts, reward, losses, reached = self._accounts(count), np.zeros(count), [], rows.copy()
        random = rng.integers(len(data.simulator.rules.moves), size=(count, length))
        plans = np.where(rng.random((count, length)) < epsilon[:, None], random, GREEDY)
        for start in range(0, length, settings.update_every or length):
            steps = min(settings.update_every or length, length - start)
            actions = plans[:, start : start + steps]
            rollout = self.policy.rollout(data.simulator, data.inputs, rows + start, accounts, actions, floor=floor)
            self.replay.add(rows + start, rollout, fresh=start == 0)
            reward += rollout.rewards.sum(axis=1)
            reached += (rollout.actions != NO_ACTION).sum(axis=1)
            for update in range(updates if len(self.replay) else 0):
                done = begun + count * (start + steps * update / updates) / length
                losses.append(self.learn(done / total))
                progress(int(done), total)
        check_losses(losses)
        loss = np.full(count, np.mean(losses or 0.0))
        append_to(self.episodes, reward=reward, profit=self._profit(accounts, reached), loss=loss, epsilon=epsilon)
        progress(begun + count, total)

    def _evaluate(self) -> None:
        """The greedy policy against buy-and-hold on the last training bars, at the fee of the backtest."""
        settings, data, accounts = self.settings, self.data, self._accounts(1)
        first, stop = data.paths[-1]
        first = max(first, stop - EVALUATION_BARS)
        simulator = replace(data.simulator, rules=data.simulator.rules._replace(fee=settings.fee))
        self.policy.rollout(simulator, data.inputs, np.array([first]), accounts, np.full((1, stop - first), GREEDY))
        paid = self.prices.bars[first + 1, OPEN] * (1 + settings.fee) * (1 + simulator.rules.slippage)
        agent, benchmark = self._profit(accounts, np.array([stop])), np.mean(self.prices.close[stop] / paid) - 1
        append_to(self.epochs, episode=len(self.episodes["reward"]), agent=agent, benchmark=benchmark)

    def _accounts(self, count: int) -> np.ndarray:
        return new_accounts(count, len(self.prices.names), self.settings.cash)

    def _profit(self, accounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (accounts[:, CASH] + (units_of(accounts) * self.prices.close[rows]).sum(axis=1)) / self.settings.cash - 1


def check_losses(losses: list[float]) -> None:
    if not np.isfinite(losses).all():
        raise SettingsError("Training diverged. Lower learning_rate, or scale the inputs with scaler=standard.")


def append_to(record: Record, **values: object) -> None:
    for name, value in values.items():
        record[name] += np.atleast_1d(np.asarray(value, float)).tolist()
