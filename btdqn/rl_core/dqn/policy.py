"""A network acting in a market: the one way that training, the simulator and the strategy get its choices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from btdqn.rl_core.dqn.folded import FoldedEnsemble
from btdqn.rl_core.dqn.network import Network, one_thread
from btdqn.rl_core.execution.simulator import Rollout, Simulator
from btdqn.rl_core.market.inputs import Inputs
from btdqn.rl_core.market.panel import Panel
from btdqn.rl_core.market.preprocessing import Preprocessing
from btdqn.rl_core.portfolio.account import Account
from btdqn.rl_core.portfolio.rules import GREEDY, TABULATED, Forecast
from btdqn.rl_core.portfolio.tasks import task_of
from btdqn.settings import Settings


@dataclass(frozen=True)
class Blend:
    """How the cost head's members make one value."""

    weights: list[float]  # of the members' mean and, where they have them, of their linear models'
    bias: list[float]  # added to each slot, in units of the bar's volatility

    def towards(self, other: "Blend", share: float) -> "Blend":
        weights, bias = (
            (np.multiply(own, 1 - share) + np.multiply(new, share)).tolist()
            for own, new in ((self.weights, other.weights), (self.bias, other.bias))
        )
        return Blend(weights, bias)


def account_inputs(settings: Settings, fit: Preprocessing, exposures: np.ndarray, accounts: Account) -> np.ndarray:
    """What the joint head is told of some accounts, given their exposures."""
    if settings.account_inputs == "none":
        return exposures * 0
    if settings.account_inputs == "units":
        exposures[:, 0] = accounts.state["cash"] / settings.cash
        exposures[:, 1 : len(fit.typical) + 1] = accounts.units * fit.typical / settings.cash
    return exposures


