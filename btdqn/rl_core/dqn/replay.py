"""Replay memory. A step is stored as its bar, account and action; the simulator plays it again when it is drawn."""

import numpy as np

from btdqn.rl_core.execution.simulator import Rollout
from btdqn.rl_core.jit import compiled
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.rules import NO_ACTION

GOLDEN = (5**0.5 - 1) / 2
SMALLEST_ERROR = 1e-3  # so that every step can be drawn again


class Replay:
    def __init__(self, capacity: int, assets: int) -> None:
        self.capacity = capacity
        self.count = 0
        self.turned = 0.0
        self.rows, self.actions = np.zeros((2, capacity), np.int64)
        self.accounts = Account.batch(capacity, assets)
        self.following = np.full(capacity, -1)  # the running number of the episode's next step
        self.latest = np.zeros(0, np.int64)  # the same, of each running episode's last step

    def __len__(self) -> int:
        return min(self.count, self.capacity)

    def add(self, rows: np.ndarray, rollout: Rollout, fresh: bool) -> np.ndarray:
        """Store a rollout that began at `rows`: the start of its episodes if `fresh`, else their next part."""
        taken = rollout.actions != NO_ACTION
        numbers = np.where(taken, self.count + np.cumsum(taken).reshape(taken.shape) - 1, -1)
        if not fresh:
            linked = self.latest >= max(0, self.count - self.capacity)
            self.following[self.latest[linked] % self.capacity] = numbers[linked, 0]
        self.latest, self.count = numbers[:, -1], self.count + int(taken.sum())
        kept = taken & (numbers >= self.count - self.capacity)
        places = numbers[kept] % self.capacity
        following = np.full_like(numbers, -1)
        following[:, :-1] = numbers[:, 1:]
        self.rows[places] = (rows[:, None] + np.arange(taken.shape[1]))[kept]
        for stored, part in zip(self.accounts, rollout.accounts, strict=True):
            stored[places] = part[:, :-1][kept]
        self.actions[places] = rollout.actions[kept]
        self.following[places] = following[kept]
        return places

    def draw(self, rng: np.random.Generator, batch: int, beta: float) -> tuple[np.ndarray, np.ndarray]:
        """Places of `batch` steps, and their importance weights."""
        # Multiples of the golden ratio cover the memory evenly, where independent draws would add noise of their own.
        points, self.turned = self.turned + GOLDEN * np.arange(batch), (self.turned + GOLDEN * batch) % 1
        return ((points - np.floor(points)) * len(self)).astype(np.int64), np.ones(batch)

    def sequences(self, places: np.ndarray, steps: int) -> np.ndarray:
        """(places, steps): the action at each place and those that followed it, as far as they are known."""
        actions, known = np.empty((len(places), steps), np.int64), np.ones(len(places), bool)
        actions[:, 0] = self.actions[places]
        for step in range(1, steps):
            known &= self.following[places] >= 0
            places = self.following[places] % self.capacity
            actions[:, step] = np.where(known, self.actions[places], NO_ACTION)
        return actions


class PrioritizedReplay(Replay):
    """Draws a step in proportion to |error| ** alpha (Schaul et al. 2016), from a tree of partial sums."""

    def __init__(self, capacity: int, assets: int, alpha: float) -> None:
        super().__init__(capacity, assets)
        self.alpha, self.highest = alpha, 1.0
        self.leaves = 1 << (capacity - 1).bit_length()
        self.tree = np.zeros(2 * self.leaves)

    def add(self, rows: np.ndarray, rollout: Rollout, fresh: bool) -> np.ndarray:
        places = super().add(rows, rollout, fresh)
        _set(self.tree, places + self.leaves, np.full(len(places), self.highest))
        return places

    def draw(self, rng: np.random.Generator, batch: int, beta: float) -> tuple[np.ndarray, np.ndarray]:
        nodes = np.ones(batch, np.int64)
        _descend(self.tree, (np.arange(batch) + rng.random(batch)) / batch * self.tree[1], nodes)
        weights = self.tree[nodes] ** -beta
        return nodes - self.leaves, weights / weights.max()

    def prioritize(self, places: np.ndarray, errors: np.ndarray) -> None:
        priorities = np.maximum(errors.astype(np.float64), SMALLEST_ERROR) ** self.alpha
        self.highest = max(self.highest, priorities.max())
        _set(self.tree, places + self.leaves, priorities)


@compiled
def _set(tree: np.ndarray, nodes: np.ndarray, priorities: np.ndarray) -> None:
    for index, node in enumerate(nodes):
        tree[node] = priorities[index]
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@compiled
def _descend(tree: np.ndarray, points: np.ndarray, nodes: np.ndarray) -> None:
    for index, point in enumerate(points):
        while 2 * nodes[index] < len(tree):
            nodes[index] *= 2
            if point >= tree[nodes[index]] and tree[nodes[index] + 1] > 0:
                point -= tree[nodes[index]]
                nodes[index] += 1
