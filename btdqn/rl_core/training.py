"""From prices to an agent: prepare the training set, run the loop, then calibrate and weigh the evidence."""

import copy
import math
from dataclasses import replace
from typing import Any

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
from btdqn.rl_core.evidence.calibration import Calibration, plain_blend
from btdqn.rl_core.evidence.drift import posterior_drift
from btdqn.rl_core.evidence.folds import extend_folds, left_out, training_mask
from btdqn.rl_core.evidence.out_of_fold import Evidence, gather
from btdqn.rl_core.evidence.screening import screen
from btdqn.rl_core.execution.simulator import Simulator
from btdqn.rl_core.market.assets import match_assets
from btdqn.rl_core.market.inputs import Inputs
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.market.preprocessing import Preprocessing
from btdqn.rl_core.market.ranges import ranges_of
from btdqn.rl_core.memory import check_memory
from btdqn.rl_core.portfolio.costs import Costs
from btdqn.rl_core.portfolio.rules import Rules
from btdqn.rl_core.portfolio.tasks import task_of
from btdqn.rl_core.price_paths import Draw, episode_starts, lay_out
from btdqn.settings import Settings

CENTRED_ON = 1000  # bars, which give a mean to within 3% of a deviation
MOST_SCREENED = 1_000_000  # values of one channel, spread over the bars


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `agent` holds what was learned so far."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent = agent


class BaseTraining:
    """What every task's training does, under settings that `with_network` has completed."""

    prices: Panel
    preprocessing: Preprocessing
    network: Network
    centres: np.ndarray
    figures: tuple[str, ...]  # what it records of each episode
    unit = 1.0

    def __init__(self, settings: Settings, bar_seconds: float, synthetic: bool, earlier: Agent | None) -> None:
        """`earlier` is an agent to go on from. Bars that are `synthetic` do not count as seen."""
        self.asked = self.settings = settings
        self.bar_seconds = bar_seconds
        self.synthetic = synthetic
        self.earlier = earlier
        self.rng = np.random.default_rng([settings.seed, len(earlier.episodes["loss"]) if earlier else 0])
        self.episodes = {name: list(earlier.episodes[name]) if earlier else [] for name in self.figures}
        self.epochs = copy.deepcopy(earlier.epochs) if earlier else {"episode": [], "agent": [], "benchmark": []}
        self.facts: dict[str, Any] = {}

    def _measure(self, prices: Panel, measured: Preprocessing) -> None:
        """Settle the preprocessing and the folds, and how much an earlier agent knows that these bars do not hold."""
        earlier, settings, self.prices = self.earlier, self.settings, prices
        self.same = earlier if earlier and not earlier.is_other(prices.names) else None  # whose scales still hold
        fresh = {"gap": measured.gap, "slippage": measured.slippage, "bars_a_year": measured.bars_a_year}
        self.preprocessing = replace(self.same.fit, **fresh) if self.same else measured  # type: ignore[arg-type]
        known_edges = earlier.cuts if earlier and not self.synthetic else []
        self.fold_edges = extend_folds(known_edges, prices.times, settings.members)
        self.out_of_fold = left_out(self.fold_edges, prices.times, settings.members)
        self.mask = training_mask(self.out_of_fold, settings)
        self.remembered = self.same.bars_beside(prices.times) if self.same and not self.synthetic else 0

    def _learner(self, rules: Rules, shape: tuple[int, ...], selected: np.ndarray | None, bars: int) -> Learner:
        settings, earlier = self.settings, self.earlier
        self.network = Network(settings, rules, shape, int(self.rng.integers(2**62)))
        if earlier:
            self.network.load_state_dict(earlier.weights)
            # Its networks have learned to use these inputs, whatever a few new bars say of them.
            selected = None if selected is None or earlier.selected is None else selected | earlier.selected
        self.selected = None if selected is None else selected.tolist()
        self.network.select(selected).placed(device_named(settings.device), torch.float32)
        # At the full rate, a fortnight of new bars would overwrite years.
        self.novelty = bars / (self.remembered + bars)
        pace = self.novelty * self._unseen_share() ** 0.5 if self.asked.learning_rate is None else 1
        return Learner(self.network, settings, (settings.learning_rate or 0.0) * pace)

    def _unseen_share(self) -> float:
        """Of these bars; 1 if none is new, as the aim is then to train on.

        A share f of new bars moves the best fit by about the root of f times its error. Moving the networks any further
        would draw them anew, and their evidence with them.
        """
        times, spans = self.prices.times, self.same.seen if self.same and not self.synthetic else ()
        seen = sum(np.count_nonzero((first <= times) & (times <= last)) for first, last in spans)
        return 1 - seen / len(times) or 1.0

    def _learn(self, progress: Progress | None) -> None:
        raise NotImplementedError

    def _blend_and_evidence(self) -> tuple[Blend, Evidence | None]:
        raise NotImplementedError

    def run(self, progress: Progress | None = None) -> Agent:
        with one_thread():
            try:
                self._learn(progress)
            except KeyboardInterrupt:
                raise Interrupted(self._agent()) from None
            return self._agent()

    def _agent(self) -> Agent:
        network, earlier = self.network.eval(), self.earlier
        blend, evidence = self._blend_and_evidence()
        if evidence and self.remembered and earlier and earlier.evidence:
            evidence = evidence.pooled(earlier.evidence, self.remembered)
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
            episodes=self.episodes,
            epochs=self.epochs,
            facts=self.facts,
            selected=self.selected,
            ranges=ranges_of(self.prices, self.same.ranges if self.same else {}),
            centres=self.centres.tolist(),
        )
        return agent if self.synthetic else agent.having_seen(self.prices.times[0], self.prices.times[-1])