@dataclass(frozen=True)
class Policy:
    network: Network
    settings: Settings
    fit: Preprocessing
    blend: Blend

    def inputs(self, prices: Panel) -> Inputs:
        return Inputs(prices, self.settings, self.fit, task_of(self.settings).spread)

    def market(self, inputs: Inputs, rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """Some bars as the network takes them; row 0 is the first after the warm-up."""
        return self.network.tensor(inputs.at(rows)), self.network.tensor(inputs.volatility.take(rows, axis=0).T)

    @torch.inference_mode()
    @one_thread()
    def _in_blocks(
        self, inputs: Inputs, rows: np.ndarray, mix: Callable[[np.ndarray, slice], np.ndarray]
    ) -> np.ndarray:
        """The values of each block of rows, with its members mixed, joined along the last axis."""
        size = self.network.block
        blocks = []
        for part in (slice(start, start + size) for start in range(0, len(rows), size)):
            blocks.append(mix(self.network.values(*self.market(inputs, rows[part])).numpy(force=True), part))
        return np.concatenate(blocks, axis=-1)

    def model_values(self, inputs: Inputs, rows: np.ndarray, out_of_fold: np.ndarray) -> np.ndarray:
        """The cost head's mean values, (models, rows, exposure): of the networks, then of their linear models.

        `out_of_fold` (rows, members) says whose values count on each bar.
        """

        def mix(block: np.ndarray, part: slice) -> np.ndarray:
            votes = np.ascontiguousarray(out_of_fold[part].T, block.dtype)
            return (block.reshape(-1, len(votes), *block.shape[1:]) * (votes / votes.sum(axis=0))[:, None]).sum(axis=1)

        return self._in_blocks(inputs, rows, mix).transpose(0, 2, 1)

    @cached_property
    def _blend(self) -> tuple[np.ndarray, np.ndarray]:
        members = self.network.members
        return np.repeat(self.blend.weights, members) / members, np.array(self.blend.bias)[:, None]

    @cached_property
    def _folded(self) -> FoldedEnsemble | None:
        if self.settings.head == "joint":
            return None
        return FoldedEnsemble.of(self.network, self.settings, *self._blend)

    def values(self, inputs: Inputs, rows: np.ndarray, out_of_fold: np.ndarray | None = None) -> np.ndarray:
        """For the cost head, the blended values (rows, exposure); for the joint head, (rows, members, width)."""
        if self.settings.head == "joint":
            return self._in_blocks(inputs, rows, lambda block, _: block).transpose(2, 0, 1)
        weights, bias = self._blend
        if out_of_fold is None:
            values = self._in_blocks(inputs, rows, lambda block, _: weights @ block.transpose(1, 0, 2))
        else:
            values = np.array(self.blend.weights) @ self.model_values(inputs, rows, out_of_fold).transpose(2, 0, 1)
        values[: len(bias)] += bias * inputs.mean_volatility[rows]
        return np.ascontiguousarray(values.T)

    def forecast(self, inputs: Inputs, rows: np.ndarray) -> Forecast:
        """The joint head's values are no forecast for the sizing, which is given its action: see `joint_q`."""
        if len(inputs.volatility) == 1 and self._folded:
            return Forecast.of(self._folded.values(inputs))
        return Forecast.of(self.values(inputs, rows))

    @torch.inference_mode()
    @one_thread()
    def joint_q(self, values: np.ndarray, exposures: np.ndarray, accounts: Account) -> np.ndarray:
        """(accounts, actions, members), each account on its own bar."""
        tensor = self.network.tensor
        q = self.network.q(
            tensor(values.transpose(1, 2, 0)),
            tensor(account_inputs(self.settings, self.fit, exposures, accounts)[:, None]),
        )
        return q.cpu().numpy()[:, 0]

    @torch.inference_mode()
    @one_thread()
    def _by_holding(self, values: np.ndarray, holdings: int, out_of_fold: np.ndarray | None) -> np.ndarray:
        """(rows, holdings): the joint head's choice from each holding, where that is all it sees of an account."""
        network, best = self.network, np.empty((len(values), holdings))
        shown = network.tensor(np.eye(holdings)[None] * (self.settings.account_inputs != "none"))
        for start in range(0, len(values), network.block):
            part = slice(start, start + network.block)
            q = network.q(network.tensor(values[part].transpose(1, 2, 0)), shown).numpy(force=True)
            best[part] = (q if out_of_fold is None else q * out_of_fold[part, None, None]).sum(3).argmax(2)
        return best

    def rollout(
        self,
        simulator: Simulator,
        inputs: Inputs,
        rows: np.ndarray,
        accounts: Account,
        actions: np.ndarray,
        *,
        out_of_fold: np.ndarray | None = None,
        floor: float = -1.0,
        log: bool = False,
    ) -> Rollout:
        """As `Simulator.rollout`, with the network choosing wherever `actions` says GREEDY."""
        if not (actions == GREEDY).any():
            return simulator.rollout(rows, accounts, actions, floor=floor, log=log)
        bars = rows[:, None] + np.arange(actions.shape[1])
        votes = None if out_of_fold is None else out_of_fold[bars.ravel()]
        values = self.values(inputs, bars.ravel() - inputs.first, votes)
        if self.settings.head == "cost":
            return simulator.rollout(rows, accounts, actions, Forecast.of(values), floor=floor, log=log)
        rules = simulator.rules
        if rules.slots == len(rules.weights) and rules.terms == 1 and actions.shape[1] > rules.slots:
            best = Forecast.of(self._by_holding(values, rules.slots, votes))
            listed = np.where(actions == GREEDY, TABULATED, actions)
            return simulator.rollout(rows, accounts, listed, best, floor=floor, log=log)
        values = values.reshape(*bars.shape, *values.shape[1:])
        rollouts = []
        for step, now in enumerate(bars.T.copy()):
            q = self.joint_q(values[:, step], simulator.exposures(now, accounts), accounts)
            greedy = (q if out_of_fold is None else q * out_of_fold[now, None]).sum(2).argmax(1)
            chosen = np.where(actions[:, step] == GREEDY, greedy, actions[:, step])
            rollouts.append(simulator.rollout(now, accounts, chosen[:, None], floor=floor, log=log))
            accounts = rollouts[-1].last
        return Rollout.joined(rollouts)
