"""The training loop: run episodes side by side, learn from replay, and keep a record."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from btdqn.errors import SettingsError
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.dqn.learner import Learner
from btdqn.rl_core.dqn.network import Network, one_thread
from btdqn.rl_core.dqn.policy import Blend, Policy
from btdqn.rl_core.dqn.replay import PrioritizedReplay, Replay
from btdqn.rl_core.dqn.training_set import TrainingSet
from btdqn.rl_core.evidence.calibration import calibrated_blend, plain_blend
from btdqn.rl_core.evidence.folds import extend_folds, who_studies
from btdqn.rl_core.evidence.out_of_fold import Evidence
from btdqn.rl_core.market.assets import match_assets
from btdqn.rl_core.market.inputs import Inputs, Preprocessing
from btdqn.rl_core.market.prices import OPEN, Prices
from btdqn.rl_core.paths import Draw, lay_out
from btdqn.rl_core.trading.account import ASSETS, CASH, new_accounts, units_of
from btdqn.rl_core.trading.simulator import GREEDY, NO_ACTION, Simulator
from btdqn.rl_core.trading.tasks import REWARDS, make_rules, make_task, training_fee
from btdqn.settings import Settings

Progress = Callable[[int, int], object]  # (done, total)

EVALUATION_BARS = 1000


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `agent` holds what was learned so far."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent = agent


class Training:
    """One run of training on prices, or on fresh paths, under settings that `with_network` has completed."""

    def __init__(
        self,
        source: Prices | Draw,
        settings: Settings,
        *,
        bar_seconds: float,
        made_up: bool = False,
        earlier: Agent | None = None,
    ) -> None:
        """`earlier` is an agent to go on from. Bars that are `made_up` do not count as seen."""
        self.bar_seconds, self.made_up = bar_seconds, made_up
        self.asked, self.earlier, self.drawn = settings, earlier, not isinstance(source, Prices)
        self.done = len(earlier.episodes["reward"]) if earlier else 0
        self.rng = np.random.default_rng([settings.seed, self.done])
        self.settings, self.prices, self.paths, joins = lay_out(source, settings, self.rng)
        settings, prices = self.settings, self.prices

        if earlier:
            order = match_assets(earlier.assets, prices.names)
            self.prices = prices = Prices(
                tuple(prices.names[i] for i in order), prices.times, prices.bars[:, :, order].copy(), prices.columns
            )
        refit = earlier is not None and earlier.is_other(prices.names)
        self.fit = Preprocessing.measure(prices, settings, joins)
        if earlier and not refit:
            self.fit = replace(earlier.fit, gap=self.fit.gap)
        task = make_task(settings, prices.names, self.fit.hedge)
        rules = make_rules(settings, task, self.fit.gap, training_fee(settings), settings.slippage)
        self.simulator, self.inputs = Simulator(rules, prices), Inputs(prices, settings, self.fit)
        self.examiner = Simulator(rules._replace(fee=settings.fee), prices)

        network = Network(settings, rules, self.inputs.at(np.arange(1)).shape[:3], int(self.rng.integers(2**62)))
        if earlier:
            network.load_state_dict(earlier.weights)
        network = network.placed(_device(settings.device), torch.float32).eval()

        self.cuts = extend_folds(earlier.cuts if earlier and not made_up else [], prices.times, network.members)
        studies = who_studies(self.cuts, prices.times, network.members)
        # Wild bars count for less, but a price that stood still must not make the next move count for everything.
        units = np.full(len(prices), self._typical(np.log(prices.close)))
        if settings.head == "cost":
            units[self.inputs.first :] = np.maximum(self.inputs.mean_volatility, 0.3 * units[0])
        half_life = math.inf if self.drawn else settings.half_life or math.inf
        self.lesson = TrainingSet(self.simulator, self.inputs, self.paths, studies, units, half_life)
        blend = plain_blend(settings, self.lesson) if settings.calibrate else Blend([1.0], [])
        self.policy = Policy(network, settings, self.fit, blend)

        self.unit = earlier.unit if earlier and not refit else self._typical_reward(units[0])
        self.remembered = 0 if earlier is None or refit or made_up else earlier.bars_beside(prices.times)
        self.novelty = 1 - self.remembered / (self.remembered + self.lesson.stretches.size)
        # At the full rate, a fortnight of new bars would overwrite years.
        rate = (settings.learning_rate or 0.0) * (self.novelty if self.asked.learning_rate is None else 1)
        self.learner = Learner(
            self.policy, self.lesson, units if settings.head == "cost" else np.full_like(units, self.unit), rate
        )
        capacity = min(int(settings.replay or 1), int(settings.episodes or 1) * settings.episode_bars)
        size = capacity, ASSETS + 3 * len(prices.names)
        self.replay = PrioritizedReplay(*size, settings.priority_alpha) if settings.prioritized else Replay(*size)
        self.episodes = copy.deepcopy(earlier.episodes) if earlier else _empty("reward", "profit", "loss", "epsilon")
        self.epochs = copy.deepcopy(earlier.epochs) if earlier else _empty("episode", "agent", "benchmark")

    def _typical(self, series: np.ndarray) -> float:
        """The size of one bar's change."""
        first, stop = self.paths[0]
        return float(np.sqrt(np.mean(np.diff(series[first : stop + 1], axis=0) ** 2)) or 1.0)

    def _typical_reward(self, log_return: float) -> float:
        """The size of one bar's reward for a full position, by which the joint head's targets are divided."""
        if self.settings.reward == "price_change":
            return self._typical(self.prices.close)
        return float(log_return) * (self.settings.cash if self.settings.reward == "pnl" else 1)

    def _starts(self) -> np.ndarray:
        """Where each episode begins. Pass after pass, they tile the bars in random order."""
        length, episodes = self.settings.episode_bars, int(self.settings.episodes or 1)
        if self.drawn:
            return np.resize(self.paths[:, 0], episodes)
        first, stop = self.paths[0]
        tiles = np.linspace(first, stop - length, -(-(stop - first) // length)).round().astype(np.int64)
        return np.concatenate([self.rng.permutation(tiles) for _ in range(-(-episodes // len(tiles)))])[:episodes]

    def run(self, progress: Progress | None = None) -> Agent:
        settings, starts = self.settings, self._starts()
        parallel, total = int(settings.parallel or 1), len(starts)
        with one_thread():
            try:
                for begun in range(0, total, parallel):
                    ended = min(begun + parallel, total)
                    self._play(starts[begun:ended], begun, total, progress)
                    if ended * settings.epochs // total > begun * settings.epochs // total:
                        self._evaluate()
            except KeyboardInterrupt:
                raise Interrupted(self._agent()) from None
            return self._agent()

    def _play(self, rows: np.ndarray, begun: int, total: int, progress: Progress | None) -> None:
        """Run one episode from each of `rows`, learning as the schedule says."""
        settings, rng, count = self.settings, self.rng, len(rows)
        numbers = self.done + begun + np.arange(count)
        epsilon = np.maximum(settings.epsilon * settings.epsilon_decay**numbers, settings.epsilon_end)
        accounts = new_accounts(count, len(self.prices.names), settings.cash)
        length, updates = settings.episode_bars, int(settings.updates or 1)
        reward, losses, reached = np.zeros(count), [], rows.copy()
        random = rng.integers(len(self.simulator.rules.moves), size=(count, length))
        plans = np.where(rng.random((count, length)) < epsilon[:, None], random, GREEDY)
        floor = settings.end_below * settings.cash
        for start in range(0, length, settings.update_every or length):
            steps = min(settings.update_every or length, length - start)
            actions = plans[:, start : start + steps]
            walk = self.policy.walk(self.simulator, self.inputs, rows + start, accounts, actions, floor=floor)
            self.replay.add(rows + start, walk, fresh=start == 0)
            reward += walk.rewards.sum(axis=1)
            reached += (walk.actions != NO_ACTION).sum(axis=1)
            for update in range(updates if len(self.replay) else 0):
                done = begun + count * (start + steps * update / updates) / length
                losses.append(self.learner.update(self.replay, rng, done / total))
                if progress:
                    progress(int(done), total)
        if not np.isfinite(losses).all():
            raise SettingsError("Training diverged. Lower learning_rate, or scale the inputs with scaler=standard.")
        profit = self._worth(accounts, reached) / settings.cash - 1
        loss = np.full(count, np.mean(losses or 0.0))
        _append(self.episodes, reward=reward, profit=profit, loss=loss, epsilon=epsilon)
        if progress:
            progress(begun + count, total)

    def _worth(self, accounts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return accounts[:, CASH] + (units_of(accounts) * self.prices.close[rows]).sum(axis=1)

    def _evaluate(self) -> None:
        """The greedy policy against buy-and-hold on the last training bars, at the fee of the backtest."""
        first, stop = self.paths[-1]
        first = max(first, stop - EVALUATION_BARS)
        accounts = new_accounts(1, len(self.prices.names), self.settings.cash)
        self.policy.walk(self.examiner, self.inputs, np.array([first]), accounts, np.full((1, stop - first), GREEDY))
        paid = self.prices.bars[first + 1, OPEN] * (1 + self.settings.fee) * (1 + self.settings.slippage)
        _append(
            self.epochs,
            episode=len(self.episodes["reward"]),
            agent=self._worth(accounts, np.array([stop])) / self.settings.cash - 1,
            benchmark=np.mean(self.prices.close[stop] / paid) - 1,
        )

    def _examine(self) -> tuple[Blend, Evidence]:
        """The blend and the evidence, from these bars and from what an earlier agent remembers of others."""
        policy, plain, earlier = self.policy, self.policy.blend, self.earlier if self.remembered else None
        blend = calibrated_blend(policy, self.lesson) if self.settings.calibrate else plain
        if earlier:
            blend, plain = (earlier.blend.towards(new, self.novelty) for new in (blend, plain))
        rules = self.examiner.rules
        # With one headroom for both, a policy that merely holds scores exactly nothing.
        rules = rules._replace(reward=REWARDS.index("log_return"), patient_headroom=rules.headroom)
        evidence = Evidence.gather(replace(policy, blend=blend), self.lesson, Simulator(rules, self.prices))
        if earlier and earlier.evidence:
            evidence = evidence.pooled(earlier.evidence.part(self.remembered))
        # Without evidence the calibrated blend merely holds, which is not what "the learned policy" means.
        needed = 1.0 if self.settings.min_evidence is None else min(1.0, self.settings.min_evidence)
        return blend if evidence.t > needed else plain, evidence

    def _agent(self) -> Agent:
        network, earlier = self.policy.network.eval(), self.earlier
        blend, evidence = self._examine() if network.members > 1 else (self.policy.blend, None)
        agent = Agent(
            settings=self.asked,
            assets=self.prices.names,
            bar_seconds=self.bar_seconds,
            made_up=self.made_up,
            seen=(earlier.seen if earlier else ()),
            fit=self.fit,
            unit=self.unit,
            cuts=(earlier.cuts if earlier else []) if self.made_up else self.cuts,
            evidence=evidence,
            blend=blend,
            shape=network.shape,
            weights={name: weights.detach().cpu().clone() for name, weights in network.state_dict().items()},
            episodes=self.episodes,
            epochs=self.epochs,
        )
        return agent if self.made_up else agent.having_seen(self.prices.times[0], self.prices.times[-1])


def _device(name: str) -> torch.device:
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda") or (number and not number.isdecimal()):
        raise SettingsError(f"device must be cpu, cuda or cuda:N, not {name!r}.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise SettingsError(f"device={name}, but torch finds no such GPU here. Use device=cpu.")
    return torch.device(name)


def _empty(*names: str) -> dict[str, list[float]]:
    return {name: [] for name in names}


def _append(record: dict[str, list[float]], **values: object) -> None:
    for name, value in values.items():
        record[name] += np.atleast_1d(np.asarray(value, float)).tolist()
