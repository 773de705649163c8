"""Training on a universe: one network learns from every (bar, asset)."""

import numpy as np

from btdqn.errors import DataError
from btdqn.progress import Progress
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.allocation_environment import universe_rules
from btdqn.rl_core.defaults import FEWEST_STEPS, check_length, with_pooled_schedule
from btdqn.rl_core.dqn.allocator import Allocator
from btdqn.rl_core.dqn.loop import append_to, check_losses
from btdqn.rl_core.dqn.policy import Blend
from btdqn.rl_core.dqn.pooled import PooledReplay
from btdqn.rl_core.evidence.out_of_fold import Evidence, gather_pooled, judging
from btdqn.rl_core.evidence.ridge import ridge
from btdqn.rl_core.evidence.screening import screen
from btdqn.rl_core.market.cross_section import CrossSection, channel_names
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.market.preprocessing import Preprocessing
from btdqn.rl_core.memory import check_memory
from btdqn.rl_core.trading.account import new_accounts
from btdqn.rl_core.trading.rules import FALLBACK, GREEDY
from btdqn.rl_core.trading.simulator import Rollout, Simulator
from btdqn.rl_core.training import BaseTraining
from btdqn.settings import Settings

EVALUATION_BARS = 125  # after each epoch: half a year of days, which costs a tenth of the updates


class PooledTraining(BaseTraining):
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
        rules = universe_rules(settings, self.preprocessing, prices)
        self.simulator = judging(Simulator(rules, prices), settings.fee)
        self.centres, level = inputs.rows[:, -1].mean(axis=0, dtype=float), settings.screening
        selected = screen(inputs.rows, self.replay.rewards, inputs.starts, self.replay.mask, level) if level else None
        self.learner = self._learner(rules, (1, *inputs.rows.shape[1:]), selected, len(inputs.scored))
        self.facts["ridge"] = ridge(self.replay, settings.discount)

    def _learn(self, progress: Progress | None) -> None:
        settings, replay, network = self.settings, self.replay, self.network
        rounds, updates, ones = int(settings.episodes or 1), int(settings.updates or 1), network.tensor(np.ones(1))
        for done in range(rounds):
            losses = []
            for update in range(updates):
                steps = replay.steps[self.rng.integers(len(replay.steps), size=settings.batch)]
                batch = replay.batch(network, steps, settings.discount)
                losses.append(self.learner.update(batch, ones, (done + update / updates) / rounds)[0])
            check_losses(losses)
            # An episode's figures are those of holding the better half of its last batch.
            q = network(batch.state).numpy(force=True)[:, 0].mean(axis=2)
            advantages = q[:, 1] - q[:, 0]
            reward = np.mean(replay.rewards[steps] * (advantages > np.median(advantages)))
            profit = reward * self.inputs.unit.mean()
            append_to(self.episodes, reward=reward, profit=profit, loss=np.mean(losses), epsilon=0.0)
            if (done + 1) * settings.epochs // rounds > done * settings.epochs // rounds:
                agent, benchmark = (
                    np.expm1(one.rewards.sum()) for one in self._rollouts(self._signals(EVALUATION_BARS))
                )
                append_to(self.epochs, episode=len(self.episodes["reward"]), agent=agent, benchmark=benchmark)
            if progress:
                progress(done + 1, rounds)

    def _rollouts(self, values: np.ndarray) -> list[Rollout]:
        """Of the policy and of the benchmark, on the last training bars, whose signals these are."""
        first, rollouts = np.array([len(self.prices) - 1 - len(values)]), []
        for action in (GREEDY, FALLBACK):
            account = new_accounts(1, len(self.prices.names), self.settings.cash)
            actions = np.full((1, len(values)), action)
            rollouts.append(self.simulator.rollout(first, account, actions, values[None], log=True))
        return rollouts

    def _signals(self, bars: int, out_of_fold: np.ndarray | None = None) -> np.ndarray:
        rows = np.arange(len(self.inputs.scored) - 1)[-bars:]
        return Allocator(self.network, self.settings).values(self.inputs, rows, out_of_fold)

    def _blend_and_evidence(self) -> tuple[Blend, Evidence | None]:
        if self.settings.members == 1:
            return Blend([1.0], []), None
        # Nothing is calibrated, so there is nothing to cross-fit. The limits bind the benchmark too.
        signals = self._signals(len(self.prices), self.out_of_fold[self.inputs.first : -1])
        evidence = gather_pooled(self.replay, self.simulator, signals, self._rollouts(signals))
        return Blend([1.0], []), evidence
