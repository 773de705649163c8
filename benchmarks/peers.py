"""The peer: Stable-Baselines3's DQN on a lean environment of its own, with btdqn's features."""

import time
from types import SimpleNamespace

import backtrader as bt
import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import DummyVecEnv

import btdqn
from btdqn.feeds.market import Market
from btdqn.rl_core.market.features import View, trend
from btdqn.rl_core.portfolio.rules import Rules
from btdqn.rl_core.portfolio.tasks import single
from btdqn.studies.engines import follow
from btdqn.studies.terms.trading import Terms

WINDOW, EPISODE = 240, 256


class Table:
    """A market as the peer sees it: features and next returns by bar, and the weights of each action."""

    def __init__(self, frames, fee):
        prices = Market.of(frames).prices
        assets = len(prices.names)
        self.features = trend(View(prices, WINDOW, None)).reshape(len(prices) - WINDOW, -1).astype(np.float32)
        self.weights = np.array([[0.0], [1.0], [-1.0]]) if assets == 1 else np.eye(assets + 1)[:, 1:]
        self.returns = returns = prices.close[WINDOW + 1 :] / prices.close[WINDOW:-1] - 1
        scale = returns.std()
        self.rewards = (returns @ self.weights.T / scale).tolist()
        self.costs = (fee * np.abs(self.weights[:, None] - self.weights).sum(2) / scale).tolist()
        actions = len(self.weights)
        held = np.broadcast_to(np.eye(actions, dtype=np.float32), (len(self.features), actions, actions))
        self.observations = np.concatenate([self.features[:, None].repeat(actions, 1), held], axis=2)


class LeanEnv(gym.Env):
    """Everything is precomputed, so a step is three look-ups."""

    def __init__(self, table):
        self.table = table
        self.action_space = gym.spaces.Discrete(len(table.weights))
        self.observation_space = gym.spaces.Box(-5, 5, table.observations.shape[2:])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bar, self.held = int(self.np_random.integers(len(self.table.rewards) - EPISODE)), 0
        self.end = self.bar + EPISODE
        return self.table.observations[self.bar, 0], {}

    def step(self, action):
        reward = self.table.rewards[self.bar][action] - self.table.costs[self.held][action]
        self.bar, self.held = self.bar + 1, action
        return self.table.observations[self.bar, action], reward, False, self.bar >= self.end, {}


def shipped(table, seed):
    return DQN("MlpPolicy", LeanEnv(table), seed=seed, device="cpu")


def tuned(table, seed, decay):
    return DQN(
        "MlpPolicy",
        DummyVecEnv([lambda: LeanEnv(table)] * 16),
        batch_size=512,
        train_freq=4,  # of 16 environments: an update every 64 steps
        gamma=0.9,
        learning_rate=lambda left: 0.01 * left,
        learning_starts=1000,
        target_update_interval=1000,
        exploration_fraction=0.5,
        exploration_final_eps=0.3,
        buffer_size=100_000,
        policy_kwargs={
            "net_arch": [32],
            "optimizer_class": torch.optim.AdamW,
            "optimizer_kwargs": {"weight_decay": decay},
        },
        seed=seed,
        device="cpu",
    )


def learn(model, steps=50_000):
    """The seconds that it takes."""
    began = time.perf_counter()
    model.learn(steps)
    return time.perf_counter() - began


def weights_held(model, table):
    """(bars from WINDOW on, assets): what the greedy policy holds after each close."""
    choices = model.predict(table.observations.reshape(-1, table.observations.shape[2]), deterministic=True)[0]
    held = 0
    return table.weights[[held := row[held] for row in choices.reshape(len(table.features), -1).tolist()]]


class Replayed(bt.Strategy):
    """Places given orders, {bar: [signed sizes]}, and does nothing else."""

    params = (("orders", None),)

    def start(self):
        self.bar = -1

    def next(self):
        self.bar += 1
        for size in self.p.orders.get(self.bar, ()):
            (self.buy if size > 0 else self.sell)(size=abs(size), _checksubmit=False)


class Predicting(Replayed):
    """The common recipe: ask the model in `next`. It places the given orders, so that the broker's work is equal."""

    params = (("model", None), ("table", None))

    def next(self):
        super().next()
        if self.bar >= WINDOW:
            self.p.model.predict(self.p.table.observations[self.bar - WINDOW, 0], deterministic=True)


def traded(bars, sides, fee):
    """The equity from being long where `sides` is 1, under btdqn's trading rules."""
    settings, market = btdqn.Settings(task="single", fee=fee, slippage=0), Market.of(bars)
    fit = SimpleNamespace(gap=0.01, slippage=0.0, bars_a_year=252)
    rules = Rules.of(settings, single(settings, market.names, 1.0), fit)
    return follow(Terms.of(market, settings, 0), rules, np.array(sides[:-1])).equity