class Training(BaseTraining):
    """On a few aligned assets, or on fresh paths."""

    figures = ("reward", "profit", "loss", "epsilon")

    def __init__(
        self,
        source: Panel | Draw,
        settings: Settings,
        *,
        bar_seconds: float,
        synthetic: bool = False,
        earlier: Agent | None = None,
    ) -> None:
        super().__init__(settings, bar_seconds, synthetic, earlier)
        self.drawn = not isinstance(source, Panel)
        self.settings, prices, paths, joins = lay_out(source, settings, self.rng)
        prices = prices.take(match_assets(earlier.assets, prices.names)) if earlier else prices
        self._measure(prices, Preprocessing.measure(prices, settings, task_of(settings).spread, joins))
        self.data = data = self._training_set(paths)
        self.unit = self.same.unit if self.same else self._typical_reward()
        rules, shape = data.simulator.rules, data.inputs.at(np.arange(1)).shape[:3]
        check_memory(self.settings, shape[0], shape[2], len(rules.moves), 6 + 4 * len(prices.names))
        rows = data.segments.ravel() - data.inputs.first
        self.centres = data.inputs.at(rows[:: -(-len(rows) // CENTRED_ON)]).mean(axis=(0, 1, 3))
        learner = self._learner(rules, shape, self._screened(), data.segments.size)
        blend = plain_blend(settings, data, posterior_drift(data)) if settings.calibrate else Blend([1.0], [])
        self.policy = Policy(self.network, self.settings, self.preprocessing, blend)
        self.loop = Loop(learner, Transitions(self.policy, data, self.unit), self.rng, self.episodes, self.epochs)

    def _training_set(self, paths: np.ndarray) -> TrainingSet:
        settings, prices, fit, task = self.settings, self.prices, self.preprocessing, task_of(self.settings)
        space = task.action_space(settings, prices.names, fit.hedge)
        costs = Costs.fixed(settings, len(prices.names), fit.slippage).at_fee(settings.training_fee)
        simulator = Simulator(Rules.of(settings, space, fit), costs, prices)
        inputs = Inputs(prices, settings, fit, task.spread)
        units = np.full(len(prices), _typical_change(np.log(prices.close), paths))
        if settings.head == "cost":
            # Wild bars count for less, but a price that stood still must not make the next move count for everything.
            units[inputs.first :] = np.maximum(inputs.mean_volatility, 0.3 * units[0])
        half_life = math.inf if self.drawn else settings.half_life or math.inf
        return TrainingSet(simulator, inputs, paths, self.mask, self.out_of_fold, units, half_life)

    def _typical_reward(self) -> float:
        """The size of one bar's reward for a full position, by which the joint head's targets are divided."""
        if self.settings.reward == "price_change":
            return _typical_change(self.prices.close, self.data.paths)
        return float(self.data.unit[0]) * (self.settings.cash if self.settings.reward == "pnl" else 1)

    def _screened(self) -> np.ndarray | None:
        """(members, channels): the built-in features, and those of the user's columns that pass the screening."""
        settings, data, rows = self.settings, self.data, self.data.segments.ravel()
        if not (settings.columns and settings.screening):
            return None
        spread, assets = task_of(settings).spread, len(self.prices.names)
        rows = rows[some := slice(None, None, -(-len(rows) * assets * data.inputs.history // MOST_SCREENED))]
        inputs = data.inputs.at(rows - data.inputs.first).transpose(3, 0, 1, 2)  # (rows, groups, history, channels)
        returns = data.returns_of(data.slot_weights[1:2] if spread else np.eye(assets))[some]
        starts = np.arange(len(rows) + 1) * inputs.shape[1]
        selected = screen(np.concatenate(inputs), returns.ravel(), starts, data.mask[rows], settings.screening)
        selected[:, : -len(settings.columns) * (assets if spread else 1)] = True
        return selected

    def _learn(self, progress: Progress | None) -> None:
        self.loop.run(episode_starts(self.data.paths, self.settings, self.rng, self.drawn), progress)

    def _blend_and_evidence(self) -> tuple[Blend, Evidence | None]:
        blend = self.policy.blend
        values = None
        if self.settings.calibrate:
            calibration = Calibration(self.policy, self.data)
            blend = self._with_earlier(calibration.blend())
            values = calibration.cross_fitted(self._with_earlier)
        if self.settings.members == 1:
            return blend, None
        incumbent = bool(self.same and self.same.settings.min_evidence is not None and not self.same.holds)
        return blend, replace(gather(self.policy, self.data, values), incumbent=incumbent)

    def _with_earlier(self, blend: Blend) -> Blend:
        return self.earlier.blend.towards(blend, self.novelty) if self.earlier and self.remembered else blend


def _typical_change(series: np.ndarray, paths: np.ndarray) -> float:
    first, stop = paths[0]
    return float(np.sqrt(np.mean(np.diff(series[first : stop + 1], axis=0) ** 2)) or 1.0)
