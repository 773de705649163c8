"""Training on a universe: one network learns from every (bar, asset)."""

import numpy as np

from btdqn.errors import DataError
from btdqn.progress import Progress
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.defaults import FEWEST_STEPS, check_length, with_pooled_schedule
from btdqn.rl_core.dqn.allocator import Allocator
from btdqn.rl_core.dqn.loop import append_to, check_losses, evaluate
from btdqn.rl_core.dqn.policy import Blend
from btdqn.rl_core.dqn.pooled import PooledReplay
from btdqn.rl_core.evidence.out_of_fold import Evidence, gather_pooled, judging
from btdqn.rl_core.evidence.ridge import ridge
from btdqn.rl_core.evidence.screening import screen
from btdqn.rl_core.execution.simulator import Simulator
from btdqn.rl_core.market.cross_section import CrossSection, channel_names
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.market.preprocessing import Preprocessing
from btdqn.rl_core.memory import check_memory
from btdqn.rl_core.portfolio.costs import Costs
from btdqn.rl_core.portfolio.rules import Rules
from btdqn.rl_core.portfolio.tasks import task_of
from btdqn.rl_core.training import BaseTraining
from btdqn.settings import Settings

EVALUATION_BARS = 125  # after each epoch: half a year of days, which costs a tenth of the updates


class PooledTraining(BaseTraining):
    figures = ("loss",)  # it plays no episodes, and records each round of updates

    def __init__(
        self,
        prices: Panel,
        settings: Settings,
        *,
        bar_seconds: float,
        synthetic: bool = False,
        earlier: Agent | None = None,
    ) -> None:
        super().__init__(settings, bar_seconds, synthetic, earlier)
        check_length(settings, len(prices))
        cells, channels = int(prices.members.sum()), len(channel_names(settings))
        self.settings = settings = with_pooled_schedule(settings, cells)
        check_memory(settings, 1, channels, actions=2, accounts=0, rows=cells)
        self._measure(prices, Preprocessing.pooled(prices, settings))
        self.inputs = inputs = CrossSection(prices, settings, self.preprocessing, np.float32)
        self.replay = PooledReplay(inputs, self.mask, settings.price_limit)
        if len(self.replay.steps) < FEWEST_STEPS:
            raise DataError(
                f"Too few bars to train on: the eligible assets have {len(self.replay.steps)} with trades after the "
                f"{inputs.first} that warm each one's features up. Give longer histories."
            )
        rules = Rules.of(settings, task_of(settings).action_space(settings, prices.names, 1.0), self.preprocessing)
        self.simulator = judging(Simulator(rules, Costs.of_training(settings, prices), prices), settings.fee)
        self.centres = inputs.rows[:, -1].mean(axis=0, dtype=float)
        level = settings.screening
        selected = screen(inputs.rows, self.replay.rewards, inputs.starts, self.replay.mask, level) if level else None
        self.learner = self._learner(rules, (1, *inputs.rows.shape[1:]), selected, len(inputs.scored))
        self.policy = Allocator(self.network, settings, self.preprocessing)
        self.facts["ridge"] = ridge(self.replay, settings.discount)

    def _learn(self, progress: Progress | None) -> None:
        settings = self.settings
        rounds = int(settings.episodes or 1)
        updates = int(settings.updates or 1)
        importance = self.network.tensor(np.ones(1))
        for done in range(rounds):
            losses = []
            for update in range(updates):
                steps = self.replay.steps[self.rng.integers(len(self.replay.steps), size=settings.batch)]
                batch = self.replay.batch(self.network, steps, settings.discount)
                losses.append(self.learner.update(batch, importance, (done + update / updates) / rounds)[0])
            check_losses(losses)
            append_to(self.episodes, loss=np.mean(losses))
            if (done + 1) * settings.epochs // rounds > done * settings.epochs // rounds:
                first = max(self.inputs.first, len(self.prices) - 1 - EVALUATION_BARS)
                returns = evaluate(self.policy, self.simulator, self.inputs, first)
                append_to(self.epochs, episode=len(self.episodes["loss"]), **returns)
            if progress:
                progress(done + 1, rounds)

    def _blend_and_evidence(self) -> tuple[Blend, Evidence | None]:
        if self.settings.members == 1:
            return Blend([1.0], []), None
        # Nothing is calibrated, so there is nothing to cross-fit. The limits bind the benchmark too.
        votes = self.out_of_fold[self.inputs.first : -1]
        forecast = self.policy.forecast(self.inputs, np.arange(len(votes)), votes)
        return Blend([1.0], []), gather_pooled(self.replay, self.simulator, forecast)
