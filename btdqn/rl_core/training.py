"""From prices to an agent: prepare the training set, run the loop, then calibrate and weigh the evidence."""

import copy
import math
from dataclasses import replace

import numpy as np
import torch

from btdqn.progress import Progress
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.dqn.learner import Learner
from btdqn.rl_core.dqn.loop import Loop
from btdqn.rl_core.dqn.network import Network, device_named, one_thread
from btdqn.rl_core.dqn.policy import Blend, Policy
from btdqn.rl_core.dqn.training_set import TrainingSet
from btdqn.rl_core.dqn.transitions import Transitions
from btdqn.rl_core.evidence.calibration import calibrated_blend, plain_blend
from btdqn.rl_core.evidence.folds import extend_folds, training_mask
from btdqn.rl_core.evidence.out_of_fold import Evidence
from btdqn.rl_core.market.assets import match_assets
from btdqn.rl_core.market.inputs import Inputs
from btdqn.rl_core.market.preprocessing import Preprocessing
from btdqn.rl_core.market.prices import Prices
from btdqn.rl_core.memory import check_memory
from btdqn.rl_core.price_paths import Draw, episode_starts, lay_out
from btdqn.rl_core.trading.account import new_accounts
from btdqn.rl_core.trading.simulator import Simulator
from btdqn.rl_core.trading.tasks.catalogue import make_rules, task_of, training_fee
from btdqn.settings import Settings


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
        synthetic: bool = False,
        earlier: Agent | None = None,
    ) -> None:
        """`earlier` is an agent to go on from. Bars that are `synthetic` do not count as seen."""
        self.asked, self.bar_seconds, self.synthetic, self.earlier = settings, bar_seconds, synthetic, earlier
        self.drawn = not isinstance(source, Prices)
        self.rng = np.random.default_rng([settings.seed, len(earlier.episodes["reward"]) if earlier else 0])
        self.settings, prices, paths, joins = lay_out(source, settings, self.rng)
        self.prices = prices.take(match_assets(earlier.assets, prices.names)) if earlier else prices
        same = earlier if earlier and not earlier.is_other(self.prices.names) else None  # whose scales still hold
        measured = Preprocessing.measure(self.prices, settings, task_of(settings).spread, joins)
        self.preprocessing = replace(same.fit, gap=measured.gap, slippage=measured.slippage) if same else measured
        known_edges = earlier.cuts if earlier and not synthetic else []
        self.fold_edges = extend_folds(known_edges, self.prices.times, settings.members)
        self.data = self._training_set(paths)
        self.unit = same.unit if same else self._typical_reward()
        self.remembered = same.bars_beside(self.prices.times) if same and not synthetic else 0
        self.novelty = 1 - self.remembered / (self.remembered + self.data.segments.size)
        self.policy = self._policy()
        self.loop = self._loop()

    def _training_set(self, paths: np.ndarray) -> TrainingSet:
        settings, prices, fit, task = self.settings, self.prices, self.preprocessing, task_of(self.settings)
        space = task.action_space(settings, prices.names, fit.hedge)
        simulator = Simulator(make_rules(settings, space, fit, training_fee(settings), fit.slippage), prices)
        inputs = Inputs(prices, settings, fit, task.spread)
        units = np.full(len(prices), _typical_change(np.log(prices.close), paths))
        if settings.head == "cost":
            # Wild bars count for less, but a price that stood still must not make the next move count for everything.
            units[inputs.first :] = np.maximum(inputs.mean_volatility, 0.3 * units[0])
        mask = training_mask(self.fold_edges, prices.times, settings.members)
        half_life = math.inf if self.drawn else settings.half_life or math.inf
        return TrainingSet(simulator, inputs, paths, mask, units, half_life)

    def _typical_reward(self) -> float:
        """The size of one bar's reward for a full position, by which the joint head's targets are divided."""
        if self.settings.reward == "price_change":
            return _typical_change(self.prices.close, self.data.paths)
        return float(self.data.unit[0]) * (self.settings.cash if self.settings.reward == "pnl" else 1)

    def _policy(self) -> Policy:
        settings, shape = self.settings, self.data.inputs.at(np.arange(1)).shape[:3]
        rules = self.data.simulator.rules
        check_memory(settings, shape[0], shape[2], len(rules.moves), new_accounts(1, len(self.prices.names), 0).size)
        network = Network(settings, rules, shape, int(self.rng.integers(2**62)))
        if self.earlier:
            network.load_state_dict(self.earlier.weights)
        blend = plain_blend(settings, self.data) if settings.calibrate else Blend([1.0], [])
        return Policy(network.placed(device_named(settings.device), torch.float32), settings, self.preprocessing, blend)

    def _loop(self) -> Loop:
        settings, earlier = self.settings, self.earlier
        # At the full rate, a fortnight of new bars would overwrite years.
        rate = (settings.learning_rate or 0.0) * (self.novelty if self.asked.learning_rate is None else 1)
        learner = Learner(self.policy.network, settings, rate)
        episodes = earlier.episodes if earlier else {"reward": [], "profit": [], "loss": [], "epsilon": []}
        epochs = earlier.epochs if earlier else {"episode": [], "agent": [], "benchmark": []}
        transitions = Transitions(self.policy, self.data, self.unit)
        return Loop(learner, transitions, self.rng, copy.deepcopy(episodes), copy.deepcopy(epochs))

    def run(self, progress: Progress | None = None) -> Agent:
        with one_thread():
            try:
                self.loop.run(episode_starts(self.data.paths, self.settings, self.rng, self.drawn), progress)
            except KeyboardInterrupt:
                raise Interrupted(self._agent()) from None
            return self._agent()

    def _blend_and_evidence(self) -> tuple[Blend, Evidence]:
        """From these bars, and from what an earlier agent remembers of others."""
        policy, plain, earlier = self.policy, self.policy.blend, self.earlier if self.remembered else None
        blend = calibrated_blend(policy, self.data) if self.settings.calibrate else plain
        if earlier:
            blend, plain = (earlier.blend.towards(new, self.novelty) for new in (blend, plain))
        evidence = Evidence.gather(replace(policy, blend=blend), self.data)
        if earlier and earlier.evidence:
            evidence = evidence.pooled(earlier.evidence, self.remembered)
        # Without evidence the calibrated blend merely holds, which is not what "the learned policy" means.
        needed = 1.0 if self.settings.min_evidence is None else min(1.0, self.settings.min_evidence)
        return blend if evidence.t > needed else plain, evidence

    def _agent(self) -> Agent:
        network, earlier = self.policy.network.eval(), self.earlier
        blend, evidence = self._blend_and_evidence() if network.members > 1 else (self.policy.blend, None)
        agent = Agent(
            settings=self.asked,
            assets=self.prices.names,
            bar_seconds=self.bar_seconds,
            made_up=self.synthetic,
            seen=(earlier.seen if earlier else ()),
            fit=self.preprocessing,
            unit=self.unit,
            cuts=(earlier.cuts if earlier else []) if self.synthetic else self.fold_edges,
            evidence=evidence,
            blend=blend,
            shape=network.shape,
            weights={name: weights.detach().cpu().clone() for name, weights in network.state_dict().items()},
            episodes=self.loop.episodes,
            epochs=self.loop.epochs,
        )
        return agent if self.synthetic else agent.having_seen(self.prices.times[0], self.prices.times[-1])


def _typical_change(series: np.ndarray, paths: np.ndarray) -> float:
    first, stop = paths[0]
    return float(np.sqrt(np.mean(np.diff(series[first : stop + 1], axis=0) ** 2)) or 1.0)
